"""Converting typed columns for formats that cannot store every type."""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from downsift._data.columns import FRACTION_DIGITS_BY_UNIT
from downsift._errors import InputError
from downsift._io.dates import format_durations

# Text that a spreadsheet evaluates when it opens a CSV file. "-5", "+49" and "@name" are safe.
_FORMULA = r"^\s*(=.|@\w+\(|[+-]\s*[\w.$]+\s*[+*/^(|!]|[+-]\d+-\d)"


def check_no_formula(name: str, values: pa.Array) -> None:
    """Raise if a string value would be evaluated as a formula in delimited text."""
    if "string" not in str(values.type):
        return
    text = values.cast(pa.large_string())
    if len(formulas := text.filter(pc.match_substring_regex(text, _FORMULA))):
        raise InputError(
            f"Column {name!r} has the text {formulas[0].as_py()[:40]!r}, which a spreadsheet would "
            "run as a formula from a CSV file. Write .xlsx or Parquet."
        )


def to_text_values(name: str, values: pa.Array) -> pa.Array:
    """Convert `values` to a type that casts to text without loss."""
    is_opaque = isinstance(values.type, pa.BaseExtensionType) or "binary" in str(values.type)
    if is_opaque or pa.types.is_nested(values.type):
        raise InputError(
            f"Column {name!r} is of type {values.type}, which CSV cannot hold. Write Parquet."
        )
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_duration(values.type):
        ticks = values.cast(pa.int64()).fill_null(0).to_numpy()
        fraction_digits = FRACTION_DIGITS_BY_UNIT[values.type.unit]
        return format_durations(ticks, fraction_digits, values.is_null().to_numpy(False))
    if pa.types.is_timestamp(values.type) and values.type.tz:
        offsets = pc.subtract(
            pc.local_timestamp(values), values.cast(pa.timestamp(values.type.unit))
        )
        if (offsets.drop_null().cast(pa.duration("s")).cast(pa.int64()).to_numpy() % 60).any():
            values = values.cast(pa.timestamp(values.type.unit, "UTC"))  # %z has no seconds
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.string())
        if pc.any(pc.starts_with(values, "<")).as_py():
            raise InputError(f"Column {name!r} has a year that CSV cannot hold. Write Parquet.")
    return values


def to_cell_values(name: str, column: pa.ChunkedArray) -> list[Any]:
    """Return Python values for spreadsheet cells. Times that Python would alter become text."""
    if not pa.types.is_temporal(column.type):
        return column.to_pylist()
    with contextlib.suppress(ValueError, OverflowError):  # nanoseconds, or a year after 9999
        if getattr(column.type, "unit", None) != "ns":
            return column.to_pylist()
        if pa.types.is_timestamp(column.type):
            return column.cast(pa.timestamp("us", column.type.tz)).to_pylist()
        return column.cast(
            (pa.time64 if pa.types.is_time(column.type) else pa.duration)("us")
        ).to_pylist()
    return to_text_values(name, column.combine_chunks()).to_pylist()


def narrow_to_integers(numbers: pa.Array) -> pa.Array:
    """Return the floats `numbers` as integers if they all are, and exactly so."""
    is_integer = pc.and_(pc.equal(numbers, pc.round(numbers)), pc.less(pc.abs(numbers), 2.0**53))
    return numbers.cast(pa.int64()) if pc.all(is_integer).as_py() else numbers
