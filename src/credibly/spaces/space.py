"""Compact spaces without boundary, on which priors are defined by the Laplacian's spectrum."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly._core import Floats, Indices, InputError, check_count
from credibly.spaces.bases.basis import Basis
from credibly.spaces.domain import Domain

MAX_EIGENFUNCTION_VALUES = 2 * 10**8  # In one call.


class Eigenpairs(NamedTuple):
    """Complete eigenspaces of minus the Laplacian, from the lowest eigenvalue up."""

    values: Floats
    basis: Basis  # Orthonormal.
    components: Indices | None = None  # The connected component of each, if there are several.
    volumes: Floats | None = None  # Of the connected components.


class Space(Domain):
    """A compact space without boundary.

    A quadrature rule of m nodes must integrate products of the first m / 4 eigenfunctions, and the
    sort key must lie in [0, 1).
    """

    prior_basis_size: int = 4096  # For draws from a prior.

    @abstractmethod
    def get_eigenpairs(self, basis_size: int) -> Eigenpairs:
        """Return at least `basis_size` eigenpairs, or all. Equal calls return equal bases."""

    @property
    def spectral_gap(self) -> float:
        """The least positive eigenvalue."""
        values = self.get_eigenpairs(2).values
        return float(values[values > 0][0])

    def eigenvalues(self, count: int) -> Floats:
        """Compute the first `count` eigenvalues of minus the Laplacian, with multiplicity.

        Returns
        -------
        ndarray of shape (count,)
        """
        return self._require_eigenpairs(count).values[:count].copy()

    def eigenfunctions(self, at: Any, count: int) -> Floats:
        """Evaluate the first `count` orthonormal eigenfunctions at the points `at`.

        Returns
        -------
        ndarray of shape (point_count, count)
        """
        coordinates = self.to_complete_coordinates(at, "at")
        if len(coordinates) * check_count(count, "count") > MAX_EIGENFUNCTION_VALUES:
            raise InputError(
                f"at and count give {len(coordinates) * count:,} values, and the limit is "
                f"{MAX_EIGENFUNCTION_VALUES:,}. Ask for fewer points at a time."
            )
        return self._require_eigenpairs(count).basis.evaluate(coordinates)[:, :count]

    def quadrature(self, count: int = 256) -> tuple[NDArray[Any], Floats]:
        """Build a quadrature rule that is exact for products of the first `count` eigenfunctions.

        Returns
        -------
        points : ndarray with one point in each row
        weights : ndarray of shape (point_count,)
        """
        basis_size = len(self._require_eigenpairs(int(min(count, self.size))).values)
        coordinates, weights = self.get_quadrature_rule(4 * basis_size)
        return self.from_coordinates(coordinates), weights

    def _require_eigenpairs(self, count: int) -> Eigenpairs:
        if check_count(count, "count") > self.size:
            raise InputError(
                f"{self} has {self.size:,} eigenfunctions, not {count:,}. Ask for fewer."
            )
        return self.get_eigenpairs(count)


def count_through_eigenspace(values: Floats, count: int) -> int:
    """Round `count` up, so that it does not split a repeated value of the sorted `values`."""
    return int(values.searchsorted(values[min(count, len(values)) - 1] * (1 + 1e-7), "right"))


def compute_z_order(points: Floats) -> Floats:
    """Return the position on the Z-order curve (Morton, 1966) of each row in the unit cube."""
    dimension = min(points.shape[1], 6)
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    dilated_bytes = bits @ (2.0 ** (dimension * np.arange(8)))
    keys = np.zeros(len(points))
    for axis in range(dimension):
        digits = np.minimum(points[:, axis] * 2**24, 2**24 - 1).astype(np.intp)
        for byte in range(3):
            table = dilated_bytes * 2.0 ** (dimension * (8 * byte - 24) + axis)
            keys += table[digits >> 8 * byte & 255]
    return np.minimum(keys, 1 - 1e-15)
