"""Nonparametric regression: the public function `curve`."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import (
    Floats,
    InputError,
    MissingValueWarning,
    Seed,
    check_type,
    derive_seed,
    get_name,
    limit_blas_threads,
    to_vector,
)
from credibly._numerics.units import compute_sd, select_unit
from credibly.inference.conjugate.mixture import ProcessMixture, prune_components
from credibly.inference.residuals import find_outliers, find_tail_rows, is_normal
from credibly.inference.wavelet.interpolation import InterpolatedSignal, fit_signal
from credibly.likelihoods.families import get_family
from credibly.models.curve.adaptive import fit_adaptive_prior
from credibly.models.curve.data import CurveData, CurveOptions
from credibly.models.curve.model_selection import select_specification
from credibly.models.curve.process import CurveProcess
from credibly.models.curve.refinement import CurveResult, refine_model
from credibly.models.curve.report import build_report, estimate_noise
from credibly.models.curve.season import find_period
from credibly.models.curve.simulation import CurveSimulator
from credibly.posterior import AxisLabels, CurvePosterior, FitInfo, Observations
from credibly.posterior.distributions.process import (
    ProcessDistribution,
    ProcessNoise,
    RescaledProcess,
)
from credibly.posterior.signal import build_signal_posterior, build_signal_report
from credibly.priors import FunctionPrior, GaussianPrior, ProductPrior, Series
from credibly.priors.default import AdaptiveSpectralPrior
from credibly.priors.gaussian import is_gaussian_process
from credibly.spaces import Domain
lazy from credibly.models.curve.additive import fit_additive_curve

MIN_ROW_COUNT, MIN_DISTINCT_COUNT = 5, 3  # To estimate the noise sd or the prior's scale.
MIN_FORECAST_FRACTION = 0.01  # Of the interval, that is outside the data.
MIN_ZERO_RUN_COUNT = 10  # Changes between zero and positive values, along x.


@limit_blas_threads()
def curve(
    x: Any,
    y: ArrayLike,
    *,
    family: str | None = None,
    trials: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    groups: Any = None,
    prior: FunctionPrior | None = None,
    noise: ArrayLike | None = None,
    space: Domain | None = None,
    rng: Seed = None,
) -> CurvePosterior:
    """Return the posterior of the mean response, f(x) = E[y | x].

    Parameters
    ----------
    x
        `row_count` numbers, dates or points of `space`, or rows of two or three numbers, in any
        order, with or without ties.
    y
        The responses, shape `(row_count,)`. A row with a missing value is excluded.
    family
        One of the families of `fit_gam`. `None` is binomial for a two-valued y, and otherwise
        allows noise of any distribution. `"student"` resists outliers.
    trials, exposure
        What each y is a total over. f is then per trial, or per unit of exposure.
    groups
        A label for each row, such as its subject, if the rows are repeated measures.
    prior
        The prior on f, or on its link. The default is `Series()`, with its smoothness and scale
        integrated out. On an interval it adds any jumps, cusps, onsets and peaks that the data
        show, and transforms x if that fits much better. A specified prior does neither.
    noise
        The standard deviation of the noise: a scalar, or shape `(row_count,)`. The noise is then
        assumed to be independent and normal. If `None`, it is estimated, and may vary with x, be
        autocorrelated along x, and be skewed.
    space
        An interval, box, circle, torus, sphere, graph or mesh. The default is the range of `x`.
    rng
        The seed of the draws. With `None` it is fixed, so repeated fits agree.

    Returns
    -------
    CurvePosterior
        The posterior of f, with its `features`, `noise`, `correlation` and `outliers`.

    Examples
    --------
    >>> x = np.linspace(0, 6, 200)
    >>> post = curve(x, np.sin(x) + np.random.default_rng(0).normal(0, 0.3, 200))
    >>> low, high = post.band()
    >>> bool(np.all((low < np.sin(post.grid)) & (np.sin(post.grid) < high)))
    True
    """
    check_type(prior, "prior", FunctionPrior | None, "cr.priors.Series()")
    check_type(space, "space", Domain | None, "cr.spaces.Sphere()")
    family = family and get_family(family).name
    options = CurveOptions(family, trials, exposure, groups, prior, noise, space)
    if _needs_additive_model(x, y, options):
        return fit_additive_curve(x, y, options, rng)
    data = CurveData.from_inputs(x, y, noise, space)
    is_default = prior is None and noise is None
    if is_default and (period := _find_forecast_period(data)):
        return _refit(x, y, options._replace(period=period), rng)
    if is_default and _has_outlier_at_end(data):
        return _refit(x, y, options, rng)
    post = _fit_conjugate_curve(x, y, data, options, rng)
    if is_default and not family and (log_family := _select_positive_family(data, post)):
        return _refit(x, y, options._replace(family=log_family), rng)
    return post


def _needs_additive_model(x: Any, y: ArrayLike, options: CurveOptions) -> bool:
    family, *columns, prior, noise, space, _ = options
    if family not in (None, "gaussian") or any(column is not None for column in columns):
        return True
    if space is None and np.ndim(x) == 2 and np.shape(x)[1] > 1:
        return True
    if space and space.has_separate_axes and prior is None:
        return True
    if family or noise is not None or (prior and (prior.scale or not prior.is_gaussian)):
        return False
    values = to_vector(y, "y")
    values = values[~np.isnan(values)]
    is_low, is_high = values == values.min(initial=np.inf), values == values.max(initial=-np.inf)
    return len(values) >= MIN_ROW_COUNT and bool((is_low != is_high).all())


def _find_forecast_period(data: CurveData) -> float | None:
    """Return the period of a season, in the units of x, if the interval extends past the data."""
    if not data.domain.is_ordered or np.ptp(data.coordinates[[0, -1]]) > 1 - MIN_FORECAST_FRACTION:
        return None
    period = find_period(data.coordinates, data.y / select_unit(data.y))
    return period and period * data.domain.volume


def _has_outlier_at_end(data: CurveData) -> bool:
    """Return whether y jumps grossly within three rows of an end of the interval.

    A rough series could follow such a row at little cost. The additive model's prior does not.
    """
    if not data.domain.is_ordered:
        return False
    rows = find_outliers(
        np.diff(data.rescale(1 / select_unit(data.y)).aggregate_groups(0.0, np.ones(1)).y)
    )
    return bool((np.minimum(rows, data.group_count - 2 - rows) < 3).any())


def _select_positive_family(data: CurveData, post: CurvePosterior) -> str | None:
    """Return a family with the log link, if y has zeros and the mean of `post` goes below them."""
    if data.y.min() or post.mean().min() >= -1e-3 * compute_sd(data.y):
        return None
    if not (data.y % 1).any():
        return "negative_binomial"
    # Exact zeros along a whole range are a deterministic curve, and not excess zeros.
    return "tweedie" if np.count_nonzero(np.diff(data.y == 0)) >= MIN_ZERO_RUN_COUNT else None


def _refit(x: Any, y: ArrayLike, options: CurveOptions, rng: Seed) -> CurvePosterior:
    """Fit the additive model to input whose missing values were already reported."""
    with warnings.catch_warnings(action="ignore", category=MissingValueWarning):
        return fit_additive_curve(x, y, options, rng)


def _fit_conjugate_curve(
    x: Any, y: ArrayLike, data: CurveData, options: CurveOptions, rng: Seed
) -> CurvePosterior:
    labels = AxisLabels(get_name(x), get_name(y))
    prior, noise, space = options.prior, options.noise, options.space
    is_ordered = space is None or space.is_ordered
    resolved_prior = prior or (Series() if is_ordered else AdaptiveSpectralPrior())
    prior_domain = space and resolved_prior.get_prior_domain(space)
    build_info = partial(FitInfo, labels=labels, seed=derive_seed(rng))
    refit = partial(curve, family=options.family, prior=prior, space=space)
    if not is_gaussian_process(resolved_prior):
        signal, means = _fit_product_prior(data, cast(ProductPrior, resolved_prior))
        report = build_signal_report(
            signal, data.domain, means, data.missing_count, is_noise_known=noise is not None
        )
        info = build_info(report, simulator=CurveSimulator(data, refit))
        return build_signal_posterior(info, signal, data.domain, means)
    # A transform of ordered x changes what smoothness means, so only the default prior allows one.
    allow_transform = prior is None if is_ordered else resolved_prior.is_estimated
    data = replace(data, domain=prior_domain or data.domain)
    # A fixed scale is in the unit of y. Any other fit is equivariant, so it can use its own unit.
    unit = 1.0 if resolved_prior.scale else select_unit(data.y)
    data = _select_specification(data.rescale(1 / unit), resolved_prior, allow_transform)
    if prior is None and is_ordered:
        result = fit_adaptive_prior(x, y, data, unit, options, rng)
        if isinstance(result, CurvePosterior):
            return result
    else:
        allow_mobius = allow_transform and data.domain.is_refinable
        result = refine_model(data, resolved_prior, allow_mobius=allow_mobius)
    domain = space if space and not is_ordered else data.domain
    noise_estimate = estimate_noise(data, result, unit)
    data = data.rescale(unit)
    report = build_report(data, result, noise_estimate, domain)
    process = RescaledProcess(_build_process(result, len(data.y)), unit)
    distribution = ProcessDistribution(process, domain, result.model.data.domain)
    is_outlier = np.isin(data.input_indices, noise_estimate.outliers)
    return CurvePosterior(
        build_info(report, simulator=CurveSimulator(data, refit, noise_estimate.shape)),
        distribution,
        domain,
        ProcessNoise(distribution, noise_estimate),
        observations=Observations(data.coordinates, data.y, is_outlier),
    )


def _select_specification(
    data: CurveData, prior: GaussianPrior, allow_transform: bool
) -> CurveData:
    if (prior.scale is None or data.noise_sds is None) and (
        len(data.y) < MIN_ROW_COUNT or data.group_count < MIN_DISTINCT_COUNT
    ):
        raise InputError(
            f"Estimating noise or the prior's scale requires {MIN_ROW_COUNT} points at "
            f"{MIN_DISTINCT_COUNT} distinct x, but there are {len(data.y)} at {data.group_count}. "
            "Add data, or specify both noise and the prior's scale."
        )
    return select_specification(data, prior, allow_transform=allow_transform)


def _build_process(result: CurveResult, row_count: int) -> CurveProcess:
    model = result.model
    # If f is smoother than the prior, an estimated scale shrinks as the row count grows. A fixed
    # smoothness guarantees coverage only if the band's scale has a lower bound.
    has_scale_bound = len(model.build_grid().priors) == 1 and model.prior.scale is None
    return CurveProcess(
        model.build_mixture(result.fits),
        sample_size=row_count,
        min_band_scale=float(model.data.y.std()) if has_scale_bound else 0.0,
        condition_on_derivative=partial(_condition_on_derivative, result),
        tail_rows=_find_tail_rows(result),
    )


def _find_tail_rows(result: CurveResult) -> tuple[Floats, Floats] | None:
    """Return the coordinates and scores of the extreme rows, if the noise is not normal."""
    if result.residuals is None or is_normal(result.residuals):
        return None
    rows, data = find_tail_rows(result.residuals), result.model.data
    sds = result.model.variance_function.evaluate_sds(data.sort_keys[rows])
    # Correlated noise lowers the weight of a row in a smooth function by about this factor.
    correlation = max(result.fits, key=lambda fit: fit.log_weight).correlation
    scores = result.residuals[rows] / sds * (1 - correlation) / (1 + correlation)
    return (data.coordinates[rows], scores) if len(rows) else None


def _fit_product_prior(data: CurveData, prior: ProductPrior) -> tuple[InterpolatedSignal, Floats]:
    """Fit the group means as an evenly spaced signal, with the smallest group's sd; return both."""
    if data.noise_sds is not None and np.ptp(data.noise_sds):
        raise InputError(
            "A wavelet prior requires constant noise, but noise ranges from "
            f"{data.noise_sds.min():g} to {data.noise_sds.max():g}. Pass a scalar, or use "
            "prior=cr.priors.Series()."
        )
    groups = data.aggregate_groups(0.0, np.ones(1))
    sd = None if data.noise_sds is None else float(data.noise_sds[0] / groups.sqrt_weights.min())
    grid_size = min(max(256, 2 * len(groups.y)), 2**16)
    return fit_signal(groups.y, groups.coordinates, grid_size, sd, prior), groups.y


def _condition_on_derivative(result: CurveResult, order: int) -> ProcessMixture | None:
    """Return the posterior given that f has a derivative of `order`; None if it cannot."""
    if all(fit.prior.regularity > order for fit, _ in prune_components(result.fits)):
        return result.model.build_mixture(result.fits)
    grid = result.model.build_grid(order)
    if not grid.priors:
        return None
    result.model.find_mode(grid)
    return result.model.build_mixture(grid.expand_around_mode())
