"""Storage of parsed chunks: in memory up to a size limit, and then on disk."""

import functools
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

MAX_IN_MEMORY_BYTES = 1 << 26


class ChunkStore:
    """A list of Arrow tables. The spill file is unlinked, so a killed process cannot leak it."""

    def __init__(self, resources: ExitStack, directory: Path | None) -> None:
        self._open_file = lambda: resources.enter_context(tempfile.TemporaryFile(dir=directory))  # noqa: SIM115
        self._directory = directory or tempfile.gettempdir()
        self._entries: list[pa.Table | tuple[int, int]] = []
        self._byte_count = 0
        self.sizes: list[int] = []

    @functools.cached_property
    def _file(self) -> Any:
        return self._open_file()

    @property
    def is_spilled(self) -> bool:
        return self._byte_count > MAX_IN_MEMORY_BYTES

    def append(self, table: pa.Table) -> None:
        self._byte_count += table.get_total_buffer_size()
        self.sizes.append(table.num_rows)
        self._entries.append(table)
        if self.is_spilled:
            self._entries = [
                self._spill_table(entry) if isinstance(entry, pa.Table) else entry
                for entry in self._entries
            ]

    def clear(self) -> None:
        self._entries.clear()

    def _spill_table(self, table: pa.Table) -> tuple[int, int]:
        start = self._file.seek(0, 2)
        try:
            with pa.ipc.new_stream(self._file, table.schema) as writer:
                writer.write_table(table)
            self._file.flush()
        except OSError as error:
            raise OSError(f"Cannot write a temporary file in {self._directory}: {error}") from error
        return start, self._file.tell() - start

    def __getitem__(self, index: int) -> pa.Table:
        entry = self._entries[index]
        if isinstance(entry, pa.Table):
            return entry
        self._file.seek(entry[0])
        return pa.ipc.open_stream(self._file.read(entry[1])).read_all()
