"""Type inference for text columns.

Every parser is tried on the whole column. If several accept it with different results, the other
columns or an option select one; otherwise an error is raised.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._errors import InputError
from downsift._io.parsing import NUMBER_PARSERS, PARSERS, normalize_missing, parse_columns

CONFLICTING_PARSERS = {".": ",", "dmy": "mdy"}


class Cell(NamedTuple):
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.text[:40]!r} on line {self.line}"


class _ParseResults(NamedTuple):
    """Parser results, with one array element per distinct cell."""

    length: np.ndarray  # 0 for a missing value
    valid_masks: dict[str, np.ndarray]  # by parser: the cell is valid
    ambiguous: dict[str, np.ndarray]  # by parser: the conflicting parser returns another value
    fractional: dict[str, np.ndarray]  # by number parser: the value is not an integer


def _to_mask(values: pa.Array) -> np.ndarray:
    return values.fill_null(False).to_numpy(False)


def _try_parsers(distinct: pa.Array) -> _ParseResults:
    cells = normalize_missing(distinct)
    values = {parser_name: parse(cells) for parser_name, parse in PARSERS.items()}
    return _ParseResults(
        pc.binary_length(cells).fill_null(0).to_numpy(),
        {parser_name: _to_mask(parsed.is_valid()) for parser_name, parsed in values.items()},
        {
            first: _to_mask(pc.not_equal(values[first], values[second]))
            for first, second in CONFLICTING_PARSERS.items()
        },
        {
            decimal_mark: _to_mask(pc.match_substring_regex(values[decimal_mark], r"[^-\d]"))
            for decimal_mark in NUMBER_PARSERS
        },
    )


class ColumnTypeStats:
    """Statistics on how well each parser fits a column, accumulated over chunks."""

    def __init__(self) -> None:
        self.value_count = 0
        self.valid_counts: Counter[str] = Counter()
        self.first_invalid_cells: dict[str, Cell] = {}
        self.ambiguous: dict[str, Cell] = {}
        self.fractional: set[str] = set()  # the parsers that returned a non-integer
        self.example = ""  # the longest cell, used as the template of the column's format

    def _add_chunk(
        self, text: pa.Array, lines: np.ndarray, results: _ParseResults, codes: np.ndarray
    ) -> None:
        def record_first_cell(cells: dict[str, Cell], parser_name: str, mask: np.ndarray) -> None:
            if parser_name not in cells and mask.any():
                row = int(mask.argmax())
                cells[parser_name] = Cell(int(lines[row]), text[row].as_py())

        lengths = results.length[codes]
        present = lengths > 0
        self.value_count += int(present.sum())
        if lengths.max() > len(self.example.encode()):
            self.example = text[int(lengths.argmax())].as_py().strip()
        for parser_name, is_valid in results.valid_masks.items():
            self.valid_counts[parser_name] += int(is_valid[codes].sum())
            record_first_cell(self.first_invalid_cells, parser_name, present & ~is_valid[codes])
        for parser_name, ambiguous in results.ambiguous.items():
            record_first_cell(self.ambiguous, parser_name, ambiguous[codes])
        self.fractional.update(
            parser_name for parser_name, mask in results.fractional.items() if mask[codes].any()
        )

    @property
    def valid_parsers(self) -> list[str]:
        return [
            parser_name for parser_name in PARSERS if parser_name not in self.first_invalid_cells
        ]

    def choose_parser(self, name: str, options: set[str], hints: set[str]) -> str:
        """Return the name of the parser for the column `name`, or "category" if none fits.

        `options` are the parser names that the user set, and `hints` those that other columns
        imply. They break ties, in that order.
        """
        # Some version numbers, such as 1.2.2020, parse as dates. If at least 90% of the cells
        # do, the others are mistyped dates.
        if self.valid_parsers == ["version"] and self.valid_counts["dmy"] < 0.9 * self.value_count:
            return "category"
        candidates = [parser_name for parser_name in self.valid_parsers if parser_name != "version"]
        if len(candidates) > 1 and candidates[0] in self.ambiguous:
            if len(selected := options & {*candidates} or hints & {*candidates}) == 1:
                return selected.pop()
            is_number = candidates[0] in NUMBER_PARSERS
            option_hint = (
                "`decimal=.` or `decimal=,`"
                if is_number
                else "`date_order=dmy` or `date_order=mdy`"
            )
            raise InputError(
                f"Column {name!r} has {self.ambiguous[candidates[0]]}, "
                f"a {'number' if is_number else 'date'} that can be read two ways. "
                f"Give {option_hint}."
            )
        if candidates:
            return next(
                (candidate for candidate in candidates if candidate in (options or hints)),
                candidates[0],
            )
        parser_name, count = self.valid_counts.most_common(1)[0]
        if count * 2 >= self.value_count and parser_name not in ("boolean", "version"):
            raise InputError(
                f"Column {name!r} holds "
                f"{'numbers' if parser_name in NUMBER_PARSERS else 'dates or times'}, "
                f"but has {self.first_invalid_cells[parser_name]}. Correct or empty that cell, "
                "or name the column in `categorical` or `ignore`."
            )
        return "category"


def update_type_stats(
    column_stats: Sequence[ColumnTypeStats], texts: Sequence[pa.Array], lines: np.ndarray
) -> None:
    """Update the statistics of several columns in one batch, to amortize Arrow call overhead."""
    if column_stats:
        encoded = pa.concat_arrays(texts).dictionary_encode()
        results = _try_parsers(encoded.dictionary)
        codes = encoded.indices.to_numpy().reshape(len(texts), -1)
        for type_stats, text, column_codes in zip(column_stats, texts, codes, strict=True):
            type_stats._add_chunk(text, lines, results, column_codes)


def parse_text_column(
    text: pa.Array, name: str, options: set[str], hints: set[str] | None = None
) -> pa.Array:
    """Infer the type of a complete column of text, and return its values.

    `options` and `hints` are as in `choose_parser`. The default hint is the decimal point.
    """
    hints = {"."} if hints is None else hints
    type_stats = ColumnTypeStats()
    text = text.fill_null("")
    update_type_stats([type_stats], [text], np.arange(len(text)))
    return parse_columns(type_stats.choose_parser(name, options, hints), [text])[0]
