"""The log density of a real variable, from counts in cells of a transformed coordinate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import cast

import numpy as np
from scipy.special import kl_div

from credibly._core import Floats, InputError, format_prior
from credibly._numerics.piecewise import PiecewiseFunctions
from credibly.design.matrix import SmoothDesign, Trend
from credibly.design.smooth import SmoothTerm
from credibly.inference.bands import BandSource
from credibly.inference.latent_gaussian.empirical_bayes import build_smooth_term
from credibly.inference.latent_gaussian.grid import ConditionalFit, LatentGrid
from credibly.inference.refinement import BasisTrial
from credibly.likelihoods.binned_density import BinnedLikelihood
from credibly.models.density.data import DensityData
from credibly.models.density.log_density import DensityFit, LogDensity, fit_log_density
from credibly.models.density.transform_selection import TransformCandidate
from credibly.posterior.distributions.density import MCMCDensity
from credibly.priors import FunctionPrior, HeatKernel, Series
from credibly.priors.base import BasisOptions
from credibly.spaces.bases.basis import LegendreBasis
from credibly.spaces.domain import QuadratureRule
from credibly.spaces.interval import UNIT_INTERVAL, Interval
from credibly.spaces.transforms.unit_interval import UnitIntervalTransform

MIN_BASIS_SIZE, MAX_BASIS_SIZE = 64, 512
CELLS_PER_TERM = 4
MAX_CELL_MASS = 0.1  # The cells do not resolve a peak with more probability than this.
# In log evidence, for an arcsinh component that is fitted to the data. Each further one has more
# ways to fit noise, and is penalised three times as much.
COMPONENT_PENALTY = 3.0
QUADRATIC_TREND = Trend(LegendreBasis(2), 2)  # It contains the normal and exponential families.


@dataclass(frozen=True, eq=False)
class BinnedModel:
    """A `LogDensityModel` on the unit interval, with about four cells for each basis function."""

    data: DensityData
    transform: UnitIntervalTransform
    prior: FunctionPrior

    refined_domain = UNIT_INTERVAL
    carrier = None

    @property
    def n(self) -> float:
        return self.data.total_count / self.data.design_effect

    @property
    def max_dof(self) -> float:
        return len(self.data.values) / 2

    def get_basis_size_range(self) -> tuple[int, int]:
        """A finite prior has its own basis, and starts at a size whose cells resolve that."""
        options = BasisOptions(MIN_BASIS_SIZE, _get_prior_domain(self.transform))
        smoothest, _ = self.prior.get_hyperparameter_grid(options)[-1]
        if (term_count := len(smoothest.expand(options).sds)) > 2 * MAX_BASIS_SIZE:
            raise InputError(
                f"{format_prior(self.prior)} needs {term_count:,} terms, and the limit for a "
                f"density is {2 * MAX_BASIS_SIZE:,}. Use a smoother prior."
            )
        return max(
            MIN_BASIS_SIZE, 2 ** math.ceil(math.log2(max(term_count, 1) / 1.5))
        ), MAX_BASIS_SIZE

    def run_trial(self, basis_size: int, warm_start: None) -> BasisTrial[LatentGrid]:
        cell_count = _get_cell_count(self.data.total_count, basis_size)
        likelihood = self.data.build_likelihood(self.transform, cell_count)
        if basis_size > 2 * MIN_BASIS_SIZE:
            # Rounded data that need such detail are heaped, and show no shape within a group.
            likelihood = likelihood.split_groups()
        design, start = (
            _build_design(likelihood, self.transform),
            likelihood.get_initial_predictor(),
        )
        term = build_smooth_term(self.prior, basis_size, design, likelihood, start)
        mode = (grid := LatentGrid([term], likelihood, start)).find_mode()
        is_underresolved = _is_truncated(mode, likelihood) or (
            mode.get_smooth(0).expansion.is_refinable
            and has_lack_of_fit(likelihood, mode.approximation.predictor)
        )
        return BasisTrial(grid, basis_size, mode.log_weight, is_underresolved)

    def get_output_rule(self, grid: LatentGrid) -> QuadratureRule:
        cell_count = 1 << round(math.log2(len(grid.best.approximation.predictor)))
        return UNIT_INTERVAL.get_quadrature_rule(max(cell_count, min(2 * cell_count, 1024)))

    def is_underresolved(self, trial: BasisTrial[LatentGrid]) -> bool:
        likelihood = cast(BinnedLikelihood, trial.fit.likelihood)
        return trial.is_underresolved or has_lack_of_fit(
            likelihood, trial.fit.best.approximation.predictor
        )


@dataclass(frozen=True, eq=False)
class TabulatedLogDensity(MCMCDensity):
    """A `LogDensity` at the nodes of its rule, so that its integrals and quantiles are fast."""

    source: LogDensity

    def tabulate(self, draws: Floats) -> PiecewiseFunctions:
        nodes = self.source.rule.coordinates
        return PiecewiseFunctions.from_log_densities(
            nodes, self.source.evaluate_unnormalized(draws, nodes)
        )

    def get_undersmoothed_sources(self, rng: np.random.Generator) -> Sequence[BandSource]:
        return self.source.get_undersmoothed_sources(rng)


def fit_binned_log_density(
    data: DensityData,
    transform: UnitIntervalTransform,
    prior: FunctionPrior,
    rng: np.random.Generator,
) -> DensityFit[TabulatedLogDensity]:
    density, prior_entry, is_underresolved = fit_log_density(
        BinnedModel(data, transform, prior), rng
    )
    return DensityFit(
        TabulatedLogDensity(density.fit.trace, density), prior_entry, is_underresolved
    )


def select_transform(data: DensityData) -> UnitIntervalTransform:
    """Return the transform of highest evidence under two typical priors, on common groups."""
    linear = TransformCandidate(data)
    refinements = list(linear.generate_refinements())
    candidates = refinements[:-1][:2] + refinements[-1:] + list(linear.generate_log_candidates())
    if not candidates:
        return linear.transform
    cell_count = _get_cell_count(data.total_count, MIN_BASIS_SIZE) // 4
    all_cuts = [
        data.get_cuts(candidate.transform, cell_count) for candidate in (linear, *candidates)
    ]
    cuts = np.unique(np.concatenate(all_cuts))

    @cache
    def compute_evidence(candidate: TransformCandidate) -> float:
        likelihood = data.count_between_cuts(candidate.transform, cuts, 2 * cell_count)
        design = _build_design(likelihood, candidate.transform)
        terms = (
            SmoothTerm.from_prior(p, MIN_BASIS_SIZE, design)
            for p in (Series(2), HeatKernel(32**-2))
        )
        term = SmoothTerm([term.expansions[0] for term in terms])
        grid = LatentGrid([term], likelihood, likelihood.get_initial_predictor())
        grid.find_local_mode(max(term.spread_scales(0), key=grid.get_log_posterior))
        return grid.best.log_weight - COMPONENT_PENALTY * max(3 * len(candidate.components) - 2, 0)

    best = max(candidates, key=compute_evidence)
    # Widening tends to the linear transform, so skip it if that one has far higher evidence.
    is_competitive = compute_evidence(best) > compute_evidence(linear) - 4 * COMPONENT_PENALTY
    for factor in (3, 1 / 4) if is_competitive else ():
        while True:
            scaled = best.scale_widths(factor)
            is_unsupported = factor < 1 and not scaled.has_enough_observations()
            if is_unsupported or compute_evidence(scaled) <= compute_evidence(best) + 1:
                break
            best = scaled
    return max(linear, best, key=compute_evidence).transform


def has_lack_of_fit(likelihood: BinnedLikelihood, predictor: Floats) -> bool:
    """Test the Poisson deviances of groups, and of pairs and fours: the largest, and their sum."""
    masses = likelihood.compute_masses(predictor)
    if masses.max() > MAX_CELL_MASS:
        return True
    observed, expected = likelihood.counts, likelihood.n * likelihood.sum_by_group(masses)
    for _ in range(3):
        deviances = 2 * kl_div(observed, expected)
        tested = deviances[expected > 5]
        if deviances.max() > 5**2 or tested.sum() > len(tested) + 4 * math.sqrt(
            2 * len(tested) + 9
        ):
            return True
        pairs = np.arange(0, len(observed), 2)
        observed, expected = np.add.reduceat(observed, pairs), np.add.reduceat(expected, pairs)
    return False


def _get_cell_count(n: float, basis_size: int) -> int:
    """The error of binning falls as 1 / cell_count², and must stay below the sampling error."""
    return max(CELLS_PER_TERM * basis_size, 1 << int(12 * min(n, 1e10) ** 0.25).bit_length())


def _get_prior_domain(transform: UnitIntervalTransform) -> Interval:
    """Return an interval with the length, in the units of x, that the coordinate spans."""
    ends = np.array(transform.data_range)
    return Interval(0.0, float(np.ptp(ends)) / float(np.ptp(transform.forward(ends))))


def _build_design(likelihood: BinnedLikelihood, transform: UnitIntervalTransform) -> SmoothDesign:
    information = likelihood.n * likelihood.widths
    return SmoothDesign(
        _get_prior_domain(transform), likelihood.midpoints, information, QUADRATIC_TREND
    )


def _is_truncated(fit: ConditionalFit, likelihood: BinnedLikelihood) -> bool:
    """Return whether the data could inform the terms that the basis omits."""
    smooth = fit.get_smooth(0)
    masses = likelihood.compute_masses(fit.approximation.predictor)
    typical_density = float(masses @ (masses / likelihood.widths))
    dof = float(smooth.expansion.compute_dof(smooth.scale * math.sqrt(typical_density)))
    omitted = likelihood.n * typical_density * smooth.scale**2 * smooth.expansion.remainder_variance
    return omitted > 1 + dof / 5
