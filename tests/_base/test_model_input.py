"""The input passed to a sampler's `estimator`."""

import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import downsift as ds


@pytest.mark.parametrize("sampler_class", [ds.InstanceHardnessThreshold, ds.CaseControlSampler])
@pytest.mark.parametrize("frozen", [False, True])
def test_estimator_can_select_columns_by_name(sampler_class, frozen, mixed):
    frame, y = mixed
    columns = make_column_transformer((OneHotEncoder(), ["plan"]), (StandardScaler(), ["age"]))
    model = make_pipeline(columns, LogisticRegression())
    model = FrozenEstimator(model.fit(frame, y)) if frozen else model
    X_resampled, new_y = sampler_class(estimator=model, ignore="id", random_state=0).fit_resample(
        frame, y
    )
    shift = X_resampled["age"][new_y == "usual"].mean() - frame["age"][y == "usual"].mean()
    assert shift > 10 if sampler_class is ds.CaseControlSampler else shift < -10
