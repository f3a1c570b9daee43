"""Sample quantiles as `np.quantile` defines them, by sorting, which is faster than partitioning."""

from collections.abc import Sequence

import numpy as np

from credibly._core import Floats


def compute_quantiles(draws: Floats, q: Sequence[float]) -> Floats:
    """Return the quantiles `q` of each column of `draws`, with shape (len(q), column_count)."""
    quantiles = np.empty((len(q), draws.shape[1]))
    batch_size = 2**16 // len(draws) + 1
    for start in range(0, draws.shape[1], batch_size):
        rows = draws[:, start : start + batch_size].T.copy()
        rows.sort()
        quantiles[:, start : start + batch_size] = compute_sorted_quantiles(rows, q)
    return quantiles


def compute_sorted_quantiles(rows: Floats, q: Sequence[float]) -> Floats:
    """Return the quantiles `q` of each sorted row, with shape (len(q), row_count)."""
    positions = np.array(q) * (rows.shape[1] - 1)
    lower = np.minimum(positions.astype(np.intp), rows.shape[1] - 2)
    return np.asarray(
        rows[:, lower] + (positions - lower) * (rows[:, lower + 1] - rows[:, lower])
    ).T
