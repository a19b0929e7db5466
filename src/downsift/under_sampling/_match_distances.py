"""Transforms after which Euclidean distance equals Mahalanobis or propensity logit distance.

Products use `einsum`, because BLAS may round identical rows differently and break distance ties.
"""

from typing import Any

import numpy as np
from scipy import sparse
lazy from sklearn.linear_model import LogisticRegression

from downsift._errors import InputError
from downsift._kernels.distance import Dense, compute_paired_distances
from downsift._neighbors.index import DistanceScale

MAX_DENSE_COLUMNS = 500


def whiten_features(features: Any, is_case: np.ndarray) -> np.ndarray:
    """Whiten by the pooled within-class covariance. Zero-variance directions map to zero."""
    if sparse.issparse(features):
        if features.shape[1] > MAX_DENSE_COLUMNS:
            raise InputError(
                f"The encoded features have {features.shape[1]:,} columns, and the limit for "
                f"`distance='mahalanobis'` is {MAX_DENSE_COLUMNS}. Add the columns with the most "
                "categories to `ignore`; they can still be used in `exact`."
            )
        features = features.toarray()
    groups = (features[is_case], features[~is_case])
    centered = np.vstack([group - group.mean(axis=0) for group in groups])
    variances, eigenvectors = np.linalg.eigh(centered.T @ centered / max(1, len(centered) - 2))
    is_kept = variances > 1e-10 * variances.max()
    scales = np.where(is_kept, np.abs(variances), np.inf) ** -0.5
    return np.einsum("ij,jk->ik", features, eigenvectors * scales)


def compute_pair_distances(points: Dense, pairs: np.ndarray, scale: DistanceScale) -> np.ndarray:
    squared = np.empty(len(pairs))
    cases, controls = np.ascontiguousarray(pairs.T, np.int64)
    compute_paired_distances(points, cases, points, controls, squared)
    return scale.to_distance(squared)


def compute_propensity_logits(features: Any, is_case: np.ndarray) -> np.ndarray:
    """Return logistic regression logits, regularized only enough to handle collinear columns."""
    solver = "newton-cholesky" if features.shape[1] <= MAX_DENSE_COLUMNS else "newton-cg"
    # A large sample_weight weakens the penalty in every scikit-learn version, whereas the penalty's
    # parameter is named C before 1.10 and alpha from 1.10.
    model = LogisticRegression(solver=solver, tol=1e-8).fit(features, is_case, sample_weight=1e7)
    coefficients = model.coef_[0]
    terms = (
        features @ coefficients
        if sparse.issparse(features)
        else np.einsum("ij,j->i", features, coefficients)
    )
    return terms + model.intercept_[0]
