"""Reading a Parquet file, or a directory of Parquet files."""

import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from downsift._data.pandas_metadata import add_index_column, get_index_columns
from downsift._errors import InputError
from downsift._io.label_rule import LabelRule
from downsift._io.options import ReadOptions
from downsift._io.parquet.directory import list_files, read_partition_columns
from downsift._io.parquet.opening import choose_int96_unit, convert_arrow_errors, open_parquet
from downsift._io.reader import KeyedBatch, ReadRequest
from downsift._io.typed_reader import TypedReader
from downsift._parallel import Workers

_UTC_TIME, _LOCAL_TIME = "Time(isAdjustedToUTC=true", "Time(isAdjustedToUTC=false"
# The logical types that Arrow drops. It exposes those of groups only in the schema's text.
_ANNOTATION = re.compile(
    r"field_id=-?\d+ (.+?) \((Interval|Variant|BSON|Time\(isAdjustedToUTC=\w+)"
)
BATCH_CELLS = 1 << 19
_CODECS = {"uncompressed": "none", "lz4_raw": "lz4", "lz4_hadoop": "lz4"}  # the writer's names


def _cast_to_field(values: pa.Array, field: pa.Field, path: Path) -> pa.Array:
    """Cast one file's column to the type of `field` in the unified schema."""
    if values.type == field.type:
        return values
    if pa.types.is_decimal(values.type) and pa.types.is_floating(field.type):
        raise InputError(
            f"Column {field.name!r} holds decimals in {path} and floats in another file. "
            "Save them with one type."
        )
    return values.cast(field.type)


class ParquetReader(TypedReader):
    schema: pa.Schema
    declares_time_unit = True
    output_suffix = ".parquet"

    def __init__(
        self,
        path: Path,
        target: str,
        options: ReadOptions,
        resources: ExitStack,
        temporary_directory: Path | None,
    ) -> None:
        super().__init__(path, options, resources, temporary_directory)
        self.files = list_files(path) if path.is_dir() else [path]
        self.keys = read_partition_columns(path, self.files) if path.is_dir() else {}
        self.int96_unit = choose_int96_unit(self.files)
        self._read_footers()
        # pandas stores a RangeIndex only as metadata, which resampling would invalidate.
        self.range_indexes: dict[str, Any] = {}
        for index in [] if path.is_dir() else get_index_columns(self.schema):
            name = index["name"] if isinstance(index, dict) else None
            if isinstance(name, str) and name not in self.schema.names:
                self.schema = add_index_column(self.schema, name)
                self.range_indexes[name] = index
        self.names = self.schema.names
        self.choose_target(target)

    def _read_footers(self) -> None:
        schemas = []
        self.n_rows = 0
        self._annotations: dict[str, str] = {}  # by column name
        for path in self.files:
            with open_parquet(path, self.int96_unit) as file:
                schemas.append(file.schema_arrow)
                self._annotations |= dict(_ANNOTATION.findall(str(file.schema)))
                if len(set(schemas[-1].names)) < len(schemas[-1]):
                    raise InputError(f"{path} has two columns of the same name. Rename one.")
                if file.metadata.num_rows and not self.n_rows:
                    codec = file.metadata.row_group(0).column(0).compression.lower()
                    self.compression = _CODECS.get(codec, codec)
                self.n_rows += file.metadata.num_rows
        with convert_arrow_errors(self.path):
            self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        # polars stores the partition keys in the files too.
        self.path_only_names = [name for name in self.keys if name not in self.schema.names]
        for name in self.path_only_names:
            self.schema = self.schema.append(pa.field(name, self.keys[name].type))

    def prepare_for_output(self, format_name: str) -> None:
        # Arrow sets isAdjustedToUTC for all time columns or for none, so it cannot write a mix.
        self.has_utc_times = _UTC_TIME in self._annotations.values()
        is_uniform = format_name == "Parquet" and _LOCAL_TIME not in self._annotations.values()
        for name, annotation in self._annotations.items():
            if annotation != _LOCAL_TIME and not (annotation == _UTC_TIME and is_uniform):
                kind = "UTC TIME" if annotation == _UTC_TIME else annotation.upper()
                raise InputError(
                    f"Column {name!r} has the Parquet type {kind}, "
                    f"which cannot be written to {format_name} unchanged. "
                    "Cast it to another type, such as text, or drop it."
                )

    def get_progress(self, n_rows_read: int) -> tuple[int, int]:
        return n_rows_read, self.n_rows

    def _build_implicit_column(
        self, field: pa.Field, file_index: int, rows: np.ndarray
    ) -> pa.Array:
        """Build a column that the file does not store: a range index, partition key or nulls."""
        if index := self.range_indexes.get(field.name):
            return pa.array(index["start"] + index["step"] * rows)
        if field.name in self.keys:
            return pa.repeat(self.keys[field.name][file_index], len(rows))
        return pa.nulls(len(rows), field.type)

    def group_files_by_directory(self) -> None:
        """Reorder the files so that those of each directory are consecutive."""
        ranks = {
            directory: rank
            for rank, directory in enumerate(dict.fromkeys(path.parent for path in self.files))
        }
        order = np.argsort([ranks[path.parent] for path in self.files], kind="stable")
        self.files = [self.files[index] for index in order]
        self.keys = {name: values.take(order) for name, values in self.keys.items()}

    def read_columns(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        return (table for _, table in self._iterate_file_batches(columns) if len(table))

    def prepare_for_streaming(self, request: ReadRequest, workers: Workers) -> None:
        self.request = request

    def iterate_keyed_batches(self, workers: Workers) -> Iterator[KeyedBatch]:
        self.label_rule = LabelRule(self)
        start = 0
        for path, table in self._iterate_file_batches(range(len(self.names))):
            workers.progress.report(*self.get_progress(start))
            labels, keys = table.column(self.target), table.column(self.request.keys[0])
            describe_row = functools.partial(self.describe_offset_row, start)
            yield self.apply_label_rule(KeyedBatch(table, labels, keys, path, describe_row))
            start += len(table)

    def _iterate_file_batches(self, columns: Sequence[int]) -> Iterator[tuple[Path, pa.Table]]:
        """Yield each batch with its file. A file with no rows gives one empty batch."""
        schema = pa.schema([self.schema.field(column) for column in columns], self.schema.metadata)
        batch_size = max(1024, BATCH_CELLS // max(8, len(columns)))
        start = 0
        for file_index, path in enumerate(self.files):
            with open_parquet(path, self.int96_unit) as file:
                if not file.metadata.num_rows:
                    yield path, schema.empty_table()
                stored_names = set(file.schema_arrow.names)
                for batch in file.iter_batches(
                    batch_size, columns=[name for name in schema.names if name in stored_names]
                ):
                    rows = np.arange(start, start + len(batch))
                    start += len(batch)
                    arrays = [
                        batch[field.name]
                        if field.name in stored_names
                        else self._build_implicit_column(field, file_index, rows)
                        for field in schema
                    ]
                    arrays = [
                        _cast_to_field(*pair, path) for pair in zip(arrays, schema, strict=True)
                    ]
                    yield path, pa.table(arrays, schema=schema)
