"""The posterior of many means, each of which has its own estimate."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
lazy from matplotlib.axes import Axes

from credibly._core import Floats, Mask
from credibly.posterior.sparse import SparseDistribution, SparsePosterior
lazy from credibly.plots import means as plots
lazy from credibly.plots.axes import label_axes


class Estimates(NamedTuple):
    """The data of a fit, with NaN for what is missing.

    Attributes
    ----------
    scores
        The z-scores, which are standard normal under the fitted null.
    null_sd
        The sd of the null in the units of `values`, if it was estimated from them.
    """

    values: Floats
    scores: Floats
    null_sd: float | None


class EstimatesDistribution(SparseDistribution, Protocol):
    def get_estimates(self) -> Estimates: ...


@dataclass(frozen=True, eq=False, repr=False)
class MeansPosterior(SparsePosterior[EstimatesDistribution]):
    """The posterior of `sparse_means` and `compare_means`.

    Each plot marks the values that `select(fdr, threshold)` returns.
    """

    def plot(
        self,
        ax: Axes | None = None,
        *,
        level: float = 0.95,
        fdr: float = 0.05,
        threshold: float = 0,
    ) -> Axes:
        """Plot the estimates, medians and intervals against position, and return the Axes."""
        ax = plots.plot_effects(
            ax,
            self._get_selection(fdr, threshold),
            self.median(),
            self.interval(level=level),
            level,
        )
        return label_axes(ax, *self.info.labels[:2])

    def plot_volcano(
        self, ax: Axes | None = None, *, fdr: float = 0.05, threshold: float = 0
    ) -> Axes:
        """Plot −log₁₀ of each two-sided p-value against the estimate, and return the Axes."""
        scores = self.distribution.get_estimates().scores
        ax = plots.plot_volcano(ax, self._get_selection(fdr, threshold), scores)
        return label_axes(ax, self.info.labels.y or "estimate", None)

    def plot_histogram(
        self, ax: Axes | None = None, *, fdr: float = 0.05, threshold: float = 0
    ) -> Axes:
        """Plot the histogram of z-scores with the fitted null, and return the Axes.

        If the null was estimated, the histogram is of the estimates themselves.
        """
        _, scores, null_sd = self.distribution.get_estimates()
        null_count = float(np.sum(1 - self.inclusion()[~np.isnan(scores)]))
        selection = self._get_selection(fdr, threshold)
        if null_sd is None:
            selection = selection._replace(estimates=scores, center=0.0)
        ax = plots.plot_histogram(ax, selection, null_sd or 1.0, null_count)
        return label_axes(ax, (self.info.labels.y or "estimate") if null_sd else "z-score", None)

    def _get_selection(self, fdr: float, threshold: float) -> plots.Selection:
        is_selected: Mask = np.zeros(len(self.distribution), np.bool_)
        is_selected[self.select(fdr, threshold)] = True
        labels = None if self.info.index is None else self.info.index.to_numpy()
        estimates = self.distribution.get_estimates().values
        return plots.Selection(estimates, is_selected, labels, self.center, fdr, threshold)
