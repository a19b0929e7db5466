"""MatchedControlSampler against a reference implementation."""

import datetime
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

import downsift as ds

pytestmark = pytest.mark.filterwarnings("ignore:.*got no control")


@settings(max_examples=150)
@given(
    seed=st.integers(0, 999),
    levels=st.sampled_from([2, 6, 10**6]),
    case_fraction=st.sampled_from([0.05, 0.3, 0.7]),
    n_strata=st.sampled_from([1, 3, 40]),
    widths=st.sampled_from([{}, {0: 0}, {0: 1}, {0: 10**5, 1: 2 * 10**5}]),
    n_controls=st.integers(1, 4),
    replacement=st.booleans(),
    search_settings=st.sampled_from([(0, 0), (1, 1), (12, 50)]),
)
def test_matches_equal_the_reference_implementation(
    seed, levels, case_fraction, n_strata, widths, n_controls, replacement, search_settings
):
    rng = np.random.default_rng(seed)
    X = (
        np.column_stack([rng.integers(levels, size=(200, 3)), rng.integers(n_strata, size=200)])
        * 1.0
    )
    y = np.append([True, False], rng.random(198) < case_fraction)
    X[y, 1] += levels // 2
    X[rng.random(200) < 0.03, 3] = np.nan
    allowed = X[:, [3]] == X[:, 3]
    for column, width in widths.items():
        allowed &= np.abs(X[:, [column]] - X[:, column]) <= width
    expected = reference.match_controls(
        reference.squared_distances(X[:, :3]), allowed, y, n_controls, replacement
    )
    sampler = ds.MatchedControlSampler(
        n_controls,
        exact=3,
        caliper=widths,
        replacement=replacement,
        cases=True,
        ignore=3,
        scale=False,
    )
    with mock.patch.multiple(
        "downsift._methods.allowed_pairs",
        EXTRA_CANDIDATES=search_settings[0],
        RELATIVE_SEARCH_COST=search_settings[1],
    ):
        if not expected:
            with pytest.raises(ValueError, match="No case is allowed any control"):
                sampler.fit_resample(X, y)
            return
        sampler.fit_resample(X, y)
    assert sampler.matches_.tolist() == expected
    cases = sorted({case for case, _ in expected})
    rows = [(case, n) for n, case in enumerate(cases)] + [(j, cases.index(i)) for i, j in expected]
    assert list(zip(sampler.sample_indices_, sampler.matched_set_, strict=True)) == sorted(rows)
    assert set(sampler.unmatched_cases_) == set(np.flatnonzero(y)) - set(cases)


@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis", "propensity"])
def test_distance_options_match_the_reference_implementation(distance, blobs):
    X, y = blobs[0] @ np.triu(np.ones((5, 5))) * [1, 10, 100, 1, 1], blobs[1] == 1
    caliper, allowed = None, np.ones((400, 400), bool)
    if distance == "euclidean":
        D = reference.squared_distances(X / X.std(axis=0))
    elif distance == "mahalanobis":
        pooled = sum((class_mask.sum() - 1) * np.cov(X[class_mask].T) for class_mask in (y, ~y))
        D = cdist(X, X, "mahalanobis", VI=np.linalg.inv(pooled))
    else:
        model = LogisticRegression(solver="newton-cholesky", tol=1e-10)
        logits = model.fit(X, y, sample_weight=1e12).decision_function(X)
        D = np.abs(logits[:, None] - logits)
        caliper, allowed = {"propensity": 0.2}, 0.2 * logits.std(ddof=1) >= D
    sampler = ds.MatchedControlSampler(2, distance=distance, caliper=caliper)
    sampler.fit_resample(X, y)
    assert sampler.matches_.tolist() == reference.match_controls(D, allowed, y, 2, False)


@pytest.fixture
def study():
    cases = [(50, "F"), (51, "F"), (90, "F"), (50, "X"), (None, "F"), (60, "M")]
    controls = [(50, "F"), (58, "M"), (61, "M"), (20, "M")]
    return pd.DataFrame(cases + controls, columns=["age", "sex"]), np.arange(10) < 6


def test_explain_gives_a_reason_for_each_unmatched_case(study):
    sampler = ds.MatchedControlSampler(2, exact="sex", caliper={"age": 2}, cases=True)
    with pytest.warns(UserWarning, match="4 of 6 cases got no control"):
        sampler.fit_resample(*study)
    reasons = sampler.explain(*study)["reason"]
    for reason, expected_text in zip(
        reasons, ["nearer", "calipers", "same", "missing", "no case"], strict=True
    ):
        assert expected_text in reason
    sampler.set_params(unmatched="keep").fit_resample(*study)
    assert sampler.matched_set_.tolist() == [0, -1, -1, -1, -1, 1, 0, 1, 1]


