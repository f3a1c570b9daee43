"""`curve` and `white_noise` compared with dense reference formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import credibly as cr
from credibly import priors
from credibly.spaces import Interval
from credibly.spaces.bases.basis import CosineBasis
from tests.assertions import assert_mean, assert_rate

UNIT_INTERVAL = Interval(0, 1)
TEST_POINTS = np.linspace(0, 1, 23)


def compute_dense_posterior(prior, x, y, noise):
    """Return the posterior mean and covariance at `TEST_POINTS`."""
    cross_covariance = prior.covariance(TEST_POINTS, x)
    gain = cross_covariance @ np.linalg.inv(
        prior.covariance(x) + np.diag(np.broadcast_to(noise**2, len(x)))
    )
    return gain @ y, prior.covariance(TEST_POINTS) - gain @ cross_covariance.T


@pytest.mark.parametrize(
    "prior",
    [
        priors.BrownianMotion(2),
        priors.RiemannLiouville(0.8, 2),
        priors.RiemannLiouville(2.5, 10),
        priors.SquaredExponential(0.15, 2),
        priors.Series(0.5, 3),
        priors.Series(2, 3),
        priors.Series(1, 3, terms=40),
        priors.CustomSeries([1, 0, 2, 0.1]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("row_count", [2, 300])
def test_curve_with_fixed_hyperparameters_matches_dense_posterior(prior, row_count, rng):
    x = np.round(rng.uniform(0, 0.9, row_count), 3)
    noise = rng.uniform(0.1, 0.5, row_count)
    y = 3 + np.sin(6 * x) + noise * rng.normal(size=row_count)
    post = cr.curve(x, y, prior=prior, noise=noise, space=UNIT_INTERVAL)
    expected_mean, covariance = compute_dense_posterior(prior, x, y, noise)
    assert_allclose(post.mean(TEST_POINTS), expected_mean, rtol=0, atol=1e-8)
    # Both sides subtract from the prior's variance, so rounding error is proportional to it.
    tolerance = max(1e-8, 1e-9 * prior.covariance(TEST_POINTS).max())
    assert_allclose(post.sd(TEST_POINTS) ** 2, covariance.diagonal(), rtol=0, atol=tolerance)
    assert_allclose(
        post.quantile(TEST_POINTS, q=0.9),
        expected_mean + stats.norm.ppf(0.9) * post.sd(TEST_POINTS),
        atol=1e-8,
    )
    errors = post.sample(TEST_POINTS, draws=4000, rng=rng) - expected_mean
    assert_mean(errors[:, 1:] * errors[:, :-1], covariance.diagonal(1))


def test_curve_with_truncated_series_approximates_dense_posterior(rng):
    x = rng.random(2100)
    prior = priors.Series(1, 2)
    y = np.sin(6 * x) + 0.3 * rng.normal(size=len(x))
    post = cr.curve(x, y, prior=prior, noise=0.3, space=UNIT_INTERVAL)
    expected_mean, covariance = compute_dense_posterior(prior, x, y, 0.3)
    expected_sd = np.sqrt(covariance.diagonal())
    assert_allclose(
        [
            (post.mean(TEST_POINTS) - expected_mean) / expected_sd,
            post.sd(TEST_POINTS) / expected_sd - 1,
        ],
        0,
        atol=0.03,
    )


@pytest.mark.parametrize("row_count", [200, 4200])
def test_curve_with_squared_exponential_matches_scikit_learn(row_count, rng):
    x = rng.uniform(10, 60, row_count)
    y = np.sin(x / 5) + 0.4 * rng.normal(size=row_count)
    at = np.linspace(11, 59, 9)
    regressor = GaussianProcessRegressor(4 * RBF(7 / np.sqrt(2)), alpha=0.16, optimizer=None)
    expected = regressor.fit(x[:, None], y).predict(at[:, None], return_std=True)
    post = cr.curve(x, y, prior=priors.SquaredExponential(7, 2), noise=0.4)
    assert_allclose([post.mean(at), post.sd(at)], expected, rtol=0, atol=1e-8)


def test_curve_with_estimated_scale_and_noise_matches_dense_quadrature(rng):
    x = rng.random(18)
    prior = priors.Series(1, terms=12)
    y = np.sin(6 * x) + 0.3 * rng.normal(size=18)
    kernel = prior.covariance(np.r_[x, TEST_POINTS])
    linear_design = np.vander(np.r_[x, TEST_POINTS], 2)
    log_weights, means, variances = [], [], []
    for ratio in np.geomspace(1e-4, 1e8, 300):
        covariance = ratio * kernel + 1e7 * linear_design @ linear_design.T
        inverse = np.linalg.inv(covariance[:18, :18] + np.eye(18))
        shrinkage = np.linalg.eigvalsh(np.eye(18) - inverse)[:-2]
        log_prior = np.log(np.sum(shrinkage * (1 - shrinkage)) / (1 + shrinkage.sum()))
        log_weights.append(
            np.linalg.slogdet(inverse)[1] / 2 - 8 * np.log(y @ inverse @ y) + log_prior
        )
        gain = covariance[18:, :18] @ inverse
        means.append(gain @ y)
        variances.append(
            (covariance[18:, 18:] - gain @ covariance[:18, 18:]).diagonal() * (y @ inverse @ y) / 14
        )
    expected_mean = softmax(log_weights) @ means
    expected_sd = np.sqrt(softmax(log_weights) @ (variances + (means - expected_mean) ** 2))
    post = cr.curve(x, y, prior=prior, space=UNIT_INTERVAL)
    # The fit's hyperparameter grid is coarse, and 0.3% of its mass is pruned.
    assert_allclose((post.mean(TEST_POINTS) - expected_mean) / expected_sd, 0, atol=0.02)
    assert_allclose(post.sd(TEST_POINTS), expected_sd, rtol=0.03)


def test_curve_with_fixed_scale_estimates_noise(rng):
    x = rng.random(2000)
    post = cr.curve(x, np.sin(6 * x) + 0.3 * rng.normal(size=2000), prior=priors.BrownianMotion(2))
    assert post.noise([0.5]).item() == pytest.approx(0.3, rel=5 / np.sqrt(2 * 2000))


def test_white_noise_with_series_prior_shrinks_coordinatewise(rng):
    n = 400
    sds = 2 * np.arange(1.0, 31) ** -1.5
    observed = sds * rng.normal(size=30) + rng.normal(size=30) / np.sqrt(n)
    post = cr.white_noise(observed[:20], n, prior=priors.Series(1, 2, terms=30))
    variances = 1 / (sds**-2 + n * (np.arange(30) < 20))
    means = (n * variances * observed)[:20]
    basis = CosineBasis(30).evaluate(TEST_POINTS)
    assert_allclose(post.coefficients(), means, atol=1e-12)
    assert_allclose(post.mean(TEST_POINTS), basis[:, :20] @ means, atol=1e-12)
    assert_allclose(post.sd(TEST_POINTS) ** 2, basis**2 @ variances, atol=1e-12)


@pytest.mark.parametrize(
    "prior",
    [priors.BrownianMotion(1), priors.RiemannLiouville(1.5, 1), priors.SquaredExponential(0.3, 1)],
    ids=repr,
)
def test_white_noise_at_extreme_precision_matches_prior_or_data(prior):
    low_precision_post = cr.white_noise(np.zeros(4), 1e-9, prior=prior)
    assert_allclose(
        low_precision_post.sd(TEST_POINTS) ** 2, prior.covariance(TEST_POINTS).diagonal(), atol=1e-3
    )
    high_precision_post = cr.white_noise([1.0, -2, 0, 2], 1e14, prior=prior)
    assert np.mean(high_precision_post.mean((np.arange(2000) + 0.5) / 2000) ** 2) == pytest.approx(
        9, rel=1e-4
    )
    assert high_precision_post.ellipsoid(centre="data").centre.tolist() == [1, -2, 0, 2]


def test_white_noise_estimates_hyperparameters_only_with_fixed_basis(rng):
    observed = np.arange(1.0, 2001) ** -2 * rng.normal(size=2000) + rng.normal(size=2000) / 1e5
    post = cr.white_noise(observed, 1e10, prior=priors.Series())
    assert post.account["prior"].smoothness == 1.5
    with pytest.raises(ValueError, match="Specify every parameter except scale"):
        cr.white_noise(observed[:9], 10, prior=priors.SquaredExponential())


@pytest.mark.parametrize(
    "options", [{}, {"centre": "mean"}, {"centre": "mean", "holder_radius": 8}]
)
def test_ellipsoid_with_fixed_truth_has_nominal_coverage(options, rng):
    n = 1e6
    truth = np.sin(np.arange(1, 129)) * np.arange(1.0, 129) ** -1.5
    fits = (
        cr.white_noise(truth + rng.normal(size=128) / 1e3, n, prior=priors.Series(1, 1), rng=rng)
        for _ in range(150)
    )
    assert_rate([post.ellipsoid(level=0.7, **options).contains(truth) for post in fits], 0.7)


def test_ellipsoid_with_holder_radius_shrinks_and_excludes_rough_functions():
    observed = np.r_[1.0, 0.5, np.zeros(510)]
    post = cr.white_noise(observed, 1e4, prior=priors.Series(1, 1))
    unbounded, bounded = post.ellipsoid(), post.ellipsoid(holder_radius=6)
    assert unbounded.diameter == pytest.approx(2 * unbounded.radius * np.sqrt(2**8 * 8**2))
    assert bounded.diameter < unbounded.diameter / 4
    assert bounded.contains(lambda t: 1 + np.cos(np.pi * t) / np.sqrt(2))
    high_frequency = observed + 0.5 * (np.arange(512) == 500)
    assert unbounded.contains(high_frequency)
    assert not bounded.contains(high_frequency)
    assert not unbounded.contains(lambda t: 1.1)
    with pytest.raises(ValueError, match="Raise holder_radius"):
        post.ellipsoid(holder_radius=0.1)
