"""The header of an ARFF or KEEL file."""

import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from downsift._errors import InputError
from downsift._io.arff.attributes import ATTRIBUTE, Attribute
from downsift._io.arff.tokens import quote_values
from downsift._io.text_file import TextFile

_DATA = re.compile(rb"(?i)(?:^|(?<=[\r\n]))[ \t]*@data\b[^\r\n]*(\r\n|\r|\n|$)")


class ArffHeader:
    def __init__(self, path: Path, encoding: str) -> None:
        self.text = TextFile(path, encoding)
        if not (data := _DATA.search(self.text.head)):
            raise InputError(f"{path} has no @data line, so it is not ARFF or KEEL.")
        self.raw = self.text.head[: data.end()]
        self.newline = data[1].decode() or "\n"
        self.declarations = list(ATTRIBUTE.finditer(self.raw.decode()))
        self.attributes = [Attribute.from_declaration(match) for match in self.declarations]
        record = re.search(rb"(?:^|[\r\n])[ \t]*([^%\s][^\r\n]*)", self.text.head[data.end() :])
        self.first_record = record[1] if record else b""

    @property
    def is_keel(self) -> bool:
        return bool(re.search(rb"(?im)^\s*@(input|output)|^@attribute.*\]\s*$", self.raw))

    def format_text(self, extra_names: Sequence[str]) -> str:
        """Return the header, with a numeric attribute appended for each of `extra_names`."""
        text = self.raw.decode()
        end = self.declarations[-1].end()
        names = quote_values(pa.array(extra_names, pa.string())).to_pylist()
        added = "".join(f"@attribute {name} real{self.newline}" for name in names)
        return self.text.bom.decode() + text[:end] + added + text[end:]
