"""LIBSVM and sparse ARFF."""

import bz2
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import downsift as ds
from downsift._base.registry import make_sampler

HEADER = """@relation r
@attribute x numeric
@attribute count integer
@attribute color {red,'dark, blue',green}
@attribute day date yyyy-MM-dd
@attribute label {no,yes}
@data
"""
DEFAULTS = ["0", "0", "red", "1970-01-01", "no"]


@pytest.fixture(params=[300, 1 << 21], ids=["many blocks", "one block"])
def block_size(request, monkeypatch):
    monkeypatch.setattr("downsift._io.text_file.BLOCK_BYTES", request.param)


@pytest.fixture
def matrix(cli):
    X = sparse.csr_matrix(sparse.random_array((90, 30), density=0.3, rng=0))
    X.data = X.data.round(6)
    y = np.where(np.arange(90) % 5, -1, 1)
    dump_svmlight_file(X, y, "in.libsvm", zero_based=False)
    return load_svmlight_file("in.libsvm")


@pytest.mark.parametrize("method", ["tomek", "nearmiss-1", "smote", "centroids", "random"])
def test_libsvm_gives_the_rows_of_the_python_api(cli, matrix, method, block_size):
    cli(
        f"resample in.libsvm -t label -m {method} -o out.libsvm"
        + " --no-scale" * (method != "random")
    )
    expected_X, expected_y = make_sampler(method, 0).fit_resample(*matrix)
    X, y = load_svmlight_file("out.libsvm", n_features=30)
    np.testing.assert_array_equal(X.toarray(), expected_X.toarray())
    np.testing.assert_array_equal(y, expected_y)


def test_wide_libsvm_stays_sparse_and_lines_are_copied(cli):
    lines = [
        f"{'+1' if row % 4 else '-1'} qid:{row // 8} {row}:0.5 900000:{row} # r{row}\r\n"
        for row in range(40)
    ]
    Path("wide.bz2").write_bytes(bz2.compress("".join(["# title\n\n", *lines]).encode()))
    command = "resample wide.bz2 -t label -m nearmiss-1 --no-scale"
    cli(f"{command} -o out.svm --groups qid --test-size 0.2 --test-output test.svm")
    train, test = (
        Path(name).read_bytes().decode().splitlines(True) for name in ("out.svm", "test.svm")
    )
    assert len(train) == 16 and len(test) == 8 and {*train, *test} <= {*lines}
    assert len({line.split()[1] for line in test}) == 1
    cli(f"{command} -o out.parquet", fails="900,003 columns, and the limit for writing it")


def test_libsvm_converts_to_dense_with_weights(cli, matrix):
    command = "resample in.libsvm -t label -m random --probability-column p"
    cli(f"{command} -o out.libsvm")
    expected_probabilities = np.where(load_svmlight_file("out.libsvm")[1] > 0, 1, 0.25)
    np.testing.assert_array_equal(np.loadtxt("out.libsvm.p"), expected_probabilities)
    Path("out.libsvm").unlink()
    cli(f"{command} -o out.libsvm", fails="out.libsvm.p.*--force")
    cli(f"{command} -o out.txt", fails="could be LIBSVM or CSV")
    cli(f"{command} -o out.parquet")
    table = pd.read_parquet("out.parquet")
    assert list(table) == ["label", *map(str, range(1, 31)), "p"]
    expected = ds.RandomUnderSampler(random_state=0).fit_resample(*matrix)[0]
    np.testing.assert_array_equal(table.iloc[:, 1:-1], expected.toarray())


def test_shrink_suggests_libsvm_and_writes_weights_beside_it(cli):
    rng = np.random.default_rng(0)
    lines = (
        f"{int(row % 20 == 0)} {1 + (row % 20 == 0)}:{rng.random() + 1} 9000:1\n"
        for row in range(4000)
    )
    Path("in.libsvm").write_text("".join(lines))
    command = "shrink in.libsvm -t label --cv 2 -m random"
    assert "--output in-sample.libsvm" in cli(command).out
    cli(f"{command} -o out.libsvm")
    weights = np.loadtxt("out.libsvm.weight")
    assert len(weights) == load_svmlight_file("out.libsvm")[0].shape[0] < 4000
    assert weights.sum() == pytest.approx(4000)


