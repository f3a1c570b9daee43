"""The report of a density fit."""

import math
from typing import Any

import numpy as np

from credibly.inference.mcmc.diagnostics import Diagnostics
from credibly.models.density.data import DensityData
from credibly.models.density.log_density import DensityFit
from credibly.posterior import (
    FitReport,
    ReportEntry,
    describe_missing_rows,
    describe_sampler,
)
from credibly.spaces.transforms.unit_interval import UnitIntervalTransform

# If one value has more than this fraction of the observations, rounding affects the posterior.
MAX_TIED_FRACTION = 0.25
# A value that is this many times as frequent as the adjacent values is treated as an atom.
MIN_ATOM_COUNT_RATIO = 5


def format_title(quantity: str, data: DensityData) -> str:
    """Return the report title for `quantity`, such as "Density"."""
    return f"{quantity} of {data.total_count:,.10g} observations"


def build_report(
    data: DensityData,
    transform: UnitIntervalTransform,
    fit: DensityFit[Any],
    diagnostics: Diagnostics | None,
) -> FitReport:
    """Return the model choices and warnings of a univariate density fit."""
    low, high = data.bounds
    support = {
        (True, True): f"from {low:.6g} to {high:.6g}",
        (True, False): f"{low:.6g} or more",
        (False, True): f"{high:.6g} or less",
        (False, False): "the real line",
    }[math.isfinite(low), math.isfinite(high)]
    details = [
        *describe_missing_rows(data.missing_count),
        ReportEntry("support", f"Support: {support}.", data.bounds),
        fit.prior_entry,
    ]
    warnings = []
    if centers := [component.center for component in transform.components]:
        text = (
            "The data are concentrated, so the prior's coordinate has higher resolution near "
            f"{', '.join(f'{center:.4g}' for center in centers)}."
        )
        details.append(ReportEntry("transform_centers", text, centers))
    is_rounded = (distinct_count := len(data.values)) < data.total_count / 2
    if data.design_effect > 1:
        text = (
            "Repeated values make the counts overstate the information on the density, so the "
            f"effective sample size is {data.total_count / data.design_effect:,.0f}."
        )
        details.append(ReportEntry("design_effect", text, data.design_effect))
    elif is_rounded and diagnostics:  # Every sampled model has a likelihood for rounded data.
        text = f"There are {distinct_count:,} distinct values, which are treated as rounded."
        details.append(ReportEntry("rounding", text, distinct_count))
    elif is_rounded and len(fit.distribution.mean.nodes) > distinct_count:
        text = (
            f"there are at least as many bins as the {distinct_count:,} distinct values, so the "
            "fit reproduces the rounding. Specify fewer bins, or use the default prior."
        )
        warnings.append(ReportEntry("bins_resolve_rounding", text, distinct_count))
    details += describe_sampler(diagnostics)
    warnings += _describe_modal_value(data)
    if fit.is_underresolved:
        text = (
            "the fit does not resolve all the detail in the data, so its band may undercover. "
            "Check x for heaped values, or for a sharp edge that should be passed in bounds."
        )
        warnings.append(ReportEntry("underresolved", text))
    return FitReport(format_title("Density", data), details, warnings)


def _describe_modal_value(data: DensityData) -> list[ReportEntry]:
    """Return a warning if the most frequent value indicates an atom or coarse rounding."""
    # The counts are padded with a zero at each end, so counts[i] is that of data.values[i - 1].
    counts = np.diff(data.cumulative_counts, prepend=0, append=data.total_count)
    index = int(counts.argmax())
    value, count = float(data.values[index - 1]), counts[index]
    prefix = f"{count / data.total_count:.0%} of the data equal {value:.6g}"
    adjacent_count = max(counts[index - 1], counts[index + 1])
    if count > max(MIN_ATOM_COUNT_RATIO * (adjacent_count + 2), 0.02 * data.total_count):
        text = (
            f"{prefix}, far more than for the adjacent values. A density can represent such an "
            "atom only as a spike; cr.distribution allows atoms."
        )
        return [ReportEntry("atom", text, value)]
    text = (
        f"{prefix}. The posterior describes the values before rounding; if they are exact, as "
        "counts are, use cr.distribution."
    )
    is_coarse = count > max(MAX_TIED_FRACTION * data.total_count, 2)
    return [ReportEntry("coarse_rounding", text, value)] if is_coarse else []
