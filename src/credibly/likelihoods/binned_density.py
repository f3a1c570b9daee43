"""The multinomial likelihood of a log density on [0, 1], from binned observations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly._core import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class BinnedLikelihood:
    """The predictor is the log density at the midpoint of each cell, up to a constant.

    Observations are counted in *groups*. A group is one cell, unless the data are rounded more
    coarsely.
    """

    edges: Floats
    starts: Indices  # The first cell of each group.
    counts: Floats

    @cached_property
    def midpoints(self) -> Floats:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @cached_property
    def widths(self) -> Floats:
        return np.diff(self.edges)

    @cached_property
    def n(self) -> float:
        return float(self.counts.sum())

    def sum_by_group(self, by_cell: Floats, axis: int = -1) -> Floats:
        return np.add.reduceat(by_cell, self.starts, axis) if self._is_grouped else by_cell

    def broadcast_to_cells(self, by_group: Floats) -> Floats:
        return by_group[..., self.groups] if self._is_grouped else by_group

    def compute_masses(self, predictors: Floats) -> Floats:
        """Return the probability of each cell."""
        masses = np.exp(np.maximum(predictors - predictors.max(axis=-1, keepdims=True), -200))
        masses *= self.widths
        return np.asarray(masses / masses.sum(axis=-1, keepdims=True))

    def evaluate(self, predictors: Floats) -> tuple[Floats, Floats]:
        masses = self.compute_masses(predictors)
        group_masses = self.sum_by_group(masses)
        observed = (
            self.broadcast_to_cells(self.counts / group_masses) * masses
            if self._is_grouped
            else self.counts
        )
        return np.log(group_masses) @ self.counts, observed - self.n * masses

    def factor_information(self, predictor: Floats, design: Floats) -> Floats:
        masses = self.compute_masses(predictor)
        centered = design - masses @ design
        if not self._is_grouped:
            return np.asarray(np.sqrt(self.n * masses)[:, None] * centered)
        sums = self.sum_by_group(masses[:, None] * centered, axis=0)
        return np.asarray(np.sqrt(self.n / self.sum_by_group(masses))[:, None] * sums)

    def get_monitored_statistics(self, predictors: Floats) -> Floats:
        """Return the log likelihood, and the density at equally spaced and at typical points."""
        masses = self.compute_masses(predictors)
        ranks = self.counts.cumsum().searchsorted(self.n * np.linspace(0.05, 0.95, 7))
        cells = np.union1d(self.starts[ranks], np.linspace(0, len(self.widths) - 1, 6).astype(int))
        # A negligible density need not converge.
        densities = np.maximum(masses[:, cells] / self.widths[cells], 1 / (self.n + 1))
        return np.column_stack([np.log(self.sum_by_group(masses)) @ self.counts, densities])

    def split_groups(self, group_mask: Mask | bool = True) -> BinnedLikelihood:
        """Return the likelihood with the counts of the selected groups spread over their cells."""
        is_split = self.broadcast_to_cells(np.broadcast_to(group_mask, len(self.counts)) * 1.0) > 0
        starts = np.union1d(self.starts, np.flatnonzero(is_split))
        cell_counts = (
            self.broadcast_to_cells(self.counts / self.sum_by_group(self.widths)) * self.widths
        )
        return BinnedLikelihood(
            self.edges,
            starts,
            np.where(
                is_split[starts], cell_counts[starts], self.broadcast_to_cells(self.counts)[starts]
            ),
        )

    def get_initial_predictor(self) -> Floats:
        """Return a predictor that is close to the data."""
        widths = self.sum_by_group(self.widths)
        return self.broadcast_to_cells(np.log((self.counts + 0.1) / widths))

    @cached_property
    def _is_grouped(self) -> bool:
        return len(self.starts) < len(self.widths)

    @cached_property
    def groups(self) -> Indices:
        return self.starts.searchsorted(np.arange(len(self.widths)), "right") - 1
