"""Cell values round-trip unchanged, or the command fails."""

import csv
import datetime
import json
import re
from collections import Counter
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

ROW_COUNT = 12
LABELS = ["a", "b"] * (ROW_COUNT // 2)  # balanced, so that every row is kept
COPY_COMMAND = "resample {} -t label -m random -o {} --force"
SEPARATORS = {"csv": ",", "tsv": "\t"}


def write_text(name, cells, labels=LABELS):
    with Path(name).open("w", newline="", encoding="utf-8") as stream:
        rows = [("x", "label"), *zip(cells, labels, strict=True)]
        csv.writer(stream, delimiter=SEPARATORS[name[-3:]]).writerows(rows)


def read_text(name):
    with Path(name).open(newline="", encoding="utf-8") as stream:
        return [row["x"] for row in csv.DictReader(stream, delimiter=SEPARATORS[name[-3:]])]


def repeat_values(values):
    return [values[row % len(values)] for row in range(ROW_COUNT)]


def is_cell_equal(cell, value):
    """Return True if the text `cell` represents `value` exactly."""
    if isinstance(value, str) or value is None:
        return cell == (value or "")
    if isinstance(value, bool):
        return cell.lower() == str(value).lower()
    if isinstance(value, datetime.timedelta):
        return pd.Timedelta(cell) == value
    if isinstance(value, datetime.datetime):
        return pd.Timestamp(cell) == value
    if isinstance(value, datetime.date | datetime.time):
        return type(value).fromisoformat(cell) == value
    return Decimal(cell) == Decimal(str(value)) and not re.match(r"\+|-?0\d|\d+E\d+$", cell)


CELLS = [
    st.text(' \tab"\n,;é0', max_size=6).filter(lambda cell: not cell.strip().isdigit()),
    st.integers(-(10**21), 10**21).map(str),
    st.integers(0, 999).map("{:03}".format),
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.from_regex(r"[-+]?[0-9]{1,20}\.[0-9]{4,20}", fullmatch=True),
    st.from_regex(r"[0-9]{1,2}(E|e-|e\+)[0-9]{1,3}", fullmatch=True),
    st.from_regex(r"2024-01-31 10:00:00\.[0-9]{1,9}(Z|\+02:00)?", fullmatch=True),
    st.from_regex(r"[0-9]{2}:[0-9]{2}:00(\.[0-9]{1,9})?", fullmatch=True),
    st.datetimes().map(str),
    st.sampled_from(["true", "False", "9007199254740993", "2.0", "0x1F", ""]),
]


@given(
    st.lists(st.sampled_from(CELLS), min_size=1, max_size=2).flatmap(
        lambda kinds: st.lists(st.one_of(kinds), min_size=1, max_size=4)
    ),
    st.sampled_from(["csv", "tsv"]),
    st.sampled_from(["csv", "tsv", "parquet", "parquet"]),
)
@example(cells=["0\t0\n"], source="tsv", output="csv")
@settings(max_examples=8 * settings().max_examples)
def test_resample_round_trips_any_text(cli, cells, source, output):
    write_text(f"in.{source}", cells := repeat_values(cells))
    # A quoted cell whose lines each look like a TSV row is indistinguishable from stray quotes.
    is_ambiguous = source == "tsv" and any(
        sum(line.count("\t") == 1 for line in f"{cell}\ta".split("\n")) > 1 for cell in cells
    )
    cli(
        COPY_COMMAND.format(f"in.{source}", f"out.{output}"),
        fails="joins" if is_ambiguous else None,
    )
    if is_ambiguous:
        return
    if output != "parquet":
        assert read_text(f"out.{output}") == cells
        return
    values = pq.read_table("out.parquet")["x"].to_pylist()
    for cell, value in zip(cells, values, strict=True):
        is_blank = value is None and not cell.strip()
        is_rounded_float = isinstance(value, float) and Decimal(cell) == Decimal(
            f"{value:.{max(0, len(Decimal(cell).normalize().as_tuple().digits) - 1)}e}"
        )
        assert is_blank or is_cell_equal(cell, value) or (is_rounded_float and len(cell) > 16)


TYPES = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float64(): st.floats(allow_nan=False, allow_infinity=False),
    pa.decimal128(28, 6): st.decimals(-(10**21), 10**21, places=6),
    pa.bool_(): st.booleans(),
    pa.string(): st.text(' \tab"\r\n,é0', max_size=6),
    pa.dictionary(pa.int32(), pa.string()): st.sampled_from([" a", "007", "NA"]),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("us", "Europe/Amsterdam"): st.datetimes(
        datetime.datetime(1800, 1, 1),
        datetime.datetime(2030, 1, 1),
        timezones=st.just(datetime.UTC),
    ),
    pa.duration("us"): st.timedeltas(datetime.timedelta(-999), datetime.timedelta(999)),
    pa.binary(): st.binary(),
    pa.list_(pa.int8()): st.lists(st.integers(0, 9)),
}


