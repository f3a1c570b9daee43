"""Mixtures of normal or Beta densities, sampled by reversible jump."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.interpolate import CubicSpline

from credibly._core import Floats, format_prior
from credibly._numerics.piecewise import PiecewiseFunctions
from credibly.inference.mcmc.runner import ConvergenceCriteria, run_until_converged
from credibly.likelihoods.binned_density import BinnedLikelihood
from credibly.models.density.binned import has_lack_of_fit
from credibly.models.density.data import DensityData
from credibly.models.density.log_density import DensityFit
from credibly.posterior import ReportEntry
from credibly.posterior.distributions.density import MCMCDensity
from credibly.priors.densities import KernelMixture
from credibly.spaces.transforms.unit_interval import UnitIntervalTransform
lazy from credibly.inference.mcmc.reversible_jump.sampler import warm_up_mixture

MAX_CELL_COUNT = 1200


@dataclass(frozen=True, eq=False)
class MixtureDensity(MCMCDensity):
    likelihood: BinnedLikelihood

    def tabulate(self, draws: Floats) -> PiecewiseFunctions:
        """Interpolate the log densities of the cells by a cubic spline."""
        midpoints, log_densities = (
            self.likelihood.midpoints,
            _to_log_densities(draws, self.likelihood),
        )
        nodes = np.linspace(0, 1, max(3 * len(midpoints), 512) + 1)
        spline = CubicSpline(midpoints, np.eye(len(midpoints)), bc_type="natural")(nodes)
        # Without a floor, a drop to zero would make the spline oscillate.
        floored = np.maximum(log_densities, log_densities.max(axis=1, keepdims=True) - 30)
        return PiecewiseFunctions.from_log_densities(nodes, floored @ spline.T)


def fit_mixture(
    data: DensityData,
    transform: UnitIntervalTransform,
    prior: KernelMixture,
    rng: np.random.Generator,
) -> DensityFit[MixtureDensity]:
    # Narrow peaks need narrow cells, and a lower bound on the highest density gives their width.
    coarse = data.build_likelihood(transform, 128)
    counts = np.maximum(coarse.counts - 3 * np.sqrt(coarse.counts), 0)
    max_density = float(np.max(counts / coarse.sum_by_group(coarse.widths)) / coarse.n)
    cell_count = 64 + round(10 * min(data.total_count, 1e8) ** 0.25 * max(max_density / 4, 1))
    likelihood = data.build_likelihood(transform, min(cell_count, MAX_CELL_COUNT))
    trace = run_until_converged(
        *warm_up_mixture(prior, likelihood, rng),
        lambda draws: likelihood.get_monitored_statistics(_to_log_densities(draws, likelihood)),
        rng,
        ConvergenceCriteria(max_rhat=1.02),
    )
    mean = trace.flat_draws.mean(axis=0)
    suffix = "" if prior.components else f"; {mean[0]:.1f} components on average"
    return DensityFit(
        MixtureDensity(trace, likelihood),
        ReportEntry("prior", f"Prior: {format_prior(prior)}{suffix}.", prior),
        has_lack_of_fit(likelihood, _to_log_densities(mean, likelihood)),
    )


def _to_log_densities(draws: Floats, likelihood: BinnedLikelihood) -> Floats:
    return np.asarray(np.log(draws[..., 1:] / likelihood.widths))
