import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax, xlogy

from credibly import priors
from tests.assertions import assert_rate


@pytest.mark.parametrize("n", [1, 2, 9, 400])
def test_log_probabilities_of_size_priors_match_formulas(n):
    k = np.arange(n + 1)
    for prior, expected in {
        priors.Binomial(0.2): stats.binom.pmf(k, n, 0.2),
        priors.Binomial(0): k == 0,
        priors.Binomial(1): k == n,
        priors.BetaBinomial(0.5, 7): stats.betabinom.pmf(k, n, 0.5, 7),
        priors.Complexity(0.3, 3): softmax(-0.3 * (k * np.log(3 * n) - xlogy(k, k))),
        priors.PowerComplexity(0.5, 2): softmax(-k * np.log(2 * n**0.5)),
        priors.CustomSize(np.where(k == 1, -np.inf, 5.0)): (k != 1) / n,
    }.items():
        assert_allclose(np.exp(prior.log_probabilities(n)), expected, rtol=1e-10, atol=1e-300)


def test_sample_of_beta_binomial_matches_pmf(rng):
    sizes = priors.BetaBinomial(1, 4).sample(6, draws=20_000, rng=rng)
    assert_rate(sizes[:, None] == np.arange(7), stats.betabinom.pmf(np.arange(7), 6, 1, 4))


def test_custom_size_after_input_mutation_keeps_value_equality():
    log_pmf = np.array([0.0, -1.0])
    prior = priors.CustomSize(log_pmf)
    log_pmf[0] = 9
    assert {prior} == {priors.CustomSize([-0.0, -1])}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: priors.CustomSize([-np.inf] * 3), "forbids every size"),
        (lambda: priors.CustomSize([0, np.nan]), "row 1 is nan"),
        (lambda: priors.CustomSize([0, 0]).sample(5), "need 6"),
        (lambda: priors.Binomial(5), "For 5%, write 0.05"),
        (lambda: priors.Binomial().sample(5), "no weight"),
        (lambda: priors.BetaBinomial(0, 1), "a of BetaBinomial"),
    ],
)
def test_size_prior_with_invalid_parameter_raises(action, message):
    with pytest.raises(ValueError, match=message):
        action()
