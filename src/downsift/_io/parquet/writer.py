"""Writing Parquet files."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from downsift._errors import InputError
from downsift._io.parquet.spark_metadata import update_spark_metadata
from downsift._io.reader import ColumnOverrides, Reader
from downsift._io.writer import Writer

ROW_GROUP_BYTES = 1 << 23
_CODECS = {"gz": "gzip"} | {name: name for name in ("gzip", "snappy", "zstd", "brotli", "lz4")}


def _get_suffix_compression(path: Path) -> str | None:
    """Return the codec in a name such as x.parquet.gzip: by convention, the internal codec."""
    return _CODECS.get(path.suffix[1:].lower())


class ParquetWriter(Writer):
    def __init__(
        self,
        reader: Reader,
        path: Path,
        temporary_path: Path,
        extra_fields: Sequence[pa.Field],
        resources: ExitStack,
    ) -> None:
        if len(set(reader.output_names)) < len(reader.output_names):
            raise InputError(
                "Two columns have the same name, which Parquet readers reject. "
                "Rename one, or write CSV."
            )
        self.reader = reader
        self.temporary_path = temporary_path
        self.extra_fields = extra_fields
        self.compression = _get_suffix_compression(path) or reader.compression
        self.resources = resources
        self.omitted_names: list[str] = []  # partition columns, whose values are in the path
        self.writer: Any = None
        self.pending: list[pa.Table] = []

    def write(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> None:
        table = self.reader.to_table(batch, overrides).drop_columns(self.omitted_names)
        for field, values in zip(self.extra_fields, extra_columns, strict=True):
            table = table.append_column(field, values)
        if self.writer is None:
            schema = update_spark_metadata(table.schema)
            # Dictionary encoding rarely helps floats, and attempting it dominates the write time.
            dictionary_columns = [
                field.name for field in schema if not pa.types.is_floating(field.type)
            ]
            self.writer = self.resources.enter_context(
                pq.ParquetWriter(
                    self.temporary_path,
                    schema,
                    use_dictionary=dictionary_columns,
                    compression=self.compression,
                    write_time_adjusted_to_utc=self.reader.has_utc_times,
                )
            )
            self.resources.callback(self._flush)
        self.pending.append(pa.table(table.columns, schema=self.writer.schema))
        if (
            sum(pending_table.get_total_buffer_size() for pending_table in self.pending)
            > ROW_GROUP_BYTES
        ):
            self._flush()

    def _flush(self) -> None:
        if self.pending:
            pending = self.pending
            self.pending = []
            self.writer.write_table(pa.concat_tables(pending))


def write_table(table: pa.Table, path: Path, temporary_path: Path) -> None:
    pq.write_table(table, temporary_path, compression=_get_suffix_compression(path) or "snappy")
