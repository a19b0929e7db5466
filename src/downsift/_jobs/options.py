"""The options of each job. Importing this loads no numerical library."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from downsift._errors import InputError
from downsift._io.options import ReadOptions

ModelName = Literal["boosting", "forest", "logistic"]

# Options that pass unchanged to a sampler, and the names that its parameter may have.
SAMPLER_PARAMETERS = {
    "neighbours": ("k_neighbors", "n_neighbors"),
    "m_neighbours": ("m_neighbors",),
    "metric": ("metric",),
    "replacement": ("replacement",),
    "kind_sel": ("kind_sel",),
    "max_iter": ("max_iter",),
    "allow_minority": ("allow_minority",),
    "n_seeds": ("n_seeds_S",),
    "threshold_cleaning": ("threshold_cleaning",),
    "shortlist": ("n_neighbors_ver3",),
    "keep": ("keep_ver3",),
    "voting": ("voting",),
    "cv": ("cv",),
    "controls": ("n_controls",),
    "distance": ("distance",),
    "unmatched": ("unmatched",),
}
COLUMN_OPTIONS = ("columns", "ignore", "categorical", "scale")
SIZE_OPTIONS = ("ratio", "counts", "per_class")


def parse_ratio(text: str) -> float:
    try:
        parts = [float(part) for part in text.replace("/", ":").split(":", 1)]
    except ValueError:
        parts = [0.0]
    if len(parts) == 1 and 0 < parts[0] <= 1:
        return parts[0]
    low, high = sorted([*parts, 1.0][:2])
    hint = (
        f" For {high / low:g} majority rows per minority row, give {low / high:.4g}."
        if 0 < low <= high < math.inf
        else ""
    )
    raise InputError(
        f"`ratio` (minority / majority) must be above 0 and at most 1; got {text}.{hint}"
    )


@dataclass(frozen=True, kw_only=True)
class TableOptions(ReadOptions):
    """The options of every job that reads a labeled table."""

    data: Path
    target: str
    columns: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    scale: bool | None = None
    groups: str | None = None
    no_groups: bool = False
    time: str | None = None
    seed: int = 0
    jobs: int | None = None
    plot: Path | None = None
    force: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.jobs == 0:
            raise InputError("`jobs` must be a nonzero integer; got 0.")
        if sum(map(bool, (self.groups, self.time, self.no_groups))) > 1:
            raise InputError("Give only one of `groups`, `no_groups` and `time`.")


@dataclass(frozen=True, kw_only=True)
class ResampleOptions(TableOptions):
    method: str
    output: Path
    test_size: float | None = None
    test_output: Path | None = None
    ratio: float | None = None
    counts: Sequence[str] | None = None
    per_class: int | None = None
    classes: Sequence[str] | None = None
    by: Sequence[str] | None = None
    exact: Sequence[str] | None = None
    caliper: Sequence[str] | None = None
    cases: str | None = None
    balance: Sequence[str] | None = None
    match_details: bool = False
    key: str | None = None
    keep_rate: Sequence[str] | None = None
    allow_missing_class: bool = False
    probability_column: str | None = None
    explain: Path | None = None
    scheduler: str | None = None
    sampler_options: Mapping[str, object] = field(default_factory=dict)  # see SAMPLER_PARAMETERS

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(getattr(self, name) is not None for name in (*SIZE_OPTIONS, "classes")) > 1:
            raise InputError("Give only one of `ratio`, `counts`, `per_class` and `classes`.")
        if self.test_size is None and (self.groups or self.time or self.no_groups):
            raise InputError("`groups`, `no_groups` and `time` require `test_size`.")
        if self.by and (self.counts or self.per_class):
            raise InputError("`by` cannot be used with `counts` or `per_class`. Give `ratio`.")
        if (self.test_size is None) != (self.test_output is None):
            raise InputError("`test_size` and `test_output` must be given together.")
        if self.test_size is not None and not 0 < self.test_size < 1:
            raise InputError(
                f"`test_size` must be above 0 and below 1, such as 0.2; got {self.test_size}."
            )


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions(TableOptions):
    """The options of `compare` and `shrink`."""

    methods: Sequence[str] | None = None
    model: ModelName = "boosting"
    metric: str = "average_precision"
    budget: float | None = None
    min_precision: float | None = None
    cost_ratio: float | None = None
    cv: int = 5
    report: Path | None = None

    def get_method_names(self) -> list[str]:
        return [name.strip() for entry in self.methods or () for name in entry.split(",")]

    def get_output_paths(self) -> list[Path]:
        return [path for path in (self.plot, self.report) if path]


@dataclass(frozen=True, kw_only=True)
class ShrinkOptions(EvaluationOptions):
    output: Path | None = None
    tolerance: float = 0.01
    max_rows: int | None = None

    def get_output_paths(self) -> list[Path]:
        return [*filter(None, [self.output]), *super().get_output_paths()]
