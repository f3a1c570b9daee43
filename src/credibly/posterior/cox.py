"""The posterior of log hazard ratios, and of the survival curves that go with them."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from credibly._core import Floats, check_number
from credibly.posterior.distributions.hazard import (
    CovariateProfile,
    CumulativeHazard,
    FollowUpPeriod,
    Hazard,
    HazardModel,
    Survival,
    TimeFunction,
    find_cells,
)
from credibly.posterior.function import FunctionPosterior
from credibly.posterior.scalar import ScalarPosterior
from credibly.posterior.vector import VectorDistribution, VectorPosterior
lazy from credibly.plots.axes import label_axes
lazy from credibly.plots.forest import plot_forest
lazy from credibly.plots.function import plot_curves

MAX_LISTED_TERMS = 12


class ProportionalHazardsModel(VectorDistribution, HazardModel, Protocol):
    """The computations behind `CoxPosterior`."""

    def get_profile(self, row: Any) -> CovariateProfile: ...

    def get_mean_profiles(self) -> dict[str, CovariateProfile]:
        """Return the mean covariates in each stratum, by its label."""

    def find_stratum(self, row: Any) -> int: ...

    def compute_information(self) -> Floats: ...

    def compute_risk_set_means(self, stratum: int) -> Floats: ...


@dataclass(frozen=True, eq=False, repr=False)
class HazardPosterior(FunctionPosterior[TimeFunction]):
    """The posterior of a hazard, which is plotted on a logarithmic axis."""

    def _plot_curve(self, ax: Axes | None, level: float) -> Axes:
        ax = super()._plot_curve(ax, level)
        low, high = self.interval(level=level)
        ax.set(yscale="log", ylim=(np.quantile(low, 0.05) / 3, 3 * np.quantile(high, 0.95)))
        return ax


@dataclass(frozen=True, eq=False, repr=False)
class CoxPosterior(VectorPosterior[ProportionalHazardsModel]):
    """The posterior of Cox's model, whose values are the log hazard ratios β.

    A `row` maps the columns of the formula, and any strata, to values. Without one, the covariates
    are at their means.
    """

    def __repr__(self) -> str:
        table = self.hazard_ratios()
        rows = table.head(MAX_LISTED_TERMS).itertuples()
        lines = [
            f"  {name}: {median:.3g} ({low:.3g} to {high:.3g})" for name, median, low, high in rows
        ]
        if len(table) > len(lines):
            lines.append(f"  and {len(table) - len(lines)} more")
        return self.account.format(
            *(["Hazard ratios, with 95% intervals:", *lines] if lines else [])
        )

    def hazard_ratios(self, *, level: float = 0.95) -> pd.DataFrame:
        """Summarise exp(β), the hazard ratio for one more unit of each column.

        Returns
        -------
        DataFrame
            One row for each term, with its `median`, `low` and `high`.
        """
        with np.errstate(over="ignore"):
            return self.summary(level=level)[["median", "low", "high"]].apply(np.exp)

    def survival(self, row: Any = None) -> FunctionPosterior:
        """Compute the posterior of the probability of no event up to each time.

        Returns
        -------
        FunctionPosterior
        """
        return self._to_function(Survival(self.distribution, self.distribution.get_profile(row)))

    def baselines(self) -> dict[str, FunctionPosterior]:
        """Compute survival in each stratum, with the covariates at their means.

        Returns
        -------
        dict from the stratum's label to a FunctionPosterior
        """
        profiles = self.distribution.get_mean_profiles().items()
        return {label: self._to_function(Survival(self.distribution, p)) for label, p in profiles}

    def cumulative_hazard(self, row: Any = None) -> FunctionPosterior:
        """Compute the posterior of minus the log of `survival`.

        Returns
        -------
        FunctionPosterior
        """
        return self._to_function(
            CumulativeHazard(self.distribution, self.distribution.get_profile(row))
        )

    def hazard(self, row: Any = None) -> FunctionPosterior:
        """Compute the posterior of the event rate at each time, among those still at risk.

        Returns
        -------
        FunctionPosterior
        """
        hazard = Hazard(self.distribution, self.distribution.get_profile(row))
        return self._to_function(hazard, HazardPosterior)

    def median_time(self, row: Any = None) -> ScalarPosterior:
        """Compute the posterior of the time at which survival falls to ½.

        A draw in which it has not by the last time is infinite.

        Returns
        -------
        ScalarPosterior
        """
        model = self.distribution
        tables = CumulativeHazard(model, model.get_profile(row)).stored_parameters
        times = [np.interp(np.log(2), table, model.edges, right=np.inf) for table in tables]
        return ScalarPosterior(
            np.array(times), "median time", self.info.chain_count, fit_key=self.info.fit_key
        )

    def restricted_mean(self, row: Any = None, *, horizon: float | None = None) -> ScalarPosterior:
        """Compute the posterior of the expected time without an event, up to `horizon`.

        The default horizon is the last time.

        Returns
        -------
        ScalarPosterior
        """
        model, edges = self.distribution, self.distribution.edges
        end = (
            edges[-1]
            if horizon is None
            else check_number(horizon, "horizon", 0, edges[-1], closed=True)
        )
        hazards = model.sample_hazards(model.get_profile(row), None, self._get_rng())
        increments = hazards * np.diff(np.minimum(edges, end))
        by_cell = np.exp(increments - increments.cumsum(axis=1)) * -np.expm1(-increments) / hazards
        means = min(edges[0], end) + by_cell.sum(axis=1)
        return ScalarPosterior(
            means, "restricted mean", self.info.chain_count, fit_key=self.info.fit_key
        )

    def information(self) -> pd.DataFrame:
        """Compute the efficient information on β in one row, at the posterior mean.

        Returns
        -------
        DataFrame of shape (term_count, term_count)
        """
        return pd.DataFrame(
            self.distribution.compute_information(), self.info.index, self.info.index
        )

    def least_favourable(self, at: Any, row: Any = None) -> Floats:
        """Compute the least favourable direction: the risk-weighted mean covariates at risk.

        Only the stratum of `row` is used.

        Returns
        -------
        ndarray of shape (len(at), term_count)
        """
        cells, _ = find_cells(
            self.distribution.edges, self._period.to_complete_coordinates(at, "at")
        )
        return self.distribution.compute_risk_set_means(self.distribution.find_stratum(row))[cells]

    def plot(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """Plot the hazard ratios or, without covariates, survival by stratum; return the Axes."""
        if len(table := self.hazard_ratios(level=level)):
            return plot_forest(ax, list(table.index), table.to_numpy().T, level)
        if len(curves := self.baselines()) == 1:
            return curves.popitem()[1].plot(ax, level=level)
        bands = {name: (curve.mean(), *curve.band(level=level)) for name, curve in curves.items()}
        ax = plot_curves(ax, self.distribution.edges, bands)
        return label_axes(ax, self.info.labels.x, f"survival, with {100 * level:g}% bands")

    @property
    def _period(self) -> FollowUpPeriod:
        return FollowUpPeriod(0.0, float(self.distribution.edges[-1]))

    def _to_function(
        self, function: TimeFunction, posterior_class: type[FunctionPosterior] = FunctionPosterior
    ) -> FunctionPosterior:
        info = self.info.derive(function.name.capitalize(), function.name)
        return posterior_class(info, function, self._period)
