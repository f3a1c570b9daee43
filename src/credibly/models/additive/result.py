"""The fit of an additive model to validated data, which `fit_gam` and `curve` share."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from credibly._core import Floats, Indices, limit_blas_threads
from credibly._core.progress import ProgressBar
from credibly.design.additive.blocks import get_column_slices
from credibly.inference.residuals import find_lower_limit, find_outliers, tabulate_noise
from credibly.likelihoods.families import Response
from credibly.models.additive.data import AdditiveData
from credibly.models.additive.model import FittedModel
from credibly.models.additive.refinement import has_noise
from credibly.models.additive.report import describe_fit, list_warnings
from credibly.models.additive.sampling import sample_model
from credibly.models.additive.selection import SelectedModel, select_additive_model
from credibly.models.additive.simulation import AdditiveSimulator
from credibly.posterior import FitReport
from credibly.posterior.distributions.additive import (
    AdditiveDistribution,
    AdditivePredictor,
    NoiseModel,
)

PROGRESS_LABEL = "Fitting the additive model"


class AdditiveResult(NamedTuple):
    data: AdditiveData
    fitted: FittedModel
    distribution: AdditiveDistribution
    outliers: Indices  # Among the complete rows.

    @property
    def input_outliers(self) -> Indices:
        return np.sort(self.data.to_input_indices(self.outliers))

    def build_report(self, title: str) -> FitReport:
        details = describe_fit(self.data, self.fitted, self.distribution, self.input_outliers)
        return FitReport(title, details, list_warnings(self.fitted, self.distribution))

    def build_simulator(self, refit: Callable[[AdditiveData, Any], Any]) -> AdditiveSimulator:
        serial = self.fitted.model.serial
        correlation = math.tanh(self.fitted.get_hyperparameters(-1)[1]) if serial else 0.0
        weights = self.fitted.fit.likelihoods.response.weights
        codes = serial.codes.astype(np.intp) if serial else None
        return AdditiveSimulator(self.data, self.distribution, weights, codes, correlation, refit)


@limit_blas_threads()
def fit_additive_model(data: AdditiveData, seed: int) -> AdditiveResult:
    with ProgressBar() as progress:
        selected = select_additive_model(data, partial(progress.report, PROGRESS_LABEL))
        return sample_additive_model(data, selected, seed)


def sample_additive_model(data: AdditiveData, selected: SelectedModel, seed: int) -> AdditiveResult:
    fitted, draws, undersmoothed, method = sample_model(selected, np.random.default_rng(seed))
    noise, outliers = _estimate_noise(data, fitted, selected.variance_fit)
    distribution = AdditiveDistribution(
        _build_predictor(fitted),
        draws,
        undersmoothed,
        fitted.fit.family,
        data.scale,
        noise,
        is_normal=method == "normal",
        features=[s for curve in selected.curves for s in curve.summarize()],
    )
    return AdditiveResult(data, fitted, distribution, outliers)


def _build_predictor(fitted: FittedModel) -> AdditivePredictor:
    model = fitted.model
    smooths, effects = [s.term for s in model.smooths], [e.term for e in model.terms.effects]
    blocks = [model.terms.linear_block, *(smooth.block for smooth in model.smooths)]
    blocks += [effect.block for effect in model.terms.effects]
    return AdditivePredictor(model.terms.linear, smooths, effects, get_column_slices(blocks))


def _find_median(values: Floats) -> float:
    low = values.min()
    return float(low if low == values.max() else np.quantile(values, 0.5, method="lower"))


def _estimate_noise(
    data: AdditiveData, fitted: FittedModel, variance_fit: FittedModel | None
) -> tuple[NoiseModel, Indices]:
    """Return the distribution of a new observation, and the rows that are gross outliers."""
    y, sizes, weights = data.response
    size, weight = map(_find_median, (sizes, weights / sizes))
    typical = Response(np.zeros(1), np.array([size]), np.array([size * weight]))
    noise = NoiseModel(data.size_column, data.weight_column, typical)
    family, response, offset, _ = fitted.fit.likelihoods
    if not has_noise(fitted) or (family.is_discrete and family.dispersion == 1):
        return noise, np.arange(0)
    residuals = family.standardize(response, offset + fitted.fit.predictor)
    if data.has_free_noise:
        shape = tabulate_noise(residuals)
        lower_limit = find_lower_limit(data.scale.restore(y), shape)
        noise = noise._replace(shape=shape, lower_limit=lower_limit)
    if variance_fit:
        function = _build_predictor(variance_fit), variance_fit.fit.mode.conditional.mean
        noise = noise._replace(variance_function=function)
    return noise, find_outliers(residuals)
