"""Likelihoods that depend on the parameters through a linear predictor."""

from typing import Protocol

from credibly._core import Floats


class Likelihood(Protocol):
    """A function of the predictor η, which runs along the last axis."""

    def evaluate(self, predictors: Floats) -> tuple[Floats, Floats]:
        """Return the log likelihood and its gradient in η."""

    def factor_information(self, predictor: Floats, design: Floats) -> Floats:
        """Return a matrix W such that WᵀW is the information on β, where η = design β."""

    def get_monitored_statistics(self, predictors: Floats) -> Floats:
        """Return the statistics (columns) of each draw (rows) whose chains must converge."""
