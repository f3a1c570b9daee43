"""Densities proportional to exp(w) on any domain, under any prior on the function w."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import logsumexp

from credibly._core import Floats
from credibly.inference.bands import (
    SQRT_LINK,
    BandSource,
    LinearizedGaussian,
    TabulatedDraws,
    compute_band,
)
from credibly.inference.latent_gaussian.fit import LatentFit, fit_latent_gaussian
from credibly.inference.latent_gaussian.grid import ConditionalFit, LatentGrid
from credibly.inference.refinement import BasisTrial, select_basis_size
from credibly.models.density.carrier import CarrierDensity
from credibly.posterior import ReportEntry
from credibly.posterior.distributions.sampled import SampledFunction
from credibly.spaces.bases.basis import iterate_batches
from credibly.spaces.domain import Domain, QuadratureRule

MAX_BAND_NODE_COUNT = 20_000
MEAN_DRAW_COUNT = 200  # For the rough posterior mean that sets the amount of undersmoothing.


class LogDensityModel(Protocol):
    """Observations on a domain, with a discretisation of their likelihood at each basis size."""

    @property
    def n(self) -> float: ...

    @property
    def max_dof(self) -> float:
        """The largest number of parameters that the data can inform."""

    @property
    def refined_domain(self) -> Domain:
        """The domain whose Jacobian stabilises the density's variance."""

    @property
    def carrier(self) -> CarrierDensity | None:
        """A density that multiplies exp(w)."""

    def get_basis_size_range(self) -> tuple[int, int]: ...

    def run_trial(self, basis_size: int, warm_start: Any) -> BasisTrial[LatentGrid]: ...

    def get_output_rule(self, grid: LatentGrid) -> QuadratureRule:
        """Return the rule that normalises draws. It is finer than the likelihood's."""

    def is_underresolved(self, trial: BasisTrial[LatentGrid]) -> bool:
        """Return whether the report should warn that the final basis is too small."""


class DensityFit[Distribution](NamedTuple):
    distribution: Distribution
    prior_entry: ReportEntry
    is_underresolved: bool = False


def fit_log_density(model: LogDensityModel, rng: np.random.Generator) -> DensityFit[LogDensity]:
    """Select the basis size, and sample the posterior there."""
    trial = select_basis_size(model.run_trial, *model.get_basis_size_range())
    fit = fit_latent_gaussian(trial.fit, rng)
    rule = model.get_output_rule(trial.fit)
    density = LogDensity(fit, rule, model.refined_domain, model.carrier, model.n, model.max_dof)
    text = f"Prior on its logarithm: {fit.describe_smooth(0)}."
    entry = ReportEntry("prior", text, fit.mode.get_smooth(0).expansion.prior)
    return DensityFit(density, entry, model.is_underresolved(trial))


