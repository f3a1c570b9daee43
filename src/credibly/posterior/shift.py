"""The posterior of a delay or a centre, known through its whole density."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from credibly._core import (
    Floats,
    Seed,
    check_draw_count,
    check_number,
    get_tail_probabilities,
    to_vector,
)
from credibly.posterior.base import Posterior
from credibly.posterior.process import CurvePosterior
from credibly.posterior.scalar import ScalarPosterior
lazy from credibly.plots.scalar import plot_density

MAX_LISTED_MODES = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShiftPosterior(ScalarPosterior, Posterior):
    """The posterior of a delay or a centre, in samples. It has no Monte Carlo error.

    Attributes
    ----------
    unrelated
        The probability that the data have no common signal, or no symmetry. That part of the
        posterior is uniform.
    """

    values: Floats = field(default_factory=partial(np.zeros, 0))
    knots: Floats
    cdf_values: Floats  # At the knots, between which the distribution function is linear.
    mode_location: float
    unrelated: float
    fit_curve: Callable[[float], CurvePosterior]  # Given the shift. It is called on demand.

    def __repr__(self) -> str:
        low, high = self.interval()
        modes = self.modes(least=0.02)
        digits = int(np.clip(2 - np.log10(high - low + 1e-12), 1, 10))
        results = [
            f"Mean {self.mean():z.{digits}f}, 95% interval {low:z.{digits}f} to {high:z.{digits}f}."
        ]
        if len(modes) > 1 and self.unrelated < 0.5:
            rows = modes.head(MAX_LISTED_MODES).itertuples()
            texts = ", ".join(f"{mean:.5g} ({probability:.0%})" for _, mean, _, probability in rows)
            ellipsis = ", …" if len(modes) > MAX_LISTED_MODES else ""
            results.append(f"Several modes: {texts}{ellipsis}.")
        return self.account.format(*results)

    def mean(self) -> float:
        return float(np.diff(self.cdf_values) @ self._midpoints)

    def sd(self) -> float:
        squares = (self._midpoints - self.mean()) ** 2 + np.diff(self.knots) ** 2 / 12
        return float(np.sqrt(np.diff(self.cdf_values) @ squares))

    def mode(self) -> float:
        """Return the shift at which the posterior density is highest."""
        return self.mode_location

    def cdf(self, at: ArrayLike) -> Floats:
        """Compute the posterior probability that the shift is at most each of `at`.

        Returns
        -------
        ndarray of shape (point_count,)
        """
        return np.asarray(np.interp(to_vector(at, "at"), self.knots, self.cdf_values))

    def sample(self, *, draws: int = 1000, rng: Seed = None) -> Floats:
        """Draw independent shifts.

        Returns
        -------
        ndarray of shape (draws,)
        """
        return np.asarray(
            self._compute_quantiles(np.random.default_rng(rng).random(check_draw_count(draws)))
        )

    def modes(self, *, least: float = 0.001) -> pd.DataFrame:
        """List the separate peaks that have a probability of at least `least`.

        A peak ends where the density falls to a thousandth of its maximum.

        Returns
        -------
        DataFrame
            One row for each peak, the most probable first, with its `mean`, `sd` and `probability`.
        """

        masses, widths = np.diff(self.cdf_values), np.diff(self.knots)
        is_wide = widths > 1e-6 * np.median(widths[masses > 0])
        masses, midpoints, densities = (
            masses[is_wide],
            self._midpoints[is_wide],
            masses[is_wide] / widths[is_wide],
        )
        high = densities > densities.max() / 1000
        peaks = np.cumsum(high & ~np.append(False, high[:-1]))[high] - 1
        totals = np.bincount(peaks, masses[high])
        means = np.bincount(peaks, (masses * midpoints)[high]) / totals
        sds = np.sqrt(
            np.bincount(peaks, masses[high] * (midpoints[high] - means[peaks]) ** 2) / totals
        )
        table = pd.DataFrame({"mean": means, "sd": sds, "probability": totals})
        table = table[totals >= check_number(least, "least", 0, 1, closed=True)]
        return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def curve(self) -> CurvePosterior:
        """The posterior of the function itself, given that the shift is at its mode."""
        return self.fit_curve(self.mode_location)

    def plot(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """Plot the density with the interval marked, and return the Axes."""

        low, high = self.quantile(q=get_tail_probabilities(max(level, 0.998)))
        edges = np.linspace(low - (high - low) / 8, high + (high - low) / 8, 1001)
        densities = np.diff(self.cdf(edges)) / np.diff(edges)
        return plot_density(
            ax, edges, densities, self.interval(level=level), level, f"{self.name}, in samples"
        )

    @cached_property
    def _midpoints(self) -> Floats:
        return np.asarray((self.knots[1:] + self.knots[:-1]) / 2)

    def _compute_quantiles(self, q: Floats) -> Any:
        return np.interp(q, self.cdf_values, self.knots)
