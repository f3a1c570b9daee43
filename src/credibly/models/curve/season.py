"""Detection of a season, which a forecast must continue."""

import numpy as np
lazy from scipy.optimize import minimize_scalar

from credibly._core import Floats

MIN_ROW_COUNT = 40
MIN_CYCLE_COUNT = 4
BIN_COUNT, PADDING_FACTOR = 4096, 4
MIN_POWER_RATIO = 25.0  # Of a peak of the periodogram, over the median of the two octaves about it.
HARMONIC_COUNT, TREND_DEGREE = 3, 5


def find_period(x: Floats, y: Floats) -> float | None:
    """Return the period of a cycle that `y` repeats at least four times along the sorted `x`."""
    if len(y) < MIN_ROW_COUNT or not (span := float(x[-1] - x[0])):
        return None
    bins = ((x - x[0]) / span * (BIN_COUNT - 1)).astype(np.intp)
    counts = np.bincount(bins)
    times, means = (np.bincount(bins, v)[counts > 0] / counts[counts > 0] for v in (x - x[0], y))
    times /= span
    trend = np.polynomial.legendre.legvander(2 * times - 1, TREND_DEGREE)
    series = np.zeros(BIN_COUNT)
    series[counts > 0] = means - trend @ np.linalg.lstsq(trend, means)[0]
    # The taper stops the remaining trend from leaking to high frequencies.
    power = np.abs(np.fft.rfft(series * np.hanning(BIN_COUNT), PADDING_FACTOR * BIN_COUNT)) ** 2
    first, last = PADDING_FACTOR * MIN_CYCLE_COUNT, PADDING_FACTOR * len(times) // 3
    peaks = [
        peak
        for peak in first + np.argsort(-power[first:last])[:100]
        if power[peak] == power[peak - PADDING_FACTOR : peak + PADDING_FACTOR].max()
        and power[peak] > MIN_POWER_RATIO * np.median(power[peak // 2 : 2 * peak])
    ]
    if not peaks:
        return None

    def compute_residual_ss(frequency: float) -> float:
        angles = 2 * np.pi * frequency * np.outer(times, np.arange(1, HARMONIC_COUNT + 1))
        design = np.hstack([trend, np.cos(angles), np.sin(angles)])
        return float(np.sum((means - design @ np.linalg.lstsq(design, means)[0]) ** 2))

    frequency = peaks[0] / PADDING_FACTOR
    best = minimize_scalar(compute_residual_ss, bounds=(frequency - 0.25, frequency + 0.25))
    return span / float(best.x)
