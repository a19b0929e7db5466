"""Parquet: a single file, or a directory of files."""

from downsift._io.parquet.reader import ParquetReader as Reader
from downsift._io.parquet.writer import ParquetWriter as Writer
from downsift._io.parquet.writer import write_table

__all__ = ["Reader", "Writer", "write_table"]
