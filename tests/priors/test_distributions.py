import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

from credibly import priors
from tests.assertions import assert_mean, assert_rate

# Independent formulas for the densities at scale 1, up to a constant.
UNNORMALIZED_PDFS = {
    priors.Laplace(1): lambda t: mp.exp(-t),
    priors.Normal(1): lambda t: mp.exp(-t * t / 2),
    priors.Cauchy(1): lambda t: 1 / (1 + t * t),
    priors.QuasiCauchy(1): lambda t: 1 - t * mp.ncdf(-t) / mp.npdf(t),
    priors.StudentT(4.5, 1): lambda t: (1 + t * t / 4.5) ** -2.75,
    priors.ExpPower(0.5, 1): lambda t: mp.exp(-mp.sqrt(t)),
    priors.ExpPower(3, 1): lambda t: mp.exp(-(t**3)),
    priors.Uniform(1): lambda t: mp.mpf(t <= 1),
    priors.PolynomialTail(3.5, 1): lambda t: 1 / (1 + t**3.5),
    priors.StretchedExponential(0.25, 1): lambda t: mp.exp(-((1 + t) ** 0.75)),
}
parametrize_distributions = pytest.mark.parametrize("distribution", UNNORMALIZED_PDFS, ids=repr)


@parametrize_distributions
def test_log_pdf_at_scale_two_matches_formula_and_is_normalized(distribution):
    points = [0.0, 0.3, 0.9]
    expected = np.array([float(mp.log(UNNORMALIZED_PDFS[distribution](mp.mpf(t)))) for t in points])
    actual = distribution.with_scale(2).log_pdf(-2 * np.array(points))
    assert_allclose(actual - actual[0], expected - expected[0], atol=1e-13)
    intervals = [(0, 2), (2, np.inf)]
    mass = sum(
        integrate.quad(lambda t: np.exp(distribution.with_scale(2).log_pdf(t)), *p)[0]
        for p in intervals
    )
    assert mass == pytest.approx(0.5, abs=1e-7)


@parametrize_distributions
def test_sample_at_scale_three_matches_cdf(distribution, rng):
    thresholds = np.array([-0.8, 0.2, 1.0, 3.0])
    expected = [
        0.5 + integrate.quad(lambda t: np.exp(distribution.log_pdf(t)), 0, e, points=[1])[0]
        for e in thresholds
    ]
    assert_rate(
        distribution.with_scale(3).sample(draws=40_000, rng=rng)[:, None] < 3 * thresholds,
        np.array(expected),
    )


def build_integrator(distribution, scale, z, center, sd):
    """Return an mpmath integrator for the unnormalized posterior, and its log scale factor.

    The integrand is divided by the density at `center`.
    """

    def unnormalized_pdf(t):
        return mp.npdf(z - t) * UNNORMALIZED_PDFS[distribution](abs(t) / scale)

    center_density = unnormalized_pdf(mp.mpf(center))
    breakpoints = {0, scale, -scale, scale / 100, -scale / 100, z - 12, z, z + 12, -12}
    breakpoints |= {center + sd * step for step in (-50, -10, -3, 0, 3, 10, 50)}

    def integrate_posterior(function, upper_limit=np.inf):
        points = sorted({min(point, upper_limit) for point in breakpoints})
        return mp.quad(
            lambda t: function(t) * unnormalized_pdf(t) / center_density, points, method="tanh-sinh"
        )

    return integrate_posterior, mp.log(
        center_density / UNNORMALIZED_PDFS[distribution](mp.mpf(0))
    ) + distribution.with_scale(scale).log_pdf(0)


