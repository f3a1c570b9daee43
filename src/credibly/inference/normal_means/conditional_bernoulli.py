"""Exact sampling of independent Bernoulli variables, conditional on their sum."""

import math

import numpy as np
from scipy.special import gammaln

from credibly._core import Floats, Indices, Mask

MAX_BATCH_SIZE = 2**20  # The number of uniform variates in memory at once.


def sample_conditional_bernoulli(
    probabilities: Floats, size: int, draw_count: int, rng: np.random.Generator
) -> Mask:
    """Return draws of Bernoulli(`probabilities`) that have `size` ones, of shape (draw_count, n).

    `probabilities` should sum to about `size`. A Bernoulli(p) variable is Bernoulli(½) with
    probability 2 min(p, 1 − p), and otherwise equals its mode. Propose the set of fair variables,
    accept it in proportion to the probability that they complete the sum, then choose their ones
    uniformly. This is probabilistic divide and conquer (Arratia and DeSalvo, 2016). The acceptance
    rate does not decrease with n.
    """
    modes = probabilities > 0.5
    fair_probabilities = 2 * np.minimum(probabilities, 1 - probabilities)
    # By Chernoff's bound, the probability of fewer than `min_fair_count` is below 10⁻¹⁷.
    mean_fair_count = float(fair_probabilities.sum())
    min_fair_count = np.array(max(int(mean_fair_count - 9 * math.sqrt(mean_fair_count)), 0))
    max_pmf = _fair_binomial_pmf(min_fair_count // 2, min_fair_count)
    subsets = np.empty((draw_count, len(probabilities)), np.bool_)
    accepted_count = 0
    while accepted_count < draw_count:
        proposal_count = min(draw_count - accepted_count, MAX_BATCH_SIZE // len(probabilities) + 1)
        is_fair = rng.random((proposal_count, len(probabilities))) < fair_probabilities
        fixed_ones = modes & ~is_fair
        required_counts = size - np.count_nonzero(fixed_ones, axis=1)
        pmf = _fair_binomial_pmf(required_counts, np.count_nonzero(is_fair, axis=1))
        accepted = np.flatnonzero(max_pmf * rng.random(proposal_count) < pmf)
        subsets[accepted_count : accepted_count + len(accepted)] = fixed_ones[accepted]
        rows, columns = np.nonzero(is_fair[accepted])
        shuffled_columns = columns[np.argsort(rows + rng.random(len(rows)) / 2)]
        is_one = (
            np.arange(len(rows)) - np.searchsorted(rows, rows) < required_counts[accepted][rows]
        )
        subsets[accepted_count + rows[is_one], shuffled_columns[is_one]] = True
        accepted_count += len(accepted)
    return subsets


def _fair_binomial_pmf(k: Indices, n: Indices) -> Floats:
    """Return P(Binomial(n, ½) = k). It is zero for k outside 0…n, where log-gamma has poles."""
    log_coefficients: Floats = gammaln(n + 1.0) - gammaln(k + 1.0) - gammaln(n - k + 1.0)
    return np.exp(log_coefficients - n * math.log(2))
