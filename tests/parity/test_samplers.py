"""Migrating from imbalanced-learn requires changing only the import."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from helpers import SAMPLERS, get_sampler_id
from imblearn import combine, over_sampling, under_sampling
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import estimator_checks_generator
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import downsift as ds

IMBLEARN_CLASSES = vars(under_sampling) | vars(over_sampling) | vars(combine)


@pytest.mark.parametrize("name", sorted(set(ds.__all__) & set(IMBLEARN_CLASSES)))
def test_parameter_names_and_defaults(name):
    required = ["auto"] * (name == "SMOTENC")
    assert (
        IMBLEARN_CLASSES[name](*required).get_params().items()
        <= getattr(ds, name)().get_params().items()
    )


@pytest.mark.parametrize(
    "module",
    [
        "under_sampling",
        "over_sampling",
        "combine",
        "ensemble",
        "pipeline",
        "metrics",
        "model_selection",
    ],
)
def test_modules_export_every_imblearn_name(module):
    upstream, local = (import_module(f"{package}.{module}") for package in ("imblearn", "downsift"))
    assert set(upstream.__all__) <= set(local.__all__)


@pytest.mark.parametrize(
    "sampler", [ds.TomekLinks(), ds.ADASYN(), ds.FunctionSampler()], ids=get_sampler_id
)
def test_imblearn_estimator_checks_generator_reads_tags(sampler):
    checks = {check.func.__name__: check for _, check in estimator_checks_generator(sampler)}
    assert "check_samplers_pandas" in checks
    checks["check_samplers_sample_indices"](sampler)


def test_instance_hardness_random_state_overrides_estimator(blobs):
    forests = (RandomForestClassifier(3, random_state=seed) for seed in (1, 2))
    samplers = (
        ds.InstanceHardnessThreshold(estimator=forest, random_state=0) for forest in forests
    )
    assert_array_equal(*(sampler.fit_resample(*blobs)[0] for sampler in samplers))


@pytest.mark.parametrize("columns", [3, 70])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("TomekLinks", {}),
        ("TomekLinks", {"sampling_strategy": "all"}),
        ("EditedNearestNeighbours", {}),
        ("EditedNearestNeighbours", {"kind_sel": "mode", "n_neighbors": 5}),
        ("EditedNearestNeighbours", {"n_neighbors": NearestNeighbors(n_neighbors=3)}),
        ("EditedNearestNeighbours", {"n_neighbors": NearestNeighbors(metric="cosine")}),
        ("RepeatedEditedNearestNeighbours", {}),
        ("AllKNN", {}),
        ("NearMiss", {"sampling_strategy": 0.5}),
        ("NearMiss", {"n_neighbors": NearestNeighbors(metric="cosine")}),
        ("NearMiss", {"version": 2}),
        ("NearMiss", {"version": 3, "n_neighbors_ver3": 9}),
    ],
)
def test_fit_resample_matches_imblearn_on_binary_data_without_ties(name, parameters, columns):
    X, y = make_classification(5000, columns, n_redundant=0, weights=[0.93], random_state=1)
    local, upstream = getattr(ds, name)(**parameters), IMBLEARN_CLASSES[name](**parameters)
    # imbalanced-learn's sample_indices_ can disagree with its output, so compare the rows.
    assert_array_equal(
        *(np.unique(sampler.fit_resample(X, y)[0], axis=0) for sampler in (local, upstream))
    )
    assert local.sampling_strategy_ == upstream.sampling_strategy_


@pytest.mark.parametrize("sampler", SAMPLERS, ids=get_sampler_id)
def test_sampler_in_imblearn_pipeline_and_bagging(sampler, blobs):
    X, y = blobs
    expected_model = LogisticRegression().fit(*clone(sampler).fit_resample(X, y))
    assert_array_equal(
        make_pipeline(clone(sampler), LogisticRegression()).fit(X, y)[-1].coef_,
        expected_model.coef_,
    )
    bagging = BalancedBaggingClassifier(sampler=sampler, n_estimators=2, random_state=0).fit(X, y)
    assert bagging.predict(X).shape == y.shape


@pytest.mark.parametrize(
    "neighbors",
    [
        NearestNeighbors(metric="manhattan"),
        NearestNeighbors(p=1),
        KNeighborsClassifier(weights="distance"),
    ],
)
def test_n_neighbors_rejects_unsupported_estimator(neighbors, blobs):
    with pytest.raises(ValueError, match="which downsift lacks"):
        ds.EditedNearestNeighbours(n_neighbors=neighbors).fit_resample(*blobs)


def test_downsift_does_not_import_imblearn():
    code = "import sys; from downsift import *; assert 'imblearn' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
