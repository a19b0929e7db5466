"""Base class for readers of sparse text, whose features become a sparse matrix."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from downsift._data.columns import to_numbers
from downsift._diagnostics.identifiers import is_id_name
from downsift._errors import InputError
from downsift._io.arff.attribute_reader import AttributeReader
from downsift._io.arff.attributes import NUMERIC_ATTRIBUTE
from downsift._io.arff.tokens import quote_values, unquote_tokens
from downsift._io.chunks import ChunkStore
from downsift._io.reader import ColumnOverrides, ReadRequest
from downsift._parallel import Workers

MAX_SPARSE_COLUMNS = 5_000_000
MAX_DENSE_COLUMNS = 5000  # for an output in a dense format
DENSE_BATCH_CELLS = 1 << 22
GENERATED_CELLS = -1  # the key of `GeneratedCells` among the overrides


class Entries(NamedTuple):
    """The cells that a block of records lists."""

    rows: np.ndarray
    columns: np.ndarray
    tokens: pa.Array

    def take(self, indices: np.ndarray) -> Entries:
        return Entries(self.rows[indices], self.columns[indices], self.tokens.take(indices))

    @classmethod
    def join(cls, parts: Sequence[Entries]) -> Entries:
        """Concatenate `parts`, sorted by row and then by column."""
        rows, columns, tokens = zip(*parts, strict=True)
        joined = cls(np.concatenate(rows), np.concatenate(columns), pa.concat_arrays(tokens))
        return joined.take(np.lexsort((joined.columns, joined.rows)))


class GeneratedCells:
    """The values of the file's `columns` in the generated rows. It can be sliced by row."""

    def __init__(self, matrix: sparse.csr_array, columns: np.ndarray) -> None:
        self.matrix = matrix
        self.columns = columns

    def __getitem__(self, rows: slice) -> GeneratedCells:
        return GeneratedCells(self.matrix[rows], self.columns)


