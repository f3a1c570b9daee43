"""A monotone map from the support of a density to [0, 1], on which priors are defined."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly._numerics.roots import solve_increasing
from credibly.spaces.transforms import Transform


class ArcsinhComponent(NamedTuple):
    """A fraction `weight` of the coordinate, proportional to arcsinh((x − center) / width)."""

    weight: float
    center: float
    width: float

    def evaluate(self, x: Floats | float) -> Floats:
        return np.asarray(np.arcsinh((x - self.center) / self.width))

    def differentiate(self, x: Floats) -> Floats:
        return np.asarray(1 / np.hypot(x - self.center, self.width))


@dataclass(frozen=True)
class UnitIntervalTransform(Transform):
    """An increasing map from `bounds`, which may be infinite, to [0, 1].

    First x is standardised so that `data_range` runs from 0 to 1: linearly, except for any arcsinh
    `components`. Outside `linear_range` a tanh compresses each tail into that end's margin. The
    resulting bounded interval is rescaled to [0, 1].
    """

    bounds: tuple[float, float]
    data_range: tuple[float, float]
    margins: tuple[float, float] = (0.0, 0.0)
    components: tuple[ArcsinhComponent, ...] = ()
    linear_range: tuple[float, float] = (0.0, 1.0)

    def forward(self, x: Floats) -> Floats:
        """Map x to [0, 1]. Points outside the bounds map to the nearer end."""
        first, last = self._ends
        compressed = self._compress_tails(self.standardize(np.clip(x, *self.bounds)))
        return np.asarray(np.clip((compressed - first) / (last - first), 0, 1))

    def inverse(self, coordinates: Floats) -> Floats:
        first, last = self._ends
        compressed = first + (last - first) * coordinates
        inner = np.clip(compressed, *self.linear_range)
        margin = self._get_margin(compressed)
        excess = np.clip((compressed - inner) / margin, -1 + 1e-16, 1 - 1e-16)
        x = np.clip(self._invert_standardized(inner + margin * np.arctanh(excess)), *self.bounds)
        return np.select([coordinates <= 0, coordinates >= 1], list(self.bounds), x)

    def log_jacobian(self, x: Floats) -> Floats:
        """Return the log derivative of `forward`, which is −∞ outside the bounds."""
        clipped = np.clip(x, *self.bounds)
        u = self.standardize(clipped)
        z = np.abs(u - np.clip(u, *self.linear_range)) / self._get_margin(u)
        log_compression = 2 * (math.log(2) - z - np.log1p(np.exp(-2 * z)))
        log_slopes = (
            np.log(self._differentiate_standardized(clipped) / np.ptp(self._ends)) + log_compression
        )
        return np.where(x == clipped, log_slopes, -np.inf)

    def standardize(self, x: Floats) -> Floats:
        """Return the standardised x, which is 0 and 1 at the ends of `data_range`."""
        low, high = self.data_range
        u = np.zeros(len(x))
        for component in self.components:
            u += (
                component.weight
                * (component.evaluate(x) - component.evaluate(low))
                / self._get_span(component)
            )
        if self._linear_weight:
            u += self._linear_weight * (x - low) / (high - low)
        return u

    @property
    def _linear_weight(self) -> float:
        weight = 1 - sum(component.weight for component in self.components)
        return weight if weight > 1e-12 else 0.0

    @cached_property
    def _ends(self) -> Floats:
        """The compressed coordinate at the bounds."""
        ends = self._compress_tails(self.standardize(np.array(self.bounds)))
        return np.where(self.margins, ends, [0.0, 1.0])

    def _get_span(self, component: ArcsinhComponent) -> float:
        return float(
            component.evaluate(self.data_range[1]) - component.evaluate(self.data_range[0])
        )

    def _get_margin(self, u: Floats) -> Floats:
        # Without a margin only rounding can leave the data range, and any value will do.
        return np.where(u < 0.5, self.margins[0] or 1.0, self.margins[1] or 1.0)

    def _compress_tails(self, u: Floats) -> Floats:
        inner, margin = np.clip(u, *self.linear_range), self._get_margin(u)
        return np.asarray(inner + margin * np.tanh((u - inner) / margin))

    def _differentiate_standardized(self, x: Floats) -> Floats:
        slope = np.full(len(x), self._linear_weight / (self.data_range[1] - self.data_range[0]))
        for component in self.components:
            slope += component.weight * component.differentiate(x) / self._get_span(component)
        return slope

    def _invert_standardized(self, u: Floats) -> Floats:
        low, high = self.data_range
        if not self.components:
            return low + (high - low) * u
        # The map is an average of simple ones, so their inverses bracket its inverse.
        angles = (
            (component, component.evaluate(low) + self._get_span(component) * u)
            for component in self.components
        )
        inverses = [
            component.center + component.width * np.sinh(np.clip(a, -300, 300))
            for component, a in angles
        ]
        inverses.append(low + (high - low) * u)
        table = np.unique(inverses)

        def evaluate_residual(x: Floats, indices: Indices) -> tuple[Floats, Floats]:
            return self.standardize(x) - u[indices], self._differentiate_standardized(x)

        start = np.interp(u, self.standardize(table), table)
        return solve_increasing(
            evaluate_residual, np.min(inverses, axis=0), np.max(inverses, axis=0), start
        )
