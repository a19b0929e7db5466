"""The commands and their flags."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from downsift import __version__
from downsift._base.registry import ENSEMBLES, HASH_METHOD, HASH_SUMMARY, METHODS
from downsift._errors import InputError
from downsift._jobs.options import (
    SAMPLER_PARAMETERS,
    EvaluationOptions,
    ResampleOptions,
    ShrinkOptions,
    parse_ratio,
)
from downsift._text import wrap_text
from downsift.cli.flags import (
    Budget,
    Categorical,
    Columns,
    CostRatio,
    Data,
    DateOrder,
    Decimal,
    DropUnlabeled,
    Encoding,
    Folds,
    Force,
    Groups,
    Ignore,
    Jobs,
    Json,
    Metric,
    MinPrecision,
    Model,
    NoGroups,
    NoHeader,
    NoQuoting,
    Plot,
    Positive,
    PositiveAbove,
    Report,
    Scale,
    Seed,
    Separator,
    Sheet,
    Target,
    Time,
    make_option,
)
from downsift.cli.messages import print_notes, print_status
lazy from downsift._jobs.compare import compare_file
lazy from downsift._jobs.demo import run_demo
lazy from downsift._jobs.evaluation import EvaluationReport
lazy from downsift._jobs.hash_sampling import hash_sample_file
lazy from downsift._jobs.resample import resample_file
lazy from downsift._jobs.shrink import shrink_file
lazy from downsift._jobs.study import run_study
lazy from downsift.cli.next_step import (
    format_invocation,
    suggest_after_compare,
    suggest_after_shrink,
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"downsift {__version__}")
        raise typer.Exit


@app.callback()
def downsift(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Exact, fast under-sampling of imbalanced classification data."""


def _print_evaluation(report: EvaluationReport[Any], as_json: bool) -> None:
    print_notes(report.notes)
    if as_json:
        print(json.dumps(report.result.to_dict() | report.fields, indent=2, default=str))
    else:
        print(report.result.format_text(report.conclusions))
    if report.errors:
        raise InputError(" ".join(report.errors))


@app.command()
def shrink(
    data: Data,
    target: Target,
    output: Annotated[
        Path | None,
        make_option(
            "Write the sample, with a sample_weight column.", "--output", "-o", metavar="FILE"
        ),
    ] = None,
    tolerance: Annotated[
        float,
        typer.Option(help="Loss allowed in the metric, and at most 5% of the score."),
    ] = 0.01,
    methods: Annotated[
        list[str] | None,
        make_option(
            "case-control, random or, by default, both.",
            "--methods",
            "--method",
            "-m",
            metavar="A,B",
        ),
    ] = None,
    max_rows: Annotated[
        int | None,
        make_option(
            "Search a random subset of at most this many rows. By default 2,000,000, or fewer if "
            "there are over 25 features.",
            metavar="N",
            min=100,
        ),
    ] = None,
    model: Model = "boosting",
    metric: Metric = "average_precision",
    budget: Budget = None,
    min_precision: MinPrecision = None,
    cost_ratio: CostRatio = None,
    cv: Folds = 5,
    report: Report = None,
    positive: Positive = None,
    positive_above: PositiveAbove = None,
    drop_unlabeled: DropUnlabeled = False,
    groups: Groups = None,
    no_groups: NoGroups = False,
    time: Time = None,
    seed: Seed = 0,
    columns: Columns = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    scale: Scale = None,
    plot: Plot = None,
    as_json: Json = False,
    force: Force = False,
    no_header: NoHeader = False,
    no_quoting: NoQuoting = False,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    jobs: Jobs = None,
) -> None:
    """Find the smallest training sample that scores as well as all rows."""
    flags = locals()
    del flags["as_json"]
    options = ShrinkOptions(**flags)
    evaluation = shrink_file(options, format_invocation("shrink", options))
    evaluation.result.next_step = suggest_after_shrink(evaluation, options)
    _print_evaluation(evaluation, as_json)


