"""A normal approximation to each row's likelihood, fitted together with the hyperparameters.

Newton's method gives the Laplace approximation. Where the predictor is uncertain that is biased,
as for rare events or small groups. Those rows then get expectation propagation (Minka, 2001), which
matches the mean and the variance under each row's exact likelihood.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from credibly._core import Floats, Indices
from credibly.design.additive.blocks import CrossProducts, multiply_blocks
from credibly.inference.additive.hyperparameters import Evaluation, HyperparameterPosterior
from credibly.inference.additive.system import (
    AdditiveDesign,
    NormalSystem,
    get_outer_band,
    sum_band_products,
)
from credibly.likelihoods.families import Family, Gaussian, Response
from credibly.spaces.bases.basis import iterate_batches

MAX_ITERATIONS, MAX_FAMILY_UPDATE_COUNT = 100, 15
TOLERANCE = 0.05  # On the squared change of the coefficients, in posterior sds.
VARIANCE_WEIGHT = 4.0  # In that change, of the squared change of the log variances.
MAX_LAPLACE_SD = 0.3  # Of a row's predictor, on the scale of the link.
# The mode of the intercept differs from its mean by about dof / (2 √information) sds.
MAX_LAPLACE_BIAS = 0.15
_UNIFORM_NODES = np.linspace(-6, 6, 49)
# Standard normal rules. The second resolves a likelihood that is steep relative to the sd.
NARROW_RULE, WIDE_RULE = hermegauss(7), (_UNIFORM_NODES, np.exp(-(_UNIFORM_NODES**2) / 2))
MAX_NARROW_SD = 0.7


@dataclass(frozen=True, eq=False)
class Sites:
    """The log likelihood of each row is taken as shift · η − precision · η² / 2."""

    shifts: Floats
    precisions: Floats

    @cached_property
    def products(self) -> CrossProducts:
        return CrossProducts(self.precisions, self.shifts)

    def take(self, rows: Indices) -> Sites:
        return Sites(self.shifts[rows], self.precisions[rows])

    def evaluate(self, predictor: Floats) -> Floats:
        return predictor * (self.shifts - self.precisions / 2 * predictor)


class Likelihoods(NamedTuple):
    """The rows' exact likelihood and its approximation, in a predictor that excludes `offset`."""

    family: Family
    response: Response
    offset: float
    sites: Sites

    def take(self, rows: Indices) -> Likelihoods:
        return self._replace(response=self.response.take(rows), sites=self.sites.take(rows))

    def expand_at(self, predictor: Floats, *, is_near_mode: bool = True) -> Likelihoods:
        """Return the approximation of Newton's method.

        Far from the mode the observed information can be almost 0, and the expected one bounds it.
        """
        family, response, total = self.family, self.response, self.offset + predictor
        scores, information = family.compute_derivatives(response, total)
        if not (is_near_mode or family.has_fixed_information):
            _, expected = family.compute_derivatives(
                response._replace(y=family.link.inverse(total)), total
            )
            information = np.maximum(information, expected)
        scores += information * predictor
        return self._replace(sites=Sites(scores, information))

    def compute_kernel(self, predictor: Floats) -> Floats:
        return self.family.compute_kernel(self.response, self.offset + predictor)

    def compute_errors(self, predictor: Floats) -> Floats:
        """Return each row's exact log likelihood minus the approximate one."""
        return self.compute_kernel(predictor) - self.sites.evaluate(predictor)

    def compute_error_slopes(self, predictor: Floats) -> Floats:
        scores, _ = self.family.compute_derivatives(self.response, self.offset + predictor)
        return scores - self.sites.shifts + self.sites.precisions * predictor

    @classmethod
    def from_response(cls, family: Family, response: Response) -> Likelihoods:
        """Return the approximation from which a fit starts."""
        empty = Sites(np.zeros(0), np.zeros(0))
        if isinstance(family, Gaussian):
            return cls(family, response, 0.0, empty).expand_at(np.zeros(()))
        predictor = family.get_initial_predictor(response)
        if family.is_discrete and family.has_fixed_information:
            # From too small a dispersion, a smooth would interpolate overdispersed counts.
            constant = np.full(len(predictor), family.link.forward(response.average_rows().y))
            family = family.estimate(response, constant, len(predictor) - 1)
        offset = float(predictor.mean())
        return cls(family, response, offset, empty).expand_at(
            predictor - offset, is_near_mode=False
        )


