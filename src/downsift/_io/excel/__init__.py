"""Excel workbooks. They need the extra `excel`."""

from downsift._errors import MissingDependencyError

try:
    from downsift._io.excel.reader import ExcelReader as Reader
    from downsift._io.excel.writer import ExcelWriter as Writer
    from downsift._io.excel.writer import write_table
except ModuleNotFoundError as error:
    raise MissingDependencyError("Reading or writing a workbook", "excel") from error

__all__ = ["Reader", "Writer", "write_table"]
