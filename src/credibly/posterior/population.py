"""The posterior of a distribution function, and of the numbers that it determines."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
lazy from matplotlib.axes import Axes

from credibly._core import Floats, Seed, check_bounds, check_draw_count, check_number
from credibly.posterior.distributions.line import AxisRange
from credibly.posterior.function import Functionals, FunctionDistribution, FunctionPosterior
from credibly.posterior.scalar import ScalarPosterior
lazy from credibly.plots.density import configure_x_axis


class CDFDistribution(FunctionDistribution, Protocol):
    """The computations behind a random distribution function F."""

    @property
    def axis(self) -> AxisRange: ...

    def sample_quantile(self, q: float, draw_count: int, rng: np.random.Generator) -> Floats:
        """Draw the least x with F(x) ≥ q."""

    def sample_atoms(self, draw_count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return points, and draws of their probabilities, that integrate smooth functions."""

    def invert_mean(self, probabilities: Floats) -> Floats:
        """Return the quantiles of the posterior mean of F."""


@dataclass(frozen=True, eq=False, repr=False)
class PopulationPosterior[Distribution: FunctionDistribution](FunctionPosterior[Distribution]):
    """A function that determines the distribution of a real variable X."""

    @property
    @abstractmethod
    def _cdf(self) -> CDFDistribution: ...

    def population_quantile(self, q: float, *, draws: int = 4000) -> ScalarPosterior:
        """Compute the posterior of the quantile `q` of X.

        Returns
        -------
        ScalarPosterior
        """
        q = check_number(q, "q", 0, 1)
        draws = check_draw_count(draws, self._cdf.draw_size)
        return self._to_scalar(
            self._cdf.sample_quantile(q, draws, self._get_rng()), f"quantile {q:g}"
        )

    def probability(
        self, *, above: float | None = None, below: float | None = None, draws: int = 4000
    ) -> ScalarPosterior:
        """Compute the posterior of P(above < X ≤ below). Either limit may be omitted.

        Returns
        -------
        ScalarPosterior
        """
        bounds = zip((-1.0, 1.0), check_bounds(above, below), strict=True)
        limits = {sign: bound for sign, bound in bounds if np.isfinite(bound)}
        draws = check_draw_count(draws, self._cdf.draw_size)
        cdfs = self._cdf.sample(np.array(list(limits.values())), draws, self._get_rng())
        return self._to_scalar(cdfs @ np.array(list(limits)) + (1.0 not in limits), "probability")

    def predictive(self, *, draws: int = 1000, rng: Seed = None) -> Floats:
        """Draw independent new observations.

        Returns
        -------
        ndarray of shape (draws,)
        """
        return self._cdf.invert_mean(np.random.default_rng(rng).random(check_draw_count(draws)))

    def _plot_curve(self, ax: Axes | None, level: float) -> Axes:
        return configure_x_axis(super()._plot_curve(ax, level), *self._cdf.axis)

    def _get_functionals(self) -> Functionals:
        return {
            "mean": partial(self._sample_moment, 1),
            "variance": partial(self._sample_moment, 2),
            "sd": lambda count: np.sqrt(np.maximum(self._sample_moment(2, count), 0)),
            "median": lambda count: self._cdf.sample_quantile(0.5, count, self._get_rng()),
        }

    def _sample_moment(self, order: int, draw_count: int) -> Floats:
        """Draw the mean or, for `order` 2, the variance."""
        x, masses = self._cdf.sample_atoms(draw_count, self._get_rng())
        origin = float(masses[0] @ x)  # Near the mean, so that squares do not cancel.
        shift = masses @ (x - origin)
        return origin + shift if order == 1 else masses @ (x - origin) ** 2 - shift**2


@dataclass(frozen=True, eq=False, repr=False)
class DistributionPosterior(PopulationPosterior[CDFDistribution]):
    """The posterior of F(x) = P(X ≤ x).

    Its band has constant width, and contains `level` of the posterior. Its named functionals are
    "mean", "variance", "sd" and "median".
    """

    @property
    def _cdf(self) -> CDFDistribution:
        return self.distribution
