"""The noise estimate and the report of a curve fit."""

import math

import numpy as np

from credibly._core import format_count, format_prior
from credibly.inference.conjugate.grid import ConjugateFit
from credibly.inference.conjugate.mixture import prune_components
from credibly.inference.residuals import find_lower_limit, find_outliers, tabulate_noise
from credibly.models.curve.data import CurveData
from credibly.models.curve.refinement import CurveResult
from credibly.posterior import FitReport, ReportEntry, describe_missing_rows, describe_outliers
from credibly.posterior.distributions.process import NoiseEstimate
from credibly.priors import GaussianPrior
from credibly.spaces import Domain


def estimate_noise(data: CurveData, result: CurveResult, unit: float) -> NoiseEstimate:
    """Return the posterior mean sd and correlation of the noise, and the outliers' indices.

    `data` and `result` are in multiples of `unit`.
    """
    components = prune_components(result.fits)
    sd = sum(float(group.weights @ np.sqrt(group.noise_variances)) for _, group in components)
    correlation = sum(fit.correlation * float(group.weights.sum()) for fit, group in components)
    if data.has_group_noise:
        # The fit used group means. A single row also has the within-group variance.
        group_size = len(data.y) / data.group_count
        sd = math.sqrt((sd**2 + (group_size - 1) * data.within_group_variance) / group_size)
    if data.noise_sds is None:
        variance_function = result.model.variance_function
        knots, relative_sds = variance_function.knots, np.exp(variance_function.log_sds)
    else:
        knots, relative_sds = data.sort_keys[: len(data.noise_sds)], data.noise_sds
    estimate = NoiseEstimate(knots, unit * sd * relative_sds, correlation)
    if result.residuals is None:
        return estimate
    return estimate._replace(
        outliers=np.sort(data.input_indices[find_outliers(result.residuals)]),
        shape=(shape := tabulate_noise(result.residuals)),
        lower_limit=find_lower_limit(data.y, shape),
    )


def describe_prior(prior: GaussianPrior, fits: list[ConjugateFit]) -> ReportEntry:
    """Return the entry `prior`, whose value is the prior at its modal hyperparameters."""
    mode = max(fits, key=lambda fit: fit.log_weight)
    mode_text = "" if mode.prior == prior else f"; posterior mode {format_prior(mode.prior)}"
    dof_text = f"about {mode.model.compute_effective_dof(mode.ratio):.0f} effective parameters"
    return ReportEntry(
        "prior", f"Prior: {format_prior(prior)}{mode_text}, with {dof_text}.", mode.prior
    )


def _describe_noise(data: CurveData, noise: NoiseEstimate) -> ReportEntry:
    """Return the entry `noise`, whose value is the set of properties that the noise has.

    They are "heteroscedastic", "shared_by_replicates", "fixed", "nonnormal" and "correlated".
    """
    low, high = noise.sds.min(), noise.sds.max()
    flags = {
        "heteroscedastic": low != high,
        "shared_by_replicates": data.has_group_noise,
        "fixed": data.noise_sds is not None,
        "nonnormal": noise.shape is not None,
        "correlated": noise.correlation >= 0.1,
    }
    text = f"sd {low:.3g}" if low == high else f"sd varies with x, from {low:.3g} to {high:.3g}"
    if flags["shared_by_replicates"]:
        text += ", partly shared by replicates at one x"
    if flags["nonnormal"]:
        text += "; not normal"
    if flags["fixed"]:
        text += ", as specified"
    elif flags["correlated"]:
        text += f"; correlated, with lag-1 autocorrelation {noise.correlation:.2f}"
    else:
        text += "; independent between distinct x"
    return ReportEntry("noise", f"Noise: {text}.", frozenset(name for name in flags if flags[name]))


def build_report(
    data: CurveData, result: CurveResult, noise: NoiseEstimate, user_domain: Domain
) -> FitReport:
    """Return the report, with locations in the units of `user_domain`."""
    details = [describe_prior(result.model.prior, result.fits)]
    if transform := (prior_domain := result.model.data.domain).transform_name:
        details.append(
            ReportEntry("transform", prior_domain.describe_transform(user_domain), transform)
        )
    details.append(_describe_noise(data, noise))
    details += describe_outliers(noise.outliers)
    warning = ReportEntry(
        "basis_size_limit",
        f"the basis size reached its maximum, {result.model.basis_size:,}, and finer detail in the "
        "data is treated as noise. Fit a smaller region of x to resolve it.",
        result.model.basis_size,
    )
    return FitReport(
        f"Curve: {format_count(len(data.y), 'point')}, x {user_domain.describe_extent()}",
        details + describe_missing_rows(data.missing_count),
        [warning] if result.is_underresolved else [],
    )
