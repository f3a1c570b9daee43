"""Finite mixtures of normal distributions, which are conjugate."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from credibly._core import Floats, Indices, Mask
from credibly._numerics import normal
from credibly._numerics.logarithms import log_sum_exp_columns
from credibly._numerics.roots import Equations, solve_increasing

QUANTILE_TOLERANCE = 1e-3  # A mixture is an estimate, so an error of 1e-6 in a probit is harmless.
UNIT_NOISE_SDS, UNIT_NOISE_LOG_WEIGHTS = np.ones((1, 1)), np.zeros((1, 1))


@dataclass(frozen=True, eq=False, repr=False)
class NormalMixture:
    """Σⱼ weightsⱼ N(meansⱼ, sdsⱼ²)."""

    weights: Floats
    means: Floats
    sds: Floats

    def __repr__(self) -> str:
        return f"a mixture of {len(self.weights)} normal distributions"

    def restrict(self, keep_mask: Mask) -> NormalMixture:
        weights = self.weights[keep_mask]
        return NormalMixture(weights / weights.sum(), self.means[keep_mask], self.sds[keep_mask])

    def rescale(self, factor: float) -> NormalMixture:
        return NormalMixture(self.weights, factor * self.means, factor * self.sds)

    def log_densities(self, z: Floats, se: Floats, noise_sds: Floats | float = 1.0) -> Floats:
        """Return the log density of each z (last axis) under each component (the one before)."""
        variances = noise_sds**2 + (self.sds[:, None] / se) ** 2
        squares = (z - self.means[:, None] / se) ** 2
        return np.asarray(-0.5 * (squares / variances + np.log(variances)) - normal.LOG_SQRT_TWO_PI)

    def condition_on(
        self,
        z: Floats,
        se: Floats,
        noise_sds: Floats = UNIT_NOISE_SDS,
        log_noise_weights: Floats = UNIT_NOISE_LOG_WEIGHTS,
    ) -> NormalMixtureUpdate:
        """Return the posterior of θ / se, if the sd of z's noise is a random row of `noise_sds`."""
        noise_variances, variances = noise_sds[:, None] ** 2, (self.sds[:, None] / se) ** 2
        totals = noise_variances + variances
        shrinkage = variances / totals
        log_weights = self.log_densities(z, se, noise_sds[:, None])
        log_weights += np.log(self.weights)[:, None] + log_noise_weights[:, None]
        means = shrinkage * z + self.means[:, None] / se * (noise_variances / totals)
        sds = np.broadcast_to(np.sqrt(shrinkage * noise_variances), means.shape)
        shape = len(noise_sds) * len(self.sds), len(z)
        return NormalMixtureUpdate(*(x.reshape(shape) for x in (log_weights, means, sds)))


def solve_quantiles(
    evaluate_cdf: Equations, p: Floats, component_quantiles: Floats, weights: Floats
) -> Floats:
    """Return the quantiles `p` of mixtures, whose CDFs and densities `evaluate_cdf` gives."""
    target = ndtri(p)

    def evaluate_residual(t: Floats, active: Indices) -> tuple[Floats, Floats]:
        """Return residuals and slopes on the probit scale, where a normal CDF is linear."""
        cdf, density = evaluate_cdf(t, active)
        probit = ndtri(np.clip(cdf, 1e-300, 1 - 1e-16))
        return probit - target[active], density * np.exp(-normal.log_pdf(probit))

    low, high = component_quantiles.min(axis=0), component_quantiles.max(axis=0)
    start = (weights * component_quantiles).sum(axis=0)
    return solve_increasing(evaluate_residual, low, high, start, QUANTILE_TOLERANCE)


def sample_components(weights: Floats, indices: Indices, rng: np.random.Generator) -> Indices:
    """Draw a row of `weights` for each of the columns `indices`."""
    uniforms, components = rng.random(len(indices)), np.zeros(len(indices), np.intp)
    for cumulative in weights.cumsum(axis=0)[:-1]:
        components += cumulative[indices] < uniforms
    return components


def _evaluate_cdf(scores: Floats, weights: Floats, sds: Floats) -> tuple[Floats, Floats]:
    cdf = np.einsum("ij,ij->j", weights, ndtr(scores))
    densities = np.einsum("ij,ij->j", weights, np.exp(-0.5 * scores * scores) / sds)
    return cdf, math.exp(-normal.LOG_SQRT_TWO_PI) * densities


class NormalMixtureUpdate:
    """One mixture of normal distributions in each column."""

    def __init__(self, log_weights: Floats, means: Floats, sds: Floats) -> None:
        maximum = log_weights.max(axis=0)
        self._log_weights = log_weights - maximum
        self._weights = np.exp(self._log_weights)
        totals = self._weights.sum(axis=0)
        self._weights /= totals
        self.log_marginal: Floats = maximum + np.log(totals)
        self._means, self._sds = means, sds

    @cached_property
    def sign_odds(self) -> Floats:
        scores = self._means / self._sds
        lesser = self._weights * ndtr(-np.abs(scores))
        above = np.where(scores > 0, self._weights - lesser, lesser).sum(axis=0)
        below = np.where(scores > 0, lesser, self._weights - lesser).sum(axis=0)
        with np.errstate(divide="ignore"):
            odds: Floats = np.log(above) - np.log(below)
        if (is_extreme := np.abs(odds) > 600).any():  # The lesser probability underflows.
            log_weights, scores = self._log_weights[:, is_extreme], scores[:, is_extreme]
            odds[is_extreme] = np.subtract(
                *(log_sum_exp_columns(log_weights + log_ndtr(sign * scores)) for sign in (1, -1))
            )
        return odds

    def moments(self) -> tuple[Floats, Floats]:
        # Centre on the most probable component, so that a huge mean costs no precision.
        origin = np.take_along_axis(self._means, self._weights.argmax(axis=0)[None], axis=0)[0]
        offsets = self._means - origin
        mean = (self._weights * offsets).sum(axis=0)
        return origin + mean, (self._weights * (self._sds**2 + (offsets - mean) ** 2)).sum(axis=0)

    def evaluate_tail(self, t: Floats, indices: Indices) -> tuple[Floats, Floats]:
        sds = self._sds[:, indices]
        return _evaluate_cdf((self._means[:, indices] - t) / sds, self._weights[:, indices], sds)

    def quantile(self, p: Floats, indices: Indices) -> Floats:
        # Mirror the upper quantiles, so that every equation is in a lower tail.
        sign, tail = np.where(p > 0.5, -1.0, 1.0), np.minimum(p, 1 - p)
        weights, sds = self._weights[:, indices], self._sds[:, indices]
        means = sign * self._means[:, indices]

        def evaluate_cdf(t: Floats, active: Indices) -> tuple[Floats, Floats]:
            columns = active if len(active) < len(p) else slice(None)
            active_sds = sds[:, columns]
            return _evaluate_cdf(
                (t - means[:, columns]) / active_sds, weights[:, columns], active_sds
            )

        return sign * solve_quantiles(evaluate_cdf, tail, means + sds * ndtri(tail), weights)

    def sample(self, indices: Indices, rng: np.random.Generator) -> Floats:
        components = sample_components(self._weights, indices, rng)
        return rng.normal(self._means[components, indices], self._sds[components, indices])
