"""Coverage simulation for `denoise`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from credibly._core import Indices
from credibly.inference.wavelet.spectrum import NoiseSpectrum
from credibly.posterior import CoverageIndicators, CurvePosterior, check_function_coverage


@dataclass(frozen=True, eq=False)
class SignalSimulator:
    """Add noise to a posterior draw at `observed_indices`, refit, and record coverage."""

    row_count: int
    observed_indices: Indices
    spectrum: NoiseSpectrum
    refit: Callable[..., CurvePosterior]
    description = "samples with noise of the same sd and correlation, and the same missing values"

    def __call__(
        self, post: CurvePosterior, level: float, rng: np.random.Generator
    ) -> CoverageIndicators:
        truth = post.sample(draws=1, rng=rng)[0]
        y = np.full(self.row_count, np.nan)
        noise = post.noise() * self.spectrum.sample(self.row_count, rng)
        y[self.observed_indices] = (truth + noise)[self.observed_indices]
        return check_function_coverage(self.refit(y, rng=rng), None, truth, level)
