"""Splitting delimited text into records and cells, and joining cells into records."""

import mmap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._kernels.csv_records import (
    CELLS,
    END,
    LINE,
    QUOTE,
    START,
    mark_whitespace_separators,
    split_records,
)

WHITESPACE = "whitespace"  # as a separator: any run of spaces and tabs
_UNIT_SEPARATOR = "\x1f"
NO_SKIPPED_COLUMNS = np.zeros(0, bool)


class RecordBlock(NamedTuple):
    """The complete records at the start of a byte string, excluding blank records."""

    starts: np.ndarray
    ends: np.ndarray
    lines: np.ndarray  # zero-based, relative to the start of the byte string
    widths: np.ndarray  # the cell count of each record
    cells: pa.StringArray  # in row-major order
    skipped_column_mask: np.ndarray  # True for each column whose cells were skipped
    size: int  # the number of bytes consumed
    n_lines: int

    def get_record(self, index: int) -> list[str]:
        return self.cells.slice(int(self.widths[:index].sum()), int(self.widths[index])).to_pylist()

    def take(self, records: np.ndarray) -> RecordBlock:
        """Return the `records`. All records must have the same width."""
        width = len(self.cells) // len(self.widths)
        cells = self.cells.take((records[:, None] * width + np.arange(width)).ravel())
        return self._replace(
            starts=self.starts[records],
            ends=self.ends[records],
            lines=self.lines[records],
            widths=self.widths[records],
            cells=cells,
        )

    def get_column(self, column: int) -> pa.StringArray:
        """Return the cell of `column` in each record. All records must have the same width."""
        width = len(self.cells) // len(self.widths) if len(self.widths) else 1
        first = column - np.count_nonzero(self.skipped_column_mask[:column])
        return self.cells.take(np.arange(first, len(self.cells), width, dtype=np.int32))


def allocate_buffer(count: int, dtype: type) -> np.ndarray:
    """Allocate with mmap: untouched pages use no memory, and the heap is not fragmented."""
    return np.frombuffer(
        mmap.mmap(-1, count * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY), dtype
    )


def split_block(
    text: bytes,
    separator: str,
    is_last: bool = True,
    max_records: int | None = None,
    trim_spaces: bool = True,
    skipped_column_mask: np.ndarray = NO_SKIPPED_COLUMNS,
    has_quotes: bool = True,
) -> RecordBlock:
    quote = QUOTE if has_quotes else -1
    if separator == WHITESPACE:
        separator, trim_spaces = _UNIT_SEPARATOR, True
        marked = np.frombuffer(text, np.uint8).copy()
        mark_whitespace_separators(marked, ord(separator), quote)
        text = marked.tobytes()
    columns = np.arange(len(skipped_column_mask))
    next_included = np.minimum.accumulate(
        np.where(skipped_column_mask, len(columns), columns)[::-1]
    )[::-1]
    cells = allocate_buffer(len(text) + 1, np.uint8)
    cell_ends = allocate_buffer(len(text) + 2, np.int32)
    records = allocate_buffer(4 * (max_records or len(text) // 2 + 1), np.int32).reshape(-1, 4)
    cell_ends[0] = 0
    count, n_cells, size, n_lines = split_records(
        np.frombuffer(text, np.uint8),
        ord(separator),
        is_last,
        trim_spaces,
        quote,
        next_included - columns,
        cells,
        cell_ends,
        records,
    )
    starts, ends, lines, widths = (
        records[:count, field].copy() for field in (START, END, LINE, CELLS)
    )
    strings = pa.StringArray.from_buffers(n_cells, pa.py_buffer(cell_ends), pa.py_buffer(cells))
    return RecordBlock(starts, ends, lines, widths, strings, skipped_column_mask, size, n_lines)


def _make_string_array(text: bytes, boundaries: np.ndarray) -> pa.LargeStringArray:
    offsets = pa.py_buffer(boundaries.astype(np.int64))
    return pa.LargeStringArray.from_buffers(len(boundaries) - 1, offsets, pa.py_buffer(text))


def slice_spans(text: bytes, starts: np.ndarray, ends: np.ndarray) -> pa.LargeStringArray:
    """Return ascending, disjoint spans of `text`. They are copied only if there are gaps."""
    if np.array_equal(starts[1:], ends[:-1]):
        return _make_string_array(text, np.append(starts[0], ends))
    with_gaps = _make_string_array(text, np.append(0, np.column_stack([starts, ends])))
    return with_gaps.take(np.arange(1, len(with_gaps), 2))


def join_to_bytes(records: pa.Array) -> bytes:
    """Concatenate all strings in `records` into one byte string."""
    string_list = pa.LargeListArray.from_arrays([0, len(records)], records.cast(pa.large_string()))
    return pc.binary_join(string_list, _to_large_string(""))[0].as_buffer().to_pybytes()


def _to_large_string(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def concat_strings(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    arrays = (
        _to_large_string(part) if isinstance(part, str) else part.cast(pa.large_string())
        for part in parts
    )
    return pc.binary_join_element_wise(
        *arrays, _to_large_string(separator), null_handling="replace"
    )


def quote_cells(cells: pa.Array, separator: str) -> pa.Array:
    """Quote the cells that need it, including empty strings, to distinguish them from null."""
    cells = cells.cast(pa.large_string())
    special = "\\s" if separator == " " else f"\\x{ord(separator):02x}"
    needs_quotes = pc.match_substring_regex(cells, f'["\\r\\n{special}]|^\\s|\\s$|^$')
    if not pc.any(needs_quotes).as_py():
        return cells
    return pc.if_else(
        needs_quotes, concat_strings('"', pc.replace_substring(cells, '"', '""'), '"'), cells
    )


def format_records(columns: Sequence[pa.Array], separator: str) -> pa.Array:
    """Format columns of any non-nested type as records, without line terminators."""
    is_numeric = [
        pa.types.is_integer(column.type) or pa.types.is_floating(column.type) for column in columns
    ]
    cells = (
        column if is_number else quote_cells(column, separator)
        for column, is_number in zip(columns, is_numeric, strict=True)
    )
    if separator == " ":  # an empty cell would merge with the whitespace around it
        cells = (column.cast(pa.large_string()).fill_null('""') for column in cells)
    return concat_strings(*cells, separator=separator)
