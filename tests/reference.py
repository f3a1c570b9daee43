"""Slow, obvious reference implementations, and simulation-based calibration."""

import itertools

import numpy as np
from scipy.linalg import null_space
from scipy.special import gammaln, logsumexp, softmax

import credibly as cr
from credibly.priors import DensityPrior


def enumerate_supports(log_factors, log_weights):
    """Return every support, its posterior probability, and the log normalising sum."""
    supports = np.array(list(itertools.product([False, True], repeat=len(log_factors))))
    log_values = supports @ log_factors + log_weights[supports.sum(axis=1)]
    return supports, np.exp(log_values - logsumexp(log_values)), logsumexp(log_values)


def recurse_supports(log_factors, log_weights):
    """Return the inclusion and size probabilities and the log normalising sum, in O(n²)."""
    n = len(log_factors)
    # before[i][k] is log e_k of the first i factors.
    prefix = [np.zeros(1, np.longdouble)]
    for u in log_factors:
        prefix.append(np.logaddexp(np.r_[prefix[-1], -np.inf], np.r_[-np.inf, prefix[-1] + u]))
    total = logsumexp(prefix[n] + log_weights)
    # after[k] sums over the remaining factors, given k so far.
    suffix, inclusion = log_weights.astype(np.longdouble), np.empty(n)
    for i in reversed(range(n)):
        inclusion[i] = np.exp(prefix[i] + log_factors[i] + suffix[1:] - total).sum()
        suffix = np.logaddexp(suffix[:-1], suffix[1:] + log_factors[i])
    return inclusion, np.exp(prefix[n] + log_weights - total).astype(float), float(total)


def enumerate_regression(X, y, sizes, scale, noise=None, fixed=None):
    """Return the inclusion, mean, sd and log evidence under a normal slab, by n × n algebra.

    The columns `fixed` have a flat prior, and so are projected out.
    """
    if fixed is not None:
        basis = null_space(fixed.T)
        X, y = basis.T @ X, basis.T @ y
    (n, p), log_values, moments = X.shape, [], []
    for support in map(np.array, itertools.product([0, 1], repeat=p)):
        covariance = np.eye(n) + scale**2 * (X * support) @ X.T
        gain = scale**2 * np.linalg.solve(covariance, X * support).T
        square, log = y @ np.linalg.solve(covariance, y), -np.linalg.slogdet(covariance)[1] / 2
        if noise:
            log, variance = (
                log - square / 2 / noise**2 - n * np.log(2 * np.pi * noise**2) / 2,
                noise**2,
            )
        else:
            log, variance = (
                log + gammaln(n / 2) - np.log(2) - n / 2 * np.log(np.pi * square),
                square / (n - 2),
            )
        variances = variance * scale**2 * support * (1 - np.diag(gain @ X))
        log_values.append(log + sizes.log_weights(p)[support.sum()])
        moments.append([support, gain @ y, (gain @ y) ** 2 + variances])
    inclusion, mean, square = np.tensordot(softmax(log_values), moments, 1)
    return inclusion, mean, np.sqrt(square - mean**2), logsumexp(log_values)


def compute_regression_ranks(X, sizes, slab, replications, rng):
    """Return the posterior ranks of the truth's size, fit, ℓ¹ norm and first coefficient.

    The model is the same in any units of y, so the noise's prior dσ / σ needs no draw.
    """
    (n, p), ranks = X.shape, []
    for size in sizes.sample(p, draws=replications, rng=rng):
        scale = slab.scale or (1 / rng.random() - 1) / np.median(np.sqrt(np.mean(X**2, axis=0)))
        beta = rng.permutation(
            slab.with_scale(scale).sample(draws=p, rng=rng) * (np.arange(p) < size)
        )
        y = X @ beta + rng.normal(size=n)
        options = {"standardize": False, "intercept": False, "method": "mcmc", "rng": rng}
        post = cr.sparse_regression(X, y, size_prior=sizes, slab=slab, **options)
        betas = np.vstack([beta, post.sample(draws=199, rng=rng)])
        residual_ss = np.sum((y - betas @ X.T) ** 2, axis=1)
        values = np.array(
            [np.sum(betas != 0, axis=1), residual_ss, abs(betas).sum(axis=1), betas[:, 0]]
        )
        below, tied = (test(values, values[:, :1]).sum(axis=1) for test in (np.less, np.equal))
        ranks.append((below + tied * rng.random(4)) / 200)
    return np.array(ranks)


def sample_sphere(n, rng):
    points = rng.normal(size=(n, 3))
    return points / np.linalg.norm(points, axis=1)[:, None]


def sample_tabulated_density(grid, density, n, rng):
    """Draw from a density that is tabulated on a fine uniform grid."""
    cdf = np.append(0, np.cumsum(density[1:] + density[:-1]))
    return np.interp(rng.random(n), cdf / cdf[-1], grid)


def sample_prior_densities(prior, grid, draws, rng):
    """Draw densities on a uniform grid over [0, 1]. A prior on functions is for the log density."""
    paths = prior.sample(grid, draws=draws, rng=rng)
    if isinstance(prior, DensityPrior):
        return paths
    densities = np.exp(paths - paths.max(axis=1, keepdims=True))
    return densities / np.trapezoid(densities, grid)[:, None]


def compute_density_ranks(prior, n, replications, rng):
    """Return the posterior ranks of the truth at three points, and of its likelihood.

    This is simulation-based calibration (Talts and others, 2018).
    """
    grid, ranks = np.linspace(0, 1, 1025), []
    for truth in sample_prior_densities(prior, grid, replications, rng):
        x = sample_tabulated_density(grid, truth, n, rng)
        at = np.r_[np.quantile(x, [0.1, 0.5, 0.8]), x]
        draws = cr.density(x, prior=prior, bounds=(0, 1), rng=rng).sample(at, draws=500, rng=rng)
        log_values = np.log(np.vstack([np.interp(at, grid, truth), draws]))
        values = np.column_stack([log_values[:, :3], log_values[:, 3:].sum(axis=1)])
        ranks.append((values[1:] < values[0]).mean(axis=0))
    return np.array(ranks)
