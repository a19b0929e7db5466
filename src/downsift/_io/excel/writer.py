"""Writing a workbook. A value that a cell's type would change is written as text."""

import datetime
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from downsift._errors import InputError
from downsift._io.reader import ColumnOverrides, Reader
from downsift._io.writer import Writer

MAX_DIGITS = 15  # Excel's precision for integers
MIN_DATE = datetime.date(1900, 3, 1)  # Excel's calendar is wrong before this date
_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class _FullPrecisionFloat(float):
    """XlsxWriter formats a number to 16 digits, and a float may need 17."""

    def __format__(self, style: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def _fits_number_cell(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return len(Decimal(value).as_tuple().digits) <= MAX_DIGITS


def _fits_date_cell(value: Any) -> bool:
    if isinstance(value, datetime.timedelta):
        return value.days >= 0 and not value.microseconds % 1000
    if getattr(value, "tzinfo", None) or getattr(value, "nanosecond", 0):
        return False
    is_early = isinstance(value, datetime.date) and value.toordinal() < MIN_DATE.toordinal()
    return not is_early and not getattr(value, "microsecond", 0) % 1000


class _Sheet:
    def __init__(self, path: Path, temporary_path: Path, resources: ExitStack) -> None:
        self.path = path
        # XlsxWriter leaves its temporary files behind if writing fails.
        directory = resources.enter_context(
            TemporaryDirectory(prefix=".downsift-", dir=temporary_path.parent)
        )
        self.book = Workbook(temporary_path, {"constant_memory": True, "tmpdir": directory})
        self.book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # reproducible output
        self.sheet = self.book.add_worksheet()
        self.formats = {
            value_type: self.book.add_format({"num_format": number_format})
            for value_type, number_format in _FORMATS.items()
        }
        self.n_rows = 0
        resources.callback(self._close)

    def _close(self) -> None:
        try:
            self.book.close()
        except FileCreateError as error:
            raise OSError(f"Cannot write {self.path}: {error}") from error

    def _write_cell(self, column: int, value: Any) -> int:
        """Write one cell, and return XlsxWriter's status code, which is 0 on success."""
        position = self.n_rows, column
        if value is None or value == "":
            return 0
        if isinstance(value, bool):
            return self.sheet.write_boolean(*position, value)
        if isinstance(value, int | float | Decimal) and _fits_number_cell(value):
            return self.sheet.write_number(*position, _FullPrecisionFloat(value))
        for value_type, style in self.formats.items():
            if isinstance(value, value_type) and _fits_date_cell(value):
                return self.sheet.write_datetime(*position, value, style)
        if isinstance(value, bytes | list | dict):
            raise InputError(
                f"Column {column + 1} holds lists or bytes, which a spreadsheet cell cannot store. "
                "Write Parquet."
            )
        text = str(value)
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would interpret it as rich-text markup.
            return self.sheet.write_rich_string(*position, *text[:2], text[2:])
        return self.sheet.write_string(*position, text)

    def append_rows(self, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            if any(self._write_cell(column, value) for column, value in enumerate(row)):
                raise InputError(
                    f"Row {self.n_rows + 1:,} does not fit in {self.path}. A sheet holds 1,048,576 "
                    "rows, 16,384 columns and 32,767 characters a cell. Write CSV or Parquet."
                )
            self.n_rows += 1


class ExcelWriter(Writer):
    def __init__(
        self,
        reader: Reader,
        path: Path,
        temporary_path: Path,
        extra_fields: Sequence[pa.Field],
        resources: ExitStack,
    ) -> None:
        self.reader = reader
        self.sheet = _Sheet(path, temporary_path, resources)
        if reader.has_header:
            self.sheet.append_rows(
                [[*reader.output_names, *(field.name for field in extra_fields)]]
            )

    def write(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> None:
        rows = self.reader.to_rows(batch, overrides)
        if extra_columns:
            columns = [values.to_pylist() for values in extra_columns]
            rows = [[*row, *cells] for row, *cells in zip(rows, *columns, strict=True)]
        self.sheet.append_rows(rows)


def write_table(table: pa.Table, path: Path, temporary_path: Path) -> None:
    with ExitStack() as resources:
        sheet = _Sheet(path, temporary_path, resources)
        sheet.append_rows([table.column_names])
        sheet.append_rows(zip(*(column.to_pylist() for column in table.columns), strict=True))
