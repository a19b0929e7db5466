"""LIBSVM and SVMlight: a label, and then `index:value` pairs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._errors import InputError
from downsift._io import records, writer
from downsift._io.arff.attributes import NUMERIC_ATTRIBUTE
from downsift._io.conversion import narrow_to_integers
from downsift._io.formats import LIBSVM
from downsift._io.line_writer import LineWriter
from downsift._io.options import ReadOptions
from downsift._io.reader import ColumnOverrides
from downsift._io.sparse.reader import MAX_SPARSE_COLUMNS, Entries, SparseReader, join_by_row
from downsift._io.text_file import TextFile

LABEL_COLUMN = "label"
QUERY_COLUMN = "qid"
_FIRST_INDEX = -2  # `label` and `qid` precede the features, as the indices -2 and -1


def _split_pairs(lines: pa.Array, line_numbers: np.ndarray) -> Entries:
    """Return the entries, with the file's indices in place of columns."""
    uncommented = pc.list_element(pc.split_pattern(lines, "#", max_splits=1), 0)
    fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(uncommented))
    rows = pc.list_parent_indices(fields).to_numpy()
    is_label = np.diff(rows, prepend=-1) > 0
    pairs = pc.split_pattern(fields.flatten(), ":", max_splits=1)
    offsets = pairs.offsets.to_numpy()
    names, tokens = (pairs.values.take(indices) for indices in (offsets[:-1], offsets[1:] - 1))
    is_query = pc.equal(names, QUERY_COLUMN).to_numpy(False)
    is_index = pc.and_(pc.ascii_is_decimal(names), pc.less(pc.binary_length(names), 18))
    is_index = is_index.to_numpy(False) & ~is_label
    is_pair = (np.diff(offsets) == 2) & (is_index | is_query) & ~is_label
    is_valid = np.where(is_label, np.diff(offsets) == 1, is_pair)
    is_valid &= pc.binary_length(tokens).to_numpy() > 0
    if not is_valid.all():
        first = int(is_valid.argmin())
        raise InputError(
            f"Line {line_numbers[rows[first]]} has {fields.flatten()[first].as_py()[:40]!r}, but a "
            "LIBSVM line is a label and then index:value pairs."
        )
    indices = np.where(is_label, _FIRST_INDEX, -1)
    indices[is_index] = names.filter(is_index).cast(pa.int64()).to_numpy()
    if indices.max(initial=0) >= MAX_SPARSE_COLUMNS:
        raise InputError(
            f"Line {line_numbers[rows[indices.argmax()]]} has the index {indices.max():,}, and the "
            f"limit is {MAX_SPARSE_COLUMNS:,} columns."
        )
    return Entries(rows, indices, tokens)


class Reader(SparseReader):
    """The columns are `label`, `qid` if any line has it, and the indices from 0 or 1."""

    format_name = LIBSVM.name
    output_suffix = ".libsvm"
    max_columns = MAX_SPARSE_COLUMNS - _FIRST_INDEX

    def __init__(
        self,
        path: Path,
        target: str,
        options: ReadOptions,
        resources: ExitStack,
        temporary_directory: Path | None,
    ) -> None:
        super().__init__(path, options, resources, temporary_directory)
        self.text = TextFile(path, options.encoding)
        self.encoding = self.text.encoding
        self.newline = self.text.find_newline()
        # Whether `qid` and 0 are columns is known only after the whole file is parsed.
        self._absent_indices = {-1, 0}
        n_features = self.load_entries() + _FIRST_INDEX
        self._indices = np.setdiff1d(np.arange(_FIRST_INDEX, n_features), [*self._absent_indices])
        special_names = {_FIRST_INDEX: LABEL_COLUMN, -1: QUERY_COLUMN}
        self.names = [special_names.get(index) or str(index) for index in self._indices.tolist()]
        self.attributes = [NUMERIC_ATTRIBUTE] * len(self.names)
        self.non_feature_columns = [1] if QUERY_COLUMN in self.names[:2] else []
        self.choose_target(target)

    def iterate_lines(self) -> Iterator[tuple[list[bytes], np.ndarray]]:
        return self.text.iterate_records(comment=b"#")

    def parse_records(self, lines: pa.Array, line_numbers: np.ndarray) -> Entries:
        entries = _split_pairs(lines, line_numbers)
        self._absent_indices -= {index for index in (-1, 0) if index in entries.columns}
        return entries._replace(columns=entries.columns - _FIRST_INDEX)

    def to_columns(self, stored_columns: np.ndarray) -> np.ndarray:
        columns = stored_columns
        for index in self._absent_indices:
            columns = columns - (stored_columns > index - _FIRST_INDEX)
        return columns

    def describe_declaration(self, column: int) -> str:
        return "is not a number" + " (multi-label files are not supported)" * int(column == 0)

    def to_labels(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        return narrow_to_integers(values) if pa.types.is_floating(values.type) else values

    def format_records(self, entries: Entries, parents: pa.Array) -> pa.Array:
        indices = self._indices[entries.columns]
        names = pc.if_else(indices == -1, QUERY_COLUMN, pa.array(indices).cast(pa.string()))
        pairs = records.concat_strings(names, ":", entries.tokens)
        fields = pc.if_else(indices == _FIRST_INDEX, entries.tokens, pairs)
        lines = join_by_row(fields, entries.rows, len(parents), " ")
        return records.concat_strings(lines, self.newline)


class Writer(writer.Writer):
    def __init__(
        self,
        reader: Reader,
        path: Path,
        temporary_path: Path,
        extra_fields: Sequence[pa.Field],
        resources: ExitStack,
    ) -> None:
        self.reader = reader
        self.lines = LineWriter(path, temporary_path, reader.encoding, reader.newline, resources)
        self.lines.stream.write(reader.text.bom)

    def write(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> None:
        self.lines.write(self.reader.to_lines(batch, overrides))
