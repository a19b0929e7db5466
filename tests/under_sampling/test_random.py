"""RandomUnderSampler, with and without `by`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import make_labels
from numpy.testing import assert_allclose, assert_array_equal

import downsift as ds


@pytest.mark.parametrize("by", [None, 0])
@pytest.mark.parametrize("replacement", [False, True])
def test_random_under_sampler_samples_uniformly(by, replacement):
    y, selection_counts, repeated = make_labels(a=5, b=20), np.zeros(25), False
    for seed in range(600):
        sampler = ds.RandomUnderSampler(random_state=seed, by=by, replacement=replacement)
        sampler.fit_resample(np.zeros((25, 1)), y)
        selection_counts += np.bincount(sampler.sample_indices_, minlength=25)
        repeated |= len(set(sampler.sample_indices_)) < 10
    assert repeated == replacement
    assert_allclose(selection_counts / 600, [1] * 5 + [0.25] * 20, atol=0.07)


def test_random_under_sampler_does_not_read_features():
    y = make_labels(a=2, b=4)
    for X in (
        pd.Series(list("abcdef")),
        np.full((6, 2, 2), np.inf),
        np.array([[object()]] * 6),
        [[1], [1, 2], [], "a", None, 3],
    ):
        X_resampled = ds.RandomUnderSampler().fit_resample(X, y)[0]
        assert (len(X_resampled), type(X_resampled)) == (4, type(X))


def test_by_applies_sampling_strategy_within_each_group(as_frame):
    sizes = {("x", 1): (2, 30), ("x", 2): (5, 30), (None, 1): (4, 3), ("z", 2): (0, 9)}
    rows = [
        (*key, label)
        for key, pair in sizes.items()
        for label in make_labels(case=pair[0], control=pair[1])
    ]
    frame = pd.DataFrame(rows, columns=["site", "day", "y"]).sample(
        frac=1, random_state=0, ignore_index=True
    )
    sampler = ds.RandomUnderSampler(by=["site", "day"], sampling_strategy=0.5, random_state=0)
    with pytest.warns(UserWarning, match=r"1 group.*\('z', 2\)"):
        sampler.fit_resample(as_frame(frame), frame["y"])
    kept = (
        frame.iloc[sampler.sample_indices_]
        .fillna("none")
        .assign(chance=sampler.inclusion_probability_)
    )
    controls = kept[kept["y"] == "control"].groupby(["site", "day"])["chance"]
    assert controls.size().to_dict() == {("x", 1): 4, ("x", 2): 10, ("none", 1): 3, ("z", 2): 2}
    assert_array_equal(
        controls.sum().round(9), [3, round(16 / 30, 9), round(100 / 30, 9), round(4 / 9, 9)]
    )
    assert (kept["y"] == "case").sum() == 11
    assert sampler.groups_without_minority_ == [("z", 2)]


@pytest.mark.filterwarnings("ignore:.*(no minority rows|quota comes from)")
def test_by_does_not_allocate_a_group_by_class_table():
    rows = np.arange(86_000)
    tracemalloc.start()
    _, y_resampled = ds.RandomUnderSampler(by=0).fit_resample((rows // 2)[:, None], rows % 5000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(y_resampled) == len(rows)
    assert peak < 50e6
