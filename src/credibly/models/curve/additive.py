"""Curves for the additive engine: other families, groups, surfaces, seasons, features."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from credibly._core import (
    InputError,
    RowError,
    Seed,
    check_aligned,
    derive_seed,
    format_count,
    get_name,
    raise_for_invalid_rows,
    to_array,
    to_vector,
)
from credibly._core.progress import ProgressBar
from credibly.design.additive.covariates import (
    Covariate,
    GroupSpecification,
    ModelSpecification,
    SmoothSpecification,
)
from credibly.models.additive.data import AdditiveData
from credibly.models.additive.features import CurveFeatures
from credibly.models.additive.report import compute_serial_correlation
from credibly.models.additive.result import (
    PROGRESS_LABEL,
    AdditiveResult,
    fit_additive_model,
    sample_additive_model,
)
from credibly.models.additive.selection import select_additive_model
from credibly.models.curve.data import CurveOptions
from credibly.models.curve.features import LocalStart
from credibly.posterior import AxisLabels, CurvePosterior, FitInfo, Observations
from credibly.posterior.additive import build_function
from credibly.posterior.distributions.additive_function import AdditiveNoise, EffectEvaluator
from credibly.spaces import Circle, Domain
from credibly.spaces.interval import to_points


def fit_additive_curve(x: Any, y: Any, options: CurveOptions, rng: Seed) -> CurvePosterior:
    """Fit `y ~ s(x)`, plus a season, and a random intercept and slope for each group."""
    return _fit_posterior(_get_labels(x, y), _read_data(x, y, options), rng)


def fit_local_curve(
    x: Any, y: Any, options: CurveOptions, start: LocalStart, rng: Seed
) -> CurvePosterior | None:
    """Fit `y ~ s(x)` from `start`. Return `None` if no feature remains."""
    data = _read_data(x, y, options._replace(space=start.domain)).reorder(start.input_indices)
    curve = CurveFeatures(0, [feature.rescale(1 / data.scale.unit) for feature in start.features])
    with ProgressBar() as progress:
        report = partial(progress.report, PROGRESS_LABEL)
        selected = select_additive_model(data, report, curve, allow_serial=start.allow_serial)
        if not selected.curves:
            return None
        result = sample_additive_model(data, selected, seed := derive_seed(rng))
    return _build_posterior(_get_labels(x, y), result, seed)


def _read_data(x: Any, y: Any, options: CurveOptions) -> AdditiveData:
    columns = _split_points(x, options.space)
    covariates = [Covariate(name) for name in columns]
    row_count = len(next(iter(columns.values())))
    sizes = {"trials": options.trials, "exposure": options.exposure, "noise": options.noise}
    for name, values in {"y": y, "groups": options.groups, **sizes}.items():
        if np.ndim(values):
            check_aligned(name, values, "x", x, row_count=row_count)
    columns["y"] = to_vector(y, "y")
    smooths = [SmoothSpecification("s(x)", covariates, None, options.prior, options.space)]
    if options.period:
        label = f"s(x, period={options.period:.5g})"
        smooths.append(SmoothSpecification(label, covariates, space=Circle(options.period)))
    groups = []
    if options.groups is not None:
        columns["groups"] = to_array(options.groups).ravel()
        is_ordered = options.space.is_ordered if options.space else len(covariates) == 1
        groups.append(GroupSpecification("groups", covariates if is_ordered else ()))
    arrays = {name: None if v is None else to_array(v) for name, v in sizes.items()}
    try:
        return AdditiveData.from_inputs(
            pd.DataFrame(columns, copy=False),
            ModelSpecification(Covariate("y"), None, smooths, groups),
            options.family,
            _convert_noise(arrays, options.family),
            is_dispersion_known=options.noise is not None,
        )
    except RowError as error:  # Here the response is an argument, and not a column.
        raise RowError(error.argument.replace("Column 'y'", "y"), *error.args[1:]) from None


def _get_labels(x: Any, y: Any) -> AxisLabels:
    names = [str(name) for name in getattr(x, "columns", ())]
    return AxisLabels(get_name(x), get_name(y), tuple(names) if len(names) > 1 else ())


def _split_points(x: Any, space: Domain | None) -> dict[str, Any]:
    """Return the points as the columns of a table."""
    if space and not space.is_ordered:
        coordinates = space.to_coordinates(x, "x")
        is_missing = np.isnan(coordinates).any(axis=1)
        points = space.from_coordinates(np.nan_to_num(coordinates)).astype(np.float64)
        points[is_missing] = np.nan
        x = points
    if np.ndim(x) < 2 or np.shape(x)[1] == 1:
        return {"x": to_points(x, "x")}
    return {f"x{j + 1}": to_vector(column, "x") for j, column in enumerate(to_array(x).T)}


def _convert_noise(options: Mapping[str, Any], family: str | None) -> dict[str, Any]:
    """Return the options with any noise sds as weights."""
    others = {name: values for name, values in options.items() if name != "noise"}
    if options["noise"] is None:
        return others
    if family not in (None, "gaussian") or any(value is not None for value in others.values()):
        raise InputError(
            "noise is the sd of normal noise. Omit it, or family, trials and exposure."
        )
    sds = to_vector(options["noise"], "noise")
    raise_for_invalid_rows(sds <= 0, sds, "noise", "be positive", "It is a standard deviation.")
    return {"weights": np.reshape(sds**-2, np.shape(options["noise"]))}


def _fit_posterior(labels: AxisLabels, data: AdditiveData, rng: Seed) -> CurvePosterior:
    return _build_posterior(labels, fit_additive_model(data, seed := derive_seed(rng)), seed)


def _build_posterior(labels: AxisLabels, result: AdditiveResult, seed: int) -> CurvePosterior:
    data, model = result.data, result.distribution
    geometry = model.predictor.smooths[0].geometry
    domain, names = geometry.domain, [covariate.name for covariate in geometry.covariates]
    # A missing level stands for a new group, whose effects are averaged over.
    effect = EffectEvaluator(model, names, pd.DataFrame({"groups": [None]}))
    title = f"Curve: {format_count(len(data.frame), 'point')}, x {domain.describe_extent()}"
    simulator = result.build_simulator(partial(_fit_posterior, labels))
    is_outlier = np.isin(np.arange(len(data.frame)), result.outliers)
    coordinates = domain.to_coordinates(geometry.read_points(data.frame), "x")
    correlation = compute_serial_correlation(result.fitted)
    return CurvePosterior(
        FitInfo(result.build_report(title), labels, seed=seed, simulator=simulator),
        build_function(model, effect, domain, model.features),
        domain,
        AdditiveNoise(effect, domain, correlation, result.input_outliers),
        observations=Observations(coordinates, model.scale.restore(data.response.y), is_outlier),
    )
