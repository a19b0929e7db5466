"""Estimating distances between high-dimensional rows with 8-bit quantization.

A row x is quantized to x̂, a vector of small integers times a per-row step. `e(x)` is an upper
bound on the norm of the quantization error. By the triangle inequality,

    |x̂ - ŷ| - e(x) - e(y)  ≤  |x - y|  ≤  |x̂ - ŷ| + e(x) + e(y).

The codes' dot product is exact, so |x̂ - ŷ| has only float32 rounding error, which is bounded as in
`brute`. `e(y)` is included in the estimate, and `e(x)` in the query's slack.
"""

from typing import Any, NamedTuple

import numpy as np

from downsift._kernels.candidates import (
    FINISHED_LIMIT,
    ErrorBound,
    Leaves,
    SearchState,
    Tile,
    get_error_slack,
    get_estimate_limit,
    refine_tile,
)
from downsift._kernels.distance import Dense
from downsift._kernels.dot8 import QUERY_GROUP_SIZE, CodeRange, add_products
from downsift._kernels.jit import helper, kernel
from downsift._kernels.kdtree_build import Tree, transform_row
from downsift._kernels.simd import (
    LANES,
    broadcast,
    load,
    masked_min,
    maximum,
    minimum,
    rint,
    sqrt,
    store,
    sum_lanes,
    to_float32,
)

MIN_ROW_MAGNITUDE = 1e-30  # keeps the reciprocal of a row's step finite
MAX_GROUP_ROUNDING = 3.0  # rounding 32 codes adds at most 0.5 * sqrt(32) to their norm
WORDS_PER_PASS = 96  # 24 KB of a leaf, which stays in the L1 cache
_IS_LOW_HALF = (np.arange(LANES) % 4 < 2).astype(np.float32)  # one of `dot8`'s two column groups


class QuantizedRows(NamedTuple):
    """Rows quantized to 8 bits. The fields from `steps` on are (n_rows,) float32."""

    codes: np.ndarray  # 4 codes per int32: (n_rows, n_words), or (n_leaves, n_words, 64)
    group_sums: np.ndarray  # (n_rows, n_parts, 2) int16, the codes' sum in each column group
    steps: np.ndarray
    norms: np.ndarray  # squared norms of the quantized rows
    errors: np.ndarray  # e(x), the quantization error bounds
    sums: np.ndarray  # sums of the codes


class QueryBlock(NamedTuple):
    """Per-thread scratch buffers for a block of queries and one tile of up to 64 leaves."""

    queries: QuantizedRows
    active_indices: np.ndarray  # (n_queries + QUERY_GROUP_SIZE,) int64, indices in the block
    slacks: np.ndarray  # (n_queries,) float64
    limits: np.ndarray  # (n_queries,) float64
    radii: np.ndarray  # (n_queries,) float32, the limits as lengths
    candidate_leaf_mask: np.ndarray  # (n_queries,) int64, the tile's leaves with candidates
    minima: np.ndarray  # (n_queries, 64) float32, the minimum estimate in each of those leaves
    estimates: np.ndarray  # (n_queries, leaves in a tile, 64) float32
    products: np.ndarray  # (n_queries + QUERY_GROUP_SIZE, 64) int32, of the active queries


