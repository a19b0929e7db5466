"""Finding the header and the records of a CSV or TSV file, which may be gzipped."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from downsift._errors import InputError
from downsift._io.csv.header import find_header, find_separator
from downsift._io.csv.whitespace import is_whitespace_delimited
from downsift._io.options import ReadOptions
from downsift._io.reader import find_name_indices, make_default_names, make_unknown_column_error
from downsift._io.records import WHITESPACE, RecordBlock, split_block
from downsift._io.text_file import MAX_RECORD_BYTES, TextFile, get_format_suffix


class LocatedBlock(NamedTuple):
    offset: int  # byte offset of the block, relative to the end of the header
    text: bytes  # starts with the block
    block: RecordBlock
    lines: np.ndarray  # the one-based first line number of each record


class DelimitedText(TextFile):
    def __init__(self, path: Path, target: str, options: ReadOptions) -> None:
        super().__init__(path, options.encoding)
        self.has_quotes = not options.no_quoting
        head = self.head
        end = self._read_header(head, self.is_head_complete, target, options)
        if not (target_indices := find_name_indices(target, self.names)):
            raise make_unknown_column_error(target, self.names, "`target`")
        self.target = target_indices[0]
        self.data_start = end
        self.first_line = 1 + len(head[:end].splitlines())
        terminator = re.search(rb"(\r\n|\r|\n)$", self.header)
        self.newline = terminator[0].decode() if terminator else self.find_newline()

    def split_text(self, text: bytes, **options: Any) -> RecordBlock:
        return split_block(text, self.separator, has_quotes=self.has_quotes, **options)

    def _read_header(self, head: bytes, is_last: bool, target: str, options: ReadOptions) -> int:
        """Set `separator`, `names`, `header` and `n_title_rows`. Return the data offset."""
        separators = [options.delimiter] if options.delimiter else [*",;\t|"]
        split_head = functools.partial(
            split_block, head, is_last=is_last, has_quotes=self.has_quotes
        )
        has_separator_suffix = get_format_suffix(self.path) in (".csv", ".tsv", ".tab")
        if not (options.delimiter or has_separator_suffix) and is_whitespace_delimited(
            split_head, head
        ):
            separators = [WHITESPACE]
        if options.no_header:
            header = find_separator(split_head, separators)
        else:
            header = find_header(split_head, target, separators)
        if header is None:
            is_empty = not head.strip(b' \t\r\n,;|"')
            raise (
                InputError(f"{self.path} is empty.")
                if is_empty
                else self._make_unterminated_record_error(1)
            )
        self.separator, block, self.n_title_rows = header
        names = [name.strip() for name in block.get_record(self.n_title_rows)]
        self.names = make_default_names(len(names)) if options.no_header else names
        if options.no_header and not any(
            block.get_record(index)[-1] for index in range(len(block.widths))
        ):
            self.names[-1] = ""
        end = 0 if options.no_header else int(block.ends[self.n_title_rows])
        self.header = head[block.starts[self.n_title_rows] : end]
        return end

    def check_no_merged_rows(self, text: bytes, block: RecordBlock, lines: np.ndarray) -> None:
        """Raise if two unescaped quotes on different lines merge several rows into one cell."""
        multiline_records = np.flatnonzero(np.diff(block.lines, append=block.n_lines) > 1)
        if not len(multiline_records) or len(self.names) < 2:
            return
        labels = {label.encode() for label in block.get_column(self.target).unique().to_pylist()}

        def is_row(line: bytes) -> bool:
            cells = line.split(None if self.separator == WHITESPACE else self.separator.encode())
            if len(cells) != len(self.names):
                return False
            # Free text often contains commas, but rarely tabs.
            return self.separator == "\t" or cells[self.target].strip() in labels

        for record in multiline_records.tolist():
            record_lines = text[block.starts[record] : block.ends[record]].splitlines()
            if sum(map(is_row, record_lines)) > 1:
                raise InputError(
                    f"A quote on line {lines[record]} joins {len(record_lines)} lines "
                    "into one row, though they look like separate rows. "
                    "Put that cell in quotes, with its inner quotes doubled, "
                    "or pass `no_quoting` if quotes are ordinary characters."
                )

    def _describe_separator_rule(self) -> str:
        if self.separator != WHITESPACE:
            return f"a cell that holds {self.separator!r} needs quotes"
        return "any run of whitespace separates cells, unless you pass one space as `separator`"

    def _make_unterminated_record_error(self, line: int) -> InputError:
        return InputError(
            f"The record that starts on line {line} has a quote that is never closed, or is longer "
            f"than the limit of {MAX_RECORD_BYTES >> 20} MB. If quotes are ordinary characters, "
            "pass `no_quoting`."
        )

    def iterate_record_blocks(self, columns: Collection[int] = ()) -> Iterator[LocatedBlock]:
        """Yield validated blocks of records, with the cells of the label and of `columns`."""
        skipped_column_mask = np.ones(len(self.names), bool)
        skipped_column_mask[[self.target, *columns]] = False
        remainder = b""
        line = self.first_line
        offset = 0
        with self.open() as stream:
            for raw_block in self.iterate_blocks(stream, self.data_start):
                text = remainder + raw_block
                block = self.split_text(
                    text, is_last=not raw_block, skipped_column_mask=skipped_column_mask
                )
                remainder = text[block.size :]
                lines = line + block.lines.astype(np.int64)
                if not text.isascii():
                    text[: block.size].decode()  # validates the encoding
                if len(oversized := np.flatnonzero(block.ends - block.starts > MAX_RECORD_BYTES)):
                    raise self._make_unterminated_record_error(lines[oversized[0]])
                if len(ragged := np.flatnonzero(block.widths != len(self.names))):
                    raise InputError(
                        f"Line {lines[ragged[0]]} has {block.widths[ragged[0]]} cell(s), "
                        f"but the table has {len(self.names)} columns. "
                        "Correct or remove that line; "
                        f"{self._describe_separator_rule()}."
                    )
                self.check_no_merged_rows(text, block, lines)
                line += block.n_lines
                if len(remainder) > MAX_RECORD_BYTES or (remainder and not raw_block):
                    raise self._make_unterminated_record_error(line)
                if len(lines):
                    yield LocatedBlock(offset, text, block, lines)
                offset += block.size

    def iterate_spans(self, spans: Iterable[tuple[int, int]]) -> Iterator[bytes]:
        """Yield the bytes from the start of each ascending span to at least its end."""
        text = b""
        offset = 0
        with self.open() as stream:
            raw_blocks = self.iterate_blocks(stream, self.data_start)
            for start, end in spans:
                while offset + len(text) < end:
                    if not (raw_block := next(raw_blocks)):
                        return
                    text += raw_block
                yield text[start - offset :]
                text = text[end - offset :]
                offset = end
