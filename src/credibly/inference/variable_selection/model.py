"""The input and the result of the variable selection engines."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from credibly._core import Floats, Indices, InputError
from credibly.inference.mcmc.diagnostics import Diagnostics

KNOWN_NOISE = 0  # The value of `noise_dof` that means σ is fixed at 1.


class GramOperator(Protocol):
    """Access to XᵀX, which may be too large to store."""

    diagonal: Floats
    column_scale: float  # The root mean square of a typical column.

    def get_submatrix(self, columns: Indices) -> Floats: ...
    def get_rows(self, columns: Indices) -> Floats: ...
    def estimate_correlations(self, rows: slice, columns: slice) -> NDArray[np.float32]:
        """Return approximate correlations r; near ±1, 1 − |r| has a relative error below ½."""


@dataclass(frozen=True, eq=False)
class SelectionModel:
    """The model y = σ (X θ + N(0, 1)), where σ is 1 or has the prior dσ / σ."""

    gram: GramOperator
    xty: Floats
    yty: float
    row_count: int  # Minus the number of columns that were projected out.
    noise_dof: int  # The degrees of freedom of σ: `row_count`, or `KNOWN_NOISE`.
    log_weights: Floats  # The log prior probability of one support, indexed by its size.

    @property
    def column_count(self) -> int:
        return len(self.xty)

    def check_residuals(self, residual_ss: Floats) -> None:
        """Raise `InputError` if a residual sum of squares is negative beyond rounding error."""
        if residual_ss.min() < -1e-6 * self.yty:
            raise InputError(
                "xtx, xty and yty are inconsistent: a subset of the columns explains more than "
                "yty. Compute all three from the same rows, centered in the same way."
            )


class SelectionResult(NamedTuple):
    """The posterior of β = σ θ."""

    moments: Floats  # P(β ≠ 0), E β and E β²; shape (3, column_count).
    size_probabilities: Floats  # Shape (column_count + 1,).
    supports: csr_array  # Shape (support_count, column_count).
    support_probabilities: Floats  # Shape (support_count,).
    draws: csr_array  # Of β; shape (draw_count, column_count).
    noise_draws: Floats  # Of σ; shape (draw_count,).
    slab_scale: float  # The posterior median, if the scale is estimated.
    log_evidence: float | None = None  # Without the factor (2π)^(−½) per observation.
    diagnostics: Diagnostics | None = None
    inclusion_error: float = 0.0  # The root mean square Monte Carlo error of P(β ≠ 0).
