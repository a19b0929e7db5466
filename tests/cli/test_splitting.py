"""Leakage-free train/test splits and command output."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def visits(cli):
    """Five visits of each of 200 patients. The label is the patient's."""
    rng = np.random.default_rng(0)
    patients = rng.permutation(np.repeat(np.arange(200), 5))
    table = pd.DataFrame(
        {
            "patient_id": patients,
            "site_id": patients % 7,
            "day": pd.to_datetime(rng.integers(100, size=1000), unit="D"),
            "level": rng.normal(size=1000).round(4) + (patients < 30),
            "label": np.where(patients < 30, "ill", "well"),
        }
    )
    table.to_csv("in.csv", index=False)
    table.to_parquet("in.parquet")
    return table


def make_split_command(extension="csv", method="random"):
    outputs = "-o a.csv --test-size 0.2 --test-output b.csv --force"
    return f"resample in.{extension} -t label -m {method} {outputs}"


COMPARE = "compare in.csv -t label -m random --model logistic --cv 3"


def test_resample_and_compare_reject_a_repeated_id_that_leaks_the_label(visits, cli):
    for command in (
        make_split_command(),
        make_split_command("parquet", "enn"),
        COMPARE,
        f"{COMPARE} --ignore patient_id",
    ):
        cli(command, fails="--groups 'patient_id'.*--no-groups")
        cli(f"{command} --no-groups")
    visits.assign(label=np.random.default_rng(0).permutation(visits["label"])).to_csv(
        "in.csv", index=False
    )
    cli(make_split_command())


def test_resample_never_treats_an_id_as_numeric(visits, cli):
    command = "resample in.csv -t label -m enn -o a.csv --force --json"
    summary = json.loads(cli(command).out)
    assert (summary["categorical"], summary["left_out"]) == (["site_id"], ["patient_id"])
    summary = json.loads(cli(f"{command} --columns patient_id,level").out)
    assert (summary["categorical"], summary["numeric"]) == (["patient_id"], ["level"])


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_groups_and_time_flags(extension, visits, cli):
    cli(f"{make_split_command(extension, 'tomek')} --groups patient_id")
    train, test = pd.read_csv("a.csv"), pd.read_csv("b.csv")
    assert set(train["patient_id"]).isdisjoint(test["patient_id"])
    assert test["label"].value_counts().to_dict() == {"ill": 30, "well": 170}
    cli(f"{make_split_command(extension)} --time day")
    train, test = pd.read_csv("a.csv"), pd.read_csv("b.csv")
    assert train["day"].max() < test["day"].min()
    assert len(test) == pytest.approx(200, abs=10)
    cli("resample in.csv -t label -m random -o c.csv --time day", fails="require --test-size")


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_resample_reports_identical_test_rows(extension, visits, cli):
    table = pd.concat([visits, visits[:300]]).assign(patient_id=range(1300), note=[None, "a"] * 650)
    table.to_csv("in.csv", index=False)
    table.to_parquet("in.parquet", index=False)
    cli_result = cli(f"{make_split_command(extension)} --json")
    test_ids = set(pd.read_csv("b.csv")["patient_id"])
    table.rename(columns={"patient_id": "no"}).to_csv("in.csv", index=False)
    assert cli(f"{make_split_command()} --json").out == cli_result.out
    expected = sum((row in test_ids) != (row + 1000 in test_ids) for row in range(300))
    assert json.loads(cli_result.out)["identical_test_rows"] == expected > 0


def test_compare_next_step_command_runs(visits, cli):
    visits.assign(**{"was ill": visits["label"] == "ill"}).to_csv("in.csv", index=False)
    step = json.loads(cli(f"{COMPARE} --groups patient_id --json").out)["next_step"]
    assert "--ignore 'was ill'" in step
    result = json.loads(cli(step.replace("\\\n", "").removeprefix("downsift ") + " --json").out)
    assert 0.6 < result["table"][0]["roc_auc"] < 0.9


def test_output_fits_80_columns(visits, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    visits.replace({"label": {"ill": "a very long name " * 4 + "x"}}).to_csv("in.csv", index=False)
    for command in (
        f"{COMPARE} --groups patient_id",
        f"{make_split_command(method='match')} --no-groups",
        "demo",
        "methods",
    ):
        cli_result = cli(command)
        assert max(map(len, (cli_result.out + cli_result.err).splitlines())) <= 80, command
    assert not re.search(r"\d, \d+, \d+, ", cli("demo").out)


@pytest.mark.parametrize("ratio", ["4", "1:4", "4:1"])
def test_inverted_ratio_is_rejected(ratio, visits, cli):
    cli(f"resample in.csv -t label -m random -o a.csv --ratio {ratio}", fails="give 0.25")
    assert not Path("a.csv").exists()


@pytest.mark.parametrize("name", ["USUBJID", "memberid", "PATNO", "patient_nbr", "MRN", "subject"])
def test_resample_detects_alternative_id_column_names(name, visits, cli):
    visits.rename(columns={"patient_id": name}).to_csv("in.csv", index=False)
    cli(make_split_command(), fails=f"--groups '{name}'")


def test_resample_warns_on_few_ids_and_missing_groups(visits, cli):
    visits[visits["patient_id"] < 48].to_csv("in.csv", index=False)
    assert "warning: Rows with the same 'patient_id'" in cli(make_split_command()).err
    visits.assign(patient_id=visits["patient_id"][100:]).to_csv("in.csv", index=False)
    assert "100 rows have no 'patient_id'" in cli(f"{make_split_command()} --groups patient_id").err


@pytest.mark.parametrize("flags", ["--time day", "--groups patient_id --cv 10 --metric brier"])
def test_compare_next_step_python_code_runs(flags, visits, cli):
    step = json.loads(cli(f"{COMPARE} {flags} --json").out)["next_step"]
    visits = visits.sort_values("day")
    namespace = {
        "X": visits[["site_id", "level"]],
        "y": visits["label"],
        "groups": visits["patient_id"],
    }
    exec(step, namespace)
    assert set(namespace["model"].predict(namespace["X"])) <= {"ill", "well"}
