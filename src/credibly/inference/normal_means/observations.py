"""Normal observations, with interpolation and binning to avoid evaluating a function at each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from credibly._core import Floats, Indices, Mask
from credibly._numerics import normal
from credibly._numerics.chebyshev import (
    CHUNK_SIZE,
    PiecewiseChebyshev,
    VectorFunction,
    assign_cells,
    get_relative_tolerance,
)
from credibly._numerics.logarithms import log_sum_exp_columns
from credibly.inference.normal_means.variances import EstimatedVariances
from credibly.priors.scalar_posterior import ScalarUpdate, Slab
from credibly.priors.scalar_posterior.noise_mixture import NoiseMixture, NoiseMixtureUpdate
from credibly.priors.scalar_posterior.normal_mixture import NormalMixture

# Below this size, interpolation saves less time than loading the Numba kernels takes.
MIN_INTERPOLATION_SIZE = 8192
MIN_GROUP_INTERPOLATION_SIZE = 512
MAX_BLOCK_SIZE = 2**19  # Larger data are processed in blocks, to bound memory use.
MAX_LINEAR_Z = 8.0  # Beyond this |z|, the widths of cells and bins are proportional to z.
# Bins per unit. The factor π keeps round numbers off the edges, where rounding could move them.
LINE_BIN_DENSITY, PLANE_BIN_DENSITIES = np.pi * 2.5, np.pi * np.array([[0.8], [1.5]])
LINE_WIDTH = 0.125  # Of a cell in z alone.
UNIT_SE = np.ones(1)


class Precision(NamedTuple):
    """The cells of a planar interpolation, and its tolerance over that of `get_relative_tolerance`.

    A cell has a `width` in z, and is `aspect_ratio` times as long in log se.
    """

    width: float
    aspect_ratio: float
    tolerance_factor: float


EXACT = Precision(0.5, 1.0, 1.0)
# Errors stay within 0.01 standard errors, which is far below that of an estimated prior.
APPROXIMATE = Precision(2.0, 2.0, 1e8)


@dataclass(frozen=True, eq=False)
class ObservationBatch:
    """A few values z = θ / se + noise. The noise is N(0, 1) unless it is a scale mixture."""

    z: Floats
    se: Floats
    noise: NoiseMixture | None

    def compute_log_null(self) -> Floats:
        """Return the log density of each z if θ is zero."""
        if (noise := self.noise) is None:
            return normal.log_pdf(self.z)
        log_densities = normal.log_pdf(self.z / noise.ratios) - np.log(noise.ratios)
        return log_sum_exp_columns(noise.log_weights + log_densities)

    def compute_log_densities(self, mixture: NormalMixture) -> Floats:
        """Return the log density of each z (columns) under each component (rows)."""
        if (noise := self.noise) is None:
            return mixture.log_densities(self.z, self.se)
        log_densities = mixture.log_densities(self.z, self.se, noise.ratios[:, None])
        return log_sum_exp_columns(noise.log_weights[:, None] + log_densities)

    def condition(self, slab: Slab) -> ScalarUpdate:
        """Return the posterior of each θ / se under `slab`."""
        if self.noise is None:
            return slab.condition_on(self.z, self.se)
        if isinstance(slab, NormalMixture):  # A mixture of mixtures is one mixture, and faster.
            return slab.condition_on(self.z, self.se, *self.noise)
        return NoiseMixtureUpdate(slab.condition_on, self.z, self.se, self.noise)


@dataclass(frozen=True, eq=False)
class BinnedObservations(ObservationBatch):
    """Weighted points that approximate the data when a prior is fitted."""

    counts: Floats
    se_lower_edges: Floats  # The lower edge of each point's bin of standard errors.

    def take(self, rows: Mask) -> BinnedObservations:
        noise = self.noise and self.noise.take(rows)
        return BinnedObservations(
            self.z[rows], self.se[rows], noise, self.counts[rows], self.se_lower_edges[rows]
        )

    def standardize(self) -> BinnedObservations:
        """Return the same values as observations of θ / se."""
        bins = Bins.from_points(_compress_tails(self.z)[None], self.counts)
        noise = self.noise and _average_noise(self.noise, bins)
        return bins.to_observations(self.z, np.zeros(len(bins.totals)), 1.0, noise)


@dataclass(frozen=True, eq=False)
class NormalObservations:
    """The values z = θ / se + noise. `se` is positive, with shape (n,), or (1,) if common.

    The noise is N(0, 1) unless there are `variances`, of which `se` is then a point estimate.
    """

    z: Floats
    se: Floats
    variances: EstimatedVariances | None = None
    precision: Precision = EXACT
    is_standardized: bool = False  # Whether θ / se takes the place of θ, so that `se` is 1.

    @cached_property
    def typical_se(self) -> float:
        """The geometric mean of `se`, winsorized at the quartiles. A median could jump."""
        if len(self.se) == 1:
            return float(self.se[0])
        low, high = np.quantile(self.se, [0.25, 0.75])
        return float(low * np.exp(np.log(np.clip(self.se, low, high) / low).mean()))

    @cached_property
    def normal_scores(self) -> Floats:
        """The standard normal quantiles that have the same null tail probabilities as `z`."""
        if self.variances is None:
            return self.z

        def compute_scores(batch: ObservationBatch) -> Floats:
            ratios, log_weights = cast(NoiseMixture, batch.noise)
            log_tails = log_sum_exp_columns(log_weights + log_ndtr(-np.abs(batch.z) / ratios))
            return np.copysign(ndtri_exp(log_tails), batch.z)[None]

        return np.asarray(replace(self, precision=APPROXIMATE).map(compute_scores)[0])

    def take(self, rows: Indices | slice) -> Self:
        """Return the observations in `rows`, with a common `se` if theirs are equal."""
        se = self.se if len(self.se) == 1 else self.se[rows]
        se = se[:1] if len(se) and se.min() == se.max() else se
        return replace(
            self, z=self.z[rows], se=se, variances=self.variances and self.variances.take(rows)
        )

    def inflate_noise(self, factor: float) -> Self:
        """Return the observations of the same x, with standard errors `factor` times as large."""
        variances = self.variances and replace(
            self.variances, scales=factor * self.variances.scales
        )
        return replace(self, z=self.z / factor, se=factor * self.se, variances=variances)

    def standardize(self) -> Self:
        return replace(self, se=UNIT_SE, is_standardized=True)

    def to_batch(self) -> ObservationBatch:
        se = np.broadcast_to(self.se, len(self.z))
        return ObservationBatch(self.z, se, self.variances.get_noise() if self.variances else None)

    def map(
        self,
        function: Callable[[ObservationBatch], Floats],
        tolerance: VectorFunction = get_relative_tolerance,
    ) -> Floats:
        """Return a smooth `function` of every observation, with shape (output_count, n)."""
        parts = self._partition()
        for index, (rows, is_interpolated) in enumerate(parts):
            part = self if len(parts) == 1 else self.take(rows)
            results = (
                part._interpolate(function, tolerance)
                if is_interpolated
                else function(part.to_batch())
            )
            if len(parts) == 1:
                return results
            if not index:
                values = np.empty((len(results), len(self.z)))
            values[:, rows] = results
        return values

    def _partition(self) -> list[tuple[Indices | slice, bool]]:
        """Return sets of rows, and whether each is interpolated or is evaluated directly."""
        n = len(self.z)
        if self.variances is None:
            size = CHUNK_SIZE if n < MIN_INTERPOLATION_SIZE else MAX_BLOCK_SIZE
            return [(slice(k, k + size), size > CHUNK_SIZE) for k in range(0, max(n, 1), size)]
        groups = self.variances.group_indices
        is_large = np.bincount(groups) >= MIN_GROUP_INTERPOLATION_SIZE
        is_large &= n >= MIN_INTERPOLATION_SIZE // 2
        row_sets = [(np.flatnonzero(groups == k), True) for k in np.flatnonzero(is_large)]
        row_sets.append((np.flatnonzero(~is_large[groups]), False))
        return [
            (rows[k : k + size], is_interpolated)
            for rows, is_interpolated in row_sets
            for size in [MAX_BLOCK_SIZE if is_interpolated else CHUNK_SIZE // 8]
            for k in range(0, len(rows), size)
        ]

    def _interpolate(
        self, function: Callable[[ObservationBatch], Floats], tolerance: VectorFunction
    ) -> Floats:
        """Return `map` for rows that differ only in z, and in their se or their variance's key."""

        width, aspect_ratio, factor = self.precision
        keys = self.variances.keys if self.variances else np.log(self.se)
        origin = float(keys.min())  # A narrow range of keys then lies within one cell.

        def evaluate_at_coordinates(points: Floats) -> Floats:
            z, node_keys = _expand_tails(points[0]), origin + aspect_ratio * points[-1]
            if self.variances is None:
                se = self.se if len(points) == 1 else np.exp(node_keys)
                return function(ObservationBatch(z, se, None))
            variances = self.variances.with_keys(node_keys, int(self.variances.group_indices[0]))
            se = UNIT_SE if self.is_standardized else variances.get_se()
            return function(ObservationBatch(z, se, variances.get_noise()))

        points = [_compress_tails(self.z), (keys - origin) / aspect_ratio]
        points = points if self.variances or len(keys) > 1 else points[:1]
        if len(points) == 1:  # One dimension takes little time at any precision.
            width, factor = LINE_WIDTH, 1.0
        cells = PiecewiseChebyshev.from_points(np.array(points), width)
        return cells.interpolate(evaluate_at_coordinates, lambda values: factor * tolerance(values))

    @cached_property
    def binned(self) -> BinnedObservations:
        """The binned data, which move a fitted parameter by a small fraction of its error."""
        points = [_compress_tails(self.z)]
        if len(self.se) > 1:
            points.append(np.log(self.se / self.typical_se))
        bins = Bins.from_points(np.array(points))
        log_se = bins.average(points[1]) if len(points) > 1 else np.zeros(len(bins.totals))
        return bins.to_observations(self.z, log_se, self.typical_se, self._bin_noise(bins))

    def _bin_noise(self, bins: Bins) -> NoiseMixture | None:
        """Return the mean noise of each bin, from that at the mean key of each of its groups."""
        if (variances := self.variances) is None:
            return None
        group_count = len(variances.tables)
        pairs = bins.indices * group_count + variances.group_indices
        counts = np.bincount(pairs)
        occupied = np.flatnonzero(counts)
        keys = np.bincount(pairs, variances.keys)[occupied] / counts[occupied]
        noise = variances.with_keys(keys, occupied % group_count).get_noise()
        return _average_noise(
            noise, Bins(occupied // group_count, counts[occupied].astype(np.float64))
        )


@dataclass(frozen=True, eq=False)
class Bins:
    """An assignment of values, with the weights `counts`, to bins that are all occupied."""

    indices: Indices
    counts: Floats | None = None

    @classmethod
    def from_points(cls, points: Floats, counts: Floats | None = None) -> Bins:
        """Return small bins of z, or of z and log se."""
        densities = LINE_BIN_DENSITY if len(points) == 1 else PLANE_BIN_DENSITIES
        cells = assign_cells(points * densities + 0.5)
        return cls((np.cumsum(np.bincount(cells) > 0) - 1)[cells], counts)

    @cached_property
    def totals(self) -> Floats:
        return np.bincount(self.indices, self.counts).astype(np.float64)

    def average(self, values: Floats) -> Floats:
        weighted = values if self.counts is None else self.counts * values
        return np.bincount(self.indices, weighted) / self.totals

    def to_observations(
        self, z: Floats, log_se: Floats, typical_se: float, noise: NoiseMixture | None
    ) -> BinnedObservations:
        """Return two points for each bin, with its count, and its mean and variance of `z`."""
        means = self.average(z)
        residuals = z - means[self.indices]
        squares = residuals * residuals
        # The point with the smaller count lies on the side to which the bin is skewed.
        signed_sds = np.copysign(np.sqrt(self.average(squares)), self.average(squares * residuals))
        smaller_counts = self.totals // 2
        larger_counts = self.totals - smaller_counts
        ratio = np.sqrt(np.maximum(smaller_counts, 1) / larger_counts)
        density = PLANE_BIN_DENSITIES[1, 0]
        log_edges = (np.floor(log_se * density + 0.5) - 0.5) / density
        return BinnedObservations(
            np.concatenate([means + signed_sds / ratio, means - signed_sds * ratio]),
            typical_se * np.exp(np.tile(log_se, 2)),
            noise and noise.take(np.tile(np.arange(len(self.totals)), 2)),
            counts := np.concatenate([smaller_counts, larger_counts]),
            typical_se * np.exp(np.tile(log_edges, 2)),
        ).take(counts > 0)


def _average_noise(noise: NoiseMixture, bins: Bins) -> NoiseMixture:
    log_ratios, log_weights = (
        np.array([bins.average(row) for row in rows])
        for rows in (np.log(noise.ratios), noise.log_weights)
    )
    return NoiseMixture(np.exp(log_ratios), log_weights - log_sum_exp_columns(log_weights))


def _compress_tails(z: Floats) -> Floats:
    points = z.copy()
    tails = np.flatnonzero(np.abs(z) > MAX_LINEAR_Z)
    points[tails] = np.copysign(MAX_LINEAR_Z * (1 + np.log(abs(z[tails]) / MAX_LINEAR_Z)), z[tails])
    return points


def _expand_tails(points: Floats) -> Floats:
    magnitudes = np.abs(points)
    tails = np.copysign(MAX_LINEAR_Z * np.exp(magnitudes / MAX_LINEAR_Z - 1), points)
    return np.where(magnitudes > MAX_LINEAR_Z, tails, points)
