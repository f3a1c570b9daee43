"""Bernstein polynomial densities, whose gamma weights the latent Gaussian engine samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from credibly._core import Floats
from credibly._numerics.piecewise import PiecewiseFunctions
from credibly.design.terms import LinearTerm
from credibly.inference.bands import BandSource, LinearizedGaussian
from credibly.inference.latent_gaussian.fit import sample_models
from credibly.inference.latent_gaussian.laplace import LaplaceApproximation, fit_laplace
from credibly.inference.mcmc.hmc import SamplerSettings
from credibly.inference.mcmc.runner import ConvergenceCriteria
from credibly.likelihoods.binned_density import BinnedLikelihood
from credibly.models.density.binned import has_lack_of_fit
from credibly.models.density.data import DensityData
from credibly.models.density.log_density import DensityFit
from credibly.posterior import ReportEntry
from credibly.posterior.distributions.density import MCMCDensity
from credibly.priors import Bernstein
from credibly.priors.quantile_transform import QuantileTransform, tabulate_gamma_quantiles
from credibly.spaces.transforms.unit_interval import UnitIntervalTransform

CELL_COUNT = 256
NODES = np.linspace(0, 1, 1025)
MIN_DENSITY = 1e-200
SETTINGS = SamplerSettings(criteria=ConvergenceCriteria(max_rhat=1.02))


@dataclass(frozen=True, eq=False)
class BernsteinLikelihood:
    """The binned likelihood, with the unnormalised density itself as the predictor."""

    binned: BinnedLikelihood
    concentration: float
    gamma_table: Floats

    def evaluate(self, predictors: Floats) -> tuple[Floats, Floats]:
        values, gradients = self.binned.evaluate(np.log(predictors + MIN_DENSITY))
        return values, gradients / (predictors + MIN_DENSITY)

    def factor_information(self, predictor: Floats, design: Floats) -> Floats:
        densities = predictor + MIN_DENSITY
        return self.binned.factor_information(np.log(densities), design / densities[:, None])

    def get_monitored_statistics(self, predictors: Floats) -> Floats:
        return self.binned.get_monitored_statistics(np.log(predictors + MIN_DENSITY))

    def fit_degree(self, degree: int) -> LaplaceApproximation:
        transform = QuantileTransform([self.gamma_table], np.zeros(degree + 1, np.intp))
        design = Bernstein.evaluate_kernels(degree, self.binned.midpoints)
        masses = self.binned.compute_masses(self.binned.get_initial_predictor())
        start = transform.inverse(masses @ design * self.concentration)
        return fit_laplace(self, LinearTerm(design, np.ones(degree + 1), transform), start)


@dataclass(frozen=True, eq=False)
class BernsteinDensity(MCMCDensity):
    likelihood: BernsteinLikelihood
    degree: int

    def tabulate(self, draws: Floats) -> PiecewiseFunctions:
        densities = draws[:, 1:] @ Bernstein.evaluate_kernels(self.degree, NODES).T
        return PiecewiseFunctions.from_log_densities(NODES, np.log(densities + MIN_DENSITY))

    def get_undersmoothed_sources(self, rng: np.random.Generator) -> Sequence[BandSource]:
        """Approximate the posterior at four times the degree, which halves the kernels' width."""
        fit = self.likelihood.fit_degree(4 * self.degree)
        return [LinearizedGaussian(partial(_compute_loadings, fit))]


def fit_bernstein(
    data: DensityData, transform: UnitIntervalTransform, prior: Bernstein, rng: np.random.Generator
) -> DensityFit[BernsteinDensity]:
    """Sample at the degree of highest approximate evidence."""
    likelihood = BernsteinLikelihood(
        data.build_likelihood(transform, CELL_COUNT),
        prior.concentration,
        tabulate_gamma_quantiles(prior.concentration),
    )
    fits = map(likelihood.fit_degree, prior.get_degree_grid(data.total_count))
    best = max(fits, key=lambda fit: fit.log_evidence)
    degree = len(best.mode) - 1
    return DensityFit(
        BernsteinDensity(sample_models(likelihood, [best], rng, SETTINGS), likelihood, degree),
        ReportEntry(
            "prior",
            f"Prior: Bernstein, of degree {degree}.",
            Bernstein(degree, prior.concentration),
        ),
        has_lack_of_fit(likelihood.binned, np.log(best.predictor + MIN_DENSITY)),
    )


def _compute_loadings(fit: LaplaceApproximation, coordinates: Floats) -> tuple[Floats, Floats]:
    """Return the square root of the density at the mode, and its derivatives in the whitened z."""
    kernels = Bernstein.evaluate_kernels(len(fit.mode) - 1, coordinates)
    gammas, slopes = fit.prior.to_coefficients(fit.mode)
    density = kernels @ gammas / gammas.sum()
    gradients = (kernels - density[:, None]) * slopes / gammas.sum()
    return np.sqrt(density), gradients / (2 * np.sqrt(density)[:, None]) @ fit.factor
