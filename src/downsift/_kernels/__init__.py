"""All Numba code, as small functions over named tuples of arrays.

A search has three stages:

1. `kdtree_search`, `quantized_scan`, `brute` or `sparse_search` estimates the distances from a
   query to 64 rows at once, using `simd`.
2. `candidates` discards the rows that the error bound excludes.
3. `distance` computes the remaining distances in float64. Results contain only these values.

Kernels do not allocate, and they release the GIL; callers manage the memory and the threads.
"""
