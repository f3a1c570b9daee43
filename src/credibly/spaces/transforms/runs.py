"""A map of [0, 1] that shortens the gaps between runs of points."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from credibly._core import Floats
from credibly.spaces.transforms import Transform

MIN_GAP_RATIO = 30.0  # Of a gap, over the median distance between neighboring points.
MIN_GAP_FRACTION = 0.5  # Of the range of the points, in all gaps.
MIN_RUN_SIZE, MIN_RUN_FRACTION = 10, 0.8  # Runs that long must hold this fraction of the points.
MAX_RUN_COUNT = 64
KNOT_FRACTIONS = 1 - np.geomspace(0.9, 1e-3, 24)  # Of the length of half a gap, after the map.


@dataclass(frozen=True, eq=False)
class RunTransform(Transform):
    """A piecewise linear map. It gives each run a length in proportion to its number of points.

    A gap gets at most half the mean length of a run. The slope falls gradually from each end,
    so a function leaves a run at that run's scale.
    """

    knots: Floats
    values: Floats
    run_count: int

    @classmethod
    def from_points(cls, points: Floats) -> Self | None:
        """Return the map for distinct, sorted `points`, or `None` if they do not form runs."""
        gaps = np.diff(points)
        if (
            len(gaps) < 2 * MIN_RUN_SIZE
            or gaps.max() < MIN_GAP_FRACTION * gaps.sum() / MAX_RUN_COUNT
        ):
            return None
        wide = np.flatnonzero(gaps > MIN_GAP_RATIO * np.median(gaps))
        wide = np.sort(wide[np.argsort(-gaps[wide], kind="stable")[: MAX_RUN_COUNT - 1]])
        firsts, lasts = np.append(0, wide + 1), np.append(wide, len(gaps))
        is_run = (sizes := lasts + 1 - firsts) >= MIN_RUN_SIZE
        firsts, lasts, sizes = firsts[is_run], lasts[is_run], sizes[is_run]
        lows, highs = points[firsts], points[lasts]
        if (
            len(sizes) < 2
            or sizes.sum() < MIN_RUN_FRACTION * len(points)
            or (lows[1:] - highs[:-1]).sum() < MIN_GAP_FRACTION * (highs[-1] - lows[0])
        ):
            return None
        limits = np.concatenate([[0], (highs[:-1] + lows[1:]) / 2, [1]])
        knots, steps, half_gap = [], [], sizes.mean() / 4
        for index, (low, high, size) in enumerate(zip(lows, highs, sizes, strict=True)):
            scale = half_gap * (high - low) / size
            before, after = (
                np.append(distances[distances < limit], limit)
                for limit in (low - limits[index], limits[index + 1] - high)
                for distances in [np.append(0, scale * KNOT_FRACTIONS / (1 - KNOT_FRACTIONS))]
            )
            knots += [low - before[:0:-1], [low], high + after[:-1]]
            rises = (np.diff(half_gap * side / (side + scale)) for side in (before, after))
            steps += [next(rises)[::-1], [size], next(rises)]
        values = np.append(0, np.concatenate(steps).cumsum())
        unique, indices = np.unique(np.append(np.concatenate(knots), 1), return_index=True)
        return cls(unique, values[indices] / values[-1], len(sizes))

    def forward(self, points: Floats) -> Floats:
        return np.interp(points, self.knots, self.values)

    def inverse(self, points: Floats) -> Floats:
        return np.interp(points, self.values, self.knots)

    def log_jacobian(self, points: Floats) -> Floats:
        segments = self.knots[1:-1].searchsorted(points)
        return np.asarray(np.log(np.diff(self.values) / np.diff(self.knots))[segments])

    def standardize(self, points: Floats) -> Floats:
        """Return `forward`, continued linearly beyond [0, 1]."""
        inner = np.clip(points, 0, 1)
        return self.forward(inner) + (points - inner) * np.exp(self.log_jacobian(inner))
