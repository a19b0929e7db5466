"""The tuned threshold baseline and the refitted model."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from helpers import make_population
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import downsift as ds
from downsift.evaluation._thresholds import tune_decision_rule
from downsift.evaluation._verdict import Verdict

SCORERS = {
    "f1": metrics.f1_score,
    "mcc": metrics.matthews_corrcoef,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "minority_recall": metrics.recall_score,
}


@given(st.integers(0, 999), st.sampled_from(list(SCORERS)))
def test_tune_decision_rule_finds_the_optimal_threshold(seed, metric):
    rng = np.random.default_rng(seed)
    y = (np.arange(40) < 10).astype(int)
    scores = np.clip(rng.integers(8, size=40) + 2 * y, 0, 9) / 9
    probabilities, weights = np.column_stack([1 - scores, scores]), rng.integers(1, 4, 40)
    rule = tune_decision_rule(probabilities, y, weights, 1, metric, 0.05)
    expected = max(
        SCORERS[metric](y, scores >= threshold, sample_weight=weights)
        for threshold in [*{*scores}, 2]
    )
    actual = SCORERS[metric](y, rule.predict_codes(probabilities), sample_weight=weights)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["f1", "mcc", "precision", "minority_recall"])
@pytest.mark.parametrize("intercepts", [(0, -4), (0, -3.5, -4)])
def test_compare_does_not_report_a_threshold_shift_as_an_improvement(metric, intercepts):
    X, y, _ = make_population(12_000, 0, intercepts)
    sampler = {"random": ds.RandomUnderSampler(sampling_strategy=0.25)}
    result = ds.compare(X, y, sampler, LogisticRegression(), metric=metric)
    assert result.outcome != "helps"
    tuned, resampled = (
        result.scores[name][metric].mean() for name in ("tuned threshold", "random")
    )
    assert tuned > resampled - 0.03


def test_compare_does_not_report_threshold_noise_as_an_improvement():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 4))
    y = rng.logistic(size=40_000) + 1.4 * X[:, 0] > 4.2
    sampler = ds.RandomUnderSampler(sampling_strategy=0.25)
    result = ds.compare(X[:20_000], y[:20_000], {"r": sampler}, LogisticRegression(), metric="f1")
    assert result.outcome != "helps"
    assert "no resampling at the same number of alerts" in result.verdict


@pytest.mark.parametrize("estimator", [None, LinearSVC()])
@pytest.mark.parametrize("intercepts", [(0, -3), (0, -3, -3.5)])
def test_refit_flags_the_budget_fraction_of_new_rows(estimator, intercepts):
    (X, y, _), X_new = (
        make_population(6000, 0, intercepts),
        make_population(20_000, 1, intercepts)[0],
    )
    methods = {
        "near": ds.NearMiss(),
        "random": ds.RandomUnderSampler(),
        "forest": ds.BalancedRandomForestClassifier(60, max_depth=4),
    }
    result = ds.compare(X, y, methods, estimator, metric="recall_in_budget", budget=0.05, cv=3)
    for method in (None, *result.scores):
        flagged_fraction = np.mean(result.refit(method).predict(X_new) == len(intercepts) - 1)
        assert flagged_fraction == pytest.approx(0.05, abs=0.02), method


def test_refit_uses_the_printed_threshold_and_checks_the_column_names(as_frame):
    X, y, _ = make_population(1500, 0, (0, -3))
    frame = pd.DataFrame(X, columns=list("abcd"))
    methods = [ds.RandomUnderSampler(), ds.RUSBoostClassifier(n_estimators=3)]
    result = ds.compare(as_frame(frame), y, methods, cv=2, metric="f1")
    model = result.refit("tuned threshold")
    is_flagged = model.predict_proba(as_frame(frame))[:, 1] > result.threshold
    assert model.predict(as_frame(frame)).tolist() == is_flagged.tolist()
    assert clone(model).fit(frame[:500], y[:500]).threshold_ == result.threshold
    for method in result.scores:
        model = pickle.loads(pickle.dumps(result.refit(method)))
        with pytest.raises(ValueError, match="feature names"):
            model.predict(as_frame(frame[list("bacd")]))


@given(st.floats(-0.05, 0.05), st.floats(0.001, 0.03), st.integers(1, 5))
def test_verdict_outcome_agrees_with_the_confidence_interval(gain, spread, n_samplers):
    def make_scores(values):
        return {"average_precision": values, "roc_auc": np.full(5, 0.9), "seconds": np.ones(5)}

    scores = {"no resampling": make_scores(np.full(5, 0.5))}
    for index in range(n_samplers):
        scores[str(index)] = make_scores(0.5 + gain - index + spread * np.array([-1, 1, 0, 1, -1]))
    verdict = Verdict(scores, "average_precision", 0.25)
    low, high = map(
        float, re.search(r"interval (\S+) to (\S+)\)", verdict.describe({}, None)).groups()
    )
    assert {
        "helps": low >= 0,
        "no difference": -0.02 <= low <= 0 and high <= 0.02,
        "hurts": high <= 0,
        "cannot tell": low <= 0 <= high and max(-low, high) >= 0.02,
    }[verdict.outcome]
