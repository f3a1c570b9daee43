"""The likelihood of a log density, from its mean over the data and a quadrature rule."""

from dataclasses import dataclass

import numpy as np

from credibly._core import Floats


@dataclass(frozen=True, eq=False)
class QuadratureLikelihood:
    """n observations from a density proportional to `weights` · exp(w) at the nodes.

    The predictor is w at the nodes, followed by the mean of w over the data.
    """

    weights: Floats
    n: float

    def normalize(self, predictors: Floats) -> tuple[Floats, Floats]:
        """Return the probability of each node, and the log of the normalising sum."""
        maximum = predictors[..., :-1].max(axis=-1, keepdims=True)
        masses = np.exp(np.maximum(predictors[..., :-1] - maximum, -200))
        masses *= self.weights
        totals = masses.sum(axis=-1, keepdims=True)
        masses /= totals
        return masses, (maximum + np.log(totals))[..., 0]

    def evaluate(self, predictors: Floats) -> tuple[Floats, Floats]:
        masses, log_totals = self.normalize(predictors)
        gradient = np.full(predictors.shape, self.n)
        gradient[..., :-1] *= -masses
        return self.n * (predictors[..., -1] - log_totals), gradient

    def factor_information(self, predictor: Floats, design: Floats) -> Floats:
        masses, _ = self.normalize(predictor)
        centered = design[:-1] - masses @ design[:-1]
        centered *= np.sqrt(self.n * masses)[:, None]
        return np.asarray(centered)

    def get_monitored_statistics(self, predictors: Floats) -> Floats:
        """Return the mean log likelihood, and the mass at equally spaced and typical nodes."""
        masses, log_totals = self.normalize(predictors)
        typical = masses.mean(axis=0).cumsum().searchsorted(np.linspace(0.05, 0.95, 7))
        nodes = np.union1d(typical, np.linspace(0, len(self.weights) - 1, 6).astype(int))
        # A negligible density need not converge.
        floored = np.maximum(masses[:, nodes], 1 / (self.n + 1) / len(self.weights))
        return np.column_stack([predictors[:, -1] - log_totals, floored])
