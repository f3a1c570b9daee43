"""The validated input of `curve`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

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
from credibly.inference.conjugate.gram import AggregatedData
from credibly.priors import FunctionPrior
from credibly.spaces import Domain
from credibly.spaces.domain import find_missing_points
from credibly.spaces.interval import Interval, format_point, to_points


class CurveOptions(NamedTuple):
    """The arguments of `curve` besides x and y, and the period of any season."""

    family: str | None
    trials: Any
    exposure: Any
    groups: Any
    prior: FunctionPrior | None
    noise: Any
    space: Domain | None
    period: float | None = None


@dataclass(frozen=True, eq=False)
class CurveData:
    """The complete rows of x and y, sorted in the traversal order of the space.

    Rows with equal coordinates are replicates, and form one group.

    Attributes
    ----------
    domain
        The domain on which the prior is defined.
    coordinates
        Shape `(row_count,)` on an interval; otherwise one row for each observation.
    sort_keys
        Nondecreasing positions in the traversal. On an interval, the array `coordinates` itself.
    y
        The responses, shape `(row_count,)`.
    noise_sds
        The fixed noise sd, shape `(1,)` or `(row_count,)`; None if it is estimated.
    input_indices
        The index of each row in the caller's input.
    missing_count
        The number of rows excluded for a missing value.
    has_group_noise
        Whether replicates have a noise component in common. Only the group means then inform the
        fit's noise variance.
    """

    domain: Domain
    coordinates: Floats
    sort_keys: Floats
    y: Floats
    noise_sds: Floats | None
    input_indices: Indices
    missing_count: int
    has_group_noise: bool = False

    @classmethod
    def from_inputs(
        cls, x: Any, y: ArrayLike, noise: ArrayLike | None, domain: Domain | None
    ) -> CurveData:
        """Validate the arguments of `curve`, exclude incomplete rows and sort the others."""
        responses = to_vector(y, "y")
        # The range of ordered x may define the domain, so their coordinates are computed later.
        is_ordered = domain is None or domain.is_ordered
        locations = (
            domain.to_coordinates(x, "x") if domain and not is_ordered else to_points(x, "x")
        )
        check_aligned("y", y, "x", x, row_count=len(locations))
        is_missing = find_missing_points(locations) | np.isnan(responses)
        if noise is None:
            sds = None
        elif np.ndim(noise) == 0:
            sds = np.array([check_number(np.asarray(noise).item(), "noise")])
        else:
            sds = to_vector(noise, "noise")
            check_aligned("noise", noise, "y", y)
            check_aligned("noise", noise, "x", x, row_count=len(locations))
            raise_for_invalid_rows(
                sds <= 0, sds, "noise", "be positive", "It is a standard deviation."
            )
            is_missing |= np.isnan(sds)
        if is_missing.all():
            raise InputError(
                f"x and y have no complete row (row count: {len(responses):,}). Pass at least one "
                "row in which no value of x, y or noise is missing."
            )
        indices = np.flatnonzero(~is_missing)
        locations[is_missing] = locations[indices[0]]
        if domain is None:
            if (low := locations.min()) == (high := locations.max()):
                raise InputError(
                    f"Every x is {format_point(low)}. Pass at least two distinct values of x."
                )
            domain = Interval(low, high)
        coordinates = domain.to_coordinates(locations, "x") if is_ordered else locations
        del locations
        indices = _sort_indices(sort_keys := domain.get_sort_key(coordinates), indices)
        missing_count = len(responses) - len(indices)
        warn_missing(missing_count, len(responses))
        if sds is not None and len(sds) > 1:
            sds = sds[indices]
        coordinates = coordinates[indices]
        sort_keys = coordinates if is_ordered else sort_keys[indices]
        return cls(domain, coordinates, sort_keys, responses[indices], sds, indices, missing_count)

    def rescale(self, factor: float) -> CurveData:
        """Return the data with y and its noise multiplied by `factor`."""
        noise_sds = None if self.noise_sds is None else factor * self.noise_sds
        return replace(self, y=factor * self.y, noise_sds=noise_sds)

    @cached_property
    def group_starts(self) -> Indices | None:
        """The index of the first row of each group; None if there are no replicates."""
        is_start = self.sort_keys[1:] != self.sort_keys[:-1]
        if self.coordinates.ndim > 1 and not is_start.all():
            is_start |= (self.coordinates[1:] != self.coordinates[:-1]).any(axis=1)
        return None if is_start.all() else np.flatnonzero(np.append(True, is_start))

    @property
    def distinct_coordinates(self) -> Floats:
        return (
            self.coordinates if self.group_starts is None else self.coordinates[self.group_starts]
        )

    @property
    def group_count(self) -> int:
        """The number of distinct coordinates."""
        return len(self.y if self.group_starts is None else self.group_starts)

    @property
    def group_sizes(self) -> Indices:
        """The number of rows in each group, shape `(group_count,)`."""
        starts = np.arange(len(self.y)) if self.group_starts is None else self.group_starts
        return np.diff(starts, append=len(self.y))

    @property
    def within_group_variance(self) -> float:
        """The pooled variance of y among replicates."""
        groups = replace(self, has_group_noise=False).aggregate_groups(float(self.y[0]), np.ones(1))
        return groups.within_ss / max(len(self.y) - self.group_count, 1)

    def broadcast_to_rows(self, values: Floats) -> Floats:
        """Expand `values` from shape `(group_count,)` to `(row_count,)`."""
        return values if self.group_starts is None else np.repeat(values, self.group_sizes)

    def average_replicates(self, values: Floats) -> Floats:
        """Replace each of `values`, shape `(row_count,)`, by the mean of its group."""
        if self.group_starts is None:
            return values
        return self.broadcast_to_rows(np.add.reduceat(values, self.group_starts) / self.group_sizes)

    def aggregate_groups(self, offset: float, noise_sds: Floats) -> AggregatedData:
        """Return the precision-weighted group means of `y - offset`."""
        y = self.y - offset
        if (starts := self.group_starts) is None:
            return AggregatedData(self.coordinates, y, 1 / noise_sds, len(y), 0.0, self.sort_keys)
        weights = np.broadcast_to(noise_sds**-2, len(y))
        group_weights = np.add.reduceat(weights, starts)
        means = np.add.reduceat(weights * y, starts) / group_weights
        return AggregatedData(
            self.coordinates[starts],
            means,
            np.sqrt(group_weights),
            len(means if self.has_group_noise else y),
            0.0
            if self.has_group_noise
            else float(weights @ (y - self.broadcast_to_rows(means)) ** 2),
            self.sort_keys[starts],
        )


def _sort_indices(sort_keys: Floats, indices: Indices) -> Indices:
    """Return `indices` sorted by `sort_keys[indices]`, which must lie in [0, 1].

    Each index is packed into the low bits of its key, which is five times as fast as `argsort`.
    """
    keys = sort_keys if len(indices) == len(sort_keys) else sort_keys[indices]
    if (keys[1:] >= keys[:-1]).all():
        return indices
    bit_count = len(sort_keys).bit_length()
    packed = (keys * 2.0 ** (62 - bit_count)).astype(np.int64)
    packed <<= bit_count
    packed |= indices
    packed.sort()
    packed &= (1 << bit_count) - 1
    return packed.astype(np.intp, copy=False)
