"""Writing lines to a text file, which may be gzipped."""

import codecs
import gzip
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from downsift._io import records


class LineWriter:
    """`stream` accepts UTF-8 bytes, and writes them in `encoding`."""

    def __init__(
        self, path: Path, temporary_path: Path, encoding: str, newline: str, resources: ExitStack
    ) -> None:
        stream: Any = resources.enter_context(temporary_path.open("wb"))
        if path.suffix.lower() == ".gz":
            # Omit the file name and modification time, so that the output is reproducible.
            stream = resources.enter_context(gzip.GzipFile("", "wb", 4, stream, mtime=0))
        self.stream = (
            stream if encoding == "utf-8" else codecs.EncodedFile(stream, "utf-8", encoding)
        )
        self.newline = newline
        self.is_line_terminated = True

    def _terminate_lines(self, lines: pa.Array) -> pa.Array:
        """Add missing line terminators: the last input record may lack one, and be repeated."""
        lines = lines.cast(pa.large_string())
        is_terminated = pc.or_(pc.ends_with(lines, "\n"), pc.ends_with(lines, "\r"))
        if pc.all(is_terminated[:-1], min_count=0).as_py():
            return lines
        return pc.if_else(is_terminated, lines, records.concat_strings(lines, self.newline))

    def write(self, lines: pa.Array) -> None:
        if text := records.join_to_bytes(self._terminate_lines(lines)):
            self.stream.write(text if self.is_line_terminated else self.newline.encode() + text)
            self.is_line_terminated = text.endswith((b"\n", b"\r"))
