"""Select the basis sizes, a specified prior's hyperparameters, and any serial correlation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from credibly.design.terms import GridIndex, Hyperparameter
from credibly.inference.additive.sites import Likelihoods
from credibly.inference.hyperparameters import HyperparameterGrid
from credibly.inference.serial import compute_autocorrelation, detect_periodicity
from credibly.models.additive.diagnostics import SerialStructure, find_spectral_line
from credibly.models.additive.model import MAX_DENSE_COLUMN_COUNT, AdditiveModel, FittedModel

MIN_TAIL_RATIO = 0.25  # Of signal to noise in the last functions of an undersmoothed basis.
MIN_RELATIVE_DISPERSION = 1e-7  # Less is the error of the basis, and not noise.
MAX_PROVISIONAL_SIZE = 110
MIN_DEFERRED_ROW_COUNT = 50_000
MIN_ABANDONED_SIZE = 96  # A fit with independent noise stops here if a serial one is far better.


def select_model(
    model: AdditiveModel,
    likelihoods: Likelihoods,
    structures: Sequence[SerialStructure],
    *,
    defer_serial: bool = False,
) -> FittedModel:
    """Return the refined fit with independent noise or, if its evidence is higher, a serial one.

    A rough function can imitate correlated noise, so the residuals are tested at every size. So
    can a feature, and with `defer_serial` the first fit that fails that test is returned.
    """
    refinements = iterate_refinements(_select_priors(model.fit(likelihoods)))
    serial_fit, serial_evidence, evidence = None, -math.inf, -math.inf
    for fitted in refinements:
        if not serial_fit and structures and has_noise(fitted):
            squares = fitted.scores**2
            scores = [
                structure.compute_excess_score(fitted.scores, squares) for structure in structures
            ]
            del squares
            if max(scores) > 0 and defer_serial:
                return replace(fitted, is_serial_deferred=True)
            if max(scores) > 0:
                serial_model = replace(model, serial=structures[int(np.argmax(scores))])
                *_, serial_fit = iterate_refinements(_select_priors(serial_model.fit(likelihoods)))
                serial_evidence = serial_fit.fit.compute_log_evidence()
                if _has_spurious_autocorrelation(serial_fit):
                    serial_fit, structures = None, ()
        if serial_fit:
            previous, evidence = evidence, fitted.fit.compute_log_evidence()
            # One more gain like the last would overtake the serial fit.
            is_promising = 2 * evidence - previous > serial_evidence
            is_large = any(s.block.size >= MIN_ABANDONED_SIZE for s in fitted.model.smooths)
            if is_large and not is_promising:
                break
    if not serial_fit or evidence >= serial_evidence:
        return fitted
    if model.is_provisional and is_promising and fitted.underresolved:
        serial_fit = replace(serial_fit, underresolved=fitted.underresolved)
    return replace(serial_fit, rival=fitted)


def _has_spurious_autocorrelation(fitted: FittedModel) -> bool:
    """Return whether the serial term follows an oscillation that a curve could resolve."""
    serial = fitted.model.serial
    assert serial
    curves = [s.geometry for s in fitted.model.terms.smooths if s.may_have_features]
    sizes = [
        geometry.max_size for geometry in curves if geometry.covariates[0].name == serial.column
    ]
    if serial.group_column is not None or not sizes:
        return False
    family, response, _, _ = fitted.fit.likelihoods
    residuals = np.bincount(serial.codes, family.standardize(response, fitted.marginal_predictor))
    residuals /= np.sqrt(serial.counts)
    times = np.linspace(0, 1, len(residuals))
    return detect_periodicity(times, residuals, compute_autocorrelation(residuals), sizes[0])


def has_noise(fitted: FittedModel) -> bool:
    """Return whether the residuals are more than numerical error."""
    return fitted.fit.family.dispersion > MIN_RELATIVE_DISPERSION or fitted.fit.family.is_discrete


def iterate_refinements(fitted: FittedModel) -> Iterator[FittedModel]:
    """Yield `fitted`, and then refits with each basis that is too small enlarged, until none is."""
    while True:
        model, values = fitted.model, fitted.fit.mode.values.copy()
        underresolved, has_line = [], False
        excesses = [_compute_tail_excess(fitted, index) for index in range(len(model.smooths))]
        # A test of the residuals is a pass over the rows. With many, it waits for a larger basis.
        is_tested = len(fitted.fit.likelihoods.response.y) < MIN_DEFERRED_ROW_COUNT or not any(
            excess > 1 and smooth.is_truncated and smooth.block.size < MIN_ABANDONED_SIZE
            for excess, smooth in zip(excesses, model.smooths, strict=True)
        )
        for index, builder in enumerate(model.terms.smooths):
            smooth, geometry = model.smooths[index], builder.geometry
            size = smooth.block.size - len(builder.degrees)
            line = (
                find_spectral_line(builder, fitted.scores, size)
                if is_tested and has_noise(fitted)
                else None
            )
            excess = excesses[index]
            if not (smooth.is_truncated and (line or excess > 1)):
                continue
            if size >= max(2 * len(builder.coordinates), 2 * geometry.initial_size):
                continue  # The functions already interpolate the rows.
            # The undersmoothed ratios fall at least as the square of the rank.
            growth = float(np.clip(1.2 * math.sqrt(excess), 1.5, 3))
            new_size = min(max(int(growth * size), (line or 0) * 3 // 2), geometry.max_size)
            spare_count = MAX_DENSE_COLUMN_COUNT - model.design.dense_size
            if model.is_provisional and builder.may_have_features:
                new_size = min(new_size, MAX_PROVISIONAL_SIZE)
            if new_size < 1.2 * size or 1.1 * new_size - size > spare_count:
                underresolved.append(builder.label)
                continue
            entries = values[fitted.fit.posterior.slices[1 + index]]  # A view.
            if line:  # A rough function is a separate mode, from which the search restarts.
                entries[0], has_line = max(entries[0], math.log(line)), True
            cutoffs = np.exp(entries[: geometry.axis_count]) if builder.is_adaptive else None
            larger = builder.build(new_size, cutoffs, smooth.fixed_prior)
            model = model.replace_smooth(index, larger)
        if is_tested or model is fitted.model:
            yield replace(fitted, underresolved=tuple(underresolved)) if underresolved else fitted
        if model is fitted.model:
            return
        curvature = None if has_line else fitted.fit.curvature
        fitted = _select_priors(model.fit(fitted.fit.likelihoods, values, curvature))


def _compute_tail_excess(fitted: FittedModel, index: int) -> float:
    """Return the signal-to-noise ratio at the end of a basis, over the most that is negligible."""
    fit, term_index = fitted.fit, 1 + index
    information = fit.posterior.system.gram.diagonal()[fitted.model.design.columns[term_index]]
    prior = fitted.model.smooths[index].prior.undersmooth()
    noise_variance = fit.posterior.noise_variance * fit.posterior.get_dispersion(fit.mode.values)
    precision = prior.compute_precision(fitted.get_hyperparameters(term_index), noise_variance)
    ratios = information / fit.posterior.get_dispersion(fit.mode.values) / precision.band[0]
    geometry = fitted.model.smooths[index].term.geometry
    # The last tenth of a surface's basis is a thin shell of frequencies, so it may hold more. The
    # cost grows as the cube of the size, so the threshold also rises for a large basis.
    threshold = MIN_TAIL_RATIO ** (1 / geometry.domain.dimension**2)
    threshold *= np.clip(len(ratios) / (4 * geometry.initial_size), 1, 2) ** 2
    return float(ratios[-(len(ratios) // 10 + 1) :].mean() / threshold)


class PriorTrial:
    def __init__(self, fitted: FittedModel, log_prior: float) -> None:
        self.fitted, self.log_weight = fitted, log_prior + fitted.fit.compute_log_evidence()


class PriorGrid(HyperparameterGrid[PriorTrial]):
    """The fits of a model under each fixed prior of one smooth term."""

    def __init__(self, fitted: FittedModel, index: int) -> None:
        super().__init__([Hyperparameter("prior", is_continuous=True)])
        self._fitted, self._index = fitted, index
        self._builder = fitted.model.terms.smooths[index]

    def contains(self, index: GridIndex) -> bool:
        return 0 <= index[0] < len(self._builder.candidate_priors)

    def _fit(self, index: GridIndex) -> PriorTrial:
        model, builder = self._fitted.model, self._builder
        prior, log_prior = builder.candidate_priors[index[0]]
        size = model.smooths[self._index].block.size - len(builder.degrees)
        smooth = builder.build(size, None, prior)
        return PriorTrial(self._fitted.refit(model.replace_smooth(self._index, smooth)), log_prior)


def _select_priors(fitted: FittedModel) -> FittedModel:
    """Move each specified prior that has a grid of hyperparameters to its mode on that grid."""
    for index, builder in enumerate(fitted.model.terms.smooths):
        if len(priors := [prior for prior, _ in builder.candidate_priors]) > 1:
            grid = PriorGrid(fitted, index)
            grid.find_local_mode((priors.index(fitted.model.smooths[index].fixed_prior),))
            fitted = grid.best.fitted
    return fitted
