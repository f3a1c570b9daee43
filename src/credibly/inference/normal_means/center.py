"""Estimation of the value that most of the means share."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import brentq

from credibly._core import Floats
from credibly.inference.mixture_weights import estimate_expected_counts
from credibly.inference.normal_means.observations import NormalObservations

# The means of the components for effects of one sign, in standard errors. They start at 2, because
# smaller effects of one sign cannot be told from a shift of the center.
OFFSETS = np.r_[-8:-1, 2:9]
MAX_RIVAL_WIDTH = 1.3  # Over the shortest interval.
OFFSET_PENALTY = 0.05  # This favors a symmetric explanation where one fits equally well.


class Center(NamedTuple):
    """The null value, and its standard error if it was estimated."""

    value: float
    sd: float = 0.0


def find_mode(x: Floats) -> float:
    """Return the midpoint of the shortest interval with a third of the values.

    Of two separate modes that are about equally dense, one at zero is preferred.
    """
    values = np.sort(x[:: len(x) // 100_000 + 1])
    lows, highs = values[: len(values) - len(values) // 3], values[len(values) // 3 :]
    widths = highs - lows
    best = widths.argmin()
    is_rival = (lows <= 0) & (highs >= 0) & (widths < MAX_RIVAL_WIDTH * widths[best])
    if (is_rival & ((highs < lows[best]) | (lows > highs[best]))).any():
        widths = np.where(is_rival, widths, np.inf)
    is_shortest = widths <= (1 + 1e-9) * widths.min()
    return float(np.median((lows / 2 + highs / 2)[is_shortest]))


def estimate_center(x: Floats, se: Floats) -> Center:
    """Return the location of the spike that maximizes the profile likelihood.

    The other means have a mixture distribution, with symmetric components and one-sided ones.
    """
    start = find_mode(x)
    data = NormalObservations(np.clip((x - start) / se, -1e6, 1e6), se)
    binned, unit = data.binned, data.typical_se
    sds = np.append(0, 2.0 ** np.arange(math.log2(np.abs(binned.z).max() + 2)))
    means = np.append(0 * sds, OFFSETS)[:, None]
    variances = 1 + np.append(sds, np.full(len(OFFSETS), 0.5))[:, None] ** 2
    pseudo_counts = math.sqrt(len(x)) * (np.arange(len(means)) == 0)
    rates = unit / binned.se  # Of each z, per unit of the shift.

    @cache
    def compute_slope(shift: float) -> float:
        residuals = binned.z - shift * rates - means
        log_densities = -(residuals**2 / variances + np.log(variances)) / 2
        densities = np.exp(np.maximum(log_densities - log_densities.max(axis=0), -200))
        weights = estimate_expected_counts(
            densities, binned.counts, pseudo_counts, OFFSET_PENALTY * (means[:, 0] != 0)
        )
        scores = weights @ (densities * residuals / variances) / (weights @ densities)
        return float(binned.counts @ (rates * scores))

    near, far = 0.0, math.copysign(0.25, compute_slope(0.0))
    while compute_slope(far) * far > 0:
        near, far = far, 2 * far
    shift = float(brentq(compute_slope, near, far, xtol=1e-9))
    min_sd = step = 1 / math.sqrt(binned.counts @ rates**2)
    information = (compute_slope(shift - step) - compute_slope(shift + step)) / (2 * step)
    sd = max(1 / math.sqrt(max(information, 1 / variances.max())), min_sd)
    return Center(start + unit * shift, unit * sd)
