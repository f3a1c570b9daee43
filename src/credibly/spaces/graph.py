"""A weighted graph."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import networkx
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import shortest_path

from credibly._core import Floats, Indices, InputError, format_list, get_index
from credibly.spaces.discrete import DiscreteSpace
from credibly.spaces.domain import PlotProjection

PIVOT_COUNT = 30
MAX_MAJORIZATION_SIZE = 600


class Graph(DiscreteSpace):
    """A graph, from a symmetric matrix of edge weights, dense or sparse, or a networkx graph.

    The Laplacian is degrees minus weights, and each vertex has mass 1. Self-loops are ignored.

    Attributes
    ----------
    nodes
        The name of each vertex. Those of a networkx graph keep its order, unless they are 0…n − 1.
    """

    def __init__(self, adjacency: Any) -> None:

        self.nodes: list[Hashable] = []
        if hasattr(adjacency, "nodes") and len(adjacency):
            nodes = list(adjacency)
            self.nodes = sorted(nodes) if set(nodes) == set(range(len(nodes))) else nodes
            adjacency = networkx.to_scipy_sparse_array(adjacency, self.nodes)
        elif (labels := get_index(adjacency)) is not None:
            self.nodes, adjacency = labels.tolist(), adjacency.to_numpy()
        if len(shape := np.shape(adjacency)) != 2 or not 0 < shape[0] == shape[1]:
            raise InputError(
                f"adjacency must be a square matrix or a networkx graph, but its shape is {shape}."
            )
        weights: Any = sparse.csr_array(adjacency, dtype=np.float64)
        _raise_for_invalid_edges(
            weights, ~(np.isfinite(weights.data) & (weights.data >= 0)), "finite, and 0 or more"
        )
        asymmetric = abs(weights - weights.T) > 1e-9 * (weights + weights.T)
        _raise_for_invalid_edges(
            asymmetric, asymmetric.data, "symmetric. Use (A + A.T) / 2, or an undirected graph"
        )
        self.nodes = self.nodes or list(range(shape[0]))
        upper = sparse.triu(weights, 1)
        super().__init__(sparse.csr_array(upper + upper.T), np.ones(shape[0]))

    def index(self, nodes: Iterable[Hashable]) -> Indices:
        """Convert vertex names to indices.

        Returns
        -------
        ndarray of shape (node_count,)
        """
        indices = {node: index for index, node in enumerate(self.nodes)}
        names = list(nodes)
        if unknown := [node for node in names if node not in indices]:
            raise InputError(
                f"There is no node {unknown[0]!r}. The nodes are {format_list(self.nodes)}."
            )
        return np.array([indices[node] for node in names], np.intp)

    def to_coordinates(self, values: Any, name: str) -> Floats:
        """Return the coordinates of vertices. Strings are interpreted as vertex names."""
        if (points := np.ravel(values)).dtype.kind in "OU":
            is_name = np.array([isinstance(value, str) for value in points], np.bool_)
            values = points.astype(object)
            values[is_name] = self.index(points[is_name].tolist())
        return super().to_coordinates(values, name)

    def get_index_columns(self, points: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return the `vertex` column, which holds names if they are all strings."""
        is_named = all(isinstance(node, str) for node in self.nodes)
        return {"vertex": np.array(self.nodes, object)[points] if is_named else points}

    def get_plot_projection(self, data: Floats) -> PlotProjection:
        positions = self._compute_layout()
        edges = np.column_stack(self._weights.nonzero())
        edges = edges[edges[:, 0] < edges[:, 1]]
        vertices = self.get_quadrature_rule(0).coordinates
        return PlotProjection(
            "network",
            vertices,
            positions,
            positions[self.from_coordinates(data)],
            connectivity=edges,
        )

    def _compute_layout(self) -> Floats:
        """Return positions by pivot multidimensional scaling, with stress majorisation if small."""

        n = len(self.nodes)
        rng = np.random.default_rng(0)
        pivots = (
            np.arange(n)
            if n <= MAX_MAJORIZATION_SIZE
            else rng.choice(n, PIVOT_COUNT, replace=False)
        )
        distances = shortest_path(self._weights, "D", unweighted=True, indices=pivots)
        distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
        centered = distances**2 - np.mean(distances**2, axis=0)
        _, singular_values, axes = np.linalg.svd(
            centered - centered.mean(axis=1)[:, None], full_matrices=False
        )
        positions = np.resize(np.sqrt(singular_values[:2, None]) * axes[:2], (2, n)).T
        positions += (np.ptp(positions) + 1) / 300 * rng.normal(size=(n, 2))
        stress_weights = (distances > 0) / np.maximum(distances, 1) ** 2
        for _ in range(100 * (1 < n <= MAX_MAJORIZATION_SIZE)):
            offsets = positions[:, None] - positions
            targets = positions + (distances / (np.hypot(*offsets.T) + 1e-9))[..., None] * offsets
            positions = (
                np.einsum("ij,ijk->ik", stress_weights, targets)
                / stress_weights.sum(axis=1)[:, None]
            )
        return np.asarray(positions)


def _raise_for_invalid_edges(matrix: Any, invalid: Any, rule: str) -> None:
    if invalid.any():
        row, column = (int(axis[invalid.argmax()]) for axis in matrix.tocoo().coords)
        raise InputError(f"The edge from {row} to {column} is invalid: weights must be {rule}.")
