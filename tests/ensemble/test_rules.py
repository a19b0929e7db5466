"""Each ensemble against a reference implementation of its algorithm."""

import numpy as np
import pytest
from helpers import make_population
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import downsift as ds
from downsift._methods.self_paced import allocate_counts


def compute_hardness(model, iteration, X):
    return np.mean(
        [estimator.predict_proba(X)[:, 1] for estimator in model.estimators_[:iteration]], axis=0
    )


def test_self_paced_samples_bins_in_proportion_to_their_weights():
    X, y, _ = make_population(20_000, 0, (0, -4.5))
    model = ds.SelfPacedEnsembleClassifier(LogisticRegression(), 5, 4, calibrate=False).fit(X, y)
    for iteration, rows in enumerate(model.estimators_samples_[1:], 1):
        assert len(set(rows)) == 2 * y[rows].sum() == 2 * y.sum()
        hardness = compute_hardness(model, iteration, X[y == 0])
        edges = np.linspace(hardness.min(), hardness.max(), 5)[1:-1]
        means = np.array([hardness[np.digitize(hardness, edges) == b].mean() for b in range(4)])
        bin_weights = 1 / (means + np.tan(np.pi / 2 * iteration / 4))
        sampled_bins = np.digitize(compute_hardness(model, iteration, X[rows[y[rows] == 0]]), edges)
        assert_allclose(
            np.bincount(sampled_bins), y.sum() * bin_weights / bin_weights.sum(), atol=1
        )


@given(st.lists(st.tuples(st.integers(0, 30), st.floats(0.01, 9)), min_size=1), st.floats(0, 1))
def test_allocate_counts_redistributes_the_excess_of_a_small_bin(bins, fraction):
    sizes, weights = map(np.array, zip(*bins, strict=True))
    counts = allocate_counts(total := int(fraction * sizes.sum()), weights, sizes)
    assert counts.sum() == total
    assert (counts <= sizes).all()


def test_balance_cascade_drops_the_lowest_hardness_rows():
    X, y, _ = make_population(5000, 0)
    model = ds.BalanceCascadeClassifier(LogisticRegression(), 4, calibrate=False).fit(X, y)
    remaining_rows = np.flatnonzero(y == 0)
    retention_rate = (y.sum() / len(remaining_rows)) ** (1 / 3)
    for iteration, rows in enumerate(model.estimators_samples_[1:], 1):
        order = np.argsort(-compute_hardness(model, iteration, X[remaining_rows]))
        remaining_rows = remaining_rows[order[: round((y == 0).sum() * retention_rate**iteration)]]
        assert set(rows[y[rows] == 0]) <= set(remaining_rows)
    assert sorted(remaining_rows) == rows[y[rows] == 0].tolist()


@pytest.mark.parametrize("intercepts", [(0, -3), (0, -2, -3)])
def test_rusboost_matches_samme_and_runs_all_iterations(intercepts):
    X, y, _ = make_population(3000, 0, intercepts)
    model = ds.RUSBoostClassifier(n_estimators=20, learning_rate=0.5, random_state=0).fit(X, y)
    assert len(model.estimators_) == 20
    weights = 1 / np.bincount(y)[y]
    votes = np.zeros((len(y), len(intercepts)))
    for stump, estimator_weight in zip(model.estimators_, model.estimator_weights_, strict=True):
        is_wrong = stump.predict(X) != y
        error = weights[is_wrong].sum() / weights.sum()
        alpha = 0.5 * (np.log((1 - error) / error) + np.log(len(intercepts) - 1))
        assert estimator_weight == pytest.approx(alpha)
        weights = weights * np.exp(alpha * is_wrong)
        votes[np.arange(len(y)), stump.predict(X)] += alpha
    assert_array_equal(model.predict(X), votes.argmax(axis=1))
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@pytest.mark.parametrize(
    "model_class", [ds.BalancedRandomForestClassifier, ds.BalancedBaggingClassifier]
)
def test_oob_score_is_at_chance_on_random_labels(model_class):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 4)), rng.random(1500) < 0.45
    model = model_class(n_estimators=40, oob_score=True, random_state=0).fit(X, y)
    assert model.oob_score_ == pytest.approx(0.5, abs=0.05)


def test_forest_fits_each_tree_on_its_balanced_sample(blobs):
    X, y = blobs
    forest = ds.BalancedRandomForestClassifier(5, random_state=0).fit(X, y)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert np.bincount(y[rows]).tolist() == [y.sum()] * 2
        assert_array_equal(clone(tree).fit(X[rows], y[rows]).predict(X), tree.predict(X))
    mean = np.mean([tree.predict_proba(X) for tree in forest.estimators_], axis=0)
    assert_allclose(forest.predict_proba(X), mean)


@pytest.mark.parametrize(
    "model_class", [ds.BalancedRandomForestClassifier, ds.BalancedBaggingClassifier]
)
def test_warm_start_matches_a_single_fit(model_class, blobs):
    warm_start_model = model_class(n_estimators=2, warm_start=True, random_state=0).fit(*blobs)
    first = warm_start_model.estimators_[0]
    warm_start_model.set_params(n_estimators=5).fit(*blobs)
    cold_start_model = model_class(n_estimators=5, random_state=0).fit(*blobs)
    assert warm_start_model.estimators_[0] is first
    assert_array_equal(
        warm_start_model.predict_proba(blobs[0]), cold_start_model.predict_proba(blobs[0])
    )
