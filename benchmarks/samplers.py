"""Time `fit_resample` against imbalanced-learn, measure peak memory, and check the selected rows.

python benchmarks/samplers.py [main | small | tables | shapes | containers | over | categories]

scikit-learn-intelex has no build for Python 3.15. To time it, install it with imbalanced-learn,
pandas and psutil in a Python 3.14 environment, and set INTELEX_PYTHON to that interpreter.
"""

import argparse
import contextlib
import json
import operator
import os
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from harness import (
    format_ratio,
    measure_call,
    measure_in_interpreter,
    print_environment,
    print_table,
)

INTELEX_PYTHON = os.environ.get("INTELEX_PYTHON")
METHODS = {
    "tomek": ("TomekLinks", {}),
    "enn": ("EditedNearestNeighbours", {}),
    "renn": ("RepeatedEditedNearestNeighbours", {}),
    "allknn": ("AllKNN", {}),
    "ncr": ("NeighbourhoodCleaningRule", {}),
    "oss": ("OneSidedSelection", {}),
    "cnn": ("CondensedNearestNeighbour", {}),
    "nearmiss-1": ("NearMiss", {"version": 1}),
    "nearmiss-2": ("NearMiss", {"version": 2}),
    "nearmiss-3": ("NearMiss", {"version": 3}),
    "centroids": ("ClusterCentroids", {}),
    "smote-tomek": ("SMOTETomek", {}),
    "smote-enn": ("SMOTEENN", {}),
    "random": ("RandomUnderSampler", {}),
    "hardness": ("InstanceHardnessThreshold", {}),
}
OVER_SAMPLERS = {
    "smote": ("SMOTE", {}),
    "random-over": ("RandomOverSampler", {}),
    "adasyn": ("ADASYN", {}),
    "borderline-1": ("BorderlineSMOTE", {}),
    "borderline-2": ("BorderlineSMOTE", {"kind": "borderline-2"}),
    "kmeans-smote": ("KMeansSMOTE", {"cluster_balance_threshold": 0.005}),
    "svm-smote": ("SVMSMOTE", {}),
    "smote-nc": ("SMOTENC", {"categorical_features": [0, 1]}),
    "smote-n": ("SMOTEN", {}),
}
METHOD_SUBSET = [
    "tomek",
    "enn",
    "ncr",
    "nearmiss-1",
    "nearmiss-2",
    "nearmiss-3",
    "smote-enn",
    "random",
]
SUITES = {
    "main": METHODS,
    "small": METHODS,
    "tables": METHOD_SUBSET[:4],
    "shapes": METHOD_SUBSET,
    "containers": METHOD_SUBSET,
}
SUITES |= {"over": list(OVER_SAMPLERS)[:6], "categories": list(OVER_SAMPLERS)[6:]}


def make_sampler(library, method, workload):
    if library == "intelex":
        from sklearnex import patch_sklearn

        patch_sklearn(verbose=False)
    from sklearn.ensemble import RandomForestClassifier

    name, parameters = (METHODS | OVER_SAMPLERS)[method]
    if library == "downsift":
        import downsift

        sampler = getattr(downsift, name)(**parameters)
    else:
        from imblearn import combine, over_sampling, under_sampling

        sampler = (vars(combine) | vars(over_sampling) | vars(under_sampling))[name](**parameters)
    settings = {"random_state": 0, "n_jobs": 1 if workload == "one thread" else -1}
    if library.endswith("default n_jobs"):
        settings["n_jobs"] = None
    if method == "hardness":  # the default forest would take minutes in both libraries
        settings["estimator"] = RandomForestClassifier(4, max_depth=8, n_jobs=-1)
    if workload.startswith("k = "):
        settings["n_neighbors"] = int(workload[4:])
    return sampler.set_params(**{k: v for k, v in settings.items() if k in sampler.get_params()})


