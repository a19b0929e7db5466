"""Check selected rows against the peer's, and against brute force where they differ."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import pairwise_distances_argmin_min

from downsift._data.rows import take_rows

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import reference

SUBSAMPLE_ROWS = 300
METHODS_MATCHING_PEER = ("tomek", "enn", "renn", "allknn", "nearmiss-1", "nearmiss-2")
TIE_FACTOR = 1 - 1e-9


class BruteForceOracle:
    """Evaluate each method's definition for one row, from its distances to all other rows."""

    def __init__(self, X, y):
        self.y, self.codes = np.unique(np.asarray(y), return_inverse=True)[1], None
        if isinstance(X, pd.DataFrame) and len(
            categorical_columns := X.select_dtypes(exclude="number").columns
        ):
            self.codes = np.column_stack([pd.factorize(X[name])[0] for name in categorical_columns])
            X = X.drop(columns=categorical_columns)
            X = X.fillna(X.median())
            X = (X / X.std(ddof=0).replace(0, 1)).to_numpy()
        self.X = (
            X
            if sparse.issparse(X)
            else np.asarray(X.to_pandas() if hasattr(X, "to_pandas") else X, float)
        )
        self.minority_mask = self.y == np.bincount(self.y).argmin()

    def compute_squared_distances(self, row):
        if sparse.issparse(self.X):
            squared_distances = np.asarray(
                (self.X - self.X[[row] * len(self.y)]).power(2).sum(axis=1)
            ).ravel()
        else:
            squared_distances = np.einsum("ij,ij->i", *[self.X - self.X[row]] * 2)
        if self.codes is not None:
            squared_distances += 2 * (self.codes != self.codes[row]).sum(axis=1)
        squared_distances[row] = np.inf
        return squared_distances

    def find_unique_nearest(self, row):
        first, second = np.argpartition(
            squared_distances := self.compute_squared_distances(row), 1
        )[:2]
        return first if squared_distances[first] < squared_distances[second] * TIE_FACTOR else None

    def is_tomek_link(self, row, _):
        neighbor = self.find_unique_nearest(row)
        return (
            neighbor is not None
            and self.y[neighbor] != self.y[row]
            and self.find_unique_nearest(neighbor) == row
        )

    def is_removed_by_enn(self, row, sampler):
        squared_distances, same_class_mask, k = (
            self.compute_squared_distances(row),
            self.y == self.y[row],
            sampler.n_neighbors,
        )
        return (
            squared_distances[~same_class_mask].min()
            < np.partition(squared_distances[same_class_mask], k - 1)[k - 1] * TIE_FACTOR
        )

    def is_classified_correctly(self, row, kept):
        squared_distances, same_class_mask = (
            self.compute_squared_distances(row)[kept],
            self.y[kept] == self.y[row],
        )
        return (
            squared_distances[same_class_mask].min()
            < squared_distances[~same_class_mask].min() * TIE_FACTOR
        )

    def compute_nearmiss_score(self, row, k, farthest):
        distances = np.sqrt(np.sort(self.compute_squared_distances(row)[self.minority_mask]))
        return (distances[-k:] if farthest else distances[:k]).mean()


def _compute_inertia(X, y, output):
    return (pairwise_distances_argmin_min(X[y == 0], output[0][output[1] == 0])[1] ** 2).sum()


def _sample_rows(rows):
    return np.random.default_rng(0).permutation(rows)[:15]


def _has_ties(oracle, k):
    """Return whether the votes of some sampled rows depend on how ties are broken."""
    rows = np.random.default_rng(0).permutation(len(oracle.y))[:200]
    nearest = np.array(
        [np.sort(np.partition(oracle.compute_squared_distances(row), k)[: k + 1]) for row in rows]
    )
    return bool((nearest[:, :-1] >= nearest[:, 1:] * TIE_FACTOR).any())


