"""A generated value has its column's type, and lies between its parents, exactly."""

import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import get_kept_indices
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans

import downsift as ds

LAST_MICROSECOND = datetime.datetime.max
TYPES = {
    pa.int8(): st.integers(-128, 127),
    pa.int64(): st.integers(-(2**63), 2**63 - 1) | st.integers(10**18, 10**18 + 9),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(-1e9, 1e9, width=32),
    pa.float64(): st.floats(-1e100, 1e100),
    pa.decimal128(9, 2): st.decimals(-1000, 1000, places=2),
    pa.decimal128(24, 2): st.decimals(10**19, 10**19 + 1, places=2),
    pa.date32(): st.dates(),
    pa.date64(): st.dates(),
    pa.timestamp("us"): st.datetimes() | st.just(LAST_MICROSECOND),
    pa.duration("us"): st.timedeltas(datetime.timedelta(-9999), datetime.timedelta(9999)),
    pa.time64("us"): st.times(),
}
Y = np.arange(14) < 5


@st.composite
def columns(draw):
    dtype = draw(st.sampled_from(list(TYPES)))
    distinct_values = draw(st.lists(TYPES[dtype], min_size=1, max_size=4))
    return pa.array(
        draw(
            st.lists(
                st.sampled_from([*distinct_values, *distinct_values, None]),
                min_size=14,
                max_size=14,
            )
        ),
        dtype,
    )


def add_anchor_column(column):
    return pa.table({"x": column, "anchor": np.arange(14.0) ** 2})


@given(columns())
def test_smote_values_lie_between_parents(column):
    sampler = ds.SMOTE(sampling_strategy={True: 40}, scale=True, random_state=0)
    resampled = sampler.fit_resample(add_anchor_column(column), Y)[0]["x"]
    assert resampled.type == column.type
    resampled.validate(full=True)
    values = column.to_pylist()
    assert resampled[:14].to_pylist() == values
    for value, (parent, neighbor) in zip(resampled[14:].to_pylist(), sampler.parents_, strict=True):
        if None in (parent_values := (values[parent], values[neighbor])):
            assert value == values[parent]
        else:
            assert min(parent_values) <= value <= max(parent_values)


@given(columns(), st.sampled_from([None, KMeans(n_init=1)]))
def test_cluster_centroids_lie_within_cluster_range(column, estimator):
    table = add_anchor_column(column)
    sampler = ds.ClusterCentroids(voting="soft", estimator=estimator, scale=True, random_state=0)
    resampled = sampler.fit_resample(table, Y)[0]["x"]
    assert resampled.type == column.type
    explanation = sampler.explain(table, Y).to_pandas().query("action == 'removed'")
    for centre, rows in explanation.groupby("centre")["position"]:
        members = column.take((explanation["position"] if estimator else rows).tolist())
        members = members.drop_null().to_pylist()
        value = resampled[int(centre)].as_py()
        assert min(members) <= value <= max(members) if members else value is None
        if members and not estimator and pa.types.is_integer(column.type):
            tolerance = Fraction(1, 2) + Fraction(max(members) - min(members), 2**50)
            assert abs(value - Fraction(sum(members), len(members))) <= tolerance


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([pd.Timestamp.max] * 14),
        pd.Series([LAST_MICROSECOND] * 14, dtype=object),
        pd.Series([Decimal("12345678901234567890.12")] * 14),
        pd.Series([2**63 - 1] * 13 + [None], dtype="Int64"),
        pd.Series([2**63 - 1] * 13 + [None], dtype=object),
        pd.Series([2**70 + 1] * 14),
        pd.Series([0.1] * 14),
        pd.Series([7] * 14, dtype="uint8[pyarrow]"),
        pd.Series([7] * 14, dtype="Sparse[int]"),
        pl.Series([2**70 + 1] * 14, dtype=pl.Int128),
    ],
    ids=lambda column: str(column.dtype),
)
@pytest.mark.parametrize("sampler", [ds.SMOTE(), ds.ClusterCentroids(voting="soft")], ids=repr)
def test_generated_value_equals_identical_parent_values(column, sampler):
    library = pl if isinstance(column, pl.Series) else pd
    resampled = sampler.fit_resample(library.DataFrame({"x": column, "z": np.arange(14.0)}), Y)[0][
        "x"
    ]
    assert resampled.dtype == column.dtype
    assert {repr(value) for value in resampled if not pd.isna(value)} == {repr(next(iter(column)))}


def test_smote_preserves_integers_in_lists_and_object_arrays():
    rows = [[10**18 + 3 * row, row / 7, "a"] for row in range(14)]
    for X in (rows, [row[:2] for row in rows], np.array(rows, object)):
        resampled = ds.SMOTE(sampling_strategy={True: 99}, random_state=0).fit_resample(X, Y)[0]
        assert {type(row[0]) for row in resampled} == {int}
        assert {row[0] - 10**18 for row in resampled[14:]} == set(range(13))


@pytest.mark.parametrize("dtype", [np.uint8, float])
@pytest.mark.parametrize("sampler", [ds.SMOTE, ds.ClusterCentroids])
def test_generated_rows_match_for_sparse_and_dense_input(dtype, sampler):
    rng = np.random.default_rng(0)
    X = (rng.integers(200, size=(300, 6)) * (rng.random((300, 6)) < 0.4)).astype(dtype)
    if dtype is float:
        X[rng.random(X.shape) < 0.1] = np.nan
    y = np.arange(300) < 40
    parameters = {"voting": "soft"} if sampler is ds.ClusterCentroids else {}
    dense, sparse_output = (
        sampler(random_state=0, **parameters).fit_resample(X_input, y)[0]
        for X_input in (X, sparse.csr_array(X))
    )
    assert sparse_output.dtype == dense.dtype == dtype
    assert_allclose(sparse_output.toarray(), dense)


@pytest.mark.parametrize(
    "sampler", [ds.SMOTE(), ds.SMOTEENN(), ds.ClusterCentroids(), ds.NearMiss()], ids=repr
)
@pytest.mark.parametrize("kind", ["pandas", "polars", "polars array", "arrow"])
def test_fit_resample_expands_numeric_list_columns(sampler, kind, blobs):
    X, y = blobs
    X[7, 1:4] = np.nan
    vectors = [None if row == 7 else X[row, 1:4] for row in range(len(X))]
    frame = pd.DataFrame({"a": X[:, 0], "v": vectors, "b": X[:, 4]})
    if kind != "pandas":
        frame = pa.table(frame) if kind == "arrow" else pl.from_pandas(frame)
    if kind == "polars array":
        frame = frame.cast({"v": pl.Array(pl.Float64, 3)})
    sampler.set_params(**{"random_state": 0} if hasattr(sampler, "random_state") else {})
    expected = sampler.fit_resample(X, y)[0]
    kept = get_kept_indices(sampler)
    resampled = sampler.fit_resample(frame, y)[0]
    assert_array_equal(get_kept_indices(sampler), kept)
    assert sampler.summary().numeric == ["a", "v", "b"]
    assert kind == "pandas" or resampled.schema == frame.schema
    rows = pa.table(resampled).to_pylist()
    assert_allclose([[r["a"], *(r["v"] or [np.nan] * 3), r["b"]] for r in rows], expected)
