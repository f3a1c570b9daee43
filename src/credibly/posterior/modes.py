"""Count the modes of a density by their excess mass (Müller and Sawitzki, 1991)."""

import numpy as np
from scipy.signal import find_peaks, peak_widths

from credibly._core import Floats

MIN_LOG = -800.0  # Below the log of any float.


def count_modes(x: Floats, density: Floats, cdf: Floats, min_mass: float) -> int:
    # Rounding removes numerical noise, the tilt breaks ties, and the padding lets an end be a peak.
    log_density = np.log(density + 1e-320).round(6) + np.linspace(0, 1e-7, len(x))
    log_density = np.pad(log_density, 1, constant_values=MIN_LOG)
    peaks, properties = find_peaks(log_density, prominence=2e-6)
    bases = (properties["prominences"], properties["left_bases"], properties["right_bases"])
    _, minima, *crossings = peak_widths(log_density, peaks, 1, bases)
    width, mass = (np.ptp(np.interp(crossings, np.arange(len(x)) + 1, v), axis=0) for v in (x, cdf))
    return max(int(np.count_nonzero(mass - np.exp(minima) * width >= min_mass)), 1)
