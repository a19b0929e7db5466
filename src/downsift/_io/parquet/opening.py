"""Opening Parquet files, preserving the values of legacy Spark INT96 timestamps."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from downsift._errors import InputError


@contextmanager
def convert_arrow_errors(path: Path) -> Iterator[None]:
    """Convert Arrow's errors for corrupt files or conflicting schemas to InputError."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


@contextmanager
def open_parquet(path: Path, int96_unit: str = "ns") -> Iterator[Any]:
    # Arrow would interpret a path string that contains a colon as a URI.
    with pa.OSFile(str(path)) as source, convert_arrow_errors(path):
        yield pq.ParquetFile(
            source, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit
        )


def _iterate_timestamp_ticks(values: pa.Array) -> Iterator[np.ndarray]:
    """Yield the integer ticks of each timestamp column, at any nesting depth."""
    if pa.types.is_timestamp(values.type):
        yield values.drop_null().cast(pa.int64()).to_numpy()
    elif pa.types.is_struct(values.type):
        for field in values.flatten():
            yield from _iterate_timestamp_ticks(field)
    elif pa.types.is_nested(values.type):
        yield from _iterate_timestamp_ticks(values.values)


def choose_int96_unit(files: list[Path]) -> str:
    """Return the unit that preserves INT96 timestamps. Nanoseconds span only 1677 to 2262."""
    required_units = set()
    for path in files:
        with open_parquet(path, "ns") as ns_file, open_parquet(path, "us") as us_file:
            fields = zip(ns_file.schema_arrow, us_file.schema_arrow, strict=True)
            names = [
                ns_field.name for ns_field, us_field in fields if ns_field.type != us_field.type
            ]
            batches = (
                file.iter_batches(columns=names) if names else () for file in (ns_file, us_file)
            )
            for pair in zip(*batches, strict=True):
                columns = (_iterate_timestamp_ticks(batch.to_struct_array()) for batch in pair)
                for nanoseconds, microseconds in zip(*columns, strict=True):
                    if (nanoseconds // 1000 != microseconds).any():
                        required_units.add("us")
                    if (nanoseconds != microseconds * 1000).any():  # both overflow identically
                        required_units.add("ns")
    if len(required_units) > 1:
        raise InputError(
            f"{files[0]} has INT96 timestamps with nanoseconds, and some outside the years 1677 to "
            "2262. No one type holds both, so save it with INT64 timestamps."
        )
    return required_units.pop() if required_units else "ns"
