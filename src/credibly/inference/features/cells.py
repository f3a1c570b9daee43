"""The marginal likelihood of a function that is constant on each cell of a partition.

Cells are small only near a feature, so the cost does not depend on the number of rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.linalg import eigh, solve_triangular

from credibly._core import Floats, Indices
from credibly.inference.features.series import MIN_BASIS_SIZE, ResidualSeries
from credibly.likelihoods.families import Response
from credibly.priors.series import BOUNDARY_PADDING
from credibly.spaces.bases.basis import CosineBasis

SMOOTHNESS_GRID = (1.0, 2.25, 5.0)
LOG_CUTOFF_STEP = 0.25
MIN_FIRST_RATIO, MAX_LAST_RATIO = 0.1, 1e3  # Of signal to noise, in the first and last cosines.
MIN_RELATIVE_INFORMATION = 1e-11  # Sums of squares cancel, so less cannot be seen.


@dataclass(frozen=True, eq=False)
class CellSystem:
    """The log likelihood scoresᵀ f − fᵀ (diag(information) − loadingsᵀ loadings) f / 2.

    Functions are rows, with one value for each cell.
    """

    information: Floats
    scores: Floats
    loadings: Floats

    def multiply(self, functions: Floats) -> Floats:
        """Multiply by the precision."""
        return functions * self.information - functions @ self.loadings.T @ self.loadings

    def compute_information(self, functions: Floats) -> Floats:
        """Return the precision of the amplitude of each function."""
        totals, projections = functions**2 @ self.information, functions @ self.loadings.T
        explained = np.einsum("ij,ij->i", projections, projections)
        return np.asarray(np.maximum(totals - explained, MIN_RELATIVE_INFORMATION * totals))

    def integrate_out(self, functions: Floats, prior_precision: float = 1.0) -> CellSystem:
        """Add `functions` to the model, with independent normal amplitudes."""
        products = self.multiply(functions)
        gram = products @ functions.T
        gram[np.diag_indices(len(gram))] += prior_precision + MIN_RELATIVE_INFORMATION * (
            functions**2 @ self.information
        )
        right_sides = np.column_stack([products, functions @ self.scores])
        whitened = solve_triangular(np.linalg.cholesky(gram), right_sides, lower=True)
        return self.extend(whitened[:, :-1], whitened[:, -1])

    def extend(self, loadings: Floats, whitened_means: Floats) -> CellSystem:
        scores = self.scores - whitened_means @ loadings
        return replace(self, scores=scores, loadings=np.vstack([self.loadings, loadings]))


@dataclass(frozen=True, eq=False)
class Partition:
    """Runs of consecutive positions of `series`, which begin at `starts`."""

    series: ResidualSeries
    starts: Indices

    @classmethod
    def from_cuts(cls, series: ResidualSeries, cuts: Sequence[Indices]) -> Self:
        """Cut at the given indices, and into equal cells that resolve the smooth function."""
        count = count_uniform_cells(series)
        uniform = series.positions.searchsorted(np.arange(count) / count)
        starts = np.unique(np.concatenate([uniform, *cuts]))
        return cls(series, starts[starts < len(series.positions)])

    @cached_property
    def information(self) -> Floats:
        return np.add.reduceat(self.series.information, self.starts) + 1e-200

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts, append=len(self.series.positions))

    @cached_property
    def positions(self) -> Floats:
        return np.add.reduceat(self.series.positions, self.starts) / self.sizes

    @cached_property
    def residuals(self) -> Floats:
        return np.add.reduceat(self.series.scores, self.starts) / self.information

    @cached_property
    def system(self) -> CellSystem:
        """The likelihood of the function, with any serial noise integrated out."""
        values = self.residuals + self.series.evaluate_fit(self.positions)
        empty = np.zeros((0, len(values)))
        system = CellSystem(self.information, self.information * values, empty)
        if not (serial := self.series.serial):
            return system
        edges = np.append(self.starts, len(serial.sds)).astype(np.float64)
        variances = serial.compute_sum_variances(np.abs(edges[:, None] - edges))
        covariance = -np.diff(np.diff(variances, axis=0), axis=1) / 2
        covariance[np.diag_indices(len(values))] *= 1 + 1e-6
        scales = np.add.reduceat(serial.sds, self.starts) / self.sizes**2
        return system.integrate_out(np.linalg.cholesky(covariance).T * scales)

    def compute_errors(self, system: CellSystem, functions: Floats) -> Floats:
        """Return the exact log likelihood minus the quadratic one, for each of `functions`.

        Everything that `system` integrates out is at its conditional mean.
        """
        if not (likelihoods := self.series.likelihoods):
            return np.zeros(len(functions))
        changes = self.residuals - (system.scores - system.multiply(functions)) / self.information
        family, (response, predictor, counts) = likelihoods.family, self._average_likelihoods
        scores, information = family.compute_bounding_derivatives(response, predictor)
        errors = family.compute_kernel(response, predictor + changes)
        errors -= family.compute_kernel(response, predictor)
        errors -= changes * (scores - information / 2 * changes)
        return np.asarray(errors @ counts)

    @cached_property
    def _average_likelihoods(self) -> tuple[Response, Floats, Floats]:
        assert self.series.likelihoods
        _, response, predictor, counts = self.series.likelihoods
        totals = np.add.reduceat(counts, self.starts)
        weights = self.series.information + 1e-200
        y, predictor = (
            np.add.reduceat(weights * values, self.starts) / np.add.reduceat(weights, self.starts)
            for values in (response.y, predictor)
        )
        sizes = (np.add.reduceat(counts * v, self.starts) / totals for v in response[1:])
        return Response(y, *sizes), predictor, totals


def count_uniform_cells(series: ResidualSeries) -> int:
    return 2 << (max(series.basis_size, MIN_BASIS_SIZE) - 1).bit_length()


class ScaledPriors(NamedTuple):
    """Priors that differ only in scale, in directions where they and the data are diagonal."""

    products: Floats  # The precision times each direction (rows).
    scores: Floats
    variances: Floats  # Of the directions (columns) in the posterior under each prior (rows).
    log_evidences: Floats


@dataclass(frozen=True, eq=False)
class SmoothPriorGrid:
    """The smooth function under series priors of several smoothnesses and scales.

    A feature and a rough prior compete, so the evidence for a feature must be summed over them.
    """

    system: CellSystem
    groups: Sequence[ScaledPriors]

    @classmethod
    def from_system(cls, system: CellSystem, positions: Floats, basis_size: int) -> Self:
        system = system.integrate_out(np.array([positions**0, positions - positions.mean()]), 0.0)
        size = max(basis_size, MIN_BASIS_SIZE)
        basis = CosineBasis(size + 1, BOUNDARY_PADDING).evaluate(positions).T[1:]
        products = system.multiply(basis)
        gram, scores = products @ basis.T, basis @ system.scores
        gram[np.diag_indices(size)] += MIN_RELATIVE_INFORMATION * basis**2 @ system.information
        information = float(np.median(gram.diagonal())) + 1e-200
        groups = []
        for smoothness in SMOOTHNESS_GRID:
            squares = np.arange(1, size + 1) ** 2 + max(0.6 * smoothness, size / 20) ** 2
            ratios = (squares / squares[size // 6]) ** -(smoothness + 0.5)
            sds = np.sqrt(ratios / information)
            scaled = gram * np.outer(sds, sds)
            # The eigenvalues are the data's part of the posterior precision, at these `sds`.
            parts, vectors = eigh(scaled, scaled + np.eye(size), check_finite=False)
            parts, directions = np.clip(parts, 0, 1 - 1e-15), vectors.T * sds
            log_range = math.log(MIN_FIRST_RATIO / ratios[0]), math.log(MAX_LAST_RATIO / ratios[-1])
            scales = np.exp(np.arange(*log_range, LOG_CUTOFF_STEP * (2 * smoothness + 1)))[:, None]
            variances = 1 / (parts + (1 - parts) / scales)
            projections = directions @ scores
            log_determinants = np.log1p(scales * parts / (1 - parts)).sum(axis=1)
            log_evidences = (variances @ projections**2 - log_determinants) / 2
            groups.append(
                ScaledPriors(directions @ products, projections, variances, log_evidences)
            )
        return cls(system, groups)

    @cached_property
    def log_evidences(self) -> Floats:
        """One for each prior, with the largest equal to 0."""
        values = np.concatenate([group.log_evidences for group in self.groups])
        return values - values.max()

    def compute_statistics(self, functions: Floats) -> tuple[Floats, Floats]:
        """Return the score and the information of each function (rows) under each prior."""
        scores, information = (
            functions @ self.system.scores,
            self.system.compute_information(functions),
        )
        explained_scores, explained = [], []
        for group in self.groups:
            projections = functions @ group.products.T
            explained_scores.append(projections @ (group.variances * group.scores).T)
            explained.append(projections**2 @ group.variances.T)
        floor = MIN_RELATIVE_INFORMATION * information[:, None]
        return (
            scores[:, None] - np.hstack(explained_scores),
            np.maximum(information[:, None] - np.hstack(explained), floor),
        )

    def condition_on(self, index: int) -> CellSystem:
        """Return the system with the smooth function integrated out under one prior."""
        group, variances = [(g, row) for g in self.groups for row in g.variances][index]
        sds = np.sqrt(variances)
        return self.system.extend(sds[:, None] * group.products, sds * group.scores)
