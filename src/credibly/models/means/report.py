"""The report of a sparse-means fit, with checks of the model against the data."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from credibly._core import format_count
from credibly.inference.normal_means.center import Center
from credibly.models.means.data import MeansData
from credibly.posterior import FitReport, ReportEntry, describe_missing_rows

Z_THRESHOLD = 4.0  # A count must exceed its limit by this many standard errors to cause a warning.
PROBABILITY_WITHIN_ONE_SD = math.erf(1 / math.sqrt(2))


def build_report(
    data: MeansData, design_entries: Sequence[ReportEntry], prior_entry: ReportEntry | None
) -> FitReport:
    """Return the report. `prior_entry` is `None` if every value is missing or known."""
    known_count, noisy_count = len(data.known_values), len(data.observations.z)
    details = [*design_entries, *describe_missing_rows(len(data.x) - noisy_count - known_count)]
    if known_count:
        text = f"Known exactly (se = 0): {format_count(known_count, 'value')}."
        details.append(ReportEntry("known_values", text, known_count))
    if prior_entry:
        details += [*_describe_center(data.center), _describe_noise(data), prior_entry]
    return FitReport(
        f"Sparse means: {format_count(noisy_count + known_count, 'value')}",
        details,
        [entry for entry in (_check_centering(data), _check_null_dispersion(data)) if entry],
    )


def _describe_center(center: Center) -> list[ReportEntry]:
    if not (center.value or center.sd):
        return []
    source = f"estimated, with standard error {center.sd:.2g}" if center.sd else "as specified"
    return [
        ReportEntry("center", f"Centre of the null: {center.value:.4g}, {source}.", center.value)
    ]


def _describe_noise(data: MeansData) -> ReportEntry:
    if data.df is not None and (variances := data.observations.variances):
        df_text = " to ".join(f"{df:.3g}" for df in np.unique([data.df.min(), data.df.max()]))
        prior_df = 2 * variances.prior.shape
        text = f"Standard errors: estimated with df = {df_text}"
        if prior_df:
            text += ", and moderated by a prior from all rows"
        return ReportEntry("estimated_variances", f"{text}.", prior_df)
    if data.common_se is None:
        low, high = float(data.observations.se.min()), float(data.observations.se.max())
        text = f"Standard errors: {low:.3g} to {high:.3g}, as specified."
        return ReportEntry("noise_range", text, (low, high))
    source = "estimated. For z-scores, pass se=1" if data.is_se_estimated else "as specified"
    return ReportEntry("noise", f"Standard error: {data.common_se:.3g}, {source}.", data.common_se)


def _exceeds_proportion(count: int, total: int, proportion: float) -> bool:
    """Return whether `count` is significantly high for Binomial(`total`, `proportion`)."""
    return count > total * proportion + Z_THRESHOLD * math.sqrt(
        total * proportion * (1 - proportion)
    )


def _check_centering(data: MeansData) -> ReportEntry | None:
    """Return a warning if the signs are more unbalanced than one-sided signals can explain.

    Null values are symmetric about zero, so the limit is stricter for |z| ≤ 1, where they dominate.
    """
    if data.center.sd:
        return None
    z = data.observations.z
    for max_magnitude, max_proportion in ((np.inf, 0.75), (1, 0.55)):
        in_range = np.abs(z) <= max_magnitude
        sign_counts = [int(np.count_nonzero(in_range & has_sign)) for has_sign in (z > 0, z < 0)]
        if _exceeds_proportion(max(sign_counts), sum(sign_counts), max_proportion):
            median = float(np.nanmedian(data.x))
            return ReportEntry(
                "off_center",
                f"the values have the median {median:.3g}, not {data.center.value:g}. "
                "If that is a baseline and not an effect, pass center='estimate'.",
                median,
            )
    return None


def _check_null_dispersion(data: MeansData) -> ReportEntry | None:
    """Return a warning if |z| < 1 is more frequent than under pure noise. Signals make it rarer."""
    observations = data.observations
    if observations.variances:  # The scores then take time, and a subsample serves a warning.
        observations = observations.take(slice(None, None, len(data.x) // 4000 + 1))
    z = observations.normal_scores
    central_count = int(np.count_nonzero(np.abs(z) < 1))
    if not _exceeds_proportion(central_count, len(z), PROBABILITY_WITHIN_ONE_SD + 0.02):
        return None
    sd_ratio = float(np.median(np.abs(z)) / ndtri(0.75))
    hint = (
        "The noise may be non-normal or heteroscedastic; pass se for each value."
        if data.is_se_estimated
        else "Real effects will be missed. Check se, or omit it to have it estimated."
    )
    return ReportEntry(
        "underdispersed_null",
        f"the null is narrower than se: its sd is {sd_ratio:.2g} times se. {hint}",
        sd_ratio,
    )
