"""The exact posterior under a normal slab of fixed scale, by enumeration of all supports."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from credibly._core import Floats, Indices, Mask
from credibly.inference.variable_selection.model import KNOWN_NOISE, SelectionModel, SelectionResult

MAX_ENUMERATED_COLUMNS = 16
DRAW_COUNT = 20_000


def enumerate_supports(
    model: SelectionModel, slab_scale: float, rng: np.random.Generator
) -> SelectionResult:
    """Return the posterior under the slab N(0, `slab_scale`²), with independent draws."""
    column_count = model.column_count
    supports = (np.arange(2**column_count)[:, None] >> np.arange(column_count) & 1).astype(np.bool_)
    sizes = supports.sum(axis=1)
    gram = model.gram.get_submatrix(np.arange(column_count))
    means, variances = np.zeros(supports.shape), np.zeros(supports.shape)
    log_posteriors = np.zeros(len(supports))
    for rows, columns, factors in _factorize_by_size(supports, gram, slab_scale):
        means[rows[:, None], columns] = (factors @ (factors.mT @ model.xty[columns, None]))[..., 0]
        variances[rows[:, None], columns] = (factors**2).sum(axis=2)
        log_posteriors[rows] = np.log(factors.diagonal(0, 1, 2) / slab_scale).sum(axis=1)
    explained_ss = means @ model.xty
    residual_ss = model.yty - explained_ss
    model.check_residuals(residual_ss)
    # `log_null` is the log density of y given the empty support, without the factors (2π)^(−½).
    if model.noise_dof == KNOWN_NOISE:
        log_ratios, log_null = explained_ss / 2, -model.yty / 2
    else:
        half_dof = model.noise_dof / 2
        log_ratios = -half_dof * np.log(np.maximum(1 - explained_ss / model.yty, 1e-14))
        log_null = math.lgamma(half_dof) - math.log(2) - half_dof * math.log(model.yty / 2)
    log_posteriors += log_ratios + model.log_weights[sizes]
    log_bayes_factor = float(logsumexp(log_posteriors))
    probabilities = np.exp(log_posteriors - log_bayes_factor)

    sampled = rng.choice(len(supports), DRAW_COUNT, p=probabilities)
    noise_draws = np.ones(DRAW_COUNT)
    if model.noise_dof != KNOWN_NOISE:
        variances *= residual_ss[:, None] / (model.noise_dof - 2)
        noise_draws = np.sqrt(residual_ss[sampled] / rng.chisquare(model.noise_dof, DRAW_COUNT))
    draws = means[sampled]
    for rows, columns, factors in _factorize_by_size(supports[sampled], gram, slab_scale):
        deviations = (factors @ rng.standard_normal((*columns.shape, 1)))[..., 0]
        draws[rows[:, None], columns] += noise_draws[rows, None] * deviations
    return SelectionResult(
        moments=np.array([probabilities @ m for m in (supports, means, means**2 + variances)]),
        size_probabilities=np.bincount(sizes, probabilities, column_count + 1).astype(np.float64),
        supports=csr_array(supports),
        support_probabilities=probabilities,
        draws=csr_array(draws),
        noise_draws=noise_draws,
        slab_scale=slab_scale,
        log_evidence=log_bayes_factor + log_null,
    )


def _factorize_by_size(
    supports: Mask, gram: Floats, slab_scale: float
) -> Iterator[tuple[Indices, Indices, Floats]]:
    """Yield for each size the rows of `supports`, their columns and their covariance factors.

    The shapes are (count,), (count, size) and (count, size, size); the factors are triangular.
    """
    sizes = supports.sum(axis=1)
    for size in range(1, len(gram) + 1):
        rows = np.flatnonzero(sizes == size)
        columns = np.nonzero(supports[rows])[1].reshape(-1, size)
        precisions = gram[columns[:, :, None], columns[:, None]] + np.eye(size) / slab_scale**2
        yield rows, columns, np.linalg.inv(np.linalg.cholesky(precisions)).mT
