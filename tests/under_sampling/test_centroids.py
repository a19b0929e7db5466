"""Cluster centroids."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.metrics import pairwise_distances_argmin_min

import downsift as ds


@pytest.mark.parametrize(
    ("X", "k"),
    [
        (load_breast_cancer().data, 150),
        (load_digits().data, 180),
        (make_classification(6000, 6, random_state=0)[0], 400),
    ],
)
def test_cluster_centroids_inertia_is_within_one_percent_of_kmeans(X, k):
    y = np.append(np.zeros(len(X)), 1)
    inertias, reference_inertias = [], []
    for seed in range(8):  # on small data both inertias vary by several percent with the seed
        sampler = ds.ClusterCentroids(sampling_strategy={0: k}, random_state=seed)
        centers = sampler.fit_resample(np.vstack([X, X[0]]), y)[0][1:]
        inertias.append((pairwise_distances_argmin_min(X, centers)[1] ** 2).sum())
        reference_inertias.append(KMeans(k, random_state=seed).fit(X).inertia_)
    assert np.mean(inertias) < 1.01 * np.mean(reference_inertias)


def test_hard_voting_returns_the_rows_nearest_to_the_centers(blobs):
    X, y = blobs
    soft, hard = (
        ds.ClusterCentroids(voting=v, random_state=0).fit_resample(X, y) for v in ("soft", "hard")
    )
    centers, selected_rows = soft[0][soft[1] == 0], hard[0][hard[1] == 0]
    assert_allclose(
        *(pairwise_distances_argmin_min(centers, rows)[1] for rows in (selected_rows, X[y == 0])),
        atol=1e-6,
    )


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_voting_with_more_centers_than_distinct_rows(voting):
    X, y = np.repeat([[0.0], [1.0], [9.0]], [200, 200, 150], axis=0), np.repeat([0, 1], [400, 150])
    sampler = ds.ClusterCentroids(voting=voting, random_state=0)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    assert np.bincount(y_resampled).tolist() == [150, 150]
    assert set(X_resampled[y_resampled == 0, 0]) == {0, 1}
    if voting == "hard":
        assert (np.diff(sampler.sample_indices_) > 0).all()
    else:
        with pytest.raises(AttributeError, match='voting="hard"'):
            _ = sampler.sample_indices_


def test_auto_voting(blobs, mixed):
    X, y = blobs
    cases = [
        ((X, y), {}, "soft"),
        ((X, y), {"ignore": 0}, "hard"),
        ((sparse.csr_array(X), y), {}, "hard"),
        (mixed, {}, "hard"),
    ]
    for data, parameters, expected in cases:
        sampler = ds.ClusterCentroids(**parameters)
        sampler.fit_resample(*data)
        assert sampler.voting_ == expected


def test_custom_estimator_centers_are_returned_in_input_units(blobs):
    X, y = blobs
    sampler = ds.ClusterCentroids(estimator=MiniBatchKMeans(random_state=0), scale=True)
    X_resampled, y_resampled = sampler.fit_resample(X * 100, y)
    assert_allclose(
        X_resampled[y_resampled == 0], sampler.estimator_.cluster_centers_ * (X * 100).std(axis=0)
    )


def test_hard_voting_samples_duplicate_rows_uniformly_without_replacement():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(6000, 2)) * 1.0, np.arange(6000) < 600
    sampler = ds.ClusterCentroids(voting="hard", random_state=0)
    sampler.fit_resample(X, y)
    selected_rows = sampler.sample_indices_[600:]
    assert len(set(selected_rows)) == 600
    assert len(np.unique(X[selected_rows], axis=0)) == 9
    assert 3000 < selected_rows.mean() < 3600
