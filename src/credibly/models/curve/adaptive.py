"""The default prior on an interval: a series, and any local features."""

import warnings
from typing import Any

from numpy.typing import ArrayLike

from credibly._core import MissingValueWarning, Seed
from credibly.models.curve.data import CurveData, CurveOptions
from credibly.models.curve.features import find_local_start
from credibly.models.curve.refinement import CurveResult, refine_model
from credibly.models.curve.report import estimate_noise
from credibly.posterior import CurvePosterior
from credibly.priors import Series
lazy from credibly.models.curve.additive import fit_local_curve

# Of the noise sd of a fit with features, over that of one without.
DECISIVE_NOISE_RATIO, MAX_NOISE_RATIO = 0.5, 1.2


def fit_adaptive_prior(
    x: Any, y: ArrayLike, data: CurveData, unit: float, options: CurveOptions, rng: Seed
) -> CurveResult | CurvePosterior:
    """Return the conjugate fit of `data`, or the additive model's posterior if f has features."""

    def fit_features(result: CurveResult) -> CurvePosterior | None:
        if not (start := find_local_start(result, unit)):
            return None
        with warnings.catch_warnings(action="ignore", category=MissingValueWarning):
            return fit_local_curve(x, y, options, start, rng)

    def compare_noise(post: CurvePosterior, result: CurveResult) -> float:
        return float(post.noise().mean() / estimate_noise(data, result, unit).sds.mean())

    # A feature would make the basis grow to its limit, so the first search precedes that.
    result = refine_model(data, Series(), is_provisional=True)
    post = fit_features(result)
    if not result.is_underresolved:
        return post or result
    if post and (not post.correlation or compare_noise(post, result) < DECISIVE_NOISE_RATIO):
        return post
    # A larger basis can show that correlated noise is part of f.
    result = refine_model(data, Series())
    if post and compare_noise(post, result) < MAX_NOISE_RATIO:
        return post
    return fit_features(result) or result
