"""The posterior of sparse coefficients, which can also predict."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from credibly._core import (
    Floats,
    Indices,
    Mask,
    check_count,
    check_number,
    format_list,
    get_tail_probabilities,
)
from credibly._numerics.quantiles import compute_quantiles
from credibly._numerics.roots import solve_increasing
from credibly.posterior.credible_groups import find_credible_groups
from credibly.posterior.scalar import ScalarPosterior
from credibly.posterior.sparse import SparseDistribution, SparsePosterior
from credibly.spaces.bases.basis import iterate_batches
lazy from credibly.plots.inclusion import plot_inclusion


class PredictiveDistribution(SparseDistribution, Protocol):
    @property
    def draws(self) -> Any:
        """A sparse matrix of coefficients, whose rows pair with `intercepts` and `noise_sds`."""

    @property
    def intercepts(self) -> Floats: ...

    @property
    def noise_sds(self) -> Floats: ...

    @property
    def mean_intercept(self) -> float: ...

    @property
    def supports(self) -> Any:
        """A sparse matrix with one model in each row."""

    @property
    def support_probabilities(self) -> Floats: ...

    @property
    def group_candidates(self) -> Indices:
        """The most probable columns, in order."""

    @property
    def correlations(self) -> NDArray[Any]:
        """The absolute correlations of `group_candidates`."""

    def encode(self, values: Any, /) -> tuple[Any, Mask]:
        """Return new data as a matrix, and the mask of its complete rows."""


@dataclass(frozen=True, eq=False, repr=False)
class RegressionPosterior(SparsePosterior[PredictiveDistribution]):
    """The posterior of which columns have an effect, of its size, and of predictions."""

    @property
    def intercept(self) -> ScalarPosterior:
        """The posterior of the intercept."""
        return ScalarPosterior(
            self.distribution.intercepts,
            "intercept",
            self.info.chain_count,
            fit_key=self.info.fit_key,
        )

    def describe(self, *, fdr: float = 0.05, threshold: float = 0) -> str:
        selection = self._get_names(self.select(fdr, threshold))
        groups = self.groups()["columns"]
        selected = (
            f"column{'s' * (len(selection) > 1)} {format_list(selection)}" if selection else "none"
        )
        results = [
            f"Expected number of non-zero coefficients: {self.inclusion().sum():,.1f}.",
            f"Selected at a false discovery rate of {100 * fdr:g}%: {selected}.",
        ]
        group_lines = [
            f"Included with 95% probability: one of {format_list(g)}." for g in groups if len(g) > 1
        ]
        return self.account.format(*results, *group_lines)

    def predict(self, X: Any) -> Floats:
        """Compute the posterior mean of the response in each row of `X`.

        Returns
        -------
        ndarray of shape (row_count,)
            NaN for a row with a missing value.
        """
        matrix, complete = self.distribution.encode(X)
        return np.where(complete, matrix @ self.mean() + self.distribution.mean_intercept, np.nan)

    def prediction_interval(
        self, X: Any, *, level: float = 0.95, noise: bool = True
    ) -> tuple[Floats, Floats]:
        """Compute an interval for a new observation or, without `noise`, for its expected value.

        Returns
        -------
        low, high : ndarray of shape (row_count,)
        """
        distribution = self.distribution
        probabilities = get_tail_probabilities(level)
        matrix, complete = distribution.encode(X)
        used = np.unique(distribution.draws.indices)
        rows = np.flatnonzero(complete)
        draws = distribution.draws[:, used]
        limits = np.full((2, len(complete)), np.nan)
        matrix = matrix[:, used]
        for batch in iterate_batches(len(rows), len(distribution.noise_sds)):
            batch_rows = rows[batch]
            fitted = (draws @ matrix[batch_rows].T + distribution.intercepts[:, None]).T
            limits[:, batch_rows] = (
                [
                    _solve_predictive_quantile(fitted, distribution.noise_sds, probability)
                    for probability in probabilities
                ]
                if noise
                else compute_quantiles(fitted.T, probabilities)
            )
        return limits[0], limits[1]

    def models(self, top: int = 10) -> pd.DataFrame:
        """List the `top` most probable sets of columns, besides the forced ones.

        Returns
        -------
        DataFrame
            One row for each set, with its `columns` and `probability`.
        """

        supports = self.distribution.supports
        totals = defaultdict[tuple[int, ...], float](float)
        column_sets = np.split(supports.indices, supports.indptr[1:-1])
        for columns, probability in zip(
            column_sets, self.distribution.support_probabilities.tolist(), strict=True
        ):
            totals[tuple(sorted(columns.tolist()))] += probability
        best = sorted(totals, key=totals.__getitem__, reverse=True)[: check_count(top, "top")]
        rows = [(self._get_names(columns), totals[columns]) for columns in best if totals[columns]]
        return pd.DataFrame(rows, columns=["columns", "probability"])

    def groups(self, *, level: float = 0.95, purity: float = 0.5) -> pd.DataFrame:
        """Find sets of columns of which at least one is in the model, with probability `level`.

        Every pair in a set has an absolute correlation of at least `purity`.

        Returns
        -------
        DataFrame
            One row for each set, with its `columns` (the most probable first), `probability` and
            `purity`.
        """

        distribution = self.distribution
        limits = (
            check_number(level, "level", 0, 1),
            check_number(purity, "purity", 0, 1, closed=True),
        )
        groups = find_credible_groups(
            distribution.supports[:, distribution.group_candidates],
            distribution.support_probabilities,
            distribution.correlations,
            *limits,
        )
        rows = [
            (self._get_names(distribution.group_candidates[members]), *statistics)
            for members, *statistics in groups
        ]
        return pd.DataFrame(rows, columns=["columns", "probability", "purity"])

    def plot(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """Plot the inclusion probabilities, with the credible groups in colour; return the Axes."""

        names = self._get_names(np.arange(len(self.distribution)))
        indices = {name: position for position, name in enumerate(names)}
        groups = [
            [indices[name] for name in group] for group in self.groups(level=level)["columns"]
        ]
        return plot_inclusion(ax, self.inclusion(), self.mean(), groups, level, names)

    def _get_names(self, positions: Any) -> tuple[Any, ...]:
        positions = np.asarray(positions, np.intp)
        return tuple(
            (positions if self.info.index is None else self.info.index[positions]).tolist()
        )


def _solve_predictive_quantile(fitted: Floats, noise_sds: Floats, probability: float) -> Floats:
    """Return, for each row, a quantile of the mixture of N(fitted, noise_sd²) over the draws."""

    def equations(t: Floats, indices: Indices) -> tuple[Floats, Floats]:
        z = (t[:, None] - fitted[indices]) / noise_sds
        slopes = np.exp(-z * z / 2) @ (1 / noise_sds) / (len(noise_sds) * np.sqrt(2 * np.pi))
        # The scale sets a tolerance well within the Monte Carlo error, which usually takes two
        # steps.
        return 1e-4 * (ndtr(z).mean(axis=1) - probability), 1e-4 * slopes

    component_quantiles = fitted + ndtri(probability) * noise_sds
    start = fitted.mean(axis=1) + ndtri(probability) * np.sqrt(
        fitted.var(axis=1) + np.mean(noise_sds**2)
    )
    return solve_increasing(
        equations, component_quantiles.min(axis=1), component_quantiles.max(axis=1), start
    )
