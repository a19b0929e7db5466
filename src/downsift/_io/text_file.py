"""A text file, which may be compressed, as a stream of UTF-8 bytes."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from downsift._errors import InputError

BLOCK_BYTES = 1 << 21
MAX_RECORD_BYTES = 1 << 23
_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# bz2 raises a plain OSError for damaged data.
DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _DECOMPRESSORS


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path`, ignoring a compression suffix."""
    return Path(path.stem if is_compressed(path) else path.name).suffix.lower()


def decompress_stream(path: Path, stream: Any) -> Any:
    return _DECOMPRESSORS[path.suffix.lower()](stream) if is_compressed(path) else stream


class TextFile:
    """A text file. `head` holds its first bytes, after the byte-order mark in `bom`."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        try:
            self.encoding = codecs.lookup(encoding).name.removesuffix("-sig")
            "".encode(self.encoding)
        except LookupError:
            raise InputError(
                "`encoding` must be a text encoding, such as utf-8, gbk or cp1252; "
                f"got {encoding!r}."
            ) from None
        self._size_and_mtime = self._get_size_and_mtime()
        if self.encoding in ("utf-16", "utf-32"):
            self.encoding += self._detect_byte_order()
        with self.open() as stream:
            head = self.read_block(stream, MAX_RECORD_BYTES)
            self.is_head_complete = len(head) < MAX_RECORD_BYTES
            codecs.getincrementaldecoder("utf-8")().decode(head, self.is_head_complete)
        self.bom = codecs.BOM_UTF8 if head.startswith(codecs.BOM_UTF8) else b""
        self.head = head[len(self.bom) :]

    def _detect_byte_order(self) -> str:
        """Return the byte-order suffix for the codec, since Python writes only native order."""
        with self.path.open("rb") as stream:
            start = self.read_block(decompress_stream(self.path, stream), 4)
        boms = {order: "\ufeff".encode(self.encoding + order) for order in ("-le", "-be")}
        return next((order for order, bom in boms.items() if start.startswith(bom)), "")

    def read_block(self, stream: Any, size: int) -> bytes:
        try:
            return stream.read(size)
        except DECOMPRESSION_ERRORS as error:
            if not is_compressed(self.path):
                raise
            raise InputError(f"The compressed file {self.path} is damaged: {error}") from None

    def _get_size_and_mtime(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def open(self) -> Iterator[Any]:
        if self._get_size_and_mtime() != self._size_and_mtime:
            raise InputError(f"{self.path} changed while it was being read.")
        with self.path.open("rb") as self._raw:
            stream = decompress_stream(self.path, self._raw)
            try:
                yield (
                    stream
                    if self.encoding == "utf-8"
                    else codecs.EncodedFile(stream, "utf-8", self.encoding)
                )
            except UnicodeError:
                raise InputError(
                    f"{self.path} is not {self.encoding} text. Set `encoding` to its encoding, "
                    "such as gbk, cp1252 or utf-16."
                ) from None

    def get_progress(self) -> tuple[int, int]:
        return self._raw.tell(), self._size_and_mtime[0]

    def iterate_blocks(self, stream: Any, start: int) -> Iterator[bytes]:
        """Yield the bytes from the offset `start` in `head` on, and then an empty block."""
        skip_bytes = len(self.bom) + start
        while block := self.read_block(stream, BLOCK_BYTES):
            if len(block) > skip_bytes:
                yield block[skip_bytes:]
            skip_bytes = max(0, skip_bytes - len(block))
        yield b""

    def iterate_line_blocks(self, start: int = 0) -> Iterator[tuple[bytes, int]]:
        """Yield blocks of complete lines from the offset `start`, with their first line numbers."""
        first_line = 1 + len(self.head[:start].splitlines())
        remainder = b""
        with self.open() as stream:
            for block in self.iterate_blocks(stream, start):
                text = remainder + block
                # A final CR may be half of a CRLF.
                end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1 if block else len(text)
                text, remainder = text[:end], text[end:]
                text.decode()  # `open` converts a UnicodeError to InputError
                yield text, first_line
                first_line += text.count(b"\n")
                if b"\r" in text:
                    first_line += text.count(b"\r") - text.count(b"\r\n")
                if len(remainder) > MAX_RECORD_BYTES:
                    raise InputError(
                        f"Line {first_line} is longer than the limit of "
                        f"{MAX_RECORD_BYTES >> 20} MB."
                    )

    def iterate_records(
        self, start: int = 0, comment: bytes | None = None
    ) -> Iterator[tuple[list[bytes], np.ndarray]]:
        """Yield blocks of the lines that are not blank or comments, with their line numbers."""
        for text, first_line in self.iterate_line_blocks(start):
            lines = text.splitlines(keepends=True)
            indices = [
                index for index, line in enumerate(lines) if line.lstrip()[:1] not in (b"", comment)
            ]
            if indices:
                yield [lines[index] for index in indices], first_line + np.array(indices)

    def find_newline(self) -> str:
        terminator = re.search(rb"\r\n|\r|\n", self.head)
        return terminator[0].decode() if terminator else "\n"