def test_balance_table_and_plot(study):
    sampler = ds.MatchedControlSampler(2, exact="sex", caliper={"age": 2}, cases=True)
    sampler.fit_resample(*study)
    table = sampler.balance()
    ages = [study[0]["age"][class_mask] for class_mask in (study[1], ~study[1])]
    deviation = np.sqrt((ages[0].var() + ages[1].var()) / 2)
    expected = [60.2, 47.25, 12.95 / deviation, 55, 54.75, 0.25 / deviation]
    assert_allclose(table.iloc[0, 2:].astype(float), expected)
    assert table["level"][1:].tolist() == ["F", "M", "X"]
    assert table["smd_after"][1:].tolist() == [0, 0, 0]
    _, before, after = ds.plot.balance(sampler).axes[0].lines
    assert_allclose(sorted(before.get_xdata()), sorted(table["smd_before"]))
    assert_allclose(sorted(after.get_xdata()), sorted(table["smd_after"]))
    pyplot.close("all")


@pytest.mark.parametrize(
    ("values", "width"),
    [
        ([0.1, 0.3, 0.31], 0.2),
        (np.float32([25.3, 25.5, 25.51]), 0.2),
        (pd.to_datetime(["2020-01-01", "2020-01-08", "2020-01-09"]), np.timedelta64(1, "W")),
        ([1e9 + 0.1, 1e9 + 0.3, 1e9 + 0.31], 0.2),
        (pd.to_datetime(["2020-01-01", "2020-01-31", "2020-02-01"]), 30),
        (pd.to_datetime(["2020-01-01", "2020-01-31", "2020-02-01"]), datetime.timedelta(30)),
    ],
)
def test_caliper_is_inclusive(values, width):
    sampler = ds.MatchedControlSampler(2, caliper={"v": width})
    sampler.fit_resample(pd.DataFrame({"v": values}), [1, 0, 0])
    assert sampler.matches_.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"exact": "sexx"}, "Did you mean 'sex'"),
        ({"caliper": {"sex": 1}}, "needs numbers or dates"),
        ({"caliper": {"age": -1}}, "0 or more"),
        ({"caliper": {"propensity": 0.2}}, "requires `distance='propensity'`"),
        ({"caliper": {"age": np.timedelta64(1, "Y")}}, "must be a number"),
        ({"cases": "ill"}, "which y lacks"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message, study):
    with pytest.raises(ValueError, match=message):
        ds.MatchedControlSampler(**parameters).fit_resample(*study)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_resample_command_with_method_match(extension, study, cli):
    study[0].assign(ill=np.where(study[1], "yes", "no")).to_csv("in.csv", index=False)
    command = f"resample in.csv -t ill -m match --cases yes --force -o out.{extension}"
    flags = "--controls 2 --exact SEX --ignore sex --caliper age=2 --unmatched keep"
    cli_result = cli(f"{command} {flags} --plot balance.svg --json")
    out = getattr(pd, f"read_{extension}")(f"out.{extension}")
    assert out["matched_set"].fillna(-1).tolist() == [0, -1, -1, -1, -1, 1, 0, 1, 1]
    assert "Unmatched cases: 4." in cli_result.err
    assert "sex: M" in cli_result.err
    assert json.loads(cli_result.out)["balance"][0]["controls_after"] == 54.75
    assert "after matching" in Path("balance.svg").read_text()
    cli(f"{command} --caliper age", fails="pairs such as age=2")
    cli(f"{command} --ratio 0.5", fails="does not take --ratio")


def test_exact_treats_none_as_a_level_and_na_as_missing(cli):
    Path("in.csv").write_text("x,smokes,y\n1,None,1\n1,NA,1\n1,Yes,0\n5,None,0\n1,NA,0\n")
    cli("resample in.csv -t y -m match --exact smokes -o out.csv")
    assert Path("out.csv").read_text() == "x,smokes,y,matched_set\n1,None,1,0\n5,None,0,0\n"


def test_propensity_distance_rejects_an_id_column(mixed):
    frame = mixed[0].astype({"id": str})
    with pytest.raises(ValueError, match="'id' has 330 different values"):
        ds.MatchedControlSampler(distance="propensity").fit_resample(frame, mixed[1])


@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis", "propensity"])
@pytest.mark.parametrize("is_recoded", [False, True])
def test_distance_excludes_a_column_equal_to_the_label(distance, is_recoded, blobs):
    X = pd.DataFrame(blobs[0]).add_prefix("x").assign(case=blobs[1])
    y = np.where(blobs[1], "yes", "no") if is_recoded else blobs[1] == 1
    expected = ds.MatchedControlSampler(distance=distance, ignore="case")
    sampler = ds.MatchedControlSampler(distance=distance)
    assert sampler.fit_resample(X, y)[0].equals(expected.fit_resample(X, y)[0])
    assert "Left out: case (same as the label)" in str(sampler.summary())
    assert sampler.summary().metric == distance


def test_fit_resample_warns_on_residual_imbalance():
    y = np.arange(200) < 100
    X = np.random.default_rng(0).normal(size=(200, 1)) + 1.4 * y[:, None]
    with pytest.warns(UserWarning, match=r"standardized mean difference above 0.25.*\+1.[345]"):
        ds.MatchedControlSampler(cases=True).fit_resample(X, y)


