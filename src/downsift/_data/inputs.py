"""Selection of the `Table` subclass for an input container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from narwhals import dependencies
from scipy import sparse

from downsift._data.arrays import ArrayTable, ListTable, SparseTable
from downsift._data.frames import FrameTable, PandasTable
from downsift._data.hugging_face import DatasetColumnTable, DatasetTable
from downsift._data.rows import is_hugging_face
from downsift._data.table import Table
from downsift._errors import InputTypeError

LAZY_SAMPLERS_MESSAGE = (
    "HashUnderSampler.resample_frame runs on Spark, DuckDB, polars and Dask, and "
    "CaseControlSampler.resample_frame on Spark."
)


def as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if sparse.issparse(X):
        return SparseTable(X)
    if isinstance(X, list | tuple):
        return ListTable(X)
    if dependencies.is_pandas_dataframe(X):
        return PandasTable(X)
    if is_hugging_face(X, "Dataset"):
        return DatasetTable(X)
    if is_hugging_face(X, "Column"):
        return DatasetColumnTable(X)
    if is_hugging_face(X, "DatasetDict", "IterableDataset", "IterableDatasetDict"):
        raise InputTypeError(
            "X must be one split that is not streamed, such as dataset['train']; got a "
            f"{type(X).__name__}."
        )
    if isinstance(X, pa.RecordBatch) or dependencies.is_into_dataframe(X):
        return FrameTable(X)
    if type(X).__module__.startswith("pyspark"):
        raise InputTypeError(
            f"X is a Spark DataFrame. {LAZY_SAMPLERS_MESSAGE} For other methods, pass X.toArrow() "
            "if it fits in memory."
        )
    if hasattr(X, "collect") or dependencies.is_duckdb_relation(X):
        raise InputTypeError(
            f"X is a lazy frame. {LAZY_SAMPLERS_MESSAGE} For other methods, load it into memory "
            "first, as with .collect()."
        )
    if isinstance(X, pa.Array | pa.ChunkedArray) or dependencies.is_into_series(X):
        return ArrayTable(X)
    if hasattr(X, "__array__") and np.asanyarray(X).ndim > 0:
        return ArrayTable(np.asanyarray(X))
    raise InputTypeError(
        f"X is a {type(X).__name__}. "
        "Pass an array, a list of rows, a sparse matrix or a data frame."
    )


def select_columns(X: Any, columns: list[int]) -> Any:
    """Select columns by index. Repeated columns of a frame are renamed, since names must differ."""
    table = as_table(X)
    if table.names is None or len(set(columns)) == len(columns):
        return table.select(columns)
    aliases = [f"{table.get_name(column)}_{index}" for index, column in enumerate(columns)]
    expressions = [
        nw.nth(column).alias(alias) for column, alias in zip(columns, aliases, strict=True)
    ]
    return nw.from_native(X).select(expressions).to_native()
