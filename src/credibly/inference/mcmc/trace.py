"""The draws of Markov chains, and the interface of the kernels that produce them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from credibly._core import Floats, Indices, limit_blas_threads
from credibly.inference.mcmc.diagnostics import Diagnostics


class Segment[State](NamedTuple):
    """Consecutive draws of all chains."""

    state: State  # After the last draw.
    draws: Floats  # Shape (draw, chain, parameter).
    cost: float  # As a fraction of the kernel's limit on computation.
    divergence_count: int = 0
    # About how many times longer the whole run must be, by a criterion of the kernel's own.
    run_length_factor: float = 0.0


class Kernel[State](Protocol):
    """A Markov transition that advances several chains together."""

    @property
    def chain_count(self) -> int: ...

    def run(
        self, state: State, draw_count: int, thinning: int, rng: np.random.Generator
    ) -> Segment[State]:
        """Return `draw_count` draws of each chain, `thinning` transitions apart."""


@dataclass(frozen=True, eq=False)
class Trace:
    """Converged draws by chain, with the state from which the chains can be continued."""

    draws: Floats  # Shape (draw, chain, parameter).
    diagnostics: Diagnostics
    kernel: Kernel[Any]
    final_state: Any
    thinning: int
    seed: int
    _continuation: dict[int, Segment[Any]] = field(default_factory=dict, init=False)  # A cache.

    @property
    def flat_draws(self) -> Floats:
        """One draw in each row. Row i is from chain i modulo the number of chains."""
        return self.draws.reshape(-1, self.draws.shape[2])

    @limit_blas_threads()
    def select_draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Return `count` distinct draws at random, in the row order of `select_rows`.

        The chains are continued if there are too few. The result depends only on the arguments.
        """
        draws, state = [self.flat_draws], self.final_state
        for index in range((count - 1) // len(self.flat_draws)):
            if index not in self._continuation:
                stream = np.random.default_rng([self.seed, index])
                segment = self.kernel.run(state, len(self.draws), self.thinning, stream)
                self._continuation[index] = segment
            state = self._continuation[index].state
            draws.append(self._continuation[index].draws.reshape(draws[0].shape))
        pool = np.vstack(draws) if len(draws) > 1 else draws[0]
        return pool[select_rows(len(pool), self.draws.shape[1], count, rng)]


def select_rows(row_count: int, chain_count: int, count: int, rng: np.random.Generator) -> Indices:
    """Choose `count` rows of draws in which the chains are interleaved, and keep them so.

    Every `chain_count`-th selected row is from the same chain, in its original order. Independent
    draws are one chain, and are returned in random order. Rows repeat only if there are too few.
    """
    step_count, selected_count = row_count // chain_count, -(-count // chain_count)
    if selected_count > step_count and row_count % chain_count:  # The last, partial step is needed.
        return np.arange(count) if count <= row_count else rng.choice(row_count, count)
    steps = rng.choice(step_count, selected_count, replace=selected_count > step_count)
    if chain_count == 1:
        return steps
    return (chain_count * np.sort(steps)[:, None] + rng.permutation(chain_count)).ravel()[:count]
