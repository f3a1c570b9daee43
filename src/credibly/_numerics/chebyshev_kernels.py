"""The compiled loops of `PiecewiseChebyshev`. A point's local coordinate runs from −1 to 1."""

import numpy as np

from credibly._core import Floats, Indices, Mask
from credibly._core.jit import jit_compile

NODE_COUNT = 12  # A constant, so that the loops over it unroll.


@jit_compile
def _to_local_coordinate(coordinate: float) -> float:
    return 2.0 * (coordinate - float(np.floor(coordinate))) - 1.0


@jit_compile
def add_moments(points: Floats, cell_indices: Indices, counts: Floats, moments: Floats) -> None:
    """Add each point's count times its position to the power j to `moments[its cell, j]`."""
    for i in range(len(points)):
        cell, position, term = cell_indices[i], _to_local_coordinate(points[i]), counts[i]
        if cell >= 0:
            for j in range(NODE_COUNT):
                moments[cell, j] += term
                term *= position


@jit_compile
def evaluate_polynomials(
    points: Floats, cell_indices: Indices, converged: Mask, powers: Floats, out: Floats
) -> None:
    """Evaluate `powers[cell, output, power of axis 1, power of axis 0]` in the converged cells."""
    for i in range(points.shape[1]):
        cell = cell_indices[i]
        if cell < 0 or not converged[cell]:
            continue
        first, second = _to_local_coordinate(points[0, i]), _to_local_coordinate(points[-1, i])
        for output in range(powers.shape[1]):
            total = 0.0
            for k in range(powers.shape[2] - 1, -1, -1):
                row = powers[cell, output, np.uintp(k)]
                even, odd, square = row[NODE_COUNT - 2], row[NODE_COUNT - 1], first * first
                for j in range(NODE_COUNT - 4, -1, -2):
                    even, odd = even * square + row[j], odd * square + row[j + 1]
                total = total * second + (even + odd * first)
            out[output, i] = total
