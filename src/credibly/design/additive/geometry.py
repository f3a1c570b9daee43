"""The domain of a smooth term: its coordinates, its default basis, and a grid to bin on."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly._core import Floats, InputError
from credibly.design.additive.covariates import Covariate, Frame, SmoothSpecification, to_days
from credibly.priors.series import BOUNDARY_PADDING
from credibly.spaces import Box, Circle, Domain, Interval, Space, Sphere
from credibly.spaces.adaptation import TransformedInterval, find_runs, fit_arcsinh
from credibly.spaces.bases.basis import Basis
from credibly.spaces.box import MAX_BOX_DIMENSION, TensorCosineBasis, list_lowest_frequencies

MIN_CELL_COUNT = 256  # On a line.


class Modes(NamedTuple):
    """Basis functions of unit mean square, and their squared frequencies on each axis."""

    basis: Basis
    squared_frequencies: Floats


@dataclass(frozen=True)
class WrappedBasis:
    """`factor` times a basis, in the coordinates of a geometry. It is constant past `margin`."""

    basis: Basis
    geometry: SmoothGeometry
    margin: float = 0.0
    factor: float = 1.0

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        return self.factor * self.basis.evaluate(self.geometry.warp(coordinates, self.margin))


@dataclass(frozen=True, eq=False)
class SmoothGeometry(ABC):
    """The coordinates of an interval or a box continue beyond it, so that a fit extrapolates."""

    covariates: Sequence[Covariate]
    domain: Any

    axis_count = 1  # Of the axes that have a length scale of their own.
    initial_size, max_size = 128, 1024

    @abstractmethod
    def read_points(self, frame: Frame) -> Any: ...

    @abstractmethod
    def to_coordinates(self, points: Any) -> Floats: ...

    @abstractmethod
    def get_modes(self, basis_size: int, cutoffs: Floats) -> Modes:
        """Return about `basis_size` functions, the lowest in frequency relative to `cutoffs`."""

    def warp(self, coordinates: Floats, margin: float) -> Floats:
        """Return the coordinates of `domain`, at most `margin` outside it."""
        return coordinates

    def find_runs(self, frame: Frame) -> Domain | None:
        """Return the domain with short gaps between the runs of the rows, if they form any."""
        return None

    def count_cells(self, modes: Modes) -> list[int] | None:
        """Return the cells on each axis of a grid that resolves `modes`, if there is a grid."""
        return None

    def to_grid_positions(self, coordinates: Floats) -> Floats:
        """Return positions in the unit cube, with shape (point_count, dimension)."""
        return self.warp(coordinates, 0).reshape(len(coordinates), -1)

    def from_grid_positions(self, positions: Floats) -> Floats:
        return positions


class LineGeometry(SmoothGeometry):
    """Coordinates are linear in x, as is the trend, even if the domain is logarithmic."""

    initial_size, max_size = 24, 768

    def read_points(self, frame: Frame) -> NDArray[Any]:
        return self.covariates[0].read_points(frame)

    def to_coordinates(self, points: Any) -> Floats:
        points = self.domain.validate_points(points, f"Column {self.covariates[0].name!r}")
        low, high = self.domain.from_coordinates(np.array([0.0, 1.0]))
        return np.asarray((points - low) / (high - low))

    def warp(self, coordinates: Floats, margin: float) -> Floats:
        if isinstance(self.domain, TransformedInterval):
            coordinates = self.domain.transform.standardize(coordinates)
        return np.clip(coordinates, -margin, 1 + margin)

    def find_runs(self, frame: Frame) -> Domain | None:
        # A subsample rules out most columns without a sort.
        coordinates = self.to_coordinates(self.read_points(frame.iloc[:: len(frame) // 4096 + 1]))
        if np.bincount((coordinates * 255).astype(np.intp), minlength=256).all():
            return None
        distinct = np.unique(self.to_coordinates(self.read_points(frame)))
        return find_runs(Interval(self.domain.low, self.domain.high), distinct)

    def get_modes(self, basis_size: int, cutoffs: Floats) -> Modes:
        frequencies = np.arange(1, basis_size + 1)[:, None]
        basis = TensorCosineBasis.from_array(frequencies, margin=BOUNDARY_PADDING)
        return Modes(
            WrappedBasis(basis, self, BOUNDARY_PADDING), np.square(frequencies, dtype=float)
        )

    def count_cells(self, modes: Modes) -> list[int]:
        return [max(MIN_CELL_COUNT, 2 << len(modes.squared_frequencies).bit_length())]

    def from_grid_positions(self, positions: Floats) -> Floats:
        if isinstance(self.domain, TransformedInterval):
            return self.domain.transform.inverse(positions[:, 0])
        return positions[:, 0]


class BoxGeometry(SmoothGeometry):
    @property
    def axis_count(self) -> int:  # type: ignore[override]
        return len(self.covariates)

    def read_points(self, frame: Frame) -> Floats:
        return np.column_stack([covariate.read_numbers(frame) for covariate in self.covariates])

    def to_coordinates(self, points: Any) -> Floats:
        return np.asarray((points - np.array(self.domain.lows)) / self.domain.sides)

    def warp(self, coordinates: Floats, margin: float) -> Floats:
        return np.clip(coordinates, -margin, 1 + margin)

    def get_modes(self, basis_size: int, cutoffs: Floats) -> Modes:
        frequencies = list_lowest_frequencies(1 / np.maximum(cutoffs, 2), basis_size)[0][1:]
        basis = TensorCosineBasis.from_array(frequencies, margin=BOUNDARY_PADDING)
        return Modes(
            WrappedBasis(basis, self, BOUNDARY_PADDING), np.square(frequencies, dtype=float)
        )

    def count_cells(self, modes: Modes) -> list[int]:
        highest = np.sqrt(modes.squared_frequencies.max(axis=0))
        return [max(16, 1 << int(1.5 * frequency).bit_length()) for frequency in highest]


class SpaceGeometry(SmoothGeometry):
    """On the sphere, two columns are longitude and latitude in degrees."""

    def read_points(self, frame: Frame) -> Any:
        if len(self.covariates) == 1:
            return self.covariates[0].read(frame)
        columns = [covariate.read_numbers(frame) for covariate in self.covariates]
        if isinstance(self.domain, Sphere) and len(columns) == 2:
            return Sphere.from_degrees(lon=columns[0], lat=columns[1])
        return np.column_stack(columns)

    def to_coordinates(self, points: Any) -> Floats:
        name = "Column " + ", ".join(repr(covariate.name) for covariate in self.covariates)
        return np.asarray(self.domain.to_complete_coordinates(points, name))

    def get_modes(self, basis_size: int, cutoffs: Floats) -> Modes:
        space: Space = self.domain.standardize()
        values, basis, *_ = space.get_eigenpairs(int(min(basis_size, space.size)))
        wrapped = WrappedBasis(basis, self, factor=math.sqrt(space.volume))
        return Modes(wrapped, values[:, None] / space.spectral_gap)


class CircleGeometry(SpaceGeometry):
    initial_size, max_size = 16, 512

    def read_points(self, frame: Frame) -> Floats:
        return self.covariates[0].read_numbers(frame)

    count_cells = LineGeometry.count_cells

    def to_grid_positions(self, coordinates: Floats) -> Floats:
        return coordinates / math.tau

    def from_grid_positions(self, positions: Floats) -> Floats:
        return positions * math.tau


def build_geometry(specification: SmoothSpecification, frame: Frame) -> SmoothGeometry:
    """Return the geometry of the term's `space`, which by default is the range of its columns."""
    label, covariates, _, prior, space = specification
    covariates = [covariate.fit(frame) for covariate in covariates]
    if space is None:
        if len(covariates) > MAX_BOX_DIMENSION:
            raise InputError(
                f"{label} has {len(covariates)} columns; the limit is {MAX_BOX_DIMENSION}. Write "
                "it as a sum of smaller terms, in fit_gam."
            )
        space = _find_range(label, covariates, frame, allow_transform=prior is None)
    geometry_class: type[SmoothGeometry] = SpaceGeometry
    for domain_class, candidate in (
        (Interval, LineGeometry),
        (Box, BoxGeometry),
        (Circle, CircleGeometry),
    ):
        if isinstance(space, domain_class):
            geometry_class = candidate
            if len(covariates) != space.dimension:
                raise InputError(f"{label} needs {space.dimension} columns for its space.")
    geometry = geometry_class(covariates, space)
    if specification.space:  # The data must lie in it.
        space.to_coordinates(geometry.read_points(frame), f"Column {covariates[0].name!r}")
    return geometry


