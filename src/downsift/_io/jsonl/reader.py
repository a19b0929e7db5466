"""Reading JSON Lines by the types of its values. A string stays text, even if it holds a date."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from downsift._diagnostics.identifiers import is_id_name
from downsift._errors import InputError
from downsift._io.chunks import ChunkStore
from downsift._io.formats import JSON_LINES
from downsift._io.options import ReadOptions
from downsift._io.reader import ColumnOverrides, ReadRequest
from downsift._io.text_file import TextFile
from downsift._io.typed_reader import TypedReader
from downsift._parallel import Workers

MAX_BLOCK_CELLS = 50_000_000  # reached only if most keys are absent from most lines
_JSON_TYPES = {
    int: "a number",
    float: "a number",
    str: "a string",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
}
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError, TypeError)
_decode_json = json.JSONDecoder().decode


def _parse_records(records: list[bytes], lines: np.ndarray) -> list[dict[str, Any]]:
    objects = []
    for record, line in zip(records, lines.tolist(), strict=True):
        try:
            objects.append(_decode_json(record.decode()))
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Line {line} is not valid JSON: {getattr(error, 'msg', error)}. JSON Lines has "
                "one complete object on each line."
            ) from None
        if not isinstance(objects[-1], dict):
            json_type = _JSON_TYPES.get(type(objects[-1]), "null")
            raise InputError(f"Line {line} must be a JSON object; got {json_type}.")
    return objects


def _to_text(values: list[Any]) -> pa.Array:
    """Return strings as they are, and other values as JSON."""
    texts = (
        value if value is None or isinstance(value, str) else json.dumps(value) for value in values
    )
    return pa.array(
        [text and text.encode(errors="backslashreplace") for text in texts], pa.string()
    )


class JsonLinesReader(TypedReader):
    """A batch is a column of lines. The keys are known only after parsing the whole file."""

    output_suffix = ".jsonl"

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
        if self.text.head.lstrip().startswith(b"["):
            raise InputError(f"{path} is a JSON array. Save it as JSON Lines: one object per line.")
        self._blocks = ChunkStore(resources, temporary_directory)
        self._lines: list[np.ndarray] = []
        self._types: dict[str, pa.DataType] = {}
        self._first_lines: dict[str, dict[str, int]] = {}  # by key, and then by JSON type
        self._untyped_keys: set[str] = set()  # no Arrow type holds all their values
        for records, lines in self.text.iterate_records():
            self._add_block(_parse_records(records, lines), lines)
        if not self._lines:
            raise InputError(f"{path} is empty.")
        self.names = list(self._types)
        self.choose_target(target)

    def _add_block(self, objects: list[dict[str, Any]], lines: np.ndarray) -> None:
        keys = dict.fromkeys(key for parsed in objects for key in parsed)
        if len(keys) * len(objects) > MAX_BLOCK_CELLS or len(self._types) > self.max_columns:
            raise InputError(
                f"{self.path} has too many distinct keys for a table: "
                f"{len(keys | self._types):,} by line {lines[-1]}."
            )
        columns = {
            key: self._convert_values(key, [parsed.get(key) for parsed in objects], lines)
            for key in keys
        }
        self._blocks.append(pa.table(columns))
        self._lines.append(lines)

    def _convert_values(self, key: str, values: list[Any], lines: np.ndarray) -> pa.Array:
        first_lines = self._first_lines.setdefault(key, {})
        value_types = list(map(type, values))
        if float in value_types:  # Python's json module writes a missing float as NaN
            values = [None if value != value else value for value in values]
            value_types = list(map(type, values))
        for value_type in dict.fromkeys(value_types):
            if json_type := _JSON_TYPES.get(value_type):
                first_lines.setdefault(json_type, int(lines[value_types.index(value_type)]))
        if len(first_lines) < 2 and key not in self._untyped_keys:
            with contextlib.suppress(*_CONVERSION_ERRORS):
                array = pa.array(values)
                types = (array.type, self._types.get(key, pa.null()))
                schemas = [pa.schema({key: dtype}) for dtype in types]
                self._types[key] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
                return array
        self._untyped_keys.add(key)
        self._types[key] = pa.string()
        return _to_text(values)

    def _describe_mixed_types(self, name: str) -> str | None:
        if len(first_lines := self._first_lines[name]) < 2:
            return None
        examples = (f"{json_type} on line {line}" for json_type, line in first_lines.items())
        return f"Column {name!r} has {' and '.join(examples)}."

    def prepare_for_output(self, format_name: str) -> None:
        for name in self.names if format_name != JSON_LINES.name else ():
            if name in self._untyped_keys or "struct<>" in str(self._types[name]):
                problem = self._describe_mixed_types(name) or (
                    f"Column {name!r} has values that no column type holds unchanged."
                )
                raise InputError(f"{problem} Write JSON Lines.")

    def read(self, request: ReadRequest, workers: Workers) -> None:
        if problem := self._describe_mixed_types(self.names[self.target]):
            raise InputError(f"{problem} Give every label the same type.")
        for column in sorted({*request.features} - {*request.lenient, *request.categorical}):
            name = self.names[column]
            if not is_id_name(name) and (problem := self._describe_mixed_types(name)):
                raise InputError(
                    f"{problem} Correct it, or name the column in `categorical` or `ignore`."
                )
        self._checked_columns = {*request.categorical}
        super().read(request, workers)

    def to_feature(self, column: int, values: pa.ChunkedArray) -> pa.ChunkedArray:
        if (
            list(self._first_lines[self.names[column]]) == ["a number"]
            and values.type == pa.string()
        ):
            is_categorical = column in self.request.categorical or is_id_name(self.names[column])
            return values if is_categorical else values.cast(pa.float64())  # too large for int64
        is_text = values.type == pa.string() and values.null_count < len(values)
        if is_text and column not in self._checked_columns:
            self._checked_columns.add(column)
            self.warn_of_values_stored_as_text(column, values)
        return values

    def _cast_column(self, name: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
        if values.type == self._types[name]:
            return values
        if name in self._untyped_keys:
            return _to_text(values.to_pylist())
        try:
            return values.cast(self._types[name])
        except pa.ArrowException as error:
            raise InputError(f"Column {name!r} has values of several types: {error}") from None

    def read_columns(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        names = [self.names[column] for column in columns]
        for index, lines in enumerate(self._lines):
            block = self._blocks[index]
            present_names = set(block.column_names)
            arrays = [
                self._cast_column(name, block[name])
                if name in present_names
                else pa.nulls(len(lines), self._types[name])
                for name in names
            ]
            yield pa.table(arrays, names=names)

    def get_progress(self, n_rows_read: int) -> tuple[int, int]:
        return n_rows_read, sum(map(len, self._lines))

    def describe_row(self, row: int) -> str:
        return f"line {np.concatenate(self._lines)[row]}"

    def iterate_batches(self) -> Iterator[pa.Table]:
        for records, _ in self.text.iterate_records():
            yield pa.table({"record": pa.array(records, pa.large_string())})

    def to_table(self, batch: pa.Table, overrides: ColumnOverrides) -> pa.Table:
        objects = [_decode_json(record) for record in batch["record"].to_pylist()]
        arrays = [
            pa.array([parsed.get(name) for parsed in objects], dtype, from_pandas=True)
            for name, dtype in self._types.items()
        ]
        overrides = {
            column: self.to_table(values, {})
            if isinstance(values, pa.Table)
            else values.cast(arrays[column].type)
            for column, values in overrides.items()
        }
        return super().to_table(pa.table(arrays, names=self.names), overrides)
