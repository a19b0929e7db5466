"""Grouping identical rows with a hash table."""

from typing import Any

import numpy as np
from numba.extending import overload

from downsift._kernels.candidates import RowSet
from downsift._kernels.distance import Dense, Points, Sparse
from downsift._kernels.jit import OPTIONS, helper, kernel


@helper
def _mix_hash(state: np.uint64, value: float) -> np.uint64:
    state = (state ^ np.float64(value).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(32))


@kernel
def hash_dense_rows(points: Dense, positions: np.ndarray, hashes: np.ndarray) -> None:
    for index in range(len(positions)):
        state = hashes[index]
        for value in points.values[positions[index]]:
            state = _mix_hash(state, value)
        hashes[index] = _mix_hash(state, 0.0)


@kernel
def hash_sparse_rows(points: Sparse, positions: np.ndarray, hashes: np.ndarray) -> None:
    for index in range(len(positions)):
        state = hashes[index]
        row = positions[index]
        for entry in range(points.starts[row], points.starts[row + 1]):
            state = _mix_hash(_mix_hash(state, points.columns[entry]), points.values[entry])
        hashes[index] = _mix_hash(state, 0.0)


@helper
def _are_arrays_equal(left: np.ndarray, right: np.ndarray) -> bool:
    if len(left) != len(right):
        return False
    n_mismatches = 0
    for index in range(len(left)):
        n_mismatches += left[index] != right[index]
    return n_mismatches == 0


def _are_rows_identical(points: Points, i: int, j: int) -> Any:
    """Return whether two rows have equal values. A distance of 0 can result from underflow."""


@overload(_are_rows_identical, jit_options=OPTIONS, strict=False)
def _overload_are_rows_identical(points: Any, i: Any, j: Any) -> Any:
    def compare_sparse_rows(points: Any, i: int, j: int) -> bool:
        a = slice(points.starts[i], points.starts[i + 1])
        b = slice(points.starts[j], points.starts[j + 1])
        return _are_arrays_equal(points.columns[a], points.columns[b]) and _are_arrays_equal(
            points.values[a], points.values[b]
        )

    if points.instance_class is Dense:
        return lambda points, i, j: _are_arrays_equal(points.values[i], points.values[j])
    return compare_sparse_rows


@kernel
def find_first_duplicates(
    rows: RowSet,
    hashes: np.ndarray,  # (n_rows,) uint64
    table: np.ndarray,  # (a power of two,) int32, filled with -1
    first: np.ndarray,  # (n_rows,) int32, output: index of the first equal row, possibly itself
    rank: np.ndarray,  # (n_rows,) int32, output: number of preceding equal rows
    count: np.ndarray,  # (n_rows,) int32 zeros, scratch
) -> None:
    """Group the rows by open addressing in `table`."""
    for index in range(len(hashes)):
        slot = np.int64(hashes[index]) & (len(table) - 1)
        while table[slot] >= 0 and not (
            hashes[table[slot]] == hashes[index]
            and rows.labels[table[slot]] == rows.labels[index]
            and _are_rows_identical(rows.points, rows.positions[table[slot]], rows.positions[index])
        ):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = index
        first[index] = table[slot]
        rank[index] = count[table[slot]]
        count[table[slot]] += 1
