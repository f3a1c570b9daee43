"""Residual diagnostics that decide how a curve model is revised."""

from functools import cached_property

import numpy as np

from credibly._core import Floats
from credibly.inference.conjugate.diagonalization import (
    MIN_RELATIVE_RESIDUAL,
    MIN_RELATIVE_VARIANCE,
)
from credibly.inference.conjugate.grid import ConjugateFit
from credibly.inference.residuals import winsorize_squares
from credibly.inference.serial import detect_lack_of_fit, detect_periodicity
from credibly.models.curve.model import MAX_BASIS_SIZE, CurveModel
from credibly.models.curve.noise import VarianceFunction, fit_variance_function


class ResidualDiagnostics:
    """The fit of `model` at its modal hyperparameters, and tests on the residuals of that fit."""

    def __init__(self, model: CurveModel, previous_fit: ConjugateFit | None) -> None:
        self.model = model
        self.grid = model.build_grid()
        self._row_residuals = self.group_residuals = model.find_mode(self.grid, previous_fit)
        self.fit = fit = self.grid.best
        self._mixture = model.build_mixture([fit])
        if model.data.group_starts is not None:
            fitted = model.data.broadcast_to_rows(model.gram_builder.data.y - self.group_residuals)
            self._row_residuals = model.data.y - model.offset - fitted
        # The noise is not modeled if its sd is fixed, or if it is only floating-point error.
        floor = 10 * MIN_RELATIVE_RESIDUAL * fit.model.total_ss / fit.model.observation_count
        floor += 10 * MIN_RELATIVE_VARIANCE * (model.fixed.scale or 1) ** 2
        self._has_estimated_noise = (
            not model.fixed.is_noise_known and fit.quadrature.noise_variances.min() > floor
        )

    def standardize_rows(self) -> Floats | None:
        """Return each row's residual over its relative sd, or `None` if no noise is estimated."""
        if not self._has_estimated_noise:
            return None
        sds = self.model.variance_function.evaluate_sds(self.model.data.sort_keys)
        return self._row_residuals / sds

    def has_spurious_autocorrelation(self) -> bool:
        """Return whether AR(1) noise is fitting floating-point error or an oscillation of f."""
        if self.model.is_white_noise or not self._has_estimated_noise:
            return not self.model.is_white_noise
        return self.fit.correlation > 0 and detect_periodicity(
            self.model.gram_builder.data.coordinates,
            self.standardized_residuals,
            self.fit.correlation,
            MAX_BASIS_SIZE,
        )

    @cached_property
    def is_underresolved(self) -> bool:
        """Whether the basis is too small, by its truncation error or by a lack-of-fit test."""
        data, basis_size = self.model.data, self.model.basis_size
        is_truncated = self.model.is_truncated(self.fit)
        if not data.domain.is_ordered:
            expansion = self.fit.model.expansion
            if len(expansion.sds) >= data.domain.size or not expansion.remainder:
                return False
            # Far more terms than points are useful only if the points lie in a small region.
            is_truncated &= basis_size < max(4 * data.group_count, 256)
            basis_size = min(basis_size, data.group_count // 4)
        is_testable = (
            self._has_estimated_noise or self.model.fixed.is_noise_known
        ) and data.group_count > 2
        return is_truncated or (
            is_testable
            and detect_lack_of_fit(
                self.standardized_residuals, self.fit.correlation, basis_size, MAX_BASIS_SIZE
            )
        )

    @cached_property
    def standardized_residuals(self) -> Floats:
        """The residuals of the group means over their relative sds, shape `(group_count,)`."""
        groups = self.model.gram_builder.data
        previous, updated = self.model.variance_function, self.variance_function
        if len(groups.sqrt_weights) == 1 and updated is previous:
            return self.group_residuals
        residuals = self.group_residuals * groups.sqrt_weights
        if updated is not previous:
            residuals *= previous.evaluate_sds(groups.sort_keys) / updated.evaluate_sds(
                groups.sort_keys
            )
        return residuals

    @cached_property
    def variance_function(self) -> VarianceFunction:
        """The variance function, estimated again from the residuals of this fit."""
        if (residuals := self.standardize_rows()) is None:
            return self.model.variance_function
        sds = self.model.variance_function.evaluate_sds(self.model.data.sort_keys)
        return fit_variance_function(
            self.model.data,
            winsorize_squares(residuals) * sds**2,
            self.fit.correlation,
            lambda coordinates: self._mixture.moments(coordinates)[1] ** 2,
        )

    def has_variance_changed(self) -> bool:
        """Return whether the log noise sd differs anywhere from the model's by more than 0.1."""
        previous, updated = self.model.variance_function, self.variance_function
        knots = np.concatenate([updated.knots, previous.knots])
        ratios = updated.evaluate_sds(knots) / previous.evaluate_sds(knots)
        return bool(np.abs(np.log(ratios)).max() > 0.1)
