"""The format-independent interface of an input file."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from downsift._data.labels import Labels
from downsift._data.rows import take_rows
from downsift._errors import InputError
from downsift._io.chunks import ChunkStore
from downsift._io.conversion import to_cell_values
from downsift._io.keys import normalize_keys
from downsift._io.label_rule import LabelRule
from downsift._io.options import ReadOptions
from downsift._io.records import format_records
from downsift._parallel import Workers
from downsift._text import format_suggestion

MAX_COLUMNS = 50_000
# Column index -> replacement values for a batch, or another batch whose cells replace them.
# A sparse reader takes `GeneratedCells` in place of replacement values.
ColumnOverrides = dict[int, Any]


class ReadRequest(NamedTuple):
    """The columns that the first pass reads, besides the label."""

    features: Sequence[int] = ()
    keys: Sequence[int] = ()  # compared as text
    categorical: Collection[int] = ()  # declared categorical by the user, and compared verbatim
    times: Collection[int] = ()  # features that order the rows; parsed even if zero-padded
    lenient: Collection[int] = ()  # features that fall back to categorical if inference fails
    needs_output_types: bool = False  # an output needs a type for every column


class KeyedBatch(NamedTuple):
    """Consecutive rows of a file, with their labels and one key column as stored."""

    rows: pa.Table  # in the format's representation for copying
    labels: pa.Array
    keys: pa.Array
    path: Path  # the file that holds the rows
    describe_row: Callable[[int], str]  # the location of a row of this batch


def make_default_names(count: int) -> list[str]:
    return [str(column) for column in range(count)]


def find_name_indices(name: str, names: Sequence[str]) -> list[int]:
    """Return the indices of `name` in `names`, falling back to a case-insensitive match.

    If the names are 0, 1, 2 and so on, a negative `name` counts from the end.
    """
    column_count = len(names) - (list(names[-1:]) == [""])  # a separator may end each line
    if re.fullmatch(r"-[1-9]\d*", name) and list(names[:column_count]) == make_default_names(
        column_count
    ):
        return [column_count + int(name)] if -int(name) <= column_count else []
    exact_matches = [column for column, candidate in enumerate(names) if candidate == name]
    return exact_matches or [
        column
        for column, candidate in enumerate(names)
        if candidate.strip().casefold() == name.strip().casefold()
    ]


def make_unknown_column_error(name: str, names: Sequence[str], option: str) -> InputError:
    hint = (
        format_suggestion(name, names)
        or f" Its columns include {[candidate[:30] for candidate in names[:8]]}."
    )
    return InputError(f"{option} must be a column of the file; got {name!r}.{hint}")


class Reader(ABC):
    names: list[str]
    labels: Labels
    chunks: ChunkStore  # the columns that were read, in file order
    request: ReadRequest
    label_rule: LabelRule  # of the latest pass that read the labels
    format_name = ""  # set by the readers whose format can be written only from itself
    output_suffix = ".csv"  # of a suggested output, which can hold every column
    max_columns = MAX_COLUMNS
    non_feature_columns: Collection[int] = ()  # the format defines them as something else
    is_delimited = False  # if True, column types are inferred, not declared
    is_sparse = False  # if True, it is a `SparseReader`
    is_whitespace_delimited = False
    has_header = True
    separator: str | None = None
    encoding = "utf-8"
    newline = "\n"
    compression = "snappy"  # the default codec for Parquet output
    has_utc_times = False  # for Parquet output: whether times are adjusted to UTC

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        resources: ExitStack,
        temporary_directory: Path | None,
    ) -> None:
        self.path = path
        self.options = options
        self.resources = resources
        self.temporary_directory = temporary_directory
        self.notes: list[str] = []  # messages for the user about decisions made while reading

    @property
    def cells_per_row(self) -> int:
        return len(self.names)

    @property
    def output_names(self) -> list[str]:
        return self.names

    def locate(self, entries: Sequence[str] | None, option: str) -> list[int]:
        """Return the column indices for `entries`, each a name or a comma-separated list."""
        indices = []
        for entry in entries or ():
            for name in [entry] if find_name_indices(entry, self.names) else entry.split(","):
                if not (columns := find_name_indices(name, self.names)):
                    raise make_unknown_column_error(name, self.names, option)
                indices += columns
        return sorted(set(indices))

    def choose_target(self, target: str) -> None:
        if len(self.names) > self.max_columns:
            raise InputError(
                f"{self.path} has {len(self.names):,} columns, and the limit is "
                f"{self.max_columns:,}."
            )
        if not (columns := find_name_indices(target, self.names)):
            raise make_unknown_column_error(target, self.names, "`target`")
        if len(columns) > 1:
            raise InputError(
                f"{len(columns)} columns are named {target!r}. Rename all but the label."
            )
        self.target = columns[0]

    @abstractmethod
    def read(self, request: ReadRequest, workers: Workers) -> None:
        """Run the first pass, which sets `request`, `label_rule`, `labels` and `chunks`.

        `labels` and `chunks` omit the rows that `drop_unlabeled` drops.
        """

    @functools.cached_property
    def labeled_mask(self) -> np.ndarray | None:
        """After `read`, the mask of the file's rows that were kept, or None for all."""
        return self.label_rule.get_labeled_mask()

    def to_file_rows(self, rows: Any) -> Any:
        """Convert indices into `labels` to indices into the file's rows."""
        return rows if self.labeled_mask is None else np.flatnonzero(self.labeled_mask)[rows]

    def describe_labeled_row(self, row: int) -> str:
        return self.describe_row(int(self.to_file_rows(row)))

    def iterate_labeled_batches(self) -> Iterator[pa.Table]:
        """Yield the batches of `iterate_batches`, without the rows that `read` dropped."""
        mask = self.labeled_mask
        n_rows = 0
        for batch in self.iterate_batches():
            start, n_rows = n_rows, n_rows + len(batch)
            yield batch if mask is None else take_rows(batch, np.flatnonzero(mask[start:n_rows]))
        if n_rows != len(self.labels.codes) + self.label_rule.n_unlabeled:
            raise InputError(f"{self.path} changed while it was being read.")

    def make_no_rows_error(self) -> InputError:
        if self.label_rule.n_unlabeled:
            return InputError(f"No row has a label in column {self.names[self.target]!r}.")
        return InputError(f"{self.path} has {'a header but ' * self.is_delimited}no rows.")

    def prepare_for_streaming(self, request: ReadRequest, workers: Workers) -> None:
        """Do whatever must precede `iterate_keyed_batches`: by default, the whole first pass."""
        self.read(request, workers)

    def iterate_keyed_batches(self, workers: Workers) -> Iterator[KeyedBatch]:
        """Yield every row with its label, and the first key column of the request."""
        chunks = (
            self.get_key_chunk(index, self.request.keys) for index in range(len(self.chunks.sizes))
        )
        keys = pa.concat_tables(chunks, promote_options="permissive").column(0)
        start = 0
        for batch in self.iterate_labeled_batches():
            span = slice(start, start + len(batch))
            labels = pa.array(self.labels.classes).take(self.labels.codes[span])
            describe_row = functools.partial(self._describe_offset_labeled_row, start)
            yield KeyedBatch(batch, labels, keys[span], self.path, describe_row)
            start += len(batch)

    def _describe_offset_labeled_row(self, offset: int, row: int) -> str:
        return self.describe_labeled_row(offset + row)

    def apply_label_rule(self, batch: KeyedBatch) -> KeyedBatch:
        """Apply `label_rule` to a batch that `read` has not processed."""
        describe_row = batch.describe_row  # a stored closure must not keep the batch in memory
        labels, rows = self.label_rule.apply(batch.labels, describe_row, keeps_mask=False)
        if rows is None:
            return batch._replace(labels=labels)
        return KeyedBatch(
            take_rows(batch.rows, rows),
            labels,
            batch.keys.take(rows),
            batch.path,
            lambda row: describe_row(int(rows[row])),
        )

    def describe_offset_row(self, offset: int, row: int) -> str:
        return self.describe_row(offset + row)

    def make_missing_label_error(
        self, row: int, describe_row: Callable[[int], str] | None = None
    ) -> InputError:
        name = self.names[self.target]
        return InputError(
            f"Column {name!r} has a missing label on {(describe_row or self.describe_row)(row)}. "
            "Label such rows, or pass `drop_unlabeled`."
        )

    def normalize_keys(self, column: int, values: pa.Array) -> pa.Array:
        is_categorical = column in self.request.categorical
        return normalize_keys(values, is_delimited=self.is_delimited, is_categorical=is_categorical)

    def append_chunk(
        self,
        features: dict[int, Any],
        keys: dict[int, Any],
        n_rows: int,
        rows: np.ndarray | None = None,
    ) -> None:
        """Add the `rows` of a chunk, by default all. A column may be both a feature and a key."""
        columns = {str(column): values for column, values in features.items()}
        columns |= {
            f"key {column}": self.normalize_keys(column, values) for column, values in keys.items()
        }
        chunk = pa.table(columns or {"": pa.nulls(n_rows)})
        self.chunks.append(chunk if rows is None else take_rows(chunk, rows))

    def get_key_chunk(self, chunk_index: int, columns: Sequence[int]) -> pa.Table:
        """Return the key `columns` of one chunk."""
        return self.chunks[chunk_index].select([f"key {column}" for column in columns])

    def find_merged_values(self, columns: Collection[int]) -> dict[str, list[list[str]]]:
        """Return, by column name, the groups of spellings that count as one category."""
        return {}

    def prepare_for_output(self, format_name: str) -> None:
        """Configure the reader for an output in `format_name`. Call it before `read`.

        Raise InputError if that format cannot store some column.
        """
        return

    def read_chunk(self, chunk_index: int, columns: Sequence[int]) -> pa.Table:
        """Return the feature `columns` of one chunk, named by index since names may repeat."""
        return self.chunks[chunk_index].select([str(column) for column in columns])

    @abstractmethod
    def describe_row(self, row: int) -> str:
        """Return the location of the zero-based data `row`, for an error message."""

    @abstractmethod
    def iterate_batches(self) -> Iterator[pa.Table]:
        """Run the second pass: yield every row, in this format's representation for copying."""

    @abstractmethod
    def to_table(self, batch: pa.Table, overrides: ColumnOverrides) -> pa.Table:
        """Return the rows of `batch` as typed columns."""

    @abstractmethod
    def to_records(self, batch: pa.Table, overrides: ColumnOverrides, separator: str) -> pa.Array:
        """Return the rows of `batch` as delimited text, with line terminators."""

    def format_header(self, separator: str) -> str:
        """Return the column names as delimited text, with the line terminator."""
        names = [pa.array([name]) for name in self.output_names]
        return format_records(names, separator)[0].as_py() + self.newline

    def to_rows(self, batch: pa.Table, overrides: ColumnOverrides) -> list[Sequence[Any]]:
        """Return the rows of `batch` as Python values, for a spreadsheet."""
        table = self.to_table(batch, overrides)
        columns = map(to_cell_values, table.column_names, table.columns, strict=True)
        return list(zip(*columns, strict=True))

    def localize_numbers(self, numbers: pa.Array) -> pa.Array:
        """Format `numbers` with this file's decimal mark."""
        return numbers
