"""Initialization and warm-up of several chains, behind the MCMC runner's interface."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from credibly._core import Floats
from credibly.inference.mcmc.reversible_jump.kernels import BinnedMixtureModel, run_chain
from credibly.inference.mcmc.trace import Segment
from credibly.likelihoods.binned_density import BinnedLikelihood
from credibly.priors.densities import KernelMixture

CHAIN_COUNT, INITIAL_STATE_COUNT = 4, 12
TRIAL_STEP_COUNT, WARMUP_STEP_COUNT = 200, 600  # From every initial state, then from the best ones.
BASE_STRIDE = 4  # Steps between the returned draws.
MAX_STEP_COUNT = 400_000  # Per chain.


class ReversibleJumpKernel(NamedTuple):
    """Its draws are the component count, followed by the probability of each bin."""

    model: BinnedMixtureModel
    chain_count: int = CHAIN_COUNT

    def run(
        self, states: list[Floats], draw_count: int, thinning: int, rng: np.random.Generator
    ) -> Segment[list[Floats]]:
        stride = thinning * BASE_STRIDE
        draws = np.empty((len(states), draw_count, 1 + len(self.model.bin_widths)))
        states = [
            run_chain(self.model, state.copy(), stride, out, rng)[0]
            for state, out in zip(states, draws, strict=True)
        ]
        return Segment(states, draws.swapaxes(0, 1), stride * draw_count / MAX_STEP_COUNT)


def warm_up_mixture(
    prior: KernelMixture, likelihood: BinnedLikelihood, rng: np.random.Generator
) -> tuple[ReversibleJumpKernel, list[Floats]]:
    """Return the kernel, and the state of each chain after warm-up."""
    model = BinnedMixtureModel(
        statistics=prior.compute_statistics(likelihood.midpoints),
        bin_widths=likelihood.widths,
        group_indices=likelihood.groups,
        counts=likelihood.counts,
        concentration=float(prior.concentration),
        mean_log_width=prior.LOG_WIDTH,
        min_component_count=int(prior.components or 1),
        max_component_count=int(prior.components or prior.MAX_COMPONENT_COUNT),
    )
    out = np.empty((1, 1 + len(likelihood.widths)))
    count = prior.components or min(2 + int(math.log(likelihood.n + 1)), 10)
    trials = [
        run_chain(model, _sample_initial_state(likelihood, count, rng), TRIAL_STEP_COUNT, out, rng)
        for _ in range(INITIAL_STATE_COUNT)
    ]
    # A trial can end in a poor local mode, so keep the best by BIC (Schwarz's criterion).
    trials.sort(key=lambda trial: 1.5 * math.log(likelihood.n + 1) * len(trial[0]) - trial[1])
    states = [
        run_chain(model, state, WARMUP_STEP_COUNT, out, rng)[0] for state, _ in trials[:CHAIN_COUNT]
    ]
    return ReversibleJumpKernel(model), states


def _sample_initial_state(
    likelihood: BinnedLikelihood, component_count: int, rng: np.random.Generator
) -> Floats:
    """Draw components at stratified quantiles of the data. With probability ½, one is broad."""
    ranks = (
        np.arange(component_count) + rng.random(component_count) + np.array([[0], [-0.5], [0.5]])
    )
    modes, low, high = np.interp(
        ranks / component_count,
        likelihood.compute_masses(likelihood.get_initial_predictor()).cumsum(),
        likelihood.midpoints,
    )
    widths = high - low
    if rng.random() < 0.5:
        widths[component_count // 2] = (high[-1] - low[0]) / 4
    return np.column_stack([np.zeros(component_count), logit(modes), np.log(widths + 1e-3)])
