"""The density of points on a circle, torus, sphere, graph or mesh, normalised by quadrature."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import kl_div

from credibly._core import Floats, InputError, Seed, format_count, get_name, warn_missing
from credibly.design.matrix import QuadratureDesign
from credibly.design.smooth import SmoothTerm
from credibly.inference.latent_gaussian.grid import ConditionalFit, LatentGrid
from credibly.inference.refinement import BasisTrial
from credibly.likelihoods.quadrature_density import QuadratureLikelihood
from credibly.models.density.carrier import CarrierDensity
from credibly.models.density.data import validate_weights
from credibly.models.density.log_density import fit_log_density
from credibly.models.density.simulation import SpatialDensitySimulator
from credibly.posterior import (
    AxisLabels,
    FitInfo,
    FitReport,
    Observations,
    ReportEntry,
    SpatialDensityPosterior,
    describe_missing_rows,
    describe_sampler,
)
from credibly.priors import FunctionPrior
from credibly.spaces.domain import Domain, QuadratureRule, find_missing_points
from credibly.spaces.sphere_product import SphereProduct

MIN_BASIS_SIZE, MAX_BASIS_SIZE = 64, 1024
MAX_TIE_COUNT = 4  # Among mostly distinct points, a larger count did not come from a density.


@dataclass(frozen=True, eq=False)
class PointData:
    """Distinct points in the order of the sort key, and how often each was observed."""

    coordinates: Floats
    counts: Floats
    missing_count: int

    @classmethod
    def from_inputs(cls, x: Any, weights: ArrayLike | None, domain: Domain) -> Self:
        coordinates = domain.to_coordinates(x, "x")
        row_count = len(coordinates)
        counts = np.ones(row_count) if weights is None else validate_weights(weights, x, row_count)
        is_missing = find_missing_points(coordinates) | np.isnan(counts)
        if not len(rows := np.flatnonzero(~is_missing & (counts > 0))):
            raise InputError("x has no observations. Pass at least two distinct points.")
        warn_missing(missing_count := int(is_missing.sum()), row_count)
        rows = rows[np.argsort(domain.get_sort_key(coordinates[rows]))]
        starts = np.flatnonzero(np.append(True, np.diff(coordinates[rows], axis=0).any(axis=1)))
        return cls(coordinates[rows[starts]], np.add.reduceat(counts[rows], starts), missing_count)

    @property
    def total_count(self) -> float:
        return float(self.counts.sum())


@dataclass(frozen=True, eq=False)
class QuadratureModel:
    """A `LogDensityModel` whose likelihood is normalised on the nodes of `refined_domain`."""

    data: PointData
    prior: FunctionPrior
    domain: Domain  # The user's.
    prior_domain: Domain
    refined_domain: Domain
    carrier: CarrierDensity | None
    max_basis_size: int

    max_dof = math.inf

    @classmethod
    def from_data(cls, data: PointData, prior: FunctionPrior, domain: Domain) -> Self:
        """Detect narrow clusters, if the domain can be refined around them."""
        prior_domain = prior.get_prior_domain(domain)
        max_size = min(MAX_BASIS_SIZE, domain.max_basis_size)
        if not domain.is_refinable:
            return cls(data, prior, domain, prior_domain, prior_domain, None, max_size)
        if len(data.counts) < 2:
            raise InputError("Every x is the same, and a point has no density. Pass at least two.")
        if not (is_rounded := len(data.counts) < data.total_count / 2):
            data = replace(data, counts=np.minimum(data.counts, MAX_TIE_COUNT))
        carrier = CarrierDensity.from_points(
            cast(SphereProduct, prior_domain), data.coordinates, data.counts, is_rounded=is_rounded
        )
        refined = carrier.refine_space() if carrier else prior_domain
        if not prior.is_estimated:  # The prior is used as specified; only the nodes are refined.
            return cls(data, prior, domain, prior_domain, refined, None, max_size)
        if is_rounded:  # Any detail finer than the lattice is spurious.
            max_size = min(max(len(data.counts) // 2, 3), max_size)
        return cls(data, prior, domain, refined, refined, carrier, max_size)

    @property
    def n(self) -> float:
        return self.data.total_count

    def get_basis_size_range(self) -> tuple[int, int]:
        if exact_size := self.prior.get_exact_basis_size(self.prior_domain):
            return exact_size, exact_size
        has_many_regions = self.carrier and len(self.carrier.get_refinement_regions()) > 2
        initial_size = MIN_BASIS_SIZE * (2 if has_many_regions else 1)
        return min(initial_size, self.max_basis_size), self.max_basis_size

    def run_trial(
        self, basis_size: int, warm_start: ConditionalFit | None
    ) -> BasisTrial[LatentGrid]:
        nodes_per_term = 4 if self.refined_domain is self.prior_domain else 16
        node_count = max(nodes_per_term * basis_size, int(60 * min(self.n, 1e10) ** 0.25))
        nodes, weights = self.refined_domain.get_quadrature_rule(node_count)
        weights = weights * np.exp(self.carrier.log_density(nodes)) if self.carrier else weights
        likelihood = QuadratureLikelihood(weights / weights.sum(), self.n)
        design = QuadratureDesign(
            self.prior_domain,
            nodes,
            np.append(self.n * likelihood.weights, 0),
            self.carrier.trend if self.carrier else None,
            data_coordinates=self.data.coordinates,
            data_weights=self.data.counts / self.n,
        )
        term = SmoothTerm.from_prior(self.prior, basis_size, design)
        grid = LatentGrid([term], likelihood, np.zeros(len(nodes) + 1))
        mode = grid.find_mode(warm_start)
        is_complete = len(mode.get_smooth(0).expansion.sds) >= self.domain.size
        if is_complete or self.prior.get_exact_basis_size(self.prior_domain):
            return BasisTrial(grid, basis_size, mode.log_weight, is_underresolved=False)
        if self.domain.size < math.inf and self._has_lack_of_fit(likelihood, mode):
            return BasisTrial(grid, basis_size, mode.log_weight, is_underresolved=True)
        min_gain = max(basis_size / 8, self.n / 250) if basis_size >= 256 else -math.inf
        return BasisTrial(
            grid, basis_size, mode.log_weight, mode.has_informative_tail(0), mode, min_gain
        )

    def get_output_rule(self, grid: LatentGrid) -> QuadratureRule:
        node_count = 2 * (len(grid.best.approximation.predictor) - 1)
        rule = self.refined_domain.get_quadrature_rule(node_count)
        return rule.rescale(self.refined_domain, self.domain)

    def is_underresolved(self, trial: BasisTrial[LatentGrid]) -> bool:
        return trial.is_underresolved and trial.basis_size >= min(256, self.domain.max_basis_size)

    def _has_lack_of_fit(self, likelihood: QuadratureLikelihood, fit: ConditionalFit) -> bool:
        """Test the count at each vertex, since a hub's eigenvector has a large eigenvalue."""
        expected = self.n * likelihood.normalize(fit.approximation.predictor)[0]
        vertices = self.data.coordinates[:, 0].astype(np.intp)
        counts = np.bincount(vertices, self.data.counts, len(expected))
        return bool(2 * kl_div(counts, expected).max() > 25 + 2 * np.log(len(expected)))


