"""The instance hardness threshold."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
)

import downsift as ds


def test_hardness_keeps_the_most_probable_rows(blobs):
    X, y = blobs
    cv = StratifiedKFold(4)
    probabilities = cross_val_predict(LogisticRegression(), X, y, cv=cv, method="predict_proba")[
        :, 0
    ]
    expected = np.argsort(np.where(y == 0, -probabilities, 1))[: y.sum()]
    sampler = ds.InstanceHardnessThreshold(estimator=LogisticRegression(), cv=cv)
    sampler.fit_resample(X, y)
    assert set(sampler.sample_indices_) == {*expected, *np.flatnonzero(y)}


@pytest.mark.parametrize("cv", [ShuffleSplit(3), RepeatedStratifiedKFold(n_repeats=2)])
def test_hardness_cv_must_partition_the_rows(cv, blobs):
    with pytest.raises(ValueError, match="must partition the rows"):
        ds.InstanceHardnessThreshold(cv=cv).fit_resample(*blobs)
