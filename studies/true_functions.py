"""Functions of known smoothness on [0, 1], and samples from the densities that they define."""

from functools import cache

import numpy as np
from scipy.fft import idct

GRID = (np.arange(4096) + 0.5) / 4096


def make_coefficients(smoothness, count=4096):
    """Return coefficients at the boundary of the Sobolev class of order `smoothness`.

    Random signs distribute the roughness over the whole interval.
    """
    signs = np.random.default_rng(1).choice([-1, 1], count)
    return signs * np.arange(1.0, count + 1) ** -(0.5 + smoothness)


@cache
def make_function(smoothness):
    """Return the values on `GRID` of the cosine series with `make_coefficients(smoothness)`."""
    return idct(make_coefficients(smoothness), norm="ortho") * np.sqrt(len(GRID))


def make_density(log_values):
    """Return the density on `GRID` that is proportional to exp(`log_values`)."""
    return np.exp(log_values) / np.exp(log_values).mean()


def sample_density(density, n, rng):
    """Draw `n` points from the piecewise-constant density with the values `density` on `GRID`."""
    cdf = np.append(0, density.cumsum()) / len(GRID)
    return np.interp(rng.random(n), cdf, np.linspace(0, 1, 4097))
