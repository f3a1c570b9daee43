"""The conjugate posterior of a Dirichlet process, which adds the data to its base measure."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import betainc, betaincinv, expit

from credibly._core import Floats, Indices
from credibly._numerics.normal import MEAN_OVERSHOOT
from credibly.inference.bands import (
    PROBABILITY_LINK,
    compute_band,
    sample_in_batches,
)
from credibly.models.density.data import DensityData
from credibly.posterior.distributions.line import AxisRange, KolmogorovDraws
from credibly.priors import DirichletProcess
from credibly.priors.piecewise_constant import sample_dirichlet
from credibly.spaces.domain import QuadratureRule
from credibly.spaces.interval import REAL_LINE

MAX_ATOM_COUNT = 1024
BAND_POINT_COUNT = 128
BASE_QUANTILE_LEVELS = (np.arange(128) + 0.5) / 128


@dataclass(frozen=True, eq=False)
class DirichletProcessDistribution:
    """The posterior of a distribution function F. It implements `CDFDistribution`."""

    data: DensityData
    prior: DirichletProcess

    @cached_property
    def grid(self) -> Floats:
        """Up to `MAX_ATOM_COUNT` values, the float before each, and the base's atoms."""
        values = self.data.values[self._group_starts]
        return np.unique(np.r_[values, np.nextafter(values, -np.inf), self._base_atoms])

    @property
    def axis(self) -> AxisRange:
        return self.data.get_axis_range(float(self.grid[0]), float(self.grid[-1]))

    def mean(self, x: Floats) -> Floats:
        return self._compute_mass_up_to(x) / self._total_mass

    @cached_property
    def rule(self) -> QuadratureRule:
        return REAL_LINE.build_trapezoid_rule(self.grid)

    @property
    def draw_size(self) -> int:
        return len(self.grid)

    def sd(self, x: Floats) -> Floats:
        return np.sqrt(self.mean(x) * (1 - self.mean(x)) / (self._total_mass + 1))

    def quantiles(self, x: Floats, q: Sequence[float]) -> Floats:
        masses = self._compute_mass_up_to(x)
        quantiles = betaincinv(masses, self._total_mass - masses, np.array(q)[:, None])
        return np.where((masses > 0) & (masses < self._total_mass), quantiles, self.mean(x))

    def sample(self, x: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
        return self.prior.sample_cdf(self._compute_mass_up_to(x), self._total_mass, draw_count, rng)

    def build_band(self, level: float, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        """Calibrate the supremum distance from the mean on a grid, corrected for its overshoot."""
        x = self.data.values
        if len(x) > 2 * BAND_POINT_COUNT:
            ranks = np.linspace(0, self.data.total_count, BAND_POINT_COUNT)
            x = x[np.maximum(self.data.cumulative_counts.searchsorted(ranks) - 1, 0)]
        x = np.unique(np.r_[x, np.nextafter(x, -np.inf), self._base_atoms])
        mean = self.mean(x)
        skips_values = np.diff(self.data.values.searchsorted(x, "right"), prepend=0) > 1
        overshoot = MEAN_OVERSHOOT * np.sqrt(np.diff(mean, prepend=0) / (self._total_mass + 1))
        # Between adjacent values only the base measure has mass, and the overshoot is bounded by
        # the increment of the mean.
        base_increments = np.diff(self._compute_base_mass_up_to(x), prepend=0) / self._total_mass
        overshoot = np.where(skips_values, overshoot, np.minimum(overshoot, base_increments / 2))
        source = KolmogorovDraws(self.mean, partial(self._sample_with_overshoot, x, overshoot))
        return compute_band([source], PROBABILITY_LINK, x, level, rng).evaluate

    def _sample_with_overshoot(
        self, x: Floats, overshoot: Floats, draw_count: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Yield the mean plus each draw's distance from it. Draws are cheap, so there are more."""
        mean = self.mean(x)
        for batch in sample_in_batches(partial(self.sample, x, rng=rng), 4 * draw_count, len(x)):
            yield mean + np.abs(batch - mean) + overshoot

    def sample_quantile(self, q: float, draw_count: int, rng: np.random.Generator) -> Floats:
        """Return draws of the `q` quantile of F, by bisection on the mean of F.

        The quantile is at most x if and only if F(x) ≥ q, and F(x) has a Beta distribution.
        """
        uniforms = rng.random(draw_count)
        low, high = np.zeros(draw_count), np.ones(draw_count)
        for _ in range(40):
            middle = (low + high) / 2
            is_above = (
                betainc(self._total_mass * middle, self._total_mass * (1 - middle), q) < uniforms
            )
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        return self.invert_mean(high)

    def sample_atoms(self, draw_count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return atoms, shape (atom_count,), and their probabilities, shape (draws, atom_count).

        With more than `MAX_ATOM_COUNT` distinct values, adjacent ones are pooled at their mean.
        """
        counts = np.diff(self.data.cumulative_counts)
        group_counts = np.add.reduceat(counts, self._group_starts)
        group_means = np.add.reduceat(counts * self.data.values, self._group_starts) / group_counts
        base_masses = np.full(
            len(self._base_atoms), self.prior.concentration / len(BASE_QUANTILE_LEVELS)
        )
        return (
            np.r_[group_means, self._base_atoms],
            sample_dirichlet(np.r_[group_counts, base_masses], draw_count, rng),
        )

    def invert_mean(self, probabilities: Floats) -> Floats:
        """Return the quantiles of the posterior mean of F at `probabilities`."""
        target_masses = probabilities * self._total_mass
        indices = self._cumulative_masses.searchsorted(target_masses)
        next_values = np.append(self.data.values, np.inf)[indices]
        if not self.prior.concentration:
            return np.asarray(np.minimum(next_values, self.data.values[-1]))
        # The base measure may supply the remaining mass before the next value does.
        remainders = target_masses - self.data.cumulative_counts[indices]
        base_levels = np.clip(remainders / self.prior.concentration, 1e-16, 1 - 1e-16)
        is_from_base = remainders < self._compute_base_mass_up_to(next_values)
        return np.where(is_from_base, self._compute_base_quantiles(base_levels), next_values)

    @cached_property
    def _cumulative_masses(self) -> Floats:
        return self._compute_mass_up_to(self.data.values)

    @cached_property
    def _group_starts(self) -> Indices:
        """The index of the first value in each pooled group. Groups are smallest in the tails."""
        if (value_count := len(self.data.values)) <= MAX_ATOM_COUNT:
            return np.arange(value_count)
        log_odds = np.linspace(-1, 1, MAX_ATOM_COUNT) * math.log(value_count)
        return np.unique(np.r_[0, value_count * expit(log_odds), value_count - 1].astype(np.intp))

    @cached_property
    def _base_atoms(self) -> Floats:
        return (
            self._compute_base_quantiles(BASE_QUANTILE_LEVELS)
            if self.prior.concentration
            else np.empty(0)
        )

    @property
    def _total_mass(self) -> float:
        return self.data.total_count + self.prior.concentration

    def _compute_mass_up_to(self, x: Floats) -> Floats:
        return self.data.count_up_to(x) + self._compute_base_mass_up_to(x)

    def _compute_base_mass_up_to(self, x: Floats) -> Floats:
        base = self.prior.base
        probabilities = base.cdf(x) if base else np.interp(x, self.data.values[[0, -1]], [0, 1])
        return np.asarray(self.prior.concentration * probabilities)

    def _compute_base_quantiles(self, q: Floats) -> Floats:
        base = self.prior.base
        return np.asarray(
            base.ppf(q) if base else np.interp(q, [0, 1], self.data.values[[0, -1]]), float
        )