class SparseReader(AttributeReader):
    """A batch is a column of lines. A subclass sets `attributes`, and calls `load_entries`."""

    max_columns = MAX_SPARSE_COLUMNS
    is_sparse = True

    @abstractmethod
    def parse_records(self, lines: pa.Array, line_numbers: np.ndarray) -> Entries: ...

    @abstractmethod
    def format_records(self, entries: Entries, parents: pa.Array) -> pa.Array:
        """Return lines that list `entries`, with the remainder of the `parents` lines."""

    @abstractmethod
    def iterate_lines(self) -> Iterator[tuple[list[bytes], np.ndarray]]:
        """Yield blocks of records, with their line numbers."""

    def to_columns(self, stored_columns: np.ndarray) -> np.ndarray:
        """Convert the columns that `parse_records` returns to indices into `names`."""
        return stored_columns

    def load_entries(self) -> int:
        """Parse the file, and return its column count."""
        self._blocks = ChunkStore(self.resources, self.temporary_directory)
        self._lines: list[np.ndarray] = []
        self._n_entries = n_columns = 0
        for lines, line_numbers in self.iterate_lines():
            entries = self.parse_records(pa.array(lines, pa.large_string()), line_numbers)
            self._check_no_repeats(entries, line_numbers)
            self._blocks.append(pa.table(entries._asdict()))
            self._lines.append(line_numbers)
            self._n_entries += len(entries.rows)
            n_columns = max(n_columns, int(entries.columns.max(initial=0)) + 1)
        if not self._lines:
            raise InputError(f"{self.path} has no rows.")
        self._n_rows = sum(map(len, self._lines))
        return n_columns

    def _check_no_repeats(self, entries: Entries, line_numbers: np.ndarray) -> None:
        cells = np.sort(entries.rows << 32 | entries.columns)
        if len(repeats := cells[1:][cells[1:] == cells[:-1]]):
            raise InputError(f"Line {line_numbers[repeats[0] >> 32]} lists one index twice.")

    @property
    def cells_per_row(self) -> int:
        return len(self.names) if self.converts_values else 1 + self._n_entries // self._n_rows

    def prepare_for_output(self, format_name: str) -> None:
        super().prepare_for_output(format_name)
        if self.converts_values and len(self.names) > MAX_DENSE_COLUMNS:
            raise InputError(
                f"{self.path} has {len(self.names):,} columns, and the limit for writing it as "
                f"{format_name} is {MAX_DENSE_COLUMNS:,}. Write {self.format_name}."
            )

    def _iterate_entries(self) -> Iterator[tuple[Entries, np.ndarray]]:
        for index, line_numbers in enumerate(self._lines):
            rows, columns, tokens = self._blocks[index].columns
            yield (
                Entries(
                    rows.to_numpy(), self.to_columns(columns.to_numpy()), tokens.combine_chunks()
                ),
                line_numbers,
            )

    def _to_dense(self, entries: Entries, columns: Sequence[int], n_rows: int) -> list[pa.Array]:
        """Return the tokens of `columns`, with each one's default where it is not listed."""
        entries = entries.take(np.flatnonzero(np.isin(entries.columns, columns)))
        entries = entries.take(np.argsort(entries.columns, kind="stable"))
        bounds = np.searchsorted(entries.columns, np.add.outer([0, 1], columns))
        dense = []
        for column, start, stop in zip(columns, *bounds.tolist(), strict=True):
            indices = np.full(n_rows, stop - start)
            indices[entries.rows[start:stop]] = np.arange(stop - start)
            tokens = [entries.tokens[start:stop], self.attributes[column].default_token]
            dense.append(pa.concat_arrays(tokens).take(indices))
        return dense

    def read_columns(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        validated = range(len(self.names)) if self.converts_values else columns
        for entries, line_numbers in self._iterate_entries():
            tokens = self._to_dense(entries, validated, len(line_numbers))
            parsed = {
                column: self.parse_column(column, column_tokens, line_numbers)
                for column, column_tokens in zip(validated, tokens, strict=True)
            }
            yield pa.table({str(column): parsed[column] for column in columns})

    def read(self, request: ReadRequest, workers: Workers) -> None:
        """Read the numeric features as a matrix, and the others as dense columns."""
        keys = {*request.keys, *request.times, *request.categorical}
        self.dense_columns = [
            column
            for column in request.features
            if not self.attributes[column].is_sparse_number
            or column in keys
            or (not self.names[column].isdigit() and is_id_name(self.names[column]))
        ]
        super().read(request._replace(features=self.dense_columns), workers)
        self._matrix = self._read_numbers({*request.features} - {*self.dense_columns})

    def _read_numbers(self, columns: Collection[int]) -> sparse.csr_array:
        is_selected = np.zeros(len(self.names), bool)
        is_selected[list(columns)] = True
        is_indicator = np.array([attribute.kind == "nominal" for attribute in self.attributes])
        blocks = []
        for entries, line_numbers in self._iterate_entries():
            entries = entries.take(np.flatnonzero(is_selected[entries.columns]))
            text = unquote_tokens(entries.tokens)
            values = NUMERIC_ATTRIBUTE.parse_values(text)
            numbers = to_numbers(values).astype(np.float64)
            is_invalid = values.is_null().to_numpy(False)
            is_invalid |= is_indicator[entries.columns] & (numbers != 0) & (numbers != 1)
            if len(invalid := np.flatnonzero(is_invalid & text.is_valid().to_numpy(False))):
                row, column, token = (field[invalid[0]] for field in entries)
                raise self.make_value_error(column, token.as_py(), line_numbers[row])
            is_fractional = pc.match_substring_regex(text, r"[^-+\d]").fill_null(False)
            fractional_columns = entries.columns[is_fractional.to_numpy(False)]
            self.fractional_columns.update(np.unique(fractional_columns).tolist())
            shape = len(line_numbers), len(self.names)
            blocks.append(sparse.csr_array((numbers, entries[:2]), shape))
        matrix = sparse.vstack(blocks, "csr")
        return matrix if self.labeled_mask is None else matrix[self.labeled_mask]

    def get_matrix(self, columns: Sequence[int]) -> sparse.csr_array:
        """Return the features `columns`. Text becomes category codes, and dates become seconds."""
        matrix = self._matrix
        for column in {*self.dense_columns}.intersection(columns):
            chunks = (self.read_chunk(index, [column]) for index in range(len(self.chunks.sizes)))
            values = pa.concat_tables(chunks, promote_options="permissive").column(0)
            if values.type == pa.string():
                levels = self.attributes[column].levels
                values = pc.index_in(
                    values, values.unique() if levels is None else levels, skip_nulls=True
                )
            numbers = to_numbers(values).astype(np.float64)
            cells = np.flatnonzero(numbers), np.full(np.count_nonzero(numbers), column)
            matrix = matrix + sparse.csr_array((numbers[cells[0]], cells), matrix.shape)
        matrix = matrix[:, columns]
        # scikit-learn's trees and liblinear accept only 32-bit indices.
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
        return matrix

    def is_categorical(self, column: int) -> bool:
        attribute = self.attributes[column]
        return attribute.kind != "date" and not attribute.is_sparse_number

    def get_progress(self, n_rows_read: int) -> tuple[int, int]:
        return n_rows_read, self._n_rows

    def describe_row(self, row: int) -> str:
        return f"line {np.concatenate(self._lines)[row]}"

    def iterate_batches(self) -> Iterator[pa.Table]:
        for lines, _ in self.iterate_lines():
            table = pa.table({"record": pa.array(lines, pa.large_string())})
            yield from map(pa.table, table.to_batches(DENSE_BATCH_CELLS // self.cells_per_row + 1))

    def _format_generated(self, generated: GeneratedCells) -> Entries:
        cells = generated.matrix.tocoo()
        rows, columns = cells.row.astype(np.int64), generated.columns[cells.col]
        is_fractional = np.isin(columns, list(self.fractional_columns))
        numbers = np.where(is_fractional, cells.data, np.rint(cells.data))
        is_integer = ~is_fractional & (np.abs(numbers) < 2**63)
        integers = pa.array(np.where(is_integer, numbers, 0).astype(np.int64))
        tokens = pc.if_else(
            is_integer, quote_values(integers), quote_values(pa.array(numbers, from_pandas=True))
        )
        for column in self.dense_columns:
            attribute = self.attributes[column]
            if attribute.kind == "date" and (is_date := columns == column).any():
                milliseconds = pa.array(np.rint(1000 * cells.data[is_date]), from_pandas=True)
                dates = milliseconds.cast(pa.int64()).cast(attribute.date_type)
                date_tokens = quote_values(attribute.format_values(dates))
                tokens = pc.replace_with_mask(tokens, pa.array(is_date), date_tokens)
        return Entries(rows, columns, tokens).take(np.flatnonzero(numbers != 0))

    def get_entries(self, batch: pa.Table, overrides: ColumnOverrides) -> Entries:
        """Return the entries of `batch`, with `overrides` applied."""
        entries = self.parse_records(batch["record"].combine_chunks(), np.zeros(len(batch), int))
        entries = entries._replace(columns=self.to_columns(entries.columns))
        parts = []
        replaced_columns: list[int] = []
        for column, values in overrides.items():
            if isinstance(values, GeneratedCells):
                parts.append(self._format_generated(values))
                replaced_columns += values.columns.tolist()
            else:
                donors = self.get_entries(values, {})
                parts.append(donors.take(np.flatnonzero(donors.columns == column)))
                replaced_columns.append(column)
        is_replaced = np.isin(entries.columns, replaced_columns)
        return Entries.join([entries.take(np.flatnonzero(~is_replaced)), *parts])

    def get_tokens(self, batch: pa.Table, overrides: ColumnOverrides) -> list[pa.Array]:
        return self._to_dense(
            self.get_entries(batch, overrides), range(len(self.names)), len(batch)
        )

    def to_lines(self, batch: pa.Table, overrides: ColumnOverrides) -> pa.Array:
        """Return the rows of `batch` in the input's format."""
        lines = batch["record"].combine_chunks()
        return (
            self.format_records(self.get_entries(batch, overrides), lines) if overrides else lines
        )


def join_by_row(cells: pa.Array, rows: np.ndarray, n_rows: int, separator: str) -> pa.Array:
    """Join the `cells` of each row. `rows` is ascending."""
    lists = pa.LargeListArray.from_arrays(np.searchsorted(rows, np.arange(n_rows + 1)), cells)
    return pc.binary_join(lists, pa.scalar(separator, pa.large_string()))
