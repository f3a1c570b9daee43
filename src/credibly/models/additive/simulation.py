"""The coverage simulator of additive models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.signal import lfilter

from credibly._core import Floats, Indices
from credibly.models.additive.data import AdditiveData
from credibly.posterior import (
    CoverageIndicators,
    GAMPosterior,
    band_contains,
    check_function_coverage,
    interval_contains,
)
from credibly.posterior.distributions.additive import AdditiveDistribution, AdditiveDraws
from credibly.spaces.bases.basis import iterate_batches


@dataclass(frozen=True, eq=False)
class AdditiveSimulator:
    """Draws the terms from the posterior, new groups and new noise, and refits."""

    data: AdditiveData
    model: AdditiveDistribution
    weights: Floats  # With any variance function.
    serial_codes: Indices | None
    serial_correlation: float
    refit: Callable[[AdditiveData, np.random.Generator], Any]

    @property
    def row_count(self) -> int:
        return len(self.weights)

    @property
    def description(self) -> str:
        noise = f"{self.model.family.name} noise"
        if self.model.noise.shape is not None:
            noise = "noise resampled from the residuals"
        return f"responses in the same rows, with {noise}"

    def __call__(self, post: Any, level: float, rng: np.random.Generator) -> CoverageIndicators:
        index = int(rng.integers(len(self.model.draws.coefficients)))
        truth = self.model.draws.take(slice(index, index + 1))
        y = self.model.scale.restore(self._sample_response(truth, rng))
        refitted = self.refit(self.data.replace_response(y), rng)
        if not isinstance(post, GAMPosterior):
            return check_function_coverage(refitted, post.grid, _evaluate(post, truth), level)
        functions = [
            [fit.get_term(s.label, s.level and s.level.value) for fit in (post, refitted)]
            for s in self.model.predictor.smooths
        ]
        bands = [
            band_contains(new, old.grid, _evaluate(old, truth), level) for old, new in functions
        ]
        coefficients = post.distribution.values[index]
        return {
            "bands": np.array(bands, np.bool_).ravel(),
            "coefficient intervals": interval_contains(
                refitted.interval(level=level), coefficients
            ),
        }

    def _sample_response(self, truth: AdditiveDraws, rng: np.random.Generator) -> Floats:
        predictor, coefficients = self.model.predictor, truth.coefficients.copy()
        for columns, factor in zip(predictor.effect_columns, truth.group_factors, strict=True):
            normals = rng.standard_normal(columns.stop - columns.start).reshape(-1, factor.shape[1])
            coefficients[0, columns] = (normals @ factor[0].T).ravel()
        batches = iterate_batches(self.row_count, predictor.dense_size)
        frames = (self.data.frame.iloc[rows] for rows in batches)
        values = np.concatenate(
            [predictor.evaluate(f, coefficients, truth.atoms)[0] for f in frames]
        )
        if self.serial_codes is not None:
            innovations = rng.normal(0, truth.serial_sds[0], self.serial_codes.max() + 1)
            innovations[1:] *= np.sqrt(1 - self.serial_correlation**2)
            values += lfilter([1], [1, -self.serial_correlation], innovations)[self.serial_codes]
        response = self.data.response._replace(weights=self.weights)
        return self.model.sample_noise(response, self.model.family.link.inverse(values), rng)


def _evaluate(function: Any, truth: AdditiveDraws) -> Floats:
    evaluator = function.distribution.evaluator
    return np.asarray(evaluator.invert_link(evaluator.evaluate(function.grid, truth))[0])
