"""The posterior of the support, which is the set of non-zero values.

With log Bayes factors uᵢ and prior probability wₖ for each support of size k, a support S has
posterior probability proportional to w_|S| ∏_{i ∈ S} exp(uᵢ). So P(k | x) ∝ wₖ eₖ, where eₖ is the
elementary symmetric polynomial of the exp(uᵢ).
"""

import heapq
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from credibly._core import Floats, Indices, InputError, Mask
from credibly._numerics.chebyshev import (
    PiecewiseChebyshev,
    evaluate_in_chunks,
    get_log_odds_tolerance,
)
from credibly.inference.normal_means.conditional_bernoulli import sample_conditional_bernoulli
from credibly.inference.normal_means.poisson_binomial import (
    MAX_LOG_ODDS,
    LeaveOneOutExpectation,
    SortedBayesFactors,
    TiltedPoissonBinomial,
)

MIN_COMPRESSION_SIZE = 1000  # For fewer values, compression to Chebyshev nodes saves no time.
MAX_LOG_PROBABILITY_GAP = 50.0  # A size that is this far below the modal size is dropped.


type SupportPosterior = ExchangeableSupport | IndependentSupport


class SizeRange(NamedTuple):
    """The sizes that one tilt computes accurately: wₖ eₖ = exp(log_size_weights) probabilities."""

    tilted: TiltedPoissonBinomial
    sizes: Indices
    log_size_weights: Floats
    probabilities: Floats


class ExchangeableSupport:
    """The exact posterior under any prior on the size, in O(n) time.

    Parameters
    ----------
    log_factors
        The log Bayes factors uᵢ.
    log_weights
        log wₖ for k = 0…n.
    counts
        The multiplicity of each factor. If it is passed, only `log_normalizer` is meaningful.

    Attributes
    ----------
    log_normalizer
        log Σₖ wₖ eₖ − Σ max(uᵢ, 0).
    """

    def __init__(
        self, log_factors: Floats, log_weights: Floats, counts: Floats | None = None
    ) -> None:
        self._log_factors = log_factors
        self._value_count = len(log_weights) - 1
        counts = np.broadcast_to(1.0, len(log_factors)) if counts is None else counts
        self._cells = (
            PiecewiseChebyshev.from_points(log_factors[None], 0.5)
            if len(log_factors) >= MIN_COMPRESSION_SIZE
            else None
        )
        nodes, weights = (
            self._cells.compress_to_nodes(counts) if self._cells else (log_factors, counts)
        )
        self._factors = SortedBayesFactors(nodes, weights)
        size_ranges, max_log_mass = _find_size_ranges(self._factors, log_weights)
        self._size_ranges = [
            size_range._replace(log_size_weights=size_range.log_size_weights - max_log_mass)
            for size_range in size_ranges
            if size_range.log_size_weights.max() - max_log_mass > -MAX_LOG_PROBABILITY_GAP
        ]
        self._total_mass = sum(
            np.exp(size_range.log_size_weights) @ size_range.probabilities
            for size_range in self._size_ranges
        )
        self.log_normalizer = max_log_mass + math.log(self._total_mass)

    @cached_property
    def log_odds(self) -> Floats:
        """The log odds that each value is non-zero."""
        if self._cells is None:
            return evaluate_in_chunks(self.compute_log_odds, self._log_factors[None])[0, :]
        values = self._cells.interpolate(self.compute_log_odds, get_log_odds_tolerance)[0, :]
        self._cells = None  # The cells take O(n) memory and are not needed again.
        return values

    def compute_log_odds(self, log_factors: Floats) -> Floats:
        """Return `log_odds` as a smooth function of uᵢ, evaluated elementwise at `log_factors`."""
        # Far from every tilt the log odds are uᵢ plus a constant, which is computed only once.
        tilts = [expectation.tilt for expectation in self._expectations]
        clipped = np.clip(log_factors, -max(tilts) - MAX_LOG_ODDS, -min(tilts) + MAX_LOG_ODDS)
        distinct, inverse = np.unique(clipped, return_inverse=True)
        log_excluded, log_included = np.logaddexp.reduce(
            [expectation.compute_log_expectations(distinct) for expectation in self._expectations]
        )
        # Both can be −inf at an interpolation node that is far from every value.
        with np.errstate(invalid="ignore"):
            return np.asarray((log_included - log_excluded)[inverse] + (log_factors - clipped))

    def size(self) -> Floats:
        """Return P(k values are non-zero) for k = 0…n."""
        pmf = np.zeros(self._value_count + 1)
        for _, sizes, log_size_weights, probabilities in self._size_ranges:
            pmf[sizes] = np.exp(log_size_weights) * probabilities / self._total_mass
        return pmf

    def sample(self, draw_count: int, rng: np.random.Generator) -> Mask:
        """Return independent supports, with shape (draw_count, n)."""
        sizes = rng.choice(self._value_count + 1, draw_count, p=self.size())
        supports = np.empty((draw_count, self._value_count), np.bool_)
        tilted = self._size_ranges[0].tilted
        for size in np.unique(sizes).tolist():
            tilted = self._factors.solve_tilt(size, tilted)
            rows = np.flatnonzero(sizes == size)
            probabilities = expit(self._log_factors + tilted.tilt)
            supports[rows] = sample_conditional_bernoulli(probabilities, size, len(rows), rng)
        return supports

    @cached_property
    def _expectations(self) -> list[LeaveOneOutExpectation]:
        return [
            LeaveOneOutExpectation(tilted, sizes, np.exp(log_size_weights))
            for tilted, sizes, log_size_weights, _ in self._size_ranges
        ]


