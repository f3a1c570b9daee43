"""The posterior of a signal that was fitted in a wavelet basis."""

import numpy as np

from credibly._core import Floats, format_count
from credibly.inference.wavelet.interpolation import InterpolatedSignal
from credibly.inference.wavelet.noise import has_colored_noise
from credibly.posterior.base import FitInfo
from credibly.posterior.distributions.process import (
    NoiseEstimate,
    ProcessDistribution,
    ProcessNoise,
)
from credibly.posterior.function import Observations
from credibly.posterior.process import CurvePosterior
from credibly.posterior.report import FitReport, ReportEntry, describe_missing_rows
from credibly.spaces import Domain


def build_signal_posterior(
    info: FitInfo, signal: InterpolatedSignal, domain: Domain, y: Floats
) -> CurvePosterior:
    """Return the posterior for `signal`, which was fitted to `y` at its `locations`."""
    distribution = ProcessDistribution(signal, domain, domain)
    sd, _, spectrum = signal.noise_level
    estimate = NoiseEstimate(np.zeros(1), np.array([sd]), spectrum.correlation)
    return CurvePosterior(
        info,
        distribution,
        domain,
        ProcessNoise(distribution, estimate),
        observations=Observations(signal.locations, y, np.zeros(len(y), np.bool_)),
    )


def build_signal_report(
    signal: InterpolatedSignal,
    domain: Domain,
    y: Floats,
    missing_count: int,
    *,
    is_noise_known: bool,
) -> FitReport:
    noise_sd, noise_dof, spectrum = signal.noise_level
    prior = signal.rank_distribution.describe_prior()
    source = "specified" if is_noise_known else "estimated from the finest detail coefficients"
    if not spectrum.is_white:
        source = f"and correlated, with lag-1 autocorrelation {spectrum.correlation:.2f}"
    details = [
        ReportEntry("prior", f"Prior: {prior}.", prior),
        ReportEntry("noise", f"Noise: sd {noise_sd:.3g}, {source}.", noise_sd),
        *describe_missing_rows(missing_count),
    ]
    warnings = []
    if np.isfinite(noise_dof) and spectrum.is_white and has_colored_noise(y):
        text = (
            "the detail coefficients grow at coarser levels, and that is fitted as signal. If the "
            "cause is correlated noise, omit prior, or use curve if it is stronger than 0.9."
        )
        warnings.append(ReportEntry("correlated_noise", text))
    if (rms_residual := np.sqrt(np.mean((y - signal.mean(signal.locations)) ** 2)) / noise_sd) > 2:
        text = (
            f"the RMS residual is {rms_residual:.3g} times the noise sd. "
            "The scale of prior may be too small: increase or omit it."
        )
        warnings.append(ReportEntry("lack_of_fit", text, float(rms_residual)))
    return FitReport(f"Signal: {format_count(len(y), 'sample')}, from {domain}", details, warnings)
