"""Vector columns, in which each value is a list of numbers, such as an embedding."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def get_vector_widths(column: pa.ChunkedArray) -> set[int]:
    """Return the distinct lengths of the non-null lists."""
    return set(pc.list_value_length(column).drop_null().unique().to_pylist())


def flatten_vectors(column: pa.ChunkedArray) -> tuple[pa.Array, int]:
    """Return the elements in row-major order, and the list length. A null list yields nulls."""
    (width,) = get_vector_widths(column) or {0}
    cells = pc.list_flatten(column)
    cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if column.null_count:
        present = np.repeat(column.is_valid().to_numpy(), width)
        cells = cells.take(pa.array(np.cumsum(present) - 1, mask=~present))
    return cells, width


def unflatten_vectors(cells: pa.Array, missing: np.ndarray, dtype: pa.DataType) -> pa.Array:
    """Rebuild a list array of `dtype` from the output of `flatten_vectors`."""
    width = len(cells) // len(missing)
    return pa.FixedSizeListArray.from_arrays(cells, width, mask=pa.array(missing)).cast(dtype)
