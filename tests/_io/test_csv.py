"""CSV variants give the same rows as the canonical file, or an error that names the cause."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from downsift._io import records

RNG = np.random.default_rng(3)
ROW_COUNT = 120
CLEAN = pd.DataFrame(
    {
        "id": np.arange(ROW_COUNT),
        "price": np.where(
            RNG.random(ROW_COUNT) < 0.1, np.nan, RNG.lognormal(7, 1, ROW_COUNT).round(2)
        ),
        "count": RNG.integers(500, 3000, ROW_COUNT) // 50 * 50,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(90, size=ROW_COUNT), "D"),
        "city": RNG.choice(["Lima", "Oslo", "北京"], ROW_COUNT),
        "member": RNG.random(ROW_COUNT) < 0.5,
        "label": (RNG.random(ROW_COUNT) < 0.2) * 1,
    }
)
COMMAND = "resample in.csv -t label -m nearmiss-1 -o out.csv --force --explain why.parquet"


def format_csv(frame=CLEAN, **options):
    return frame.to_csv(index=False, **{"lineterminator": "\n"} | options)


def format_csv_with_column_format(name, value_format, **options):
    return format_csv(
        CLEAN.assign(**{name: CLEAN[name].map(value_format, na_action="ignore")}), **options
    )


def format_european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def compute_scores(cli, content, flags=""):
    Path("in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    cli(f"{COMMAND} {flags}")
    return pd.read_parquet("why.parquet")[["position", "score"]]


DATE_FORMATS = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%Y/%m/%d",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%Y年%m月%d日",
    "%Y-%m-%dT%H:%M:%S+02:00",
    "%a, %d %b %Y %I:%M %p",
]
VARIANTS = {
    "semicolons": format_csv(sep=";", decimal=","),
    "tabs": format_csv(sep="\t"),
    "pipes": format_csv(sep="|"),
    "byte-order mark": "\ufeff" + format_csv(),
    "crlf": format_csv(lineterminator="\r\n"),
    "cr": format_csv(lineterminator="\r"),
    "no last line end": format_csv().rstrip(),
    "title": 'Sales by label, 2024\n"Made by": a,b\n\n' + format_csv(),
    "title that holds the target": "target,label\n" + format_csv(),
    "padded title that holds the target": "target,label,,,,,\n" + format_csv(),
    "empty rows": format_csv().replace("\n", "\n\n,,,,,,\n  \n"),
    "spaces": format_csv(quoting=csv.QUOTE_NONNUMERIC).replace(",", " ,  "),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "quoted line breaks": format_csv().replace("Oslo", '"Os\r\n""lo"""'),
    "upper-case header": format_csv(CLEAN.rename(columns=str.upper)),
    "chinese header": format_csv(CLEAN.rename(columns={"id": "编号", "price": "价格"})),
    "letter case": format_csv().replace("Oslo", "OSLO", 9).replace("True", "true", 9),
    "float labels": format_csv().replace(",1\n", ",1.0\n", 5),
    "thousands": format_csv_with_column_format("price", "${:,}".format),
    "european thousands": format_csv(
        CLEAN.assign(
            price=CLEAN["price"].map(format_european, na_action="ignore"),
            count=CLEAN["count"].map(format_european),
        ),
        sep=";",
    ),
    **{
        f"missing as {word}": format_csv(na_rep=word)
        for word in ("NA", "n/a", "NULL", "?", "-", "None", "#N/A", "nan")
    },
    **{
        f"dates as {value_format}": format_csv(date_format=value_format)
        for value_format in DATE_FORMATS
    },
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("block_size", [1 << 20, 257])
def test_resample_gives_the_same_result_for_each_csv_variant(name, block_size, cli, monkeypatch):
    expected = compute_scores(cli, format_csv())
    monkeypatch.setattr("downsift._io.text_file.BLOCK_BYTES", block_size)
    pd.testing.assert_frame_equal(compute_scores(cli, VARIANTS[name]), expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
def test_resample_copies_records_byte_for_byte(encoding, cli):
    content = '价格; label \r\n 1,50 ;"a"\r\n"0213,20";b\n007;"b"\r\n9,0;a'
    Path("in.csv").write_bytes(content.encode(encoding))
    if not encoding.startswith("utf-8"):
        cli(COMMAND, fails="--encoding")
    cli(f"{COMMAND} --encoding {encoding}")
    assert Path("out.csv").read_bytes() == content.encode(encoding)


def test_resample_formats_generated_rows_like_the_input(cli):
    Path("in.csv").write_text(
        format_csv(sep=";", decimal=",", date_format="%d/%m/%Y").rstrip(), "utf-8"
    )
    cli("resample in.csv -t label -m smote -o out.csv")
    out = pd.read_csv("out.csv", sep=";", decimal=",")
    assert len(out) == 2 * (CLEAN["label"] == 0).sum()
    assert (out["price"].dtype, out["count"].dtype) == (float, int)
    assert pd.to_datetime(out["day"], format="%d/%m/%Y").between("2024-01-01", "2024-04-01").all()


def format_csv_with_cell(name, value, row=49):
    return format_csv(
        CLEAN.astype({name: object}).assign(**{name: lambda f: f[name].mask(f.index == row, value)})
    )


@pytest.mark.parametrize("block_size", [1 << 20, 257])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            format_csv_with_cell("price", "see note"),
            "'price' holds numbers, but has 'see note' on line 51",
        ),
        (format_csv_with_cell("day", "2024-02-31"), "'day' holds dates.* on line 51"),
        (format_csv_with_cell("price", "inf"), "'price' has an infinite value in line 51"),
        (format_csv_with_cell("label", ""), "missing label, '' on line 51"),
        (format_csv_with_cell("label", "N/A"), "missing label, 'N/A' on line 51"),
        (format_csv_with_cell("label", "o"), "numbers for labels, but also 'o' on line 51"),
        (
            format_csv_with_column_format("label", ["no", "yes"].__getitem__).replace(
                "yes", "Yes", 1
            ),
            "differ only in letter case.*'Yes' on line",
        ),
        (format_csv() + "1,2\n", "Line 122 has 2 cell"),
        (format_csv() + "1,2,3,4,5,6,7,8\n", "Line 122 has 8 cell"),
        (format_csv() + format_csv(), "header seems to be repeated"),
        (format_csv() + '1,"open\n' * 1, "line 122 has a quote that is never closed"),
        (
            format_csv_with_column_format(
                "day", lambda day: f"0{day.day % 9 + 1}/0{day.month}/2024"
            ),
            "'day' has .* two ways. Give --date-order",
        ),
        (
            format_csv(
                CLEAN.drop(columns="price").assign(count=CLEAN["count"].map(format_european)),
                sep=";",
            ),
            "'count' has .* two ways. Give --decimal",
        ),
        (format_csv().replace("Oslo", '"Oslo', 2), "has a quote that is never closed"),
        (format_csv().replace(",1\n", ",-\n", 9), "missing label, '-'"),
        (format_csv(CLEAN[:0]), "no rows"),
        ("\n\n", "is empty"),
        (",".join(map(str, range(50_001))) + ",label\n", "limit is 50,000"),
    ],
    ids=lambda value: value[:30] if "\n" not in value else "",
)
def test_resample_reports_the_cause_of_malformed_input(
    content, message, block_size, cli, monkeypatch
):
    monkeypatch.setattr("downsift._io.text_file.BLOCK_BYTES", block_size)
    Path("in.csv").write_bytes(content.encode())
    cli(COMMAND, fails=message)


