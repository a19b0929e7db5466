"""`--positive`, `--positive-above` and `--drop-unlabeled`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}
METHODS = ["nearmiss-1", "smote", "random --by site", "hash --key id --keep-rate negative=0.3"]


@pytest.fixture
def table(cli, monkeypatch):
    monkeypatch.setattr("downsift._io.text_file.BLOCK_BYTES", 200)
    rng = np.random.default_rng(0)
    bugs = pd.array(rng.choice(4, 120, p=[0.7, 0.1, 0.1, 0.1]), "Int64")
    bugs[[0, 7, *range(40, 60)]] = None
    x, site = rng.normal(size=120).round(4), rng.choice(["a", "b"], 120)
    return pd.DataFrame({"id": np.arange(120), "x": x, "site": site, "bugs": bugs})


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("flags", ["--positive-above 1", "--positive 2 --positive 3.0"])
def test_output_equals_that_of_a_prepared_file(cli, table, suffix, method, flags):
    WRITERS[suffix](table, f"in.{suffix}")
    labeled = table.dropna()
    classes = np.where(labeled["bugs"] > 1, "positive", "negative")
    labeled.assign(bugs=classes).to_parquet("prepared.parquet", index=False)
    cli(f"resample prepared.parquet -t bugs -m {method} -o expected.parquet")
    command = f"resample in.{suffix} -t bugs -m {method} -o out.parquet {flags} --json"
    cli(command, fails="missing label on (line|row) .*--drop-unlabeled")
    result = cli(f"{command} --drop-unlabeled")
    assert "Dropped 22 row(s)" in result.err and json.loads(result.out)["unlabeled_rows"] == 22
    expected, output = map(pd.read_parquet, ("expected.parquet", "out.parquet"))
    pd.testing.assert_frame_equal(output.drop(columns="bugs"), expected.drop(columns="bugs"))
    assert output["bugs"].tolist() == table["bugs"][output["id"]].tolist()


def test_dropped_rows_keep_positions_and_do_not_affect_types(cli, table):
    table.to_csv("in.csv", index=False)
    with Path("in.csv").open("a") as stream:
        stream.write("total,many,,-\n")
    command = "resample in.csv -t bugs --drop-unlabeled -m nearmiss-1 -o out.csv --explain why.csv"
    cli(f"{command} --positive-above 0 --test-size 0.2 --test-output test.csv")
    parts = [
        pd.read_csv("out.csv")["id"],
        pd.read_csv("test.csv")["id"],
        pd.read_csv("why.csv")["position"],
    ]
    assert sorted(pd.concat(parts)) == table.dropna()["id"].tolist()


@pytest.mark.parametrize("command", ["compare -m random", "shrink"])
def test_evaluations_take_the_flags(cli, table, command):
    table.to_csv("in.csv", index=False)
    flags = "-t bugs --positive-above 0 --drop-unlabeled --cv 2 --model logistic --json"
    result = json.loads(cli(f"{command} in.csv {flags}").out)
    assert (result["minority"], result["unlabeled_rows"]) == ("positive", 22)


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        ("yes no maybe", "--positive yse", "No row has the class 'yse'.*yes"),
        ("yes no Yes", "--positive yes", "differ only in letter case"),
        ("1 2 many", "--positive-above 1", "needs numbers.*'many' on line 4"),
        ("1 2 3", "--positive-above 3", "every row is 'negative'"),
        ("1,234 2,500 3", "--positive-above 2", "--decimal"),
        ("1 2 3", "--positive 1 --positive-above 1", "only one of"),
        ("1 2 3", "--positive-above nan", "finite"),
        ("NA ? null", "--drop-unlabeled", "No row has a label"),
    ],
)
def test_invalid_labels_are_explained(cli, labels, flags, message):
    Path("in.csv").write_text("x;y\n" + "".join(f"1;{label}\n" for label in labels.split()))
    cli(f"resample in.csv -t y -m random -o out.csv {flags}", fails=message)


def test_continuous_column_with_decimal_commas(cli):
    Path("in.csv").write_text("x;y\n" + "".join(f"{row};0,{row:02}\n" for row in range(100)))
    result = cli("resample in.csv -t y -m random -o out.csv --positive-above 0.9 --json")
    assert [entry["before"] for entry in json.loads(result.out)["classes"]] == [91, 9]


def test_missing_token_is_dropped_from_a_sorted_file(cli, table):
    Path("in.csv").write_text("x,y\n" + "1,0\n1,-\n" * 100 + "1,1\n" * 9)
    assert (
        "Dropped 100 row" in cli("resample in.csv -t y -m random -o out.csv --drop-unlabeled").err
    )


def test_case_variant_of_a_positive_gives_a_warning(cli):
    pd.DataFrame({"y": ["Fraud", "fraud", "ok"] * 5}).to_parquet("in.parquet")
    result = cli("resample in.parquet -t y -m random -o out.csv --positive Fraud")
    assert "'fraud' is negative" in result.err


def test_boolean_label_is_named_in_any_case(cli):
    Path("in.csv").write_text("x,y\n" + "1,True\n2,False\n" * 5)
    assert "warning" not in cli("resample in.csv -t y -m random -o out.csv --positive true").err
