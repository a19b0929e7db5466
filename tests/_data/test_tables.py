"""Resampling a mixed-type table selects the same rows as encoding it manually."""

import datetime
import decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import SAMPLERS, get_kept_indices, get_sampler_id, resample_indices
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import normalize

import downsift as ds
from downsift._neighbors.points import encode_one_hot

MODEL_BASED = ds.RandomUnderSampler | ds.CaseControlSampler | ds.InstanceHardnessThreshold
DISTANCE_BASED = [sampler for sampler in SAMPLERS if not isinstance(sampler, MODEL_BASED)]


def encode_manually(frame, scale=True):
    encoded_columns = []
    for _, column in frame.items():
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        if column.dtype.kind in "if" or (column.dtype == bool and not scale):
            column = column.astype(float).fillna(column.astype(float).median())
            encoded_columns.append(
                (column - column.mean()) / (column.std(ddof=0) or 1) if scale else column
            )
        else:
            encoded_columns.append(pd.get_dummies(column.astype(object), dummy_na=True))
    return np.column_stack(encoded_columns).astype(float)


@pytest.mark.parametrize("sampler", DISTANCE_BASED, ids=get_sampler_id)
def test_mixed_table_matches_manual_encoding(sampler, mixed, as_frame):
    frame, y = mixed
    if isinstance(sampler, ds.SMOTETomek | ds.SMOTEENN):  # one-hot columns would be interpolated
        frame = frame.drop(columns=["city", "plan", "member", "amount"]).astype({"age": float})
    fitted = clone(sampler).set_params(ignore=["id"])
    resampled, _ = fitted.fit_resample(as_frame(frame), y)
    rows = get_kept_indices(fitted)
    assert_array_equal(
        rows, resample_indices(sampler, encode_manually(frame.drop(columns="id")), y, scale=False)
    )
    assert_array_equal(np.asarray(resampled["id"])[: len(rows)], frame["id"].to_numpy()[rows])
    assert np.isin(np.asarray(resampled["id"]), frame["id"]).all()


@pytest.mark.parametrize(
    "sampler", [ds.EditedNearestNeighbours(), ds.NearMiss(version=2)], ids=get_sampler_id
)
def test_columns_scale_and_categorical_parameters(sampler, mixed):
    frame, y = mixed
    frame = frame.drop(columns="id")

    def assert_same_rows(expected, X=frame, **parameters):
        assert_array_equal(
            resample_indices(sampler, X, y, **parameters), resample_indices(sampler, expected, y)
        )

    numeric_columns = ["amount", "age", "member"]
    assert_same_rows(encode_manually(frame[numeric_columns], scale=False), columns=numeric_columns)
    assert_same_rows(encode_manually(frame[numeric_columns], scale=False), columns=[0, 1, 5])
    assert_same_rows(encode_manually(frame[numeric_columns]), columns=numeric_columns, scale=True)
    assert_same_rows(
        encode_manually(frame[["ratio", "city"]], scale=False),
        columns=["ratio", "city"],
        scale=False,
    )
    assert_same_rows(
        encode_manually(frame[["ratio", "age"]].astype({"age": str})),
        columns=["ratio", "age"],
        categorical="age",
    )
    simple = frame.drop(columns=["seen", "plan"])
    assert_same_rows(encode_manually(simple), simple.to_numpy())
    assert_same_rows(encode_manually(simple), simple.to_numpy().tolist())

    numbers = frame[["amount", "age", "ratio"]].astype(float).mask(frame["member"], 0, axis=0)
    numbers["ratio"] += 1.7e9
    assert_same_rows(encode_manually(numbers, scale=False), sparse.csr_array(numbers))
    assert_same_rows(encode_manually(numbers), sparse.csr_array(numbers), scale=True)
    assert_same_rows(
        encode_manually(numbers.astype({"age": str})), sparse.csr_array(numbers), categorical=[1]
    )


def test_cosine_metric_matches_normalized_rows(mixed, blobs):
    sampler, (X, y) = ds.EditedNearestNeighbours(), blobs
    X[:3] = 0  # orthogonal to every other row
    expected = resample_indices(sampler, np.column_stack([normalize(X), np.arange(len(X)) < 3]), y)
    lengths = 10.0 ** np.random.default_rng(0).integers(-200, 200, (len(X), 1))
    for X_input in (X * lengths, sparse.csr_array(X * lengths)):
        assert_array_equal(resample_indices(sampler, X_input, y, metric="cosine"), expected)
    frame, y = mixed[0].drop(columns="id"), mixed[1]
    assert_array_equal(
        resample_indices(sampler, frame, y, metric="cosine"),
        resample_indices(sampler, normalize(encode_manually(frame)), y),
    )


