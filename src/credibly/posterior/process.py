"""The posteriors of a regression function, and of its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd

from credibly._core import (
    Floats,
    Indices,
    InputError,
    check_count,
    check_same_index,
    get_tail_probabilities,
    limit_blas_threads,
    raise_for_invalid_rows,
    to_vector,
)
from credibly._numerics.units import TINY
from credibly.posterior.function import Functionals, FunctionDistribution, FunctionPosterior
from credibly.posterior.report import FEATURE_COLUMNS


class DifferentiableDistribution(FunctionDistribution, Protocol):
    def differentiate(self, order: int, /) -> DifferentiableDistribution:
        """Return the distribution of a derivative, or raise `InputError` if there is none."""


@dataclass(frozen=True, eq=False, repr=False)
class ProcessPosterior(FunctionPosterior[DifferentiableDistribution]):
    """A function on an interval or a space.

    Its named functionals are "integral", "integral_of_square", "maximum" and "minimum", and on an
    interval "argmax" and "argmin".
    """

    @limit_blas_threads()
    def derivative(self, order: int = 1) -> ProcessPosterior:
        """Compute the posterior of a derivative, given that it exists. For dates it is per day.

        Returns
        -------
        FunctionPosterior
        """
        order = check_count(order, "order")
        label = self.info.labels.y
        distribution = self.distribution.differentiate(order)
        info = self.info.derive(f"Derivative of order {order}", label and label + "′" * order)
        return ProcessPosterior(info, distribution, self.domain)

    def _get_functionals(self) -> Functionals:
        functionals = {
            "integral": lambda count: self._sample_grid(count) @ self.grid_weights,
            "integral_of_square": lambda count: self._sample_grid(count) ** 2 @ self.grid_weights,
            "maximum": lambda count: self._find_maxima(self._sample_grid(count)).values,
            "minimum": lambda count: -self._find_maxima(-self._sample_grid(count)).values,
        }
        locations = {
            "argmax": lambda count: self._find_maxima(self._sample_grid(count)).points,
            "argmin": lambda count: self._find_maxima(-self._sample_grid(count)).points,
        }
        return functionals | locations if self.domain.is_ordered else functionals

    def _find_maxima(self, paths: Floats) -> Maxima:
        """Maximise each path; on an interval, by the parabola through its three highest points."""
        last, peaks = paths.shape[1] - 1, paths.argmax(axis=1)
        if not self.domain.is_ordered:
            return Maxima(self.grid[peaks], paths.max(axis=1))
        steps = np.where(((peaks > 0) & (peaks < last))[:, None], [-1, 0, 1], 0)
        left, center, right = np.take_along_axis(paths, peaks[:, None] + steps, axis=1).T
        nodes = self.distribution.rule.coordinates
        before, origin, after = nodes[peaks[:, None] + steps].T
        # The slopes of the two chords, which the parabola has at their midpoints.
        rise, fall = (
            (center - left) / (origin - before + TINY),
            (right - center) / (after - origin + TINY),
        )
        curvatures = 2 * (rise - fall) / (after - before + TINY) + TINY
        shifts = (before - origin) / 2 + rise / curvatures
        points = self.domain.from_coordinates(origin + shifts)
        return Maxima(points, center + curvatures * shifts**2 / 2)


class Maxima(NamedTuple):
    points: NDArray[Any]
    values: Floats


class CurveNoise(Protocol):
    """The distribution of observations about a curve."""

    @property
    def correlation(self) -> float: ...

    @property
    def outliers(self) -> Indices: ...

    def compute_sds(self, coordinates: Floats) -> Floats: ...

    def compute_prediction_quantiles(
        self, coordinates: Floats, q: Sequence[float], sds: Floats | None, rng: np.random.Generator
    ) -> Floats:
        """Return quantiles (rows) of a new observation, whose noise has any given `sds`."""


@dataclass(frozen=True, eq=False, repr=False)
class CurvePosterior(ProcessPosterior):
    """The posterior of a function that was observed at points, with an estimate of the noise."""

    noise_model: CurveNoise

    @property
    def correlation(self) -> float:
        """The posterior mean of the noise's correlation between successive x."""
        return self.noise_model.correlation

    @property
    def outliers(self) -> Indices:
        """The positions in the input of gross outliers. They are part of the fit."""
        return self.noise_model.outliers

    @property
    def features(self) -> pd.DataFrame:
        """The jumps, peaks and other local features that the default prior found.

        Each row has a `kind`, the `probability` that it exists, its `position` with the 95%
        interval `low` to `high`, and any `size`, which is on the scale of the link.
        """
        has_features = "features" in self.account
        table = self.account["features"] if has_features else pd.DataFrame()
        return table.reindex(columns=list(FEATURE_COLUMNS))

    def noise(self, at: Any = None) -> Floats:
        """Return the standard deviation of the noise.

        Returns
        -------
        ndarray of shape (point_count,)
        """
        return self.noise_model.compute_sds(self._to_coordinates(at))

    @limit_blas_threads()
    def prediction_interval(
        self, at: Any = None, *, level: float = 0.95, noise: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """Compute an interval for one new observation at each point.

        Its noise has the shape of the residuals or of the family, and is independent of that of the
        data. `noise` is its standard deviation, by default `noise(at)`.

        Returns
        -------
        low, high : ndarray of shape (point_count,)
        """
        coordinates, sds = self._to_coordinates(at), None
        if noise is not None:
            sds = to_vector(noise, "noise")
            if len(sds) not in (1, len(coordinates)):
                raise InputError(f"noise has {len(sds):,} values but at has {len(coordinates):,}.")
            check_same_index({"at": at, "noise": noise})
            hint = "It is a standard deviation."
            raise_for_invalid_rows(~(sds >= 0), sds, "noise", "be 0 or more", hint)
            sds = np.broadcast_to(sds, len(coordinates))
        low, high = self.noise_model.compute_prediction_quantiles(
            coordinates, get_tail_probabilities(level), sds, self._get_rng()
        )
        return low, high
