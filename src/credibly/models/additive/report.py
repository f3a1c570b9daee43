"""The report of an additive model."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

from credibly._core import Floats, Indices, format_count, format_prior
from credibly.design.additive.effects import RandomEffect
from credibly.inference.features.search import MAX_FEATURE_COUNT
from credibly.likelihoods.families import IDENTITY, LOGIT, NegativeBinomial, Student, Tweedie
from credibly.models.additive.data import AdditiveData
from credibly.models.additive.model import FittedModel
from credibly.posterior import ReportEntry, describe_missing_rows, describe_outliers
from credibly.posterior.distributions.additive import AdditiveDistribution
from credibly.spaces.interval import format_point

MAX_LISTED_FEATURE_COUNT = 12
MIN_SEPARATED_VARIANCE = 0.05  # Of a coefficient, as a fraction of its prior variance.


def describe_fit(
    data: AdditiveData, fitted: FittedModel, model: AdditiveDistribution, outliers: Indices
) -> list[ReportEntry]:
    """Return the details. The value of a term's entry is its effective dof, or its sds."""
    entries = [_describe_family(data, model)]
    for index, smooth in enumerate(fitted.model.smooths):
        key, dof = smooth.term.name, fitted.fit.effective_dofs[1 + index]
        prior = f", under {format_prior(smooth.fixed_prior)}" if smooth.fixed_prior else ""
        entries.append(ReportEntry(key, f"{key}: {dof:.1f} effective parameters{prior}.", dof))
        if (domain := smooth.term.geometry.domain).transform_name == "runs":
            entries.append(ReportEntry("transform", domain.describe_transform(domain), "runs"))
    entries += _describe_features(model)
    pairs = zip(model.predictor.effects, model.draws.group_factors, strict=True)
    entries += [_describe_effect(effect, model.link_unit * factors) for effect, factors in pairs]
    entries += _describe_noise(data, fitted, model)
    return (
        entries
        + describe_outliers(outliers, is_robust=not model.family.is_log_concave)
        + describe_missing_rows(data.missing_count)
    )


def _describe_family(data: AdditiveData, model: AdditiveDistribution) -> ReportEntry:
    family = model.family
    text = f"Family: {family.name}, {family.link.name} link"
    if data.has_free_noise:
        text = "Family: the mean on the identity link, under noise of any distribution"
    elif model.scale.event is not None:
        text += f", for the probability of {model.scale.event!r}"
    elif isinstance(family, Student):
        text += f", with {family.dof:.1f} degrees of freedom"
    elif isinstance(family, Tweedie):
        text += f", with power {family.power:.2f}"
    elif isinstance(family, NegativeBinomial):
        text += f", with shape {1 / family.dispersion:.3g}"
    elif family.is_discrete and family.dispersion > 1:
        text += f"; overdispersed, so variances are multiplied by {family.dispersion:.3g}"
    elif family.link != IDENTITY and not family.is_discrete:
        text += f", with shape {1 / family.dispersion:.3g}"
    return ReportEntry("family", f"{text}.", family.name)


def _describe_features(model: AdditiveDistribution) -> list[ReportEntry]:
    """Return the entry `features`, whose value is their table, if there are any."""
    if not model.features:
        return []
    table = model.tabulate_features()
    lines = ["Local features, with 95% intervals for their positions:"]
    for _, row in table.nlargest(MAX_LISTED_FEATURE_COUNT, "probability").sort_index().iterrows():
        position, low, high = _format_positions(row["position"], row["low"], row["high"])
        size = "" if math.isnan(row["size"]) else f" of {row['size']:.3g}"
        term = f" in {row['term']}" if len(model.predictor.smooths) > 1 else ""
        probability = f"{row['probability']:.0%}" if row["probability"] < 0.99 else "over 99%"
        lines.append(
            f"{row['kind']}{size}{term} at {position} ({low} to {high}), probability {probability}"
        )
    if len(table) > MAX_LISTED_FEATURE_COUNT:
        lines.append(f"and {len(table) - MAX_LISTED_FEATURE_COUNT} more, in `features`")
    return [ReportEntry("features", "\n    ".join(lines), table)]


def _format_positions(position: Any, low: Any, high: Any) -> list[str]:
    """Round to the precision of the interval."""
    if isinstance(position, float):
        digits = max(1 - math.floor(math.log10(high - low + 1e-12 * abs(high) + 1e-300)), 0)
        return [
            f"{value:z.{digits}f}" if digits < 13 else f"{value:.6g}"
            for value in (position, low, high)
        ]
    unit = "D" if high - low > np.timedelta64(3, "D") else "s"
    return [
        format_point(pd.Timestamp(value).round(unit).to_datetime64())
        for value in (position, low, high)
    ]


