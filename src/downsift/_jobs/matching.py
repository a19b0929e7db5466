"""The columns and the report of a resampling by matching."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from downsift._data.durations import to_seconds
from downsift._diagnostics.balance import format_covariate_name
from downsift._errors import InputError
from downsift._jobs.input_table import InputTable
from downsift._jobs.options import ResampleOptions
from downsift._jobs.sampler_setup import find_label
from downsift._text import format_text_table, get_terminal_width, truncate_middle

MAX_NAME_WIDTH = 20  # keeps the balance table within 80 characters
MAX_DURATION_SECONDS = 1e8  # a temporal mean of larger magnitude is shown as a date


def _parse_calipers(options: ResampleOptions) -> dict[str, float | str]:
    widths: dict[str, float | str] = {}
    for entry in options.caliper or ():
        for pair in entry.split(",") if entry.count("=") > 1 else [entry]:
            name, _, width = pair.rpartition("=")
            try:
                has_unit = name and to_seconds(width) is not None
                widths[name.strip()] = width if has_unit else float(width if name else "")
            except ValueError:
                raise InputError(
                    f"`caliper` takes pairs such as age=2 or time=30min; got {pair!r}."
                ) from None
    return widths


class MatchingColumns:
    """The columns that `exact`, `caliper` and `balance` name. They are read even if not "
    "features."""

    def __init__(self, options: ResampleOptions, source: InputTable) -> None:
        self.options = options
        self.source = source
        self.file = source.file
        self.balance_columns = source.locate(options.balance, "balance")
        self.exact = source.locate(options.exact, "exact")
        self.calipers: list[int] = []
        self.widths = {}
        for name, width in _parse_calipers(options).items():
            if name == "propensity" and name not in self.file.names:
                self.widths[name] = width
                continue
            for column in source.locate([name], "caliper"):
                self.calipers.append(column)
                self.widths[self.file.names[column]] = width

    def get_parameters(self) -> dict[str, Any]:
        cases = self.options.cases
        return {
            "exact": [self.file.names[column] for column in self.exact],
            "caliper": self.widths,
            "cases": None
            if cases is None
            else find_label(cases, self.file.labels.classes.tolist()),
        }

    def get_output_names(self) -> list[str]:
        names = ["matched_set"]
        if self.options.match_details:
            names += ["match_weight", "match_distance"]
            if self.options.sampler_options["distance"] == "propensity":
                names.append("propensity_score")
        return names

    def get_output_columns(self, sampler: Any) -> list[pa.Array]:
        columns = [
            pa.array(sampler.matched_set_, mask=sampler.matched_set_ < 0),
            pa.array(sampler.weights_),
            pa.array(sampler.distances_, from_pandas=True),
        ]
        if sampler.distance == "propensity":
            columns.append(pa.array(sampler.propensity_scores_[sampler.sample_indices_]))
        return columns[: len(self.get_output_names())]

    def compute_balance(self, sampler: Any, make_table: Callable[[list[int]], Any]) -> pa.Table:
        if not self.balance_columns:
            return pa.table(sampler.balance())
        categorical = np.isin(self.balance_columns, list(self.source.categorical))
        return pa.table(sampler.balance(make_table(self.balance_columns), categorical=categorical))


def _format_mean(value: float | None, is_date: bool) -> str:
    if value is None:
        return ""
    is_timestamp = is_date and abs(value) > MAX_DURATION_SECONDS
    return str(np.datetime64(round(value), "s"))[:10] if is_timestamp else f"{value:.4g}"


def describe_matching(sampler: Any, balance: pa.Table) -> str:
    dates = sampler.summary().dates
    rows = [["", *["cases", "controls", "SMD"] * 2], ["", *["before"] * 3, *["after"] * 3]]
    for row in balance.to_pylist():
        cells = [truncate_middle(format_covariate_name(row), MAX_NAME_WIDTH)]
        for stage in ("before", "after"):
            cells += [
                _format_mean(row[f"{side}_{stage}"], row["column"] in dates)
                for side in ("cases", "controls")
            ]
            cells.append("" if row[f"smd_{stage}"] is None else f"{row[f'smd_{stage}']:+z.2f}")
        rows.append(cells)
    sizes = np.unique(sampler.matches_[:, 0], return_counts=True)[1]
    counts = f"{len(sizes):,} cases have {sizes.sum():,} controls"
    if n_incomplete_sets := np.count_nonzero(sizes < sampler.n_controls):
        counts += f"; {n_incomplete_sets:,} cases have fewer than {sampler.n_controls} controls"
    table = format_text_table(rows, get_terminal_width())
    return f"\n{table}\n{counts}. Unmatched cases: {len(sampler.unmatched_cases_):,}."
