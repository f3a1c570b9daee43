"""Coverage simulation for a sparse regression: new responses for the same X."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from credibly._core import Indices
from credibly.models.regression.gram import PrecomputedStatistics, SufficientStatistics
from credibly.posterior import CoverageIndicators, RegressionPosterior, check_vector_coverage


@dataclass(frozen=True, eq=False)
class RegressionSimulator:
    """A `CoverageSimulator` that checks the intervals of the coefficients of `columns`."""

    statistics: SufficientStatistics
    intercept: bool
    columns: Indices
    refit: Callable[..., RegressionPosterior]
    description = "responses with normal noise, for the same columns"

    @property
    def row_count(self) -> int:
        return (
            len(self.statistics.x_means)
            if isinstance(self.statistics, PrecomputedStatistics)
            else self.statistics.row_count
        )

    def __call__(
        self, post: RegressionPosterior, level: float, rng: np.random.Generator
    ) -> CoverageIndicators:
        truth = post.sample(draws=1, rng=rng)[0]
        assert post.noise is not None
        statistics = self.statistics.simulate_response(truth, post.noise, self.intercept, rng)
        low, high = self.refit(statistics, rng=rng).interval(level=level)
        return check_vector_coverage((low[self.columns], high[self.columns]), truth[self.columns])
