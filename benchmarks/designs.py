"""Regression problems with known coefficients."""

import numpy as np
from scipy.signal import lfilter


def simulate_autoregressive(n, p, s, rho, rng):
    """Return X of shape (n, p), y and the true coefficients, for noise sd 1.

    The columns are standardized and AR(1) with correlation `rho`. The `s` non-zero coefficients
    have random signs and evenly spaced magnitudes from 0.25 to 1.
    """
    X = np.empty((n, p))
    for row in X:
        innovations = rng.normal(size=p)
        innovations[1:] *= np.sqrt(1 - rho**2)
        row[:] = lfilter([1], [1, -rho], innovations)
    X -= X.mean(axis=0)
    X /= np.sqrt(np.einsum("ij,ij->j", X, X) / n)
    beta = np.zeros(p)
    beta[rng.choice(p, s, replace=False)] = np.linspace(0.25, 1, s) * rng.choice([-1, 1], s)
    return X, X @ beta + rng.normal(size=n), beta
