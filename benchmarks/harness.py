"""Time a call in a subprocess, with a timeout and a memory limit. Requires Linux."""

import contextlib
import multiprocessing
import pickle
import platform
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import joblib
import psutil

MEMORY_LIMIT_BYTES = 12e9
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["pandas", "scipy.stats", "numba", "sklearn.base"])


@dataclass
class Timing:
    seconds: float
    extra_bytes: float = float("nan")
    result: Any = None
    exceeded_limit: str = ""  # "time" or "memory"; `seconds` is then a lower bound


def read_memory_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _measure_in_child(pipe, prepare_call, args):
    call, summarize_output = prepare_call(*args)
    Path("/proc/self/clear_refs").write_text("5")  # Reset the peak RSS (VmHWM).
    baseline_bytes, times = read_memory_bytes("VmRSS"), []
    pipe.send("ready")
    while len(times) < 25 and sum(times) < (1.5 if len(times) < 5 else 0.3):
        output, start = None, time.perf_counter()
        try:
            output = call()
        except MemoryError:
            pipe.send("out of memory")
            return
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            extra_bytes = read_memory_bytes("VmHWM") - baseline_bytes
            pipe.send("finished once")
    pipe.send(Timing(min(times), extra_bytes, summarize_output(output)))


def measure_call(prepare_call, *args, timeout=float("inf")):
    """Return the minimum wall time of a call, and its peak RSS above the RSS before the call.

    `prepare_call(*args)` is not timed. It returns the callable to time and a function that
    summarizes its output. `timeout` limits the first call, in seconds.
    """
    parent_pipe, child_pipe = CONTEXT.Pipe()
    process = CONTEXT.Process(target=_measure_in_child, args=(child_pipe, prepare_call, args))
    process.start()
    child_pipe.close()
    try:
        parent_pipe.recv()
        start = time.perf_counter()
        while not parent_pipe.poll(0.1):
            elapsed = time.perf_counter() - start
            if (
                elapsed > timeout
                or psutil.Process(process.pid).memory_info().rss > MEMORY_LIMIT_BYTES
            ):
                return Timing(elapsed, exceeded_limit="time" if elapsed > timeout else "memory")
        if parent_pipe.recv() == "out of memory":
            return Timing(time.perf_counter() - start, exceeded_limit="memory")
        return parent_pipe.recv()
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.join()


_MEASURE_SCRIPT = """
import pickle, pkgutil, sys, harness
function_name, args, timeout = pickle.load(sys.stdin.buffer)
timing = harness.measure_call(pkgutil.resolve_name(function_name), *args, timeout=timeout)
pickle.dump(timing, sys.stdout.buffer)
"""


def measure_in_interpreter(python, function_name, args, timeout):
    """Run `measure_call` in the interpreter `python`. `function_name` is "module:function"."""
    output = subprocess.check_output(
        [python, "-c", _MEASURE_SCRIPT],
        input=pickle.dumps((function_name, args, timeout)),
        cwd=Path(__file__).parent,
    )
    return pickle.loads(output)


def format_ratio(ratio, is_lower_bound=False):
    return f"{'≥' * bool(is_lower_bound)}{ratio:,.{0 if ratio >= 10 else 1}f}×"


def print_table(header, table_rows):
    for line in [header, ["---"] * len(header), *table_rows]:
        print("| " + " | ".join(map(str, line)) + " |")
    print(flush=True)


def print_environment():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ["numpy", "numba", "scikit-learn", "imbalanced-learn"]
    versions = ", ".join(
        f"{name} {found.version}" for name in packages for found in distributions(name=name)
    )
    name = processor[1] if processor else platform.machine()
    print(f"{name}, {joblib.cpu_count()} cores; Python {platform.python_version()}, {versions}\n")


# A child inherits its parent's peak RSS, so a small launcher process starts and measures it.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
process = subprocess.run(sys.argv[1:], capture_output=True, text=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(process.stderr if process.returncode else 0)
"""


def run_process(command, **options):
    """Run `command` and return its wall time and total peak RSS."""
    launcher_command = [sys.executable, "-c", _LAUNCHER_SCRIPT, *map(str, command)]
    return Timing(
        *map(float, subprocess.check_output(launcher_command, text=True, **options).split())
    )
