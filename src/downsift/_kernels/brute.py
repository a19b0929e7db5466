"""Brute-force estimates from dot products: |x - y|² = |x|² + |y|² - 2 x·y."""

import numpy as np

from downsift._kernels.candidates import (
    FINISHED_LIMIT,
    Leaves,
    SearchState,
    Tile,
    get_error_slack,
    get_estimate_limit,
    refine_tile,
)
from downsift._kernels.distance import Dense
from downsift._kernels.jit import helper, kernel
from downsift._kernels.kdtree_build import Tree, transform_row
from downsift._kernels.simd import LANES, load, masked_min, store


@kernel
def transform_rows(tree: Tree, points: Dense, positions: np.ndarray, out: np.ndarray) -> None:
    """Write rows in tree coordinates to `out`, of shape (len(positions), n_columns)."""
    for index in range(len(positions)):
        transform_row(tree, points.values[positions[index]], out[index])


@helper
def scan_products(
    leaves: Leaves,
    norms: np.ndarray,  # (64 * n_leaves,), squared
    first_leaf: int,
    search: SearchState,
    query: int,
    query_norm: float,
    products: np.ndarray,  # (rows in the tile,), overwritten
    minima: np.ndarray,  # (64,), scratch in the same dtype
) -> bool:
    """Update one query's neighbors from a tile of dot products. Return True if it is unfinished."""
    # Cancellation makes the error proportional to the two norms, so it is bounded per pair.
    norm_factor = search.sign - leaves.error.relative
    slack = get_error_slack(leaves.error, query_norm)
    limit = get_estimate_limit(search, query, leaves.error, slack)
    leaf_mask = 0
    for leaf_offset in range(len(products) // LANES):
        norm_sums = (load(norms, first_leaf + leaf_offset) + query_norm) * norm_factor
        estimates = norm_sums - load(products, leaf_offset) * (2.0 * search.sign)
        candidates = (estimates <= limit) & leaves.live[first_leaf + leaf_offset]
        if candidates:
            store(products, leaf_offset, estimates)
            minima[leaf_offset] = masked_min(estimates, candidates)
            leaf_mask |= 1 << leaf_offset
    tile = Tile(first_leaf, leaf_mask, products, minima)
    return refine_tile(search, query, leaves, tile, limit, slack)[0] > FINISHED_LIMIT


@kernel
def scan_block(
    leaves: Leaves,
    norms: np.ndarray,
    first_leaf: int,
    search: SearchState,
    queries: np.ndarray,  # (n_active,) int64
    query_norms: np.ndarray,  # (n_active,)
    products: np.ndarray,  # (n_active, rows in the tile)
    minima: np.ndarray,
    is_active: np.ndarray,  # (n_active,) bool, output
) -> None:
    for index in range(len(queries)):
        query = queries[index]
        is_active[index] = scan_products(
            leaves, norms, first_leaf, search, query, query_norms[index], products[index], minima
        )
