"""Compare matched pairs and run time with R's MatchIt, then time worst-case inputs.

python benchmarks/matching.py

Requires `Rscript` on PATH, with MatchIt (`r-matchit` on conda-forge).
"""

import subprocess
import tempfile
import timeit
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import workloads
from harness import format_ratio, print_environment, print_table
from scipy.special import expit

from downsift import MatchedControlSampler

MATCHIT_SCRIPT = """
suppressMessages(library(MatchIt))
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1])
formula <- reformulate(setdiff(names(table), c("case", "stratum")), "case")
run <- function() matchit(formula, table, distance = arguments[2], link = "linear.logit",
  exact = ~stratum, ratio = as.integer(arguments[3]), m.order = "closest")
seconds <- system.time(result <- run())[["elapsed"]]
if (seconds < 5) seconds <- min(seconds, replicate(2, system.time(run())[["elapsed"]]))
write.csv(result$match.matrix, arguments[4])
details <- data.frame(weight = result$weights)
details$logit <- result$distance
write.csv(details, paste0(arguments[4], ".details"))
cat(seconds)
"""
MATCHIT_DISTANCES = {
    "euclidean": "scaled_euclidean",
    "mahalanobis": "mahalanobis",
    "propensity": "glm",
}


def run_matchit(X, y, distance, n_controls):
    with tempfile.TemporaryDirectory() as directory:
        script, source, output = (
            Path(directory, file_name) for file_name in ("run.R", "in.csv", "out.csv")
        )
        script.write_text(MATCHIT_SCRIPT)
        X.assign(case=np.asarray(y, int)).to_csv(source, index=False)
        command = ["Rscript", script, source, MATCHIT_DISTANCES[distance], str(n_controls), output]
        seconds = float(subprocess.run(command, capture_output=True, check=True).stdout)
        pairs = pd.read_csv(output, index_col=0).stack().dropna()
        details = pd.read_csv(f"{output}.details")
    return seconds, {(case - 1, int(control) - 1) for (case, _), control in pairs.items()}, details


def scale_like_matchit(X, y):
    """Scale `X` by the pooled within-group standard deviation, as MatchIt does.

    downsift uses the standard deviation of all rows.
    """
    deviations = (X - X.groupby(y).transform("mean")).std()
    return (X / deviations).assign(stratum=X["stratum"])


def run_downsift(X, y, distance, n_controls, **options):
    sampler = MatchedControlSampler(
        n_controls, exact="stratum", ignore="stratum", distance=distance, **options
    )
    seconds = min(timeit.repeat(lambda: sampler.fit_resample(X, y), number=1, repeat=3))
    return seconds, set(map(tuple, sampler.matches_.tolist())), sampler


def compute_max_difference(sampler, details):
    """Return the largest difference from MatchIt's weights and, if it has them, its scores."""
    rows = sampler.sample_indices_
    differences = [np.bincount(rows, sampler.weights_, len(details)) - details["weight"]]
    if "logit" in details:
        logits = details["logit"].to_numpy()
        cases = np.unique(sampler.matches_[:, 0])[sampler.matched_set_]
        differences += [
            sampler.propensity_scores_ - expit(logits),
            sampler.distances_ - abs(logits[rows] - logits[cases]),
        ]
    return max(np.nanmax(abs(difference)) for difference in differences)


def load_proteins():
    X, y = workloads.load_casp()
    X = X.iloc[:8000, :5].drop_duplicates()
    return X.assign(stratum=X.index % 2).reset_index(drop=True), y[X.index].to_numpy()


def make_synthetic_data(row_count=200_000, stratum_count=2, intercept=-4.2):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))
    y = rng.logistic(size=row_count) < intercept + X @ [0.7, 0.5, 0.3, 0]
    return X.assign(stratum=rng.integers(stratum_count, size=row_count)), y.to_numpy()


def benchmark_against_matchit():
    table_rows = []
    cases = [("casp", load_proteins(), name, k) for name in MATCHIT_DISTANCES for k in (1, 4, 30)]
    cases += [
        ("200,000 × 4", make_synthetic_data(), name, 4) for name in ("euclidean", "propensity")
    ]
    for title, data, distance, n_controls in cases:
        (seconds, pairs, sampler), (peer_seconds, peer_pairs, details) = (
            run(*data, distance, n_controls) for run in (run_downsift, run_matchit)
        )
        agreement = f"{len(pairs & peer_pairs):,} of {len(peer_pairs):,}"
        if pairs == peer_pairs:
            agreement += f"; details within {compute_max_difference(sampler, details):.0e}"
        if distance == "euclidean":
            rescaled = run_downsift(
                scale_like_matchit(*data), data[1], distance, n_controls, scale=False
            )[1]
            agreement += f"; {len(rescaled & peer_pairs):,} on their scale"
        table_rows.append(
            [
                title,
                distance,
                n_controls,
                agreement,
                f"{seconds:.2f} s",
                format_ratio(peer_seconds / seconds),
            ]
        )
    print_table(["Data", "Distance", "Controls", "Same pairs", "Time", "Ratio"], table_rows)


def benchmark_worst_cases():
    X, y = make_synthetic_data()
    years = pd.DataFrame({"age": (60 + 12 * X["a"]).round(), "stratum": X["stratum"]})
    cases = {
        "Age in whole years, and sex": (years, y, "euclidean", {"caliper": {"age": 2}}),
        "5,000 exact strata": (*make_synthetic_data(stratum_count=5000), "euclidean", {}),
        "A tight caliper": (X, y, "euclidean", {"caliper": {"a": 0.001}}),
        "Controls run short: 25% are cases": (
            *make_synthetic_data(intercept=-1.25),
            "euclidean",
            {},
        ),
        "The same, by propensity": (*make_synthetic_data(intercept=-1.25), "propensity", {}),
    }
    table_rows = [
        [title, f"{run_downsift(X, y, distance, 4, **options)[0]:.2f} s"]
        for title, (X, y, distance, options) in cases.items()
    ]
    print_table(["200,000 rows, four controls", "Time"], table_rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_environment()
    benchmark_against_matchit()
    benchmark_worst_cases()