@dataclass(frozen=True, eq=False)
class LogDensity(SampledFunction):
    """The posterior of a density. A draw's last parameter is the log of its normalising constant.

    Bands are built for the square root of the density over the domain's Jacobian, whose variance
    is nearly constant.
    """

    fit: LatentFit
    rule: QuadratureRule
    refined_domain: Domain
    carrier: CarrierDensity | None
    n: float
    max_dof: float

    def sample_parameters(self, draw_count: int | None, rng: np.random.Generator) -> Floats:
        trace, (nodes, weights) = self.fit.trace, self.rule
        draws = trace.flat_draws if draw_count is None else trace.select_draws(draw_count, rng)
        log_totals = np.full(len(draws), -np.inf)
        for batch in iterate_batches(len(nodes), len(draws)):
            log_values = self.evaluate_unnormalized(draws, nodes[batch])
            log_values -= (maxima := log_values.max(axis=1))[:, None]
            totals = np.exp(log_values, out=log_values) @ weights[batch]
            log_totals = np.logaddexp(log_totals, maxima + np.log(totals))
        return np.column_stack([draws, log_totals])

    def evaluate_unnormalized(self, draws: Floats, coordinates: Floats) -> Floats:
        """Return the log density up to a constant, with shape (draw_count, point_count)."""
        log_values = self.fit.evaluate_smooth(0, draws, coordinates)
        if self.carrier:
            log_values += self.carrier.log_density(coordinates)
        return log_values

    def evaluate(self, parameters: Floats, coordinates: Floats) -> Floats:
        log_values = self.evaluate_unnormalized(parameters, coordinates)
        log_values -= parameters[:, -1:]
        return np.exp(log_values, out=log_values)

    def log_mean(self, coordinates: Floats) -> Floats:
        return np.log(self.mean(coordinates) + 1e-320)

    def sample_points(
        self, count: int, rng: np.random.Generator, parameters: Floats | None = None
    ) -> Floats:
        """Draw coordinates by rejection, from the mean of the stored or the specified draws."""

        def compute_ratios(coordinates: Floats) -> Floats:
            mean = self.summarize(coordinates, lambda values: values.mean(axis=0), parameters)
            return mean / self.refined_domain.compute_jacobian(coordinates)

        bound = 1.5 * compute_ratios(self.rule.coordinates).max()
        accepted = list[Floats]()
        while sum(map(len, accepted)) < count:
            proposals = self.refined_domain.sample_uniform(min(4 * count + 4096, 10**5), rng)
            if (ratios := compute_ratios(proposals)).max() > bound:  # A peak is between nodes.
                bound, accepted = 1.5 * ratios.max(), []
            accepted.append(proposals[bound * rng.random(len(proposals)) < ratios])
        return np.concatenate(accepted)[:count]

    def build_band(self, level: float, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        nodes, weights = self._get_band_rule()
        sources = [self, *self.get_undersmoothed_sources(rng)]
        volumes = weights * self.refined_domain.compute_jacobian(nodes)
        band = compute_band(sources, SQRT_LINK, nodes, level, rng, volumes=volumes)
        return replace(band, compute_jacobian=self.refined_domain.compute_jacobian).evaluate

    def moments(self, coordinates: Floats) -> Floats:
        """Return the mean and sd on the scale of the band."""
        moments = self.summarize(coordinates, lambda f: TabulatedDraws(np.sqrt(f)).moments(f))
        return np.asarray(moments / np.sqrt(self.refined_domain.compute_jacobian(coordinates)))

    def iterate_draws(
        self, grid: Floats, draw_count: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Yield draws on the scale of the band."""
        stored = self.stored_parameters
        draws = (
            stored[:draw_count]
            if draw_count <= len(stored)
            else self.sample_parameters(draw_count, rng)
        )
        yield np.sqrt(
            self.summarize(grid, np.asarray, draws) / self.refined_domain.compute_jacobian(grid)
        )

    def get_undersmoothed_sources(self, rng: np.random.Generator) -> list[BandSource]:
        nodes, weights = self._get_band_rule()
        reference = weights * np.exp(self._compute_log_carrier(nodes))
        masses = weights * self.sample(nodes, MEAN_DRAW_COUNT, rng).mean(axis=0)
        relative_density = masses / masses.sum() * reference.sum() / reference
        # On a surface, twice the resolution in each direction takes four times the parameters.
        factor = 4 if self.refined_domain.dimension > 1 else 1

        def get_min_dof(exponent: float) -> float:
            # They are counted as if w were flat, and fewer of them lie where the data are.
            efficiency = np.average(relative_density**exponent, weights=reference)
            return min(float(factor * self.n**exponent / efficiency), self.max_dof)

        return [self._linearize(fit) for fit in self.fit.fit_undersmoothed(0, self.n, get_min_dof)]

    def _get_band_rule(self) -> QuadratureRule:
        step = len(self.rule.weights) // MAX_BAND_NODE_COUNT + 1
        return self.rule if step == 1 else QuadratureRule(*(array[::step] for array in self.rule))

    def _compute_log_carrier(self, coordinates: Floats) -> Floats | float:
        return self.carrier.log_density(coordinates) if self.carrier else 0.0

    def _linearize(self, fit: ConditionalFit) -> LinearizedGaussian:
        nodes, weights = self.rule
        design = fit.get_smooth(0).expansion.basis.evaluate(nodes)
        log_values = design @ fit.approximation.coefficients + self._compute_log_carrier(nodes)
        log_total = float(logsumexp(log_values, b=weights))
        basis_means = weights * np.exp(log_values - log_total) @ design
        return LinearizedGaussian(partial(self._compute_loadings, fit, log_total, basis_means))

    def _compute_loadings(
        self, fit: ConditionalFit, log_total: float, basis_means: Floats, coordinates: Floats
    ) -> tuple[Floats, Floats]:
        """Return the mode on the scale of the band, and its derivatives in the whitened z."""
        approximation = fit.approximation
        design = fit.get_smooth(0).expansion.basis.evaluate(coordinates)
        log_values = (
            design @ approximation.coefficients + self._compute_log_carrier(coordinates) - log_total
        )
        center = np.sqrt(np.exp(log_values) / self.refined_domain.compute_jacobian(coordinates))
        slopes = center[:, None] / 2 * ((design - basis_means) * approximation.prior.sds)
        return center, slopes @ approximation.factor
