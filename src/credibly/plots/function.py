"""A function with its interval and band, and the data behind it."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from credibly._core import Floats, Mask, escape_controls
from credibly.plots.axes import BLUE, RED, add_legend, get_axes, plot_points

MAX_RANGE_RATIO = 5.0  # Of the y axis, over the range of the data.


def plot_function(
    ax: Axes | None,
    grid: NDArray[Any],
    mean: Floats,
    interval: tuple[Floats, Floats],
    band: tuple[Floats, Floats],
    level: float,
) -> Axes:
    ax = get_axes(ax)
    percent = f"{100 * level:g}%"
    ax.plot(grid, mean, color=BLUE, lw=1.4, label="posterior mean", zorder=3)
    ax.fill_between(
        grid, *interval, color="#8DBFE0", lw=0, label=f"{percent} at each x", zorder=1.2
    )
    ax.fill_between(grid, *band, color="#D3E6F3", lw=0, label=f"{percent} band", zorder=1.1)
    add_legend(ax)
    return ax


def plot_curves(
    ax: Axes | None,
    grid: NDArray[Any],
    curves: Mapping[str, tuple[Floats, ...]],
    *,
    is_logarithmic: bool = False,
) -> Axes:
    """Plot labelled curves. Each is a mean, and then the limits of one or more nested regions."""
    ax = get_axes(ax)
    for mean, *limits in curves.values():
        color = ax.plot(grid, mean, color=BLUE if len(curves) == 1 else None)[0].get_color()
        for low, high in itertools.batched(limits, 2, strict=True):
            ax.fill_between(grid, low, high, color=color, alpha=0.17, lw=0)
    if is_logarithmic:
        ax.set_xscale("log")
    if len(curves) > 1:
        labels = list(map(escape_controls, curves))
        legend = ax.legend(ax.lines[-len(curves) :], labels, frameon=False, fontsize="small")
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax


def add_data(ax: Axes, x: NDArray[Any], y: Floats, outliers: Mask) -> Axes:
    """Add the observations. Outliers beyond the axis limits are drawn at those limits."""
    size = float(np.clip(40 / np.sqrt(len(y)), 1.5, 4))
    # A thick cloud of data goes behind the band, which it would hide.
    color, zorder = ("0.25", 2) if len(y) <= 3000 else ("0.7", 1)
    plot_points(
        ax, x[~outliers], y[~outliers], color=color, markersize=size, label="data", zorder=zorder
    )
    # Far from the data a band can be so wide that it would flatten them.
    if (margin := float(np.ptp(y))) and np.ptp(ax.get_ylim()) > MAX_RANGE_RATIO * margin:
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, y.min() - margin), min(high, y.max() + margin))
    if outliers.any():
        low, high = ax.set_ylim(ax.get_ylim())
        style = {"color": RED, "label": "outlier", "clip_on": False}
        ax.plot(x[outliers], np.clip(y[outliers], low, high), "x", **style)  # type: ignore[arg-type]
    add_legend(ax)
    return ax
