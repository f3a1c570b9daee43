"""Piecewise linear and piecewise constant functions on a grid."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly._core import Floats, Indices


@dataclass(frozen=True, eq=False)
class PiecewiseFunctions:
    """One function for each row of `values`.

    With one value per node the functions are piecewise linear. With one value fewer they are
    piecewise constant, and each interval includes its right endpoint.
    """

    nodes: Floats
    values: Floats

    @classmethod
    def from_log_densities(cls, nodes: Floats, log_values: Floats) -> PiecewiseFunctions:
        """Return the densities whose logarithms at `nodes` are `log_values` plus a constant."""
        log_values -= log_values.max(axis=1, keepdims=True)
        values = np.exp(np.maximum(log_values, -300, out=log_values), out=log_values)
        steps = np.diff(nodes)
        values /= values @ (np.append(steps, 0) + np.append(0, steps))[:, None] / 2
        return cls(nodes, values)

    def __len__(self) -> int:
        return len(self.values)

    def with_values(self, values: Floats) -> PiecewiseFunctions:
        return replace(self, values=np.atleast_2d(values))

    def evaluate(self, coordinates: Floats) -> Floats:
        """Return the values at `coordinates`, with shape (function_count, point_count)."""
        cells, fractions = self._find_cells(coordinates)
        left, right = self._endpoint_values
        if left is right:
            return left[:, cells]
        return left[:, cells] * (1 - fractions) + right[:, cells] * fractions

    def integrate(self, coordinates: Floats) -> Floats:
        """Return the integrals from the first node to each of `coordinates`."""
        cells, fractions = self._find_cells(coordinates)
        left, right = (side[:, cells] for side in self._endpoint_values)
        partial_integrals = (
            np.diff(self.nodes)[cells] * fractions * (left + (right - left) * (fractions / 2))
        )
        return np.asarray(self._integrals[:, cells] + partial_integrals)

    def invert_integral(self, totals: Floats) -> Floats:
        """Return where the integral equals each total: one per function, or any number for one."""
        integrals, (left, right) = self._integrals, self._endpoint_values
        if len(self) == 1:
            rows, cells = np.zeros(1, np.intp), integrals[0, 1:-1].searchsorted(totals)
        else:
            rows, cells = np.arange(len(self)), (integrals[:, 1:-1] < totals[:, None]).sum(axis=1)
        width = np.diff(self.nodes)[cells]
        start = left[rows, cells]
        remainder = (totals - integrals[rows, cells]) / width
        increment = right[rows, cells] - start
        fractions = (
            2
            * remainder
            / (start + np.sqrt(np.maximum(start**2 + 2 * increment * remainder, 0)) + 1e-300)
        )
        return np.asarray(self.nodes[cells] + width * np.clip(fractions, 0, 1))

    @cached_property
    def _endpoint_values(self) -> tuple[Floats, Floats]:
        if self.values.shape[1] < len(self.nodes):
            return self.values, self.values
        return self.values[:, :-1], self.values[:, 1:]

    @cached_property
    def _integrals(self) -> Floats:
        left, right = self._endpoint_values
        integrals = np.zeros((len(self), len(self.nodes)))
        np.cumsum((left + right) * (np.diff(self.nodes) / 2), axis=1, out=integrals[:, 1:])
        return integrals

    def _find_cells(self, coordinates: Floats) -> tuple[Indices, Floats]:
        cells = self.nodes[1:-1].searchsorted(coordinates - 1e-15)
        return cells, (coordinates - self.nodes[cells]) / np.diff(self.nodes)[cells]
