"""Writing and reading small tables in every file format, by libraries other than ours."""

import csv
import datetime
import gzip
import re
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P

DELIMITERS = {"csv": ",", "tsv": "\t"}


def _open_text(name, mode):
    opener = gzip.open if name.endswith(".gz") else open
    return opener(name, f"{mode}t", newline="", encoding="utf-8")


def _get_suffix(name):
    return name.removesuffix(".gz").rpartition(".")[2]


def _write_delimited(name, rows):
    with _open_text(name, "w") as stream:
        csv.writer(stream, delimiter=DELIMITERS[_get_suffix(name)]).writerows(rows)


def _write_parquet(name, rows):
    pq.write_table(
        pa.Table.from_pylist([dict(zip(rows[0], row, strict=True)) for row in rows[1:]]), name
    )


def _write_xlsx(name, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in (cell for row in book.active.rows for cell in row):
        if cell.data_type == "f":
            cell.data_type = "s"
    book.save(name)


def _write_xls(name, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    date_style = xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for index, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(index, column, value, *[date_style] * isinstance(value, datetime.date))
    book.save(name)


def _write_ods(name, rows):
    table = Table(name="data")
    for row in rows:
        table.addElement(element := TableRow())
        for value in row:
            if isinstance(value, str):
                cell = TableCell(valuetype="string")
                cell.addElement(P(text=value))
            elif isinstance(value, datetime.date):
                cell = TableCell(valuetype="date", datevalue=value.isoformat())
            else:
                cell = TableCell() if value is None else TableCell(valuetype="float", value=value)
            element.addElement(cell)
    document = OpenDocumentSpreadsheet()
    document.spreadsheet.addElement(table)
    document.save(name)


def _write_arff(name, rows):
    types = {str: "string", int: "integer", float: "real", datetime.date: 'date "yyyy-MM-dd"'}
    lines = ["@relation data"]
    lines += [
        f"@attribute {column} {types[type(value)]}" for column, value in zip(*rows[:2], strict=True)
    ]
    lines.append("@data")
    for row in rows[1:]:
        lines.append(
            ",".join("?" if v is None else repr(v) if isinstance(v, str) else str(v) for v in row)
        )
    with _open_text(name, "w") as stream:
        stream.write("\n".join(lines) + "\n")


WRITERS = {
    "csv": _write_delimited,
    "tsv": _write_delimited,
    "parquet": _write_parquet,
    "xlsx": _write_xlsx,
    "xls": _write_xls,
    "ods": _write_ods,
    "arff": _write_arff,
    "dat": _write_arff,
}


def write_columns(name, **columns):
    WRITERS[_get_suffix(name)](name, [list(columns), *zip(*columns.values(), strict=True)])


def read_rows(name):
    """Return each row as a dict. The values of delimited text are strings."""
    suffix = _get_suffix(name)
    if suffix == "parquet":
        return pq.read_table(name).to_pylist()
    if suffix == "xlsx":
        header, *rows = openpyxl.load_workbook(name).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    with _open_text(name, "r") as stream:
        return list(csv.DictReader(stream, delimiter=DELIMITERS[suffix]))


def read_column(name, column="x"):
    return [row[column] for row in read_rows(name)]


def write_arff(declaration, records, classes="{a,b}"):
    """Write in.arff, with the attributes x and label."""
    header = f"@relation r\n@attribute x {declaration}\n@attribute label {classes}\n@data\n"
    Path("in.arff").write_text(header + "".join(f"{record}\n" for record in records))


def read_records(name):
    """Return the data lines of an ARFF or KEEL file."""
    with _open_text(name, "r") as stream:
        return re.split(r"@data\n", stream.read())[1].splitlines()
