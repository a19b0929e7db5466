"""Distance-preserving conversion of points whose representation prevents pruning."""

import numpy as np

from downsift._kernels.distance import CATEGORY_DISTANCE, Dense, Points, Sparse
from downsift._neighbors.index import DistanceScale
from downsift._neighbors.points import make_dense_points

MAX_ENTRIES_PER_ROW = 32  # with more entries, the inverted index is faster than a tree


def _decode_one_hot(points: Sparse) -> Points:
    """Return dense points if each entry is a number in a fixed column or a one-hot 1."""
    lengths = np.diff(points.starts)
    if not 0 < lengths[0] <= MAX_ENTRIES_PER_ROW or np.ptp(lengths):
        return points
    columns = points.columns.reshape(len(lengths), -1)
    values = points.values.reshape(columns.shape)
    first = columns.min(axis=0)
    last = columns.max(axis=0)
    is_numeric = first == last
    if (first[1:] <= last[:-1]).any() or (values[:, ~is_numeric] != 1).any():
        return points
    dense_values = np.hstack([values[:, is_numeric], columns[:, ~is_numeric]])
    return make_dense_points(dense_values, np.ones(np.count_nonzero(is_numeric)))


def _has_unique_values(codes: np.ndarray) -> bool:
    return np.ptp(codes) >= len(codes) - 1 and len(np.unique(codes)) == len(codes)


def simplify_points(points: Points, scale: DistanceScale) -> tuple[Points, DistanceScale]:
    """Return equivalent points and scale that are faster to search.

    A categorical column with all-distinct values adds a constant to every squared distance, so it
    is replaced by `scale.offset`.
    """
    if isinstance(points, Sparse) and not scale.cosine and scale.unit == 1:
        points = _decode_one_hot(points)
    if not isinstance(points, Dense):
        return points, scale
    categories = range(points.n_numeric, points.values.shape[1])
    if not (
        id_columns := [
            column for column in categories if _has_unique_values(points.values[:, column])
        ]
    ):
        return points, scale
    values = points.values.copy()
    values[:, id_columns] = 0
    return make_dense_points(values, points.weights), scale._replace(
        offset=CATEGORY_DISTANCE * len(id_columns)
    )
