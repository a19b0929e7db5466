"""ARFF, KEEL, Parquet and workbook values are used as declared, in every output format."""

import datetime
import json
import random
import tempfile
import zipfile
from pathlib import Path

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_files import read_column, read_records, read_rows, write_arff, write_columns

COPY = "resample {} -t label -m random -o {} --force"
SPLIT = " --test-size 0.25 --test-output test.csv --time x"
LABELS = ["a", "b"] * 4  # balanced, so that every row is kept
TYPED_INPUTS = ["parquet", "xlsx", "xls", "ods", "arff", "dat", "dat.gz"]
OUTPUTS = ["csv", "tsv", "csv.gz", "parquet", "xlsx"]
TEXTS = ["1.10", "1.1", "007", "1,5", "01/02/2024", "2024-01-31", "1e5", "TRUE", "NA", "?", "é"]
# What text may become if no type is declared for it.
INFERRED = {
    "1.10": 1.1,
    "1.1": 1.1,
    "1e5": 1e5,
    "TRUE": True,
    "2024-01-31": datetime.date(2024, 1, 31),
    "NA": None,
    "?": None,
    "#N/A": None,
}
VALUES = [
    st.sampled_from([*TEXTS, "#DIV/0!", "#N/A", "=1+1"]),
    st.integers(-(10**14), 10**14),
    st.integers(-(10**9), 10**9).map(lambda number: number / 1000),
    st.dates(datetime.date(1901, 1, 1), datetime.date(2200, 1, 1)),
]


