"""L² small-ball probabilities, the concentration function and contraction rates.

See chapter 1 of Castillo (2014).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logsumexp

from credibly._core import (
    Floats,
    InputError,
    check_number,
    check_type,
    format_prior,
    limit_blas_threads,
    raise_for_missing,
    to_vector,
)
from credibly.priors import GaussianPrior, Wavelet
from credibly.priors.eigenvalues import Function
from credibly.spaces import Space
from credibly.theory.saddlepoint import compute_log_ball_probability, find_increasing_root

FixedGaussianPrior = GaussianPrior | Wavelet
FunctionOrCoefficients = ArrayLike | Function

UNPOOLED_EIGENVALUE_COUNT = 512  # Later eigenvalues are pooled with their neighbors.


@limit_blas_threads()
def small_ball(prior: FixedGaussianPrior, eps: ArrayLike, *, space: Space | None = None) -> Any:
    """Return the small-ball exponent −log P(‖Z‖₂ < eps) of a Gaussian process Z.

    Parameters
    ----------
    prior
        A Gaussian prior with every parameter fixed.
    eps
        The radius of the ball, or an array of radii.
    space
        The domain of Z. The default is [0, 1].

    Returns
    -------
    float or ndarray with the shape of `eps`

    Examples
    --------
    >>> from credibly.priors import BrownianMotion
    >>> round(small_ball(BrownianMotion(scale=1), 0.01))  # About 1 / (8 eps²).
    1254
    """
    return _apply_elementwise(ConcentrationFunction(prior, 0, space), eps, "eps")


@limit_blas_threads()
def concentration(
    prior: FixedGaussianPrior,
    truth: FunctionOrCoefficients,
    eps: ArrayLike,
    *,
    space: Space | None = None,
) -> Any:
    """Return the concentration function φ(eps).

    It is `small_ball`, plus the minimum of ½ ‖h‖² over the h in the prior's reproducing kernel
    Hilbert space (RKHS) within L² distance `eps` of `truth`.

    Parameters
    ----------
    prior
        A Gaussian prior with every parameter fixed.
    truth
        A function of an array of points, or its coefficients in the basis that `white_noise` uses.
        Omitted coefficients are zero.
    eps
        The radius, or an array of radii.
    space
        The domain. The default is [0, 1].

    Returns
    -------
    float or ndarray with the shape of `eps`
    """
    phi = ConcentrationFunction(prior, truth, space)
    return _apply_elementwise(lambda radius: phi(phi.check_truncation(radius)), eps, "eps")


@limit_blas_threads()
def rate(
    prior: FixedGaussianPrior,
    truth: FunctionOrCoefficients,
    n: ArrayLike,
    *,
    space: Space | None = None,
) -> Any:
    """Return the contraction rate εₙ that solves φ(εₙ) = n εₙ², where φ is `concentration`.

    The posterior concentrates within a multiple of εₙ of `truth`, in L².

    Parameters
    ----------
    prior, truth, space
        As for `concentration`.
    n
        The sample size, or an array of sample sizes.

    Returns
    -------
    float or ndarray with the shape of `n`

    Examples
    --------
    >>> from credibly.priors import Series
    >>> rates = rate(Series(1, scale=1), lambda t: t * (1 - t), [10**6, 10**9])
    >>> round(float(rates[0] / rates[1]))  # n^(−1/3)
    10
    """
    return _apply_elementwise(ConcentrationFunction(prior, truth, space).solve_rate, n, "n")


@limit_blas_threads()
def lower_rate(
    prior: FixedGaussianPrior,
    truth: FunctionOrCoefficients,
    n: ArrayLike,
    *,
    constant: float = 9.0,
    space: Space | None = None,
) -> Any:
    """Return the lower bound ζₙ that solves φ(ζₙ) = constant · n εₙ², where εₙ is `rate`.

    Asymptotically, the posterior has no mass within ζₙ of `truth`.

    Parameters
    ----------
    prior, truth, space
        As for `concentration`.
    n
        The sample size, or an array of sample sizes.
    constant
        9 for white noise (Theorem 1.2 of Castillo, 2014), and 2 + c in Theorem 1.1.

    Returns
    -------
    float or ndarray with the shape of `n`
    """
    phi = ConcentrationFunction(prior, truth, space)
    constant = check_number(constant, "constant", 1)

    def solve_lower_rate(sample_size: float) -> float:
        upper_rate = phi.solve_rate(sample_size)
        return phi.find_intersection(lambda _: constant * sample_size * upper_rate**2, upper_rate)

    return _apply_elementwise(solve_lower_rate, n, "n")


def check_fixed_gaussian(prior: Any, space: Space | None) -> None:
    """Raise an error unless `prior` is a single Gaussian process on `space`."""
    check_type(space, "space", Space | None, "cr.spaces.Sphere()")
    check_type(prior, "prior", FixedGaussianPrior, "cr.priors.Series(1, scale=1)")
    if not prior.is_gaussian:
        raise InputError(
            f"prior must have standard normal coefficients, but it is {format_prior(prior)}. "
            "Omit its law argument."
        )
    prior.check_fixed()
    if space:
        prior.get_prior_domain(space)


class ConcentrationFunction:
    """The concentration function φ of one prior at one true function."""

    def __init__(
        self, prior: FixedGaussianPrior, truth: FunctionOrCoefficients, space: Space | None
    ) -> None:
        check_fixed_gaussian(prior, space)
        coefficients, squared_residual = (
            prior.project(truth, space) if callable(truth) else (to_vector(truth, "truth"), 0.0)
        )
        raise_for_missing(coefficients, "truth")
        if (magnitude := np.abs(coefficients).max(initial=0)) > 1e100:
            raise InputError(
                f"truth has a coefficient of magnitude {magnitude:.3g}, above the maximum of "
                "1e100. Rescale truth and prior."
            )
        self._eigenvalues = prior.compute_eigenvalues(UNPOOLED_EIGENVALUE_COUNT, space)
        # The residual is one more coefficient, with the largest variance of the omitted terms.
        self._squares = np.append(coefficients**2, squared_residual)
        log_variances = prior.compute_eigenvalues(len(self._squares), space).log_variances[
            : len(self._squares)
        ]
        self._log_variances = np.pad(
            log_variances, (0, len(self._squares) - len(log_variances)), constant_values=-np.inf
        )

    def __call__(self, eps: float) -> float:
        approximation_term = self._minimize_rkhs_norm(eps, self._log_variances)
        return approximation_term - compute_log_ball_probability(self._eigenvalues, eps)

    def solve_rate(self, n: float) -> float:
        """Return the eps with φ(eps) = n eps²."""
        return self.find_intersection(
            lambda eps: n * eps * eps,
            initial_eps=math.exp(self._eigenvalues.log_variances.max() / 2),
        )

    def find_intersection(self, target: Callable[[float], float], initial_eps: float) -> float:
        """Return the eps at which φ decreases to `target(eps)`, a non-decreasing function."""

        def compute_log_ratio(log_eps: float) -> float:
            eps = math.exp(log_eps)
            return math.log(target(eps) + 1e-300) - math.log(min(self(eps), 1e300) + 1e-300)

        log_eps = find_increasing_root(compute_log_ratio, math.log(initial_eps), limit=700)
        # Stay just above the root: φ is infinite below the distance from the truth to the RKHS.
        return self.check_truncation(math.exp(log_eps + 2e-10))

    def check_truncation(self, eps: float) -> float:
        """Return `eps`, if the truth's uncomputed coefficients change φ(eps) by at most 1%."""
        if self._squares[-1]:
            upper_bound = self._minimize_rkhs_norm(
                eps, np.append(self._log_variances[:-1], -np.inf)
            )
            if upper_bound > self._minimize_rkhs_norm(eps, self._log_variances) + self(eps) / 100:
                raise InputError(
                    f"At eps = {eps:.3g}, the result depends on more than the "
                    f"{len(self._squares) - 1:,} coefficients that can be computed from a "
                    "function. Pass truth as an array of coefficients."
                )
        return eps

    def _minimize_rkhs_norm(self, eps: float, log_variances: Floats) -> float:
        """Return the minimum of ½ ‖h‖² in the RKHS, over the h within `eps` of the truth.

        The minimizer shrinks each coefficient by variance / (variance + μ), where μ is a Lagrange
        multiplier.
        """
        if self._squares.sum() <= eps * eps:
            return 0.0
        is_in_rkhs = np.isfinite(log_variances) & (self._squares > 0)
        min_distance = math.sqrt(self._squares[~is_in_rkhs].sum())
        if min_distance >= eps:
            return math.inf
        log_squares, log_variances = np.log(self._squares[is_in_rkhs]), log_variances[is_in_rkhs]
        log_slack = math.log(eps - min_distance) + math.log(eps + min_distance)
        log_mu = find_increasing_root(
            lambda log_mu: (
                float(logsumexp(log_squares - 2 * np.logaddexp(0, log_variances - log_mu)))
                - log_slack
            ),
            log_slack,
            limit=1e9,
        )
        with np.errstate(over="ignore"):
            return float(
                np.exp(log_squares - np.logaddexp(log_variances, log_mu))
                @ expit(log_variances - log_mu)
                / 2
            )


def _apply_elementwise(function: Callable[[float], float], values: ArrayLike, name: str) -> Any:
    """Apply `function` to each of the positive `values`, which errors refer to as `name`."""
    results = [function(check_number(value, name)) for value in np.ravel(values).tolist()]
    return np.reshape(results, np.shape(values)) if np.ndim(values) else results[0]
