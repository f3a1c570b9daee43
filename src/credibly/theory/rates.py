"""Closed-form contraction rates, which hold up to a constant, and truncation levels."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import InputError, check_count, check_number


def series_rate(smoothness: float, truth_smoothness: float, n: ArrayLike) -> Any:
    """Return the contraction rate n^(−min(α, β) / (2α + 1)) of a Gaussian series prior.

    Parameters
    ----------
    smoothness, truth_smoothness
        The smoothness α of the prior and β of the true function.
    n
        The sample size, or an array of sample sizes.

    Returns
    -------
    float or ndarray with the shape of `n`

    Examples
    --------
    >>> round(float(series_rate(1, 2, 1000)), 3)
    0.1
    """
    alpha, beta = check_smoothness_pair(smoothness, truth_smoothness)
    return _check_sample_sizes(n) ** -(min(alpha, beta) / (2 * alpha + 1))


def minimax_rate(smoothness: float, n: ArrayLike) -> Any:
    """Return the minimax rate in L², n^(−α / (2α + 1)).

    Parameters
    ----------
    smoothness
        The smoothness α of the true function.
    n
        The sample size, or an array of sample sizes.

    Returns
    -------
    float or ndarray with the shape of `n`
    """
    return series_rate(smoothness, smoothness, n)


def sup_norm_rate(smoothness: float, n: ArrayLike) -> Any:
    """Return the minimax rate in the supremum norm, (log n / n)^(α / (2α + 1)).

    Parameters
    ----------
    smoothness
        The smoothness α of the true function.
    n
        The sample size, or an array of sample sizes.

    Returns
    -------
    float or ndarray with the shape of `n`
    """
    return heat_rate(smoothness, n, dimension=1)


def heat_rate(smoothness: float, n: ArrayLike, *, dimension: float = 2) -> Any:
    """Return the heat kernel prior's rate (log n / n)^(s / (2s + d)).

    See Theorem 2.3 of Castillo (2014).

    Parameters
    ----------
    smoothness
        The smoothness s of the true function.
    n
        The sample size, or an array of sample sizes.
    dimension
        The dimension d of the space.

    Returns
    -------
    float or ndarray with the shape of `n`
    """
    s = check_number(smoothness, "smoothness")
    n = _check_sample_sizes(n)
    return (np.log(n) / n) ** (s / (2 * s + check_number(dimension, "dimension")))


def sparse_rate(nonzero: float, n: ArrayLike, *, q: float = 2) -> Any:
    """Return the minimax rate p log^(q/2)(n / p) for sparse means, in the loss `dq_distance`.

    Parameters
    ----------
    nonzero
        The number p of non-zero means.
    n
        The total number of means, or an array of such numbers.
    q
        The exponent of the loss, with 0 < q ≤ 2.

    Returns
    -------
    float or ndarray with the shape of `n`
    """
    p = check_number(nonzero, "nonzero")
    sizes = _check_sample_sizes(n)
    if np.any(sizes <= p):
        raise InputError(f"nonzero must be below n, but it is {p:g} and n is {np.min(sizes):g}.")
    return p * np.log(sizes / p) ** (check_loss_exponent(q) / 2)


def cutoff(smoothness: float, n: int, *, logarithm: bool = True) -> int:
    """Return the largest resolution level L with 2^L ≤ (n / log n)^(1 / (2α + 1)).

    `Histogram(2**L)` and `Wavelet(levels=L + 1)` are truncated at that level.

    Parameters
    ----------
    smoothness
        The smoothness α of the true function.
    n
        The sample size.
    logarithm
        If false, use n instead of n / log n. Castillo (2014) writes jₙ for that level, and Lₙ or lₙ
        for the default.

    Returns
    -------
    int

    Examples
    --------
    >>> cutoff(1, 4096), cutoff(1, 4096, logarithm=False)
    (2, 4)
    """
    size = float(_check_sample_sizes(check_count(n, "n")))
    size /= math.log(size) if logarithm else 1
    return math.floor(math.log2(size) / (2 * check_number(smoothness, "smoothness") + 1) + 1e-12)


def check_loss_exponent(q: float) -> float:
    """Return `q` as a float, if 0 < q ≤ 2."""
    if check_number(q, "q") > 2:
        raise InputError(f"q must be at most 2 in the loss d_q, but it is {q:g}.")
    return float(q)


def check_smoothness_pair(smoothness: float, truth_smoothness: float) -> tuple[float, float]:
    """Return the smoothness of the prior and of the true function, if both are positive."""
    return (
        check_number(smoothness, "smoothness"),
        check_number(truth_smoothness, "truth_smoothness"),
    )


def _check_sample_sizes(n: ArrayLike) -> Any:
    """Return `n` as a float or an array of floats, if every value exceeds 1."""
    return np.reshape(
        [check_number(sample_size, "n", 1) for sample_size in np.ravel(n).tolist()], np.shape(n)
    )[()]
