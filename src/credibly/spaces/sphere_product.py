"""Products of spheres, which have angular coordinates and conformal maps."""

from abc import abstractmethod

import numpy as np

from credibly._core import Floats
from credibly.spaces.space import Space


class SphereProduct(Space):
    """An *embedded* point is one unit vector for each factor: the last two axes of an array."""

    is_refinable = True

    @abstractmethod
    def embed(self, coordinates: Floats) -> Floats: ...

    @abstractmethod
    def from_embedded(self, vectors: Floats) -> Floats: ...

    @abstractmethod
    def to_angles(self, coordinates: Floats) -> Floats:
        """Return the angles in which the eigenfunctions are trigonometric polynomials."""

    @abstractmethod
    def from_angles(self, angles: Floats) -> Floats: ...

    @abstractmethod
    def get_polynomial_degrees(self, basis_size: int) -> list[int]:
        """Return the degree in each angle of the basis of `get_eigenpairs(basis_size)`."""

    @abstractmethod
    def approximate_eigenvalues(self, counts: Floats) -> Floats:
        """Return the eigenvalues with `counts` below them, smoothed over adjacent eigenspaces."""

    def sample_uniform(self, count: int, rng: np.random.Generator) -> Floats:
        shape = self.embed(self.get_quadrature_rule(1).coordinates).shape[1:]
        vectors = rng.standard_normal((count, *shape))
        return self.from_embedded(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
