"""Brute force: estimating every distance from dot products, one tile of leaves at a time."""

import functools
import timeit

import numpy as np

from downsift._kernels.brute import scan_block, transform_rows
from downsift._kernels.candidates import Leaves, SearchState
from downsift._kernels.kdtree_build import Tree
from downsift._kernels.simd import LANES
from downsift._parallel import Workers, limit_blas_to_one_thread

LEAVES_PER_TILE = 16  # leaves per matrix product, so that the result stays in cache
QUERIES_PER_BLOCK = 384  # queries per matrix product


@functools.cache
def measure_seconds_per_product() -> float:
    """Return the seconds per multiply-add in one `BruteForce` thread: 1.5 times the BLAS time."""
    square = np.ones((256, 256), np.float32)
    with limit_blas_to_one_thread():
        return 1.5 * min(timeit.repeat(lambda: square @ square, number=1, repeat=3)) / 256**3


class BruteForce:
    """BLAS products with the leaves of a k-d tree, for data that the tree cannot prune."""

    def __init__(self, tree: Tree, leaves: Leaves) -> None:
        self.tree = tree
        self.leaves = leaves
        self.norms = np.einsum("ijk,ijk->ik", tree.coordinates, tree.coordinates)

    def search(
        self, search: SearchState, order: np.ndarray, query_leaves: np.ndarray, workers: Workers
    ) -> None:
        """Update `search`. `order` holds the query indices, sorted by `query_leaves`."""

        def scan_blocks(start: int, stop: int) -> None:
            for first in range(start, stop, QUERIES_PER_BLOCK):
                queries = order[first : min(first + QUERIES_PER_BLOCK, stop)]
                self._scan_tiles(search, queries, query_leaves[first + len(queries) // 2], workers)

        with limit_blas_to_one_thread():
            workers.run(
                scan_blocks, len(order), min(QUERIES_PER_BLOCK, -(-len(order) // workers.threads))
            )

    def _scan_tiles(
        self, search: SearchState, queries: np.ndarray, query_leaf: int, workers: Workers
    ) -> None:
        """Scan all tiles for `queries`, dropping each query when it is finished."""
        coordinates = self.tree.coordinates
        width = coordinates.shape[1]
        block = np.empty((len(queries), width), coordinates.dtype)
        transform_rows(self.tree, search.queries.points, search.queries.positions[queries], block)
        norms = np.einsum("ij,ij->i", block, block)
        minima = np.zeros(LANES, block.dtype)
        for first in LEAVES_PER_TILE * np.argsort(
            np.arange(-(-len(coordinates) // LEAVES_PER_TILE)) ^ query_leaf // LEAVES_PER_TILE
        ):
            if workers.stopped or not len(queries):
                return
            products = block @ coordinates[first : first + LEAVES_PER_TILE].transpose(
                1, 0, 2
            ).reshape(width, -1)
            is_active = np.empty(len(queries), bool)
            scan_block(
                self.leaves, self.norms, first, search, queries, norms, products, minima, is_active
            )
            if not is_active.all():
                queries = queries[is_active]
                norms = norms[is_active]
                block = block[is_active]
