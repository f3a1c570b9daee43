"""Draws from the posterior of a selected model, and from an undersmoothed one for bands."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly.inference.additive.correction import sample_coefficients
from credibly.inference.additive.hyperparameters import Evaluation
from credibly.inference.additive.sites import ModeFit, find_uncertain_rows
from credibly.inference.residuals import find_tail_rows, is_normal
from credibly.models.additive.features import CurveFeatures
from credibly.models.additive.model import AdditiveModel, FittedModel
from credibly.models.additive.refinement import has_noise
from credibly.models.additive.selection import SelectedModel
from credibly.posterior.distributions.additive import AdditiveDraws
from credibly.posterior.distributions.features import AtomDraws
lazy from credibly.models.additive.product_priors import apply_product_prior

DRAW_COUNT, UNDERSMOOTHED_DRAW_COUNT = 2000, 1000


class SampledModel(NamedTuple):
    fitted: FittedModel
    draws: AdditiveDraws
    undersmoothed: AdditiveDraws
    method: str


def sample_model(selected: SelectedModel, rng: np.random.Generator) -> SampledModel:
    fitted, variance_fit, curves = selected
    # Estimated weights make the estimate more variable, and its reported variance smaller.
    variance_error = 0.0
    if variance_fit:
        dof, dispersion = sum(variance_fit.fit.effective_dofs), variance_fit.fit.family.dispersion
        variance_error = 2 * dispersion * (dof - 1) / len(fitted.scores)
    search, rows = fitted.model.search, find_uncertain_rows(fitted.fit)
    has_propagation = len(rows) > 0 and fitted.fit.family.is_log_concave
    if has_propagation:
        fitted = replace(fitted, fit=search.propagate_expectations(fitted.fit, rows))
    fit = fitted.fit
    search.report_progress()
    points, weights = fit.posterior.sample(fit.mode, rng)
    draws, method = _sample_draws(fitted, points, weights, rows, DRAW_COUNT, variance_error, rng)
    for index, smooth in enumerate(fitted.model.smooths):
        if smooth.fixed_prior and not smooth.fixed_prior.is_gaussian:
            apply_product_prior(fitted, index, smooth.fixed_prior, draws.coefficients, rng)
            method = "hamiltonian"
    if tail := _find_tail(fitted):
        _add_tail_variance(draws, fitted, tail, rng)
    if not fitted.model.smooths:
        return SampledModel(fitted, draws, draws, method)
    atoms = {curve.index: curve.sample(fitted, draws.coefficients, rng) for curve in curves}

    values = weights @ np.array([point.values for point in points])
    rough = _undersmooth(
        fitted, curves, values, rows if has_propagation and method != "normal" else None
    )
    undersmoothed, _ = _sample_draws(
        rough,
        [rough.fit.mode],
        np.ones(1),
        rows if method != "normal" else rows[:0],
        UNDERSMOOTHED_DRAW_COUNT,
        variance_error,
        rng,
    )
    if tail:
        _add_tail_variance(undersmoothed, rough, tail._replace(variance_fraction=0.0), rng)
    details = {
        index: AtomDraws(term.atoms, amplitudes, -amplitudes @ term.grid.compute_means(term.atoms))
        for index, term in rough.model.local_terms.items()
        for amplitudes in [undersmoothed.coefficients[:, rough.model.local_columns[index]]]
    }
    return SampledModel(
        fitted,
        _replace_local_columns(draws, fitted.model, atoms),
        _replace_local_columns(undersmoothed, rough.model, details),
        method,
    )


def _undersmooth(
    fitted: FittedModel, curves: Sequence[CurveFeatures], values: Floats, rows: Indices | None
) -> FittedModel:
    """Return the fit under rougher priors, with expectation propagation on any `rows`."""
    model, fit = fitted.model, fitted.fit
    model = replace(
        model,
        smooths=[smooth._replace(prior=smooth.prior.undersmooth()) for smooth in model.smooths],
        local_terms={c.index: c.undersmooth(model.local_terms[c.index]) for c in curves},
    )
    search = replace(model.search, is_frozen=True)
    posterior = replace(fit.posterior, design=model.design)
    if curves:
        posterior = search.build_posterior(fit.likelihoods)
    fit = ModeFit(fit.likelihoods, posterior, posterior.evaluate(values), fit.curvature)
    return FittedModel(model, fit if rows is None else search.propagate_expectations(fit, rows))


def _replace_local_columns(
    draws: AdditiveDraws, model: AdditiveModel, atoms: Mapping[int, AtomDraws]
) -> AdditiveDraws:
    if not (columns := list(model.local_columns.values())):
        return draws
    coefficients = np.delete(draws.coefficients, slice(columns[0].start, columns[-1].stop), axis=1)
    return draws._replace(coefficients=coefficients, atoms=atoms)


def _sample_draws(
    fitted: FittedModel,
    points: Sequence[Evaluation],
    weights: Floats,
    rows: Indices,
    draw_count: int,
    variance_error: float,
    rng: np.random.Generator,
) -> tuple[AdditiveDraws, str]:
    fit, model = fitted.fit, fitted.model
    conditionals = [point.conditional for point in points]
    coefficients, models, method = sample_coefficients(
        fit, conditionals, weights, rows, draw_count, rng
    )
    draw_count = len(coefficients)
    if model.serial:
        coefficients = coefficients[:, : model.design.dense_size].copy()
    values = np.array([point.values for point in points])
    dispersions = np.array([fit.posterior.get_dispersion(row) for row in values])[models]
    dispersions /= fit.posterior.get_dispersion(fit.mode.values)
    factors = np.full(draw_count, 1 + variance_error)
    if not fit.is_exact:  # The log of an estimated dispersion is about normal.
        family, response, offset, _ = fit.likelihoods
        error = family.compute_dispersion_error(response, offset + fit.predictor)
        dispersions = factors = np.exp(error * rng.standard_normal(draw_count))
    if (factors != 1).any():
        center = coefficients.mean(axis=0)
        coefficients -= center
        coefficients *= np.sqrt(factors)[:, None]
        coefficients += center
    coefficients[:, 0] += fit.likelihoods.offset
    slices = fit.posterior.slices[1 + len(model.smooths) + len(model.local_terms) :]
    group_factors = [
        np.array([effect.term.prior.compute_factor(row[entries]) for row in values])[models]
        for effect, entries in zip(model.terms.effects, slices, strict=False)
    ]
    serial_sds = np.exp(values[models, slices[-1].start]) if model.serial else 0 * dispersions
    return AdditiveDraws(coefficients, group_factors, serial_sds, np.sqrt(dispersions)), method


class ResidualTail(NamedTuple):
    """The rows with extreme residuals."""

    rows: Indices
    scores: Floats
    variance_fraction: float  # Their part of the sum of squares.


def _find_tail(fitted: FittedModel) -> ResidualTail | None:
    """Return `None` unless a variance is estimated from residuals that are not normal."""
    fit = fitted.fit
    family, response, offset, _ = fit.likelihoods
    if not family.is_log_concave or (family.is_discrete and family.dispersion == 1):
        return None
    if fitted.model.is_dispersion_known or not has_noise(fitted):
        return None
    residuals = family.standardize(response, offset + fit.predictor)
    if is_normal(residuals) or not len(rows := find_tail_rows(residuals)):
        return None
    scores = fitted.scores[rows] / fit.posterior.get_dispersion(fit.mode.values)
    fraction = float((residuals[rows] ** 2).sum() / (residuals @ residuals))
    return ResidualTail(rows, scores, fraction)


def _add_tail_variance(
    draws: AdditiveDraws, fitted: FittedModel, tail: ResidualTail, rng: np.random.Generator
) -> None:
    """Add the sandwich variance of the tail, in the directions where it exceeds the model's.

    The model spreads the tail's variance over all rows, as the same fraction of every direction.
    """
    conditional, expected_fraction = fitted.fit.mode.conditional, tail.variance_fraction
    design = np.hstack([block.take(tail.rows).to_dense() for block in fitted.model.design.blocks])
    whitened = conditional.whiten(design.T * tail.scores)
    variances, vectors = np.linalg.eigh(whitened.T @ whitened)
    is_excess = variances > expected_fraction + 1e-9
    factors = np.sqrt(1 - expected_fraction / variances[is_excess])
    loadings = conditional.unwhiten(whitened) @ (vectors[:, is_excess] * factors)
    normals = rng.standard_normal((len(draws.coefficients), len(factors)))
    normals -= normals.mean(axis=0)
    draws.coefficients[:] += normals @ loadings[: draws.coefficients.shape[1]].T
