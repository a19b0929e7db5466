"""The engine for sparse rows: dot products through an inverted index, in float64."""

import numpy as np
from scipy import sparse

from downsift._kernels.candidates import RowSet, SearchState
from downsift._kernels.simd import LANES
from downsift._kernels.sparse_search import HybridRows, search_sparse
from downsift._neighbors.engine import Engine, allocate_aligned, make_error_bound, pad_last_leaf
from downsift._neighbors.points import make_sparse_points, to_matrix
from downsift._parallel import Workers

MIN_COMMON_COLUMN_DENSITY = 0.3  # denser columns are faster to multiply in dense format
LEAVES_PER_TILE = 32  # leaves whose products with one query stay in cache
QUERIES_PER_BLOCK = 768  # enough queries to amortize the setup of a block


class InvertedIndex(Engine):
    def __init__(self, rows: RowSet) -> None:
        matrix = to_matrix(rows.points)[pad_last_leaf(rows.positions)]
        densities = np.bincount(matrix.indices, minlength=matrix.shape[1]) / matrix.shape[0]
        self.is_common = densities > MIN_COMMON_COLUMN_DENSITY
        self.common = np.flatnonzero(self.is_common)
        # Centering the common columns keeps a large offset, such as a timestamp, out of the norms.
        sample = matrix[:: matrix.shape[0] // 32 + 1][:, self.common].toarray()
        self.center = np.sort(sample, axis=0)[len(sample) // 2]
        dense, rare, norms = self._split_columns(matrix)
        by_leaf = allocate_aligned((len(dense) // LANES, len(self.common), LANES), np.float64)
        by_leaf[:] = dense.reshape(len(by_leaf), LANES, -1).transpose(0, 2, 1)
        self.rows = HybridRows(by_leaf, make_sparse_points(rare.T.tocsr()), norms)
        super().__init__(
            rows, np.arange(len(rows.ids)), make_error_bound(np.float64, matrix.shape[1], 1.0)
        )

    def _split_columns(
        self, matrix: sparse.csr_array
    ) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
        """Return the centered common columns, the rare columns and the squared norms.

        `matrix` is modified in place to hold the rare columns.
        """
        dense = matrix[:, self.common].toarray("C")
        dense -= self.center
        matrix.data[self.is_common[matrix.indices]] = 0
        matrix.eliminate_zeros()
        squares = sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
        return dense, matrix, np.einsum("ij,ij->i", dense, dense) + squares.sum(axis=1)

    def update_neighbors(
        self, search: SearchState, queries: np.ndarray, approximate: bool, workers: Workers
    ) -> None:
        source = to_matrix(search.queries.points)
        n_leaves = len(self.leaves.live)
        if approximate:
            n_leaves = min(n_leaves, 1 + search.ids.shape[1] // 2)

        def search_block(start: int, stop: int) -> None:
            block = queries[start:stop]
            dense, rare, norms = self._split_columns(source[search.queries.positions[block]])
            query_rows = HybridRows(dense, make_sparse_points(rare), norms)
            cursors = self.rows.rare.starts[rare.indices]
            buffers = (
                np.ones(len(block), bool),
                allocate_aligned((LEAVES_PER_TILE * LANES,), np.float64),
                np.zeros(LANES),
            )
            search_sparse(
                self.rows, self.leaves, n_leaves, search, block, query_rows, cursors, *buffers
            )

        workers.run(
            search_block,
            len(queries),
            min(QUERIES_PER_BLOCK, 1 + QUERIES_PER_BLOCK * 256 // n_leaves),
        )
