"""Reading an input file, and selecting its feature columns."""

import functools
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._data.arrays import SparseTable
from downsift._data.columns import get_kind
from downsift._data.frames import FrameTable
from downsift._data.free_text import ONLY_FREE_TEXT_MESSAGE
from downsift._data.partitioned import PartitionedTable
from downsift._data.rows import take_rows
from downsift._data.table import Source
from downsift._diagnostics.identifiers import FREE_TEXT, diagnose_columns
from downsift._distributed.executor import SerialExecutor
from downsift._errors import InputError
from downsift._io.formats import open_reader
from downsift._io.keys import check_key_spelling
from downsift._io.parsing import NULL_TOKENS, normalize_missing
from downsift._io.reader import Reader, ReadRequest
from downsift._jobs.options import TableOptions
from downsift._parallel import Workers
from downsift._text import format_items
lazy from downsift._distributed.dask_executor import DaskExecutor
lazy from downsift._io.sparse.reader import SparseReader

MIN_PROGRESS_BYTES = 20e6  # input size above which progress is shown; 1% of it in a terminal


def should_show_progress(path: Path) -> bool:
    min_bytes = MIN_PROGRESS_BYTES / (100 if sys.stderr.isatty() else 1)
    return path.is_dir() or path.stat().st_size > min_bytes


