"""A Hugging Face `datasets.Dataset` as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._data.frames import FrameTable
from downsift._data.rows import is_hugging_face, to_column_dataset
from downsift._data.synthetic import SyntheticRows
from downsift._data.table import Table
from downsift._errors import InputError


class DatasetTable(Table):
    """Columns are read on demand, since a dataset may be mapped from disk."""

    def __init__(self, native: Any) -> None:
        super().__init__(native, *native.shape)
        self.names: list[str] = list(native.column_names)
        row_format = native.format
        if not row_format[
            "output_all_columns"
        ]:  # the columns that the format hides are no features
            self.index_columns = [
                column
                for column, name in enumerate(self.names)
                if name not in row_format["columns"]
            ]

    def read_column(self, column: int) -> pa.ChunkedArray:
        name = self.names[column]
        if self.native.format["type"] == "custom":
            raise InputError(
                f"Column {name!r} belongs to a dataset with a transform, which may change its "
                "values. Apply the transform with map, or remove it with with_format(None)."
            )
        values = self.native.with_format("arrow", columns=[name])[:].column(0)
        if is_hugging_face(self.native.features[name], "ClassLabel"):
            # Its integers are categories, and -1 marks a row with no label.
            return pc.if_else(pc.less(values, 0), None, values).dictionary_encode()
        return values

    def select(self, columns: Sequence[int]) -> Any:
        return self.native.select_columns([self.names[column] for column in columns])

    def extend(self, kept: np.ndarray, synthetic: SyntheticRows, columns: Sequence[int]) -> Any:
        native = self.native
        table = FrameTable(native.with_format("arrow")[:]).extend(kept, synthetic, columns)
        dataset = type(native)(table, info=native.info, split=native.split)
        row_format = native.format
        dataset.set_format(
            row_format["type"],
            row_format["columns"],
            row_format["output_all_columns"],
            **row_format["format_kwargs"],
        )
        return dataset


class DatasetColumnTable(DatasetTable):
    """One column, such as `dataset["embedding"]`."""

    def __init__(self, column: Any) -> None:
        super().__init__(to_column_dataset(column))

    def take(self, rows: np.ndarray) -> Any:
        return super().take(rows)[self.names[0]]

    def extend(self, kept: np.ndarray, synthetic: SyntheticRows, columns: Sequence[int]) -> Any:
        return super().extend(kept, synthetic, columns)[self.names[0]]
