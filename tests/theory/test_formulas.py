"""Tests of the closed-form rates, the conditions on priors and the distances."""

import math

import numpy as np
import pytest
from scipy import stats

import credibly as cr
from credibly import priors, theory
from tests.assertions import assert_mean


def test_rates_closed_form_match_formulas():
    n = math.exp(15)
    assert np.log(theory.series_rate(2, 1, [n, n * n])) == pytest.approx([-3, -6])
    assert math.log(theory.minimax_rate(1, n)) == pytest.approx(-5)
    assert theory.sup_norm_rate(1, n) ** 3 == pytest.approx(15 / n)
    assert theory.heat_rate(1, n) ** 4 == pytest.approx(15 / n)
    assert theory.sparse_rate(10, 10 * math.exp(9), q=1) == pytest.approx(30)


@pytest.mark.parametrize("smoothness", [0.5, 1, 2])
def test_cutoff_any_sample_size_returns_largest_admissible_level(smoothness):
    for n in [2, 8, 63, 64, 1000, 32768, 10**9]:
        for size, logarithm in [(n, False), (n / math.log(n), True)]:
            level = theory.cutoff(smoothness, n, logarithm=logarithm)
            assert (
                2 ** (level * (2 * smoothness + 1))
                <= size
                < 2 ** ((level + 1) * (2 * smoothness + 1))
            )


def test_check_size_prior_standard_priors_returns_known_constants():
    n, p = 10**4, 50
    beta_binomial = theory.check_size_prior(priors.BetaBinomial(1, n + 1), n, p)
    assert beta_binomial.strict_decrease == pytest.approx(0.5)
    assert beta_binomial.rate == theory.sparse_rate(p, n)
    oracle = theory.check_size_prior(priors.Binomial(p / n), n, p)
    assert oracle.decreases
    assert oracle.strict_decrease > 1
    assert oracle.mass == pytest.approx(-stats.binom.logpmf(p, n, p / n) / beta_binomial.rate)
    assert not theory.check_size_prior(priors.BetaBinomial(1, 1), n, p).decreases
    dense = theory.check_size_prior(priors.Binomial(0.5), n, p)
    assert not dense.decreases
    assert dense.rate > 20 * beta_binomial.rate
    capped = theory.check_size_prior(priors.CustomSize([0, 0, -np.inf, -np.inf, -np.inf]), 4, 2)
    assert capped.decreases
    assert capped.mass == math.inf


@pytest.mark.parametrize(
    ("slab", "heavy_tailed", "finite_variance"),
    [
        (priors.Laplace(), True, True),
        (priors.StudentT(3), True, True),
        (priors.StudentT(2), True, False),
        (priors.Cauchy(), True, False),
        (priors.QuasiCauchy(), True, False),
        (priors.PolynomialTail(3), True, False),
        (priors.PolynomialTail(3.5), True, True),
        (priors.ExpPower(1.5), False, True),
        (priors.Uniform(), False, True),
    ],
    ids=repr,
)
def test_check_slab_standard_slabs_reports_tails_and_variance(slab, heavy_tailed, finite_variance):
    assert theory.check_slab(slab) == theory.SlabCheck(heavy_tailed, finite_variance)
    assert bool(theory.check_slab(slab)) == (heavy_tailed and finite_variance)


def test_bvm_conditions_smoothness_pairs_match_published_regions():
    """The regions are those of Figures 3.1 and 3.2 of Castillo (2014)."""
    inside, outside = [(2, 2), (50, 2), (50, 3), (3, 1.7)], [(1.8, 3), (2, 1.5), (6, 1.7)]
    assert all(theory.translation_bvm(*pair) for pair in inside)
    assert not any(theory.translation_bvm(*pair) for pair in outside)
    assert theory.translation_bvm(1.6, 3, truncated=True)
    actual = [theory.cox_bvm(alpha, 3) for alpha in (1.5, 1.6, 3.4, 3.5)]
    assert actual == [False, True, True, False]


def test_alignment_bias_unequal_variances_predicts_posterior_mean():
    """This is the example of Proposition 3.1 of Castillo (2014), with noiseless signals."""
    size = 512
    noise = 1e-3
    ranks = np.arange(1.0, size)
    prior = priors.CustomSeries(ranks**-4.5)
    truth = ranks**-2.5

    def evaluate_truth(t):
        return cr.spaces.Circle(1).eigenfunctions(t, len(truth)) @ truth

    y, z = (evaluate_truth((np.arange(size) - delay) / size) for delay in (0, 0.25))
    post = cr.align(y, z, prior=prior, noise=noise, periodic=True)
    bias = theory.alignment_bias(prior, truth, size / noise**2)
    assert (post.mean() - 0.25) / size == pytest.approx(bias.shift, rel=0.1)
    assert bias.sds == pytest.approx(size * bias.shift / post.sd(), rel=0.1)
    assert theory.alignment_bias(prior, evaluate_truth, size / noise**2) == pytest.approx(bias)
    assert theory.alignment_bias(priors.Series(4, 1), truth, 1e9).zeta == 0


def test_distances_normal_densities_match_closed_forms():
    x, step = np.linspace(-12, 12, 4801, retstep=True)
    f, g = stats.norm.pdf(x), stats.norm.pdf(x, [[0], [1]])
    squared_hellinger = 2 - 2 * math.exp(-1 / 8)
    assert theory.hellinger(f, g, weights=step) ** 2 == pytest.approx([0, squared_hellinger])
    assert theory.kullback_leibler(f, g, weights=step) == pytest.approx([0, 0.5])
    expected = 4 * stats.norm.cdf(0.5) - 2
    assert theory.lq_distance(f, g, q=1, weights=step) == pytest.approx([0, expected], rel=1e-5)
    assert theory.lq_distance([3, 0], [0, 4]) == 5
    assert theory.lq_distance([3, 0], [0, 4], q=np.inf) == theory.sup_distance([3, 0], [0, 4]) == 4
    assert theory.dq_distance([4, -9], 0, q=0.5) == 5
    assert theory.kullback_leibler([0.5, 0.5], [1, 0]) == math.inf


def test_total_variation_shifted_normal_matches_closed_form(rng):
    t = np.arange(256)
    y, z = np.exp(-((t - [[120], [125]]) ** 2) / 200) + rng.normal(0, 0.01, (2, 256))
    post = cr.align(y, z, periodic=True)
    expected = 2 * stats.norm.cdf(0.5) - 1
    assert theory.total_variation(post) < 0.02
    assert theory.total_variation(post, mean=post.mean() + post.sd()) == pytest.approx(
        expected, 0.02
    )
    estimates = [theory.total_variation(rng.normal(size=4000), mean=0, sd=1) for _ in range(50)]
    assert_mean([estimate - estimate.error for estimate in estimates], 0)
    shifted = theory.total_variation(rng.normal(size=10**5), mean=1, sd=1)
    assert abs(shifted - expected) < shifted.error


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.hellinger([1, -1], [1, 1]), "f must be non-negative"),
        (lambda: theory.lq_distance([1, 2], [1, 2, 3]), "the same points"),
        (lambda: theory.sup_distance([np.nan], [1]), "finite"),
        (lambda: theory.dq_distance([1], [1], q=3), "at most 2"),
        (lambda: theory.sparse_rate(10, 10), "below n"),
        (lambda: theory.total_variation([1, 2]), "at least 100"),
        (lambda: theory.alignment_bias(priors.Series(1, 1), [1], 10), "constant"),
    ],
)
def test_formulas_invalid_input_raises_input_error(call, message):
    with pytest.raises(cr.InputError, match=message):
        call()
