"""The 8-bit quantized scan, which estimates all distances several times faster than float32."""

import numpy as np

from downsift._kernels.candidates import MODE_ANY, Leaves, SearchState
from downsift._kernels.distance import Dense, Points
from downsift._kernels.dot8 import INSTRUCTION, QUERY_GROUP_SIZE, CodeRange
from downsift._kernels.kdtree_build import Tree
from downsift._kernels.quantized_scan import (
    QuantizedRows,
    QueryBlock,
    quantize_rows,
    scan_quantized_block,
)
from downsift._kernels.simd import LANES
from downsift._neighbors.engine import allocate_aligned, take_row_subset
from downsift._neighbors.query import QuerySpec
from downsift._parallel import Workers

MIN_COLUMNS = 48
# Multiply-adds per search. With fewer, the probe in `is_faster_than_tree` costs more than it saves.
MIN_PRODUCTS = 3e8
LEAF_BUILD_COST = 200  # cost of building the float32 leaves, in full-scan queries
MAX_COLUMNS = 1 << 16  # with more columns, a dot product could overflow
LEAVES_PER_SHORT_TILE = 8  # for queries that can finish early
LEAVES_PER_LONG_TILE = 64  # for other queries; a longer tile needs fewer exact distances
QUERIES_PER_BLOCK = 384  # queries that share each load of a leaf
PROBE_SIZE = 12  # number of queries, and of leaves, sampled to estimate the costs
PROBE_K = 5
TREE_QUERY_OVERHEAD = 200  # fixed k-d tree overhead per query, in float32 row scans
EXACT_DISTANCE_COST = 40  # cost of one float64 distance, in float32 row scans