def _matches_reference(method, sampler, X, y):
    """Compare with the slow implementation in the tests, on a subsample that it can handle."""
    rng = np.random.default_rng(0)
    labels = np.unique(np.asarray(y), return_inverse=True)[1]
    sizes = np.maximum(20, np.bincount(labels) * SUBSAMPLE_ROWS // len(labels))
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(labels == code))[:size] for code, size in enumerate(sizes)]
    )
    X, y = take_rows(X, rows), labels[rows]
    sampler = clone(sampler)
    sampler.fit_resample(X, y)
    targets = reference.get_default_targets(y)
    if method.startswith("smote"):
        X, y = clone(sampler.smote_).fit_resample(X, y)
        sampler, targets = getattr(sampler, f"{method.removeprefix('smote-')}_"), set(y)
    oracle = BruteForceOracle(X, y)
    distance_matrix = np.array([oracle.compute_squared_distances(row) for row in range(len(y))])
    k = getattr(sampler, "n_neighbors", None) or 1
    compute_expected = {
        "renn": lambda: reference.renn(distance_matrix, y, targets, k, "all")[0],
        "allknn": lambda: reference.allknn(distance_matrix, y, targets, k, "all", False),
        "ncr": lambda: reference.ncr(distance_matrix, y, targets, k, 0.5),
        "oss": lambda: reference.oss(
            distance_matrix, y, targets, sampler.seed_indices_.tolist(), k
        ),
        "smote-tomek": lambda: reference.tomek(distance_matrix, y, targets),
        "smote-enn": lambda: reference.enn(distance_matrix, y, targets, k, "all"),
    }[method]
    return sampler.sample_indices_.tolist() == list(compute_expected())


def check_rows(method, sampler, X, y, result, peer_result):
    """Return a status message and whether the rows in `result` passed the check."""
    if method == "centroids":
        ratio = _compute_inertia(X, y, result[1]) / _compute_inertia(X, y, peer_result[1])
        return f"inertia {ratio - 1:+.1%}", bool(ratio < 1.01)
    oracle, kept = BruteForceOracle(X, y), result[0]
    removed = np.setdiff1d(np.arange(len(oracle.y)), kept)
    differing = (
        np.setxor1d(kept, peer_result[0])
        if peer_result and method in METHODS_MATCHING_PEER
        else None
    )
    if differing is not None and not len(differing):
        return "same as the peer", True
    checked_rows = np.concatenate(
        [
            _sample_rows(removed),
            _sample_rows(kept),
            _sample_rows(kept[:0] if differing is None else differing),
        ]
    )
    checked_rows = checked_rows[~oracle.minority_mask[checked_rows]]
    removed_mask = np.isin(checked_rows, removed)
    if method in ("tomek", "enn"):
        is_removed = oracle.is_tomek_link if method == "tomek" else oracle.is_removed_by_enn
        passed = [is_removed(row, sampler) for row in checked_rows] == removed_mask.tolist()
    elif method == "cnn":
        passed = all(
            oracle.is_classified_correctly(row, kept) for row in checked_rows[removed_mask]
        )
    elif method in ("nearmiss-1", "nearmiss-2"):
        scores = np.array(
            [
                oracle.compute_nearmiss_score(row, sampler.n_neighbors, method == "nearmiss-2")
                for row in checked_rows
            ]
        )
        same_class_pairs = (
            oracle.y[checked_rows][~removed_mask, None] == oracle.y[checked_rows][removed_mask]
        )
        passed = not (
            same_class_pairs & (scores[~removed_mask, None] * TIE_FACTOR > scores[removed_mask])
        ).any()
    elif method in ("random", "nearmiss-3", "hardness"):
        passed = set(np.bincount(oracle.y[kept])) == {oracle.minority_mask.sum()}
        return ("quota met" if passed else "WRONG COUNT"), passed
    elif (
        differing is not None and oracle.y.max() == 1 and not _has_ties(oracle, sampler.n_neighbors)
    ):
        return f"WRONG: {len(differing)} differ from the peer, without ties", False
    elif sampler._sampling_type == "over-sampling" and method not in ("smote-tomek", "smote-enn"):
        passed = set(result[2]) == {np.bincount(oracle.y).max()}
        return ("quota met" if passed else "WRONG COUNT"), passed
    else:
        passed = _matches_reference(method, sampler, X, y)
        return ("subsample equals the reference" if passed else "WRONG"), passed
    return ("sample meets the definition" if passed else "WRONG"), bool(passed)