def test_resample_rejects_an_oversized_record(cli):
    Path("in.csv").write_bytes(b"x,label\n1,a\n" + b"9" * 20_000_000)
    cli(COMMAND, fails="line 3 .* limit of 8 MB")


@pytest.mark.parametrize(
    ("name", "values", "is_excluded"),
    [
        ("", np.arange(ROW_COUNT), True),
        ("n", RNG.permutation(ROW_COUNT) + 1000, True),
        ("customer_id", RNG.choice(10**9, ROW_COUNT, replace=False), True),
        ("who", [f"p{row}" for row in range(ROW_COUNT)], True),
        ("account", 10**18 + RNG.choice(10**9, ROW_COUNT, replace=False), True),
        ("row_id", np.where(np.arange(ROW_COUNT) == 5, np.nan, np.arange(ROW_COUNT)), True),
        ("PATIENTID", np.arange(ROW_COUNT) // 2 * 17, True),
        ("platelet_number", RNG.choice(10**4, ROW_COUNT, replace=False), False),
        ("income", RNG.choice(10**6, ROW_COUNT, replace=False), False),
        ("paid", np.arange(ROW_COUNT) + 0.5, False),
        ("shop_id", np.arange(ROW_COUNT) % 7, False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_resample_excludes_only_identifier_columns(name, values, is_excluded, cli):
    Path("in.csv").write_text(
        format_csv(CLEAN.drop(columns="id").assign(**{name: values})), "utf-8"
    )
    assert json.loads(cli(f"{COMMAND} --json").out)["left_out"] == [name] * is_excluded


cells = st.text('ab,"\n\r é', max_size=5).map(lambda cell: cell.strip(" "))


@given(
    st.lists(st.lists(cells, min_size=2, max_size=4).filter(any), max_size=6), st.integers(0, 60)
)
@settings(max_examples=10 * settings().max_examples)
def test_split_inverts_csv_writer_at_any_block_boundary(rows, block_boundary):
    csv.writer(stream := io.StringIO()).writerows(rows)
    data = stream.getvalue().encode()
    first = records.split_block(data[:block_boundary], ",", is_last=False)
    blocks = first, records.split_block(data[first.size :], ",")
    assert [
        block.get_record(index) for block in blocks for index in range(len(block.starts))
    ] == rows


corrupt_bytes = st.sampled_from([*b'",;\n\r\t \x00\xff.-e9'].copy()).map(
    lambda byte: bytes([byte])
) | st.sampled_from([b"", b"1e999", b"label", b"0x1f", b"99:99", b"\xef\xbb\xbf"])


@given(
    st.sampled_from(list(VARIANTS.values())),
    st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 9), corrupt_bytes), max_size=3),
    st.sampled_from(
        ["tomek -o out.csv", "random -o out.parquet", "smote -o out.tsv", "smote -o out.parquet"]
    ),
)
@settings(max_examples=4 * settings().max_examples)
def test_resample_on_corrupt_input_succeeds_or_prints_one_error_line(cli, content, edits, flags):
    data = content.encode()
    for start, length, insert in edits:
        data = data[:start] + insert + data[start + length :]
    Path("in.csv").write_bytes(data)
    cli_result = cli(f"resample in.csv -t label --force -m {flags}", fails=...)
    if cli_result.status:  # the message comes from downsift, not a dependency
        assert any(
            word in cli_result.err
            for word in ("line ", "Line ", "--", "Class ", "olumn", "no rows")
        )
    elif "tomek" in flags:
        assert all(
            line in data
            for line in Path("out.csv").read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
        )


def write_csv_with_column(values, name="extra", **options):
    Path("in.csv").write_text(
        format_csv(CLEAN.assign(**{name: np.resize(values, ROW_COUNT)}), **options), "utf-8"
    )


@pytest.mark.parametrize(
    ("name", "values", "flags"),
    [
        ("label", ["-", "1", "1"], ""),
        ("label", ["none", "true", "true"], ""),
        ("extra", ["+4915112345", "7"], ""),
        ("extra", ["0x1F", "7"], ""),
        ("extra", ["12345678901234567891", "7"], ""),
        ("extra", ["1.2.10", "1.3.10"], ""),
        ("extra", ["$5", "€5"], ""),
        ("extra", ["13/01/55", "14/01/55"], ""),
        ("extra", ["1.10", "1.1"], "--categorical extra"),
    ],
)
def test_parquet_output_keeps_text_when_conversion_is_lossy(name, values, flags, cli):
    write_csv_with_column(values, name)
    cli(f"resample in.csv -t label -m random -o out.parquet {flags}")
    assert set(pd.read_parquet("out.parquet")[name]) == set(values)


@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        (
            ["2024-01-01 10:00:00+08:00", "2024-01-01 10:00:09+08:00"],
            r"2024-01-01 10:00:0\d\+08:00",
        ),
        (
            ["2024-01-01T10:00:00.125Z", "2024-01-01T10:00:00.250Z"],
            r"2024-01-01T10:00:00\.[12]\d+Z",
        ),
        (["45:10", "46:30"], r"4[56]:\d\d"),
        (["01:10 PM", "01:30 PM"], r"01:[123]\d PM"),
        (["5%", "6%"], r"[56](\.\d+)?%"),
    ],
)
def test_smote_preserves_time_zone_fraction_and_unit(values, pattern, cli):
    write_csv_with_column(values)
    cli("resample in.csv -t label -m smote -o out.csv")
    assert pd.read_csv("out.csv")["extra"].str.fullmatch(pattern).all()


