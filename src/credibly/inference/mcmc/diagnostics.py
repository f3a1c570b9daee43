"""Convergence diagnostics of Markov chains (Vehtari and others, 2021)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from arviz_stats.base import array_stats

from credibly._core import ConvergenceError, Floats, format_count


@dataclass(frozen=True)
class Diagnostics:
    """The convergence diagnostics of a sampler.

    Attributes
    ----------
    ess
        The smallest bulk effective sample size of the monitored statistics.
    rhat
        Their largest rank-normalised R-hat.
    draws
        The number of stored draws, over all chains.
    chain_count
        The number of chains.
    divergence_count
        The number of Hamiltonian trajectories after warm-up that diverged, and so were rejected.
    """

    ess: float
    rhat: float
    draws: int
    chain_count: int = 1
    divergence_count: int = 0

    @classmethod
    def from_draws(cls, values: Floats, divergence_count: int = 0) -> Self:
        """Diagnose `values` of shape (draw, chain, statistic), ignoring constant statistics."""
        draw_count, chain_count, _ = values.shape
        if np.isnan(values).any():
            raise ConvergenceError(
                "The sampler's draws are NaN. Please report this, with the data."
            )
        ess, rhat = float(draw_count * chain_count), 1.0
        if (varying := values.T[np.ptp(values, axis=(0, 1)) > 0]).size:
            # An undefined diagnostic is a failed one: NaN would pass every comparison with a limit.
            with np.errstate(divide="ignore", invalid="ignore"):
                ess = float(np.nan_to_num(np.min(array_stats.ess(varying)), nan=0.0))
                rhat = float(np.max(array_stats.rhat(varying)))
        rhat = np.inf if np.isnan(rhat) else rhat
        return cls(ess, rhat, draw_count * chain_count, chain_count, divergence_count)

    def __str__(self) -> str:
        text = f"{self.draws:,} draws, at least {self.ess:,.0f} effective, R-hat {self.rhat:.3f}"
        divergences = format_count(self.divergence_count, "divergence")
        return f"{text}, {divergences}" if self.divergence_count else text

    def get_run_length_factor(self, max_rhat: float, min_ess: float) -> float:
        """Return about how many times longer the run must be. It has converged at 1 or less."""
        return max(min_ess / max(self.ess, 1e-300), (self.rhat - 1) / (max_rhat - 1))
