"""Finite spaces: vertices with masses, joined by weighted edges."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components, depth_first_order

from credibly._core import (
    Floats,
    Indices,
    InputError,
    limit_blas_threads,
    raise_for_invalid_rows,
    to_vector,
)
from credibly.spaces.domain import QuadratureRule
from credibly.spaces.space import Eigenpairs, Space, count_through_eigenspace
lazy from credibly.spaces.lanczos import compute_next_eigenpairs

MAX_COMPONENT_COUNT = 2000  # Each adds one basis function to every fit.
MAX_STORED_VALUES = 4 * 10**7  # Eigenvector entries that a fit may request.
MIN_EIGENPAIR_BATCH = 128


@dataclass(frozen=True, eq=False)
class TabulatedBasis:
    table: Floats  # One row for each vertex.

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        return self.table[coordinates[:, 0].astype(np.intp)]


class ConnectedComponent:
    """A connected component and its eigenpairs so far, scaled by the square roots of the masses."""

    def __init__(self, vertices: Indices, matrix: Any, masses: Floats) -> None:
        self.vertices = vertices
        self._matrix = matrix
        self.volume = float(masses.sum())
        self.values, self.vectors = np.zeros(1), np.sqrt(masses / self.volume)[None]

    @property
    def known_up_to(self) -> float:
        """The value up to which all eigenvalues are known."""
        return np.inf if len(self.values) == len(self.vertices) else float(self.values[-1])

    def extend(self, count: int) -> None:

        values, vectors = compute_next_eigenpairs(self._matrix, self.vectors, count)
        # The signs are arbitrary. Fix them, so that coefficients mean the same after rounding.
        vectors *= np.copysign(1, vectors @ np.cos(np.arange(len(self.vertices))))[:, None]
        values = np.append(self.values, np.maximum(values, 1e-300))
        order = np.argsort(values, kind="stable")
        self.values, self.vectors = values[order], np.vstack([self.vectors, vectors])[order]


class DiscreteSpace(Space):
    """A finite space whose points are vertex indices. Eigenpairs are cached for later fits."""

    def __init__(self, weights: Any, masses: Floats) -> None:
        """The Laplacian is (Σⱼ weightsᵢⱼ (fⱼ − fᵢ)) / massesᵢ, for sparse symmetric `weights`."""

        self._weights = weights
        self._masses = masses
        self.size = len(masses)
        self.max_basis_size = min(max(MAX_STORED_VALUES // len(masses), 64), Space.max_basis_size)
        self.prior_basis_size = (
            len(masses) if len(masses) <= Space.max_basis_size else min(self.max_basis_size, 256)
        )
        count, self._component_indices = connected_components(weights != 0, directed=False)
        if count > MAX_COMPONENT_COUNT:
            raise InputError(
                f"There are {count:,} connected components, and the limit is "
                f"{MAX_COMPONENT_COUNT:,}. They are independent, so fit the large ones separately "
                "and omit isolated vertices."
            )
        scaling = sparse.diags_array(masses**-0.5)
        matrix = (scaling @ (sparse.diags_array(weights.sum(axis=1)) - weights) @ scaling).tocsr()
        order = np.argsort(self._component_indices, kind="stable")
        vertex_sets = np.split(order, np.bincount(self._component_indices).cumsum()[:-1])
        self._components = [
            ConnectedComponent(vertices, matrix[vertices][:, vertices], masses[vertices])
            for vertices in vertex_sets
        ]
        self._eigenpair_cache: dict[int, Eigenpairs] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size:,} vertices)"

    def __str__(self) -> str:
        suffix = f" in {len(self._components):,} components" if len(self._components) > 1 else ""
        return f"a {type(self).__name__.lower()} of {self.size:,} vertices{suffix}"

    dimension = 2

    @property
    def volume(self) -> float:
        return float(self._masses.sum())

    @cached_property
    def spectral_gap(self) -> float:
        """The spectral gap of the largest component."""
        self.get_eigenpairs(2)
        values = max(self._components, key=lambda component: len(component.vertices)).values
        return float(values[1]) if len(values) > 1 else 1.0

    def to_coordinates(self, values: Any, name: str) -> Floats:
        if np.asarray(values).dtype == np.bool_:
            raise TypeError(f"{name} must hold vertex indices. For a mask, use np.flatnonzero.")
        indices = to_vector(values, name)
        invalid = (indices < 0) | (indices >= self.size) | (indices % 1 > 0)
        rule = f"hold vertex indices, integers from 0 to {self.size - 1:,}"
        raise_for_invalid_rows(invalid, indices, name, rule, "They count from 0.")
        return indices[:, None]

    def from_coordinates(self, coordinates: Floats) -> NDArray[Any]:
        return coordinates[:, 0].astype(np.intp)

    def get_index_columns(self, points: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {"vertex": points}

    def get_quadrature_rule(self, node_count: int) -> QuadratureRule:
        return QuadratureRule(np.arange(self.size, dtype=np.float64)[:, None], self._masses.copy())

    def quadrature(self, count: int = 256) -> tuple[NDArray[Any], Floats]:
        """Return every vertex index and its mass, each of shape (vertex_count,)."""
        return np.arange(len(self._masses)), self._masses.copy()

    def get_sort_key(self, coordinates: Floats) -> Floats:
        return np.asarray(self._traversal_order[self.from_coordinates(coordinates)])

    @limit_blas_threads()
    def get_eigenpairs(self, basis_size: int) -> Eigenpairs:
        """Return at least `basis_size` eigenpairs, plus the constant of each further component."""
        if basis_size not in self._eigenpair_cache:
            self._eigenpair_cache[basis_size] = self._assemble_eigenpairs(
                int(min(basis_size + len(self._components) - 1, self.size))
            )
        return self._eigenpair_cache[basis_size]

    @cached_property
    def _traversal_order(self) -> Floats:
        """The rank of each vertex in a depth-first traversal of each component, in [0, 1)."""

        adjacency = self._weights != 0
        traversals = [
            depth_first_order(adjacency, component.vertices[0], True, False)
            for component in self._components
        ]
        return np.argsort(np.concatenate(traversals)) / self.size

    def _assemble_eigenpairs(self, count: int) -> Eigenpairs:
        while True:
            values = np.concatenate([component.values for component in self._components])
            least_complete = min(self._components, key=lambda component: component.known_up_to)
            missing_count = count - np.count_nonzero(values <= least_complete.known_up_to)
            if missing_count <= 0 and least_complete.known_up_to:
                break
            # Request a few more, so that the last eigenspace is likely to be complete.
            least_complete.extend(
                max(
                    int(missing_count * len(least_complete.vertices) / self.size),
                    MIN_EIGENPAIR_BATCH,
                )
                + 8
            )
        order = np.argsort(values, kind="stable")
        order = order[
            : min(count_through_eigenspace(values[order], count), count + Space.max_basis_size)
        ]
        sizes = [len(component.values) for component in self._components]
        component_indices = np.repeat(np.arange(len(sizes)), sizes)[order]
        table = np.zeros((len(self._masses), len(order)))
        for index, component in enumerate(self._components):
            columns = np.flatnonzero(component_indices == index)
            table[np.ix_(component.vertices, columns)] = component.vectors[: len(columns)].T
        table /= np.sqrt(self._masses)[:, None]
        volumes = np.array([component.volume for component in self._components])
        return Eigenpairs(
            values[order],
            TabulatedBasis(table),
            component_indices if len(sizes) > 1 else None,
            volumes,
        )
