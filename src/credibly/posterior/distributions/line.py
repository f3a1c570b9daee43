"""A random density on [0, 1], mapped to a density and a distribution function of x."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from credibly._core import Floats
from credibly._numerics.piecewise import PiecewiseFunctions
from credibly.inference.bands import PROBABILITY_LINK, compute_band
from credibly.posterior.distributions.density import UnitDensity
from credibly.spaces.domain import QuadratureRule
from credibly.spaces.interval import REAL_LINE
from credibly.spaces.transforms.unit_interval import UnitIntervalTransform

GAUSS_NODES = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)


class AxisRange(NamedTuple):
    """The x axis of a plot."""

    low: float
    high: float
    logarithmic: bool


class EmpiricalHistogram(NamedTuple):
    edges: Floats
    probabilities: Floats


class KolmogorovDraws(NamedTuple):
    """A band source of constant width, whose draws are at a grid of its own (Donsker's theorem)."""

    get_center: Callable[[Floats], Floats]
    sample_batches: Callable[[int, np.random.Generator], Iterable[Floats]]

    def moments(self, coordinates: Floats) -> Floats:
        return np.array([self.get_center(coordinates), np.ones(len(coordinates))])

    def iterate_draws(
        self, grid: Floats, draw_count: int, rng: np.random.Generator
    ) -> Iterable[Floats]:
        return self.sample_batches(draw_count, rng)


@dataclass(frozen=True, eq=False)
class DensityCDF:
    """The distribution function of x that a random density of its coordinate implies."""

    density: UnitDensity
    transform: UnitIntervalTransform
    empirical: PiecewiseFunctions  # The distribution function of the data's coordinates.
    axis: AxisRange

    @cached_property
    def grid_coordinates(self) -> Floats:
        """The density's grid, with an end at infinity moved inwards."""
        grid = self.density.grid.copy()
        interior = grid[[0, -1]] + (grid[[1, -2]] - grid[[0, -1]]) / 16
        grid[[0, -1]] = np.where(self.transform.margins, interior, [0, 1])
        return grid

    @cached_property
    def rule(self) -> QuadratureRule:
        return REAL_LINE.build_trapezoid_rule(self.transform.inverse(self.grid_coordinates))

    @cached_property
    def gauss_rule(self) -> QuadratureRule:
        """A rule on [0, 1], with two Gauss nodes in each cell of the grid."""
        steps = np.diff(self.density.grid)[:, None]
        nodes = (self.density.grid[:-1, None] + steps * GAUSS_NODES).ravel()
        return QuadratureRule(nodes, np.repeat(steps / 2, 2))

    @property
    def draw_size(self) -> int:
        return len(self.density.grid)

    def mean(self, x: Floats) -> Floats:
        return np.asarray(np.minimum(self.density.mean.integrate(self.transform.forward(x))[0], 1))

    def sd(self, x: Floats) -> Floats:
        return self.density.compute_cdf_sd(self.transform.forward(x))

    def quantiles(self, x: Floats, q: Sequence[float]) -> Floats:
        return self.density.compute_cdf_quantiles(q).evaluate(self.transform.forward(x))

    def sample(self, x: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
        draws = self.density.sample(draw_count, rng)
        return np.minimum(draws.integrate(self.transform.forward(x)), 1)

    def build_band(self, level: float, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        source = KolmogorovDraws(self._interpolate_empirical, self._sample_batches)
        return compute_band([source], PROBABILITY_LINK, self.rule.coordinates, level, rng).evaluate

    def sample_quantile(self, q: float, draw_count: int, rng: np.random.Generator) -> Floats:
        draws = self.density.sample(draw_count, rng)
        return self.to_interior_points(draws.invert_integral(np.full(draw_count, q)))

    def sample_atoms(self, draw_count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        nodes, weights = self.gauss_rule
        masses = self.density.sample(draw_count, rng).evaluate(nodes) * weights
        return self.transform.inverse(nodes), masses

    def invert_mean(self, probabilities: Floats) -> Floats:
        return self.to_interior_points(self.density.mean.invert_integral(probabilities))

    def to_interior_points(self, coordinates: Floats) -> Floats:
        return self.transform.inverse(np.clip(coordinates, 1e-15, 1 - 1e-15))

    def _interpolate_empirical(self, x: Floats) -> Floats:
        grid = self.density.grid
        return np.asarray(
            np.interp(self.transform.forward(x), grid, self.empirical.evaluate(grid)[0])
        )

    def _sample_batches(self, draw_count: int, rng: np.random.Generator) -> list[Floats]:
        return [self.density.sample_at_least(draw_count, rng).integrate(self.grid_coordinates)]


@dataclass(frozen=True, eq=False)
class LineDensity:
    """The density of x, from `n` observations."""

    cdf: DensityCDF
    n: float
    histogram: EmpiricalHistogram

    @property
    def rule(self) -> QuadratureRule:
        return self.cdf.rule

    @property
    def draw_size(self) -> int:
        return self.cdf.draw_size

    def evaluate(self, densities: PiecewiseFunctions, x: Floats) -> Floats:
        """Convert densities of the coordinate to densities at `x`."""
        transform = self.cdf.transform
        return densities.evaluate(transform.forward(x)) * np.exp(transform.log_jacobian(x))

    def mean(self, x: Floats) -> Floats:
        return np.asarray(self.evaluate(self.cdf.density.mean, x)[0])

    def log_mean(self, x: Floats) -> Floats:
        densities = self.cdf.density.mean.evaluate(self.cdf.transform.forward(x))[0]
        return np.asarray(np.log(densities) + self.cdf.transform.log_jacobian(x))

    def sd(self, x: Floats) -> Floats:
        return np.asarray(self.evaluate(self.cdf.density.sd, x)[0])

    def quantiles(self, x: Floats, q: Sequence[float]) -> Floats:
        return self.evaluate(self.cdf.density.quantiles(q), x)

    def sample(self, x: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
        return self.evaluate(self.cdf.density.sample(draw_count, rng), x)

    def build_band(self, level: float, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        return partial(self._evaluate_band, self.cdf.density.build_band(level, rng), level)

    def _evaluate_band(self, band: PiecewiseFunctions, level: float, x: Floats) -> Floats:
        """Outside the data's range, all that is known of a decreasing tail is that it has no data.

        Its mass is about Exp(1) / n, and at least the density times the distance from the range.
        If that side is unbounded, the density may also be zero.
        """
        first, last = self.histogram.edges[[0, -1]]
        nearest = np.clip(x, first, last)
        low, high = self.evaluate(band, x)
        is_tail = (x != nearest) & np.isfinite(self.cdf.transform.log_jacobian(x))
        tail_bound = np.log(4 / (1 - level)) / (self.n * np.abs(x - nearest)[is_tail])
        tail_bound = np.minimum(tail_bound, self.evaluate(band, nearest[is_tail])[1])
        high[is_tail] = np.maximum(high[is_tail], tail_bound)
        is_unbounded = np.isinf(self.cdf.transform.bounds)
        low[(x < first) & is_unbounded[0] | (x > last) & is_unbounded[1]] = 0
        return np.array([low, high])
