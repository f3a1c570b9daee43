"""The posterior of a vector."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy import xarray as xr
lazy from matplotlib.axes import Axes

from credibly._core import Floats, Seed, check_draw_count, check_quantiles, get_tail_probabilities
from credibly.posterior.base import Posterior
from credibly.posterior.export import to_dataset, to_xarray_coordinate

MAX_CACHED_LENGTH = 2**21  # A cache of longer results would double the memory of a summary.


class VectorDistribution(Protocol):
    """The computations behind a vector's posterior. Each result is a new array."""

    def __len__(self) -> int: ...

    def mean(self) -> Floats: ...

    def sd(self) -> Floats: ...

    def quantile(self, q: float, /) -> Floats: ...

    def sample(self, draw_count: int, rng: np.random.Generator, /) -> Floats: ...


@dataclass(frozen=True, eq=False, repr=False)
class VectorPosterior[Distribution: VectorDistribution](Posterior):
    """The posterior of `value_count` numbers."""

    distribution: Distribution

    def mean(self) -> Floats:
        """Compute the posterior mean of each value.

        Returns
        -------
        ndarray of shape (value_count,)
        """
        return self._get_array("mean", self.distribution.mean)

    def sd(self) -> Floats:
        """Compute the posterior standard deviation of each value.

        Returns
        -------
        ndarray of shape (value_count,)
        """
        return self._get_array("sd", self.distribution.sd)

    def median(self) -> Floats:
        """Compute the posterior median of each value.

        Returns
        -------
        ndarray of shape (value_count,)
        """
        return self.quantile(q=0.5)

    def quantile(self, *, q: ArrayLike) -> Floats:
        """Compute the posterior quantiles `q` of each value.

        Returns
        -------
        ndarray of shape (value_count,), or (len(q), value_count)
        """
        probabilities = check_quantiles(q, len(self.distribution))
        rows = [self._get_array(p, partial(self.distribution.quantile, p)) for p in probabilities]
        return np.reshape(rows, (*np.shape(q), -1))

    def interval(self, *, level: float = 0.95) -> tuple[Floats, Floats]:
        """Compute the equal-tailed credible interval of each value.

        Returns
        -------
        low, high : ndarray of shape (value_count,)
        """
        low, high = get_tail_probabilities(level)
        return self.quantile(q=low), self.quantile(q=high)

    def sample(self, *, draws: int = 1000, rng: Seed = None) -> Floats:
        """Draw the whole vector.

        Returns
        -------
        ndarray of shape (draws, value_count)
        """
        draws = check_draw_count(draws, len(self.distribution))
        return self.distribution.sample(draws, np.random.default_rng(rng))

    def columns(self, *, level: float = 0.95) -> dict[str, Floats]:
        """Return the columns of `summary`, as arrays of shape (value_count,)."""
        sd = self.sd()
        low, high = self.interval(level=level)
        return {
            "mean": self.mean(),
            "sd": sd,
            "median": self.median(),
            "low": low,
            "high": high,
        }

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the posterior.

        Returns
        -------
        DataFrame
            One labelled row for each value, with its `mean`, `sd`, `median`, `low` and `high`.
        """
        return pd.DataFrame(self.columns(level=level), index=self.info.index, copy=False)

    def to_xarray(self, *, draws: int = 1000, rng: Seed = None) -> xr.Dataset:
        """Export draws for ArviZ. Those of a sampler keep their chains and their order.

        Returns
        -------
        Dataset
            The variable `theta` over `chain`, `draw` and `index`, with `draws` vectors in all.
        """
        index = self.info.index
        labels = np.arange(len(self.distribution)) if index is None else to_xarray_coordinate(index)
        values = self.sample(draws=draws, rng=rng)
        return to_dataset("theta", values, self.info.chain_count, {"index": labels})

    @abstractmethod
    def plot(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """Plot the posterior on `ax` or on a new figure, and return the Axes."""

    def _get_array(self, key: Hashable, compute: Callable[[], Floats]) -> Floats:
        if len(self.distribution) > MAX_CACHED_LENGTH:
            return compute()
        return self._get_cached(key, compute).copy()
