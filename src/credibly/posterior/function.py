"""The posterior of a function."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd
lazy import xarray as xr
lazy from matplotlib.axes import Axes

from credibly._core import (
    Floats,
    InputError,
    Mask,
    Seed,
    check_draw_count,
    check_quantiles,
    escape_controls,
    get_tail_probabilities,
    limit_blas_threads,
)
from credibly.inference.bands import compute_envelope
from credibly.posterior.arithmetic import Arithmetic, Operation
from credibly.posterior.base import FitInfo, Posterior
from credibly.posterior.distributions.combined import CombinedFunction
from credibly.posterior.export import to_dataset, to_xarray_coordinate
from credibly.posterior.report import FitReport
from credibly.posterior.scalar import ScalarPosterior
from credibly.spaces.domain import Domain, PlotProjection, QuadratureRule
lazy from credibly.plots.axes import label_axes
lazy from credibly.plots.function import add_data, plot_function
lazy from credibly.plots.geometry import plot_maps, plot_polar

type Functionals = Mapping[str, Callable[[int], NDArray[Any]]]  # From a draw count to draws.
Panel = Literal["both", "mean", "width"]

COLUMNS = ("mean", "sd", "median", "low", "high", "band_low", "band_high")
# Names that x may not take: those of the columns, and those that ArviZ gives its dimensions.
RESERVED_NAMES = (*COLUMNS, "f", "chain", "draw", "label", "sample", "summary", "variable")


class FunctionDistribution(Protocol):
    """The computations behind a function's posterior, at coordinates. It need not validate."""

    @property
    def rule(self) -> QuadratureRule:
        """The default grid, which resolves the function."""

    @property
    def draw_size(self) -> int:
        """The number of values that one draw occupies, wherever it is evaluated."""

    def mean(self, coordinates: Floats, /) -> Floats: ...

    def sd(self, coordinates: Floats, /) -> Floats: ...

    def quantiles(self, coordinates: Floats, q: Sequence[float], /) -> Floats: ...

    def sample(
        self, coordinates: Floats, draw_count: int, rng: np.random.Generator, /
    ) -> Floats: ...

    def build_band(self, level: float, rng: np.random.Generator, /) -> Callable[[Floats], Floats]:
        """Return a function from coordinates to curves (rows) whose envelope is the band."""


class Observations(NamedTuple):
    """The data to draw on a plot."""

    coordinates: Floats
    values: Floats | None = None
    is_outlier: Mask | None = None


