"""The results of a study, with their summaries and convergence rates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from credibly._core import Floats, InputError, format_count, format_list, get_tail_probabilities
from credibly.posterior import to_html
from credibly.study.replication import RunRecord, derive_run_seed
lazy from credibly.plots.rates import plot_rates


class FailedRunWarning(UserWarning):
    """Some runs of a study raised an exception, and are excluded from its summaries."""


class Rate(NamedTuple):
    """The exponent of a mean proportional to n^exponent, with its confidence interval."""

    exponent: float
    low: float
    high: float

    def __repr__(self) -> str:
        return f"n^{self.exponent:.3f} ({self.low:.3f} to {self.high:.3f})"


class Study:
    """The runs of an experiment.

    Attributes
    ----------
    frame
        One row per run, with `n`, `replication` and its results. If any run failed, the column
        `failure` has the error message.
    """

    def __init__(self, records: Sequence[RunRecord], entropy: int) -> None:
        self._entropy = entropy
        self._failures = [record for record in records if record.failure]
        results = pd.DataFrame([record.values for record in records], dtype=np.float64)
        self._result_names = list(results.columns)
        self.frame = pd.DataFrame(
            [(record.n, record.replication) for record in records], columns=["n", "replication"]
        ).join(results)
        if self._failures:
            self.frame["failure"] = [record.failure for record in records]

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.4g}".format)
        return "\n".join(filter(None, [table, self.describe_failures()]))

    def _repr_html_(self) -> str:
        return to_html(self.describe_failures(), self.summary())

    def seed(self, n: int, replication: int) -> np.random.SeedSequence:
        """Return the seed of one run.

        Parameters
        ----------
        n, replication
            The run's values in those columns of `frame`.

        Returns
        -------
        numpy.random.SeedSequence
            The seed with which `experiment(n, np.random.default_rng(seed))` reproduces the run.
        """
        return derive_run_seed(self._entropy, n, replication)

    def describe_failures(self) -> str:
        """Describe the failed runs.

        Returns
        -------
        str
            Their count, with the seed and error message of the first. Empty if no run failed.
        """
        if not self._failures:
            return ""
        first = self._failures[0]
        return (
            f"{format_count(len(self._failures), 'run')} of {len(self.frame):,} failed. The first "
            f"had n = {first.n} and the seed SeedSequence({self._entropy}, "
            f"spawn_key=({first.n}, {first.replication})): {first.failure}"
        )

    def summary(self) -> pd.DataFrame:
        """Summarize the results at each size.

        Returns
        -------
        pandas.DataFrame
            One row per n, with the counts `runs` and `failed`, and for each result its mean `name`
            and standard error `name_se`. Both are NaN if a successful run lacks that result.
        """
        groups = self.frame.groupby("n")
        table = pd.DataFrame(
            {"runs": groups.size(), "failed": groups["failure"].count() if self._failures else 0}
        )
        columns = [table]
        for name in self._result_names:
            is_complete = groups[name].count() == table["runs"] - table["failed"]
            statistics = pd.DataFrame({name: groups[name].mean(), f"{name}_se": groups[name].sem()})
            columns.append(statistics.where(is_complete, axis=0))
        return pd.concat(columns, axis=1)

    def rate(self, column: str, *, level: float = 0.95) -> Rate:
        """Estimate the slope of the log mean on log n by least squares.

        Parameters
        ----------
        column
            The name of a result, whose mean must be positive at two or more sizes.
        level
            The confidence level of the interval.

        Returns
        -------
        Rate
            The slope and its interval. The interval covers Monte Carlo error only, and not the
            difference between these sizes and the asymptotic limit.
        """
        sizes, means, errors = self._compute_means(column)
        if len(sizes) < 2 or not np.all((means > 0) & np.isfinite(means + errors)):
            raise InputError(
                "A rate requires at least two sizes, each with two runs and a positive mean, but "
                f"the means of column {column!r} are {format_list(means.tolist())}."
            )
        centered = np.log(sizes) - np.log(sizes).mean()
        weights = centered / (centered @ centered)
        slope = float(weights @ np.log(means))
        half_width = float(
            ndtri(get_tail_probabilities(level)[1]) * np.linalg.norm(weights * errors / means)
        )
        return Rate(slope, slope - half_width, slope + half_width)

    def plot(self, ax: Axes | None = None, *, columns: str | Sequence[str] | None = None) -> Axes:
        """Plot the mean of each result against n, with error bars of two standard errors.

        Parameters
        ----------
        ax
            The axes to draw on. New axes are created if `None`.
        columns
            The names of the results to plot. The default is all of them.

        Returns
        -------
        matplotlib.axes.Axes
            The axes with the plot.
        """
        names = [columns] if isinstance(columns, str) else columns or self._result_names
        if not names:
            raise InputError(f"The study has no results to plot. {self.describe_failures()}")
        return plot_rates(ax, {name: self._compute_means(name) for name in names})

    def _compute_means(self, column: str) -> tuple[Floats, Floats, Floats]:
        """Return the sizes, and the mean and standard error of `column` at each size."""
        if column not in self._result_names:
            raise InputError(
                f"There is no result {column!r}. Pass one of {format_list(self._result_names)}."
            )
        table = self.summary().iloc[:, 2 + 2 * self._result_names.index(column) :]
        means, errors = table.to_numpy(np.float64).T[:2]
        return table.index.to_numpy(np.float64), means, errors
