"""Reading one sheet by the declared types of its cells."""

import csv
import datetime
import functools
import io
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from downsift._diagnostics.identifiers import is_id_name
from downsift._errors import InputError
from downsift._io.conversion import narrow_to_integers, to_cell_values, to_text_values
from downsift._io.csv.header import HEADER_SEARCH_RECORDS, find_header
from downsift._io.excel.workbook import load_sheet
from downsift._io.options import ReadOptions
from downsift._io.parsing import MISSING_TOKENS, trim_spaces
from downsift._io.reader import ColumnOverrides, make_default_names
from downsift._io.records import split_block
from downsift._io.typed_reader import TypedReader

HEADER_SAMPLE_CELLS = 200_000
BATCH_CELLS = 1 << 19
_KINDS = {int: "numbers", float: "numbers", datetime.date: "dates", datetime.datetime: "dates"}
_KINDS |= {datetime.time: "times", datetime.timedelta: "durations", bool: "booleans"}


def _format_cell(cell: Any) -> str | None:
    if cell is None or isinstance(cell, CellError):
        return cell and cell.value
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else repr(cell)
    if isinstance(cell, datetime.timedelta):
        return to_text_values("", pa.array([cell]))[0].as_py()
    return str(cell)


def _to_arrow(cells: Sequence[Any]) -> pa.Array:
    """Convert `cells` to their common type, or to text if their types are mixed."""
    types = set(map(type, cells)) - {type(None)}
    if str in types and len(types) > 1:  # a cell of spaces looks empty
        cells = [cell if _is_filled(cell) else None for cell in cells]
        types = set(map(type, cells)) - {type(None)}
    kinds = {_KINDS.get(cell_type) for cell_type in types}
    if len(kinds) != 1 or None in kinds:
        return pa.array(map(_format_cell, cells), pa.string())
    if types == {datetime.date, datetime.datetime}:  # calamine returns midnight as a date
        cells = [
            datetime.datetime.combine(cell, datetime.time())
            if type(cell) is datetime.date
            else cell
            for cell in cells
        ]
    if kinds != {"numbers"}:
        return pa.array(cells)
    return narrow_to_integers(pa.array(cells, pa.float64()))


def _is_missing(cell: Any) -> bool:
    return isinstance(cell, CellError) or (
        isinstance(cell, str) and cell.strip().casefold() in MISSING_TOKENS
    )


def _is_filled(cell: Any) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip(" \t"))


