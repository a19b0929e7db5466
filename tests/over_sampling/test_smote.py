"""SMOTE."""

import numpy as np
import pandas as pd
import pytest
import reference
from helpers import as_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import MiniBatchKMeans

import downsift as ds


def test_smote_interpolates_uniformly_between_same_class_neighbors(blobs):
    X, y = blobs
    sampler = ds.SMOTE(sampling_strategy={1: 4000}, k_neighbors=3, random_state=0)
    generated = sampler.fit_resample(X, y)[0][len(X) :]
    parents, neighbors = sampler.parents_.T
    D = np.where(y == 1, reference.squared_distances(X), np.inf)
    ranks = (D[parents] < D[parents, neighbors][:, None]).sum(axis=1)
    assert_allclose(np.bincount(ranks) / len(ranks), [0, 1 / 3, 1 / 3, 1 / 3], atol=0.03)
    steps = (generated - X[parents]) / (X[neighbors] - X[parents])
    assert np.ptp(steps, axis=1).max() < 1e-8
    assert_allclose(np.quantile(steps, [0, 0.25, 0.5, 1]), [0, 0.25, 0.5, 1], atol=0.03)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_smote_does_not_truncate_or_overflow(container, dtype):
    X = container(np.array([[250], [3], *[[100]] * 30], dtype))
    sampler = ds.SMOTE(random_state=0)
    X_resampled = as_array(sampler.fit_resample(X, [1, 1] + [0] * 30)[0])
    start, end = as_array(X).astype(float)[sampler.parents_.T, 0]
    exact = start + sampler.explain(X, [1, 1] + [0] * 30)["step"].to_numpy() * (end - start)
    assert X_resampled.dtype == dtype
    assert_allclose(X_resampled[32:, 0], np.rint(exact) if dtype == np.uint8 else exact, rtol=1e-6)


def test_smote_generates_rows_in_a_mixed_table(mixed):
    frame, y = mixed
    frame.index = frame.index * 3
    sampler = ds.SMOTE(ignore="id", random_state=0)
    X_resampled, y_resampled = sampler.fit_resample(frame, pd.Series(y, frame.index))
    pd.testing.assert_frame_equal(X_resampled[: len(frame)], frame)
    assert X_resampled.index.is_unique
    assert X_resampled.index.equals(y_resampled.index)
    generated, (parents, neighbors) = (
        X_resampled[len(frame) :],
        (frame.iloc[rows] for rows in sampler.parents_.T),
    )
    for name in ("id", "city", "plan", "member", "constant"):
        pd.testing.assert_series_equal(generated[name], parents[name], check_index=False)
    for name in ("age", "ratio", "seen"):
        low, high = np.sort([parents[name].to_numpy(), neighbors[name].to_numpy()], axis=0)
        assert generated[name].between(low, high).all()
    assert_array_equal(generated["amount"].isna(), parents["amount"].isna())


def test_smote_rejects_a_class_with_one_row():
    with pytest.raises(ValueError, match="'lonely' has only one row"):
        ds.SMOTEENN().fit_resample([[0], [1], [2]], ["a", "a", "lonely"])


def test_fit_resample_on_wide_numeric_and_all_categorical_tables(mixed, as_frame):
    frame, y = mixed
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(len(y), 19))).add_prefix("x")
    for sampler in (
        ds.SMOTE(random_state=0),
        ds.ClusterCentroids(estimator=MiniBatchKMeans(), random_state=0),
    ):
        assert_allclose(
            np.asarray(sampler.fit_resample(as_frame(wide), y)[0]),
            sampler.fit_resample(wide.to_numpy(), y)[0],
        )
    X_resampled, y_resampled = ds.SMOTE().fit_resample(as_frame(frame[["city", "plan"]]), y)
    assert X_resampled.shape == (len(y_resampled), 2)


def test_smote_neighbor_ties_are_independent_of_row_order():
    X, y = np.arange(900.0)[:, None], np.arange(900) < 300
    sampler = ds.SMOTE(k_neighbors=1, random_state=0)
    sampler.fit_resample(X, y)
    assert abs(np.diff(sampler.parents_).mean()) < 0.25
