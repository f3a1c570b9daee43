"""Inclusion probabilities against position."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from credibly._core import Floats
from credibly.plots.axes import BLUE, GREEN, ORANGE, RED, add_legend, get_axes, plot_points
from credibly.plots.sparse import MAX_TICK_LABELS, annotate_largest, label_indices

MIN_ANNOTATED_INCLUSION = 0.15


def plot_inclusion(
    ax: Axes | None,
    inclusion: Floats,
    means: Floats,
    groups: Sequence[Sequence[int]],
    level: float,
    names: Sequence[object],
) -> Axes:
    ax = get_axes(ax)
    column_count = len(inclusion)
    notable = inclusion >= (0.01 if column_count > MAX_TICK_LABELS else 1e-300)
    ax.vlines(np.flatnonzero(notable), 0, inclusion[notable], color="0.8", lw=0.8, zorder=1)
    plot_points(ax, np.flatnonzero(~notable), inclusion[~notable], color="0.6", markersize=2)
    for marker, direction, sign in (("^", "positive", means >= 0), ("v", "negative", means < 0)):
        shown = np.flatnonzero(notable & sign)
        ax.plot(
            shown, inclusion[shown], marker, color="0.2", markersize=4, label=f"{direction} effect"
        )
    label: str | None = f"{100 * level:g}% group, one colour each"
    for group, color in zip(groups, cycle((RED, BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9"))):
        ax.plot(group, inclusion[group], "o", ms=10, mfc="none", mec=color, mew=1.3, label=label)
        label = None
    label_indices(ax, column_count, names)
    if column_count > MAX_TICK_LABELS:
        priorities = inclusion * (inclusion > MIN_ANNOTATED_INCLUSION)
        annotate_largest(ax, np.arange(column_count), inclusion, priorities, names)
    ax.set(ylim=(-0.03, 1.08), ylabel="inclusion probability")
    add_legend(ax)
    return ax
