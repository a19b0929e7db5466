"""The second pass: writing the selected rows in batches, in any format."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from downsift._data.rows import take_rows
from downsift._io.reader import ColumnOverrides, Reader

GENERATED_BATCH_CELLS = 1 << 20  # cells of generated rows per batch


class Writer(ABC):
    """Writes batches in the reader's representation. `extra_columns` are appended to the rows."""

    @abstractmethod
    def write(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> None: ...


def copy_rows(
    reader: Reader,
    selections: Sequence[tuple[Writer, np.ndarray, Sequence[pa.Array]]],
    parents: np.ndarray,
    generated: ColumnOverrides,
    donors: dict[int, np.ndarray],
) -> None:
    """Write the selected rows to each writer, then the generated rows to the first writer.

    Each selection holds a writer, its ascending row indices and its extra columns.
    A generated row is a copy of its row in `parents`, except for the columns in `generated`, and
    the columns in `donors`, whose cells are copied from the donor rows.
    """
    distinct, indices = np.unique([parents, *donors.values()], return_inverse=True)
    indices = indices.reshape(1 + len(donors), len(parents))
    start = 0
    parent_rows = []
    for batch in reader.iterate_labeled_batches():
        row_range = [start, start + len(batch)]
        for writer, rows, extra_columns in selections:
            span = slice(*np.searchsorted(rows, row_range))
            writer.write(
                take_rows(batch, rows[span] - start),
                {},
                [values[span] for values in extra_columns],
            )
        parent_rows.append(
            take_rows(batch, distinct[slice(*np.searchsorted(distinct, row_range))] - start)
        )
        start += len(batch)
    batch_size = GENERATED_BATCH_CELLS // reader.cells_per_row + 1
    sources = pa.concat_tables(parent_rows)
    for start in range(0, len(parents), batch_size):
        batch, *donor_batches = (
            take_rows(sources, row_indices[start : start + batch_size]) for row_indices in indices
        )
        overrides = {
            column: values[start : start + batch_size] for column, values in generated.items()
        }
        selections[0][0].write(batch, overrides | dict(zip(donors, donor_batches, strict=True)), [])
