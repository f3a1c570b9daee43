"""`sparse_means` under specified priors."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import credibly as cr
from credibly import priors
from credibly.inference.normal_means import observations
from tests.assertions import assert_mean, assert_rate
from tests.reference import enumerate_supports

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
SLABS = {"laplace": priors.Laplace(1), "cauchy": priors.Cauchy(1)}
SIZE_PRIORS = {"bb": None, "cx1": priors.Complexity(1, np.e), "cx01": priors.Complexity(0.1, 3)}
CASES = [(size, slab, 1) for size in SIZE_PRIORS for slab in SLABS] + [("bb", "laplace", 2)]


def fit_reference_data(file_name, size, slab, se):
    table = pd.read_csv(DATA_DIRECTORY / file_name)
    post = cr.sparse_means(table.x, se, size_prior=SIZE_PRIORS[size], slab=SLABS[slab])
    return table, post, f"{size}_{slab}" + ("_sigma2" if se == 2 else "")


@pytest.mark.parametrize(("size", "slab", "se"), CASES)
def test_posterior_for_12_values_matches_enumerated_reference(size, slab, se):
    table, post, key = fit_reference_data("means_enumerated_n12.csv", size, slab, se)
    assert_allclose(post.inclusion(), table[f"p_{key}"], atol=1e-12)
    assert_allclose(post.mean(), table[f"mean_{key}"], atol=1e-12)
    assert_allclose(
        post.size(), pd.read_csv(DATA_DIRECTORY / "means_enumerated_n12_size.csv")[key], atol=1e-12
    )


@pytest.mark.parametrize(("size", "slab", "se"), CASES)
def test_posterior_for_500_values_matches_sequencespikeslab_within_its_accuracy(size, slab, se):
    table, post, key = fit_reference_data("means_sequencespikeslab_n500.csv", size, slab, se)
    assert_allclose(post.inclusion(), table[f"p_{key}"], atol=1e-11 if slab == "laplace" else 2e-6)
    assert_allclose(post.mean(), table[f"mean_{key}"], atol=2e-3)


@pytest.mark.parametrize(
    ("key", "slab", "tolerance"),
    [
        ("lap05", priors.Laplace(2), 1e-6),
        ("lap1", priors.Laplace(1), 1e-6),
        ("cauchy", priors.QuasiCauchy(1), 1e-6),
        ("lapNA", priors.Laplace(None), 1e-3),
    ],
)
def test_posterior_with_estimated_weight_matches_ebayesthresh(key, slab, tolerance):
    table = pd.read_csv(DATA_DIRECTORY / "means_ebayesthresh_n500.csv")
    post = cr.sparse_means(table.x, 1, size_prior=priors.Binomial(None), slab=slab)
    assert_allclose(post.median(), table[f"median_{key}"], atol=tolerance)
    assert_allclose(post.mean(), table[f"mean_{key}"], atol=tolerance)


def test_median_with_weight_at_lower_bound_has_universal_threshold():
    threshold = np.sqrt(2 * np.log(200))
    x = np.r_[threshold - 1e-6, threshold + 1e-6, np.zeros(198)]
    median = cr.sparse_means(x, 1, size_prior=priors.Binomial(), slab=priors.Laplace(2)).median()
    assert median[0] == 0 < median[1]


def test_summaries_with_unequal_se_match_enumeration(rng):
    se = rng.uniform(0.5, 2, 8)
    scale = 2.5
    x = se * rng.normal(size=8) + [0, 0, 0, 0, 2, -3, 5, 9]
    prior = priors.CustomSize([0, -np.inf, 1, 2, -np.inf, 0, -3, 0, 1])
    post = cr.sparse_means(x, se, size_prior=prior, slab=priors.Normal(scale))

    log_null, log_marginal = (
        stats.norm.logpdf(x, 0, se),
        stats.norm.logpdf(x, 0, np.hypot(se, scale)),
    )
    supports, probabilities, log_normalizer = enumerate_supports(
        log_marginal - log_null, prior.log_weights(8)
    )
    inclusion = probabilities @ supports
    shrinkage = scale**2 / (scale**2 + se**2)
    slab = stats.norm(shrinkage * x, se * np.sqrt(shrinkage))
    assert post.log_evidence == pytest.approx(log_normalizer + log_null.sum(), abs=1e-11)
    assert_allclose(post.sd() ** 2, inclusion * slab.moment(2) - (inclusion * slab.mean()) ** 2)
    assert_allclose(post.lfsr(), 1 - inclusion * np.maximum(slab.cdf(0), slab.sf(0)), atol=1e-12)
    for q in (1e-6, 0.025, 0.5, 0.9):
        t = post.quantile(q=q)
        assert np.all(inclusion * slab.cdf(t) + (1 - inclusion) * (t > 0) <= q + 1e-12)
        assert np.all(inclusion * slab.cdf(t) + (1 - inclusion) * (t >= 0) >= q - 1e-12)


@pytest.mark.parametrize(
    "slab", [None, priors.Laplace(2), priors.Cauchy(1), priors.Uniform(6)], ids=repr
)
@pytest.mark.parametrize("unequal", [False, True])
def test_summary_with_interpolation_matches_direct_evaluation(slab, unequal, rng, monkeypatch):
    n = 20_000
    se = rng.uniform(1, 1.5, n) if unequal else 1
    x = se * rng.normal(size=n) + np.where(rng.random(n) < 0.5, rng.normal(2, 3, n), 0)
    actual = cr.sparse_means(x, se, slab=slab).summary()
    monkeypatch.setattr(observations, "MIN_INTERPOLATION_SIZE", np.inf)
    expected = cr.sparse_means(x, se, slab=slab).summary()
    if not slab:  # Near 1, a q-value jumps when its null probability is tied with others.
        del actual["q_value"], expected["q_value"]
    assert_allclose(actual, expected, rtol=0, atol=1e-9 if slab else 0.01 if unequal else 1e-5)


@pytest.mark.parametrize("x", [30, 1e3, 1e6])
def test_posterior_of_extreme_value_is_shifted_by_the_laplace_rate(x):
    post = cr.sparse_means([x, -x, 0.5], 1, slab=priors.Laplace(2))
    assert_allclose(post.mean()[:2], [x - 0.5, 0.5 - x], rtol=1e-14)
    assert_allclose(post.sd()[:2], 1, rtol=1e-12)
    assert_allclose(post.interval()[1][0] - x, stats.norm.ppf(0.975) - 0.5, atol=1e-9)
    moderate = cr.sparse_means([20, -20, 0.5], 1, slab=priors.Laplace(2))
    assert post.log_evidence == pytest.approx(moderate.log_evidence - (x - 20), abs=1e-9)


@pytest.mark.parametrize(
    "family", [priors.Laplace(), priors.Normal(), priors.StudentT(3)], ids=repr
)
def test_slab_with_estimated_scale_maximizes_evidence(family, rng):
    x = 7 * (rng.normal(size=400) + np.r_[rng.normal(0, 4, 60), np.zeros(340)])
    post = cr.sparse_means(x, 7, slab=family)
    for factor in (0.3, 0.99, 1.01, 3):
        perturbed = cr.sparse_means(x, 7, slab=family.with_scale(factor * post.slab.scale))
        assert perturbed.log_evidence < post.log_evidence


@pytest.mark.parametrize("slab", [None, priors.Laplace(2), priors.ExpPower(0.5, 1)], ids=repr)
def test_sample_with_unequal_se_matches_marginals(slab, rng):
    post = cr.sparse_means([0.2, -2.5, 3.1, 7, -1, 2], [1, 1, 2, 1, 0.5, 0], slab=slab)
    draws = post.sample(draws=20_000, rng=rng)
    assert_mean(draws, post.mean())
    assert_mean((draws - post.mean()) ** 2, post.sd() ** 2)
    assert_rate(draws[:, 3] < post.quantile(q=0.1)[3], 0.1)
    if slab is not None:
        assert_rate(np.count_nonzero(draws, axis=1)[:, None] == np.arange(7), post.size())


def test_sample_with_truth_from_prior_has_uniform_ranks(rng):
    """This is simulation-based calibration, with a statistic that depends on every component."""
    size_prior, slab = priors.BetaBinomial(1, 2), priors.Laplace(2)
    ranks = []
    for size in size_prior.sample(15, draws=300, rng=rng):
        theta = rng.permutation(slab.sample(draws=15, rng=rng) * (np.arange(15) < size))
        post = cr.sparse_means(theta + rng.normal(size=15), 1, size_prior=size_prior, slab=slab)
        truth_and_draws = np.vstack([theta, post.sample(draws=4, rng=rng)])
        statistic = (
            np.count_nonzero(truth_and_draws, axis=1) + truth_and_draws[:, 0] + 1e-9 * rng.random(5)
        )
        ranks.append(np.sum(statistic[1:] < statistic[0]))
    assert_rate(np.array(ranks)[:, None] == np.arange(5), 0.2)
