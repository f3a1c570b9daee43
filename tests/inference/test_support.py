import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from credibly import priors
from credibly.inference.normal_means.support import ExchangeableSupport, IndependentSupport
from tests.assertions import assert_mean, assert_rate
from tests.reference import enumerate_supports, recurse_supports


@st.composite
def generate_problems(draw, sizes):
    """Return numerically difficult log Bayes factors and log prior weights."""
    n = draw(sizes)
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    k = np.arange(n + 1)
    is_signal = rng.random(n) < draw(st.sampled_from([0, 0.05, 0.5, 1]))
    z = rng.normal(size=n) + draw(st.sampled_from([1, 3, 6, 25])) * is_signal
    log_factors = draw(st.sampled_from([z * z / 2 - 1, z / 100, np.round(z), -z * z]))
    log_pmf = draw(
        st.sampled_from(
            [
                0.0 * k,
                -np.log(n + 1) * k,
                3.0 * k,
                30 * np.sin(k / 7),
                rng.normal(0, 50, n + 1),
                np.logaddexp(-(k**2), 40 - (k - 0.7 * n) ** 2),
            ]
        )
    ).astype(float)
    forbidden = rng.random(n + 1) < draw(st.sampled_from([0, 0.3, 0.99]))
    forbidden[rng.integers(n + 1)] = False
    return log_factors, priors.CustomSize(np.where(forbidden, -np.inf, log_pmf)).log_weights(n)


def assert_support_matches(support, log_factors, inclusion, size, log_normalizer):
    assert_allclose(expit(support.log_odds), inclusion, rtol=0, atol=1e-9)
    assert_allclose(support.size(), size, rtol=0, atol=1e-9)
    actual = support.log_normalizer + np.maximum(log_factors, 0).sum()
    assert actual == pytest.approx(log_normalizer, rel=1e-13, abs=1e-9)


@given(generate_problems(st.integers(1, 12)))
def test_exchangeable_support_for_small_n_matches_enumeration(problem):
    supports, probabilities, log_normalizer = enumerate_supports(*problem)
    size = np.bincount(supports.sum(axis=1), probabilities)
    assert_support_matches(
        ExchangeableSupport(*problem), problem[0], probabilities @ supports, size, log_normalizer
    )


@given(generate_problems(st.sampled_from([40, 300, 1200])))
def test_exchangeable_support_for_moderate_n_matches_quadratic_recursion(problem):
    assert_support_matches(ExchangeableSupport(*problem), problem[0], *recurse_supports(*problem))


def test_size_with_two_distant_modes_of_equal_mass_finds_both(rng):
    log_factors = rng.normal(size=1500) ** 2 / 2
    log_weights = np.full(1501, -np.inf)
    for size in (20, 1100):
        log_weights[size] = -recurse_supports(
            log_factors, np.where(np.arange(1501) == size, 0, -1e9)
        )[2]
    assert_allclose(
        ExchangeableSupport(log_factors, log_weights).size()[[20, 1100]], 0.5, atol=1e-9
    )


def test_inclusion_with_extreme_factors_respects_size_limit():
    max_size_one_log_weights = np.array([0, 0, -np.inf, -np.inf])
    support = ExchangeableSupport(np.array([5e11, 5e11 + 1, 2.0]), max_size_one_log_weights)
    assert_allclose(expit(support.log_odds), [expit(-1), expit(1), 0], atol=1e-9)


def test_exchangeable_support_with_unresolvable_ties_raises_only_if_prior_splits_them():
    log_factors = np.array([1e26, 1e26, 1e26, 0.0])
    assert_allclose(ExchangeableSupport(log_factors, -np.arange(5.0)).size()[3:], expit([1, -1]))
    with pytest.raises(ValueError, match="too large to distinguish"):
        ExchangeableSupport(log_factors, np.where(np.arange(5) == 1, 0, -np.inf))


@pytest.mark.parametrize("sd", [0.01, 2, 1e4])
def test_exchangeable_support_with_binomial_prior_matches_independent_support(sd, rng):
    log_factors = rng.normal(0, sd, 200_000)
    expected = IndependentSupport(log_factors, np.log(0.25))
    actual = ExchangeableSupport(log_factors, priors.Binomial(0.2).log_weights(len(log_factors)))
    assert_allclose(expit(actual.log_odds), expit(expected.log_odds), rtol=0, atol=1e-9)
    assert actual.log_normalizer == pytest.approx(expected.log_normalizer, rel=1e-12)


def test_size_with_uniform_prior_and_uninformative_data_is_uniform():
    n = 50_000
    support = ExchangeableSupport(np.zeros(n), priors.BetaBinomial(1, 1).log_weights(n))
    assert_allclose(support.size(), 1 / (n + 1), rtol=1e-7)


@given(generate_problems(st.integers(1, 6)))
def test_sample_for_small_n_matches_joint_distribution(problem):
    supports, probabilities, _ = enumerate_supports(*problem)
    draws = ExchangeableSupport(*problem).sample(4000, np.random.default_rng(0))
    assert_rate((draws[:, None] == supports).all(axis=2), probabilities)


def test_sample_with_fixed_size_matches_marginals(rng):
    log_factors = rng.normal(0, 1.5, 2000)
    support = ExchangeableSupport(log_factors, np.where(np.arange(2001) == 700, 0, -np.inf))
    draws = support.sample(2000, rng)
    assert (draws.sum(axis=1) == 700).all()
    assert_rate(draws, expit(support.log_odds))
    assert_mean(draws @ log_factors, expit(support.log_odds) @ log_factors)
