"""The entry points of the ARFF and KEEL format."""

from pathlib import Path
from typing import Any

from downsift._io.arff.attribute_reader import AttributeReader
from downsift._io.arff.header import ArffHeader
from downsift._io.arff.reader import ArffReader
from downsift._io.arff.writer import ArffWriter as Writer
from downsift._io.options import ReadOptions
from downsift._io.sparse.arff import SparseArffReader

__all__ = ["Reader", "Writer"]


def _open_reader(path: Path, target: str, options: ReadOptions, *arguments: Any) -> AttributeReader:
    header = ArffHeader(path, options.encoding)
    reader_class = SparseArffReader if header.first_record.startswith(b"{") else ArffReader
    return reader_class(header, target, options, *arguments)


Reader = _open_reader
