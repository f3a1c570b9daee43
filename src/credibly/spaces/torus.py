"""The circle, and products of circles."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credibly._core import Floats, Indices, InputError, check_number, to_array, to_vector
from credibly.spaces.domain import PlotProjection, QuadratureRule
from credibly.spaces.space import Eigenpairs, compute_z_order, count_through_eigenspace
from credibly.spaces.sphere_product import SphereProduct

TWO_PI = 2 * math.pi
MAX_DIMENSION = 4
# Along one angle, this many frequencies are treated as a continuum.
CONTINUUM_FREQUENCY_COUNT = 32


@dataclass(frozen=True, eq=False)
class TorusFourierBasis:
    """1, and then the cosine and the sine of each row of `frequencies` times the angles."""

    frequencies: Indices
    volume: float

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        waves = np.ones((len(self.frequencies), len(coordinates)), np.complex128)
        for angles, frequencies in zip(coordinates.T, self.frequencies.T, strict=True):
            max_frequency = int(np.abs(frequencies).max(initial=0))
            powers = np.cumprod(
                np.broadcast_to(np.exp(1j * angles), (max_frequency, len(angles))), axis=0
            )
            waves *= np.vstack([np.ones(len(angles)), powers, powers[::-1].conj()])[frequencies]
        if order:
            waves *= (1j * self.frequencies[:, :1]) ** order
        values = np.empty((2 * len(waves) + 1, len(coordinates)))
        values[0], values[1::2], values[2::2] = math.sqrt(0.5) * (not order), waves.real, waves.imag
        return np.asarray(math.sqrt(2 / self.volume) * values.T)


@dataclass(frozen=True, init=False)
class Torus(SphereProduct):
    """A product of circles. A point is a row of angles, each in the units of its period.

    For example, `Torus((360, 24))` takes degrees and hours. Coordinates are the angles in radians.
    """

    periods: tuple[float, ...]

    def __init__(self, periods: ArrayLike) -> None:
        validated = tuple(check_number(period, "A period") for period in np.ravel(periods).tolist())
        if not 1 <= len(validated) <= MAX_DIMENSION:
            raise InputError(f"A Torus has 1 to {MAX_DIMENSION} periods, not {len(validated)}.")
        object.__setattr__(self, "periods", validated)

    def __str__(self) -> str:
        return "a torus of periods " + " and ".join(f"{period:g}" for period in self.periods)

    @property
    def dimension(self) -> int:
        return len(self.periods)

    @property
    def volume(self) -> float:
        return math.prod(self.periods)

    def standardize(self) -> Torus:
        return Torus((TWO_PI,) * self.dimension)

    def to_coordinates(self, values: Any, name: str) -> Floats:
        if self.dimension == 1:
            columns = [to_vector(values, name)]
        elif (rows := np.atleast_2d(to_array(values))).shape[1:] == (self.dimension,):
            columns = [to_vector(column, name) for column in rows.T]
        else:
            raise InputError(
                f"{name} must have a row of {self.dimension} angles for each point, but its shape "
                f"is {np.shape(values)}."
            )
        return np.column_stack(columns) % self.periods / self.periods % 1 * TWO_PI

    def from_coordinates(self, coordinates: Floats) -> NDArray[Any]:
        points = coordinates / TWO_PI * np.array(self.periods)
        return np.asarray(points[:, 0] if self.dimension == 1 else points)

    def get_index_columns(self, points: NDArray[Any]) -> dict[str, NDArray[Any]]:
        names = ["x"] if self.dimension == 1 else [f"x{j + 1}" for j in range(self.dimension)]
        return dict(zip(names, points.reshape(len(points), self.dimension).T, strict=True))

    def get_eigenpairs(self, basis_size: int) -> Eigenpairs:
        return _compute_eigenpairs(self.periods, basis_size)

    def get_polynomial_degrees(self, basis_size: int) -> list[int]:
        basis: Any = self.get_eigenpairs(basis_size).basis
        return list(np.abs(basis.frequencies).max(axis=0, initial=0).tolist())

    def approximate_eigenvalues(self, counts: Floats) -> Floats:
        frequency_steps = sorted((TWO_PI / period for period in self.periods), reverse=True)
        values = (
            np.geomspace(frequency_steps[-1], CONTINUUM_FREQUENCY_COUNT * frequency_steps[0], 4000)
            ** 2
        )
        table = np.maximum.accumulate(_count_eigenvalues_below(values, frequency_steps))
        weyl = values[-1] * (counts / table[-1]) ** (2 / self.dimension)
        return np.where(counts < table[-1], np.interp(counts, table, values), weyl)

    def get_quadrature_rule(self, node_count: int) -> QuadratureRule:
        sides = 2 * np.array(self.get_polynomial_degrees(max(node_count // 4, 1))) + 1
        sides = np.ceil(sides * max(node_count / sides.prod(), 1) ** (1 / self.dimension)).astype(
            int
        )
        angles = np.indices(sides).reshape(self.dimension, -1).T * (TWO_PI / sides)
        return QuadratureRule(angles, np.full(len(angles), self.volume / len(angles)))

    def get_sort_key(self, coordinates: Floats) -> Floats:
        return (
            coordinates[:, 0] / TWO_PI
            if self.dimension == 1
            else compute_z_order(coordinates / TWO_PI)
        )

    def embed(self, coordinates: Floats) -> Floats:
        return np.stack([np.cos(coordinates), np.sin(coordinates)], axis=-1)

    def from_embedded(self, vectors: Floats) -> Floats:
        return np.arctan2(vectors[..., 1], vectors[..., 0]) % TWO_PI

    def to_angles(self, coordinates: Floats) -> Floats:
        return coordinates

    def from_angles(self, angles: Floats) -> Floats:
        return angles

    def get_plot_projection(self, data: Floats) -> PlotProjection:
        """Project the first two angles, on the slice where any others are zero."""
        if self.dimension == 1:
            angles = np.union1d(np.linspace(0, TWO_PI, 721), data[:: len(data) // 500 + 1])[:, None]
            return PlotProjection("polar", angles, angles, data, (f"{self.periods[0]!r}", ""))
        fractions = np.stack(np.meshgrid(*[np.linspace(0, 1, 97)] * 2), axis=-1)
        angles = np.pad(TWO_PI * fractions.reshape(-1, 2), ((0, 0), (0, self.dimension - 2)))
        sides = np.array(self.periods[:2])
        suffix = " (other angles 0)" if self.dimension > 2 else ""
        positions = self.from_coordinates(data)[:, :2]
        return PlotProjection(
            "raster",
            angles,
            fractions * sides,
            positions,
            ("x1" + suffix, "x2"),
            None,
            sides[0] / sides[1],
        )


class Circle(Torus):
    """A circle. A point is an angle in the units of `period`: 360 for degrees, 24 for hours."""

    def __init__(self, period: float) -> None:
        super().__init__(check_number(period, "period"))

    def __repr__(self) -> str:
        return f"Circle(period={self.period!r})"

    def __str__(self) -> str:
        return f"a circle of period {self.period:g}"

    @property
    def period(self) -> float:
        return self.periods[0]

    def standardize(self) -> Circle:
        return Circle(TWO_PI)

    def get_chain_rule_factors(self, coordinates: Floats, order: int) -> dict[int, Floats]:
        return {order: np.full(len(coordinates), (TWO_PI / self.period) ** order)}


@lru_cache(maxsize=64)
def _compute_eigenpairs(periods: tuple[float, ...], basis_size: int) -> Eigenpairs:
    frequency_steps, radius = TWO_PI / np.array(periods), TWO_PI / max(periods)
    while True:
        max_frequencies = (radius / frequency_steps + 1e-9).astype(int)
        box = (
            np.indices(2 * max_frequencies + 1).reshape(len(max_frequencies), -1).T
            - max_frequencies
        )
        half = box[len(box) // 2 + 1 :]  # One of each pair of opposites.
        squares = ((half * frequency_steps) ** 2).sum(axis=1)
        if 2 * np.count_nonzero(squares < 0.999 * radius**2) >= basis_size:
            break
        radius *= 1.5
    order = np.argsort(squares, kind="stable")
    values = np.append(0, np.repeat(squares[order], 2))
    count = count_through_eigenspace(values, basis_size)
    return Eigenpairs(
        values[:count], TorusFourierBasis(half[order[: count // 2]], math.prod(periods))
    )


def _count_eigenvalues_below(values: Floats, frequency_steps: list[float]) -> Floats:
    """Apply Weyl's law, slice by slice where the shortest angle has few frequencies."""
    d, frequency_step = len(frequency_steps), frequency_steps[0]
    counts = (math.pi * values) ** (d / 2) / math.gamma(d / 2 + 1) / math.prod(frequency_steps)
    if d > 1 and (is_discrete := values < (CONTINUUM_FREQUENCY_COUNT * frequency_step) ** 2).any():
        counts[is_discrete] = 0
        for k in range(CONTINUUM_FREQUENCY_COUNT):
            rows = np.flatnonzero(is_discrete & (values > (k * frequency_step) ** 2))
            counts[rows] += (2 if k else 1) * _count_eigenvalues_below(
                values[rows] - (k * frequency_step) ** 2, frequency_steps[1:]
            )
    return np.asarray(counts)
