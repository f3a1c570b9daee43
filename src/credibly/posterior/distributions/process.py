"""A function that is approximately Gaussian at each point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from credibly._core import Floats, Indices
from credibly._numerics.chebyshev import PiecewiseChebyshev
from credibly._numerics.quantiles import compute_quantiles
from credibly.inference.bands import IDENTITY_LINK, compute_band, sample_in_batches
from credibly.spaces.bases.basis import iterate_batches
from credibly.spaces.domain import Domain, QuadratureRule

MIN_INTERPOLATION_SIZE = 30_000  # At more points, summaries are interpolated to ten digits.
PREDICTION_DRAW_COUNT = 4000


class Process(Protocol):
    """The posterior that the conjugate or the wavelet engine gives, at coordinates."""

    def get_resolution(self) -> int:
        """Return the number of equal steps that resolves all its detail."""

    def mean(self, coordinates: Floats) -> Floats: ...

    def moments(self, coordinates: Floats) -> Floats:
        """Return the mean and the standard deviation, with shape (2, point_count)."""

    def quantiles(
        self, coordinates: Floats, q: Sequence[float], noise: Floats | None = None, /
    ) -> Floats:
        """Return one row for each `q`. With the sds `noise`, they are of a new observation."""

    def sample(
        self, coordinates: Floats, draw_count: int, rng: np.random.Generator, /
    ) -> Floats: ...

    def compute_critical_value(
        self, grid: Floats, moments: Floats, level: float, rng: np.random.Generator, /
    ) -> float:
        """Return the number of sds within which `level` of the paths stay, on all of `grid`."""

    def undersmooth(self) -> Process:
        """Return the posterior under a rougher prior, whose spread outweighs its bias."""

    def derivative(self, order: int, domain: Domain, /) -> Process: ...


@dataclass(frozen=True, eq=False)
class RescaledProcess:
    """`unit` times a `Process` that was fitted to data in that unit."""

    process: Process
    unit: float

    def get_resolution(self) -> int:
        return self.process.get_resolution()

    def mean(self, coordinates: Floats) -> Floats:
        return self.unit * self.process.mean(coordinates)

    def moments(self, coordinates: Floats) -> Floats:
        return self.unit * self.process.moments(coordinates)

    def quantiles(
        self, coordinates: Floats, q: Sequence[float], noise: Floats | None = None, /
    ) -> Floats:
        noise = None if noise is None else noise / self.unit
        return self.unit * self.process.quantiles(coordinates, q, noise)

    def sample(self, coordinates: Floats, draw_count: int, rng: np.random.Generator, /) -> Floats:
        return self.unit * self.process.sample(coordinates, draw_count, rng)

    def compute_critical_value(
        self, grid: Floats, moments: Floats, level: float, rng: np.random.Generator, /
    ) -> float:
        return self.process.compute_critical_value(grid, moments / self.unit, level, rng)

    def undersmooth(self) -> Process:
        return replace(self, process=self.process.undersmooth())

    def derivative(self, order: int, domain: Domain, /) -> Process:
        return replace(self, process=self.process.derivative(order, domain))


@dataclass(frozen=True, eq=False)
class ProcessDistribution:
    """A `Process` on the user's `domain`, whose prior may be defined on a transformed one."""

    process: Process
    domain: Domain
    prior_domain: Domain
    fixed_rule: QuadratureRule | None = None

    draw_size = 0

    @cached_property
    def rule(self) -> QuadratureRule:
        if self.fixed_rule:
            return self.fixed_rule
        # A surface needs about twice as many nodes as a line, in each direction.
        node_count = self.process.get_resolution() * (1 if self.domain.dimension == 1 else 4)
        return self.prior_domain.get_quadrature_rule(node_count).rescale(
            self.prior_domain, self.domain
        )

    def mean(self, coordinates: Floats) -> Floats:
        return np.asarray(self._evaluate(lambda t: self.process.mean(t)[None], coordinates)[0])

    def sd(self, coordinates: Floats) -> Floats:
        return np.asarray(self.moments(coordinates)[1])

    def moments(self, coordinates: Floats) -> Floats:
        return self._evaluate(self.process.moments, coordinates)

    def quantiles(self, coordinates: Floats, q: Sequence[float]) -> Floats:
        return self._evaluate(lambda t: self.process.quantiles(t, q), coordinates)

    def sample(self, coordinates: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
        return self.process.sample(coordinates, draw_count, rng)

    def iterate_draws(
        self, grid: Floats, draw_count: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        return sample_in_batches(lambda count: self.sample(grid, count, rng), draw_count, len(grid))

    def build_band(self, level: float, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        grid = self.rule.coordinates
        undersmoothed = replace(self, process=self.process.undersmooth(), fixed_rule=self.rule)
        # The rougher process has the larger maximum, so its critical value suffices for both.
        get_value = partial(undersmoothed.process.compute_critical_value, grid)
        return compute_band(
            [self, undersmoothed],
            IDENTITY_LINK,
            grid,
            level,
            rng,
            get_critical_value=lambda moments: get_value(moments, level, rng),
        ).evaluate

    def differentiate(self, order: int) -> ProcessDistribution:
        self.prior_domain.get_chain_rule_factors(np.zeros(0), 1)  # It raises if there is none.
        return replace(self, process=self.process.derivative(order, self.domain))

    def _evaluate(self, function: Callable[[Floats], Floats], coordinates: Floats) -> Floats:
        is_small = len(coordinates) <= MIN_INTERPOLATION_SIZE or not self.domain.is_ordered
        if is_small or len(coordinates) <= 40 * len(self.rule.weights):
            return function(coordinates)

        def get_tolerance(values: Floats) -> Floats:
            return np.broadcast_to(1e-10 * np.abs(values).max(axis=1, keepdims=True), values.shape)

        width = 0.5 ** (len(self.rule.weights) - 2).bit_length()
        cells = PiecewiseChebyshev.from_points(coordinates[None], width)
        return cells.interpolate(lambda points: function(points[0]), get_tolerance, subdivisions=1)


class NoiseEstimate(NamedTuple):
    """The noise of a regression."""

    sort_keys: Floats  # Of the domain.
    sds: Floats  # At those keys, or a single value if it is constant.
    correlation: float = 0.0
    outliers: Indices = np.zeros(0, np.intp)
    shape: Floats | None = None  # Sorted, equally probable standardized values, if not normal.
    lower_limit: float = -np.inf  # Of an observation.


class ProcessNoise(NamedTuple):
    """The distribution of observations about a `ProcessDistribution`."""

    distribution: ProcessDistribution
    estimate: NoiseEstimate

    @property
    def correlation(self) -> float:
        return self.estimate.correlation

    @property
    def outliers(self) -> Indices:
        return self.estimate.outliers

    def compute_sds(self, coordinates: Floats) -> Floats:
        keys = self.distribution.domain.get_sort_key(coordinates)
        return np.interp(keys, self.estimate.sort_keys, self.estimate.sds)

    def compute_prediction_quantiles(
        self, coordinates: Floats, q: Sequence[float], sds: Floats | None, rng: np.random.Generator
    ) -> Floats:
        sds = self.compute_sds(coordinates) if sds is None else sds
        if (shape := self.estimate.shape) is None:
            return self.distribution.process.quantiles(coordinates, q, sds)
        noise = shape[np.arange(PREDICTION_DRAW_COUNT) * len(shape) // PREDICTION_DRAW_COUNT]
        variables = np.column_stack([rng.standard_normal(len(noise)), noise])
        mean, sd = self.distribution.moments(coordinates)
        scales = np.array([sd, sds])
        batches = iterate_batches(len(mean), len(noise))
        deviations = np.hstack([compute_quantiles(variables @ scales[:, b], q) for b in batches])
        return np.asarray(np.maximum(mean + deviations, self.estimate.lower_limit))
