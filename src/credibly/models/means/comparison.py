"""The entry point `compare_means`."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from credibly._core import (
    Floats,
    InputError,
    check_same_index,
    format_count,
    get_index,
    limit_blas_threads,
    to_vector,
    warn_missing,
)
from credibly._core.dataframes import to_dataframe
from credibly._core.matrices import to_dense, to_matrix
from credibly._numerics.units import select_unit
from credibly.inference.normal_means.noise import estimate_noise_sd
from credibly.models.means.correlation import estimate_correlation, estimate_variance_ratio
from credibly.models.means.data import MeansData
from credibly.models.means.fit import fit_means
from credibly.models.means.replicates import (
    ReplicateModel,
    RowFits,
    estimate_row_ratios,
    fit_variance_trend,
)
from credibly.posterior import AxisLabels, MeansPosterior, ReportEntry
from credibly.priors import Law, SizePrior

MIN_REPORTED_LOG_ERROR = 0.01


@limit_blas_threads()
def compare_means(
    treatment: Any,
    control: Any,
    *,
    paired: bool = False,
    size_prior: SizePrior | None = None,
    slab: Law | None = None,
) -> MeansPosterior:
    """Return the posterior of each feature's mean in `treatment` minus its mean in `control`.

    The variances are integrated out under a prior that is estimated from all features. It allows
    for a variance that depends on the mean or on the group, and for correlation between features.

    Parameters
    ----------
    treatment, control
        Measurements with roughly normal noise, such as log expression levels, of shape
        (feature_count, sample_count). The sample counts may differ, and cells may be missing.
    paired
        Whether each column of `treatment` is paired with the column of `control` at its position.
    size_prior, slab
        As for `sparse_means`.

    Returns
    -------
    MeansPosterior
        The posterior of the differences. Its marginal summaries have shape (feature_count,), with
        NaN for a feature that has too few measurements to give a standard error.

    Examples
    --------
    >>> treatment, control = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> treatment[:4] += 8
    >>> compare_means(treatment, control).select()
    array([0, 1, 2, 3])
    """
    treated, untreated = _validate_groups(treatment, control, paired=paired)
    values = np.hstack([treated, untreated])
    if np.isnan(values).all():
        raise InputError("Every cell of treatment and control is missing. Pass measurements.")
    values /= (unit := select_unit(values))
    model, levels, entries = _build_model(values, treated.shape[1], paired=paired)
    correlation = estimate_correlation(model)
    fits = model.fits
    if factor_count := correlation.factors.shape[1]:
        fits = _adjust_for_factors(model, correlation.factors)
        text = f"Correlation: adjusted for {format_count(factor_count, 'latent factor')}."
        entries.append(ReportEntry("latent_factors", text, factor_count))
    if not fits.df.any():
        raise InputError(
            "No row has enough measurements for a standard error. Pass rows with at least "
            f"{'two complete pairs' if paired else 'one in each group, and two in one of them'}."
        )
    trend = fit_variance_trend(fits, levels)
    if (trend_ratio := float(trend.max() / trend.min())) > 1:
        text = f"Variance: depends on the mean, by a factor of up to {trend_ratio**2:.3g}."
        entries.append(ReportEntry("variance_trend", text, trend_ratio**2))
    factors, log_error = (np.ones(1), 0.0) if paired else estimate_row_ratios(fits, model)
    if log_error > MIN_REPORTED_LOG_ERROR:
        text = "Variance: its ratio between the groups differs from row to row."
        entries.append(ReportEntry("row_variance_ratios", text, log_error))
    sd_factors = np.sqrt(fits.variance_factors * factors)
    data = MeansData.from_estimates(
        np.where(fits.df > 0, unit * fits.effects, np.nan),
        unit * np.sqrt(fits.variances) * sd_factors,
        fits.df,
        center=0.0,
        scales=trend * sd_factors,
        log_error=log_error,
    )
    if (null_sd := _estimate_null_sd(data, correlation.max_null_sd)) > 1:
        data = replace(data, observations=data.observations.inflate_noise(null_sd))
        text = f"Correlation: standard errors multiplied by {null_sd:.3g}, to fit the null."
        entries.append(ReportEntry("null_inflation", text, null_sd))
    warn_missing(int(np.sum(fits.df == 0)), len(values))
    index = get_index(treatment)
    return fit_means(
        data,
        size_prior,
        slab,
        labels=AxisLabels(y="treatment − control"),
        index=get_index(control) if index is None else index,
        design_entries=entries,
    )


def _validate_groups(treatment: Any, control: Any, *, paired: bool) -> tuple[Floats, Floats]:
    treated, untreated = (
        _to_measurements(treatment, "treatment"),
        _to_measurements(control, "control"),
    )
    if len(treated) != len(untreated):
        raise InputError(
            f"treatment has {len(treated):,} rows but control has {len(untreated):,}. Pass one row "
            "per feature and one column per sample, with the same features in both."
        )
    check_same_index({"treatment": treatment, "control": control})
    counts = treated.shape[1], untreated.shape[1]
    if paired and counts[0] != counts[1]:
        raise InputError(
            f"Paired groups need the same number of columns, but treatment has {counts[0]} and "
            f"control has {counts[1]}. Add a column of NaN for a lost sample, or omit paired."
        )
    if max(counts) < 2:
        raise InputError(
            "treatment and control each have one replicate, so the noise cannot be estimated. Pass "
            "one column per replicate, or call sparse_means on the differences."
        )
    return treated, untreated


def _to_measurements(values: Any, name: str) -> Floats:
    if (frame := to_dataframe(values)) is None:
        columns: list[tuple[Any, Any]] = list(enumerate(to_dense(to_matrix(values, name)).T))
    else:
        columns = list(frame.items())
    if not columns:
        raise InputError(f"{name} has no columns. Pass one column per replicate.")
    return np.column_stack([to_vector(x, f"Column {label!r} of {name}") for label, x in columns])


def _build_model(
    values: Floats, treated_count: int, *, paired: bool
) -> tuple[ReplicateModel, Floats, list[ReportEntry]]:
    """Return the linear model of `values`, each row's mean level, and the entries of the report."""
    is_treated = np.arange(values.shape[1]) < treated_count
    text = f"{treated_count:,} treatment and {values.shape[1] - treated_count:,} control samples"
    entries = [ReportEntry("design", f"Design: {text}{', paired' if paired else ''}.", paired)]
    sds = np.ones(len(is_treated))
    if paired:
        differences = values[:, is_treated] - values[:, ~is_treated]
        model = ReplicateModel(differences, np.ones((treated_count, 1)))
    else:
        # Subtracting a row's own value makes the effect of a constant row exactly zero.
        deviations = values - np.fmax.reduce(values, axis=1, keepdims=True)
        model = ReplicateModel(deviations, np.column_stack([is_treated, sds]))
        if (ratio := estimate_variance_ratio(model, is_treated)) != 1:
            model = model.weight_samples(sds := np.where(is_treated, math.sqrt(ratio), 1))
            text = f"Variance: {ratio:.3g} times as large under treatment as under control."
            entries.append(ReportEntry("variance_ratio", text, ratio))
    # With these weights, a row's level is independent of the error of its effect.
    weights = ~np.isnan(values) / sds**2
    levels = np.nansum(weights * values, axis=1) / np.maximum(weights.sum(axis=1), 1e-9)
    return model, levels, entries


def _adjust_for_factors(model: ReplicateModel, factors: Floats) -> RowFits:
    """Return the fits with `factors` as covariates, in the rows that have enough measurements."""
    adjusted = model.add_covariates(factors).fits
    is_adjusted = adjusted.df > 0
    pairs = zip(adjusted, model.fits, strict=True)
    return RowFits(*(np.where(is_adjusted, new.T, old.T).T for new, old in pairs))


def _estimate_null_sd(data: MeansData, max_null_sd: float) -> float:
    """Return the sd of the null z-scores, between 1 and `max_null_sd`."""
    if max_null_sd > 1.01:
        with suppress(InputError):  # Most scores are tied at zero, so their null is not too wide.
            return min(max(estimate_noise_sd(data.observations.normal_scores), 1), max_null_sd)
    return 1.0
