"""The interface through which engines see a function space, and combinations of bases."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.polynomial import legendre
from scipy.special import perm

from credibly._core import Floats


class Basis(Protocol):
    """A finite family of functions. Gram matrices are cached by basis, so it must be hashable."""

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        """Return each function's derivative of `order`, with shape (point_count, basis_size)."""


def iterate_batches(count: int, width: int, max_size: int = 2**21) -> Iterator[slice]:
    """Yield slices of `count` points, each with about `max_size` values of `width` functions."""
    batch_size = max(max_size // max(width, 1), 64)
    return (slice(start, start + batch_size) for start in range(0, max(count, 1), batch_size))


def evaluate_expansion(basis: Basis, coordinates: Floats, coefficients: Floats) -> Floats:
    """Return the function of each row of `coefficients`, with shape (row_count, point_count)."""
    batches = iterate_batches(len(coordinates), coefficients.shape[-1])
    return np.concatenate(
        [coefficients @ basis.evaluate(coordinates[batch]).T for batch in batches], axis=-1
    )


def _evaluate_waves(angles: Floats, first: float, count: int, phase: float) -> Floats:
    """Return cos(k · angle + phase) for k = first, first + 1, …, from about 4 √count sinusoids."""
    width = math.isqrt(count) + 1
    coarse = np.outer(angles, first + np.arange(0, count, width)) + phase
    fine = np.outer(angles, np.arange(width))
    left = np.stack([np.cos(coarse), -np.sin(coarse)], axis=2)
    sums: Floats = left @ np.stack([np.cos(fine), np.sin(fine)], axis=1)
    return sums.reshape(len(angles), coarse.shape[1] * width)[:, :count]


@dataclass(frozen=True)
class CosineBasis:
    """1, √2 cos(πt), √2 cos(2πt), …: the orthonormal Neumann eigenfunctions on [0, 1].

    Their derivatives vanish at both ends. A `margin` moves the ends to −margin and 1 + margin.
    """

    size: int
    margin: float = 0.0

    @property
    def frequency_step(self) -> float:
        """The difference between successive frequencies."""
        return math.pi / (1 + 2 * self.margin)

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        waves = _evaluate_waves(
            self.frequency_step * (coordinates + self.margin), 0, self.size, order * math.pi / 2
        )
        amplitudes = math.sqrt(2) * (self.frequency_step * np.arange(self.size)) ** order
        amplitudes[0] /= math.sqrt(2)
        return waves * amplitudes


@dataclass(frozen=True)
class SineBasis:
    """√2 sin((k − ½)πt) for k = 1, 2, …: orthonormal, zero at 0, with zero slope at 1."""

    size: int

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        waves = _evaluate_waves(math.pi * coordinates, 0.5, self.size, (order - 1) * math.pi / 2)
        amplitudes: Floats = math.sqrt(2) * (math.pi * (np.arange(self.size) + 0.5)) ** order
        return waves * amplitudes


@dataclass(frozen=True)
class FourierBasis:
    """cos(k · frequency_step · t) for k = 0…count − 1, followed by the sines."""

    count: int
    frequency_step: float

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        angles, amplitudes = (
            self.frequency_step * coordinates,
            (self.frequency_step * np.arange(self.count)) ** order,
        )
        phases = (order * math.pi / 2, (order - 1) * math.pi / 2)
        return np.hstack(
            [_evaluate_waves(angles, 0, self.count, phase) * amplitudes for phase in phases]
        )


@dataclass(frozen=True)
class MonomialBasis:
    """1, t, t², …, of the first coordinate."""

    size: int

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        degrees = np.arange(self.size)
        coordinates = coordinates if coordinates.ndim == 1 else coordinates[:, 0]
        return np.asarray(
            perm(degrees, order) * coordinates[:, None] ** np.maximum(degrees - order, 0)
        )


@dataclass(frozen=True)
class LegendreBasis:
    """The Legendre polynomials of degrees 1 to `degree`, moved to [0, 1]."""

    degree: int

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        series = legendre.legder(np.eye(self.degree + 1)[:, 1:], order, scl=2)
        return np.asarray(legendre.legval(2 * coordinates - 1, series), np.float64).T


class SeriesEvaluator(Protocol):
    def evaluate(self, coefficients: Any, at: Any) -> Floats: ...


@dataclass(frozen=True)
class TransformBasis:
    """The first `size` of the `transform_size` functions of a fast transform; no derivatives."""

    transform: SeriesEvaluator
    transform_size: int
    size: int

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        return self.transform.evaluate(np.eye(self.size, self.transform_size), coordinates).T


@dataclass(frozen=True)
class ConcatenatedBasis:
    """The functions of `first`, followed by those of `second`."""

    first: Basis
    second: Basis

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        return np.hstack(
            [basis.evaluate(coordinates, order) for basis in (self.first, self.second)]
        )


@dataclass(frozen=True, eq=False)
class LinearMapBasis:
    """Linear combinations of a basis, one for each column of `matrix`."""

    basis: Basis
    matrix: Floats

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        return self.basis.evaluate(coordinates, order) @ self.matrix
