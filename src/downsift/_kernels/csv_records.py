"""Splitting delimited text into records and cells.

CSV libraries do not return the byte offsets of records, which are needed to copy them verbatim.
"""

import numpy as np

from downsift._kernels.jit import helper, kernel
from downsift._kernels.simd import LANES, count_lanes, find_first_lane, load, store

QUOTE = 34
SPACE = 32
TAB = 9
CR = 13
LF = 10
UNCLOSED_QUOTE = -1  # sentinel position: a quoted cell has no closing quote
START, END, LINE, CELLS = range(4)  # the columns of `records`


@helper
def _is_space(byte: int, separator: int) -> bool:
    return ((byte == SPACE) | (byte == TAB)) & (byte != separator)


@helper
def _skip_spaces(text: np.ndarray, position: int, separator: int) -> int:
    while position < len(text) and _is_space(text[position], separator):
        position += 1
    return position


@helper
def _is_cell_terminator(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte == LF) | (byte == CR)


@helper
def _find_closing_quote(text: np.ndarray, position: int) -> tuple[int, int]:
    """Return the offset of the quote closing the one at `position`, and the line break count."""
    size = len(text)
    n_lines = 0
    position += 1
    while position < size:
        byte = text[position]
        is_escape = byte == QUOTE and position + 1 < size and text[position + 1] == QUOTE
        if byte == QUOTE and not is_escape:
            break
        n_lines += byte == LF or (byte == CR and (position + 1 == size or text[position + 1] != LF))
        position += 1 + is_escape
    return position, n_lines


@helper
def _copy_unescaped(
    text: np.ndarray, position: int, end: int, escape: int, cells: np.ndarray, output_size: int
) -> int:
    while position < end:
        position += text[position] == escape and position + 1 < end
        cells[output_size] = text[position]
        output_size += 1
        position += 1
    return output_size


@helper
def _copy_unquoted(
    text: np.ndarray, position: int, separator: int, cells: np.ndarray, output_size: int
) -> tuple[int, int]:
    """Copy up to the end of the cell. Return the updated `position` and `output_size`."""
    while position + LANES <= len(text):
        chunk = load(text[position:], 0)
        store(cells[output_size:], 0, chunk)
        terminator_mask = (chunk == separator) | (chunk == LF) | (chunk == CR)
        if terminator_mask:
            return position + find_first_lane(terminator_mask), output_size + find_first_lane(
                terminator_mask
            )
        position += LANES
        output_size += LANES
    while position < len(text) and not _is_cell_terminator(text[position], separator):
        cells[output_size] = text[position]
        output_size += 1
        position += 1
    return position, output_size


@helper
def _skip_unquoted_cells(
    text: np.ndarray, position: int, separator: int, max_cells: int
) -> tuple[int, int]:
    """Skip up to `max_cells` cells, stopping before a quote or a line break.

    Return the start offset of the next cell and the number of cells skipped.
    """
    n_skipped = 0
    for start in range(position, len(text) - LANES + 1, LANES):
        chunk = load(text[start:], 0)
        stop_mask = (chunk == QUOTE) | (chunk == LF) | (chunk == CR)
        # Select the separators before the first quote or line break.
        separator_mask = (chunk == separator) & ~stop_mask & (stop_mask - 1)
        count = min(count_lanes(separator_mask), max_cells - n_skipped)
        if count:
            for _ in range(count - 1):
                separator_mask &= separator_mask - 1
            position = start + find_first_lane(separator_mask) + 1
            n_skipped += count
        if stop_mask or n_skipped == max_cells:
            break
    return position, n_skipped


