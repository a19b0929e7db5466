"""Base class for readers of formats that declare their column types."""

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from downsift._data.columns import get_kind
from downsift._data.labels import MissingLabelError, concat_labels, read_labels
from downsift._diagnostics.identifiers import is_id_name
from downsift._errors import InputError
from downsift._io import records
from downsift._io.chunks import ChunkStore
from downsift._io.conversion import check_no_formula, to_text_values
from downsift._io.label_rule import LabelRule
from downsift._io.reader import ColumnOverrides, Reader, ReadRequest
from downsift._parallel import Workers
from downsift._text import warn
lazy from downsift._io.csv.type_inference import parse_text_column


class TypedReader(Reader):
    """A subclass sets `names`, and implements `read_columns` and `get_progress`."""

    declares_time_unit = False  # if False, a zero fraction of a second is omitted on output

    @abstractmethod
    def read_columns(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        """Yield every row of `columns`, in batches."""

    @abstractmethod
    def get_progress(self, n_rows_read: int) -> tuple[int, int]:
        """Return the work done and the total work."""

    def read(self, request: ReadRequest, workers: Workers) -> None:
        self.request = request
        self.chunks = ChunkStore(self.resources, self.temporary_directory)
        self.label_rule = LabelRule(self)
        labels = []
        columns = [self.target, *sorted({*request.features, *request.keys} - {self.target})]
        for table in self.read_columns(columns):
            n_rows_read = sum(self.chunks.sizes) + self.label_rule.n_unlabeled
            workers.progress.report(*self.get_progress(n_rows_read))
            describe_row = functools.partial(self.describe_offset_row, n_rows_read)
            classes, rows = self.label_rule.apply(self.to_labels(table.column(0)), describe_row)
            if not len(classes):
                continue
            try:
                labels.append(read_labels(self.normalize_keys(self.target, classes)))
            except MissingLabelError as error:
                raise self.make_missing_label_error(error.row, describe_row) from None
            arrays = dict(zip(columns, table.columns, strict=True))
            self.append_chunk(
                {column: self.to_feature(column, arrays[column]) for column in request.features},
                {column: arrays[column] for column in request.keys},
                len(table),
                rows,
            )
        if not labels:
            raise self.make_no_rows_error()
        self.labels = concat_labels(labels)

    def to_labels(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Return the values of the label column, with null for a missing label."""
        return values

    def to_feature(self, column: int, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Return the values on which distances are measured."""
        return values

    def warn_of_values_stored_as_text(self, column: int, values: pa.ChunkedArray) -> None:
        name = self.names[column]
        text = values.combine_chunks()
        if column in {*self.request.lenient, *self.request.times} or is_id_name(name):
            return
        with contextlib.suppress(InputError):  # ambiguous, or numbers mixed with words
            if get_kind(parse_text_column(text, name, set()).type) not in ("number", "time"):
                return
        warn(
            f"Column {name!r} has numbers or dates stored as text, so they are used as categories. "
            "Convert the values, or name the column in `categorical`."
        )

    def describe_row(self, row: int) -> str:
        return f"row {row}"

    def iterate_batches(self) -> Iterator[pa.Table]:
        return self.read_columns(range(len(self.names)))

    def to_table(self, batch: pa.Table, overrides: ColumnOverrides) -> pa.Table:
        for column, values in overrides.items():
            values = values.column(column) if isinstance(values, pa.Table) else values
            batch = batch.set_column(column, batch.field(column), values)
        return batch

    def to_text_columns(self, batch: pa.Table, overrides: ColumnOverrides) -> list[pa.Array]:
        """Return the columns for delimited text, in any type that casts to text."""
        return [column.combine_chunks() for column in self.to_table(batch, overrides).columns]

    def to_records(self, batch: pa.Table, overrides: ColumnOverrides, separator: str) -> pa.Array:
        columns = []
        for name, values in zip(
            self.output_names, self.to_text_columns(batch, overrides), strict=True
        ):
            columns.append(to_text_values(name, values))
            if not pa.types.is_temporal(values.type):
                check_no_formula(name, columns[-1])
            elif not self.declares_time_unit:
                columns[-1] = pc.replace_substring_regex(columns[-1], r"\.0+$", "")
        return records.concat_strings(records.format_records(columns, separator), self.newline)

    def format_header(self, separator: str) -> str:
        for name in self.names:
            check_no_formula(name, pa.array([name]))
        return super().format_header(separator) if self.has_header else ""
