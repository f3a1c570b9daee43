"""The compiled loops: the likelihood and prior, the proposals, and the transitions of one chain.

They are in one file because Numba invalidates a cached function only when its own file changes.
The suffix `loglik` denotes a log likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly._core.jit import jit_compile

# The proposed state, its log acceptance ratio without the likelihood, and the indices of the
# changed row and of the dropped row. An index is −1 if there is no such row.
type JumpProposal = tuple[Floats, float, int, int]

COMPONENT_LOG_ODDS = math.log(0.5)  # The prior log odds of one more component.
PARAMETER_BOUND = 25.0  # A larger logit or log width has a prior probability below 1e-10.
MIN_RELATIVE_DENSITY = 1e-30  # Of a component, relative to its maximum.
JUMPS_PER_STEP = 2


class BinnedMixtureModel(NamedTuple):
    """The binned data, and the prior of components ∝ exp((mode · A(t) + B(t)) / width²)."""

    statistics: Floats  # (2, bin_count): A and B.
    bin_widths: Floats  # (bin_count,)
    group_indices: Indices  # (bin_count,)
    counts: Floats  # (group_count,): the number of observations in each group of bins.
    concentration: float
    mean_log_width: float
    min_component_count: int
    max_component_count: int


@jit_compile
def expit(x: float) -> float:
    return 1 / (1 + math.exp(-x))


@jit_compile
def fill_kernel(model: BinnedMixtureModel, component: Floats, out: Floats) -> None:
    """Write the component's probability of each bin to `out`."""
    mode, precision = expit(component[1]), math.exp(-2 * component[2])
    maximum, total = -math.inf, 0.0
    for i in range(len(out)):
        out[i] = (mode * model.statistics[0, i] + model.statistics[1, i]) * precision
        maximum = max(maximum, out[i])
    for i in range(len(out)):
        out[i] = model.bin_widths[i] * (
            math.exp(out[i] - maximum) if out[i] - maximum > -69 else MIN_RELATIVE_DENSITY
        )
        total += out[i]
    for i in range(len(out)):
        out[i] *= 1 / total


@jit_compile
def compute_kernels(model: BinnedMixtureModel, state: Floats) -> Floats:
    """Return the bin probabilities of each component."""
    kernels = np.empty((len(state), len(model.bin_widths)))
    for j in range(len(state)):
        fill_kernel(model, state[j], kernels[j])
    return kernels


@jit_compile
def compute_mixture(state: Floats, kernels: Floats) -> tuple[Floats, Floats]:
    """Return the normalized component weights, and the mixture's probability of each bin."""
    weights, probabilities = np.empty(len(state)), np.zeros(kernels.shape[1])
    for j in range(len(state)):
        total = 0.0
        for other in range(len(state)):
            total += math.exp(min(state[other, 0] - state[j, 0], 300))
        weights[j] = 1 / total
        for i in range(len(probabilities)):
            probabilities[i] += weights[j] * kernels[j, i]
    return weights, probabilities


@jit_compile
def sum_by_group(model: BinnedMixtureModel, bin_values: Floats) -> Floats:
    if len(model.counts) == len(bin_values):
        return bin_values
    sums = np.zeros(len(model.counts))
    for i in range(len(bin_values)):
        sums[model.group_indices[i]] += bin_values[i]
    return sums


@jit_compile
def log_likelihood(model: BinnedMixtureModel, state: Floats, kernels: Floats) -> float:
    total = 0.0
    for i, probability in enumerate(sum_by_group(model, compute_mixture(state, kernels)[1])):
        if model.counts[i]:
            total += model.counts[i] * math.log(probability)
    return total


@jit_compile
def log_prior(model: BinnedMixtureModel, component: Floats) -> float:
    """Return the log prior density of one row of a state."""
    mode = expit(component[1])
    weight_term = (
        model.concentration * component[0]
        - math.exp(component[0])
        - math.lgamma(model.concentration)
    )
    width_term = -((component[2] - model.mean_log_width) ** 2 + math.log(2 * math.pi)) / 2
    return float(weight_term + math.log(mode * (1 - mode)) + width_term)


