"""Regression data, reduced to Gram matrices in any basis.

Row i is aᵢ = √weightᵢ · (the basis at point i, yᵢ). If the noise of successive rows has
correlation ρ, then (1 − ρ²) times the whitened Σ aᵢaᵢᵀ is

    (1 − ρ)² Σ aᵢaᵢᵀ + ρ Σ (aᵢ₊₁ − aᵢ)(aᵢ₊₁ − aᵢ)ᵀ + ρ (1 − ρ) (a₁a₁ᵀ + aₙaₙᵀ),

so those three sums serve for every ρ.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1

from credibly._core import Floats
from credibly.spaces.bases.basis import Basis
lazy from credibly.inference.conjugate.gram_kernels import (
    accumulate_cell_moments,
    evaluate_cell_cubics,
)


class AggregatedData(NamedTuple):
    """Observations at distinct points: the means of replicates, and their sum of squares."""

    coordinates: Floats
    y: Floats
    sqrt_weights: Floats  # The square roots of the weights: one for each, or one for all.
    observation_count: int  # Including replicates.
    within_ss: float = 0.0
    sort_keys: Floats = np.zeros(0)  # Of the domain.


class GramBuilder(ABC):
    nodes: Floats  # Where a basis must be evaluated.
    masses: Floats  # The weight of the data near each node.

    def __init__(self, data: AggregatedData) -> None:
        self.data = data
        self._cache: dict[Basis, Floats] = {}
        self._latest: tuple[Basis, Floats] | None = None

    def evaluate_basis(self, basis: Basis) -> Floats:
        """Return the basis at the nodes. It can be large, so only the latest is cached."""
        if self._latest is None or self._latest[0] != basis:
            self._latest = basis, basis.evaluate(self.nodes)
        return self._latest[1]

    def get_gram(self, basis: Basis, correlation: float) -> Floats:
        """Return the whitened Σ aᵢaᵢᵀ. Its last row and column belong to y."""
        if basis not in self._cache:
            self._cache[basis] = self._compute_sums(basis)
        rho = correlation
        mixing_weights = np.array([(1 - rho) ** 2, rho, rho * (1 - rho)]) / (1 - rho**2)
        gram: Floats = np.tensordot(
            mixing_weights[: len(self._cache[basis])], self._cache[basis], 1
        )
        gram[-1, -1] += self.data.within_ss
        return gram

    def compute_log_determinant(self, correlation: float) -> float:
        """Return the log determinant of the noise's correlation matrix."""
        return (len(self.data.y) - 1) * math.log1p(-(correlation**2))

    @abstractmethod
    def _compute_sums(self, basis: Basis) -> Floats:
        """Return the three sums, or only the first if the noise is never correlated."""

    @abstractmethod
    def predict(self, basis: Basis, coefficients: Floats) -> Floats:
        """Return the value of a function at each row of the data."""


def _compute_gram(rows: Floats) -> Floats:
    return rows.T @ rows


class PointwiseGramBuilder(GramBuilder):
    """The exact builder, whose nodes are the data points."""

    def __init__(self, data: AggregatedData) -> None:
        super().__init__(data)
        self.nodes = data.coordinates
        self.masses = np.broadcast_to(data.sqrt_weights**2, len(data.y))

    def _compute_sums(self, basis: Basis) -> Floats:
        a = (
            np.column_stack([self.evaluate_basis(basis), self.data.y])
            * self.data.sqrt_weights[:, None]
        )
        return np.array(
            [_compute_gram(a), _compute_gram(a[1:] - a[:-1]), _compute_gram(a[[0, -1]])]
        )

    def predict(self, basis: Basis, coefficients: Floats) -> Floats:
        return self.evaluate_basis(basis) @ coefficients


class CubicGramBuilder(GramBuilder):
    """For many sorted points on [0, 1]: an approximation of the basis by a cubic on each cell."""

    def __init__(self, data: AggregatedData, cell_count: int) -> None:

        super().__init__(data)
        starts = np.append(
            np.searchsorted(data.coordinates, np.arange(cell_count) / cell_count), len(data.y)
        )
        used = np.flatnonzero(np.diff(starts))
        self._starts = np.append(starts[used], len(data.y))
        self._centers = (used + 0.5) / cell_count
        self._half_width = 0.5 / cell_count
        offsets = chebpts1(4)
        self._to_powers = np.linalg.inv(np.vander(offsets, increasing=True)).astype(np.float64)
        self._blocks, self._ends = np.zeros((2, len(used), 5, 5)), np.zeros((2, len(used), 5))
        accumulate_cell_moments(
            *data[:3], self._starts, self._centers, self._half_width, self._blocks, self._ends
        )
        self.nodes = (self._centers[:, None] + self._half_width * offsets).ravel()
        self.masses = np.repeat(self._blocks[0, :, 0, 0] / 4, 4)

    def _compute_sums(self, basis: Basis) -> Floats:
        values = self.evaluate_basis(basis)
        # In each cell, a row is (1, u, u², u³, y) times this matrix.
        cell_count, size = len(self._centers), values.shape[1] + 1
        local = np.zeros((cell_count, 5, size))
        local[:, :4, :-1], local[:, 4, -1] = (
            self._to_powers @ values.reshape(cell_count, 4, -1),
            1.0,
        )
        gram, difference_gram = local.reshape(-1, size).T @ (self._blocks @ local).reshape(
            2, -1, size
        )
        first, last = (self._ends[:, :, None] @ local)[:, :, 0]
        ends = np.array([first[0], last[-1]])
        return np.array(
            [gram, difference_gram + _compute_gram(first[1:] - last[:-1]), _compute_gram(ends)]
        )

    def predict(self, basis: Basis, coefficients: Floats) -> Floats:

        values = self.evaluate_basis(basis) @ coefficients
        powers, out = values.reshape(-1, 4) @ self._to_powers.T, np.empty(len(self.data.y))
        evaluate_cell_cubics(
            self.data.coordinates, self._starts, self._centers, self._half_width, powers, out
        )
        return out
