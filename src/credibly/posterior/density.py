"""The posterior of a density, on the real line or on a space."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr
lazy from matplotlib.axes import Axes

from credibly._core import (
    Floats,
    InputError,
    Seed,
    check_count,
    check_draw_count,
    check_number,
    limit_blas_threads,
    to_vector,
    warn_missing,
)
from credibly._numerics.piecewise import PiecewiseFunctions
from credibly.posterior.credible_sets import Center, HolderRadius, MultiscaleSet
from credibly.posterior.distributions.line import DensityCDF, LineDensity
from credibly.posterior.function import Functionals, FunctionDistribution, FunctionPosterior
from credibly.posterior.population import DistributionPosterior, PopulationPosterior
from credibly.posterior.scalar import ScalarPosterior
from credibly.priors.eigenvalues import Function
from credibly.spaces import Wavelets
from credibly.spaces.domain import find_missing_points
from credibly.spaces.norms import get_multiscale_weights
lazy from credibly.plots.density import add_histogram
lazy from credibly.posterior.modes import count_modes

MAX_HAAR_LEVELS = 12


class DensityDistribution(FunctionDistribution, Protocol):
    def log_mean(self, coordinates: Floats, /) -> Floats: ...


class SpatialDensityDistribution(DensityDistribution, Protocol):
    def sample_points(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw coordinates from the posterior mean."""


@dataclass(frozen=True, eq=False, repr=False)
class BaseDensityPosterior[Distribution: DensityDistribution](FunctionPosterior[Distribution]):
    """A density on any domain. Its `mean` is also the density of a new observation."""

    @limit_blas_threads()
    def log_predictive(self, at: Any = None) -> Floats:
        """Compute the logarithm of `mean`, which stays finite far into the tails.

        Returns
        -------
        ndarray of shape (point_count,)
        """
        return self.distribution.log_mean(self._to_coordinates(at))

    @limit_blas_threads()
    def log_score(self, x: Any) -> float:
        """Compute the mean log predictive density of new observations. Higher is better.

        Returns
        -------
        float
        """
        coordinates = self.domain.to_coordinates(x, "x")
        if (is_missing := find_missing_points(coordinates)).all():
            raise InputError("x has no observations. Pass at least one.")
        warn_missing(int(is_missing.sum()), len(coordinates))
        return float(self.distribution.log_mean(coordinates[~is_missing]).mean())


@dataclass(frozen=True, eq=False, repr=False)
class SpatialDensityPosterior(BaseDensityPosterior[SpatialDensityDistribution]):
    """A density on a space, with respect to length, area, or the number of vertices.

    Its named functionals are "entropy", "integral_of_square" and "maximum".
    """

    @limit_blas_threads()
    def predictive(self, *, draws: int = 1000, rng: Seed = None) -> NDArray[Any]:
        """Draw independent new observations.

        Returns
        -------
        ndarray with one point in each of `draws` rows
        """
        points = self.distribution.sample_points(
            check_draw_count(draws), np.random.default_rng(rng)
        )
        return self.domain.from_coordinates(points)

    def _get_functionals(self) -> Functionals:
        return {
            "entropy": lambda count: entr(self._sample_grid(count)) @ self.grid_weights,
            "integral_of_square": lambda count: self._sample_grid(count) ** 2 @ self.grid_weights,
            "maximum": lambda count: self._sample_grid(count).max(axis=1),
        }


