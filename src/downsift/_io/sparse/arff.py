"""Sparse ARFF: each record is `{index value, ...}`, and may be followed by a weight."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._errors import InputError
from downsift._io import records
from downsift._io.arff.header import ArffHeader
from downsift._io.arff.tokens import QUOTED, quote_values
from downsift._io.formats import ARFF
from downsift._io.options import ReadOptions
from downsift._io.reader import ColumnOverrides
from downsift._io.sparse.reader import Entries, SparseReader, join_by_row

_ENTRY = rf"(\d{{1,9}})[ \t]+({QUOTED}|[^\s,'\"{{}}]+)"
_WEIGHT = r"\{\s*(?P<weight>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*\}"
_BARE_ENTRY = re.sub(r"\((?!\?)", "(?:", _ENTRY)
_RECORD = (
    rf"^\s*\{{(?P<entries>\s*(?:{_BARE_ENTRY}(?:\s*,\s*{_BARE_ENTRY})*\s*,?)?)\s*\}}"
    rf"(?P<suffix>(?:\s*,?\s*{_WEIGHT})?\s*(?:%.*\s*)?)$"
)
_find_entries = re.compile(_ENTRY).findall


class SparseArffReader(SparseReader):
    format_name = ARFF.name
    output_suffix = ".arff"

    def __init__(
        self,
        header: ArffHeader,
        target: str,
        options: ReadOptions,
        resources: ExitStack,
        temporary_directory: Path | None,
    ) -> None:
        super().__init__(header.text.path, options, resources, temporary_directory)
        self.use_header(header, target)
        self.load_entries()

    def iterate_lines(self) -> Iterator[tuple[list[bytes], np.ndarray]]:
        return self.header.text.iterate_records(len(self.header.raw), comment=b"%")

    def parse_records(self, lines: pa.Array, line_numbers: np.ndarray) -> Entries:
        parts = pc.extract_regex(lines, _RECORD)
        if (row := parts.is_null().index(True).as_py()) >= 0:
            raise InputError(
                f"Line {line_numbers[row]} is not a sparse record such as {{0 1.5, 3 yes}}, but "
                "the first record is."
            )
        self.has_weights |= bool(pc.any(pc.not_equal(parts.field("weight"), "")).as_py())
        by_row = list(map(_find_entries, parts.field("entries").to_pylist()))
        rows = np.repeat(np.arange(len(by_row)), np.fromiter(map(len, by_row), int))
        columns = np.array([int(index) for pairs in by_row for index, _ in pairs], np.int64)
        if columns.max(initial=0) >= len(self.names):
            raise InputError(
                f"Line {line_numbers[rows[columns.argmax()]]} has the index {columns.max()}, but "
                f"the header declares {len(self.names)} attributes, from index 0."
            )
        tokens = pa.array([token for pairs in by_row for _, token in pairs], pa.large_string())
        return Entries(rows, columns, tokens)

    def get_tokens(self, batch: pa.Table, overrides: ColumnOverrides) -> list[pa.Array]:
        weights = pc.extract_regex(batch["record"].combine_chunks(), _RECORD).field("weight")
        return super().get_tokens(batch, overrides) + [weights] * self.has_weights

    def format_records(self, entries: Entries, parents: pa.Array) -> pa.Array:
        pairs = records.concat_strings(pa.array(entries.columns), " ", entries.tokens)
        suffixes = pc.extract_regex(parents, _RECORD).field("suffix")
        cells = join_by_row(pairs, entries.rows, len(parents), ",")
        return records.concat_strings("{", cells, "}", suffixes)

    def to_arff(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> pa.Array:
        if not extra_columns:
            return self.to_lines(batch, overrides)
        rows = np.arange(len(batch))
        extra_entries = (
            Entries(rows, np.full(len(batch), column), quote_values(values))
            for column, values in enumerate(extra_columns, len(self.names))
        )
        entries = Entries.join([self.get_entries(batch, overrides), *extra_entries])
        return self.format_records(entries, batch["record"].combine_chunks())