@pytest.mark.parametrize("dtype", ["time", "duration"])
def test_caliper_on_a_time_column_requires_a_unit(dtype, cli):
    times = [datetime.time(10, minute) for minute in (0, 20, 50)]
    values = times if dtype == "time" else pd.to_timedelta([0, 20, 50], unit="min")
    X = pd.DataFrame({"at": values, "x": [0, 9, 0]})
    sampler = ds.MatchedControlSampler(caliper={"at": 1}, columns="x")
    with pytest.raises(ValueError, match="have a unit"):
        sampler.fit_resample(X, [1, 0, 0])
    for width, expected in [("30min", 1), (datetime.timedelta(minutes=30), 1), ("1h", 2)]:
        sampler.set_params(caliper={"at": width}).fit_resample(X, [1, 0, 0])
        assert sampler.matches_.tolist() == [[0, expected]]
    X.assign(label=[1, 0, 0]).to_parquet("in.parquet")
    command = "resample in.parquet -t label -m match --columns x -o out.parquet --caliper at="
    cli(command + "1", fails="have a unit")
    cli(command + "30min")
    assert pd.read_parquet("out.parquet")["x"].tolist() == [0, 9]


@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis", "propensity"])
@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.filterwarnings("ignore:After matching")
def test_weights_distances_and_scores_follow_their_definitions(distance, replacement):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * [1, 5, 20]
    y = rng.logistic(size=300) < X[:, 0] - 2
    sampler = ds.MatchedControlSampler(
        3, distance=distance, replacement=replacement, caliper={1: 0.1}, unmatched="keep"
    )
    sampler.fit_resample(X, y)
    points = X / X.std(axis=0)
    if distance == "mahalanobis":
        centered = np.vstack([X[y == label] - X[y == label].mean(axis=0) for label in (0, 1)])
        points = X @ np.linalg.cholesky(np.linalg.inv(centered.T @ centered / 298))
    elif distance == "propensity":
        scores = sampler.propensity_scores_
        # The likelihood equations of a logistic regression.
        np.testing.assert_allclose((y - scores) @ np.column_stack([X, np.ones(300)]), 0, atol=1e-3)
        points = np.log(scores / (1 - scores))[:, None]
    cases, sizes = np.unique(sampler.matches_[:, 0], return_counts=True)
    assert len(set(sizes)) > 1 and len(sampler.unmatched_cases_)
    scale = len(set(sampler.matches_[:, 1])) / len(cases)
    for index, (row, set_index) in enumerate(
        zip(sampler.sample_indices_, sampler.matched_set_, strict=True)
    ):
        expected = (float(set_index >= 0), np.nan)
        if not y[row]:
            expected = (
                scale / sizes[set_index],
                np.linalg.norm(points[row] - points[cases[set_index]]),
            )
        np.testing.assert_allclose((sampler.weights_[index], sampler.distances_[index]), expected)


@pytest.mark.filterwarnings("ignore:After matching")
def test_balance_of_other_columns_in_python_and_the_command(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.normal(size=200).round(3), "bmi": rng.normal(size=200).round(3)}
    )
    table = table.assign(zone=rng.integers(2, size=200), label=np.arange(200) % 8 == 0)
    sampler = ds.MatchedControlSampler(2, distance="propensity", columns="age")
    matched, _ = sampler.fit_resample(table, table["label"])
    balance = sampler.balance(table, ["age", "bmi", "zone"], categorical="zone")
    assert balance["column"].tolist() == ["age", "bmi", "zone", "zone"]
    assert balance["controls_after"][1] == pytest.approx(matched["bmi"][~matched["label"]].mean())
    with pytest.raises(ValueError, match="the 200 rows"):
        sampler.balance(matched)
    with pytest.raises(ValueError, match="in another order"):
        sampler.balance(table.sort_values("age"))
    assert sampler.balance(table[["age"]] * 0 + 7)["cases_after"].tolist() == [7]
    with pytest.raises(ValueError, match="columns requires X"):
        sampler.balance(columns="bmi")
    table.to_csv("in.csv", index=False)
    command = (
        "resample in.csv -t label --columns age --balance bmi,zone --categorical zone -o out.csv"
    )
    cli(f"{command} -m enn", fails="does not take --balance")
    result = cli(f"{command} -m match --controls 2 --distance propensity --match-details --json")
    smd = [record["smd_after"] for record in json.loads(result.out)["balance"]]
    assert smd == pytest.approx(balance["smd_after"].tolist())
    expected = [
        sampler.weights_,
        sampler.distances_,
        sampler.propensity_scores_[sampler.sample_indices_],
    ]
    output = pd.read_csv("out.csv")[["match_weight", "match_distance", "propensity_score"]]
    np.testing.assert_allclose(output.T, expected, atol=1e-6)
