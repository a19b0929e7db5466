"""Hashing rows."""

import numpy as np

from downsift._kernels.jit import kernel


@kernel
def hash_cells(cells: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    """Mix one column's bytes into each row's uint64 hash, by FNV-1a. `offsets` is (n_rows + 1,)."""
    prime = np.uint64(0x100000001B3)
    for row in range(len(hashes)):
        state = hashes[row]
        for byte in cells[offsets[row] : offsets[row + 1]]:
            state = (state ^ np.uint64(byte)) * prime
        hashes[row] = (state ^ (state >> np.uint64(32)) ^ np.uint64(256)) * prime
