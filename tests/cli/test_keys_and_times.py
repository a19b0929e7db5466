"""Columns that are compared for equality or that order the rows, and how errors are reported."""

import json
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_files import read_column, read_rows, write_columns

RANDOM = "resample {} -t label -m random -o out.csv --force"
SPLIT = " --test-size 0.25 --test-output test.csv"
MATCH = "resample {} -t label -m match --exact key -o out.csv"


def write_keyed_table(name, keys):
    rows = np.arange(120)
    x = np.random.default_rng(0).normal(size=120).round(3).tolist()
    write_columns(
        name, x=x, key=[keys[row % len(keys)] for row in rows], label=(rows < 18).tolist()
    )


@pytest.mark.parametrize("ignore", ["", " --ignore key"])
@pytest.mark.parametrize(
    ("name", "keys", "flags"),
    [
        ("in.csv", ["AA", "Aa", "aa"], " --categorical key"),
        ("in.csv", ["250.1", "250.10"], ""),
        ("in.parquet", ["AA", "Aa", "aa"], ""),
        ("in.xlsx", ["250.1", "250.10"], ""),
    ],
)
def test_exact_compares_keys_as_spelled(cli, name, keys, flags, ignore):
    write_keyed_table(name, keys)
    cli(MATCH.format(name) + flags + ignore)
    keys_by_set = defaultdict(set)
    for row in read_rows("out.csv"):
        keys_by_set[row["matched_set"]].add(row["key"])
    assert [len(found) for found in keys_by_set.values()] == [1] * 18


@pytest.mark.parametrize(
    "command",
    [
        MATCH,
        f"{RANDOM} --by key",
        f"{RANDOM}{SPLIT} --groups key",
        "compare {} -t label --groups key",
    ],
)
def test_keys_that_differ_only_in_case_are_an_error(cli, command):
    write_keyed_table("in.csv", ["AA", "Aa", "b"])
    cli(command.format("in.csv"), fails="'key'.*'AA' and 'Aa'.*--categorical")


def test_categorical_keeps_label_spellings_distinct(cli):
    write_columns("in.csv", x=range(6), label=["AA", "AA", "aa", "aa", "aa", "aa"])
    cli(RANDOM.format("in.csv"), fails="--categorical")
    cli(RANDOM.format("in.csv") + " --categorical label")
    assert read_column("out.csv", "label") == ["AA", "AA", "aa", "aa"]


def test_merged_categories_are_reported(cli):
    write_keyed_table("in.csv", ["Oslo", "OSLO", "\N{NO-BREAK SPACE}Lima", "Lima"])
    result = cli("resample in.csv -t label -m enn -o out.csv --json")
    assert json.loads(result.out)["merged_values"] == {"key": [["Oslo", "OSLO"]]}
    assert "Merged in 'key': 'Oslo', 'OSLO'. --categorical" in result.err
    write_keyed_table("clean.csv", ["Oslo", "Oslo", "Lima", "Lima"])
    cli("resample clean.csv -t label -m enn -o expected.csv")
    assert read_column("out.csv") == read_column("expected.csv")


def test_two_possible_delimiters_need_separator(cli):
    Path("in.csv").write_text("0.5,0,action|drama,1\n0.7,1,war|drama,0\n" * 3)
    command = "resample in.csv --no-header -t -1 -m random -o out.csv"
    cli(command, fails="--separator")
    cli(f"{command} --separator ,")
    assert Path("out.csv").read_text() == Path("in.csv").read_text()


def test_no_quoting_reads_a_lone_quote(cli):
    Path("in.tsv").write_text('label\tx\nham\t"Hi there\nspam\tWin\nham\tOk\nspam\tCall\n')
    command = "resample in.tsv -t label -m random -o out.tsv"
    cli(command, fails="--no-quoting")
    cli(f"{command} --no-quoting")
    assert Path("out.tsv").read_text() == Path("in.tsv").read_text()


def test_quoted_list_is_not_converted_to_a_number(cli):
    write_columns("in.csv", x=["1,2", "1,10"] * 2, label="abab")
    cli("resample in.csv -t label -m random -o out.parquet")
    assert read_column("out.parquet") == ["1,2", "1,10"] * 2


@pytest.mark.parametrize("method", ["random", "tomek"])
def test_both_commands_count_duplicates_in_the_measured_columns(cli, method):
    rows = np.arange(400)
    notes = [f"the note on visit {row} is unlike any other" for row in rows]
    write_columns("in.csv", x=rows % 10 / 4, note=notes, label=rows % 5 == 0)
    pattern = r"identical training row: (\d+) of (\d+)"
    resampled = cli(f"resample in.csv -t label -m {method} -o out.csv{SPLIT}")
    assert re.search(pattern, resampled.err).groups() == ("100", "100")
    compared = cli("compare in.csv -t label -m random --model logistic --cv 2")
    assert re.search(pattern, compared.out).groups() == ("400", "400")


def test_duplicate_count_skips_nested_columns(cli):
    write_columns("in.parquet", x=[1] * 8, nested=[{"a": row} for row in range(8)], label="ab" * 4)
    result = cli(
        "resample in.parquet -t label -m random -o a.parquet --test-size 0.25 --test-output "
        "b.parquet"
    )
    assert "identical training row: 2 of 2" in result.err


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
@pytest.mark.parametrize(
    "times",
    [
        [12152017, 11152018, 2152019, 1152020],
        ["12152017", "11152018", "02152019", "01152020"],
        ["15/12/2017", "15/11/2018", "15/02/2019", "15/01/2020"],
        ["Dec-2017", "Nov-2018", "Feb-2019", "Jan-2020"],
    ],
)
def test_time_holds_out_the_latest_rows_and_reports_both_ranges(cli, name, times):
    write_columns(name, x=times * 2, label="aaaabbbb")
    result = cli(RANDOM.format(name) + SPLIT + " --time x")
    assert read_column("test.csv") == [str(times[-1])] * 2
    assert re.search(r"training rows 2017-12-\d\d to 2019-02-\d\d; test rows 2020-01", result.err)


def test_time_reads_a_hive_date_key(cli):
    days = ["2024-03-01", "2023-01-05", "2023-07-01", "2022-12-31"] * 2
    pq.write_to_dataset(pa.table({"x": days, "label": list("aaaabbbb")}), "data", ["x"])
    cli(RANDOM.format("data") + SPLIT + " --time x")
    assert read_column("test.csv") == ["2024-03-01"] * 2


def test_classes_lists_the_keywords_of_an_over_sampler(cli):
    write_keyed_table("in.csv", ["a"])
    cli(
        "resample in.csv -t label -m smote -o out.csv --classes majority",
        fails="one of minority, not-",
    )


@pytest.mark.parametrize("count", [10**12, 10**20])
def test_per_class_above_the_generated_row_limit_is_refused(cli, count):
    write_keyed_table("in.csv", ["a"])
    cli(f"resample in.csv -t label -m smote -o out.csv --per-class {count}", fails="100,000,000")


@pytest.mark.parametrize("error", [TypeError, ValueError, RuntimeError, ImportError])
def test_internal_error_is_not_reported_as_an_input_error(cli, monkeypatch, error):
    def raise_error(*arguments):
        raise error("internal")

    write_keyed_table("in.csv", ["a"])
    monkeypatch.setattr("downsift._jobs.resample.copy_rows", raise_error)
    with pytest.raises(error, match="internal"):
        cli(RANDOM.format("in.csv"))
    assert not Path("out.csv").exists()
