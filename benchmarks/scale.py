"""Benchmark large inputs: in-memory scaling, distance ties, file streaming and Dask.

python benchmarks/scale.py [growth] [ties] [streaming] [dask]
"""

import sys
import tempfile
import time
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import measure_call, print_environment, print_table, read_memory_bytes, run_process
from pyarrow import csv, parquet
from sklearn.preprocessing import OneHotEncoder

from downsift._base.registry import METHODS, make_sampler
from downsift._base.tags import get_sampler_tags

PARTITION_ROWS = 250_000


def make_partition(partition_index, row_count=PARTITION_ROWS, minority_fraction=0.01):
    """Return ten Gaussian columns; five have a minority shift of one standard deviation."""
    rng = np.random.default_rng(partition_index)
    X, y = rng.normal(size=(row_count, 10)), rng.random(row_count) < minority_fraction
    X[y, :5] += 1
    return X, y.astype(np.int8)


def make_mixed_partition(partition_index, row_count=PARTITION_ROWS):
    """Return six Gaussian columns (one with NaNs), plus text, categorical and boolean columns."""
    rng, (X, y) = (
        np.random.default_rng([partition_index, 1]),
        make_partition(partition_index, row_count, minority_fraction=0.03),
    )
    X[::50, 0] = np.nan
    return pd.DataFrame(X[:, :6], columns=list("abcdef")).assign(
        text=rng.choice(list("uvwxyz"), row_count),
        category=pd.Categorical(rng.choice(list("pqr"), row_count)),
        flag=rng.random(row_count) < 0.3,
        label=y,
    )


