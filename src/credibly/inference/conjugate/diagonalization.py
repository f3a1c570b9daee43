"""One Gaussian prior and one data set, in coordinates where both are diagonal.

The function is Σⱼ γⱼ gⱼ. A priori γⱼ ~ N(0, r σ²), where σ is the noise level and the *ratio* r
is (scale / σ)². The data give γⱼ the precision λⱼ / σ² and the score uⱼ / σ². So its posterior
variance is σ² r / (1 + r λⱼ), its mean is uⱼ r / (1 + r λⱼ), and a ratio costs one pass.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import lapack

from credibly._core import Floats
from credibly.inference.conjugate.gram import GramBuilder
from credibly.priors.base import Expansion
from credibly.spaces.bases.basis import Basis, ConcatenatedBasis, MonomialBasis

# Sums of squares cancel, so noise below a millionth of the signal cannot be seen.
MIN_RELATIVE_RESIDUAL = 1e-12
# The noise variance of a constant y, relative to the prior's scale or else to the unit of y.
MIN_RELATIVE_VARIANCE = 1e-60
RATIO_RANGE = 1e10  # The decomposition resolves r λ up to the square of this.


@dataclass(frozen=True, eq=False)
class DiagonalizedModel:
    """The first `unpenalized_count` directions have a flat prior and unit information."""

    expansion: Expansion
    basis: Basis
    loadings: Floats  # The gⱼ in the basis, as columns; just a vector if that matrix is diagonal.
    information: Floats  # λ
    scores: Floats  # u
    total_ss: float  # The whitened Σ y².
    observation_count: int
    unpenalized_count: int = 0
    log_determinant: float = 0.0  # Of whatever does not depend on the ratio.

    def compute_variances(self, ratios: Floats) -> Floats:
        """Return the posterior variance of each γⱼ / σ (columns), for each ratio (rows)."""
        variances: Floats = 1 / (1 / ratios[:, None] + self.information)
        variances[:, : self.unpenalized_count] = 1.0
        return variances

    def evaluate_directions(self, values: Floats) -> Floats:
        """Return the gⱼ at some points, from the `values` of the basis there."""
        return values * self.loadings if self.loadings.ndim == 1 else values @ self.loadings

    def to_coefficients(self, gammas: Floats) -> Floats:
        """Return the coefficients in the basis, for each row of γ."""
        return gammas * self.loadings if self.loadings.ndim == 1 else gammas @ self.loadings.T

    def compute_effective_dof(self, ratio: float) -> float:
        """Return the effective number of parameters."""
        return float(self.compute_variances(np.array([ratio]))[0] @ self.information)


def diagonalize(
    builder: GramBuilder,
    expansion: Expansion,
    unpenalized_count: int,
    correlation: float,
    ratio: float | None,
) -> DiagonalizedModel:
    """Diagonalise the model, with a flat prior on a polynomial of `unpenalized_count` terms.

    The result is most precise near `ratio`, if that is known.
    """

    basis = (
        ConcatenatedBasis(MonomialBasis(unpenalized_count), expansion.basis)
        if unpenalized_count
        else expansion.basis
    )
    gram = builder.get_gram(basis, correlation)
    sds = expansion.sds
    # Regress the flat directions out of the others.
    inverse_factor = np.linalg.inv(np.linalg.cholesky(gram[:unpenalized_count, :unpenalized_count]))
    cross_products = inverse_factor @ gram[:unpenalized_count, unpenalized_count:]
    projected = gram[unpenalized_count:, unpenalized_count:] - cross_products.T @ cross_products
    precision = sds[:, None] * projected[:-1, :-1] * sds

    # Prior variances span more orders of magnitude than `eigh` resolves. So decompose the posterior
    # covariance at an intermediate ratio: its eigenvalues 1 / (1 + rλ) lie in (0, 1], and both
    # extremes are resolved.
    diagonal = sds**2 * gram.diagonal()[unpenalized_count:-1]
    total = float(diagonal.sum()) + 1e-300
    reference_ratio = (
        RATIO_RANGE / total if ratio is None else min(ratio, 1e3 * RATIO_RANGE / total)
    )
    # A tiny ridge keeps rounding errors from acting as information at huge ratios.
    precision *= reference_ratio
    precision[np.diag_indices(len(sds))] += 1 + (
        1e-13 * reference_ratio * diagonal if ratio is None else 0
    )
    inverse, _ = lapack.dpotri(np.linalg.cholesky(precision), lower=True)
    eigenvalues, vectors = np.linalg.eigh(inverse)
    eigenvalues = np.clip(eigenvalues, 1e-16, 1 - 1e-15)
    # The signs are arbitrary. Fix them, so that a seed gives the same draws after rounding.
    vectors *= sds[:, None] * np.copysign(1, np.cos(np.arange(len(sds))) @ vectors)

    loadings = np.zeros((len(gram) - 1,) * 2)
    (
        loadings[:unpenalized_count, :unpenalized_count],
        loadings[unpenalized_count:, unpenalized_count:],
    ) = inverse_factor.T, vectors
    loadings[:unpenalized_count, unpenalized_count:] = (
        -inverse_factor.T @ cross_products[:, :-1] @ vectors
    )
    return DiagonalizedModel(
        expansion,
        basis,
        loadings,
        np.concatenate(
            [np.ones(unpenalized_count), (1 - eigenvalues) / (reference_ratio * eigenvalues)]
        ),
        np.concatenate([cross_products[:, -1], projected[-1, :-1] @ vectors]),
        float(gram[-1, -1]),
        builder.data.observation_count,
        unpenalized_count,
        builder.compute_log_determinant(correlation)
        - 2 * float(np.log(inverse_factor.diagonal()).sum()),
    )


class FixedHyperparameters(NamedTuple):
    """The prior's scale, if fixed, and whether the noise is: then the weights make σ = 1."""

    scale: float | None
    is_noise_known: bool

    @property
    def ratio(self) -> float | None:
        return self.scale**2 if self.scale and self.is_noise_known else None


