"""The posterior of noisy coefficients under a product prior, by the normal-means engine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly._core import Floats, InputError
from credibly._numerics.roots import minimize_on_interval
from credibly.inference.bands import sample_in_batches
from credibly.inference.normal_means.observations import NormalObservations
from credibly.inference.normal_means.parametric_prior import estimate_slab_scale, estimate_weight
from credibly.inference.normal_means.spike_and_slab import SlabPosteriors, SpikeAndSlabPosterior
from credibly.priors import Binomial, Law
from credibly.priors.base import CoefficientBlock, compute_undersmoothing_factor
from credibly.priors.independent import ProductPrior

MISSING_NOISE_FACTOR = 1e7  # The noise sd of a missing coefficient, in units of its prior scale.


@dataclass(frozen=True, eq=False)
class CoefficientBlockFit:
    """A block of coefficients with its scale and weight fixed, and its data."""

    block: CoefficientBlock
    noise_sds: Floats
    observations: NormalObservations  # In units of `noise_sds`.

    @cached_property
    def posterior(self) -> SpikeAndSlabPosterior:
        """The posterior of the coefficients, in units of `noise_sds`."""
        return SpikeAndSlabPosterior.from_weight(
            self.observations, self.block.law, self.block.weight or 0.0
        )


@dataclass(frozen=True, eq=False)
class CoefficientDistribution:
    """A posterior of independent coefficients. Those before the first block have a flat prior."""

    fixed_prior: ProductPrior
    observed: Floats  # (coefficient_count,), with NaN where missing
    noise_sd: float
    block_fits: Sequence[CoefficientBlockFit]

    @classmethod
    def from_observations(
        cls, prior: ProductPrior, observed: Floats, noise_sd: float
    ) -> CoefficientDistribution:
        """Return the posterior, with unspecified hyperparameters at maximum marginal likelihood."""
        if np.isnan(
            observed[: (unpenalized_count := prior.count_unpenalized(len(observed)))]
        ).any():
            raise InputError(
                f"The first {unpenalized_count} coefficients have a flat prior, so none of them "
                "can be missing. Pass them in coefficients, or use prior=Wavelet(scale=...)."
            )
        candidates = []
        for fixed_prior in prior.get_fixed_priors():
            block_fits = [
                fit_block(block, observed[block.rows], noise_sd)
                for block in fixed_prior.get_blocks(len(observed))
                if len(block.scale_factors)
            ]
            candidates.append(cls(fixed_prior, observed, noise_sd, block_fits))
        return candidates[0] if len(candidates) == 1 else max(candidates, key=cls._sum_log_evidence)

    def undersmooth(self) -> CoefficientDistribution:
        """Return the posterior with larger inclusion odds if sparse, or a larger scale if dense."""
        factor = compute_undersmoothing_factor(len(self.observed), self.fixed_prior.regularity)
        block_fits = []
        for fit in self.block_fits:
            slab, weight = fit.block.law, fit.block.weight or 0.0
            if math.isfinite(self.fixed_prior.regularity):
                slab = slab.with_scale((slab.scale or 1) * math.sqrt(factor))
            weight = factor * weight / (1 + (factor - 1) * weight) if weight < 1 else 1.0
            block_fits.append(replace(fit, block=fit.block._replace(law=slab, weight=weight)))
        return replace(self, block_fits=block_fits)

    @property
    def is_gaussian(self) -> bool:
        return all(fit.block.law.is_normal and fit.block.weight == 1 for fit in self.block_fits)

    @cached_property
    def moments(self) -> Floats:
        """The posterior means and sds, with shape (2, coefficient_count)."""
        # A coefficient with a flat prior has its observed value as mean, and `noise_sd` as sd.
        moments = np.array([self.observed, np.full(len(self.observed), self.noise_sd)])
        moments[:, self.fixed_prior.count_unpenalized(len(self.observed)) :] = 0
        for fit in self.block_fits:
            moments[:, fit.block.rows] = fit.noise_sds * np.array(
                [fit.posterior.mean(), fit.posterior.sd()]
            )
        return moments

    def sample_batches(self, draw_count: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield exact draws in batches of shape (batch_size, coefficient_count)."""
        n = len(self.observed)
        unpenalized = self.observed[: self.fixed_prior.count_unpenalized(n)]

        def sample_batch(batch_size: int) -> Floats:
            if self.is_gaussian:
                values = rng.standard_normal((batch_size, n))
                values *= self.moments[1]
                return np.add(values, self.moments[0, :], out=values)
            values = np.zeros((batch_size, n))
            values[:, : len(unpenalized)] = rng.normal(
                unpenalized, self.noise_sd, (batch_size, len(unpenalized))
            )
            for fit in self.block_fits:
                values[:, fit.block.rows] = fit.noise_sds * fit.posterior.sample(batch_size, rng)
            return values

        return sample_in_batches(sample_batch, draw_count, n)

    def _sum_log_evidence(self) -> float:
        return sum(
            _compute_log_evidence(fit.observations, fit.block.law) for fit in self.block_fits
        )


def _compute_log_evidence(data: NormalObservations, slab: Law) -> float:
    """Return the log marginal likelihood of a dense block, approximated by binning `data`."""
    return float(data.binned.counts @ slab.condition_on(data.binned.z, data.binned.se).log_marginal)


def fit_block(
    block: CoefficientBlock, observed: Floats, noise_sd: Floats | float
) -> CoefficientBlockFit:
    """Estimate the block's scale and weight, where `None`, by maximum marginal likelihood."""
    slab = block.law
    prior_scale = slab.scale or float(
        np.nanmax(np.append(np.abs(observed), noise_sd)) / block.scale_factors.max()
    )
    noise_sds = np.where(
        np.isnan(observed), MISSING_NOISE_FACTOR * prior_scale * block.scale_factors, noise_sd
    )
    data = NormalObservations(
        np.nan_to_num(observed) / noise_sds, noise_sds / block.scale_factors
    ).take(slice(None))
    if slab.scale is None and block.weight == 1:
        z, se = data.binned.z, data.binned.se
        min_se = float(se.min())
        # The scale need not exceed the magnitude of the largest coefficient with |z| > 3.
        max_scale = float(np.max(np.abs(z) * se * (np.abs(z) > 3), initial=min_se))
        log_ratio = minimize_on_interval(
            lambda t: -_compute_log_evidence(data, block.law.with_scale(min_se * math.exp(t))),
            -1.0,
            math.log(max_scale / min_se) + 1,
        )
        slab = slab.with_scale(min_se * math.exp(log_ratio))
    elif slab.scale is None:
        slab = estimate_slab_scale(data, slab, Binomial(block.weight))
    if block.weight is None:
        block = block._replace(
            weight=estimate_weight(data, slab, SlabPosteriors(data, slab).log_factors)
        )
    return CoefficientBlockFit(block._replace(law=slab), noise_sds, data)
