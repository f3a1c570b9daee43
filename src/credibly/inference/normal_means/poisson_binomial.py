"""Elementary symmetric polynomials of n numbers, by exponential tilting and Fourier inversion.

Let eₖ be the k-th such polynomial of rᵢ = exp(uᵢ). For any tilt t, put pᵢ = expit(uᵢ + t) and let K
be a sum of independent Bernoulli(pᵢ) variables, which has a Poisson-binomial distribution. Then

    eₖ = exp(−kt) ∏(1 + rᵢ eᵗ) P(K = k),

and near the mean of K, P(K = k) follows from a few dozen values of its characteristic function.
"""

import math
from functools import cached_property

import numpy as np
from scipy.special import expit

from credibly._core import Floats, Indices

# Beyond these log odds, even 10⁷ variables are all 0 or all 1 to within rounding error.
MAX_LOG_ODDS = 50.0


class SortedBayesFactors:
    """The uᵢ in increasing order, with weights that need not be integers or positive."""

    def __init__(self, log_factors: Floats, weights: Floats) -> None:
        order = np.argsort(log_factors)
        self.log_factors, self.weights = log_factors[order], weights[order]
        self.weight_suffix_sums = _compute_suffix_sums(self.weights)
        # The terms of `TiltedPoissonBinomial.log_product` for variables that are all 1, or all 0.
        self.negative_suffix_sums = _compute_suffix_sums(
            self.weights * np.minimum(self.log_factors, 0)
        )
        self.positive_prefix_sums = np.append(
            0.0, np.cumsum(self.weights * np.maximum(self.log_factors, 0))
        )

    def solve_tilt(self, size: int, initial: TiltedPoissonBinomial) -> TiltedPoissonBinomial:
        """Return the distribution of K at a tilt for which its mean is about `size`.

        A needlessly large tilt is avoided, because it loses precision. Among very large factors no
        floating-point tilt may qualify, and then the nearest is used.
        """
        tilted = initial if abs(initial.tilt) < MAX_LOG_ODDS else TiltedPoissonBinomial(self, 0.0)
        low, high = -math.inf, math.inf
        max_step = 8.0
        while low < (tilt := tilted.tilt) < high and not tilted.is_centered_on(size):
            residual = size - tilted.mean
            low, high = (tilt, high) if residual > 0 else (low, tilt)
            # Newton's step for log(mean), limited to a doubling `max_step` until the root is
            # bracketed, and then to well inside the bracket.
            mean = max(tilted.mean, 0.1)
            step = abs(math.log(max(size, 0.1) / mean)) * mean / max(tilted.sd**2, 1e-300)
            if math.isinf(high - low):
                step = min(step, max_step)
                max_step *= 2
            elif not 1e-15 * abs(tilt) < step < 0.75 * (high - low):
                step = (high - low) / 2
            tilted = TiltedPoissonBinomial(
                self, tilt + math.copysign(max(step, 4e-16 * abs(tilt)), residual)
            )
        return tilted


def _compute_suffix_sums(values: Floats) -> Floats:
    """Return `values[i:].sum()` for i = 0…len(values)."""
    return np.append(np.cumsum(values[::-1])[::-1], 0.0)