@helper
def _read_cell(
    text: np.ndarray,
    position: int,
    separator: int,
    quote: int,
    trim_spaces: bool,
    cells: np.ndarray,
    output_size: int,
) -> tuple[int, int, int]:
    """Copy one cell to `cells`, without its enclosing quotes.

    Return the updated `position` and `output_size`, and the number of line breaks in the cell.
    A cell with text after its closing quote is treated as unquoted and keeps its quotes.
    """
    first_byte = output_size
    n_lines = 0
    content_start = _skip_spaces(text, position, separator)
    position = content_start if trim_spaces else position
    if content_start < len(text) and text[content_start] == quote:
        closing_quote, n_lines = _find_closing_quote(text, content_start)
        after_quote = _skip_spaces(text, closing_quote + 1, separator)
        is_quoted = after_quote >= len(text) or _is_cell_terminator(text[after_quote], separator)
        # Reject a multiline cell with text after its closing quote: two unmatched quotes would
        # otherwise merge the lines between them into one cell.
        if closing_quote == len(text) or (n_lines and not is_quoted):
            return UNCLOSED_QUOTE, output_size, 0
        if is_quoted:
            position = (
                _skip_spaces(text, content_start + 1, separator)
                if trim_spaces
                else content_start + 1
            )
        end = closing_quote if is_quoted else after_quote
        output_size = _copy_unescaped(
            text, position, end, QUOTE if is_quoted else -1, cells, output_size
        )
        position = after_quote
    position, output_size = _copy_unquoted(text, position, separator, cells, output_size)
    while trim_spaces and output_size > first_byte and _is_space(cells[output_size - 1], separator):
        output_size -= 1
    return position, output_size, n_lines


@kernel
def mark_whitespace_separators(text: np.ndarray, marker: int, quote: int) -> None:
    """Overwrite one byte of each run of spaces and tabs between two cells with `marker`."""
    position = 0
    while position < len(text):
        position = _skip_spaces(text, position, marker)
        if position < len(text) and text[position] == quote:
            position = _find_closing_quote(text, position)[0]
        while position < len(text) and text[position] not in (SPACE, TAB, CR, LF):
            position += 1
        cell_end = position
        position = _skip_spaces(text, position, marker)
        if position < len(text) and text[position] not in (CR, LF):
            text[cell_end] = marker
        else:
            position += 1


@kernel
def split_records(
    text: np.ndarray,  # (n_bytes,) uint8
    separator: int,
    is_last: bool,  # whether `text` ends at the end of the file
    trim_spaces: bool,
    quote: int,  # QUOTE, or -1 if cells are never quoted
    skip_counts: np.ndarray,  # int64: number of consecutive columns to skip, from each column
    cells: np.ndarray,  # (n_bytes + 1,) uint8, output: the selected cells, concatenated
    cell_ends: np.ndarray,  # (n_bytes + 2,) int32, output, from index 1
    records: np.ndarray,  # (max_records, 4) int32, output
) -> tuple[int, int, int, int]:
    """Copy the selected cells of each complete, non-blank record; only count the skipped cells.

    `trim_spaces` removes leading and trailing spaces from each cell. Return the numbers of records,
    cells, bytes and lines up to the end of the last complete record.
    """
    size = len(text)
    position = line = n_records = n_cells = output_size = 0
    while position < size and n_records < len(records):
        start = position
        first_line = line
        first_cell = n_cells
        column = 0
        has_content = text[position] > QUOTE and text[position] != separator
        while True:
            if has_content and column < len(skip_counts) and skip_counts[column]:
                position, n_skipped = _skip_unquoted_cells(
                    text, position, separator, skip_counts[column]
                )
                column += n_skipped
            position, cell_end, n_lines = _read_cell(
                text, position, separator, quote, trim_spaces, cells, output_size
            )
            if position == UNCLOSED_QUOTE:
                return n_records, first_cell, start, first_line
            line += n_lines
            has_content |= cell_end > output_size
            if column >= len(skip_counts) or not skip_counts[column]:
                output_size = cell_end
                n_cells += 1
                cell_ends[n_cells] = output_size
            column += 1
            if position == size or text[position] != separator:
                break
            position += 1
        if not is_last and (position == size or (text[position] == CR and position + 1 == size)):
            return n_records, first_cell, start, first_line
        if position < size:
            position += 1 + (
                text[position] == CR and position + 1 < size and text[position + 1] == LF
            )
        line += 1
        if not has_content:
            n_cells = first_cell
            continue
        records[n_records, START] = start
        records[n_records, END] = position
        records[n_records, LINE] = first_line
        records[n_records, CELLS] = column
        n_records += 1
    return n_records, n_cells, position, line