def is_equal(written, value):
    if value is None or isinstance(value, str):
        return (written or None) == value
    if isinstance(value, datetime.date):
        return datetime.datetime.fromisoformat(str(written)) == datetime.datetime(
            *value.timetuple()[:3]
        )
    return float(written) == value


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("source", ["csv", "tsv.gz", *TYPED_INPUTS])
@given(st.sampled_from(VALUES).flatmap(lambda values: st.lists(values, min_size=7, max_size=7)))
@settings(max_examples=settings().max_examples // 3)
def test_round_trip_preserves_each_value_or_names_it(cli, source, output, values):
    write_columns(f"in.{source}", x=[*values, None], label=LABELS)
    is_formula = "=1+1" in values and source in TYPED_INPUTS and "sv" in output
    cli(COPY.format(f"in.{source}", f"out.{output}"), fails=r"'x'.*'=1\+1'" if is_formula else None)
    if not is_formula:
        for written, value in zip(read_column(f"out.{output}"), [*values, None], strict=True):
            is_inferred = source not in TYPED_INPUTS and not isinstance(written, str)
            expected = INFERRED.get(value, value) if is_inferred else value
            assert is_equal(written, expected), (written, expected)


@pytest.mark.parametrize("suffix", ["arff", "dat", "dat.gz"])
def test_arff_output_copies_records_and_can_be_read(cli, suffix):
    write_columns("in.arff", x=TEXTS[:8], label=LABELS)
    cli(COPY.format("in.arff", f"out.{suffix}"))
    assert read_records(f"out.{suffix}") == read_records("in.arff")
    cli(COPY.format(f"out.{suffix}", "out.csv"))
    assert read_column("out.csv") == TEXTS[:8]


@pytest.mark.parametrize("source", TYPED_INPUTS)
def test_decimal_does_not_apply_to_declared_numbers(cli, source):
    write_columns(f"in.{source}", x=[1.125] * 8, label=LABELS)
    cli(COPY.format(f"in.{source}", "out.parquet") + " --decimal ,")
    assert read_column("out.parquet") == [1.125] * 8


@pytest.mark.parametrize(
    ("pattern", "directives"),
    [("yy/MM/dd", "%y/%m/%d"), ("MM.dd.yyyy", "%m.%d.%Y"), ("yyyyMMdd", "%Y%m%d")],
)
def test_arff_date_format_orders_and_generates_dates(cli, pattern, directives):
    days = [datetime.date(2010 + row // 10, 12 - row % 10, 12 - row // 4) for row in range(40)]
    records = [f"{day:{directives}},{'ab'[row % 5 == 0]}" for row, day in enumerate(days)]
    write_arff(f'date "{pattern}"', records)
    cli(COPY.format("in.arff", "out.csv") + SPLIT)
    assert {cell[:10] for cell in read_column("test.csv")} == set(map(str, days[30:]))
    cli("resample in.arff -t label -m smote -o out.arff")
    generated = [record.split(",")[0] for record in read_records("out.arff")[40:]]
    assert len(generated) == 24
    for cell in generated:
        assert min(days) <= datetime.date.strptime(cell.strip("'"), directives) <= max(days)


@pytest.mark.parametrize("suffix", ["%note", " {5}", ",{5}"])
def test_arff_comments_and_weights_are_not_part_of_the_label(cli, suffix):
    records = [f"{row}.5,{label}{suffix * (row > 3)}" for row, label in enumerate(LABELS)]
    write_arff("real", records)
    cli(COPY.format("in.arff", "out.arff"))
    assert read_records("out.arff") == records
    cli(COPY.format("in.arff", "out.parquet"))
    rows = read_rows("out.parquet")
    assert [row["label"] for row in rows] == LABELS
    assert rows[-1].get("instance_weight") == (5 if "5" in suffix else None)


def test_arff_levels_are_values_as_declared(cli):
    write_arff("{'?',AA,aa}", ["'?',NA", "?,b", "AA,NA", "aa,b"], classes="{NA,b}")
    cli(COPY.format("in.arff", "out.parquet"))
    assert read_column("out.parquet") == ["?", None, "AA", "aa"]
    assert read_column("out.parquet", "label") == ["NA", "b"] * 2


def test_arff_value_outside_its_declaration_is_named(cli):
    write_arff("real", ["1,a", "2,c"])
    cli(COPY.format("in.arff", "out.arff"), fails="Line 6 has 'c'")


def test_tab_separated_arff_is_written_with_commas(cli):
    write_arff("real", ["1.5\ta", "2\tb"])
    cli(COPY.format("in.arff", "out.csv"))
    assert Path("out.csv").read_text() == "x,label\n1.5,a\n2,b\n"


def edit_workbook(edit):
    write_columns("in.xlsx", x=[501] * 8, label=LABELS)
    book = openpyxl.load_workbook("in.xlsx")
    edit(book)
    book.save("in.xlsx")


def test_zero_padded_number_format_is_a_code(cli):
    edit_workbook(lambda book: [setattr(c, "number_format", "00000") for c in book.active["A"]])
    cli(COPY.format("in.xlsx", "out.csv"))
    assert read_column("out.csv") == ["00501"] * 8


def test_formula_without_a_saved_value_is_an_error(cli):
    edit_workbook(lambda book: book.active.cell(3, 1, "=1+1"))
    cli(COPY.format("in.xlsx", "out.csv"), fails="Cell A3.*formula")


def test_error_cell_among_numbers_keeps_its_text_and_is_measured_as_missing(cli):
    edit_workbook(lambda book: book.active.cell(3, 1, "#DIV/0!"))
    cli("resample in.xlsx -t label -m nearmiss-1 -o out.csv")
    assert read_column("out.csv") == ["501", "#DIV/0!", *["501"] * 6]


def test_cell_limit_applies_only_to_the_selected_sheet(cli):
    edit_workbook(lambda book: book.create_sheet("far").cell(1_000_000, 16_000, 1))
    cli(COPY.format("in.xlsx", "out.csv"))
    assert read_column("out.csv") == ["501"] * 8
    cli(COPY.format("in.xlsx", "far.csv") + " --sheet far", fails="10,000,000")


def test_failed_workbook_output_leaves_no_temporary_file(cli, monkeypatch, tmp_path_factory):
    def raise_disk_full(*arguments, **keywords):
        raise OSError(28, "No space left on device")

    write_columns("in.csv", x=range(8), label=LABELS)
    monkeypatch.setattr(tempfile, "tempdir", str(directory := tmp_path_factory.mktemp("temporary")))
    monkeypatch.setattr(zipfile.ZipFile, "write", raise_disk_full)
    cli(COPY.format("in.csv", "out.xlsx"), fails="No space left")
    assert not list(directory.iterdir())


@pytest.mark.parametrize(
    ("ticks", "unit", "expected"),
    [
        (1_700_000_000_123_456_789, "ns", "2023-11-14 22:13:20.123456789"),
        (300_000_000_000, "s", "11476-08-15"),
    ],
)
def test_timestamp_that_a_cell_cannot_hold_is_written_as_text(cli, ticks, unit, expected):
    pq.write_table(
        pa.table({"x": pa.array([ticks] * 8, pa.timestamp(unit)), "label": LABELS}), "in.parquet"
    )
    cli(COPY.format("in.parquet", "out.xlsx"))
    assert read_column("out.xlsx")[0].startswith(expected)


def test_parquet_annotations_are_preserved_or_refused(cli):
    query = "COPY (SELECT {} AS x, i % 2 AS label FROM range(8) t(i)) TO 'in.parquet'"
    for expression in ("INTERVAL 1 DAY", "i::VARIANT"):
        duckdb.sql(query.format(expression))
        cli(COPY.format("in.parquet", "out.parquet"), fails="Column 'x'")
    duckdb.sql(query.format("'10:00:00+00'::TIMETZ"))
    cli(COPY.format("in.parquet", "out.parquet"))
    before, after = (
        pq.ParquetFile(f"{name}.parquet").schema[0].logical_type for name in ("in", "out")
    )
    assert json.loads(after.to_json())["isAdjustedToUTC"]
    assert after.to_json() == before.to_json()


@pytest.mark.parametrize(
    ("name", "start", "expected"),
    [
        ("in.sav", b"$FL2", "Cannot read in.sav as an SPSS"),
        ("in.sas7bdat", b"\0" * 12, "Cannot read in.sas7bdat as .* SAS"),
        ("in.dta", b"<stata_dta>", "Cannot read in.dta as .* Stata"),
        ("in.zip", b"PK\x03\x04", "Cannot extract the zip archive"),
        ("in.feather", b"ARROW1", "not supported"),
    ],
)
def test_damaged_or_unsupported_format_is_named(cli, name, start, expected):
    Path(name).write_bytes(start + random.Random(0).randbytes(100))
    cli(COPY.format(name, "out.csv"), fails=expected)


@pytest.mark.parametrize(
    "declaration", ["date", 'date "yyyy-MM-dd HH:MM"', 'date "yyyy zzz"', "real"]
)
def test_arff_value_that_cannot_be_parsed_is_copied_but_not_converted(cli, declaration):
    write_arff(declaration, records := ["2020-01-01,a", "2020-01-02,b"])
    cli(COPY.format("in.arff", "out.arff"))
    assert read_records("out.arff") == records
    cli(COPY.format("in.arff", "out.csv"), fails="does not fit|unsupported field")


def test_spaces_in_workbook_cells_are_ignored(cli):
    write_columns("in.xlsx", x=[" ", *[1.5] * 7], label=["a ", *LABELS[1:]])
    cli(COPY.format("in.xlsx", "out.parquet"))
    assert read_column("out.parquet") == [None, *[1.5] * 7]


def test_missing_label_among_workbook_numbers_is_an_error(cli):
    write_columns("in.xlsx", x=range(5), label=[0, 1, "NA", 0, 1])
    cli(COPY.format("in.xlsx", "out.csv"), fails="missing label on row 4")


@pytest.mark.parametrize(("cell", "warns"), [("1.5", True), ("01/02/2024", True), ("Oslo", False)])
def test_numbers_or_dates_stored_as_text_give_a_warning(cli, cell, warns):
    write_columns("in.xlsx", x=[cell] * 8, z=range(8), label=LABELS)
    result = cli("resample in.xlsx -t label -m nearmiss-1 -o out.csv")
    assert ("stored as text" in result.err) == warns


def test_workbook_date_before_1900_is_an_error(cli):
    write_columns("in.xlsx", x=[datetime.date(1850, 5, 1)] * 8, label=LABELS)
    cli(COPY.format("in.xlsx", "out.csv"), fails="Cell A2.*before 1900")


def test_list_column_is_compared_for_duplicates_but_is_not_a_key(cli):
    write_columns("in.parquet", x=[[1], [2, 3]] * 4, user_id=[[1]] * 8, label=LABELS)
    command = COPY.format("in.parquet", "out.parquet")
    assert "2 of 2" in cli(f"{command} --test-size 0.25 --test-output test.parquet").err
    cli(f"{command} --by x", fails="'x'.*cannot be a key")
