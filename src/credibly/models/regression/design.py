"""The candidate columns, scaled, with the forced columns projected out."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from credibly._core import Floats, Indices, InputError
from credibly._core.matrices import COLLINEARITY_TOLERANCE, find_dependent_column
from credibly.models.regression.gram import PrecomputedStatistics, SufficientStatistics


class ProjectedDesign:
    """A `GramOperator` over the columns that are subject to selection.

    Each column is signed to correlate positively with y, so results do not depend on its sign.

    Attributes
    ----------
    forced, candidates
        The indices in X of the columns in every model, and of those subject to selection.
    cholesky_factor
        The lower Cholesky factor L of the forced columns' Gram matrix.
    loadings, y_loadings
        L⁻¹ X_forcedᵀX and L⁻¹ X_forcedᵀy.
    factors
        The signed multiplier of each candidate column.
    """

    def __init__(
        self, statistics: SufficientStatistics, forced: Indices, names: list[Any], standardize: bool
    ) -> None:
        self.statistics = statistics
        self.forced = forced = forced[statistics.diagonal[forced] > 0]
        rows = statistics.get_rows(forced) if len(forced) else np.zeros((0, len(names)))
        if (dependent := find_dependent_column(rows[:, forced])) is not None:
            raise InputError(
                f"Column {names[forced[dependent]]!r} is linearly dependent on other columns in "
                "always, so their coefficients are not identifiable. Remove it from always."
            )
        self.cholesky_factor = np.linalg.cholesky(rows[:, forced])
        self.loadings = solve_triangular(self.cholesky_factor, rows, lower=True)
        self.y_loadings = solve_triangular(self.cholesky_factor, statistics.xty[forced], lower=True)
        self.yty = statistics.yty - float(self.y_loadings @ self.y_loadings)

        residual_ss = statistics.diagonal - np.sum(self.loadings**2, axis=0)
        self.candidates = candidates = np.flatnonzero(
            (residual_ss > COLLINEARITY_TOLERANCE * statistics.diagonal) & (statistics.diagonal > 0)
        )
        xty = (statistics.xty - self.y_loadings @ self.loadings)[candidates]
        scales = np.sqrt(statistics.diagonal[candidates] / statistics.row_count)
        self.column_scale = 1.0 if standardize or not candidates.size else float(np.median(scales))
        self.factors = np.where(xty < 0, -1.0, 1.0) / (scales if standardize else 1)
        self.xty, self.diagonal = xty * self.factors, residual_ss[candidates] * self.factors**2

    def get_submatrix(self, columns: Indices) -> Floats:
        indices = self.candidates[columns]
        gram = self.statistics.get_submatrix(indices)
        if len(self.forced):
            gram -= self.loadings[:, indices].T @ self.loadings[:, indices]
        gram *= self.factors[columns]
        gram *= self.factors[columns, None]
        return gram

    def get_rows(self, columns: Indices) -> Floats:
        rows = self.statistics.get_rows(self.candidates[columns]).take(self.candidates, axis=1)
        if len(self.forced):
            rows -= self.loadings[:, self.candidates[columns]].T @ self.loadings[:, self.candidates]
        rows *= self.factors
        rows *= self.factors[columns, None]
        return rows

    def estimate_correlations(self, rows: slice, columns: slice) -> NDArray[np.float32]:
        if not isinstance(self.statistics, PrecomputedStatistics):
            return self._unit_sketch[rows] @ self._unit_sketch[columns].T
        row_indices, column_indices = self.candidates[rows], self.candidates[columns]
        block = self.statistics.gram[np.ix_(row_indices, column_indices)]
        block -= self.loadings[:, row_indices].T @ self.loadings[:, column_indices]
        factors = self.factors / np.sqrt(self.diagonal)
        return np.asarray(block * np.outer(factors[rows], factors[columns]), np.float32)

    @cached_property
    def representatives(self) -> Indices:
        """For each candidate, the first candidate that equals it after projection and scaling."""
        if not self.candidates.size:
            return self.candidates
        order = np.argsort(self._sketch[:, 0], kind="stable")
        keys = self._sketch[order, :2]
        differs = np.abs(np.diff(keys, axis=0)) > 1e-10 * np.abs(keys[1:]).sum(axis=1)[:, None]
        is_start = np.append(True, differs.any(axis=1))
        first = np.empty(len(order), np.intp)
        first[order] = np.minimum.reduceat(order, np.flatnonzero(is_start))[is_start.cumsum() - 1]
        return first

    @cached_property
    def _sketch(self) -> Floats:
        sketch = self.statistics.sketch
        forced_loadings = solve_triangular(self.cholesky_factor, sketch[self.forced], lower=True)
        return np.asarray(
            (sketch - self.loadings.T @ forced_loadings)[self.candidates] * self.factors[:, None]
        )

    @cached_property
    def _unit_sketch(self) -> NDArray[np.float32]:
        return np.asarray(self._sketch / np.linalg.norm(self._sketch, axis=1)[:, None], np.float32)
