"""Piecewise Chebyshev interpolation, to evaluate or sum a smooth function at millions of points.

A smooth function is nearly a polynomial on a small cell. In a cell with many points, its values at
the Chebyshev nodes determine both its value at each point and its sum over the points.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly, chebpts2, chebvander

from credibly._core import Floats, Indices, Mask
lazy from credibly._numerics.chebyshev_kernels import NODE_COUNT, add_moments, evaluate_polynomials

# Maps points of shape (dimension, point_count) to values of shape (output_count, point_count).
VectorFunction = Callable[[Floats], Floats]

CHUNK_SIZE = 4096  # Points per direct call: work arrays stay in the cache.
MAX_SUBDIVISIONS = 8


def assign_cells(points: Floats) -> Indices:
    """Return the index of the unit cell of each of n points (columns), below 4n + 4096."""
    limit = 4 * points.shape[1] + 4096

    def compress(cell_indices: Floats) -> Floats:
        cell_indices -= cell_indices.min()
        if cell_indices.max() < limit:
            return cell_indices
        return np.unique(cell_indices, return_inverse=True)[1].astype(np.float64)

    cell_indices = compress(np.floor(points[0]))
    for axis in points[1:]:
        cell_indices = compress(cell_indices + (cell_indices.max() + 1) * compress(np.floor(axis)))
    return cell_indices.astype(np.intp)


@dataclass(frozen=True)
class PiecewiseChebyshev:
    """The densely populated cells of a regular grid in one or two dimensions."""

    width: float
    points: Floats  # Shape (dimension, point_count), in cell widths.
    corners: Floats  # Shape (dimension, cell_count), in cell widths.
    cell_indices: Indices  # −1 for a point in a sparsely populated cell.

    @classmethod
    def from_points(cls, points: Floats, width: float) -> PiecewiseChebyshev:
        """Group `points` into cells. `width` is a power of two, so that dividing by it is exact."""

        points = points / width
        cell_indices = assign_cells(points)
        is_dense = np.bincount(cell_indices) > 2 * NODE_COUNT ** len(points) + 8
        representatives = np.zeros(len(is_dense), np.intp)
        representatives[cell_indices] = np.arange(len(cell_indices))
        dense_indices = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
        return cls(
            width,
            points,
            np.floor(points[:, representatives[is_dense]]),
            dense_indices[cell_indices],
        )

    def get_nodes(self) -> Floats:
        """Return the nodes of every cell as points, with the first axis varying fastest."""
        dimension = len(self.points)
        offsets = np.reshape(np.meshgrid(*[_get_rule().points] * dimension), (dimension, 1, -1))
        return self.width * (self.corners[:, :, None] + offsets).reshape(dimension, -1)

    def compress_to_nodes(self, counts: Floats) -> tuple[Floats, Floats]:
        """Return nodes and weights that give the same sums as one-dimensional weighted points."""

        moments = np.zeros((self.corners.shape[1], NODE_COUNT))
        add_moments(self.points[0], self.cell_indices, counts, moments)
        uninterpolated = np.flatnonzero(self.cell_indices < 0)
        return (
            np.concatenate([self.get_nodes()[0], self.width * self.points[0, uninterpolated]]),
            np.concatenate(
                [
                    (moments @ _get_rule().to_powers @ _get_rule().to_series).ravel(),
                    counts[uninterpolated],
                ]
            ),
        )

    def interpolate(
        self,
        function: VectorFunction,
        tolerance: VectorFunction,
        subdivisions: int = MAX_SUBDIVISIONS,
    ) -> Floats:
        """Return the values of `function` at every point, to within `tolerance(values)`.

        A cell whose series has not converged is bisected up to `subdivisions` times, and then
        evaluated point by point.
        """

        if not self.corners.size:
            return evaluate_in_chunks(function, self.width * self.points)
        powers, converged = self._fit_polynomials(function, tolerance)
        values = np.empty((powers.shape[1], len(self.cell_indices)))
        evaluate_polynomials(self.points, self.cell_indices, converged, powers, values)
        if (uninterpolated := np.flatnonzero(self.cell_indices < 0)).size:
            values[:, uninterpolated] = evaluate_in_chunks(
                function, self.width * self.points[:, uninterpolated]
            )
        if not converged.all():
            unconverged = np.flatnonzero(np.append(~converged, False)[self.cell_indices])
            points = self.width * self.points.take(unconverged, axis=1)
            values[:, unconverged] = (
                PiecewiseChebyshev.from_points(points, self.width / 2).interpolate(
                    function, tolerance, subdivisions - 1
                )
                if subdivisions
                else evaluate_in_chunks(function, points)
            )
        return values

    def _fit_polynomials(
        self, function: VectorFunction, tolerance: VectorFunction
    ) -> tuple[Floats, Mask]:
        """Return the polynomial coefficients of each cell, and whether its series converged."""
        rule = _get_rule()
        is_planar = len(self.points) == 2

        def apply_along_axes(matrix: Floats, array: Floats) -> Floats:
            with np.errstate(invalid="ignore"):
                return matrix @ array @ matrix.T if is_planar else array @ matrix.T

        values = evaluate_in_chunks(function, self.get_nodes())
        shape = (len(values), self.corners.shape[1], -1, len(rule.points))
        tolerances = tolerance(values).reshape(shape).min(axis=(2, 3))
        values = values.reshape(shape)
        series = apply_along_axes(rule.to_series, values)
        tail = np.abs(series[..., -2:]).max(axis=(2, 3))
        if is_planar:
            tail = np.maximum(tail, np.abs(series[..., -2:, :]).max(axis=(2, 3)))
        powers = apply_along_axes(rule.to_powers, series)
        # A constant is its own polynomial, even if it is infinite.
        is_constant = (values == values[..., :1, :1]).all(axis=(2, 3))
        powers[is_constant] = 0.0
        powers[is_constant, 0, 0] = values[is_constant, 0, 0]
        converged = (is_constant | (np.isfinite(tail) & (tail <= tolerances))).all(axis=0)
        return np.ascontiguousarray(powers.swapaxes(0, 1)), converged


def get_relative_tolerance(values: Floats) -> Floats:
    """Return a tolerance of eleven digits, or of eleven decimal places below 1."""
    return 1e-11 * np.maximum(np.abs(values), 1)


def get_log_odds_tolerance(values: Floats) -> Floats:
    """Return a tolerance of 1e-11 in the probability, and of four digits however small it is."""
    return 1e-11 * np.maximum(np.exp(np.minimum(np.abs(values), 16)), np.abs(values))


def evaluate_in_chunks(function: VectorFunction, points: Floats) -> Floats:
    """Return the values of `function` at every point, with bounded working memory."""
    starts = range(0, max(points.shape[1], 1), CHUNK_SIZE)
    return np.concatenate(
        [function(points[:, start : start + CHUNK_SIZE]) for start in starts], axis=1
    )


class ChebyshevRule(NamedTuple):
    # The nodes on [0, 1], endpoints included, so that a kink near one is detected.
    points: Floats
    to_series: Floats  # From values at the nodes to Chebyshev coefficients.
    to_powers: Floats  # From Chebyshev coefficients to monomial coefficients.


@cache
def _get_rule() -> ChebyshevRule:

    nodes = chebpts2(NODE_COUNT)
    to_powers = np.zeros((NODE_COUNT, NODE_COUNT))
    for degree in range(NODE_COUNT):
        to_powers[: degree + 1, degree] = cheb2poly([0] * degree + [1])
    to_series = np.linalg.inv(chebvander(nodes, NODE_COUNT - 1)).astype(np.float64)
    return ChebyshevRule((nodes + 1) / 2, to_series, to_powers)