def make_peer_preprocessor():
    """Return the preprocessor that gives imbalanced-learn the same distances on a raw table."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numeric_pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    select_numeric = make_column_selector(dtype_include="number")
    return make_column_transformer((numeric_pipeline, select_numeric), remainder=OneHotEncoder())


def prepare_sampler(library, method, suite, workload, data):
    from threadpoolctl import threadpool_limits

    warnings.simplefilter("ignore")
    X, y = pickle.loads(data)
    sampler = make_sampler(library, method, workload)
    if workload == "one thread":
        threadpool_limits(1)

    def run_sampler(X=X, y=y):
        if library != "downsift" and suite == "tables":
            X, y = make_peer_preprocessor().fit_transform(X), np.unique(y, return_inverse=True)[1]
        if library != "downsift" and workload in ("polars", "Arrow"):
            X, y = X.to_pandas(), y.to_pandas()
        return sampler.fit_resample(X, y)

    # Warm-up: load the kernels and start the thread pools on a few rows of each class.
    if library == "intelex":  # its interpreter cannot import downsift, and X is a matrix
        take_rows = operator.getitem
    else:
        from downsift._data.rows import take_rows

    labels = np.asarray(y)
    warmup_rows = np.concatenate(
        [np.flatnonzero(labels == label)[:60] for label in np.unique(labels)]
    )
    warmup_rows = np.append(
        warmup_rows, np.arange(min(1200, len(labels)) if library == "downsift" else 0)
    )
    with contextlib.suppress(RuntimeError, ValueError):  # A peer may reject so few rows.
        run_sampler(take_rows(X, warmup_rows), take_rows(y, warmup_rows))
    return run_sampler, lambda output: (
        getattr(sampler, "sample_indices_", None),
        output if method == "centroids" else None,
        np.unique(output[1], return_counts=True)[1],
    )


def measure_peer(peer, arguments, timeout):
    if peer == "intelex":
        function_name = "samplers:prepare_sampler"
        return measure_in_interpreter(INTELEX_PYTHON, function_name, (peer, *arguments), timeout)
    return measure_call(prepare_sampler, peer, *arguments, timeout=timeout)


def run_case(method, suite, workload, X, y, data, peers, timeout):
    from row_checks import check_rows

    arguments = method, suite, workload, data
    downsift_timing = measure_call(prepare_sampler, "downsift", *arguments)
    # Inertia can be compared only if the peer finishes.
    timeouts = [600 if (method, peer) == ("centroids", "imblearn") else timeout for peer in peers]
    peer_timings = [
        measure_peer(peer, arguments, peer_timeout)
        for peer, peer_timeout in zip(peers, timeouts, strict=True)
    ]
    sampler = make_sampler("downsift", method, workload)
    status, passed = check_rows(
        method, sampler, X, y, downsift_timing.result, peer_timings[0].result
    )
    case = {
        "method": method,
        "workload": workload,
        "seconds": downsift_timing.seconds,
        "rows": status,
        "passed": passed,
    }
    case |= {"extra_mb": downsift_timing.extra_bytes / 1e6, "allowed_mb": 3 * len(data) / 1e6 + 200}
    case["peers"] = [
        (timing.seconds, timing.exceeded_limit, timing.extra_bytes / 1e6) for timing in peer_timings
    ]
    print(case, file=sys.stderr, flush=True)
    return case


def print_report(cases, suite):
    def format_cell(case):
        seconds, exceeded_limit, _ = case["peers"][0]
        ratio = format_ratio(seconds / case["seconds"], exceeded_limit)
        return f"{ratio} ({case['seconds'] * 1000:,.1f} ms)"

    workloads = list(dict.fromkeys(case["workload"] for case in cases))
    by_method = {}
    for case in cases:
        by_method.setdefault(case["method"], []).append(case)
    if suite == "shapes":
        table_rows = [
            [name, *(format_cell(case) for case in cases if case["workload"] == name)]
            for name in workloads
        ]
        print_table(["Shape", *by_method], table_rows)
    else:
        print_table(
            ["Method", *workloads],
            [[name, *map(format_cell, method_cases)] for name, method_cases in by_method.items()],
        )
    table_rows = []
    for name, method_cases in by_method.items():
        ratios = [case["peers"][0][0] / case["seconds"] for case in method_cases]
        # A peer that ran out of memory has no time to compare.
        min_ratio, min_ratio_workload = min(
            (seconds / case["seconds"], case["workload"])
            for case in method_cases
            for seconds, exceeded_limit, _ in case["peers"]
            if exceeded_limit != "memory" or len(case["peers"]) == 1
        )
        peak_memory_case = max(method_cases, key=lambda case: case["extra_mb"] / case["allowed_mb"])
        table_rows.append(
            [
                name,
                format_ratio(
                    np.exp(np.log(ratios).mean()), any(case["peers"][0][1] for case in method_cases)
                ),
                f"{format_ratio(min_ratio)} ({min_ratio_workload})",
                f"{peak_memory_case['extra_mb']:.0f} of {peak_memory_case['allowed_mb']:.0f}",
                "; ".join(dict.fromkeys(case["rows"] for case in method_cases)),
            ]
        )
    print_table(
        ["Method", "Geometric mean", "Least, against the faster peer", "Peak MB", "Rows"],
        table_rows,
    )


def main():
    import workloads

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", default="main", choices=SUITES)
    parser.add_argument("--methods", nargs="+", choices=METHODS | OVER_SAMPLERS)
    parser.add_argument("--workloads", nargs="+")
    parser.add_argument("--cap", type=float, default=15, help="timeout for each peer, in seconds")
    parser.add_argument("--json", type=Path, help="also write the measurements to this JSON file")
    options = parser.parse_args()
    peers = [
        "imblearn",
        *(["intelex"] if options.suite == "main" and INTELEX_PYTHON else []),
    ]
    if options.suite == "small":  # Threading overhead slows the peer on small inputs.
        peers.append("imblearn, default n_jobs")
    cases = []
    for workload, load_data in getattr(workloads, options.suite.upper()).items():
        if workload in (options.workloads or [workload]):
            X, y = load_data()
            data = pickle.dumps((X, y))
            for method in options.methods or SUITES[options.suite]:
                cases.append(
                    run_case(method, options.suite, workload, X, y, data, peers, options.cap)
                )
    print_environment()
    print_report(cases, options.suite)
    if options.json:
        options.json.write_text(json.dumps(cases))
    if failed := [(case["method"], case["workload"]) for case in cases if not case["passed"]]:
        sys.exit(f"Row check failed for (method, workload): {failed}")


if __name__ == "__main__":
    main()
