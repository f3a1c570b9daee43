"""The Laplace approximation of a posterior whose hyperparameters are fixed."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import lapack

from credibly._core import Floats
from credibly.design.terms import LinearTerm
from credibly.likelihoods import Likelihood

MAX_ITERATIONS = 100
TOLERANCE = 0.01  # In log probability. The sampler corrects the remaining error.


@dataclass(frozen=True, eq=False)
class LaplaceApproximation:
    """The prior's normal variables γ are about `mode` + `factor` z, for standard normal z."""

    prior: LinearTerm
    mode: Floats
    factor: Floats  # Upper triangular.
    predictor: Floats  # At the mode.
    log_evidence: float

    @property
    def coefficients(self) -> Floats:
        return self.prior.to_coefficients(self.mode)[0]

    @property
    def log_weight(self) -> float:
        return self.prior.log_prior + self.log_evidence


class Iterate(NamedTuple):
    normals: Floats
    log_posterior: float
    gradient: Floats
    predictor: Floats
    slopes: Floats  # Of the coefficients, in `normals`.


def fit_laplace(likelihood: Likelihood, prior: LinearTerm, start: Floats) -> LaplaceApproximation:
    """Find the mode by Fisher scoring from γ = `start`, or from 0 if that is more probable."""

    def evaluate(normals: Floats) -> Iterate:
        coefficients, slopes = prior.to_coefficients(normals)
        predictor = prior.design @ coefficients
        value, gradient = likelihood.evaluate(predictor)
        gradient = gradient @ prior.design * slopes - normals
        return Iterate(normals, float(value - normals @ normals / 2), gradient, predictor, slopes)

    current, origin = evaluate(start), evaluate(0 * start)
    if not current.log_posterior >= origin.log_posterior:
        current = origin
    for _ in range(MAX_ITERATIONS):
        information_factor = likelihood.factor_information(current.predictor, prior.design)
        cholesky_factor = _factor_precision(information_factor * current.slopes)
        step = lapack.dpotrs(cholesky_factor, current.gradient, lower=True)[0]
        if step @ current.gradient < 2 * TOLERANCE:
            break
        for length in 0.4 ** np.arange(30):
            trial = evaluate(current.normals + length * step)
            if trial.log_posterior > current.log_posterior:
                break
        if not trial.log_posterior > current.log_posterior + TOLERANCE / 100:
            break
        current = trial
    factor = lapack.dtrtri(cholesky_factor, lower=True)[0].T
    log_evidence = current.log_posterior + float(np.log(factor.diagonal()).sum())
    return LaplaceApproximation(prior, current.normals, factor, current.predictor, log_evidence)


def fit_laplace_from_predictor(
    likelihood: Likelihood, prior: LinearTerm, predictor: Floats
) -> LaplaceApproximation:
    """Run `fit_laplace` from a fit under another prior, of which only `predictor` is needed.

    The start is the mode under normal coefficients, with the likelihood expanded at `predictor`.
    """
    columns = np.column_stack([prior.design * prior.sds, predictor])
    factors = likelihood.factor_information(predictor, columns)
    score = likelihood.evaluate(predictor)[1] @ prior.design * prior.sds
    cholesky_factor = _factor_precision(factors[:, :-1])
    start = lapack.dpotrs(cholesky_factor, factors[:, -1] @ factors[:, :-1] + score, lower=True)[0]
    if prior.transform:
        normal_fit = fit_laplace(likelihood, replace(prior, transform=None), start)
        start = prior.transform.inverse(normal_fit.mode)
    return fit_laplace(likelihood, prior, start)


def _factor_precision(information_factor: Floats) -> Floats:
    """Return the Cholesky factor of the identity plus the information."""
    precision = information_factor.T @ information_factor
    # A tiny ridge outweighs rounding error, where a vague prior meets nearly collinear functions.
    precision.flat[:: len(precision) + 1] = precision.diagonal() * (1 + 1e-14) + 1
    return np.asarray(np.linalg.cholesky(precision))
