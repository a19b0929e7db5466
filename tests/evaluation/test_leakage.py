"""Row order, ids and categories must not leak the label into a comparison."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import make_population
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import downsift as ds
from downsift._data.preprocessor import DistanceConfig
from downsift._models.table_encoder import TableEncoder


def make_category_table(effect):
    rng = np.random.default_rng(0)
    x, levels = rng.normal(size=6000), rng.integers(700, size=6000)
    y = rng.logistic(size=6000) + 2 * x + effect * (levels % 2) > 4 + effect / 2
    return pd.DataFrame({"x": x, "shop": np.char.add("s", levels.astype(str))}), y


def test_compare_scores_are_independent_of_row_order():
    X, y = make_category_table(0)
    auc_scores = []
    for order in np.arange(6000), np.argsort(~y, kind="stable"), np.argsort(y, kind="stable"):
        result = ds.compare(X.iloc[order], y[order], {"pilot": ds.CaseControlSampler()})
        auc_scores.append(
            [result.scores[name]["roc_auc"].mean() for name in ("no resampling", "pilot")]
        )
    assert np.ptp(auc_scores, axis=0).max() < 0.025


@pytest.mark.parametrize("for_trees", [False, True])
def test_table_encoder_ignores_row_order_and_treats_unseen_levels_as_missing(for_trees):
    X, y = make_category_table(4)
    X.loc[::10, "shop"] = None
    order = np.argsort(~y, kind="stable")
    encoder = TableEncoder(DistanceConfig(ignore=[]), for_trees=for_trees)
    expected = encoder.fit_transform(X, y)[order]
    assert abs(encoder.fit_transform(X.iloc[order], y[order]) - expected).max() < 1e-9
    new_rows = encoder.transform(pd.DataFrame({"x": 0.0, "shop": ["unseen", None, "s1"]}))
    assert abs(new_rows[[0]] - new_rows[[1]]).max() == 0 < abs(new_rows[[0]] - new_rows[[2]]).max()


def test_compare_default_model_learns_a_high_cardinality_category():
    X, y = make_category_table(6)
    auc_scores = [
        ds.compare(X, y, [], cv=3, ignore=ignore).scores["no resampling"]["roc_auc"].mean()
        for ignore in (None, "shop")
    ]
    assert auc_scores[0] > auc_scores[1] + 0.05


@pytest.fixture
def visits():
    """Five visits for each patient, whose label is random."""
    rng = np.random.default_rng(0)
    patients = np.tile(np.arange(200), 5)
    X = pd.DataFrame({"patient_id": patients, "height": rng.normal(size=200)[patients]})
    return X, (rng.random(200) < 0.2)[patients]


@pytest.mark.filterwarnings("ignore:Id columns are left out")
def test_compare_rejects_a_repeated_id_that_leaks_the_label(visits, as_frame):
    X, y = visits
    for options in ({}, {"ignore": "patient_id"}, {"cv": KFold(3, shuffle=True)}):
        with pytest.raises(ValueError, match=r"same 'patient_id'.*groups"):
            ds.compare(as_frame(X), y, [], **options)
    folds = list(GroupKFold(3).split(X, groups=X["patient_id"]))
    for options in ({"groups": X["patient_id"]}, {"cv": folds}):
        assert ds.compare(X, y, [], **options).scores["no resampling"]["roc_auc"].mean() < 0.65
    assert (
        ds.compare(X, y, [], allow_repeated_ids=True).scores["no resampling"]["roc_auc"].min() > 0.9
    )


def test_compare_reports_id_overlap_for_a_time_split(visits, cli):
    X, y = visits
    X.loc[900:, "patient_id"] += 1000
    result = ds.compare(X, y, [], cv=TimeSeriesSplit(4), ignore="patient_id")
    assert result.id_overlap == {"patient_id": 0.875}
    assert "'patient_id' is also in the training rows: 87.5%" in str(result)
    X.assign(visit=np.arange(1000) // 200, label=y).to_csv("in.csv", index=False)
    assert "rows: 87.5%" in cli("compare in.csv -t label --time visit --cv 4 -m random").out
    outputs = "-o a.csv --test-output b.csv --test-size 0.2"
    assert "rows: 50.0%" in cli(f"resample in.csv -t label --time visit -m random {outputs}").err


def test_compare_excludes_id_columns():
    X, y, _ = make_population(1000, 0, (0, -2))
    order = np.argsort(y)
    frame = pd.DataFrame({"counter": np.arange(1000), "x": X[order, 1]})
    with pytest.warns(UserWarning, match="Id columns are left out of the comparison: 'counter'"):
        scores = ds.compare(frame, y[order], [], cv=2).scores["no resampling"]["roc_auc"]
    expected = ds.compare(frame[["x"]], y[order], [], cv=2).scores["no resampling"]["roc_auc"]
    assert_array_equal(scores, expected)


def test_ignore_does_not_shift_column_transformer_indices():
    X, y, _ = make_population(1000, 0, (0, -2))
    model = make_pipeline(make_column_transformer(("passthrough", [1])), LogisticRegression())
    results = (ds.compare(X, y, [], model, cv=2, ignore=ignore) for ignore in (None, [0]))
    assert_allclose(*(result.scores["no resampling"]["roc_auc"] for result in results))


@pytest.mark.parametrize("has_groups", [False, True])
def test_compare_emits_each_small_class_warning_once(has_groups):
    y = np.repeat(np.arange(5), [1500, 600, 7, 6, 5])
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + y[:, None]
    with warnings.catch_warnings(record=True, action="always") as caught:
        ds.compare(X, y, None, GaussianNB(), groups=np.arange(len(y)) % 90 if has_groups else None)
    messages = [re.sub(r"\d", "", str(warning.message)) for warning in caught]
    assert 0 < len(messages) == len(set(messages))


@pytest.mark.parametrize("sampler", [ds.RandomOverSampler(), ds.SMOTE()], ids=repr)
def test_compare_does_not_leak_generated_rows_through_target_encoding(sampler):
    X, y = make_category_table(0)
    scores = ds.compare(X, y, {"over": sampler}, cv=3).scores
    assert scores["over"]["roc_auc"].mean() > scores["no resampling"]["roc_auc"].mean() - 0.03


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_compare_rejects_split_groups_and_an_id_in_the_index(visits):
    X, y = visits
    with pytest.raises(ValueError, match="splits some"):
        ds.compare(X, y, [], groups=X["patient_id"], cv=KFold(3, shuffle=True))
    with pytest.raises(ValueError, match="same 'patient_id'"):
        ds.compare(X.set_index("patient_id"), y, [])
