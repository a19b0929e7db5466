"""Every sampler in the registry, and helpers that several tests share."""

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

from downsift._base.registry import METHODS, make_sampler
from downsift._base.sampler import get_last_result

SAMPLER_PARAMETERS = {
    "hardness": [{"estimator": RandomForestClassifier(5), "cv": 2}],
    "random-over": [{}, {"shrinkage": 0.5}],
    "centroids": [{"voting": "soft"}, {"voting": "hard"}],
}
SAMPLERS = [
    make_sampler(name, 0, **parameters)
    for name in METHODS
    for parameters in SAMPLER_PARAMETERS.get(name, [{}])
]


def get_sampler_id(sampler):
    return f"{type(sampler).__name__}{getattr(sampler, 'version', getattr(sampler, 'voting', ''))}"


def as_array(data):
    if isinstance(data, pa.Table):
        return np.column_stack(data.columns)
    return data.toarray() if sparse.issparse(data) else np.asarray(data)


def make_population(row_count, seed, intercepts=(0, -3.8)):
    """Features, labels and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    probabilities = softmax(
        1.4 * X[:, : len(intercepts)] * (np.arange(len(intercepts)) > 0) + intercepts, axis=1
    )
    return X, (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1), probabilities


def resample_indices(sampler, X, y, **parameters):
    sampler = clone(sampler).set_params(**parameters)
    sampler.fit_resample(X, y)
    return get_kept_indices(sampler)


def get_kept_indices(sampler):
    """`sample_indices_`, or for soft cluster centroids the indices of the unchanged rows."""
    return getattr(sampler, "sample_indices_", get_last_result(sampler).kept)


def make_labels(**sizes):
    return np.repeat(list(sizes), list(sizes.values()))
