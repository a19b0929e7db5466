"""JSON Lines input and output."""

import datetime
import gzip
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import downsift as ds

COPY = "resample {} -t label -m random --per-class 1000 -o {}"


def write_objects(objects, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in objects))


def read_objects(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


@pytest.fixture(params=[64, 1 << 21], ids=["many blocks", "one block"], autouse=True)
def block_size(request, monkeypatch):
    monkeypatch.setattr("downsift._io.text_file.BLOCK_BYTES", request.param)


@pytest.fixture
def embedded(cli):
    X, y = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) % 6 == 0
    lines = [
        f'{{ "text":"caf\\u00e9 {row}",  "embedding": {X[row].tolist()}, '
        f'"label": {int(y[row])} }}\r\n'
        for row in range(60)
    ]
    Path("in.jsonl").write_bytes("".join(lines).encode())
    return X, y, lines


def test_lists_are_embeddings_and_kept_lines_are_copied(cli, embedded):
    X, y, lines = embedded
    cli("resample in.jsonl -t label -m nearmiss-1 --no-scale -o out.jsonl.gz")
    sampler = ds.NearMiss()
    sampler.fit_resample(X, y)
    expected = "".join(lines[row] for row in sampler.sample_indices_)
    assert gzip.decompress(Path("out.jsonl.gz").read_bytes()).decode() == expected


@pytest.mark.parametrize("output", ["out.jsonl", "out.parquet"])
def test_generated_rows_equal_those_in_python(cli, embedded, output):
    X, y, _ = embedded
    cli(f"resample in.jsonl -t label -m smote --no-scale -o {output} --explain why.jsonl")
    rows = read_objects(output) if output == "out.jsonl" else pq.read_table(output).to_pylist()
    expected, labels = ds.SMOTE(random_state=0).fit_resample(X, y)
    assert [row["embedding"] for row in rows] == expected.tolist()
    assert [row["label"] for row in rows] == labels.tolist()
    assert [row["action"] for row in read_objects("why.jsonl")] == ["generated"] * 40


def test_added_column_is_appended_to_each_object(cli, embedded):
    cli("resample in.jsonl -t label -m random --probability-column p -o out.jsonl")
    assert {(row["label"], row["p"]) for row in read_objects("out.jsonl")} == {(0, 0.2), (1, 1)}


def test_types_are_declared_and_unified_across_lines(cli):
    objects = [{"label": row % 2, "day": "2024-01-31", "x": row, "zip": "007"} for row in range(9)]
    write_objects([*objects, {"label": 1, "x": 0.5, "late": {"a": [1]}}, {"label": 0, "x": np.nan}])
    cli(COPY.format("in.jsonl", "out.parquet"))
    table = pq.read_table("out.parquet")
    assert table.schema.types[:4] == [pa.int64(), pa.string(), pa.float64(), pa.string()]
    assert table["x"].to_pylist() == [*range(9), 0.5, None]
    assert table["late"].to_pylist() == [*[None] * 9, {"a": [1]}, None]


def test_mixed_types_matter_only_where_they_are_used(cli):
    write_objects(
        {"label": row % 2, "x": row / 3, "m": [1] if row < 8 else "a"} for row in range(10)
    )
    cli(COPY.format("in.jsonl", "out.jsonl"))
    assert Path("out.jsonl").read_bytes() == Path("in.jsonl").read_bytes()
    command = "resample in.jsonl -t label -m tomek -o tomek.jsonl"
    cli(command, fails="'m' has a list on line 1 and a string on line 9")
    cli(f"{command} --ignore m")
    cli(COPY.format("in.jsonl", "out.parquet"), fails="'m' has a list.*Write JSON Lines")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"label": 1}\n\n{"label": 0,\n', "Line 3 is not valid JSON"),
        ('{"label": 1}\n7\n', "Line 2 must be a JSON object; got a number"),
        ('[{"label": 1}, {"label": 0}]', "is a JSON array"),
        ('{"label": 1}\n{"label": "1"}\n', "a number on line 1 and a string on line 2"),
        ('{"label": 1}\n\n{"x": 0}\n', "missing label on line 3"),
        ("\n", "is empty"),
    ],
)
def test_invalid_file_is_explained(cli, text, message):
    Path("in.jsonl").write_text(text)
    cli(COPY.format("in.jsonl", "out.jsonl"), fails=message)


def test_typed_columns_are_written_as_json(cli):
    columns = {
        "label": [0, 1],
        "id": [2**62 + 1, None],
        "price": [Decimal("1.10"), Decimal("2.00")],
        "day": [datetime.date(2024, 1, 31), None],
        "x": [np.nan, 0.1],
        "nested": [{"a": ["é\n"]}, None],
    }
    pq.write_table(pa.table(columns), "in.parquet")
    cli(COPY.format("in.parquet", "out.jsonl"))
    assert Path("out.jsonl").read_text("utf-8").splitlines()[0] == (
        '{"label": 0, "id": 4611686018427387905, "price": 1.10, "day": "2024-01-31", "x": null, '
        '"nested": {"a": ["é\\n"]}}'
    )
    pq.write_table(pa.table({"label": [0, 1], "x": [np.inf, 0]}), "in.parquet")
    cli(COPY.format("in.parquet", "infinite.jsonl"), fails="'x' has inf, which JSON cannot hold")


def test_numbers_stored_as_text_give_one_warning(cli):
    write_objects({"label": row % 2, "x": f"{row % 3}.5"} for row in range(12))
    assert cli("resample in.jsonl -t label -m tomek -o out.jsonl").err.count("stored as text") == 1
