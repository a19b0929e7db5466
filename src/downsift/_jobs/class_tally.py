"""The classes of a streamed file: their keep rates, their row counts, and their validation."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from downsift._classes import find_rare_classes
from downsift._data.labels import Labels, MissingLabelError, read_labels
from downsift._errors import InputError
from downsift._io.label_rule import LabelCounts
from downsift._io.reader import Reader
from downsift._text import format_items, warn


def _parse_keep_rates(entries: Sequence[str]) -> dict[str, float]:
    rates: dict[str, float] = {}
    for entry in entries:
        # A class may contain a comma, so split only if every part is a pair.
        pairs = entry.split(",")
        for pair in pairs if all("=" in part for part in pairs) else [entry]:
            label, equals, text = pair.rpartition("=")
            rate = np.nan
            with contextlib.suppress(ValueError):
                rate = float(text)
            if not (equals and 0 <= rate <= 1):
                raise InputError(
                    "`keep_rate` takes a class and a probability from 0 to 1, such as no=0.1; "
                    f"got {pair!r}."
                )
            if rates.setdefault(label.strip(), rate) != rate:
                raise InputError(f"`keep_rate` names the class {label!r} twice.")
    return rates


class ClassTally:
    def __init__(self, file: Reader, keep_rate_entries: Sequence[str]) -> None:
        self.file = file
        self.keep_rates = _parse_keep_rates(keep_rate_entries)
        self.n_kept = 0
        self._labels = LabelCounts(file)
        self._kept_counts: Counter[Any] = Counter()

    def read_labels(self, values: pa.Array) -> Labels:
        file = self.file
        if not file.is_delimited:
            return read_labels(file.normalize_keys(file.target, values))
        encoded = values.dictionary_encode()
        codes = encoded.indices.to_numpy()
        names = file.normalize_keys(file.target, encoded.dictionary)
        if names.null_count:
            raise MissingLabelError(int(names.is_null().to_numpy(False)[codes].argmax()))
        classes, code_map = np.unique(names.to_numpy(False), return_inverse=True)
        return Labels(code_map[codes], classes)

    def get_keep_rate(self, label: Any) -> float:
        rates = {
            rate for name, rate in self.keep_rates.items() if self._labels.is_named(label, name)
        }
        if len(rates) > 1:
            raise InputError(f"`keep_rate` names the class {label!r} twice.")
        return min(rates, default=1.0)

    def add_batch(
        self, labels: Labels, kept_counts: np.ndarray, describe_row: Callable[[int], str]
    ) -> None:
        classes = labels.classes.tolist()
        self._labels.add_batch(classes, labels.codes, describe_row)
        self._kept_counts.update(dict(zip(classes, kept_counts.tolist(), strict=True)))
        self.n_kept += int(kept_counts.sum())

    def check_classes(self, *, allows_missing: bool) -> None:
        classes = self._labels.parse_classes()
        counts = np.array([*self._labels.counts.values()])
        if rare_classes := [*itertools.compress(classes, find_rare_classes(counts))]:
            warn(
                f"Rare classes (fewer than 5 rows): {format_items(rare_classes)}. Check that they "
                "are not mistyped labels or a row of totals."
            )
        for name in self.keep_rates:
            self._labels.check_name(name, "keep_rate", allows_missing=allows_missing)

    def get_counts(self) -> dict[Any, tuple[int, int]]:
        """Return the rows read and kept for each class, in sorted order."""
        counts = ((count, self._kept_counts[label]) for label, count in self._labels.counts.items())
        return dict(sorted(zip(self._labels.parse_classes(), counts, strict=True)))
