"""The attribute declarations of an ARFF or KEEL header."""

import datetime
import functools
import re
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from downsift._errors import InputError
from downsift._io.arff.tokens import QUOTED, Tokens, quote_values, unquote_tokens
from downsift._io.parsing import parse_plain_numbers
from downsift._io.records import slice_spans

ATTRIBUTE = re.compile(
    r"(?i)(?:^|(?<=[\r\n]))[ \t]*@attribute\s+"
    rf"(?P<name>{QUOTED}|[^\s{{]+)[ \t]*(?P<type>(?:{QUOTED}|[^\r\n%])*)[^\r\n]*(\r\n|\r|\n)"
)
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)$"
_DEFAULT_DATE_FORMAT = "yyyy-MM-dd'T'HH:mm:ss"
# From Java's SimpleDateFormat letters to `strptime`. A longer run overrides its first letter.
_DIRECTIVES = {
    "y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "E": "%a",
    "EEEE": "%A", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "SSS": "%f", "a": "%p", "Z": "%z",
    "X": "%z",
}  # fmt: skip
_MAX_FUTURE_YEARS = 20  # Java reads a two-digit year as at most this far ahead


def _convert_date_format(java_format: str) -> str:
    def convert_field(match: re.Match[str]) -> str:
        if match[0].startswith("'"):
            return match[0][1:-1].replace("''", "'") or "'"
        if directive := _DIRECTIVES.get(match[0]) or _DIRECTIVES.get(match[1]):
            return directive
        raise InputError(f"The date format {java_format!r} has the unsupported field {match[0]!r}.")

    return re.sub(r"'(?:[^']|'')*'|([a-zA-Z])\1*", convert_field, java_format.replace("%", "%%"))


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    levels: pa.Array | None = None
    java_format: str = ""

    @functools.cached_property
    def date_format(self) -> str:
        """The `strptime` format. An unsupported one raises only when the column is parsed."""
        return _convert_date_format(self.java_format)

    @property
    def date_type(self) -> pa.DataType:
        return pa.timestamp("ms", "UTC" if "%z" in self.date_format else None)

    @functools.cached_property
    def is_sparse_number(self) -> bool:
        """Whether it is a number in a sparse file, where {0, 1} marks the presence of a term."""
        return self.kind == "numeric" or (
            self.levels is not None and self.levels.to_pylist() == ["0", "1"]
        )

    @functools.cached_property
    def default_token(self) -> pa.Array:
        """The token of a cell that a sparse record omits: 0, or the first declared value."""
        if self.kind == "date":
            return quote_values(self.format_values(pa.array([0], self.date_type)))
        if self.levels is not None:
            return quote_values(self.levels[:1])
        return pa.array(["0" if self.kind == "numeric" else "?"], pa.large_string())

    @classmethod
    def from_declaration(cls, match: re.Match[str]) -> Attribute:
        name = (
            unquote_tokens(pa.array([match["name"]], pa.large_string()))[0].as_py() or match["name"]
        )
        declared = match["type"].strip()
        if declared.startswith("{") and declared.endswith("}") and declared[1:-1].strip():
            tokens = Tokens.from_text(declared[1:-1].encode())
            return cls(name, "nominal", unquote_tokens(slice_spans(tokens.text, *tokens.spans.T)))
        keyword, argument = (
            re.split(r"\b", f"{declared} ", maxsplit=2)[1:] if declared[:1].isalpha() else ("", "")
        )
        match keyword.lower():
            case "numeric" | "real" | "integer":
                return cls(name, "numeric")
            case "string":
                return cls(name, "string")
            case "date":
                format_token = pa.array([argument.strip()], pa.large_string())
                java_format = unquote_tokens(format_token)[0].as_py()
                return cls(name, "date", java_format=java_format or _DEFAULT_DATE_FORMAT)
        raise InputError(
            f"Attribute {name!r} must be numeric, nominal, string or date; got {declared[:40]!r}."
        )

    def parse_values(self, text: pa.Array) -> pa.Array:
        """Parse unquoted cells, with null for a cell that violates the declaration."""
        if self.kind == "nominal":
            return pc.if_else(pc.is_in(text, self.levels), text, None).cast(pa.string())
        if self.kind == "date":
            encoded = text.dictionary_encode()
            dates = map(self._parse_date, encoded.dictionary.to_pylist())
            return pa.array(dates, self.date_type).take(encoded.indices)
        if self.kind == "string":
            return text.cast(pa.string())
        numbers = parse_plain_numbers(text)
        if numbers is None or numbers.null_count > text.null_count:
            return pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast(
                pa.float64()
            )
        return numbers

    def _parse_date(self, text: str) -> datetime.datetime | None:
        try:
            date = datetime.datetime.strptime(text, self.date_format)
        except ValueError, re.PatternError:  # the latter if the format repeats a field
            return None
        is_too_late = (
            "%y" in self.date_format and date.year > datetime.date.today().year + _MAX_FUTURE_YEARS
        )
        return date.replace(year=date.year - 100) if is_too_late else date

    def format_values(self, values: pa.Array) -> pa.Array:
        """Return generated numbers or dates as text."""
        if self.kind != "date":
            return values.cast(pa.string())
        dates = values.to_pylist()
        return pa.array(
            [
                date
                and date.strftime(self.date_format.replace("%f", f"{date.microsecond // 1000:03}"))
                for date in dates
            ],
            pa.string(),
        )


NUMERIC_ATTRIBUTE = Attribute("", "numeric")
