"""Adaptive tabulation of a density whose logarithm is a trigonometric sum."""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len
from scipy.special import logsumexp, softmax

from credibly._core import Floats, Indices

MAX_LOG_DENSITY_GAP = 25.0  # Cells this far below the maximum are dropped.
# On the log density's deviation from a line within a cell. Its increment may be 20 times as large.
CURVATURE_TOLERANCE = 2e-3
STENCIL = np.arange(-7, 9)
MAX_CELL_COUNT = 2**20


class PiecewiseConstantDensity(NamedTuple):
    """An unnormalized density on sorted, disjoint cells. Each field has shape (cell_count,)."""

    left_edges: Floats
    widths: Floats
    log_masses: Floats

    @property
    def log_total_mass(self) -> float:
        return float(logsumexp(self.log_masses)) if len(self.widths) else -math.inf

    def translate(self, offset: float, log_factor: float = 0.0) -> PiecewiseConstantDensity:
        """Return the function θ ↦ exp(log_factor) · density(θ − offset)."""
        return PiecewiseConstantDensity(
            self.left_edges + offset, self.widths, self.log_masses + log_factor
        )

    def rescale(self, factor: float) -> PiecewiseConstantDensity:
        """Return the function θ ↦ density(θ / factor), for a positive `factor`."""
        return PiecewiseConstantDensity(
            self.left_edges * factor, self.widths * factor, self.log_masses + math.log(factor)
        )

    def restrict(self, low: float, high: float) -> PiecewiseConstantDensity:
        """Return the restriction to [low, high], without renormalizing."""
        left, right = np.clip([self.left_edges, self.left_edges + self.widths], low, high)
        mask = right > left
        widths = (right - left)[mask]
        return PiecewiseConstantDensity(
            left[mask], widths, self.log_masses[mask] + np.log(widths / self.widths[mask])
        )

    def tabulate_cdf(self, low: float, high: float) -> tuple[Floats, Floats]:
        """Return knots from `low` to `high`, and the piecewise linear CDF's value at each."""
        knots = np.r_[
            low, np.column_stack([self.left_edges, self.left_edges + self.widths]).ravel(), high
        ]
        values = np.repeat(np.append(0, softmax(self.log_masses).cumsum()), 2)
        return np.maximum.accumulate(np.clip(knots, low, high)), values

    def mode(self) -> float:
        """Return the midpoint of the cell with the highest density."""
        index = int((self.log_masses - np.log(self.widths)).argmax())
        return float(self.left_edges[index] + self.widths[index] / 2)


def tabulate_density(
    coefficients: np.ndarray, period: float, low: float, high: float
) -> PiecewiseConstantDensity:
    """Tabulate exp(Re Σₖ cₖ e^(2πikθ / period)) for θ from `low` to `high`, with k = 1, 2, ….

    One FFT evaluates the sum at eight points per shortest wavelength. Cells that may have
    appreciable mass are then subdivided, with the sum interpolated through sixteen of those points.
    """
    term_count = max(int(np.count_nonzero(np.abs(coefficients)[::-1].cumsum() > 1e-7)), 1)
    fft_size = next_fast_len(max(8 * term_count, 256), real=True)
    grid = irfft(np.append(0, coefficients[:term_count]), fft_size, norm="forward") / 2
    # Until the return statement, positions are in units of the grid spacing.
    spacing = period / fft_size
    start, stop = low / spacing, high / spacing
    indices = np.arange(math.floor(start), max(math.ceil(stop), math.floor(start) + 1))
    padded = np.take(grid, np.arange(indices[0] - 1, indices[-1] + 3), mode="wrap")
    curvature = 1.5 * float(np.abs(np.diff(padded, 2)).max()) / 8
    left_edges, width = indices.astype(np.float64), 1.0
    edge_values = np.array([padded[1:-2], padded[2:-1]])
    while True:
        is_interior = (left_edges >= start) & (left_edges + width <= stop)
        maximum = edge_values[:, is_interior].max(initial=-np.inf)
        keep_mask = (
            (edge_values.max(axis=0) + curvature > maximum - MAX_LOG_DENSITY_GAP)
            & (left_edges < stop)
            & (left_edges + width > start)
        )
        left_edges, edge_values = left_edges[keep_mask], edge_values[:, keep_mask]
        increments = np.abs(edge_values[1] - edge_values[0]) * np.exp(
            np.minimum(edge_values.max(axis=0) - maximum, 0) / 4
        )
        # Errors average out over many cells.
        tolerance = CURVATURE_TOLERANCE * (1 if len(left_edges) < 2000 else 10)
        if (
            (increments.max() < 20 * tolerance and curvature < tolerance)
            or 4 * len(left_edges) > MAX_CELL_COUNT
            or width < 1e-11
        ):
            break
        width, curvature = width / 4, curvature / 16
        points = left_edges[:, None] + width * np.arange(5)
        values = _interpolate(grid, np.floor(left_edges).astype(np.intp), points)
        left_edges = points[:, :-1].ravel()
        edge_values = np.array([values[:, :-1].ravel(), values[:, 1:].ravel()])
    return PiecewiseConstantDensity(
        left_edges * spacing,
        np.full(len(left_edges), width * spacing),
        edge_values.mean(axis=0) + math.log(width * spacing),
    ).restrict(low, high)


def _interpolate(grid: Floats, indices: Indices, points: Floats) -> Floats:
    """Evaluate at `points[i]` the Lagrange polynomial through `grid[indices[i] + STENCIL]`."""
    values = np.take(grid, indices[:, None] + STENCIL, mode="wrap")
    baseline = values[:, 7:8]
    offsets = points - indices[:, None]
    numerators, denominators = np.zeros((2, *points.shape))
    for j, column in enumerate((values - baseline).T):
        weights = (-1) ** j * math.comb(len(STENCIL) - 1, j) / (offsets - STENCIL[j] + 1e-100)
        numerators += weights * column[:, None]
        denominators += weights
    return np.asarray(baseline + numerators / denominators)
