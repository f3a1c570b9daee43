"""The panels of an additive model: coefficients, the positions of the data, and residuals."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy.special import ndtri

from credibly._core import Floats, escape_controls
from credibly.plots.axes import BLUE, ORANGE, get_axes, label_axes, replace_axes

PANEL_SIZE = (4.0, 3.0)
MAX_LABELLED_COUNT = 30
MAX_INTERVAL_COUNT = 300
MAX_RUG_COUNT = 500


def split_axes(ax: Axes | None, count: int) -> list[Axes]:
    """Return `count` panels in a grid, which replace `ax` or fill a new figure."""
    if count == 1:
        return [get_axes(ax)]
    column_count = count if count <= 3 else math.ceil(math.sqrt(count))
    shape = math.ceil(count / column_count), column_count
    size = np.multiply(PANEL_SIZE, shape[::-1])
    if ax is None:
        ax = plt.figure(layout="constrained").add_subplot()
    if len(ax.figure.axes) == 1:  # The figure is all for this plot.
        figure: Any = ax.get_figure(root=True)
        figure.set_size_inches(size)
    panels = replace_axes(ax, shape)
    for unused in panels[count:]:
        unused.remove()
    return [get_axes(panel) for panel in panels[:count]]


def plot_intervals(ax: Axes | None, table: pd.DataFrame, *, zero: bool = True) -> Axes:
    """Plot the `mean`, `low` and `high` of each row. Many rows are sorted, and not labelled."""
    ax = get_axes(ax)
    if table.index.nlevels > 1:  # Each kind of effect has its own unit, and so its own panel.
        kinds = table.index.unique(1)
        for panel, kind in zip(panels := replace_axes(ax, (1, len(kinds))), kinds, strict=True):
            plot_intervals(panel, pd.DataFrame(table.xs(kind, level=1)))
            panel.set_title(escape_controls(kind), fontsize="medium", parse_math=False)
        return panels[0]
    is_labelled = len(table) <= MAX_LABELLED_COUNT
    if not is_labelled:
        ranks = np.linspace(0, len(table) - 1, min(len(table), MAX_INTERVAL_COUNT))
        table = table.sort_values("mean").iloc[ranks.astype(np.intp)]
    rows = np.arange(len(table))
    if zero:
        ax.axvline(0, color="0.6", lw=0.8)
    ax.hlines(rows, table.low, table.high, color=BLUE if is_labelled else "#8DBFE0", lw=1.5)
    ax.plot(table["mean"], rows, "s", color=BLUE, ms=4 if is_labelled else 1)
    ax.set_ylim(len(table) - 0.5, -0.5)
    labels = list(map(escape_controls, table.index)) if is_labelled else []
    ax.set_yticks(rows[: len(labels)], labels, parse_math=False, fontsize="small")
    return ax


def add_rug(ax: Axes, x: NDArray[Any]) -> None:
    """Mark the data along the bottom or, for many, their quantiles."""
    marked = np.sort(x)[:: len(x) // MAX_RUG_COUNT + 1]
    style: dict[str, Any] = {"color": "0.3", "ms": 7, "mew": 0.4, "scaley": False}
    ax.plot(marked, np.zeros(len(marked)), "|", transform=ax.get_xaxis_transform(), **style)


def plot_residuals(
    panels: Sequence[Axes], fitted: Floats, residuals: Floats, response: str | None
) -> Axes:
    """Plot standardized residuals, with their means in bins of `fitted`, and a normal Q–Q plot."""
    left, right = panels
    style: dict[str, Any] = {"color": "0.35", "ms": float(np.clip(60 / len(fitted) ** 0.5, 1.5, 4))}
    left.axhline(0, color="0.6", lw=0.8)
    left.plot(fitted, residuals, "o", mew=0, **style)
    bins = np.array_split(np.argsort(fitted), min(max(len(fitted) // 30, 1), 20))
    centers, means = ([values[rows].mean() for rows in bins] for values in (fitted, residuals))
    left.plot(centers, means, color=ORANGE, lw=2)
    quantiles = ndtri((np.arange(len(fitted)) + 0.5) / len(fitted))
    right.axline((0, 0), slope=1, color=ORANGE)
    right.plot(quantiles, np.sort(residuals), "o", mew=0, **style)
    label_axes(right, "normal quantile", "quantile residual")
    return label_axes(left, f"fitted mean of {response}", "quantile residual")
