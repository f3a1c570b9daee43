"""The axis of a density or distribution function, and the data behind it."""

import numpy as np
from matplotlib.axes import Axes

from credibly._core import Floats
from credibly.plots.axes import add_legend


def configure_x_axis(ax: Axes, low: float, high: float, logarithmic: bool) -> Axes:
    if logarithmic:
        ax.set_xscale("log")
    ax.set_xlim(low, high)
    ax.set_ylim(bottom=0)
    return ax


def add_histogram(ax: Axes, edges: Floats, probabilities: Floats) -> Axes:
    ax.stairs(probabilities / np.diff(edges), edges, color="0.45", lw=0.7, label="data", zorder=2)
    add_legend(ax)
    return ax
