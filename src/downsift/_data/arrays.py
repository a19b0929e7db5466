"""Tables backed by NumPy arrays, lists of rows and SciPy sparse matrices."""

import functools
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from downsift._data.columns import Kind, to_arrow
from downsift._data.synthetic import SyntheticRows
from downsift._data.synthetic_columns import generate_columns, to_object_array
from downsift._data.table import Table, get_float_dtype
from downsift._errors import InputError


def to_float_array(values: np.ndarray) -> np.ndarray:
    """Return `values` as a C-contiguous float array, copying only if necessary."""
    dtype = get_float_dtype(values.dtype)
    if values.flags.c_contiguous:
        return values.astype(dtype, copy=False)
    out: np.ndarray = np.empty(values.shape, dtype)
    block_size = max(16, 16384 // max(1, values.shape[1]))  # transpose in cache-sized blocks
    for start in range(0, len(values), block_size):
        out[start : start + block_size] = values[start : start + block_size]
    return out


class ArrayTable(Table):
    def __init__(self, native: Any) -> None:
        shape: Any = getattr(native, "shape", None) or (len(native),)
        super().__init__(native, shape[0], shape[1] if len(shape) > 1 else 1)

    @functools.cached_property
    def values(self) -> np.ndarray:
        values = self.read_values()
        if values.ndim != 2:
            raise InputError(
                f"X must be 2-D to compute distances; got {values.ndim} dimension(s). Pass rows "
                "of equal length, or reshape with X.reshape(len(X), -1)."
            )
        if values.dtype.kind == "c":
            raise InputError(
                f"Complex data not supported: X has dtype {values.dtype}. Pass the real and "
                "imaginary parts as separate columns."
            )
        return values

    def read_values(self) -> np.ndarray:
        if np.ma.is_masked(self.native):
            return np.asarray(self.native.astype(np.float64).filled(np.nan))
        return np.asarray(self.native)

    def read_column(self, column: int) -> pa.ChunkedArray:
        return to_arrow(self.values[:, column])

    def get_kinds(self, columns: Sequence[int]) -> list[Kind]:
        if self.values.dtype.kind in "iuf":
            return ["number"] * len(columns)
        return (
            ["boolean"] * len(columns) if self.values.dtype == bool else super().get_kinds(columns)
        )

    def read_numbers(self, columns: Sequence[int]) -> np.ndarray:
        if self.values.dtype.kind not in "biuf":
            return super().read_numbers(columns)
        is_all_columns = len(columns) == self.n_columns
        return to_float_array(self.values if is_all_columns else self.values.take(columns, axis=1))

    def select(self, columns: Sequence[int]) -> Any:
        return self.values[:, list(columns)]

    def extend(self, kept: np.ndarray, synthetic: SyntheticRows, columns: Sequence[int]) -> Any:
        values = self.values
        if len(columns) == self.n_columns and values.dtype.kind == "f":
            out = np.empty((len(kept) + len(synthetic.parents), self.n_columns), values.dtype)
            # The default, mode="raise", would buffer the output.
            values.take(kept, axis=0, out=out[: len(kept)], mode="clip")
            synthetic.write_floats(values, out[len(kept) :])
            return out
        out = values[np.concatenate([kept, synthetic.parents])]
        generated = out[len(kept) :]
        for column, donors in synthetic.donors.items():
            generated[:, column] = values[donors, column]
        if values.dtype.kind in "iuf":
            generated[:, columns] = synthetic.generate_dense(values.take(columns, axis=1))
            return out
        for column, new_values in generate_columns(self, synthetic, columns):
            is_object = values.dtype == object
            generated[:, column] = (
                to_object_array(new_values, values[:, column]) if is_object else new_values
            )
        return out


class ListTable(ArrayTable):
    def __init__(self, native: Sequence[Any]) -> None:
        first_row = native[0] if len(native) else None
        is_sized = isinstance(first_row, Sized) and not isinstance(first_row, str)
        Table.__init__(self, native, len(native), len(first_row) if is_sized else 1)  # type: ignore[arg-type]

    def read_values(self) -> np.ndarray:
        # NumPy would coerce numbers mixed with strings to strings, and booleans mixed with numbers
        # to numbers.
        first_row = np.array(self.native[0], object).ravel()
        if all(
            isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
            for cell in first_row
        ):
            try:
                if (values := np.array(self.native)).dtype.kind in "iufc":
                    return values
            except ValueError:  # ragged rows; `values` reports that X is not 2-D
                pass
        return np.array(self.native, object)

    def read_column(self, column: int) -> pa.ChunkedArray:
        # Read from the original rows, because NumPy coerces integers mixed with floats to floats.
        return to_arrow([self.native[row][column] for row in range(len(self.values))])

    def extend(self, kept: np.ndarray, synthetic: SyntheticRows, columns: Sequence[int]) -> Any:
        generated = [list(self.native[row]) for row in synthetic.parents]
        for column, new_values in generate_columns(self, synthetic, columns):
            values = to_object_array(new_values, (row[column] for row in self.native))
            for row, value in zip(generated, values, strict=True):
                row[column] = row[column] if value is None else value
        for column, donors in synthetic.donors.items():
            for row, donor in zip(generated, donors.tolist(), strict=True):
                row[column] = self.native[donor][column]
        rows = [*self.take(kept), *generated]
        return tuple(rows) if isinstance(self.native, tuple) else rows


class SparseTable(Table):
    def __init__(self, native: Any) -> None:
        if native.ndim != 2 or native.dtype.kind == "c":
            raise InputError(
                f"A sparse X must be 2-D and real-valued; got shape {native.shape} and "
                f"dtype {native.dtype}."
            )
        super().__init__(native, *native.shape)

    @functools.cached_property
    def matrix(self) -> sparse.csr_array:
        """The matrix in canonical CSR format. It may share memory with the input."""
        matrix = sparse.csr_array(self.native)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    def read_column(self, column: int) -> pa.ChunkedArray:
        return to_arrow(self.matrix[:, [column]].toarray().ravel())

    def get_kinds(self, columns: Sequence[int]) -> list[Kind]:
        return ["boolean" if self.native.dtype == bool else "number"] * len(columns)

    def select(self, columns: Sequence[int]) -> Any:
        is_all_columns = columns == range(self.n_columns)
        return self.matrix if is_all_columns else self.matrix[:, list(columns)]

    def read_stored_numbers(self, features: Sequence[Any]) -> np.ndarray:
        return self.select(features).data

    def extend(self, kept: np.ndarray, synthetic: SyntheticRows, columns: Sequence[int]) -> Any:
        matrix = self.matrix
        is_all_columns = len(columns) == self.n_columns
        generated = (
            synthetic.generate_sparse(matrix) if is_all_columns else matrix[synthetic.parents]
        )
        if not is_all_columns and (len(columns) or synthetic.donors):
            donor_columns = [matrix[:, [column]][rows] for column, rows in synthetic.donors.items()]
            new_values = sparse.hstack(
                [synthetic.generate_sparse(matrix[:, columns]), *donor_columns], "coo"
            )
            columns = [*columns, *synthetic.donors]
            generated.data[np.isin(generated.indices, columns)] = 0
            indices = new_values.row, np.asarray(columns)[new_values.col]
            generated = generated + sparse.csr_array((new_values.data, indices), generated.shape)
        return type(self.native)(
            sparse.vstack([matrix[kept], generated.astype(matrix.dtype)], "csr")
        )
