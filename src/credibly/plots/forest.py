"""Hazard ratios with their intervals, and survival by stratum."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from credibly._core import Floats, escape_controls
from credibly.plots.axes import BLUE, get_axes

MAX_AXIS_RATIO = 1e3  # The axis stops at this factor, so that one unbounded ratio hides no other.


def plot_forest(ax: Axes | None, names: Sequence[str], ratios: Floats, level: float) -> Axes:
    """Plot hazard ratios. `ratios` has shape (3, term_count): medians, lows and highs."""
    ax = get_axes(ax)
    rows = np.arange(len(names))
    (medians, lows, highs) = np.clip(ratios, 1e-99, 1e99)
    ax.axvline(1, color="0.6", lw=0.8)
    ax.hlines(rows, lows, highs, color=BLUE, lw=1.5)
    ax.plot(medians, rows, "s", color=BLUE, ms=5)
    left, right = (
        max(min(lows.min(), 1), 1 / MAX_AXIS_RATIO),
        min(max(highs.max(), 1), MAX_AXIS_RATIO),
    )
    margin = (right / left) ** 0.06
    ax.set(xscale="log", xlim=(left / margin, right * margin), ylim=(len(names) - 0.5, -0.5))
    if right / left < 4:
        ax.xaxis.set_major_locator(MaxNLocator(6))
    else:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right / left < 1e3 else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_xlabel(f"hazard ratio, with its {100 * level:g}% interval")
    ax.set_yticks(rows, list(map(escape_controls, names)), parse_math=False)
    value_axis = ax.secondary_yaxis("right")
    value_axis.set_yticks(rows, [f"{m:.3g} ({low:.3g} to {high:.3g})" for m, low, high in ratios.T])
    value_axis.tick_params(length=0, labelsize="small")
    value_axis.spines["right"].set_visible(False)
    return ax
