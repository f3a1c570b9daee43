"""A random density on [0, 1], tabulated on a grid."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly._core import Floats
from credibly._numerics.piecewise import PiecewiseFunctions
from credibly._numerics.quantiles import compute_sorted_quantiles
from credibly._numerics.units import compute_sd
from credibly.inference.bands import (
    SQRT_LINK,
    BandSource,
    TabulatedDraws,
    compute_band,
    get_draw_count,
)
from credibly.inference.mcmc.trace import Trace

MIN_STEP_COUNT = 512


class UnitDensity(ABC):
    """It is summarised from `stored` draws. A subclass overrides what it has closed forms for."""

    @property
    @abstractmethod
    def stored(self) -> PiecewiseFunctions: ...

    @abstractmethod
    def sample(self, draw_count: int, rng: np.random.Generator) -> PiecewiseFunctions: ...

    def get_undersmoothed_sources(self, rng: np.random.Generator) -> Sequence[BandSource]:
        """Return the distributions of the square root of the density under rougher priors."""
        return ()

    def sample_at_least(self, draw_count: int, rng: np.random.Generator) -> PiecewiseFunctions:
        return self.stored if draw_count <= len(self.stored) else self.sample(draw_count, rng)

    @cached_property
    def grid(self) -> Floats:
        """The nodes, with wide cells subdivided."""
        nodes = self.mean.nodes
        factor = math.ceil(MIN_STEP_COUNT / (len(nodes) - 1))
        positions = np.arange(factor * (len(nodes) - 1) + 1) / factor
        return np.interp(positions, range(len(nodes)), nodes)

    @cached_property
    def mean(self) -> PiecewiseFunctions:
        return self.stored.with_values(self.stored.values.mean(axis=0))

    @cached_property
    def sd(self) -> PiecewiseFunctions:
        return self.stored.with_values(compute_sd(self.stored.values))

    def quantiles(self, q: Sequence[float]) -> PiecewiseFunctions:
        return self.stored.with_values(compute_sorted_quantiles(self._sorted_values, q))

    def build_band(self, level: float, rng: np.random.Generator) -> PiecewiseFunctions:
        draws = self.sample_at_least(get_draw_count(level), rng)
        sources = [TabulatedDraws(np.sqrt(draws.values)), *self.get_undersmoothed_sources(rng)]
        band = compute_band(sources, SQRT_LINK, draws.nodes, level, rng)
        return draws.with_values(band.evaluate(band.grid))

    def compute_cdf_sd(self, coordinates: Floats) -> Floats:
        return np.asarray(np.interp(coordinates, self.grid, self._sorted_cdfs.std(axis=1)))

    def compute_cdf_quantiles(self, q: Sequence[float]) -> PiecewiseFunctions:
        return PiecewiseFunctions(self.grid, compute_sorted_quantiles(self._sorted_cdfs, q))

    @cached_property
    def _sorted_values(self) -> Floats:
        return np.sort(self.stored.values.T.copy())

    @cached_property
    def _sorted_cdfs(self) -> Floats:
        return np.sort(np.minimum(self.stored.integrate(self.grid).T, 1, order="C"))


@dataclass(frozen=True, eq=False)
class MCMCDensity(UnitDensity):
    """A density whose draws are computed from those of a sampler."""

    trace: Trace

    @abstractmethod
    def tabulate(self, draws: Floats) -> PiecewiseFunctions: ...

    @cached_property
    def stored(self) -> PiecewiseFunctions:
        return self.tabulate(self.trace.flat_draws)

    def sample(self, draw_count: int, rng: np.random.Generator) -> PiecewiseFunctions:
        return self.tabulate(self.trace.select_draws(draw_count, rng))
