"""The metrics and the other small tools, against imbalanced-learn's."""

import numpy as np
import pytest
from imblearn import metrics as imblearn_metrics
from imblearn.model_selection import InstanceHardnessCV
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score

from downsift import datasets, metrics, model_selection

RATES = ["sensitivity_score", "specificity_score", "geometric_mean_score"]


def make_predictions(n_classes):
    rng = np.random.default_rng(n_classes)
    y_true = rng.integers(n_classes, size=200)
    return y_true, np.where(rng.random(200) < 0.6, y_true, rng.integers(n_classes, size=200))


@pytest.mark.parametrize("name", RATES)
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {}),
        (2, {"average": "binary", "pos_label": 0}),
        *((4, {"average": average}) for average in (None, "micro", "macro", "weighted")),
        (4, {"average": None, "labels": [3, 1]}),
    ],
)
def test_rate_metrics_and_index_balanced_accuracy_match(name, n_classes, options):
    data = make_predictions(n_classes)
    results = []
    for library in (metrics, imblearn_metrics):
        metric = getattr(library, name)
        index = library.make_index_balanced_accuracy(alpha=0.3)(metric)
        results.append([metric(*data, **options), index(*data, **options)])
    assert_allclose(*results)


@pytest.mark.parametrize("metric", [accuracy_score, f1_score])
def test_make_index_balanced_accuracy_wraps_sklearn_metrics(metric):
    indexes = (
        library.make_index_balanced_accuracy(squared=False)
        for library in (metrics, imblearn_metrics)
    )
    assert_allclose(*(index(metric)(*make_predictions(2)) for index in indexes))


@pytest.mark.parametrize("name", [*RATES, "macro_averaged_mean_absolute_error"])
def test_sample_weight_equals_repeated_rows(name):
    data, weights = make_predictions(2), np.arange(200) % 4
    repeated = (np.repeat(labels, weights) for labels in data)
    assert_allclose(
        getattr(metrics, name)(*data, sample_weight=weights),
        getattr(imblearn_metrics, name)(*repeated),
    )


def test_classification_report_imbalanced_matches():
    data = [np.array(["a", "b", "c"])[codes] for codes in make_predictions(3)]
    report, expected_report = (
        library.classification_report_imbalanced for library in (metrics, imblearn_metrics)
    )
    assert report(*data, digits=3).split() == expected_report(*data, digits=3).split()
    for key, value in expected_report(*data, output_dict=True).items():
        assert report(*data, output_dict=True)[key] == pytest.approx(value)


def test_metrics_handle_undefined_rates_and_invalid_arguments():
    with pytest.warns(UndefinedMetricWarning):
        assert metrics.specificity_score([1, 1], [1, 0]) == 0
    assert metrics.geometric_mean_score([0, 1], [0, 0]) == 0
    assert metrics.geometric_mean_score([0, 1], [0, 0], correction=0.01) == pytest.approx(0.1)
    with pytest.raises(ValueError, match="multiclass"):
        metrics.sensitivity_score(*make_predictions(3))
    with pytest.raises(ValueError, match="pos_label=1"):
        metrics.sensitivity_score(["a", "b"], ["a", "b"])


@pytest.mark.parametrize("pos_label", [None, 0])
def test_instance_hardness_cv_folds_match(pos_label, blobs):
    folds = (
        [
            test
            for _, test in splitter_class(LogisticRegression(), pos_label=pos_label).split(*blobs)
        ]
        for splitter_class in (model_selection.InstanceHardnessCV, InstanceHardnessCV)
    )
    assert_array_equal(*folds)


def test_make_imbalance(blobs):
    y = datasets.make_imbalance(*blobs, sampling_strategy=lambda y, n: {1: n}, n=7)[1]
    assert np.bincount(y).tolist() == [(blobs[1] == 0).sum(), 7]
    with pytest.raises(ValueError, match="dict of counts"):
        datasets.make_imbalance(*blobs)
