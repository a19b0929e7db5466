"""The columns of a file that split its rows into training and test: groups, time and ids."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._data.columns import get_kind, normalize_values, to_numbers
from downsift._data.groups import Groups
from downsift._diagnostics.identifiers import is_id_name
from downsift._diagnostics.repeated_ids import MAX_CHECKED_ROWS, check_random_split
from downsift._errors import InputError
from downsift._io.csv.type_inference import parse_text_column
from downsift._jobs.input_table import InputTable
from downsift._splitting.holdout import hold_out_groups, hold_out_latest, hold_out_stratified
from downsift._text import warn

# MMDDYYYY or DDMMYYYY, possibly without its leading zero. No YYYYMMDD date matches.
_YEAR_LAST_DATE = r"^(0?[1-9]|[12]\d|3[01])(0[1-9]|[12]\d|3[01])((?:1[89]|2[01])\d\d)$"


class FileSplit:
    """A train/test split of a file. `groups`, `ids` and `time` are lists of column indices.

    Create it before `InputTable.read`, and pass those columns to that call.
    """

    def __init__(self, source: InputTable) -> None:
        options = source.options
        self.source = source
        self.groups = source.locate([options.groups] if options.groups else None, "groups")
        self.time = source.locate([options.time] if options.time else None, "time")
        names = () if self.groups or options.no_groups else source.file.names
        self.ids = [
            column
            for column, name in enumerate(names)
            if is_id_name(name) and column != source.file.target
        ]

    def read_ids(self, n_rows: int | None = None) -> dict[str, pa.ChunkedArray]:
        names = self.source.file.names
        columns = {
            names[column]: self.source.read_column(column, n_rows, as_key=True)
            for column in self.ids
        }
        return {name: ids for name, ids in columns.items() if not pa.types.is_nested(ids.type)}

    def get_group_codes(self) -> np.ndarray:
        table = self.source.make_table(self.groups, as_keys=True)
        if n_missing := sum(table.map(lambda part: part.column(0).null_count)):
            warn(f"{n_missing:,} rows have no {table.get_name(0)!r}, and count as one group.")
        return Groups(table, range(len(self.groups))).row_codes

    @property
    def _time_name(self) -> str:
        return self.source.file.names[self.time[0]]

    @functools.cached_property
    def _times(self) -> pa.ChunkedArray:
        options = self.source.options
        hints: set[str] = {hint for hint in (options.decimal, options.date_order) if hint}
        times = self.source.read_column(self.time[0])
        if times.type == pa.float16():  # which Arrow cannot sort
            times = times.cast(pa.float64())
        if "string" in str(times.type) and not pa.types.is_nested(times.type):  # dates as text
            text = normalize_values(times).cast(pa.string()).combine_chunks()
            times = pa.chunked_array([parse_text_column(text, self._time_name, hints)])
        if get_kind(times.type) == "number" and all(
            pc.all(pc.match_substring_regex(part.cast(pa.string()), _YEAR_LAST_DATE)).as_py()
            for part in (times[:100], times)  # the first rows reject most columns quickly
        ):
            text = pc.replace_substring_regex(times.cast(pa.string()), _YEAR_LAST_DATE, r"\1/\2/\3")
            times = pa.chunked_array(
                [parse_text_column(text.combine_chunks(), self._time_name, hints)]
            )
        return times

    def get_time_ranks(self, min_distinct: int) -> np.ndarray:
        """Return each row's rank among the distinct times."""
        is_ordered = get_kind(self._times.type) in ("number", "time")
        if not is_ordered or self._times.null_count or np.isnan(to_numbers(self._times)).any():
            raise InputError(
                "`time` must be a column with a date or a number in every row; "
                f"got {self._time_name!r}."
            )
        ranks = pc.rank(self._times, tiebreaker="dense").to_numpy().astype(np.int64) - 1
        if (n_distinct := ranks.max() + 1) < min_distinct:
            raise InputError(
                f"`time` must have at least {min_distinct} distinct values for this split; "
                f"got {n_distinct} in column {self._time_name!r}."
            )
        return ranks

    def describe_time_ranges(self, train: np.ndarray, test: np.ndarray) -> str:
        def describe_range(rows: np.ndarray) -> str:
            times = self._times.take(rows)
            numbers = to_numbers(times)
            first, last = (
                times.take([numbers.argmin(), numbers.argmax()]).cast(pa.string()).to_pylist()
            )
            return " to ".join(
                end.removesuffix(".000000").removesuffix(" 00:00:00") for end in (first, last)
            )

        return (
            f"{self._time_name!r}: training rows {describe_range(train)}; "
            f"test rows {describe_range(test)}"
        )

    def choose_test_rows(self, test_fraction: float) -> np.ndarray:
        labels = self.source.file.labels
        if self.time:
            return hold_out_latest(labels, self.get_time_ranks(2), test_fraction)
        rng = np.random.default_rng([self.source.options.seed, 1])
        if self.groups:
            return hold_out_groups(labels, self.get_group_codes(), test_fraction, rng)
        self.check_ids()
        return hold_out_stratified(labels, test_fraction, rng)

    def check_ids(self) -> None:
        """Raise if a random split would leak labels through an id column."""
        for name, ids in self.read_ids(MAX_CHECKED_ROWS).items():
            check_random_split(name, ids, self.source.file.labels.codes)
