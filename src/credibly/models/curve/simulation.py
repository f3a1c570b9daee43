"""Coverage simulators for `curve` and `white_noise`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from scipy.signal import lfilter

from credibly._core import Floats
from credibly.models.curve.data import CurveData
from credibly.posterior import (
    CoverageIndicators,
    CurvePosterior,
    ObservedCoefficients,
    SequencePosterior,
    check_function_coverage,
)
from credibly.spaces.bases.basis import iterate_batches


@dataclass(frozen=True, eq=False)
class CurveSimulator:
    """Draws f from the posterior, simulates y at the same x, refits and records coverage."""

    observations: CurveData
    refit: Callable[..., CurvePosterior]
    noise_shape: Floats | None = None  # Equally probable standardized values, if not normal.

    @property
    def description(self) -> str:
        noise = (
            "normal noise" if self.noise_shape is None else "noise resampled from the residuals,"
        )
        return f"responses at the same x, with {noise} of the same sd and correlation"

    @property
    def row_count(self) -> int:
        return len(self.observations.y)

    def __call__(
        self, post: CurvePosterior, level: float, rng: np.random.Generator
    ) -> CoverageIndicators:
        x = post.space.from_coordinates(self.observations.coordinates)
        # Sample each distinct location once: the truncation remainder is redrawn for a duplicate.
        locations, inverse = np.unique(np.concatenate([post.grid, x]), return_inverse=True, axis=0)
        truth, signal = np.split(
            post.sample(locations, draws=1, rng=rng)[0, inverse], [len(post.grid)]
        )
        if (sds := self.observations.noise_sds) is None:
            y = signal + self._sample_noise(post.noise(x), post.correlation, rng)
        else:
            y = signal + sds * rng.standard_normal(self.row_count)
        refitted = self.refit(x, y, noise=sds if sds is None or len(sds) > 1 else sds[0], rng=rng)
        return check_function_coverage(refitted, post.grid, truth, level)

    def _sample_noise(self, sds: Floats, correlation: float, rng: np.random.Generator) -> Floats:
        """Return noise with marginal `sds`: AR(1) group means plus within-group deviations."""
        data = self.observations
        shape = self.noise_shape
        deviations = (
            rng.standard_normal(self.row_count)
            if shape is None
            else rng.choice(shape, self.row_count)
        )
        # The means of the groups, scaled to unit variance, have the shape that they should.
        starts = np.cumsum(data.group_sizes) - data.group_sizes
        innovations = np.add.reduceat(deviations, starts) / np.sqrt(data.group_sizes)
        deviations -= data.average_replicates(deviations)
        within_sds = (
            np.minimum(math.sqrt(data.within_group_variance), sds) if data.has_group_noise else sds
        )
        innovations[1:] *= math.sqrt(1 - correlation**2)
        means = data.broadcast_to_rows(np.asarray(lfilter([1], [1, -correlation], innovations)))
        mean_sds = np.sqrt(
            sds**2 - within_sds**2 * data.broadcast_to_rows(1 - 1 / data.group_sizes)
        )
        return np.asarray(mean_sds * means + within_sds * deviations)


@dataclass(frozen=True, eq=False)
class SequenceSimulator:
    """Draws coefficients from the posterior, adds white noise, refits and records coverage."""

    coefficients: ObservedCoefficients
    precision: float
    refit: Callable[..., SequencePosterior]
    description = "the same coefficients with white noise; all later true coefficients are zero"

    @property
    def row_count(self) -> int:
        return len(self.coefficients.get_observed())

    def __call__(
        self, post: SequencePosterior, level: float, rng: np.random.Generator
    ) -> CoverageIndicators:
        truth = post.sample_coefficients(draws=1, rng=rng)[0]
        noise = rng.standard_normal(self.row_count) / math.sqrt(self.precision)
        # The last term is NaN for the coefficients that were missing, and zero for the others.
        refitted = self.refit(
            truth + noise + 0 * self.coefficients.get_observed(), self.precision, rng=rng
        )
        true_values = [
            self.coefficients.compute_envelope(truth, 0 * truth, post.grid[batch])[0]
            for batch in iterate_batches(len(post.grid), self.row_count)
        ]
        return check_function_coverage(refitted, post.grid, np.concatenate(true_values), level) | {
            "ellipsoid": np.array([refitted.ellipsoid(level=level).contains(truth)])
        }
