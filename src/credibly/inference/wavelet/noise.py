"""Robust estimation of the noise in a signal with jumps and spikes."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from credibly._core import Floats
from credibly.inference.wavelet.spectrum import (
    MAX_SAMPLE_COUNT,
    WHITE_SPECTRUM,
    NoiseSpectrum,
    estimate_spectrum,
)
from credibly.inference.wavelet.undecimated import UndecimatedTransform
from credibly.spaces.bases.boundary_filters import get_daubechies_filter, to_high_pass


class NoiseLevel(NamedTuple):
    """A noise sd and its degrees of freedom, which are infinite if the sd is known."""

    sd: float
    dof: float = math.inf
    spectrum: NoiseSpectrum = WHITE_SPECTRUM


def estimate_noise(values: Floats, *, allow_correlation: bool) -> NoiseLevel:
    """Return the noise level of the ordered samples `values`."""
    differences = np.diff(values)
    if np.count_nonzero(differences) < 0.75 * len(differences):
        return _estimate_from_differences(differences)
    spectrum, sd = estimate_spectrum(values) if allow_correlation else (WHITE_SPECTRUM, math.nan)
    if not spectrum.is_white:
        # The sd is extrapolated from the fine levels, so it is as uncertain as the correlation.
        square = spectrum.correlation**2
        return NoiseLevel(
            sd, min(len(values), MAX_SAMPLE_COUNT) / 4 * (1 - square) / (1 + square), spectrum
        )
    # A long filter annihilates smooth trends, but each jump contaminates one detail per tap.
    estimate = _estimate_from_details(values, 6 if len(values) >= 64 else 3)
    for moments in (2, 1):
        candidate = _estimate_from_details(values[: 2**16], moments)
        estimate = candidate if candidate.sd < 0.75 * estimate.sd else estimate
    return estimate


def _estimate_from_details(values: Floats, moments: int) -> NoiseLevel:
    """Return the RMS of the finest details, excluding outliers and the neighbors they leak into."""
    magnitudes = np.abs(np.convolve(values, to_high_pass(get_daubechies_filter(moments)), "valid"))
    mad_sd = float(np.median(magnitudes) / ndtri(0.75))
    inliers = magnitudes[
        np.convolve(magnitudes > 4 * mad_sd, np.ones(min(2 * moments - 1, 9)), "same") == 0
    ]
    if len(inliers) < 8:
        return NoiseLevel(mad_sd, dof=4.0)
    # Adjacent details are correlated, so each counts as half a degree of freedom.
    return NoiseLevel(math.sqrt(np.mean(inliers**2)), dof=len(inliers) / 2)


def _estimate_from_differences(differences: Floats) -> NoiseLevel:
    """Return the noise level of data with many ties: counts, rounded or piecewise constant data.

    Noise makes consecutive first differences change sign. If few do, the sd is 0.
    """
    if np.count_nonzero(differences[1:] * differences[:-1] < 0) < max(len(differences) / 100, 3):
        return NoiseLevel(0.0)
    magnitudes = np.abs(differences[np.convolve(differences != 0, np.ones(15), "same") > 0])
    inliers = magnitudes[magnitudes < 6 * np.median(magnitudes[magnitudes > 0])]
    return NoiseLevel(math.sqrt(np.mean(inliers**2) / 2), dof=len(inliers) / 2)


def has_colored_noise(values: Floats) -> bool:
    """Return whether the lower quartile of |detail| is much larger at level 2 than at level 0."""
    finest, _, third, _ = UndecimatedTransform(6, 3).decompose(values[: 2**16] - values[0])
    quartiles = np.quantile(np.abs([finest, third]), 0.25, axis=1)
    return bool(len(values) >= 256 and quartiles[1] > 1.7 * quartiles[0] > 1e-5 * np.ptp(values))
