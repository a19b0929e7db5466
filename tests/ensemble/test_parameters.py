"""The ensembles' parameters and fitted attributes."""

import numpy as np
import pandas as pd
import pytest
from helpers import get_sampler_id, make_population
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import downsift as ds

AVERAGING_MODELS = [
    ds.BalancedRandomForestClassifier(),
    ds.BalancedBaggingClassifier(max_features=0.6),
    ds.EasyEnsembleClassifier(estimator=LogisticRegression()),
    ds.SelfPacedEnsembleClassifier(calibrate=False),
    ds.ResampledClassifier(ds.RandomUnderSampler(), LogisticRegression(), calibrate=False),
]


@pytest.mark.parametrize("model", AVERAGING_MODELS, ids=get_sampler_id)
def test_predictions_use_the_estimators_attribute(model, blobs):
    X, y = blobs
    first, second = (
        clone(model).set_params(n_estimators=3, random_state=seed).fit(X, y) for seed in (0, 1)
    )
    expected = [first.predict_proba(X), second.predict_proba(X)]
    first.estimators_ += second.estimators_
    assert_allclose(first.predict_proba(X), np.mean(expected, axis=0))
    first.estimators_ = first.estimators_[3:]
    assert_allclose(first.predict_proba(X), expected[1])


def test_predict_rejects_estimators_from_a_fit_with_another_transformer(blobs):
    model = ds.ResampledClassifier([ds.NearMiss(), StandardScaler()], LogisticRegression())
    model.fit(*blobs).estimators_ += clone(model).fit(*blobs).estimators_
    with pytest.raises(ValueError, match="from another fit"):
        model.predict(blobs[0])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("strategy", [{0: 40, 1: 40}, 0.45])
def test_sampling_strategy_is_clipped_to_each_bootstrap_sample(seed, strategy):
    X, y = np.random.default_rng(0).normal(size=(157, 2)), (np.arange(157) >= 47).astype(int)
    model = ds.BalancedBaggingClassifier(sampling_strategy=strategy, random_state=seed).fit(X, y)
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        counts = np.bincount(y[rows])
        limit = 40 if isinstance(strategy, dict) else int(counts[0] / 0.45)
        assert_array_equal(member.counts, np.minimum(counts, limit))
    with pytest.raises(ValueError, match="only 47"):
        model.set_params(sampling_strategy={0: 48}).fit(X, y)


@pytest.mark.parametrize(
    "model_class", [ds.BalancedBaggingClassifier, ds.BalancedRandomForestClassifier]
)
def test_warm_start_with_oob_score_requires_the_same_rows(model_class, blobs):
    X, y = blobs
    model = model_class(n_estimators=30, warm_start=True, oob_score=True, random_state=0).fit(X, y)
    expected = clone(model).set_params(n_estimators=40).fit(X, y).oob_score_
    assert model.set_params(n_estimators=40).fit(X, y).oob_score_ == expected
    with pytest.raises(ValueError, match="same rows"):
        model.set_params(n_estimators=50).fit(X[:200], y[:200])
    assert not hasattr(model.set_params(oob_score=False).fit(X[:200], y[:200]), "oob_score_")


@pytest.mark.parametrize(("max_samples", "expected"), [(0.5, 200), (150, 150)])
def test_bagging_max_samples_and_max_features(max_samples, expected, blobs):
    model = ds.BalancedBaggingClassifier(max_samples=max_samples, max_features=2).fit(*blobs)
    assert set(map(len, model.estimators_samples_)) == {expected}
    assert {member[-1].n_features_in_ for member in model.estimators_} == {2}
    assert len(np.unique(model.estimators_features_)) > 2


@pytest.mark.parametrize(("max_samples", "expected"), [(0.1, 40), (30, 30), (1.5, 120)])
def test_forest_max_samples_and_max_features(max_samples, expected, blobs):
    X, y = blobs[0], np.arange(400) < 60
    model = ds.BalancedRandomForestClassifier(
        3, bootstrap=True, max_samples=max_samples, max_features=4
    )
    assert set(map(len, model.fit(X, y).estimators_samples_)) == {expected}
    assert {tree.max_features_ for tree in model.estimators_} == {4}
    assert model.apply(X).shape == (400, 3)


@pytest.mark.parametrize(
    ("class_weight", "bootstrap", "expected"),
    [
        (None, False, 0.5),
        ({False: 1, True: 3}, False, 0.75),
        ("balanced", False, 0.9),
        ("balanced_subsample", False, 0.9),
        ("balanced_subsample", True, 0.5),
    ],
)
def test_forest_class_weight(class_weight, bootstrap, expected):
    X, y = np.zeros((400, 1)), np.arange(400) < 40
    model = ds.BalancedRandomForestClassifier(3, class_weight=class_weight, bootstrap=bootstrap)
    assert model.fit(X, y).predict_proba(X)[0, 1] == pytest.approx(expected)


@pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(),
    reason="trees take categories from scikit-learn 1.10",
)
@pytest.mark.parametrize(
    "name", sorted({*ds.ensemble.__all__} - {"BalancedRandomForestClassifier"})
)
def test_fit_passes_the_category_dtype_to_the_tree(name):
    levels = np.random.default_rng(0).integers(60, size=3000)
    y = (levels % 2 == 0) & (make_population(3000, 0, (0, 0))[1] == 1)
    X = pd.DataFrame({"level": pd.Categorical(levels)})
    tree = DecisionTreeClassifier(max_depth=1, categorical_features="from_dtype")
    model = getattr(ds, name)(estimator=tree, n_estimators=2, random_state=0).fit(X, y)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.8


def test_rusboost_weights_follow_sliced_estimators(blobs):
    X, y = blobs
    model = ds.RUSBoostClassifier(n_estimators=20, random_state=0).fit(X, y)
    model.estimators_ = model.estimators_[10:]
    votes = [2 * estimator.predict(X) - 1 for estimator in model.estimators_]
    assert_array_equal(model.predict(X), model.estimator_weights_[10:] @ votes > 0)


@pytest.mark.parametrize("model", AVERAGING_MODELS, ids=get_sampler_id)
def test_predict_rejects_estimators_with_different_classes(model):
    X, y, _ = make_population(600, 0, (0, -1, -1))
    model = clone(model).set_params(n_estimators=2)
    model.fit(X, y).estimators_ += clone(model).fit(X[y > 0], y[y > 0]).estimators_
    with pytest.raises(ValueError, match="other classes"):
        model.predict(X)
