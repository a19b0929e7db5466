"""Validation of the columns that matching uses."""

import zlib
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from narwhals import dependencies
from scipy import sparse

from downsift._base import checks
from downsift._data.columns import get_kind, normalize_values
from downsift._data.dataset import Dataset
from downsift._data.durations import SECONDS_PER_UNIT, to_seconds
from downsift._data.preprocessor import Preprocessor
from downsift._data.rows import is_pandas
from downsift._diagnostics.balance import MAX_REPORTED_LEVELS
from downsift._errors import InputError

# A column that maps one-to-one to the label is a recoding of it. With fewer rows than this, a
# covariate may do so by chance.
MIN_ROWS_FOR_RECODING = 20


def convert_caliper(name: Any, width: Any, dtype: pa.DataType) -> float:
    """Return `width` in the unit of the column's numeric values, which is seconds for a time."""
    is_number = isinstance(width, Real) and not isinstance(width, np.timedelta64)
    if get_kind(dtype) == "number":
        if is_number:
            return checks.check_non_negative("caliper", width)
    elif get_kind(dtype) != "time":
        raise InputError(
            f"A caliper needs numbers or dates, but column {name!r} has type {dtype}. "
            "To require equal values, add it to `exact`."
        )
    elif (seconds := to_seconds(width)) is not None:
        return checks.check_non_negative("caliper", seconds)
    elif is_number and (pa.types.is_date(dtype) or pa.types.is_timestamp(dtype)):
        return checks.check_non_negative("caliper", width) * SECONDS_PER_UNIT["d"]
    raise InputError(
        f"The caliper on {name!r} must be a number for a numeric column, and have a unit "
        f"({', '.join(SECONDS_PER_UNIT)}) for a time or a duration, as in '30min'; got {width!r}."
    )


def find_label_copies(data: Dataset, columns: Sequence[int]) -> list[int]:
    """Return those of `columns` that equal the label, or map one-to-one to it."""
    copies: list[int] = []
    if sparse.issparse(data.table.native):
        return copies
    first_rows = np.unique(data.codes, return_index=True)[1]
    for column, kind in zip(columns, data.source.get_kinds(columns), strict=True):
        if kind not in ("number", "boolean", "category"):
            continue
        values = normalize_values(data.table.column(column))
        value_per_class = values.take(first_rows)
        is_one_to_one = len(value_per_class.unique()) == len(first_rows)
        is_recoding = is_one_to_one and len(data.codes) >= MIN_ROWS_FOR_RECODING
        is_candidate = is_recoding or value_per_class.to_pylist() == data.labels.classes.tolist()
        if is_candidate and values.equals(value_per_class.take(data.codes)):
            copies.append(column)
    return copies


def reject_id_columns(data: Dataset, preprocessor: Preprocessor) -> None:
    """Reject ID-like columns: a model would separate the cases by them and balance no others."""
    for column, levels in zip(preprocessor.categories, preprocessor.levels, strict=True):
        if len(levels) > max(MAX_REPORTED_LEVELS, len(data.codes) / 4):
            raise InputError(
                f"Column {data.source.get_name(column)!r} has {len(levels):,} different values, "
                "too many for the Mahalanobis or propensity distance. "
                "Add it to `ignore`; it can still be used in `exact`."
            )


class IndexHashes(NamedTuple):
    """Checksums of a pandas index, to detect a reordered frame without storing its labels."""

    ordered: int
    unordered: int

    def is_reordering_of(self, other: IndexHashes) -> bool:
        return self.unordered == other.unordered and self.ordered != other.ordered


def hash_index(X: Any) -> IndexHashes | None:
    if not is_pandas(X):
        return None
    hashes = dependencies.get_pandas().util.hash_pandas_object(X.index).to_numpy()
    return IndexHashes(zlib.crc32(hashes), int(hashes.sum()))
