"""The coverage simulator for `cox`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from credibly._core import Floats, Mask
from credibly.models.survival.data import CoxData, build_risk_intervals
from credibly.models.survival.distribution import CoxDistribution
from credibly.posterior import CoverageIndicators, CoxPosterior, band_contains, interval_contains


@dataclass(frozen=True, eq=False)
class CoxSimulator:
    """A `CoverageSimulator` that keeps the covariates, entry times and censoring distribution."""

    distribution: CoxDistribution
    refit: Callable[..., CoxPosterior]
    description = "times for the same rows, censored and rounded like the real ones"

    @property
    def row_count(self) -> int:
        return max(round(self.distribution.data.intervals.weights.sum()), 1)

    def __call__(
        self, post: CoxPosterior, level: float, rng: np.random.Generator
    ) -> CoverageIndicators:
        betas, cumulative_hazards = self.distribution.sample_truth(rng)
        refit = self.refit(self.simulate_data(betas, cumulative_hazards, rng), rng=rng)
        band_indicators = []
        for curve, survival in zip(
            refit.baselines().values(), np.exp(-cumulative_hazards), strict=True
        ):
            in_follow_up = self.distribution.edges <= curve.grid[-1]
            band_indicators.append(
                band_contains(
                    curve, self.distribution.edges[in_follow_up], survival[in_follow_up], level
                )
            )
        return {
            "intervals": interval_contains(refit.interval(level=level), betas),
            "survival bands": np.concatenate(band_indicators),
        }

    def simulate_data(
        self, betas: Floats, cumulative_hazards: Floats, rng: np.random.Generator
    ) -> CoxData:
        """Return new data, given `cumulative_hazards` of shape (stratum_count, edge_count)."""
        data = self.distribution.data
        observed = data.intervals
        # A weight is a count, and its fractional part is the probability of one more row.
        counts = (observed.weights + rng.random(len(observed.weights))).astype(np.intp)
        rows = np.repeat(np.arange(len(counts)), counts)
        design, strata = data.design[rows], observed.strata[rows]
        entries, exits = observed.entries[rows], observed.exits[rows]
        # Each event time is drawn on the scale of the cumulative hazard, and then inverted.
        times = rng.exponential(np.exp(-np.clip(design @ betas, -300, 300)))
        for stratum, cumulative_hazard in enumerate(cumulative_hazards):
            mask = strata == stratum
            targets = times[mask] + np.interp(
                entries[mask], self.distribution.edges, cumulative_hazard
            )
            times[mask] = np.interp(
                targets, cumulative_hazard, self.distribution.edges, right=np.inf
            )
            exits[mask] = _sample_censoring_times(
                entries[mask], exits[mask], observed.events[rows[mask]], rng
            )
        if step := observed.rounding_step:
            times = np.ceil(times / step) * step
        frame = pd.DataFrame(
            {"time": np.minimum(times, exits), "event": times <= exits, "entry": entries}
        )
        simulated = build_risk_intervals(frame, "time", "event", "entry", strata=[], weights=None)
        simulated = replace(simulated, strata=strata, stratum_labels=observed.stratum_labels)
        return replace(data, intervals=simulated, design=design)


def _sample_censoring_times(
    entries: Floats, exits: Floats, events: Mask, rng: np.random.Generator
) -> Floats:
    """Return a censoring time for each row, by the conditional bootstrap (Hjort, 1985).

    A censored row keeps its exit. A row with an event draws a later time from the estimated hazard
    of censoring.
    """
    times, inverse = np.unique(exits, return_inverse=True)
    at_risk_counts = np.sort(entries).searchsorted(times) - np.sort(exits).searchsorted(times)
    hazards = np.minimum(np.bincount(inverse, ~events) / np.maximum(at_risk_counts, 1), 1 - 1e-15)
    cumulative = np.append(0, -np.log1p(-hazards).cumsum())
    indices = cumulative[1:].searchsorted(cumulative[inverse] + rng.exponential(size=len(exits)))
    return np.where(events, times[np.minimum(indices, len(times) - 1)], exits)
