"""Data-dependent transforms from the support to [0, 1]: tail lengths and arcsinh components."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly._core import Floats
from credibly.inference.mixture_weights import estimate_expected_counts
from credibly.models.density.data import DensityData
from credibly.spaces.transforms.unit_interval import ArcsinhComponent, UnitIntervalTransform

MAX_QUANTILE_COUNT = 128  # Components are selected from this many quantiles, not from all the data.
MAX_COMPONENT_COUNT = 8
MIN_CLUSTER_SIZE = 15  # Smaller clusters of observations arise too often at random.
MIN_GAIN = 0.04  # The increase in `TransformCandidate.gain` that each further component must give.
MIN_GAIN_FOR_SPECIFIED_PRIOR = 1.0
TAIL_OBSERVATION_COUNT = 4  # The number of observations at each end that determine its tail length.
MAX_BOUND_DISTANCE = 3.0  # The core extends to a bound within this many tail lengths of the data.
MAX_TAIL_PADDING = 2.0  # In tail lengths.
MIN_SKEW_RATIO = 2.0  # Of the distances from the median to the 2% and 98% quantiles.


@dataclass(frozen=True, eq=False)
class TransformCandidate:
    """A set of arcsinh components, from which the rest of a transform is derived.

    Attributes
    ----------
    extend_to_bounds
        Whether the core extends to each finite bound, however far that is from the data.
    gain
        The mean over the data of the log of the transform's slope, relative to that of a linear
        transform. `generate_refinements` sets it.
    """

    data: DensityData
    extend_to_bounds: bool = False
    components: tuple[ArcsinhComponent, ...] = ()
    gain: float = 0.0

    @cached_property
    def transform(self) -> UnitIntervalTransform:
        """The transform, with each tail length estimated by a mean excess, as in Hill (1975).

        A tail is therefore short where the density ends sharply, so the log density of the
        coordinate needs no high curvature there.
        """
        extremes = self.data.get_extremes(TAIL_OBSERVATION_COUNT + 1)

        def estimate_tail_lengths(transform: UnitIntervalTransform) -> Floats:
            stretched = transform.standardize(extremes.ravel()).reshape(2, -1)
            # An arcsinh component makes the tail a power law in x. These limits keep its variance
            # finite.
            limits = transform.standardize(
                extremes[:, 0] + np.array([-0.5, 0.5]) * np.ptp(self._range)
            )
            mean_excess = np.abs(stretched[:, :-1] - stretched[:, -1:]).mean(axis=1)
            return np.asarray(np.clip(mean_excess, 1e-9, np.abs(limits - stretched[:, 0])))

        transform = UnitIntervalTransform(self.data.bounds, self._range, components=self.components)
        distances = np.abs(transform.standardize(np.array(self.data.bounds)) - [0, 1])
        is_closed = np.isfinite(distances) & (
            self.extend_to_bounds
            | (distances < MAX_BOUND_DISTANCE * estimate_tail_lengths(transform))
        )
        low, high = np.where(is_closed, self.data.bounds, transform.data_range).tolist()
        transform = replace(transform, data_range=(low, high))
        tails = np.where(is_closed, 0, estimate_tail_lengths(transform))
        # Where the density decays gradually, pad the linear range so that the prior can continue
        # the tail.
        padding = tails * np.clip(
            self.data.total_count * tails / (2 * TAIL_OBSERVATION_COUNT) - 1, 0, MAX_TAIL_PADDING
        )
        return replace(transform, margins=tuple(tails), linear_range=(-padding[0], 1 + padding[1]))

    def generate_refinements(self) -> Iterator[TransformCandidate]:
        """Yield candidates with one more component each, selected greedily by `gain`."""
        proposals = self._propose_components()
        slopes = self._compute_relative_slopes(proposals)
        ones = fitted = np.ones(len(self._quantiles))
        indices = []
        for _ in range(MAX_COMPONENT_COUNT if proposals else 0):
            gains = [np.log(step * slopes + (1 - step) * fitted).mean(1) for step in (0.3, 0.7, 1)]
            indices.append(int(np.max(gains, axis=0).argmax()))
            basis = np.array([ones, *slopes[indices]])  # Row 0 is the linear component.
            weights = estimate_expected_counts(basis, ones, 0.0)
            weights = np.where(weights > 1e-4, weights, 0)
            weights /= weights.sum()
            previous, fitted = fitted, weights @ basis
            if np.log(fitted / previous).mean() < max(MIN_GAIN, 3 / self.data.total_count):
                return
            components = tuple(
                proposals[index]._replace(weight=weight)
                for index, weight in zip(indices, weights[1:].tolist(), strict=True)
                if weight
            )
            yield replace(self, components=components, gain=float(np.log(fitted).mean()))

    def generate_log_candidates(self) -> Iterator[TransformCandidate]:
        """Yield a shifted log for skewed data, and a logit for data concentrated at both bounds."""
        if self.data.total_count < 2 * TAIL_OBSERVATION_COUNT:
            return
        low, high = self._range
        q02, q10, median, q90, q98 = self.data.interpolate_ranks(
            self.data.total_count * np.array([0.02, 0.1, 0.5, 0.9, 0.98])
        ).tolist()
        min_low_offset, min_high_offset = (
            np.abs(np.diff(self.data.get_extremes(2))[:, 0]) + 1e-12 * np.abs([low, high])
        ).tolist()
        short_side, long_side = sorted((median - q02, q98 - median))
        if long_side > MIN_SKEW_RATIO * short_side > 0:
            # A singularity at this distance from the median makes the three quantiles symmetric on
            # the log scale, as those of a log-normal distribution are.
            distance = short_side * long_side / (long_side - short_side)
            component = (
                _build_log_component(1, low, -max(distance - median + low, min_low_offset))
                if q98 - median > short_side
                else _build_log_component(1, high, max(distance + median - high, min_high_offset))
            )
            yield replace(self, components=(component,))
        if np.isfinite(self.data.bounds).all() and max(q10 - low, high - q90) < (high - low) / 20:
            components = (
                _build_log_component(0.5, low, -3 * min_low_offset),
                _build_log_component(0.5, high, 3 * min_high_offset),
            )
            yield replace(self, components=components)

    def scale_widths(self, factor: float) -> TransformCandidate:
        """Return a copy with each component's width and distance from the data times `factor`."""
        components = []
        for weight, center, width in self.components:
            anchor = min(max(center, self._range[0]), self._range[1])
            components.append(
                ArcsinhComponent(weight, anchor + factor * (center - anchor), factor * width)
            )
        return replace(self, components=tuple(components))

    def has_enough_observations(self) -> bool:
        """Return whether every component covers enough observations.

        A component on a small random cluster would give the density a spurious spike.
        """
        _, centers, widths = np.transpose(self.components)
        anchors = np.clip(centers, *self._range)
        radii = 4 * np.abs(centers - anchors) + widths
        counts = self.data.count_up_to(anchors + radii) - self.data.count_up_to(anchors - radii)
        return bool(np.all(counts >= np.where(anchors == centers, MIN_CLUSTER_SIZE, 3)))

    @cached_property
    def _range(self) -> tuple[float, float]:
        return tuple(self.data.get_extremes(1)[:, 0].tolist())

    @cached_property
    def _quantiles(self) -> Floats:
        count = min(MAX_QUANTILE_COUNT, math.ceil(self.data.total_count))
        return self.data.interpolate_ranks((np.arange(count) + 0.5) * self.data.total_count / count)

    def _compute_relative_slopes(self, components: Sequence[ArcsinhComponent]) -> Floats:
        """Return slopes relative to a linear transform, shape (component_count, quantile_count)."""
        low, high = self._range
        batch = ArcsinhComponent(*np.reshape(components, (-1, 3)).T[:, :, None])
        return (
            batch.differentiate(self._quantiles)
            * (high - low)
            / (batch.evaluate(high) - batch.evaluate(low))
        )

    def _propose_components(self) -> list[ArcsinhComponent]:
        """Return components that span windows of quantiles, or windows at an end of the data."""
        low, high = self._range
        quantiles = self._quantiles.tolist()
        proposals = set()
        max_divisor = min(max(self.data.total_count / MIN_CLUSTER_SIZE, 2), len(quantiles) // 4)
        for window in (
            len(quantiles) // divisor
            for divisor in (2, 3, 4, 6, 8, 12, 16, 32)
            if divisor <= max_divisor
        ):
            for start in range(0, len(quantiles) - window, max(window // 4, 2)):
                left, right = quantiles[start], quantiles[start + window]
                proposals.add(ArcsinhComponent(1, (left + right) / 2, (right - left) / 2))
            proposals |= {
                ArcsinhComponent(1, low, quantiles[window] - low),
                ArcsinhComponent(1, high, high - quantiles[-window - 1]),
            }
        return sorted(
            proposal
            for proposal in proposals
            if proposal.width > 1e-12 * abs(proposal.center) + 1e-300
        )


def _build_log_component(weight: float, end: float, offset: float) -> ArcsinhComponent:
    """Return a component at `end + offset`, narrow enough to act as a logarithm on the data."""
    return ArcsinhComponent(weight, end + offset, abs(offset) / 8 + 1e-300)


def get_default_transform(data: DensityData) -> UnitIntervalTransform:
    """Return the transform for a prior that the user specified.

    Its core is linear, unless a bound is infinite and the data are highly concentrated.
    """
    best = TransformCandidate(data, extend_to_bounds=True)
    if np.isinf(data.bounds).any():
        for candidate in best.generate_refinements():
            if candidate.gain > best.gain + MIN_GAIN_FOR_SPECIFIED_PRIOR:
                best = candidate
    return best.transform
