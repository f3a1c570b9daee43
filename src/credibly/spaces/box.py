"""A rectangle or a cuboid."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credibly._core import Floats, Indices, InputError, raise_for_invalid_rows, to_array, to_vector
from credibly.spaces.bases.basis import CosineBasis
from credibly.spaces.domain import PlotProjection, QuadratureRule
from credibly.spaces.interval import TOLERANCE
from credibly.spaces.space import Eigenpairs, Space, compute_z_order, count_through_eigenspace

MAX_BOX_DIMENSION = 3


@dataclass(frozen=True)
class TensorCosineBasis:
    """Products of one `CosineBasis` function for each axis, with the indices in `frequencies`."""

    frequencies: tuple[tuple[int, ...], ...]  # One tuple for each axis.
    margin: float = 0.0
    volume: float = 1.0

    @classmethod
    def from_array(cls, frequencies: Indices, **options: float) -> TensorCosineBasis:
        return cls(tuple(map(tuple, frequencies.T.tolist())), **options)

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        values: Floats = np.full(1, self.volume**-0.5)
        axes = coordinates.reshape(len(coordinates), len(self.frequencies)).T
        for axis, indices in zip(axes, self.frequencies, strict=True):
            values = values * CosineBasis(max(indices) + 1, self.margin).evaluate(axis)[:, indices]
        return values


def list_lowest_frequencies(steps: Floats, count: int) -> tuple[Indices, Floats]:
    """Return rows k of non-negative integers in order of Σ (k · steps)², and those sums.

    There are `count` of them, and more only to complete a tie.
    """
    radius = float(steps.min())
    while True:
        sides = (radius / steps).astype(np.intp) + 1
        frequencies = np.indices(tuple(sides)).reshape(len(steps), -1).T
        squares = ((frequencies * steps) ** 2).sum(axis=1)
        if np.count_nonzero(squares < 0.999 * radius**2) >= count:
            break
        radius *= 1.5
    order = np.argsort(squares, kind="stable")
    order = order[: count_through_eigenspace(squares[order], count)]
    return frequencies[order], squares[order]


@dataclass(frozen=True, init=False)
class Box(Space):
    """The points from `lows` to `highs` in two or three dimensions. A point is a row.

    For example, `Box((0, 0), (10, 5))` is a rectangle. Coordinates lie in the unit cube, and the
    eigenfunctions are products of cosines.
    """

    lows: tuple[float, ...]
    highs: tuple[float, ...]

    has_separate_axes = True

    def __init__(self, lows: ArrayLike, highs: ArrayLike) -> None:
        low, high = to_vector(lows, "lows"), to_vector(highs, "highs")
        if len(low) != len(high) or not 2 <= len(low) <= MAX_BOX_DIMENSION:
            raise InputError(
                f"A Box needs 2 or {MAX_BOX_DIMENSION} lows and as many highs, but has {len(low)} "
                f"and {len(high)}. For one dimension, use Interval; for more, use fit_gam."
            )
        if not (low < high).all():
            raise InputError(f"A Box needs lows < highs on every axis, but has {low} and {high}.")
        object.__setattr__(self, "lows", tuple(low.tolist()))
        object.__setattr__(self, "highs", tuple(high.tolist()))

    def __str__(self) -> str:
        return " × ".join(f"[{a:.6g}, {b:.6g}]" for a, b in zip(self.lows, self.highs, strict=True))

    @property
    def dimension(self) -> int:
        return len(self.lows)

    @property
    def sides(self) -> Floats:
        """The length along each axis."""
        return np.asarray(np.subtract(self.highs, self.lows))

    @property
    def volume(self) -> float:
        return float(self.sides.prod())

    def standardize(self) -> Box:
        return Box(np.zeros(self.dimension), np.ones(self.dimension))

    def to_coordinates(self, values: Any, name: str) -> Floats:
        if (rows := np.atleast_2d(to_array(values))).shape[1:] != (self.dimension,):
            raise InputError(
                f"{name} must have a row of {self.dimension} numbers for each point, but its shape "
                f"is {np.shape(values)}."
            )
        points = np.column_stack([to_vector(column, name) for column in rows.T])
        coordinates = (points - self.lows) / self.sides
        for axis, is_outside in enumerate(np.abs(coordinates.T - 0.5) > 0.5 + TOLERANCE):
            hint = "To extrapolate, fit with space=cr.spaces.Box(lows, highs)."
            rule = f"lie in {self}, on axis {axis + 1}"
            raise_for_invalid_rows(is_outside, points[:, axis], name, rule, hint)
        return np.asarray(np.clip(coordinates, 0, 1))

    def from_coordinates(self, coordinates: Floats) -> NDArray[Any]:
        return np.asarray(self.lows + coordinates * self.sides)

    def get_index_columns(self, points: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {f"x{axis + 1}": column for axis, column in enumerate(points.T)}

    def get_eigenpairs(self, basis_size: int) -> Eigenpairs:
        frequencies, values = list_lowest_frequencies(math.pi / self.sides, basis_size)
        return Eigenpairs(values, TensorCosineBasis.from_array(frequencies, volume=self.volume))

    def get_quadrature_rule(self, node_count: int) -> QuadratureRule:
        """Return the product of trapezoid rules, which is exact for cosines below its size."""
        frequencies, _ = list_lowest_frequencies(1 / self.sides, max(node_count // 4, 1))
        sides = np.maximum(
            frequencies.max(axis=0) + 1, math.ceil(node_count ** (1 / self.dimension))
        )
        nodes = np.indices(tuple(sides + 1)).reshape(self.dimension, -1).T
        weights = np.where(nodes % sides, 1 / sides, 0.5 / sides).prod(axis=1)
        return QuadratureRule(nodes / sides, self.volume * weights)

    def get_sort_key(self, coordinates: Floats) -> Floats:
        return compute_z_order(coordinates)

    def get_plot_projection(self, data: Floats) -> PlotProjection:
        """Project the first two axes, on the slice through the middle of any third."""
        fractions = np.stack(np.meshgrid(*[np.linspace(0, 1, 45)] * 2), axis=-1)
        padding = ((0, 0), (0, self.dimension - 2))
        coordinates = np.pad(fractions.reshape(-1, 2), padding, constant_values=0.5)
        positions = self.from_coordinates(coordinates)
        suffix = f" (x3 = {positions[0, 2]:.4g})" if self.dimension > 2 else ""
        return PlotProjection(
            "raster",
            coordinates,
            positions[:, :2].reshape(fractions.shape),
            self.from_coordinates(data)[:, :2],
            ("x1" + suffix, "x2"),
            aspect=float(self.sides[0] / self.sides[1]),
        )
