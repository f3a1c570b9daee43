"""A sum of terms under a normal likelihood, where the posterior is known exactly."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from credibly.design.matrix import SmoothDesign
from credibly.design.smooth import SmoothTerm
from credibly.design.terms import LinearTerm, concatenate_terms
from credibly.inference.latent_gaussian.fit import fit_latent_gaussian
from credibly.inference.latent_gaussian.grid import LatentGrid
from credibly.priors import Series
from credibly.spaces.interval import UNIT_INTERVAL
from tests.assertions import STANDARD_ERRORS

ROW_COUNT = 60
NOISE_SD = 0.4


class NormalLikelihood(NamedTuple):
    y: np.ndarray

    def evaluate(self, predictors):
        residuals = (self.y - predictors) / NOISE_SD
        return -(residuals**2).sum(axis=-1) / 2, residuals / NOISE_SD

    def factor_information(self, predictor, design):
        return design / NOISE_SD

    def get_monitored_statistics(self, predictors):
        return predictors[:, ::10]


def build_smooth(prior, basis_size, x):
    design = SmoothDesign(UNIT_INTERVAL, x, np.full(len(x), NOISE_SD**-2), trend=None)
    return SmoothTerm.from_prior(prior, basis_size, design)


def test_engine_two_smooths_and_linear_term_match_enumeration_of_hyperparameters(rng):
    u, v, z = rng.random((3, ROW_COUNT))
    y = rng.normal(np.sin(6 * u) + 2 * z + v**2, NOISE_SD)
    terms = [
        build_smooth(Series(2), 12, u),
        LinearTerm(z[:, None], np.array([3.0])),
        build_smooth(Series(1), 8, v),
    ]
    grid = LatentGrid(terms, NormalLikelihood(y), np.zeros(ROW_COUNT))
    grid.find_mode()
    fit = fit_latent_gaussian(grid, rng)

    points = np.array([0.1, 0.5, 0.9])
    log_weights, means = [], []
    scale_counts = (len(terms[k].expansions[0].scale_grid) for k in (0, 2))
    for i, j in itertools.product(*map(range, scale_counts)):
        fixed = [terms[0].condition_on((0, i)), terms[1], terms[2].condition_on((0, j))]
        prior = concatenate_terms(fixed, {})
        covariance = prior.design * prior.sds**2 @ prior.design.T + NOISE_SD**2 * np.eye(ROW_COUNT)
        log_weights.append(prior.log_prior + stats.multivariate_normal(cov=covariance).logpdf(y))
        coefficients = prior.sds**2 * (np.linalg.solve(covariance, y) @ prior.design)
        last_smooth = fixed[2].expansion.basis.evaluate(points) @ coefficients[13:]
        means.append([coefficients[12], *last_smooth])
    expected = softmax(log_weights) @ means

    draws = fit.trace.flat_draws
    actual = np.column_stack([draws[:, 1 + 12], fit.evaluate_smooth(2, draws, points)])
    errors = actual.std(axis=0) / np.sqrt(fit.trace.diagnostics.ess)
    assert np.all(np.abs(actual.mean(axis=0) - expected) < STANDARD_ERRORS * errors)
    assert [h.name for h in grid.hyperparameters] == ["prior", "scale", "prior", "scale"]
    assert_allclose(
        grid.best.log_weight - ROW_COUNT * np.log(NOISE_SD * np.sqrt(2 * np.pi)),
        max(log_weights),
        atol=0.02,
    )
    for undersmoothed in fit.fit_undersmoothed(0, ROW_COUNT, lambda _: 9):
        assert undersmoothed.get_smooth(0).scale > fit.mode.get_smooth(0).scale
        assert undersmoothed.terms[1] is terms[1]
