"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from downsift._jobs.options import ModelName


def make_option(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, show_default=False, **settings)


Data = Annotated[
    Path,
    typer.Argument(
        help="A CSV, TSV, JSON Lines, Parquet, Excel, ARFF, KEEL, LIBSVM, SPSS, Stata or SAS "
        "file, a zip archive with one, or a Parquet directory."
    ),
]
Target = Annotated[
    str, make_option("The column of class labels.", "--target", "-t", metavar="COLUMN")
]
Positive = Annotated[
    list[str] | None,
    make_option(
        "Make two classes: positive for this label, negative for the others. Repeatable.",
        metavar="VALUE",
    ),
]
PositiveAbove = Annotated[
    float | None,
    make_option("Make two classes: positive above this number, else negative.", metavar="NUMBER"),
]
DropUnlabeled = Annotated[bool, make_option("Drop the rows with no label.", "--drop-unlabeled")]
Seed = Annotated[int, typer.Option(min=0, help="Random seed.")]
Columns = Annotated[
    list[str] | None, make_option("Use only these columns as features.", metavar="A,B")
]
Ignore = Annotated[
    list[str] | None, make_option("Do not use these columns as features.", metavar="A,B")
]
Categorical = Annotated[
    list[str] | None,
    make_option("Read these columns as case-sensitive categories.", metavar="A,B"),
]
Scale = Annotated[
    bool | None, make_option("Standardize numeric columns (the default).", "--scale/--no-scale")
]
Encoding = Annotated[str, typer.Option(help="The text encoding, such as gbk or cp1252.")]
Separator = Annotated[
    str | None,
    make_option(
        "Field delimiter. Comma, semicolon, pipe, tab and whitespace are detected.", metavar="CHAR"
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None,
    make_option("Decimal mark, if a number such as 1.234 is ambiguous.", metavar=".|,"),
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None,
    make_option(
        "Order of day and month, if a date such as 01/02/2024 is ambiguous.", metavar="dmy|mdy"
    ),
]
NoHeader = Annotated[
    bool,
    make_option(
        "The file has no header. Name columns by index: 0, 1, ..., or -1 for the last.",
        "--no-header",
    ),
]
NoQuoting = Annotated[
    bool, make_option("Read quotes in delimited text as ordinary characters.", "--no-quoting")
]
Sheet = Annotated[str | None, make_option("Name of the workbook sheet to read.", metavar="NAME")]
Groups = Annotated[
    str | None,
    make_option(
        "Keep rows with the same value on one side of each train/test split.", metavar="COLUMN"
    ),
]
NoGroups = Annotated[bool, make_option("Split at random even if an id repeats.", "--no-groups")]
Time = Annotated[
    str | None, make_option("Train on earlier rows, and test on later ones.", metavar="COLUMN")
]
Plot = Annotated[Path | None, make_option("Save a plot (.png, .svg or .pdf).", metavar="FILE")]
Json = Annotated[bool, make_option("Print the result as JSON on standard output.", "--json")]
Force = Annotated[bool, make_option("Overwrite existing output files.", "--force")]
Jobs = Annotated[
    int | None,
    make_option("Number of threads. By default, all cores.", "--jobs", "-j", metavar="N"),
]
Model = Annotated[ModelName, typer.Option(help="The classifier to evaluate.")]
Metric = Annotated[str, typer.Option(help="Metric that decides the verdict.")]
Folds = Annotated[int, typer.Option(min=2, help="Number of cross-validation folds.")]
Budget = Annotated[
    float | None,
    make_option(
        "Print the threshold that flags at most this share of rows. It is also the share for "
        "recall_in_budget, where it is 0.05 by default.",
        metavar="SHARE",
    ),
]
MinPrecision = Annotated[
    float | None, make_option("Print the threshold that reaches this precision.", metavar="SHARE")
]
CostRatio = Annotated[
    float | None,
    make_option(
        "Print the threshold with the least cost, if a false negative costs this many false "
        "positives.",
        metavar="RATIO",
    ),
]
Report = Annotated[Path | None, make_option("Save a self-contained HTML report.", metavar="FILE")]
