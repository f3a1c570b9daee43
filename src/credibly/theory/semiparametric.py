"""Bernstein–von Mises conditions for a shift or a Cox coefficient: chapter 3 of Castillo (2014)."""

import math
from typing import NamedTuple

import numpy as np

from credibly._core import InputError, check_number, check_type, raise_for_missing, to_vector
from credibly.priors.series import SpectralPrior
from credibly.spaces import Circle
from credibly.theory.gaussian import FunctionOrCoefficients
from credibly.theory.rates import check_smoothness_pair


class Bias(NamedTuple):
    """The offset of a delay's posterior from the efficient estimate.

    Attributes
    ----------
    zeta
        The bias term ζₙ, defined in `alignment_bias`.
    shift
        The offset in periods: ζₙ / (Ĩ √n), where Ĩ is the efficient information.
    sds
        The offset in posterior standard deviations.
    """

    zeta: float
    shift: float
    sds: float


def translation_bvm(smoothness: float, truth_smoothness: float, *, truncated: bool = False) -> bool:
    """Return whether Theorem 3.3 of Castillo (2014) gives a normal limit for a center of symmetry.

    It requires β > 3/2, α > 1 + √3/2 (3/2 if `truncated`) and, if β < 2, α < (3β − 2) / (4 − 2β).

    Parameters
    ----------
    smoothness, truth_smoothness
        The smoothness α of the Gaussian series prior and β of the true function.
    truncated
        Whether the series is truncated.

    Returns
    -------
    bool
    """
    alpha, beta = check_smoothness_pair(smoothness, truth_smoothness)
    min_alpha = 1.5 if truncated else 1 + math.sqrt(3) / 2
    return beta > 1.5 and alpha > min_alpha and alpha * (4 - 2 * beta) < 3 * beta - 2


def cox_bvm(smoothness: float, truth_smoothness: float) -> bool:
    """Return whether Theorem 3.4 of Castillo (2014) gives a normal limit for a Cox coefficient.

    It requires β > 3/2 and 3/2 < α < 4β/3 − 1/2.

    Parameters
    ----------
    smoothness, truth_smoothness
        The smoothness α of the `RiemannLiouville` prior and β of the true log baseline hazard.

    Returns
    -------
    bool
    """
    alpha, beta = check_smoothness_pair(smoothness, truth_smoothness)
    return 1.5 < alpha < 4 * beta / 3 - 0.5


def alignment_bias(prior: SpectralPrior, truth: FunctionOrCoefficients, n: float) -> Bias:
    """Return the bias of a delay under a prior whose cosines and sines have different variances.

    With true cosine and sine coefficients aₖ and bₖ, and their prior precisions uₖ and vₖ,
    ζₙ = π / √n · Σ k aₖ bₖ (vₖ − uₖ) (2n)² / ((2n + uₖ) (2n + vₖ)).

    Parameters
    ----------
    prior
        As for `align`, with every parameter fixed.
    truth
        A function of period 1, or its coefficients: the constant, then each √2 cos and √2 sin.
    n
        The number of samples divided by the noise variance.

    Returns
    -------
    Bias
    """
    check_type(prior, "prior", SpectralPrior, "cr.priors.CustomSeries(sds)")
    prior.check_fixed()
    n = check_number(n, "n")
    coefficients = (
        prior.project(truth, Circle(1)).coefficients
        if callable(truth)
        else to_vector(truth, "truth")
    )
    raise_for_missing(coefficients, "truth")
    cosines, sines = np.pad(coefficients[1:], (0, 1 - len(coefficients) % 2)).reshape(-1, 2).T
    k = np.arange(1, len(sines) + 1)
    information = float((2 * math.pi * k) ** 2 @ (cosines**2 + sines**2)) / 2
    if not information:
        raise InputError(
            "truth is constant, so the delay is not identifiable. Pass a non-constant function."
        )
    snrs = 2 * n * ((prior.scale or 1) * prior.get_periodic_sds(len(k), symmetric=False)) ** 2
    # The factors of ζₙ that depend on the prior, in a form that allows a variance of zero.
    prior_factors = 2 * n * (snrs[0] - snrs[1]) / np.prod(1 + snrs, axis=0)
    zeta = math.pi / math.sqrt(n) * float(k * cosines * sines @ prior_factors)
    return Bias(zeta, zeta / information / math.sqrt(n), zeta / math.sqrt(information))
