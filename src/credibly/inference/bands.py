"""Simultaneous bands: on the scale of a link, the mean plus or minus a multiple of the sd.

A band is the envelope of those of several distributions, usually the posterior and one or more
undersmoothed posteriors, whose spread outweighs their bias.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from credibly._core import Floats, InputError
from credibly._numerics.quantiles import compute_quantiles
from credibly._numerics.units import TINY
from credibly.spaces.bases.basis import iterate_batches

MIN_DRAW_COUNT = 1000
TAIL_QUANTILES = (0.015, 0.15, 0.85, 0.985)
MAX_DRAW_COUNT = 500_000
MIN_EXCEEDANCE_COUNT = 50  # The expected number of draws outside the band.


class BandSource(Protocol):
    """The distribution of a function on the scale of a link."""

    def moments(self, coordinates: Floats) -> Floats:
        """Return the centre and the scale of the band, with shape (2, point_count)."""

    def iterate_draws(
        self, grid: Floats, draw_count: int, rng: np.random.Generator
    ) -> Iterable[Floats]:
        """Yield at least `draw_count` draws, in batches that the caller may overwrite."""


class Link(NamedTuple):
    """A scale on which a function's posterior is nearly symmetric."""

    inverse: Callable[[Floats], Floats] = np.asarray
    # The probability at each grid point, from the mean on the link scale. Where there is almost
    # none, draws are very skewed and would set the width, so the sd is floored at half its mean.
    compute_masses: Callable[[Floats], Floats] | None = None


def _invert_sqrt(values: Floats) -> Floats:
    return np.square(np.maximum(values, 0))


IDENTITY_LINK = Link()
PROBABILITY_LINK = Link(partial(np.clip, min=0, max=1))
SQRT_LINK = Link(_invert_sqrt, np.square)  # It stabilises the variance of a density.


class CalibratedSource(NamedTuple):
    source: BandSource
    grid_moments: Floats
    critical_value: float
    min_sd: float


@dataclass(frozen=True, eq=False)
class Band:
    """A band that can be evaluated anywhere, or only at `grid` if a source is tabulated."""

    components: Sequence[CalibratedSource]
    link: Link
    grid: Floats
    # The factor by which the limits are multiplied, after the inverse link.
    compute_jacobian: Callable[[Floats], Floats] | None = None

    def evaluate(self, coordinates: Floats) -> Floats:
        """Return the lower and upper limits, with shape (2, point_count)."""
        limits = []
        for source, grid_moments, critical_value, min_sd in self.components:
            center, sd = grid_moments if coordinates is self.grid else source.moments(coordinates)
            half_width = critical_value * np.maximum(sd, min_sd)
            limits += [center - half_width, center + half_width]
        envelope = self.link.inverse(compute_envelope(limits))
        return envelope * self.compute_jacobian(coordinates) if self.compute_jacobian else envelope


def compute_band(
    sources: Sequence[BandSource],
    link: Link,
    grid: Floats,
    level: float,
    rng: np.random.Generator,
    *,
    volumes: Floats | float = 1.0,
    get_critical_value: Callable[[Floats], float] | None = None,
) -> Band:
    """Return the envelope of bands that each contain `level` of one source's draws on `grid`.

    Parameters
    ----------
    volumes
        The quadrature weights of `grid`, for a link that computes masses.
    get_critical_value
        Replaces the simulation by one critical value for all sources. It is passed the moments of
        the last source, which must be the roughest.
    """
    all_moments = [source.moments(grid) for source in sources]
    shared_value = get_critical_value(all_moments[-1]) if get_critical_value else None
    components = []
    for source, moments in zip(sources, all_moments, strict=True):
        center, sd = moments
        min_sd = 0.0
        if link.compute_masses:
            min_sd = float(np.average(sd, weights=link.compute_masses(center) * volumes)) / 2
        critical_value = shared_value or simulate_critical_value(
            source.iterate_draws(grid, get_draw_count(level), rng),
            np.array([center, np.maximum(sd, min_sd)]),
            level,
        )
        components.append(CalibratedSource(source, moments, critical_value, min_sd))
    return Band(components, link, grid)


type DrawSummarizer = Callable[[Floats, Callable[[Floats], Floats]], Floats]


