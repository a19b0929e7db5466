"""JSON Lines: one object per line, whose keys are the columns."""

from downsift._io.jsonl.reader import JsonLinesReader as Reader
from downsift._io.jsonl.writer import JsonLinesWriter as Writer
from downsift._io.jsonl.writer import write_table

__all__ = ["Reader", "Writer", "write_table"]