@app.command()
def resample(
    data: Data,
    target: Target,
    method: Annotated[
        str,
        make_option("Sampling method. See 'downsift methods'.", "--method", "-m", metavar="NAME"),
    ],
    output: Annotated[
        Path,
        make_option(
            "A .csv, .tsv, .jsonl, .parquet, .xlsx, .arff, .dat or .libsvm file. For hash, "
            "also a directory.",
            "--output",
            "-o",
            metavar="FILE",
        ),
    ],
    test_size: Annotated[
        float | None,
        make_option("Share of each class to hold out before resampling.", metavar="SHARE"),
    ] = None,
    test_output: Annotated[
        Path | None, make_option("Output file for the held-out test rows.", metavar="FILE")
    ] = None,
    positive: Positive = None,
    positive_above: PositiveAbove = None,
    drop_unlabeled: DropUnlabeled = False,
    groups: Groups = None,
    no_groups: NoGroups = False,
    time: Time = None,
    ratio: Annotated[
        str | None,
        make_option("Minority / majority ratio in the output. By default, 1.", metavar="SHARE"),
    ] = None,
    counts: Annotated[
        list[str] | None,
        make_option("Number of output rows for each class.", metavar="CLASS=N,..."),
    ] = None,
    per_class: Annotated[
        int | None,
        make_option(
            "Maximum rows per class; for an over-sampler, the minimum.", metavar="N", min=2
        ),
    ] = None,
    classes: Annotated[
        list[str] | None,
        make_option(
            "Classes to clean, or all, majority, minority, not-minority or not-majority.",
            metavar="A,B",
        ),
    ] = None,
    neighbours: Annotated[
        int | None,
        make_option("Number of neighbors.", "--neighbours", "--neighbors", "-k", metavar="K"),
    ] = None,
    m_neighbours: Annotated[
        int | None,
        make_option(
            "Neighbors that decide whether a row is near the class boundary. Used by: "
            "borderline-1, borderline-2, svm-smote.",
            metavar="M",
        ),
    ] = None,
    seed: Seed = 0,
    columns: Columns = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    scale: Scale = None,
    metric: Annotated[
        Literal["euclidean", "cosine"] | None,
        make_option("Distance metric.", metavar="euclidean|cosine"),
    ] = None,
    by: Annotated[
        list[str] | None,
        make_option(
            "Meet the ratio within each group of these columns. Used by: random.", metavar="A,B"
        ),
    ] = None,
    key: Annotated[
        str | None,
        make_option("Column of integers or text to hash. Used by: hash.", metavar="COLUMN"),
    ] = None,
    keep_rate: Annotated[
        list[str] | None,
        make_option(
            "Fraction of a class to keep; other classes are kept whole. Used by: hash.",
            metavar="CLASS=RATE",
        ),
    ] = None,
    allow_missing_class: Annotated[
        bool,
        make_option(
            "Accept a file that lacks a class of --keep-rate. Used by: hash.",
            "--allow-missing-class",
        ),
    ] = False,
    replacement: Annotated[
        bool | None,
        make_option("Sample with replacement. Used by: random, match.", "--replacement"),
    ] = None,
    controls: Annotated[
        int | None, make_option("Number of controls per case. Used by: match.", metavar="K")
    ] = None,
    exact: Annotated[
        list[str] | None,
        make_option(
            "Columns that must be equal within a matched set. Used by: match.", metavar="A,B"
        ),
    ] = None,
    caliper: Annotated[
        list[str] | None,
        make_option(
            "Maximum difference between a case and its control. Used by: match.",
            metavar="COLUMN=WIDTH",
        ),
    ] = None,
    distance: Annotated[
        Literal["euclidean", "mahalanobis", "propensity"] | None,
        make_option("euclidean, mahalanobis or propensity. Used by: match.", metavar="NAME"),
    ] = None,
    cases: Annotated[
        str | None,
        make_option(
            "Class of the cases; by default, the minority. Used by: match.", metavar="CLASS"
        ),
    ] = None,
    unmatched: Annotated[
        Literal["drop", "keep"] | None,
        make_option(
            "Drop or keep a case that has no control. Used by: match.", metavar="drop|keep"
        ),
    ] = None,
    match_details: Annotated[
        bool,
        make_option(
            "Add columns with the matching weight, the pair distance and the propensity score. "
            "Used by: match.",
            "--match-details",
        ),
    ] = False,
    balance: Annotated[
        list[str] | None,
        make_option("Also report the balance of these columns. Used by: match.", metavar="A,B"),
    ] = None,
    probability_column: Annotated[
        str | None,
        make_option(
            "Add a column with each row's inclusion probability. Used by: random, case-control.",
            metavar="NAME",
        ),
    ] = None,
    kind_sel: Annotated[
        Literal["all", "mode"] | None,
        make_option(
            "Keep a row if all, or most, neighbors have its class. Used by: enn, renn, "
            "allknn, smote-enn.",
            metavar="all|mode",
        ),
    ] = None,
    max_iter: Annotated[
        int | None, make_option("Maximum number of rounds. Used by: renn.", metavar="N")
    ] = None,
    allow_minority: Annotated[
        bool | None,
        make_option(
            "Allow a class to become smaller than the minority. Used by: allknn.",
            "--allow-minority",
        ),
    ] = None,
    n_seeds: Annotated[
        int | None, make_option("Initial random rows per class. Used by: cnn, oss.", metavar="N")
    ] = None,
    threshold_cleaning: Annotated[
        float | None,
        make_option(
            "Remove neighbors of minority rows only from classes above this multiple of the "
            "minority size. Used by: ncr."
        ),
    ] = None,
    shortlist: Annotated[
        int | None,
        make_option("Candidate neighbors per minority row. Used by: nearmiss-3.", metavar="M"),
    ] = None,
    keep: Annotated[
        Literal["farthest", "nearest"] | None,
        make_option(
            "Keep the farthest or the nearest candidates. Used by: nearmiss-3.",
            metavar="farthest|nearest",
        ),
    ] = None,
    voting: Annotated[
        Literal["auto", "soft", "hard"] | None,
        make_option(
            "Return cluster centers (soft) or input rows (hard). Used by: centroids.",
            metavar="auto|soft|hard",
        ),
    ] = None,
    cv: Annotated[
        int | None,
        make_option("Number of cross-validation folds. Used by: hardness.", metavar="N"),
    ] = None,
    explain: Annotated[
        Path | None, make_option("Write why each row was removed or generated.", metavar="FILE")
    ] = None,
    plot: Plot = None,
    as_json: Json = False,
    force: Force = False,
    no_header: NoHeader = False,
    no_quoting: NoQuoting = False,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, make_option("Run on this Dask cluster.", metavar="ADDRESS")
    ] = None,
) -> None:
    """Resample a file."""
    flags = locals()
    del flags["as_json"]
    flags["ratio"] = None if ratio is None else parse_ratio(ratio)
    flags["sampler_options"] = {name: flags.pop(name) for name in SAMPLER_PARAMETERS}
    options = ResampleOptions(**flags)
    report = hash_sample_file(options) if method.lower() == HASH_METHOD else resample_file(options)
    for table in report.tables:
        print_status(table)
    print_notes(report.notes)
    if as_json:
        print(json.dumps(report.fields, indent=2, default=str))


