"""The command line: methods, flags, formats and safe output."""

import errno
import gzip
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import get_kept_indices
from numpy.testing import assert_allclose

import downsift as ds
from downsift._base.registry import ENSEMBLES, METHODS, make_sampler
from downsift._base.tags import get_sampler_tags
from downsift.cli import main


@pytest.fixture
def table(mixed, cli):
    frame = mixed[0].astype({"ratio": float, "plan": str}).assign(label=mixed[1])
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet", index=False)
    return frame


def read_lines(name):
    return Path(name).read_bytes().splitlines(keepends=True)


def get_required_flags(method):
    return "--probability-column p" * (method == "case-control")


def resample_in_python(sampler, table):
    if hasattr(sampler, "scale"):
        sampler.set_params(ignore="id", scale=True)
    return sampler.fit_resample(table.drop(columns="label"), table["label"])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_matches_fit_resample(method, table, cli):
    X, y = resample_in_python(sampler := make_sampler(method, 5), table)
    flags = f"--target label --method {method} --seed 5 {get_required_flags(method)}"
    cli_result = cli(f"resample in.csv {flags} --output out.csv --json --explain why.csv")
    source, kept = read_lines("in.csv"), get_kept_indices(sampler)
    copied = read_lines("out.csv")[: len(kept) + 1]
    if get_required_flags(method) or method == "match":
        copied = [line.rpartition(b",")[0] + b"\n" for line in copied]
    assert copied == [source[0], *(source[row + 1] for row in kept)]
    assert {
        line["class"]: line["after"] for line in json.loads(cli_result.out)["classes"]
    } == y.value_counts().to_dict()
    assert method.startswith("random") or "id (it only numbers or names the rows)" in cli_result.err
    explanation = sampler.explain(table.drop(columns="label"), table["label"])
    assert pd.read_csv("why.csv")["position"].tolist() == explanation["position"].tolist()

    cli(f"resample in.parquet {flags} -o out.parquet")
    expected = X.assign(label=y).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[table.columns], expected)
    assert_allclose(pd.read_csv("out.csv")[["amount", "age"]], expected[["amount", "age"]])
    assert list(pq.read_schema("out.parquet"))[: table.shape[1]] == list(
        pq.read_schema("in.parquet")
    )


@pytest.mark.parametrize(
    ("flags", "sampler"),
    [
        (
            "random --ratio 0.5 --by plan,member --replacement",
            ds.RandomUnderSampler(
                sampling_strategy=0.5, by=["plan", "member"], replacement=True, random_state=0
            ),
        ),
        (
            "nearmiss-3 --counts usual=9,rare=20 -k 2 --shortlist 5 --keep nearest",
            ds.NearMiss(
                sampling_strategy={"usual": 9, "rare": 20},
                version=3,
                n_neighbors=2,
                n_neighbors_ver3=5,
                keep_ver3="nearest",
            ),
        ),
        ("nearmiss-1 --per-class 30", ds.NearMiss(sampling_strategy={"usual": 30, "rare": 30})),
        (
            "renn --classes rare --max-iter 1 --kind-sel mode",
            ds.RepeatedEditedNearestNeighbours(
                sampling_strategy=["rare"], max_iter=1, kind_sel="mode"
            ),
        ),
        (
            "enn --classes majority --metric cosine --categorical AGE",
            ds.EditedNearestNeighbours(
                sampling_strategy="majority", metric="cosine", categorical="age"
            ),
        ),
        (
            "cnn --n-seeds 9 --columns age --columns ratio",
            ds.CondensedNearestNeighbour(n_seeds_S=9, columns=["age", "ratio"], random_state=0),
        ),
        (
            "smote-enn -k 2 --ratio 0.7 --kind-sel mode",
            ds.SMOTEENN(
                smote=ds.SMOTE(sampling_strategy=0.7, k_neighbors=2, random_state=0),
                enn=ds.EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode"),
            ),
        ),
    ],
)
def test_flags_set_sampler_parameters(flags, sampler, table, cli):
    cli(f"resample in.csv -t label -o out.csv -m {flags}")
    assert (
        pd.read_csv("out.csv")["id"].tolist()
        == resample_in_python(sampler, table)[0]["id"].tolist()
    )


