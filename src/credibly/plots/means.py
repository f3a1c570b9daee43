"""Plots of many estimates, with the selected ones marked."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy.special import log_ndtr

from credibly._core import Floats, Mask
from credibly._numerics import normal
from credibly.plots.axes import BLUE, ORANGE, RED, add_legend, get_axes, plot_points
from credibly.plots.sparse import MAX_TICK_LABELS, annotate_largest, label_indices

GRAY = "0.68"
MAX_INTERVAL_COUNT, MAX_SELECTED_INTERVAL_COUNT = 150, 30  # More intervals would overlap.


class Selection(NamedTuple):
    """The estimates, and those that were selected at the rate `fdr` beyond `threshold`."""

    estimates: Floats
    is_selected: Mask
    labels: NDArray[Any] | None
    center: float
    fdr: float
    threshold: float

    @property
    def legend_text(self) -> str:
        return f"{np.count_nonzero(self.is_selected):,} selected at {100 * self.fdr:g}% FDR"

    @property
    def marker_size(self) -> float:
        return float(np.clip(60 / math.sqrt(len(self.estimates)), 1.8, 6))

    @property
    def has_names(self) -> bool:
        return self.labels is not None and self.labels.dtype.kind not in "iu"


def plot_effects(
    ax: Axes | None,
    selection: Selection,
    medians: Floats,
    interval: tuple[Floats, Floats],
    level: float,
) -> Axes:
    ax = get_axes(ax)
    n, size = len(medians), selection.marker_size
    positions, deviations = np.arange(n), medians - selection.center
    _compress_outliers(ax, selection.estimates)
    _plot_selection(ax, selection, positions, selection.estimates)
    _draw_null_region(ax.axhline, selection)
    shown, label = np.flatnonzero(~np.isnan(medians)), f"median and {100 * level:g}% interval"
    if n > MAX_INTERVAL_COUNT:
        shown = np.flatnonzero(selection.is_selected)
        if len(shown) > MAX_SELECTED_INTERVAL_COUNT:
            shown = shown[np.argsort(-np.abs(deviations[shown]))[:MAX_SELECTED_INTERVAL_COUNT]]
            label += f", for the {len(shown)} largest"
    if len(shown):
        ax.vlines(shown, interval[0][shown], interval[1][shown], color=BLUE, lw=0.8, zorder=2.2)
        ax.plot(
            shown, medians[shown], "_", color=BLUE, ms=size + 3, mew=1.5, label=label, zorder=2.3
        )
    label_indices(ax, n, selection.labels)
    if selection.has_names and n > MAX_TICK_LABELS:
        ends = np.where(
            deviations > 0,
            np.fmax(interval[1], selection.estimates),
            np.fmin(interval[0], selection.estimates),
        )
        priorities = np.where(selection.is_selected, np.abs(deviations), 0)
        annotate_largest(ax, positions, ends, priorities, selection.labels)
    add_legend(ax)
    return ax


def plot_volcano(ax: Axes | None, selection: Selection, scores: Floats) -> Axes:
    ax = get_axes(ax)
    heights = -(log_ndtr(-np.abs(scores)) + math.log(2)) / math.log(10)
    _plot_selection(ax, selection, selection.estimates, heights)
    _draw_null_region(ax.axvline, selection)
    if selection.has_names:
        priorities = np.where(selection.is_selected, np.nan_to_num(heights), 0)
        annotate_largest(ax, selection.estimates, heights, priorities, selection.labels)
    ax.set_ylabel("−log₁₀ p")
    add_legend(ax)
    return ax


def plot_histogram(
    ax: Axes | None, selection: Selection, null_sd: float, null_count: float
) -> Axes:
    """Plot the estimates, and `null_count` times the density of the null."""
    ax = get_axes(ax)
    is_present = ~np.isnan(selection.estimates)
    values, is_selected = selection.estimates[is_present], selection.is_selected[is_present]
    deviations = np.abs(values - selection.center) / null_sd
    # A few extreme values would squeeze the null into one bin, so the end bins collect them.
    limit = null_sd * float(
        np.clip(deviations.max(initial=0), 4, max(12, 2 * np.median(np.append(deviations, 0))))
    )
    bin_count = int(np.clip(2 * math.sqrt(len(values)), 12, 100))
    edges = selection.center + np.linspace(-limit, limit, bin_count + 1)
    clipped = np.clip(values, edges[0], edges[-1])
    counts = np.histogram(clipped, edges)[0]
    ax.stairs(counts, edges, fill=True, color=GRAY, label="not selected")
    selected_counts = np.histogram(clipped[is_selected], edges)[0]
    ax.stairs(selected_counts, edges, fill=True, color=RED, label=selection.legend_text)
    ax.plot(
        clipped[is_selected],
        np.zeros(is_selected.sum()),
        marker=3,
        ls="",
        color=RED,
        ms=5,
        clip_on=False,
    )
    grid = np.linspace(edges[0], edges[-1], 400)
    densities = np.exp(normal.log_pdf((grid - selection.center) / null_sd)) / null_sd
    label = (
        f"null: {null_count / max(len(values), 1):.0%} × N({selection.center:.2g}, {null_sd:.2g}²)"
    )
    ax.plot(grid, null_count * (edges[1] - edges[0]) * densities, color=BLUE, label=label)
    outside_count = np.count_nonzero(clipped != values)
    ax.set_ylabel(
        f"count, with {outside_count:,} more extreme in the end bins" if outside_count else "count"
    )
    add_legend(ax)
    return ax


def _plot_selection(ax: Axes, selection: Selection, x: NDArray[Any], y: Floats) -> None:
    size, is_selected = selection.marker_size, selection.is_selected
    for rows, color, marker_size, label, zorder in (
        (~is_selected, GRAY, size, "not selected", 2.0),
        (is_selected, RED, max(size, 3), selection.legend_text, 2.4),
    ):
        is_shown = rows & ~np.isnan(y)
        plot_points(
            ax,
            x[is_shown],
            y[is_shown],
            color=color,
            markersize=marker_size,
            label=label,
            zorder=zorder,
        )


def _draw_null_region(draw_line: Any, selection: Selection) -> None:
    for position in {
        selection.center - selection.threshold,
        selection.center + selection.threshold,
    }:
        draw_line(position, color=ORANGE if selection.threshold else "0.3", lw=0.8, zorder=2.1)


def _compress_outliers(ax: Axes, values: Floats) -> None:
    """Switch to a logarithmic scale beyond the bulk, if one value would flatten the rest."""
    magnitudes = np.abs(values[np.abs(values) > 0])
    if magnitudes.size and magnitudes.max() > 40 * (
        bulk := np.quantile(magnitudes, 0.9, method="lower")
    ):
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(bulk)), linscale=3)
