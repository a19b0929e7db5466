"""Compact pickling of row indices, which are most of a fitted sampler's size."""

from typing import Any

import numpy as np


class _PackedIndices:
    """Pickles in the narrowest dtype, or as a range, and unpickles as the original array."""

    def __init__(self, indices: np.ndarray) -> None:
        self.indices = indices

    def __reduce__(self) -> tuple[Any, ...]:
        indices = self.indices
        if np.array_equal(indices, np.arange(len(indices))):
            return np.arange, (0, len(indices), 1, indices.dtype)
        return np.asarray, (indices.astype(np.min_scalar_type(indices.max())), indices.dtype)


def pack_indices(state: dict[str, Any], *names: str) -> dict[str, Any]:
    """Return `state` for `__getstate__`, with the named non-negative index arrays packed."""
    return state | {name: _PackedIndices(state[name]) for name in names if name in state}
