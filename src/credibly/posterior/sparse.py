"""The posterior of a vector in which many values are exactly zero."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from credibly._core import Floats, Indices, check_bounds, check_number
from credibly.posterior.vector import VectorDistribution, VectorPosterior


class SparseDistribution(VectorDistribution, Protocol):
    def inclusion(self) -> Floats: ...
    def compute_null_probabilities(self) -> Floats:
        """Return one minus `inclusion`, with full precision near zero."""

    def lfsr(self) -> Floats: ...
    def size(self) -> Floats: ...
    def log_evidence(self) -> float | None: ...
    def compute_tail(self, bound: float, /) -> Floats:
        """Return the probability that each value exceeds the finite `bound`."""


@dataclass(frozen=True, eq=False, repr=False)
class SparsePosterior[Distribution: SparseDistribution = Any](VectorPosterior[Distribution]):
    """The posterior of which values are non-zero, and of their sizes.

    Attributes
    ----------
    noise
        The standard error, specified or estimated; `None` if it differs between values.
    size_prior, slab
        The prior, with any estimated parameters filled in.
    center
        The null value. A value is "non-zero" if it differs from this.
    """

    noise: float | None
    size_prior: Any
    slab: Any
    center: float = field(default=0.0, kw_only=True)

    def __repr__(self) -> str:
        return self.describe()

    def describe(self, *, fdr: float = 0.05, threshold: float = 0) -> str:
        """Return the report of the fit as text, with the selection at the rate `fdr`."""
        scope = f", beyond {threshold:g}" if threshold else ""
        count = len(self.select(fdr, threshold))
        return self.account.format(
            f"Expected number of non-zero values: {np.nansum(self.inclusion()):,.1f}.",
            f"Selected at a false discovery rate of {100 * fdr:g}%{scope}: {count:,}.",
        )

    def inclusion(self) -> Floats:
        """Compute the probability that each value is non-zero.

        Returns
        -------
        ndarray of shape (value_count,)
        """
        return self._get_array("inclusion", self.distribution.inclusion)

    def lfsr(self) -> Floats:
        """Compute the local false sign rate of each value: the lesser of P(θ ≤ c) and P(θ ≥ c).

        Here c is `center`.

        Returns
        -------
        ndarray of shape (value_count,)
        """
        return self._get_array("lfsr", self.distribution.lfsr)

    def size(self) -> Floats:
        """Compute the probability that exactly k values are non-zero, for k = 0…n.

        Returns
        -------
        ndarray of shape (n + 1,)
        """
        return self._get_array("size", self.distribution.size)

    @cached_property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood at any estimated parameters; `None` for a sampler."""
        return self.distribution.log_evidence()

    def probability(self, *, above: float | None = None, below: float | None = None) -> Floats:
        """Compute P(`above` < θ ≤ `below`) for each value. An omitted bound is infinite.

        Returns
        -------
        ndarray of shape (value_count,)
        """
        low, high = check_bounds(above, below)
        return np.clip(self._compute_tail(low) - self._compute_tail(high), 0, 1)

    def _compute_tail(self, bound: float) -> Floats:
        if math.isinf(bound):
            return 0 * self.mean() + (bound < 0)
        return self._get_array(("tail", bound), partial(self.distribution.compute_tail, bound))

    def q_values(self, threshold: float = 0) -> Floats:
        """Compute the smallest `fdr` at which `select` includes each value (Storey, 2003).

        Returns
        -------
        ndarray of shape (value_count,)
        """
        threshold = check_number(threshold, "threshold", closed=True)
        return self._get_array(("q", threshold), partial(self._compute_q_values, threshold))

    def _compute_q_values(self, threshold: float) -> Floats:
        null = self.distribution.compute_null_probabilities()
        if threshold:
            low = np.nextafter(self.center - threshold, -np.inf)
            null = np.maximum(null, self.probability(above=low, below=self.center + threshold))
        order = np.argsort(null)  # NaN is last.
        ranked = null[order]
        rates = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
        rates[:-1][ranked[:-1] == ranked[1:]] = np.inf  # Tied values are selected together.
        q_values = np.empty(len(null))
        q_values[order] = np.fmin.accumulate(rates[::-1])[::-1]
        return q_values

    def select(self, fdr: float = 0.05, threshold: float = 0) -> Indices:
        """Select the largest set of values whose expected fraction of errors is at most `fdr`.

        A selection is an error if |θ − center| ≤ `threshold`. Values with equal probabilities are
        selected together, so their order has no effect.

        Returns
        -------
        ndarray of integers
            The positions of the selected values.
        """
        fdr = check_number(fdr, "fdr", 0, 1, closed=True)
        return np.flatnonzero(self.q_values(threshold) <= fdr)

    def columns(self, *, level: float = 0.95) -> dict[str, Floats]:
        # These come first, since they need the most working memory.
        q_values, lfsr = self.q_values(), self.lfsr()
        columns = super().columns(level=level)
        return columns | {"inclusion": self.inclusion(), "lfsr": lfsr, "q_value": q_values}
