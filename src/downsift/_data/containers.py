"""Converting a table to one matrix for a user's function, and the result back to its container."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from downsift._data.columns import to_arrow
from downsift._data.frames import to_frame_like
from downsift._data.inputs import as_table
from downsift._data.rows import is_hugging_face, is_pandas

MAX_EXACT_INTEGER = 2**53


def _is_exact_as_float(values: pa.ChunkedArray) -> bool:
    if pa.types.is_integer(values.type):
        extremes = pc.min_max(values).as_py().values()
        return all(abs(extreme or 0) <= MAX_EXACT_INTEGER for extreme in extremes)
    return pa.types.is_floating(values.type) or (
        values.type == pa.bool_() and not values.null_count
    )


def to_single_matrix(X: Any) -> Any:
    """Return `X` as an array or a sparse matrix. A frame of more than numbers holds objects."""
    if sparse.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    table = as_table(X)
    if table.names is None:
        values = np.asarray(X)
        return np.array(X, object) if isinstance(X, list) and values.dtype.kind == "U" else values
    columns = [table.column(column) for column in range(table.n_columns)]
    if all(map(_is_exact_as_float, columns)):
        return np.column_stack([values.to_numpy(zero_copy_only=False) for values in columns])
    if is_pandas(X):
        return X.to_numpy(object)
    return np.column_stack([np.fromiter(values.to_pylist(), object) for values in columns])


def _restore_series(original: Any, values: np.ndarray) -> Any:
    series = type(original)(values, name=original.name)
    try:
        converted = series.astype(original.dtype)
    except ValueError, TypeError:
        return series
    is_lossless = converted.astype(series.dtype).equals(series)
    return converted if is_lossless else series.infer_objects()


def _restore_arrow_column(dtype: pa.DataType, values: np.ndarray) -> pa.ChunkedArray:
    column = to_arrow(values)
    try:
        converted = column.cast(dtype)
        # Arrow casts any nonzero number to True without an error.
        is_lossy = dtype == pa.bool_() and not converted.cast(column.type).equals(column)
    except pa.ArrowException:
        return column
    return column if is_lossy else converted


def _build_like(original: Any, table: pa.Table) -> Any:
    if is_hugging_face(original, "Dataset"):
        has_same_types = table.schema.types == original.features.arrow_schema.types
        return type(original)(table, info=original.info if has_same_types else None)
    return to_frame_like(table, original)


def restore_container(original: Any, values: Any) -> Any:
    """Convert `values` to the container type of `original`, restoring dtypes where lossless."""
    if isinstance(original, list):
        return np.asarray(values).tolist()
    if not isinstance(values, np.ndarray) or not hasattr(original, "shape"):
        return values
    if is_pandas(original) and original.ndim == 1:
        return _restore_series(original, values)
    if len(original.shape) != 2 or (table := as_table(original)).names is None:
        return values
    columns = values.reshape(len(values), table.n_columns).T
    if is_pandas(original):
        series = (
            _restore_series(original.iloc[:, index], column) for index, column in enumerate(columns)
        )
        return type(original)(dict(enumerate(series))).set_axis(original.columns, axis=1)
    if is_hugging_face(original, "Dataset"):
        dtypes = original.features.arrow_schema.types
    else:
        dtypes = [table.column(index).type for index in range(table.n_columns)]
    arrays = list(map(_restore_arrow_column, dtypes, columns, strict=True))
    return _build_like(original, pa.table(arrays, names=table.names))
