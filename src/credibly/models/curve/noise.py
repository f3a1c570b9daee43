"""The noise variance function."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, ndtri, polygamma, softmax

from credibly._core import Floats
from credibly.models.curve.data import CurveData
from credibly.spaces.bases.basis import CosineBasis

MAX_BLOCK_COUNT = 256
MIN_HETEROSCEDASTIC_LOG_ODDS = 2.0  # Below this log Bayes factor, the variance is constant.


class VarianceFunction(NamedTuple):
    """The log noise sd, up to a constant, as a piecewise linear function of the sort key."""

    knots: Floats
    log_sds: Floats
    dof: float = math.inf  # The precision of the estimate, as degrees of freedom of a variance.

    def evaluate_sds(self, sort_keys: Floats) -> Floats:
        """Return the relative sd at each of `sort_keys`, or shape `(1,)` if it is constant."""
        if len(self.log_sds) == 1:
            return np.exp(self.log_sds)
        return np.exp(np.interp(sort_keys, self.knots, self.log_sds))


CONSTANT_VARIANCE = VarianceFunction(np.zeros(1), np.zeros(1))


def fit_variance_function(
    data: CurveData,
    squares: Floats,
    correlation: float,
    compute_posterior_variance: Callable[[Floats], Floats],
) -> VarianceFunction:
    """Smooth the log means of blocks of `squares`, by a series prior on the block ranks.

    They are the squares of `row_count` residuals, whose lag-1 autocorrelation is `correlation`.
    `compute_posterior_variance` maps coordinates to the posterior variance of f.
    """
    row_count = len(squares)
    if (block_count := min(row_count // 4, MAX_BLOCK_COUNT)) < 6:
        return CONSTANT_VARIANCE
    edges = np.arange(block_count + 1) * row_count // block_count
    starts, sizes = edges[:-1], np.diff(edges)
    knots = np.add.reduceat(data.sort_keys, starts) / sizes
    centers = knots if data.coordinates.ndim == 1 else data.coordinates[starts + sizes // 2]
    # A run of equal counts or rounded values does not imply zero noise, so add resolution² / 2.
    resolution = np.diff(np.unique(data.y[:: row_count // 2000 + 1])).min(initial=np.ptp(data.y))
    # Replicates are averaged because their order is arbitrary.
    block_ss = np.add.reduceat(data.average_replicates(squares), starts) + resolution**2 / 2
    # The posterior variance of f restores the variance that the fit removed from the residuals.
    log_variances = np.log(block_ss / sizes + compute_posterior_variance(centers))
    log_variances -= digamma(sizes / 2) - np.log(sizes / 2)

    basis = CosineBasis(block_count).evaluate((np.arange(block_count) + 0.5) / block_count)[:, 1:]
    coefficients = log_variances @ basis / block_count
    # The first value is exact for normal noise. The second is empirical, for heavier tails.
    error_variance = max(
        float(polygamma(1, row_count / block_count / 2)) / block_count,
        float(np.median(coefficients[block_count // 2 :] ** 2) / ndtri(0.75) ** 2),
    )
    error_variance *= 1 + 2 * correlation**2 / (1 - correlation**2) / (row_count / block_count)
    decays = np.arange(1.0, block_count) ** -np.array([2, 3, 4])[:, None]
    prior_variances = np.geomspace(error_variance / 4, 30, 16)[:, None, None] * decays
    # One row for each pair of a prior scale and a decay rate.
    shrinkage = (prior_variances / (prior_variances + error_variance)).reshape(-1, block_count - 1)
    log_odds = (np.log1p(-shrinkage) + shrinkage * coefficients**2 / error_variance).sum(axis=1) / 2
    if np.logaddexp.reduce(log_odds) - math.log(len(log_odds)) < MIN_HETEROSCEDASTIC_LOG_ODDS:
        return CONSTANT_VARIANCE
    mean_shrinkage = softmax(log_odds) @ shrinkage
    return VarianceFunction(
        knots,
        log_sds=basis @ (mean_shrinkage * coefficients) / 2,
        dof=2 / (error_variance * (1 + mean_shrinkage.sum())),
    )
