"""Coefficients of any distribution, as increasing functions of standard normal variables."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import gammainccinv, gammaincinv, ndtr

from credibly._core import Floats, Indices
from credibly.priors.distributions import Law

MAX_NORMAL = 36  # The normal tail beyond it underflows.
KNOTS_PER_UNIT = 128
KNOTS = np.arange(-MAX_NORMAL * KNOTS_PER_UNIT, MAX_NORMAL * KNOTS_PER_UNIT + 1) / KNOTS_PER_UNIT
MAX_QUANTILE = 1e30


class QuantileTransform:
    """Coefficient k follows row `rows[k]` of `tables`, which holds its quantiles at Φ(KNOTS)."""

    def __init__(self, tables: Sequence[Floats] | Floats, rows: Indices) -> None:
        self._tables = np.clip(tables, -MAX_QUANTILE, MAX_QUANTILE)
        self._rows = rows
        self._values = self._tables.ravel()
        self._offsets = len(KNOTS) * rows

    @classmethod
    def concatenate(
        cls, selections: Sequence[tuple[QuantileTransform | None, Indices]]
    ) -> QuantileTransform | None:
        """Join the listed coefficients of several transforms. `None` stands for normal ones."""
        tables, rows = [KNOTS], []
        for transform, indices in selections:
            rows.append(len(tables) + transform._rows[indices] if transform else 0 * indices)
            tables += list(transform._tables) if transform else []
        return cls(tables, np.concatenate(rows)) if len(tables) > 1 else None

    def take(self, indices: Indices) -> QuantileTransform:
        """Return the transform of the coefficients with these `indices`, which may repeat."""
        return QuantileTransform(self._tables, self._rows[indices])

    def __call__(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return the values and their derivatives, by linear interpolation between the knots."""
        positions = np.fmin(np.fmax((normals + MAX_NORMAL) * KNOTS_PER_UNIT, 0), len(KNOTS) - 1.001)
        lower = positions.astype(np.intp)
        left = self._values[lower + self._offsets]
        increment = self._values[lower + self._offsets + 1] - left
        return left + (positions - lower) * increment, KNOTS_PER_UNIT * increment

    def inverse(self, values: Floats) -> Floats:
        """Invert the transform, to at most three standard deviations if the support is bounded."""
        normals = np.empty(len(values))
        for row, table in enumerate(self._tables):
            row_normals = np.interp(values[self._rows == row], table, KNOTS)
            is_bounded = table[-1] < 1.01 * np.interp(3, KNOTS, table)
            normals[self._rows == row] = np.clip(row_normals, -3, 3) if is_bounded else row_normals
        return normals


def tabulate_quantiles(law: Law, weight: float = 1.0) -> Floats:
    """Tabulate a draw from `law` at scale 1 with probability `weight`, and otherwise zero."""
    log_magnitudes, log_tails = _tabulate_log_tails(law.with_scale(1))
    tails = 2 * ndtr(-np.abs(KNOTS)) / max(weight, 1e-300)
    magnitudes = np.exp(np.interp(-np.log(tails), -log_tails, log_magnitudes))
    return np.asarray(np.sign(KNOTS) * np.where(tails < 1, magnitudes, 0))


def tabulate_gamma_quantiles(shape: float) -> Floats:
    tails = ndtr(-np.abs(KNOTS))
    return np.where(KNOTS < 0, gammaincinv(shape, tails), gammainccinv(shape, tails))


@cache
def _tabulate_log_tails(law: Law) -> tuple[Floats, Floats]:
    """Return log magnitudes and the log probability that |θ| is larger, by the midpoint rule."""
    edges = np.arange(-16 * 1024, 70 * 1024 + 1) / 1024
    midpoints = (edges[1:] + edges[:-1]) / 2
    with np.errstate(over="ignore"):
        log_masses = np.logaddexp.accumulate((law.log_pdf(np.exp(midpoints)) + midpoints)[::-1])[
            ::-1
        ]
    finite_count = int(np.count_nonzero(log_masses > -1e4))
    return edges[: finite_count + 1], np.append(log_masses[:finite_count] - log_masses[0], -1e4)
