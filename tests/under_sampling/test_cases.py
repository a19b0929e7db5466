"""Small inputs with explicit expected results."""

import numpy as np
import pytest
from helpers import get_sampler_id, resample_indices
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

import downsift as ds

CASES = [
    pytest.param(
        ds.TomekLinks(),
        [[0.0], [0.0], [9.0]],
        [0, 1, 0],
        [1, 2],
        id="Two equal rows with different labels are a link",
    ),
    pytest.param(
        ds.TomekLinks(),
        [[-1.0], [0.0], [1.0], [9.0]],
        [0, 1, 0, 0],
        [0, 1, 2, 3],
        id="A tie for nearest is no link",
    ),
    pytest.param(
        ds.TomekLinks(),
        [[0.0, 1700000000.0], [1.0, 1700000000.0], [5.0, 1700000000.0]],
        [0, 1, 0],
        [1, 2],
        id="A large constant column changes nothing",
    ),
    pytest.param(
        ds.TomekLinks(),
        [[0.1], [0.2], [0.3], [9.0]],
        [0, 1, 0, 0],
        [0, 1, 2, 3],
        id="A decimal tie is a tie despite rounding",
    ),
    pytest.param(
        ds.EditedNearestNeighbours(n_neighbors=1),
        [[0.0], [0.0], [8.0], [9.0]],
        [1, 0, 0, 0],
        [0, 2, 3],
        id="A duplicated row is not its own neighbor",
    ),
    pytest.param(
        ds.EditedNearestNeighbours(n_neighbors=2, kind_sel="mode"),
        [[0.0], [1.0], [3.0], [20.0], [21.0], [23.0]],
        [0, 0, 1, 0, 0, 0],
        [2, 3, 4, 5],
        id="Half the votes is not more than half, for any label order",
    ),
    pytest.param(
        ds.EditedNearestNeighbours(n_neighbors=2, kind_sel="mode"),
        [[0.0], [1.0], [3.0], [20.0], [21.0], [23.0]],
        [1, 1, 0, 1, 1, 1],
        [2, 3, 4, 5],
        id="Half the votes is not more than half, for any label order",
    ),
    pytest.param(
        ds.NeighbourhoodCleaningRule(),
        [[10.0], [11.0], [14.0], [21.0], [27.0]],
        [1, 1, 0, 0, 0],
        [0, 1, 4],
        id="The neighbors of a misclassified minority row are removed",
    ),
    pytest.param(
        ds.NeighbourhoodCleaningRule(),
        [[0.0], [1.0], [3.0], [7.0], [20.0]],
        ["a", "a", "a", "a", "b"],
        [0, 4],
        id="Text labels work",
    ),
    pytest.param(
        ds.RepeatedEditedNearestNeighbours(),
        [[100.0], [0.0], [1.0], [2.0], [3.0]],
        [1, 0, 0, 0, 0],
        [0, 1, 2, 3, 4],
        id="Indices name the returned rows when nothing is removed",
    ),
    pytest.param(
        ds.CondensedNearestNeighbour(random_state=0),
        [[0.0], [10.0], [-10.0]],
        [1, 0, 0],
        [0, 1, 2],
        id="Every dropped row is classified correctly by the kept rows",
    ),
    pytest.param(
        ds.CondensedNearestNeighbour(random_state=0, n_seeds_S=3),
        [[10.0], [11.0], [12.0], [0.0]],
        [0, 0, 0, 1],
        [0, 1, 2, 3],
        id="Seeds are distinct rows",
    ),
    pytest.param(
        ds.NearMiss(version=3),
        [[0.0], [1.0], [2.0], [3.0], [10.0], [11.0], [12.0], [13.0], [14.0]],
        [1, 1, 1, 1, 0, 0, 0, 0, 0],
        [0, 1, 2, 3, 4, 5, 6, 7],
        id="Too few candidates are padded to the target count",
    ),
]


@pytest.mark.parametrize(("sampler", "X", "y", "kept"), CASES)
def test_fit_resample_returns_the_expected_rows(sampler, X, y, kept):
    assert sampler.fit_resample(X, y) == ([X[row] for row in kept], [y[row] for row in kept])
    assert sampler.sample_indices_.tolist() == kept


def test_repeated_enn_never_removes_a_whole_class():
    sampler = ds.RepeatedEditedNearestNeighbours()
    with pytest.warns(UserWarning, match="every remaining row of class 0"):
        sampler.fit_resample([[0.0], [1.0], [3.0], [7.0]], [0, 0, 0, 1])
    assert sampler.sample_indices_.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "sampler",
    [
        ds.NearMiss(n_neighbors=1),
        ds.NearMiss(version=3, n_neighbors=1),
        ds.InstanceHardnessThreshold(estimator=DummyClassifier(), random_state=0),
        ds.ClusterCentroids(voting="hard", random_state=0),
    ],
    ids=get_sampler_id,
)
def test_sample_indices_are_not_biased_by_row_order(sampler):
    rows = np.arange(6000)
    X, y = (rows % 7)[:, None] * 1.0, rows % 30 == 0
    selected_indices = resample_indices(sampler, X, y)
    assert selected_indices[~y[selected_indices]].mean() == pytest.approx(3000, abs=300)


@pytest.mark.filterwarnings("ignore:.*every remaining row")
def test_allknn_stops_when_n_neighbors_exceeds_the_row_count(blobs):
    X, y = blobs[0][:50], blobs[1][:50]
    sampler = ds.AllKNN(n_neighbors=10**9, allow_minority=True)
    assert_array_equal(
        resample_indices(sampler, X, y),
        resample_indices(clone(sampler).set_params(n_neighbors=99), X, y),
    )
