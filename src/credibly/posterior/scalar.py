"""The posterior of one number."""

import uuid
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd
lazy import xarray as xr
lazy from matplotlib.axes import Axes

from credibly._core import (
    Floats,
    InputError,
    Seed,
    check_draw_count,
    check_quantiles,
    get_tail_probabilities,
)
from credibly._numerics.units import compute_sd
from credibly.inference.mcmc.trace import select_rows
from credibly.posterior.arithmetic import Arithmetic, Operation, require_defined
from credibly.posterior.base import to_html
from credibly.posterior.export import to_dataset
from credibly.spaces.interval import DAY, format_point, to_points
lazy from credibly.plots.scalar import plot_scalar


@dataclass(frozen=True, eq=False, repr=False)
class ScalarPosterior(Arithmetic):
    """The posterior of a number or a date, from draws, and so accurate to Monte Carlo error."""

    values: NDArray[Any]
    name: str
    chain_count: int = 1  # Draw i is from chain i modulo this.
    # Posteriors with the same key are from one fit, and their values are paired.
    fit_key: Hashable = field(default_factory=uuid.uuid4, kw_only=True)
    operation: Operation | None = field(default=None, kw_only=True)

    DEFAULT_DRAW_COUNT: ClassVar[int] = 4000

    def __repr__(self) -> str:
        statistic = "median" if self.mean() == np.inf else "mean"
        center, low, high = (
            f"{value:.4g}" if isinstance(value, float) else format_point(value)
            for value in (self.mean() if statistic == "mean" else self.median(), *self.interval())
        )
        return (
            f"{self.name}: {statistic} {center}, 95% interval {low} to {high}, from "
            f"{self.draws:,} draws"
        )

    def _repr_html_(self) -> str:
        return to_html(repr(self), self.summary())

    @property
    def draws(self) -> int | None:
        """The number of draws, or `None` if the posterior is exact."""
        return len(self.values) or None

    def mean(self) -> Any:
        """Return the posterior mean, as a float or a date."""
        return self._restore(self._numbers.mean())

    def sd(self) -> float:
        """Return the posterior standard deviation. For a date it is in days."""
        return (
            float(compute_sd(self._numbers, ddof=1)) if np.isfinite(self._numbers).all() else np.inf
        )

    def median(self) -> Any:
        """Return the posterior median, as a float or a date."""
        return self.quantile(q=0.5)

    def quantile(self, *, q: ArrayLike) -> Any:
        """Compute posterior quantiles.

        Returns
        -------
        scalar, or ndarray with the shape of `q`
        """
        return self._restore(self._compute_quantiles(np.reshape(check_quantiles(q), np.shape(q))))

    def interval(self, *, level: float = 0.95) -> tuple[Any, Any]:
        """Compute the equal-tailed credible interval.

        Returns
        -------
        low, high : scalar
        """
        low, high = self.quantile(q=get_tail_probabilities(level))
        return low, high

    def cdf(self, at: ArrayLike) -> Floats:
        """Compute the posterior probability of being at most each of `at`.

        Returns
        -------
        ndarray of shape (point_count,)
        """
        points = (to_points(at, "at") - self._origin) / self._unit
        return np.asarray(np.sort(self._numbers).searchsorted(points, "right") / len(self.values))

    def sample(self, *, draws: int = 1000, rng: Seed = None) -> NDArray[Any]:
        """Select from the stored draws, with repeats only if there are too few.

        Returns
        -------
        ndarray of shape (draws,)
        """
        rows = select_rows(
            len(self.values), self.chain_count, check_draw_count(draws), np.random.default_rng(rng)
        )
        return np.asarray(self._restore(self._numbers[rows]))

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the posterior.

        Returns
        -------
        DataFrame
            One row, with the columns `mean`, `sd`, `median`, `low` and `high`.
        """
        row = (self.mean(), self.sd(), self.median(), *self.interval(level=level))
        return pd.DataFrame([row], [self.name], ["mean", "sd", "median", "low", "high"])

    def to_xarray(self, *, draws: int = 1000, rng: Seed = None) -> xr.Dataset:
        """Export draws for ArviZ. Those of a sampler keep their chains and their order.

        Returns
        -------
        Dataset
            The variable `name` over `chain` and `draw`, with `draws` values in all.
        """
        return to_dataset(self.name, self.sample(draws=draws, rng=rng), self.chain_count, {})

    def plot(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """Plot a histogram with the interval marked, and return the Axes."""
        finite = self._numbers[np.isfinite(self._numbers)]
        limits = self._compute_quantiles(np.array(get_tail_probabilities(level)))
        limits = np.minimum(limits, finite.max(initial=-np.inf))
        return plot_scalar(ax, self._restore(finite), self._restore(limits), level, self.name)

    @property
    def operand(self) -> Any:
        return self.operation or self

    def get_operand_draws(self, draw_count: int, operation: Operation) -> NDArray[Any]:
        """Return `draw_count` draws for `operation`, which are the stored ones if it pairs them."""
        if len(self.values) == draw_count:
            return self.values
        if any(p.fit_key == self.fit_key and p is not self for p in operation.iterate_posteriors()):
            raise InputError(
                f"{self.name} has {len(self.values):,} draws, but must be paired with "
                f"{draw_count:,} from the same fit. Compute it with functional(draws={draw_count})."
            )
        return self.sample(draws=draw_count, rng=0)

    def _apply(self, operation: Operation) -> Any:
        operands = list(operation.iterate_posteriors())
        if not all(isinstance(operand, ScalarPosterior) for operand in operands):
            return NotImplemented  # The function's own method applies it.
        count = max(operand.draws or self.DEFAULT_DRAW_COUNT for operand in operands)
        name = operation.format(lambda operand: operand.name)
        try:
            values = operation.evaluate(lambda operand: operand.get_operand_draws(count, operation))
        except TypeError:
            raise TypeError(f"{name} is undefined for dates. Subtract one from another.") from None
        values = require_defined(values / DAY if values.dtype.kind == "m" else values, name)
        return ScalarPosterior(values, name, operation=operation)

    @property
    def _origin(self) -> Any:
        return self.values[0] if self.values.dtype.kind == "M" else 0.0

    @property
    def _unit(self) -> Any:
        return DAY.astype("timedelta64[us]") if self.values.dtype.kind == "M" else 1.0

    @cached_property
    def _numbers(self) -> Floats:
        return np.asarray((self.values - self._origin) / self._unit)

    def _compute_quantiles(self, q: Floats) -> Any:
        is_finite = np.isfinite(self._numbers).all()
        return np.quantile(self._numbers, q, method="linear" if is_finite else "inverted_cdf")

    def _restore(self, numbers: Any) -> Any:
        return self._origin + self._unit * numbers
