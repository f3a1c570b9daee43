"""The posterior of a scalar after one normal observation.

Everything here is in noise units: z = θ + N(0, 1), for a batch of independent values z.
"""

from typing import Protocol

import numpy as np

from credibly._core import Floats, Indices


class ScalarUpdate(Protocol):
    """The posterior distribution of each θ in a batch."""

    @property
    def log_marginal(self) -> Floats:
        """The log density of z."""

    @property
    def sign_odds(self) -> Floats:
        """log P(θ > 0) − log P(θ < 0)."""

    def moments(self) -> tuple[Floats, Floats]:
        """Return the means and the variances."""

    def evaluate_tail(self, t: Floats, indices: Indices) -> tuple[Floats, Floats]:
        """Return P(θ > `t[j]`), and the density at `t[j]`, under the distribution `indices[j]`."""

    def quantile(self, p: Floats, indices: Indices) -> Floats:
        """Return the quantile `p[j]` of the distribution `indices[j]`, for 0 < p < 1."""

    def sample(self, indices: Indices, rng: np.random.Generator) -> Floats:
        """Draw once from each of the distributions with these `indices`."""


class Slab(Protocol):
    """A prior for the non-zero values, with every parameter fixed."""

    def condition_on(self, z: Floats, se: Floats) -> ScalarUpdate:
        """Return the posterior of θ / se, where z is x / se."""
