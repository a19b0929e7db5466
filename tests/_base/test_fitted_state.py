"""The pandas index of the output, and what a fitted sampler stores."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import SAMPLERS, get_sampler_id, make_population
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import downsift as ds


@pytest.mark.parametrize("sampler", [*SAMPLERS, ds.FunctionSampler()], ids=get_sampler_id)
@pytest.mark.parametrize("pandas_inputs", ["X", "y", "both", "both, with different indexes"])
def test_fit_resample_keeps_index_only_if_both_inputs_are_pandas(sampler, pandas_inputs, blobs):
    X, y = blobs
    index = np.random.default_rng(0).permutation(1000)[:400]
    if pandas_inputs != "y":
        X = pd.DataFrame(X, index)
    if pandas_inputs != "X":
        y = pd.Series(y, index + 5000 * ("different" in pandas_inputs))
    expected_labels = clone(sampler).fit_resample(*blobs)[1]
    X_new, y_new = clone(sampler).fit_resample(X, y)
    assert_array_equal(pd.DataFrame(X_new).assign(label=y_new)["label"], expected_labels)
    is_kept = "both" in pandas_inputs or (
        pandas_inputs == "X" and type(sampler) is ds.RandomUnderSampler
    )
    output_index = (y_new if pandas_inputs == "y" else X_new).index
    assert output_index.equals(pd.RangeIndex(len(y_new))) != is_kept


def test_explain_reports_output_index_of_generated_rows(blobs):
    X = pd.DataFrame(blobs[0], np.arange(400) * 7)
    for y in (blobs[1], pd.Series(blobs[1], X.index)):
        sampler = ds.SMOTE(random_state=0)
        X_new, _ = sampler.fit_resample(X, y)
        assert_array_equal(sampler.explain(X, y)["index"], X_new.index[400:])


@pytest.mark.parametrize(
    "sampler",
    [*SAMPLERS, ds.CaseControlSampler(estimator=LogisticRegression())],
    ids=get_sampler_id,
)
@pytest.mark.parametrize("dtype", [str, "category"])
def test_pickled_sampler_omits_input_values_and_supports_explain(sampler, dtype, blobs):
    X = pd.DataFrame(blobs[0]).add_prefix("x")
    X["name"] = pd.Series([f"customer{row}" for row in range(400)], dtype=dtype)
    sampler = clone(sampler)
    sampler.fit_resample(X, blobs[1])
    pickled = pickle.dumps(sampler)
    assert b"customer" not in pickled
    restored = pickle.loads(pickled)
    assert restored.explain(X, blobs[1]).equals(sampler.explain(X, blobs[1]))
    assert restored.summary() == sampler.summary()


def test_bagging_pickle_omits_per_estimator_row_indices():
    X, y, _ = make_population(50_000, 0, (0, -5.5))
    model = ds.BalancedBaggingClassifier(LogisticRegression(), random_state=0).fit(X, y)
    restored = pickle.loads(pickled := pickle.dumps(model))
    assert len(pickled) < 3 * len(y)
    assert_array_equal(restored.estimators_samples_, model.estimators_samples_)


@pytest.mark.parametrize(
    "sampler", [ds.CaseControlSampler(), ds.RandomUnderSampler(by="plan")], ids=get_sampler_id
)
def test_inclusion_probabilities_and_explain_check_the_column_names(sampler, mixed):
    X, y = mixed
    sampler.fit_resample(X, y)
    with pytest.raises(ValueError, match="feature names"):
        sampler.inclusion_probabilities(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="same X and y"):
        sampler.explain(X.iloc[:, ::-1], y)


@pytest.mark.parametrize(
    "sampler_class", [ds.SMOTEENN, ds.SMOTETomek, ds.NeighbourhoodCleaningRule]
)
def test_a_callable_sampling_strategy_is_called_once(sampler_class, blobs):
    calls = []
    sampler_class(sampling_strategy=lambda y: calls.append(y) or {0: 400}).fit_resample(*blobs)
    assert len(calls) == 1


def test_shrinkage_uses_the_count_of_all_rows():
    X, y = np.random.default_rng(0).normal(size=(20_000, 2)), np.arange(20_000) < 200
    sampler = ds.RandomOverSampler(shrinkage=1, random_state=0)
    noise = (sampler.fit_resample(X, y)[0] - X[sampler.sample_indices_])[20_000:]
    assert_allclose(noise.std(axis=0), X[y].std(axis=0) * 20_000 ** (-1 / 6), rtol=0.03)


def test_fit_resample_rejects_all_distinct_labels():
    with pytest.raises(ValueError, match="300 distinct values in 300 rows"):
        ds.RandomUnderSampler().fit_resample(np.zeros((300, 1)), np.arange(300))