@helper
def _choose_step(row: np.ndarray, code_range: CodeRange) -> np.float32:
    """Return the smallest step for which the codes of `row` are within `code_range`."""
    zero = broadcast(np.float32(0))
    negative_magnitudes = zero
    for part in range(len(row) // LANES):
        negative_magnitudes = minimum(
            negative_magnitudes, minimum(load(row, part), zero - load(row, part))
        )
    step = max(-masked_min(negative_magnitudes, -1), MIN_ROW_MAGNITUDE) / code_range.levels
    squared_group_norm = 0.0
    for part in range(len(row) // LANES):
        codes = load(row, part) * (1 / step)
        low_squares = codes * codes * load(_IS_LOW_HALF, 0)
        squared_group_norm = max(
            squared_group_norm, sum_lanes(low_squares), sum_lanes(codes * codes - low_squares)
        )
    excess = np.sqrt(squared_group_norm) / (code_range.max_group_norm - MAX_GROUP_ROUNDING)
    return np.float32(step * max(excess, 1.0))


@helper
def _quantize_row(
    row: np.ndarray, code_range: CodeRange, error: ErrorBound, out: QuantizedRows, index: int
) -> None:
    """Replace `row`, which is zero-padded to a multiple of 64 elements, with its codes."""
    step = _choose_step(row, code_range)
    zero = broadcast(np.float32(0))
    sums = squares = squared_errors = zero
    for part in range(len(row) // LANES):
        codes = rint(load(row, part) * (1 / step))
        residuals = load(row, part) - codes * step
        sums = sums + codes
        low_codes = codes * load(_IS_LOW_HALF, 0)
        out.group_sums[index, part, 0] = sum_lanes(low_codes)
        out.group_sums[index, part, 1] = sum_lanes(codes - low_codes)
        squares = squares + codes * codes
        squared_errors = squared_errors + residuals * residuals
        store(row, part, codes)
    norm = np.float64(step) ** 2 * sum_lanes(squares)
    out.steps[index] = step
    out.norms[index] = norm
    out.errors[index] = np.sqrt(sum_lanes(squared_errors)) * (1 + error.relative) + get_error_slack(
        error, norm
    )
    out.sums[index] = sum_lanes(sums)


@kernel
def quantize_rows(
    tree: Tree,
    points: Dense,
    positions: np.ndarray,  # (n_rows,) int64
    code_range: CodeRange,
    error: ErrorBound,
    row: np.ndarray,  # float32 zeros; length is n_columns rounded up to a multiple of 64
    out: QuantizedRows,  # its codes are viewed as (n_rows, 4 * n_words) uint8
) -> None:
    for index in range(len(positions)):
        transform_row(tree, points.values[positions[index]], row)
        _quantize_row(row, code_range, error, out, index)
        codes = out.codes[index]
        for column in range(len(codes)):
            codes[column] = np.int32(row[column]) + code_range.offset


@helper
def _compute_products(
    leaf: np.ndarray, row_offset: int, queries: QuantizedRows, active: np.ndarray, out: np.ndarray
) -> None:
    """Write the dot products of query `active[i]` with the rows of `leaf` to `out[i]`."""
    for rank in range(len(active)):
        store(out, rank, broadcast(np.int32(-row_offset * np.int32(queries.sums[active[rank]]))))
    n_words = queries.codes.shape[1]
    for start in range(0, n_words, WORDS_PER_PASS):
        stop = min(start + WORDS_PER_PASS, n_words)
        # A partial group also reads stale indices; their products are ignored.
        for rank in range(0, len(active), QUERY_GROUP_SIZE):
            add_products(leaf, queries.codes, active[rank:], start, stop, out[rank:])


@helper
def _store_estimates(
    rows: QuantizedRows,
    leaves: Leaves,
    leaf: int,
    sign: Any,
    products: Any,
    block: QueryBlock,
    index: int,
) -> None:
    """Convert one query's dot products with `leaf` to estimates, if any row is a candidate."""
    queries = block.queries
    norms = (load(rows.norms, leaf) + queries.norms[index]) * (sign - leaves.error.relative)
    signed_distances = norms - products * load(rows.steps, leaf) * (2 * sign * queries.steps[index])
    errors = load(rows.errors, leaf) * sign
    max_lengths = maximum(errors + block.radii[index], 0.0)
    # The same test as on the estimates, but without their square root.
    candidates = (signed_distances <= max_lengths * max_lengths * sign) & leaves.live[leaf]
    if candidates:
        lengths = maximum(sqrt(maximum(signed_distances * sign, 0.0)) - errors, 0.0)
        estimates = lengths * lengths * sign
        leaf_offset = leaf & (block.estimates.shape[1] - 1)
        store(block.estimates[index], leaf_offset, estimates)
        block.minima[index, leaf_offset] = masked_min(estimates, candidates)
        block.candidate_leaf_mask[index] |= 1 << leaf_offset


@helper
def _drop_finished_queries(block: QueryBlock, n_active: int, sign: float) -> int:
    """Remove finished queries, reset the others for the next tile, and return their count."""
    n_kept = 0
    for index in block.active_indices[:n_active]:
        if block.limits[index] > FINISHED_LIMIT:
            block.radii[index] = np.sqrt(max(block.limits[index] * sign, 0.0))
            block.candidate_leaf_mask[index] = 0
            block.active_indices[n_kept] = index
            n_kept += 1
    return n_kept


@kernel
def scan_quantized_block(
    rows: QuantizedRows,
    row_offset: int,
    leaves: Leaves,
    search: SearchState,
    queries: np.ndarray,  # (n_queries,) int64, whose codes are in the block
    tiles: np.ndarray,  # (n_tiles,) int64, the first leaf of each, a multiple of the tile size
    block: QueryBlock,
) -> int:
    """Scan `tiles` for a block of queries. Each leaf stays in cache while all queries scan it.

    Return the approximate number of exact distances computed.
    """
    n_exact_distances = 0
    for index in range(len(queries)):
        block.active_indices[index] = index
        slack = (
            get_error_slack(leaves.error, block.queries.norms[index]) + block.queries.errors[index]
        )
        block.slacks[index] = slack
        block.limits[index] = get_estimate_limit(search, queries[index], leaves.error, slack)
    n_active = len(queries)
    sign = np.float32(search.sign)
    for first_leaf in tiles:
        n_active = _drop_finished_queries(block, n_active, search.sign)
        if not n_active:
            break
        for leaf in range(first_leaf, min(first_leaf + block.estimates.shape[1], len(rows.codes))):
            active = block.active_indices[:n_active]
            _compute_products(rows.codes[leaf], row_offset, block.queries, active, block.products)
            for rank in range(n_active):
                products = to_float32(load(block.products, rank))
                _store_estimates(rows, leaves, leaf, sign, products, block, active[rank])
        for index in block.active_indices[:n_active]:
            tile = Tile(
                first_leaf,
                block.candidate_leaf_mask[index],
                block.estimates[index],
                block.minima[index],
            )
            block.limits[index], count = refine_tile(
                search, queries[index], leaves, tile, block.limits[index], block.slacks[index]
            )
            n_exact_distances += count
    return n_exact_distances
