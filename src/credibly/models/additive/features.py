"""The local features of each curve of an additive model."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from credibly._core import Floats
from credibly.design.additive.blocks import build_sparse_rows
from credibly.design.additive.features import AtomGrid, LocalTerm, RowGroups
from credibly.design.additive.smooths import SmoothBuilder
from credibly.inference.features.draws import list_details, move_features
from credibly.inference.features.search import (
    Feature,
    add_feature,
    screen_for_features,
    update_features,
)
from credibly.inference.features.series import (
    MAX_BASIS_SIZE,
    MIN_RELATIVE_NOISE_SD,
    MIN_RIVAL_LOG_WEIGHT,
    PositionLikelihoods,
    ResidualSeries,
    SerialNoise,
    build_normal_series,
    list_cuts,
)
from credibly.inference.serial import compute_autocorrelation
from credibly.likelihoods.families import IDENTITY, Response
from credibly.models.additive.model import FittedModel
from credibly.posterior.distributions.features import AtomDraws, FeatureSummary, summarize_feature
from credibly.spaces.bases.atoms import Atoms

# More rows are screened in bins, and sorted only if they have features.
SCREENING_BIN_COUNT = 2**16
NODE_RATIO = 1.05  # Of the distances of successive interpolation nodes from a feature.
MAX_LINK_SLAB_SD = 2.0
MIN_DEFERRED_CORRELATION = 0.1


@dataclass(frozen=True, eq=False)
class CurveFeatures:
    """The features of the smooth `index`, and the series that they were last located in."""

    index: int
    features: Sequence[Feature] = ()
    groups: RowGroups | None = None
    series: ResidualSeries | None = None

    def build_term(self, builder: SmoothBuilder) -> LocalTerm:
        """Return the modal atoms as a term."""
        groups = self.groups or RowGroups.from_values(builder.positions)
        cuts = [list_cuts(groups.positions, feature.mode, NODE_RATIO) for feature in self.features]
        return AtomGrid(builder, groups, cuts).build_term(
            Atoms.concatenate(feature.mode for feature in self.features),
            np.array([min(feature.prior_sd, builder.max_sd) for feature in self.features]),
        )

    def update(self, fitted: FittedModel) -> tuple[CurveFeatures, bool]:
        """Return the features given the rest of `fitted`, and whether it must be refitted."""
        term = fitted.model.local_terms.get(self.index)
        features = list(self.features)
        if term:
            amplitudes = fitted.fit.mode.conditional.mean[fitted.model.local_columns[self.index]]
            features = [f._replace(amplitude=a) for f, a in zip(features, amplitudes, strict=True)]
        if fitted.model.smooths[self.index].block.size > MAX_BASIS_SIZE:
            return self._drop_insignificant(fitted, features) if term else (self, False)
        if not (groups := term.grid.groups if term else self.groups):
            positions = fitted.model.terms.smooths[self.index].positions
            if len(positions) > SCREENING_BIN_COUNT:
                bins = RowGroups.from_bins(positions, SCREENING_BIN_COUNT)
                if not screen_for_features(_build_series(fitted, self.index, bins)):
                    return self, False
            groups = RowGroups.from_values(positions)
        series = _build_series(fitted, self.index, groups)
        features, is_stale = update_features(series, features)
        if fitted.rival and not is_stale:  # Serial noise can imitate a feature.
            log_weight = fitted.rival.fit.compute_log_evidence() - fitted.fit.compute_log_evidence()
            if log_weight > MIN_RIVAL_LOG_WEIGHT:
                white = replace(
                    _build_series(fitted.rival, self.index, groups), log_weight=log_weight
                )
                if feature := add_feature(white, features):
                    features, is_stale = [*features, feature], True
        return CurveFeatures(self.index, features, groups, series), is_stale

    def _drop_insignificant(
        self, fitted: FittedModel, features: list[Feature]
    ) -> tuple[CurveFeatures, bool]:
        """Keep the features whose amplitudes are as large as selection needs, where they are."""
        conditional, model = fitted.fit.mode.conditional, fitted.model
        columns = model.local_columns[self.index]
        variances = conditional.covariance_bands[model.design.columns.index(columns)][0]
        groups = model.local_terms[self.index].grid.groups
        is_kept = conditional.mean[columns] ** 2 > 2 * math.log(10 * len(groups.counts)) * variances
        features = list(itertools.compress(features, is_kept))
        series = _build_series(fitted, self.index, groups)
        return CurveFeatures(self.index, features, groups, series), not is_kept.all()

    def summarize(self) -> list[FeatureSummary]:
        """Return the features from left to right."""
        assert self.series
        features = sorted(self.features, key=lambda feature: feature.center)
        return [summarize_feature(self.series, f, features, self.index) for f in features]

    def undersmooth(self, term: LocalTerm) -> LocalTerm:
        """Return `term` with details about each feature."""
        assert self.series
        atoms, sds = zip(*(list_details(self.series, f) for f in self.features), strict=True)
        return term.grid.build_term(
            Atoms.concatenate([term.atoms, *atoms]), np.concatenate([term.prior.sds, *sds])
        )

    def sample(
        self, fitted: FittedModel, coefficients: Floats, rng: np.random.Generator
    ) -> AtomDraws:
        """Draw the atoms, and adjust the other `coefficients` (one draw in each row) in place."""
        assert self.series
        model, smooth = fitted.model, fitted.model.smooths[self.index].term
        precisions = fitted.fit.mode.conditional.precisions[1 + self.index].band[0]
        sds = np.append(model.terms.max_sd, precisions**-0.5)

        def evaluate_basis(positions: Floats) -> Floats:
            basis = smooth.evaluate_at_positions(positions)
            return np.asarray(np.vstack([np.ones(len(positions)), basis.T]) * sds[:, None])

        term, amplitudes = (
            model.local_terms[self.index],
            coefficients[:, model.local_columns[self.index]],
        )
        moved = move_features(self.series, self.features, amplitudes, evaluate_basis, rng)
        changes = moved.smooth_changes * sds
        coefficients[:, model.design.columns[1 + self.index]] += changes[:, 1:]
        offsets = -(moved.amplitudes * term.grid.compute_means(moved.atoms)[moved.indices]).sum(1)
        constants = changes[:, 0] - amplitudes @ term.grid.compute_means(term.atoms) - offsets
        if smooth.level:
            offsets += constants
        else:  # The term still averages zero.
            coefficients[:, 0] += constants
        matrix = build_sparse_rows(moved.indices, moved.amplitudes, len(moved.atoms))
        return AtomDraws(moved.atoms, matrix, offsets)


def _build_series(fitted: FittedModel, index: int, groups: RowGroups) -> ResidualSeries:
    model, fit, builder = fitted.model, fitted.fit, fitted.model.terms.smooths[index]
    rows = slice(None) if builder.rows is None else builder.rows
    family, response = fit.family, fit.likelihoods.response.take(rows)
    add_groups: Callable[[Floats], Any] = partial(np.bincount, groups.codes)
    serial = _build_serial_noise(fitted, builder, len(groups.counts))
    predictor = fitted.marginal_predictor if serial else fit.likelihoods.offset + fit.predictor
    if family.link == IDENTITY:
        family = replace(family, dispersion=max(family.dispersion, MIN_RELATIVE_NOISE_SD**2))
    scores, information = family.compute_bounding_derivatives(response, predictor[rows])
    scores, information = add_groups(scores), add_groups(information) + 1e-200
    evaluate_fit = partial(_evaluate_curve, fitted, index)
    size = model.smooths[index].block.size
    max_slab_sd = math.inf if family.link == IDENTITY else MAX_LINK_SLAB_SD
    if fitted.is_serial_deferred:
        correlation = compute_autocorrelation(scores / np.sqrt(information))
        if correlation > MIN_DEFERRED_CORRELATION:  # The residuals then stand for the noise.
            serial = SerialNoise(information**-0.5, min(correlation, 0.99))
            arguments = np.array([np.inf]), scores / information, evaluate_fit, size, serial
            series = build_normal_series(groups.positions, *arguments)
            return replace(series, max_slab_sd=max_slab_sd)
    if fit.is_exact:
        residuals = scores / information
        return build_normal_series(
            groups.positions, information, residuals, evaluate_fit, size, serial
        )
    y = add_groups(response.weights * response.y) / (weights := add_groups(response.weights))
    average = Response(y, add_groups(response.sizes) / groups.counts, weights / groups.counts)
    means = add_groups(predictor[rows]) / groups.counts
    return ResidualSeries(
        groups.positions,
        information,
        scores,
        evaluate_fit,
        size,
        None
        if serial
        else PositionLikelihoods(family, average, means, groups.counts.astype(float)),
        serial,
        max_slab_sd,
    )


def _build_serial_noise(
    fitted: FittedModel, builder: SmoothBuilder, position_count: int
) -> SerialNoise | None:
    """Return the model's serial term, if it runs along this curve, averaged at each position."""
    serial = fitted.model.serial
    if not serial or serial.column != builder.geometry.covariates[0].name:
        return None
    log_sd, angle = fitted.get_hyperparameters(-1).tolist()
    rows = slice(None) if builder.rows is None else builder.rows
    ratio = np.count_nonzero(np.bincount(serial.codes[rows])) / position_count
    # Above 1, several independent series share each position. Below, positions share a time.
    sd, correlation = math.exp(log_sd) / math.sqrt(max(ratio, 1)), max(math.tanh(angle), 0)
    return SerialNoise(np.broadcast_to(sd, position_count), correlation ** min(ratio, 1))


def _evaluate_curve(fitted: FittedModel, index: int, positions: Floats) -> Floats:
    """Return the smooth `index` and its atoms, at their posterior mean."""
    model, mean = fitted.model, fitted.fit.mode.conditional.mean
    smooth = model.smooths[index].term
    basis = smooth.evaluate_at_positions(positions)
    values = basis @ mean[model.design.columns[1 + index]]
    if term := model.local_terms.get(index):
        amplitudes = mean[model.local_columns[index]]
        values += amplitudes @ term.atoms.tabulate(positions)
        values -= amplitudes @ term.grid.compute_means(term.atoms)
    return values
