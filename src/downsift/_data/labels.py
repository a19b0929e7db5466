"""Encoding of class labels of any type as small integer codes."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from downsift._classes import count_classes, find_minority, find_rare_classes
from downsift._data.columns import encode_levels, get_kind, get_levels, to_arrow
from downsift._data.inputs import as_table
from downsift._data.rows import is_hugging_face
from downsift._errors import InputError


class MissingLabelError(InputError):
    def __init__(self, row: int, name: Any = None) -> None:
        super().__init__(row, name)
        self.row = row
        self.name = name

    def __str__(self) -> str:
        column = "y" if self.name is None else f"y (column {self.name!r})"
        return (
            f"{column} has a missing label (NaN or null) in row {self.row}. "
            "Drop or label such rows."
        )


@dataclass(frozen=True, eq=False)
class Labels:
    """Class labels and their counts. `classes` is sorted, and `classes[codes]` are the labels.

    `is_subsample` marks a bootstrap sample or a fold. Its class counts are random, so requested
    counts are clipped to them instead of raising an error.
    """

    codes: np.ndarray
    classes: np.ndarray
    is_subsample: bool = False

    @classmethod
    def from_counts(cls, classes: np.ndarray, counts: np.ndarray) -> Labels:
        """Describe rows that are not in memory. Only the length of `codes` is meaningful."""
        labels = cls(np.broadcast_to(np.int8(0), counts.sum()), classes)
        vars(labels)["counts"] = counts
        return labels

    @functools.cached_property
    def counts(self) -> np.ndarray:
        return count_classes(self.codes, len(self.classes))

    @functools.cached_property
    def rare_class_mask(self) -> np.ndarray:
        return find_rare_classes(self.counts)

    @functools.cached_property
    def minority(self) -> int:
        return find_minority(self.counts)

    def get_name(self, code: int) -> Any:
        return self.classes[code : code + 1].tolist()[0]

    def take(self, rows: np.ndarray) -> Labels:
        """Return the labels of `rows`, dropping the classes that do not occur in them."""
        codes = self.codes[rows]
        present = count_classes(codes, len(self.classes)) > 0
        if present.all():
            return Labels(codes, self.classes)
        return _make_compact_labels((np.cumsum(present) - 1)[codes], self.classes[present])


def _make_compact_labels(codes: np.ndarray, classes: np.ndarray) -> Labels:
    return Labels(codes.astype(np.int8 if len(classes) < 128 else np.int32, copy=False), classes)


def read_labels(y: Any) -> Labels:
    if isinstance(y, Labels):
        return y
    if y is None:
        raise InputError(
            "This requires y to be passed, but the target y is None. Pass one label per row."
        )
    if is_hugging_face(y, "Column"):
        y = as_table(y).column(0)
    if isinstance(y, list | tuple | range):
        y = np.array(y, object) if len(y) and np.ndim(y[0]) else to_arrow(y)
    elif not hasattr(y, "shape") and not isinstance(y, pa.Array | pa.ChunkedArray):
        y = np.asarray(y)
    shape: tuple[int, ...] = getattr(y, "shape", (0,))
    name: Any = getattr(y, "name", None) or None
    if len(shape) not in (1, 2):
        raise InputError(
            f"y must be 1-D or 2-D, with one label per row; got {len(shape)} dimensions."
        )
    if len(shape) == 2:
        table = as_table(y)
        if shape[1] > 1:
            if set(table.get_kinds(range(shape[1]))) - {"number", "boolean"}:
                raise InputError(
                    f"y has {shape[1]} label columns, but multi-output targets are not supported. "
                    "Pass one column."
                )
            return _decode_one_hot(y if sparse.issparse(y) else table.get_numbers(range(shape[1])))
        y = table.column(0)
        name = table.names and table.names[0]
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind == "c":
        raise InputError(
            f"Complex data not supported: y must hold class labels; got dtype {dtype}."
        )
    if isinstance(dtype, np.dtype) and dtype.kind in "biu" and len(y) and not np.ma.is_masked(y):
        values = np.asarray(y)
        low = int(values.min())
        high = int(values.max())
        if high - low < 2**16 and high < 2**62:
            return _encode_small_integers(values, low, high)
    return _encode_column(to_arrow(y), name)


def _encode_small_integers(values: np.ndarray, low: int, high: int) -> Labels:
    if high - low <= 1:  # `low` and `high` are the only classes, so skip counting
        return Labels((values != low).view(np.int8), np.arange(low, high + 1).astype(values.dtype))
    offsets = values.astype(np.int64) - low
    present = np.bincount(offsets) > 0
    classes = (np.flatnonzero(present) + low).astype(values.dtype)
    return Labels(_make_compact_labels(np.cumsum(present) - 1, classes).codes[offsets], classes)


def _encode_column(column: pa.ChunkedArray, name: Any) -> Labels:
    kind = get_kind(column.type)
    if kind in ("nested", "vector"):
        raise InputError(
            f"y must have one label per row; got multilabel values of type {column.type}."
        )
    if kind == "mixed":
        raise InputError("y mixes types, such as numbers and text. Convert its labels to one type.")
    levels = get_levels(column)
    if levels.null_count:
        raise MissingLabelError(
            int(levels.is_null().to_numpy(False)[encode_levels(column, levels)].argmax()), name
        )
    if not len(levels):
        return _make_compact_labels(np.empty(0), np.empty(0))
    levels = levels.sort()
    classes = levels.to_numpy(zero_copy_only=False)
    if pa.types.is_floating(column.type):
        non_integers = classes[~np.isfinite(classes) | (classes != np.round(classes))]
        if len(non_integers):
            raise InputError(
                f"Unknown label type: y is continuous (it holds {non_integers[0]}). Resampling "
                "needs classes, so bin or threshold it first."
            )
    return _make_compact_labels(encode_levels(column, levels), classes)


def _decode_one_hot(matrix: Any) -> Labels:
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.eliminate_zeros()
    is_invalid = np.diff(matrix.indptr) != 1
    if not is_invalid.any():
        is_invalid = matrix.data != 1
    if is_invalid.any():
        raise InputError(
            f"y has several columns but is not one-hot: row {int(is_invalid.argmax())} does not "
            "have exactly one 1. Multilabel and multi-output targets are not supported; pass "
            "one class per row."
        )
    classes, codes = np.unique(matrix.indices.astype(np.int64), return_inverse=True)
    return _make_compact_labels(codes, classes)


def rename_classes(labels: Labels, names: np.ndarray) -> Labels:
    """Rename the classes to `names`. Classes with the same new name are merged."""
    classes, code_map = np.unique(names, return_inverse=True)
    return Labels(_make_compact_labels(code_map, classes).codes[labels.codes], classes)


def concat_labels(parts: list[Labels]) -> Labels:
    """Concatenate the labels of consecutive partitions."""
    parts = [part for part in parts if len(part.codes)] or parts[:1]
    classes = np.unique(np.concatenate([part.classes for part in parts]))
    code_maps = [
        _make_compact_labels(np.searchsorted(classes, part.classes), classes).codes
        for part in parts
    ]
    return Labels(
        np.concatenate(
            [code_map[part.codes] for code_map, part in zip(code_maps, parts, strict=True)]
        ),
        classes,
    )
