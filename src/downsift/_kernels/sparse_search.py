"""Dot products of sparse rows, through an inverted index."""

from typing import NamedTuple

import numpy as np

from downsift._kernels.brute import scan_products
from downsift._kernels.candidates import Leaves, SearchState
from downsift._kernels.distance import Sparse
from downsift._kernels.jit import helper, kernel
from downsift._kernels.simd import LANES, broadcast, load, store


class HybridRows(NamedTuple):
    """Rows split into common columns, stored dense, and rare columns, stored sparse."""

    common: np.ndarray  # (n_rows, n_common) float64; in an index (n_leaves, n_common, 64)
    rare: Sparse  # CSR; in an index, transposed to one posting list per column
    norms: np.ndarray  # (n_rows,) float64, squared


@helper
def _multiply_common_columns(query: np.ndarray, leaves: np.ndarray, products: np.ndarray) -> None:
    for leaf in range(len(leaves)):
        total = broadcast(0.0)
        for column in range(len(query)):
            total = total + load(leaves, leaf * len(query) + column) * query[column]
        store(products, leaf, total)


@helper
def _add_rare_products(
    queries: Sparse,
    index: int,
    postings: Sparse,
    cursors: np.ndarray,
    first_slot: int,
    out: np.ndarray,
) -> None:
    """Add one query's dot products over the rare columns to `out`.

    Tiles are scanned in order, so each entry's cursor resumes where the previous tile ended.
    """
    end_slot = first_slot + len(out)
    for entry in range(queries.starts[index], queries.starts[index + 1]):
        value = queries.values[entry]
        cursor = np.uint64(cursors[entry])
        end = np.uint64(postings.starts[queries.columns[entry] + 1])
        while cursor < end and postings.columns[cursor] < end_slot:
            out[np.uint64(postings.columns[cursor] - first_slot)] += value * postings.values[cursor]
            cursor += np.uint64(1)
        cursors[entry] = cursor


@kernel
def search_sparse(
    rows: HybridRows,
    leaves: Leaves,
    n_leaves: int,  # number of leading leaves to scan
    search: SearchState,
    queries: np.ndarray,  # (n_queries,) int64
    query_rows: HybridRows,  # the rows of `queries`
    cursors: np.ndarray,  # (n_query_entries,) int64, the start of each entry's posting list
    is_active: np.ndarray,  # (n_queries,) bool, all True
    scratch: np.ndarray,  # (rows in a tile,) float64
    minima: np.ndarray,  # (64,) float64, scratch
) -> None:
    leaves_per_tile = len(scratch) // LANES
    for first_leaf in range(0, n_leaves, leaves_per_tile):
        tile = rows.common[first_leaf : min(first_leaf + leaves_per_tile, n_leaves)]
        products = scratch[: LANES * len(tile)]
        for index in range(len(queries)):
            if is_active[index]:
                _multiply_common_columns(query_rows.common[index], tile, products)
                _add_rare_products(
                    query_rows.rare, index, rows.rare, cursors, first_leaf * LANES, products
                )
                norm = query_rows.norms[index]
                is_active[index] = scan_products(
                    leaves, rows.norms, first_leaf, search, queries[index], norm, products, minima
                )