def test_no_scale(table, cli):
    cli("resample in.csv -t label -o out.csv -m enn --no-scale --ignore seen")
    X, _ = ds.EditedNearestNeighbours(scale=False, ignore=["id", "seen", "label"]).fit_resample(
        table, table["label"]
    )
    assert pd.read_csv("out.csv")["id"].tolist() == X["id"].tolist()


@pytest.mark.parametrize("source", ["in.csv", "in.parquet", "in.tsv.gz"])
@pytest.mark.parametrize("output", ["out.csv.gz", "out.tsv", "out.parquet"])
def test_resample_converts_formats_deterministically(source, output, table, cli):
    table = table.assign(zip=[f"{row % 9:05}" for row in range(len(table))], note='a "b", c\nd')
    table.to_parquet(source, index=False) if "parquet" in source else table.to_csv(
        source, index=False, sep="\t" if "tsv" in source else ","
    )
    command = f"resample {source} -t label -m smote -o {output} --ignore zip --force"
    cli(command)
    first = Path(output).read_bytes()
    cli(command)
    assert Path(output).read_bytes() == first
    out = (
        pd.read_parquet(output)
        if "parquet" in output
        else pd.read_csv(output, sep="\t" if "tsv" in output else ",", dtype={"zip": str})
    )
    assert out["label"].value_counts().nunique() == 1
    assert_allclose(out["amount"][: len(table)], table["amount"])
    assert (pd.to_datetime(out["seen"])[: len(table)] == table["seen"]).all()
    for name in ("id", "zip", "note", "member", "plan"):
        assert out[name][: len(table)].tolist() == table[name].tolist()


def test_test_size_holds_out_a_stratified_set_before_resampling(table, cli):
    cli(
        "resample in.csv -t label -m tomek -o out.csv --test-size 0.2 --test-output test.csv "
        "--explain why.csv"
    )
    is_test_row = table["id"].isin(pd.read_csv("test.csv")["id"])
    assert read_lines("test.csv")[1:] == [
        line
        for line, is_held_out in zip(read_lines("in.csv")[1:], is_test_row, strict=True)
        if is_held_out
    ]
    assert (
        table["label"][is_test_row]
        .value_counts()
        .equals((table["label"].value_counts() * 0.2).round().astype(int))
    )
    training = table[~is_test_row]
    X, _ = resample_in_python(sampler := ds.TomekLinks(), training)
    assert pd.read_csv("out.csv")["id"].tolist() == X["id"].tolist()
    links = {frozenset(training.index[link]) for link in sampler.links_}
    assert {
        frozenset(pair) for pair in pd.read_csv("why.csv")[["position", "partner"]].to_numpy()
    } == links


def test_probability_column_flag(table, cli):
    command = "resample in.csv -t label -m case-control -o out.csv"
    cli(command, fails="Add --probability-column")
    assert "weights of 1 / 'p, kept'" in cli(f"{command} --probability-column 'p, kept'").err
    resample_in_python(sampler := ds.CaseControlSampler(random_state=0), table)
    assert_allclose(pd.read_csv("out.csv")["p, kept"], sampler.inclusion_probability_)


@pytest.mark.parametrize(
    "method",
    [
        *(name for name in METHODS if get_sampler_tags(make_sampler(name, 0)).streams),
        "random --by plan",
        "renn",
        "smote-tomek",
    ],
)
@pytest.mark.parametrize("source", ["in.csv", "in.parquet", "folder"])
def test_resample_is_independent_of_chunk_size(method, source, table, cli, monkeypatch):
    Path("folder").mkdir()
    for part in range(11):
        table[30 * part : 30 * part + 30].to_parquet(f"folder/part.{part}.parquet", index=False)
    split = f"--test-size 0.1 --test-output test.csv --force {get_required_flags(method)}"
    cli(
        f"resample {source.replace('folder', 'in.parquet')} -t label -m {method} -o "
        f"whole.csv {split}"
    )
    monkeypatch.setattr("downsift._io.text_file.BLOCK_BYTES", 1500)
    monkeypatch.setattr("downsift._io.chunks.MAX_IN_MEMORY_BYTES", 3000)
    monkeypatch.setattr("downsift._data.statistics.SKETCH_SIZE", 5)
    cli(f"resample {source} -t label -m {method} -o chunked.csv {split}")
    assert read_lines("chunked.csv") == read_lines("whole.csv")


