"""The posterior of a scalar when the sd of its normal noise is one of several values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from credibly._core import Floats, Indices, Mask
from credibly._numerics.logarithms import log_sum_exp_columns
from credibly.priors.scalar_posterior import ScalarUpdate
from credibly.priors.scalar_posterior.normal_mixture import sample_components, solve_quantiles


class NoiseMixture(NamedTuple):
    """The distribution of each value's noise sd over its se, of shape (node_count, value_count)."""

    ratios: Floats
    log_weights: Floats

    def take(self, rows: Indices | Mask | slice) -> NoiseMixture:
        return NoiseMixture(self.ratios[:, rows], self.log_weights[:, rows])


class NoiseMixtureUpdate:
    """A mixture of the posteriors that `condition_on` gives under each noise sd."""

    def __init__(
        self,
        condition_on: Callable[[Floats, Floats], ScalarUpdate],
        z: Floats,
        se: Floats,
        noise: NoiseMixture,
    ) -> None:
        self._ratios = ratios = noise.ratios
        self._update = condition_on((z / ratios).ravel(), (se * ratios).ravel())
        log_weights = noise.log_weights + self._update.log_marginal.reshape(ratios.shape)
        log_weights -= np.log(ratios)
        self.log_marginal = log_sum_exp_columns(log_weights)
        self._log_weights = log_weights - self.log_marginal
        self._weights = np.exp(self._log_weights)
        self._weights /= self._weights.sum(axis=0)

    @property
    def sign_odds(self) -> Floats:
        odds = self._update.sign_odds.reshape(self._ratios.shape)
        above, below = (self._log_weights + log_expit(sign * odds) for sign in (1, -1))
        return log_sum_exp_columns(above) - log_sum_exp_columns(below)

    def moments(self) -> tuple[Floats, Floats]:
        means, variances = np.reshape(self._update.moments(), (2, *self._ratios.shape))
        mean = (self._weights * self._ratios * means).sum(axis=0)
        spreads = self._ratios**2 * variances + (self._ratios * means - mean) ** 2
        return mean, (self._weights * spreads).sum(axis=0)

    def evaluate_tail(self, t: Floats, indices: Indices) -> tuple[Floats, Floats]:
        ratios, weights = self._ratios[:, indices], self._weights[:, indices]
        results = self._update.evaluate_tail((t / ratios).ravel(), self._expand_indices(indices))
        tails, densities = np.reshape(results, (2, *ratios.shape))
        return (weights * tails).sum(axis=0), (weights * densities / ratios).sum(axis=0)

    def quantile(self, p: Floats, indices: Indices) -> Floats:
        ratios = self._ratios[:, indices]
        bounds = self._update.quantile(np.tile(p, len(ratios)), self._expand_indices(indices))
        bounds = ratios * bounds.reshape(ratios.shape)

        def evaluate_cdf(t: Floats, active: Indices) -> tuple[Floats, Floats]:
            tails, densities = self.evaluate_tail(t, indices[active])
            return 1 - tails, densities

        return solve_quantiles(evaluate_cdf, p, bounds, self._weights[:, indices])

    def sample(self, indices: Indices, rng: np.random.Generator) -> Floats:
        nodes = sample_components(self._weights, indices, rng)
        draws = self._update.sample(nodes * self._ratios.shape[1] + indices, rng)
        return np.asarray(self._ratios[nodes, indices] * draws)

    def _expand_indices(self, indices: Indices) -> Indices:
        node_count, value_count = self._ratios.shape
        return np.asarray(value_count * np.arange(node_count)[:, None] + indices).ravel()
