"""Karhunen–Loève expansions of the processes that have no closed form for one."""

import math
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import eval_jacobi, gammaln

from credibly._core import Floats
from credibly.priors.eigenvalues import Function, Projection, evaluate_function

LEGENDRE_BASIS_SIZE = 400  # Half as many eigenfunctions are then accurate.


class KLExpansion(NamedTuple):
    """The leading eigenfunctions (columns) of a covariance, at the nodes of a quadrature."""

    nodes: Floats
    weights: Floats
    values: Floats
    log_variances: Floats

    @classmethod
    def from_features(
        cls, nodes: Floats, weights: Floats, features: Floats, min_ratio: float, max_size: int
    ) -> Self:
        """Expand Σₖ Zₖ featuresₖ, to `max_size` terms or `min_ratio` of the largest sd."""
        sqrt_weights = np.sqrt(weights)[:, None]
        vectors, sds, _ = np.linalg.svd(sqrt_weights * features, full_matrices=False)
        count = min(int(np.count_nonzero(sds > min_ratio * sds[0])), max_size)
        return cls(nodes, weights, vectors[:, :count] / sqrt_weights, 2 * np.log(sds[:count]))

    def project(self, function: Function) -> Projection:
        return Projection.from_quadrature(
            self.values, self.weights, evaluate_function(function, self.nodes)
        )


def build_graded_quadrature(cell_count: int) -> tuple[Floats, Floats]:
    """Return nodes and weights: eight Gauss points in each cell, with finer cells at the ends."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    edges = np.sin(np.linspace(0, math.pi / 2, cell_count + 1))[:, None] ** 2
    widths = np.diff(edges, axis=0)
    return (edges[:-1] + widths * (nodes + 1) / 2).ravel(), (widths * weights / 2).ravel()


@lru_cache(maxsize=8)
def expand_integrated_noise(smoothness: float, monomial_count: int) -> KLExpansion:
    """Expand ∫₀ᵗ (t − u)^(γ − 1) dW(u) plus `monomial_count` monomials with normal coefficients.

    With γ = smoothness + ½, ∫₀ᵗ (t − u)^(γ − 1) Pₖ(2u − 1) du = B(γ, k + 1) t^γ Pₖ^(−γ, γ)(2t − 1).
    """
    (t, weights), k, order = (
        build_graded_quadrature(256),
        np.arange(LEGENDRE_BASIS_SIZE),
        smoothness + 0.5,
    )
    amplitudes = np.exp(gammaln(order) + gammaln(k + 1) - gammaln(k + order + 1)) * np.sqrt(
        2 * k + 1
    )
    # By symmetry, since SciPy's recurrence divides by zero at a negative integer first parameter.
    jacobi = (-1) ** k * eval_jacobi(k, order, -order, 1 - 2 * t[:, None])
    features = np.hstack([amplitudes * t[:, None] ** order * jacobi, np.vander(t, monomial_count)])
    return KLExpansion.from_features(t, weights, features, 1e-13, LEGENDRE_BASIS_SIZE // 4)


def extrapolate_squared_exponential(
    length: float, rank: int, log_variance: float, ranks: Floats
) -> Floats:
    """Return the log variances at later `ranks`, given the `log_variance` at `rank`.

    With x = 4 length² k, the log falls from rank k to the next by π² x / 8 while x is small, by
    Szegő's theorem, and by log 2x once it is large. The curve between those limits is an
    approximation, fitted to eigenvalues in 120 digits.
    """
    k = np.arange(rank, rank + 2.0**17)
    x = 4 * length**2 * k
    decrements = np.arcsinh(x) * (1 + (math.pi**2 / 8 - 1) * np.exp(-2.2 * x))
    decrements += np.log1p(-1 / (4 * k**2)) * np.tanh(x)
    return np.asarray(np.interp(ranks, k + 1, log_variance - decrements.cumsum(), right=-np.inf))
