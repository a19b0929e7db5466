"""The classifiers encode a raw table as `compare` does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import downsift as ds
from downsift._data.preprocessor import DistanceConfig
from downsift._models.table_encoder import TableEncoder

MODELS = [
    ds.BalancedRandomForestClassifier(20, min_samples_leaf=5, oob_score=True),
    ds.BalancedBaggingClassifier(max_features=0.8),
    ds.BalancedBaggingClassifier(LogisticRegression(), 2, sampler=ds.SMOTE()),
    ds.EasyEnsembleClassifier(2),
    ds.RUSBoostClassifier(n_estimators=5),
    ds.SelfPacedEnsembleClassifier(),
    ds.BalanceCascadeClassifier(LogisticRegression(), 2),
    ds.ResampledClassifier(ds.SMOTE(), LogisticRegression()),
    ds.ResampledClassifier(
        ds.RandomUnderSampler(), make_pipeline(StandardScaler(), LogisticRegression())
    ),
    ds.ResampledClassifier(ds.CaseControlSampler(), LogisticRegression(), weighted=True),
]


@pytest.fixture(scope="module")
def raw():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice([*"abcd", None], 900), "x": rng.normal(size=900)})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=900), "D")
    X.loc[::9, "x"] = np.nan
    return X, np.where(rng.random(900) < np.where(X["site"] == "b", 0.7, 0.01), "yes", "no")


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_classifier_learns_from_text_dates_and_missing_values(raw, model, convert):
    X, y = raw
    model = clone(model).set_params(random_state=0).fit(convert(X[:600]), y[:600])
    X_test = convert(X[600:].replace({"site": {"d": "unseen"}}))
    assert roc_auc_score(y[600:], model.predict_proba(X_test)[:, 1]) > 0.85
    assert model.feature_names_in_.tolist() == list(X)
    assert model.encoder_.transform(X_test).shape[1] == len(model.encoder_.get_feature_names_out())


def test_forest_equals_the_pipeline_that_compare_builds(raw):
    forest = ds.BalancedRandomForestClassifier(10, random_state=0)
    pipeline = make_pipeline(TableEncoder(DistanceConfig(), for_trees=True), clone(forest)).fit(
        *raw
    )
    X = raw[0]
    np.testing.assert_array_equal(forest.fit(*raw).predict_proba(X), pipeline.predict_proba(X))
    np.testing.assert_array_equal(forest.apply(X), pipeline[1].apply(pipeline[0].transform(X)))
    assert X.columns[forest.feature_importances_.argmax()] == "site"


def test_warm_start_keeps_the_encoding(raw):
    forest = ds.BalancedRandomForestClassifier(3, random_state=0, warm_start=True)
    expected = clone(forest).set_params(n_estimators=6).fit(*raw).predict_proba(raw[0])
    forest.fit(*raw).set_params(n_estimators=6).fit(*raw)
    np.testing.assert_array_equal(forest.predict_proba(raw[0]), expected)


def test_positional_constraints_are_refused(raw):
    with pytest.raises(ValueError, match="monotonic_cst"):
        ds.BalancedRandomForestClassifier(monotonic_cst=[0, 1, 0]).fit(*raw)


@pytest.mark.parametrize(
    "estimator",
    [
        LGBMClassifier(n_estimators=3, verbose=-1),
        HistGradientBoostingClassifier(max_iter=3),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["site"])), LogisticRegression()),
    ],
)
def test_estimator_that_takes_the_table_gets_it_unchanged(raw, estimator):
    X = raw[0][["site", "x"]].astype({"site": "category"})
    model = ds.ResampledClassifier(ds.RandomUnderSampler(), estimator).fit(X, raw[1])
    assert model.encoder_ is None
    assert list(model.estimator_.feature_names_in_) == ["site", "x"]


def test_validation_set_is_encoded(raw):
    X, y = raw
    estimator = HistGradientBoostingClassifier(max_iter=3, early_stopping=True)
    for model in (
        ds.ResampledClassifier(None, estimator),
        ds.SelfPacedEnsembleClassifier(estimator, 2),
    ):
        assert (
            len(model.fit(X, y, X_val=X[:99], y_val=y[:99]).estimators_[0].validation_score_) == 4
        )


def test_missing_numbers_are_imputed_only_if_the_estimator_needs_it(raw):
    X = raw[0][["x"]].to_numpy()
    assert ds.EasyEnsembleClassifier(1).fit(X, raw[1]).encoder_
    assert ds.BalancedRandomForestClassifier(1).fit(X, raw[1]).encoder_ is None


@pytest.mark.parametrize(
    ("estimator", "convert"),
    [
        (
            GridSearchCV(HistGradientBoostingClassifier(max_iter=2), {}, cv=2),
            lambda X: X.mask(X == 1),
        ),
        (LogisticRegression(), lambda X: X.astype(str)),
        (CategoricalNB(), lambda X: X.astype("category")),
        (make_pipeline(DictVectorizer(), LogisticRegression()), lambda X: X.to_dict("records")),
    ],
)
def test_input_that_scikit_learn_converts_is_not_encoded(raw, estimator, convert):
    X = convert(pd.DataFrame({"n": np.arange(900) % 4}))
    assert (
        ds.ResampledClassifier(ds.RandomUnderSampler(), estimator).fit(X, raw[1]).encoder_ is None
    )
