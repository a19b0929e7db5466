"""Writing JSON Lines. The kept lines of a JSON Lines input are copied."""

import datetime
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from downsift._errors import InputError
from downsift._io import records
from downsift._io.conversion import to_text_values
from downsift._io.jsonl.reader import JsonLinesReader
from downsift._io.line_writer import LineWriter
from downsift._io.reader import ColumnOverrides, Reader
from downsift._io.writer import Writer

_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def _format_value(name: str, value: Any) -> str:
    match value:
        case float() if not math.isinf(value):
            return "null" if math.isnan(value) else repr(value)
        case None | str() | int():
            return _encode_json(value)
        case Decimal():
            return str(value)
        case datetime.date() | datetime.time():
            return _encode_json(value.isoformat())
        case list() | tuple():
            return f"[{', '.join(_format_value(name, item) for item in value)}]"
        case dict():
            pairs = (f"{_encode_json(key)}: {_format_value(name, value[key])}" for key in value)
            return f"{{{', '.join(pairs)}}}"
    raise InputError(f"Column {name!r} has {value!r:.40}, which JSON cannot hold. Write Parquet.")


def _format_members(table: pa.Table) -> pa.Array:
    """Return each row as the members of an object, without the braces."""
    members = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_temporal(column.type):
            column = pc.replace_substring(to_text_values(name, column.combine_chunks()), " ", "T")
        key = _encode_json(name)
        cells = [f"{key}: {_format_value(name, value)}" for value in column.to_pylist()]
        members.append(pa.array(cells, pa.large_string()))
    return records.concat_strings(*members, separator=", ")


def _iterate_generated_records(
    names: list[str], batch: pa.Table, overrides: ColumnOverrides
) -> Iterator[bytes]:
    """Yield each parent's object, with the generated values and those of its donors."""
    columns = {
        names[column]: [
            json.loads(record).get(names[column]) for record in values["record"].to_pylist()
        ]
        if isinstance(values, pa.Table)
        else values.to_pylist()
        for column, values in overrides.items()
    }
    for row, record in enumerate(batch["record"].to_pylist()):
        parent = json.loads(record)
        parent |= {
            name: values[row]
            for name, values in columns.items()
            if name in parent or values[row] is not None
        }
        yield _encode_json(parent).encode(errors="backslashreplace")  # a lone surrogate's escape


class JsonLinesWriter(Writer):
    def __init__(
        self,
        reader: Reader,
        path: Path,
        temporary_path: Path,
        extra_fields: Sequence[pa.Field],
        resources: ExitStack,
    ) -> None:
        if len(set(reader.output_names)) < len(reader.output_names):
            raise InputError("Two columns have the same name, which JSON cannot hold. Rename one.")
        self.reader = reader
        self.extra_names = [field.name for field in extra_fields]
        encoding, newline, bom = "utf-8", "\n", b""
        if isinstance(reader, JsonLinesReader):
            encoding, newline, bom = reader.encoding, reader.newline, reader.text.bom
        self.lines = LineWriter(path, temporary_path, encoding, newline, resources)
        self.lines.stream.write(bom)

    def write(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> None:
        if not len(batch):
            return
        newline = self.lines.newline
        if not isinstance(self.reader, JsonLinesReader):
            members = _format_members(self.reader.to_table(batch, overrides))
            lines = records.concat_strings("{", members, "}", newline)
        elif overrides:
            generated = _iterate_generated_records(self.reader.names, batch, overrides)
            lines = records.concat_strings(pa.array(generated, pa.large_string()), newline)
        else:
            lines = batch["record"].combine_chunks()
        if extra_columns:
            members = _format_members(pa.table(list(extra_columns), names=self.extra_names))
            unclosed = pc.utf8_slice_codeunits(pc.ascii_rtrim_whitespace(lines), 0, -1)
            lines = records.concat_strings(unclosed, ", ", members, "}", newline)
        self.lines.write(lines)


def write_table(table: pa.Table, path: Path, temporary_path: Path) -> None:
    with ExitStack() as resources:
        lines = LineWriter(path, temporary_path, "utf-8", "\n", resources)
        for batch in table.to_batches(1 << 16):
            lines.write(records.concat_strings("{", _format_members(pa.table(batch)), "}\n"))
