"""Choosing how to search dense rows. The choice affects only the speed, never the result."""

import timeit
from collections.abc import Callable
from typing import Literal

from downsift._kernels.distance import Dense
from downsift._kernels.simd import HAS_AVX512
from downsift._neighbors.brute import measure_seconds_per_product
from downsift._neighbors.quantized_scan import QuantizedScan, should_quantize

MIN_BLAS_COLUMNS = 48  # with fewer columns, the tree's leaf scan is as fast as a matrix product
MIN_QUERIES_TO_TIME = 2048 if HAS_AVX512 else 256  # with fewer, timing costs more than it saves
N_TIMED_QUERIES = 32


def choose_engine(
    points: Dense,
    n_rows: int,
    n_queries: int,
    *,
    get_quantized_scan: Callable[[], QuantizedScan] | None = None,
    run_tree_queries: Callable[[int], None] | None = None,
) -> Literal["tree", "blas", "quantized"]:
    """Choose among k-d tree traversal, BLAS products and the 8-bit quantized scan.

    The quantized scan replaces the tree's float leaves, so it is considered once, when the tree is
    built and `get_quantized_scan` is passed. BLAS is considered for each search, when
    `run_tree_queries` is passed; `run_tree_queries(n)` runs `n` queries on the tree.
    """
    if (
        get_quantized_scan
        and should_quantize(points, n_rows, n_queries)
        and get_quantized_scan().is_faster_than_tree(n_rows)
    ):
        return "quantized"
    width = points.values.shape[1]
    if (
        not run_tree_queries
        or points.n_numeric < max(MIN_BLAS_COLUMNS, width)
        or n_queries < MIN_QUERIES_TO_TIME
    ):
        return "tree"
    # Both the tree's pruning and the speed of BLAS vary, so the tree is timed.
    run_tree_queries(0)  # loads the kernel
    seconds = timeit.timeit(lambda: run_tree_queries(N_TIMED_QUERIES), number=1)
    return (
        "blas"
        if seconds > N_TIMED_QUERIES * n_rows * width * measure_seconds_per_product()
        else "tree"
    )
