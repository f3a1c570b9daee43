"""The posterior of a signal from ordered samples, evenly spaced or not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
from scipy.special import ndtr, stdtrit
lazy from scipy.ndimage import uniform_filter1d

from credibly._core import Floats, InputError
from credibly._numerics.units import select_unit
from credibly.inference.wavelet.coefficients import CoefficientDistribution
from credibly.inference.wavelet.cycle_spinning import (
    CycleSpinningDistribution,
    fit_wavelet_families,
)
from credibly.inference.wavelet.noise import NoiseLevel, estimate_noise
from credibly.inference.wavelet.series import NO_DERIVATIVE_MESSAGE, SeriesDistribution
from credibly.priors.independent import ProductPrior

MIN_SAMPLE_COUNT = 16
MIN_RELATIVE_NOISE_SD = 1e-13  # The rounding error, as a fraction of the signal's range.


def fit_signal(
    values: Floats,
    locations: Floats,
    resolution: int,
    noise_sd: float | None,
    prior: ProductPrior | None,
) -> InterpolatedSignal:
    """Return the posterior of a signal from `values` at increasing `locations` in [0, 1].

    `resolution` is the number of cells in the default grid. If `noise_sd` is `None`, it is
    estimated. If `prior` is `None`, the fit is by cycle spinning, and
    estimated noise may be correlated.
    """
    if (n := len(values)) < MIN_SAMPLE_COUNT:
        raise InputError(
            f"A wavelet fit needs at least {MIN_SAMPLE_COUNT} samples, but y has {n}. "
            "Call curve with its default prior."
        )
    # Under a flat prior on the constant term, centering affects only the rounding error.
    offset = (
        0.0
        if prior and not prior.count_unpenalized(n)
        else float(np.median(values[:: n // 1000 + 1]))
    )
    centered = values - offset
    unit = select_unit(values)
    sd, dof, spectrum = (
        NoiseLevel(noise_sd / unit)
        if noise_sd
        else estimate_noise(centered / unit, allow_correlation=prior is None)
    )
    rounding_error = MIN_RELATIVE_NOISE_SD * float(np.ptp(values))
    if 0 < (noise_sd or np.quantile(np.abs(centered[:: n // 1000 + 1]), 0.9)) < rounding_error:
        raise InputError(
            f"y contains {values[np.abs(centered).argmax()]:g}, whose rounding error exceeds the "
            "noise. If that value marks a missing sample, replace it with NaN."
        )
    sd = max(unit * sd, rounding_error) or 1e-100 * unit
    if prior is None:
        distribution: CycleSpinningDistribution | SeriesDistribution = CycleSpinningDistribution(
            centered, sd, *fit_wavelet_families(centered / sd, spectrum)
        )
    else:
        observed = prior.transform.transform(centered) / math.sqrt(n)
        distribution = SeriesDistribution(
            CoefficientDistribution.from_observations(prior, observed, sd / math.sqrt(n)),
            is_sampled=True,
        )
    return InterpolatedSignal(
        distribution, locations, resolution, offset, NoiseLevel(sd, dof, spectrum)
    )


@dataclass(frozen=True, eq=False)
class InterpolatedSignal:
    """A wavelet posterior on the samples' ranks (Sardy et al., 1999), interpolated linearly.

    In a gap between samples, two approximate terms are added to the variance: a random walk with
    the signal's own increments, and a change of slope as large as the local slope.
    """

    rank_distribution: CycleSpinningDistribution | SeriesDistribution
    locations: Floats  # (sample_count,), increasing in [0, 1]
    grid_cell_count: int
    offset: float  # Subtracted from the data before the fit.
    noise_level: NoiseLevel

    def get_resolution(self) -> int:
        return self.grid_cell_count

    def mean(self, coordinates: Floats) -> Floats:
        return self.offset + self.rank_distribution.mean(self._to_ranks(coordinates))

    def moments(self, coordinates: Floats) -> Floats:
        mean, sd = self.rank_distribution.moments(self._to_ranks(coordinates))
        return np.array([self.offset + mean, np.hypot(sd, self._compute_gap_sds(coordinates))])

    def quantiles(
        self, coordinates: Floats, q: Sequence[float], noise: Floats | None = None
    ) -> Floats:
        added_sds = np.hypot(self._compute_gap_sds(coordinates), 0 if noise is None else noise)
        return self.offset + self.rank_distribution.quantiles(
            self._to_ranks(coordinates), q, added_sds if added_sds.any() else None
        )

    def sample(self, coordinates: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
        paths = self.rank_distribution.sample(self._to_ranks(coordinates), draw_count, rng)
        sds = self._compute_gap_sds(coordinates)
        paths[:, sds > 0] += rng.normal(0, sds[sds > 0], (draw_count, np.count_nonzero(sds)))
        paths += self.offset
        return paths

    def compute_critical_value(
        self, grid: Floats, moments: Floats, level: float, rng: np.random.Generator
    ) -> float:
        ranks = np.linspace(0, 1, len(self.locations))
        z = self.rank_distribution.compute_critical_value(
            ranks, self.rank_distribution.moments(ranks), level, rng
        )
        # The Student t quantile with the same tail probability allows for error in the noise sd.
        return z if z > 6 else float(-stdtrit(self.noise_level.dof, float(ndtr(-z))))

    def undersmooth(self) -> InterpolatedSignal:
        return replace(self, rank_distribution=self.rank_distribution.undersmooth())

    def derivative(self, order: int, space: object) -> NoReturn:
        raise InputError(NO_DERIVATIVE_MESSAGE)

    def _to_ranks(self, coordinates: Floats) -> Floats:
        if self._is_evenly_spaced:
            return coordinates
        return np.interp(coordinates, self.locations, np.linspace(0, 1, len(self.locations)))

    @cached_property
    def _is_evenly_spaced(self) -> bool:
        """Whether `locations` is a uniform grid from 0 to 1."""
        return bool(
            np.ptp(np.diff(self.locations)) < 1e-9
            and self.locations[0] == 0
            and self.locations[-1] == 1
        )

    @cached_property
    def _median_spacing(self) -> float:
        return float(np.median(np.diff(self.locations)))

    @cached_property
    def _gap_variances(self) -> tuple[Floats, Floats]:
        """The increment variance and the squared slope after each sample, per median spacing."""
        squared_increments = (
            np.diff(self.rank_distribution.mean(np.linspace(0, 1, len(self.locations)))) ** 2
        )
        lengths = np.maximum(np.diff(self.locations) / self._median_spacing, 1)
        squared_slopes = uniform_filter1d(squared_increments / lengths**2, 7)
        # A gap may contain a feature, so its increment variance is at least the signal's mean.
        variances = squared_increments / lengths
        return np.maximum(variances, np.mean(variances)), np.maximum(squared_slopes, 0)

    def _compute_gap_sds(self, coordinates: Floats) -> Floats:
        """Return the sd of the interpolation error at each coordinate."""
        if self._is_evenly_spaced:
            return np.zeros(len(coordinates))
        variances, squared_slopes = self._gap_variances
        left = np.clip(np.searchsorted(self.locations, coordinates) - 1, 0, len(variances) - 1)
        to_left = (coordinates - self.locations[left]) / self._median_spacing
        to_right = (self.locations[left + 1] - coordinates) / self._median_spacing
        extrapolation = np.maximum(-np.minimum(to_left, to_right), 0)
        # The variance factor of a random walk outside the samples, and of a bridge between them.
        lags = np.where(extrapolation > 0, extrapolation, to_left * to_right / (to_left + to_right))
        lags[lags < 1e-6] = 0
        return np.asarray(np.sqrt(variances[left] * lags + squared_slopes[left] * lags**2))