@parametrize_distributions
@pytest.mark.parametrize(
    ("scale", "z"), [(1, 1.7), (0.01, 4), (50, -0.4), (2, 30), (1, 1e3), (3, 1e6)]
)
def test_scalar_posterior_across_scales_matches_high_precision_quadrature(distribution, scale, z):
    update = distribution.with_scale(scale).condition_on(np.array([float(z)]), np.ones(1))
    (mean,), (variance,) = update.moments()
    quantile = update.quantile(np.array([0.3]), np.array([0]))[0]
    sd = np.sqrt(variance)
    with mp.workdps(20 + 5 * int(np.log10(1 + abs(z)))):
        integrate_posterior, log_scale_factor = build_integrator(distribution, scale, z, mean, sd)
        normalizer = integrate_posterior(lambda t: 1)
        # With light tails the log density is near −z², and its rounding error limits accuracy.
        tolerance = 1e-10 + 1e-15 * abs(update.log_marginal[0]) + 1e-15 * abs(mean) / sd
        assert abs(mp.log(normalizer) + log_scale_factor - update.log_marginal[0]) < tolerance
        assert abs(integrate_posterior(lambda t: (t - mean) / sd) / normalizer) < tolerance
        assert (
            abs(integrate_posterior(lambda t: ((t - mean) / sd) ** 2) / normalizer - 1)
            < 10 * tolerance
        )
        assert abs(integrate_posterior(lambda t: 1, quantile) / normalizer - 0.3) < tolerance
        assert (
            abs(
                integrate_posterior(lambda t: 1, 0) / normalizer
                - 1 / (1 + mp.exp(update.sign_odds[0]))
            )
            < tolerance
        )


@parametrize_distributions
@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1, 1e12])
def test_scalar_posterior_at_extreme_inputs_is_finite_and_antisymmetric(distribution, scale):
    z = np.array([0, 1e-9, 8, 40, 1e4, 1e6])
    positive, negative = (
        distribution.with_scale(scale).condition_on(sign * z, np.ones(1)) for sign in (1, -1)
    )
    median = positive.quantile(np.full(len(z), 0.5), np.arange(len(z)))
    assert np.isfinite([positive.log_marginal, *positive.moments(), median]).all()
    assert_allclose(positive.moments()[0], -negative.moments()[0], rtol=1e-12, atol=1e-15)
    assert np.all(positive.moments()[0] <= z + 1e-12 * (1 + z))


@parametrize_distributions
def test_scalar_posterior_draws_with_unequal_se_match_quantiles(distribution, rng):
    z, se = np.array([0.3, -4, 25, 2, 1e5]), np.array([1, 100, 1, 0.01, 1])
    update = distribution.condition_on(z, se)
    indices = np.tile(np.arange(5), 20_000)
    draws = update.sample(indices, rng).reshape(-1, 5)
    for p in (0.02, 0.4, 0.9):
        assert_rate(draws < update.quantile(np.full(5, p), np.arange(5)), p)


def test_scalar_posterior_with_insufficient_precision_raises():
    z, se = np.array([1e12]), np.ones(1)
    assert priors.Cauchy(1).condition_on(z, se).moments() == (pytest.approx(z), pytest.approx(1))
    with pytest.raises(ValueError, match="heavier-tailed"):
        priors.ExpPower(4, 1).condition_on(z, se).moments()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: priors.Laplace(0), "scale of Laplace must be finite and above 0, but it is 0"),
        (lambda: priors.Uniform(-1), "scale of Uniform"),
        (lambda: priors.StudentT(np.nan), "df of StudentT"),
        (lambda: priors.PolynomialTail(1), "above 1"),
        (lambda: priors.StretchedExponential(1), "between 0 and 0.99"),
        (lambda: priors.Cauchy().sample(), "no scale"),
    ],
)
def test_distribution_with_invalid_parameter_raises(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.parametrize(
    "distribution", [priors.Laplace(2), priors.StudentT(5, 0.5), priors.Cauchy(3)], ids=repr
)
def test_scale_mixture_sampled_in_either_order_has_same_joint_distribution(distribution, rng):
    values = distribution.sample(draws=40_000, rng=rng)
    limits = distribution.scale * np.array([0.1, 1, 3])
    variances = distribution.sample_variances(values.shape, rng)
    pairs = (
        (np.sqrt(variances) * rng.normal(size=40_000), variances),
        (values, distribution.sample_posterior_variances(values, rng)),
    )
    variance_first, value_first = (
        (np.abs(x)[:, None, None] < limits) & (v[:, None, None] < limits[:, None] ** 2)
        for x, v in pairs
    )
    assert_mean(1.0 * variance_first - value_first, 0)
