"""Specifications of synthetic rows. They apply to the original values, so the units are preserved.

Each synthetic row has a parent, the input row from which it copies the columns that cannot be
interpolated. A donor is an input row that supplies one such column instead of the parent.

Each value is computed as an existing value plus an offset. The result is therefore exact where the
source rows are equal, and integers lose no precision to float64.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from downsift._data.pickling import pack_indices
from downsift._parallel import Workers

BLOCK_CELLS = 1 << 15  # keeps temporaries in cache
BLOCKS_PER_TASK = 8
MAX_OFFSET = np.nextafter(2.0**64, 0)


def _subtract_integers(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Return `high - low` as floats, even if the difference overflows the integer dtype."""
    if high.dtype == object:
        return (high - low).astype(np.float64)
    return (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)


def _add_nonnegative_offset(low: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return `low + offset`, rounded to the integer dtype of `low`."""
    if low.dtype == object:
        return low + np.frompyfunc(round, 1, 1)(offset)
    rounded = np.rint(np.minimum(offset, MAX_OFFSET)).astype(np.uint64)
    return (low.astype(np.uint64) + rounded).astype(low.dtype)


def add_saturating(start: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return `start + offset`, rounded and clipped to the integer dtype of `start`."""
    if start.dtype == object:
        return _add_nonnegative_offset(start, offset)
    limits = np.iinfo(start.dtype)
    bits = start.astype(np.uint64)  # modular arithmetic is also correct for signed integers
    min_bits, max_bits = np.array([limits.min, limits.max], start.dtype).astype(np.uint64)
    rounded = np.rint(np.minimum(np.abs(offset), MAX_OFFSET)).astype(np.uint64)
    increased = bits + np.minimum(rounded, max_bits - bits)
    decreased = bits - np.minimum(rounded, bits - min_bits)
    return np.where(offset > 0, increased, decreased).astype(start.dtype)


def clip_to_dtype(values: np.ndarray, dtype: Any) -> np.ndarray:
    """Clip `values` to the finite range of `dtype`, which extrapolation may exceed."""
    return values.clip(np.finfo(dtype).min, np.finfo(dtype).max)


@dataclass
class SyntheticRows(ABC):
    """Base class for specifications of synthetic rows.

    In each method, `values` holds all input rows, and the result has one row per synthetic row.
    """

    parents: np.ndarray
    # Maps a non-interpolated column to the rows to copy it from, instead of the parents.
    donors: dict[int, np.ndarray] = field(default_factory=dict, kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        return pack_indices(vars(self), "parents", "neighbors")

    @abstractmethod
    def write_floats(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write the synthetic rows for float `values` to `out`. NaN marks a missing value."""

    @abstractmethod
    def generate_integers(
        self, values: np.ndarray, missing: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the synthetic rows for NumPy or Python integers, and their missing-value mask."""

    @abstractmethod
    def generate_sparse(self, values: sparse.csr_array) -> sparse.csr_array: ...

    def slice_columns(self, column_slice: slice, scale: float = 1.0) -> SyntheticRows:
        """Restrict to a slice of the interpolated columns, stored multiplied by `scale`."""
        return self

    def generate_dense(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind != "f":
            return self.generate_integers(values, np.broadcast_to(False, values.shape))[0]
        out = np.empty((len(self.parents), values.shape[1]), values.dtype)
        self.write_floats(values, out)
        return out


@dataclass
class Interpolation(SyntheticRows):
    """Each row is `parent + step * (neighbor - parent)`, with `abs(step) <= 1`.

    If either value is missing, the parent's value is used.
    """

    neighbors: np.ndarray
    steps: np.ndarray

    def _split_into_blocks(self, values: np.ndarray) -> list[slice]:
        block_size = BLOCK_CELLS // max(1, values.shape[1]) + 1
        return [
            slice(start, start + block_size) for start in range(0, len(self.parents), block_size)
        ]

    @np.errstate(over="ignore", invalid="ignore")
    def write_floats(self, values: np.ndarray, out: np.ndarray) -> None:
        compute_dtype = np.promote_types(values.dtype, np.float64)
        blocks = self._split_into_blocks(values)

        def write_blocks(first: int, last: int) -> None:
            for block in blocks[first:last]:
                start = values.take(self.parents[block], axis=0).astype(compute_dtype, copy=False)
                offset = values.take(self.neighbors[block], axis=0) - start
                offset *= self.steps[block, None]
                offset[~np.isfinite(offset)] = 0
                if self.steps[block].min() < 0:
                    out[block] = clip_to_dtype(start + offset, out.dtype)
                else:
                    np.add(start, offset, out=out[block])

        with Workers(None) as workers:  # the caller sets the thread budget
            workers.run(write_blocks, len(blocks), BLOCKS_PER_TASK)

    def generate_integers(
        self, values: np.ndarray, missing: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        out = values[self.parents]
        for block in self._split_into_blocks(values):
            start = out[block]
            neighbors = self.neighbors[block]
            end = np.where(missing[neighbors], start, values[neighbors])
            distance = _subtract_integers(np.maximum(start, end), np.minimum(start, end))
            out[block] = add_saturating(
                start, np.where(start < end, distance, -distance) * self.steps[block, None]
            )
        return out, missing[self.parents]

    def generate_sparse(self, values: sparse.csr_array) -> sparse.csr_array:
        start = values[self.parents]
        end = values[self.neighbors]
        if values.dtype.kind == "f":
            offset = end.astype(np.float64, copy=False) - start
            offset.data *= np.repeat(self.steps, np.diff(offset.indptr))
            offset.data[~np.isfinite(offset.data)] = 0
            out = start + offset
            out.data = clip_to_dtype(out.data, values.dtype)
            return out.astype(values.dtype, copy=False)
        # Integer subtraction may overflow, so each stored entry is interpolated as a dense pair.
        rows, columns = (start.astype(bool) + end.astype(bool)).nonzero()
        if not len(rows):
            return start
        pairs = np.concatenate([start[rows, columns], end[rows, columns]])[:, None]
        cells = np.arange(len(rows))
        interpolated = Interpolation(cells, len(rows) + cells, self.steps[rows]).generate_dense(
            pairs
        )
        return _build_csr_without_zeros(interpolated.ravel(), rows, columns, start.shape)

    def take(self, indices: np.ndarray) -> Self:
        return replace(
            self,
            parents=self.parents[indices],
            neighbors=self.neighbors[indices],
            steps=self.steps[indices],
            donors={column: rows[indices] for column, rows in self.donors.items()},
        )

    @classmethod
    def join(cls, parts: list[Interpolation]) -> Interpolation:
        if len(parts) == 1:
            return parts[0]
        empty = np.empty(0, np.int64)
        return Interpolation(
            np.concatenate([empty, *(part.parents for part in parts)]),
            np.concatenate([empty, *(part.neighbors for part in parts)]),
            np.concatenate([np.empty(0), *(part.steps for part in parts)]),
            donors={
                column: np.concatenate([part.donors[column] for part in parts])
                for column in (parts[0].donors if parts else ())
            },
        )


@dataclass
class ClusterMeans(SyntheticRows):
    """Each row is the mean of the non-missing values in a cluster.

    `members` has shape (n_clusters, n_rows), and holds the multiplicity of each row.
    """

    members: sparse.csr_array

    def _repeat_per_member(self, per_cluster: np.ndarray) -> np.ndarray:
        return np.repeat(per_cluster, np.diff(self.members.indptr), axis=0)

    def _compute_means(self, offsets: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Average `offsets` (one row per member) by cluster. NaN where all are missing."""
        counts = self.members
        weights = sparse.csr_array((counts.data, np.arange(counts.nnz), counts.indptr))
        with np.errstate(invalid="ignore"):
            return weights @ np.where(present, offsets, 0) / (weights @ present)

    def write_floats(self, values: np.ndarray, out: np.ndarray) -> None:
        block_size = 32 * BLOCK_CELLS // self.members.nnz + 8
        for start in range(0, values.shape[1], block_size):
            column_slice = slice(start, start + block_size)
            member_values = values[self.members.indices, column_slice].astype(
                np.float64, copy=False
            )
            low = np.fmin.reduceat(member_values, self.members.indptr[:-1])
            out[:, column_slice] = low + self._compute_means(
                member_values - self._repeat_per_member(low), ~np.isnan(member_values)
            )

    def generate_integers(
        self, values: np.ndarray, missing: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        member_values = values[self.members.indices]
        present = ~missing[self.members.indices]
        low = np.minimum.reduceat(
            np.where(present, member_values, member_values.max()), self.members.indptr[:-1]
        )
        offset = self._compute_means(
            _subtract_integers(member_values, self._repeat_per_member(low)), present
        )
        return _add_nonnegative_offset(low, np.nan_to_num(offset)), np.isnan(offset)

    def generate_sparse(self, values: sparse.csr_array) -> sparse.csr_array:
        """Return the cluster means, counting implicit zeros, without densifying `values`."""
        sizes = np.diff(self.members.indptr)
        entries = values[self.members.indices].tocoo()
        shape = len(sizes), values.shape[1]
        if not entries.nnz:
            return sparse.csr_array(shape, dtype=values.dtype)
        keys = self._repeat_per_member(np.arange(len(sizes)))[entries.row] * shape[1] + entries.col
        keys, cells, n_stored = np.unique(keys, return_inverse=True, return_counts=True)
        rows, columns = np.divmod(keys, shape[1])
        zero_counts = sparse.csr_array((sizes[rows] - n_stored)[:, None])
        members = sparse.hstack(
            [build_membership_matrix(cells, np.arange(len(cells)), len(cells)), zero_counts], "csr"
        )
        column = np.append(entries.data, values.dtype.type(0))[:, None]
        means = ClusterMeans(keys, members).generate_dense(column)
        return _build_csr_without_zeros(means.ravel(), rows, columns, shape)


@dataclass
class PrecomputedCenters(SyntheticRows):
    """Rows with precomputed values, which are only clipped to the range of their class.

    `members` has shape (n_classes, n_rows). `classes` holds each synthetic row's index into it.
    """

    values: np.ndarray
    members: sparse.csr_array
    classes: np.ndarray

    def slice_columns(self, column_slice: slice, scale: float = 1.0) -> SyntheticRows:
        return replace(self, values=self.values[:, column_slice] * scale)

    def _reduce_by_class(self, ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
        return ufunc.reduceat(values[self.members.indices], self.members.indptr[:-1])[self.classes]

    def write_floats(self, values: np.ndarray, out: np.ndarray) -> None:
        out[:] = np.clip(
            self.values,
            self._reduce_by_class(np.fmin, values),
            self._reduce_by_class(np.fmax, values),
        )

    def generate_integers(
        self, values: np.ndarray, missing: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        low = self._reduce_by_class(np.minimum, np.where(missing, values.max(), values))
        high = self._reduce_by_class(np.maximum, np.where(missing, values.min(), values))
        offset = np.clip(
            self.values - low.astype(np.float64), 0, np.abs(_subtract_integers(high, low))
        )
        return np.minimum(_add_nonnegative_offset(low, offset), high), self._reduce_by_class(
            np.logical_and, missing
        )

    def generate_sparse(self, values: sparse.csr_array) -> sparse.csr_array:
        raise NotImplementedError("Sparse input must use ClusterMeans, not precomputed centers.")


def _build_csr_without_zeros(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: Any
) -> Any:
    is_nonzero = values != 0
    index_type = sparse.get_index_dtype(maxval=max(*shape, len(values)))
    indices = rows[is_nonzero].astype(index_type), columns[is_nonzero].astype(index_type)
    return sparse.csr_array((values[is_nonzero], indices), shape)


def build_membership_matrix(
    clusters: np.ndarray, rows: np.ndarray, n_rows: int
) -> sparse.csr_array:
    """Return the (n_clusters, n_rows) indicator matrix. No cluster may be empty."""
    return sparse.csr_array((np.ones(len(rows)), (clusters, rows)), (clusters.max() + 1, n_rows))
