"""The density of a real variable: transform it to [0, 1], fit there, and transform back."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from credibly._core import InputError, Seed, derive_seed
from credibly.models.density.bernstein import fit_bernstein
from credibly.models.density.binned import fit_binned_log_density, select_transform
from credibly.models.density.data import DensityData
from credibly.models.density.log_density import DensityFit
from credibly.models.density.mixture import fit_mixture
from credibly.models.density.piecewise_constant import fit_conjugate_density
from credibly.models.density.report import build_report
from credibly.models.density.rounding import adjust_for_ties
from credibly.models.density.simulation import DensitySimulator
from credibly.models.density.transform_selection import get_default_transform
from credibly.posterior import AxisLabels, DensityPosterior, FitInfo
from credibly.posterior.distributions.line import DensityCDF, EmpiricalHistogram, LineDensity
from credibly.priors import Bernstein, DensityPrior, FunctionPrior
from credibly.priors.default import AdaptiveSpectralPrior
from credibly.priors.densities import ConjugateDensityPrior, KernelMixture
from credibly.spaces.interval import REAL_LINE
from credibly.spaces.transforms.unit_interval import UnitIntervalTransform

FIT_FUNCTIONS: dict[type, Callable[..., DensityFit[Any]]] = {
    FunctionPrior: fit_binned_log_density,
    ConjugateDensityPrior: fit_conjugate_density,
    KernelMixture: fit_mixture,
    Bernstein: fit_bernstein,
}


def fit_line_density(
    data: DensityData,
    prior: DensityPrior | FunctionPrior | None,
    rng: Seed,
    *,
    transform: UnitIntervalTransform | None = None,
    name: str | None = None,
) -> DensityPosterior:
    """Fit the density of the column `name`. By default the transform is chosen from the data."""
    if len(data.values) < 2:
        raise InputError(
            f"Every value of x is {data.values[0]:g}, and a point has no density. Pass at least "
            "two distinct values."
        )
    is_exact = isinstance(prior, ConjugateDensityPrior)
    data = data if is_exact else adjust_for_ties(data)
    transform = transform or (get_default_transform(data) if prior else select_transform(data))
    resolved_prior, rng = prior or AdaptiveSpectralPrior(), np.random.default_rng(rng)
    function = next(f for kind, f in FIT_FUNCTIONS.items() if isinstance(resolved_prior, kind))
    fit = function(data, transform, resolved_prior, rng)
    axis = data.get_axis_range(*transform.inverse(np.array([1e-3, 1 - 1e-3])))
    cdf = DensityCDF(fit.distribution, transform, data.build_empirical_cdf(transform), axis)
    histogram = EmpiricalHistogram(*data.build_histogram(transform, axis))
    diagnostics = None if is_exact else fit.distribution.trace.diagnostics
    # A piecewise constant truth has its jumps at these bins, so a refit keeps them.
    refit = partial(fit_line_density, prior=prior, transform=transform if is_exact else None)
    info = FitInfo(
        build_report(data, transform, fit, diagnostics),
        AxisLabels(name, "density"),
        seed=derive_seed(rng),
        diagnostics=diagnostics,
        simulator=DensitySimulator(max(round(data.total_count / data.design_effect), 2), refit),
    )
    return DensityPosterior(info, LineDensity(cdf, data.total_count, histogram), REAL_LINE)
