"""Detection and validation of the header of a text file.

The only evidence for a header is that it differs from the rows below it, so an ambiguous case
raises an error.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from downsift._errors import InputError
from downsift._io.parsing import MISSING_TOKENS, normalize_numbers
from downsift._io.reader import find_name_indices, make_unknown_column_error
from downsift._io.records import RecordBlock
from downsift._text import format_items

HEADER_SEARCH_RECORDS = 100
SAMPLE_CELL_COUNT = 30_000  # sampled evenly from the file's head, which may be sorted
MIN_SAMPLE_ROWS = 10
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_NO_HEADER_HINT = "Pass `no_header`, with the label's index or `target=-1` for the last column."


class Header(NamedTuple):
    separator: str
    block: RecordBlock  # the first records of the file
    record_index: int  # the index of the header record in `block`


def _parse_number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def _classify_cell(cell: str) -> Any:
    """Return "number", "digits", or whether `cell` has spaces and whether it has punctuation."""
    if _NUMBER.fullmatch(cell):
        return "number"
    return "digits" if re.search(r"\d", cell) else (" " in cell, bool(re.search(r"[^\w ]", cell)))


def _is_outlier(cell: str, column: Sequence[str]) -> bool:
    """Return whether `cell` is an outlier among the cells of `column`."""
    values = [value for value in column if value.casefold() not in MISSING_TOKENS]
    if not values or cell in column or cell.casefold() in MISSING_TOKENS:
        return False
    if _classify_cell(cell) not in map(_classify_cell, values):
        return True
    numbers = [number for number in map(_parse_number, values) if number is not None]
    if (cell_value := _parse_number(cell)) is not None:
        margin = max(numbers) - min(numbers)
        return not min(numbers) - margin <= cell_value <= max(numbers) + margin
    return 2 * len(numbers) > len(values) or 5 * len(set(values)) <= len(values)


def _is_default_header(names: list[str]) -> bool:
    """Return whether `names` are consecutive integers from 0 or 1, like the pandas default."""
    numbers = [name for name in names if name]
    return len(numbers) > 1 and any(
        numbers == [str(first + index) for index in range(len(numbers))] for first in (0, 1)
    )


class _RowSample:
    """A sample of a block's records of equal width, stored by column."""

    def __init__(self, block: RecordBlock, records: np.ndarray, target: int) -> None:
        self.block = block
        self.target = target
        self.first_cell_indices = (np.cumsum(block.widths) - block.widths)[records]
        width = int(block.widths[records[0]])
        step = len(records) // max(MIN_SAMPLE_ROWS, SAMPLE_CELL_COUNT // width) + 1
        cells = block.cells.take(
            (self.first_cell_indices[::step, None] + np.arange(width)).ravel()
        ).to_pylist()
        self.columns = [cells[column::width] for column in range(width)]

    def contains_label(self, record: list[str]) -> bool:
        labels = self.block.cells.take(self.first_cell_indices + self.target)
        return pc.index(labels, record[self.target]).as_py() >= 0

    def is_similar_record(self, record: list[str], *, ignore_numbers: bool = False) -> bool:
        """Return whether most non-empty cells of `record`, except the label, fit their columns."""
        is_outlier = [
            _is_outlier(cell, column) and not (ignore_numbers and _NUMBER.fullmatch(cell))
            for index, (cell, column) in enumerate(zip(record, self.columns, strict=True))
            if index != self.target and cell
        ]
        return 2 * sum(is_outlier) < len(is_outlier)


