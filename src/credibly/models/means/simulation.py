"""Coverage simulation for `sparse_means`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from credibly.models.means.data import MeansData
from credibly.posterior import CoverageIndicators, SparsePosterior, check_vector_coverage
from credibly.priors.scalar_posterior.normal_mixture import sample_components


@dataclass(frozen=True, eq=False)
class MeansSimulator:
    """Simulates estimates with the standard errors of `original_data`, and refits them.

    If those are estimates, each true standard error is drawn from its posterior.
    """

    original_data: MeansData
    refit: Callable[[MeansData], SparsePosterior]
    description = "estimates with normal errors of the same sizes"

    @property
    def row_count(self) -> int:
        return len(self.original_data.x)

    def __call__(
        self, post: SparsePosterior, level: float, rng: np.random.Generator
    ) -> CoverageIndicators:
        truth = post.sample(draws=1, rng=rng)[0]
        data = self.original_data
        batch = data.observations.to_batch()
        errors = batch.se * rng.standard_normal(len(batch.z))
        if batch.noise:
            columns = np.arange(len(errors))
            nodes = sample_components(np.exp(batch.noise.log_weights), columns, rng)
            errors *= batch.noise.ratios[nodes, columns]
        x = truth.copy()
        x[data.is_noisy] += errors
        low, high = self.refit(data.with_estimates(x)).interval(level=level)
        rows = data.is_noisy if data.is_noisy.any() else ~np.isnan(x)
        return check_vector_coverage((low[rows], high[rows]), truth[rows])