def test_resample_reads_a_partitioned_directory(table, cli):
    pq.write_to_dataset(pa.table(table), "folder", ["label"])
    cli("resample folder -t label -m enn -o out.parquet")
    assert set(pd.read_parquet("out.parquet")["id"]) == set(
        resample_in_python(ds.EditedNearestNeighbours(), table)[0]["id"]
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t lable -m enn -o out.csv", "Did you mean 'label'"),
        ("-t label -m tomec -o out.csv", "Did you mean 'tomek'"),
        ("-t label -m enn -o out.csv --ignore amout", "Did you mean 'amount'"),
        ("-t label -m enn -o out.csv --ratio 1", "enn does not take --ratio"),
        ("-t label -m random -o out.csv --no-scale", "random does not take --no-scale"),
        ("-t label -m enn -o out.csv -k 0", "--neighbours must be 1 or more"),
        ("-t label -m enn -o out.csv -k many", "neighbours"),
        ("-t label -m enn -o out.csv --nieghbours 3", "--neighbours"),
        ("-t label -m enn", "--output"),
        ("-t label -m random -o out.csv --per-class 1", "--per-class.* 2"),
        ("-t label -m random -o out.csv --per-class 9 --ratio 1", "only one of"),
        ("-t label -m random -o out.csv --counts usual=9999", "class 'usual'"),
        ("-t label -m random -o out.csv --counts usal=9", "Did you mean 'usual'"),
        ("-t label -m enn -o out.csv --test-size 0.2", "must be given together"),
        ("-t label -m enn -o in.csv --force", "never overwritten"),
        ("-t label -m enn -o in.parquet", "--force"),
        ("-t label -m enn -o out.csv --explain ./out.csv", "two outputs"),
        ("-t label -m enn -o nowhere/out.csv", "does not exist"),
        ("-t label -m enn -o out.docx", "Cannot tell the output format"),
        ("-t label -m enn -o out.csv --encoding klingon", "--encoding"),
        ("-t ratio -m enn -o out.csv", "continuous"),
        (
            "-t label -m cnn -o out.csv --scheduler 127.0.0.1:1",
            "cnn does not take --scheduler.*oss",
        ),
    ],
)
def test_invalid_arguments_print_one_error_line(flags, message, table, cli):
    cli(f"resample in.csv {flags}", fails=message)


def test_resample_rejects_a_truncated_file(table, cli):
    Path("cut.csv.gz").write_bytes(gzip.compress(Path("in.csv").read_bytes())[:-99])
    Path("cut.parquet").write_bytes(Path("in.parquet").read_bytes()[:-99])
    cli("resample cut.csv.gz -t label -m enn -o out.csv", fails="cut.csv.gz is damaged")
    cli("resample cut.parquet -t label -m enn -o out.csv", fails="Parquet")


