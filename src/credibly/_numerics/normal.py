"""The standard normal distribution, accurate far into its tail."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr

from credibly._core import Floats

LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)
# The mean overshoot of a Gaussian random walk, in steps (Siegmund, 1985).
MEAN_OVERSHOOT = 0.5826


def log_pdf(z: Floats) -> Floats:
    return -0.5 * z * z - LOG_SQRT_TWO_PI


def log_mills_ratio(threshold: Floats) -> Floats:
    """Return the log of Mills's ratio P(Z > threshold) / φ(threshold)."""
    ratio: Floats = np.log(
        math.sqrt(math.pi / 2) * erfcx(np.maximum(threshold, -20) / math.sqrt(2))
    )
    if (far := threshold < -20).any():  # erfcx overflows.
        ratio[far] = log_ndtr(-threshold[far]) - log_pdf(threshold[far])
    return ratio


def compute_excess_moments(threshold: Floats, log_ratio: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance of Z − threshold given Z > threshold.

    `log_ratio` is `log_mills_ratio(threshold)`.
    """
    hazard = np.exp(-log_ratio)
    mean = hazard - threshold
    variance = 1 - hazard * mean
    if (far := threshold > 6).any():
        # Both differences cancel. By Laplace's fraction, mean = 1 / (a + 2 / (a + 3 / (a + …))).
        a = threshold[far]
        continued_fraction = np.zeros_like(a)
        for depth in range(24, 1, -1):
            continued_fraction = depth / (a + continued_fraction)
        mean[far] = 1 / (a + continued_fraction)
        variance[far] = mean[far] * (continued_fraction - mean[far])
    return mean, variance
