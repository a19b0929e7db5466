"""Creating and converting points. Array layouts are normalized, so each kernel compiles once."""

from typing import Any

import numpy as np
from scipy import sparse

from downsift._kernels.distance import Dense, Points, Sparse


def to_read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    view = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view


def make_dense_points(values: np.ndarray, weights: np.ndarray | None = None) -> Dense:
    """Return dense points. Columns after the first `len(weights)` hold category codes."""
    weights = np.ones(values.shape[1]) if weights is None else weights
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    return Dense(to_read_only(values, dtype), to_read_only(weights, np.float64), len(weights))


def make_sparse_points(matrix: sparse.csr_array) -> Sparse:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Sparse(
        to_read_only(matrix.data, np.float64),
        to_read_only(matrix.indices, np.int32),
        to_read_only(matrix.indptr, np.int64),
        int(matrix.shape[1]),
    )


def to_matrix(points: Points) -> np.ndarray | sparse.csr_array:
    """Return the stored values, without applying the weights."""
    if isinstance(points, Dense):
        return points.values
    # With int64 `starts`, SciPy would copy `columns` to int64.
    starts = points.starts.astype(np.int32) if len(points.values) < 2**31 else points.starts
    return sparse.csr_array(
        (points.values, points.columns, starts), (len(starts) - 1, points.width)
    )


def make_points_like(points: Points, matrix: np.ndarray | sparse.csr_array) -> Points:
    """Return `matrix` as points with the same format, dtype and weights as `points`."""
    if isinstance(points, Dense):
        return make_dense_points(matrix.astype(points.values.dtype, copy=False), points.weights)
    return make_sparse_points(sparse.csr_array(matrix))


def take_points(points: Points, rows: np.ndarray) -> Points:
    if isinstance(points, Dense):
        return make_points_like(points, points.values.take(rows, axis=0))
    return make_points_like(points, to_matrix(points)[rows])


def stack_points(chunks: list[Points]) -> Points:
    stack_rows = np.vstack if isinstance(chunks[0], Dense) else sparse.vstack
    return make_points_like(chunks[0], stack_rows([to_matrix(chunk) for chunk in chunks]))


def encode_one_hot(codes: np.ndarray, levels: np.ndarray) -> sparse.csr_array:
    """Encode `codes` as a sparse 0/1 matrix. `levels` is the category count of each column."""
    shape = (len(codes), int(np.sum(levels)))
    index_type = sparse.get_index_dtype(maxval=max(codes.size, shape[1]))
    columns = codes.astype(index_type) + (np.cumsum(levels) - levels).astype(index_type)
    starts = np.arange(len(codes) + 1, dtype=index_type) * codes.shape[1]
    return sparse.csr_array((np.ones(codes.size), columns.ravel(), starts), shape)


def expand_categories(points: Points) -> Points:
    """Return points with equal distances and one-hot categories, so that rows can be averaged."""
    if isinstance(points, Sparse) or points.n_numeric == points.values.shape[1]:
        return points
    numeric_values, codes = np.hsplit(points.values, [points.n_numeric])
    numeric_values = sparse.csr_array(
        (numeric_values - numeric_values.mean(axis=0)) * points.weights
    )
    return make_sparse_points(
        sparse.hstack([numeric_values, encode_one_hot(codes, codes.max(axis=0) + 1)], "csr")
    )
