"""Sparse regression against enumeration, sparse means and calibration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz

import credibly as cr
from credibly import priors
from credibly.inference.variable_selection import sampler
from tests.assertions import STANDARD_ERRORS, assert_mean
from tests.reference import compute_regression_ranks, enumerate_regression

NO_PREPROCESSING = {"standardize": False, "intercept": False}
SIZE_PRIOR, NORMAL = priors.BetaBinomial(1, 4), priors.Normal(0.8)
GAPPED_SIZE_PRIOR = priors.CustomSize(np.where(np.isin(np.arange(9), [1, 4, 5]), 0, -np.inf))


def simulate_ar1_design(rng, n, p, rho):
    return rng.normal(size=(n, p)) @ np.linalg.cholesky(toeplitz(rho ** np.arange(p))).T


def simulate_data(rng, rho=0.97):
    X = simulate_ar1_design(rng, 40, 8, rho)
    return X, X[:, 1] - 1.2 * X[:, 6] + rng.normal(size=40)


def assert_close_inclusion(actual, expected):
    """Compare within the sampler's target root mean square standard tolerance."""
    assert np.sqrt(np.mean((actual - expected) ** 2)) < STANDARD_ERRORS * sampler.TARGET_RMS_ERROR


@pytest.mark.parametrize("noise", [None, 0.7])
def test_enumeration_normal_slab_matches_reference(noise, rng):
    X, y = simulate_data(rng)
    forced = np.column_stack([np.ones(40), X[:, 0]])
    post = cr.sparse_regression(X, y, noise=noise, size_prior=SIZE_PRIOR, slab=NORMAL, always=[0])
    sds = X.std(axis=0)[1:]
    inclusion, mean, sd, evidence = enumerate_regression(
        X[:, 1:] / sds, y, SIZE_PRIOR, 0.8, noise, forced
    )
    actual = np.array([post.inclusion(), post.mean(), post.sd()])[:, 1:]
    assert_allclose(actual, [inclusion, mean / sds, sd / sds], rtol=1e-7)
    assert post.log_evidence == pytest.approx(evidence, abs=1e-7)
    assert post.diagnostics is None
    assert post.size() @ np.arange(9) == pytest.approx(post.inclusion().sum())
    draws = post.sample(draws=5000, rng=rng)
    assert_mean(draws, post.mean())
    assert_mean((draws - post.mean()) ** 2, post.sd() ** 2)


@pytest.mark.parametrize("random_count", [128, 2], ids=["all columns", "working sets"])
@pytest.mark.parametrize(
    ("noise", "size_prior"),
    [(None, SIZE_PRIOR), (1, SIZE_PRIOR), (None, GAPPED_SIZE_PRIOR)],
    ids=repr,
)
def test_sampler_normal_slab_matches_enumeration(noise, size_prior, random_count, rng, monkeypatch):
    monkeypatch.setattr(sampler, "RANDOM_COLUMN_COUNT", random_count)
    monkeypatch.setattr(sampler, "OVERSAMPLING_FACTOR", 2)
    monkeypatch.setattr(sampler, "TARGET_RMS_ERROR", 0.003)
    X, y = simulate_data(rng)
    options = {"noise": noise, "size_prior": size_prior, "slab": NORMAL, "rng": rng}
    expected, post = (cr.sparse_regression(X, y, method=m, **options) for m in ("auto", "mcmc"))
    assert_close_inclusion(post.inclusion(), expected.inclusion())
    tolerance = STANDARD_ERRORS / np.sqrt(post.diagnostics.ess)
    assert_allclose(post.size(), expected.size(), atol=tolerance / 2)
    assert np.all(
        np.abs([post.mean() - expected.mean(), post.sd() - expected.sd()])
        < tolerance * expected.sd()
    )
    assert post.noise == pytest.approx(expected.noise, rel=tolerance / np.sqrt(80))
    assert post.log_evidence is None


@pytest.mark.parametrize(
    "slab",
    [priors.Laplace(2), priors.StudentT(3, 1), priors.Cauchy(1), priors.PolynomialTail(4, 2)],
    ids=repr,
)
def test_sampler_orthonormal_design_matches_sparse_means(slab, rng):
    z = rng.normal(size=150) + np.r_[2, -3, 3.5, 4, -9, np.zeros(145)]
    X = np.linalg.qr(rng.normal(size=(160, 150)))[0]
    size_prior = priors.Complexity(0.3, 3)
    expected = cr.sparse_means(z, se=1, size_prior=size_prior, slab=slab)
    post = cr.sparse_regression(
        X, X @ z, noise=1, size_prior=size_prior, slab=slab, rng=rng, **NO_PREPROCESSING
    )
    tolerance = STANDARD_ERRORS / np.sqrt(post.diagnostics.ess)
    assert_close_inclusion(post.inclusion(), expected.inclusion())
    assert_allclose([post.mean(), post.lfsr()], [expected.mean(), expected.lfsr()], atol=tolerance)
    assert_allclose(
        post.quantile(q=[0.2, 0.9])[:, 4], expected.quantile(q=[0.2, 0.9])[:, 4], atol=2 * tolerance
    )


