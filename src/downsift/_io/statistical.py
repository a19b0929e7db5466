"""Reading SPSS, Stata and SAS files. They are held in memory."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._errors import InputError, MissingDependencyError
from downsift._io.conversion import narrow_to_integers
from downsift._io.options import ReadOptions
from downsift._io.typed_reader import TypedReader

try:
    import pyreadstat
except ImportError:
    raise MissingDependencyError("An SPSS, Stata or SAS file", "stats") from None

MAX_CELLS = 50_000_000
BATCH_CELLS = 1 << 19
_PERIODS_PER_YEAR = {"%tw": 52, "%tm": 12, "%tq": 4, "%th": 2}  # by Stata's display format
_FUNCTIONS_BY_SIGNATURE = {
    rb"\$FL[23]": pyreadstat.read_sav,
    rb"<stata_dta>": pyreadstat.read_dta,
    rb"HEADER RECORD\*": pyreadstat.read_xport,
}
_FUNCTIONS_BY_SUFFIX = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".dta": pyreadstat.read_dta,
    ".xpt": pyreadstat.read_xport,
    ".sas7bdat": pyreadstat.read_sas7bdat,
}


def _load_file(path: Path, encoding: str) -> tuple[dict[str, list[Any]], Any]:
    """Return the columns, with None for each declared missing value, and the metadata."""
    with path.open("rb") as stream:
        head = stream.read(32)
    read_file: Any = next(
        (function for magic, function in _FUNCTIONS_BY_SIGNATURE.items() if re.match(magic, head)),
        None,
    ) or _FUNCTIONS_BY_SUFFIX.get(path.suffix.lower())
    if read_file is None:
        raise InputError(f"{path} is compressed. Decompress it, or put it in a zip archive.")
    options = {"output_format": "dict"} | ({} if encoding == "utf-8" else {"encoding": encoding})
    try:
        metadata = read_file(str(path), metadataonly=True, **options)[1]
        max_rows = MAX_CELLS // max(1, metadata.number_columns)
        n_rows = metadata.number_rows or 0  # which not every format stores
        if n_rows <= max_rows:
            columns, metadata = read_file(str(path), row_limit=max_rows + 1, **options)
            n_rows = max(map(len, columns.values()), default=0)
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Set `encoding` to its encoding, such as cp1252."
        ) from None
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise InputError(f"Cannot read {path} as an SPSS, Stata or SAS file: {error}") from None
    if n_rows > max_rows:
        raise InputError(f"{path} exceeds the limit of {MAX_CELLS:,} cells. Save it as Parquet.")
    return columns, metadata


def _apply_value_labels(values: pa.Array, value_labels: dict[Any, str]) -> pa.Array:
    """Replace codes by their labels, unless most distinct values have none, as in a quantity."""
    encoded = values.dictionary_encode()
    codes = encoded.dictionary.to_pylist()
    if not codes or 2 * sum(code in value_labels for code in codes) < len(codes):
        return values
    labels = [value_labels.get(code) or str(code) for code in codes]
    counts = Counter(labels)
    distinct_labels = [
        label if counts[label] == 1 else f"{label} ({code})"
        for label, code in zip(labels, codes, strict=True)
    ]
    return pa.array(distinct_labels).take(encoded.indices)


def _convert_periods(periods: pa.Array, periods_per_year: int) -> pa.Array:
    """Convert Stata's weeks, months, quarters or half-years since 1960 to their first days."""
    years, offsets = np.divmod(periods.fill_null(0).to_numpy(), periods_per_year)
    starts = np.datetime64("1960", "Y") + years
    if periods_per_year == _PERIODS_PER_YEAR["%tw"]:
        days = starts.astype("M8[D]") + 7 * offsets
    else:
        days = (starts.astype("M8[M]") + 12 // periods_per_year * offsets).astype("M8[D]")
    return pa.array(days, mask=periods.is_null().to_numpy(False))


def _convert_column(cells: list[Any], stored_type: str, display_format: str | None) -> pa.Array:
    values = pa.array(cells, from_pandas=True)
    if pa.types.is_floating(values.type):  # SPSS and SAS store every number as a float
        values = narrow_to_integers(values)
        if stored_type == "float" and pa.types.is_floating(values.type):
            values = values.cast(pa.float32())
    elif pa.types.is_string(values.type):  # an empty string is these programs' missing text
        values = pc.if_else(pc.equal(values, ""), None, values)
    periods_per_year = _PERIODS_PER_YEAR.get((display_format or "").replace("-", "")[:3])
    if periods_per_year and pa.types.is_integer(values.type):
        return _convert_periods(values, periods_per_year)
    return values


class Reader(TypedReader):
    def __init__(
        self,
        path: Path,
        target: str,
        options: ReadOptions,
        resources: ExitStack,
        temporary_directory: Path | None,
    ) -> None:
        super().__init__(path, options, resources, temporary_directory)
        columns, metadata = _load_file(path, options.encoding)
        self.names = list(columns)
        self.choose_target(target)
        stored = {
            name: _convert_column(
                columns.pop(name),
                metadata.readstat_variable_types[name],
                metadata.original_variable_types[name],
            )
            for name in self.names
        }
        self._target_codes = stored[self.names[self.target]]
        labeled = {
            name: _apply_value_labels(stored[name], value_labels)
            for name, value_labels in metadata.variable_value_labels.items()
        }
        self.table = pa.table(stored | labeled)

    def to_labels(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Return the codes for `positive_above`, and for a `positive` that names no value label."""
        labels = self.table.column(self.target)
        if not self.options.has_derived_classes or labels.type == self._target_codes.type:
            return values
        if {*(self.options.positive or ())} & {*labels.unique().to_pylist()}:
            return values
        if not all(re.fullmatch(r"[-.\d]+", name) for name in self.options.positive or ()):
            return values
        return self._target_codes.take(pc.index_in(values, labels))

    def read_columns(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        return map(pa.table, self.table.select(columns).to_batches(BATCH_CELLS // len(columns) + 1))

    def get_progress(self, n_rows_read: int) -> tuple[int, int]:
        return n_rows_read, len(self.table)
