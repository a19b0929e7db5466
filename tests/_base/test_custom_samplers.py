"""Subclasses of the public base classes, and pipelines without samplers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.pipeline
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import downsift as ds
from downsift.base import BaseSampler
from downsift.over_sampling.base import BaseOverSampler
from downsift.pipeline import make_pipeline
from downsift.under_sampling.base import BaseCleaningSampler, BaseUnderSampler


class KeepFirst(BaseUnderSampler):
    def _fit_resample(self, X, y):
        quotas = self.sampling_strategy_
        parts = [np.flatnonzero(y == label)[: quotas.get(label)] for label in np.unique(y)]
        self.sample_indices_ = rows = np.concatenate(parts)
        return X[rows], y[rows]


class Repeat(BaseOverSampler):
    def _fit_resample(self, X, y):
        counts = self.sampling_strategy_.items()
        added = [np.resize(np.flatnonzero(y == label), count) for label, count in counts]
        rows = np.concatenate([np.arange(len(y)), *added])
        return X[rows], y[rows]


class DropFirst(BaseCleaningSampler):
    def _fit_resample(self, X, y):
        rows = np.delete(np.arange(len(y)), np.isin(y, list(self.sampling_strategy_)).argmax())
        return X[rows], y[rows]


class Stride(BaseSampler):
    def __init__(self, step=3):
        self.step = step

    def _fit_resample(self, X, y):
        return X[:: self.step], y[:: self.step]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": 2**60 + np.arange(200), "x": rng.normal(size=200)}, index=range(5, 205))
    X["site"] = rng.choice(["a", "b", None], 200)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200) % 9, "D")
    return X, pd.Series(np.where(np.arange(200) % 5, "no", "yes"), X.index, name="label")


@pytest.mark.parametrize(
    ("sampler", "counts"),
    [
        (KeepFirst(0.5), [80, 40]),
        (Repeat(), [160, 160]),
        (DropFirst(), [159, 40]),
        (Stride(), [53, 14]),
    ],
)
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, lambda X: pa.table(X.reset_index(drop=True))]
)
@pytest.mark.parametrize("columns", [["id", "x"], ["id", "x", "site", "day"]])
def test_subclass_returns_unchanged_rows_in_the_input_container(
    table, sampler, counts, convert, columns
):
    X, y = convert(table[0][columns]), table[1]
    X_new, y_new = sampler.fit_resample(X, y)
    assert type(X_new) is type(X) and y_new.name == "label"
    assert y_new.value_counts().sort_index().tolist() == counts
    output = X_new if isinstance(X_new, pd.DataFrame) else X_new.to_pandas()
    expected = table[0][columns].iloc[output["id"] - 2**60]
    pd.testing.assert_frame_equal(output.reset_index(drop=True), expected.reset_index(drop=True))


@pytest.mark.parametrize("sampler", [KeepFirst(), Repeat()])
def test_sparse_input_and_one_hot_labels(sampler):
    X, y = sparse.csr_array(np.eye(30)), np.eye(2, dtype=int)[(np.arange(30) < 10) * 1]
    X_new, y_new = sampler.fit_resample(X, y)
    np.testing.assert_array_equal(y_new, y[X_new.argmax(axis=1)])
    assert len(set(y_new.sum(axis=0))) == 1


@pytest.mark.parametrize("sampler", [KeepFirst(), Repeat(), DropFirst(), Stride()])
def test_subclass_works_in_pipeline_classifiers_and_compare(table, sampler):
    X, y = table[0].drop(columns="id"), table[1]
    pipeline = make_pipeline(sampler, LogisticRegression()).fit(X[["x"]], y)
    expected = LogisticRegression().fit(*sampler.fit_resample(X[["x"]], y))
    np.testing.assert_array_equal(pipeline[-1].coef_, expected.coef_)
    for model in (
        ds.ResampledClassifier(sampler, LogisticRegression()),
        ds.BalancedBaggingClassifier(n_estimators=2, sampler=sampler, calibrate=True),
    ):
        assert model.fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(0.2, abs=0.05)
    result = ds.compare(X, y, {"custom": sampler}, cv=2)
    assert not result.errors and not result.every_sampler_failed


def test_sample_weights_follow_sample_indices(table):
    X, y, weights = table[0][["x"]], table[1], np.arange(200.0)
    pipeline = make_pipeline(KeepFirst(), LogisticRegression()).fit(X, y, sample_weight=weights)
    rows = pipeline[0].sample_indices_
    expected = LogisticRegression().fit(X.iloc[rows], y.iloc[rows], weights[rows])
    np.testing.assert_array_equal(pipeline[-1].coef_, expected.coef_)
    with pytest.raises(TypeError, match="setting sample_indices_"):
        make_pipeline(Repeat(), LogisticRegression()).fit(X, y, sample_weight=weights)


def test_built_in_sampler_refuses_an_override_that_it_would_ignore():
    assert isinstance(ds.SMOTE(), BaseSampler)
    with pytest.raises(TypeError, match="never be called"):
        type("Custom", (ds.SMOTE,), {"_fit_resample": lambda self, X, y: (X, y)})


def test_to_sklearn_predicts_the_same_without_downsift(table):
    X, y = table[0][["x"]], table[1]
    inner = make_pipeline(ds.TomekLinks(), StandardScaler())
    pipeline = make_pipeline(inner, make_pipeline(ds.SMOTE()), KeepFirst(), LogisticRegression())
    with pytest.raises(NotFittedError):
        pipeline.to_sklearn()
    plain = pipeline.fit(X, y).to_sklearn()
    assert type(plain) is type(plain[0]) is sklearn.pipeline.Pipeline and len(plain) == 2
    assert b"downsift" not in pickle.dumps(plain)
    np.testing.assert_array_equal(plain.predict_proba(X), pipeline.predict_proba(X))
    with pytest.raises(ValueError, match="cannot run without downsift"):
        make_pipeline(ds.EasyEnsembleClassifier(1)).fit(X, y).to_sklearn()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_values_survive_the_conversion_to_an_array(convert):
    class AddMean(BaseSampler):
        def _fit_resample(self, X, y):
            return np.vstack([X, X.mean(axis=0)]), np.append(y, 0)

    X = convert(pd.DataFrame({"id": pd.array([2**60 + 1, None], "Int64"), "x": [0.5, 1]}))
    assert Stride(1).fit_resample(X, [0, 1])[0]["id"][0] == 2**60 + 1
    X = convert(pd.DataFrame({"flag": [True, False]}))
    assert list(AddMean().fit_resample(X, [0, 1])[0]["flag"]) == [1, 0, 0.5]