@dataclass(frozen=True, eq=False)
class ModeFit:
    """The approximation at the mode of the hyperparameters."""

    likelihoods: Likelihoods
    posterior: HyperparameterPosterior
    mode: Evaluation
    curvature: Floats
    is_converged: bool = True

    @cached_property
    def predictor(self) -> Floats:
        return multiply_blocks(self.posterior.design.blocks, self.mode.conditional.mean)

    @cached_property
    def effective_dofs(self) -> list[float]:
        return self.mode.conditional.compute_effective_dofs()

    @property
    def residual_dof(self) -> float:
        return max(len(self.predictor) - sum(self.effective_dofs), 1.0)

    @property
    def is_exact(self) -> bool:
        return isinstance(self.likelihoods.family, Gaussian)

    @property
    def family(self) -> Family:
        """The family, with the dispersion at its mode."""
        family = self.likelihoods.family
        dispersion = family.dispersion * self.posterior.get_dispersion(self.mode.values)
        return replace(family, dispersion=dispersion)

    def compute_log_evidence(self) -> float:
        """Return the Laplace approximation, up to a constant that depends only on the response."""
        log_sds = float(np.log(self.posterior.hyperpriors[1]).sum())
        total = self.mode.log_posterior - log_sds - float(np.linalg.slogdet(self.curvature)[1]) / 2
        if self.is_exact:
            return total
        total += float(self.likelihoods.compute_errors(self.predictor).sum())
        return total + self.family.compute_log_normalizer(self.likelihoods.response)


@dataclass(frozen=True, eq=False)
class ModeSolver:
    """Alternates between the rows' approximations and the hyperparameters of one design.

    With `is_frozen`, the hyperparameters stay at the values passed.
    """

    design: AdditiveDesign
    is_dispersion_known: bool = False
    report_progress: Callable[[], None] = lambda: None
    is_frozen: bool = False

    def build_posterior(self, likelihoods: Likelihoods) -> HyperparameterPosterior:
        family, response, _, sites = likelihoods
        typical = response.average_rows()
        _, information = family.compute_derivatives(typical, family.link.forward(typical.y))
        is_gaussian = isinstance(family, Gaussian)
        return HyperparameterPosterior(
            self.design,
            NormalSystem.from_rows(self.design, sites.products),
            float(sites.shifts @ response.y) if is_gaussian else 0.0,
            1 / float(information[0]),
            len(response.y) if is_gaussian and not self.is_dispersion_known else 0,
        )

    def solve(
        self, likelihoods: Likelihoods, values: Floats | None, curvature: Floats | None
    ) -> ModeFit:
        """Fit the hyperparameters from `values`, with the rows' approximations fixed."""
        self.report_progress()
        posterior = self.build_posterior(likelihoods)
        values = posterior.hyperpriors[2] if values is None else values
        if self.is_frozen and curvature is not None:
            return ModeFit(likelihoods, posterior, posterior.evaluate(values), curvature)
        return ModeFit(likelihoods, posterior, *posterior.find_mode(values, curvature))

    def iterate_newton(self, fit: ModeFit) -> ModeFit:
        """Expand the likelihood at the mode until that is stable, halving any step that fails."""
        if fit.is_exact:
            return fit
        coefficients, predictor = fit.mode.conditional.mean, fit.predictor
        is_near_mode = fit.family.has_fixed_information
        for iteration in range(MAX_ITERATIONS):
            # Later updates of the family could only oscillate, or collapse onto tied residuals.
            likelihoods = fit.likelihoods
            if iteration < MAX_FAMILY_UPDATE_COUNT:
                likelihoods = self._estimate_family(fit, predictor)
            likelihoods = likelihoods.expand_at(predictor, is_near_mode=is_near_mode)
            previous, fit = fit, self.solve(likelihoods, fit.mode.values, fit.curvature)
            step, change = fit.mode.conditional.mean - coefficients, fit.predictor - predictor
            distance = float(likelihoods.sites.precisions @ change**2)
            # Convergence is quadratic, so the error that remains is far below the last step.
            is_quadratic = fit.family.is_log_concave and np.abs(change).max() < 0.1
            tolerance = TOLERANCE * max(20 if is_quadratic else 1, sum(fit.effective_dofs) / 5)
            if is_near_mode and distance < tolerance and _is_family_stable(previous, fit):
                return fit
            is_near_mode |= distance < 20 * tolerance
            length = 1.0
            if not is_quadratic:
                floor = _compute_log_joint(fit, coefficients, predictor)
                while length > 1e-4 and floor > _compute_log_joint(
                    fit, coefficients + length * step, predictor + length * change
                ):
                    length /= 2
            coefficients, predictor = coefficients + length * step, predictor + length * change
        return replace(fit, is_converged=False)

    def propagate_expectations(self, fit: ModeFit, rows: Indices) -> ModeFit:
        """Update the approximations of `rows` in parallel, with damping, until they are stable."""
        blocks = [block.take(rows) for block in self.design.blocks]
        damping, previous_distance = 1.0, math.inf
        variances = fit.mode.conditional.compute_row_variances(blocks)
        for _ in range(MAX_ITERATIONS):
            means = fit.predictor[rows]
            old = fit.likelihoods.sites
            sites = fit.likelihoods.expand_at(fit.predictor).sites
            changes = _match_moments(fit.likelihoods.take(rows), means, variances)
            precision_changes = damping * np.maximum(changes.precisions, -old.precisions[rows])
            sites.precisions[rows] = old.precisions[rows] + precision_changes
            sites.shifts[rows] = (
                old.shifts[rows] + damping * changes.shifts + precision_changes * means
            )
            likelihoods = fit.likelihoods._replace(sites=sites)
            previous, fit = fit, self.solve(likelihoods, fit.mode.values, fit.curvature)
            step = fit.mode.conditional.mean - previous.mode.conditional.mean
            distance = float(sites.precisions @ (fit.predictor - previous.predictor) ** 2)
            new_variances = fit.mode.conditional.compute_row_variances(blocks)
            leverages = sites.precisions[rows] * new_variances
            distance += VARIANCE_WEIGHT * float(leverages @ np.log(new_variances / variances) ** 2)
            distance = (distance + _compute_penalty(fit, step)) / damping**2
            variances = new_variances
            if distance < TOLERANCE * max(sum(fit.effective_dofs) / 5, 1):
                return replace(fit, is_converged=True)
            damping = np.clip(damping * (0.5 if distance > previous_distance else 1.3), 0.2, 1)
            previous_distance = distance
        return replace(fit, is_converged=False)

    def _estimate_family(self, fit: ModeFit, predictor: Floats) -> Likelihoods:
        family, response, offset, _ = fit.likelihoods
        if not self.is_dispersion_known:
            family = family.estimate(response, offset + predictor, fit.residual_dof)
        return fit.likelihoods._replace(family=family)


