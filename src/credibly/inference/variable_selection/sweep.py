"""The sweep operator: the regression of every column on the active columns, by rank-one updates.

With a normal prior of variance vⱼ for each active θⱼ, A = X_SᵀX_S + diag(1 / v), where S is the
active set. The response is treated as an additional, last column.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly._core.jit import jit_compile
from credibly.inference.variable_selection.model import KNOWN_NOISE, SelectionModel


class SweepState(NamedTuple):
    """Preallocated arrays that the kernels update in place."""

    gram_rows: Floats  # The rows of XᵀX for the columns that may become active.
    row_indices: Indices  # The index in `gram_rows` of each of those columns.
    diagonal: Floats
    xty: Floats
    noise_dof: float
    log_weights: Floats

    size: Indices  # The number of active columns; shape (1,), so that it is mutable.
    active: Indices
    active_indices: Indices  # The index of each column in `active`, or −1.
    variances: Floats
    inverse: Floats  # A⁻¹.
    slopes: Floats  # A⁻¹ X_SᵀX.
    residual_ss: Floats  # The residual sum of squares of each column.
    residual_xty: Floats  # The inner product of each column's residual with y.
    workspace: Floats

    @classmethod
    def from_columns(
        cls,
        model: SelectionModel,
        columns: Indices,
        gram_rows: Floats,
        eligible: Indices,
        log_weights: Floats,
    ) -> SweepState:
        """Allocate a state over `columns`, of which `columns[eligible]` may become active."""
        column_count, max_size = len(columns), len(eligible)
        row_indices = np.zeros(column_count, np.intp)
        row_indices[eligible] = np.arange(max_size)
        return cls(
            gram_rows=gram_rows,
            row_indices=row_indices,
            diagonal=np.append(model.gram.diagonal[columns], model.yty),
            xty=np.append(model.xty[columns], model.yty),
            noise_dof=float(model.noise_dof),
            log_weights=np.append(log_weights[: max_size + 2], -np.inf),
            size=np.zeros(1, np.intp),
            active=np.empty(max_size, np.intp),
            active_indices=np.empty(column_count, np.intp),
            variances=np.empty(max_size),
            inverse=np.empty((max_size, max_size)),  # Only pages that are written use memory.
            slopes=np.empty((max_size, column_count + 1)),
            residual_ss=np.empty(column_count + 1),
            residual_xty=np.empty(column_count + 1),
            workspace=np.empty((2, column_count + 1)),
        )

    @classmethod
    def from_subset(
        cls, model: SelectionModel, columns: Indices, log_weights: Floats
    ) -> SweepState:
        """Allocate a state over `columns`, all of which may become active."""
        return cls.from_columns(
            model, columns, model.gram.get_submatrix(columns), np.arange(len(columns)), log_weights
        )


def iterate_full_states(
    model: SelectionModel, variances: Floats, log_weights: Floats
) -> Iterator[SweepState]:
    """Yield a state over all columns for each row of `variances`, with one pass over the data.

    The same arrays are reused, so a state is valid only until the next one is requested.
    """
    eligible = np.flatnonzero(variances.any(axis=0))
    state = SweepState.from_columns(
        model, np.arange(model.column_count), model.gram.get_rows(eligible), eligible, log_weights
    )
    for row in variances:
        reset_active_set(state, row)
        yield state


@jit_compile
def log_likelihood_ratio(explained_ss: float, residual_ss: float, noise_dof: float) -> float:
    """Return the increase in log likelihood when `residual_ss` decreases by `explained_ss`."""
    if noise_dof == KNOWN_NOISE:
        return explained_ss / 2
    return -noise_dof / 2 * math.log(max(1 - explained_ss / residual_ss, 1e-14))


@jit_compile
def log_bayes_factor_add(state: SweepState, column: int, variance: float) -> float:
    """Return the log Bayes factor for adding the inactive `column`."""
    precision = max(state.residual_ss[column], 0.0) + 1 / variance
    log_ratio = log_likelihood_ratio(
        state.residual_xty[column] ** 2 / precision, state.residual_xty[-1], state.noise_dof
    )
    return log_ratio - math.log(variance * precision) / 2


@jit_compile
def log_bayes_factor_drop(state: SweepState, index: int) -> float:
    """Return the log Bayes factor for dropping the column `state.active[index]`."""
    posterior_variance = state.inverse[index, index]
    explained_ss = state.slopes[index, -1] ** 2 / posterior_variance
    log_ratio = log_likelihood_ratio(
        explained_ss, state.residual_xty[-1] + explained_ss, state.noise_dof
    )
    return math.log(state.variances[index] / posterior_variance) / 2 - log_ratio


@jit_compile
def add_column(state: SweepState, column: int, variance: float) -> None:
    """Append `column` to the active set, with the prior variance `variance`."""
    size, column_count = state.size[0], len(state.active_indices)
    gram_row, new_row = state.gram_rows[state.row_indices[column]], state.slopes[size]
    inverse, column_slopes = state.inverse, state.workspace[0]
    residual_ss, residual_xty = state.residual_ss, state.residual_xty
    for j in range(column_count):
        new_row[j] = gram_row[j]
    new_row[column_count] = state.xty[column]
    for a in range(size):
        factor, row = gram_row[state.active[a]], state.slopes[a]
        column_slopes[a] = row[column]
        for j in range(column_count + 1):
            new_row[j] -= factor * row[j]
    posterior_variance = 1 / (max(new_row[column], 0.0) + 1 / variance)
    mean = new_row[column_count] * posterior_variance
    for j in range(column_count + 1):
        residual_ss[j] -= new_row[j] * new_row[j] * posterior_variance
        residual_xty[j] -= new_row[j] * mean
        new_row[j] *= posterior_variance
    for a in range(size):
        factor, row = column_slopes[a], state.slopes[a]
        for j in range(column_count + 1):
            row[j] -= factor * new_row[j]
        for b in range(size):
            inverse[a, b] += factor * posterior_variance * column_slopes[b]
        inverse[a, size] = inverse[size, a] = -factor * posterior_variance
    inverse[size, size] = posterior_variance
    state.active[size], state.variances[size] = column, variance
    state.active_indices[column] = size
    state.size[0] += 1


@jit_compile
def drop_column(state: SweepState, index: int) -> None:
    """Remove the column `state.active[index]` from the active set."""
    last, column_count = state.size[0] - 1, len(state.active_indices)
    dropped_row, inverse = state.slopes[index], state.inverse
    residual_ss, residual_xty = state.residual_ss, state.residual_xty
    precision = 1 / inverse[index, index]
    weighted_mean = dropped_row[column_count] * precision
    for j in range(column_count + 1):
        residual_ss[j] += dropped_row[j] * dropped_row[j] * precision
        residual_xty[j] += dropped_row[j] * weighted_mean
    for a in range(last + 1):
        if a != index:
            factor, row = inverse[a, index] * precision, state.slopes[a]
            for j in range(column_count + 1):
                row[j] -= factor * dropped_row[j]
            for b in range(last + 1):
                inverse[a, b] -= factor * inverse[index, b]
    # Move the last active column to `index`.
    for j in range(column_count + 1):
        dropped_row[j] = state.slopes[last, j]
    for b in range(last):
        inverse[index, b] = inverse[b, index] = inverse[last, b]
    inverse[index, index] = inverse[last, last]
    state.active_indices[state.active[last]] = index
    state.active_indices[state.active[index]] = -1
    state.active[index], state.variances[index] = state.active[last], state.variances[last]
    state.size[0] = last


@jit_compile
def reset_active_set(state: SweepState, variances: Floats) -> float:
    """Activate exactly the columns with non-zero `variances`, and return the log posterior."""
    state.size[0] = 0
    for j in range(len(state.residual_ss)):
        state.residual_ss[j], state.residual_xty[j] = state.diagonal[j], state.xty[j]
    log_bayes_factor = 0.0
    for j in range(len(variances)):
        state.active_indices[j] = -1
        if variances[j]:
            log_bayes_factor += log_bayes_factor_add(state, j, variances[j])
            add_column(state, j, variances[j])
    return log_bayes_factor + float(state.log_weights[state.size[0]])
