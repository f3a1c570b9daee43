"""The posterior of each true variance σ², from an estimate s² ~ σ² χ²(df) / df.

The prior is a mixture of inverse gamma distributions with one shape (Lu and Stephens, 2016), fitted
to the estimates of all rows. With one component it is the prior of limma (Smyth, 2004). Each
posterior is represented by a Gaussian quadrature rule in log σ.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammainccinv, gammaincinv, polygamma, softmax, xlogy
lazy from scipy.interpolate import CubicSpline

from credibly._core import Floats, Indices, Mask
from credibly._numerics.chebyshev import assign_cells
from credibly._numerics.logarithms import log_sum_exp_columns
from credibly.inference.mixture_weights import estimate_expected_counts
from credibly.priors.scalar_posterior.noise_mixture import NoiseMixture

SHAPES = 2.0 ** np.arange(-2, 9)  # Half the prior's degrees of freedom.
MIN_LOG_LIKELIHOOD_GAIN = 2.0  # A larger shape is less smooth, so it must fit better by this much.
MAX_DF = 1e6  # More degrees of freedom are indistinguishable from a known variance.
MAX_EXACT_DF_COUNT = 16  # More distinct values are rounded down, by at most `DF_RATIO`.
DF_RATIO = 2**0.25
LOG_SCALE_STEP = 0.25  # Rows whose expected log sds differ by less share one prior.
NODE_COUNTS = ((16, 4), (8, 6), (6, 8), (3, 12), (0, 20))  # By the smallest posterior df.
MAX_BISECTION_COUNT = 5
MAX_KEY_MARGIN = 4.0  # The tables extend this far beyond the data, as interpolation requires.


class VariancePrior(NamedTuple):
    """Σₖ weightsₖ InverseGamma(shape, ratesₖ). With a shape and a rate of 0, it is 1 / σ²."""

    shape: float
    rates: Floats  # Increasing.
    weights: Floats
    log_likelihood: float = -math.inf  # Up to a constant.

    @property
    def key_offset(self) -> float:
        """A value of df s² / 2 below which the posterior hardly depends on s."""
        return float(self.rates[0] / (1 + self.shape))

    def update(self, keys: Floats, df: float) -> tuple[Floats, Floats]:
        """Return the log rates and the weights of the posteriors at `keys`, one in each column."""
        log_rates = np.log(self.rates[:, None] - self.key_offset + np.exp(2 * keys))
        log_weights = np.log(self.weights) + xlogy(self.shape, self.rates)
        return log_rates, softmax(log_weights[:, None] - (self.shape + df / 2) * log_rates, axis=0)


REFERENCE_PRIOR = VariancePrior(0.0, np.zeros(1), np.ones(1))


def estimate_variance_prior(log_variances: Floats, df: Floats) -> VariancePrior:
    """Return the smoothest prior that the estimates do not contradict."""
    # Equal estimates are not a sample. They are one pooled estimate, or the 1 of a t statistic.
    if np.ptp(log_variances) < 1e-9:
        return REFERENCE_PRIOR
    resolutions = np.sqrt(np.minimum(df, 4 * SHAPES[-1]) + 4) * 4
    unbiased = log_variances - digamma(df / 2) + np.log(df / 2)
    center = float(unbiased.mean())
    # One component of any smaller shape is wider than the data, so those shapes are skipped.
    excess = (unbiased - center) ** 2 - polygamma(1, df / 2)
    max_variance = excess.mean() + 3 * math.sqrt(np.mean(excess**2) / len(excess))
    shapes = SHAPES[max(np.count_nonzero(polygamma(1, SHAPES) > max_variance) - 1, 0) :]
    df = np.broadcast_to(df, len(log_variances))
    bins = assign_cells(np.array([(log_variances - center) * resolutions, 64 * np.log(df)]))
    counts = np.bincount(bins)
    means = [np.bincount(bins, x)[counts > 0] / counts[counts > 0] for x in (log_variances, df)]
    # The other rows cannot tell more about a variance than if they all shared it.
    max_shape = (df.sum() - df.max()) / 4
    best = REFERENCE_PRIOR
    if max_shape < SHAPES[0]:
        return best
    for shape in np.unique(np.minimum(shapes, max_shape)).tolist():
        prior = _fit_rates(shape, center, means[0], means[1], counts[counts > 0].astype(np.float64))
        if prior.log_likelihood < best.log_likelihood + MIN_LOG_LIKELIHOOD_GAIN:
            break
        best = prior
    return best


def _fit_rates(
    shape: float, center: float, log_variances: Floats, df: Floats, counts: Floats
) -> VariancePrior:
    """Return the best mixture with this `shape`."""
    # Adjacent components overlap: their distance is at most 0.6 sds of log s².
    step = min(0.6 * math.sqrt(1 / shape + 2 / df.max()), 0.7)
    offsets = np.unique(np.round((log_variances - center) / step))
    log_rates = center + digamma(shape) + step * np.unique(offsets[:, None] + [-1, 0, 1])
    # df s² / 2 over a rate has a beta prime distribution.
    log_ratios = log_variances + np.log(df / 2) - log_rates[:, None]
    log_densities = df / 2 * log_ratios - (shape + df / 2) * np.logaddexp(0, log_ratios)
    log_scales = log_densities.max(axis=0)
    densities = np.exp(np.maximum(log_densities - log_scales, -200))
    expected_counts = estimate_expected_counts(densities, counts, 0.0)
    is_active = expected_counts > 1e-3
    weights = expected_counts[is_active] / expected_counts[is_active].sum()
    score = counts @ (np.log(weights @ densities[is_active]) + log_scales - betaln(shape, df / 2))
    # A few estimates that are small by chance would get a component of their own, and then be
    # trusted. So the lowest √n / 2 expected counts move up to the next component.
    first = int(np.searchsorted(weights.cumsum(), 0.5 / math.sqrt(counts.sum())))
    weights[first] += weights[:first].sum()
    return VariancePrior(shape, np.exp(log_rates[is_active][first:]), weights[first:], float(score))


class VarianceTable:
    """The posterior of σ for one `df`, as a smooth function of a key: ½ log(offset + df s² / 2)."""

    def __init__(
        self, prior: VariancePrior, df: float, keys: Floats, node_count: int, log_error: float
    ) -> None:
        low, high = keys.min() - MAX_KEY_MARGIN, keys.max() + MAX_KEY_MARGIN
        grid = np.linspace(low, high, int(5 * (high - low)))
        log_rates, component_weights = prior.update(grid, df)
        for _ in range(MAX_BISECTION_COUNT):  # The posterior can jump between distant components.
            is_coarse = np.abs(np.diff(component_weights)).sum(axis=0) > 0.2
            is_coarse = np.convolve(is_coarse, np.ones(3), "same") > 0
            grid = np.sort(np.append(grid, (grid[1:] + grid[:-1])[is_coarse] / 2))
            log_rates, component_weights = prior.update(grid, df)
        shape = prior.shape + df / 2
        # σ² is a rate over a gamma variable, whose logarithm is integrated by the trapezoid rule.
        log_gammas = np.linspace(
            math.log(gammaincinv(shape, 1e-9) + 1e-80), math.log(gammainccinv(shape, 1e-9)), 48
        )
        gamma_weights = softmax(shape * log_gammas - np.exp(log_gammas))
        stretch = math.sqrt(1 + log_error / polygamma(1, shape))
        log_gammas = digamma(shape) + stretch * (log_gammas - digamma(shape))
        log_sds = (log_rates - log_gammas[:, None, None]).reshape(-1, len(grid)) / 2
        masses = (gamma_weights[:, None, None] * component_weights).reshape(log_sds.shape)
        log_se = (masses * log_sds).sum(axis=0)
        nodes, weights = _build_gaussian_rules(log_sds - log_se, masses, node_count)
        self._spline = CubicSpline(grid, np.vstack([nodes, np.log(weights)]), axis=1)
        self._se_spline = CubicSpline(grid, log_se)

    def get_se(self, keys: Floats) -> Floats:
        """Return the moderated standard errors, exp E[log σ]."""
        return np.asarray(np.exp(self._se_spline(keys)))

    def get_noise(self, keys: Floats) -> NoiseMixture:
        nodes, log_weights = np.split(self._spline(keys), 2)
        return NoiseMixture(np.exp(nodes), log_weights - log_sum_exp_columns(log_weights))


def _build_gaussian_rules(points: Floats, masses: Floats, size: int) -> tuple[Floats, Floats]:
    """Return the Gaussian rule of the discrete distribution in each column (Golub and Welsch)."""
    jacobi = np.zeros((points.shape[1], size, size))
    previous, current, norm = np.zeros(points.shape), np.sqrt(masses), np.zeros(points.shape[1])
    for k in range(size):
        jacobi[:, k, k] = mean = (points * current**2).sum(axis=0)
        following = (points - mean) * current - norm * previous
        norm = np.linalg.norm(following, axis=0)
        previous, current = current, following / norm
        if k + 1 < size:
            jacobi[:, k + 1, k] = norm
    nodes, vectors = np.linalg.eigh(jacobi)
    return nodes.T, vectors[:, 0].T ** 2


@dataclass(frozen=True, eq=False)
class EstimatedVariances:
    """The posterior of each row's variance.

    Attributes
    ----------
    keys
        Each row's position in its table.
    group_indices
        Each row's index into `tables` and `scales`. A group's rows differ only in their keys.
    scales
        The unit of each group's table.
    """

    prior: VariancePrior
    keys: Floats
    group_indices: Indices
    tables: Sequence[VarianceTable]
    scales: Floats

    @classmethod
    def from_estimates(
        cls, se: Floats, df: Floats, scales: Floats, log_error: float
    ) -> EstimatedVariances:
        """Fit one prior to `se / scales`. `df` and `scales` may have shape (1,).

        Each log σ² has a further error of variance `log_error`, which `se` does not reflect.
        An `se` of zero has been rounded, so it is replaced by the smallest of the others.
        """
        df = _round_df(df)
        unit = float(np.median(scales))
        steps = np.round(np.log(scales / unit) / LOG_SCALE_STEP)
        ratios = se / np.exp(LOG_SCALE_STEP * steps)
        unit = float(np.median(ratios[ratios > 0]))
        is_positive = (ratios := ratios / unit) > 1e-8
        prior = estimate_variance_prior(
            2 * np.log(ratios[is_positive]), df[is_positive] if len(df) > 1 else df
        )
        ratios = np.maximum(ratios, ratios[is_positive].min())
        keys = np.log(prior.key_offset + df / 2 * ratios**2) / 2
        distinct_df, df_indices = np.unique(df, return_inverse=True)
        distinct_steps, step_indices = np.unique(steps, return_inverse=True)
        groups = np.broadcast_to(df_indices * len(distinct_steps) + step_indices, len(se))
        node_count = _get_node_count(
            2 / (1 / (prior.shape + distinct_df[0] / 2) + log_error) + 1e-9
        )
        tables = [
            VarianceTable(
                prior, value, keys[np.broadcast_to(df == value, len(se))], node_count, log_error
            )
            for value in distinct_df.tolist()
        ]
        return cls(
            prior,
            keys,
            groups,
            [table for table in tables for _ in distinct_steps],
            unit * np.tile(np.exp(LOG_SCALE_STEP * distinct_steps), len(tables)),
        )

    def take(self, rows: Indices | Mask | slice) -> EstimatedVariances:
        return replace(self, keys=self.keys[rows], group_indices=self.group_indices[rows])

    def with_keys(self, keys: Floats, groups: Indices | int) -> EstimatedVariances:
        return replace(self, keys=keys, group_indices=np.broadcast_to(groups, len(keys)))

    def get_se(self) -> Floats:
        se = np.empty(len(self.keys))
        for table, rows in self._split_by_table():
            se[rows] = table.get_se(self.keys[rows])
        return se * self.scales[self.group_indices]

    def get_noise(self) -> NoiseMixture:
        parts = [(rows, table.get_noise(self.keys[rows])) for table, rows in self._split_by_table()]
        values = np.empty((2, len(parts[0][1].ratios), len(self.keys)))
        for rows, noise in parts:
            values[..., rows] = noise
        return NoiseMixture(*values)

    def _split_by_table(self) -> list[tuple[VarianceTable, Mask | slice]]:
        if len(tables := dict.fromkeys(self.tables)) == 1:
            return [(self.tables[0], slice(None))]
        return [(t, np.array([t is x for x in self.tables])[self.group_indices]) for t in tables]


def _round_df(df: Floats) -> Floats:
    df = np.minimum(df, MAX_DF)
    if len(distinct := np.unique(df)) <= MAX_EXACT_DF_COUNT:
        return distinct if len(distinct) == 1 else df
    return np.asarray(DF_RATIO ** np.floor(np.log(df) / math.log(DF_RATIO) + 1e-9))


def _get_node_count(posterior_df: float) -> int:
    """Return a rule size that gives Student's tail probabilities to 10%, down to 1e-5."""
    return next(count for min_df, count in NODE_COUNTS if posterior_df >= min_df)
