"""The additive engine against dense algebra and quadrature, and by rank calibration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax

import credibly as cr
from credibly._core import limit_blas_threads
from credibly.design.additive import priors
from credibly.design.additive.blocks import (
    CrossProducts,
    DesignBlock,
    build_interpolation_rows,
    build_sparse_rows,
    multiply_blocks,
)
from credibly.inference.additive.correction import sample_coefficients
from credibly.inference.additive.sites import Likelihoods, ModeSolver, find_uncertain_rows
from credibly.inference.additive.system import AdditiveDesign
from credibly.likelihoods.families import BinomialFamily, Gaussian, Poisson, Response
from credibly.spaces.bases.basis import CosineBasis
from tests.assertions import STANDARD_ERRORS, assert_rate

ROW_COUNT, LEVEL_COUNT = 120, 10
ONES = np.ones(ROW_COUNT)
SPECTRUM = priors.AdaptiveSpectrum(np.arange(1.0, 9)[:, None] ** 2, 1, ROW_COUNT)


def build_design(last_term, rng):
    """Return an intercept and a slope, a smooth, and correlated group effects or a series."""
    x, z = rng.random(ROW_COUNT), rng.normal(size=ROW_COUNT)
    codes = np.arange(ROW_COUNT)[:, None] % LEVEL_COUNT
    linear = np.column_stack([ONES, z])
    blocks = [DesignBlock(linear), DesignBlock(CosineBasis(9, 0.25).evaluate(x)[:, 1:])]
    terms = [priors.FixedPrior(np.full(2, 0.5)), priors.SpectrumPrior(SPECTRUM, 0, ROW_COUNT, 1.0)]
    if last_term == "groups":
        rows = build_sparse_rows(2 * codes + [0, 1], linear, 2 * LEVEL_COUNT)
        last = priors.GroupPrior(LEVEL_COUNT, 2)
    else:
        rows = build_sparse_rows(codes, ONES[:, None], LEVEL_COUNT)
        last = priors.AutoregressivePrior(np.arange(LEVEL_COUNT) % 5 < 4)
    return AdditiveDesign([*blocks, DesignBlock(rows)], [*terms, last], band_width=2)


def build_dense_precision(posterior, values):
    matrix = np.zeros((posterior.design.size,) * 2)
    noise_variance = posterior.noise_variance * posterior.get_dispersion(values)
    design = posterior.design
    for prior, entries, columns in zip(
        design.priors, posterior.slices, design.columns, strict=True
    ):
        for offset, band in enumerate(
            prior.compute_precision(values[entries], noise_variance).band
        ):
            rows = np.arange(columns.start, columns.stop - offset)
            matrix[rows, rows + offset] = matrix[rows + offset, rows] = band[: len(rows)]
    return matrix


@pytest.fixture(params=["groups", "series"])
def problem(request, rng):
    design, y = build_design(request.param, rng), rng.normal(size=ROW_COUNT)
    likelihoods = Likelihoods.from_response(Gaussian(), Response(y, ONES, ONES))
    posterior = ModeSolver(design).build_posterior(likelihoods)
    values = posterior.hyperpriors[2] + rng.normal(0, 0.3, (2, posterior.hyperpriors.shape[1]))
    return posterior, y, values, np.hstack([block.to_dense() for block in design.blocks])


def test_log_posterior_matches_dense_marginal_likelihood(problem):
    posterior, y, values, matrix = problem

    def compute_expected(point):
        covariance = matrix @ np.linalg.solve(build_dense_precision(posterior, point), matrix.T)
        covariance += np.exp(point[-1]) * np.eye(ROW_COUNT)
        log_prior = stats.norm.logpdf(point, *posterior.hyperpriors[:2]).sum()
        return stats.multivariate_normal.logpdf(y, cov=covariance) + log_prior

    actual = np.diff([posterior.evaluate(point).log_posterior for point in values])
    assert_allclose(actual, np.diff([compute_expected(point) for point in values]), atol=1e-6)


def test_conditional_posterior_matches_dense_solution(problem):
    posterior, y, (point, _), matrix = problem
    precision = build_dense_precision(posterior, point) + matrix.T @ matrix / np.exp(point[-1])
    covariance = np.linalg.inv(precision)
    conditional = posterior.evaluate(point).conditional
    assert_allclose(conditional.mean, covariance @ matrix.T @ y / np.exp(point[-1]), atol=1e-9)
    loadings = conditional.unwhiten(np.eye(len(covariance)))
    assert_allclose(loadings @ loadings.T, covariance, atol=1e-9)
    expected = np.einsum("ij,jk,ik->i", matrix, covariance, matrix)
    assert_allclose(conditional.compute_row_variances(posterior.design.blocks), expected)
    assert np.all(conditional.bound_row_sds() ** 2 >= expected)


def test_gradient_matches_finite_differences(problem):
    posterior, _, (point, _), _ = problem
    expected = [
        (
            posterior.evaluate(point + step).log_posterior
            - posterior.evaluate(point - step).log_posterior
        )
        / 2e-5
        for step in 1e-5 * np.eye(len(point))
    ]
    assert_allclose(posterior.compute_gradient(posterior.evaluate(point)), expected, atol=1e-3)


@pytest.mark.parametrize("row_count", [500, 25_000])
def test_cross_products_of_interpolated_blocks_match_dense(row_count, rng):
    positions, weights = rng.random((row_count, 3)), rng.random(row_count)
    line = DesignBlock(build_interpolation_rows(positions[:, :1], [8]), rng.normal(size=(9, 3)))
    nodes = np.indices((5, 7)).reshape(2, -1).T / [4, 6]
    plane = DesignBlock(build_interpolation_rows(positions[:, 1:], [4, 6]), nodes)
    assert_allclose(plane.to_dense(), positions[:, 1:])
    for left in (line, plane, DesignBlock(positions)):
        for right in (line, plane):
            expected = left.to_dense().T * weights @ right.to_dense()
            assert_allclose(CrossProducts(weights, weights).compute(left, right), expected)


@pytest.mark.parametrize("family", [Gaussian(), BinomialFamily(), Poisson()], ids=repr)
@limit_blas_threads()
def test_engine_passes_simulation_based_calibration(family, rng):
    design, ranks = build_design("series", rng), []
    search = ModeSolver(design, is_dispersion_known=True)
    template = search.build_posterior(
        Likelihoods.from_response(family, Response(ONES / 2, ONES, ONES))
    )
    for _ in range(100):
        values = rng.normal(*template.hyperpriors[:2])
        factor = np.linalg.cholesky(build_dense_precision(template, values))
        truth = np.linalg.solve(factor.T, rng.normal(size=design.size))
        predictor = multiply_blocks(design.blocks, truth)
        if np.abs(predictor).max() > 8:
            continue  # This is rare, and the counts would overflow.
        y = family.sample(Response(ONES, ONES, ONES), family.link.inverse(predictor), rng)
        start = Likelihoods(family, Response(y, ONES, ONES), 0.0, None).expand_at(0 * ONES)
        fit = search.iterate_newton(search.solve(start, None, None))
        if len(rows := find_uncertain_rows(fit)):
            fit = search.propagate_expectations(fit, rows)
        points, weights = fit.posterior.sample(fit.mode, rng)
        conditionals = [point.conditional for point in points]
        draws = sample_coefficients(fit, conditionals, weights, rows, 400, rng).coefficients
        ranks.append((draws < truth).mean(axis=0)[[0, 1, 2, 4, 10]])
    for probability in (0.1, 0.5, 0.9):
        assert_rate(np.less(ranks, probability), probability)
    assert_rate(np.abs(np.subtract(ranks, 0.5)) < 0.25, 0.5)


@pytest.mark.parametrize("event_count", [0, 2, 20])
def test_rare_event_posterior_matches_quadrature(event_count):
    z = np.repeat([0, 1], 60)
    y = np.concatenate([np.arange(60) < 30, np.arange(60) < event_count])
    post = cr.fit_gam({"z": z, "y": y}, "y ~ z")
    base, effect = np.meshgrid(np.linspace(-2, 2, 201), np.linspace(-50, 5, 2201))
    log_density = (
        stats.binom.logpmf(30, 60, expit(base)) - ((base + effect / 2) ** 2 + effect**2) / 200
    )
    weights = softmax(log_density + stats.binom.logpmf(event_count, 60, expit(base + effect)))
    q = np.array([0.05, 0.5, 0.95])
    actual = np.interp(post.quantile(q=q)[:, 1], effect[:, 0], weights.sum(axis=1).cumsum())
    assert np.all(np.abs(actual - q) < STANDARD_ERRORS * np.sqrt(q * (1 - q) / 600))
