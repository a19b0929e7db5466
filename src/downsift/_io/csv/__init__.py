"""Delimited text: CSV and TSV."""

from downsift._io.csv.reader import CsvReader as Reader
from downsift._io.csv.writer import CsvWriter as Writer
from downsift._io.csv.writer import write_table

__all__ = ["Reader", "Writer", "write_table"]
