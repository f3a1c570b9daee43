"""Estimation of the null distribution, from values of which at least half have the same mean."""

import math
from functools import cache

import numpy as np
from scipy.special import ndtri
lazy from scipy.optimize import brentq

from credibly._core import Floats, InputError
from credibly.inference.mixture_weights import estimate_expected_counts
from credibly.inference.normal_means.center import Center, estimate_center, find_mode
from credibly.inference.normal_means.observations import UNIT_SE, NormalObservations

MIN_VALUE_COUNT = 10
# An estimated center lies in the densest chance cluster, which makes a small sample look precise.
CENTER_MARGIN = 3.0
ATOMS = np.arange(-32, 33) / 4  # The support of the mixing distribution, in noise sds.
# Only these atoms enter the slope, because the outer ones fit single values.
CENTRAL_ATOM_MASK = np.abs(ATOMS) <= 3


def estimate_null(x: Floats, center: float | None) -> tuple[Center, float]:
    """Return the center, which is estimated if it is `None`, and the sd of the noise."""
    if len(x) < MIN_VALUE_COUNT:
        raise _build_error(f"that needs at least {MIN_VALUE_COUNT} values, but x has {len(x)}")
    if x.min() == x.max():
        raise _build_error(f"every value is {x[0]:g}")
    if center is not None:
        return Center(center), estimate_noise_sd(x - center)
    estimate = estimate_center(x, np.array([estimate_noise_sd(x - find_mode(x), CENTER_MARGIN)]))
    return estimate, estimate_noise_sd(x - estimate.value, CENTER_MARGIN)


def estimate_noise_sd(x: Floats, margin: float = 0.0) -> float:
    """Return the largest noise sd σ that is compatible with the mode of `x` at zero.

    Let half the means be zero and the rest have any distribution. The likelihood, maximized over
    that distribution, is flat for σ below the true value, because the distribution can mimic noise,
    and decreases above it. The estimate is the largest σ at which the slope in log σ is −√n, less
    `margin`: about one standard error into the decrease. Unlike the median of |x|, it is not
    inflated by signals that are well separated from the noise.
    """
    magnitudes = np.abs(x[x != 0])
    if 2 * len(magnitudes) <= len(x):
        raise _build_error(
            f"{len(x) - len(magnitudes):,} of the {len(x):,} values equal the center"
        )
    quartile_sd, median_sd = np.quantile(magnitudes, [0.25, 0.5]) / ndtri([0.625, 0.75])
    with np.errstate(over="ignore"):
        binned = NormalObservations(np.clip(x / quartile_sd, -1e6, 1e6), UNIT_SE).binned

    @cache
    def compute_slope(log_sd: float) -> float:
        """Return √n plus the slope of the profile log likelihood, over the values near zero."""
        z = binned.z / math.exp(log_sd)
        in_range = np.abs(z) < ATOMS[-1]
        counts = binned.counts[in_range]
        squared_residuals = (z[in_range] - ATOMS[:, None]) ** 2
        densities = np.exp(-squared_residuals / 2)
        spike_index = len(ATOMS) // 2
        weights = estimate_expected_counts(densities + densities[spike_index], counts, 0.0)
        weights[spike_index] += weights.sum()
        responsibilities = weights[:, None] * densities * (counts / (weights @ densities))
        slopes = (responsibilities * (squared_residuals - 1))[CENTRAL_ATOM_MASK]
        return float(slopes.sum() + margin + math.sqrt(responsibilities[CENTRAL_ATOM_MASK].sum()))

    high = math.log(min(1.25 * median_sd / quartile_sd, 8.0))
    step = 0.2
    while compute_slope(high) > 0:
        high += step
    while compute_slope(high - step) <= 0:
        high -= step
        if high < -4:
            raise _build_error("too many values are tied at or near the center")
    return float(quartile_sd * math.exp(brentq(compute_slope, high - step, high, xtol=1e-5)))


def _build_error(reason: str) -> InputError:
    return InputError(
        f"The noise level cannot be estimated from x: {reason}. Pass the standard error as se "
        "(1 for z-scores)."
    )