@app.command()
def compare(
    data: Data,
    target: Target,
    methods: Annotated[
        list[str] | None,
        make_option(
            "By default random, case-control, nearmiss-1, tomek, enn.",
            "--methods",
            "--method",
            "-m",
            metavar="A,B",
        ),
    ] = None,
    model: Model = "boosting",
    metric: Metric = "average_precision",
    budget: Budget = None,
    min_precision: MinPrecision = None,
    cost_ratio: CostRatio = None,
    cv: Folds = 5,
    report: Report = None,
    positive: Positive = None,
    positive_above: PositiveAbove = None,
    drop_unlabeled: DropUnlabeled = False,
    groups: Groups = None,
    no_groups: NoGroups = False,
    time: Time = None,
    seed: Seed = 0,
    columns: Columns = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    scale: Scale = None,
    plot: Plot = None,
    as_json: Json = False,
    force: Force = False,
    no_header: NoHeader = False,
    no_quoting: NoQuoting = False,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    jobs: Jobs = None,
) -> None:
    """Find out whether resampling helps on a file."""
    flags = locals()
    del flags["as_json"]
    options = EvaluationOptions(**flags)
    evaluation = compare_file(options, format_invocation("compare", options))
    evaluation.result.next_step = suggest_after_compare(evaluation, options)
    _print_evaluation(evaluation, as_json)


@app.command("methods")
def list_methods() -> None:
    """List the methods."""
    for name, method in METHODS.items():
        print(wrap_text(f"{name:18}{method.summary}", 18))
    print(wrap_text(f"{HASH_METHOD:18}{HASH_SUMMARY} (resample only)", 18))
    for name, ensemble in ENSEMBLES.items():
        print(wrap_text(f"{name:18}{ensemble.summary} (compare only)", 18))


@app.command()
def demo() -> None:
    """Clean and balance the handwritten digits that come with scikit-learn."""
    for paragraph in run_demo():
        print(wrap_text(paragraph, 4))


@app.command()
def study(
    seeds: Annotated[
        int, typer.Option(min=2, help="Number of data sets per class separation.")
    ] = 100,
    plot: Plot = None,
    force: Force = False,
) -> None:
    """Test common claims about the methods, as two classes overlap more and more."""
    print(run_study(seeds, plot, force))
