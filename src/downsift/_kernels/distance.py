"""Point types, and the exact distance function that determines all results."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from downsift._kernels.jit import OPTIONS, helper, kernel

CATEGORY_DISTANCE = 2.0  # squared distance between two different one-hot vectors
_IDENTITY = np.eye(4)


class Dense(NamedTuple):
    """Numeric columns, then category codes. Numeric differences are multiplied by `weights`."""

    values: np.ndarray  # (n_rows, n_columns) float32 or float64
    weights: np.ndarray  # (n_numeric,) float64
    n_numeric: int


class Sparse(NamedTuple):
    """A CSR matrix whose columns are sorted and distinct within each row."""

    values: np.ndarray  # (n_entries,) float64
    columns: np.ndarray  # (n_entries,) int32
    starts: np.ndarray  # (n_rows + 1,) int64
    width: int


Points = Dense | Sparse


def compute_squared_distance(a: Points, i: int, b: Points, j: int) -> Any:
    """Return the squared distance from `a[i]` to `b[j]`, by float64 differences (kernels only)."""


@helper
def _compute_squared_difference(
    left: np.ndarray, right: np.ndarray, weights: np.ndarray, column: int
) -> float:
    difference = (np.float64(left[column]) - np.float64(right[column])) * weights[column]
    return difference * difference


# The dense and sparse implementations both add column `c` to accumulator `c % 4`, so they round
# identically. Four accumulators hide the latency of floating-point addition.


def _compute_dense_distance(a: Any, i: int, b: Any, j: int) -> float:
    left = a.values[i]
    right = b.values[j]
    n_numeric = max(0, a.n_numeric)
    sum_0 = sum_1 = sum_2 = sum_3 = 0.0
    for group in range(n_numeric >> 2):
        sum_0 += _compute_squared_difference(left, right, a.weights, 4 * group)
        sum_1 += _compute_squared_difference(left, right, a.weights, 4 * group + 1)
        sum_2 += _compute_squared_difference(left, right, a.weights, 4 * group + 2)
        sum_3 += _compute_squared_difference(left, right, a.weights, 4 * group + 3)
    tail = n_numeric & ~3
    sum_0 += _compute_squared_difference(left, right, a.weights, tail) if tail < n_numeric else 0.0
    sum_1 += (
        _compute_squared_difference(left, right, a.weights, tail + 1)
        if tail + 1 < n_numeric
        else 0.0
    )
    sum_2 += (
        _compute_squared_difference(left, right, a.weights, tail + 2)
        if tail + 2 < n_numeric
        else 0.0
    )
    n_mismatches = 0
    for column in range(n_numeric, len(left)):
        n_mismatches += left[column] != right[column]
    return sum_0 + sum_1 + sum_2 + sum_3 + CATEGORY_DISTANCE * n_mismatches


@helper
def _add_square(sums: tuple[float, ...], column: int, difference: float) -> tuple[float, ...]:
    square = difference * difference
    index = column & 3
    return (
        sums[0] + square * _IDENTITY[index, 0],
        sums[1] + square * _IDENTITY[index, 1],
        sums[2] + square * _IDENTITY[index, 2],
        sums[3] + square * _IDENTITY[index, 3],
    )


def _compute_sparse_distance(a: Any, i: int, b: Any, j: int) -> float:
    left = np.uint64(a.starts[i])
    left_end = np.uint64(a.starts[i + 1])
    right = np.uint64(b.starts[j])
    right_end = np.uint64(b.starts[j + 1])
    sums = (0.0, 0.0, 0.0, 0.0)
    while left < left_end and right < right_end:
        # Branchless, because the comparison of column indices is unpredictable.
        left_column = a.columns[left]
        right_column = b.columns[right]
        in_left = np.uint64(left_column <= right_column)
        in_right = np.uint64(right_column <= left_column)
        difference = (
            a.values[left] * _IDENTITY[1, in_left] - b.values[right] * _IDENTITY[1, in_right]
        )
        sums = _add_square(sums, min(left_column, right_column), difference)
        left = left + in_left
        right = right + in_right
    for entry in range(left, left_end):
        sums = _add_square(sums, a.columns[entry], a.values[entry])
    for entry in range(right, right_end):
        sums = _add_square(sums, b.columns[entry], b.values[entry])
    return sums[0] + sums[1] + sums[2] + sums[3]


@overload(compute_squared_distance, jit_options={**OPTIONS, "forceinline": True}, strict=False)
def _overload_squared_distance(a: Any, i: Any, b: Any, j: Any) -> Any:
    return _compute_dense_distance if a.instance_class is Dense else _compute_sparse_distance


@kernel
def compute_paired_distances(
    a: Points, a_rows: np.ndarray, b: Points, b_rows: np.ndarray, out: np.ndarray
) -> None:
    """Write the squared distance of each pair to `out`. The three arrays have shape (n_pairs,)."""
    for pair in range(len(out)):
        out[pair] = compute_squared_distance(a, a_rows[pair], b, b_rows[pair])
