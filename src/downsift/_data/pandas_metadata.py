"""The pandas metadata stored in an Arrow schema."""

import json
from typing import Any

import pyarrow as pa


def _set_pandas_metadata(schema: pa.Schema, metadata: Any) -> pa.Schema:
    return schema.with_metadata({**schema.metadata, b"pandas": json.dumps(metadata)})


def get_index_columns(schema: pa.Schema) -> list[Any]:
    """Return the names of the index columns. A RangeIndex is described by a dict instead."""
    return (schema.pandas_metadata or {}).get("index_columns", [])


def add_index_column(schema: pa.Schema, name: str) -> pa.Schema:
    """Return `schema` with an int64 column `name` that materializes a RangeIndex."""
    metadata = schema.pandas_metadata
    metadata["index_columns"] = [name]
    type_fields = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    metadata["columns"].append({"name": name, "field_name": name, **type_fields})
    return _set_pandas_metadata(schema.append(pa.field(name, pa.int64())), metadata)