@dataclass(frozen=True, eq=False, repr=False)
class FunctionPosterior[Distribution: FunctionDistribution = Any](Posterior, Arithmetic):
    """The posterior of a function.

    Every method that evaluates it takes the points `at` first, and by default uses `grid`.
    """

    distribution: Distribution
    domain: Domain
    observations: Observations | None = field(default=None, kw_only=True)

    @property
    def space(self) -> Domain:
        """The domain of the function."""
        return self.domain

    @property
    def grid(self) -> NDArray[Any]:
        """Points over the whole domain that resolve the function's detail."""
        return self.domain.from_coordinates(self.distribution.rule.coordinates)

    @property
    def grid_weights(self) -> Floats:
        """The weights that integrate values on `grid`. Between dates they are in days."""
        return self.distribution.rule.weights.copy()

    @limit_blas_threads()
    def mean(self, at: Any = None) -> Floats:
        """Compute the posterior mean.

        Returns
        -------
        ndarray of shape (point_count,)
        """
        return self.distribution.mean(self._to_coordinates(at))

    @limit_blas_threads()
    def sd(self, at: Any = None) -> Floats:
        """Compute the posterior standard deviation.

        Returns
        -------
        ndarray of shape (point_count,)
        """
        return self.distribution.sd(self._to_coordinates(at))

    def median(self, at: Any = None) -> Floats:
        """Compute the posterior median.

        Returns
        -------
        ndarray of shape (point_count,)
        """
        return self.quantile(at, q=0.5)

    @limit_blas_threads()
    def quantile(self, at: Any = None, *, q: ArrayLike) -> Floats:
        """Compute the posterior quantiles `q` at each point.

        Returns
        -------
        ndarray of shape (point_count,), or (len(q), point_count)
        """
        coordinates = self._to_coordinates(at)
        probabilities = check_quantiles(q, len(coordinates) if np.size(q) > 2 else 1)
        return self.distribution.quantiles(coordinates, probabilities).reshape(*np.shape(q), -1)

    def interval(self, at: Any = None, *, level: float = 0.95) -> tuple[Floats, Floats]:
        """Compute the equal-tailed credible interval at each point.

        Returns
        -------
        low, high : ndarray of shape (point_count,)
        """
        low, high = self.quantile(at, q=get_tail_probabilities(level))
        return low, high

    def band(self, at: Any = None, *, level: float = 0.95) -> tuple[Floats, Floats]:
        """Compute a simultaneous band for the whole function, and evaluate it at `at`.

        It contains the pointwise interval, the posterior's own simultaneous band and, where the
        model has one, that of an undersmoothed posterior, which makes it cover a fixed truth.

        Returns
        -------
        low, high : ndarray of shape (point_count,)
        """
        return self._compute_band_limits(self.interval(at, level=level), at, level)

    @limit_blas_threads()
    def sample(self, at: Any = None, *, draws: int = 1000, rng: Seed = None) -> Floats:
        """Draw functions. Those from a sampler are distinct, but not independent.

        Returns
        -------
        ndarray of shape (draws, point_count)
        """
        coordinates = self._to_coordinates(at)
        draws = check_draw_count(draws, max(len(coordinates), self.distribution.draw_size))
        return self.distribution.sample(coordinates, draws, np.random.default_rng(rng))

    def functional(
        self, fn: str | Callable[[NDArray[Any], Floats], Any], *, draws: int = 4000
    ) -> ScalarPosterior:
        """Compute the posterior of a number that depends on the whole function.

        Parameters
        ----------
        fn
            A function `fn(grid, values)`, or one of the names that the posterior's class lists.
        draws
            The number of draws.

        Returns
        -------
        ScalarPosterior
        """
        draws = check_draw_count(draws, max(self.distribution.draw_size, 1))
        if not callable(fn):
            if fn not in (functionals := self._get_functionals()):
                choices = f" or one of {list(functionals)}" if functionals else ""
                raise InputError(f"fn must be a function{choices}, but it is {fn!r}.")
            return self._to_scalar(functionals[fn](draws), fn)
        grid = self.grid
        values = np.array([fn(grid, path) for path in self._sample_grid(draws)])
        if values.ndim != 1 or values.dtype.kind not in "biufM" or not np.isfinite(values).all():
            raise InputError(
                f"fn must return one finite number for every draw, but returned {values[:3]}."
            )
        return self._to_scalar(values, "value")

    def columns(self, at: Any = None, *, level: float = 0.95) -> dict[str, Floats]:
        """Return the columns of `summary`, as arrays of shape (point_count,)."""
        median, *interval = self.quantile(at, q=[0.5, *get_tail_probabilities(level)])
        band = self._compute_band_limits(interval, at, level)
        return dict(
            zip(COLUMNS, (self.mean(at), self.sd(at), median, *interval, *band), strict=True)
        )

    def summary(self, at: Any = None, *, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the posterior.

        Returns
        -------
        DataFrame
            One row for each point, with its `mean`, `sd` and `median`, the pointwise interval
            `low` and `high`, and the band `band_low` and `band_high`.
        """
        if at is None and self.info.index is not None:
            return pd.DataFrame(self.columns(level=level), self.info.index)
        index_columns = self.get_index_columns(at)
        table = pd.DataFrame(self.columns(at, level=level))
        return table.assign(**index_columns).set_index(list(index_columns))

    def get_index_columns(self, at: Any = None) -> dict[str, NDArray[Any]]:
        """Return the points, as the columns that index `summary`."""
        points = (
            self.grid if at is None else self.domain.validate_points(self._select_axes(at), "at")
        )
        columns = self.domain.get_index_columns(points)
        name, axes = self.info.labels.x, self.info.labels.axes
        if len({*axes} - {*RESERVED_NAMES}) == len(columns) > 1:
            return dict(zip(axes, columns.values(), strict=True))
        is_renamed = list(columns) == ["x"] and name not in RESERVED_NAMES
        return {name: columns["x"]} if name and is_renamed else columns

    def to_xarray(self, at: Any = None, *, draws: int = 1000, rng: Seed = None) -> xr.Dataset:
        """Export draws for ArviZ. Those of a sampler keep their chains and their order.

        Returns
        -------
        Dataset
            The variable `f` over `chain`, `draw` and the points, with `draws` functions in all.
        """
        columns = self.get_index_columns(at)
        export = partial(
            to_dataset, "f", self.sample(at, draws=draws, rng=rng), self.info.chain_count
        )
        name, points = next(iter(columns.items()))
        if len(columns) > 1:
            coordinates = {name: ("x", column) for name, column in columns.items()}
            dataset = export({"x": np.arange(len(points))}).assign_coords(coordinates)
        else:
            index = self.info.index if at is None else None
            dataset = export(
                {name: to_xarray_coordinate(pd.Index(points) if index is None else index)}
            )
        if self.info.labels.y:
            dataset["f"].attrs["long_name"] = self.info.labels.y
        return dataset

    def plot(self, ax: Axes | None = None, *, level: float = 0.95, show: Panel = "both") -> Axes:
        """Plot the mean, the pointwise interval and the band, with any data.

        Parameters
        ----------
        ax
            The default is a new figure.
        level
            The probability of the interval and of the band.
        show
            For a map: the `"mean"`, the band's `"width"`, or `"both"`, which divides `ax` in two.

        Returns
        -------
        Axes
        """
        if show not in get_args(Panel):
            raise InputError(f"show must be one of {get_args(Panel)}, but it is {show!r}.")
        data = self.observations or Observations(self.distribution.rule.coordinates[:0])
        if projection := self.domain.get_plot_projection(data.coordinates):
            return self._plot_projection(ax, level, show, projection, data.values)
        return label_axes(self._plot_curve(ax, level), *self.info.labels[:2])

    def _plot_curve(self, ax: Axes | None, level: float) -> Axes:
        interval = self.interval(level=level)
        band = self._compute_band_limits(interval, None, level)
        ax = plot_function(ax, self._get_plot_grid(), self.mean(), interval, band, level)
        if self.domain.is_logarithmic:
            ax.set_xscale("log")
        match self.observations:
            case Observations(coordinates, np.ndarray() as values, np.ndarray() as is_outlier):
                x = self.domain.from_coordinates(coordinates)
                if self.info.index is not None:  # Then the points are positions in the index.
                    x = self._get_plot_grid()[x.round().astype(np.intp)]
                add_data(ax, x, values, is_outlier)
        return ax

    def _plot_projection(
        self,
        ax: Axes | None,
        level: float,
        show: Panel,
        projection: PlotProjection,
        values: Floats | None,
    ) -> Axes:
        at = self.domain.from_coordinates(projection.coordinates)
        labels = self.info.labels
        interval = self.interval(at, level=level)
        band = self._compute_band_limits(interval, at, level)
        if projection.kind == "polar":
            ax = plot_polar(ax, projection, self.mean(at), interval, band, level, values)
            ax.set_title(escape_controls(labels.y or ""), fontsize="medium", parse_math=False)
            return label_axes(ax, labels.x, None)
        if len(labels.axes) == 2:
            projection = projection._replace(labels=labels.axes)
        panels = {
            "mean": (labels.y or "posterior mean", self.mean(at)),
            "width": (f"width of the {100 * level:g}% band", np.ptp(band, axis=0)),
        }
        return plot_maps(ax, projection, {k: v for k, v in panels.items() if show in (k, "both")})

    def _get_plot_grid(self) -> NDArray[Any]:
        """Return the labels of the grid if they are sorted numbers or dates, and else the grid."""
        index = self.info.index
        if index is None or not index.is_monotonic_increasing or index.nlevels > 1:
            return self.grid
        if hasattr(index, "to_timestamp"):
            index = index.to_timestamp()
        return index.to_numpy() if index.dtype.kind in "iufM" else self.grid

    def _get_preview(self) -> pd.DataFrame:
        table = self.summary()
        return table.iloc[np.unique(np.linspace(0, len(table) - 1, 11).astype(int))]

    def _get_functionals(self) -> Functionals:
        return {}

    @property
    def fit_key(self) -> Hashable:
        return self.info.fit_key

    @property
    def operand(self) -> Any:
        is_combined = isinstance(self.distribution, CombinedFunction)
        return self.distribution.operation if is_combined else self  # type: ignore[attr-defined]

    def _apply(self, operation: Operation) -> FunctionPosterior:
        def get_name(operand: Any) -> str:
            return getattr(operand, "name", None) or operand.info.labels.y or "f"

        name = operation.format(get_name)
        infos = [p.info for p in operation.iterate_posteriors() if isinstance(p, Posterior)]
        warnings = {entry.text: entry for info in infos for entry in info.report.warnings}
        report = FitReport(f"Function: {name}", warnings=list(warnings.values()))
        function = CombinedFunction.from_operation(operation)
        info = FitInfo(report, self.info.labels._replace(y=name), seed=self.info.seed)
        return FunctionPosterior(info, function, function.domain)

    @limit_blas_threads()
    def _compute_band_limits(
        self, interval: Sequence[Floats], at: Any, level: float
    ) -> tuple[Floats, Floats]:
        band = self._get_cached(level, lambda: self.distribution.build_band(level, self._get_rng()))
        low, high = compute_envelope([*interval, band(self._to_coordinates(at))])
        return low, high

    def _to_coordinates(self, at: Any) -> Floats:
        if at is None:
            return self.distribution.rule.coordinates
        return self.domain.to_complete_coordinates(self._select_axes(at), "at")

    def _select_axes(self, at: Any) -> Any:
        """Return the columns of a frame that are named like the axes, if it has them all."""
        axes = list(self.info.labels.axes)
        return at[axes] if axes and set(axes) <= set(getattr(at, "columns", ())) else at

    def _sample_grid(self, draw_count: int) -> Floats:
        return self.sample(draws=draw_count, rng=self._get_rng())

    def _to_scalar(self, values: NDArray[Any], name: str) -> ScalarPosterior:
        return ScalarPosterior(values, name, self.info.chain_count, fit_key=self.fit_key)
