"""The autocorrelation of the noise in a signal, from the quiet parts of each wavelet level.

Noise is stationary, and a signal's features are local. So the variance of a level away from its
large coefficients is that of the noise (Johnstone and Silverman, 1997). A model of those variances
extends them to the coarse levels, where no part may be quiet.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
lazy from scipy.ndimage import maximum_filter1d
lazy from scipy.signal import lfilter

from credibly._core import Floats
from credibly.inference.wavelet.undecimated import UndecimatedTransform

MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 64, 2**15  # Later samples do not inform the estimate.
MAX_LEVEL_COUNT, MIN_LEVEL_SIZE = 5, 8
FAMILY_MOMENTS = (1, 6)
MAX_QUIET_SCORE = 3.3
AUTOREGRESSIVE_GRID = np.arange(-30, 46) / 50
MOVING_AVERAGE_GRID = (0.0, 0.3, 0.6, 0.9)
# In log likelihood: for any correlation, and for a moving average as well.
CORRELATION_PENALTY, MOVING_AVERAGE_PENALTY = 4.0, 3.0
ROUGH_SIGNAL_PENALTY = 3.0  # In a close case the wider band, that of correlated noise, is safer.


class NoiseSpectrum(NamedTuple):
    """The ARMA(1, 1) process eₜ = φ eₜ₋₁ + zₜ + θ zₜ₋₁, scaled to unit variance."""

    autoregressive: float = 0.0
    moving_average: float = 0.0

    @property
    def is_white(self) -> bool:
        return not any(self)

    @property
    def innovation_variance(self) -> float:
        phi, theta = self
        return (1 - phi**2) / (1 + 2 * phi * theta + theta**2)

    @property
    def correlation(self) -> float:
        """The lag-1 autocorrelation."""
        return self.autoregressive + self.moving_average * self.innovation_variance

    def compute_level_variances(self, transform: UndecimatedTransform) -> Floats:
        """Return the variance of each level's coefficients, with shape (depth + 1,)."""
        if self.is_white:
            return np.ones(transform.depth + 1)
        phi, theta = self
        cosines, gains = _tabulate_gains(transform)
        powers = (1 + theta**2 + 2 * theta * cosines) / (1 + phi**2 - 2 * phi * cosines)
        return np.asarray(self.innovation_variance * gains @ powers)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        innovations = rng.normal(0, math.sqrt(self.innovation_variance), count + 200)
        return np.asarray(lfilter([1, self[1]], [1, -self[0]], innovations)[200:])


WHITE_SPECTRUM = NoiseSpectrum()


@functools.lru_cache(maxsize=8)
def _tabulate_gains(transform: UndecimatedTransform) -> tuple[Floats, Floats]:
    """Return the cosine of each frequency, and its weight in the variance of each level."""
    size = 16 << transform.depth
    gains = np.abs(np.fft.fft(list(transform.decompose(np.eye(1, size)[0])))) ** 2 / size
    return np.cos(math.tau * np.arange(size) / size), gains


@functools.cache
def _list_candidates(level_count: int) -> tuple[list[NoiseSpectrum], Floats, Floats]:
    """Return spectra, their level variances (candidate, family, level), and their penalties.

    The last candidates have white noise and a signal that is rough everywhere.
    """
    spectra = [
        NoiseSpectrum(phi, theta)
        for theta, phi in itertools.product(MOVING_AVERAGE_GRID, AUTOREGRESSIVE_GRID.tolist())
        if phi >= 0 or not theta
    ]
    transforms = [UndecimatedTransform(moments, level_count) for moments in FAMILY_MOMENTS]
    variances = [[s.compute_level_variances(t)[:-1] for t in transforms] for s in spectra]
    penalties = [
        CORRELATION_PENALTY * any(s) + MOVING_AVERAGE_PENALTY * bool(s.moving_average)
        for s in spectra
    ]
    for power, log_ratio in itertools.product((1, 1.5, 2, 3), np.arange(-12, 4, 0.25)):
        spectra.append(WHITE_SPECTRUM)
        penalties.append(CORRELATION_PENALTY + ROUGH_SIGNAL_PENALTY)
        variances.append(
            [
                1 + math.exp(log_ratio) * gains[:-1] @ (2 + 1e-9 - 2 * cosines) ** -power
                for cosines, gains in map(_tabulate_gains, transforms)
            ]
        )
    return spectra, np.array(variances), np.array(penalties)


def estimate_spectrum(values: Floats) -> tuple[NoiseSpectrum, float]:
    """Return the spectrum of the noise in `values` and, unless it is white, the noise's sd."""
    values = values[:MAX_SAMPLE_COUNT]
    if len(values) < MIN_SAMPLE_COUNT:
        return WHITE_SPECTRUM, math.nan
    level_count = min((len(values) // MIN_LEVEL_SIZE).bit_length() - 1, MAX_LEVEL_COUNT)
    reflected = np.concatenate([values, values[::-1]])
    observed, dofs = np.transpose(
        [
            [
                _measure_quiet_variance(details[: len(values)], 2 << level)
                for level, details in zip(range(level_count), levels, strict=False)
            ]
            for moments in FAMILY_MOMENTS
            for levels in [UndecimatedTransform(moments, level_count).decompose(reflected)]
        ],
        (2, 0, 1),
    )
    if observed.min() < 1e-20 * values.var():
        return WHITE_SPECTRUM, math.nan
    spectra, variances, penalties = _list_candidates(level_count)
    # At each level, the family with the smaller variance has less of the signal.
    families, levels = observed.argmin(axis=0), np.arange(level_count)
    variances, weights = variances[:, families, levels], dofs[families, levels]
    scales = (observed.min(axis=0) / variances) @ weights / weights.sum()
    best = int((np.log(scales[:, None] * variances) @ weights / 2 + penalties).argmin())
    return spectra[best], math.sqrt(scales[best])


def _measure_quiet_variance(details: Floats, step: int) -> tuple[float, float]:
    """Return the variance of `details` farther than `step` from an outlier, and its dof."""
    squares = details**2
    variance = float(np.median(squares[:: step // 2]) / ndtri(0.75) ** 2)
    peaks = maximum_filter1d(squares, 2 * step + 1)
    for _ in range(3):
        if len(quiet := squares[peaks <= MAX_QUIET_SCORE**2 * variance]) < step:
            return variance, 1.0
        variance = float(quiet.mean())
    return variance, len(quiet) / step
