"""Splitting the data section of an ARFF file into records and tokens."""

import numpy as np

from downsift._kernels.csv_records import CR, LF, QUOTE, SPACE, TAB
from downsift._kernels.jit import helper, kernel

APOSTROPHE, BACKSLASH, PERCENT, COMMA, OPEN_BRACE, CLOSE_BRACE = b"'\\%,{}"


@helper
def _is_line_end(text: np.ndarray, position: int) -> bool:
    return position >= len(text) or text[position] in (LF, CR)


@helper
def _skip_blanks(text: np.ndarray, position: int) -> int:
    while position < len(text) and text[position] in (SPACE, TAB):
        position += 1
    return position


@helper
def _find_token_end(text: np.ndarray, position: int) -> int:
    """Return the end offset of the token that starts at `position`.

    A token is quoted, is enclosed in braces, or ends at a comma, a tab, a brace or a comment.
    """
    if text[position] in (QUOTE, APOSTROPHE, OPEN_BRACE):
        closing_byte = CLOSE_BRACE if text[position] == OPEN_BRACE else text[position]
        position += 1
        while not _is_line_end(text, position) and text[position] != closing_byte:
            position += 1 + (text[position] == BACKSLASH and not _is_line_end(text, position + 1))
        return position + (not _is_line_end(text, position))
    end = position
    while not _is_line_end(text, position) and text[position] not in (
        COMMA,
        TAB,
        PERCENT,
        OPEN_BRACE,
    ):
        position += 1
        if text[position - 1] != SPACE:
            end = position
    return end


@kernel
def split_arff_records(
    text: np.ndarray,  # (n_bytes,) uint8, complete lines
    tokens: np.ndarray,  # (n_bytes + 1, 2) int32, output: start and end, including quotes
    records: np.ndarray,  # (n_bytes + 1, 4) int32, output: start, end, line and token count
) -> tuple[int, int, int]:
    """Return the record, token and line counts. Blank lines and comment lines are skipped."""
    position = n_records = n_tokens = line = 0
    while position < len(text):
        start, first_token = position, n_tokens
        position = _skip_blanks(text, position)
        while not _is_line_end(text, position) and text[position] != PERCENT:
            end = _find_token_end(text, position)
            tokens[n_tokens, 0], tokens[n_tokens, 1] = position, end
            n_tokens += 1
            position = _skip_blanks(text, end)
            if position < len(text) and text[position] == COMMA:
                position = _skip_blanks(text, position + 1)
        while not _is_line_end(text, position):
            position += 1
        if position < len(text):
            position += 1 + (
                text[position] == CR and position + 1 < len(text) and text[position + 1] == LF
            )
        if n_tokens > first_token:
            records[n_records, 0], records[n_records, 1] = start, position
            records[n_records, 2], records[n_records, 3] = line, n_tokens - first_token
            n_records += 1
        line += 1
    return n_records, n_tokens, line