def fit_spatial_density(
    x: Any, weights: ArrayLike | None, prior: FunctionPrior, domain: Domain, rng: Seed
) -> SpatialDensityPosterior:
    data = PointData.from_inputs(x, weights, domain)
    model = QuadratureModel.from_data(data, prior, domain)
    density, prior_entry, is_underresolved = fit_log_density(model, np.random.default_rng(rng))
    trace = density.fit.trace
    details = [prior_entry]
    if model.carrier:
        count = len(model.carrier.components)
        text = f"It corrects a parametric fit of {format_count(count, 'cluster')}."
        details.append(ReportEntry("carrier", text, count))
    details += describe_sampler(trace.diagnostics)
    if (count := round(data.total_count - model.n)) > 0:
        text = f"Excluded as heaped on a few exact points: {format_count(count, 'observation')}."
        details.append(ReportEntry("heaped", text, count))
    size = len(density.fit.mode.get_smooth(0).expansion.sds)
    text = (
        f"the basis size reached its maximum, {size:,}, and finer detail in the data is smoothed."
    )
    report = FitReport(
        f"Density: {format_count(round(model.n), 'observation')} on {domain}",
        details + describe_missing_rows(data.missing_count),
        [ReportEntry("basis_size_limit", text, size)] if is_underresolved else [],
    )
    refit = partial(fit_spatial_density, weights=None, prior=prior, domain=domain)
    info = FitInfo(
        report,
        AxisLabels(get_name(x), "density"),
        seed=trace.seed,
        diagnostics=trace.diagnostics,
        simulator=SpatialDensitySimulator(max(round(model.n), 2), refit),
    )
    return SpatialDensityPosterior(
        info, density, domain, observations=Observations(data.coordinates)
    )
