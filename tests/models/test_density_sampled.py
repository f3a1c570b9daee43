"""Each sampler, against importance sampling from its prior and by calibration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import credibly as cr
from credibly import priors
from credibly.design.terms import LinearTerm
from credibly.inference.latent_gaussian.laplace import fit_laplace
from credibly.inference.latent_gaussian.target import WhitenedPosterior
from credibly.inference.mcmc import hmc
from credibly.inference.mcmc.diagnostics import Diagnostics
from credibly.inference.mcmc.reversible_jump.sampler import warm_up_mixture
from credibly.likelihoods.binned_density import BinnedLikelihood
from credibly.priors.quantile_transform import QuantileTransform, tabulate_quantiles
from tests.assertions import STANDARD_ERRORS, assert_mean
from tests.reference import compute_density_ranks, sample_prior_densities

GRID = np.linspace(0, 1, 201)
LAPLACE = priors.Wavelet(0.5, 1, priors.Laplace(), levels=3, moments=2)
PRIORS = [
    priors.Series(1, 2),
    priors.Series(None, 3, terms=6),
    priors.BrownianMotion(2),
    priors.RiemannLiouville(None, 2),
    priors.SquaredExponential(None, 1),
    LAPLACE,
    priors.Wavelet(1, 0.3, priors.StretchedExponential(0.3), levels=3, moments=2),
    priors.Series(0.5, 2, priors.Uniform(), terms=4),
    priors.Bernstein(6, 0.7),
    priors.GaussianMixture(),
    priors.GaussianMixture(3, 0.5),
    priors.BetaMixture(concentration=2),
]


def assert_matches_importance_sampling(mean, sd, ess, values, weights):
    """Assert that `mean` equals the weighted mean of `values`, within both Monte Carlo errors."""
    expected = weights @ values
    error = np.sqrt(weights**2 @ (values - expected) ** 2 + sd**2 / ess)
    assert np.all(np.abs(mean - expected) <= STANDARD_ERRORS * error)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_density_posterior_any_prior_matches_importance_sampling(prior, rng):
    data_indices, query_indices = [21, 30, 37, 52, 150, 161], [35, 90, 155]
    densities = sample_prior_densities(prior, GRID, 12_000, rng)
    weights = softmax(np.log(densities[:, data_indices] + 1e-300).sum(axis=1))
    post = cr.density(GRID[data_indices], prior=prior, bounds=(0, 1), rng=rng)
    sqrt_densities = np.sqrt(
        post.sample(GRID[query_indices], draws=2 * post.diagnostics.draws, rng=rng)
    )
    ess = 2 * post.diagnostics.ess
    assert_matches_importance_sampling(
        sqrt_densities.mean(axis=0),
        sqrt_densities.std(axis=0),
        ess,
        densities[:, query_indices] ** 0.5,
        weights,
    )


@pytest.mark.parametrize("prior", [PRIORS[0], LAPLACE], ids=repr)
def test_hmc_adapted_preconditioner_preserves_posterior(prior, rng, monkeypatch):
    monkeypatch.setattr(hmc, "MIN_STEP_SIZE", np.inf)
    test_density_posterior_any_prior_matches_importance_sampling(prior, rng)


@pytest.mark.parametrize(
    "prior", [priors.Series(1, 3), LAPLACE, priors.Bernstein(4), priors.BetaMixture()], ids=repr
)
def test_density_posterior_prior_draws_have_uniform_ranks(prior, rng):
    ranks = compute_density_ranks(prior, 200, 40, rng)
    assert np.all(np.abs(ranks.mean(axis=0) - 0.5) < STANDARD_ERRORS * (12 * 40) ** -0.5)
    assert abs(np.mean((ranks - 0.5) ** 2) - 1 / 12) < STANDARD_ERRORS * (180 * 40) ** -0.5


@pytest.mark.parametrize("weight", [None, 0.3])
def test_hmc_scale_and_spike_moves_on_grouped_data_match_importance_sampling(weight, rng):
    likelihood = BinnedLikelihood(
        np.linspace(0, 1, 13), np.array([0, 1, 4, 6, 11]), np.array([0, 7.0, 1, 0, 2])
    )
    design = np.cos(np.pi * np.outer(likelihood.midpoints, [1, 2, 3]))
    transform = weight and QuantileTransform(
        [tabulate_quantiles(priors.Laplace(), weight)], np.zeros(3, int)
    )
    scales, probabilities = np.array([0.2, 1, 3]), np.array([0.6, 0.3, 0.1])
    terms = (
        LinearTerm(design, np.full(3, scale), transform, log_prior=np.log(probability))
        for scale, probability in zip(scales, probabilities, strict=True)
    )
    approximations = [fit_laplace(likelihood, term, np.ones(3)) for term in terms]
    target = WhitenedPosterior.from_approximations(likelihood, approximations)
    kernel, state = hmc.warm_up(target, hmc.DEFAULT_SETTINGS, rng)
    states = kernel.run(state, 1500, 1, rng).draws

    scale_indices = rng.choice(3, 200_000, p=probabilities)
    size = (200_000, 3)
    unscaled = (
        rng.laplace(size=size) * (rng.random(size) < weight) if weight else rng.normal(size=size)
    )
    coefficients = scales[scale_indices, None] * unscaled
    group_masses = np.add.reduceat(
        softmax(coefficients @ design.T, axis=1), likelihood.starts, axis=1
    )
    weights = softmax(np.log(group_masses + 1e-300) @ likelihood.counts)
    draws = states.reshape(-1, 4)
    ess = Diagnostics.from_draws(states).ess
    values = np.column_stack([scale_indices, coefficients])
    assert_matches_importance_sampling(draws.mean(axis=0), draws.std(axis=0), ess, values, weights)


@pytest.mark.parametrize("concentration", [0.4, 2])
def test_reversible_jump_uninformative_data_preserves_prior(concentration, rng):
    one_group = BinnedLikelihood(np.linspace(0, 1, 33), np.zeros(1, np.intp), np.array([5.0]))
    kernel, states = warm_up_mixture(priors.GaussianMixture(None, concentration), one_group, rng)
    component_counts = kernel.run(states, 4000, 2, rng).draws[..., 0]
    batches = component_counts.T.reshape(40, -1, 1)
    assert_mean((batches == [1, 2, 3, 4]).mean(axis=1), 0.5 ** np.arange(1, 5))


@pytest.mark.parametrize(
    ("distribution", "reference"),
    [
        (priors.Laplace(), stats.laplace()),
        (priors.StudentT(3), stats.t(3)),
        (priors.Uniform(), stats.uniform(-1, 2)),
    ],
)
def test_quantile_transform_normal_input_gives_target_quantiles(distribution, reference):
    normals = np.linspace(-5, 5, 41)
    actual, _ = QuantileTransform([tabulate_quantiles(distribution)], np.zeros(41, int))(normals)
    assert_allclose(actual, reference.ppf(stats.norm.cdf(normals)), rtol=1e-3, atol=1e-6)


def test_sample_exceeding_stored_draws_is_new_and_leaves_posterior_unchanged(rng):
    post = cr.density(rng.normal(size=50), rng=rng)
    expected = post.sample([0], draws=9, rng=1)
    extra_draws = post.sample([0], draws=9000, rng=1)
    assert len(np.unique(extra_draws)) > post.diagnostics.draws
    assert np.array_equal(post.sample([0], draws=9, rng=1), expected)