def test_parquet_output_preserves_the_time_zone(cli):
    write_csv_with_column(["2024-01-01 10:00:00+02:00"])
    cli("resample in.csv -t label -m smote -o out.parquet")
    assert set(pd.read_parquet("out.parquet")["extra"]) == {pd.Timestamp("2024-01-01 08:00Z")}


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_ambiguous_comma_requires_decimal_despite_dots_in_other_columns(output, cli):
    write_csv_with_column(["1,234", "2,500", "0"], sep=";")
    cli(f"resample in.csv -t label -m tomek -o {output}", fails="two ways. Give --decimal")


def make_csv_body(labels):
    return "".join(
        f"{row / 7:.2f},{2 if row == 40 else 5 + row % 4},{labels(row)}\n" for row in range(90)
    )


BODY = make_csv_body(lambda row: "fraud" if row == 40 else "ok" if row % 5 else "odd")


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        (BODY, "2", "no header.*'2' is on line 41"),
        (BODY, "odd", "no header: 'odd' is on line 1,"),
        (BODY, "fraud", "no header: 'fraud' is on line 41"),
        (BODY, "label", "seems to have no header"),
        (
            "".join(f"ham,see you at {row}\nspam,win {row} prizes\n" for row in range(9)),
            "ham",
            "no header",
        ),
        (
            BODY[:200] + BODY[200:].replace("\n", "\nx,n,label\n", 1),
            "label",
            "line 1 looks like a row",
        ),
        ("x,n,label\nmetres,count,kind\n" + BODY, "label", "Line 2 seems to be a second header"),
        (
            'x\tlabel\n"Best TV\ta\nfine\tb\n55"\ta\nok\tb\n',
            "label",
            "quote on line 2 joins 3 lines",
        ),
        ('x,label\nok,b\n"Best TV,a\nfine,b\n55",a\n', "label", "quote on line 3 joins 3 lines"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_resample_rejects_ambiguous_headers_and_unbalanced_quotes(content, target, message, cli):
    Path("in.csv").write_text(content)
    cli(f"resample in.csv -t {target} -m random -o out.csv", fails=message)


@pytest.mark.parametrize(
    ("header", "target", "labels"),
    [
        ("0,1,2", "2", lambda row: row % 3),
        ("2019,2020,2021", "2021", lambda row: row % 2),
        ("x,n,spam", "spam", lambda row: ["spam", "ham"][row % 2]),
        ("size,size,kind\nx,n,label", "label", lambda row: row % 2),
    ],
)
def test_resample_detects_an_unusual_header(header, target, labels, cli):
    Path("in.csv").write_text(f"{header}\n{make_csv_body(labels)}")
    cli_result = cli(f"resample in.csv -t {target} -m random -o out.csv")
    assert "Wrote 90 rows" in cli_result.err
    assert ("Skipped 1 title row" in cli_result.err) == ("\n" in header)


def test_resample_reads_quoted_commas_and_line_breaks_as_one_cell(cli):
    Path("in.csv").write_text("x,label\n" + '"Dear Ann, hello\nyours, Bo",a\nhi,b\n' * 9)
    assert "Wrote 18 rows" in cli("resample in.csv -t label -m random -o out.csv").err


def test_json_summary_reports_each_column_type(cli):
    notes = [f"the order {min(row, 110)} came late" for row in range(ROW_COUNT)]
    frame = CLEAN.assign(note=notes, zip=np.resize(["00501", "10001"], ROW_COUNT))
    Path("in.csv").write_text(format_csv(frame), "utf-8")
    summary = json.loads(cli(f"{COMMAND} --json").out)
    assert summary["numeric"] == ["price", "count"]
    assert summary["dates"] == ["day"]
    assert summary["categorical"] == ["city", "member", "zip"]
    assert (summary["left_out"], summary["free_text"]) == (["id", "note"], ["note"])
    cli(f"{COMMAND} --columns note", fails="'note' is free text.*TF-IDF")


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        ("drug,stroke\n" * 9 + "drug,well\n" * 300 + "none,stroke\n" * 9, "stroke", "no header"),
        ("domain,spam\n" + "".join(f"{c}.org,spam\nx.{c},ham\n" for c in "abcdef"), "spam", None),
        ("land,kit,y\nNorway,pad,1\n" + "US,web,0\nUK,shop,0\n" * 200 + "US,web,1\n", "y", None),
    ],
    ids=lambda value: "",
)
def test_header_detection_uses_more_than_the_first_rows(content, target, message, cli):
    Path("in.csv").write_text(content)
    cli(f"resample in.csv -t {target} -m random -o out.csv", fails=message)


def test_time_flag_reads_zero_padded_values_as_numbers(cli):
    write_csv_with_column([f"{month:02}" for month in range(1, 13)], "month")
    cli_result = cli("compare in.csv -t label -m random --time month --cv 2 --model logistic")
    assert "tuned threshold" in cli_result.out
