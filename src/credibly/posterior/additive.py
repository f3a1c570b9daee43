"""The posterior of an additive model."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from credibly._core import (
    Floats,
    Indices,
    InputError,
    Mask,
    format_list,
    get_tail_probabilities,
    limit_blas_threads,
)
from credibly._core.dataframes import get_levels, require_columns, require_dataframe, to_dataframe
from credibly._core.errors import translate_rows
from credibly.design.additive.covariates import Covariate, Frame
from credibly.design.additive.effects import RandomEffect
from credibly.design.additive.smooths import Smooth
from credibly.likelihoods.families import IDENTITY, Response
from credibly.posterior.base import AxisLabels
from credibly.posterior.distributions.additive import AdditiveDistribution, DrawnVector
from credibly.posterior.distributions.additive_function import (
    AdditiveFunction,
    DrawEvaluator,
    EffectEvaluator,
    TermEvaluator,
)
from credibly.posterior.distributions.features import FeatureSummary
from credibly.posterior.function import FunctionPosterior
from credibly.posterior.process import ProcessPosterior
from credibly.posterior.scalar import ScalarPosterior
from credibly.posterior.vector import VectorPosterior
from credibly.spaces import Box, Domain, Interval
from credibly.spaces.interval import Line
lazy from credibly.plots.additive import add_rug, plot_intervals, plot_residuals, split_axes
lazy from credibly.plots.axes import label_axes
lazy from credibly.plots.function import plot_curves

MAX_LISTED_COEFFICIENTS = 12
MAX_RESIDUAL_COUNT = 5000  # In a plot.


class FittedRows(NamedTuple):
    """The complete rows, with the columns of the right-hand side."""

    frame: Frame
    response: Response  # Its weights include any variance function.
    outliers: Indices  # In the caller's input.


@dataclass(frozen=True, eq=False, repr=False)
class CoefficientPosterior(VectorPosterior[DrawnVector]):
    """The posterior of labelled coefficients, such as the effects of the levels of a group."""

    def plot(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """Plot each mean with its interval, and return the Axes."""
        return label_axes(plot_intervals(ax, self.summary(level=level)), self.info.labels.y, None)


@dataclass(frozen=True, eq=False, repr=False)
class GAMPosterior(VectorPosterior[DrawnVector]):
    """The posterior of an additive model, whose values are the parametric coefficients.

    Means and predictions are per trial, or per unit of exposure.
    """

    model: AdditiveDistribution
    rows: FittedRows

    def __repr__(self) -> str:
        table = self.summary()
        lines = [
            f"  {name}: {row['mean']:.4g} ({row.low:.4g} to {row.high:.4g})"
            for name, row in table.head(MAX_LISTED_COEFFICIENTS).iterrows()
        ]
        if len(table) > len(lines):
            lines.append(f"  and {len(table) - len(lines)} more")
        return self.account.format("Coefficients, with 95% intervals:", *lines)

    @property
    def terms(self) -> list[str]:
        """The names of the smooth terms and the random effects, for `get_term`."""
        predictor = self.model.predictor
        terms: list[Smooth | RandomEffect] = [*predictor.smooths, *predictor.effects]
        return list(dict.fromkeys(term.label for term in terms))

    @property
    def outliers(self) -> Indices:
        """The positions in the input of gross outliers. They are part of the fit."""
        return self.rows.outliers

    @property
    def features(self) -> pd.DataFrame:
        """The local features of the curves, as for `CurvePosterior.features`, with their `term`."""
        return self.model.tabulate_features()

    def get_coefficient(self, name: str) -> ScalarPosterior:
        """Return the posterior of the coefficient that `summary` calls `name`."""
        if name not in (names := self.model.predictor.linear.names):
            raise InputError(
                f"There is no coefficient {name!r}. They are {format_list(names, 30)}."
            )
        values = self.sample(draws=ScalarPosterior.DEFAULT_DRAW_COUNT, rng=self._get_rng())
        return ScalarPosterior(values[:, names.index(name)], name, fit_key=self.info.fit_key)

    def get_levels(self, name: str) -> list[Any]:
        """Return the levels of the term `s(x, by=g)`, or an empty list for any other term."""
        label = self._resolve_term(name)
        return [s.level.value for s in self.model.predictor.smooths if s.level and s.label == label]

    def get_term(self, name: str, level: Any = None) -> Any:
        """Return the posterior of one term, on the scale of the link.

        Parameters
        ----------
        name
            One of `terms`. The options may be omitted, as in `"s(x)"`, if that is unambiguous.
        level
            For `s(x, by=g)`, the level of g. If g is also a term, each curve averages zero over its
            own rows, so compare levels with `get_effect`.

        Returns
        -------
        FunctionPosterior
            For `re(g)`, a vector posterior of the effects of the levels instead.
        """
        label, predictor = self._resolve_term(name), self.model.predictor
        for effect, columns in zip(predictor.effects, predictor.effect_columns, strict=True):
            if effect.label == label:
                return self._build_effects(effect, columns)
        indices = [i for i, smooth in enumerate(predictor.smooths) if smooth.label == label]
        levels = self.get_levels(label) or [None]
        if level not in levels:
            expected = f"one of {format_list(levels, 50)}" if levels != [None] else "None"
            raise InputError(f"level must be {expected} for {label}, but it is {level!r}.")
        smooth = predictor.smooths[index := indices[levels.index(level)]]
        names = [covariate.name for covariate in smooth.geometry.covariates]
        evaluator = TermEvaluator(self.model, index)
        return self._build_function(
            evaluator, smooth.geometry.domain, names, smooth.name, smooth.name
        )

    def get_effect(self, column: Hashable | list[Hashable], row: Any = None) -> FunctionPosterior:
        """Return the posterior of E[y] as one column varies over its range, or two or three do.

        Parameters
        ----------
        column
            A column of numbers or dates, or a list of columns of numbers.
        row
            A mapping from other columns to their values. The default for each is its median, or
            its most frequent level. The effect of a group that is not given is averaged over.

        Returns
        -------
        FunctionPosterior
        """
        names = column if isinstance(column, list) else [column]
        require_columns(self.rows.frame, names)
        if labels := [name for name in names if name not in self._list_numeric_columns()]:
            raise InputError(
                f"Column {labels[0]!r} holds labels. To compare its levels, pass them in row, or "
                "use predict."
            )
        evaluator = EffectEvaluator(self.model, names, self._build_row(row))
        self.model.predict(evaluator.row)  # It raises for an invalid value.
        y_label = self.info.labels.y
        title = f"Mean of {y_label} along {' and '.join(map(str, names))}"
        return self._build_function(evaluator, self._find_domain(names), names, title, y_label)

    @limit_blas_threads()
    def predict(self, data: Any = None) -> Floats:
        """Compute the posterior mean of E[y] in each row of `data`, by default the fitted rows.

        A row with a missing value gives NaN. A level of `re` that the fit did not see is a new
        group, and its effect is averaged over.

        Returns
        -------
        ndarray of shape (row_count,)
        """
        frame, is_complete = self._read_rows(data)
        means = np.full(len(is_complete), np.nan)
        with translate_rows(np.flatnonzero(is_complete)):
            means[is_complete] = self.model.predict(frame) if len(frame) else ()
        return means

    @limit_blas_threads()
    def prediction_interval(
        self, data: Any = None, *, level: float = 0.95, noise: bool = True
    ) -> tuple[Floats, Floats]:
        """Compute an interval for a new observation or, without `noise`, for its expected value.

        Trials, exposure and weights that the fit read from a column are read from `data` too, if
        it has that column. Otherwise they are the medians in the fit.

        Returns
        -------
        low, high : ndarray of shape (row_count,)
        """
        frame, is_complete = self._read_rows(data)
        q, limits = get_tail_probabilities(level), np.full((2, len(is_complete)), np.nan)
        if len(frame):
            with translate_rows(np.flatnonzero(is_complete)):
                limits[:, is_complete] = self.model.compute_prediction_quantiles(
                    frame, q, self._get_rng(), has_noise=noise
                )
        return limits[0], limits[1]

    def plot(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """Plot every term on the scale of the link, one in each panel; return the first Axes."""
        table = self.summary(level=level)
        has_table = len(table) > 1 or not self.terms
        panels = split_axes(ax, len(self.terms) + has_table)
        for index, (panel, label) in enumerate(zip(panels, self.terms, strict=False)):
            smooths = [s for s in self.model.predictor.smooths if s.label == label]
            if not smooths:
                panels[index] = self.get_term(label).plot(panel, level=level)
                continue
            functions = {k: self.get_term(label, k) for k in self.get_levels(label) or [None]}
            covariate = smooths[0].geometry.covariates[0]
            panels[index] = self._plot_functions(panel, functions, covariate, label, level)
        if has_table:
            plot_intervals(panels[-1], table.iloc[1:] if len(table) > 1 else table)
            label_axes(panels[-1], "coefficient", None)
        return panels[0]

    def plot_effects(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """Plot E[y] along each column, with the others at typical values; return the first Axes."""
        predictor, numeric = self.model.predictor, self._list_numeric_columns()
        groups = [effect.grouping.name for effect in predictor.effects]
        names = [name for name in self.rows.frame if name not in groups]
        panels = split_axes(ax, max(len(names), 1))
        for panel, name in zip(panels, names, strict=False):
            if name not in numeric:
                table = self._tabulate_levels(name, level)
                label_axes(plot_intervals(panel, table, zero=False), self.info.labels.y, str(name))
                continue
            rows = {
                smooth.level.value: {smooth.level.grouping.name: smooth.level.value}
                for smooth in predictor.smooths
                if smooth.level and name in smooth.geometry.covariates[0].columns
            }
            functions = {k: self.get_effect(name, row) for k, row in (rows or {None: {}}).items()}
            self._plot_functions(panel, functions, Covariate(name), self.info.labels.y, level)
        return panels[0]

    @limit_blas_threads()
    def plot_residuals(self, ax: Axes | None = None) -> Axes:
        """Plot quantile residuals against the fitted mean, and against normal quantiles.

        They are standard normal if the family is right (Dunn and Smyth, 1996). At most 5,000 rows,
        chosen at random, are shown. Returns the first Axes.
        """
        rng, model = self._get_rng(), self.model
        rows = rng.permutation(len(self.rows.frame))[:MAX_RESIDUAL_COUNT]
        fitted, response = model.predict(self.rows.frame.iloc[rows]), self.rows.response.take(rows)
        means = (fitted - model.scale.shift) / model.scale.unit
        if model.family.link == IDENTITY and model.family.is_log_concave:
            variances = model.family.compute_variances(response, means)
            residuals = (response.y - means) / np.sqrt(
                variances + model.draws.serial_sds.mean() ** 2
            )
        else:
            y = model.family.sample(response, np.tile(means, (1000, 1)), rng)
            below, tied = (y < response.y).sum(axis=0), (y == response.y).sum(axis=0)
            residuals = ndtri((below + (tied + 1) * rng.random(len(rows))) / (len(y) + 1))
        return plot_residuals(split_axes(ax, 2), fitted, residuals, self.info.labels.y)

    def _plot_functions(
        self,
        ax: Axes,
        functions: Mapping[Any, FunctionPosterior],
        covariate: Covariate,
        y_label: str | None,
        level: float,
    ) -> Axes:
        """Plot the curves of all levels together, or a map for each."""
        first = next(iter(functions.values()))
        if first.grid.ndim > 1 or first.domain.size < np.inf:
            pairs = zip(split_axes(ax, len(functions)), functions.values(), strict=True)
            first_panel, *_ = (f.plot(panel, level=level, show="mean") for panel, f in pairs)
            return first_panel
        curves = {
            str(key): (f.mean(), *f.band(level=level), *f.interval(level=level))
            for key, f in functions.items()
        }
        plot_curves(ax, first.grid, curves, is_logarithmic=first.domain.is_logarithmic)
        coordinates = first.domain.to_coordinates(covariate.read_points(self.rows.frame), "x")
        add_rug(ax, first.domain.from_coordinates(coordinates))
        return label_axes(ax, str(covariate.name), y_label)

    def _tabulate_levels(self, name: Hashable, level: float) -> pd.DataFrame:
        """Return E[y] with its interval at each value of a column, in an otherwise typical row."""
        values = pd.Index(self.rows.frame[name].unique()).sort_values()
        evaluator = EffectEvaluator(self.model, [name], self._build_row(None))
        draws = evaluator.invert_link(evaluator.evaluate(values.to_numpy(), self.model.draws))
        low, high = np.quantile(draws, get_tail_probabilities(level), axis=0)
        return pd.DataFrame({"mean": draws.mean(axis=0), "low": low, "high": high}, values)

    def _resolve_term(self, name: str) -> str:
        def list_spellings(label: str) -> Iterator[str]:
            arguments = "".join(label.replace("`", "").split()).removesuffix(")").split(",")
            return (",".join(arguments[:count]) for count in range(len(arguments), 0, -1))

        key = next(list_spellings(str(name)))
        if key.startswith("re("):  # Slopes are part of their group's term.
            key = key.partition(",")[0]
        exact = [label for label in self.terms if next(list_spellings(label)) == key]
        matches = exact or [label for label in self.terms if key in list_spellings(label)]
        if len(matches) != 1:
            raise InputError(
                f"name must be one of the terms [{format_list(self.terms, 30)}], but it is "
                f"{name!r}. For a parametric term, use get_coefficient or get_effect."
            )
        return matches[0]

    def _build_function(
        self,
        evaluator: DrawEvaluator,
        domain: Domain,
        names: Sequence[Hashable],
        title: str,
        y_label: str | None,
    ) -> FunctionPosterior:
        labels = AxisLabels.from_columns([str(name) for name in names], y_label)
        info = self.info.derive(title, y_label).relabel(labels)
        smooths = self.model.predictor.smooths
        features = [
            feature
            for feature in self.model.features
            if smooths[feature.smooth_index].geometry.domain is domain
        ]
        function = build_function(self.model, evaluator, domain, features)
        return ProcessPosterior(info, function, domain)

    def _build_effects(self, effect: RandomEffect, columns: slice) -> CoefficientPosterior:
        draws = self.model.draws.coefficients[:, columns]
        values = effect.to_user_effects(draws.reshape(len(draws), -1, effect.prior.width))
        index = effect.grouping.levels.rename(effect.grouping.name)
        if effect.slopes:
            index = pd.MultiIndex.from_product([index, effect.names], names=[index.name, "effect"])
        info = self.info.derive(effect.label, effect.label).relabel(index=index)
        vector = DrawnVector(self.model.link_unit * values.reshape(len(draws), -1))
        return CoefficientPosterior(info, vector)

    def _list_numeric_columns(self) -> list[Hashable]:
        predictor, frame = self.model.predictor, self.rows.frame
        ordered = [  # They may be dates.
            covariate.name
            for smooth in predictor.smooths
            for covariate in smooth.geometry.covariates
            if smooth.geometry.domain.size == np.inf
        ]
        labels = [effect.grouping.name for effect in predictor.effects]
        labels += [smooth.level.grouping.name for smooth in predictor.smooths if smooth.level]
        labels += [
            name
            for name in frame
            if any(term.startswith(f"C({name}") for term in predictor.linear.names)
            or frame[name].dtype.kind == "b"
            or (name not in ordered and get_levels(frame[name]))
        ]
        return [name for name in frame if name not in labels]

    @cached_property
    def _typical_row(self) -> Frame:
        frame, numeric = self.rows.frame, self._list_numeric_columns()
        groups = [effect.grouping.name for effect in self.model.predictor.effects]
        row = {
            name: np.quantile(Covariate(name).read_points(frame), 0.5, method="lower")
            if name in numeric
            else None
            if name in groups
            else frame[name].mode().iloc[0]
            for name in frame
        }
        return pd.DataFrame({name: [value] for name, value in row.items()})

    def _build_row(self, row: Any) -> Frame:
        frame = self._typical_row.copy()
        if isinstance(row, Mapping | pd.Series):
            values = dict(row)
            require_columns(frame, values if isinstance(row, Mapping) else ())
        elif row is None:
            values = {}
        elif (table := to_dataframe(row)) is not None and len(table) == 1:
            values = {name: table[name].iloc[0] for name in table}
        else:
            raise TypeError(f"row must map columns to one value each, but it is {row!r}.")
        for name in frame:
            if name in values:
                frame[name] = [values[name]]
        return frame

    def _find_domain(self, names: Sequence[Hashable]) -> Domain:
        """Return the domain of a smooth of exactly these columns, or else their range."""
        for smooth in self.model.predictor.smooths:
            is_match = [covariate.name for covariate in smooth.geometry.covariates] == names
            if is_match and smooth.geometry.domain.is_ordered:
                return smooth.geometry.domain  # type: ignore[no-any-return]
        columns = [Covariate(name).read_points(self.rows.frame) for name in names]
        lows, highs = [c.min() for c in columns], [c.max() for c in columns]
        return Box(lows, highs) if len(names) > 1 else Interval(lows[0], highs[0])

    def _read_rows(self, data: Any) -> tuple[Frame, Mask]:
        """Return the rows of `data` that are complete, and their mask."""
        if isinstance(data, Mapping | pd.Series) and not any(map(np.ndim, dict(data).values())):
            data = {name: [value] for name, value in data.items()}
        frame = self.rows.frame if data is None else require_dataframe(data)
        groups = [effect.grouping.name for effect in self.model.predictor.effects]
        frame = frame.assign(**{str(name): None for name in groups if name not in frame})
        require_columns(frame, self.rows.frame.columns)
        required = [name for name in self.rows.frame if name not in groups]
        is_complete = frame[required].notna().all(axis=1).to_numpy()
        return frame if is_complete.all() else frame[is_complete], is_complete


def build_function(
    model: AdditiveDistribution,
    evaluator: DrawEvaluator,
    domain: Domain,
    features: Sequence[FeatureSummary],
) -> AdditiveFunction:
    """Return the function, on a grid that resolves the largest basis and its `features`."""
    columns = model.predictor.columns[1 : 1 + len(model.predictor.smooths)]
    size = max((c.stop - c.start for c in columns), default=0)
    node_count = (
        max(128, 2 << size.bit_length()) if domain.dimension == 1 else max(900, 3 * size // 2)
    )
    standard = domain.standardize()
    rule = standard.get_quadrature_rule(node_count).rescale(standard, domain)
    if features and isinstance(domain, Line):
        nodes = [feature.list_nodes(1 / node_count) for feature in features]
        rule = domain.build_trapezoid_rule(np.unique(np.concatenate([rule.coordinates, *nodes])))
    return AdditiveFunction(model, evaluator, domain, rule, bool(features))
