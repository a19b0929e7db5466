"""Writing CSV and TSV files, which may be gzipped."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from downsift._io import records
from downsift._io.line_writer import LineWriter
from downsift._io.reader import ColumnOverrides, Reader
from downsift._io.text_file import get_format_suffix
from downsift._io.writer import Writer

_TSV_SUFFIXES = (".tsv", ".tab")


def _choose_separator(path: Path, reader: Reader | None) -> str:
    """Return the input's separator, unless the suffix of `path` implies a different one."""
    if get_format_suffix(path) in _TSV_SUFFIXES:
        return "\t"
    if reader is None or reader.separator is None:
        return ","
    if reader.is_whitespace_delimited and get_format_suffix(path) == ".csv":
        return ","
    return (
        ","
        if get_format_suffix(reader.path) in _TSV_SUFFIXES and get_format_suffix(path) == ".csv"
        else reader.separator
    )


class CsvWriter(Writer):
    def __init__(
        self,
        reader: Reader,
        path: Path,
        temporary_path: Path,
        extra_fields: Sequence[pa.Field],
        resources: ExitStack,
    ) -> None:
        self.reader = reader
        self.separator = _choose_separator(path, reader)
        self.lines = LineWriter(path, temporary_path, reader.encoding, reader.newline, resources)
        names = [pa.array([field.name]) for field in extra_fields if reader.has_header]
        self._write_lines(pa.array([reader.format_header(self.separator)]), names)
        # Without a header, at most a byte-order mark was written.
        self.lines.is_line_terminated |= not reader.has_header

    def _write_lines(self, lines: pa.Array, extra_columns: Sequence[pa.Array]) -> None:
        if extra_columns:
            cells = records.format_records(extra_columns, self.separator)
            lines = records.concat_strings(
                pc.utf8_rtrim(lines, "\r\n"), self.separator, cells, self.reader.newline
            )
        self.lines.write(lines)

    def write(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> None:
        if len(batch):
            self._write_lines(
                self.reader.to_records(batch, overrides, self.separator),
                [self.reader.localize_numbers(values) for values in extra_columns],
            )


def _escape_formulas(column: pa.Array) -> pa.Array:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    return pc.replace_substring_regex(column, r"^([=+\-@\t\r].)", r"'\1")


def write_table(table: pa.Table, path: Path, temporary_path: Path) -> None:
    separator = _choose_separator(path, None)
    with ExitStack() as resources:
        stream = LineWriter(path, temporary_path, "utf-8", "\n", resources).stream
        stream.write((separator.join(table.column_names) + "\n").encode())
        for batch in table.to_batches(1 << 17):
            columns = [_escape_formulas(column) for column in batch.columns]
            stream.write(
                records.join_to_bytes(
                    records.concat_strings(records.format_records(columns, separator), "\n")
                )
            )
