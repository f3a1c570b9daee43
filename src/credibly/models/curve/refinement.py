"""Refit until the basis size and the noise model pass the residual diagnostics."""

import math
from dataclasses import dataclass, replace

import numpy as np

from credibly._core import Floats
from credibly.inference.conjugate.grid import ConjugateFit
from credibly.inference.refinement import BasisTrial, select_basis_size
from credibly.models.curve.data import CurveData
from credibly.models.curve.diagnostics import ResidualDiagnostics
from credibly.models.curve.model import MAX_BASIS_SIZE, MIN_BASIS_SIZE, CurveModel
from credibly.models.curve.noise import CONSTANT_VARIANCE, VarianceFunction
from credibly.priors import GaussianPrior
from credibly.priors.base import BasisOptions
from credibly.spaces import Domain
from credibly.spaces.adaptation import adapt_domain, refine_locally

MAX_EXACT_GROUP_COUNT = 2048  # Up to this, a fully specified model has a term per distinct x.
MIN_MOBIUS_BASIS_SIZE = 1024  # If a basis of this size is too small, the domain is refined locally.
MIN_COSTLY_BASIS_SIZE = 512  # From here, a refined domain's basis grows only if the evidence does.
MAX_UPDATE_COUNT = 5  # Of the variance function. Borderline cases can oscillate.


@dataclass(frozen=True, eq=False)
class CurveResult:
    """The final model, with its conditional fits on the hyperparameter grid."""

    model: CurveModel
    fits: list[ConjugateFit]
    mode: ConjugateFit
    group_residuals: Floats  # At `mode`.
    white_noise_fit: ConjugateFit  # The best of the fits without correlation.
    residuals: Floats | None  # Of the rows, over their relative sds, if the noise is estimated.
    is_underresolved: bool  # Whether the basis was still too small at its maximum size.


@dataclass(eq=False)
class NoiseModelSearch:
    """The current noise model, which persists across basis sizes."""

    data: CurveData
    prior: GaussianPrior
    variance_function: VarianceFunction = CONSTANT_VARIANCE
    is_white_noise: bool = False

    def run_trial(
        self, basis_size: int, fit: ConjugateFit | None
    ) -> BasisTrial[ResidualDiagnostics]:
        """Refit from `fit` until no autocorrelation is spurious."""
        while True:
            model = CurveModel(
                self.data,
                self.prior,
                basis_size,
                self.variance_function,
                is_white_noise=self.is_white_noise,
            )
            fit = (diagnostics := ResidualDiagnostics(model, fit)).fit
            if diagnostics.has_spurious_autocorrelation():
                self.is_white_noise = True
            else:
                is_costly = (
                    self.data.domain.is_locally_refined and basis_size >= MIN_COSTLY_BASIS_SIZE
                )
                return BasisTrial(
                    diagnostics,
                    basis_size,
                    log_evidence=fit.log_weight,
                    is_underresolved=diagnostics.is_underresolved,
                    warm_start=fit,
                    min_gain=basis_size / 12 if is_costly else -math.inf,
                )
            del model, diagnostics  # They hold several arrays as large as the data.


def refine_model(
    data: CurveData,
    prior: GaussianPrior,
    *,
    allow_mobius: bool = False,
    initial_basis_size: int | None = None,
    is_provisional: bool = False,
) -> CurveResult:
    """Alternate between selecting the basis size and updating the variance function.

    With `allow_mobius`, a large basis that is still too small restarts on a refined domain. With
    `is_provisional` the basis keeps its first size, and the result says whether that is too small.
    """
    default_size, max_size = _get_basis_size_range(data, prior)
    is_provisional &= default_size < max_size
    max_size = default_size if is_provisional else max_size
    basis_size, warm_start = initial_basis_size or default_size, None
    search = NoiseModelSearch(data, prior)
    remaining_variance_updates = MAX_UPDATE_COUNT
    while True:
        size_limit = min(max_size, MIN_MOBIUS_BASIS_SIZE) if allow_mobius else max_size
        trial = select_basis_size(search.run_trial, basis_size, size_limit, warm_start)
        basis_size, warm_start = trial.basis_size, trial.warm_start
        if allow_mobius and trial.is_underresolved and basis_size >= MIN_MOBIUS_BASIS_SIZE:
            allow_mobius = False
            if domain := _refine_domain(trial.fit):
                del trial  # It holds several arrays as large as the data.
                return refine_model(
                    replace(data, domain=domain), prior, initial_basis_size=basis_size // 4
                )
        elif remaining_variance_updates and trial.fit.has_variance_changed():
            search.variance_function = trial.fit.variance_function
            remaining_variance_updates -= 1
            max_size = basis_size if trial.is_underresolved else max_size
        else:
            is_at_limit = (
                is_provisional
                or data.domain.is_locally_refined
                or data.domain.max_basis_size <= basis_size < data.domain.size
            )
            return CurveResult(
                trial.fit.model,
                trial.fit.grid.expand_around_mode(),
                trial.fit.fit,
                trial.fit.group_residuals,
                trial.fit.grid.find_white_noise_fit(),
                trial.fit.standardize_rows(),
                is_underresolved=trial.is_underresolved and is_at_limit,
            )
        del trial


def _refine_domain(diagnostics: ResidualDiagnostics) -> Domain | None:
    """Refine where moving sums of residuals exceed 3.3 robust sds, or else where the data are."""
    residuals, data = diagnostics.standardized_residuals, diagnostics.model.data
    window_size = min(len(residuals) // 2000 + 3, 50)
    magnitudes = np.abs(np.convolve(residuals, np.ones(window_size), "same"))
    excess = np.clip(magnitudes / (1.4826 * np.median(magnitudes) + 1e-300) - 3.3, 0, 3)
    distinct, indices = data.distinct_coordinates, np.flatnonzero(excess)
    by_residuals = refine_locally(data.domain, distinct[indices], excess[indices], fraction=0.5)
    return by_residuals or adapt_domain(data.domain, data.coordinates, distinct)


def _get_basis_size_range(data: CurveData, prior: GaussianPrior) -> tuple[int, int]:
    """Return the initial and the maximum basis size."""
    domain = data.domain
    has_fixed_variances = prior.scale is not None and data.noise_sds is not None
    if exact_size := prior.get_exact_basis_size(domain):
        return exact_size, exact_size
    if not domain.is_ordered:  # The basis is then the domain's eigenfunctions, for every prior.
        initial_size = 128 if data.group_count < 1000 else 256
        if has_fixed_variances:
            initial_size = (
                MAX_BASIS_SIZE if domain.size > 2 * MAX_BASIS_SIZE else domain.max_basis_size
            )
        return min(initial_size, domain.max_basis_size), domain.max_basis_size
    options = BasisOptions(MIN_BASIS_SIZE, domain)
    grid = prior.get_hyperparameter_grid(options)
    is_grid_fixed = grid == prior.get_hyperparameter_grid(BasisOptions(2 * MIN_BASIS_SIZE, domain))
    if is_grid_fixed and grid[0][0].expand(options).remainder is None:
        return MIN_BASIS_SIZE, MIN_BASIS_SIZE  # The prior defines its own finite basis.
    if len(grid) == 1 and has_fixed_variances and data.group_count <= MAX_EXACT_GROUP_COUNT:
        initial_size = max(data.group_count, 4 * MIN_BASIS_SIZE)
        return initial_size, max(initial_size, MAX_BASIS_SIZE)
    return MIN_BASIS_SIZE, min(MAX_BASIS_SIZE, 1 << (2 * data.group_count).bit_length())
