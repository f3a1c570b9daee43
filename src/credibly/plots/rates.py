"""Means against the sample size."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from credibly._core import Floats
from credibly.plots.axes import get_axes


def plot_rates(ax: Axes | None, results: Mapping[str, tuple[Floats, Floats, Floats]]) -> Axes:
    """Plot each result's means and standard errors against its sample sizes, on log axes."""
    ax = get_axes(ax)
    lines = [
        ax.errorbar(sizes, means, 2 * errors, marker="o", ms=4, capsize=2)
        for sizes, means, errors in results.values()
    ]
    positive = all((means > 0).all() for _, means, _ in results.values())
    ax.set(xscale="log", yscale="log" if positive else "linear", xlabel="n", ylabel="mean")
    for text in ax.legend(lines, list(results), frameon=False).get_texts():
        text.set_parse_math(False)
    return ax