@given(st.data(), st.sampled_from(list(TYPES)), st.sampled_from(["csv", "tsv", "parquet"]))
@settings(max_examples=6 * settings().max_examples)
def test_resample_round_trips_or_rejects_any_typed_value(cli, data, dtype, output):
    values = repeat_values(data.draw(st.lists(TYPES[dtype] | st.none(), min_size=1, max_size=4)))
    pq.write_table(pa.table({"x": pa.array(values, dtype), "label": LABELS}), "in.parquet")
    has_no_text = output != "parquet" and dtype in (pa.binary(), pa.list_(pa.int8()))
    cli(
        COPY_COMMAND.format("in.parquet", f"out.{output}"),
        fails="CSV cannot hold" if has_no_text else None,
    )
    if output == "parquet":
        assert pq.read_table("out.parquet").to_pylist() == pq.read_table("in.parquet").to_pylist()
        assert pq.read_schema("out.parquet") == pq.read_schema("in.parquet")
    elif not has_no_text:
        for cell, value in zip(read_text(f"out.{output}"), values, strict=True):
            assert is_cell_equal(cell, value), cell


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["008.45", "1.5"], None),
        (["1E5", "12E4"], None),
        (["9007199254740993", "2.0"], None),
        (["0.12345678901234567890", "2.0"], None),
        (["00:00:00.123456789"], None),
        (["  keep me  ", "a"], None),
        (["NA"], None),
        (["6.1.7601", "6.3.9600", "10.0.19041"], None),
        (["1234-5-6", "7781-12-4"], None),
        (["45:10"], None),
        (["213.20", "1.5e-03", "1.000000000000000056e-01"], [213.2, 0.0015, 0.1]),
        (["9007199254740993", "nan"], [2**53 + 1, None]),
        (["9,007,199,254,740,993"], [2**53 + 1]),
        (["9999-12-31 23:59:59.999999"], [datetime.datetime.max]),
    ],
)
def test_parquet_output_converts_text_only_when_lossless(cells, expected, cli):
    write_text("in.csv", repeat_values(cells))
    cli(COPY_COMMAND.format("in.csv", "out.parquet"))
    assert pq.read_table("out.parquet")["x"].to_pylist() == repeat_values(expected or cells)


def test_resample_preserves_quotes_inside_a_cell(cli):
    Path("in.tsv").write_text('x\tlabel\n"Best" TV\ta\n55" wide\tb\n')
    cli(COPY_COMMAND.format("in.tsv", "out.csv"))
    assert read_text("out.csv") == ['"Best" TV', '55" wide']


@pytest.mark.parametrize(
    ("cells", "pattern"),
    [
        (["9999-12-31 23:59:59.999999"], None),
        (["2262-04-11 23:47:16.854775807"], None),
        (["12345678901234567890.12"], None),
        (["1.2.10", "2.3.11", "3.1.12", "10.11.12"], None),
        (["00501", "02134", "10001"], None),
        (["1", "90", "NaN"], r"\d+|NaN"),
        (["$1,000", "$9,000"], r"\$[\d,]+"),
        (["7", "100000000000000000000000"], r"\d+"),
        (["Mon, 1 January 2024", "Sat, 14 September 2024"], r"\w{3}, \d+ [A-Z][a-z]+ 2024"),
        (["2024年1月31日", "2024年3月2日"], r"2024年0?[123]月\d+日"),
    ],
)
def test_smote_cells_match_the_format_of_their_parents(cells, pattern, cli):
    labels = ["a"] * 8 + ["b"] * 40
    cells = np.resize(cells, 48)
    pd.DataFrame({"x": cells, "z": np.arange(48) / 3, "label": labels}).to_csv(
        "in.csv", index=False
    )
    cli("resample in.csv -t label -m smote -o out.csv")
    generated = set(read_text("out.csv")[48:])
    assert (
        all(re.fullmatch(pattern, cell) for cell in generated) if pattern else generated <= {*cells}
    )


@pytest.mark.parametrize("sites", [("007", "07"), ("1.1", "1.10"), ("ab", "AB"), ("NA", "")])
def test_by_distinguishes_groups_by_their_literal_text(sites, cli):
    cells = np.repeat(sites, 100)
    flags = " --categorical x" * ("AB" in sites)
    write_text("in.csv", cells, (np.arange(200) % 100 < np.repeat([2, 20], 100)) * 1)
    cli(COPY_COMMAND.format("in.csv", "out.csv") + " --by x" + flags)
    assert Counter(read_text("out.csv")) == dict(zip(sites, [4, 40], strict=True))
    cli(COPY_COMMAND.format("in.csv", "out.parquet") + " --by x" + flags)
    assert sorted(Counter(pq.read_table("out.parquet")["x"].to_pylist()).values()) == [4, 40]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["0042", "042", "42"], ["0042", "042", "42"]),
        (["$5", "5%"], ["$5", "5%"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["A+", "A-"], ["A+", "A-"]),
        (["-1", "+1"], [-1, 1]),
        (["1", "1.0", "2"], [1, 2]),
        (["0.000e+00", "1.000e+00"], [0, 1]),
        (["1", "1.00", "2"], None),
        (["ok", "ok.", "no"], None),
        (["ok", "\uff4f\uff4b", "no"], None),
        (["caf\xe9", "cafe\u0301", "no"], None),
    ],
)
def test_target_distinguishes_labels_by_their_literal_text(labels, expected, cli):
    write_text("in.csv", range(ROW_COUNT), repeat_values(labels))
    cli_result = cli(
        COPY_COMMAND.format("in.csv", "out.csv") + " --json",
        fails=not expected and "Spell them alike",
    )
    if expected:
        assert [line["class"] for line in json.loads(cli_result.out)["classes"]] == expected


