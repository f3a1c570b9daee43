"""The posterior over models and coefficients, in the whitened coordinates that HMC samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from credibly._core import Floats, Indices
from credibly.inference.latent_gaussian.laplace import LaplaceApproximation
from credibly.inference.mcmc.hmc import Position
from credibly.likelihoods import Likelihood
from credibly.priors.quantile_transform import QuantileTransform

MAX_WORK = 2e10  # Entries of the design, summed over all gradients: about a minute.


@dataclass(frozen=True, eq=False)
class WhitenedPosterior:
    """Each model is one value of the hyperparameters. Arrays are padded to the largest model."""

    likelihood: Likelihood
    transform: QuantileTransform | None
    designs: Sequence[Floats]  # The distinct ones.
    design_indices: Indices
    sds: Floats
    modes: Floats
    factors: Floats
    proposal_cdf: Floats
    log_offsets: Floats  # Each model's prior weight and volume, over its proposal probability.

    @classmethod
    def from_approximations(
        cls, likelihood: Likelihood, approximations: Sequence[LaplaceApproximation]
    ) -> Self:
        size = max(len(model.mode) for model in approximations)
        modes, sds = np.zeros((2, len(approximations), size))
        factors = np.tile(np.eye(size), (len(approximations), 1, 1))
        for row, model in enumerate(approximations):
            k = len(model.mode)
            modes[row, :k], sds[row, :k], factors[row, :k, :k] = (
                model.mode,
                model.prior.sds,
                model.factor,
            )
        designs = {id(model.prior.design): model.prior.design for model in approximations}
        log_priors = np.array([model.prior.log_prior for model in approximations])
        # Models are proposed by their approximate weights, tempered in case those are inaccurate.
        log_proposals = 0.8 * np.array([model.log_weight for model in approximations])
        log_volumes = np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return cls(
            likelihood,
            approximations[0].prior.transform,
            list(designs.values()),
            np.array([list(designs).index(id(model.prior.design)) for model in approximations]),
            sds,
            modes,
            factors,
            softmax(log_proposals).cumsum(),
            log_priors + log_volumes - log_proposals,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.modes.shape

    @property
    def gradient_cost(self) -> float:
        return min(max(self.designs[0].size, 2**15), 2**20) / MAX_WORK

    def propose_models(self, chain_count: int, rng: np.random.Generator) -> Indices:
        return self.proposal_cdf[:-1].searchsorted(rng.random(chain_count))

    def reparameterize(self, shift: Floats, matrix: Floats) -> Self:
        modes = self.modes + self.factors[0] @ shift
        return replace(self, modes=modes, factors=(self.factors[0] @ matrix)[None])

    def evaluate(self, models: Indices, z: Floats) -> Position:
        sds = self.sds[models]
        normals = self.modes[models] + _multiply_by_model(z, self.factors.mT, models)
        values, slopes = self.transform(normals) if self.transform else (normals, 1.0)
        coefficients = sds * values
        log_likelihoods, scores = self._evaluate_likelihood(models, coefficients)
        gradient = z + _multiply_by_model(scores * sds * slopes - normals, self.factors, models)
        log_ratios = (z * z - normals * normals).sum(axis=1) / 2
        remainder = log_likelihoods + log_ratios + self.log_offsets[models]
        return Position(models, z, coefficients, remainder, gradient)

    def _evaluate_likelihood(self, models: Indices, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the log likelihood of each chain, and its gradient in the coefficients."""
        if len(self.designs) == 1:
            values, gradients = self.likelihood.evaluate(coefficients @ self.designs[0].T)
            return values, gradients @ self.designs[0]
        designs = [self.designs[index] for index in self.design_indices[models]]
        predictors = [d @ row[: d.shape[1]] for d, row in zip(designs, coefficients, strict=True)]
        values, gradients = self.likelihood.evaluate(np.array(predictors))
        scores = np.zeros_like(coefficients)
        for score, design, gradient in zip(scores, designs, gradients, strict=True):
            score[: design.shape[1]] = gradient @ design
        return values, scores


def _multiply_by_model(rows: Floats, matrices: Floats, models: Indices) -> Floats:
    """Return each row times the matrix of its model."""
    if len(matrices) == 1:
        return np.asarray(rows @ matrices[0])
    return np.array([row @ matrices[model] for row, model in zip(rows, models, strict=True)])
