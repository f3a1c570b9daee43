"""P(Σ varianceₖ Zₖ² < eps²), by inverting its Laplace transform along a saddlepoint contour.

With ρ = variance / eps², the integrand is exp(s) / s · Π (1 + 2sρ)^(−½). On that contour it neither
oscillates nor cancels, so the trapezoid rule keeps its relative precision at any probability.
In this module, `counts` are the multiplicities of the values of ρ.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp
lazy from scipy.optimize import brentq

from credibly._core import Floats, InputError
from credibly.priors.eigenvalues import CovarianceEigenvalues

QUADRATURE_STEP, QUADRATURE_LIMIT = 0.08, 6.5
# The contour is a hyperbola whose asymptotes are rotated left from the vertical by this angle.
# A positive angle makes exp(s) decay, and below π / 4 no factor of the integrand grows.
CONTOUR_ANGLE = math.pi / 8


def find_increasing_root(
    function: Callable[[float], float], start: float, *, limit: float
) -> float:
    """Return the root of an increasing `function`, clipped to [−limit, limit].

    The root is bracketed by steps from `start` that double in length.
    """
    step = -1.0 if function(start) > 0 else 1.0
    while np.sign(step) * function(end := min(max(start + step, -limit), limit)) < 0:
        if abs(end) == limit:
            return end
        start, step = end, 2 * step
    return float(brentq(function, start, end, xtol=1e-10))


def compute_log_ball_probability(eigenvalues: CovarianceEigenvalues, eps: float) -> float:
    """Return log P(‖Z‖₂ < eps) for a centered Gaussian Z with these covariance `eigenvalues`."""
    is_nonzero = np.isfinite(eigenvalues.log_variances)
    log_rho, counts = (
        eigenvalues.log_variances[is_nonzero] - 2 * math.log(eps),
        eigenvalues.counts[is_nonzero],
    )
    log_totals = log_rho + np.log(counts)
    if counts[-1] > 1e200 and log_totals[-1] > log_totals.max() - 16:
        raise InputError(
            "The eigenvalues of prior decay too slowly to be summed. Increase its smoothness."
        )
    if logsumexp(log_totals) > 0:
        return _compute_log_lower_tail(log_rho, counts)
    return math.log1p(-math.exp(_compute_log_upper_tail(log_rho, counts)))


def _compute_log_lower_tail(log_rho: Floats, counts: Floats) -> float:
    """Return log P(Σ ρ Z² < 1).

    The saddlepoint s is positive. It can be very large, so the contour is in units of s.
    """

    def evaluate_saddlepoint_equation(log_s: float) -> float:
        sensitivities = np.exp(-np.logaddexp(0, -(log_rho + log_s + math.log(2))))
        return log_s - math.log1p(counts @ sensitivities / 2)

    log_s = find_increasing_root(evaluate_saddlepoint_equation, 0.0, limit=600)
    if log_s == 600:
        return -math.inf
    log_factors = np.logaddexp(0, log_rho + log_s + math.log(2))
    log_peak = math.exp(log_s) - float(counts @ log_factors) / 2
    return log_peak + _compute_log_contour_integral(-np.expm1(-log_factors), counts, 1)


def _compute_log_upper_tail(log_rho: Floats, counts: Floats) -> float:
    """Return log P(Σ ρ Z² > 1).

    The saddlepoint is −u / (2 max ρ) with 0 < u < 1, between the pole and the first branch cut.
    """
    max_log_rho = float(log_rho.max())
    if max_log_rho < -10 and logsumexp(log_rho, b=counts) < -1:
        return -math.inf  # The probability underflows, by Chernoff's bound.
    ratios = np.exp(log_rho - max_log_rho)
    branch_distance = math.exp(-max_log_rho) / 2

    def compute_sensitivities(logit_u: float) -> Floats:
        return np.asarray(ratios / (1 - ratios + math.exp(-logit_u)))  # u ratio / (1 − u ratio)

    logit_u = find_increasing_root(
        lambda logit_u: (
            float(counts @ compute_sensitivities(logit_u)) / 2
            - 1
            - branch_distance / (1 + math.exp(-logit_u))
        ),
        0.0,
        limit=200,
    )
    sensitivities = compute_sensitivities(logit_u)
    return (
        float(counts @ np.log1p(sensitivities)) / 2
        - branch_distance / (1 + math.exp(-logit_u))
        + _compute_log_contour_integral(sensitivities, counts, -1)
    )


def _compute_log_contour_integral(sensitivities: Floats, counts: Floats, sign: int) -> float:
    """Return the log integral of the integrand divided by its value at the saddlepoint.

    A displacement z multiplies the factors 1 + 2sρ by 1 + z · `sensitivities`, and `sign` is that
    of the saddlepoint. The terms that are linear in z cancel there, and are omitted.
    """
    width = 1 / math.sqrt(1 + float(counts @ sensitivities**2) / 2)
    u = np.arange(0, QUADRATURE_LIMIT, QUADRATURE_STEP)
    z = width * (
        1j * math.cos(CONTOUR_ANGLE) * np.sinh(u) - math.sin(CONTOUR_ANGLE) * (np.cosh(u) - 1)
    )
    jacobians = width * (
        math.cos(CONTOUR_ANGLE) * np.cosh(u) + 1j * math.sin(CONTOUR_ANGLE) * np.sinh(u)
    )
    is_small = sensitivities * width < 1e-6  # These factors use a second-order expansion.
    increments = np.outer(z, sensitivities[~is_small])
    log_integrand = (
        (increments - np.log1p(increments)) @ counts[~is_small] / 2
        + sign * z
        - np.log1p(sign * z)
        + z**2 * float(counts[is_small] @ sensitivities[is_small] ** 2) / 4
    )
    terms = (np.exp(log_integrand) * jacobians).real
    return math.log(QUADRATURE_STEP * (terms.sum() - terms[0] / 2) / math.pi)
