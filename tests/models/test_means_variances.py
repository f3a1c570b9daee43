"""Estimated standard errors, and the queries that need a distribution function."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import credibly as cr
from credibly import priors
from credibly.inference.normal_means import observations
from tests.assertions import STANDARD_ERRORS, assert_mean_below

VARIANCE_SAMPLERS = {
    "inverse gamma": lambda rng, n: 0.2 / rng.chisquare(4, n),
    "constant": lambda rng, n: np.full(n, 0.05),
    "bimodal": lambda rng, n: rng.choice([0.02, 0.4], n, p=[0.7, 0.3]),
}
SLABS = [priors.Normal(2), priors.Laplace(1), priors.Cauchy(1), priors.Uniform(6)]


def simulate_estimates(rng, n, df, variances="inverse gamma"):
    sd = np.sqrt(VARIANCE_SAMPLERS[variances](rng, n))
    theta = np.where(rng.random(n) < 0.1, rng.normal(0, 1.5, n), 0)
    return theta, rng.normal(theta, sd), sd * np.sqrt(rng.chisquare(df, n) / df)


@pytest.mark.parametrize("variances", VARIANCE_SAMPLERS)
@pytest.mark.parametrize("df", [2, 18])
def test_df_in_simulation_controls_fdr_and_covers_selected(variances, df, rng):
    proportions, miss_rates = [], []
    for _ in range(8):
        theta, x, se = simulate_estimates(rng, 2500, df, variances)
        post = cr.sparse_means(x, se, df)
        selected = post.select()
        assert len(selected) > 30
        proportions.append(np.mean(theta[selected] == 0))
        miss_rates.append(np.mean(np.prod(post.interval() - theta, 0)[selected] > 0))
    assert_mean_below(proportions, 0.055)
    assert_mean_below(miss_rates, 0.06)


@pytest.mark.parametrize("slab", SLABS, ids=repr)
@pytest.mark.parametrize("variances", ["bimodal", "equal estimates"])
def test_df_with_specified_prior_matches_numerical_integration(slab, variances, rng):
    df, weight = 4, 0.2
    _, x, se = simulate_estimates(rng, 400, df, "bimodal")
    se = se if variances == "bimodal" else np.full(400, 0.5)
    post = cr.sparse_means(x, se, df, slab=slab, size_prior=priors.Binomial(weight))
    prior = post.distribution.data.observations.variances.prior
    grid = np.linspace(-15, 15, 30_000)  # It omits zero.
    for row in np.argsort(np.abs(x / se))[[200, 350, 380, 399]]:
        # The prior is in units of the median se. Given s², the error is a mixture of Student's t.
        rates = prior.rates * np.median(se) ** 2
        shape, posterior_rates = prior.shape + df / 2, rates + df * se[row] ** 2 / 2
        weights = (
            prior.weights * (rates / posterior_rates) ** prior.shape / posterior_rates ** (df / 2)
        )
        errors = stats.t(2 * shape, scale=np.sqrt(posterior_rates / shape)[:, None])
        masses = weight * 1e-3 * np.exp(slab.log_pdf(grid)) * (weights @ errors.pdf(x[row] - grid))
        null_mass = (1 - weight) * float(weights @ errors.pdf(x[row])[:, 0])
        masses /= masses.sum() + null_mass
        assert post.inclusion()[row] == pytest.approx(masses.sum(), abs=0.01)
        assert post.mean()[row] == pytest.approx(masses @ grid, abs=0.02)
        assert post.probability(above=0.5)[row] == pytest.approx(masses[grid > 0.5].sum(), abs=0.01)


@pytest.mark.parametrize("unequal_df", [False, True])
def test_df_with_interpolation_matches_direct_evaluation(unequal_df, rng, monkeypatch):
    df = rng.choice([2, 4, 30], 6000) if unequal_df else 4
    _, x, se = simulate_estimates(rng, 6000, df)
    actual = cr.sparse_means(x, se, df).summary()
    monkeypatch.setattr(observations, "MIN_GROUP_INTERPOLATION_SIZE", np.inf)
    errors = (actual - cr.sparse_means(x, se, df).summary()).abs()
    assert errors.drop(columns="q_value").max(axis=None) < 0.01
    assert errors["q_value"][actual["q_value"] < 0.2].max() < 0.002


def test_df_large_or_infinite_matches_known_se(rng):
    _, x, se = simulate_estimates(rng, 500, 1000)
    prior = {"slab": priors.Laplace(1)}
    expected = cr.sparse_means(x, se, **prior).summary()
    for df in (1e6, np.inf, np.full(500, np.inf)):
        assert_allclose(cr.sparse_means(x, se, df, **prior).summary(), expected, atol=5e-3)


@pytest.mark.parametrize("n", [1, 2, 5, 300])
def test_df_few_rows_zero_se_or_fractional_df_is_finite(n, rng):
    _, x, se = simulate_estimates(rng, n, df := rng.uniform(1, 9, n))
    x[2:4], se[2:5] = 0, 0
    table = cr.sparse_means(x, se, df).summary()
    assert np.isfinite(table).all(axis=None)
    assert_array_equal(table["sd"] == 0, x == 0)


@pytest.mark.parametrize("slab", [None, *SLABS], ids=repr)
@pytest.mark.parametrize("df", [None, 5])
def test_probability_and_draws_match_quantiles(slab, df, rng):
    _, x, se = simulate_estimates(rng, 60, 5)
    x[:2], se[:2] = [-4, 3.5], 0.2
    post = cr.sparse_means(x + 3, se, df, center=3, slab=slab)
    draws = post.sample(draws=4000, rng=0)
    actual = post.probability(above=2.5, below=3.2)
    expected = np.mean((draws > 2.5) & (draws <= 3.2), axis=0)
    assert_allclose(actual, expected, atol=STANDARD_ERRORS * np.sqrt(0.25 / 4000))
    for row in (0, 1):
        for q in (0.3, 0.7):
            quantile = post.quantile(q=q)[row]
            assert post.probability(below=quantile)[row] == pytest.approx(q, abs=1e-5)


def test_probability_with_prior_on_standardized_effects_matches_draws(rng):
    se = rng.lognormal(0, 1, 600)
    post = cr.sparse_means(se * rng.normal(4.5 * (np.arange(600) < 60)), se)
    assert "standardized_prior" in post.account
    expected = np.mean(post.sample(draws=4000, rng=0) > 3, axis=0)
    assert_allclose(post.probability(above=3), expected, atol=STANDARD_ERRORS / np.sqrt(16_000))


def test_select_with_threshold_controls_fdr_and_matches_q_values(rng):
    proportions = []
    for _ in range(15):
        theta, x, se = simulate_estimates(rng, 2000, 6)
        post = cr.sparse_means(x, se, 6)
        selected = post.select(0.1, threshold=1)
        assert len(selected) > 50
        proportions.append(np.mean(np.abs(theta[selected]) <= 1))
    assert_mean_below(proportions, 0.11)
    null = 1 - post.inclusion()
    expected = [null[null <= value].mean() for value in null]
    assert_allclose(post.summary()["q_value"], expected, atol=1e-12)
