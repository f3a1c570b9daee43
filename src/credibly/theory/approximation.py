"""The normal mixture that approximates the sparse regression posterior."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from credibly._core import (
    Floats,
    Indices,
    InputError,
    Seed,
    check_draw_count,
    check_number,
    check_type,
    to_vector,
)
from credibly.models.regression import sparse_regression
from credibly.priors import Laplace, PowerComplexity, SizePrior
from credibly.theory.design import NormalizedDesign
lazy from credibly._core.matrices import to_dense


@dataclass(frozen=True, eq=False, repr=False)
class NormalApproximation:
    """The mixture Σ wₛ N(β̂ₛ, (XₛᵀXₛ)⁻¹) that approximates the posterior of the coefficients.

    Component s is centered on the least-squares estimate on its support, and is zero elsewhere.

    Attributes
    ----------
    column_count
        The number of columns of X.
    supports
        The column indices of each component.
    weights
        The mixture weights, of shape (component_count,).
    means, covariances
        The mean and the covariance of each component, restricted to its support.
    """

    column_count: int
    supports: list[Indices]
    weights: Floats
    means: list[Floats]
    covariances: list[Floats]

    def __repr__(self) -> str:
        return f"Approximation by a mixture of {len(self.weights):,} normal distributions"

    def inclusion(self) -> Floats:
        """Return the probability that each coefficient is non-zero, of shape (column_count,)."""
        return self._average_components([np.ones(len(support)) for support in self.supports])

    def mean(self) -> Floats:
        """Return the mean of each coefficient, of shape (column_count,)."""
        return self._average_components(self.means)

    def sd(self) -> Floats:
        """Return the standard deviation of each coefficient, of shape (column_count,)."""
        second_moments = [
            mean**2 + covariance.diagonal()
            for mean, covariance in zip(self.means, self.covariances, strict=True)
        ]
        return np.sqrt(np.maximum(self._average_components(second_moments) - self.mean() ** 2, 0))

    def sample(self, *, draws: int = 1000, rng: Seed = None) -> Floats:
        """Draw coefficient vectors from the mixture.

        Parameters
        ----------
        draws
            The number of draws.
        rng
            A seed or a random generator.

        Returns
        -------
        ndarray of shape (draws, column_count)
        """
        rng = np.random.default_rng(rng)
        samples = np.zeros((check_draw_count(draws, self.column_count), self.column_count))
        components = rng.choice(len(self.weights), draws, p=self.weights)
        for index in np.unique(components):
            rows = np.flatnonzero(components == index)
            normals = rng.normal(size=(len(self.supports[index]), len(rows)))
            samples[np.ix_(rows, self.supports[index])] = (
                self.means[index] + (np.linalg.cholesky(self.covariances[index]) @ normals).T
            )
        return samples

    def _average_components(self, values: list[Floats]) -> Floats:
        """Return the weighted average of `values`, which has one array for each support."""
        terms = np.concatenate(values) * np.repeat(self.weights, list(map(len, values)))
        return np.bincount(np.concatenate(self.supports), terms, self.column_count).astype(float)


def normal_approximation(
    X: Any,
    y: ArrayLike,
    *,
    rate: float | None = None,
    size_prior: SizePrior | None = None,
    supports: Any = None,
    rng: Seed = None,
) -> NormalApproximation:
    """Return the limit of the posterior under a Laplace slab with a small `rate`, for noise sd 1.

    The weight of a support S of size s is π(s) / C(p, s) · (λ / 2)ˢ (2π)^(s/2) |XₛᵀXₛ|^(−½) ·
    exp(½ ‖Xₛ β̂ₛ‖²) (Castillo, Schmidt-Hieber and van der Vaart, 2015, Theorem 6). The model is
    that of section 2.3 of Castillo (2014).

    Parameters
    ----------
    X
        The design matrix, of shape (n, p). It is neither centered nor scaled.
    y
        The response, of shape (n,).
    rate
        The rate λ of the slab. The default is ‖X‖ / p, where ‖X‖ is the largest column norm.
    size_prior
        The prior π on the size of the support. The default is `PowerComplexity(1, 1)`.
    supports
        Lists of columns. The default is the supports that the sampler of the exact posterior
        visits. A support with linearly dependent columns has no unique least-squares estimate,
        and is excluded.
    rng
        A seed or a random generator for that sampler.

    Returns
    -------
    NormalApproximation
    """
    check_type(size_prior, "size_prior", SizePrior | None, "cr.priors.PowerComplexity(1, 1)")
    design = NormalizedDesign(X)
    response = to_vector(y, "y")
    if len(response) != design.row_count or np.isnan(response).any():
        raise InputError(
            f"y has {len(response):,} values, of which {np.isnan(response).sum():,} are missing. "
            f"Pass one number for each of the {design.row_count:,} rows of X."
        )
    rate = design.norm / design.column_count if rate is None else check_number(rate, "rate")
    size_prior = size_prior or PowerComplexity(1, 1)
    if supports is None:
        supports = sparse_regression(
            X,
            y,
            size_prior=size_prior,
            slab=Laplace(1 / rate),
            noise=1,
            standardize=False,
            intercept=False,
            rng=rng,
        ).models(10**6)["columns"]
    log_size_weights = size_prior.log_weights(design.column_count)
    full_rank_supports, log_weights, means, covariances = [], [], [], []
    for support in sorted({tuple(design.encoder.find_columns(labels)) for labels in supports}):
        columns = design.norm * to_dense(design.values[:, list(support)])
        if not support or np.linalg.matrix_rank(columns) == len(support):
            covariance = np.linalg.inv(columns.T @ columns)
            xty = response @ columns
            full_rank_supports.append(np.array(support, np.intp))
            log_weights.append(
                log_size_weights[len(support)]
                + len(support) * math.log(rate * math.sqrt(math.pi / 2))
                + (np.linalg.slogdet(covariance)[1] + xty @ covariance @ xty) / 2
            )
            means.append(covariance @ xty)
            covariances.append(covariance)
    if not full_rank_supports:
        raise InputError(
            "No element of supports has linearly independent columns. Pass smaller supports."
        )
    return NormalApproximation(
        design.column_count, full_rank_supports, softmax(log_weights), means, covariances
    )
