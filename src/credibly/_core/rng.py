"""Seeds for the random draws that a posterior makes after the fit."""

import numpy as np

from credibly._core.types import Seed


def derive_seed(rng: Seed) -> int:
    """Return an integer seed drawn from `rng`, or 0 if `rng` is `None`."""
    return 0 if rng is None else int(np.random.default_rng(rng).integers(2**63))
