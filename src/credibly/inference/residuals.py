"""The shape of a regression's noise, from its standardized residuals."""

import math

import numpy as np

from credibly._core import Floats, Indices

MIN_TAIL_SCORE = 3.0  # A residual of more sds than this adds its own influence to a band.
MAX_TAIL_ROW_COUNT = 500  # Among more, no single one is influential.
QUANTILE_COUNT = 2000
MAX_OUTLIER_FRACTION = 0.1
MIN_OUTLIER_GAP = 2.0  # The ratio of the least outlier to the next residual.
OUTLIER_FLOOR = 0.1  # As a fraction of the variance that gross outliers contribute.
NORMALITY_THRESHOLD = 13.8  # Of Jarque and Bera's (1980) statistic: its 99.9% point.


def find_largest(magnitudes: Floats, threshold: float, max_count: int) -> Indices:
    """Return the rows above `threshold` in decreasing order, up to `max_count` of them."""
    rows = np.flatnonzero(magnitudes > threshold)
    return rows[np.argsort(-magnitudes[rows], kind="stable")][:max_count]


def find_tail_rows(residuals: Floats) -> Indices:
    """Return the rows whose residuals are too large for a normal approximation of their sum."""
    rms = math.sqrt(residuals @ residuals / len(residuals))
    largest = find_largest(np.abs(residuals), MIN_TAIL_SCORE * rms, MAX_TAIL_ROW_COUNT)
    return np.concatenate([largest, np.setdiff1d(find_outliers(residuals), largest)])


def find_outliers(residuals: Floats) -> Indices:
    """Return the rows beyond max(5, log n) sds of the others, and twice as far as any of those.

    The gap distinguishes gross errors from the tail of a skewed distribution.
    """
    squares, row_count = residuals**2, len(residuals)
    if row_count < 10:
        return np.arange(0)
    threshold = MIN_TAIL_SCORE**2 * np.minimum(squares, squares.mean()).mean()
    rows = find_largest(squares, threshold, int(MAX_OUTLIER_FRACTION * row_count) + 1)
    others = np.delete(squares, rows)
    largest = np.append(squares[rows], others.max(initial=0))
    sums = others.sum() + np.append(np.cumsum(squares[rows][:0:-1])[::-1], 0)[: len(rows)]
    variances = sums / (row_count - 1 - np.arange(len(rows)))
    is_separated = (largest[:-1] > max(5.0, math.log(row_count)) ** 2 * variances) & (
        largest[:-1] > MIN_OUTLIER_GAP**2 * largest[1:]
    )
    counts = np.flatnonzero(is_separated[: int(MAX_OUTLIER_FRACTION * row_count)]) + 1
    return np.sort(rows[: counts.max(initial=0)])


def winsorize_squares(residuals: Floats) -> Floats:
    """Return the squares of `residuals`, bounded at 9 times the mean of the result.

    A variance function is fitted to these. Otherwise a large value of a skewed response would lower
    its own weight, which biases the mean. A gross outlier distorts the fit and so the residuals
    near it, which a floor hides.
    """
    bounded = squares = residuals**2
    for _ in range(3):
        bounded = np.minimum(squares, MIN_TAIL_SCORE**2 * bounded.mean())
    floor = OUTLIER_FLOOR * squares[find_outliers(residuals)].sum() / len(squares)
    return np.asarray(bounded + floor)


def find_lower_limit(y: Floats, shape: Floats | None) -> float:
    """Return 0 if `y` is never negative and its noise, of that `shape`, is not normal."""
    return 0.0 if shape is not None and y.min() >= -1e-12 * y.max() else -math.inf


def is_normal(residuals: Floats) -> bool:
    """Return whether the skewness and the kurtosis are consistent with a normal distribution."""
    deviations = residuals - residuals.mean()
    squares = deviations**2
    if not (variance := squares.mean()):
        return True
    squares /= variance
    skewness = squares @ deviations / len(squares) / math.sqrt(variance)
    kurtosis = squares @ squares / len(squares)
    return bool(len(squares) * (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24) < NORMALITY_THRESHOLD)


def tabulate_noise(residuals: Floats) -> Floats | None:
    """Return sorted, equally probable values of mean 0 and variance 1; `None` for normal noise."""
    if is_normal(residuals):
        return None
    deviations = (residuals - residuals.mean()) / residuals.std()
    deviations.sort()
    if len(deviations) <= QUANTILE_COUNT:
        return deviations
    # Means of runs of sorted values keep the contribution of the extremes to the mean.
    edges = np.arange(QUANTILE_COUNT + 1) * len(deviations) // QUANTILE_COUNT
    return np.asarray(np.add.reduceat(deviations, edges[:-1]) / np.diff(edges))
