"""Run in an environment that has downsift and none of its extras, from a temporary directory."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.datasets import load_digits

import downsift

assert not any(map(find_spec, ["pandas", "polars", "matplotlib", "dask", "imblearn", "pyreadstat"]))

X, digits = load_digits(return_X_y=True)
sampler = downsift.EditedNearestNeighbours(scale=True)
X_resampled, _ = sampler.fit_resample(X, digits == 8)
assert 0 < sampler.explain(X, digits == 8).num_rows == len(X) - len(X_resampled)

header = ",".join([*(f"pixel{column}" for column in range(64)), "label"])
np.savetxt("digits.csv", np.column_stack([X, digits == 8]), "%d", ",", header=header, comments="")


def run_command(command):
    executable = Path(sys.executable).with_name("downsift")
    return subprocess.run([executable, *command.split()], capture_output=True, text=True)


resample_command = "resample digits.csv -t label -m enn --force -o out.csv"
for command in ("demo", resample_command, "resample digits.csv -t label -m smote -o out.parquet"):
    assert (process := run_command(command)).returncode == 0, process.stderr
assert np.array_equal(np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, :-1], X_resampled)
assert (
    "tuned threshold"
    in run_command("compare digits.csv -t label -m random --cv 2 --model logistic").stdout
)
hash_command = "resample digits.csv -t label -m hash --key pixel20 --keep-rate 0=0.5 -o hashed.csv"
assert (process := run_command(hash_command)).returncode == 0, process.stderr
hash_sampler = downsift.HashUnderSampler("id", {0: 0.5})
assert "md5" in hash_sampler.to_sql("clicks", "label", "postgres")
assert hash_sampler.resample_frame(pa.table({"id": [17], "label": [0]}), "label").num_rows == 1
shrink_command = "shrink digits.csv -t label --cv 3 --model logistic --budget 0.1"
assert "flag a row if" in run_command(shrink_command).stdout
assert "downsift[plot]" in run_command(f"{shrink_command} --report out.html").stderr
assert "downsift[plot]" in run_command(f"{resample_command} --plot out.png").stderr
assert "downsift[excel]" in run_command(resample_command.replace("out.csv", "out.xlsx")).stderr
assert "downsift[dask]" in run_command(f"{resample_command} --scheduler 127.0.0.1:8786").stderr
Path("in.sav").write_bytes(b"$FL2")
assert "downsift[stats]" in run_command(resample_command.replace("digits.csv", "in.sav")).stderr
print("The bare install works.")
