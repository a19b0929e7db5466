"""The options that define the classes of a file: `positive`, `positive_above`, `drop_unlabeled`."""

import functools
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._classes import count_classes
from downsift._data.columns import get_kind, normalize_values, to_numbers
from downsift._errors import InputError
from downsift._io.parsing import MISSING_TOKENS, NULL_TOKENS, normalize_missing, normalize_numbers
from downsift._text import format_items, format_suggestion, warn
lazy from downsift._io.csv.labels import parse_classes
lazy from downsift._io.csv.type_inference import parse_text_column

if TYPE_CHECKING:
    from downsift._io.reader import Reader

NEGATIVE, POSITIVE = "negative", "positive"
MAX_CLASSES = 10_000
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)([.,]\d+)?", re.ASCII)


def _parse_class(text: str) -> Decimal | str:
    """Return a number or a boolean by value, so that 0 names 0.00 and false. 007 stays text."""
    text = {"false": "0", "true": "1"}.get(text.lower(), text)
    return Decimal(text.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(text) else text


class LabelCounts:
    """The distinct labels of a file that is read in batches, with their row counts."""

    def __init__(self, file: Reader) -> None:
        self.file = file
        self.counts: dict[Any, int] = {}
        self._locate_first: dict[Any, Callable[[], str]] = {}

    def add_batch(
        self, labels: list[Any], codes: np.ndarray, describe_row: Callable[[int], str]
    ) -> None:
        """Count the rows, whose labels are `labels[codes]`."""
        counts = count_classes(codes, len(labels)).tolist()
        for code, label in enumerate(labels):
            if label not in self.counts:
                if len(self.counts) == MAX_CLASSES:
                    raise InputError(
                        "`target` must be a column of classes; "
                        f"{self.file.names[self.file.target]!r} has more than {MAX_CLASSES:,} "
                        "distinct values. For numbers, pass `positive_above`."
                    )
                first_row = int((codes == code).argmax())
                self._locate_first[label] = functools.partial(describe_row, first_row)
            self.counts[label] = self.counts.get(label, 0) + counts[code]

    def is_named(self, label: Any, name: str) -> bool:
        """Return whether `name`, the value of a flag, denotes `label`."""
        if isinstance(label, str) and not self.file.is_delimited:
            return name == label
        if self.file.target in self.file.request.categorical:
            return name == str(label)
        return _parse_class(name) == _parse_class(str(label))

    def parse_classes(self) -> list[Any]:
        """Validate the labels of delimited text, and convert them if they are integers."""
        file = self.file
        labels = list(self.counts)
        if not labels or not file.is_delimited or file.target in file.request.categorical:
            return labels
        return parse_classes(
            labels,
            np.array([*self.counts.values()]),
            file.names[file.target],
            lambda code: self._locate_first[labels[code]](),
        ).tolist()

    def check_name(self, name: str, option: str, *, allows_missing: bool | None) -> None:
        """Raise if no label is `name`. `allows_missing` is None if no option can allow that."""
        if any(self.is_named(label, name) for label in self.counts):
            return
        problem = f"No row has the class {name!r} of `{option}`."
        is_misspelled = name.casefold() in (str(label).casefold() for label in self.counts)
        if allows_missing and not is_misspelled:
            warn(problem)
            return
        hint = format_suggestion(name, self.counts) or (
            f" The classes are {format_items(list(self.counts)) or 'none'}."
        )
        if allows_missing is False and not is_misspelled:
            hint += " If this batch may lack it, add `allow_missing_class`."
        raise InputError(problem + hint)


class LabelRule:
    """Applies the options to each batch of labels, during one pass over a file."""

    def __init__(self, file: Reader) -> None:
        self.file = file
        self.options = file.options
        self.n_unlabeled = 0
        self._is_numeric = self.options.positive_above is not None
        self._original_labels = LabelCounts(file)
        self._masks: list[np.ndarray] = []

    def apply(
        self, values: pa.Array, describe_row: Callable[[int], str], *, keeps_mask: bool = True
    ) -> tuple[pa.Array, np.ndarray | None]:
        """Return the classes of the labeled rows, and their indices unless all rows are labeled."""
        if not (self.options.has_derived_classes or self.options.drop_unlabeled) or not len(values):
            return values, None
        file = self.file
        column = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
        keys = normalize_values(file.normalize_keys(file.target, column)).combine_chunks()
        if pa.types.is_nested(keys.type):
            raise InputError(f"`target` must have one label per row; got the type {keys.type}.")
        is_labeled = ~self._find_missing(keys)
        if keeps_mask:
            self._masks.append(is_labeled)
        rows = np.flatnonzero(is_labeled)
        if len(rows) < len(values) and not self.options.drop_unlabeled:
            raise file.make_missing_label_error(int(is_labeled.argmin()), describe_row)
        self.n_unlabeled += len(values) - len(rows)
        classes = values.take(rows)
        if self.options.has_derived_classes:
            is_positive = self._find_positives(
                keys.take(rows), lambda row: describe_row(int(rows[row]))
            )
            classes = pa.array([NEGATIVE, POSITIVE]).take(is_positive.astype(np.int8))
        return classes, None if len(rows) == len(values) else rows

    def _find_missing(self, keys: pa.Array) -> np.ndarray:
        tokens = [""]
        if "string" not in str(keys.type):
            return keys.is_null().to_numpy(False)
        if self.file.is_delimited and self.file.target not in self.file.request.categorical:
            # Among text labels, "none" or "-" may be a class; among numbers it is a missing value.
            distinct = normalize_missing(keys.unique()).drop_null()
            n_numbers = len(normalize_numbers(distinct, ".").drop_null())
            # A batch of a sorted file may have only one number.
            self._is_numeric |= n_numbers > 1 or (
                self.options.drop_unlabeled and n_numbers == len(distinct) == 1
            )
            tokens = MISSING_TOKENS if self._is_numeric else NULL_TOKENS
        return pc.is_in(pc.utf8_lower(keys).fill_null(""), pa.array(tokens)).to_numpy(False)

    def _find_positives(self, keys: pa.Array, describe_row: Callable[[int], str]) -> np.ndarray:
        if not len(keys):
            return np.zeros(0, bool)
        if self.options.positive_above is not None:
            numbers = to_numbers(self._parse_numbers(keys, describe_row))
            # A float32 column is compared in float32, where 0.1 is not above 0.1.
            return numbers > self.options.positive_above
        encoded = keys.dictionary_encode()
        labels, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        self._original_labels.add_batch(labels, codes, describe_row)
        return np.array([*map(self._is_positive, labels)])[codes]

    def _is_positive(self, label: Any) -> bool:
        names = self.options.positive or ()
        return any(self._original_labels.is_named(label, name) for name in names)

    def _parse_numbers(self, keys: pa.Array, describe_row: Callable[[int], str]) -> pa.Array:
        name = self.file.names[self.file.target]
        row = 0
        if "string" in str(keys.type):
            is_text = pc.and_(*(normalize_numbers(keys, mark).is_null() for mark in ".,"))
            row = max(0, is_text.index(True).as_py())
            if self.file.is_delimited and not pc.any(is_text).as_py():
                decimal: str = self.options.decimal or ("." if self.file.separator == "," else "")
                keys = parse_text_column(keys, name, {decimal} - {""}, hints=set())
        if get_kind(keys.type) != "number":
            raise InputError(
                f"`positive_above` needs numbers, but column {name!r} has "
                f"{keys[row].as_py()!r:.40} on {describe_row(row)}. To name classes, use "
                "`positive`."
            )
        return keys

    def get_labeled_mask(self) -> np.ndarray | None:
        """Return a mask of the labeled rows so far, or None if all rows are labeled."""
        return np.concatenate(self._masks) if self.n_unlabeled else None

    def check_positives(self, *, allows_missing: bool | None = None) -> None:
        self._original_labels.parse_classes()
        names = self.options.positive or ()
        for name in names:
            self._original_labels.check_name(name, "positive", allows_missing=allows_missing)
        folded_names = {name.casefold() for name in names}
        for label in self._original_labels.counts:
            if str(label).strip().casefold() in folded_names and not self._is_positive(label):
                warn(
                    f"The label {label!r} is {NEGATIVE}, since `positive` compares exact spelling."
                )

    def make_notes(self) -> Iterator[str]:
        name = self.file.names[self.file.target]
        if self.options.drop_unlabeled:
            yield f"Dropped {self.n_unlabeled:,} row(s) with no label"
        if self.options.positive:
            values = format_items(self.options.positive)
            yield f"The class {POSITIVE!r} is the rows where {name!r} is one of {values}"
        elif (threshold := self.options.positive_above) is not None:
            yield f"The class {POSITIVE!r} is the rows where {name!r} is above {threshold:.15g}"
