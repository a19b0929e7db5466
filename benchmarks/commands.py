"""Benchmark process startup, and the CLI against a pandas and imbalanced-learn script.

python benchmarks/commands.py [start-up] [files] [large]
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import workloads
from harness import format_ratio, print_environment, print_table, run_process
from pyarrow import csv
from scale import make_partition

DOWNSIFT_COMMAND = [sys.executable, "-m", "downsift"]
ENN_SCRIPT = (
    "import numpy as np; from {} import EditedNearestNeighbours as E;"
    "X = np.random.rand(1000, 10); E().fit_resample(X, X[:, 0] > 0.8)"
)
IMBLEARN_SCRIPT = """
import sys, pandas as pd
from imblearn import under_sampling
from sklearn.preprocessing import scale
source, name, output = sys.argv[1:]
table = pd.read_csv(source) if source.endswith("csv") else pd.read_parquet(source)
sampler = getattr(under_sampling, name)(**({} if name.startswith("Random") else {"n_jobs": -1}))
sampler.fit_resample(scale(table.drop(columns="label")), table["label"])
kept = table.iloc[sampler.sample_indices_]
kept.to_csv(output, index=False) if output.endswith("csv") else kept.to_parquet(output)
"""
DUCKDB_SCRIPT = """
import sys, duckdb
source, output = sys.argv[1:]
table = f"read_csv('{source}')"
[(minority_count,)] = duckdb.sql(f"select count(*) from {table} where label = 1").fetchall()
sample_query = f"select * from (from {table} where label = 0) using sample {minority_count} rows"
duckdb.sql(f"copy (from {table} where label = 1 union all ({sample_query})) to '{output}'")
"""
METHODS = {
    "tomek": "TomekLinks",
    "enn": "EditedNearestNeighbours",
    "nearmiss-1": "NearMiss",
    "random": "RandomUnderSampler",
}


def measure_fastest_run(command, **options):
    runs = [run_process(command, **options)]
    while len(runs) < 7 and sum(run.seconds for run in runs) < 4:
        runs.append(run_process(command, **options))
    return min(runs, key=lambda run: run.seconds)


def benchmark_startup(directory):
    downsift_command, peer_command = (
        [sys.executable, "-c", ENN_SCRIPT.format(name)]
        for name in ("downsift", "imblearn.under_sampling")
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    cold_seconds = run_process(downsift_command, env=environment).seconds
    timing_pairs = [
        [
            run_process(command, env=environment).seconds
            for command in (downsift_command, peer_command)
        ]
        for _ in range(7)
    ]
    warm_seconds, peer_seconds = np.min(timing_pairs, axis=0)
    table_rows = [
        [
            "`downsift --help`",
            f"{measure_fastest_run([*DOWNSIFT_COMMAND, '--help']).seconds:.2f} s",
        ],
        ["The first call ever, with compiling", f"{cold_seconds:.1f} s"],
        [
            "A new process that cleans 1,000 rows",
            f"{warm_seconds:.2f} s, which is {warm_seconds / peer_seconds:.2f}× the peer's",
        ],
    ]
    print_table(["Start-up", "Time"], table_rows)


def benchmark_files(directory):
    table_rows = []
    for workload in ("flights", "fraud"):
        X, y = workloads.MAIN[workload]()
        table = pd.DataFrame(X).add_prefix("x").assign(label=y)
        table.to_csv(directory / "in.csv", index=False)
        table.to_parquet(directory / "in.parquet")
        for suffix in ("csv", "parquet"):
            source, output, cells = directory / f"in.{suffix}", directory / f"out.{suffix}", []
            for method, name in METHODS.items():
                timing = measure_fastest_run(
                    [
                        *DOWNSIFT_COMMAND,
                        "resample",
                        source,
                        "-t",
                        "label",
                        "-m",
                        method,
                        "-o",
                        output,
                        "--force",
                    ]
                )
                peer_timing = measure_fastest_run(
                    [sys.executable, "-c", IMBLEARN_SCRIPT, source, name, output]
                )
                memory_text = (
                    f"{timing.extra_bytes / 1e6:.0f} against {peer_timing.extra_bytes / 1e6:.0f} MB"
                )
                cells.append(
                    f"{format_ratio(peer_timing.seconds / timing.seconds)} "
                    f"({timing.seconds:.2f} s; {memory_text})"
                )
            table_rows.append([f"{workload}.{suffix}", *cells])
    print_table(["File", *METHODS], table_rows)


def benchmark_large_file(directory):
    source, output = directory / "large.csv", directory / "out.csv"
    with contextlib.ExitStack() as stack:
        writer = None
        for partition_index in range(84):
            X, y = make_partition(partition_index)
            table = pa.table([*X.round(6).T, y], names=[*"abcdefghij", "label"])
            writer = writer or stack.enter_context(csv.CSVWriter(source, table.schema))
            writer.write(table)
    flags = ["-t", "label", "-m", "random", "-o", output, "--force"]
    commands = {
        "downsift": [*DOWNSIFT_COMMAND, "resample", source, *flags],
        "DuckDB": [sys.executable, "-c", DUCKDB_SCRIPT, source, output],
    }
    os.sync()  # Flush the input file so that write-back does not slow the first runs.
    runs = {
        name: min((run_process(command) for _ in range(3)), key=lambda run: run.seconds)
        for name, command in commands.items()
    }
    table_rows = [
        [name, f"{timing.seconds:.1f} s", f"{timing.extra_bytes / 1e6:.0f} MB"]
        for name, timing in runs.items()
    ]
    print_table(
        [f"A random draw from {source.stat().st_size / 1e9:.1f} GB", "Time", "Memory"], table_rows
    )


if __name__ == "__main__":
    print_environment()
    with tempfile.TemporaryDirectory() as name:
        for case, run in {
            "start-up": benchmark_startup,
            "files": benchmark_files,
            "large": benchmark_large_file,
        }.items():
            if case in (sys.argv[1:] or [case]):
                run(Path(name))