def _has_two_values(column: NDArray[Any], low: Any, high: Any) -> bool:
    """Test the first rows before all, since they usually decide it."""
    return all(((part == low) | (part == high)).all() for part in (column[:1000], column))


def _find_range(
    label: str, covariates: Sequence[Covariate], frame: Frame, *, allow_transform: bool
) -> Domain:
    columns = [covariate.read_points(frame) for covariate in covariates]
    ends = [np.array([column.min(), column.max()]) for column in columns]
    for covariate, column, (low, high) in zip(covariates, columns, ends, strict=True):
        if low == high or (len(columns) == 1 and _has_two_values(column, low, high)):
            raise InputError(
                f"{label} is not identifiable, because column {covariate.name!r} has fewer than 3 "
                "distinct values. Omit it, or make it a linear term of fit_gam."
            )
    if len(columns) > 1:
        return Box(*np.transpose([to_days(pair) for pair in ends]))
    interval = Interval(low, high)
    if not allow_transform:
        return interval
    fractions = (column - low) / (high - low)
    # A histogram rules out most columns without a sort.
    counts = np.bincount((fractions * 64).astype(np.int8))
    if np.abs(counts.cumsum() / len(column) - np.arange(1, 66) / 64).max() < 0.2:
        return interval
    return fit_arcsinh(interval, np.sort(fractions)) or interval