def find_uncertain_rows(fit: ModeFit) -> Indices:
    """Return the rows in which the Laplace approximation may be inaccurate."""
    if fit.is_exact:
        return np.arange(0)
    information = float(fit.likelihoods.sites.precisions.sum())
    if sum(fit.effective_dofs) > 2 * MAX_LAPLACE_BIAS * math.sqrt(information):
        return np.arange(len(fit.predictor))
    return np.flatnonzero(fit.mode.conditional.bound_row_sds() > MAX_LAPLACE_SD)


def _is_family_stable(previous: ModeFit, fit: ModeFit) -> bool:
    ratio = fit.posterior.noise_variance / previous.posterior.noise_variance
    return abs(math.log(ratio)) < 0.02


def _compute_penalty(fit: ModeFit, coefficients: Floats) -> float:
    """Return the quadratic form of the prior precision."""
    pairs = zip(fit.mode.conditional.precisions, fit.posterior.design.columns, strict=True)
    return sum(
        sum_band_products(band, get_outer_band(coefficients[columns], len(band)))
        for (band, _), columns in pairs
    )


def _compute_log_joint(fit: ModeFit, coefficients: Floats, predictor: Floats) -> float:
    kernel = float(fit.likelihoods.compute_kernel(predictor).sum())
    return kernel - _compute_penalty(fit, coefficients) / 2


def _match_moments(likelihoods: Likelihoods, means: Floats, variances: Floats) -> Sites:
    """Return the changes, in η − `means`, that match the moments under each exact likelihood."""
    sds = np.sqrt(variances) + 1e-150
    changes = Sites(*np.zeros((2, len(means))))
    is_wide = sds > MAX_NARROW_SD
    for (nodes, weights), mask in ((NARROW_RULE, ~is_wide), (WIDE_RULE, is_wide)):
        indices = np.flatnonzero(mask)
        for batch in iterate_batches(len(indices), len(nodes), 2**17):
            rows = indices[batch]
            errors = likelihoods.take(rows).compute_errors(means[rows] + np.outer(nodes, sds[rows]))
            masses = weights[:, None] * np.exp(errors - errors.max(axis=0))
            first, second = np.array([nodes, nodes**2]) @ masses / masses.sum(axis=0)
            # One update is bounded, since the rule is accurate only near the current marginal.
            variance, first = np.clip(second - first**2, 0.5, 2), np.clip(first, -1, 1)
            changes.precisions[rows] = (1 / variance - 1) / sds[rows] ** 2
            changes.shifts[rows] = first / variance / sds[rows]
    return changes
