"""Leakage through ids that occur in both the training and the test rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from downsift._data.columns import encode_levels, get_levels
from downsift._diagnostics.identifiers import MAX_CATEGORICAL_ID_LEVELS, MAX_INSPECTED_ROWS
from downsift._errors import InputError
from downsift._text import warn

MAX_CHECKED_ROWS = 1_000_000
MIN_LEAKING_AGREEMENT = 0.1
N_PERMUTATIONS = 20


def _compute_label_agreement(groups: np.ndarray, codes: np.ndarray) -> float:
    """Return the chance-corrected label agreement within groups: 0 at chance, and at most 1."""
    _, cells, cell_sizes = np.unique(groups * (codes.max() + 1) + codes, False, True, True)
    n_other_rows = np.bincount(groups)[groups] - 1
    chance_agreement = (np.bincount(codes) / len(codes))[codes]
    excess_agreement = np.where(
        n_other_rows, (cell_sizes[cells] - 1) / np.maximum(n_other_rows, 1) - chance_agreement, 0
    )
    return float(excess_agreement.sum() / max((1 - chance_agreement).sum(), 1e-9))


def would_leak_labels(column: pa.ChunkedArray, codes: np.ndarray) -> bool:
    """Return whether rows with the same id agree on the label significantly above chance."""
    levels = get_levels(column).drop_null()
    if len(levels) == len(column) - column.null_count:
        return False
    groups = encode_levels(column, levels).astype(np.int64)
    is_missing = groups == len(levels)
    groups[is_missing] += np.arange(np.count_nonzero(is_missing))  # one group per missing id
    codes = codes.astype(np.int64)
    if (agreement := _compute_label_agreement(groups, codes)) < MIN_LEAKING_AGREEMENT:
        return False
    rng = np.random.default_rng(0)
    permutations = range(N_PERMUTATIONS if len(codes) < MAX_INSPECTED_ROWS else 3)
    null_agreements = [
        _compute_label_agreement(groups, rng.permutation(codes)) for _ in permutations
    ]
    return bool(agreement > np.mean(null_agreements) + 4 * np.std(null_agreements))


def check_random_split(name: str, ids: pa.ChunkedArray, codes: np.ndarray) -> None:
    """Raise InputError if a random split would leak the label through `ids`.

    Only warn if they have at most `MAX_CATEGORICAL_ID_LEVELS` distinct values.
    """
    ids = ids[:MAX_CHECKED_ROWS]
    if not would_leak_labels(ids, codes[: len(ids)]):
        return
    message = (
        f"Rows with the same {name!r} tend to have the same label, so a random split leaks it. "
        f"Pass `groups=X[{name!r}]`, or `allow_repeated_ids=True` to split at random anyway."
    )
    if len(get_levels(ids).drop_null()) > MAX_CATEGORICAL_ID_LEVELS:
        raise InputError(message)
    warn(message)  # a low-cardinality id may be a site, which also occurs in new data


def compute_id_overlap(
    ids: pa.ChunkedArray, folds: Sequence[tuple[np.ndarray, np.ndarray]]
) -> float:
    """Return the fraction of test rows whose id is also in the training rows of their fold."""
    levels = get_levels(ids).drop_null()
    codes = encode_levels(ids, levels)
    is_shared = [
        np.isin(codes[test], codes[train]) & (codes[test] < len(levels)) for train, test in folds
    ]
    return float(np.concatenate(is_shared).mean())


def describe_id_overlap(overlap: dict[str, float]) -> list[str]:
    return [
        f"Test rows whose {name!r} is also in the training rows: {fraction:.1%}. The scores apply "
        "to returning ids, and may be lower for new ones."
        for name, fraction in overlap.items()
    ]
