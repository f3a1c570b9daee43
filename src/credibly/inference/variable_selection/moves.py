"""MCMC moves between supports, with the coefficients and the noise integrated out.

`odds_multipliers` scales the prior odds of each column; zero excludes the column. With `greedy`,
a move is accepted only if it increases the posterior probability.
"""

import math

import numpy as np

from credibly._core import Floats
from credibly._core.jit import jit_compile
from credibly.inference.variable_selection.model import KNOWN_NOISE
from credibly.inference.variable_selection.sweep import (
    SweepState,
    add_column,
    drop_column,
    log_bayes_factor_add,
    log_bayes_factor_drop,
    log_likelihood_ratio,
    reset_active_set,
)

MAX_LOG_LIKELIHOOD_GAP = 25.0  # A move ignores columns that are this far below the best one.
JUMP_PROBABILITY = 0.15  # The fraction of iterations that propose a mode jump instead of flips.


@jit_compile
def compute_swap_weights(
    state: SweepState,
    index: int,
    variance: float,
    odds_multipliers: Floats,
    max_log_gap: float,
    moments: Floats,
) -> float:
    """Compute the Gibbs weight of each column as the replacement of `state.active[index]`.

    An `index` of −1 stands for a new entry of the active set. The weights are written to
    `state.workspace[0]`, and their sum is returned. The probability of each column, normalized
    over all columns and the option of none, is added with its first two moments to `moments`, of
    shape (3, column_count). Summed over −1 and every active index, these are unbiased estimates
    of P(β ≠ 0), E β and E β².
    """
    column_count, size = len(state.active_indices), state.size[0]
    weights, posterior_variances = state.workspace[0], state.workspace[1]
    residual_ss, residual_xty = state.residual_ss, state.residual_xty
    active_indices, noise_dof = state.active_indices, state.noise_dof
    response_ss = residual_xty[column_count]
    # The rank-one update that removes the current column. It is zero for a new entry.
    row, precision, weighted_mean = residual_ss, 0.0, 0.0
    current = -1
    if index >= 0:
        row, precision = state.slopes[index], 1 / state.inverse[index, index]
        weighted_mean = row[column_count] * precision
        response_ss += row[column_count] * weighted_mean
        current = state.active[index]
        size -= 1
    prior_precision = 1 / variance
    # Until the third loop, `weights` holds explained sums of squares.
    for j in range(column_count):
        posterior_variances[j] = 1 / (
            max(residual_ss[j] + row[j] * row[j] * precision, 0.0) + prior_precision
        )
        weights[j] = (residual_xty[j] + row[j] * weighted_mean) ** 2 * posterior_variances[j]
    max_explained = 0.0
    for j in range(column_count):
        if (active_indices[j] >= 0 and j != current) or not odds_multipliers[j]:
            weights[j] = -np.inf
        elif weights[j] > max_explained:
            max_explained = weights[j]
    max_log_ratio = log_likelihood_ratio(max_explained, response_ss, noise_dof)
    min_explained = 2 * (max_log_ratio - max_log_gap)
    if noise_dof != KNOWN_NOISE:
        min_explained = -response_ss * math.expm1(min(-min_explained / noise_dof, 1.0))
    total_weight = 0.0
    for j in range(column_count):
        if weights[j] < min_explained and j != current:
            weights[j] = 0.0
        else:
            weights[j] = (
                math.exp(log_likelihood_ratio(weights[j], response_ss, noise_dof) - max_log_ratio)
                * odds_multipliers[j]
                * math.sqrt(posterior_variances[j] * prior_precision)
            )
            total_weight += weights[j]
    null_weight = math.exp(
        min(state.log_weights[size] - state.log_weights[size + 1] - max_log_ratio, 700.0)
    )
    for j in range(column_count):
        if weights[j]:
            probability = weights[j] / (total_weight + null_weight)
            mean = (residual_xty[j] + row[j] * weighted_mean) * posterior_variances[j]
            noise_variance = (
                1.0
                if noise_dof == KNOWN_NOISE
                else max(response_ss - mean * mean / posterior_variances[j], 0.0) / (noise_dof - 2)
            )
            moments[0, j] += probability
            moments[1, j] += probability * mean
            moments[2, j] += probability * (mean * mean + noise_variance * posterior_variances[j])
    return total_weight


