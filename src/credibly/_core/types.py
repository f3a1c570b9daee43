"""Aliases for the array types used throughout."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Seed = int | np.random.SeedSequence | np.random.Generator | None
