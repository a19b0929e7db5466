"""Zip archives, compressed and whitespace-delimited text, and SPSS, Stata and SAS files."""

import bz2
import datetime
import json
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

NEAR_MISS = "resample {} -m nearmiss-1 -o {} --force --json"


@pytest.fixture
def table(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=50).round(4), "n": rng.integers(9, size=50)})
    table["name"] = rng.choice(["ford pinto", "fiat", "vw golf gti"], 50)
    table["label"] = np.where(table.index % 5, "no", "yes")
    table.to_csv("in.csv", index=False)
    cli(NEAR_MISS.format("in.csv -t label", "expected.csv"))
    return table


def write_zip(members):
    with zipfile.ZipFile("in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_zip_gives_its_one_table(cli, table, suffix):
    table.to_parquet("in.parquet")
    table.to_excel("in.xlsx", index=False)
    others = dict.fromkeys(["README.txt", "d/x.names", "__MACOSX/d/._x.csv", "d/.DS_Store"], "a")
    write_zip({f"../d/x.{suffix}": Path(f"in.{suffix}").read_bytes()} | others)
    paths_before = {*Path().iterdir()}
    cli(NEAR_MISS.format("in.zip -t label", "out.csv"))
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv("expected.csv"))
    assert {*Path().iterdir()} - paths_before == {Path("out.csv")}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"train.txt": "a", "test.csv": "a"}, "one table; in.zip holds .*train.txt.*test.csv"),
        ({"x.csv": ""}, "downsift: in.zip.x.csv is empty"),
        ({"x.zip": "PK"}, "archive inside an archive"),
    ],
)
def test_zip_without_one_table_is_explained(cli, members, message):
    write_zip(members)
    cli(NEAR_MISS.format("in.zip -t label", "out.csv"), fails=message)


@pytest.mark.parametrize(("suffix", "module"), [("bz2", bz2), ("xz", lzma)])
def test_compressed_text_is_read(cli, table, suffix, module):
    content = module.compress(Path("in.csv").read_bytes())
    Path(f"in.csv.{suffix}").write_bytes(content)
    cli(NEAR_MISS.format(f"in.csv.{suffix} -t label", "out.csv"))
    assert Path("out.csv").read_bytes() == Path("expected.csv").read_bytes()
    Path(f"in.csv.{suffix}").write_bytes(content[:60] + b"damage" + content[60:])
    cli(NEAR_MISS.format(f"in.csv.{suffix} -t label", "out.csv"), fails="is damaged")


@pytest.mark.parametrize(
    "template",
    [
        '{} {} "{}" {}\n',
        '  {:>8}   {:>3}  "{}"  {}  \r\n',
        '{:<9}  {:<4}  "{}"\t{}\n',
    ],
)
@pytest.mark.parametrize("has_header", [False, True])
def test_whitespace_delimited_file_gives_the_rows_of_csv(cli, table, template, has_header):
    lines = [template.format(*row) for row in [list(table)] * has_header + table.values.tolist()]
    Path("in.data").write_bytes("".join(lines).encode())
    source = "in.data -t label" if has_header else "in.data --no-header -t -1"
    cli(NEAR_MISS.format(source, "out.csv"))
    output = pd.read_csv("out.csv", header=0 if has_header else None, names=list(table))
    pd.testing.assert_frame_equal(output, pd.read_csv("expected.csv"))
    cli(f"resample {source} -m smote -o out.data")
    assert Path("out.data").read_bytes().startswith("".join(lines).encode())
    output = pd.read_csv("out.data", sep=r"\s+", header=0 if has_header else None)
    assert output.shape == (80, 4) and output.notna().all(axis=None)


@pytest.mark.parametrize("template", ["{}, {}, {}, {}\n", "{}\t{}\t{}\t{}\n"])
def test_other_separators_win_over_whitespace(cli, table, template):
    Path("in.data").write_text(
        "".join(template.format(*row) for row in table.assign(name="a  b").values)
    )
    summary = json.loads(cli(NEAR_MISS.format("in.data --no-header -t -1", "out.data")).out)
    assert summary["numeric"] == ["0", "1"] and summary["categorical"] == ["2"]


