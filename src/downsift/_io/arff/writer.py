"""Writing an ARFF or KEEL file, with the header of the input."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from downsift._errors import InputError
from downsift._io.arff.reader import ArffReader
from downsift._io.line_writer import LineWriter
from downsift._io.reader import ColumnOverrides
from downsift._io.sparse.arff import SparseArffReader
from downsift._io.writer import Writer


class ArffWriter(Writer):
    def __init__(
        self,
        reader: ArffReader | SparseArffReader,
        path: Path,
        temporary_path: Path,
        extra_fields: Sequence[pa.Field],
        resources: ExitStack,
    ) -> None:
        is_renamed = ".arff" in path.name.lower() and ".arff" not in reader.path.name.lower()
        if reader.header.is_keel and is_renamed:
            raise InputError(
                f"{reader.path} has KEEL's header, which ARFF readers reject. "
                "Use a .dat output path."
            )
        self.reader = reader
        self.lines = LineWriter(path, temporary_path, reader.encoding, reader.newline, resources)
        extra_names = [field.name for field in extra_fields]
        self.lines.write(pa.array([reader.header.format_text(extra_names)]))

    def write(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> None:
        self.lines.write(self.reader.to_arff(batch, overrides, extra_columns))