def test_temporal_decimal_and_extension_dtypes_are_preserved():
    steps = np.array([0, 1, 3, 10, 12, 15, 19, 24])
    y, day = steps < 5, datetime.date(2020, 1, 1)
    stamps = pd.Series(pd.to_datetime(steps, unit="D"))
    columns = [
        pa.array([day + datetime.timedelta(int(step)) for step in steps]),
        pa.array([decimal.Decimal(int(step)) for step in steps]),
        pa.array(steps, pa.duration("ms")),
        pa.array(steps.astype(np.int32), pa.time32("s")),
        pa.array(steps * 1000, pa.timestamp("ms", "Asia/Tokyo")),
    ]
    frames = [pa.table({"x": column}) for column in columns]
    frames += [*map(pl.from_arrow, frames), *(frame.to_pandas() for frame in frames)]
    frames += [
        frames[0].to_pandas(types_mapper=pd.ArrowDtype),
        stamps.dt.to_period("D").to_frame("x"),
    ]
    frames += [
        pd.DataFrame({"x": steps}, dtype=dtype) for dtype in ("Float32", "Sparse[float]", object)
    ]
    for frame in frames:
        assert resample_indices(ds.NearMiss(version=2), frame, y).tolist() == [0, 1, 2, 3, 4, 5]
        resampled, _ = ds.SMOTE(random_state=0).fit_resample(frame, y)
        before, after = (
            f.schema if hasattr(f, "schema") else list(f.dtypes) for f in (frame, resampled)
        )
        assert before == after
        values = (
            resampled["x"].to_pylist()
            if isinstance(resampled, pa.Table)
            else resampled["x"].to_list()
        )
        assert all(values[0] <= value <= values[2] for value in values[8:])


def test_fit_resample_accepts_interval_and_all_null_columns(blobs):
    X, y = blobs
    frame = pd.DataFrame({"bin": pd.cut(X[:, 0], 4), "x": X[:, 1], "none": None, "nan": np.nan})
    expected = resample_indices(ds.TomekLinks(), encode_manually(frame[["bin", "x"]]), y)
    assert_array_equal(resample_indices(ds.TomekLinks(), frame, y), expected)


