"""Workbooks, ARFF and KEEL, and files with no header."""

import datetime
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

KEEP_ALL = "-m random --per-class 999 --force"
HEADER = (
    b"% A comment, with 'a quote\r\n@RELATION loans\r\n@attribute 'loan size' numeric\r\n"
    b"@ATTRIBUTE kind{'it\\'s, so', b}\r\n@attribute code {1,2}\r\n@attribute class {good,bad}\r\n"
    b"@inputs a, b\r\n@DATA\r\n"
)
LINES = [
    b"1.5, 'it\\'s, so', 1,bad\r\n",
    b"2.50,'it\\'s, so',1,bad\r\n",
    b'?,"b",2,good\r\n',
    b"7,?,2,good\r\n",
    b"8,b,2,'good'\r\n",
]


@pytest.mark.parametrize("extension", ["arff", "dat"])
def test_resample_arff_and_keel(extension, cli):
    Path(f"in.{extension}").write_bytes(
        HEADER + b"".join([*LINES[:2], b"% it's, a, note\r\n\r\n", *LINES[2:]])
    )
    command = f"resample in.{extension} -t class"
    cli(f"{command} {KEEP_ALL} -o out.{extension}")
    assert Path(f"out.{extension}").read_bytes() == HEADER + b"".join(LINES)
    summary = json.loads(cli(f"{command} -m smote -o more.{extension} --json").out)
    assert (summary["numeric"], summary["categorical"]) == (["loan size"], ["kind", "code"])
    assert Path(f"more.{extension}").read_bytes().endswith(b",'it\\'s, so',1,bad\r\n")
    cli(f"{command} {KEEP_ALL} -o p.{extension} --probability-column p")
    cli(f"resample p.{extension} -t class {KEEP_ALL} -o out.csv")
    assert Path("out.csv").read_text().splitlines()[:5] == [
        "loan size,kind,code,class,p",
        '1.5,"it\'s, so",1,bad,1',
        '2.50,"it\'s, so",1,bad,1',
        ",b,2,good,1",
        "7,,2,good,1",
    ]
    cli(f"resample out.csv -t class {KEEP_ALL} -o back.{extension}", fails="only from such a file")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"1,b,1,bad\n{0 1, 3 bad}\n", "Line 10 is a sparse record"),
        (b"1,b,1\n", "Line 9 has 3"),
    ],
)
def test_resample_rejects_malformed_arff(data, message, cli):
    Path("in.arff").write_bytes(HEADER + data)
    cli(f"resample in.arff -t class {KEEP_ALL} -o out.arff", fails=message)


@pytest.mark.parametrize("line", ["{0},5,{1},{2}\n", "{0},5;{1};{2}\r\n", "{0}\t{1}\t{2}\t\n"])
def test_no_header_flag(line, cli):
    text = "".join(line.format(row % 9, row % 4, int(row < 9)) for row in range(40)).encode()
    Path("in.csv").write_bytes(text)
    cli(f"resample in.csv -t -1 {KEEP_ALL} -o out.csv", fails="--no-header")
    cli(f"resample in.csv --no-header -t -1 {KEEP_ALL} -o out.csv")
    assert Path("out.csv").read_bytes() == text
    cli_result = cli(
        "resample in.csv --no-header -t -1 --ignore 1 -m nearmiss-1 -o o.parquet --json"
    )
    assert json.loads(cli_result.out)["left_out"] == ["1"]
    assert len(pd.read_parquet("o.parquet")) == 18
    cli(f"resample in.csv --no-header -t 7 {KEEP_ALL} -o out.csv", fails="must be a column")


def read_cells(path):
    return [[cell.value for cell in row] for row in openpyxl.load_workbook(path).active]


