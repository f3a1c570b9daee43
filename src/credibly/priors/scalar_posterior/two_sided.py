"""The posterior under a symmetric prior, from its restrictions to each side of zero."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import expit, log_ndtr, ndtri_exp

from credibly._core import Floats, Indices
from credibly._numerics import normal


class PositivePart(Protocol):
    """The posterior distribution of each θ in a batch, given θ > 0."""

    @property
    def log_mass(self) -> Floats:
        """The log of ∫₀^∞ φ(z − θ) g(θ) dθ."""

    def moments(self) -> tuple[Floats, Floats]: ...

    def evaluate_tail(self, t: Floats, indices: Indices) -> tuple[Floats, Floats]:
        """Return the survival function and the density at `t`, which is not negative."""

    def isf(self, p: Floats, indices: Indices) -> Floats:
        """Return the inverse survival function: the value that θ exceeds with probability `p`."""

    def sample(self, indices: Indices, rng: np.random.Generator) -> Floats: ...


class TwoSidedUpdate:
    """By symmetry, the negative part at z mirrors the positive part at −z."""

    def __init__(self, build_part: Callable[[Floats], PositivePart], z: Floats) -> None:
        self._above, self._below = build_part(z), build_part(-z)
        self.log_marginal: Floats = np.logaddexp(self._above.log_mass, self._below.log_mass)
        self.sign_odds: Floats = self._above.log_mass - self._below.log_mass

    def moments(self) -> tuple[Floats, Floats]:
        above, below = expit(self.sign_odds), expit(-self.sign_odds)
        (up, up_variance), (down, down_variance) = self._above.moments(), self._below.moments()
        variance = above * up_variance + below * down_variance + above * below * (up + down) ** 2
        return above * up - below * down, variance

    def evaluate_tail(self, t: Floats, indices: Indices) -> tuple[Floats, Floats]:
        values = np.empty((2, len(t)))
        for sign, part, rows in ((1, self._above, t >= 0), (-1, self._below, t < 0)):
            mass = expit(sign * self.sign_odds[indices[rows]])
            values[:, rows] = mass * np.array(part.evaluate_tail(sign * t[rows], indices[rows]))
        return np.where(t < 0, 1 - values[0], values[0]), values[1]

    def quantile(self, p: Floats, indices: Indices) -> Floats:
        above, below = expit(self.sign_odds)[indices], expit(-self.sign_odds)[indices]
        down, up = p < below, p > below
        values = np.zeros(len(p))
        values[down] = -self._below.isf(p[down] / below[down], indices[down])
        values[up] = self._above.isf(np.minimum((1 - p[up]) / above[up], 1), indices[up])
        return values

    def sample(self, indices: Indices, rng: np.random.Generator) -> Floats:
        above = rng.random(len(indices)) < expit(self.sign_odds)[indices]
        up, down, values = np.flatnonzero(above), np.flatnonzero(~above), np.empty(len(indices))
        values[up] = self._above.sample(indices[up], rng)
        values[down] = -self._below.sample(indices[down], rng)
        return values


class LaplacePositivePart:
    """Under a Laplace prior of rate a, θ given θ > 0 is N(z − a, 1) truncated at zero."""

    def __init__(self, rate: Floats, z: Floats) -> None:
        self._threshold = rate - z
        self._log_ratio = normal.log_mills_ratio(self._threshold)
        log_integral = normal.log_pdf(z) + self._log_ratio
        if (far := self._threshold < -20).any():  # There the two terms cancel.
            log_integral[far] = (rate * (rate / 2 - z))[far]
        self.log_mass: Floats = np.log(rate / 2) + log_integral

    def moments(self) -> tuple[Floats, Floats]:
        return normal.compute_excess_moments(self._threshold, self._log_ratio)

    @cached_property
    def _log_tail(self) -> Floats:
        return np.asarray(log_ndtr(-self._threshold))

    def evaluate_tail(self, t: Floats, indices: Indices) -> tuple[Floats, Floats]:
        threshold = self._threshold[indices]
        log_ratio = normal.log_mills_ratio(threshold + t)
        # Where the threshold is large, a difference of log tails would cancel.
        log_tail = np.where(
            threshold > 0,
            log_ratio - self._log_ratio[indices] - t * (threshold + t / 2),
            log_ndtr(-threshold - t) - self._log_tail[indices],
        )
        return np.exp(log_tail), np.exp(log_tail - log_ratio)

    def isf(self, p: Floats, indices: Indices) -> Floats:
        threshold, log_p = self._threshold[indices], np.log(p)
        values: Floats = -ndtri_exp(log_p + self._log_tail[indices]) - threshold
        # The difference cancels, and the tail is nearly exponential.
        if (far := threshold > 1e3).any():
            a, negative_log_p = threshold[far], -log_p[far]
            values[far] = negative_log_p / (a + (1 + negative_log_p / 2) / a)
        return np.maximum(values, 0)

    def sample(self, indices: Indices, rng: np.random.Generator) -> Floats:
        return self.isf(1 - rng.random(len(indices)), indices)
