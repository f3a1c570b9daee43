"""The hazard, cumulative hazard and survival function of one profile of covariates."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from credibly._core import Floats, Indices
from credibly.inference.bands import (
    IDENTITY_LINK,
    Link,
    TabulatedDraws,
    compute_band,
    get_draw_count,
)
from credibly.posterior.distributions.sampled import SampledFunction
from credibly.spaces.domain import QuadratureRule
from credibly.spaces.interval import REAL_LINE, Line

MAX_LOG = 600.0  # Its exponential does not overflow.


class FollowUpPeriod(Line):
    out_of_range_hint = "No one was followed for longer."


class CovariateProfile(NamedTuple):
    covariates: Floats
    stratum: int


class HazardModel(Protocol):
    """A posterior of hazards that are constant between `edges`."""

    @property
    def edges(self) -> Floats: ...

    def sample_hazards(
        self, profile: CovariateProfile, draw_count: int | None, rng: np.random.Generator
    ) -> Floats:
        """Return draws (rows) of the hazard in each cell, or all the stored ones for `None`."""

    def sample_undersmoothed_hazards(
        self, profile: CovariateProfile, draw_count: int, rng: np.random.Generator
    ) -> list[Floats]:
        """Return the same under each of several rougher priors."""


def find_cells(edges: Floats, times: Floats) -> tuple[Indices, Floats]:
    """Return the cell of each time, and the fraction of the cell that precedes it."""
    cells = edges[1:-1].searchsorted(times)
    return cells, np.clip((times - edges[cells]) / np.diff(edges)[cells], 0, 1)


def integrate_hazards(hazards: Floats, edges: Floats) -> Floats:
    """Return the integral of each row of `hazards` up to each edge."""
    return np.pad(np.cumsum(hazards * np.diff(edges), axis=1), ((0, 0), (1, 0)))


@dataclass(frozen=True, eq=False)
class TimeFunction(SampledFunction):
    """Each draw is a table at the edges of the cells, interpolated linearly and then mapped."""

    model: HazardModel
    profile: CovariateProfile

    name: ClassVar[str]

    @abstractmethod
    def _tabulate(self, hazards: Floats) -> Floats: ...

    @abstractmethod
    def _compute_band_table(self, tables: Floats, level: float, rng: np.random.Generator) -> Floats:
        """Return the limits of a band that contains `level` of these tables."""

    def _map(self, values: Floats) -> Floats:
        return values

    @cached_property
    def rule(self) -> QuadratureRule:
        return REAL_LINE.build_trapezoid_rule(self.model.edges)

    def sample_parameters(self, draw_count: int | None, rng: np.random.Generator) -> Floats:
        return self._tabulate(self.model.sample_hazards(self.profile, draw_count, rng))

    def evaluate(self, parameters: Floats, coordinates: Floats) -> Floats:
        cells, weights = find_cells(self.model.edges, coordinates)
        return self._map(parameters[:, cells] * (1 - weights) + parameters[:, cells + 1] * weights)

    def build_band(self, level: float, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        draw_count = get_draw_count(level)
        tables = self.stored_parameters
        tables = self.sample_parameters(draw_count, rng) if draw_count > len(tables) else tables
        undersmoothed = self.model.sample_undersmoothed_hazards(self.profile, draw_count, rng)
        all_tables = [tables, *map(self._tabulate, undersmoothed)]
        limits = np.vstack([self._compute_band_table(t, level, rng) for t in all_tables])
        return partial(self.evaluate, limits)


def _invert_arcsine(angles: Floats) -> Floats:
    return np.log1p(np.tan(np.clip(angles, 0, np.pi / 2)) ** 2)


def _compute_event_probabilities(angles: Floats) -> Floats:
    return np.diff(np.sin(angles) ** 2, prepend=0) + 1e-300


# Of a cumulative hazard: arcsin √(1 − survival), whose variance changes little with time.
ARCSINE_LINK = Link(_invert_arcsine, _compute_event_probabilities)


class CumulativeHazard(TimeFunction):
    name = "cumulative hazard"

    def _tabulate(self, hazards: Floats) -> Floats:
        return integrate_hazards(hazards, self.model.edges)

    def _compute_band_table(self, tables: Floats, level: float, rng: np.random.Generator) -> Floats:
        angles = np.arctan(np.sqrt(np.expm1(np.minimum(tables, MAX_LOG))))
        band = compute_band([TabulatedDraws(angles)], ARCSINE_LINK, self.model.edges, level, rng)
        low, high = band.evaluate(band.grid)
        # Where survival is nearly zero the link saturates, so the upper limit is on the log scale.
        center, sd = TabulatedDraws(np.log(tables + 1e-300)).moments(band.grid)
        log_high = np.minimum(center + band.components[0].critical_value * sd, MAX_LOG)
        high = np.where(high > _invert_arcsine(np.array(1.5)), np.exp(log_high), high)
        return np.array([np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)])


class Survival(CumulativeHazard):
    name = "survival"

    def _map(self, values: Floats) -> Floats:
        return np.exp(-values)


class Hazard(TimeFunction):
    name = "hazard"

    def _tabulate(self, hazards: Floats) -> Floats:
        """Return the log hazard at the edges, extrapolated linearly at the ends."""
        log_hazards = np.pad(np.log(hazards), ((0, 0), (1, 1)), "reflect", reflect_type="odd")
        return np.asarray((log_hazards[:, 1:] + log_hazards[:, :-1]) / 2)

    def _compute_band_table(self, tables: Floats, level: float, rng: np.random.Generator) -> Floats:
        band = compute_band([TabulatedDraws(tables)], IDENTITY_LINK, self.model.edges, level, rng)
        return band.evaluate(band.grid)

    def _map(self, values: Floats) -> Floats:
        return np.exp(np.minimum(values, MAX_LOG))
