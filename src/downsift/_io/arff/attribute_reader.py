"""Base class for readers of text whose columns are declared attributes."""

from abc import abstractmethod
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._errors import InputError
from downsift._io.arff.attributes import Attribute
from downsift._io.arff.header import ArffHeader
from downsift._io.arff.tokens import QUOTED, unquote_tokens
from downsift._io.csv.lossless import is_exact_as_float
from downsift._io.options import ReadOptions
from downsift._io.reader import ColumnOverrides
from downsift._io.typed_reader import TypedReader

WEIGHT_COLUMN = "instance_weight"
_VALID_TOKEN = rf"^(?:{QUOTED}|[^'\"{{].*|)$"


class AttributeReader(TypedReader):
    attributes: list[Attribute]

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        resources: ExitStack,
        temporary_directory: Path | None,
    ) -> None:
        super().__init__(path, options, resources, temporary_directory)
        self.has_weights = False
        self.converts_values = False  # for an output in another format
        self.fractional_columns: set[int] = set()  # numeric, and not all integers
        self._inexact_columns: set[int] = set()  # with more digits than a float holds

    def use_header(self, header: ArffHeader, target: str) -> None:
        self.header = header
        self.attributes = header.attributes
        self.names = [attribute.name for attribute in self.attributes]
        self.encoding = header.text.encoding
        self.newline = header.newline
        self.choose_target(target)

    @property
    def output_names(self) -> list[str]:
        return self.names + [WEIGHT_COLUMN] * self.has_weights

    def prepare_for_output(self, format_name: str) -> None:
        """Make the first pass parse every column if the output is in another format."""
        self.converts_values |= format_name != self.format_name

    @abstractmethod
    def get_tokens(self, batch: pa.Table, overrides: ColumnOverrides) -> list[pa.Array]:
        """Return the tokens of each output column, with `overrides` applied."""

    def describe_declaration(self, column: int) -> str:
        declaration = self.header.declarations[column][0].strip()
        return f"does not fit the declaration {declaration[:100]!r}"

    def make_value_error(self, column: int, token: str, line: int) -> InputError:
        return InputError(
            f"Line {line} has {token[:40]!r}, which {self.describe_declaration(column)}."
        )

    def parse_column(self, column: int, tokens: pa.Array, lines: np.ndarray) -> pa.Array:
        attribute = self.attributes[column]
        text = unquote_tokens(tokens)
        values = attribute.parse_values(text)
        is_invalid = pc.and_(values.is_null(), text.is_valid())
        if attribute.kind != "numeric":
            is_invalid = pc.or_(
                is_invalid, pc.invert(pc.match_substring_regex(tokens, _VALID_TOKEN))
            )
        if (row := is_invalid.index(True).as_py()) >= 0:
            raise self.make_value_error(column, tokens[row].as_py(), lines[row])
        if (
            attribute.kind == "numeric"
            and self.request.needs_output_types
            and not is_exact_as_float(text.drop_null())
        ):
            self._inexact_columns.add(column)
        if pa.types.is_floating(values.type):
            self.fractional_columns.add(column)
        return values

    def _convert_columns(
        self, batch: pa.Table, overrides: ColumnOverrides, *, keep_digits: bool
    ) -> list[pa.Array]:
        tokens = self.get_tokens(batch, overrides)
        columns = []
        for column, attribute in enumerate(self.attributes):
            text = unquote_tokens(tokens[column])
            if attribute.kind == "date":
                columns.append(attribute.parse_values(text))
            elif (
                attribute.kind != "numeric"
                or keep_digits
                or column in self._inexact_columns & self.fractional_columns
            ):
                columns.append(text.cast(pa.string()))
            else:
                dtype = pa.float64() if column in self.fractional_columns else pa.int64()
                columns.append(attribute.parse_values(text).cast(dtype, safe=False))
        if self.has_weights:
            weights = pc.utf8_trim(tokens[-1], "{ }")
            columns.append(pc.if_else(pc.equal(weights, ""), "1", weights).cast(pa.float64()))
        return columns

    def to_table(self, batch: pa.Table, overrides: ColumnOverrides) -> pa.Table:
        return pa.table(
            self._convert_columns(batch, overrides, keep_digits=False), names=self.output_names
        )

    def to_text_columns(self, batch: pa.Table, overrides: ColumnOverrides) -> list[pa.Array]:
        return self._convert_columns(batch, overrides, keep_digits=True)
