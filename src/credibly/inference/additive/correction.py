"""Draws of the coefficients, corrected from the rows' normal approximations to their likelihood.

Importance resampling suffices unless the posterior is far from normal, as under separation. Then
each draw starts a short Hamiltonian chain on the rows whose predictor is most uncertain.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from credibly._core import Floats, Indices
from credibly.design.additive.blocks import (
    DesignBlock,
    multiply_blocks,
    multiply_blocks_transposed,
)
from credibly.inference.additive.hyperparameters import compute_ess_fraction
from credibly.inference.additive.sites import Likelihoods, ModeFit, Sites
from credibly.inference.additive.system import ConditionalPosterior
from credibly.inference.mcmc.hmc import HMCKernel, HMCState, Position
from credibly.spaces.bases.basis import iterate_batches

PILOT_DRAW_COUNT = 100
NEGLIGIBLE_LOG_WEIGHT_SD = 0.25
MIN_ESS_FRACTION = 0.3
MIN_NONNORMAL_VARIANCE = 1.0  # Of a row's predictor, for the row to enter the chains.
MAX_RESAMPLED_VARIANCE = 4.0  # Above it the posterior has a tail that normal draws do not reach.
TRANSITION_COUNT = 8
MAX_RESAMPLED_ROW_COUNT, MAX_CHAIN_ROW_COUNT = 10_000, 200
MERGE_RESOLUTIONS = (1e-6, 0.05, 0.1, 0.2, 0.4)  # Of the arcsinh of a predictor.


class CoefficientDraws(NamedTuple):
    coefficients: Floats  # One draw in each row.
    models: Indices  # The index of each draw's hyperparameters.
    method: str


@dataclass(frozen=True, eq=False)
class CorrectedPosterior:
    """A mixture of conditional posteriors, times the errors of some rows. An HMC `Target`."""

    conditionals: Sequence[ConditionalPosterior]
    weights: Floats
    blocks: Sequence[DesignBlock]
    likelihoods: Likelihoods

    gradient_cost = 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.weights), len(self.conditionals[0].whitened_mean)

    def take(self, rows: Indices) -> Self:
        blocks = [block.take(rows) for block in self.blocks]
        return replace(self, blocks=blocks, likelihoods=self.likelihoods.take(rows))

    def merge_similar_rows(self, coefficients: Floats) -> Self | None:
        """Merge rows with one response and similar predictors under some draws of `coefficients`.

        Return `None` if no rows remain, or too many.
        """
        family, response, offset, sites = self.likelihoods
        if not len(response.y):
            return None
        predictors = np.arcsinh(offset + multiply_blocks(self.blocks, coefficients.T))
        order = np.argsort(predictors[:, 0])
        for resolution in MERGE_RESOLUTIONS:
            keys = np.column_stack([np.floor(predictors / resolution), *response[:2]])[order]
            _, firsts, codes = np.unique(keys, True, True, axis=0)
            if len(firsts) <= MAX_CHAIN_ROW_COUNT:
                weights, *sums = (
                    np.bincount(codes, values[order])
                    for values in (response.weights, sites.shifts, sites.precisions)
                )
                merged = response.take(order[firsts])._replace(weights=weights)
                likelihoods = Likelihoods(family, merged, offset, Sites(*sums))
                return replace(self.take(order[firsts]), likelihoods=likelihoods)
        return None

    def propose_models(self, chain_count: int, rng: np.random.Generator) -> Indices:
        return resample(self.weights, chain_count, rng)

    def reparameterize(self, shift: Floats, matrix: Floats) -> Self:
        raise NotImplementedError

    def to_coefficients(self, models: Indices, z: Floats) -> Floats:
        coefficients = np.empty(z.shape)
        for model in np.unique(models):
            conditional, rows = self.conditionals[model], np.flatnonzero(models == model)
            coefficients[rows] = conditional.unwhiten((conditional.whitened_mean + z[rows]).T).T
        return coefficients

    def compute_log_weights(self, coefficients: Floats) -> Floats:
        return np.concatenate(
            [
                self.likelihoods.compute_errors(predictors).sum(axis=1)
                for predictors in self._split_predictors(coefficients)
            ]
        )

    def evaluate(self, models: Indices, z: Floats) -> Position:
        coefficients = self.to_coefficients(models, z)
        log_weights, gradients = [], []
        for predictors in self._split_predictors(coefficients):
            log_weights.append(self.likelihoods.compute_errors(predictors).sum(axis=1))
            slopes = self.likelihoods.compute_error_slopes(predictors)
            gradients.append(multiply_blocks_transposed(self.blocks, slopes.T).T)
        gradient = np.vstack(gradients)
        for model in np.unique(models):
            rows = np.flatnonzero(models == model)
            gradient[rows] = self.conditionals[model].whiten(gradient[rows].T).T
        return Position(models, z, coefficients, np.concatenate(log_weights), gradient)

    def _split_predictors(self, coefficients: Floats) -> Iterator[Floats]:
        batches = iterate_batches(len(coefficients), len(self.likelihoods.response.y), 2**15)
        return (multiply_blocks(self.blocks, coefficients[rows].T).T for rows in batches)


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Return a systematic sample of indices with the probabilities `weights`, in random order."""
    return rng.permutation(weights.cumsum()[:-1].searchsorted((np.arange(count) + 0.5) / count))


