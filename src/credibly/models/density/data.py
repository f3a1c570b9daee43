"""The validated input of `density` and `distribution`: distinct values and their counts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import (
    Floats,
    Indices,
    InputError,
    check_aligned,
    check_number,
    raise_for_invalid_rows,
    to_vector,
    warn_missing,
)
from credibly._numerics.piecewise import PiecewiseFunctions
from credibly.likelihoods.binned_density import BinnedLikelihood
from credibly.posterior.distributions.line import AxisRange
from credibly.spaces.transforms.unit_interval import UnitIntervalTransform

UNBOUNDED = (-math.inf, math.inf)
# A gap this many times the adjacent gaps contains an unobserved value. On a lattice the ratio is 2.
MAX_GAP_RATIO = 1.9
MIN_GROUP_COUNT = 5  # Fewer groups do not identify the density within a group.


def validate_weights(weights: ArrayLike, x: object, row_count: int) -> Floats:
    """Return `weights` as nonnegative counts, shape (row_count,), with NaN where missing."""
    check_aligned("weights", weights, "x", x, row_count=row_count)
    counts = to_vector(weights, "weights")
    raise_for_invalid_rows(counts < 0, counts, "weights", "be 0 or more", "They are counts.")
    if row_count and (counts == 0).all():
        raise InputError(
            "weights are all 0, so there are no observations. Pass the count of each value of x."
        )
    if (total := np.nansum(counts)) < 2 <= np.count_nonzero(counts > 0):
        raise InputError(
            f"weights are counts, but they sum to {total:g}. Multiply them by the number of "
            "observations."
        )
    return counts


def validate_bounds(bounds: Any) -> tuple[float, float]:
    """Return `bounds` as a pair of floats, with an infinite value for each open end."""
    if bounds is None:
        return UNBOUNDED
    if isinstance(bounds, str) or np.shape(bounds) != (2,):
        raise TypeError(f"bounds must be a pair such as (0, 1) or (0, None), but it is {bounds!r}.")
    low, high = (
        default if bound is None or bound == default else check_number(bound, name, -math.inf)
        for bound, default, name in zip(bounds, UNBOUNDED, ("bounds[0]", "bounds[1]"), strict=True)
    )
    if not low < high:
        raise InputError(
            f"The lower bound, {low:g}, must be below the upper bound, {high:g}. Pass bounds in "
            "increasing order."
        )
    return low, high


@dataclass(frozen=True, eq=False)
class DensityData:
    """Univariate observations.

    Attributes
    ----------
    values
        The distinct values in increasing order, shape (value_count,).
    cumulative_counts
        The number of observations below each value, then the total; shape (value_count + 1,).
    design_effect
        The divisor of binned counts, which corrects for duplicated observations.
    """

    values: Floats
    cumulative_counts: Floats
    bounds: tuple[float, float]
    missing_count: int
    design_effect: float = 1.0

    @classmethod
    def from_inputs(
        cls, x: ArrayLike, weights: ArrayLike | None, bounds: tuple[float, float]
    ) -> DensityData:
        """Validate `x` and `weights`, drop incomplete rows, and count each distinct value."""
        values = to_vector(x, "x")
        counts = None if weights is None else validate_weights(weights, x, len(values))
        is_included = ~np.isnan(values if counts is None else values + counts)
        missing_count = len(values) - int(np.count_nonzero(is_included))
        if counts is not None:
            is_included &= counts > 0
        raise_for_invalid_rows(
            is_included & ((values < bounds[0]) | (values > bounds[1])),
            values,
            "x",
            rule=f"lie within the bounds, {bounds[0]:g} to {bounds[1]:g}",
            hint="Widen the bounds, or remove the row.",
        )
        if not is_included.any():
            raise InputError("x has no observations. Pass at least two distinct values.")
        warn_missing(missing_count, len(values))

        values = values if is_included.all() else values[is_included]
        if counts is None:
            values.sort()
            cumulative = np.arange(len(values) + 1.0)
        else:
            order = values.argsort()
            values, cumulative = values[order], np.append(0.0, counts[is_included][order].cumsum())
        is_start = np.concatenate([[True], values[1:] != values[:-1], [True]])
        if not is_start.all():
            values, cumulative = values[is_start[:-1]], cumulative[is_start]
        return cls(values, cumulative, bounds, missing_count)

    @property
    def total_count(self) -> float:
        return float(self.cumulative_counts[-1])

    def count_up_to(self, x: Floats) -> Floats:
        """Return the number of observations less than or equal to each `x`."""
        return self.cumulative_counts[self.values.searchsorted(x, "right")]

    def interpolate_ranks(self, ranks: Floats) -> Floats:
        """Return the values at `ranks`, with ties uniform over their rounding intervals."""
        indices = np.clip(self.cumulative_counts.searchsorted(ranks) - 1, 0, len(self.values) - 1)
        low_ranks, high_ranks = self.cumulative_counts[indices], self.cumulative_counts[indices + 1]
        low, high = self._get_rounding_intervals(indices)
        return low + (high - low) * (ranks - low_ranks) / (high_ranks - low_ranks)

    def get_extremes(self, count: int) -> Floats:
        """Return the lowest observations ascending and the highest descending, shape (2, count)."""
        ranks = min(1.0, self.total_count / count) * (np.arange(count) + 0.5)
        extremes = self.interpolate_ranks(np.r_[ranks, self.total_count - ranks]).reshape(2, -1)
        extremes[:, 0] = np.diagonal(
            self._get_rounding_intervals(np.array([0, len(self.values) - 1]))
        )
        return extremes

    def count_between_cuts(
        self, transform: UnitIntervalTransform, cuts: Floats, cell_count: int
    ) -> BinnedLikelihood:
        """Return the counts between `cuts`, on cells whose width is about 1 / `cell_count`."""
        group_edges, indices = np.unique(np.r_[0, 1, transform.forward(cuts)], return_index=True)
        cumulative = np.r_[0, self.total_count, self.count_up_to(cuts)][indices]
        group_sizes = np.maximum(np.rint(cell_count * np.diff(group_edges)), 1).astype(np.intp)
        starts = np.append(0, group_sizes.cumsum())
        edges = np.interp(np.arange(starts[-1] + 1), starts, group_edges)
        return BinnedLikelihood(edges, starts[:-1], np.diff(cumulative) / self.design_effect)

    def get_cuts(self, transform: UnitIntervalTransform, cell_count: int) -> Floats:
        """Return points equally spaced in the coordinate, moved out of any rounding interval."""
        cuts = transform.inverse(np.arange(1, cell_count) / cell_count)
        successors = self.values.searchsorted(cuts)
        for indices in (
            np.maximum(successors - 1, 0),
            np.minimum(successors, len(self.values) - 1),
        ):
            low, high = self._get_rounding_intervals(indices)
            nearest_ends = np.where(cuts - low < high - cuts, low, high)
            cuts = np.where((low < cuts) & (cuts < high), nearest_ends, cuts)
        coordinates = transform.forward(cuts)
        is_distinct = np.diff(coordinates, prepend=0) > 0.01 / cell_count
        return np.asarray(cuts[is_distinct & (coordinates < 1 - 1e-9)])

    def build_likelihood(
        self, transform: UnitIntervalTransform, cell_count: int
    ) -> BinnedLikelihood:
        """Return the binned likelihood on about `cell_count` cells of the coordinate."""
        binned = self.count_between_cuts(
            transform, self.get_cuts(transform, cell_count), cell_count
        )
        # Only adjacent groups identify the density within a group. Without them it is uniform.
        adjacent_counts = np.convolve(binned.counts, [1, 0, 1])[1:-1]
        return binned.split_groups((adjacent_counts == 0) | (len(self.values) < MIN_GROUP_COUNT))

    def build_empirical_cdf(self, transform: UnitIntervalTransform) -> PiecewiseFunctions:
        """Return the empirical CDF of the coordinate at about 4,096 nodes, linear across ties."""
        binned = self.build_likelihood(transform, 4096)
        nodes = np.append(binned.edges[binned.starts], 1)
        return PiecewiseFunctions(nodes, np.append(0, binned.counts.cumsum())[None] / binned.n)

    def build_histogram(
        self, transform: UnitIntervalTransform, axis: AxisRange
    ) -> tuple[Floats, Floats]:
        """Return the bin edges and the fraction of the observations in each bin, for plotting."""
        visible_fraction = float(np.ptp(transform.forward(np.array([axis.low, axis.high]))))
        cuts = self.get_cuts(
            transform, round(np.clip(4 * self.total_count ** (1 / 3), 8, 100) / visible_fraction)
        )
        low, high = self.get_extremes(1)[:, 0]
        # The outer bins extend to the extremes. Dropping a cut keeps each from being very narrow.
        cuts = cuts[(low < cuts) & (cuts < high)]
        edges = np.r_[low, cuts[1:-1] if len(cuts) > 3 else cuts, high]
        return edges, np.diff(np.r_[0, self.count_up_to(edges[1:])]) / self.total_count

    def get_axis_range(self, low: float, high: float) -> AxisRange:
        """Return the plot range from `low` to `high`, without tails that would dominate it."""
        q01, q25, median, q75, q99 = self.interpolate_ranks(
            self.total_count * np.array([0.01, 0.25, 0.5, 0.75, 0.99])
        )
        if self.values[0] > 0 and q99 > max(100 * q01, 15 * median):
            return AxisRange(max(low, self.values[0] / 2), high, logarithmic=True)
        margin = (q99 - q01) / 2 if q99 - q01 < 10 * (q75 - q25) else 0
        return AxisRange(max(low, q01 - margin), min(high, q99 + margin), logarithmic=False)

    def _get_rounding_intervals(self, indices: Indices) -> tuple[Floats, Floats]:
        """Return the lower and upper ends of the intervals that `values[indices]` represent.

        A repeated value is treated as rounded, and its interval extends halfway to each adjacent
        value. Next to a gap above `MAX_GAP_RATIO`, or at an end, the interval is symmetric.
        """
        windows = indices[:, None] + np.arange(-2, 3)
        values = np.where(
            (windows >= 0) & (windows < len(self.values)),
            self.values.take(windows, mode="clip"),
            np.nan,
        )
        far_left, left, right, far_right = np.diff(values, axis=1).T
        below = np.where(
            left < MAX_GAP_RATIO * np.fmax(far_left, right), left, np.fmin(left, right)
        )
        above = np.where(
            right < MAX_GAP_RATIO * np.fmax(left, far_right), right, np.fmin(left, right)
        )
        is_tied = self.cumulative_counts[indices + 1] - self.cumulative_counts[indices] > 1 + 1e-6
        low, high = np.clip(values[:, 2] + is_tied * np.array([-below, above]) / 2, *self.bounds)
        return low, high