def _find_size_ranges(
    factors: SortedBayesFactors, log_weights: Floats
) -> tuple[list[SizeRange], float]:
    """Return ranges that contain every non-negligible size, and max log wₖ eₖ, by branch and bound.

    Since P(K = k) ≤ 1, each tilt gives an upper bound on every log wₖ eₖ, which is tight near the
    mean of K. The interval of sizes with the highest bound is processed next, so no mode is missed.
    """
    bounds = np.full(len(log_weights), np.inf)  # Set to −inf once a size is computed.
    size_ranges: list[SizeRange] = []
    max_log_mass = -math.inf
    # Each item is an interval's negated bound, start, stop, pivot (−1 for none) and initial tilt.
    queue = [(-math.inf, 0, len(bounds), -1, TiltedPoissonBinomial(factors, 0.0))]
    while queue and -queue[0][0] >= max_log_mass - MAX_LOG_PROBABILITY_GAP:
        negated_bound, start, stop, pivot, tilted = heapq.heappop(queue)
        if pivot >= 0:
            tilted = factors.solve_tilt(pivot, tilted)
        log_size_weights = np.arange(float(start), stop)
        log_size_weights *= -tilted.tilt
        log_size_weights += tilted.log_product
        log_size_weights += log_weights[start:stop]
        np.minimum(bounds[start:stop], log_size_weights, out=bounds[start:stop])
        # While the bound still decreases quickly, another pivot may be better for the inversion.
        if pivot >= 0 and bounds[pivot] >= -negated_bound - 10:
            if not tilted.is_centered_on(pivot):
                raise InputError(
                    "size_prior forces a choice between values too large to distinguish in "
                    "floating point. Allow more non-zero values, or check se."
                )
            sizes = tilted.sizes[(start <= tilted.sizes) & (tilted.sizes < stop)]
            sizes = sizes[bounds[sizes] > -np.inf]
            size_range, max_log_mass = _select_accurate_sizes(
                tilted, sizes, log_size_weights[sizes - start], max_log_mass
            )
            size_ranges.append(size_range)
            bounds[size_range.sizes] = -np.inf
        del log_size_weights  # It can take O(n) memory.
        middle = round(tilted.mean) if pivot < 0 else pivot
        for left, right in ((start, middle), (middle, stop)):
            if left < right and bounds[argmax := left + int(bounds[left:right].argmax())] > -np.inf:
                heapq.heappush(queue, (-float(bounds[argmax]), left, right, argmax, tilted))
    return size_ranges, max_log_mass


def _select_accurate_sizes(
    tilted: TiltedPoissonBinomial, sizes: Indices, log_size_weights: Floats, max_log_mass: float
) -> tuple[SizeRange, float]:
    """Return the accurately computed subset of `sizes`, and the updated `max_log_mass`.

    A size is accurate if its rounding error is small relative to its own mass or to the largest.
    """
    pmf = tilted.pmf()
    probabilities = pmf[sizes - tilted.sizes[0]]
    in_bulk = probabilities > pmf.max() / 100
    log_masses = log_size_weights[in_bulk] + np.log(probabilities[in_bulk])
    max_log_mass = max(max_log_mass, float(log_masses.max()))
    accurate = in_bulk | (log_size_weights - max_log_mass < math.log(100 / pmf.max()))
    return (
        SizeRange(tilted, sizes[accurate], log_size_weights[accurate], probabilities[accurate]),
        max_log_mass,
    )


class IndependentSupport:
    """The posterior when the values are independently non-zero with fixed `prior_log_odds`.

    It has the same interface as `ExchangeableSupport`.
    """

    def __init__(self, log_factors: Floats, prior_log_odds: float) -> None:
        self._log_factors, self._prior_log_odds = log_factors, prior_log_odds

    @property
    def log_odds(self) -> Floats:
        return self.compute_log_odds(self._log_factors)

    @cached_property
    def log_normalizer(self) -> float:
        terms = np.logaddexp(
            np.minimum(self._log_factors, 0) + self._prior_log_odds,
            -np.maximum(self._log_factors, 0),
        )
        return float(terms.sum() - len(terms) * np.logaddexp(0, self._prior_log_odds))

    def compute_log_odds(self, log_factors: Floats) -> Floats:
        return log_factors + self._prior_log_odds

    def size(self) -> Floats:
        log_odds = np.clip(self.log_odds, -2 * MAX_LOG_ODDS, 2 * MAX_LOG_ODDS)
        return ExchangeableSupport(log_odds, np.zeros(len(log_odds) + 1)).size()

    def sample(self, draw_count: int, rng: np.random.Generator) -> Mask:
        return rng.random((draw_count, len(self._log_factors))) < expit(self.log_odds)
