"""Fits under a specified slab and size prior, whose scale and weight may be estimated first."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
lazy from scipy.optimize import brentq

from credibly._core import Floats, Mask
from credibly._numerics import normal
from credibly._numerics.roots import minimize_on_interval
from credibly.inference.normal_means.observations import NormalObservations
from credibly.inference.normal_means.spike_and_slab import SlabPosteriors, SpikeAndSlabPosterior
from credibly.inference.normal_means.support import ExchangeableSupport
from credibly.priors import Law, SizePrior
from credibly.priors.scalar_posterior import Slab

# In typical standard errors. A narrower slab is a second spike; EbayesThresh has the same limit.
MIN_SLAB_SCALE = 1 / 3
OUTLIER_GAP_RATIO = 5  # A value this many times larger than the next smaller one is an outlier.


def fit_exact_posterior[SizePriorT: SizePrior](
    data: NormalObservations, slab: Slab, size_prior: SizePriorT
) -> tuple[SpikeAndSlabPosterior, SizePriorT]:
    """Return the exact posterior, and `size_prior` with its weight estimated if it had none."""
    slabs = SlabPosteriors(data, slab)
    log_factors = slabs.log_factors
    if size_prior.estimates_weight:
        size_prior = size_prior.with_weight(estimate_weight(data, slab, log_factors))
    support = ExchangeableSupport(log_factors, size_prior.log_weights(len(log_factors)))
    return SpikeAndSlabPosterior(slabs, support), size_prior


def estimate_weight(data: NormalObservations, slab: Slab, log_factors: Floats) -> float:
    """Return the marginal maximum likelihood weight of Johnstone and Silverman (2004)."""
    return _optimize_weight(log_factors, np.ones(len(log_factors)), _compute_min_weight(data, slab))


def estimate_slab_scale(
    data: NormalObservations, family: Law, size_prior: SizePrior, *, favors_spike: bool = False
) -> Law:
    """Return `family` with the scale that maximizes the marginal likelihood under `size_prior`.

    A heavy-tailed slab leaves an outlier nearly unshrunk at any scale, so outliers determine its
    scale only when the likelihood of the other values is insensitive to it. If
    `favors_spike`, an estimated weight above ½ is opposed by √n pseudo-counts of zero while the
    scale is chosen, so that a narrow slab does not replace the spike.
    """
    n = len(data.z)
    binned = data.binned
    fixed_log_weights = None if size_prior.estimates_weight else size_prior.log_weights(n)

    def build_slab(log_scale: float) -> Law:
        return family.with_scale(data.typical_se * math.exp(log_scale))

    def compute_loss(z: Floats, log_scale: float) -> float:
        slab, batch = build_slab(log_scale), replace(binned, z=z)
        log_marginal, log_null = batch.condition(slab).log_marginal, batch.compute_log_null()
        log_factors, penalty = log_marginal - log_null, 0.0
        if (log_weights := fixed_log_weights) is None:
            weight = _optimize_weight(log_factors, binned.counts, _compute_min_weight(data, slab))
            if favors_spike and weight > 0.5:
                counts = np.append(binned.counts, math.sqrt(n))
                weight = _optimize_weight(np.append(log_factors, -np.inf), counts, 0.5)
                penalty = -math.sqrt(n) * math.log(2 * (1 - weight))
            log_weights = size_prior.with_weight(weight).log_weights(n)
        support = ExchangeableSupport(log_factors, log_weights, binned.counts)
        log_likelihood = binned.counts @ np.maximum(log_marginal, log_null) + support.log_normalizer
        return penalty - float(log_likelihood)

    def optimize_log_scale(z: Floats) -> float:
        max_scale = max(float(np.abs(z * binned.se).max()) / data.typical_se, 1.0)
        return minimize_on_interval(
            partial(compute_loss, z), math.log(MIN_SLAB_SCALE), math.log(max_scale)
        )

    log_scale = optimize_log_scale(binned.z)
    if family.heavy_tailed and (outliers := _find_outliers(binned.z)).any():
        inlier_z = np.where(outliers, 0.0, binned.z)
        inlier_log_scale = optimize_log_scale(inlier_z)
        # The other values choose the scale only if they are better explained by it than by the
        # outliers' scale, and also than by the spike alone.
        null_loss = -binned.counts @ replace(binned, z=inlier_z).compute_log_null()
        rival_loss = min(compute_loss(inlier_z, log_scale), float(null_loss))
        if (
            rival_loss - compute_loss(inlier_z, inlier_log_scale)
            > 2 * binned.counts[outliers].sum()
        ):
            return build_slab(inlier_log_scale)
    return build_slab(log_scale)


def _find_outliers(z: Floats) -> Mask:
    """Return a mask of the values above the first gap in |z| that exceeds `OUTLIER_GAP_RATIO`."""
    magnitudes = np.sort(np.abs(z))
    follows_gap = magnitudes[1:] > OUTLIER_GAP_RATIO * np.maximum(magnitudes[:-1], 1)
    return np.abs(z) >= float(magnitudes[1:][follows_gap].min(initial=np.inf))


def _compute_min_weight(data: NormalObservations, slab: Slab) -> float:
    """Return the weight at which the posterior median's threshold is z = √(2 log n).

    At the typical standard error, the median becomes non-zero where P(θ > 0) = ½, that is where
    1 / weight = 1 + r (P₊ − P₋). Here r is the Bayes factor, and P₊ and P₋ are the slab's posterior
    probabilities of each sign.
    """
    z = np.array([math.sqrt(2 * math.log(len(data.z)))])
    update = slab.condition_on(z, np.array([data.typical_se]))
    null_odds = np.exp(update.log_marginal - normal.log_pdf(z)) * np.tanh(update.sign_odds / 2)
    return 1 / (1 + max(float(null_odds[0]), 0.0))


def _optimize_weight(log_factors: Floats, counts: Floats, min_weight: float) -> float:
    """Return the w in [`min_weight`, 1] that maximizes the concave Σ countsᵢ log(1 − w + w rᵢ)."""
    excess_factors = np.expm1(np.clip(log_factors, -30, 300))

    def compute_slope(weight: float) -> float:
        return float(counts @ (excess_factors / (1 + weight * excess_factors)))

    if compute_slope(min_weight) <= 0:
        return min_weight
    return (
        1.0
        if compute_slope(1.0) >= 0
        else float(brentq(compute_slope, min_weight, 1.0, xtol=1e-300, rtol=1e-13))
    )