def estimate_moments(
    state: SweepState, new_variance: float, odds_multipliers: Floats, max_log_gap: float
) -> Floats:
    """Return Rao–Blackwellized estimates of P(β ≠ 0), E β and E β² from one support.

    The shape is (3, column_count). `new_variance` is the prior variance of an added column.
    """
    moments = np.zeros((3, len(odds_multipliers)))
    for index, variance in enumerate([new_variance, *state.variances[: state.size[0]]], start=-1):
        compute_swap_weights(state, index, variance, odds_multipliers, max_log_gap, moments)
    return moments


@jit_compile
def _swap_columns(
    state: SweepState,
    odds_multipliers: Floats,
    greedy: bool,
    moments: Floats,
    rng: np.random.Generator,
) -> None:
    """Replace each active column, in random order, by a Gibbs draw that inherits its variance."""
    pending = state.active[: state.size[0]].copy()
    weights = state.workspace[0]
    for pending_count in range(len(pending), 0, -1):
        k = int(rng.random() * pending_count)
        column, pending[k] = pending[k], pending[pending_count - 1]
        index = state.active_indices[column]
        variance = state.variances[index]
        threshold = rng.random() * compute_swap_weights(
            state, index, variance, odds_multipliers, MAX_LOG_LIKELIHOOD_GAP, moments
        )
        replacement = column
        for j in range(len(odds_multipliers)):
            if greedy:
                replacement = j if weights[j] > 1.001 * weights[replacement] else replacement
            elif (threshold := threshold - weights[j]) < 0:
                replacement = j
                break
        if replacement != column:
            drop_column(state, index)
            add_column(state, replacement, variance)


@jit_compile
def _flip_columns(
    state: SweepState,
    proposed_variances: Floats,
    odds_multipliers: Floats,
    greedy: bool,
    forward: bool,
    rng: np.random.Generator,
) -> None:
    """Propose to add or drop each column in turn; an added one gets its `proposed_variances`."""
    log_weights = state.log_weights
    for step in range(len(odds_multipliers)):
        j = step if forward else len(odds_multipliers) - 1 - step
        if not odds_multipliers[j]:
            continue
        size, index = state.size[0], state.active_indices[j]
        uniform = 1.0 if greedy else rng.random()
        if index >= 0:
            gain = log_bayes_factor_drop(state, index) + log_weights[size - 1] - log_weights[size]
            if gain > math.log(uniform * odds_multipliers[j] + 1e-300):
                drop_column(state, index)
            continue
        penalty = log_weights[size] - log_weights[size + 1]
        squared_xty = state.residual_xty[j] ** 2
        precision = max(state.residual_ss[j], 0.0) + 1 / proposed_variances[j]
        # log(1 + x) ≤ x and log(u) ≥ 1 − 1 / u reject most proposals without a logarithm.
        upper_bound = squared_xty / precision / 2
        if state.noise_dof != KNOWN_NOISE:
            denominator = max(precision * state.residual_xty[-1] - squared_xty, 1e-300)
            upper_bound = state.noise_dof / 2 * squared_xty / denominator
        if (upper_bound - penalty - 1) * uniform < -odds_multipliers[j]:
            continue
        gain = log_bayes_factor_add(state, j, proposed_variances[j]) - penalty
        if gain > math.log(uniform / odds_multipliers[j] + 1e-300):
            add_column(state, j, proposed_variances[j])


