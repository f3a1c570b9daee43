"""The reports of `align` and `symmetry_center`."""

import numpy as np

from credibly._core import format_count, format_prior
from credibly.models.shift.data import CommonSignal
from credibly.posterior import ReportEntry
from credibly.priors.series import SpectralPrior
lazy from credibly.models.shift.periodic import DelayLikelihood


def describe_fit(
    signal: CommonSignal,
    likelihood: DelayLikelihood,
    prior: SpectralPrior | None,
    null_probability: float,
) -> list[ReportEntry]:
    """Return the report's details."""
    sds = signal.noise_sds[: len(signal.series)].tolist()
    source = "specified" if likelihood.spectra.specified_noise_sds else "estimated"
    text = f"Noise: sd {' and '.join(f'{sd:.3g}' for sd in sds)}, {source}."
    details = [ReportEntry("noise", text, sds)]
    if prior:
        details.append(ReportEntry("prior", f"Prior: {format_prior(prior)}.", prior))
    elif likelihood.noise_coherence and null_probability < 0.5:
        details.append(
            ReportEntry(
                "noise_coherence",
                f"The white components' correlation is {likelihood.noise_coherence:.2g}.",
                likelihood.noise_coherence,
            )
        )
    has_gain = not (prior or likelihood.spectra.is_mirrored) and null_probability < 0.5
    if has_gain and (signal.gain < 0 or not likelihood.noise_coherence):
        details.append(
            ReportEntry(
                "gain",
                f"The second series has {signal.gain:.3g} times the gain of the first.",
                signal.gain,
            )
        )
    if null_probability < 0.5 and 0 < likelihood.signal_coherence < 0.995:
        details.append(
            ReportEntry(
                "signal_coherence",
                f"The signal's coherence is only {likelihood.signal_coherence:.2g}.",
                likelihood.signal_coherence,
            )
        )
    if missing_count := sum(int(np.isnan(row).sum()) for row in signal.series):
        details.append(
            ReportEntry(
                "missing_samples",
                f"Linearly interpolated: {format_count(missing_count, 'missing sample')}.",
                missing_count,
            )
        )
    if likelihood.is_corrected:
        details.append(
            ReportEntry(
                "sandwich_correction",
                "The peak is a sandwich estimate: the noise is heteroscedastic or very small.",
            )
        )
    return details


def list_warnings(
    n: int, mode: float, bounds: tuple[float, float], null_probability: float, is_mirrored: bool
) -> list[ReportEntry]:
    """Return the report's warnings."""
    warnings = []
    if null_probability > 0.025:
        key, null_model = (
            ("no_symmetry", "no symmetry")
            if is_mirrored
            else ("no_common_signal", "no common signal")
        )
        warnings.append(
            ReportEntry(
                key,
                f"with probability {null_probability:.2g}, the data have {null_model}.",
                null_probability,
            )
        )
    if (
        null_probability < 0.5
        and min(np.abs(np.subtract(bounds, mode))) < np.ptp(bounds) / 2000
        and np.ptp(bounds) < (n / 2 if is_mirrored else n)
    ):
        warnings.append(
            ReportEntry(
                "mode_at_bound",
                f"the mode, {mode:.5g}, is at the max_shift bound. The truth may be outside it.",
                mode,
            )
        )
    return warnings


def describe_sign(probability: float) -> list[ReportEntry]:
    """Return a warning if the more probable sign of the gain has a `probability` below 1."""
    text = f"with probability {1 - probability:.2g}, the gain has the other sign, at another delay."
    return [ReportEntry("ambiguous_sign", text, 1 - probability)] if probability < 1 else []
