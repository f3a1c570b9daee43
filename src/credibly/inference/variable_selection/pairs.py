"""A search for nearly collinear pairs of columns whose difference explains the response."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from credibly._core import Floats, Indices
from credibly._core.jit import jit_compile
from credibly.inference.variable_selection.model import GramOperator

# With more pairs than half of this, a column is compared only with those nearest in index.
MAX_CORRELATION_COUNT = 10**10
BLOCK_SIZE = 256


def find_pairs(
    gram: GramOperator, residual_xty: Floats, max_count: int, on_progress: Callable[[], None]
) -> list[set[int]]:
    """Return up to `max_count` pairs, by decreasing sum of squares that their difference explains.

    `residual_xty` is the inner product of each column with the residual.
    """
    column_count = len(residual_xty)
    scores = (residual_xty / np.sqrt(gram.diagonal)).astype(np.float32)
    gains, partners = np.zeros(column_count, np.float32), np.arange(column_count)
    for row_start in range(0, column_count, BLOCK_SIZE):
        stop = min(row_start + BLOCK_SIZE + MAX_CORRELATION_COUNT // column_count, column_count)
        for column_start in range(row_start, stop, 8 * BLOCK_SIZE):
            correlations = gram.estimate_correlations(
                slice(row_start, row_start + BLOCK_SIZE),
                slice(column_start, column_start + 8 * BLOCK_SIZE),
            )
            _update_partners(correlations, row_start, column_start, scores, gains, partners)
        on_progress()
    return [
        {int(j), int(partners[j])}
        for j in np.argsort(-gains)[: min(max_count, np.count_nonzero(gains))]
    ]


@jit_compile
def _update_partners(
    correlations: NDArray[np.float32],
    row_start: int,
    column_start: int,
    scores: NDArray[np.float32],
    gains: NDArray[np.float32],
    partners: Indices,
) -> None:
    """Record for each column i the column j > i whose difference from it has the largest gain."""
    for i, row in enumerate(correlations, row_start):
        for j, correlation in enumerate(row, column_start):
            if abs(correlation) > 0.6 and j > i:
                difference = scores[i] - scores[j] if correlation > 0 else scores[i] + scores[j]
                gain = difference**2 / (1.000001 - min(abs(correlation), 1))
                if gain > gains[i]:
                    gains[i], partners[i] = gain, j
