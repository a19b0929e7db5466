"""Benchmark embeddings and text against the fastest of imbalanced-learn, intelex and faiss.

python benchmarks/wide.py [embeddings] [text] [--avx2] [--methods NAME ...]

faiss runs only the method's neighbor search or k-means, with a flat index and with Panorama.
A peer times out once it is slower than
another. `--avx2` restricts downsift's kernels, the peers' BLAS and faiss to AVX2 instructions.
"""

import argparse
import os
import pickle
import sys

import numpy as np
import samplers
import workloads
from harness import format_ratio, measure_call, print_environment, print_table

METHODS = {
    "embeddings": ["tomek", "enn", "nearmiss-1", "nearmiss-3", "smote-enn", "centroids"],
    "text": ["tomek", "enn", "ncr", "oss", "nearmiss-1", "nearmiss-2", "nearmiss-3", "smote"],
}
AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
PEER_TIMEOUT_SECONDS = 120
PANORAMA_LEVELS = 8
PANORAMA_BATCH_ROWS = 1024


def prepare_faiss(method, data, uses_panorama):
    import faiss

    from downsift import SMOTE

    X, y = pickle.loads(data)
    X_minority, X_majority = X[y == 1], X[y == 0]
    if method == "smote-enn":
        X = SMOTE(random_state=0).fit_resample(X, y)[0]

    def search_neighbors(queries, rows, k):
        width = X.shape[1]
        index = faiss.IndexFlatL2(width)
        if uses_panorama:
            panorama = faiss.IndexFlatL2Panorama(width, PANORAMA_LEVELS, PANORAMA_BATCH_ROWS)
            index = faiss.IndexPreTransform(faiss.PCAMatrix(width, width), panorama)
            index.train(rows)
        index.add(rows)
        return index.search(queries, k)[1]

    def fit_k_means():
        model = faiss.Kmeans(X.shape[1], len(X_minority), min_points_per_centroid=1)
        model.train(X_majority)
        return model.centroids

    calls = {
        "tomek": lambda: search_neighbors(X, X, 2),
        "enn": lambda: search_neighbors(X_majority, X, 4),
        "nearmiss-1": lambda: search_neighbors(X_majority, X_minority, 3),
        "nearmiss-3": lambda: search_neighbors(
            X_majority[np.unique(search_neighbors(X_minority, X_majority, 3))], X_minority, 3
        ),
        "smote-enn": lambda: (
            search_neighbors(X_minority, X_minority, 6),
            search_neighbors(X, X, 4),
        ),
        "centroids": fit_k_means,
    }
    return calls[
        method
    ], lambda output: (None, (output, np.zeros(len(output)))) if method == "centroids" else None


def run_case(method, suite, workload, X, y):
    from row_checks import check_rows

    data = pickle.dumps((X, y))
    arguments = method, suite, workload, data
    downsift_timing = measure_call(samplers.prepare_sampler, "downsift", *arguments)
    peers = {}
    if suite == "embeddings":
        peers["faiss"] = flat = measure_call(prepare_faiss, method, data, False)
        if method != "centroids" and np.bincount(y).min() >= X.shape[1]:  # PCA needs that many rows
            peers["panorama"] = measure_call(
                prepare_faiss, method, data, True, timeout=flat.seconds
            )
    for peer in ["imblearn", *(["intelex"] if samplers.INTELEX_PYTHON else [])]:
        timeout = min([PEER_TIMEOUT_SECONDS, *(timing.seconds for timing in peers.values())])
        peers[peer] = samplers.measure_peer(peer, arguments, timeout)
    fastest_peer = min(
        peers, key=lambda peer: (bool(peers[peer].exceeded_limit), peers[peer].seconds)
    )
    sampler = samplers.make_sampler("downsift", method, workload)
    status, passed = check_rows(
        method, sampler, X, y, downsift_timing.result, peers[fastest_peer].result
    )
    if not passed:
        sys.exit(f"Row check failed for {method} on {workload}: {status}")
    ratio = format_ratio(
        peers[fastest_peer].seconds / downsift_timing.seconds, peers[fastest_peer].exceeded_limit
    )
    print(
        workload,
        method,
        ratio,
        fastest_peer,
        downsift_timing.seconds,
        status,
        file=sys.stderr,
        flush=True,
    )
    return f"{ratio} {fastest_peer} ({downsift_timing.seconds:.2f} s)"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=METHODS)
    parser.add_argument("--avx2", action="store_true")
    parser.add_argument("--methods", nargs="+", choices=samplers.METHODS | samplers.OVER_SAMPLERS)
    options = parser.parse_args()
    if options.avx2:
        os.environ |= AVX2_ENVIRONMENT
    print_environment()
    for suite in options.suites or METHODS:
        methods = options.methods or METHODS[suite]
        table_rows = []
        for workload, load_data in getattr(workloads, suite.upper()).items():
            X, y = load_data()
            table_rows.append(
                [workload, *(run_case(method, suite, workload, X, y) for method in methods)]
            )
        print_table(["Workload", *methods], table_rows)
