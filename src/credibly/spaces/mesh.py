"""A triangle mesh."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import sparse

from credibly._core import Floats, InputError, Mask
from credibly.spaces.discrete import DiscreteSpace
from credibly.spaces.domain import PlotProjection
from credibly.spaces.space import compute_z_order

MIN_RELATIVE_AREA = 1e-10  # A face's area over its longest side squared.


class Mesh(DiscreteSpace):
    """A triangle mesh: `vertices` are rows of 2 or 3 coordinates, and `faces` rows of 3 indices.

    The Laplacian has the cotangent weights (Pinkall and Polthier, 1993), and a vertex's mass is a
    third of the area of its faces. A vertex on no face is isolated, and has the mean mass.
    """

    def __init__(self, vertices: ArrayLike, faces: ArrayLike) -> None:

        positions, corners = np.array(vertices, np.float64), np.array(faces, np.float64)
        if (
            positions.ndim != 2
            or positions.shape[1] not in (2, 3)
            or not np.isfinite(positions).all()
        ):
            raise InputError(
                f"vertices must be rows of 2 or 3 finite numbers; its shape is {positions.shape}."
            )
        if corners.ndim != 2 or corners.shape[1] != 3 or not len(corners):
            raise InputError(
                f"faces must be rows of 3 indices, not {corners.shape}. Split any polygons."
            )
        n = len(positions)
        rule = f"must hold vertex indices from 0 to {n - 1:,}. They count from 0"
        _raise_for_invalid_faces(corners, np.isin(corners, np.arange(n)).sum(axis=1) < 3, rule)
        self.vertices = np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))
        self.faces = corners.astype(np.intp)

        ends, other_ends = np.roll(self.faces, 1, axis=1), np.roll(self.faces, -1, axis=1)
        # Each is opposite its corner.
        sides = self.vertices[ends] - self.vertices[other_ends]
        areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
        is_degenerate = areas <= MIN_RELATIVE_AREA * np.sum(sides**2, axis=2).max(axis=1)
        _raise_for_invalid_faces(
            corners,
            is_degenerate,
            "is degenerate: it has no area. Remove it, or merge its vertices",
        )
        products = np.sum(np.roll(sides, 1, axis=1) * np.roll(sides, -1, axis=1), axis=2)
        half_cotangents = -products / (4 * areas[:, None])  # Half the cotangent at each corner.
        weights = sparse.csr_array(
            (half_cotangents.ravel(), (ends.ravel(), other_ends.ravel())), (n, n)
        )
        masses = np.bincount(self.faces.ravel(), np.repeat(areas / 3, 3), n)
        super().__init__(weights + weights.T, np.where(masses > 0, masses, masses.sum() / n))

    @cached_property
    def _traversal_order(self) -> Floats:
        """The rank of each vertex along a Z-order curve through each component, in [0, 1)."""
        fractions = (self.vertices - self.vertices.min(axis=0)) / np.ptp(
            self.vertices, axis=0
        ).max()
        return (
            np.argsort(np.argsort(compute_z_order(fractions) + 2 * self._component_indices))
            / self.size
        )

    def get_plot_projection(self, data: Floats) -> PlotProjection:
        """Project along the axis on which the mesh is thinnest."""
        depth = 2 - int(np.ptp(self.vertices, axis=0)[::-1].round(6).argmin())
        positions = np.delete(self.vertices, depth, axis=1)
        faces = self.faces[np.argsort(self.vertices[self.faces, depth].sum(axis=1))]
        first, second = (name for axis, name in enumerate("xyz") if axis != depth)
        vertices = self.get_quadrature_rule(0).coordinates
        return PlotProjection("surface", vertices, positions, positions[:0], (first, second), faces)


def _raise_for_invalid_faces(faces: Floats, invalid: Mask, reason: str) -> None:
    if invalid.any():
        corners = ", ".join(f"{corner:.10g}" for corner in faces[invalid.argmax()])
        raise InputError(f"Face {invalid.argmax()}, ({corners}), {reason}.")