def make_dataset(row_count, mixed=False):
    if mixed:
        table = pd.concat(map(make_mixed_partition, range(row_count // PARTITION_ROWS)))
        return table.drop(columns="label"), table["label"]
    return tuple(
        map(
            np.concatenate,
            zip(*map(make_partition, range(row_count // PARTITION_ROWS)), strict=True),
        )
    )


def _compute_checksum(sampler):
    return zlib.crc32(sampler.sample_indices_.tobytes())


def prepare_sampler(method, row_count, mixed=False):
    (X, y), sampler = make_dataset(row_count, mixed), make_sampler(method, 0)
    sampler.fit_resample(X[:20_000], y[:20_000])
    return lambda: sampler.fit_resample(X, y), lambda _: _compute_checksum(sampler)


def benchmark_growth():
    table_rows = []
    for method in ("tomek", "enn", "nearmiss-1", "nearmiss-2"):
        timings = [
            measure_call(prepare_sampler, method, row_count) for row_count in (500_000, 5_000_000)
        ]
        table_rows.append(
            [
                method,
                *(
                    f"{timing.seconds:.2f} s, {timing.extra_bytes / 1e6:,.0f} MB"
                    for timing in timings
                ),
            ]
        )
    print_table(["Method", "500,000 rows (40 MB)", "5,000,000 rows (400 MB)"], table_rows)


def _make_one_hot_rows(rng, row_count):
    return OneHotEncoder().fit_transform(rng.integers(30, size=(row_count, 4)))


def _make_rows_with_id(rng, row_count):
    numbers = pd.DataFrame(rng.normal(size=(row_count, 3)).round(1), columns=list("abc"))
    return numbers.assign(id=[f"r{row}" for row in rng.permutation(row_count)])


def _make_duplicate_rows(rng, row_count):
    return rng.normal(size=(20, 4))[rng.integers(20, size=row_count)]


TIE_CASES = {
    "Sparse one-hot rows": (_make_one_hot_rows, ["tomek", "enn", "nearmiss-1"]),
    "A text id among the columns": (_make_rows_with_id, ["tomek", "enn", "nearmiss-1"]),
    "Identical rows": (_make_duplicate_rows, ["centroids"]),
}


def _prepare_ties(case, method, row_count):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    X, y = TIE_CASES[case][0](rng, row_count), rng.random(row_count) < 0.05
    sampler = make_sampler(method, 0)
    sampler.fit_resample(X[:3000], y[:3000])
    return lambda: sampler.fit_resample(X, y), lambda _: None


def benchmark_ties():
    table_rows = []
    for case, (_, methods) in TIE_CASES.items():
        for method in methods:
            small_seconds, large_seconds = (
                measure_call(_prepare_ties, case, method, row_count).seconds
                for row_count in (10_000, 100_000)
            )
            table_rows.append(
                [
                    case,
                    method,
                    f"{small_seconds:.3f} s",
                    f"{large_seconds:.3f} s",
                    f"{large_seconds / small_seconds:.0f}×",
                ]
            )
    print_table(["Rows that tie", "Method", "10,000 rows", "100,000 rows", "Growth"], table_rows)


def benchmark_streaming(row_count=20_000_000):
    with tempfile.TemporaryDirectory() as name:
        directory, writers = Path(name), []
        for partition_index in range(row_count // PARTITION_ROWS):
            X, y = make_partition(partition_index, minority_fraction=0.002)
            table = pa.table([*X.round(6).T, y], names=[*"abcdefghij", "label"])
            writers = writers or [
                csv.CSVWriter(directory / "in.csv", table.schema),
                parquet.ParquetWriter(directory / "in.parquet", table.schema),
            ]
            for writer in writers:
                writer.write(table)
        for writer in writers:
            writer.close()
        table_rows, sources = [], [directory / "in.csv", directory / "in.parquet"]
        for method in (name for name in METHODS if get_sampler_tags(make_sampler(name, 0)).streams):
            probability_flags = ["--probability-column", "p"] * (method == "case-control")
            flags = ["-t", "label", "-m", method, *probability_flags, "--force", "-o"]
            runs = [
                run_process(
                    [
                        sys.executable,
                        "-m",
                        "downsift",
                        "resample",
                        source,
                        *flags,
                        source.with_stem("out"),
                    ]
                )
                for source in sources
            ]
            table_rows.append(
                [method, *(f"{run.seconds:.0f} s, {run.extra_bytes / 1e6:,.0f} MB" for run in runs)]
            )
            print(table_rows[-1], file=sys.stderr)
        print_table(
            [
                f"{row_count:,} × 10",
                *(
                    f"{source.suffix[1:]}, {source.stat().st_size / 1e9:.1f} GB"
                    for source in sources
                ),
            ],
            table_rows,
        )


def _get_received_bytes(dask_worker):
    return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)


def _get_loopback_bytes():
    import psutil

    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _persist_dataset(row_count, mixed):
    """Persist a new copy with Dask's default placement, so that runs are independent."""
    import dask
    import dask.array as da
    import dask.dataframe as dd
    from distributed import wait

    if mixed:
        wait(
            table := dd.from_map(
                make_mixed_partition,
                range(row_count // PARTITION_ROWS),
                meta=make_mixed_partition(0, 9),
            ).persist()
        )
        return table.drop(columns="label"), table["label"]
    partitions = [
        dask.delayed(make_partition)(partition_index)
        for partition_index in range(row_count // PARTITION_ROWS)
    ]
    X = da.concatenate(
        [da.from_delayed(partition[0], (PARTITION_ROWS, 10), float) for partition in partitions]
    )
    y = da.concatenate(
        [da.from_delayed(partition[1], (PARTITION_ROWS,), np.int8) for partition in partitions]
    )
    wait(list(persisted := dask.persist(X, y)))
    return persisted


def _run_on_dask(client, sampler, X, y):
    """Return the seconds, the bytes transferred between workers and the total loopback bytes."""
    import dask
    from distributed import wait

    received_before, sent_bytes = (
        sum(client.run(_get_received_bytes).values()),
        _get_loopback_bytes(),
    )
    start = time.perf_counter()
    wait(list(dask.persist(*sampler.fit_resample(X, y))))
    seconds, sent_bytes = time.perf_counter() - start, _get_loopback_bytes() - sent_bytes
    return seconds, sum(client.run(_get_received_bytes).values()) - received_before, sent_bytes


MAIN_METHODS = ("tomek", "enn", "nearmiss-1", "nearmiss-2")
OTHER_METHODS = ("renn", "allknn", "ncr", "oss", "nearmiss-3", "random")
DASK_CASES = [
    *((1_000_000, False, method) for method in MAIN_METHODS + OTHER_METHODS),
    *((1_000_000, True, method) for method in MAIN_METHODS),
    *((10_000_000, False, method) for method in (*MAIN_METHODS, "random")),
]


def benchmark_dask(cases=DASK_CASES):
    from distributed import Client

    table_rows = []
    for row_count, mixed, method in cases:
        local_timing = measure_call(prepare_sampler, method, row_count, mixed)
        with Client(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as client:
            sampler = make_sampler(method, 0)
            sampler.fit_resample(*_persist_dataset(2 * PARTITION_ROWS, mixed))  # Warm-up.
            seconds, *traffic = min(
                _run_on_dask(client, sampler, *_persist_dataset(row_count, mixed))
                for _ in range(5 if row_count <= 1e6 else 1)
            )
            peak_bytes = max(client.run(read_memory_bytes, "VmHWM").values())
        if _compute_checksum(sampler) != local_timing.result:
            sys.exit(f"sample_indices_ differs between Dask and the local run for method={method}")
        timing = [
            f"{local_timing.seconds:.3g} s",
            f"{seconds:.3g} s",
            f"{seconds / local_timing.seconds:.2f}×",
        ]
        sizes = (f"{size / 1e6:,.0f} MB" for size in (peak_bytes, *traffic))
        table_rows.append([f"{row_count:,}" + ", mixed" * mixed, method, *timing, *sizes])
        print(table_rows[-1], file=sys.stderr)
    print_table(
        [
            "Rows",
            "Method",
            "Local",
            "Dask",
            "Dask ÷ local",
            "Peak per worker",
            "Between workers",
            "All traffic",
        ],
        table_rows,
    )


if __name__ == "__main__":
    print_environment()
    for name, run in {
        "growth": benchmark_growth,
        "ties": benchmark_ties,
        "streaming": benchmark_streaming,
        "dask": benchmark_dask,
    }.items():
        if name in (sys.argv[1:] or [name]):
            run()
