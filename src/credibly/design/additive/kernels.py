"""Compiled loops over the rows of sparse matrices. Unsigned indices skip wraparound checks."""

import numpy as np
from numpy.typing import NDArray

from credibly._core import Floats
from credibly._core.jit import jit_compile

type Columns = NDArray[np.uint32]
type CompressedRows = tuple[Columns, Columns, Floats]  # `indptr`, `indices` and `data`.


@jit_compile
def accumulate_cross_products(
    left: CompressedRows, right: CompressedRows, weights: Floats, table: Floats
) -> None:
    """Add leftᵀ diag(weights) right to `table`."""
    left_starts, left_columns, left_values = left
    right_starts, right_columns, right_values = right
    one = np.uint32(1)
    for row in range(len(weights)):
        first, stop = right_starts[row], right_starts[row + 1]
        if stop - first == 2:  # Linear interpolation, which is three times as fast unrolled.
            lower, upper = right_columns[first], right_columns[first + one]
            low, high = weights[row] * right_values[first], weights[row] * right_values[first + one]
            for i in range(left_starts[row], left_starts[row + 1]):
                table[left_columns[i], lower] += left_values[i] * low
                table[left_columns[i], upper] += left_values[i] * high
            continue
        for i in range(left_starts[row], left_starts[row + 1]):
            value, column = weights[row] * left_values[i], left_columns[i]
            for j in range(first, stop):
                table[column, right_columns[j]] += value * right_values[j]


@jit_compile
def fill_interpolation_weights(
    positions: Floats, cell_counts: NDArray[np.intp], columns: NDArray[np.int32], values: Floats
) -> None:
    """Write the nodes and the weights of multilinear interpolation at each row of `positions`."""
    for row in range(len(positions)):
        columns[row, 0], values[row, 0], count = 0, 1.0, 1
        for axis, cell_count in enumerate(cell_counts):
            cell = min(int(cell_count * positions[row, axis]), cell_count - 1)
            fraction = cell_count * positions[row, axis] - cell
            for corner in range(count):
                node, value = columns[row, corner] * (cell_count + 1) + cell, values[row, corner]
                columns[row, corner], values[row, corner] = node, value * (1 - fraction)
                columns[row, count + corner], values[row, count + corner] = (
                    node + 1,
                    value * fraction,
                )
            count *= 2