@pytest.mark.parametrize(
    ("change", "parameters", "message"),
    [
        ({}, {"ignore": ["Amount"]}, "Did you mean 'amount'"),
        ({}, {"columns": ["age"], "ignore": "age"}, "No column is left"),
        (
            {"age": lambda f: f["age"].mask(f.index == 7, np.inf)},
            {},
            "'age' has an infinite value in row 7",
        ),
        ({"tags": lambda f: [["a", "b"]] * len(f)}, {}, "'tags' holds lists"),
        ({"tags": lambda f: [[1, 2], [3]] * (len(f) // 2)}, {}, "'tags' .* lengths 1, 2"),
        (
            {"dose": lambda f: [1.5, "high"] * (len(f) // 2)},
            {},
            "'dose' holds values of several types",
        ),
    ],
)
def test_column_errors_include_column_name(mixed, change, parameters, message):
    frame, y = mixed
    frame = frame.astype({"age": float}).assign(**change)
    with pytest.raises((ValueError, TypeError), match=message):
        ds.TomekLinks(**parameters).fit_resample(frame, y)


def test_explain_columns_match_brute_force(blobs):
    X, y = blobs
    D = np.linalg.norm(X[:, None] - X, axis=2) + np.diag(np.full(len(X), np.inf))

    def fit_and_explain(sampler):
        sampler.fit_resample(X, y)
        table = sampler.explain(X, y)
        assert len(table)
        return table, table["position"].to_numpy()

    table, rows = fit_and_explain(ds.TomekLinks())
    assert_array_equal(table["partner"], D[rows].argmin(axis=1))
    table, rows = fit_and_explain(ds.RepeatedEditedNearestNeighbours())
    assert_array_equal(table["nearest_enemy"], np.where(y == 1, D[rows], np.inf).argmin(axis=1))
    assert_allclose(table["distance"], D[rows, table["nearest_enemy"]])
    assert_array_equal(rows[table["round"] == 1], fit_and_explain(ds.EditedNearestNeighbours())[1])
    table, rows = fit_and_explain(ds.NearMiss(version=2))
    assert_allclose(table["score"], np.sort(D[rows][:, y == 1])[:, -3:].mean(axis=1))
    table, rows = fit_and_explain(sampler := ds.CondensedNearestNeighbour(random_state=0))
    assert_array_equal(
        table["nearest_friend"],
        sampler.sample_indices_[D[rows][:, sampler.sample_indices_].argmin(axis=1)],
    )
    with pytest.raises(ValueError, match="same X and y"):
        sampler.explain(X[::-1], y[::-1])


def test_summary_escapes_html_and_control_characters(mixed):
    frame, y = mixed
    sampler = ds.TomekLinks(ignore="id")
    sampler.fit_resample(frame, np.where(y == "rare", "<b>\x1b[2J", y))
    text, html = str(sampler.summary()), sampler.summary()._repr_html_()
    assert "Left out: id" in text
    assert "amount, age, ratio, constant\nDates and times, in seconds, standardised: seen" in text
    assert "\x1b" not in text
    assert "<b>" not in html


def test_fit_resample_accepts_arrow_from_pandas_and_polars(mixed):
    frame, y = (
        mixed[0].drop(columns="id").astype({"age": "Int64"}).sample(frac=1, random_state=0),
        mixed[1],
    )
    table, sampler = pa.Table.from_pandas(frame), ds.NearMiss()
    assert_array_equal(
        resample_indices(sampler, table, y), resample_indices(sampler, frame, y)
    )  # index is not a feature
    assert ds.SMOTE().fit_resample(table, y)[0].to_pandas()["age"].dtype == "Int64"
    views = pa.table(pl.from_pandas(frame).with_columns(blob=pl.lit(b"x")))
    assert sampler.fit_resample(views, y)[0].schema == views.schema


def test_smote_interpolates_decimals():
    frame = pd.DataFrame(
        {
            "a": [decimal.Decimal(k) / 100 for k in range(0, 3000, 101)],
            "b": np.arange(0, 3000, 101) / 100,
        }
    )
    resampled, _ = ds.SMOTE(random_state=0).fit_resample(frame, np.arange(30) < 5)
    assert_allclose(resampled["a"].astype(float), resampled["b"], atol=0.006)


def test_by_keeps_large_integer_groups_distinct():
    frame = pd.DataFrame({"g": [2**70 + k // 5 for k in range(20)]})
    sampler = ds.RandomUnderSampler(by="g")
    assert (
        sampler.fit_resample(frame, np.arange(20) % 5 == 0)[0]["g"].value_counts().tolist()
        == [2] * 4
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_extreme_value_gives_correct_rows_or_raises(container, blobs):
    X, y = blobs[0] * 0.01, blobs[1]
    sampler = ds.EditedNearestNeighbours()
    X[3, 0] = 1e9
    expected, expected_without_column = (
        resample_indices(sampler, X, y),
        resample_indices(sampler, X[:, 1:], y),
    )
    X[3, 0] = 1e200
    assert_array_equal(resample_indices(sampler, container(X), y), expected)
    cases = [(1.7e308, {}), (1e305, {}), (1e200, {"scale": True})]
    for X[3, 0], parameters in [*cases, (1e160, {"scale": False, "categorical": [4]})]:
        with pytest.raises(ValueError, match=r"Column 0 has a value too large.* in row 3"):
            ds.SMOTE(**parameters).fit_resample(container(X), y)
    X[3, 0] = 1.7e308
    assert_array_equal(
        resample_indices(sampler.set_params(ignore=0), container(X), y), expected_without_column
    )


@pytest.mark.parametrize("sentence", ["the order {} came late", "第{}号订单到得太晚了"])
def test_free_text_column_is_excluded_unless_categorical(sentence, blobs):
    X, y = blobs
    frame = pd.DataFrame(X).assign(note=[sentence.format(min(row, 380)) for row in range(400)])
    frame.columns = frame.columns.astype(str)
    sampler = ds.NearMiss()
    expected = resample_indices(sampler, X, y)
    with dask.config.set(scheduler="sync"):
        assert_array_equal(
            resample_indices(sampler, dd.from_pandas(frame, npartitions=9), y), expected
        )
    sampler.fit_resample(frame, y)
    assert_array_equal(sampler.sample_indices_, expected)
    assert "Left out: note (free text)" in str(sampler.summary())
    with pytest.raises(ValueError, match=r"'note' is free text.*TF-IDF or sentence embeddings"):
        sampler.fit_resample(frame[["note"]], y)
    with pytest.warns(UserWarning, match="Free text is left out of the comparison: 'note'"):
        ds.compare(frame, y, [], cv=2)
    for note, categorical in [(frame["note"], "note"), (np.resize(frame["note"][:50], 400), None)]:
        sampler.set_params(categorical=categorical).fit_resample(frame.assign(note=note), y)
        assert sampler.summary().categorical == ["note"]


def test_fit_resample_accepts_text_over_two_gigabytes():
    chunk = pa.array(["x" * 2**20] * 63 + ["last"])
    table = pa.table({"text": pa.chunked_array([chunk] * 34)})
    resampled, _ = ds.RandomUnderSampler().fit_resample(table, np.arange(len(table)) == 63)
    assert resampled.schema == table.schema
    assert len(resampled) == 2
    assert "last" in resampled["text"].to_pylist()


def test_one_hot_supports_indices_over_32_bits():
    matrix = encode_one_hot(np.array([[0, 5]]), np.array([2**31, 9]))
    assert matrix.indices.tolist() == [0, 2**31 + 5]