class QuantileBand(NamedTuple):
    """A band for skewed draws.

    Each limit is an outer quantile, plus `multiple` times its distance from an inner one.
    `summarize(coordinates, statistic)` applies `statistic` to the draws (rows) at those points.
    """

    summarize: DrawSummarizer
    multiple: float

    @classmethod
    def from_draws(cls, summarize: DrawSummarizer, grid: Floats, level: float) -> QuantileBand:
        """Return the band that contains `level` of the draws on `grid`."""

        def compute_excess(draws: Floats) -> Floats:
            low, high, low_scale, high_scale = _compute_tails(draws)
            with np.errstate(over="ignore"):
                excess = np.maximum((low - draws) / low_scale, (draws - high) / high_scale)
            return np.asarray(excess.max(axis=1, keepdims=True))

        excesses = summarize(grid, compute_excess).max(axis=1)
        return cls(summarize, float(np.quantile(excesses, level, method="higher")))

    def evaluate(self, coordinates: Floats) -> Floats:
        low, high, low_scale, high_scale = self.summarize(coordinates, _compute_tails)
        return np.array([low - self.multiple * low_scale, high + self.multiple * high_scale])


def stack_limits(
    bands: Sequence[QuantileBand], invert_link: Callable[[Floats], Floats], coordinates: Floats
) -> Floats:
    return invert_link(np.vstack([band.evaluate(coordinates) for band in bands]))


def _compute_tails(draws: Floats) -> Floats:
    low, inner_low, inner_high, high = compute_quantiles(draws, TAIL_QUANTILES)
    # Where the value is certain, rounding error must not count as a deviation.
    floor = 1e-14 * np.abs(high) + TINY
    return np.array([low, high, inner_low - low + floor, high - inner_high + floor])


def simulate_critical_value(batches: Iterable[Floats], moments: Floats, level: float) -> float:
    """Return the `level` quantile of the draws' largest standardised deviations."""
    center, sd = moments
    max_deviations = []
    for draws in batches:
        draws -= center
        # Where the value is certain, rounding error must not count as a deviation.
        draws /= sd + 1e-14 * np.abs(center) + TINY
        max_deviations.append(np.abs(draws, out=draws).max(axis=1))
    return float(np.quantile(np.concatenate(max_deviations), level, method="higher"))


def sample_in_batches(
    sample: Callable[[int], Floats], draw_count: int, point_count: int
) -> Iterator[Floats]:
    """Yield `sample(batch_size)` until there are `draw_count` draws, with bounded memory."""
    batch_count = min(draw_count * point_count // 2**22 + 1, draw_count)
    return (sample(len(batch)) for batch in np.array_split(np.arange(draw_count), batch_count))


def get_draw_count(level: float) -> int:
    """Return the number of draws needed to estimate the quantile `level`."""
    draw_count = max(MIN_DRAW_COUNT, round(MIN_EXCEEDANCE_COUNT / (1 - level)))
    if draw_count > MAX_DRAW_COUNT:
        raise InputError(f"level is {level}, but can be at most 0.9999 here. Lower it.")
    return draw_count


def compute_envelope(curves: Sequence[Floats]) -> Floats:
    """Return the pointwise minimum and maximum of `curves`, with shape (2, point_count)."""
    stacked = np.vstack(curves)
    return np.array([stacked.min(axis=0), stacked.max(axis=0)])


class TabulatedDraws(NamedTuple):
    """A source given by draws (rows) at the grid of the band, and defined only there."""

    values: Floats

    def moments(self, coordinates: Floats) -> Floats:
        center = self.values.mean(axis=0)
        deviations = (batch - center for batch in self._split_batches())
        squares = sum(np.einsum("ij,ij->j", batch, batch) for batch in deviations)
        return np.array([center, np.sqrt(squares / len(self.values))])

    def iterate_draws(
        self, grid: Floats, draw_count: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        return (batch.copy() for batch in self._split_batches())

    def _split_batches(self) -> list[Floats]:
        """Split the draws into batches whose temporary arrays stay in the processor's cache."""
        return np.array_split(self.values, min(self.values.size // 2**15 + 1, len(self.values)))


class LinearizedGaussian(NamedTuple):
    """A source that is center + loadings z, for standard normal z."""

    linearize: Callable[[Floats], tuple[Floats, Floats]]  # From coordinates to those two.

    def moments(self, coordinates: Floats) -> Floats:
        pairs = (self.linearize(coordinates[b]) for b in iterate_batches(len(coordinates), 1024))
        return np.hstack([[center, np.linalg.norm(loadings, axis=1)] for center, loadings in pairs])

    def iterate_draws(
        self, grid: Floats, draw_count: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        center, loadings = self.linearize(grid)
        return sample_in_batches(
            lambda count: center + rng.standard_normal((count, loadings.shape[1])) @ loadings.T,
            draw_count,
            len(grid),
        )
