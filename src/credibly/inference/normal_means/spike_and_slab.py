"""The posterior of sparse normal means, in units of the standard error.

Given that θᵢ is non-zero, its distribution depends only on zᵢ. Each marginal is therefore a mixture
of a spike at zero, whose weight comes from the posterior of the support, and the slab conditioned
on one observation.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from credibly._core import Floats, Indices
from credibly._numerics import normal
from credibly._numerics.chebyshev import CHUNK_SIZE, get_log_odds_tolerance, get_relative_tolerance
from credibly.inference.normal_means.observations import (
    MAX_BLOCK_SIZE,
    UNIT_SE,
    NormalObservations,
    ObservationBatch,
)
from credibly.inference.normal_means.support import IndependentSupport, SupportPosterior
from credibly.priors.scalar_posterior import ScalarUpdate, Slab
from credibly.priors.scalar_posterior.normal_mixture import solve_quantiles

MAX_BATCH_SIZE = 2**18  # The number of values drawn from the slab in one call.


class SlabPosteriors:
    """The posterior of each value, given that it is non-zero. Every summary has shape (n,)."""

    log_factors: Floats  # The log Bayes factor of the slab against the spike.
    mean: Floats
    variance: Floats
    sign_odds: Floats  # log P(θ > 0) − log P(θ < 0).

    def __init__(self, data: NormalObservations, prior: Slab) -> None:
        self.data, self.prior = data, prior

        def compute_summaries(batch: ObservationBatch) -> Floats:
            update = batch.condition(prior)
            # The normal density is subtracted later, since it would hide errors of interpolation.
            log_null = batch.compute_log_null() if batch.noise else 0
            return np.array([update.sign_odds, update.log_marginal - log_null, *update.moments()])

        def get_tolerance(rows: Floats) -> Floats:
            return np.vstack([get_log_odds_tolerance(rows[:1]), get_relative_tolerance(rows[1:])])

        self.sign_odds, self.log_factors, self.mean, self.variance = data.map(
            compute_summaries, get_tolerance
        )
        if data.variances is None:
            self.log_factors -= normal.log_pdf(data.z)

    def compute_max_log_densities(self) -> Floats:
        """Return the log density of each z under the slab or the spike, whichever is larger."""

        def compute_log_densities(batch: ObservationBatch) -> Floats:
            return np.array([batch.condition(self.prior).log_marginal, batch.compute_log_null()])

        return np.asarray(self.data.map(compute_log_densities).max(axis=0))


class SpikeAndSlabPosterior:
    """The joint posterior of θ / se."""

    def __init__(self, slabs: SlabPosteriors, support: SupportPosterior) -> None:
        self.slabs, self.support = slabs, support

    @classmethod
    def from_weight(
        cls, data: NormalObservations, slab: Slab, weight: float
    ) -> SpikeAndSlabPosterior:
        """Return the posterior if values are independently non-zero with probability `weight`."""
        slabs = SlabPosteriors(data, slab)
        return cls(slabs, IndependentSupport(slabs.log_factors, float(logit(weight))))

    def compute_null_probabilities(self) -> Floats:
        """Return P(θᵢ = 0)."""
        return expit(-self.support.log_odds)

    def inclusion(self) -> Floats:
        """Return P(θᵢ ≠ 0)."""
        return expit(self.support.log_odds)

    def compute_spike_probabilities(self) -> Floats:
        """Return the mass of the spike, which here is the null probability too."""
        return self.compute_null_probabilities()

    def size(self) -> Floats:
        return self.support.size()

    def mean(self) -> Floats:
        return self.inclusion() * self.slabs.mean

    def sd(self) -> Floats:
        variances = self.compute_null_probabilities() * self.slabs.mean**2
        variances += np.maximum(self.slabs.variance, 0)
        variances *= self.inclusion()
        return np.sqrt(variances, out=variances)

    def lfsr(self) -> Floats:
        rates: Floats = self.inclusion() * expit(-np.abs(self.slabs.sign_odds))
        rates += self.compute_null_probabilities()
        return np.minimum(rates, 1, out=rates)

    def log_evidence(self) -> float:
        """Return the log marginal density of z."""
        return float(self.slabs.compute_max_log_densities().sum()) + self.support.log_normalizer

    def quantile(self, q: float) -> Floats:
        inclusion = self.inclusion()
        values = np.zeros(len(inclusion))
        for sign, tail_probability in ((-1, q), (1, 1 - q)):
            # Most quantiles are in the spike. The others are a smooth function of the data.
            for start in range(0, len(values), MAX_BLOCK_SIZE):
                rows = start + np.flatnonzero(
                    inclusion[start : start + MAX_BLOCK_SIZE] > tail_probability
                )
                sign_odds = sign * self.slabs.sign_odds[rows]
                rows = rows[inclusion[rows] * expit(sign_odds) > tail_probability]
                if rows.size:
                    quantiles = self.slabs.data.take(rows).map(
                        partial(self._compute_slab_quantiles, sign, tail_probability)
                    )
                    values[rows] = sign * np.fmax(sign * quantiles[0], 0) + 0.0  # Not −0.
        return values

    def compute_blurred_quantile(self, q: float, spike_sd: float, se: Floats) -> Floats:
        """Return quantiles if the spike is N(0, `spike_sd`²). `se` converts values to that unit."""

        def solve_batch(batch: ObservationBatch, se: Floats) -> Floats:
            update, inclusion = self._condition(batch)
            indices = np.arange(len(inclusion))
            sds = np.broadcast_to(spike_sd / se, len(indices))
            weights = np.array([inclusion, 1 - inclusion])

            def evaluate_cdf(t: Floats, active: Indices) -> tuple[Floats, Floats]:
                tails, densities = update.evaluate_tail(t, active)
                scores = t / sds[active]
                spike = np.array([ndtr(scores), np.exp(normal.log_pdf(scores)) / sds[active]])
                slab = np.array([1 - tails, densities])
                cdf, pdf = weights[0, active] * slab + weights[1, active] * spike
                return cdf, pdf

            p = np.full(len(indices), q)
            bounds = np.array([update.quantile(p, indices), sds * ndtri(q)])
            return solve_quantiles(evaluate_cdf, p, bounds, weights)

        return self._map_with_se(solve_batch, se)

    def compute_slab_tail(self, bound: float, se: Floats) -> Floats:
        """Return P(θᵢ > `bound` and θᵢ ≠ 0). `se` converts values to the unit of `bound`."""

        def evaluate_tail(batch: ObservationBatch, se: Floats) -> Floats:
            bounds = np.broadcast_to(bound / se, len(batch.z))
            return batch.condition(self.slabs.prior).evaluate_tail(bounds, np.arange(len(bounds)))[
                0
            ]

        tails = self._map_with_se(evaluate_tail, se) if bound else expit(self.slabs.sign_odds)
        return np.asarray(self.inclusion() * tails)

    def _map_with_se(
        self, function: Callable[[ObservationBatch, Floats], Floats], se: Floats
    ) -> Floats:
        """Return `function` of each value and its `se`, which a prior on θ / se does not see."""
        data = self.slabs.data

        def evaluate_batch(batch: ObservationBatch) -> Floats:
            standardized = replace(batch, se=UNIT_SE) if data.is_standardized else batch
            return function(standardized, batch.se)[None]

        unstandardized = replace(data, se=se, is_standardized=False)
        return np.asarray(unstandardized.map(evaluate_batch)[0])

    def _condition(self, batch: ObservationBatch) -> tuple[ScalarUpdate, Floats]:
        """Return the posterior of each value given that it is non-zero, and that probability."""
        update = batch.condition(self.slabs.prior)
        log_factors = update.log_marginal - batch.compute_log_null()
        return update, expit(self.support.compute_log_odds(log_factors))

    def sample(self, draw_count: int, rng: np.random.Generator) -> Floats:
        """Return independent draws, with shape (draw_count, n)."""
        supports = self.support.sample(draw_count, rng)
        values = np.zeros(supports.shape)
        active_columns = np.flatnonzero(supports.any(axis=0))
        for start in range(0, len(active_columns), CHUNK_SIZE):
            columns = active_columns[start : start + CHUNK_SIZE]
            update = self.slabs.data.take(columns).to_batch().condition(self.slabs.prior)
            flat_indices = np.flatnonzero(supports[:, columns])
            for batch in np.array_split(flat_indices, len(flat_indices) // MAX_BATCH_SIZE + 1):
                rows, indices = np.divmod(batch, len(columns))
                values[rows, columns[indices]] = update.sample(indices, rng)
        return values

    def _compute_slab_quantiles(
        self, sign: int, tail_probability: float, batch: ObservationBatch
    ) -> Floats:
        """Return the points with `tail_probability` of slab mass beyond them in direction `sign`.

        The shape is (1, n). A point is NaN if the whole slab has less posterior mass.
        """
        update, inclusion = self._condition(batch)
        indices = np.flatnonzero(inclusion > tail_probability)
        p = tail_probability / inclusion[indices]
        values = np.full((1, len(batch.z)), np.nan)
        values[0, indices] = update.quantile(p if sign < 0 else 1 - p, indices)
        return values
