"""Select the basis sizes, the noise model and the local features, each given the others."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from credibly._core.errors import translate_rows
from credibly.inference.additive.sites import Likelihoods
from credibly.models.additive.data import AdditiveData
from credibly.models.additive.diagnostics import list_serial_structures
from credibly.models.additive.features import CurveFeatures
from credibly.models.additive.model import AdditiveModel, FittedModel
from credibly.models.additive.refinement import select_model
from credibly.models.additive.terms import ModelTerms
from credibly.models.additive.variance import fit_variance_function
from credibly.spaces.adaptation import TRANSFORM_LOG_PENALTY

MAX_ROUND_COUNT = 8  # Borderline features can enter and leave in turn.


class Stage(IntEnum):
    """Serial noise and a large basis are costly, and imitate features. So they are fitted last."""

    INDEPENDENT, SERIAL, FINAL = range(3)


class SelectedModel(NamedTuple):
    fitted: FittedModel
    variance_fit: FittedModel | None  # Of the log variance of the noise.
    curves: Sequence[CurveFeatures]  # Those that have features.


def select_additive_model(
    data: AdditiveData,
    report_progress: Callable[[], None],
    start: CurveFeatures | None = None,
    *,
    allow_serial: bool = True,
) -> SelectedModel:
    """Alternate between fitting the model and searching its residuals, from any `start`."""
    initial = _build_model(data, report_progress)
    likelihoods = Likelihoods.from_response(data.family, data.response)
    structures = list(list_serial_structures(data, initial.terms)) if allow_serial else []
    initial = _select_runs(
        data, initial, partial(select_model, likelihoods=likelihoods, structures=structures)
    )
    terms = initial.terms

    def fit_with_features(curves: Sequence[CurveFeatures], stage: Stage) -> SelectedModel:
        curves = [curve for curve in curves if curve.features]
        local_terms = {c.index: c.build_term(terms.smooths[c.index]) for c in curves}
        model = replace(initial, local_terms=local_terms, is_provisional=stage < Stage.FINAL)
        defer_serial = stage == Stage.INDEPENDENT
        fitted = select_model(model, likelihoods, structures, defer_serial=defer_serial)
        if data.has_free_noise and not fitted.is_serial_deferred:
            return SelectedModel(*fit_variance_function(fitted), curves)
        return SelectedModel(fitted, None, curves)

    curves = (
        [start]
        if start
        else [
            CurveFeatures(i) for i, smooth in enumerate(terms.smooths) if smooth.may_have_features
        ]
    )
    stage = Stage.INDEPENDENT if curves else Stage.FINAL
    for round_index in range(MAX_ROUND_COUNT):
        selected = fit_with_features(curves, stage)
        updates = [curve.update(selected.fitted) for curve in curves]
        curves = [curve for curve, _ in updates]
        if any(is_stale for _, is_stale in updates):
            stage = max(stage, Stage(round_index * len(Stage) // MAX_ROUND_COUNT))
        elif selected.fitted.is_serial_deferred:
            stage = Stage.SERIAL
        elif selected.fitted.underresolved and stage < Stage.FINAL:
            stage = Stage.FINAL
        else:
            return selected._replace(curves=[curve for curve in curves if curve.features])
        del selected  # It holds several arrays as large as the data.
    return fit_with_features(curves, Stage.FINAL)


def _build_model(data: AdditiveData, report_progress: Callable[[], None]) -> AdditiveModel:
    with translate_rows(data.input_indices):
        terms = ModelTerms.from_data(data)
    return AdditiveModel.from_terms(terms, data.is_dispersion_known, report_progress)


def _select_runs(
    data: AdditiveData, model: AdditiveModel, fit: Callable[[AdditiveModel], FittedModel]
) -> AdditiveModel:
    """Shorten the gaps between the runs of each curve's covariate, if the evidence favors that."""
    for index, smooth in enumerate(data.specification.smooths):
        builder = next(s for s in model.terms.smooths if s.label == smooth.label)
        if smooth.space or not builder.may_have_features:
            continue
        if not (runs := builder.geometry.find_runs(data.frame)):
            continue
        smooths = list(data.specification.smooths)
        smooths[index] = smooth._replace(space=runs)
        changed = replace(data, specification=data.specification._replace(smooths=smooths))
        rival = _build_model(changed, model.report_progress)
        old, new = (fit(replace(candidate, is_provisional=True)) for candidate in (model, rival))
        gain = new.fit.compute_log_evidence() - old.fit.compute_log_evidence()
        # Detail that a provisional basis cannot resolve is a reason to shorten the gaps.
        if new.underresolved or gain > TRANSFORM_LOG_PENALTY * (-1 if new.model.serial else 1):
            data, model = changed, rival
    return model
