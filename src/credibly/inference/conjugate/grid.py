"""The posterior over a grid of fixed priors and noise correlations."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credibly.design.terms import GridIndex, Hyperparameter
from credibly.inference.conjugate.diagonalization import (
    DiagonalizedModel,
    FixedHyperparameters,
    VarianceRatioQuadrature,
    integrate_variance_ratio,
)
from credibly.inference.hyperparameters import HyperparameterGrid
from credibly.priors import GaussianPrior


class ConjugateFit(NamedTuple):
    """The fit at one point of the grid, with the variance ratio integrated out."""

    prior: GaussianPrior
    correlation: float
    model: DiagonalizedModel
    quadrature: VarianceRatioQuadrature  # Its weights include the grid point's prior.

    @property
    def log_weight(self) -> float:
        return float(np.logaddexp.reduce(self.quadrature.log_weights))

    @property
    def ratio(self) -> float:
        """The most probable variance ratio."""
        return float(self.quadrature.ratios[self.quadrature.log_weights.argmax()])


def get_correlation_grid(n: int, basis_size: int) -> list[tuple[float, float]]:
    """Return correlations and their log prior weights: half on zero, half uniform to 0.99.

    They are equally spaced in artanh ρ, where the standard error is about 1 / √n, and fewer when a
    large basis makes each fit expensive.
    """
    step = min(max(2.5 / math.sqrt(n), 0.02, basis_size / 4096), 0.3)
    values = np.tanh(np.arange(step, math.atanh(0.99), step)).tolist()
    return [(0.0, 0.0), *((rho, math.log(step * (1 - rho**2))) for rho in values)]


class ConjugateGrid(HyperparameterGrid[ConjugateFit]):
    """An index is that of a prior and of a correlation. Each costs one decomposition."""

    def __init__(
        self,
        priors: list[tuple[GaussianPrior, float]],
        correlations: list[tuple[float, float]],
        diagonalize: Callable[[GaussianPrior, float], DiagonalizedModel],
        fixed: FixedHyperparameters,
    ) -> None:
        super().__init__(
            [Hyperparameter("prior"), Hyperparameter("correlation", is_continuous=True)]
        )
        self.priors = priors
        self.correlations = correlations
        self.fixed = fixed
        self._diagonalize = diagonalize

    def find_correlation_index(self, correlation: float) -> int:
        return int(np.argmin([abs(value - correlation) for value, _ in self.correlations]))

    def find_prior_index(self, prior: GaussianPrior) -> int:
        return [candidate for candidate, _ in self.priors].index(prior)

    def find_white_noise_fit(self) -> ConjugateFit:
        """Return the most probable fit so far without correlation."""
        fits = (fit for fit in self.visited.values() if not fit.correlation)
        return max(fits, key=lambda fit: fit.log_weight)

    def contains(self, index: GridIndex) -> bool:
        return 0 <= index[0] < len(self.priors) and 0 <= index[1] < len(self.correlations)

    def _fit(self, index: GridIndex) -> ConjugateFit:
        prior, prior_weight = self.priors[index[0]]
        rho, rho_weight = self.correlations[index[1]]
        model = self._diagonalize(prior, rho)
        quadrature = integrate_variance_ratio(model, self.fixed)
        quadrature = quadrature._replace(
            log_weights=quadrature.log_weights + prior_weight + rho_weight
        )
        return ConjugateFit(prior, rho, model, quadrature)
