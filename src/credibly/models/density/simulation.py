"""Coverage simulators for `density` and `distribution`, at the size of the original sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.models.density.data import DensityData
from credibly.posterior import (
    CoverageIndicators,
    DensityPosterior,
    DistributionPosterior,
    SpatialDensityPosterior,
    band_contains,
    check_function_coverage,
)


@dataclass(frozen=True, eq=False)
class DensitySimulator:
    """A `CoverageSimulator` that samples from one posterior draw of a density on the line."""

    row_count: int
    refit: Callable[..., DensityPosterior]

    description = "as many independent observations, without rounding"

    def __call__(
        self, post: DensityPosterior, level: float, rng: np.random.Generator
    ) -> CoverageIndicators:
        cdf = post.distribution.cdf
        truth = cdf.density.sample(1, rng)
        x = cdf.to_interior_points(truth.invert_integral(rng.random(self.row_count)))
        refit = self.refit(DensityData.from_inputs(x, None, cdf.transform.bounds), rng=rng)
        true_density = post.distribution.evaluate(truth, post.grid)[0]
        true_cdf = np.minimum(truth.integrate(cdf.grid_coordinates)[0], 1)
        return check_function_coverage(refit, post.grid, true_density, level) | {
            "band of the distribution function": band_contains(
                refit.cdf, post.grid, true_cdf, level
            )
        }


@dataclass(frozen=True, eq=False)
class SpatialDensitySimulator:
    """A `CoverageSimulator` that samples from one posterior draw of a density on a space."""

    row_count: int
    refit: Callable[..., SpatialDensityPosterior]

    description = "as many independent points, without rounding"

    def __call__(self, post: Any, level: float, rng: np.random.Generator) -> CoverageIndicators:
        density = post.distribution
        truth = density.sample_parameters(1, rng)
        x = post.domain.from_coordinates(density.sample_points(self.row_count, rng, truth))
        true_density = density.evaluate(truth, density.rule.coordinates)[0]
        return check_function_coverage(self.refit(x, rng=rng), post.grid, true_density, level)


@dataclass(frozen=True, eq=False)
class CDFSimulator:
    """A `CoverageSimulator` that samples from one posterior draw of the distribution function."""

    row_count: int
    refit: Callable[..., DistributionPosterior]

    description = "as many independent observations"

    def __call__(
        self, post: DistributionPosterior, level: float, rng: np.random.Generator
    ) -> CoverageIndicators:
        atoms, masses = post.distribution.sample_atoms(1, rng)
        x, masses = atoms[order := atoms.argsort()], masses[0, order]
        refit = self.refit(
            x, weights=rng.multinomial(self.row_count, masses / masses.sum()), rng=rng
        )
        grid = np.union1d(x, np.nextafter(x, -np.inf))
        true_cdf = np.append(0, np.minimum(masses.cumsum(), 1))[x.searchsorted(grid, "right")]
        return {"band": band_contains(refit, grid, true_cdf, level)}
