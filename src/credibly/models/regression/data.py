"""Validation of the summary statistics of a sparse regression."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import (
    InputError,
    check_aligned,
    check_count,
    check_number,
    get_index,
    to_vector,
)
from credibly._core.matrices import to_dense, to_matrix
from credibly.design.encoding import DesignEncoder
from credibly.models.regression.gram import ROUNDING_TOLERANCE, PrecomputedStatistics

CONSISTENCY_TOLERANCE = 1e-5  # Statistics are often stored with six significant digits.


def validate_statistics(
    xtx: Any, xty: ArrayLike, yty: float, n: int, x_means: ArrayLike | None, y_mean: float | None
) -> tuple[PrecomputedStatistics, DesignEncoder]:
    """Return the statistics and their column names, or raise `InputError` if inconsistent."""
    gram, xty_values = to_dense(to_matrix(xtx, "xtx")), to_vector(xty, "xty")
    yty, n = check_number(yty, "yty"), check_count(n, "n")
    column_count = len(xty_values)
    if gram.shape != (column_count, column_count):
        raise InputError(
            f"xty has {column_count:,} values, so xtx must have shape "
            f"{(column_count, column_count)}, but its shape is {gram.shape}."
        )
    if (x_means is None) != (y_mean is None):
        raise InputError("Only one of x_means and y_mean was passed. Pass both, or neither.")
    means = np.zeros(column_count) if x_means is None else to_vector(x_means, "x_means")
    check_aligned("x_means", means if x_means is None else x_means, "xty", xty)
    if not np.isfinite(gram.sum() + xty_values.sum() + means.sum()):
        raise InputError(
            "xtx, xty and x_means must be finite. Remove the columns with NaN or infinite values."
        )
    labels = get_index(xty)
    if hasattr(xtx, "iloc"):
        check_aligned("xty", xty, "xtx", xtx.columns.to_series())
        labels = xtx.columns
    if (is_constant := np.abs(gram.diagonal()) < ROUNDING_TOLERANCE * n * means**2).any():
        gram, xty_values = gram * np.outer(~is_constant, ~is_constant), xty_values * ~is_constant
    norms = np.sqrt(np.abs(gram.diagonal()))
    for j, norm in enumerate(norms):
        is_asymmetric = np.abs(gram[j] - gram[:, j]) > CONSISTENCY_TOLERANCE * (norm * norms)
        if np.any(is_asymmetric | (np.abs(gram[j]) > (1 + CONSISTENCY_TOLERANCE) * (norm * norms))):
            raise InputError(
                "xtx must be symmetric, with correlations between −1 and 1, but its row at index "
                f"{j} violates this. Compute xtx as X.T @ X."
            )
    if gram.diagonal().min() < 0 or np.any(
        np.abs(xty_values) > (1 + CONSISTENCY_TOLERANCE) * norms * yty**0.5
    ):
        raise InputError(
            "xtx, xty and yty are inconsistent: the correlation of a column with y is outside "
            "[−1, 1]. Compute all three from the same rows, centered in the same way."
        )
    y_mean = 0.0 if y_mean is None else check_number(y_mean, "y_mean", -np.inf)
    encoder = DesignEncoder(
        list(range(column_count) if labels is None else labels), labels is not None
    )
    return PrecomputedStatistics(gram, xty_values, yty, n, means, y_mean), encoder