class InputTable:
    """An input file, and which of its columns are features."""

    def __init__(
        self, options: TableOptions, resources: ExitStack, temporary_directory: Path | None
    ) -> None:
        self.options = options
        self.resources = resources
        self.file: Reader = open_reader(
            options.data, options.target, options, resources, temporary_directory
        )
        self.feature_columns: list[int] = []
        self.left_out: dict[int, str] = {}  # the reason for exclusion, by column index
        self.categorical = set(self.file.locate(options.categorical, "`categorical`"))
        # The `exact` columns that are compared as text instead of by parsed value.
        self._text_key_columns: set[int] = set()

    @property
    def sparse_file(self) -> SparseReader | None:
        return self.file if self.file.is_sparse else None  # type: ignore[return-value]

    def count_values_per_row(self) -> int:
        """Return the number of feature values that a row holds in memory."""
        if self.file.is_sparse:
            return self.file.cells_per_row
        # A list column, such as an embedding, has several values in each row.
        cells = (self.read_column(column, 1)[0].as_py() for column in self.feature_columns)
        return max(1, sum(len(cell) if isinstance(cell, list) else 1 for cell in cells))

    def locate(self, names: Sequence[str] | None, option: str) -> list[int]:
        columns = self.file.locate(names, f"`{option}`")
        if self.file.target in columns and option != "ignore":
            raise InputError(
                f"`{option}` must not include the `target` column; "
                f"got {self.file.names[self.file.target]!r}."
            )
        return columns

    def read(
        self,
        *,
        needs_features: bool,
        should_count_duplicates: bool = False,
        needs_output_types: bool = False,
        keys: Sequence[int] = (),
        ids: Sequence[int] = (),
        times: Sequence[int] = (),
        exact: Sequence[int] = (),
        calipers: Collection[int] = (),
    ) -> None:
        """Read the label and the requested columns.

        `keys` are compared for equality, and `ids` only checked for leakage. `exact` and `calipers`
        are parsed like features, even if they are excluded from the distance.
        """
        file = self.file
        options = self.options
        selected = self.locate(options.columns, "columns")
        ignored = set(self.locate(options.ignore, "ignore"))
        if not selected:  # by default, the `groups` and `time` columns are not features
            ignored.update(file.non_feature_columns)
            ignored.update(
                file.locate([name for name in (options.groups, options.time) if name], "")
            )
        if needs_features or should_count_duplicates:
            candidates = set(range(len(file.names))) - {file.target}
            excluded = candidates & ignored | candidates - set(selected or candidates)
            self.left_out = dict.fromkeys(excluded, "as asked")
            self.feature_columns = sorted(candidates - excluded)
        request = ReadRequest(
            features=sorted({*self.feature_columns, *times, *exact, *calipers}),
            keys=sorted({*keys, *ids, *exact}),
            categorical=frozenset(self.categorical),
            times=times,
            lenient={*exact, *(() if needs_features else self.feature_columns)}
            - {*times, *calipers},
            needs_output_types=needs_output_types,
        )
        with Workers(
            options.jobs, "Reading" if should_show_progress(file.path) else None
        ) as workers:
            file.read(request, workers)
        self._check_label_options()
        for column in {*keys, *exact}:
            if pa.types.is_nested(dtype := file.get_key_chunk(0, [column]).schema[0].type):
                raise InputError(
                    f"Column {file.names[column]!r} has the nested type {dtype}, "
                    "which cannot be a key for `by`, `groups` or `exact`."
                )
        for column in sorted({*keys, *exact} - self.categorical) if file.is_delimited else ():
            self._check_spelling(column)
        self._text_key_columns = {
            column for column in exact if self._should_compare_as_text(column)
        }
        self._exclude_text_and_ids(are_selected=bool(selected))
        if needs_features and not self.feature_columns:
            if text_names := [file.names[column] for column in self.get_free_text_columns()]:
                raise InputError(ONLY_FREE_TEXT_MESSAGE.format(format_items(text_names)))
            raise InputError(
                "No column is left to use as a feature. Select at least one with `columns`."
            )

    def _check_label_options(self) -> None:
        file = self.file
        file.label_rule.check_positives()
        file.notes += file.label_rule.make_notes()
        if self.options.has_derived_classes and len(file.labels.classes) == 1:
            option = "positive" if self.options.positive else "positive_above"
            raise InputError(
                f"`{option}` must define two classes; every row is {file.labels.get_name(0)!r}."
            )

    def get_free_text_columns(self) -> list[int]:
        return sorted(column for column, reason in self.left_out.items() if reason == FREE_TEXT)

    def _check_spelling(self, column: int) -> None:
        distinct = self.read_column(column, as_key=True).unique().drop_null()
        check_key_spelling(
            distinct, self.file.names[column], lambda index: repr(distinct[index].as_py())
        )

    def _should_compare_as_text(self, column: int) -> bool:
        """Return whether `column` is categorical, or parsing merges keys like 250.1 and 250.10."""
        if not self.file.is_delimited:
            return False
        parsed = self.read_column(column)
        keys = self.read_column(column, as_key=True).filter(parsed.is_valid())
        is_category = get_kind(parsed.type) == "category"
        return is_category or pc.count_distinct(keys).as_py() > pc.count_distinct(parsed).as_py()

    def _read_chunk(self, chunk_index: int, columns: Sequence[int]) -> pa.Table:
        chunk = self.file.read_chunk(chunk_index, columns)
        for column in self._text_key_columns.intersection(columns):
            keys = self.file.get_key_chunk(chunk_index, [column]).column(0).combine_chunks()
            values = (
                keys
                if column in self.file.request.categorical
                else normalize_missing(keys, NULL_TOKENS)
            )
            chunk = chunk.set_column(columns.index(column), str(column), values)
        return chunk

    def read_column(
        self, column: int, n_rows: int | None = None, *, as_key: bool = False
    ) -> pa.ChunkedArray:
        """Return the first `n_rows` values of a column, by default all."""
        read = self.file.get_key_chunk if as_key else self._read_chunk
        sizes = self.file.chunks.sizes
        n_chunks = 1 + np.searchsorted(np.cumsum(sizes[:-1]), n_rows or sum(sizes))
        chunks = [read(chunk_index, [column]) for chunk_index in range(n_chunks)]
        return _concat_chunks(chunks).column(0)[:n_rows]

    def _exclude_text_and_ids(self, are_selected: bool) -> None:
        columns = self.feature_columns
        if file := self.sparse_file:
            columns = sorted({*columns} & {*file.dense_columns})
        diagnosis = diagnose_columns(
            self.read_column,
            {
                column: self.file.names[column]
                for column in columns
                if column not in self.categorical
            },
            len(self.file.labels.codes),
            are_selected=are_selected,
        )
        self.left_out |= diagnosis.left_out
        self.categorical |= diagnosis.categorical
        if file:  # a sparse matrix holds text as category codes
            self.categorical.update(filter(file.is_categorical, file.dense_columns))
        self.feature_columns = [
            column for column in self.feature_columns if column not in self.left_out
        ]

    @functools.cached_property
    def merged_values(self) -> dict[str, list[list[str]]]:
        return self.file.find_merged_values(
            [column for column in self.feature_columns if column not in self._text_key_columns]
        )

    def describe_merged_values(self) -> Iterator[str]:
        for name, groups in self.merged_values.items():
            examples = "; ".join(format_items(group) for group in groups[:3])
            remainder = f"; and {len(groups) - 3:,} more" if len(groups) > 3 else ""
            yield f"Merged in {name!r}: {examples}{remainder}. `categorical` keeps them distinct."

    def get_distance_parameters(self, columns: list[int] | None = None) -> dict[str, Any]:
        """Return a sampler's distance parameters for `columns`, by default the features."""
        columns = columns or self.feature_columns
        categorical = np.isin(columns, list(self.categorical))
        ignored = ~np.isin(columns, self.feature_columns)
        return {
            "ignore": ignored if ignored.any() else None,
            "scale": self.options.scale is not False,
            "categorical": categorical if categorical.any() else None,
        }

    def make_table(
        self,
        columns: list[int],
        row_mask: np.ndarray | None = None,
        *,
        streams: bool = False,
        on_cluster: bool = False,
        as_keys: bool = False,
    ) -> Source:
        """Return `columns` in memory, as a stream of chunks, or on the current Dask cluster."""
        file = self.file
        loaders = []
        sizes = []
        start = 0
        read = file.get_key_chunk if as_keys else self._read_chunk
        for chunk_index, size in enumerate(file.chunks.sizes):
            mask = None if row_mask is None else row_mask[start : start + size]
            loaders.append(functools.partial(_load_chunk, read, chunk_index, columns, mask))
            sizes.append(size if mask is None else int(np.count_nonzero(mask)))
            start += size
        source: Source
        if self.sparse_file and columns and not as_keys:
            if on_cluster:
                raise InputError(f"`scheduler` does not apply to {file.path}, which is sparse.")
            matrix = self.sparse_file.get_matrix(columns)
            source = SparseTable(matrix if row_mask is None else matrix[row_mask])
        elif on_cluster:
            dask_executor = DaskExecutor()
            parts = [dask_executor.send(load()) for load in loaders]
            source = PartitionedTable(dask_executor, parts, sizes, len(columns))
        elif not columns or (streams and file.chunks.is_spilled):
            executor = SerialExecutor(self.resources.enter_context(Workers(self.options.jobs)))
            source = PartitionedTable(executor, loaders, sizes, len(columns))
        else:
            source = FrameTable(_concat_chunks([load() for load in loaders]))
        source.names = [file.names[column] for column in columns]
        source.describe_row = lambda row: file.describe_labeled_row(
            row if row_mask is None else int(np.flatnonzero(row_mask)[row])
        )
        return source


def _load_chunk(
    read: Callable[[int, Sequence[int]], pa.Table],
    chunk_index: int,
    columns: list[int],
    mask: np.ndarray | None,
) -> pa.Table:
    chunk = read(chunk_index, columns)
    return chunk if mask is None or not columns else take_rows(chunk, np.flatnonzero(mask))


def _concat_chunks(chunks: list[pa.Table]) -> pa.Table:
    """Concatenate `chunks`. A column whose type differs between chunks becomes float64."""
    columns = []
    for arrays in zip(*(chunk.columns for chunk in chunks), strict=True):
        if len({array.type for array in arrays}) > 1:
            arrays = tuple(array.cast(pa.float64(), safe=False) for array in arrays)
        columns.append(
            pa.chunked_array([part for array in arrays for part in array.chunks], arrays[0].type)
        )
    return pa.table(columns, names=chunks[0].column_names)
