"""The public functions `density` and `distribution`."""

import math
from functools import partial
from typing import Any, overload

from numpy.typing import ArrayLike

from credibly._core import (
    InputError,
    Seed,
    check_type,
    derive_seed,
    format_prior,
    get_name,
    limit_blas_threads,
)
from credibly.models.density.data import UNBOUNDED, DensityData, validate_bounds
from credibly.models.density.dirichlet_process import DirichletProcessDistribution
from credibly.models.density.line import fit_line_density
from credibly.models.density.report import format_title
from credibly.models.density.simulation import CDFSimulator
from credibly.models.density.spatial import fit_spatial_density
from credibly.posterior import (
    AxisLabels,
    DensityPosterior,
    DistributionPosterior,
    FitInfo,
    FitReport,
    ReportEntry,
    SpatialDensityPosterior,
    describe_missing_rows,
)
from credibly.priors import DensityPrior, DirichletProcess, FunctionPrior
from credibly.priors.default import AdaptiveSpectralPrior
from credibly.spaces import Domain, Interval, Space
from credibly.spaces.interval import REAL_LINE

Prior = DensityPrior | FunctionPrior


@overload
def density(
    x: ArrayLike,
    *,
    prior: Prior | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    weights: ArrayLike | None = None,
    space: Interval | None = None,
    rng: Seed = None,
) -> DensityPosterior: ...
@overload
def density(
    x: Any,
    *,
    prior: FunctionPrior | None = None,
    weights: ArrayLike | None = None,
    space: Space,
    rng: Seed = None,
) -> SpatialDensityPosterior: ...
@limit_blas_threads()
def density(
    x: ArrayLike,
    *,
    prior: Any = None,
    bounds: tuple[float | None, float | None] | None = None,
    weights: ArrayLike | None = None,
    space: Any = None,
    rng: Seed = None,
) -> DensityPosterior | SpatialDensityPosterior:
    """Return the posterior of the density from which `x` was drawn.

    Parameters
    ----------
    x
        `row_count` independent observations. Missing ones are excluded, and repeated values are
        treated as rounded.
    prior
        A prior on densities, or any prior on functions, for the log density. The default is a
        cosine series on the log density, with its smoothness and scale integrated out.
    bounds
        The least and greatest possible values. `None` leaves an end open, as in `(0, None)`.
    weights
        How many times each value of `x` was observed, shape `(row_count,)`.
    space
        A circle, torus, sphere, graph or mesh; or an `Interval`, which specifies both bounds.
    rng
        The seed of the sampler.

    Returns
    -------
    DensityPosterior, or SpatialDensityPosterior on a space other than an interval

    Examples
    --------
    >>> import numpy as np
    >>> post = density(np.random.default_rng(0).exponential(size=500), bounds=(0, None), rng=0)
    >>> low, high = post.band([0, 1])
    >>> bool(np.all((low < np.exp([0, -1])) & (np.exp([0, -1]) < high)))
    True
    >>> round(post.functional("mean").mean())
    1
    """
    if isinstance(prior, DirichletProcess):
        raise InputError(
            "A Dirichlet process is discrete, and has no density. Pass it to cr.distribution, or "
            "use cr.priors.GaussianMixture() here."
        )
    check_type(prior, "prior", Prior | None, "cr.priors.Histogram()")
    check_type(space, "space", Domain | None, "cr.spaces.Sphere()")
    if space and bounds is not None:
        raise InputError("space and bounds both specify where x lies. Omit one of them.")
    if space and not space.is_ordered:
        return fit_spatial_density(x, weights, prior or AdaptiveSpectralPrior(), space, rng)
    bounds = validate_bounds((space.low, space.high) if space else bounds)
    return fit_line_density(
        DensityData.from_inputs(x, weights, bounds), prior, rng, name=get_name(x)
    )


@limit_blas_threads()
def distribution(
    x: ArrayLike,
    *,
    prior: DirichletProcess | None = None,
    weights: ArrayLike | None = None,
    rng: Seed = None,
) -> DistributionPosterior:
    """Return the posterior of the distribution function of `x`, which need not have a density.

    Parameters
    ----------
    x
        `row_count` independent observations. Missing ones are excluded.
    prior
        The default has the weight of one observation, uniform over the range of the data.
    weights
        How many times each value of `x` was observed, shape `(row_count,)`.
    rng
        The seed of the draws that `band` and the functionals use. The fit is deterministic.

    Returns
    -------
    DistributionPosterior

    Examples
    --------
    >>> post = distribution([3, 1, 4, 1, 5, 9, 2, 6], prior=DirichletProcess(0))
    >>> post.mean([1, 4.5])
    array([0.25 , 0.625])
    """
    if isinstance(prior, Prior):
        raise TypeError(
            f"{format_prior(prior)} is a prior for densities. Use cr.density(x, prior=…).cdf."
        )
    prior = DirichletProcess() if prior is None else prior
    check_type(prior, "prior", DirichletProcess, "cr.priors.DirichletProcess()")
    data = DensityData.from_inputs(x, weights, UNBOUNDED)
    if len(data.values) < 2 and prior.base is None and prior.concentration:
        raise InputError(
            f"Every value of x is {data.values[0]:g}, which shows no spread. Add data, or specify "
            "the prior's base."
        )
    base = "the specified base" if prior.base else "a base uniform over the data's range"
    text = f"Prior: a Dirichlet process of concentration {prior.concentration:g}, on {base}."
    details = [*describe_missing_rows(data.missing_count), ReportEntry("prior", text, prior)]
    info = FitInfo(
        FitReport(format_title("Distribution function", data), details),
        AxisLabels(get_name(x), "probability"),
        seed=derive_seed(rng),
        simulator=CDFSimulator(math.ceil(data.total_count), partial(distribution, prior=prior)),
    )
    return DistributionPosterior(info, DirichletProcessDistribution(data, prior), REAL_LINE)