def _drop_repeated_headers(block: RecordBlock, records: np.ndarray, names: list[str]) -> np.ndarray:
    """Drop repeats of the header, which would make it look like data. They are reported later."""
    first_cell_indices = (np.cumsum(block.widths) - block.widths)[records]
    is_repeat = np.ones(len(records), bool)
    for column, name in enumerate(names[:8]):
        is_repeat &= pc.equal(block.cells.take(first_cell_indices + column), name).to_numpy(False)
    return records[~is_repeat] if is_repeat.sum() <= max(2, len(records) // 20) else records


def _check_header(block: RecordBlock, header: int, target: str) -> None:
    """Raise if the record at index `header` looks like data, or is followed by a second header."""
    names = block.get_record(header)
    column = find_name_indices(target, names)[0]
    same_width = np.flatnonzero(block.widths == len(names))
    above = same_width[same_width < header].tolist()
    below = _drop_repeated_headers(block, same_width[same_width > header], names)
    if len(below) < 2 or len(names) < 2:
        return

    def get_line_number(record: int) -> int:
        return int(block.lines[record]) + 1

    rows = _RowSample(block, below, column)
    is_ambiguous = above or rows.contains_label(names) or _NUMBER.fullmatch(names[column])
    if is_ambiguous and rows.is_similar_record(names) and not _is_default_header(names):
        raise InputError(
            f"The file seems to have no header: {target!r} is on line {get_line_number(header)}, "
            f"which looks like a row of data. {_NO_HEADER_HINT} If that is the header, "
            "rename the label's column."
        )
    for other in above:
        if rows.contains_label(block.get_record(other)) and rows.is_similar_record(
            block.get_record(other)
        ):
            raise InputError(
                f"The file seems to have no header: line {get_line_number(other)} looks like a "
                f"row of data, and {target!r} is on line {get_line_number(header)}. "
                f"{_NO_HEADER_HINT}"
            )
    first = block.get_record(below[0])
    remaining_rows = _RowSample(block, below[1:], column)
    is_label_outlier = not remaining_rows.contains_label(first) and _is_outlier(
        first[column], remaining_rows.columns[column]
    )
    if (
        is_label_outlier
        and sum(map(bool, first)) > 1
        and not remaining_rows.is_similar_record(first, ignore_numbers=True)
    ):
        raise InputError(
            f"Line {get_line_number(below[0])} seems to be a second header: it has "
            f"{first[column][:40]!r} for a label, and is unlike the rows under it. "
            "Remove it, or if it is data, move it down."
        )


def _score_as_header(cells: list[str]) -> tuple[int, int]:
    return len(cells), sum(bool(cell) and _classify_cell(cell) != "number" for cell in cells)


def find_header(
    split_head: Callable[..., RecordBlock], target: str, separators: Sequence[str]
) -> Header | None:
    """Find the first record that contains `target`, trying each of `separators`.

    Return None if there are no records.
    """
    candidates = []
    widest: list[str] = []
    for separator in separators:
        block = split_head(separator, max_records=HEADER_SEARCH_RECORDS + 1)
        has_likely_header = False
        for record_index, width in enumerate(block.widths[:HEADER_SEARCH_RECORDS]):
            names = block.get_record(record_index)
            widest = max(widest, names, key=_score_as_header)
            has_no_numeric_names = not any(name[:1].isdigit() for name in names)
            if find_name_indices(target, names) and (has_no_numeric_names or not has_likely_header):
                # A title row may contain the name too, but is narrower than the table, or padded.
                has_width_mismatch = (
                    record_index + 1 < len(block.widths) and block.widths[record_index + 1] != width
                )
                rank = (
                    width == 1,
                    has_width_mismatch,
                    names[1:].count(""),
                    block.starts[record_index],
                    -width,
                )
                candidates.append((rank, Header(separator, block, record_index)))
                has_likely_header = not has_width_mismatch
            elif has_likely_header:  # only adjacent records can compete with a likely header
                break
    if not widest:
        return None
    if not candidates:
        error = make_unknown_column_error(target, widest, "`target`")
        is_numeric = 2 * sum(_classify_cell(name) == "number" for name in widest) > len(widest)
        if is_numeric or _NUMBER.fullmatch(target):
            raise InputError(f"{error} It seems to have no header. {_NO_HEADER_HINT}")
        raise error
    _, header = min(candidates, key=lambda candidate: candidate[0])
    _check_header(split_head(header.separator), header.record_index, target)
    return header


def _is_decimal_comma(block: RecordBlock) -> bool:
    """Return whether every comma in the cells is inside a number."""
    cells = block.cells.filter(pc.match_substring(block.cells, ","))
    return (
        normalize_numbers(cells, ",").null_count == 0
        or normalize_numbers(cells, ".").null_count == 0
    )


def find_separator(
    split_head: Callable[..., RecordBlock], separators: Sequence[str]
) -> Header | None:
    """For a file with no header, find the separator that gives most records one width above 1."""
    blocks = {
        separator: split_head(separator, max_records=HEADER_SEARCH_RECORDS)
        for separator in separators
    }
    agreement = {
        separator: np.bincount(block.widths)[2:].max(initial=0) / len(block.widths)
        for separator, block in blocks.items()
        if len(block.widths)
    }
    if not agreement:
        return None
    best = [separator for separator in agreement if agreement[separator] == max(agreement.values())]
    if len(separators) > 1 and not agreement[best[0]]:
        raise InputError(
            "Could not detect the delimiter (tried comma, semicolon, tab and pipe). "
            "Pass `separator`."
        )
    if len(best) == 2 and best[0] == "," and _is_decimal_comma(blocks[best[1]]):
        del best[0]
    if len(best) > 1:
        raise InputError(f"The delimiter could be any of {format_items(best)}. Pass `separator`.")
    return Header(best[0], blocks[best[0]], 0)