def test_resample_preserves_partition_value_text(cli):
    for store, flag, year in [
        ("01", "true", "2024"),
        ("1", "false", "2025"),
        ("a%2Fb", "true", "7"),
    ]:
        directory = Path(f"in/store={store}/zip=00501/flag={flag}/_year={year}")
        directory.mkdir(parents=True)
        pq.write_table(pa.table({"label": ["a", "b"]}), directory / "part.parquet")
    cli(COPY_COMMAND.format("in", "out.parquet"))
    rows = [tuple(row.values())[1:] for row in pq.read_table("out.parquet").to_pylist()[::2]]
    assert sorted(rows) == [
        ("01", "00501", True, 2024),
        ("1", "00501", False, 2025),
        ("a/b", "00501", True, 7),
    ]


def test_resample_reads_a_directory_whose_files_contain_the_partition_key(cli):
    frame = pl.DataFrame({"day": np.arange(ROW_COUNT) // 4, "label": LABELS})
    frame.write_parquet("in", partition_by="day")
    cli(COPY_COMMAND.format("in", "out.parquet"))
    assert pl.read_parquet("out.parquet").equals(frame)


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("directory", ["in", "in/data"])
def test_resample_rejects_a_table_with_a_transaction_log(log, directory, cli):
    for path in (Path("in", log), Path("in/data/part.parquet")):
        path.parent.mkdir(parents=True)
        pq.write_table(pa.table({"label": LABELS}), path)
    cli(COPY_COMMAND.format(directory, "out.csv"), fails=f"{log.split('/')[0]}.*deleted rows")


@pytest.mark.parametrize(
    "values",
    [
        pa.array([datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1), None]),
        pa.array([[datetime.datetime(9999, 12, 31)], None]),
        pa.array([123456789, -1], pa.timestamp("ns")),
    ],
)
def test_resample_preserves_int96_timestamps(values, cli):
    table = pa.table({"x": values.take(repeat_values(range(len(values)))), "label": LABELS})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    cli(COPY_COMMAND.format("in.parquet", "out.parquet"))
    assert pq.read_table("out.parquet").to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    ("source", "output", "codec"),
    [
        ("run-12:30.parquet", "out-12:30.parquet", "ZSTD"),
        ("x.parq", "out.parq", "ZSTD"),
        ("x.parquet.gzip", "out.parquet.gzip", "GZIP"),
        ("part-0000", "out.pq", "ZSTD"),
    ],
)
def test_parquet_output_preserves_compression_for_any_file_name(source, output, codec, cli):
    pq.write_table(pa.table({"label": LABELS}), Path(source).resolve(), compression="zstd")
    cli(COPY_COMMAND.format(source, output))
    assert pq.read_metadata(Path(output).resolve()).row_group(0).column(0).compression == codec


@pytest.mark.parametrize("order", ["le", "be"])
def test_utf_16_encoding_preserves_the_byte_order(order, cli):
    Path("in.csv").write_bytes("\ufeffx,label\n1,a\n2,b\n".encode(f"utf-16-{order}"))
    for output in ("out.csv", "out.tsv"):
        cli(COPY_COMMAND.format("in.csv", output) + " --encoding utf-16")
        written = Path(output).read_bytes().decode(f"utf-16-{order}").replace("\t", ",")
        assert written == "\ufeffx,label\n1,a\n2,b\n"


@pytest.mark.parametrize(
    ("cell", "is_typed"),
    [
        *(
            (cell, True)
            for cell in ("31/01/2024", "31.01.2024 10:30", "31-Jan-2024", "Jan 31, 2024")
        ),
        *((cell, False) for cell in ("31/01/24", "31.01.24 10:30", "31-Jan-24", "Jan 31, 24")),
    ],
)
def test_parquet_output_converts_dates_unless_the_century_is_ambiguous(cell, is_typed, cli):
    Path("in.csv").write_text(f'day,y\n"{cell}",0\n"{cell}",1\n')
    cli("resample in.csv -t y -m random -o out.parquet")
    assert pa.types.is_temporal(pq.read_schema("out.parquet").field("day").type) == is_typed