class QuantizedScan:
    """The leaves of a k-d tree, quantized to 8 bits."""

    def __init__(self, tree: Tree, leaves: Leaves, workers: Workers) -> None:
        assert INSTRUCTION
        self.tree = tree
        self.leaves = leaves
        self.instruction = instruction = INSTRUCTION
        self.n_words = -(-len(tree.center) // 4)
        n_leaves = len(leaves.live)
        self.n_parts = -(-len(tree.center) // LANES)
        query_offset = instruction.query_range.offset
        n_leaf_words = self.n_words + (self.n_parts if query_offset else 0)
        codes = allocate_aligned((n_leaves, n_leaf_words, LANES), np.int32)
        row_statistics = allocate_aligned((4, n_leaves * LANES), np.float32)
        self.rows = QuantizedRows(codes, np.empty((0, 0, 2), np.int16), *row_statistics)

        def fill_block(start: int, stop: int) -> None:
            slots = slice(start * LANES, stop * LANES)
            rows = leaves.rows
            quantized = self._quantize_rows(
                rows.points, rows.positions[slots], instruction.row_range
            )
            words = quantized.codes
            if query_offset:
                initial_sums = (quantized.group_sums * -query_offset).view(np.int32)[..., 0]
                words = np.hstack([words, initial_sums])
            codes[start:stop] = words.reshape(-1, LANES, n_leaf_words).transpose(0, 2, 1)
            row_statistics[:, slots] = quantized[2:]

        workers.run(fill_block, n_leaves, 1 + 2048 // self.n_words, show=False)

    def _quantize_rows(
        self, points: Points, positions: np.ndarray, code_range: CodeRange
    ) -> QuantizedRows:
        codes = np.empty((len(positions), 4 * self.n_words), np.uint8)
        group_sums = np.empty((len(positions), self.n_parts, 2), np.int16)
        out = QuantizedRows(codes, group_sums, *np.empty((4, len(positions)), np.float32))
        row = np.zeros(self.n_parts * LANES, np.float32)
        quantize_rows(self.tree, points, positions, code_range, self.leaves.error, row, out)
        return out._replace(codes=codes.view(np.int32))

    def search(
        self,
        search: SearchState,
        order: np.ndarray,
        query_leaves: np.ndarray,
        window: int | None,
        workers: Workers,
    ) -> int:
        """Update `search`, and return the approximate number of exact distances computed.

        `order` holds the query indices, sorted by `query_leaves`. If `window` is not None, the
        search is approximate and scans only about `window` leaves.
        """
        exact_distance_counts = []
        tile_size = (
            LEAVES_PER_SHORT_TILE if window or search.mode == MODE_ANY else LEAVES_PER_LONG_TILE
        )
        tiles = np.arange(-(-len(self.leaves.live) // tile_size))
        n_scanned = None if window is None else 1 + window // tile_size
        block_size = min(QUERIES_PER_BLOCK, -(-len(order) // workers.threads))

        def scan_blocks(start: int, stop: int) -> None:
            buffers = _allocate_block_buffers(block_size, tile_size)
            for first in range(start, stop, block_size):
                queries = order[first : min(first + block_size, stop)]
                query_tile = query_leaves[first + len(queries) // 2] // tile_size
                first_leaves = np.argsort(tiles ^ query_tile)[:n_scanned] * tile_size
                positions = search.queries.positions[queries]
                quantized = self._quantize_rows(
                    search.queries.points, positions, self.instruction.query_range
                )
                block = QueryBlock(quantized, *buffers)
                exact_distance_counts.append(
                    scan_quantized_block(
                        self.rows,
                        self.instruction.row_range.offset,
                        self.leaves,
                        search,
                        queries,
                        first_leaves,
                        block,
                    )
                )

        workers.run(scan_blocks, len(order), block_size)
        return sum(exact_distance_counts)

    def is_faster_than_tree(self, n_rows: int) -> bool:
        """Return False if the tree prunes well or 8 bits are too coarse (one dominant column)."""
        slots = np.arange(0, n_rows, n_rows // PROBE_SIZE + 1)
        probe = QuerySpec(PROBE_K).start_search(take_row_subset(self.leaves.rows, slots), None)
        n_exact_distances = self.search(
            probe, np.arange(len(slots)), slots // LANES, None, Workers()
        )
        false_positive_count = n_exact_distances / len(slots) - PROBE_K - 1
        n_slots = len(self.leaves.rows.ids)
        cost = n_slots / self.instruction.speed + EXACT_DISTANCE_COST * false_positive_count
        unpruned_fraction = _estimate_unpruned_fraction(
            self.leaves, probe.queries.positions, probe.distances[:, -1]
        )
        return cost < unpruned_fraction * n_slots + TREE_QUERY_OVERHEAD


def _allocate_block_buffers(n_queries: int, tile_size: int) -> tuple[np.ndarray, ...]:
    """Allocate all fields of a `QueryBlock` except the first."""
    return (
        np.zeros(n_queries + QUERY_GROUP_SIZE, np.int64),
        np.empty(n_queries),
        np.empty(n_queries),
        np.empty(n_queries, np.float32),
        np.empty(n_queries, np.int64),
        np.zeros((n_queries, LANES), np.float32),
        np.empty((n_queries, tile_size, LANES), np.float32),
        allocate_aligned((n_queries + QUERY_GROUP_SIZE, LANES), np.int32),
    )


def _estimate_unpruned_fraction(leaves: Leaves, queries: np.ndarray, radii: np.ndarray) -> float:
    """Return the fraction of sampled leaf boxes within the squared `radii` of `queries`."""
    points = leaves.rows.points
    assert isinstance(points, Dense)
    positions = leaves.rows.positions.reshape(-1, LANES)
    rows = points.values[positions[:: len(positions) // PROBE_SIZE + 1]]
    centers = points.values[queries, None].astype(np.float64)
    gaps = (centers - centers.clip(rows.min(axis=1), rows.max(axis=1))) * points.weights
    return float(np.mean(np.einsum("qlc,qlc->ql", gaps, gaps) <= radii[:, None]))


def should_quantize(points: Dense, n_rows: int, n_queries: int) -> bool:
    """Return whether quantization is supported and the search is large enough to probe it."""
    width = points.values.shape[1]
    if not INSTRUCTION or not MIN_COLUMNS <= width == points.n_numeric <= MAX_COLUMNS:
        return False
    return n_rows * width * (n_queries + LEAF_BUILD_COST) >= MIN_PRODUCTS
