"""Invertible changes of coordinates, which give a prior more resolution where the data are."""

from typing import Protocol

from credibly._core import Floats


class Transform(Protocol):
    """An invertible map, applied to each point (the first axis) of an array."""

    def forward(self, points: Floats, /) -> Floats: ...

    def inverse(self, points: Floats, /) -> Floats: ...

    def log_jacobian(self, points: Floats, /) -> Floats:
        """Return the log of the factor by which `forward` multiplies volumes."""
