"""The conjugate priors, against their formulas and against enumeration."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betaln, gammaln, softmax

import credibly as cr
from credibly import priors
from tests.assertions import assert_mean, assert_mean_below, assert_rate

TOLERANCES = {"rtol": 1e-10, "atol": 1e-13}


def test_histogram_value_on_inexact_edge_counts_in_lower_bin():
    post = cr.density(np.arange(1, 101), prior=priors.Histogram(100, 1), bounds=(0, 100))
    assert_allclose(post.mean(np.arange(100) + 0.5), 0.01, **TOLERANCES)


def test_dirichlet_process_band_dominant_base_has_nominal_mass(rng):
    post = cr.distribution([0, 0.1], prior=priors.DirichletProcess(500, stats.norm()), rng=rng)
    points = stats.norm.ppf(np.linspace(0.002, 0.998, 500))
    low, high = post.band(points, level=0.8)
    draws = post.sample(points, draws=1000, rng=rng)
    assert_mean_below(np.any((draws < low) | (high < draws), axis=1), 0.2)


def test_histogram_fixed_bins_has_beta_marginals(rng):
    x = 2 + 3 * rng.beta(2, 4, 60)
    alphas = np.array([0.5, 1, 2, 3, 0.1])
    post = cr.density(x, prior=priors.Histogram(5, alphas), bounds=(2, 5), rng=rng)
    concentrations = alphas + np.histogram(x, 5, (2, 5))[0]
    midpoints = 2.3 + 0.6 * np.arange(5)
    expected = stats.beta(concentrations, concentrations.sum() - concentrations, scale=1 / 0.6)
    assert_allclose(
        [post.mean(midpoints), post.sd(midpoints)], [expected.mean(), expected.std()], **TOLERANCES
    )
    assert_allclose(post.interval(midpoints), expected.interval(0.95), **TOLERANCES)
    expected_cdf = stats.beta(
        concentrations.cumsum()[:-1], concentrations.sum() - concentrations.cumsum()[:-1]
    )
    edges = midpoints[:-1] + 0.3
    assert_allclose(
        [post.cdf.mean(edges), post.cdf.sd(edges)],
        [expected_cdf.mean(), expected_cdf.std()],
        **TOLERANCES,
    )
    assert post.diagnostics is None


def test_histogram_bins_are_closed_on_the_right():
    post = cr.density([0, 0.5, 0.5, 1], prior=priors.Histogram(2), bounds=(0, 1))
    assert_allclose(post.mean([0, 0.5, 0.51, 1]), np.array([4, 4, 2, 2]) / 3)


def test_histogram_random_bin_count_is_weighted_by_evidence(rng):
    x = rng.beta(1.5, 2, 20)
    points = np.array([0.03, 0.4, 0.99])
    post = cr.density(x, prior=priors.Histogram(), bounds=(0, 1))
    log_evidences, marginals = [0.0], []
    for bin_count in (2, 4, 8, 16):
        concentrations = 1 + np.histogram(x, bin_count, (0, 1))[0]
        log_evidences.append(
            20 * np.log(bin_count)
            + gammaln(concentrations).sum()
            + gammaln(bin_count)
            - gammaln(20 + bin_count)
        )
        cell_concentrations = concentrations[(points * bin_count).astype(int)]
        marginals.append(
            stats.beta(cell_concentrations, 20 + bin_count - cell_concentrations, scale=bin_count)
        )
    uniform_weight, *weights = softmax(log_evidences)
    mean, second_moment = (
        uniform_weight + np.dot(weights, [distribution.moment(k) for distribution in marginals])
        for k in (1, 2)
    )
    assert_allclose(
        [post.mean(points), post.sd(points) ** 2], [mean, second_moment - mean**2], **TOLERANCES
    )
    for q in (0.01, 0.99):
        quantiles = post.quantile(points, q=q)
        actual = uniform_weight * (quantiles >= 1) + np.dot(
            weights, [distribution.cdf(quantiles) for distribution in marginals]
        )
        assert_allclose(actual, q, rtol=1e-9)


@pytest.mark.parametrize("adaptive", [False, True])
def test_polya_tree_moments_match_enumeration_of_spikes(adaptive, rng):
    x = rng.beta(1, 3, 30)
    nodes = [(level, k) for level in range(3) for k in range(2**level)]
    prior = priors.PolyaTree(0.5, 0.7, levels=3, adaptive=adaptive)
    log_weights, moments = [], []
    for slab_indicators in itertools.product([True, False][: 1 + adaptive], repeat=7):
        if not slab_indicators[0]:
            continue
        log_weight, moment = 0.0, np.ones((2, 8))
        for (level, k), is_slab in zip(nodes, slab_indicators, strict=True):
            log_weight += np.log(2.0**-level if is_slab else 1 - 2.0**-level) if adaptive else 0
            if is_slab:
                a = 0.7 * 2**level
                child_cell_count = 4 >> level
                counts = np.histogram(x, 2 ** (level + 1), (0, 1))[0][2 * k : 2 * k + 2]
                log_weight += betaln(*(a + counts)) - betaln(a, a) + counts.sum() * np.log(2)
                distribution = stats.beta(a + counts, a + counts[::-1], scale=2)
                factors = np.repeat(
                    [distribution.moment(1), distribution.moment(2)], child_cell_count, axis=1
                )
                moment[:, 2 * k * child_cell_count : 2 * (k + 1) * child_cell_count] *= factors
        log_weights.append(log_weight)
        moments.append(moment)
    mean, second_moment = np.tensordot(softmax(log_weights), moments, 1)
    post = cr.density(x, prior=prior, bounds=(0, 1))
    midpoints = (np.arange(8) + 0.5) / 8
    assert_allclose(
        [post.mean(midpoints), post.sd(midpoints) ** 2],
        [mean, second_moment - mean**2],
        **TOLERANCES,
    )


@pytest.mark.parametrize(
    "prior", [priors.Histogram(), priors.PolyaTree(), priors.PolyaTree(adaptive=True)], ids=repr
)
def test_conjugate_density_draws_match_exact_moments(prior, rng):
    post = cr.density(rng.beta(2, 3, 50), prior=prior, bounds=(0, 1))
    points = [0.07, 0.3, 0.5, 0.81]
    for posterior in (post, post.cdf):
        draws = posterior.sample(points, draws=20_000, rng=rng)
        assert_mean(draws, posterior.mean(points))
        assert_mean((draws - posterior.mean(points)) ** 2, posterior.sd(points) ** 2)


def test_dirichlet_process_specified_base_has_beta_marginals(rng):
    x = rng.poisson(3, 40)
    points = np.array([-1, 0, 2.5, 3, 20])
    base = stats.norm(2, 5)
    post = cr.distribution(x, prior=priors.DirichletProcess(3, base))
    masses = 3 * base.cdf(points) + (x <= points[:, None]).sum(axis=1)
    expected = stats.beta(masses, 43 - masses)
    assert_allclose(
        [post.mean(points), post.sd(points)], [expected.mean(), expected.std()], **TOLERANCES
    )
    assert_allclose(post.interval(points), expected.interval(0.95), **TOLERANCES)
    assert_rate(post.sample(points[1:4], draws=8000, rng=rng) < expected.ppf(0.3)[1:4], 0.3)
    assert_rate(post.predictive(draws=20_000, rng=rng)[:, None] <= points, expected.mean())
    quantiles = post.population_quantile(0.55).sample(draws=4000, rng=rng)
    assert_rate(quantiles[:, None] <= points, expected.sf(0.55))
    assert_mean(post.functional("mean").sample(draws=4000), (x.sum() + 3 * 2) / 43)


def test_bayesian_bootstrap_mean_has_rubin_variance(rng):
    x = rng.lognormal(size=5000)
    means = cr.distribution(x, prior=priors.DirichletProcess(0)).functional("mean")
    assert_mean((means.sample(draws=4000) - x.mean()) ** 2, x.var() / 5001)


@pytest.mark.parametrize("row_count", [15, 600])
def test_dirichlet_process_band_default_base_has_nominal_mass(row_count, rng):
    post = cr.distribution(x := rng.normal(size=row_count), rng=rng)
    points = np.r_[x, np.nextafter(x, -np.inf)]
    low, high = post.band(points, level=0.9)
    draws = post.sample(points, draws=2000, rng=rng)
    assert_rate(np.all((low <= draws) & (draws <= high), axis=1), 0.9)


def test_density_prior_sample_on_sphere_raises():
    with pytest.raises(ValueError, match="is a prior on an interval"):
        priors.Histogram().sample(np.eye(3), space=cr.spaces.Sphere())
