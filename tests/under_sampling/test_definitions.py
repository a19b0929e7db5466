"""Every engine matches the reference implementations on edge-case data."""

from unittest import mock

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from strategies import ENGINES, datasets, use_engine

import downsift as ds

pytestmark = pytest.mark.filterwarnings("ignore:.*(every remaining row|quota comes from)")
engines = pytest.mark.parametrize("engine", ENGINES)
neighbor_counts = st.sampled_from([1, 2, 3, 4, 15])
kinds = st.sampled_from(["all", "mode"])
strategies = st.sampled_from(["auto", "auto", "all", "majority", "not majority"])


def run_sampler(sampler, engine, X, y):
    """Return the kept indices, the squared distances and the target classes."""
    with use_engine(engine, X) as data:
        sampler.fit_resample(data, y)
    return sampler.sample_indices_, reference.squared_distances(X), set(sampler.sampling_strategy_)


@engines
@pytest.mark.parametrize("full_search_fraction", [0, 1])
@given(datasets(), strategies)
def test_tomek(engine, full_search_fraction, data, strategy):
    sampler, y = ds.TomekLinks(sampling_strategy=strategy), data[1]
    with mock.patch("downsift._methods.tomek.MAX_FULL_SEARCH_FRACTION", full_search_fraction):
        kept, D, targets = run_sampler(sampler, engine, *data)
    assert_array_equal(kept, reference.tomek(D, y, targets))
    assert sampler.links_.tolist() == reference.find_tomek_links(D, y, np.arange(len(y)))


@engines
@given(datasets(), strategies, neighbor_counts, kinds)
def test_enn(engine, data, strategy, k, kind):
    sampler = ds.EditedNearestNeighbours(sampling_strategy=strategy, n_neighbors=k, kind_sel=kind)
    kept, D, targets = run_sampler(sampler, engine, *data)
    assert_array_equal(kept, reference.enn(D, data[1], targets, k, kind))


@engines
@given(datasets(), strategies, neighbor_counts, kinds, st.sampled_from([2, 100]))
def test_repeated_enn(engine, data, strategy, k, kind, max_iter):
    sampler = ds.RepeatedEditedNearestNeighbours(
        sampling_strategy=strategy, n_neighbors=k, kind_sel=kind, max_iter=max_iter
    )
    kept, D, targets = run_sampler(sampler, engine, *data)
    rows, rounds = reference.renn(D, data[1], targets, k, kind, max_iter)
    assert_array_equal(kept, rows)
    assert sampler.n_iter_ == rounds


@engines
@given(datasets(), strategies, neighbor_counts, kinds, st.booleans())
def test_allknn(engine, data, strategy, k, kind, allow_minority):
    sampler = ds.AllKNN(
        sampling_strategy=strategy, n_neighbors=k, kind_sel=kind, allow_minority=allow_minority
    )
    kept, D, targets = run_sampler(sampler, engine, *data)
    assert_array_equal(kept, reference.allknn(D, data[1], targets, k, kind, allow_minority))


@engines
@given(datasets(), strategies, neighbor_counts, st.sampled_from([0, 0.5, 3]))
def test_ncr(engine, data, strategy, k, threshold):
    sampler = ds.NeighbourhoodCleaningRule(
        sampling_strategy=strategy, n_neighbors=k, threshold_cleaning=threshold
    )
    kept, D, targets = run_sampler(sampler, engine, *data)
    assert_array_equal(kept, reference.ncr(D, data[1], targets, k, threshold))


@engines
@pytest.mark.parametrize(
    ("sampler_class", "reference_function"),
    [(ds.CondensedNearestNeighbour, reference.cnn), (ds.OneSidedSelection, reference.oss)],
)
@given(datasets(), strategies, neighbor_counts, st.integers(1, 4))
def test_cnn_and_oss(engine, sampler_class, reference_function, data, strategy, k, n_seeds):
    sampler, y = (
        sampler_class(sampling_strategy=strategy, n_neighbors=k, n_seeds_S=n_seeds, random_state=0),
        data[1],
    )
    kept, D, targets = run_sampler(sampler, engine, *data)
    seeds = set(sampler.seed_indices_.tolist())
    assert len(seeds) == sum(min(n_seeds, (y == label).sum()) for label in targets)
    assert_array_equal(kept, reference_function(D, y, targets, seeds, k))


@engines
@pytest.mark.parametrize("version", [1, 2, 3])
@given(
    datasets(),
    neighbor_counts,
    neighbor_counts,
    st.sampled_from(["farthest", "nearest"]),
    st.sampled_from([0.05, 0.2, 0.9]),
)
def test_near_miss(engine, version, data, k, m, keep, fraction):
    y = data[1]
    target_counts = {
        label: round(fraction * (y == label).sum()) for label in reference.get_default_targets(y)
    }
    sampler = ds.NearMiss(
        sampling_strategy=target_counts,
        version=version,
        n_neighbors=k,
        n_neighbors_ver3=m,
        keep_ver3=keep,
    )
    kept, D, _ = run_sampler(sampler, engine, *data)
    assert_array_equal(kept, reference.near_miss(D, y, target_counts, version, k, m, keep))


ORDER_INDEPENDENT_SAMPLERS = [
    ds.TomekLinks,
    ds.EditedNearestNeighbours,
    ds.RepeatedEditedNearestNeighbours,
    ds.AllKNN,
    ds.NeighbourhoodCleaningRule,
]


@pytest.mark.parametrize("sampler_class", ORDER_INDEPENDENT_SAMPLERS)
@given(datasets(), st.sampled_from(ENGINES))
def test_sample_indices_are_independent_of_row_order_labels_engine_and_n_jobs(
    sampler_class, data, engine
):
    X, y = data
    expected = run_sampler(sampler_class(n_jobs=1), "default", X, y)[0]
    order = np.random.default_rng(0).permutation(len(y))
    # For equal class sizes, label order determines the minority and the rare classes.
    label_prefixes = {reference.find_minority_class(y): "a"} | dict.fromkeys(
        reference.find_rare_classes(y), "c"
    )
    renamed_labels = np.array([f"{label_prefixes.get(label, 'b')}{999 - label}" for label in y])
    kept = run_sampler(sampler_class(n_jobs=3), engine, X[order], renamed_labels[order])[0]
    assert_array_equal(np.sort(order[kept]), expected)


@pytest.mark.parametrize("power", [-1000, -600, 600, 1000])
@pytest.mark.parametrize("engine", ["default", "sparse"])
def test_sample_indices_are_scale_invariant_beyond_the_float64_square_range(blobs, power, engine):
    X, y = blobs
    for sampler_class in (ds.EditedNearestNeighbours, ds.NearMiss):
        expected, sampler = run_sampler(sampler_class(), "default", X, y)[0], sampler_class()
        with use_engine(engine, X * 2.0**power) as data:
            sampler.fit_resample(data, y)
        assert_array_equal(sampler.sample_indices_, expected)


def test_enn_with_thousands_of_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(2000, size=3000)
    X = np.column_stack([y + rng.normal(0, 0.4, len(y)), rng.normal(0, 0.2, len(y))])
    sampler = ds.EditedNearestNeighbours(n_neighbors=1, sampling_strategy="all")
    kept, D, targets = run_sampler(sampler, "default", X, y)
    assert len(kept) < len(y)
    assert_array_equal(kept, reference.enn(D, y, targets, 1, "all"))