def _describe_effect(effect: RandomEffect, factors: Floats) -> ReportEntry:
    sds = np.median(np.linalg.norm(effect.to_user_effects(factors.mT), axis=1), axis=0)
    values = dict(zip(effect.names, sds.tolist(), strict=True))
    parts = ", ".join(f"{sd:.3g} for {name}" for name, sd in values.items())
    levels = format_count(effect.prior.level_count, "level")
    return ReportEntry(effect.label, f"{effect.label}: {levels}; sd {parts}.", values)


def compute_serial_correlation(fitted: FittedModel) -> float:
    """Return the lag-1 autocorrelation of the serial term plus, on the identity link, the noise."""
    if not fitted.model.serial:
        return 0.0
    log_sd, angle = fitted.get_hyperparameters(-1).tolist()
    variance, fit = math.exp(2 * log_sd), fitted.fit
    noise_variance = fit.posterior.noise_variance * fit.posterior.get_dispersion(fit.mode.values)
    is_additive = fit.family.link == IDENTITY
    return math.tanh(angle) * (variance / (variance + noise_variance) if is_additive else 1)


def _describe_noise(
    data: AdditiveData, fitted: FittedModel, model: AdditiveDistribution
) -> list[ReportEntry]:
    """Return the entry `noise`, whose value is the set of properties that the noise has."""
    parts, flags = [], set()
    if model.family.link == IDENTITY:
        weights = fitted.fit.likelihoods.response.weights
        variances = model.family.dispersion / np.array([weights.max(), weights.min()])
        low, high = model.scale.unit * np.sqrt(variances + np.mean(model.draws.serial_sds**2))
        noun = "sd" if model.family.is_log_concave else "scale"
        parts.append(f"{noun} {low:.3g}" if low == high else f"{noun} from {low:.3g} to {high:.3g}")
        flags |= {"heteroscedastic"} if low < high else set()
    if data.is_dispersion_known:
        parts.append("as specified")
        flags.add("fixed")
    if model.noise.shape is not None:
        parts.append("not normal")
        flags.add("nonnormal")
    if serial := fitted.model.serial:
        within = "" if serial.group_column is None else f" within {serial.group_column}"
        parts.append(
            f"correlated along {serial.column}{within}, with lag-1 autocorrelation "
            f"{compute_serial_correlation(fitted):.2f}"
        )
        flags.add("correlated")
    return [ReportEntry("noise", f"Noise: {'; '.join(parts)}.", frozenset(flags))] if parts else []


def list_warnings(fitted: FittedModel, model: AdditiveDistribution) -> list[ReportEntry]:
    warnings = [
        ReportEntry(
            "basis_size_limit",
            f"the basis of {label} reached its maximum size, and finer detail in the data is "
            "treated as noise. Fit a smaller region to resolve it.",
            label,
        )
        for label in fitted.underresolved
    ]
    for index, term in fitted.model.local_terms.items():
        if len(term.atoms) >= MAX_FEATURE_COUNT:
            name = fitted.model.smooths[index].term.name
            text = (
                f"{name} reached the limit of {MAX_FEATURE_COUNT} local features, so its band can "
                "miss further ones. Fit a smaller region, or use denoise."
            )
            warnings.append(ReportEntry("feature_limit", text, name))
    if cause := _find_separation(fitted, model):
        text = (
            f"separation: {cause} predicts some responses perfectly. The answer is finite, but "
            "how extreme it can be is set by the prior, not by the data."
        )
        warnings.append(ReportEntry("separation", text, cause))
    if not fitted.fit.is_converged:
        text = "the approximation did not converge, so the intervals are unreliable. Omit a term."
        warnings.append(ReportEntry("not_converged", text))
    return warnings


def _find_separation(fitted: FittedModel, model: AdditiveDistribution) -> str | None:
    """Return a term that the likelihood bounds on only one side."""
    if model.family.link == IDENTITY:
        return None
    linear, y = model.predictor.linear, fitted.fit.likelihoods.response.y
    draws = model.draws.coefficients[:, model.predictor.columns[0]]
    ratios = draws.var(axis=0) / (fitted.model.terms.max_sd * linear.relative_sds) ** 2
    is_extreme = np.abs(fitted.marginal_predictor).max() > 4
    if is_extreme and ratios[1:].max(initial=0) > MIN_SEPARATED_VARIANCE:
        return re.sub(r"\[T\..*?\]", "", linear.names[1 + int(ratios[1:].argmax())])
    is_classified = model.family.link == LOGIT and _is_separated(fitted.marginal_predictor, y)
    return "the formula" if is_extreme and is_classified else None


def _is_separated(predictor: Floats, y: Floats) -> bool:
    """Return whether every row with an event has a higher predictor than every row with none."""
    return bool(predictor[y > 0].min(initial=np.inf) > predictor[y < 1].max(initial=-np.inf))
