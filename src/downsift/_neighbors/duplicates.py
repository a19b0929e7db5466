"""Finding duplicates: rows with the same values and the same label.

Their distances tie, so estimates cannot exclude them and each would need an exact distance.
"""

from typing import NamedTuple

import numpy as np

from downsift._kernels.candidates import RowSet
from downsift._kernels.distance import Dense
from downsift._kernels.duplicates import find_first_duplicates, hash_dense_rows, hash_sparse_rows

SAMPLE_SIZE = 1024


class Duplicates(NamedTuple):
    first: np.ndarray  # for each row, the index of the first equal row
    rank: np.ndarray  # for each row, the number of preceding equal rows


def _compute_hashes(rows: RowSet, indices: np.ndarray) -> np.ndarray:
    hashes = rows.labels[indices].astype(np.uint64)
    hash_rows = hash_dense_rows if isinstance(rows.points, Dense) else hash_sparse_rows
    hash_rows(rows.points, rows.positions[indices], hashes)
    return hashes


def find_duplicates(rows: RowSet) -> Duplicates | None:
    """Return the duplicates, or None if a sample shows too few to affect the search time."""
    size = len(rows.ids)
    if size <= SAMPLE_SIZE:
        return None
    sample = np.unique(np.random.default_rng(0).integers(size, size=min(SAMPLE_SIZE, size // 8)))
    n_repeats = len(sample) - len(np.unique(_compute_hashes(rows, sample)))
    # Each sampled pair represents (size / sample)² pairs; ignore up to 8 duplicates per row.
    if n_repeats < 2 or n_repeats * (size / len(sample)) ** 2 < 4 * size:
        return None
    return find_all_duplicates(rows)


def find_all_duplicates(rows: RowSet) -> Duplicates:
    size = len(rows.ids)
    table = np.full(1 << (2 * size).bit_length(), -1, np.int32)
    first, rank, count = (np.zeros(size, np.int32) for _ in range(3))
    find_first_duplicates(rows, _compute_hashes(rows, np.arange(size)), table, first, rank, count)
    return Duplicates(first, rank)
