import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

from credibly import priors
from credibly.priors.base import BasisOptions
from tests.assertions import assert_mean

POINTS = np.array([0.0, 0.013, 0.3, 0.31, 1.0])


def build_riemann_liouville_kernel(smoothness, degree):
    def evaluate_kernel(s, t):
        power = smoothness - 0.5
        low, high = min(s, t), max(s, t)
        weight_exponent, integrand_exponent = (2 * power, 0) if s == t else (power, power)
        integral = (
            low
            and integrate.quad(
                lambda u: (high - u) ** integrand_exponent,
                0,
                low,
                weight="alg",
                wvar=(0, weight_exponent),
            )[0]
        )
        return integral + sum((s * t) ** k for k in range(degree + 1))

    return evaluate_kernel


def build_cosine_kernel(sds):
    variances = np.r_[1, np.full(len(sds) - 1, 2)] * np.square(sds)
    frequencies = np.pi * np.arange(len(sds))
    return lambda s, t: variances @ (np.cos(frequencies * s) * np.cos(frequencies * t))


KERNELS = {
    priors.BrownianMotion(2): lambda s, t: 4 * min(s, t),
    priors.RiemannLiouville(0.3, 1): build_riemann_liouville_kernel(0.3, 1),
    priors.RiemannLiouville(1, 1): build_riemann_liouville_kernel(1, 1),
    priors.RiemannLiouville(2.2, 1): build_riemann_liouville_kernel(2.2, 3),
    priors.SquaredExponential(0.1, 3): lambda s, t: 9 * np.exp(-100 * (s - t) ** 2),
    priors.SquaredExponential(5, 1): lambda s, t: np.exp(-((s - t) ** 2) / 25),
    priors.Series(1, 2): build_cosine_kernel(2 * np.arange(1.0, 10**5) ** -1.5),
    priors.Series(1.3, 1): build_cosine_kernel(np.arange(1.0, 10**5) ** -1.8),
    priors.Series(0.5, 1, terms=7): build_cosine_kernel(1 / np.arange(1, 8)),
    priors.CustomSeries([0, 2, 0.5]): build_cosine_kernel([0, 2, 0.5]),
}


@pytest.mark.parametrize("prior", KERNELS, ids=repr)
def test_covariance_and_draws_of_gaussian_prior_match_kernel(prior, rng):
    expected = np.vectorize(KERNELS[prior], otypes=[float])(POINTS[:, None], POINTS)
    assert_allclose(prior.covariance(POINTS), expected, rtol=0, atol=1e-9)
    paths = prior.sample(POINTS, draws=8000, rng=rng)
    assert_mean(paths[:, :, None] * paths[:, None], expected)
    # Short increments test the high frequencies, which contribute little to the covariance.
    assert_mean(np.diff(paths[:, 2:4]) ** 2, expected[2, 2] + expected[3, 3] - 2 * expected[2, 3])


def test_squared_exponential_without_length_has_exponential_inverse_length(rng):
    prior = priors.SquaredExponential()
    expected = integrate.quad(lambda a: np.exp(-a / 10 - (a / 2) ** 2) / 10, 0, np.inf)[0]
    assert prior.covariance([0], [0.5]).item() == pytest.approx(expected, abs=0.002)
    assert_mean(prior.sample([0, 0.5], draws=8000, rng=rng).prod(axis=1), expected)


@pytest.mark.parametrize(
    "prior",
    [priors.RiemannLiouville(1.7), priors.SquaredExponential(0.3), priors.Series(2.2)],
    ids=repr,
)
def test_derivative_variance_of_expansion_matches_differentiated_covariance(prior):
    expansion = prior.expand(BasisOptions(32, points=POINTS))
    t = np.array([0.51])
    step = 1e-4
    variance = np.sum(
        (expansion.basis.evaluate(t, 1) * expansion.sds) ** 2
    ) + expansion.compute_remainder_variance(t, 1)
    stencil = np.array([-1, 1]) / (2 * step)
    assert_allclose(
        variance, stencil @ prior.covariance(t + np.array([-step, step])) @ stencil, rtol=1e-4
    )


def test_numerical_basis_of_brownian_motion_matches_karhunen_loeve_basis():
    expansion, norms = priors.GaussianPrior.diagonalize(priors.BrownianMotion(), 5)
    expected, _ = priors.BrownianMotion().diagonalize(5)
    assert_allclose(norms[:5], expected.sds[:5], rtol=1e-3)
    actual = expansion.basis.evaluate(POINTS)[:, :5] / norms[:5]
    assert_allclose(np.abs(actual), np.abs(expected.basis.evaluate(POINTS)[:, :5]), atol=2e-3)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: priors.Series(0), "smoothness of Series"),
        (lambda: priors.Series(law=priors.Laplace(1)).covariance([0]), "normal coefficients"),
        (lambda: priors.Series(terms=0), "at least 1"),
        (lambda: priors.CustomSeries([1, -1]), "row 1"),
        (lambda: priors.SquaredExponential(1e-5).sample(), "limit is 4,096"),
    ],
)
def test_function_prior_with_invalid_parameter_raises(action, message):
    with pytest.raises(ValueError, match=message):
        action()
