"""Distinguish ties due to rounding from ties due to duplicated observations."""

from dataclasses import replace

import numpy as np

from credibly.models.density.data import DensityData
from credibly.spaces.transforms.unit_interval import UnitIntervalTransform

# Fewer unevenly spaced values with counts may be the classes of a frequency table.
MIN_DISTINCT_COUNT = 30
DISPERSION_BIN_COUNT = 1024  # Twice the maximum basis size.
MIN_DESIGN_EFFECT = 1.5  # Smaller estimates are ignored.
MAX_DISTINCT_COUNT_TO_MERGE = 10**5  # Among more distinct values, near ties occur at random.
# A larger mean count per distinct value would determine each group's probability so precisely,
# relative to the density within the group, that the posterior could not be sampled.
MAX_MEAN_COUNT = 10**5


def adjust_for_ties(data: DensityData) -> DensityData:
    """Return `data` with near ties merged and with its `design_effect` estimated."""
    data = _merge_near_ties(data)
    lower_limit = data.total_count / MAX_MEAN_COUNT / len(data.values)
    return replace(data, design_effect=max(_estimate_design_effect(data), lower_limit))


def _merge_near_ties(data: DensityData) -> DensityData:
    """Merge values that differ only by floating-point error.

    Such values arise as sums of rounded numbers, or from storage in single precision.
    """
    if len(values := data.values) > MAX_DISTINCT_COUNT_TO_MERGE:
        return data
    gaps = np.diff(values)
    iqr = float(np.ptp(np.quantile(values, [0.25, 0.75])))
    is_tie = gaps < np.clip(3e-7 * np.abs(values[1:]), 1e-12 * iqr, 1e-5 * iqr)
    if not is_tie.any() or np.median(gaps[~is_tie]) < 1000 * gaps[is_tie].max():
        return data
    is_start = np.r_[True, ~is_tie, True]
    return replace(
        data, values=values[is_start[:-1]], cumulative_counts=data.cumulative_counts[is_start]
    )


def _estimate_design_effect(data: DensityData) -> float:
    """Return the variance of the counts, relative to that for independent observations.

    Without this factor, duplicated rows or goods priced in lots would be fitted as many spikes.
    """
    if len(data.values) < MIN_DISTINCT_COUNT or data.total_count < 1.1 * len(data.values):
        return 1.0
    counts, gaps = np.diff(data.cumulative_counts), np.diff(data.values)
    counts = np.minimum(counts, np.quantile(counts, 0.99))  # A few atoms are not overdispersion.
    effect = float(counts @ counts / counts.sum())
    is_regular = np.abs(np.log(gaps[1:] / gaps[:-1])) < 0.1
    # 5% of adjacent random gaps are this similar. Even a sparsely occupied lattice has far more.
    if max(is_regular.mean(), np.average(is_regular, weights=counts[1:-1])) > 0.15:
        effect = (
            min(effect, _estimate_dispersion(data))
            if len(counts) > 2 * DISPERSION_BIN_COUNT
            else 1.0
        )
    return effect if effect > MIN_DESIGN_EFFECT else 1.0


def _estimate_dispersion(data: DensityData) -> float:
    """Return the dispersion index of the counts in narrow bins, from their second differences."""
    low, high = data.interpolate_ranks(data.total_count * np.array([0.05, 0.95])).tolist()
    binned = data.build_likelihood(
        UnitIntervalTransform(data.bounds, (low, high), (1e-9, 1e-9)), DISPERSION_BIN_COUNT
    )
    counts, widths = binned.counts[1:-1], binned.sum_by_group(binned.widths)[1:-1]
    intensities = counts / widths
    local_means = np.convolve(intensities, np.ones(3) / 3, "valid")
    variances = local_means * np.convolve(1 / widths, [1, 4, 1], "valid")
    squares = np.diff(intensities, 2) ** 2
    return float(np.minimum(squares, np.quantile(squares, 0.99)).sum() / (variances.sum() + 1e-300))
