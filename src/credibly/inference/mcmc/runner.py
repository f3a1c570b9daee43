"""Run Markov chains until their convergence diagnostics pass."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credibly._core import ConvergenceError, Floats, derive_seed
from credibly.inference.mcmc.diagnostics import Diagnostics
from credibly.inference.mcmc.trace import Kernel, Trace


class ConvergenceCriteria(NamedTuple):
    max_rhat: float = 1.01
    min_ess: float = 400
    draw_count: int = 2000  # Over all chains. A longer run is thinned to at most twice as many.


DEFAULT_CRITERIA = ConvergenceCriteria()


def run_until_converged[State](
    kernel: Kernel[State],
    state: State,
    monitor: Callable[[Floats], Floats],
    rng: np.random.Generator,
    criteria: ConvergenceCriteria = DEFAULT_CRITERIA,
) -> Trace:
    """Extend the chains from `state` until they converge, or raise `ConvergenceError`.

    `monitor` maps draws (rows) to the statistics (columns) that are diagnosed.
    """
    length, thinning = criteria.draw_count // kernel.chain_count, 1
    segment = kernel.run(state, length, thinning, rng)
    state, draws, cost, divergence_count, _ = segment
    while True:
        statistics = monitor(draws.reshape(-1, draws.shape[2])).reshape(*draws.shape[:2], -1)
        diagnostics = Diagnostics.from_draws(statistics, divergence_count)
        factor = diagnostics.get_run_length_factor(criteria.max_rhat, criteria.min_ess)
        if (factor := max(factor, segment.run_length_factor)) <= 1:
            return Trace(draws, diagnostics, kernel, state, thinning, derive_seed(rng))
        if cost > 1:
            raise ConvergenceError(
                f"The sampler did not converge within its iteration limit: {diagnostics}. Extreme "
                "outliers, or a prior that the data contradict, are the usual causes."
            )
        growth = min(max(factor - 0.9, 0.3), 0.7)
        if len(draws) * (1 + growth) > 2 * length:
            draws, thinning = draws[::2], 2 * thinning
            growth = max(growth, (length + len(draws) // 16) / len(draws) - 1)
        segment = kernel.run(state, math.ceil(growth * len(draws)), thinning, rng)
        state = segment.state
        cost += segment.cost
        divergence_count += segment.divergence_count
        # Drop the oldest draws, which depend most on the initial state.
        draws = np.concatenate([draws[len(draws) // 16 :], segment.draws])
