"""Each family against SciPy's distribution, finite differences and its own draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from credibly.likelihoods import families
from credibly.likelihoods.families import Response
from tests.assertions import assert_mean

SIZES = np.full(4, 5.0)
PREDICTOR = np.array([-1.0, -0.2, 0.3, 1.0])
CASES = {
    families.Gaussian(2.0): lambda y, mean: stats.norm.logpdf(y, mean, np.sqrt(2 / 5)),
    families.Student(2.0, 6.0): lambda y, mean: stats.t.logpdf(y, 6, mean, np.sqrt(2 / 5)),
    families.BinomialFamily(): lambda y, mean: stats.binom.logpmf(5 * y, 5, mean),
    families.Poisson(): lambda y, mean: stats.poisson.logpmf(5 * y, 5 * mean),
    families.NegativeBinomial(0.5): lambda y, mean: stats.nbinom.logpmf(
        5 * y, 2, 2 / (2 + 5 * mean)
    ),
    families.Gamma(2.0): lambda y, mean: stats.gamma.logpdf(y, 2.5, scale=mean / 2.5),
}
RESPONSE = Response(np.array([1, 2, 3, 4]) / 5, SIZES, SIZES)
TWEEDIE = families.Tweedie(2.0, 1.3)


@pytest.mark.parametrize("family", CASES, ids=repr)
def test_kernel_differs_from_scipy_by_constant(family):
    predictors = PREDICTOR + np.array([[0.0], [0.7]])
    expected = CASES[family](RESPONSE.y, family.link.inverse(predictors))
    actual = family.compute_kernel(RESPONSE, predictors)
    assert_allclose(np.diff(actual, axis=0), np.diff(expected, axis=0))


@pytest.mark.parametrize("family", [*CASES, TWEEDIE], ids=repr)
def test_derivatives_match_finite_differences(family):
    low, middle, high = family.compute_kernel(
        RESPONSE, PREDICTOR + np.array([[-1e-4], [0], [1e-4]])
    )
    scores, information = family.compute_derivatives(RESPONSE, PREDICTOR)
    assert_allclose(scores, (high - low) / 2e-4, atol=1e-6)
    if family.is_log_concave:
        assert_allclose(information, (2 * middle - low - high) / 1e-8, rtol=1e-4)


@pytest.mark.parametrize(
    "family",
    [
        *(family for family in CASES if family.is_log_concave),
        TWEEDIE,
        families.Poisson(3.0),
        families.BinomialFamily(2.0),
    ],
    ids=repr,
)
def test_sample_has_expected_mean_and_variance(family, rng):
    means = family.link.inverse(PREDICTOR)
    y = family.sample(RESPONSE, np.tile(means, (20_000, 1)), rng)
    assert_mean(y, means)
    assert_mean((y - means) ** 2, family.compute_variances(RESPONSE, means))


def test_tweedie_density_and_zero_probability_sum_to_one():
    def compute_density(y):
        response = Response(np.array([y]), np.ones(1), np.ones(1))
        kernel = TWEEDIE.compute_kernel(response, np.zeros(1))[0]
        return np.exp(kernel + TWEEDIE.compute_log_normalizer(response))

    actual = compute_density(0.0) + integrate.quad(compute_density, 0, 40)[0]
    assert actual == pytest.approx(1, abs=1e-4)
