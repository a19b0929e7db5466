"""Reading a dense ARFF or KEEL file by its declarations."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._errors import InputError
from downsift._io import records
from downsift._io.arff.attribute_reader import AttributeReader
from downsift._io.arff.header import ArffHeader
from downsift._io.arff.tokens import Tokens, quote_values
from downsift._io.formats import ARFF
from downsift._io.options import ReadOptions
from downsift._io.reader import ColumnOverrides

_VALID_WEIGHT = r"(?i)^(\{\s*(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*\})?$"


class ArffReader(AttributeReader):
    """A batch has two columns: each record up to its last value, and the rest of its line."""

    format_name = ARFF.name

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

    def _iterate_tokens(self) -> Iterator[tuple[Tokens, np.ndarray]]:
        """Yield blocks of records, with their line numbers."""
        for text, first_line in self.header.text.iterate_line_blocks(len(self.header.raw)):
            tokens = Tokens.from_text(text)
            if len(tokens.lines):
                yield tokens, first_line + tokens.lines.astype(np.int64)

    def _check_records(self, tokens: Tokens, lines: np.ndarray) -> None:
        if (row := pc.starts_with(tokens.get_column(0), "{").index(True).as_py()) >= 0:
            raise InputError(
                f"Line {lines[row]} is a sparse record, but the first record is dense."
            )
        weights = tokens.get_column(len(self.names))
        has_weight = pc.match_substring_regex(weights, _VALID_WEIGHT).to_numpy(False) & (
            tokens.counts > len(self.names)
        )
        self.has_weights |= bool(has_weight.any())
        if len(ragged := np.flatnonzero(tokens.counts - has_weight != len(self.names))):
            raise InputError(
                f"Line {lines[ragged[0]]} has {tokens.counts[ragged[0]]} value(s), but the header "
                f"declares {len(self.names)} attributes."
            )

    def read_columns(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        validated_columns = range(len(self.names)) if self.converts_values else columns
        for tokens, lines in self._iterate_tokens():
            self._check_records(tokens, lines)
            parsed = {
                column: self.parse_column(column, tokens.get_column(column), lines)
                for column in validated_columns
            }
            yield pa.table({str(column): parsed[column] for column in columns})

    def get_progress(self, n_rows_read: int) -> tuple[int, int]:
        return self.header.text.get_progress()

    def describe_row(self, row: int) -> str:
        return f"line {np.concatenate([lines for _, lines in self._iterate_tokens()])[row]}"

    def iterate_batches(self) -> Iterator[pa.Table]:
        for tokens, _ in self._iterate_tokens():
            starts, ends = tokens.bounds.T
            value_ends = tokens.get_spans(len(self.names) - 1)[:, 1]
            values, suffixes = (
                records.slice_spans(tokens.text, starts, value_ends),
                records.slice_spans(tokens.text, value_ends, ends),
            )
            yield pa.table({"values": values, "suffix": suffixes})

    def get_tokens(self, batch: pa.Table, overrides: ColumnOverrides) -> list[pa.Array]:
        if not len(batch):
            return [pa.array([], pa.large_string())] * len(self.output_names)
        lines = records.concat_strings(*(column.combine_chunks() for column in batch.columns), "\n")
        tokens = Tokens.from_text(records.join_to_bytes(lines))
        columns = [tokens.get_column(column) for column in range(len(self.output_names))]
        for column, values in overrides.items():
            if isinstance(values, pa.Table):
                columns[column] = self.get_tokens(values, {})[column]
            else:
                columns[column] = quote_values(self.attributes[column].format_values(values))
        return columns

    def to_arff(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> pa.Array:
        first_record = self.header.first_record
        separator = "\t" if first_record and b"," not in first_record else ","
        values, suffixes = (column.combine_chunks() for column in batch.columns)
        cells = self.get_tokens(batch, overrides)[: len(self.names)] if overrides else [values]
        cells += map(quote_values, extra_columns)
        return records.concat_strings(records.concat_strings(*cells, separator=separator), suffixes)
