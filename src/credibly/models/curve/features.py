"""The search for local features in the residuals of a conjugate fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly.inference.conjugate.grid import ConjugateFit
from credibly.inference.features.search import Feature, add_feature, update_features
from credibly.inference.features.series import (
    MIN_RELATIVE_NOISE_SD,
    MIN_RIVAL_LOG_WEIGHT,
    ResidualSeries,
    SerialNoise,
    build_normal_series,
)
from credibly.models.curve.model import CurveModel
from credibly.models.curve.refinement import CurveResult
from credibly.spaces import Domain


class LocalStart(NamedTuple):
    """What the conjugate fit passes on to the additive model."""

    features: Sequence[Feature]  # In the units of y.
    domain: Domain
    input_indices: Indices  # Of the rows in order of x, in which passes over them are faster.
    allow_serial: bool


def find_local_start(result: CurveResult, unit: float) -> LocalStart | None:
    """Return `None` unless `result`, which is in multiples of `unit`, leaves out a feature."""
    features, model = [feature.rescale(unit) for feature in _find_features(result)], result.model
    start = LocalStart(
        features, model.data.domain, model.data.input_indices, not model.is_white_noise
    )
    return start if features else None


def _find_features(result: CurveResult) -> list[Feature]:
    """Return the features that the data support under the modal noise, or else white noise.

    Correlated noise can imitate a feature, which then shows only in the fit without it.
    """
    mode = result.mode
    features, _ = update_features(_build_series(result.model, mode, result.group_residuals), [])
    log_weight = result.white_noise_fit.log_weight - mode.log_weight
    if not features and mode.correlation and log_weight > MIN_RIVAL_LOG_WEIGHT:
        residuals = result.model.compute_residuals(result.white_noise_fit)
        series = _build_series(result.model, result.white_noise_fit, residuals)
        feature = add_feature(replace(series, log_weight=log_weight), [])
        return [feature] if feature else []
    return features


def _build_series(model: CurveModel, fit: ConjugateFit, residuals: Floats) -> ResidualSeries:
    groups, mixture = model.gram_builder.data, model.build_mixture([fit])
    variance = max(
        float(fit.quadrature.noise_variances[fit.quadrature.log_weights.argmax()]),
        0.0 if model.fixed.is_noise_known else MIN_RELATIVE_NOISE_SD**2 * float(groups.y.var()),
    )
    precisions, serial = groups.sqrt_weights**2 / variance, None
    if fit.correlation:
        sds = np.broadcast_to(precisions**-0.5, len(groups.y))
        precisions, serial = np.array([np.inf]), SerialNoise(sds, fit.correlation)
    return build_normal_series(
        groups.coordinates,
        precisions,
        residuals,
        lambda positions: mixture.mean(positions) - model.offset,
        model.basis_size,
        serial,
    )
