"""Writing a Hive-partitioned Parquet directory with the partitions of the input."""

import secrets
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import pyarrow as pa

from downsift._errors import InputError
from downsift._io.atomic import sync_file
from downsift._io.parquet.directory import list_visible_paths
from downsift._io.parquet.opening import open_parquet
from downsift._io.parquet.reader import ParquetReader
from downsift._io.parquet.writer import ParquetWriter

# Each partition is one file of this name, so that one rename replaces it atomically.
FILE_NAME = "part-0.parquet"


class PartitionedWriter:
    """Stages every partition in a hidden directory, and moves them once all are complete.

    Partitions of `directory` that the input lacks are left alone, so a daily job can add to it.
    """

    def __init__(
        self, reader: ParquetReader, directory: Path, extra_field: pa.Field, force: bool
    ) -> None:
        self.reader = reader
        self.directory = directory
        self.extra_field = extra_field
        self.force = force
        reader.group_files_by_directory()
        self.partitions = list(dict.fromkeys(map(self._get_partition, reader.files)))
        self._check_directory()
        resolved = directory.resolve()
        # The nearest directory that exists is on the same file system.
        parent = next(filter(Path.is_dir, [resolved, *resolved.parents]))
        self._staging = parent / f".downsift-{secrets.token_hex(6)}.part"
        self._file_resources = ExitStack()
        self._writer: ParquetWriter | None = None

    def _get_partition(self, input_file: Path) -> Path:
        return input_file.parent.relative_to(self.reader.path)

    def _check_directory(self) -> None:
        source, output = self.reader.path.resolve(), self.directory.resolve()
        if source.is_relative_to(output) or output.is_relative_to(source):
            raise InputError(
                f"{self.directory} is the input, is inside it or contains it. The input is never "
                "overwritten; choose another directory."
            )
        if not output.exists():
            return
        if not output.is_dir():
            raise InputError(f"{self.directory} is not a directory. Choose another name.")
        partitions = set(self.partitions)
        key_names = set(map(_get_key_names, partitions))
        for path in filter(Path.is_file, list_visible_paths(self.directory)):
            partition = path.parent.relative_to(self.directory)
            if _get_key_names(partition) not in key_names:
                raise InputError(
                    f"{self.directory} has other partition levels than the input; see {path}. To "
                    f"write one partition, name it in `output`, as in {self.directory / 'day=1'}."
                )
            if partition not in partitions:
                continue
            if path.name != FILE_NAME or not self._has_extra_field(path):
                raise InputError(
                    f"{path} is in a partition that this job writes, and is not an earlier sample. "
                    "Move it, or choose another directory."
                )
            if not self.force:
                raise InputError(f"{path} exists. Add `force` to replace that partition.")

    def _has_extra_field(self, path: Path) -> bool:
        with open_parquet(path) as file:
            return self.extra_field.name in file.schema_arrow.names

    def __enter__(self) -> Self:
        self._staging.mkdir()
        return self

    def get_writer(self, input_file: Path) -> ParquetWriter:
        """Return the writer of the partition of `input_file`. Partitions must be consecutive."""
        path = self._staging / self._get_partition(input_file) / FILE_NAME
        if self._writer is None or self._writer.temporary_path != path:
            self._file_resources.close()
            path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = ParquetWriter(
                self.reader, path, path, [self.extra_field], self._file_resources
            )
            self._writer.omitted_names = self.reader.path_only_names
        return self._writer

    def __exit__(self, exception_type: object, *exception_details: object) -> None:
        try:
            self._file_resources.close()
            if exception_type is None:
                self._commit_partitions()
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)

    def _commit_partitions(self) -> None:
        for partition in self.partitions:
            sync_file(self._staging / partition / FILE_NAME)
        if not self.directory.exists():
            self.directory.parent.mkdir(parents=True, exist_ok=True)
            self._staging.rename(self.directory)
            return
        for partition in self.partitions:
            (self.directory / partition).mkdir(parents=True, exist_ok=True)
            (self._staging / partition / FILE_NAME).replace(self.directory / partition / FILE_NAME)


def _get_key_names(partition: Path) -> tuple[str, ...]:
    return tuple(part.partition("=")[0] if "=" in part else "" for part in partition.parts)
