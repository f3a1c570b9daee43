"""Cox's model as a linear term for the covariates plus a smooth term for the baseline."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import numpy as np
import pandas as pd

from credibly._core import Floats, Seed, format_count, format_list, format_prior, limit_blas_threads
from credibly.design.terms import LinearTerm
from credibly.inference.latent_gaussian.fit import fit_latent_gaussian
from credibly.inference.latent_gaussian.grid import LatentGrid
from credibly.inference.mcmc.hmc import SamplerSettings
from credibly.inference.mcmc.runner import ConvergenceCriteria
from credibly.inference.refinement import BasisTrial, select_basis_size
from credibly.likelihoods.cox import CoxLikelihood
from credibly.models.survival.baseline import TimeScale, build_baseline_term
from credibly.models.survival.data import CoxData
from credibly.models.survival.distribution import BASELINE_TERM, CoxDistribution
from credibly.models.survival.simulation import CoxSimulator
from credibly.posterior import (
    AxisLabels,
    CoxPosterior,
    FitInfo,
    FitReport,
    ReportEntry,
    describe_missing_rows,
    describe_sampler,
)
from credibly.priors import FunctionPrior, Histogram, Law, Normal
from credibly.priors.quantile_transform import QuantileTransform, tabulate_quantiles

SETTINGS = SamplerSettings(
    chain_count=16,
    warmup_count=12,
    target_acceptance=0.93,
    model_move_interval=5,
    criteria=ConvergenceCriteria(min_ess=1000, draw_count=1600),
)
MAX_BASIS_SIZE = 256  # For each stratum, and twice as many over all strata.
COEFFICIENT_PRIOR_SD = 10.0  # Of the log hazard ratio across a column's scale.


@dataclass(frozen=True, eq=False)
class CoxModel:
    """A prior with a fixed scale applies to the hazard as defined, so nothing is centred for it."""

    data: CoxData
    prior: FunctionPrior | Histogram
    coefficient_prior: Law

    @cached_property
    def time_scale(self) -> TimeScale:
        # A fixed hyperparameter refers to time itself, from the first entry to the last exit.
        return TimeScale.from_intervals(self.data.intervals, is_linear=self.prior.depends_on_units)

    @property
    def has_fixed_scale(self) -> bool:
        return isinstance(self.prior, FunctionPrior) and bool(self.prior.scale)

    @property
    def origin(self) -> Floats:
        """The covariates whose hazard is the baseline."""
        return self.data.covariate_means * (not self.has_fixed_scale)

    @cached_property
    def rate(self) -> float:
        """The unit of the hazard."""
        intervals = self.data.intervals
        exposure = float(intervals.weights @ (intervals.exits - intervals.entries))
        return (
            1 / self.time_scale.duration
            if self.has_fixed_scale
            else intervals.event_count / exposure
        )

    @cached_property
    def max_basis_size(self) -> int:
        intervals = self.data.intervals
        size = min(MAX_BASIS_SIZE, 2 * MAX_BASIS_SIZE // len(intervals.stratum_labels))
        if intervals.rounding_step:  # Rounded times show no detail within a step.
            size = min(size, round(self.time_scale.duration / intervals.rounding_step))
        return max(size, 4)

    def get_edges(self, basis_size: int) -> Floats:
        """Return the times that bound the cells, on each of which the hazard is constant."""
        bin_count = (isinstance(self.prior, Histogram) and self.prior.bins) or 1
        min_count = max(4 * basis_size, min(128, 16 * self.max_basis_size))
        cell_count = -(-min_count // bin_count) * bin_count
        return self.time_scale.transform.inverse(np.arange(cell_count + 1) / cell_count)

    def run_trial(self, basis_size: int, betas: Floats | None) -> BasisTrial[LatentGrid]:
        data = self.data
        covariates = data.design + data.covariate_means if self.has_fixed_scale else data.design
        likelihood = CoxLikelihood(
            data.intervals, covariates, self.get_edges(basis_size), self.rate
        )
        terms = (
            self._build_linear_term(),
            build_baseline_term(self.prior, self.time_scale, basis_size, likelihood),
        )
        start = np.append(0 * self.origin if betas is None else betas, 0 * likelihood.event_counts)
        mode = (grid := LatentGrid(terms, likelihood, start)).find_mode()
        expansion = mode.get_smooth(BASELINE_TERM).expansion
        is_saturated = 4 * mode.compute_effective_dof(BASELINE_TERM) > len(expansion.penalized_sds)
        is_underresolved = bool(expansion.remainder_variance) and is_saturated
        betas = mode.approximation.predictor[: len(self.origin)]
        return BasisTrial(grid, basis_size, mode.log_weight, is_underresolved, betas)

    def _build_linear_term(self) -> LinearTerm:
        law, count = self.coefficient_prior, len(self.origin)
        sds = (
            np.full(count, law.scale)
            if law.scale
            else COEFFICIENT_PRIOR_SD / self.data.covariate_scales
        )
        if law.is_normal or not count:
            return LinearTerm(np.eye(count), sds)
        transform = QuantileTransform([tabulate_quantiles(law)], np.zeros(count, np.intp))
        return LinearTerm(np.eye(count), sds, transform)


@limit_blas_threads()
def fit_cox(
    data: CoxData, prior: FunctionPrior | Histogram, coefficient_prior: Law | None, rng: Seed
) -> CoxPosterior:
    model = CoxModel(data, prior, coefficient_prior or Normal())
    initial_size = min(16 if data.intervals.event_count < 500 else 32, model.max_basis_size)
    trial = select_basis_size(model.run_trial, initial_size, model.max_basis_size)
    fit = fit_latent_gaussian(trial.fit, np.random.default_rng(rng), SETTINGS)
    likelihood, edges = cast(CoxLikelihood, fit.likelihood), model.get_edges(trial.basis_size)
    distribution = CoxDistribution(fit, likelihood, data, edges, model.rate, model.origin)
    is_at_limit = trial.is_underresolved and trial.basis_size >= MAX_BASIS_SIZE
    info = FitInfo(
        _build_report(model, distribution, is_at_limit),
        AxisLabels(data.time_column),
        pd.Index(data.encoder.names, name="term"),
        fit.trace.seed,
        fit.trace.diagnostics,
        CoxSimulator(
            distribution, partial(fit_cox, prior=prior, coefficient_prior=coefficient_prior)
        ),
    )
    return CoxPosterior(info, distribution)


def _build_report(model: CoxModel, distribution: CoxDistribution, is_at_limit: bool) -> FitReport:
    data, intervals, fit = model.data, model.data.intervals, distribution.fit
    coding = intervals.event_coding
    details = [ReportEntry("event_coding", f"An event is {coding}.", coding)] if coding else []
    details += describe_missing_rows(data.missing_count)
    if data.strata_columns:
        count = len(intervals.stratum_labels)
        text = f"A baseline for each of {count} strata, by {format_list(data.strata_columns)}."
        details.append(ReportEntry("strata", text, count))
    if step := intervals.rounding_step:
        text = f"Times are tied, so each event is spread over a step of about {step:.4g}."
        details.append(ReportEntry("rounding", text, step))
    text = f"Prior on the baseline: {fit.describe_smooth(BASELINE_TERM)}."
    details.append(ReportEntry("prior", text, fit.mode.get_smooth(BASELINE_TERM).expansion.prior))
    warnings = []
    if names := np.array(data.encoder.names)[distribution.find_unbounded()].tolist():
        text = (
            f"the data do not bound {format_list(names)}, as when a group has no events "
            f"(separation). Only the prior, {format_prior(model.coefficient_prior)}, keeps the "
            "posterior finite."
        )
        warnings.append(ReportEntry("separation", text, names))
    if is_at_limit:
        text = f"the basis size reached its maximum, {MAX_BASIS_SIZE}, but the hazard is finer."
        warnings.append(ReportEntry("basis_size_limit", text, MAX_BASIS_SIZE))
    events = format_count(round(intervals.event_count), "event")
    title = f"Cox model: {format_count(len(intervals.exits), 'row')}, {events}"
    return FitReport(title, details + describe_sampler(fit.trace.diagnostics), warnings)
