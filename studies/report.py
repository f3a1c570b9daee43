"""Write a study's figure and table of results to docs/theorems.md."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import credibly as cr

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"


def run_study(experiment, sizes, replications):
    """Run `experiment` on all cores, with a fixed seed."""
    return cr.study.run(experiment, sizes=sizes, replications=replications, n_jobs=-1, rng=2014)


class StudyReport:
    """A context manager that collects results, and writes them on exit unless an error is raised.

    The figure has one panel for each of `quantities`. By default, rates are plotted in the first
    panel and limits in the last.
    """

    def __init__(self, script, *quantities, size_label="n"):
        self.name = Path(script).stem
        self.size_label = size_label
        self.rows = []
        self.figure = Figure((4.6 * len(quantities), 4), layout="constrained")
        self.axes = self.figure.subplots(1, len(quantities), squeeze=False)[0]
        for ax, quantity in zip(self.axes, quantities, strict=True):
            ax.set(xscale="log", xlabel=size_label, ylabel=quantity)
            ax.spines[["top", "right"]].set_visible(False)

    def __enter__(self):
        return self

    def __exit__(self, exception_type, *_):
        if exception_type:
            return
        for ax in self.axes:
            ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize="small")
        self.figure.savefig(DOCS_DIRECTORY / "theorems" / f"{self.name}.png", dpi=100)
        table = "\n".join(["| Quantity | Predicted | Measured |", "|---|---|---|", *self.rows])
        print(f"{self.name}\n{table}\n")
        page = DOCS_DIRECTORY / "theorems.md"
        marker = f"<!-- {self.name} -->"
        image_link = f"![The measured means, with the predictions dashed](theorems/{self.name}.png)"
        block = f"{marker}\n\n{image_link}\n\n{table}\n\n{marker}"
        page.write_text(re.sub(f"(?s){marker}.*{marker}", block, page.read_text("utf-8")), "utf-8")

    def add_rate(self, study, column, predicted, panel=0):
        """Compare the measured exponent of `column` with that of the function `predicted(sizes)`.

        The predicted exponent is a log-log slope over the study's sizes, so it includes the effect
        of any logarithmic factor.
        """
        sizes, means, color = self._plot_means(study, column, panel)
        predicted_values = predicted(sizes) * np.ones(len(sizes))
        self.axes[panel].set_yscale("log")
        self.axes[panel].plot(
            sizes, predicted_values * np.exp(np.log(means / predicted_values).mean()), "--", c=color
        )
        slope = round(np.polyfit(np.log(sizes), np.log(predicted_values), 1)[0], 2) + 0.0
        estimate = study.rate(column)
        measured = (
            f"{round(estimate.exponent, 3) + 0.0:.3f} ± {estimate.high - estimate.exponent:.3f}"
        )
        self.add_row(f"{column}: exponent of {self.size_label}", f"{slope:.2f}", measured)

    def add_limit(self, study, column, predicted, panel=-1):
        """Compare the means of `column` at the first and last sizes with `predicted`.

        `predicted` is the numerical limit, or a description.
        """
        _, means, color = self._plot_means(study, column, panel)
        if not isinstance(predicted, str):
            self.axes[panel].axhline(predicted, ls="--", c=color, lw=1)
            predicted = f"tends to {predicted:.3g}"
        error = 2 * study.summary()[f"{column}_se"].iloc[-1]
        self.add_row(
            column, predicted, f"{means[0]:.3g}, then {means[-1]:.3g} ± {round(error, 4):.1g}"
        )

    def add_row(self, *cells):
        self.rows.append(f"| {' | '.join(cells)} |".replace("-0.", "−0.").replace("-1.", "−1."))

    def _plot_means(self, study, column, panel):
        table = study.summary()
        if table["failed"].any():
            raise RuntimeError(study.describe_failures())
        sizes, means = table.index.to_numpy(float), table[column].to_numpy()
        error_bars = 2 * table[f"{column}_se"].to_numpy()
        x_offset = 1.04 ** len(self.axes[panel].containers)  # Prevents overlapping error bars.
        container = self.axes[panel].errorbar(
            sizes * x_offset, means, error_bars, fmt="o", ms=4, label=column
        )
        return sizes, means, container[0].get_color()
