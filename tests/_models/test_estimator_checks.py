"""scikit-learn's checks on every classifier. The manual lists the exceptions."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import downsift as ds

MODELS = [
    ds.ResampledClassifier(ds.RandomUnderSampler(), LogisticRegression(), cv=2, random_state=0),
    ds.ResampledClassifier(ds.TomekLinks(), LogisticRegression(), cv=2, random_state=0),
    ds.SelfPacedEnsembleClassifier(n_estimators=3, cv=2),
    ds.BalanceCascadeClassifier(n_estimators=3, cv=2),
    ds.BalancedRandomForestClassifier(5),
    ds.BalancedBaggingClassifier(n_estimators=5),
    ds.EasyEnsembleClassifier(2, LogisticRegression()),
    ds.RUSBoostClassifier(n_estimators=10),
]


def get_expected_failed_checks(model):
    reason = "A weight of 2 is one row to a sampler, and a repeated row is two."
    kinds = ("dense", "sparse")
    failing = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}
    if isinstance(model, ds.ResampledClassifier):
        failing["check_classifiers_train"] = "predict uses the uncalibrated estimator."
    return failing


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(MODELS, expected_failed_checks=get_expected_failed_checks)
def test_estimator_checks(estimator, check):
    check(estimator)
