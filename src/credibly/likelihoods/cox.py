"""The full likelihood of the Cox model, for a piecewise constant baseline hazard."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from credibly._core import Floats, Indices, Mask

MAX_BLOCK_SIZE = 1024  # In rows, so that a block's work arrays fit in the CPU cache.


@dataclass(frozen=True, eq=False)
class RiskIntervals:
    """Survival data in counting-process form. Every array has shape (row_count,).

    Attributes
    ----------
    entries, exits
        Each row is at risk from its entry time to its exit time.
    exit_lower_bounds
        An event time is uniform between this bound and the exit. The two are equal unless the
        event time was rounded or coincides with the entry.
    rounding_step
        The resolution to which times were rounded, or 0 if they were not.
    strata
        Each row's index into `stratum_labels`.
    event_coding
        A description such as "status = 2" if events are coded 1/2, and otherwise empty.
    """

    entries: Floats
    exit_lower_bounds: Floats
    exits: Floats
    rounding_step: float
    events: Mask
    weights: Floats
    strata: Indices
    stratum_labels: list[tuple[Any, ...]]
    event_coding: str

    @property
    def event_count(self) -> float:
        return float(self.weights @ self.events)


class ExposureBlock(NamedTuple):
    """Consecutive interval endpoints in one stratum. An entry time has a negative weight.

    Attributes
    ----------
    covariates
        Shape (covariate_count, endpoint_count).
    exposures
        Shape (1 + cell_count, endpoint_count), so that one product gives all the sums. Row 0 is
        the weight, and the other rows are the weighted time at risk in each of `cells`.
    """

    covariates: Floats
    exposures: Floats
    stratum: int
    cells: slice


class RiskSetMoments(NamedTuple):
    """Integrals over the time at risk in each cell of each stratum, weighted by exp(βᵀz).

    Attributes
    ----------
    zeroth
        The integral of 1, shape (stratum_count * cell_count,).
    first
        The integral of z, shape (stratum_count * cell_count, covariate_count).
    information
        The information matrix of β, with the baseline hazard projected out.
    """

    zeroth: Floats
    first: Floats
    information: Floats


class CoxLikelihood:
    """The likelihood of β and of a baseline hazard that is constant between `edges`.

    A predictor is β followed by log(hazard / `rate`) for each stratum and cell. `covariates` has
    shape (row_count, covariate_count).
    """

    def __init__(
        self, intervals: RiskIntervals, covariates: Floats, edges: Floats, rate: float
    ) -> None:
        self.baseline_shape = (len(intervals.stratum_labels), len(edges) - 1)
        self.covariate_count = covariates.shape[1]
        self._cell_widths = rate * np.diff(edges)
        self.event_counts = _count_events_by_cell(intervals, edges)
        self._event_sums = np.append(
            (intervals.weights * intervals.events) @ covariates, self.event_counts
        )
        self._at_risk = _compute_at_risk_indicators(intervals, edges)
        self._blocks = list(_generate_blocks(intervals, covariates, edges, rate))

    def evaluate(self, predictors: Floats) -> tuple[Floats, Floats]:
        """Return the log likelihood of each predictor, and its gradient."""
        betas, hazards = self._split_predictors(np.atleast_2d(predictors))
        expected_sums = np.zeros(betas.shape)
        exposures, start_weights = np.zeros((2, *hazards.shape))
        for block, risks, cumulative_hazards in self._iterate_blocks(betas, hazards):
            block_sums = risks @ block.exposures.T
            start_weights[:, block.stratum, block.cells.start] += block_sums[:, 0]
            exposures[:, block.stratum, block.cells] += block_sums[:, 1:]
            risks *= cumulative_hazards
            expected_sums += risks @ block.covariates.T
        expected_counts = (hazards * self._add_full_cells(exposures, start_weights)).reshape(
            len(betas), -1
        )
        return (
            predictors @ self._event_sums
            - expected_counts.sum(axis=1).reshape(predictors.shape[:-1]),
            self._event_sums
            - np.hstack([expected_sums, expected_counts]).reshape(predictors.shape),
        )

    def compute_moments(self, predictor: Floats) -> RiskSetMoments:
        """Return the risk-set moments at one predictor."""
        betas, hazards = self._split_predictors(predictor[None])
        sums, start_sums = np.zeros((2, 1 + self.covariate_count, *self.baseline_shape))
        second_moment = np.zeros((self.covariate_count,) * 2)
        for block, risks, cumulative_hazards in self._iterate_blocks(betas, hazards):
            weighted = np.vstack([risks, risks * block.covariates])
            block_sums = weighted @ block.exposures.T
            start_sums[:, block.stratum, block.cells.start] += block_sums[:, 0]
            sums[:, block.stratum, block.cells] += block_sums[:, 1:]
            second_moment += weighted[1:] * cumulative_hazards @ block.covariates.T
        sums = self._add_full_cells(sums, start_sums).reshape(1 + self.covariate_count, -1)
        # Entries cancel exits only up to rounding error.
        sums[:, (self._at_risk.ravel() == 0) | (sums[0] <= 0)] = 0
        projection = sums[1:] / (sums[0] + 1e-300) * hazards.ravel() @ sums[1:].T
        return RiskSetMoments(sums[0], sums[1:].T, second_moment - projection)

    def factor_information(self, predictor: Floats, design: Floats) -> Floats:
        """Return R with RᵀR = designᵀ I design, where I is the information at `predictor`."""
        zeroth, first, information = self.compute_moments(predictor)
        _, hazards = self._split_predictors(predictor)
        beta_design, baseline_design = np.split(design, [self.covariate_count])
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        baseline_design = baseline_design + first / (zeroth[:, None] + 1e-300) @ beta_design
        return np.vstack(
            [
                np.sqrt(np.maximum(eigenvalues, 0))[:, None] * eigenvectors.T @ beta_design,
                np.sqrt(hazards.ravel() * zeroth)[:, None] * baseline_design,
            ]
        )

    def get_monitored_statistics(self, predictors: Floats) -> Floats:
        """Return the statistics monitored for convergence, shape (draw_count, covariate_count + 3).

        They are β and the cumulative hazard at the 10%, 50% and 90% quantiles of the events.
        """
        betas, hazards = self._split_predictors(predictors)
        cumulative_counts = self.event_counts.cumsum()
        cells = cumulative_counts.searchsorted(cumulative_counts[-1] * np.array([0.1, 0.5, 0.9]))
        cumulative_hazards = np.cumsum(hazards * self._cell_widths, axis=2).reshape(len(betas), -1)
        return np.hstack([betas, cumulative_hazards[:, cells]])

    def _split_predictors(self, predictors: Floats) -> tuple[Floats, Floats]:
        """Return β, and the hazards with shape (..., stratum_count, cell_count).

        The hazard is set to 0 where the risk set is empty. A very large one there would cause
        catastrophic cancellation between entries and exits.
        """
        hazards = np.exp(np.minimum(predictors[..., self.covariate_count :], 200))
        hazards = hazards.reshape(*hazards.shape[:-1], *self.baseline_shape) * self._at_risk
        return predictors[..., : self.covariate_count], hazards

    def _iterate_blocks(
        self, betas: Floats, hazards: Floats
    ) -> Iterator[tuple[ExposureBlock, Floats, Floats]]:
        """Yield each block, its exp(βᵀz), and its weighted cumulative baseline hazards.

        Both arrays have shape (chain_count, endpoint_count).
        """
        increments = hazards * self._cell_widths
        start_hazards = np.cumsum(increments, axis=2) - increments
        for block in self._blocks:
            log_risks = betas @ block.covariates
            block_hazards = np.concatenate(
                [
                    start_hazards[:, block.stratum, block.cells.start, None],
                    hazards[:, block.stratum, block.cells],
                ],
                axis=1,
            )
            yield block, np.exp(log_risks, out=log_risks), block_hazards @ block.exposures

    def _add_full_cells(self, sums: Floats, start_sums: Floats) -> Floats:
        """Return `sums` plus the exposure of each block in all the cells before its first."""
        later_sums = np.cumsum(start_sums[..., ::-1], axis=-1)[..., ::-1] - start_sums
        return np.asarray(sums + later_sums * self._cell_widths)


def _generate_blocks(
    intervals: RiskIntervals, covariates: Floats, edges: Floats, rate: float
) -> Iterator[ExposureBlock]:
    """Yield the exits and delayed entries in blocks, sorted by stratum and cell."""
    delayed_rows = np.flatnonzero(intervals.entries > edges[0])
    rows = np.append(np.arange(len(covariates)), delayed_rows)
    lower_bounds, upper_bounds = (
        np.append(times, intervals.entries[delayed_rows])
        for times in (intervals.exit_lower_bounds, intervals.exits)
    )
    weights = np.append(intervals.weights, -intervals.weights[delayed_rows])
    strata, cells = intervals.strata[rows], edges[1:-1].searchsorted(lower_bounds)
    order = np.argsort((strata * len(edges) + cells).astype(np.int32), kind="stable")
    for stratum_indices in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        for indices in np.array_split(stratum_indices, len(stratum_indices) // MAX_BLOCK_SIZE + 1):
            low, high = lower_bounds[indices], upper_bounds[indices]
            start, stop = int(cells[indices[0]]), int(edges[1:-1].searchsorted(high.max())) + 1
            block_edges = edges[start : stop + 1, None]
            # The expected time at risk after each edge, for an endpoint uniform on [low, high].
            remaining_times = np.maximum(low - block_edges, 0) + (
                high - np.clip(block_edges, low, high)
            ) ** 2 / (2 * (high - low) + 1e-300)
            exposures = np.vstack([np.ones(len(indices)), -rate * np.diff(remaining_times, axis=0)])
            yield ExposureBlock(
                covariates=covariates[rows[indices]].T.copy(),
                exposures=exposures * weights[indices],
                stratum=int(strata[indices[0]]),
                cells=slice(start, stop),
            )


def _compute_at_risk_indicators(intervals: RiskIntervals, edges: Floats) -> Floats:
    """Return 0 where the risk set is empty and 1 elsewhere, shape (stratum_count, cell_count)."""
    changes = np.zeros((len(intervals.stratum_labels), len(edges)))
    is_exposed = intervals.weights * (intervals.exits - intervals.entries) > 0
    for cells, change in (
        (edges[1:-1].searchsorted(intervals.entries[is_exposed], "right"), 1),
        (edges[1:-1].searchsorted(intervals.exits[is_exposed]) + 1, -1),
    ):
        np.add.at(changes, (intervals.strata[is_exposed], cells), change)
    return np.asarray(np.minimum(changes.cumsum(axis=1)[:, :-1], 1))


def _count_events_by_cell(intervals: RiskIntervals, edges: Floats) -> Floats:
    """Return the weighted event counts, shape (stratum_count * cell_count,).

    A rounded event is distributed uniformly over its interval.
    """
    counts = np.zeros((len(intervals.stratum_labels), len(edges) - 1))
    left, right = intervals.exit_lower_bounds[intervals.events], intervals.exits[intervals.events]
    weights, strata = intervals.weights[intervals.events], intervals.strata[intervals.events]
    last_cells = edges[1:-1].searchsorted(right)
    in_one_cell = edges[1:-1].searchsorted(left, "right") >= last_cells
    np.add.at(counts, (strata[in_one_cell], last_cells[in_one_cell]), weights[in_one_cell])
    distinct_intervals, inverse = np.unique(
        np.column_stack([strata, left, right])[~in_one_cell], return_inverse=True, axis=0
    )
    for (stratum, low, high), weight in zip(
        distinct_intervals, np.bincount(inverse, weights[~in_one_cell]), strict=True
    ):
        counts[int(stratum)] += weight * np.diff(np.clip(edges, low, high)) / (high - low)
    return counts.ravel()
