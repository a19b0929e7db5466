"""Fit parameters keep matching the rows, labels and columns that an estimator is fitted on."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import make_population
from lightgbm import LGBMClassifier, early_stopping
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import downsift as ds
from downsift.pipeline import make_pipeline


class Recorder(DummyClassifier):
    def fit(self, X, y, **params):
        self.X_, self.y_, self.params_ = X, y, params
        return super().fit(X, y)


@pytest.mark.parametrize("name", ["std_dev", "p_val", "test_result", "feature_age", "val"])
def test_per_row_fit_params_are_resampled_regardless_of_name(name, blobs):
    X, y = blobs
    model = ds.ResampledClassifier(ds.NearMiss(), Recorder()).fit(X, y, **{name: X[:, 0]})
    pipeline = make_pipeline(ds.NearMiss(), Recorder()).fit(X, y, **{f"recorder__{name}": X[:, 0]})
    for recorder in (model.estimator_, pipeline[-1]):
        assert_array_equal(recorder.params_[name], recorder.X_[:, 0])


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("sampler", [ds.TomekLinks(), ds.SMOTE()], ids=repr)
def test_pipeline_indexes_match_after_a_sampler_and_a_transformer(sampler, output, blobs):
    index = np.random.default_rng(0).permutation(400)
    X, y = pd.DataFrame(blobs[0], index), pd.Series(blobs[1], index)
    pipeline = make_pipeline(sampler, StandardScaler(), Recorder()).set_output(transform=output)
    recorder = pipeline.fit(X, y, recorder__tags=y)[-1]
    joined = pd.DataFrame(recorder.X_).assign(label=recorder.y_, tag=recorder.params_["tags"])
    assert_array_equal(joined["label"], recorder.y_)
    assert_array_equal(joined["tag"], recorder.y_)


@pytest.mark.parametrize("form", ["pair", "list"])
def test_eval_set_is_transformed(form, blobs):
    X, y = blobs
    model = ds.ResampledClassifier([StandardScaler(), ds.NearMiss()], Recorder())
    received = model.fit(X, y, eval_set=(X, y) if form == "pair" else [(X, y)]).estimator_.params_
    X_val, y_val = received["eval_set"] if form == "pair" else received["eval_set"][0]
    assert_allclose(X_val, StandardScaler().fit_transform(X))
    assert_array_equal(y_val, y)


@pytest.mark.skipif(sklearn.__version__.startswith("1.9."), reason="the default is new in 1.10")
def test_pipeline_transforms_x_val_by_default(blobs):
    X, y = blobs
    pipeline = make_pipeline(StandardScaler(), ds.NearMiss(), Recorder())
    pipeline.fit(X, y, recorder__X_val=X, recorder__y_val=y)
    assert_allclose(pipeline[-1].params_["X_val"], pipeline[0].transform(X))
    assert_array_equal(pipeline[-1].params_["y_val"], y)


@pytest.mark.parametrize("options", [{}, {"max_features": 0.5}, {"bootstrap_features": True}])
@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"]])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_bagging_eval_set_uses_the_training_labels_and_columns(options, labels, container):
    X, codes, _ = make_population(600, 0, (0, -2))
    y = np.array(labels)[codes]
    model = ds.BalancedBaggingClassifier(Recorder(), 3, random_state=0, **options)
    weights = [10, 20, 30, 40]
    model.fit(
        container(X),
        y,
        eval_set=[(container(X), y)],
        feature_weights=weights,
        categorical_feature=[1],
    )
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        params = member[-1].params_
        assert_array_equal(params["eval_set"][0][0], X[:, columns])
        assert_array_equal(params["eval_set"][0][1], codes)
        assert_array_equal(params["feature_weights"], np.take(weights, columns))
        assert_array_equal(params["categorical_feature"], np.flatnonzero(columns == 1))


def test_bagging_early_stopping_is_independent_of_label_values():
    (X, y, _), (X_val, y_val, _) = (make_population(2000, seed, (0, -2)) for seed in (0, 1))
    X, X_val = (pd.DataFrame(rows, columns=list("abcd")) for rows in (X, X_val))
    rounds = []
    for labels in np.array([0, 1]), np.array([1, 2]), np.array(["no", "yes"]):
        booster = LGBMClassifier(metric="binary_logloss", verbose=-1)
        model = ds.BalancedBaggingClassifier(booster, 2, bootstrap_features=True, random_state=1)
        stopping = [early_stopping(5, verbose=False)]
        model.fit(X, labels[y], eval_X=X_val, eval_y=labels[y_val], callbacks=stopping)
        rounds.append([member[-1].best_iteration_ for member in model.estimators_])
    assert rounds[0] == rounds[1] == rounds[2]
    assert max(rounds[0]) > 5


def test_y_val_with_an_unknown_label_is_rejected(blobs):
    model = ds.BalancedBaggingClassifier(HistGradientBoostingClassifier(), 1)
    with pytest.raises(ValueError, match="labels that y lacks: 2"):
        model.fit(*blobs, X_val=blobs[0], y_val=blobs[1] + 1)


def test_metadata_is_routed_to_a_custom_sampler(blobs):
    class CostSampler(BaseEstimator):
        def fit(self, X, y, costs=None):
            return self

        def fit_resample(self, X, y, costs=None):
            self.costs_ = costs
            return X[:300], y[:300]

    with sklearn.config_context(enable_metadata_routing=True):
        sampler = CostSampler().set_fit_request(costs=True)
        pipeline = make_pipeline(ds.TomekLinks(), sampler, LogisticRegression())
        pipeline.fit(*blobs, costs=np.arange(400))
    assert_array_equal(sampler.costs_, pipeline[0].sample_indices_)


@pytest.mark.parametrize("name", ds.ensemble.__all__)
def test_ensembles_accept_groups_under_metadata_routing(name, blobs):
    with sklearn.config_context(enable_metadata_routing=True):
        model = getattr(ds, name)(n_estimators=2, calibrate=True, cv=2).set_fit_request(groups=True)
        pipeline = make_pipeline(model).fit(*blobs, groups=np.arange(400) % 8)
    assert pipeline[-1].calibration_ == "held-out"


def test_sparse_case_control_under_pandas_output(blobs):
    sampler = ds.CaseControlSampler(random_state=0)
    expected = sampler.fit_resample(sparse.csr_array(blobs[0]), blobs[1])[1]
    with sklearn.config_context(transform_output="pandas"):
        assert_array_equal(sampler.fit_resample(sparse.csr_array(blobs[0]), blobs[1])[1], expected)