def test_compare_takes_libsvm(cli, matrix):
    result = json.loads(cli("compare in.libsvm -t label -m random --cv 2 --json").out)
    assert result["minority"] == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 oops", "Line 2 has 'oops'"),
        ("1 2:", "Line 2 has '2:'"),
        ("2:1", "Line 2 has '2:1'"),
        ("1 2:x", "Line 2 has 'x', which is not a number"),
        ("1,2 2:1", "multi-label"),
        ("1 2:1 2:3", "Line 2 lists one index twice"),
        ("1 99999999999:1", "the limit is 5,000,000"),
    ],
)
def test_invalid_libsvm_line_is_named(cli, line, message):
    Path("in.libsvm").write_text(f"0 1:1\n{line}\n")
    cli("resample in.libsvm -t label -m tomek -o out.libsvm", fails=message)


def format_sparse_record(row):
    pairs = (f"{index} {cell}" for index, cell in enumerate(row) if cell != DEFAULTS[index])
    return "{" + ", ".join(pairs) + "}"


@pytest.fixture
def arff_lines(cli):
    rng = np.random.default_rng(0)
    rows = [
        [
            rng.choice(
                ["0", "?", f"{rng.normal():.5f}", f"{rng.normal():.5f}"], p=[0.2, 0.1, 0.3, 0.4]
            ),
            str(rng.integers(40) * (row % 3)),
            rng.choice(["red", "'dark, blue'", "green"]),
            f"2024-0{1 + row % 9}-1{row % 7}",
            "no" if row % 4 else "yes",
        ]
        for row in range(80)
    ]
    suffixes = [", {2}\n" if row == 4 else "\n" for row in range(80)]
    lines = [format_sparse_record(row) + suffix for row, suffix in zip(rows, suffixes, strict=True)]
    Path("sparse.arff").write_text(HEADER + "% comment\n" + "".join(lines))
    dense = (",".join(row) + suffix for row, suffix in zip(rows, suffixes, strict=True))
    Path("dense.arff").write_text(HEADER + "".join(dense))
    return lines


@pytest.mark.parametrize("method", ["enn", "nearmiss-1", "smote", "smote-nc", "random --by color"])
def test_sparse_arff_gives_the_rows_of_dense_arff(cli, arff_lines, method, block_size):
    tables = []
    for name in ("dense", "sparse"):
        cli(f"resample {name}.arff -t label -m {method} -o {name}-out.arff")
        cli(f"resample {name}-out.arff -t label -m random --per-class 99 -o {name}.parquet")
        tables.append(pd.read_parquet(f"{name}.parquet"))
    pd.testing.assert_frame_equal(*tables)
    kept_lines = Path("sparse-out.arff").read_text().removeprefix(HEADER).splitlines(True)
    assert {*kept_lines[:80]} <= {*arff_lines}


def test_sparse_arff_takes_an_added_column(cli, arff_lines):
    cli("resample sparse.arff -t label -m random --probability-column p -o out.arff")
    cli("resample out.arff -t label -m random -o out.csv")
    table = pd.read_csv("out.csv")
    assert table.groupby("label")["p"].mean().to_dict() == pytest.approx({"no": 1 / 3, "yes": 1})
    assert table["instance_weight"].sum() == 41


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,2,red,2024-01-01,no", "Line 9 is not a sparse record"),
        ("{5 1}", "Line 9 has the index 5"),
        ("{2 pink}", "Line 9 has 'pink', which does not fit"),
        ("{0 abc}", "Line 9 has 'abc', which does not fit"),
    ],
)
def test_invalid_sparse_arff_line_is_named(cli, line, message):
    Path("in.arff").write_text(f"{HEADER}{{4 yes}}\n{line}\n")
    cli("resample in.arff -t label -m tomek -o out.arff", fails=message)
