"""Validation of the label column of delimited text, so that a typing error is not a class."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from downsift._data.labels import Labels, rename_classes
from downsift._errors import InputError
from downsift._io.keys import check_key_spelling
from downsift._io.parsing import MISSING_TOKENS, NULL_TOKENS, NUMBER_PARSERS, parse_columns

_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14})([.,]\d+(e[+-]\d+)?)?", re.ASCII)  # excludes 007


def _parse_numeric_labels(texts: list[str]) -> np.ndarray:
    """Parse `texts` with either decimal mark, with NaN for a non-numeric label."""
    with_dots, with_commas = (
        parse_columns(decimal_mark, [pa.array(texts)])[0].to_numpy(False).astype(float)
        for decimal_mark in NUMBER_PARSERS
    )
    return np.where(np.isnan(with_dots), with_commas, with_dots)


def check_labels(labels: Labels, column: str, describe_row: Callable[[int], str]) -> Labels:
    """Reject labels that look like typing errors, and convert integer labels from text."""
    classes = parse_classes(
        labels.classes.tolist(),
        labels.counts,
        column,
        lambda code: describe_row(int((labels.codes == code).argmax())),
    )
    return labels if classes.dtype == object else rename_classes(labels, classes)


def parse_classes(
    texts: list[str], counts: np.ndarray, column: str, locate_class: Callable[[int], str]
) -> np.ndarray:
    """Validate the distinct labels `texts`, and return them as integers if they all are."""

    def describe_label(code: int) -> str:
        return f"{texts[code][:40]!r} on {locate_class(code)}"

    numbers = _parse_numeric_labels(texts)
    is_number = ~np.isnan(numbers)
    # Among text labels, "none" or "-" may be a class; among numbers it is a missing value.
    missing = {*MISSING_TOKENS} if is_number.sum() > 1 else {*NULL_TOKENS}
    for code, text in enumerate(texts):
        if text.strip().casefold() in missing:
            raise InputError(
                f"Column {column!r} has a missing label, {describe_label(code)}. "
                "Label such rows, or pass `drop_unlabeled`."
            )
        is_column_name = text.removeprefix("\ufeff") == column and not is_number[code]
        if is_column_name and counts[code] * 20 < counts.sum():
            raise InputError(
                f"The header seems to be repeated: column {column!r} has {describe_label(code)}. "
                "Remove it."
            )
    check_key_spelling(pa.array(texts), column, describe_label)
    if is_number.sum() > 1 and 0 < counts[~is_number].sum() * 20 < counts.sum():
        raise InputError(
            f"Column {column!r} has numbers for labels, but also "
            f"{describe_label(int(is_number.argmin()))}. Correct it."
        )
    has_many_classes = (len(texts) > 20 and len(texts) * 10 > counts.sum()) or len(texts) > 100
    is_fractional = numbers != np.round(numbers)
    if has_many_classes and is_number.all() and is_fractional.any():
        raise InputError(
            f"Column {column!r} is continuous: it has {len(texts):,} values, such as "
            f"{describe_label(int(is_fractional.argmax()))}. Resampling needs classes, "
            "so bin it first, or pass `positive_above`."
        )
    if is_fractional.any() or not all(map(_PLAIN_NUMBER.fullmatch, texts)):
        return np.array(texts, object)
    distinct, n_spellings = np.unique(numbers, return_counts=True)
    if n_spellings.max() > 1:
        first, second = np.flatnonzero(numbers == distinct[n_spellings.argmax()])[:2]
        raise InputError(
            f"Column {column!r} spells one number in two ways: {describe_label(first)} and "
            f"{describe_label(second)}. Spell them alike."
        )
    return numbers.astype(np.int64)
