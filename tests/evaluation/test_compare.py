"""Cross-validating samplers beside the baselines."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_population
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import downsift as ds
from downsift import ResampledClassifier


def test_compare_on_a_raw_table(mixed, as_frame):
    X, y = as_frame(mixed[0]), mixed[1]
    samplers = {
        "random": ds.RandomUnderSampler(),
        "broken": ds.NearMiss(version=7),
        "enn": ds.EditedNearestNeighbours(),
    }
    result = ds.compare(X, y, samplers, LogisticRegression(), cv=3, ignore="id")
    assert list(result.scores) == [
        "no resampling",
        "class weights",
        "tuned threshold",
        "random",
        "enn",
    ]
    assert "version must be" in result.errors["broken"]
    assert "broken failed" in str(result)
    assert type(result.table) is type(X)
    recall = {name: scores["minority_recall"].mean() for name, scores in result.scores.items()}
    assert (
        min(recall["class weights"], recall["tuned threshold"], recall["random"])
        > recall["no resampling"]
    )
    assert result.scores["random"]["rows_kept"].sum() == 4 * (y == "rare").sum()
    assert result.winner is None


def test_compare_does_not_leak():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 6)), rng.random(900) < 0.1
    result = ds.compare(X, y, [ds.NearMiss(), ds.SMOTE()], RandomForestClassifier(15), cv=3)
    assert all(scores["roc_auc"].mean() < 0.62 for scores in result.scores.values())


def test_compare_reports_a_sampler_that_beats_the_baselines():
    class BalanceSensitiveClassifier(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X, y if y.mean() > 0.4 else 1 - y)

    X, y, _ = make_population(3000, 0)
    result = ds.compare(X, y, ds.RandomUnderSampler(), BalanceSensitiveClassifier())
    assert result.winner == "RandomUnderSampler"
    assert result.verdict.startswith("Resampling helps")


def test_compare_with_a_pipeline_groups_time_splits_and_multiclass_labels(mixed):
    frame, y = mixed
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["plan"]), (StandardScaler(), ["age"])),
        LogisticRegression(),
    )
    frame = frame.drop(columns="id")
    result = ds.compare(frame, y, [], model, cv=TimeSeriesSplit(2))
    assert result.scores["no resampling"]["rows_kept"].tolist() == [110, 220]
    result = ds.compare(frame, y, [], model, cv=2, groups=np.arange(len(y)) < 100)
    assert sorted(result.scores["no resampling"]["rows_kept"]) == [100, 230]
    X, y, _ = make_population(1200, 0, (0, -2, -2.5))
    assert ds.compare(X, y, ds.TomekLinks(), cv=2).scores["TomekLinks"]["roc_auc"].min() > 0.6


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), make_pipeline(StandardScaler(), LogisticRegression())]
)
def test_compare_excludes_ignored_columns_from_the_model(estimator, blobs, as_frame):
    X, y = blobs
    frame = pd.DataFrame(
        {"x": X[:, 0], "leak": y, "day": pd.to_datetime(np.arange(400) % 9, unit="D")}
    )
    for ignore in (["leak"], ["leak", "day"]):
        result = ds.compare(as_frame(frame), y, [], estimator, cv=2, ignore=ignore)
        assert result.scores["no resampling"]["roc_auc"].max() < 0.95


def test_compare_with_a_column_that_is_null_in_the_training_folds(blobs):
    frame = pd.DataFrame(
        {"x": blobs[0][:, 0], "note": pd.Series([None] * 390 + ["late"] * 10, dtype=object)}
    )
    assert not ds.compare(frame, blobs[1], [ds.TomekLinks()], cv=TimeSeriesSplit(2)).errors


def test_verdict_excludes_a_failed_baseline():
    class BalanceSensitiveClassifier(LogisticRegression):
        def fit(self, X, y):
            return super().fit(X, y if y.mean() > 0.4 else 1 - y)

    result = ds.compare(
        *make_population(3000, 0)[:2], ds.RandomUnderSampler(), BalanceSensitiveClassifier()
    )
    assert "beats the baselines that ran (not class weights)" in result.verdict


@pytest.mark.parametrize("kind", ["groups", "listed groups", "last groups", "time"])
def test_compare_inner_folds_follow_the_outer_cv_and_groups(kind):
    rows = np.arange(900)
    groups = rows % 30 + 30 * (rows >= 600) * (kind == "last groups")
    X = np.column_stack([rows, np.random.default_rng(0).normal(size=900)])
    leaks = []

    class LeakRecordingClassifier(GaussianNB):
        def fit(self, X, y, sample_weight=None):
            self.rows_ = X[:, 0].astype(int)
            return super().fit(X, y, sample_weight)

        def predict_proba(self, X):
            rows = X[:, 0].astype(int)
            is_leak = (
                rows <= self.rows_.max()
                if kind == "time"
                else np.isin(groups[rows], groups[self.rows_])
            )
            leaks.append(is_leak.any())
            return super().predict_proba(X)

    options = {
        "groups": {"cv": 3, "groups": groups},
        "listed groups": {"cv": list(GroupKFold(3).split(X, groups=groups))},
        "last groups": {"cv": [(rows[:600], rows[600:])], "groups": groups},
        "time": {"cv": TimeSeriesSplit(2)},
    }
    assert not ds.compare(
        X, rows % 7 == 0, ds.NearMiss(), LeakRecordingClassifier(), **options[kind]
    ).errors
    assert len(leaks) >= 9
    assert not any(leaks)


def test_rare_class_does_not_affect_compare_or_calibration():
    X, y, _ = make_population(2000, 0, (0, -3))
    with_typo = np.vstack([X, X[:1]]), np.append(y, 7)
    with pytest.warns(UserWarning, match="left out of the comparison: 7"):
        result = ds.compare(*with_typo, ds.RandomUnderSampler(), LogisticRegression(), cv=3)
    assert min(scores["roc_auc"].mean() for scores in result.scores.values()) > 0.75
    for sampler in (ds.RandomUnderSampler(), ds.TomekLinks()):
        model = ResampledClassifier(sampler, LogisticRegression(), random_state=0).fit(*with_typo)
        assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)
