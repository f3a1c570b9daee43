"""The covariance of an infinite cosine series with variances k⁻ᵖ, in closed form."""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray
from scipy.special import digamma, factorial, gamma, zeta

from credibly._core import Floats


def evaluate_cosine_kernel(power: float, s: Floats, t: Floats, a: int, b: int) -> Floats:
    """Return the covariance of the a-th derivative at s and the b-th at t.

    It is Σₖ k⁻ᵖ (cos π(k − 1)(s − t) + cos π(k − 1)(s + t)) − 1, differentiated.
    """
    stationary = (-1) ** b * _sum_cosine_series(power, math.pi * (s - t), a + b)
    total = math.pi ** (a + b) * (stationary + _sum_cosine_series(power, math.pi * (s + t), a + b))
    return np.asarray(total - (a + b == 0))


def _sum_cosine_series(power: float, angles: Floats, order: int) -> Floats:
    """Return a derivative of Σₖ k⁻ᵖ cos (k − 1)θ, by expanding (k − 1)^order in powers of k."""
    angles = angles - 2 * math.pi * np.round(angles / (2 * math.pi))
    signs = ((-1) ** (order - j) * math.comb(order, j) for j in range(order + 1))
    sums = sum(sign * _polylog(power - j, angles) for j, sign in enumerate(signs))
    return np.asarray((1j**order * np.exp(-1j * angles) * sums).real)


def _polylog(power: float, angles: Floats) -> NDArray[np.complex128]:
    """Σₖ k⁻ᵖ exp(ikθ) for p > 1 and |θ| ≤ π, as Γ(1 − p)(−iθ)ᵖ⁻¹ + Σⱼ ζ(p − j)(iθ)ʲ / j!."""
    nearest_integer = round(power)
    j = np.arange(52 + math.ceil(power))
    imaginary_angles = 1j * np.where(angles == 0, 1e-300, angles)
    if abs(power - nearest_integer) < 1e-8:  # Two poles cancel, and leave a logarithm.
        terms = zeta(np.where(j == nearest_integer - 1, 0.0, nearest_integer - j))
        terms[nearest_integer - 1] = digamma(nearest_integer) - digamma(1)
        singular = (
            -(imaginary_angles ** (nearest_integer - 1))
            * np.log(-imaginary_angles)
            / math.factorial(nearest_integer - 1)
        )
    else:
        terms = zeta(power - j)
        singular = gamma(1 - power) * (-imaginary_angles) ** (power - 1)
    terms = terms / factorial(j)
    squares = -(angles**2)
    return np.asarray(
        singular + polyval(squares, terms[::2]) + imaginary_angles * polyval(squares, terms[1::2])
    )
