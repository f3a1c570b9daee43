"""Atoms: functions on [0, 1] that each have one local feature, such as a jump, a cusp or a peak.

On each side of its center an atom is offset + factor · exp(−(distance / width)^power), with the
exponential rescaled to vanish at distance 1. So a very wide atom is a power of the distance.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from credibly._core import Floats, Indices

MAX_WIDTH, MAX_EXTENT = 30.0, 0.05
MAX_EXPONENT = 40.0  # Beyond it an exponential is 0, and would only be slow to underflow.
# The offset and the factor of one side.
ZERO, ONE, DECAY = (0.0, 0.0), (1.0, 0.0), (0.0, 1.0)


class AtomShape(NamedTuple):
    kind: str
    power: float
    left: tuple[float, float]
    right: tuple[float, float]
    max_width: float  # A wider feature is left to the smooth series. It is 0 if there is no width.
    probability: float


SHAPES = (
    AtomShape("jump", 1, ZERO, ONE, 0.0, 0.24),
    AtomShape("peak", 2, DECAY, DECAY, 0.04, 0.16),
    AtomShape("cusp", 0.5, DECAY, DECAY, MAX_WIDTH, 0.12),
    AtomShape("kink", 1, DECAY, DECAY, MAX_WIDTH, 0.1),
    AtomShape("step", 1, (0.0, 0.5), (1.0, -0.5), 0.02, 0.08),
    AtomShape("step", 0.5, (0.0, 0.5), (1.0, -0.5), MAX_WIDTH, 0.04),
    AtomShape("onset", 0.5, ONE, DECAY, MAX_WIDTH, 0.05),
    AtomShape("onset", 0.5, DECAY, ONE, MAX_WIDTH, 0.05),
    AtomShape("onset", 1, ONE, DECAY, 0.3, 0.04),
    AtomShape("onset", 1, DECAY, ONE, 0.3, 0.04),
    AtomShape("jump", 1, ZERO, DECAY, 0.3, 0.04),
    AtomShape("jump", 1, DECAY, ZERO, 0.3, 0.04),
)
JUMP, PEAK, CUSP, KINK, STEP, ROOT_STEP, RIGHT_ONSET, LEFT_ONSET = range(8)
POWERS, MAX_WIDTHS, PROBABILITIES = np.array([(s.power, *s[-2:]) for s in SHAPES]).T
_SIDES = np.array([(*shape.left, *shape.right) for shape in SHAPES])


@dataclass(frozen=True, eq=False)
class Atoms:
    """Each array has one entry for each atom. `shapes` are indices into `SHAPES`."""

    shapes: Indices
    centers: Floats
    widths: Floats

    @classmethod
    def concatenate(cls, parts: Iterable[Atoms]) -> Self:
        empty = np.zeros(0, np.intp), np.zeros(0), np.zeros(0)
        fields = zip(empty, *((p.shapes, p.centers, p.widths) for p in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def extents(self) -> Floats:
        """The distance from each center that counts as part of the feature."""
        return np.where(self.shapes == JUMP, 0, np.minimum(3 * self.widths, MAX_EXTENT))

    def take(self, indices: Indices | list[int]) -> Atoms:
        return Atoms(self.shapes[indices], self.centers[indices], self.widths[indices])

    def tabulate(self, coordinates: Floats) -> Floats:
        """Return the values, with shape (atom_count, point_count)."""
        values = coordinates - self.centers[:, None]
        is_right, powers = values > 0, POWERS[self.shapes]
        np.abs(values, out=values)
        values *= 1 / self.widths[:, None]
        values[powers == 0.5] **= 0.5
        values[powers == 2] **= 2
        np.exp(np.negative(np.minimum(values, MAX_EXPONENT, out=values), out=values), out=values)
        floors = np.exp(-np.minimum(self.widths**-powers, MAX_EXPONENT))[:, None]
        left_offsets, left_factors, right_offsets, right_factors = _SIDES[self.shapes].T[..., None]
        values -= floors
        values *= np.where(is_right, right_factors / (1 - floors), left_factors / (1 - floors))
        values += np.where(is_right, right_offsets, left_offsets)
        return values
