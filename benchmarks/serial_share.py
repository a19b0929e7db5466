"""Measure the share of each method's time that more cores cannot shorten.

python benchmarks/serial_share.py [METHOD ...]

Each call is planned for `CORE_COUNT` threads and runs on one. The projection divides the time of
each `Workers.run` by the threads that its blocks could occupy. It ignores memory bandwidth and the
GIL, so it is an upper bound.
"""

import sys
import time
from unittest import mock

import workloads
from harness import format_ratio, print_environment, print_table

from downsift._base.registry import make_sampler
from downsift._parallel import Workers

CORE_COUNT = 16
METHODS = [
    "tomek",
    "enn",
    "ncr",
    "oss",
    "cnn",
    "nearmiss-1",
    "nearmiss-2",
    "nearmiss-3",
    "centroids",
    "smote",
    "adasyn",
    "random",
]


def measure_method(method, X, y):
    """Return the total seconds, the serial share and the projected speedup."""
    sections = []

    def run_section(workers, process_range, total, min_block=1, show=True):
        start = time.perf_counter()
        process_range(0, total)
        thread_count = min(CORE_COUNT, -(-total // min_block))
        if thread_count > 1:
            sections.append((time.perf_counter() - start, thread_count))

    sampler = make_sampler(method, 0).set_params(n_jobs=CORE_COUNT)
    sampler.fit_resample(X[::100], y[::100])  # loads the kernels
    with mock.patch.object(Workers, "run", run_section):
        start = time.perf_counter()
        sampler.fit_resample(X, y)
        total_seconds = time.perf_counter() - start
    serial_seconds = total_seconds - sum(seconds for seconds, _ in sections)
    projected_seconds = serial_seconds + sum(seconds / count for seconds, count in sections)
    return total_seconds, serial_seconds / total_seconds, total_seconds / projected_seconds


if __name__ == "__main__":
    print_environment()
    X, y = workloads.make_synthetic(1_000_000, 12, 0.02, random_state=1)
    table_rows = []
    for method in sys.argv[1:] or METHODS:
        seconds, serial_share, speedup = measure_method(method, X, y)
        table_rows.append(
            [method, f"{seconds:.2f} s", f"{serial_share:.0%}", format_ratio(speedup)]
        )
    print_table(["Method", "Time, one thread", "Serial share", "Projected speedup"], table_rows)
