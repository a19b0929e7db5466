"""Counting the test rows that are identical to a training row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._data.arrays import SparseTable
from downsift._data.columns import get_kind, normalize_values, to_numbers
from downsift._data.table import Source, Table
from downsift._kernels.hashing import hash_cells
from downsift._neighbors.points import to_read_only


class DuplicateCount(NamedTuple):
    n_identical: int
    n_test_rows: int

    def __str__(self) -> str:
        return (
            f"Test rows with an identical training row: "
            f"{self.n_identical:,} of {self.n_test_rows:,}"
        )


def is_hashable(dtype: pa.DataType) -> bool:
    return get_kind(dtype) != "nested"


def _hash_spans(values: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    """Mix `values[offsets[row] : offsets[row + 1]]` into each row's hash."""
    cells = to_read_only(values).view(np.uint8).ravel()
    hash_cells(cells, offsets.astype(np.int64) * values.itemsize, hashes)


def _hash_column(column: Any, hashes: np.ndarray) -> None:
    kind = get_kind(column.type)
    if kind in ("number", "time", "vector"):
        cells, lengths = column, np.ones(len(column), np.int64)
        if kind == "vector":
            cells = pc.list_flatten(column)
            lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        numbers = to_numbers(cells).astype(np.float64) + 0.0  # normalizes -0.0 to 0.0
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        _hash_spans(np.where(np.isnan(numbers), np.nan, numbers), offsets, hashes)
        return
    values = normalize_values(column).combine_chunks()
    if "binary" not in str(values.type):
        values = values.cast(pa.large_string())
    values = values.cast(pa.large_binary()).fill_null(b"\xff")
    _, offsets, cells = values.buffers()
    _hash_spans(
        np.frombuffer(cells or b"", np.uint8),
        np.frombuffer(offsets, np.int64)[values.offset :],
        hashes,
    )


def _hash_rows(table: Table, columns: Sequence[int]) -> np.ndarray:
    hashes = np.ones(table.n_rows, np.uint64)
    if isinstance(table, SparseTable):
        matrix = table.select(columns).copy()
        matrix.eliminate_zeros()
        for values in (matrix.indices, matrix.data):
            _hash_spans(values, matrix.indptr, hashes)
    else:
        for column in columns:
            _hash_column(table.column(column), hashes)
    return hashes


def hash_table_rows(table: Table) -> np.ndarray:
    kinds = table.get_kinds(range(table.n_columns))
    return _hash_rows(table, [column for column, kind in enumerate(kinds) if kind != "nested"])


def count_duplicates(
    source: Source,
    columns: Sequence[int],
    codes: np.ndarray,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
) -> DuplicateCount:
    """Count the test rows whose `columns` and class equal those of a training row in their fold.

    Rows are compared by a 64-bit hash, so the table need not fit in memory.
    """
    hashes = np.concatenate(source.map(_hash_rows, columns)) + codes.astype(np.uint64)
    n_identical = n_test_rows = 0
    for train, test in folds:
        train_hashes = np.sort(hashes[train])
        test_hashes = np.sort(hashes[test])
        n_identical += int(
            (
                train_hashes.take(train_hashes.searchsorted(test_hashes), mode="clip")
                == test_hashes
            ).sum()
        )
        n_test_rows += len(test_hashes)
    return DuplicateCount(n_identical, n_test_rows)
