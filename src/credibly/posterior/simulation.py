"""The interface through which `study.check` measures a fit's coverage."""

from typing import Any, Protocol

import numpy as np

from credibly._core import Floats, Mask

# For each kind of credible set, whether each set contains the truth. The main kind comes first.
type CoverageIndicators = dict[str, Mask]

MAX_SIMULATED_ROWS = 2 * 10**7


class CoverageSimulator(Protocol):
    """Draws a truth from the posterior, simulates data at the user's design, and refits them.

    It must be picklable.
    """

    @property
    def row_count(self) -> int:
        """The number of values that one replication simulates."""

    @property
    def description(self) -> str:
        """What is simulated."""

    def __call__(self, post: Any, level: float, rng: np.random.Generator) -> CoverageIndicators: ...


def interval_contains(limits: tuple[Any, Any], truth: Any) -> Mask:
    """Return whether each interval contains its true value, up to rounding error."""
    tolerance = 1e-12 * np.abs(truth)
    return np.array((limits[0] <= truth + tolerance) & (truth - tolerance <= limits[1]), ndmin=1)


def band_contains(refit: Any, at: Any, truth: Floats, level: float) -> Mask:
    return np.array([interval_contains(refit.band(at, level=level), truth).all()])


def check_vector_coverage(limits: tuple[Floats, Floats], truth: Floats) -> CoverageIndicators:
    is_covered = interval_contains(limits, truth)
    return {"intervals": is_covered, "intervals of non-zero values": is_covered[truth != 0]}


def check_function_coverage(refit: Any, at: Any, truth: Floats, level: float) -> CoverageIndicators:
    return {
        "band": band_contains(refit, at, truth, level),
        "pointwise intervals": interval_contains(refit.interval(at, level=level), truth),
    }
