"""Proposals that jump between modes, allowing for correlated substitutes of each column."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly.inference.variable_selection.moves import MAX_LOG_LIKELIHOOD_GAP, compute_swap_weights
from credibly.inference.variable_selection.sweep import SweepState

MIN_SUBSTITUTE_CORRELATION = 0.8
MAX_SUBSTITUTE_COUNT = 100


class SubstituteSet(NamedTuple):
    """An active column followed by the columns that could replace it, with their relative odds."""

    columns: Indices
    odds: Floats


def find_substitutes(state: SweepState) -> Iterator[SubstituteSet]:
    """Yield the substitute set of each active column."""
    norms = np.sqrt(state.diagonal[:-1])
    multipliers, moments = np.ones(len(norms)), np.zeros((3, len(norms)))
    for index, column in enumerate(state.active[: state.size[0]].tolist()):
        compute_swap_weights(
            state, index, state.variances[index], multipliers, MAX_LOG_LIKELIHOOD_GAP, moments
        )
        odds = state.workspace[0, :-1] / (state.workspace[0, column] + 1e-300)
        is_correlated = (
            np.abs(state.gram_rows[state.row_indices[column]])
            > MIN_SUBSTITUTE_CORRELATION * norms[column] * norms
        )
        others = np.setdiff1d(np.flatnonzero(is_correlated & (odds > 0.01)), column)
        others = others[np.argsort(-odds[others], kind="stable")[:MAX_SUBSTITUTE_COUNT]]
        yield SubstituteSet(
            np.append(column, others), np.append(1.0, np.minimum(odds[others], 1e3))
        )


def build_jump_proposals(modes: Sequence[Sequence[SubstituteSet]], column_count: int) -> Floats:
    """Return the jumps between `modes[0]` and the other modes, of shape (count, 2, column_count).

    Row 0 of a jump is the number of each column's substitute set, and row 1 is the column's
    proposal probability within it. Only sets that are not in both modes are numbered, from 1.
    """
    jumps: list[Floats] = []
    for mode in modes[1:]:
        jump = np.zeros((2, column_count))
        set_count = 0
        for source, target in ((modes[0], mode), (mode, modes[0])):
            target_columns = np.array([substitutes.columns[0] for substitutes in target])
            for columns, odds in source:
                is_unassigned = jump[0, columns] == 0
                if is_unassigned.any() and not np.isin(columns, target_columns).any():
                    set_count += 1
                    jump[0, columns[is_unassigned]] = set_count
                    jump[1, columns[is_unassigned]] = (
                        odds[is_unassigned] / odds[is_unassigned].sum()
                    )
        if set_count > 1 and not any(np.array_equal(jump[0] > 0, other[0] > 0) for other in jumps):
            jumps.append(jump)
    return np.array(jumps).reshape(-1, 2, column_count)
