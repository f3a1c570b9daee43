"""A space whose resolution is refined locally by Möbius maps.

Each map gives a complete copy of the space with a fraction of the volume. A function is the sum of
one function on each copy, and the first copy is not mapped.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly._core import Floats, Indices
from credibly.spaces.bases.basis import Basis
from credibly.spaces.directional_mixture import DirectionalComponent
from credibly.spaces.domain import Domain, QuadratureRule
from credibly.spaces.space import Eigenpairs, Space, count_through_eigenspace
from credibly.spaces.sphere_product import SphereProduct
from credibly.spaces.transforms.mobius import MobiusMap

MIN_NODE_COUNT = 200  # Of each copy's quadrature rule.


class LocallyRefinedSpace(Space):
    """The points of `base`, with one more copy of its spectrum for each of `regions`."""

    transform_name = "mobius"
    is_locally_refined = True

    def __init__(self, base: SphereProduct, regions: Sequence[DirectionalComponent]) -> None:
        self.base = base
        self.maps = [MobiusMap(region) for region in regions]
        weights = np.array([region.weight for region in regions])
        # The detail that data can resolve grows more slowly than their number.
        sqrt_weights = np.sqrt([max(1 - weights.sum(), 0.01), *weights])
        self.volume_fractions: Floats = sqrt_weights / sqrt_weights.sum()
        self._eigenpair_cache: dict[int, Eigenpairs] = {}

    def __str__(self) -> str:
        return str(self.base)

    def describe_transform(self, user_domain: Domain) -> str:
        centers = self.base.from_embedded(np.array([m.region.center for m in self.maps]))
        locations = re.sub(r"(\.\d\d)\d+\b", r"\1", ", ".join(user_domain.format_points(centers)))
        return f"The prior's resolution is refined near {locations}."

    @property
    def dimension(self) -> int:
        return self.base.dimension

    @property
    def volume(self) -> float:
        return self.base.volume

    @property
    def spectral_gap(self) -> float:
        return self.base.spectral_gap

    def to_coordinates(self, values: Any, name: str) -> Floats:
        return self.base.to_coordinates(values, name)

    def from_coordinates(self, coordinates: Floats) -> NDArray[Any]:
        return self.base.from_coordinates(coordinates)

    def get_index_columns(self, points: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return self.base.get_index_columns(points)

    def get_sort_key(self, coordinates: Floats) -> Floats:
        return self.base.get_sort_key(coordinates)

    def get_eigenpairs(self, basis_size: int) -> Eigenpairs:
        """Return those of all copies, with one constant. They are not orthogonal on `base`."""
        if basis_size not in self._eigenpair_cache:
            base_values = self.base.get_eigenpairs(basis_size).values
            by_copy = np.outer(self.volume_fractions ** (-2 / self.dimension), base_values[1:])
            values = np.append(0, np.sort(by_copy, axis=None))
            is_included = by_copy <= values[count_through_eigenspace(values, basis_size) - 1]
            order = np.argsort(np.append(0, by_copy[is_included]), kind="stable")
            counts = np.count_nonzero(is_included, axis=1).tolist()
            bases = tuple(self.base.get_eigenpairs(count + 1).basis for count in counts)
            basis = MultiresolutionBasis(self, bases, order)
            self._eigenpair_cache[basis_size] = Eigenpairs(values[: len(order)], basis)
        return self._eigenpair_cache[basis_size]

    def get_quadrature_rule(self, node_count: int) -> QuadratureRule:
        """Combine the rules of all copies, weighted by the square of their local resolution."""
        rules = []
        for copy, fraction in enumerate(self.volume_fractions):
            count = int(node_count * fraction) + MIN_NODE_COUNT
            nodes, weights = self.base.get_quadrature_rule(count)
            if copy:
                nodes = self.base.from_embedded(self.maps[copy - 1].inverse(self.base.embed(nodes)))
            jacobians = self._compute_copy_jacobians(nodes)
            weights = fraction * weights * jacobians[copy] / np.sum(jacobians**2, axis=0)
            rules.append((nodes, weights))
        return QuadratureRule(*map(np.concatenate, zip(*rules, strict=True)))

    def compute_jacobian(self, coordinates: Floats) -> Floats:
        return np.asarray(self._compute_copy_jacobians(coordinates).sum(axis=0))

    def sample_uniform(self, count: int, rng: np.random.Generator) -> Floats:
        vectors = self.base.embed(self.base.sample_uniform(count, rng))
        copies = rng.choice(len(self.volume_fractions), count, p=self.volume_fractions)
        for copy, mobius_map in enumerate(self.maps, start=1):
            vectors[copies == copy] = mobius_map.inverse(vectors[copies == copy])
        return self.base.from_embedded(vectors)

    def _compute_copy_jacobians(self, coordinates: Floats) -> Floats:
        vectors = self.base.embed(coordinates)
        log_jacobians = [np.zeros(len(vectors)), *(m.log_jacobian(vectors) for m in self.maps)]
        return np.asarray(self.volume_fractions[:, None] * np.exp(log_jacobians))


@dataclass(frozen=True, eq=False)
class MultiresolutionBasis:
    """The union of one basis on each copy of a space, sorted by eigenvalue."""

    space: LocallyRefinedSpace
    bases: tuple[Basis, ...]
    sort_order: Indices

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        base = self.space.base
        vectors = base.embed(coordinates)
        copies = [coordinates, *(base.from_embedded(m.forward(vectors)) for m in self.space.maps)]
        rows = np.argsort(self.sort_order)
        values = np.empty((len(rows), len(coordinates)))
        values[0] = base.volume**-0.5
        start = 1
        for basis, copy, fraction in zip(
            self.bases, copies, self.space.volume_fractions, strict=True
        ):
            block = basis.evaluate(copy).T[1:]
            block /= np.sqrt(fraction)
            values[rows[start : start + len(block)]] = block
            start += len(block)
        return values.T
