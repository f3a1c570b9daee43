"""Norms of a function in terms of its coefficients, ordered from coarse to fine on the last axis.

The k-th coefficient (k = 1, 2, …) has the level l = ⌊log₂ max(k − 1, 1)⌋.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import Floats, check_number


def get_dyadic_levels(count: int) -> Floats:
    return np.floor(np.log2(np.maximum(np.arange(count), 1.0)))


def get_weak_weights(count: int, delta: float) -> Floats:
    levels = get_dyadic_levels(count)
    return np.asarray(2**-levels / np.maximum(levels, 1) ** (2 * check_number(delta, "delta", 0.5)))


def get_multiscale_weights(count: int) -> Floats:
    """Return wₗ = √(l + 1) log(l + e), which is admissible: wₗ / √l grows without bound."""
    levels = get_dyadic_levels(count)
    return np.asarray(np.sqrt(levels + 1) * np.log(levels + math.e))


def get_holder_weights(count: int, smoothness: float) -> Floats:
    return np.asarray(
        2 ** (-get_dyadic_levels(count) * (0.5 + check_number(smoothness, "smoothness")))
    )


def weak_norm(coefficients: ArrayLike, *, delta: float = 1.0) -> Floats:
    """Compute the negative-order Sobolev norm √(Σₖ 2⁻ˡ max(l, 1)^(−2 delta) fₖ²).

    Returns
    -------
    ndarray of shape ``coefficients.shape[:-1]``
    """
    squares = np.square(np.asarray(coefficients, np.float64))
    return np.asarray(np.sqrt(squares @ get_weak_weights(squares.shape[-1], delta)))


def multiscale_norm(coefficients: ArrayLike) -> Floats:
    """Compute the multiscale norm maxₖ |fₖ| / wₗ, where wₗ = √(l + 1) log(l + e).

    Returns
    -------
    ndarray of shape ``coefficients.shape[:-1]``
    """
    magnitudes = np.abs(np.asarray(coefficients, np.float64))
    return np.asarray((magnitudes / get_multiscale_weights(magnitudes.shape[-1])).max(axis=-1))


def holder_norm(coefficients: ArrayLike, smoothness: float) -> Floats:
    """Compute the Hölder norm maxₖ 2^(l (smoothness + ½)) |fₖ|.

    Returns
    -------
    ndarray of shape ``coefficients.shape[:-1]``
    """
    magnitudes = np.abs(np.asarray(coefficients, np.float64))
    return np.asarray(
        (magnitudes / get_holder_weights(magnitudes.shape[-1], smoothness)).max(axis=-1)
    )
