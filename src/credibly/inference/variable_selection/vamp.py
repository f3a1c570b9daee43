"""An initial support from vector approximate message passing (Rangan, Schniter and Fletcher, 2019).

It succeeds where there are too many signals for any one to be detected marginally.
"""

import math

import numpy as np
from scipy.special import expit
lazy from scipy.linalg import lapack

from credibly._core import Indices
from credibly.inference.variable_selection.model import SelectionModel

MAX_ROW_COUNT, MAX_COLUMN_COUNT = 1000, 2000
ITERATION_COUNT = 120
DAMPING = 0.7


def estimate_support(model: SelectionModel) -> Indices:
    """Return the probable columns under a spike and a normal slab; none if `model` is too large.

    The noise variance, the slab weight and the slab variance are estimated. Only the columns most
    correlated with y are used, and these must be at least a third of all columns.
    """
    n = model.row_count
    column_count = min(MAX_COLUMN_COUNT, 6 * n, model.column_count)
    if n > MAX_ROW_COUNT or model.column_count > 3 * column_count:
        return np.zeros(0, np.intp)
    norms = np.sqrt(model.gram.diagonal)
    columns = np.argsort(-np.abs(model.xty) / norms, kind="stable")[:column_count]
    norms = norms[columns]
    factor, pivots, rank, _ = lapack.dpstrf(
        model.gram.get_submatrix(columns) / np.outer(norms, norms), tol=1e-9
    )
    factor = np.triu(factor[:rank])[:, np.argsort(pivots)]
    eigenvalues, rotation = np.linalg.eigh(factor @ factor.T)
    eigenvalues = np.maximum(eigenvalues, 1e-9)
    eigenvectors = rotation.T @ factor / np.sqrt(eigenvalues)[:, None]
    scores = eigenvectors @ (model.xty[columns] / norms) / math.sqrt(model.yty + 1e-300)
    orthogonal_ss = max(1 - float(np.sum(scores**2 / eigenvalues)), 0.0)

    noise_variance = 0.001 / n
    slab_weight = min(n / 4 / column_count, 0.5)
    slab_variance = 1 / (slab_weight * column_count)
    message_mean, message_precision = np.zeros(column_count), float(column_count)
    for _ in range(ITERATION_COUNT):
        # The linear step. Both steps pass on extrinsic information only.
        gains = 1 / (eigenvalues + noise_variance * message_precision)
        step = gains * (scores - eigenvalues * (eigenvectors @ message_mean))
        effective_dof = float(np.sum(eigenvalues * gains))
        residuals = scores - eigenvalues * (eigenvectors @ message_mean + step)
        residual_ss = orthogonal_ss + float(np.sum(residuals**2 / eigenvalues))
        noise_variance = max((residual_ss + noise_variance * effective_dof) / n, 1e-10 / n)
        dof_fraction = min(max(effective_dof / column_count, 1e-6), 1 - 1e-9)
        estimates = message_mean + step @ eigenvectors / dof_fraction
        variance = (1 - dof_fraction) / dof_fraction / message_precision
        # The denoising step, under the prior.
        shrinkage = slab_variance / (slab_variance + variance)
        inclusion = expit(
            shrinkage * estimates**2 / variance / 2
            - math.log1p(slab_variance / variance) / 2
            + math.log(slab_weight / (1 - slab_weight))
        )
        means = inclusion * shrinkage * estimates
        second_moments = inclusion * shrinkage * (shrinkage * estimates**2 + variance)
        slab_weight = min(max(float(inclusion.mean()), 0.1 / column_count), 1 - 0.1 / column_count)
        slab_variance = float(second_moments.mean()) / slab_weight + 1e-30
        slope = min(max(float(np.mean(second_moments - means**2)) / variance, 1e-6), 0.99)
        message_mean += DAMPING * ((means - slope * estimates) / (1 - slope) - message_mean)
        message_precision = 1 / (
            DAMPING * variance * slope / (1 - slope) + (1 - DAMPING) / message_precision
        )
        if not np.abs(message_mean).max() < 1e8:  # It can diverge under strong correlations.
            break
    size = min(np.count_nonzero(inclusion > 0.5), 3 * n // 4)
    return np.sort(columns[np.argsort(-inclusion, kind="stable")[:size]])
