"""Matplotlib helpers that every figure uses."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
lazy import matplotlib.pyplot as plt

from credibly._core import Floats, escape_controls

# From Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, GREEN, ORANGE, RED = "#0072B2", "#009E73", "#E69F00", "#B2182B"
FIGURE_SIZE = (9.0, 4.5)
MAX_POINT_COUNT = 20_000
RASTER_WIDTH, RASTER_HEIGHT = 450, 200  # Cells about the size of a dot.


def get_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the Axes of a new figure, in the library's style."""
    if ax is None:
        ax = plt.figure(figsize=FIGURE_SIZE, layout="constrained").add_subplot()
    if ax.name != "polar":
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def replace_axes(ax: Axes, shape: tuple[int, int], **options: Any) -> list[Axes]:
    """Remove `ax`, and return a grid of new Axes in its place."""
    figure, subplot_spec = ax.figure, ax.get_subplotspec() or ax.figure.add_gridspec()[0]
    ax.remove()
    cells = subplot_spec.subgridspec(*shape)
    return [figure.add_subplot(cells[k], **options) for k in range(shape[0] * shape[1])]


def label_axes(ax: Axes, x: str | None, y: str | None) -> Axes:
    """Set the axis labels as literal text, so that dollar signs are not parsed as mathematics."""
    if x:
        ax.set_xlabel(escape_controls(x), parse_math=False)
    if y:
        ax.set_ylabel(escape_controls(y), parse_math=False)
    return ax


def add_legend(ax: Axes) -> None:
    """Add a legend above the axes, where it hides no data."""
    legend = ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=5,
        frameon=False,
        fontsize="small",
        handlelength=1.2,
        handletextpad=0.4,
        columnspacing=1.0,
        borderaxespad=0,
    )
    for handle in legend.legend_handles:
        if handle is not None:
            handle.set_alpha(1)
    for line in legend.get_lines():
        line.set_markersize(5)


def plot_points(ax: Axes, x: NDArray[Any], y: Floats, **style: Any) -> None:
    """Plot one marker per value or, for very many, one per raster cell with opacity by count."""
    if len(y) <= MAX_POINT_COUNT:
        ax.plot(x, y, "o", markeredgewidth=0, **style)
        return

    def to_cell_indices(values: NDArray[Any], count: int) -> NDArray[np.intp]:
        return np.asarray((values - values.min()) / (np.ptp(values) or 1) * count, np.intp)

    cells = to_cell_indices(x, RASTER_WIDTH) * (RASTER_HEIGHT + 1) + to_cell_indices(
        ax.yaxis.get_transform().transform(y), RASTER_HEIGHT
    )
    counts = np.bincount(cells)
    representatives = np.zeros(len(counts), np.intp)
    representatives[cells] = np.arange(len(y))
    for min_count, max_count, alpha in ((16, np.inf, 1.0), (4, 16, 0.75), (1, 4, 0.45)):
        shown = representatives[(min_count <= counts) & (counts < max_count)]
        ax.plot(x[shown], y[shown], "o", markeredgewidth=0, alpha=alpha, rasterized=True, **style)
        style["label"] = None
