"""The compiled recursion for the band of an inverse."""

import numpy as np

from credibly._core import Floats
from credibly._core.jit import jit_compile


@jit_compile
def invert_within_band(factor: Floats) -> Floats:
    """Return the band of (LLᵀ)⁻¹ for the banded L, `factor` (Takahashi and others, 1973)."""
    width, size = factor.shape
    inverse = np.zeros((width, size))
    for i in range(size - 1, -1, -1):
        count = min(width, size - i)
        for j in range(count - 1, -1, -1):
            total = 1 / factor[0, i] if j == 0 else 0.0
            for k in range(1, count):
                total -= factor[k, i] * inverse[abs(j - k), i + min(j, k)]
            inverse[j, i] = total / factor[0, i]
    return inverse