class TiltedPoissonBinomial:
    """The distribution of the sum K at one tilt."""

    def __init__(self, factors: SortedBayesFactors, tilt: float) -> None:
        self._factors, self.tilt = factors, tilt
        # The variables before `_start` are all 0, and those from `_stop` on are all 1.
        self._start = int(factors.log_factors.searchsorted(-MAX_LOG_ODDS - tilt, "left"))
        self._stop = int(factors.log_factors.searchsorted(MAX_LOG_ODDS - tilt, "right"))
        self._log_factors = factors.log_factors[self._start : self._stop]
        self._weights = factors.weights[self._start : self._stop]
        # Each variable is its mode, minus or plus a Bernoulli variable with probability at most ½.
        log_odds = self._log_factors + tilt
        self._flip_probabilities = flips = expit(-np.abs(log_odds))
        self._signed_weights = np.where(log_odds > 0, -self._weights, self._weights)
        self._sum_of_modes = float(
            factors.weight_suffix_sums[self._start + np.count_nonzero(log_odds <= 0)]
        )
        self.mean = self._sum_of_modes + float(self._signed_weights @ flips)
        self.sd = math.sqrt(max(float(self._weights @ (flips * (1 - flips))), 0.0))

    def is_centered_on(self, size: int) -> bool:
        return abs(size - self.mean) <= 0.2 + 0.25 * self.sd

    @cached_property
    def log_product(self) -> float:
        """log ∏(1 + rᵢ eᵗ) − Σ max(uᵢ, 0). The second term keeps a large uᵢ from dominating."""
        terms = np.logaddexp(
            np.minimum(self._log_factors, 0) + self.tilt, -np.maximum(self._log_factors, 0)
        )
        ones_term = (
            self._factors.weight_suffix_sums[self._stop] * self.tilt
            + self._factors.negative_suffix_sums[self._stop]
        )
        return float(
            self._weights @ terms + ones_term - self._factors.positive_prefix_sums[self._start]
        )

    @cached_property
    def sizes(self) -> Indices:
        """An odd number of consecutive values of K, which omit a probability below 10⁻¹⁷."""
        half_width = math.ceil(9 * self.sd) + 16
        return np.arange(-half_width, half_width + 1) + round(self.mean)

    @cached_property
    def characteristic_function(self) -> tuple[Floats, np.typing.NDArray[np.complex128]]:
        """The non-negligible frequencies ω, and E exp(−iω(K − sizes[0])) at each."""
        period = len(self.sizes)
        omega = 2 * np.pi / period * np.arange(period // 2 + 1)
        # The modulus is at most exp(−sd² (1 − cos ω)).
        omega = omega[self.sd**2 * (1 - np.cos(omega)) < 40]
        versines = 2 * np.sin(omega[:, None] / 2) ** 2
        flips = self._flip_probabilities
        log_modulus = np.log1p(versines * (2 * flips * (flips - 1))) @ self._weights / 2
        angles = np.arctan(np.sin(omega[:, None]) * flips / (1 - versines * flips))
        phase = angles @ self._signed_weights + omega * (self._sum_of_modes - self.sizes[0])
        return omega, np.exp(log_modulus - 1j * phase)

    def pmf(self) -> Floats:
        """Return P(K = k) for each k in `sizes`, to within the rounding error of the largest."""
        return np.maximum(np.fft.irfft(self.characteristic_function[1], len(self.sizes)), 0)


class LeaveOneOutExpectation:
    """E[g(K); variable i is 0] and E[g(K); variable i is 1], as smooth functions of uᵢ.

    The function g is `size_weights` on `sizes`, a subset of `tilted.sizes`, and zero elsewhere.
    """

    def __init__(self, tilted: TiltedPoissonBinomial, sizes: Indices, size_weights: Floats) -> None:
        self.tilt = tilted.tilt
        padded_weights = np.bincount(sizes - tilted.sizes[0], size_weights, len(tilted.sizes))
        omega, spectrum = tilted.characteristic_function
        terms = (
            2 / len(padded_weights) * spectrum * np.fft.rfft(padded_weights)[: len(omega)].conj()
        )
        terms[0] /= 2
        self._phase_factors = np.exp(-1j * omega)
        self._terms = np.array([terms, terms * self._phase_factors])
        self._rounding_error = 1e-12 * float(np.abs(terms).sum())

    def compute_log_expectations(self, log_factors: Floats) -> Floats:
        """Return the logs of both expectations, with shape (2, len(log_factors))."""
        log_odds = np.array([[-1.0], [1.0]]) * (log_factors + self.tilt)
        log_probabilities: Floats = -np.logaddexp(0, -log_odds)
        p_zero, p_one = np.exp(log_probabilities)
        # Dividing by its own factor removes variable i from the characteristic function.
        conditional = (self._terms @ (1 / (p_zero + p_one * self._phase_factors[:, None]))).real
        with np.errstate(divide="ignore"):
            return log_probabilities + np.log(
                np.where(conditional > self._rounding_error, conditional, 0)
            )