def test_separator_flag_takes_whitespace(cli):
    Path("in.csv").write_text("x   label\n1  a\n 2 b\n")
    cli("resample in.csv -t label -m random --separator whitespace -o out.tsv")
    assert Path("out.tsv").read_text() == "x\tlabel\n1\ta\n2\tb\n"


@pytest.mark.parametrize(
    ("name", "write_file"),
    [
        ("in.sav", pyreadstat.write_sav),
        ("in.dta", pyreadstat.write_dta),
        ("in.xpt", pyreadstat.write_xport),
        ("sav.bin", pyreadstat.write_sav),
    ],
)
def test_statistical_file_gives_the_rows_of_csv(cli, table, name, write_file):
    write_file(table, name)
    cli(NEAR_MISS.format(f"{name} -t label", "out.csv"))
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv("expected.csv"))
    cli(NEAR_MISS.format(f"{name} -t label", "out.sav"), fails="output format")


@pytest.mark.parametrize("name", ["in.sav", "in.dta"])
def test_value_labels_and_missing_values_are_used(cli, name):
    missing = 99.0 if name == "in.sav" else "a"
    columns = {
        "label": [0.0, 1.0] * 4,
        "site": [1.0, 2.0, 3.0, 4.0] * 2,
        "age": [30.0, 41.0, 52.0, 90.0, missing, 35.0, 36.0, 37.0],
        "day": [datetime.date(2024, 1, day) for day in range(1, 9)],
        "note": ["", "007"] * 4,
    }
    labels = {"label": {0: "well", 1: "ill"}, "site": {1: "A", 2: "B", 3: "B"}, "age": {90: "90+"}}
    if name == "in.sav":
        pyreadstat.write_sav(
            pd.DataFrame(columns), name, variable_value_labels=labels, missing_ranges={"age": [99]}
        )
    else:
        pyreadstat.write_dta(
            pd.DataFrame(columns),
            name,
            variable_value_labels=labels,
            missing_user_values={"age": ["a"]},
        )
    summary = json.loads(cli(NEAR_MISS.format(f"{name} -t label", "out.jsonl")).out)
    assert summary["categorical"] == ["site", "note"] and summary["dates"] == ["day"]
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [row["site"] for row in rows[:4]] == ["A", "B (2)", "B (3)", "4"]
    assert rows[3]["age"] == 90 and rows[3]["note"] == "007"
    assert rows[4] == {"label": "well", "site": "A", "age": None, "day": "2024-01-05", "note": None}


def test_stata_periods_become_dates(cli):
    days = pd.to_datetime(["2020-07-01", "1959-01-01", None])
    table = pd.DataFrame({"label": [0, 1, 0], "tm": days, "tq": days, "th": days, "tw": days})
    table.to_stata(
        "in.dta", convert_dates={name: name for name in table.columns[1:]}, write_index=False
    )
    cli("resample in.dta -t label -m random --per-class 9 -o out.csv")
    assert Path("out.csv").read_text() == pd.read_stata("in.dta").to_csv(index=False)


@pytest.mark.parametrize("flag", ["--positive-above 2", "--positive 3", "--positive fatal"])
def test_positive_takes_codes_or_value_labels(cli, flag):
    table = pd.DataFrame({"label": [0.0, 2.0, 3.0] * 5})
    pyreadstat.write_sav(table, "in.sav", variable_value_labels={"label": {0: "none", 3: "fatal"}})
    cli(f"resample in.sav -t label -m random --counts negative=0 -o out.csv {flag}")
    assert pd.read_csv("out.csv")["label"].tolist() == ["fatal"] * 5


def test_statistical_file_past_the_limit_is_refused(cli, table, monkeypatch):
    monkeypatch.setattr("downsift._io.statistical.MAX_CELLS", 100)
    pyreadstat.write_xport(table, "in.xpt")
    cli(NEAR_MISS.format("in.xpt -t label", "out.csv"), fails="limit of 100 cells")
