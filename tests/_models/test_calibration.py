"""Probability calibration, tested through ResampledClassifier."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import SAMPLERS, get_sampler_id, make_population
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import downsift as ds
from downsift import ResampledClassifier
from downsift._data.labels import read_labels
from downsift._splitting.folds import make_calibration_folds

NUMERIC_SAMPLERS = [sampler for sampler in SAMPLERS if not isinstance(sampler, ds.SMOTEN)]


@pytest.mark.parametrize(
    "sampler", [*NUMERIC_SAMPLERS, [ds.TomekLinks(), ds.RandomUnderSampler()]], ids=get_sampler_id
)
@pytest.mark.parametrize("intercepts", [(0, -3.8), (0, -3, -3.5)])
def test_predict_proba_matches_the_original_class_rates(sampler, intercepts):
    (X, y, _), (X_test, _, true_probabilities) = (
        make_population(5000, 0, intercepts),
        make_population(5000, 1, intercepts),
    )
    model = ResampledClassifier(sampler, LogisticRegression(), cv=3, random_state=0).fit(X, y)
    assert_allclose(
        model.predict_proba(X_test).mean(axis=0), true_probabilities.mean(axis=0), rtol=0.25
    )
    assert model.calibration_ == "held-out"


@pytest.mark.parametrize(
    "sampler", [ds.RandomUnderSampler(), ds.CaseControlSampler()], ids=get_sampler_id
)
def test_predict_proba_is_calibrated_in_every_decile(sampler):
    X_test, y_test, true_probabilities = make_population(40_000, 9, (0, -3.6))
    deciles = np.argsort(true_probabilities[:, 1]).reshape(10, -1)
    ratios, auc_scores = [], []
    for seed in range(3):
        model = ResampledClassifier(sampler, LogisticRegression(), random_state=seed)
        probabilities = model.fit(*make_population(10_000, seed, (0, -3.6))[:2]).predict_proba(
            X_test
        )[:, 1]
        ratios.append(
            probabilities[deciles].mean(axis=1) / true_probabilities[deciles, 1].mean(axis=1)
        )
        auc_scores.append(roc_auc_score(y_test, probabilities))
    lowest, *others = np.mean(ratios, axis=0)
    assert_allclose(others, 1, atol=0.3)
    assert lowest == pytest.approx(1, abs=0.5)  # the lowest decile has 3 positives in 10,000 rows
    assert np.mean(auc_scores) > roc_auc_score(y_test, true_probabilities[:, 1]) - 0.01


def test_calibrate_analytic_applies_the_prior_correction():
    X, y, _ = make_population(4000, 0)
    sampler = ds.RandomUnderSampler(sampling_strategy=0.5, random_state=0)
    estimator = LogisticRegression().fit(*clone(sampler).fit_resample(X, y))
    raw, rate = estimator.predict_proba(X)[:, 1], 2 * y.sum() / (y == 0).sum()
    model = ResampledClassifier(sampler, LogisticRegression(), calibrate="analytic").fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], rate * raw / (rate * raw + 1 - raw))
    assert_array_equal(model.predict(X), estimator.predict(X))
    model.set_params(calibrate=False).fit(X, y)
    assert_array_equal(model.predict_proba(X)[:, 1], raw)
    assert_array_equal(model.decision_function(X), estimator.decision_function(X))


@pytest.mark.parametrize(
    "sampler", [ds.RandomUnderSampler(), ds.CaseControlSampler()], ids=get_sampler_id
)
@pytest.mark.parametrize("intercepts", [(0, -3.8), (0, -3, -3.5)])
def test_held_out_calibration_corrects_an_overfitted_estimator(sampler, intercepts):
    (X, y, _), (X_test, _, true_probabilities) = (
        make_population(6000, 0, intercepts),
        make_population(6000, 1, intercepts),
    )
    boosted = HistGradientBoostingClassifier(max_iter=30, learning_rate=0.4, min_samples_leaf=5)
    model = ResampledClassifier(sampler, boosted, random_state=0)
    analytic_model = clone(model).set_params(calibrate="analytic").fit(X, y)
    assert analytic_model.calibration_ == "analytic"
    assert analytic_model.predict_proba(X_test)[:, 1].mean() > 1.5 * true_probabilities[:, 1].mean()
    assert model.fit(X, y).calibration_ == "held-out"
    assert_allclose(
        model.predict_proba(X_test).mean(axis=0), true_probabilities.mean(axis=0), rtol=0.15
    )


@pytest.mark.parametrize(("row_count", "expected_fit_count"), [(2000, 6), (80_000, 2)])
def test_fit_uses_the_minimum_number_of_calibration_folds(row_count, expected_fit_count):
    fitted = []

    class CountingClassifier(LogisticRegression):
        def fit(self, X, y):
            fitted.append(self)
            return super().fit(X, y)

    ResampledClassifier(ds.RandomUnderSampler(), CountingClassifier()).fit(
        *make_population(row_count, 0)[:2]
    )
    assert len(fitted) == expected_fit_count


def test_calibrate_analytic_requires_inclusion_probabilities(blobs):
    with pytest.raises(ValueError, match="probability of keeping a row is known"):
        ResampledClassifier(ds.NearMiss(), LogisticRegression(), calibrate="analytic").fit(*blobs)


@pytest.mark.parametrize("sampler", [ds.RandomUnderSampler(), ds.NearMiss()], ids=get_sampler_id)
def test_fit_skips_a_calibration_fold_with_one_class(sampler):
    X, y, _ = make_population(4000, 0)
    y[:1000] = 0
    model = ResampledClassifier(sampler, LogisticRegression(), calibrate="held-out", random_state=0)
    probabilities = [
        model.set_params(cv=cv).fit(X, y).predict_proba(X)
        for cv in (TimeSeriesSplit(3), list(TimeSeriesSplit(3).split(X))[1:])
    ]
    assert_array_equal(*probabilities)


@pytest.mark.parametrize(("calibrate", "tolerance"), [("analytic", 1e-9), (True, 0.1)])
def test_calibrate_restores_the_class_rate_of_each_by_group(calibrate, tolerance):
    site = np.repeat(["a", "b"], 1000)
    y = np.concatenate([np.arange(1000) < 20, np.arange(1000) < 300])
    sampler = ds.RandomUnderSampler(by="site")
    model = ResampledClassifier(sampler, DummyClassifier(), calibrate=calibrate)
    model.fit(pd.DataFrame({"site": site}), y)
    probabilities = model.predict_proba(pd.DataFrame({"site": ["b", "new", "a"]}))[:, 1]
    assert_allclose(probabilities, [0.3, 0.16, 0.02], rtol=tolerance)


@pytest.mark.parametrize(
    ("preceding_samplers", "estimator"),
    [([ds.TomekLinks()], LogisticRegression()), ([], LinearSVC())],
)
def test_held_out_calibration_corrects_per_row_inclusion_probabilities(
    preceding_samplers, estimator
):
    (X, y, _), (X_test, _, true_probabilities) = make_population(8000, 0), make_population(3000, 1)
    model = ResampledClassifier(
        [*preceding_samplers, ds.CaseControlSampler()], estimator, cv=3, random_state=0
    )
    assert (
        np.corrcoef(model.fit(X, y).predict_proba(X_test)[:, 1], true_probabilities[:, 1])[0, 1]
        > 0.9
    )

    X[:, 0] = X[:, 0] < 0  # two sites, of which the second keeps a sixth of its minority
    y[(X[:, 0] == 1) & (X[:, 2] < 1)] = 0
    model.set_params(sampler=[*preceding_samplers, ds.RandomUnderSampler(by=0)]).fit(X, y)
    for site in (X[:, 0] == 0, X[:, 0] == 1):
        assert model.predict_proba(X[site])[:, 1].mean() == pytest.approx(y[site].mean(), rel=0.3)


@pytest.mark.parametrize("sampler", [ds.RandomUnderSampler(), ds.NearMiss()], ids=get_sampler_id)
def test_sample_weight_scale_and_prefix_do_not_affect_predict_proba(sampler):
    X, y, _ = make_population(2000, 0)
    tree, weights = make_pipeline(DecisionTreeClassifier()), 1 + 3.0 * y
    model = ResampledClassifier(sampler, tree, random_state=0)
    expected = model.fit(X, y, weights).predict_proba(X)
    named = model.fit(X, y, decisiontreeclassifier__sample_weight=weights).predict_proba(X)
    assert_array_equal(named, expected)
    assert_allclose(model.fit(X, y, weights / 4096).predict_proba(X), expected, atol=0.01)


@pytest.mark.parametrize("kind", ["one group", "the minority in one", "some missing"])
@pytest.mark.parametrize("sampler", [ds.RandomUnderSampler(), ds.NearMiss()], ids=get_sampler_id)
def test_fit_with_degenerate_or_missing_groups(sampler, kind):
    (X, y, _), X_test = make_population(2000, 0), make_population(2000, 1)[0]
    groups = np.array(["a", "b", "c", None if kind == "some missing" else "d"] * 500)
    groups[{"one group": y >= 0, "the minority in one": y == 1, "some missing": y < 0}[kind]] = "a"
    model = ResampledClassifier(sampler, DecisionTreeClassifier(), random_state=0)
    if kind == "some missing":
        assert model.fit(X, y, groups=groups).calibration_ == "held-out"
    else:
        with pytest.warns(UserWarning, match="cannot be held out without splitting a group"):
            assert model.fit(X, y, groups=groups).calibration_ == "rates"
    assert model.predict_proba(X_test)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)


def test_calibration_folds_do_not_split_groups_when_a_class_is_in_one_group():
    rows = np.arange(600)
    groups, y = rows // 100, np.where(rows < 20, 2, rows % 5 == 0)
    folds = make_calibration_folds(3, rows, read_labels(y), groups, np.random.default_rng(0))
    assert [set(groups[train]) & set(groups[test]) for train, test in folds] == [set()] * 3


def test_callable_sampling_strategy_is_scaled_to_the_folds():
    X, y, _ = make_population(2000, 0)
    sampler = ds.RandomUnderSampler(sampling_strategy=lambda y: {0: 1800})  # too many for a fold
    model = ResampledClassifier(sampler, GaussianNB(priors=[0.5, 0.5])).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)


def test_fit_error_names_the_calibration_fold():
    X, y = np.arange(2000)[:, None], np.arange(2000) < 100
    strict_pipeline = make_pipeline(OneHotEncoder(), LogisticRegression())
    with pytest.raises(ValueError, match=r"(?s)unknown categories.*calibration fold"):
        ResampledClassifier(ds.RandomUnderSampler(), strict_pipeline).fit(X, y)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_predict_proba_matches_class_rates_for_an_overconfident_estimator(class_count, scale):
    class OverconfidentClassifier(GaussianNB):
        def decision_function(self, X):
            logs = self.predict_joint_log_proba(X) * scale
            return logs[:, 1] - logs[:, 0] if class_count == 2 else logs

    X, y = np.random.default_rng(0).normal(size=(500, 3)), np.zeros(500, int)
    y[:2], y[2:60] = 1, 2 % class_count
    model = ResampledClassifier(ds.NearMiss(), OverconfidentClassifier(), cv=[])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # small-class warning
        model.fit(X, y)
    assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / 500, rtol=0.02)
    if class_count == 2:  # two minority rows do not justify extreme logits
        assert logit(model.predict_proba(X)[:, 1]).std() < 4


@pytest.mark.parametrize("seed", range(8))
def test_predict_proba_preserves_the_ranking_with_a_small_minority(seed):
    X, y = np.random.default_rng(seed).normal(size=(300, 3)), np.arange(300) < 4
    model = ResampledClassifier(ds.RandomUnderSampler(), GaussianNB(), random_state=seed).fit(X, y)
    order = np.argsort(np.diff(model.estimator_.predict_log_proba(X))[:, 0])
    probabilities = model.predict_proba(X)[order, 1]
    assert np.diff(probabilities).min() > -1e-9
    assert probabilities[0] < probabilities[-1]


@pytest.mark.parametrize("sampler", [ds.NearMiss(), ds.RandomUnderSampler()], ids=get_sampler_id)
@pytest.mark.parametrize("minority_count", [1, 2, 3, 6])
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), LinearSVC(), RandomForestClassifier(10)]
)
def test_predict_proba_matches_the_rate_of_a_small_minority(minority_count, estimator, sampler):
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.argsort(np.argsort(-X[:, 0])) < minority_count
    sampler = ds.SMOTE() if minority_count == 3 and isinstance(sampler, ds.NearMiss) else sampler
    mean = (
        ResampledClassifier(sampler, estimator, random_state=0)
        .fit(X, y)
        .predict_proba(X)[:, 1]
        .mean()
    )
    assert 0.4 < mean / y.mean() < 2.5


def make_gaussian_classes(sizes, separation, seed):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(y), 3)) + separation * np.eye(3)[y], y


@pytest.mark.parametrize(
    "model",
    [ds.SelfPacedEnsembleClassifier(), ResampledClassifier(ds.SMOTE(), LogisticRegression())],
    ids=get_sampler_id,
)
def test_predict_proba_of_large_classes_is_not_smoothed_by_a_small_class(model):
    X, y = make_gaussian_classes([5000, 2000, 5], 10, 0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        probabilities = clone(model).set_params(random_state=0).fit(X, y).predict_proba(X)[:, 1]
    assert probabilities[y == 1].mean() > 0.99
    assert probabilities[y == 0].mean() < 0.01


def test_calibration_does_not_lower_the_auc_of_any_class():
    X_test, y_test = make_gaussian_classes([8000, 3000, 80], 1.5, 99)
    gains = []
    for seed in range(8):
        model = ResampledClassifier(ds.SMOTE(), LogisticRegression(), random_state=seed)
        model.fit(*make_gaussian_classes([800, 300, 8], 1.5, seed))
        raw, calibrated = (
            roc_auc_score(y_test, fitted.predict_proba(X_test), multi_class="ovr", average=None)
            for fitted in (model.estimator_, model)
        )
        gains.append(calibrated - raw)
    assert np.mean(gains, axis=0).min() > -0.003