def sample_coefficients(
    fit: ModeFit,
    conditionals: Sequence[ConditionalPosterior],
    weights: Floats,
    rows: Indices,
    draw_count: int,
    rng: np.random.Generator,
) -> CoefficientDraws:
    """Draw from the mixture of `conditionals`, with the exact likelihood in `rows`."""
    full = CorrectedPosterior(conditionals, weights, fit.posterior.design.blocks, fit.likelihoods)
    models = full.propose_models(draw_count, rng)
    z = rng.standard_normal((draw_count, full.shape[1]))
    z -= z.mean(axis=0)  # This removes most of the Monte Carlo error of posterior means.
    coefficients = full.to_coefficients(models, z)
    approximate = CoefficientDraws(coefficients, models, "normal")
    if not len(rows):
        return approximate
    target = full.take(rows)
    is_small = len(rows) <= MAX_RESAMPLED_ROW_COUNT
    if (
        is_small
        and target.compute_log_weights(coefficients[:PILOT_DRAW_COUNT]).std()
        < NEGLIGIBLE_LOG_WEIGHT_SD
    ):
        return approximate
    variances = fit.mode.conditional.compute_row_variances(target.blocks)
    if is_small:
        importance = softmax(target.compute_log_weights(coefficients))
        if compute_ess_fraction(importance) >= MIN_ESS_FRACTION:
            selected = resample(importance, draw_count, rng)
            coefficients, models, z = coefficients[selected], models[selected], z[selected]
            approximate = CoefficientDraws(coefficients, models, "resampled")
            if variances.max() < MAX_RESAMPLED_VARIANCE or not fit.family.is_log_concave:
                return approximate
    if fit.family.is_log_concave:
        target = target.take(np.flatnonzero(variances > MIN_NONNORMAL_VARIANCE))
    if not (merged := target.merge_similar_rows(coefficients[:3])):
        return approximate
    half = slice(draw_count // 2)  # Chains cost much more than normal draws do.
    position = _run_chains(merged, models[half], z[half], rng)
    return CoefficientDraws(position.coefficients, position.models, "hamiltonian")


def _run_chains(
    target: CorrectedPosterior, models: Indices, z: Floats, rng: np.random.Generator
) -> Position:
    """Advance one chain for each draw. They are many, so one transition measures the acceptance."""
    kernel = HMCKernel(target, len(models), model_move_interval=3, step_size=0.5)
    with np.errstate(all="ignore"):
        state = HMCState(target.evaluate(models, z))
    for _ in range(TRANSITION_COUNT):
        state, acceptance, _ = kernel.step(state, rng)
        step_size = kernel.step_size * math.exp(acceptance - 0.7)
        kernel = replace(kernel, step_size=max(step_size, 0.25))
    return state.position
