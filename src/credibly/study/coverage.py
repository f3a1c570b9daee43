"""The coverage of one fit, by simulation at its own design."""

import warnings
from functools import partial
from typing import Any

import numpy as np
lazy import pandas as pd

from credibly._core import (
    InputError,
    MissingValueWarning,
    Seed,
    check_count,
    check_number,
    format_count,
)
from credibly.posterior import (
    MAX_SIMULATED_ROWS,
    CoverageSimulator,
    FitReport,
    Posterior,
    ReportEntry,
)
from credibly.study.result import Study
from credibly.study.runner import run

Z_THRESHOLD = 3.0  # Undercoverage by more than this many standard errors is reported.
SCOPE_NOTE = (
    "This shows coverage on truths like the fitted one, under the model's own noise. It cannot "
    "detect a feature that the fit has missed, or a misspecified model."
)


def check(
    post: Any, *, replications: int = 100, level: float = 0.95, n_jobs: int = 1, rng: Seed = None
) -> Check:
    """Estimate the coverage of a fit's intervals or band, on truths drawn from its posterior.

    Each replication draws a truth from the posterior, simulates data at the same design, and fits
    them with the same options. So each takes about as long as the original fit.

    Parameters
    ----------
    post
        The posterior returned by any fitting function.
    replications
        The number of simulated data sets, at least 2.
    level
        The credible level of the intervals and bands.
    n_jobs, rng
        As for `run`.

    Returns
    -------
    Check
        The estimated coverage and its Monte Carlo standard error.

    Examples
    --------
    >>> import credibly as cr
    >>> x = np.linspace(0, 6, 200)
    >>> post = cr.curve(x, np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 200))
    >>> check(post, replications=20, rng=0).coverage > 0.7
    True
    """
    simulator = post.info.simulator if isinstance(post, Posterior) else None
    if simulator is None:
        raise TypeError(
            f"post must be the result of a fit, but this {type(post).__name__} has no data to "
            "simulate. If it was derived from a posterior, pass that posterior."
        )
    level = check_number(level, "level", 0, 1)
    if check_count(replications, "replications") < 2:
        raise InputError(
            f"replications must be at least 2 for a Monte Carlo error, but it is {replications}."
        )
    if simulator.row_count > MAX_SIMULATED_ROWS:
        raise InputError(
            f"post requires {simulator.row_count:,} simulated rows per replication; the limit "
            f"is {MAX_SIMULATED_ROWS:,}. Check a fit to a subset of the data."
        )
    study = run(
        partial(_count_covering_sets, simulator, post, level),
        sizes=[simulator.row_count],
        replications=replications,
        n_jobs=n_jobs,
        rng=rng,
    )
    return Check(study, level, simulator.description)


def _count_covering_sets(
    simulator: CoverageSimulator, post: Any, level: float, _: int, rng: np.random.Generator
) -> dict[str, float]:
    """Run one replication, and return the covering and total counts for each kind of set."""
    # The original fit has already warned about missing values.
    with warnings.catch_warnings(action="ignore", category=MissingValueWarning):
        return {
            name: float(count)
            for kind, indicators in simulator(post, level, rng).items()
            for name, count in ((kind, indicators.sum()), (f"{kind}, of", indicators.size))
        }


class Check:
    """The result of `check`.

    Attributes
    ----------
    coverage, error
        The fraction of the bands (or, without a band, of the intervals) that contained the truth,
        and its Monte Carlo standard error.
    level
        The nominal coverage.
    study
        The replications. For each kind of set, the column `kind` counts the sets that contained
        the truth, and the column `kind, of` counts all sets.
    account
        The report that is printed.
    """

    def __init__(self, study: Study, level: float, data_description: str) -> None:
        self.study, self.level = study, level
        self._counts = study.frame.drop(columns="failure", errors="ignore").iloc[:, 2:].dropna()
        if self._counts.shape[1] == 0 or len(self._counts) < 2:
            raise InputError(
                f"A coverage requires at least 2 successful refits. {study.describe_failures()}"
            )
        summary = self.summary()
        self.coverage, self.error = map(float, summary.iloc[0])
        details = [
            *(
                ReportEntry(kind, f"{kind.capitalize()}: {coverage:.1%} ± {error:.1%}.", coverage)
                for kind, coverage, error in summary.itertuples()
            ),
            ReportEntry(
                "simulation",
                f"Truths are drawn from the posterior; the data are {data_description}.",
                data_description,
            ),
            ReportEntry("scope", SCOPE_NOTE, SCOPE_NOTE),
        ]
        warning_entries = []
        if self.coverage + Z_THRESHOLD * self.error < level:
            text = f"the coverage of the {summary.index[0]} is below {100 * level:g}%."
            warning_entries.append(ReportEntry("undercoverage", text, self.coverage))
        if text := study.describe_failures():
            warning_entries.append(ReportEntry("failed_runs", text, study.frame["failure"].count()))
        title = f"Coverage at {100 * level:g}%, in {format_count(len(self._counts), 'refit')}"
        self.account = FitReport(title, details, warning_entries)

    def __repr__(self) -> str:
        return self.account.format()

    def summary(self) -> pd.DataFrame:
        """Summarize the coverage of each kind of set.

        Returns
        -------
        pandas.DataFrame
            One row per kind of set, with its `coverage` and the Monte Carlo standard `error`.
        """
        rows = {}
        for kind in self._counts.columns[::2]:
            covering_counts, set_counts = self._counts[[kind, f"{kind}, of"]].to_numpy().T
            if total := set_counts.sum():
                coverage = covering_counts.sum() / total
                # The sets of one refit are correlated, so the error is clustered by refit. If all
                # sets cover, one added miss keeps the error positive.
                squares = np.sum((covering_counts - coverage * set_counts) ** 2)
                variance = squares * len(set_counts) / (len(set_counts) - 1) + (coverage == 1)
                rows[kind] = coverage, np.sqrt(variance) / total
        return pd.DataFrame.from_dict(rows, "index", columns=["coverage", "error"])
