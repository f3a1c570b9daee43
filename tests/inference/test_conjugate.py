import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from credibly import priors
from credibly._numerics.student import compute_cdf_and_pdf
from credibly.inference.conjugate.diagonalization import (
    FixedHyperparameters,
    diagonalize,
    integrate_variance_ratio,
)
from credibly.inference.conjugate.gram import AggregatedData, CubicGramBuilder, PointwiseGramBuilder
from credibly.priors.base import BasisOptions
from credibly.spaces.bases.basis import CosineBasis


def simulate_data(rng, n):
    return AggregatedData(np.sort(rng.beta(1, 3, n)), rng.normal(size=n), rng.uniform(0.5, 2, n), n)


def build_noise_covariance(data, rho):
    indices = np.arange(len(data.y))
    return rho ** np.abs(indices[:, None] - indices) / np.outer(
        data.sqrt_weights, data.sqrt_weights
    )


@pytest.mark.parametrize("rho", [0, 0.7])
def test_gram_builders_with_ar1_noise_match_dense_quadratic_form(rho, rng):
    data = simulate_data(rng, 600)
    basis = CosineBasis(8)
    augmented = np.column_stack([basis.evaluate(data.coordinates), data.y])
    expected = augmented.T @ np.linalg.solve(build_noise_covariance(data, rho), augmented)
    assert_allclose(PointwiseGramBuilder(data).get_gram(basis, rho), expected, atol=1e-9)
    cubic_builder = CubicGramBuilder(data, 256)
    assert_allclose(cubic_builder.get_gram(basis, rho), expected, atol=1e-4)
    assert_allclose(cubic_builder.predict(basis, np.eye(8)[2]), augmented[:, 2], atol=1e-9)


def test_log_evidence_with_fixed_hyperparameters_matches_dense_normal_density(rng):
    data = simulate_data(rng, 50)
    prior = priors.SquaredExponential(0.2, 1.5)
    differences = []
    for rho in (0, 0.3, 0.9):
        model = diagonalize(
            PointwiseGramBuilder(data), prior.expand(BasisOptions(64)), 0, rho, 1.5**2
        )
        actual = integrate_variance_ratio(model, FixedHyperparameters(1.5, True)).log_weights[0]
        covariance = prior.covariance(data.coordinates) + build_noise_covariance(data, rho)
        expected = stats.multivariate_normal(cov=covariance).logpdf(data.y)
        differences.append(actual - expected)
    assert_allclose(
        differences, 25 * np.log(2 * np.pi) - np.log(data.sqrt_weights).sum(), atol=1e-8
    )


@pytest.mark.parametrize("dof", [3, 12, 30, 1e6])
def test_student_cdf_and_pdf_at_any_dof_match_scipy(dof):
    t = np.linspace(-9, 9, 101)
    assert_allclose(
        compute_cdf_and_pdf(t, dof), [stats.t.cdf(t, dof), stats.t.pdf(t, dof)], atol=1e-8
    )