@dataclass(frozen=True, eq=False, repr=False)
class DensityPosterior(BaseDensityPosterior[LineDensity], PopulationPosterior[LineDensity]):
    """A density on the real line, which is zero outside its bounds.

    Its named functionals are "mean", "variance", "sd", "median", "entropy", "integral_of_square"
    and "modes".
    """

    @cached_property
    def cdf(self) -> DistributionPosterior:
        """The posterior of the distribution function."""
        info = self.info.derive("Distribution function", "probability")
        return DistributionPosterior(info, self._cdf, self.domain)

    def modes(self, *, least: float = 0.01, draws: int = 2000) -> ScalarPosterior:
        """Compute the posterior of the number of modes.

        Parameters
        ----------
        least
            The excess mass that a peak needs, above the minimum that separates it from a higher
            one. Without a threshold, every oscillation of a rough draw would be a mode.
        draws
            The number of draws.

        Returns
        -------
        ScalarPosterior
        """
        min_mass = check_number(least, "least", 0, 1, closed=True)
        grid = self.grid
        paths = self._sample_unit_densities(draws)
        densities = self.distribution.evaluate(paths, grid)
        pairs = zip(densities, paths.integrate(self._cdf.grid_coordinates), strict=True)
        return self._to_scalar(np.array([count_modes(grid, *p, min_mass) for p in pairs]), "modes")

    @limit_blas_threads()
    def multiscale_set(
        self,
        *,
        level: float = 0.95,
        levels: int | None = None,
        centre: Center = "data",
        holder_radius: HolderRadius = None,
        smoothness: float | None = None,
    ) -> MultiscaleSet:
        """Compute a ball in the multiscale norm that contains `level` of the posterior.

        It concerns the first 2^levels Haar coefficients of the density of the coordinate. By
        default 2^levels is about ∛n, the optimal cut-off for smoothness 1. The other parameters are
        those of `SequencePosterior.multiscale_set`.

        Returns
        -------
        MultiscaleSet
        """
        default = max(int(np.log2(self.distribution.n) / 3), 1)
        levels = default if levels is None else check_count(levels, "levels")
        if levels > MAX_HAAR_LEVELS:
            raise InputError(f"levels can be at most {MAX_HAAR_LEVELS}, but it is {levels}.")
        coefficients = HaarCoefficients(self.distribution, 2**levels)
        weights = 1 / get_multiscale_weights(2**levels)
        return MultiscaleSet.from_level(
            level, coefficients, weights, self._get_rng(), centre, holder_radius, smoothness
        )

    @property
    def _cdf(self) -> DensityCDF:
        return self.distribution.cdf

    def _plot_curve(self, ax: Axes | None, level: float) -> Axes:
        return add_histogram(super()._plot_curve(ax, level), *self.distribution.histogram)

    def _get_functionals(self) -> Functionals:
        nodes, weights = self._cdf.gauss_rule
        log_jacobians = self._cdf.transform.log_jacobian(self._cdf.transform.inverse(nodes))

        def sample(count: int) -> Floats:
            return self._sample_unit_densities(count).evaluate(nodes)

        return {
            **super()._get_functionals(),
            "entropy": lambda count: (entr(f := sample(count)) - f * log_jacobians) @ weights,
            "integral_of_square": lambda count: (
                sample(count) ** 2 * np.exp(log_jacobians) @ weights
            ),
            "modes": lambda count: self.modes(draws=count).values,
        }

    def _sample_unit_densities(self, draws: int) -> PiecewiseFunctions:
        draws = check_draw_count(draws, 2 * self._cdf.draw_size)
        return self._cdf.density.sample(draws, self._get_rng())


@dataclass(frozen=True, eq=False)
class HaarCoefficients:
    """The first `count` Haar coefficients of the density of the coordinate."""

    line: LineDensity
    count: int

    regularity = np.inf

    def get_observed(self) -> Floats:
        return np.asarray(self._transform(self.line.cdf.empirical.evaluate(self._edges))[0])

    def mean(self) -> Floats:
        return np.asarray(self._transform(self.line.cdf.density.mean.integrate(self._edges))[0])

    def sample_batches(self, draw_count: int, rng: np.random.Generator) -> Iterator[Floats]:
        yield self._transform(self.line.cdf.density.sample(draw_count, rng).integrate(self._edges))

    def project_function(self, function: Function) -> Floats:
        """Project a density of x, by the midpoint rule on a fine grid."""
        cell_count = max(16 * self.count, 2**15)
        transform = self.line.cdf.transform
        x = transform.inverse((np.arange(cell_count) + 0.5) / cell_count)
        masses = np.asarray(function(x), float) / np.exp(transform.log_jacobian(x)) / cell_count
        return self._transform(np.append(0, masses.cumsum())[:: cell_count // self.count])

    def compute_envelope(self, centers: Floats, half_widths: Floats, at: Any) -> Floats:
        haar = Wavelets(1)
        # Each cell is in the support of one function per level, of height √(the level's size).
        half_width = sum(
            np.repeat(half_widths[a:b] * np.sqrt(b - a), self.count // (b - a))
            for a, b in itertools.pairwise([0, *haar.sizes(self.count)])
        )
        rows = np.array([haar.inverse(centers) * np.sqrt(self.count), half_width])
        return self.line.evaluate(PiecewiseFunctions(self._edges, rows), to_vector(at, "at"))

    @property
    def _edges(self) -> Floats:
        return np.arange(self.count + 1) / self.count

    def _transform(self, cdfs: Floats) -> Floats:
        return Wavelets(1).transform(np.diff(cdfs) * np.sqrt(self.count))