def test_sampler_estimated_scale_and_noise_has_uniform_ranks(rng, monkeypatch):
    monkeypatch.setattr(sampler, "TARGET_RMS_ERROR", 0.02)
    ranks = compute_regression_ranks(
        simulate_ar1_design(rng, 12, 6, 0.8), SIZE_PRIOR, priors.Laplace(), 80, rng
    )
    assert_mean(ranks, 1 / 2)
    assert_mean((ranks - 1 / 2) ** 2, 1 / 12)


def test_sampler_modes_four_swaps_apart_matches_enumeration(rng):
    X = rng.normal(size=(200, 14))
    X[:, 7] = X[:, :4].sum(axis=1) - X[:, 4:7].sum(axis=1)
    y = X[:, :4].sum(axis=1) + rng.normal(size=200) / 5
    options = {"size_prior": priors.Binomial(1e-6), "slab": priors.Normal(20), "rng": rng}
    expected, post = (cr.sparse_regression(X, y, method=m, **options) for m in ("auto", "mcmc"))
    assert 0.02 < expected.inclusion()[0] < 0.98
    assert_close_inclusion(post.inclusion(), expected.inclusion())


@pytest.mark.parametrize("column_count", [300, 3000])
def test_mode_search_signal_in_pair_difference_selects_pair(column_count, rng):
    X = rng.normal(size=(100, column_count))
    X[:, 250] = X[:, 3] + 0.02 * (difference := rng.normal(size=100))
    post = cr.sparse_regression(X, 2 * difference + rng.normal(size=100), rng=rng)
    assert post.inclusion()[[3, 250]].min() > 0.99


def test_mode_search_jointly_significant_columns_selects_all(rng):
    X = rng.normal(size=(130, 300))
    post = cr.sparse_regression(X, X[:, :24].sum(axis=1) + rng.normal(size=130) / 10, rng=rng)
    assert post.inclusion()[:24].min() > 0.99


def test_mode_search_too_many_signals_for_greedy_moves_selects_all(rng):
    X = rng.normal(size=(100, 300))
    y = X[:, :28] @ rng.choice([-1, 1], 28) + rng.normal(size=100) / 10
    assert cr.sparse_regression(X, y, rng=rng).inclusion()[:28].min() > 0.99


def test_sampler_mode_with_duplicate_columns_sums_their_probability(rng):
    small_support, large_support = rng.normal(size=(100, 3)), rng.normal(size=(100, 5))
    large_support += (small_support.sum(axis=1) - large_support.sum(axis=1))[:, None] / 5
    y = small_support.sum(axis=1) + rng.normal(size=100) / 3
    X = np.c_[small_support, np.repeat(large_support, 60, axis=1)]
    options = {"size_prior": priors.Binomial(1e-3), "slab": priors.Normal(3)}
    post = cr.sparse_regression(X, y, rng=rng, **options)
    # At this prior weight, two duplicates are almost never active together.
    models = cr.sparse_regression(np.c_[small_support, large_support], y, **options).models(256)
    probabilities = models.probability * [
        60.0 ** sum(j > 2 for j in model) for model in models["columns"]
    ]
    expected = (
        probabilities[[0 in model for model in models["columns"]]].sum() / probabilities.sum()
    )
    assert 0.02 < expected < 0.98
    assert abs(post.inclusion()[0] - expected) < STANDARD_ERRORS * sampler.TARGET_MAX_ERROR


def test_mode_search_pair_masked_by_forced_column_selects_pair(rng):
    X = rng.normal(size=(200, 300))
    z, u, d = rng.normal(size=(3, 200))
    X[:, :3] = np.c_[z, u + z, u - z + d / 50]
    post = cr.sparse_regression(X, d + rng.normal(size=200) / 3, always=[0], rng=rng)
    assert post.inclusion()[1:3].min() > 0.99


@pytest.mark.parametrize("slab", [None, priors.Normal(1)], ids=repr)
def test_sampler_one_large_scale_column_selects_signal(slab, rng):
    X = rng.normal(size=(100, 6)) * [1e12, 1, 1, 1, 1, 1]
    y = 2 * X[:, 1] + rng.normal(size=100)
    assert cr.sparse_regression(X, y, standardize=False, slab=slab, rng=rng).inclusion()[1] > 0.99


def test_sampler_small_known_noise_and_wide_design_recovers_coefficients(rng):
    X = rng.normal(size=(30, 100))
    y = X[:, :3] @ [1, 2, 3] + 1e-4 * rng.normal(size=30)
    assert_allclose(
        cr.sparse_regression(X, y, noise=1e-4, rng=rng).mean()[:3], [1, 2, 3], atol=1e-3
    )


def test_sampler_at_cost_limit_raises_convergence_error(rng, monkeypatch):
    monkeypatch.setattr(sampler, "MAX_COST", 0)
    monkeypatch.setattr(sampler, "TARGET_MAX_ERROR", 1e-6)
    with pytest.raises(cr.ConvergenceError, match="did not converge"):
        cr.sparse_regression(*simulate_data(rng), rng=rng)
