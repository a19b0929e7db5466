"""Time the command on JSON Lines, LIBSVM, whitespace-delimited and Stata files, against scripts.

python benchmarks/formats.py

Each script reads the file with pandas or scikit-learn, runs imbalanced-learn's NearMiss-1, and
writes the kept rows. The table's minority is tiny, so that reading dominates the time.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import workloads
from harness import format_ratio, print_environment, print_table, run_process
from sklearn.datasets import dump_svmlight_file

FRAME_SCRIPT = """
import sys, numpy as np, pandas as pd
from imblearn.under_sampling import NearMiss
path, output = sys.argv[1:]
table = {read}
X = np.stack(table["embedding"]) if "embedding" in table else table.drop(columns="label")
sampler = NearMiss(n_jobs=-1)
sampler.fit_resample(X, table["label"])
table.iloc[sampler.sample_indices_].{write}
"""
JSON_SCRIPT = FRAME_SCRIPT.format(
    read="pd.read_json(path, lines=True)", write="to_json(output, orient='records', lines=True)"
)
LIBSVM_SCRIPT = """
import sys
from imblearn.under_sampling import NearMiss
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
dump_svmlight_file(*NearMiss(n_jobs=-1).fit_resample(*load_svmlight_file(sys.argv[1])), sys.argv[2])
"""
CSV_WRITER = "to_csv(output, index=False)"
CASES = {  # input name -> the output's suffix and the peer's script
    "table.jsonl": (".jsonl", JSON_SCRIPT),
    "embeddings.jsonl": (".jsonl", JSON_SCRIPT),
    "text.libsvm": (".libsvm", LIBSVM_SCRIPT),
    "table.data": (
        ".csv",
        FRAME_SCRIPT.format(read=r"pd.read_csv(path, sep=r'\s+')", write=CSV_WRITER),
    ),
    "table.dta": (".csv", FRAME_SCRIPT.format(read="pd.read_stata(path)", write=CSV_WRITER)),
}


def write_inputs(directory):
    X, y = workloads.make_synthetic(300_000, 12, 0.001)
    table = pd.DataFrame(X.round(6)).add_prefix("x").assign(label=y)
    table.to_json(directory / "table.jsonl", orient="records", lines=True)
    table.to_csv(directory / "table.data", sep=" ", index=False)
    table.to_stata(directory / "table.dta", write_index=False)
    X, y = workloads.SHAPES["768-column embeddings"]()
    embeddings = pd.DataFrame({"embedding": list(X), "label": y})
    embeddings.to_json(directory / "embeddings.jsonl", orient="records", lines=True)
    X, y = workloads.SHAPES["sparse text"]()
    dump_svmlight_file(X, np.asarray(y), str(directory / "text.libsvm"))


def measure_case(path, output, script):
    flags = ["-t", "label", "-m", "nearmiss-1", "--no-scale", "--force", "-o", output]
    commands = (["-m", "downsift", "resample", path, *flags], ["-c", script, path, output])
    seconds, peer_seconds = (
        min(run_process([sys.executable, *command]).seconds for _ in range(2))
        for command in commands
    )
    size = f"{path.stat().st_size / 1e6:.0f} MB"
    return [path.name, size, f"{seconds:.1f} s", format_ratio(peer_seconds / seconds)]


if __name__ == "__main__":
    print_environment()
    with tempfile.TemporaryDirectory() as name:
        write_inputs(directory := Path(name))
        table_rows = [
            measure_case(directory / name, directory / f"out{suffix}", script)
            for name, (suffix, script) in CASES.items()
        ]
    print_table(["Input", "Size", "Time", "Speedup"], table_rows)
