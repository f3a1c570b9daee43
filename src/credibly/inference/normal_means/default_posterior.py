"""The default posterior: empirical Bayes priors, with conservative null probabilities.

The data barely distinguish a small effect from zero, so the estimated spike weight is weakly
identified. The marginal density m of z is well identified. The largest null proportion compatible
with m is π₀ = min m / φ, which gives each value the null probability π₀ φ(z) / m(z). Both m and π₀
are conditional on the standard error, so an imprecise value is not selected on others' evidence.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logit, ndtr

from credibly._core import Floats, Indices
from credibly._numerics.logarithms import log_sum_exp_columns
from credibly.inference.normal_means.empirical_bayes import (
    ESTIMATION_REGULARIZATION,
    EmpiricalBayesPrior,
    MixtureRegularization,
    Stratum,
    estimate_stratified_priors,
    fit_mixture,
)
from credibly.inference.normal_means.observations import (
    APPROXIMATE,
    NormalObservations,
    ObservationBatch,
)
from credibly.inference.normal_means.spike_and_slab import SpikeAndSlabPosterior
from credibly.inference.normal_means.support import IndependentSupport
from credibly.priors.scalar_posterior.normal_mixture import NormalMixture

MAX_ISOLATED_COUNT = 10
NULL_GRID = np.arange(-24, 25) / 4  # The values of z among which m / φ is minimized.


@dataclass(frozen=True, eq=False)
class StratumPosterior:
    """The posterior of the values in one range of standard errors."""

    rows: Indices | slice
    stratum: Stratum
    prior: EmpiricalBayesPrior
    posterior: SpikeAndSlabPosterior

    @classmethod
    def from_stratum(
        cls, data: NormalObservations, rows: Indices | slice, stratum: Stratum
    ) -> StratumPosterior:
        prior = stratum.priors[0].refine(stratum.binned)
        data = prior.rescale(data.take(rows))
        return cls(
            rows, stratum, prior, SpikeAndSlabPosterior.from_weight(data, prior.slab, prior.weight)
        )

    def take(self, se: Floats) -> Floats:
        return se if len(se) == 1 else se[self.rows]

    def compute_null_probabilities(self) -> Floats:
        """Return π₀ φ(z) / m(z) for each value."""
        data = self.posterior.slabs.data
        # These pseudo-counts assign to the spike any deviation from pure noise that is within
        # sampling error, which is of order √n.
        regularization = MixtureRegularization(
            {0.0: math.sqrt(len(data.z)), 4.0: 1.0}, component_penalty=0.0
        )
        binned = self.prior.rescale(self.stratum.binned)
        mixture = fit_mixture(binned, self.prior.typical_se, regularization).mixture
        log_ratios = data.map(lambda batch: _compute_log_ratios(batch, mixture)[None])[0]
        inverse_ratios = np.exp(np.minimum(-log_ratios, 700, out=log_ratios), out=log_ratios)
        null: Floats = np.maximum(inverse_ratios, _compute_tail_rates(data), out=inverse_ratios)
        null *= np.exp(_compute_log_null_proportions(mixture, data.se))
        return np.minimum(null, 1, out=null)


def _compute_tail_rates(data: NormalObservations) -> Floats:
    """Return Benjamini and Hochberg's adjusted p-values, capped at that of the tenth smallest.

    An isolated value can get a component of its own, which makes φ / m too small. That ratio should
    be at least the ratio of the tail areas, which these estimate for the most extreme values.
    """
    n = len(data.z)
    rows = np.argpartition(-np.abs(data.z), min(MAX_ISOLATED_COUNT, n) - 1)[:MAX_ISOLATED_COUNT]
    p_values = 2 * ndtr(-np.abs(data.take(rows).normal_scores))
    rates = n * p_values / np.sum(p_values <= p_values[:, None], axis=1)
    rates = np.where(p_values >= p_values[:, None], rates, 1).min(axis=1)
    all_rates = np.full(n, rates.max())
    all_rates[rows] = rates
    return all_rates


def _compute_log_ratios(batch: ObservationBatch, mixture: NormalMixture) -> Floats:
    """Return log(m / φ)."""
    log_densities = batch.compute_log_densities(mixture) + np.log(mixture.weights)[:, None]
    return log_sum_exp_columns(log_densities) - batch.compute_log_null()


def _compute_log_null_proportions(mixture: NormalMixture, se: Floats) -> Floats:
    """Return log π₀ at each of `se`, interpolated between a few values."""
    log_se = np.log(se)
    knots = np.linspace(log_se.min(), log_se.max(), min(2 + int(4 * np.ptp(log_se)), 64))
    batch = ObservationBatch(
        np.tile(NULL_GRID, len(knots)), np.repeat(np.exp(knots), len(NULL_GRID)), None
    )
    minima = _compute_log_ratios(batch, mixture).reshape(len(knots), -1).min(axis=1)
    return np.asarray(np.interp(log_se, knots, minima))


class EmpiricalBayesPosterior:
    """The empirical Bayes posterior of θ / se, with the interface of `SpikeAndSlabPosterior`.

    Attributes
    ----------
    priors
        The estimated prior of each stratum of standard errors.
    """

    def __init__(self, data: NormalObservations) -> None:
        self._value_count = len(data.z)
        data = replace(data, precision=APPROXIMATE)
        self._strata = [
            StratumPosterior.from_stratum(data, rows, stratum)
            for rows, stratum in estimate_stratified_priors(data, ESTIMATION_REGULARIZATION)
        ]
        self.priors = [stratum.prior for stratum in self._strata]

    def mean(self) -> Floats:
        return self._merge_strata(lambda stratum: stratum.posterior.mean())

    def sd(self) -> Floats:
        return self._merge_strata(lambda stratum: stratum.posterior.sd())

    def quantile(self, q: float) -> Floats:
        return self._merge_strata(lambda stratum: stratum.posterior.quantile(q))

    def compute_blurred_quantile(self, q: float, spike_sd: float, se: Floats) -> Floats:
        return self._merge_strata(
            lambda part: part.posterior.compute_blurred_quantile(q, spike_sd, part.take(se))
        )

    def compute_slab_tail(self, bound: float, se: Floats) -> Floats:
        return self._merge_strata(
            lambda part: part.posterior.compute_slab_tail(bound, part.take(se))
        )

    def compute_spike_probabilities(self) -> Floats:
        return self._merge_strata(lambda stratum: stratum.posterior.compute_spike_probabilities())

    def sample(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return self._merge_strata(lambda part: part.posterior.sample(draw_count, rng), draw_count)

    def log_evidence(self) -> float:
        return sum(stratum.posterior.log_evidence() for stratum in self._strata)

    def compute_null_probabilities(self) -> Floats:
        return self._null_probabilities

    def inclusion(self) -> Floats:
        return 1 - self._null_probabilities

    def size(self) -> Floats:
        return IndependentSupport(-logit(self._null_probabilities), 0.0).size()

    def lfsr(self) -> Floats:
        lfsr = self._merge_strata(lambda stratum: stratum.posterior.lfsr())
        return np.maximum(lfsr, self._null_probabilities)

    @cached_property
    def _null_probabilities(self) -> Floats:
        return self._merge_strata(StratumPosterior.compute_null_probabilities)

    def _merge_strata(
        self, query: Callable[[StratumPosterior], Floats], *leading_shape: int
    ) -> Floats:
        """Return `query` of every stratum in row order, with shape (*leading_shape, n)."""
        if len(self._strata) == 1:
            return query(self._strata[0])
        values = np.empty((*leading_shape, self._value_count))
        for stratum in self._strata:
            values[..., stratum.rows] = query(stratum)
        return values
