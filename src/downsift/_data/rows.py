"""Row selection from any container, preserving values and dtypes."""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from narwhals import dependencies
from scipy import sparse

from downsift._data.columns import (
    CHUNK_BYTES,
    VIEW_TO_LARGE_TYPE,
    may_overflow_offsets,
    widen_offset_type,
)
from downsift._errors import InputError


def is_pandas(data: Any) -> bool:
    return dependencies.is_pandas_dataframe(data) or dependencies.is_pandas_series(data)


def is_hugging_face(data: Any, *class_names: str) -> bool:
    """Return whether `data` is an instance of one of those classes of the `datasets` package."""
    module = sys.modules.get("datasets")
    return any(isinstance(data, getattr(module, name, ())) for name in class_names)


def to_column_dataset(column: Any) -> Any:
    """Return a Hugging Face `Column`, such as `dataset["label"]`, as a dataset of one column."""
    if not is_hugging_face(column.source, "Dataset"):
        raise InputError("y must be a column of a Dataset; got a field of a nested column.")
    return column.source.select_columns([column.column_name])


def take_rows(data: Any, rows: np.ndarray, n_generated: int = 0) -> Any:
    """Select `rows` by position. In pandas, the last `n_generated` rows get new index labels."""
    if isinstance(data, np.ndarray):
        return data.take(rows, axis=0) if data.flags.c_contiguous else data[rows]
    if isinstance(data, list | tuple | range):
        taken = [data[row] for row in rows.tolist()]
        return tuple(taken) if isinstance(data, tuple) else taken
    if sparse.issparse(data):
        return data.tocsr()[rows].asformat(data.format)
    if is_pandas(data):
        result = data.take(rows)
        if n_generated:
            result.index = build_index_labels(data.index, rows[:-n_generated], n_generated)
        return result
    if is_hugging_face(data, "Dataset"):
        return data.select(rows, keep_in_memory=True)  # or it would write beside its files
    if is_hugging_face(data, "Column"):
        return take_rows(to_column_dataset(data), rows)[data.column_name]
    if isinstance(data, pa.Table | pa.RecordBatch) and _needs_wide_offsets(data, rows):
        columns = [take_rows(column, rows) for column in data.columns]
        return type(data).from_arrays(columns, schema=data.schema)
    if isinstance(data, pa.Array | pa.ChunkedArray) and _needs_wide_offsets(data, rows):
        return _take_with_wide_offsets(data, rows)
    if hasattr(data, "take"):  # Arrow, and pandas's arrays and indexes
        return data.take(rows)
    wrapped = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    return np.asarray(data)[rows] if wrapped is data else wrapped[rows].to_native()


def align_index(values: Any, X: Any) -> Any:
    """Give pandas `values` the index of `X`, or a `RangeIndex` if `X` has none.

    Rows are paired by position, so any other index would mismatch them in a pandas join.
    """
    if not is_pandas(values):
        return values
    return values.set_axis(X.index) if is_pandas(X) else values.reset_index(drop=True)


def align_indexes(X: Any, y: Any) -> tuple[Any, Any]:
    """Keep the index of `X`, for both, only if both are pandas objects."""
    X = X if is_pandas(y) else align_index(X, None)
    return X, align_index(y, X)


def _needs_wide_offsets(data: Any, rows: np.ndarray) -> bool:
    """Return whether to cast `data` to 64-bit offsets before taking `rows`.

    Arrow's `take` does not support view types, and concatenates a column's chunks first.
    """
    growth_factor = len(rows) / max(1, len(data))
    if not hasattr(data, "columns"):
        return data.type in VIEW_TO_LARGE_TYPE or may_overflow_offsets(data, growth_factor)
    has_views = not VIEW_TO_LARGE_TYPE.keys().isdisjoint(data.schema.types)
    return has_views or data.nbytes * max(1, growth_factor) > CHUNK_BYTES


def _take_with_wide_offsets(column: Any, rows: np.ndarray) -> Any:
    widened = column.cast(widen_offset_type(column.type))
    if isinstance(column, pa.Array):
        return widened.take(rows).cast(column.type)
    widened = widened.combine_chunks()
    value_sizes = np.diff(
        np.frombuffer(widened.buffers()[1], np.int64)[widened.offset :][: len(widened) + 1]
    )
    batch_ids = np.cumsum(value_sizes[rows]) // CHUNK_BYTES
    batches = np.split(rows, 1 + np.flatnonzero(np.diff(batch_ids)))
    return pa.chunked_array(
        [widened.take(batch).cast(column.type) for batch in batches], column.type
    )


def concat_rows(blocks: list[Any]) -> Any:
    """Concatenate matrices or frames vertically."""
    if sparse.issparse(blocks[0]):
        return sparse.vstack(blocks, "csr")
    if isinstance(blocks[0], np.ndarray):
        return np.vstack(blocks)
    return blocks[0] if len(blocks) == 1 else nw.concat(map(nw.from_native, blocks)).to_native()


def build_index_labels(index: Any, rows: np.ndarray, n_generated: int) -> Any:
    """Return the pandas index labels of `rows`, followed by `n_generated` unused labels."""
    return (
        index.take(rows).append(_make_unused_labels(index, n_generated))
        if n_generated
        else index.take(rows)
    )


def _make_unused_labels(index: Any, count: int) -> Any:
    pandas = dependencies.get_pandas()
    if index.dtype.kind in "iuf" and abs(index.max()) < 2**52:
        start = int(index.max()) + 1
        return pandas.Index(np.arange(start, start + count), name=index.name)
    prefix = "generated-"
    while index.get_level_values(0).astype(str).str.startswith(prefix).any():
        prefix += "-"
    labels = [f"{prefix}{number}" for number in range(count)]
    if index.nlevels > 1:
        return pandas.MultiIndex.from_arrays([labels] * index.nlevels, names=index.names)
    return pandas.Index(labels, name=index.name)
