"""Labels for the values of a vector."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from credibly._core import Floats, escape_controls

MAX_TICK_LABELS, MAX_ANNOTATIONS = 50, 10
LABEL_SIZE = np.array([0.09, 0.05])  # As a fraction of the axes.


def label_indices(ax: Axes, n: int, labels: Iterable[object] | None) -> None:
    if labels is not None and n <= MAX_TICK_LABELS:
        ax.set_xticks(range(n), list(map(escape_controls, labels)), rotation=90, parse_math=False)
    else:
        ax.set_xlabel("position")
        ax.locator_params(axis="x", integer=True)


def annotate_largest(ax: Axes, x: NDArray[Any], y: Floats, priorities: Floats, names: Any) -> None:
    """Name the points with the highest positive `priorities`, unless their labels would overlap."""
    ax.margins(y=0.08)
    ax.autoscale_view()
    to_fractions = ax.transData + ax.transAxes.inverted()
    positions = np.empty((0, 2))
    for j in np.argsort(-priorities, kind="stable")[:MAX_ANNOTATIONS].tolist():
        position = to_fractions.transform((x[j], y[j]))
        if priorities[j] > 0 and not (np.abs(positions - position) < LABEL_SIZE).all(axis=1).any():
            positions = np.vstack([positions, position])
            ax.annotate(
                escape_controls(names[j]),
                (x[j], y[j]),
                xytext=(0, 4 if y[j] >= 0 else -11),
                textcoords="offset points",
                ha="center",
                fontsize=8,
                parse_math=False,
            )