class ExcelReader(TypedReader):
    """The sheet is held in memory, so a batch is only a column of row indices."""

    newline = "\r\n"  # as spreadsheet programs write CSV

    def __init__(
        self,
        path: Path,
        target: str,
        options: ReadOptions,
        resources: ExitStack,
        temporary_directory: Path | None,
    ) -> None:
        super().__init__(path, options, resources, temporary_directory)
        rows, self.notes = load_sheet(path, options.sheet, target)
        self.row_numbers = [
            number for number, row in enumerate(rows, 1) if any(map(_is_filled, row))
        ]
        if not self.row_numbers:
            raise InputError(f"{path} is empty.")
        self.has_header = not options.no_header
        is_used = [any(map(_is_filled, cells)) for cells in zip(*rows, strict=True)]
        if self.has_header:
            header = self._find_header(rows, is_used, target)
            cells = itertools.compress(rows[self.row_numbers[header] - 1], is_used)
            self.names = [(_format_cell(cell) or "").strip() for cell in cells]
            self.notes += [f"Skipped {header} title row(s) above the header"] * bool(header)
            del self.row_numbers[: header + 1]
        else:
            self.names = make_default_names(sum(is_used))
        columns = zip(*(rows[number - 1] for number in self.row_numbers), strict=True)
        self.cells = [np.fromiter(cells, object) for cells in itertools.compress(columns, is_used)]
        self.get_values = functools.cache(lambda column: _to_arrow(self.cells[column].tolist()))
        self.choose_target(target)

    def _find_header(self, rows: list[list[Any]], is_used: list[bool], target: str) -> int:
        """Return the header's index among the non-empty rows, detected as in delimited text."""
        n_head_rows = 2 * HEADER_SEARCH_RECORDS + HEADER_SAMPLE_CELLS // len(is_used)
        last_row_number = self.row_numbers[:n_head_rows][-1]
        text = io.StringIO()
        for row in rows[:last_row_number]:
            cells = (_format_cell(cell) or "" for cell in itertools.compress(row, is_used))
            csv.writer(text).writerow(cell.replace("\n", " ").replace("\r", " ") for cell in cells)
        header = find_header(functools.partial(split_block, text.getvalue().encode()), target, ",")
        assert header is not None
        return header.record_index

    def read_columns(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        if not self.row_numbers:
            return
        yield pa.table({str(column): self.get_values(column) for column in columns})

    def to_labels(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        if values.type != pa.string():
            return values
        cells = self.cells[self.target]
        has_numbers = not {int, float}.isdisjoint(map(type, cells))
        is_missing = _is_missing if has_numbers else lambda cell: isinstance(cell, CellError)
        labels = [None if is_missing(cell) or not _is_filled(cell) else cell for cell in cells]
        return pa.chunked_array([_to_arrow(labels)]) if None in labels else values

    def normalize_keys(self, column: int, values: pa.Array) -> pa.Array:
        """Surrounding spaces are invisible in a cell, so they do not distinguish values."""
        return trim_spaces(values).cast(pa.string()) if values.type == pa.string() else values

    def to_feature(self, column: int, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Among numbers or dates, an error or text such as "n/a" is a missing value."""
        if values.type != pa.string() or column in self.request.categorical:
            return values
        cells = [None if _is_missing(cell) else cell for cell in self.cells[column]]
        kinds = Counter(_KINDS.get(type(cell), "text") for cell in cells if cell is not None)
        kind, count = kinds.most_common(1)[0] if kinds else ("text", 0)
        if kind == "text":
            self.warn_of_values_stored_as_text(column, values)
            return self.normalize_keys(column, values)
        if count == kinds.total():
            return _to_arrow(cells)
        if (
            2 * count < kinds.total()
            or column in self.request.lenient
            or is_id_name(self.names[column])
        ):
            return values
        row = next(
            row
            for row, cell in enumerate(cells)
            if cell is not None and _KINDS.get(type(cell)) != kind
        )
        raise InputError(
            f"Column {self.names[column]!r} holds {kind}, "
            f"but has {_format_cell(cells[row])!r:.40} on {self.describe_row(row)}. "
            "Correct or empty that cell, or name the column in `categorical` or `ignore`."
        )

    def get_progress(self, n_rows_read: int) -> tuple[int, int]:
        return n_rows_read, len(self.row_numbers)

    def describe_row(self, row: int) -> str:
        return f"row {self.row_numbers[row]}"

    def iterate_batches(self) -> Iterator[pa.Table]:
        table = pa.table({"row": np.arange(len(self.row_numbers))})
        return (pa.table(batch) for batch in table.to_batches(BATCH_CELLS // len(self.names) + 1))

    def _get_cells(self, column: int, batch: pa.Table, overrides: ColumnOverrides) -> np.ndarray:
        values = overrides.get(column, batch)
        if isinstance(values, pa.Table):
            return self.cells[column][values["row"].to_numpy()]
        if pa.types.is_temporal(values.type) and not pa.types.is_date(values.type):
            # Truncate microseconds to milliseconds, the precision of a cell.
            ticks = values.view(pa.int64())
            values = pc.multiply(pc.divide(ticks, 1000), 1000).view(values.type)
        generated = np.fromiter(
            to_cell_values(self.names[column], pa.chunked_array([values])), object
        )
        return np.where(
            values.is_null().to_numpy(False), self._get_cells(column, batch, {}), generated
        )

    def to_table(self, batch: pa.Table, overrides: ColumnOverrides) -> pa.Table:
        arrays = []
        for column in range(len(self.names)):
            values = self.get_values(column)
            if column not in overrides:
                arrays.append(values.take(batch["row"]))
                continue
            cells = self._get_cells(column, batch, overrides).tolist()
            arrays.append(
                _to_arrow(cells).cast(values.type)
                if values.type != pa.string()
                else pa.array(map(_format_cell, cells), pa.string())
            )
        return pa.table(arrays, names=self.names)

    def to_rows(self, batch: pa.Table, overrides: ColumnOverrides) -> list[Sequence[Any]]:
        columns = (self._get_cells(column, batch, overrides) for column in range(len(self.names)))
        return [
            [cell.value if isinstance(cell, CellError) else cell for cell in row]
            for row in zip(*columns, strict=True)
        ]
