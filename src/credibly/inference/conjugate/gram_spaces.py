"""Gram matrices of data on a space, where the noise is independent; and the choice of builder."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from credibly._core import Floats
from credibly.inference.conjugate.gram import (
    AggregatedData,
    CubicGramBuilder,
    GramBuilder,
    PointwiseGramBuilder,
)
from credibly.spaces import Domain
from credibly.spaces.bases.basis import Basis, evaluate_expansion, iterate_batches
from credibly.spaces.sphere_product import SphereProduct


class StreamingGramBuilder(GramBuilder):
    """A builder that works in batches, and never stores the basis at all points."""

    def __init__(self, data: AggregatedData, basis_size: int) -> None:
        super().__init__(data)
        self.nodes = data.coordinates
        self._basis_size = basis_size
        self._sqrt_weights = np.broadcast_to(data.sqrt_weights, len(data.y))

    def _compute_sums(self, basis: Basis) -> Floats:
        total: Floats = np.zeros(())
        for batch in iterate_batches(len(self.nodes), self._basis_size):
            a = np.vstack([basis.evaluate(self.nodes[batch]).T, self.data.y[batch]])
            a *= self._sqrt_weights[batch]
            total = total + a @ a.T
        return total[None]

    def predict(self, basis: Basis, coefficients: Floats) -> Floats:
        return evaluate_expansion(basis, self.nodes, coefficients)


class MomentGramBuilder(GramBuilder):
    """Exact, for trigonometric polynomials of given `degrees` in a space's angles.

    The product of two has twice the degrees, so the data enter only through their moments up to
    there. Those become signed masses on a grid of angles, where the sums are taken.
    """

    def __init__(self, data: AggregatedData, space: SphereProduct, degrees: Sequence[int]) -> None:
        super().__init__(data)
        self._degrees = degrees
        self._angles = space.to_angles(data.coordinates).T.copy()
        axes = [(np.arange(4 * k + 2) + 0.5) * math.pi / (2 * k + 1) for k in degrees]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        nodes = space.from_angles(grid)
        # On the sphere, two pairs of angles give each point.
        _, first, self._node_indices = np.unique(nodes.round(9) + 0.0, True, True, axis=0)
        self.nodes = nodes[first]
        # Each turns a polynomial's values along one axis into its coefficients.
        self._analyses = [
            _evaluate_harmonics(axis, 2 * k) * np.r_[1, np.full(4 * k, 2)][:, None] / len(axis)
            for axis, k in zip(axes, degrees, strict=True)
        ]

    def _compute_sums(self, basis: Basis) -> Floats:
        weights = np.broadcast_to(self.data.sqrt_weights**2, len(self.data.y))
        masses, response_masses = (
            self._compute_masses(weights, 2),
            self._compute_masses(weights * self.data.y, 1),
        )
        values = self.evaluate_basis(basis)
        gram = np.full((values.shape[1] + 1,) * 2, weights @ self.data.y**2)
        # Treat each sign separately, since a matrix times its own transpose costs half.
        positive, negative = (values[m > 0] * np.sqrt(m[m > 0, None]) for m in (masses, -masses))
        gram[:-1, :-1] = positive.T @ positive - negative.T @ negative
        gram[-1, :-1] = gram[:-1, -1] = response_masses @ values
        return gram[None]

    def predict(self, basis: Basis, coefficients: Floats) -> Floats:
        values = (self.evaluate_basis(basis) @ coefficients)[self._node_indices]
        for analysis, k in zip(self._analyses, self._degrees, strict=True):
            values = (analysis[: 2 * k + 1] @ values.reshape(analysis.shape[1], -1)).T
        table = values.reshape(-1, 2 * self._degrees[-1] + 1)
        return np.concatenate(
            [np.einsum("ij,ij->j", table @ b, a) for _, a, b in self._iterate_factors(1)]
        )

    def _compute_masses(self, weights: Floats, multiple: int) -> Floats:
        moments = np.asarray(
            sum(a * weights[batch] @ b.T for batch, a, b in self._iterate_factors(multiple))
        )
        for analysis, k in zip(self._analyses, self._degrees, strict=True):
            count = 2 * multiple * k + 1
            moments = moments.reshape(count, -1).T @ analysis[:count]
        return np.bincount(self._node_indices, moments.ravel()).astype(np.float64)

    def _iterate_factors(self, multiple: int) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield, by batch, the products of harmonics in all angles but the last, and the last's."""
        width = math.prod(2 * multiple * k + 1 for k in self._degrees[:-1])
        for batch in iterate_batches(len(self.data.y), max(width, 64), 2**17):
            pairs = zip(self._angles[:, batch], self._degrees, strict=True)
            *others, last = (_evaluate_harmonics(angles, multiple * k) for angles, k in pairs)
            product = others[0] if others else last[:1]
            for harmonics in others[1:]:
                product = (product[:, None] * harmonics).reshape(-1, harmonics.shape[1])
            yield batch, product, last


def _evaluate_harmonics(angles: Floats, degree: int) -> Floats:
    """Return the rows 1, cos θ, sin θ, cos 2θ, sin 2θ, …, by Chebyshev's recurrence."""
    harmonics = np.empty((degree + 2, 2, len(angles)))
    harmonics[0, 0], harmonics[0, 1], harmonics[1, 0], harmonics[1, 1] = (
        1,
        0,
        np.cos(angles),
        np.sin(angles),
    )
    twice = 2 * harmonics[1, 0]
    for k in range(2, degree + 1):
        np.multiply(twice, harmonics[k - 1], out=harmonics[k])
        harmonics[k] -= harmonics[k - 2]
    harmonics[0, 1] = 1
    return harmonics.reshape(-1, len(angles))[1 : 2 * degree + 2]


def select_gram_builder(
    data: AggregatedData, domain: Domain, basis_size: int, cell_count: int
) -> GramBuilder:
    """Return the builder that needs the fewest evaluations of the basis.

    On an ordered domain, the basis must be close to a cubic on each of `cell_count` cells.
    """
    if domain.is_ordered:
        is_small = len(data.y) <= max(4 * cell_count, 4096)
        return PointwiseGramBuilder(data) if is_small else CubicGramBuilder(data, cell_count)
    if isinstance(domain, SphereProduct):
        degrees = domain.get_polynomial_degrees(basis_size)
        if math.prod(4 * k + 2 for k in degrees) < min(len(data.y), 64 * basis_size):
            return MomentGramBuilder(data, domain, degrees)
    return StreamingGramBuilder(data, basis_size)