def test_resample_workbook_with_a_title_and_two_sheets(cli):
    day = datetime.datetime(2024, 1, 31)
    rows = [["amount", "zip", "when", "note", "flag", "label"]]
    for row in range(12):
        when = day + datetime.timedelta(hours=12 * row)
        note = ["two\nlines", 5, None][row % 3]
        rows.append(
            [row + 0.25, f"0{row % 3}", when, note, row % 2 == 0, "yes" if row < 4 else "no"]
        )
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Loans")
    for row in [["Loans, 2024"], [], *rows[:5], [], *rows[5:]]:
        sheet.append([None, *row])
    workbook.save("in.xlsx")
    command = "resample in.xlsx -t label"
    assert "'Loans'" in cli(f"{command} {KEEP_ALL} -o out.xlsx").err
    assert read_cells("out.xlsx") == rows
    cli_result = cli(
        f"{command} -m smote-nc --categorical note -o more.xlsx --explain why.xlsx --json"
    )
    assert json.loads(cli_result.out)["dates"] == ["when"]
    for amount, code, when, *_, label in read_cells("more.xlsx")[13:]:
        assert (0.25 <= amount <= 3.25, code[0], when >= day, label) == (True, "0", True, "yes")
    assert read_cells("why.xlsx")[1][:3] == [12, "yes", "generated"]
    workbook.copy_worksheet(sheet)
    workbook.save("in.xlsx")
    cli(f"{command} {KEEP_ALL} -o out.csv", fails="Choose one with --sheet")
    cli(f"{command} {KEEP_ALL} -o out.csv --sheet loan", fails="Did you mean 'Loans'")
    cli(f"{command} {KEEP_ALL} -o out.csv --sheet loans")
    assert Path("out.csv").read_text().splitlines()[1].startswith("0.25,00,2024-01-31 00:00:00,")
    Path("in.xlsx").write_bytes(Path("in.xlsx").read_bytes()[:900])
    cli(f"{command} {KEEP_ALL} -o out.csv", fails="cannot be read as a workbook")


def test_xlsx_output_preserves_values_and_contains_no_formula(cli):
    columns = {
        "=name": ["=1+1", "{=A1}", "<r>a</r>", "http://example.org"],
        "float": [0.1 + 0.2, 1e-300, 1e22, float("inf")],
        "long": [1234567890123456789, 1, -5, None],
        "day": [datetime.date(1850, 1, 1), datetime.date(2024, 2, 29), None, None],
        "label": ["007", "007", "7", "7"],
    }
    pq.write_table(pa.table(columns), "in.parquet")
    cli(f"resample in.parquet -t label {KEEP_ALL} -o out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert "f" not in {cell.data_type for row in sheet for cell in row}
    columns["float"][3], columns["long"][0] = "inf", "1234567890123456789"
    columns["day"][:2] = "1850-01-01", datetime.datetime(2024, 2, 29)
    assert {name: values for name, *values in zip(*read_cells("out.xlsx"), strict=True)} == columns
    pq.write_table(pa.table({"text": ["a" * 40_000, "b"], "label": [0, 1]}), "in.parquet")
    cli(f"resample in.parquet -t label {KEEP_ALL} -o long.xlsx", fails="32,767 characters")


def test_arff_comments_escapes_and_declarations(cli):
    header = (
        "@relation r\n@attribute y {p,q}\n@attribute d date 'dd/MM/yyyy'\n@attribute s string\n"
    )
    lines = ["p,01/02/2024,100 % a, note", "p,01/02/2024,100", *[r"q,03/02/2024,' a\nb ' %"] * 2]
    Path("in.arff").write_text(header + "@data\n" + "\n".join([*lines, "q,05/02/2024,'50%'\n"]))
    cli(f"resample in.arff -t y {KEEP_ALL} -o p.arff --probability-column p")
    cli("resample p.arff -t y -m smote -o out.parquet")
    out = pd.read_parquet("out.parquet")
    assert out["s"].tolist() == ["100", "100", " a\nb ", " a\nb ", "50%", "100"]
    assert str(out["d"][0]).startswith("2024-02-01")


def test_resample_workbook_with_merged_cells_and_generated_dates(cli):
    table = pd.DataFrame(
        {
            "ward": [row // 3 for row in range(12)],
            "visit": [row % 3 for row in range(12)],
            "day": pd.date_range("2024-01-01", periods=12, freq="7D").date,
            "share": [f"{row}0%" for row in range(12)],
            "label": [row < 3 for row in range(12)],
        }
    )
    table.set_index(["ward", "visit"]).to_excel("in.xlsx")
    cli("resample in.xlsx -t label -m smote -o out.xlsx")
    wards, _, days, shares, _ = zip(*read_cells("out.xlsx")[1:], strict=True)
    assert list(wards[:12]) == table["ward"].tolist()
    assert {day.time() for day in days} == {datetime.time(0)}
    assert all(share.endswith("%") for share in shares)
