"""Synthetic rows that are copies of input rows with added noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from downsift._data.synthetic import Interpolation, add_saturating, clip_to_dtype


@dataclass
class Jitter(Interpolation):
    """Each row is its parent plus `noise` times the class's per-column standard deviation."""

    noise: np.ndarray  # (n_generated, n_interpolated)
    codes: np.ndarray  # each input row's class

    def slice_columns(self, column_slice: slice, scale: float = 1.0) -> Self:
        return replace(self, noise=self.noise[:, column_slice])

    def take(self, indices: np.ndarray) -> Self:
        return replace(super().take(indices), noise=self.noise[indices])

    def _compute_offsets(self, values: np.ndarray, missing: np.ndarray) -> np.ndarray:
        offsets = self.noise.copy()
        for code in np.unique(self.codes[self.parents]).tolist():
            is_member = self.codes == code
            class_values = np.ma.masked_array(
                values[is_member].astype(np.float64), missing[is_member]
            )
            # Subtracting the minimum makes the standard deviation of a constant column exactly 0.
            offsets[is_member[self.parents]] *= (
                (class_values - class_values.min(axis=0)).std(axis=0).filled(0)
            )
        return offsets

    def write_floats(self, values: np.ndarray, out: np.ndarray) -> None:
        offsets = self._compute_offsets(values, np.isnan(values))
        out[:] = clip_to_dtype(values[self.parents] + offsets, out.dtype)

    def generate_integers(
        self, values: np.ndarray, missing: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return add_saturating(
            values[self.parents], self._compute_offsets(values, missing)
        ), missing[self.parents]

    def generate_sparse(self, values: sparse.csr_array) -> sparse.csr_array:
        return sparse.csr_array(self.generate_dense(values.toarray()))