@jit_compile
def _jump_between_modes(
    state: SweepState, proposed_variances: Floats, jump: Floats, rng: np.random.Generator
) -> None:
    """Propose to drop the active column of each substitute set, or to add one if it has none.

    `jump[0]` is the set number of each column, or 0, and `jump[1]` is its proposal probability
    within the set. Columns in a set must have an odds multiplier of 1.
    """
    current, proposed = state.workspace[1, :-1], np.empty(len(state.active_indices))
    for j, index in enumerate(state.active_indices):
        proposed[j] = current[j] = state.variances[index] if index >= 0 else 0.0
    log_proposal_ratio = 0.0
    for set_number in range(1, int(jump[0].max()) + 1):
        active_count = column = 0
        threshold = rng.random()
        for j in range(len(proposed)):
            if jump[0, j] == set_number:
                column = j if threshold >= 0 else column
                threshold -= jump[1, j]
                if current[j]:
                    active_count += 1
                    proposed[j] = 0.0
                    log_proposal_ratio += math.log(jump[1, j])
        if active_count > 1:
            return
        if not active_count:
            proposed[column] = proposed_variances[column]
            log_proposal_ratio -= math.log(jump[1, column])
    if (
        reset_active_set(state, proposed) - reset_active_set(state, current) + log_proposal_ratio
        > -rng.standard_exponential()
    ):
        reset_active_set(state, proposed)


@jit_compile
def _sample_coefficients(
    state: SweepState, noise_sd: float, thetas: Floats, rng: np.random.Generator
) -> None:
    """Draw the active entries of `thetas` given σ, by sequential conditioning from the last.

    This invalidates `state`.
    """
    inverse, means = state.inverse, state.slopes[:, -1]
    for a in range(state.size[0] - 1, -1, -1):
        variance = max(inverse[a, a], 1e-300)
        deviation = noise_sd * math.sqrt(variance) * rng.standard_normal()
        thetas[state.active[a]] = (means[a] + deviation) / noise_sd
        for b in range(a):
            slope = inverse[a, b] / variance
            means[b] += slope * deviation
            for c in range(b + 1):
                inverse[b, c] -= slope * inverse[a, c]


@jit_compile
def update_chains(
    state: SweepState,
    variances: Floats,
    proposed_variances: Floats,
    odds_multipliers: Floats,
    jumps: Floats,
    greedy: bool,
    moments: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats]:
    """Apply one reversible transition to each chain.

    `variances`, of shape (chain_count, column_count), holds the prior variances of the current
    supports, with zero for an inactive column. `proposed_variances` holds draws from the prior of
    a variance, and has one more column. Estimates are added to `moments`, of shape
    (chain_count, 3, column_count).

    Return the draws of θ, the draws of σ and the residual sums of squares, all indexed by chain.
    """
    thetas = np.zeros(variances.shape)
    noise_sds, residual_ss = np.ones(len(variances)), np.empty(len(variances))
    new_index = state.size[0] * 0 - 1  # A literal −1 would compile `compute_swap_weights` twice.
    for chain in range(len(variances)):
        reset_active_set(state, variances[chain])
        proposed, multipliers = proposed_variances[chain], odds_multipliers[chain]
        forward = rng.random() < 0.5
        is_jump = rng.random() < JUMP_PROBABILITY * min(len(jumps), 1)
        for stage in range(2):
            if (stage == 0) != forward:
                compute_swap_weights(
                    state,
                    new_index,
                    proposed[-1],
                    multipliers,
                    MAX_LOG_LIKELIHOOD_GAP,
                    moments[chain],
                )
                _swap_columns(state, multipliers, greedy, moments[chain], rng)
            elif is_jump:
                _jump_between_modes(state, proposed, jumps[int(rng.random() * len(jumps))], rng)
            else:
                _flip_columns(state, proposed, multipliers, greedy, forward, rng)
        residual_ss[chain] = state.residual_xty[-1]
        if state.noise_dof != KNOWN_NOISE:
            noise_sds[chain] = math.sqrt(abs(residual_ss[chain]) / rng.chisquare(state.noise_dof))
        _sample_coefficients(state, noise_sds[chain], thetas[chain], rng)
    return thetas, noise_sds, residual_ss