@pytest.mark.parametrize(
    "failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
def test_write_failure_leaves_existing_output_unchanged(failure, table, cli, monkeypatch):
    def raise_failure(*arguments):
        raise failure

    Path("out.csv").write_text("old")
    monkeypatch.setattr("downsift._jobs.resample.write_table", raise_failure)
    cli(
        "resample in.csv -t label -m enn -o out.csv --explain why.csv --force",
        fails="Cannot write out.csv or why.csv: No space|interrupted",
    )
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_terminates_resample_without_partial_output(signal_number, cli, tmp_path):
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(300_000, 30))).add_prefix("x").assign(
        y=rng.random(300_000) < 0.4
    ).to_parquet("in.parquet")
    command = [
        sys.executable,
        "-m",
        "downsift",
        *["resample", "in.parquet", "-t", "y", "-m", "allknn", "-k", "40", "-o", "out.csv"],
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "Reading" in process.stderr.readline()
        time.sleep(1.5)
        process.send_signal(signal_number)
        assert "Traceback" not in process.communicate(timeout=25)[1]
    assert process.returncode == 128 + signal_number
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_resample_escapes_markup_control_codes_and_formulas(table, cli):
    table["label"] = table["label"].map({"rare": "$\\frac{$ [red]", "usual": "=1+1\x1b[2J"})
    table.to_csv("in.csv", index=False)
    cli_result = cli("resample in.csv -t label -m enn -o out.csv --explain why.csv --plot out.svg")
    assert "$\\frac{$ [red]" in cli_result.err
    assert "\x1b" not in cli_result.err
    assert set(pd.read_csv("why.csv")["class"]) == {"'=1+1\x1b[2J"}


def test_cli_import_does_not_load_numeric_libraries():
    code = (
        "import sys, downsift.cli.app; assert not {'numpy', 'sklearn', 'numba', 'pyarrow'} & "
        "set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_resample_does_not_import_model_selection():
    code = (
        "import sys, downsift._jobs.resample, downsift.under_sampling; "
        "assert not {'sklearn.model_selection', 'scipy.stats'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_methods_demo_study_and_compare_commands(table, cli):
    assert [line.split()[0] for line in cli("methods").out.splitlines()] == [
        *METHODS,
        "hash",
        *ENSEMBLES,
    ]
    assert "eight" in cli("demo").out
    assert "resample" in cli("").out
    assert "NearMiss-2 follows" in cli("study --seeds 2 --plot study.png").out
    for split in ("--groups plan --cv 3", "--time seen --cv 2"):
        result = json.loads(
            cli(
                f"compare in.csv -t label -m random,enn --model logistic {split} --json "
                "--plot c.png --force"
            ).out
        )
        assert [line["error"] for line in result["table"]] == [None] * 5
        assert result["table"][0]["roc_auc"] > 0.8


def test_parquet_keeps_string_views_and_a_named_index(table, cli):
    stored = pa.Table.from_pandas(table.set_axis(pd.RangeIndex(100, 430, name="patient")))
    column_index = stored.column_names.index("city")
    pq.write_table(
        stored.set_column(column_index, "city", stored["city"].cast(pa.string_view())), "in.parquet"
    )
    cli(
        "resample in.parquet -t label -m tomek -o out.parquet --test-size 0.1 "
        "--test-output test.csv"
    )
    out = pd.read_parquet("out.parquet")
    assert (out.index - 100).tolist() == (out["id"] - table["id"][0]).tolist()


@pytest.mark.parametrize("encoding", ["cp1251", "cp874"])
def test_output_supports_legacy_terminal_encodings(encoding, table):
    def run_cli(*arguments):
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        command = [sys.executable, "-m", "downsift", *arguments]
        return subprocess.check_output(command, env=environment).decode(encoding)

    assert "Minority / majority" in run_cli("resample", "--help")
    if encoding == "cp874":
        flags = ["-t", "label", "-m", "random", "--cv", "2", "--model", "logistic"]
        assert " +/-0." in run_cli("compare", "in.csv", *flags)


def test_compare_with_unnamed_columns_and_with_all_samplers_failing(cli, capsys, monkeypatch):
    rows = [f"{'spam' if row % 5 == 0 else 'ham'},{row % 5 + row % 3},,," for row in range(100)]
    Path("in.csv").write_text("\n".join(["v1,v2,,,", *rows]))
    command = "compare in.csv -t v1 -m random,tomek --cv 2 --model logistic --json"
    assert [line["error"] for line in json.loads(cli(command).out)["table"]] == [None] * 5
    for sampler in (ds.RandomUnderSampler, ds.TomekLinks):
        monkeypatch.setattr(sampler, "_resample", None)
    with pytest.raises(SystemExit, match="1"):
        main(command.split())
    assert "No sampler could be run" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:.*every remaining row")
@pytest.mark.parametrize(
    ("method", "flags", "parameters"),
    [
        ("enn", "--neighbors 5 --scale --jobs 1", {"n_neighbors": 5}),
        ("borderline-1", "--m-neighbours 4", {"m_neighbors": 4}),
        ("match", "--distance propensity", {"distance": "propensity"}),
        ("allknn", "-k 40 --allow-minority", {"n_neighbors": 40, "allow_minority": True}),
        ("ncr", "--threshold-cleaning 99", {"threshold_cleaning": 99}),
        ("centroids", "--voting soft", {"voting": "soft"}),
    ],
)
def test_method_flags_set_their_parameters(method, flags, parameters, table, cli):
    cli(f"resample in.csv -t label -m {method} {flags} -o out.parquet")
    expected, default = (
        resample_in_python(make_sampler(method, 0, **options), table)[0]["ratio"]
        for options in (parameters, {})
    )
    assert_allclose(pd.read_parquet("out.parquet")["ratio"], expected)
    assert expected.tolist() != default.tolist()


def test_separator_and_budget_flags(table, cli):
    table.drop(columns="seen").to_csv("in.txt", sep="^", index=False)
    cli_result = cli("compare in.txt -t label --separator ^ --budget 1 --cv 2 -m random --json")
    assert {row["recall_in_budget"] for row in json.loads(cli_result.out)["table"]} == {1}
