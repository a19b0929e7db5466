"""The contract of every sampler, for every input container."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import SAMPLERS, as_array, get_sampler_id
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import downsift as ds
from downsift._base.distance_sampler import GeneratingSampler
from downsift._base.sampler import get_last_result

every_sampler = pytest.mark.parametrize("sampler", SAMPLERS, ids=get_sampler_id)


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def make_noncanonical_csr(X):
    """Each value split over two entries, with the columns in descending order."""
    columns = np.tile(np.arange(X.shape[1])[::-1], 2 * len(X))
    values = np.hstack([X[:, ::-1] / 2] * 2).ravel()
    return sparse.csr_array((values, columns, np.arange(len(X) + 1) * 2 * X.shape[1]), X.shape)


CONTAINERS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": make_read_only,
    "list": np.ndarray.tolist,
    "csr_matrix": sparse.csr_matrix,
    "csc_array": sparse.csc_array,
    "coo_array": sparse.coo_array,
    "untidy csr": make_noncanonical_csr,
    "pandas": lambda X: pd.DataFrame(X, columns=list("abcde"), index=np.arange(len(X))[::-1]),
    "pandas repeats": lambda X: pd.DataFrame(X, columns=list("aabbc"), index=["x"] * len(X)),
    "polars": lambda X: pl.DataFrame(X, schema=list("abcde")),
    "arrow": lambda X: pa.table(list(X.T), names=list("abcde")),
    "arrow repeats": lambda X: pa.table(list(X.T), names=list("aabbc")),
}
CLASS_NAMES = np.array(["no", "yes"])
LABELS = {
    "text": lambda y: CLASS_NAMES[y],
    "boolean": lambda y: y == 1,
    "float": lambda y: y * 2.0 - 1,
    "far apart": lambda y: y * 2**60,
    "list": lambda y: CLASS_NAMES[y].tolist(),
    "column": lambda y: y[:, None],
    "one-hot": lambda y: np.eye(2, dtype=int)[y],
    "one-hot frame": lambda y: pd.get_dummies(CLASS_NAMES[y]),
    "one-hot sparse": lambda y: sparse.csr_array(np.eye(2)[y]),
    "series": lambda y: pd.Series(CLASS_NAMES[y], name="label"),
    "nullable": lambda y: pd.Series(y, dtype="Int64"),
    "categorical": lambda y: pd.Categorical(CLASS_NAMES[y], ["yes", "unused", "no"]),
    "frame": lambda y: pd.DataFrame({"label": y}),
    "polars": lambda y: pl.Series("label", CLASS_NAMES[y], pl.Categorical),
    "arrow": lambda y: pa.chunked_array([CLASS_NAMES[y[:9]], CLASS_NAMES[y[9:]]]),
}


@every_sampler
def test_fit_resample_preserves_x_container_and_rows(sampler, blobs):
    X, y = blobs
    expected_X, expected_y = clone(sampler).fit_resample(X, y)
    for name, convert in CONTAINERS.items():
        X_input, fitted = convert(X), clone(sampler)
        before = copy.deepcopy(X_input)
        if sparse.issparse(X_input) and isinstance(
            sampler, ds.CaseControlSampler | ds.InstanceHardnessThreshold
        ):
            assert type(fitted.fit_resample(X_input, y)[0]) is type(X_input)  # the model differs
            continue
        new_X, new_y = fitted.fit_resample(X_input, y)
        kept = get_last_result(fitted).kept
        assert type(new_X) is type(X_input), name
        assert_array_equal(new_y, expected_y, name)
        assert_allclose(as_array(new_X), expected_X, 1e-12, 1e-12, err_msg=name)
        assert_array_equal(as_array(new_X)[: len(kept)], X[kept])
        assert_array_equal(as_array(X_input), as_array(before))
        assert (np.diff(kept) > 0).all()
        assert fitted.n_features_in_ == 5
        if isinstance(X_input, pd.DataFrame):
            index = fitted.fit_resample(X_input, pd.Series(y, X_input.index))[0].index
            assert index[: len(kept)].equals(X_input.index[kept])
            assert not index[len(kept) :].isin(X_input.index).any()
            assert list(new_X.columns) == list(fitted.feature_names_in_) == list(X_input.columns)
        if name == "untidy csr":
            assert_array_equal(X_input.indices, before.indices)


@every_sampler
def test_fit_resample_preserves_y_container_and_rows(sampler, blobs):
    X, y = blobs
    expected_X, expected_y = clone(sampler).fit_resample(X, y)
    for name, convert in LABELS.items():
        new_X, new_y = clone(sampler).fit_resample(X, convert(y))
        assert_array_equal(new_X, expected_X, name)
        assert type(new_y) is type(convert(y))
        assert getattr(new_y, "dtype", None) == getattr(convert(y), "dtype", None)
        assert_array_equal(as_array(new_y), as_array(convert(expected_y)), name)


@every_sampler
def test_result_is_independent_of_n_jobs(sampler):
    rng = np.random.default_rng(0)
    X, y = rng.integers(12, size=(2500, 3)).astype(float), rng.choice(3, 2500, p=[0.8, 0.15, 0.05])
    X[y > 0] += 5
    serial, parallel = (clone(sampler).set_params(n_jobs=n).fit_resample(X, y)[0] for n in (1, 4))
    assert_array_equal(serial, parallel)


@every_sampler
def test_sampler_follows_estimator_api(sampler, blobs):
    sampler = clone(sampler)
    with pytest.raises(NotFittedError):
        sampler.summary()
    assert sampler.fit(*blobs) is sampler
    assert set(sampler.sampling_strategy_) == (
        {1} if isinstance(sampler, GeneratingSampler) else {0}
    )
    expected = sampler.fit_resample(*blobs)[0]
    restored = pickle.loads(pickle.dumps(sampler))
    assert restored.summary() == sampler.summary()
    assert_array_equal(restored.fit_resample(*blobs)[0], expected)


@every_sampler
def test_explain_and_summary_match_output(sampler, mixed, as_frame):
    X, y = as_frame(mixed[0].drop(columns="id")), mixed[1]
    sampler = clone(sampler)
    _, new_y = sampler.fit_resample(X, y)
    table = sampler.explain(X, y)
    assert type(table) is type(X)
    explanation, kept = pa.table(table).to_pandas(), get_last_result(sampler).kept
    removed, generated = (
        explanation[explanation["action"] == action] for action in ("removed", "generated")
    )
    assert sorted([*removed["position"], *kept]) == list(range(len(y)))
    assert list(generated["position"]) == list(range(len(kept), len(new_y)))
    assert explanation["reason"].str.len().min() > 15
    assert explanation.loc[:, "reason":].iloc[:, 1:].notna().any(axis=1).all()
    for label, counts in sampler.summary().classes.items():
        label_arrays = (y, removed["class"], generated["class"], new_y)
        assert counts == tuple((labels == label).sum() for labels in label_arrays)


@pytest.mark.parametrize(
    "state", [lambda: 3, lambda: np.random.RandomState(3), lambda: np.random.default_rng(3)]
)
def test_random_state_is_reproducible(state, blobs):
    first, second, other = (
        ds.RandomUnderSampler(random_state=s).fit_resample(*blobs)[0] for s in (state(), state(), 4)
    )
    assert_array_equal(first, second)
    assert not np.array_equal(first, other)


def test_fit_resample_accepts_memmap(blobs, tmp_path):
    X, y = blobs
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(
        ds.TomekLinks().fit_resample(mapped, y)[0], ds.TomekLinks().fit_resample(X, y)[0]
    )


def test_fit_resample_does_not_densify_wide_sparse_input(blobs):
    X, y = blobs
    narrow = sparse.coo_array(X)
    wide = sparse.csr_array((narrow.data, (narrow.row, narrow.col * 10**6)), (len(X), 10**7))
    assert_array_equal(ds.AllKNN().fit_resample(wide, y)[1], ds.AllKNN().fit_resample(X, y)[1])


X4, Y4 = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
BAD_INPUT = [
    (X4, [0, 1, 0], "X has 4 rows and y has 3"),
    (X4, [1, 1, 1, 1], "only one class"),
    (np.empty((0, 2)), [], "no rows"),
    (X4, [0.5, 0.1, 0.2, 1.0], "continuous"),
    (X4, [[1, 1], [0, 1], [1, 0], [1, 0]], "Multilabel"),
    (X4, [0, None, 1, 1], "missing label.* row 1"),
    (X4, pd.Series([0, 1, np.nan, 1], name="sick"), "'sick'.* missing label.* row 2"),
    (X4, [0, "a", 0, "a"], "mixes types"),
    (X4, None, "y is None"),
    ({"a": X4}, Y4, "X is a dict"),
    (pl.LazyFrame({"a": Y4}), Y4, "collect"),
]


@every_sampler
def test_fit_resample_rejects_invalid_input(sampler):
    for X, y, message in BAD_INPUT:
        with pytest.raises((ValueError, TypeError), match=message):
            clone(sampler).fit_resample(X, y)
    if not isinstance(sampler, ds.RandomUnderSampler | ds.RandomOverSampler | ds.SMOTEN):
        X = np.array([[0, 0], [1, 1], [2, -np.inf], [3, np.inf]])
        for X_input in (X, sparse.csr_array(X)):
            with pytest.raises(ValueError, match="Column 1 has an infinite value in row 2"):
                clone(sampler).fit_resample(X_input, Y4)
        for X_input in (np.zeros(4), [[1], [1, 2], [3], [4]]):
            with pytest.raises(ValueError, match="dimension"):
                clone(sampler).fit_resample(X_input, Y4)


@every_sampler
def test_fit_resample_validates_every_parameter(sampler, blobs):
    for name in sampler.get_params(deep=False).keys() - {"verbose"}:
        with pytest.raises(ValueError, match=name):
            clone(sampler).set_params(**{name: "nonsense"}).fit_resample(*blobs)


def test_explain_includes_pandas_index_and_position(blobs):
    X = pd.DataFrame(blobs[0], index=[f"r{row}" for row in range(400)])
    sampler = ds.SMOTEENN(random_state=0)
    X_resampled, _ = sampler.fit_resample(X, blobs[1])
    explanation = sampler.explain(X, blobs[1])
    assert list(explanation)[:2] == ["position", "index"]
    for action, rows in {"removed": X, "generated": X_resampled}.items():
        action_rows = explanation[explanation["action"] == action]
        assert action_rows["index"].tolist() == rows.index[action_rows["position"]].tolist() != []
