"""The ordered domains: a part of the real line, and an interval of numbers or dates."""

import datetime
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from credibly._core import Floats, InputError, RowError, raise_for_invalid_rows, to_array, to_vector
from credibly.spaces.domain import Domain, QuadratureRule

DAY = np.timedelta64(1, "D")
TOLERANCE = 1e-9  # How far rounding may put a point outside, as a fraction of the length.


def to_points(values: Any, name: str) -> NDArray[Any]:
    """Return one column of floats or of dates. Dates with a time zone are converted to UTC."""
    array = to_array(values)
    if array.dtype.kind == "O":
        array = array.ravel()
        present = array[pd.notna(array)]
        if len(present) and isinstance(present[0], pd.Period):
            array = pd.PeriodIndex(array).to_timestamp().to_numpy()
        elif len(present) and isinstance(present[0], datetime.date | np.datetime64):
            array = pd.to_datetime(array, utc=True).tz_localize(None).to_numpy()
    if array.dtype.kind == "m":
        raise TypeError(
            f"{name} holds durations. Divide them by a unit, such as pd.Timedelta('1h')."
        )
    if array.dtype.kind in "OU" and any(re.match(r"\d{4}-\d\d", str(v)) for v in array.ravel()[:9]):
        raise TypeError(f"{name} holds dates as text. Convert them with pd.to_datetime.")
    if array.dtype.kind != "M":
        return to_vector(values, name)
    return array.ravel().astype("datetime64[us]")


def format_point(point: Any) -> str:
    if isinstance(point, np.datetime64):
        return str(np.datetime_as_string(point, unit="auto"))
    return f"{point:.10g}"


@dataclass(frozen=True)
class Line(Domain):
    """The numbers from `low` to `high`, which may be infinite. A point is its own coordinate."""

    low: Any
    high: Any

    is_ordered = True
    max_basis_size = 1024
    out_of_range_hint: ClassVar[str] = "Pass points within that range."

    dimension = 1

    @property
    def volume(self) -> float:
        return float(self.high - self.low)

    def to_coordinates(self, values: Any, name: str) -> Floats:
        points = to_vector(values, name)
        is_outside = (points < self.low) | (points > self.high + 1e-12 * abs(self.high))
        rule = f"lie from {self.low:g} to {self.high:g}"
        raise_for_invalid_rows(is_outside, points, name, rule, self.out_of_range_hint)
        return points

    def from_coordinates(self, coordinates: Floats) -> NDArray[Any]:
        return coordinates.copy()

    def get_index_columns(self, points: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {"x": points}

    def get_sort_key(self, coordinates: Floats) -> Floats:
        return coordinates

    def get_quadrature_rule(self, node_count: int) -> QuadratureRule:
        return self.build_trapezoid_rule(np.linspace(self.low, self.high, node_count + 1))

    def build_trapezoid_rule(self, coordinates: Floats) -> QuadratureRule:
        """Return the trapezoid rule on sorted `coordinates`. Between dates, weights are in days."""
        steps = np.diff(self.from_coordinates(coordinates))
        weights = np.convolve(steps / (DAY if steps.dtype.kind == "m" else 1), [0.5, 0.5])
        return QuadratureRule(coordinates, weights)

    def format_points(self, coordinates: Floats) -> list[str]:
        return [format_point(point) for point in self.from_coordinates(coordinates)]


@dataclass(frozen=True)
class Interval(Line):
    """The numbers, or dates, from `low` to `high`.

    Priors are defined on [0, 1], and the interval is mapped there linearly.
    """

    out_of_range_hint = "To extrapolate, fit with space=cr.spaces.Interval(low, high)."

    def __post_init__(self) -> None:
        if not self._ends[0] < self._ends[1]:
            raise InputError(f"An Interval needs low < high, but has {self.low} and {self.high}.")

    def __str__(self) -> str:
        return " to ".join(map(format_point, self._ends))

    @cached_property
    def _ends(self) -> NDArray[Any]:
        ends = [self.low, self.high]
        if all(isinstance(end, str) for end in ends):
            return np.array(ends, "datetime64[us]")
        return to_points(ends, "The ends of an Interval")

    @property
    def is_temporal(self) -> bool:
        """Whether the points are dates."""
        return self._ends.dtype.kind == "M"

    @property
    def length(self) -> float:
        """The length. Between dates it is in days."""
        length = self._ends[1] - self._ends[0]
        return float(length / DAY if self.is_temporal else length)

    volume = length

    def validate_points(self, values: Any, name: str) -> NDArray[Any]:
        """Return numbers or dates, like the ends of the interval. Dates may be ISO text."""
        if self.is_temporal and np.asarray(values).dtype.kind == "U":
            values = np.asarray(values, "datetime64[us]")
        points = to_points(values, name)
        if (points.dtype.kind == "M") != self.is_temporal:
            kind = "dates" if self.is_temporal else "numbers"
            raise TypeError(f"{name} must hold {kind}, like the interval {self}.")
        return points

    def to_coordinates(self, values: Any, name: str) -> Floats:
        points = self.validate_points(values, name)
        coordinates: Floats = (points - self._ends[0]) / (self._ends[1] - self._ends[0])
        if (is_outside := (coordinates < -TOLERANCE) | (coordinates > 1 + TOLERANCE)).any():
            row = int(is_outside.argmax())
            value = format_point(points[row])
            raise RowError(name, f"lie from {self}", row, value, self.out_of_range_hint)
        return np.clip(coordinates, 0, 1, out=coordinates)

    def from_coordinates(self, coordinates: Floats) -> NDArray[Any]:
        low, high = self._ends
        points = np.where(coordinates == 1, high, low + (high - low) * coordinates)
        if self.is_temporal:
            return np.asarray(points)
        # Restore integers that rounding error moved, so that a grid of positions is exact.
        return np.asarray(
            np.where(np.isclose(points, np.rint(points), 1e-15, 0), np.rint(points), points)
        )

    def get_quadrature_rule(self, node_count: int) -> QuadratureRule:
        weights = np.convolve(np.full(node_count, self.volume / node_count), [0.5, 0.5])
        return QuadratureRule(np.linspace(0, 1, node_count + 1), weights)

    def describe_extent(self) -> str:
        return f"from {self}"

    def get_chain_rule_factors(self, coordinates: Floats, order: int) -> dict[int, Floats]:
        return {order: np.full(len(coordinates), self.volume**-order)}


REAL_LINE = Line(-math.inf, math.inf)
UNIT_INTERVAL = Interval(0.0, 1.0)
