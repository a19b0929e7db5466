"""The verdict, predictions and refitted models of `compare`."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_population
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import downsift as ds
from downsift.evaluation._metrics import compute_recall_in_budget
from downsift.evaluation._verdict import Verdict

FOLD_NOISE = np.array([-1, 1, 0, 1, -1])


@pytest.mark.parametrize(
    ("sampler_score", "noise_scale", "seconds", "outcome", "expected_text"),
    [
        (0.95, 0.001, 1, "helps", "helps here"),
        (0.58, 0.02, 0.1, "hurts", "hurts here"),
        (0.911, 0.002, 2, "no difference", "no difference"),
        (0.909, 0.002, 0.25, "no difference", "fits 4.0 times faster"),
        (0.90, 0.05, 1, "cannot tell", "cannot tell whether"),
    ],
)
def test_verdict_outcomes(sampler_score, noise_scale, seconds, outcome, expected_text):
    def make_scores(precision, seconds):
        return {
            "average_precision": precision,
            "roc_auc": np.full(5, 0.9),
            "seconds": np.full(5, seconds),
        }

    scores = {
        "no resampling": make_scores(np.full(5, 0.91), 1),
        "x": make_scores(sampler_score + noise_scale * FOLD_NOISE, seconds),
    }
    verdict = Verdict(scores, "average_precision", 0.25)
    assert verdict.outcome == outcome
    assert expected_text in verdict.describe({}, None)
    assert ("faster" in verdict.describe({}, None)) == ("faster" in expected_text)


@pytest.mark.parametrize("leak", ["number", "category"])
def test_compare_reports_leaking_column_for_perfect_scores(leak):
    X, y, _ = make_population(1500, 0, (0, -3))
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["outcome"] = {
        "number": y * 10 + X[:, 0].round(),
        "category": np.where(y, "paid", np.where(X[:, 0] > 0, "open", "shut")),
    }[leak]
    result = ds.compare(frame, y, ds.RandomUnderSampler(), cv=3)
    assert (result.leaking_column, result.winner) == ("outcome", None)
    assert "'outcome' probably leaks" in result.verdict


def test_verdict_reports_chance_level_scores():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 3)), rng.random(2000) < 0.1
    assert "at chance" in ds.compare(X, y, ds.RandomUnderSampler(), LogisticRegression()).verdict


def test_recall_in_budget_prorates_ties():
    y_true, scores = np.array([1, 0, 1, 0, 0, 1]) == 1, np.array([0.9, 0.5, 0.5, 0.5, 0.5, 0.1])
    assert compute_recall_in_budget(y_true, scores, 0.5) == pytest.approx((1 + 2 / 4) / 3)


@pytest.mark.parametrize("labels", [["ok", "fraud"], ["a", "z"], ["a", "b", "c"]])
def test_predictions_threshold_and_refit(labels):
    X, codes, _ = make_population(1500, 0, (0, -3, -2)[: len(labels)])
    X, y = np.vstack([X, X[:40]]), np.array(labels)[np.append(codes, codes[:40])]
    result = ds.compare(X, y, {"random": ds.RandomUnderSampler()}, LogisticRegression(), cv=3)
    predictions = result.predictions("random")
    assert_array_equal(predictions["class"], y)
    folds = predictions["fold"].to_numpy()
    assert result.n_identical == 2 * (folds[:40] != folds[-40:]).sum()
    fold_predictions = predictions[folds == 1]
    pair = fold_predictions["class"], fold_predictions["predicted"]
    scored_labels = labels[1:] if len(labels) == 2 else labels
    expected = {
        "precision": metrics.precision_score(*pair, labels=[labels[1]], average="macro"),
        "f1": metrics.f1_score(*pair, labels=scored_labels, average="macro"),
        "mcc": metrics.matthews_corrcoef(*pair),
    }
    assert {key: result.scores["random"][key][1] for key in expected} == pytest.approx(expected)
    baseline_probabilities = LogisticRegression().fit(X, y).predict_proba(X)
    assert_allclose(result.refit("no resampling").predict_proba(X), baseline_probabilities)
    assert result.refit("random").n_resampled_ == len(labels) * (y == labels[1]).sum()
    assert f"The minority is {labels[1]!r}" in str(result)
    if len(labels) == 2:
        flags = baseline_probabilities[:, sorted(labels).index(labels[1])] > result.threshold
        assert np.mean(flags == (result.refit("tuned threshold").predict(X) == labels[1])) > 0.9
        assert result.threshold < 0.2
    curve = result.plot_precision_recall().axes[0].lines[2].get_xydata()
    assert_allclose(curve[0], [1, np.mean(y == labels[1])])
    pyplot.close("all")


def test_compare_calibrates_the_baseline_for_the_brier_metric():
    X, y, _ = make_population(3000, 0, (0, -3))
    result = ds.compare(X, y, ds.TomekLinks(), DecisionTreeClassifier(), metric="brier")
    assert result.scores["no resampling"]["brier"].mean() < 1.05 * y.var()
