"""Units in which squares of the data neither overflow nor underflow."""

import math
import sys

import numpy as np

from credibly._core import Floats

TINY = sys.float_info.min  # Keeps a divisor positive, and is negligible in any supported unit.


def select_unit(values: Floats) -> float:
    """Return a power of two near the range of `values`, or near their size if they are constant.

    Division by a power of two is exact, so a fit in that unit has no extra rounding error.
    """
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return math.ldexp(1.0, math.frexp(high / 2 - low / 2 or high)[1] - 1)


def compute_sd(values: Floats, axis: int = 0, ddof: int = 0) -> Floats:
    """Return the standard deviation along `axis`, in any unit."""
    units = np.ldexp(1.0, np.frexp(np.abs(values).max(axis, keepdims=True))[1] - 1)
    return np.asarray((values / units).std(axis, ddof=ddof) * units.squeeze(axis))