class VarianceRatioQuadrature(NamedTuple):
    """A quadrature rule over the ratio. Given the ratio, σ² is known or scaled inverse χ²."""

    ratios: Floats
    noise_variances: Floats
    log_weights: Floats  # They sum to the evidence.


def integrate_variance_ratio(
    model: DiagonalizedModel, fixed: FixedHyperparameters
) -> VarianceRatioQuadrature:
    """Return a quadrature over the log ratio, refined until it resolves the posterior."""
    if fixed.ratio:
        return _evaluate_variance_ratios(np.log([fixed.ratio]), model, fixed)
    largest = float(model.information[model.unpenalized_count :].max()) + 1e-300
    if fixed.scale:  # Then the ratio stands for σ, which is at most about the size of y.
        relative_ss = model.total_ss / fixed.scale**2 + MIN_RELATIVE_VARIANCE
        min_log_ratio = math.log(model.observation_count / relative_ss) - 8
        grid = np.linspace(min_log_ratio, min_log_ratio + 36, 37)
    else:
        grid = np.linspace(-5, 2 * math.log(RATIO_RANGE), 52) - math.log(largest)
    for _ in range(8):
        quadrature = _evaluate_variance_ratios(grid, model, fixed)
        resolved = np.flatnonzero(quadrature.log_weights > quadrature.log_weights.max() - 7)
        if len(resolved) >= 6:
            break
        grid = np.linspace(
            grid[max(resolved[0] - 1, 0)], grid[min(resolved[-1] + 1, len(grid) - 1)], 11
        )
    stride = len(resolved) // 12 + 1  # A broad posterior needs no fine grid.
    log_weights = quadrature.log_weights + math.log(stride * (grid[1] - grid[0]))
    return VarianceRatioQuadrature(
        *(column[resolved[::stride]] for column in quadrature._replace(log_weights=log_weights))
    )


def _evaluate_variance_ratios(
    log_ratios: Floats, model: DiagonalizedModel, fixed: FixedHyperparameters
) -> VarianceRatioQuadrature:
    unpenalized_count = model.unpenalized_count
    ratios = np.exp(log_ratios)
    signal = ratios[:, None] * model.information[unpenalized_count:]
    prior_weights = 1 / (1 + signal)
    # The sum of squares that each direction explains without shrinkage. Adding back the part lost
    # to shrinkage keeps a small residual precise.
    explained = model.scores**2 / (model.information + 1e-300)
    unexplained = max(model.total_ss - explained.sum(), 0) + MIN_RELATIVE_RESIDUAL * model.total_ss
    residual = unexplained + prior_weights @ explained[unpenalized_count:]
    log_weights = (np.log(prior_weights).sum(axis=1) - model.log_determinant) / 2
    residual_dof = model.observation_count - unpenalized_count
    if fixed.scale is None:
        # The prior on the ratio is uniform in log(1 + the effective number of parameters), which
        # means the same for every prior, design and unit.
        data_weights = signal * prior_weights
        log_weights += np.log(
            (data_weights * prior_weights).sum(axis=1) / (1 + data_weights.sum(axis=1)) + 1e-300
        )
    if fixed.is_noise_known:
        return VarianceRatioQuadrature(ratios, np.ones(len(ratios)), log_weights - residual / 2)
    if fixed.scale:
        variances = fixed.scale**2 / ratios
        return VarianceRatioQuadrature(
            ratios,
            variances,
            log_weights - (residual_dof * np.log(variances) + residual / variances) / 2,
        )
    variances = residual / residual_dof + MIN_RELATIVE_VARIANCE
    return VarianceRatioQuadrature(
        ratios, variances, log_weights - residual_dof / 2 * np.log(variances)
    )
