"""The distribution of a scalar."""

from typing import Any

from matplotlib.axes import Axes
from numpy.typing import NDArray

from credibly._core import Floats
from credibly.plots.axes import BLUE, ORANGE, add_legend, get_axes, label_axes


def plot_scalar(
    ax: Axes | None, draws: NDArray[Any], interval: tuple[Any, Any], level: float, name: str
) -> Axes:
    ax = get_axes(ax)
    ax.hist(draws, bins=50, density=True, color=BLUE, label="posterior")
    return _mark_interval(ax, interval, level, name)


def plot_density(
    ax: Axes | None,
    edges: Floats,
    densities: Floats,
    interval: tuple[Any, Any],
    level: float,
    name: str,
) -> Axes:
    ax = get_axes(ax)
    ax.stairs(densities, edges, fill=True, color=BLUE, ec=BLUE, lw=0.8, label="posterior")
    return _mark_interval(ax, interval, level, name)


def _mark_interval(ax: Axes, interval: tuple[Any, Any], level: float, name: str) -> Axes:
    label = f"{100 * level:g}% interval"
    ax.axvspan(*interval, color=ORANGE, alpha=0.25, lw=0, label=label, zorder=0)
    label_axes(ax, name, None)
    add_legend(ax)
    return ax