@jit_compile
def compute_derivatives(
    model: BinnedMixtureModel, state: Floats, kernels: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the log posterior's gradient and information, and a ridge for the latter's diagonal.

    The parameters are ordered as in `state.ravel()`. Where components overlap, the information
    vanishes along a curved manifold, which a long step would leave. The ridge shortens the steps
    until that second-order error is about 1.
    """
    weights, bin_probabilities = compute_mixture(state, kernels)
    probabilities = sum_by_group(model, bin_probabilities)
    n = model.counts.sum()
    sqrt_weights, residuals = np.sqrt(n / probabilities), model.counts / np.sqrt(n * probabilities)
    scores, jacobian = np.empty((state.size, len(probabilities))), np.empty((3, kernels.shape[1]))
    gradient, ridge = np.empty(state.size), np.empty(state.size)
    for j in range(len(state)):
        mode, precision = expit(state[j, 1]), math.exp(-2 * state[j, 2])
        mode_derivative = mode * (1 - mode)
        mean_a = mean_b = 0.0
        for i in range(kernels.shape[1]):
            mean_a += kernels[j, i] * model.statistics[0, i]
            mean_b += kernels[j, i] * model.statistics[1, i]
        for i in range(kernels.shape[1]):
            a, b = model.statistics[0, i] - mean_a, model.statistics[1, i] - mean_b
            jacobian[0, i] = weights[j] * (kernels[j, i] - bin_probabilities[i])
            jacobian[1, i] = weights[j] * kernels[j, i] * precision * mode_derivative * a
            jacobian[2, i] = weights[j] * kernels[j, i] * precision * -2 * (mode * a + b)
        for column in range(3):
            sums = sum_by_group(model, jacobian[column])
            for i in range(len(probabilities)):
                scores[3 * j + column, i] = sqrt_weights[i] * sums[i]
        gradient[3 * j] = model.concentration - math.exp(state[j, 0])
        gradient[3 * j + 1] = 1 - 2 * mode
        gradient[3 * j + 2] = model.mean_log_width - state[j, 2]
        ridge[3 * j] = ridge[3 * j + 2] = math.sqrt(n * weights[j])
        ridge[3 * j + 1] = ridge[3 * j] * mode_derivative**2 * precision
    information = scores @ scores.T
    for row in range(state.size):
        information[row, row] *= 1 + 1e-10
        information[row, row] += (model.concentration, 1 / 3, 1.0)[row % 3]
    return gradient + scores @ residuals, information, ridge


@jit_compile
def is_in_bounds(state: Floats) -> bool:
    for j in range(len(state)):
        if not (
            state[j, 0] < PARAMETER_BOUND and abs(state[j, 1]) + abs(state[j, 2]) < PARAMETER_BOUND
        ):
            return False
    return True


@jit_compile
def factorize_metric(gradient: Floats, information: Floats, ridge: Floats) -> tuple[Floats, Floats]:
    """Return the Cholesky factor L of information + diag(ridge), and L⁻¹ gradient."""
    factor, drift = np.zeros_like(information), gradient.copy()
    for i in range(len(drift)):
        for j in range(i + 1):
            total = information[i, j] + (ridge[i] if i == j else 0.0)
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            factor[i, j] = math.sqrt(max(total, 1e-9)) if i == j else total / factor[j, j]
            drift[i] = drift[i] / factor[i, i] if i == j else drift[i] - factor[i, j] * drift[j]
    return factor, drift


@jit_compile
def sample_langevin_step(
    factor: Floats, drift: Floats, angle: float, rng: np.random.Generator
) -> Floats:
    """Draw a Crank–Nicolson step, which preserves a Gaussian with this metric at any `angle`."""
    step = np.empty(len(drift))
    for i in range(len(drift) - 1, -1, -1):
        total = (1 - math.cos(angle)) * drift[i] + math.sin(angle) * rng.standard_normal()
        for j in range(i + 1, len(drift)):
            total -= factor[j, i] * step[j]
        step[i] = total / factor[i, i]
    return step


@jit_compile
def log_langevin_pdf(factor: Floats, drift: Floats, angle: float, step: Floats) -> float:
    """Return the log density of `sample_langevin_step` at `step`, up to a constant."""
    total = 0.0
    for i in range(len(drift)):
        noise = (math.cos(angle) - 1) * drift[i]
        for j in range(i, len(drift)):
            noise += factor[j, i] * step[j]
        total += math.log(factor[i, i]) - (noise / math.sin(angle)) ** 2 / 2
    return total


@jit_compile
def resize_rows(rows: Floats, row_count: int, dropped_index: int) -> Floats:
    """Return a copy with the last row repeated, or with the last row moved to `dropped_index`."""
    copy = np.empty((row_count, rows.shape[1]))
    for j in range(row_count):
        source = len(rows) - 1 if j == dropped_index else min(j, len(rows) - 1)
        for i in range(rows.shape[1]):
            copy[j, i] = rows[source, i]
    return copy


@jit_compile
def propose_birth_or_death(
    model: BinnedMixtureModel, state: Floats, is_birth: bool, rng: np.random.Generator
) -> JumpProposal:
    """Add a component from the prior, with its weight divided by ∛(n + 1), or remove one."""
    log_shrinkage = math.log(model.counts.sum() + 1) / 3
    index = len(state) if is_birth else int(rng.random() * len(state))
    proposed = resize_rows(state, len(state) + (1 if is_birth else -1), -1 if is_birth else index)
    if is_birth:
        mode = rng.random()
        proposed[index, 0] = (
            math.log(rng.standard_gamma(model.concentration + 1))
            + math.log(rng.random()) / model.concentration
            - log_shrinkage
        )
        proposed[index, 1] = math.log(mode / (1 - mode))
        proposed[index, 2] = model.mean_log_width + rng.standard_normal()
    weight = math.exp(proposed[index, 0] if is_birth else state[index, 0])
    log_ratio = (
        COMPONENT_LOG_ODDS
        - model.concentration * log_shrinkage
        + weight * math.expm1(log_shrinkage)
    )
    return (proposed, log_ratio, -1, -1) if is_birth else (proposed, -log_ratio, -1, index)


@jit_compile
def propose_split(
    model: BinnedMixtureModel, state: Floats, rng: np.random.Generator
) -> JumpProposal:
    """Split a component into two adjacent ones with the same total weight, mean and variance."""
    index, new_index = int(rng.random() * len(state)), len(state)
    weight_fraction, separation = rng.beta(2.0, 2.0), rng.random()
    variance_fraction = rng.beta(1 + 8 * weight_fraction, 9 - 8 * weight_fraction)
    proposed = resize_rows(state, len(state) + 1, -1)
    for row, sign, weight, variance in (
        (index, -1, weight_fraction, variance_fraction),
        (new_index, 1, 1 - weight_fraction, 1 - variance_fraction),
    ):
        mode = expit(state[index, 1]) + (
            sign * separation * math.exp(state[index, 2]) * math.sqrt(1 / weight - 1)
        )
        if not 0 < mode < 1:
            return state, -math.inf, -1, -1
        proposed[row, 0] = state[index, 0] + math.log(weight)
        proposed[row, 1] = math.log(mode / (1 - mode))
        proposed[row, 2] = state[index, 2] + math.log(variance * (1 - separation**2) / weight) / 2
    if _find_right_neighbor(proposed, index) != new_index:
        return state, -math.inf, -1, -1
    log_ratio = _compute_split_log_ratio(
        model,
        state[index],
        proposed[index],
        proposed[new_index],
        len(state),
        weight_fraction,
        separation,
        variance_fraction,
    )
    return proposed, log_ratio, index, -1


@jit_compile
def propose_merge(
    model: BinnedMixtureModel, state: Floats, rng: np.random.Generator
) -> JumpProposal:
    """Merge two adjacent components. This is the reverse of `propose_split`."""
    left_index = right_index = -1
    while right_index < 0:
        left_index = int(rng.random() * len(state))
        right_index = _find_right_neighbor(state, left_index)
    left, right = state[left_index], state[right_index]
    weight_fraction = expit(left[0] - right[0])
    distance = expit(right[1]) - expit(left[1])
    left_variance, right_variance, between_variance = (
        weight_fraction * math.exp(2 * left[2]),
        (1 - weight_fraction) * math.exp(2 * right[2]),
        weight_fraction * (1 - weight_fraction) * distance**2,
    )
    variance = left_variance + right_variance + between_variance
    variance_fraction = left_variance / (left_variance + right_variance)
    if not (
        0 < weight_fraction < 1 and 0 < variance_fraction < 1 and 0 < between_variance < variance
    ):
        return state, -math.inf, -1, -1
    proposed = resize_rows(state, len(state) - 1, right_index)
    index = right_index if left_index == len(proposed) else left_index
    mode = expit(left[1]) + (1 - weight_fraction) * distance
    proposed[index, 0] = left[0] - math.log(weight_fraction)
    proposed[index, 1] = math.log(mode / (1 - mode))
    proposed[index, 2] = math.log(variance) / 2
    log_ratio = _compute_split_log_ratio(
        model,
        proposed[index],
        left,
        right,
        len(proposed),
        weight_fraction,
        math.sqrt(between_variance / variance),
        variance_fraction,
    )
    return proposed, -log_ratio, index, right_index


@jit_compile
def _find_right_neighbor(state: Floats, index: int) -> int:
    """Return the index of the component with the next larger mode, or −1. Ties go by index."""
    neighbor = -1
    for j in range(len(state)):
        if (state[j, 1], j) > (state[index, 1], index) and (
            neighbor < 0 or state[j, 1] < state[neighbor, 1]
        ):
            neighbor = j
    return neighbor


@jit_compile
def _compute_split_log_ratio(
    model: BinnedMixtureModel,
    parent: Floats,
    left: Floats,
    right: Floats,
    component_count: int,
    weight_fraction: float,
    separation: float,
    variance_fraction: float,
) -> float:
    """Return the log acceptance ratio of splitting `parent`, without the likelihood.

    `component_count` is the count before the split. The likelihood allows a split only if
    `variance_fraction` is near `weight_fraction`, so its Beta(a, b) proposal is centered there.
    """
    a, b = 1 + 8 * weight_fraction, 9 - 8 * weight_fraction
    log_proposal = math.log(6 * weight_fraction * (1 - weight_fraction)) + (a - 1) * math.log(
        variance_fraction
    )
    log_proposal += (
        (b - 1) * math.log1p(-variance_fraction) + math.lgamma(10) - math.lgamma(a) - math.lgamma(b)
    )
    # The Jacobian is with respect to the weights, the modes and the squared widths.
    jacobian = (expit(right[1]) - expit(left[1])) / (
        separation * (1 - separation**2) * variance_fraction * (1 - variance_fraction)
    )
    log_ratio = math.log(jacobian) + parent[0] + 2 * (left[2] + right[2] - parent[2]) - log_proposal
    for sign, component in ((1, left), (1, right), (-1, parent)):
        mode = expit(component[1])
        log_jacobian = component[0] + math.log(2 * mode * (1 - mode)) + 2 * component[2]
        log_ratio += sign * (log_prior(model, component) - log_jacobian)
    return float(log_ratio + COMPONENT_LOG_ODDS + math.log(component_count + 1))


@jit_compile
def run_chain(
    model: BinnedMixtureModel, state: Floats, stride: int, out: Floats, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Write every `stride`-th draw to `out`, and return the last state and its log likelihood.

    `out` has shape (draw_count, 1 + bin_count): the component count, then the bin probabilities.
    """
    kernels = compute_kernels(model, state)
    loglik = log_likelihood(model, state, kernels)
    derivatives = compute_derivatives(model, state, kernels)
    for step in range(stride * len(out)):
        previous_loglik = loglik
        for _ in range(
            JUMPS_PER_STEP if model.min_component_count < model.max_component_count else 0
        ):
            state, kernels, loglik = _take_jump_step(model, state, kernels, loglik, rng)
        if loglik != previous_loglik or state.size != len(derivatives[0]):
            derivatives = compute_derivatives(model, state, kernels)
        state, kernels, loglik, derivatives = _take_mala_step(
            model, state, kernels, loglik, derivatives, rng
        )
        if not (step + 1) % stride:
            out[step // stride, 0] = len(state)
            for i, probability in enumerate(compute_mixture(state, kernels)[1]):
                out[step // stride, i + 1] = probability
    return state, loglik


@jit_compile
def _take_mala_step(
    model: BinnedMixtureModel,
    state: Floats,
    kernels: Floats,
    loglik: float,
    derivatives: tuple[Floats, Floats, Floats],
    rng: np.random.Generator,
) -> tuple[Floats, Floats, float, tuple[Floats, Floats, Floats]]:
    """Take a Metropolis-adjusted Langevin step, of a random size since no size suits all data."""
    damping, angle = 0.7 * 6 ** rng.random(), 0.7 + 0.8 * rng.random()
    factor, drift = factorize_metric(derivatives[0], derivatives[1], damping * derivatives[2])
    step = sample_langevin_step(factor, drift, angle, rng)
    proposed = state.copy()
    for i in range(len(step)):
        proposed[i // 3, i % 3] += step[i]
    if not is_in_bounds(proposed):
        return state, kernels, loglik, derivatives
    log_ratio = -log_langevin_pdf(factor, drift, angle, step) - loglik
    for j in range(len(state)):
        log_ratio += log_prior(model, proposed[j]) - log_prior(model, state[j])
    proposed_kernels = compute_kernels(model, proposed)
    proposed_loglik = log_likelihood(model, proposed, proposed_kernels)
    proposed_derivatives = compute_derivatives(model, proposed, proposed_kernels)
    factor, drift = factorize_metric(
        proposed_derivatives[0], proposed_derivatives[1], damping * proposed_derivatives[2]
    )
    log_ratio += log_langevin_pdf(factor, drift, angle, -1.0 * step) + proposed_loglik
    if math.log(rng.random()) < log_ratio:
        return proposed, proposed_kernels, proposed_loglik, proposed_derivatives
    return state, kernels, loglik, derivatives


@jit_compile
def _take_jump_step(
    model: BinnedMixtureModel,
    state: Floats,
    kernels: Floats,
    loglik: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, float]:
    """Propose a birth, death, split or merge, and accept or reject it."""
    is_growing = rng.random() < 0.5
    if len(state) == (model.max_component_count if is_growing else model.min_component_count):
        return state, kernels, loglik
    if rng.random() < 0.4:
        proposed, log_ratio, changed_index, dropped_index = propose_birth_or_death(
            model, state, is_growing, rng
        )
    elif is_growing:
        proposed, log_ratio, changed_index, dropped_index = propose_split(model, state, rng)
    else:
        proposed, log_ratio, changed_index, dropped_index = propose_merge(model, state, rng)
    if log_ratio == -math.inf or not is_in_bounds(proposed):
        return state, kernels, loglik
    proposed_kernels = resize_rows(kernels, len(proposed), dropped_index)
    for index in (changed_index, len(state) if is_growing else -1):
        if index >= 0:
            fill_kernel(model, proposed[index], proposed_kernels[index])
    proposed_loglik = log_likelihood(model, proposed, proposed_kernels)
    if math.log(rng.random()) < log_ratio + proposed_loglik - loglik:
        return proposed, proposed_kernels, proposed_loglik
    return state, kernels, loglik
