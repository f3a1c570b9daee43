"""Functions on a circle, and maps of functions on other spaces."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator
from matplotlib.tri import Triangulation

from credibly._core import Floats, escape_controls
from credibly.plots.axes import get_axes, label_axes, replace_axes
from credibly.plots.function import add_data, plot_function
from credibly.spaces.domain import PlotProjection

COLORMAPS = {"mean": "viridis", "width": "magma"}
MAX_MARKER_COUNT = 3000  # More data than this would hide the map.


def plot_polar(
    ax: Axes | None,
    projection: PlotProjection,
    mean: Floats,
    interval: tuple[Floats, Floats],
    band: tuple[Floats, Floats],
    level: float,
    values: Floats | None,
) -> Axes:
    """Plot clockwise from the top, as on a compass. Axes that are not polar are replaced."""
    polar: Any = get_axes(ax) if ax is None or ax.name != "polar" else ax
    if polar.name != "polar":
        polar = replace_axes(polar, (1, 1), projection="polar")[0]
    polar.set(theta_zero_location="N", theta_direction=-1)
    angles = np.arange(8) * math.pi / 4
    polar.set_xticks(angles, [f"{k * float(projection.labels[0]) / 8:.4g}" for k in range(8)])
    plot_function(polar, projection.positions[:, 0], mean, interval, band, level)
    if values is not None:
        add_data(polar, projection.data[:, 0], values, np.zeros(len(values), np.bool_))
    # Offset the origin, so that the lowest values remain distinct by angle.
    low, high = polar.dataLim.intervaly
    polar.set(ylim=(low, high), rorigin=low - (high - low) / 3)
    polar.grid(color="0.5", lw=0.5, alpha=0.4)
    polar.set_axisbelow(False)
    polar.set_rticks([tick for tick in MaxNLocator(4).tick_values(low, high) if low < tick < high])
    polar.tick_params(axis="y", labelsize="small")
    polar.legend(loc="upper left", bbox_to_anchor=(1.08, 1), frameon=False, fontsize="small")
    return polar  # type: ignore[no-any-return]


def plot_maps(
    ax: Axes | None, projection: PlotProjection, panels: Mapping[str, tuple[str, Floats]]
) -> Axes:
    """Plot one map for each (caption, values) in `panels`, and return the Axes of the first."""
    axes = [get_axes(ax)]
    width, height = np.ptp(projection.positions.reshape(-1, 2), axis=0)
    if len(panels) > 1:
        axes = replace_axes(axes[0], (2, 1) if width > 2.6 * height * projection.aspect else (1, 2))
    for panel_axes, (kind, (caption, values)) in zip(axes, panels.items(), strict=True):
        mappable = _draw_field(
            panel_axes,
            projection,
            values,
            {"cmap": COLORMAPS[kind], "norm": _select_norm(values, kind)},
        )
        panel_axes.set_aspect(projection.aspect)
        label_axes(panel_axes, *projection.labels)
        panel_axes.set_title(escape_controls(caption), fontsize="medium", parse_math=False)
        panel_axes.figure.colorbar(mappable, cax=panel_axes.inset_axes((1.03, 0, 0.035, 1)))
    if projection.kind == "raster":
        marked = projection.data[:: len(projection.data) // MAX_MARKER_COUNT + 1]
        style = {"ms": 1.2, "mew": 0, "alpha": 0.6, "scalex": False, "scaley": False}
        axes[-1].plot(*marked.T, "wo", **style)  # type: ignore[arg-type]
    return axes[0]


def _draw_field(ax: Axes, projection: PlotProjection, values: Floats, style: dict[str, Any]) -> Any:
    x, y = np.moveaxis(projection.positions, -1, 0)
    if projection.kind == "raster":
        return ax.pcolormesh(
            x, y, values.reshape(x.shape), shading="gouraud", rasterized=True, **style
        )
    if projection.kind == "surface":
        return ax.tripcolor(
            Triangulation(x, y, projection.connectivity),
            values,
            shading="gouraud",
            rasterized=True,
            **style,
        )
    ax.set_axis_off()
    ax.add_collection(
        LineCollection(
            list(projection.positions[projection.connectivity]), colors="0.8", lw=0.5, zorder=0
        )
    )
    return ax.scatter(x, y, float(np.clip(6000 / len(x), 3, 60)), values, lw=0, **style)


def _select_norm(values: Floats, kind: str) -> Normalize:
    """Return a log norm over at most four decades for peaked values, and else a linear one."""
    is_peaked = values.max() > (
        5 * values.min() if kind == "width" else 30 * np.quantile(values, 0.6)
    )
    if values.min() >= 0 and is_peaked:
        return LogNorm(max(values.min(), values.max() / 1e4), values.max(), clip=True)
    return Normalize()
