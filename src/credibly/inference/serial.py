"""Tests on residuals that are sorted by x, and may be autocorrelated."""

import math

import numpy as np

from credibly._core import Floats
from credibly._numerics.units import TINY


def compute_autocorrelation(residuals: Floats) -> float:
    """Return the lag-1 autocorrelation of `residuals`, without centering them."""
    return float(residuals[1:] @ residuals[:-1] / (residuals @ residuals + TINY))


def _compute_innovations(residuals: Floats, correlation: float) -> Floats:
    """Return the standardized AR(1) innovations, clipped to ±4 so that no value dominates."""
    innovations = -correlation * residuals[:-1]
    innovations += residuals[1:]
    innovations /= math.sqrt(innovations @ innovations / len(innovations)) + TINY
    return np.clip(innovations, -4, 4, out=innovations)


def detect_periodicity(
    coordinates: Floats, residuals: Floats, correlation: float, max_basis_size: int
) -> bool:
    """Return whether the periodogram has a peak that AR(1) noise would not give (Fisher, 1929)."""
    innovations = _compute_innovations(residuals, correlation)
    bin_count = 4 * max_basis_size
    sums = np.bincount((coordinates[1:] * (bin_count - 1)).astype(np.intp), innovations, bin_count)
    # Zero padding also tests between the Fourier frequencies, up to the highest that a basis of
    # `max_basis_size` resolves.
    max_frequency = min(max_basis_size // 3, len(residuals) // 4)
    power = np.abs(np.fft.rfft(sums, 2 * bin_count)[4 : 2 * max_frequency]) ** 2 / len(innovations)
    return bool(power.max(initial=0) > math.log(max_frequency) + 8)


def detect_lack_of_fit(
    residuals: Floats, correlation: float, basis_size: int, max_basis_size: int
) -> bool:
    """Return whether a signal remains that `max_basis_size` resolves and `basis_size` does not.

    The innovations are summed over dyadic blocks. Under pure noise, adjacent block sums are
    uncorrelated, and none exceeds 6 standard deviations.
    """
    sums = _compute_innovations(residuals, correlation)
    block_size = 1
    while len(sums) >= max(basis_size // 2, 16):
        if len(sums) <= 8 * max_basis_size:
            autocovariance = float(sums[1:] @ sums[:-1]) / len(sums)
            if autocovariance > max(4.5 / math.sqrt(len(sums)), 0.1) or (
                block_size > 4 and np.abs(sums).max() > 6
            ):
                return True
        sums = (sums[:-1:2] + sums[1::2]) / math.sqrt(2)
        block_size *= 2
    return False
