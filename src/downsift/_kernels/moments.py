"""Column reductions over a C-ordered matrix, which are slow in NumPy when rows are short.

`values` is (n_rows, n_columns). Every other array is (n_columns,) float64.
"""

import numpy as np

from downsift._kernels.jit import kernel


@kernel
def update_column_ranges(
    values: np.ndarray, count: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    """Count the values that are not NaN, and update the minima `low` and the maxima `high`."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = np.float64(values[row, column])
            count[column] += value == value
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]


@kernel
def update_column_sums(
    values: np.ndarray, origin: np.ndarray, unit: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> None:
    """Accumulate `(value - origin) / unit` in `sums` and its square in `squares`, skipping NaN."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = (values[row, column] - origin[column]) / unit[column]
            value = value if value == value else 0.0
            sums[column] += value
            squares[column] += value * value
