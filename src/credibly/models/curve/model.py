"""The conjugate regression model at one basis size and one noise variance function."""

import math

import numpy as np

from credibly._core import Floats
from credibly.inference.conjugate.diagonalization import (
    DiagonalizedModel,
    FixedHyperparameters,
    diagonalize,
)
from credibly.inference.conjugate.gram_spaces import select_gram_builder
from credibly.inference.conjugate.grid import ConjugateFit, ConjugateGrid, get_correlation_grid
from credibly.inference.conjugate.mixture import ProcessMixture, prune_components
from credibly.inference.refinement import has_informative_tail
from credibly.inference.serial import compute_autocorrelation
from credibly.models.curve.data import CurveData
from credibly.models.curve.noise import VarianceFunction
from credibly.priors import GaussianPrior
from credibly.priors.base import BasisOptions, Expansion, compute_undersmoothing_factor
from credibly.priors.gaussian import check_basis_size

MIN_BASIS_SIZE, MAX_BASIS_SIZE = 64, 1024


class CurveModel:
    """The model y = f(x) + noise, with f expanded in `basis_size` functions.

    The noise is AR(1) between consecutive distinct x, unless `is_white_noise`. White noise is also
    assumed if its sd is fixed, if there are under 20 distinct x, or if the domain is unordered.
    """

    def __init__(
        self,
        data: CurveData,
        prior: GaussianPrior,
        basis_size: int,
        variance_function: VarianceFunction,
        *,
        is_white_noise: bool,
    ) -> None:
        self.data, self.variance_function = data, variance_function
        self.prior, self.basis_size = prior, basis_size
        self.fixed = FixedHyperparameters(prior.scale, data.noise_sds is not None)
        has_serial_order = data.domain.is_ordered and data.group_count >= 20
        self.is_white_noise = is_white_noise or self.fixed.is_noise_known or not has_serial_order
        # A prior with a fixed scale is used exactly as defined. An estimated scale comes with an
        # unpenalized intercept and, if x is ordered, slope. The fit is then equivariant in y.
        self.unpenalized_count = 0 if prior.scale else 2 if data.domain.is_ordered else 1
        self.offset = 0.0 if prior.scale else float(data.y.mean())
        groups = data.aggregate_groups(
            self.offset,
            variance_function.evaluate_sds(data.sort_keys)
            if data.noise_sds is None
            else data.noise_sds,
        )
        cell_count = max(2 * basis_size, 1024 if self.fixed.ratio else 256)
        self.gram_builder = select_gram_builder(groups, data.domain, basis_size, cell_count)
        self._basis_options = BasisOptions(
            basis_size, data.domain, self.gram_builder.nodes, not prior.scale
        )
        self._expansions: dict[GaussianPrior, Expansion] = {}

    def build_grid(self, order: int = 0) -> ConjugateGrid:
        """Return the hyperparameter grid, over the priors that have a derivative of `order`."""
        weighted_priors = self.prior.get_hyperparameter_grid(self._basis_options)
        correlations = get_correlation_grid(self.data.group_count, self.basis_size)
        return ConjugateGrid(
            [(prior, weight) for prior, weight in weighted_priors if prior.regularity > order],
            correlations[:1] if self.is_white_noise else correlations,
            self._diagonalize_prior,
            self.fixed,
        )

    def _diagonalize_prior(self, prior: GaussianPrior, correlation: float) -> DiagonalizedModel:
        if prior not in self._expansions:
            self._expansions[prior] = prior.expand(self._basis_options)
            check_basis_size(
                len(self._expansions[prior].sds), prior, "Use a prior with fewer terms."
            )
        return diagonalize(
            self.gram_builder,
            self._expansions[prior],
            self.unpenalized_count,
            correlation,
            self.fixed.ratio,
        )

    def build_mixture(self, fits: list[ConjugateFit]) -> ProcessMixture:
        """Return the posterior of f, averaged over the conditional `fits`."""
        residual_dof = self.gram_builder.data.observation_count - self.unpenalized_count
        dof = max(min(residual_dof, self.variance_function.dof), 3)
        # Each variance ratio then determines the noise sd.
        if self.fixed.is_noise_known or self.fixed.scale:
            dof = math.inf
        return ProcessMixture([group for _, group in prune_components(fits)], dof, self.offset)

    def compute_residuals(self, fit: ConjugateFit) -> Floats:
        """Return the residuals of the group means, shape `(group_count,)`."""
        gammas = fit.model.compute_variances(np.array([fit.ratio]))[0] * fit.model.scores
        fitted = self.gram_builder.predict(fit.model.basis, fit.model.to_coefficients(gammas))
        return np.subtract(self.gram_builder.data.y, fitted, out=fitted)

    def find_mode(self, grid: ConjugateGrid, previous_fit: ConjugateFit | None = None) -> Floats:
        """Search `grid` for its mode, starting at `previous_fit`, and return the residuals there.

        A rough f with white noise and a smooth f with correlated noise are separate local modes.
        """
        if not self.data.domain.is_ordered:
            return self._find_mode_from_several_starts(grid, previous_fit)
        middle_index = len(grid.priors) // 2
        start_index = grid.find_prior_index(previous_fit.prior) if previous_fit else middle_index
        grid.find_local_mode((start_index, 0), discrete_only=True)
        if len(grid.priors) > 10:  # These are length scales. A short one can be a separate mode.
            grid.find_local_mode((0, 0), discrete_only=True)
        residuals = self.compute_residuals(white_noise_fit := grid.best)
        correlation = compute_autocorrelation(residuals * self.gram_builder.data.sqrt_weights)
        if correlation_index := grid.find_correlation_index(correlation):
            prior_index = start_index if self.basis_size > 2 * MIN_BASIS_SIZE else middle_index
            grid.find_local_mode((prior_index, correlation_index))
        if previous_fit and previous_fit.correlation:
            grid.get_log_posterior(
                (start_index, grid.find_correlation_index(previous_fit.correlation))
            )
        grid.find_local_mode(grid.mode_index)
        return residuals if grid.best is white_noise_fit else self.compute_residuals(grid.best)

    def _find_mode_from_several_starts(
        self, grid: ConjugateGrid, previous_fit: ConjugateFit | None
    ) -> Floats:
        """Search as `find_mode` does. A refit above 512 terms is costly, so it has one start."""
        start_indices = [grid.find_prior_index(previous_fit.prior)] if previous_fit else []
        if not previous_fit or self.basis_size <= 512:
            start_indices += [min(5, len(grid.priors) - 1), max(len(grid.priors) - 6, 0)]
        for start_index in start_indices:
            grid.find_local_mode((start_index, 0))
        return self.compute_residuals(grid.best)

    def is_truncated(self, fit: ConjugateFit) -> bool:
        """Return whether the terms beyond `basis_size` matter to `fit`.

        On an interval they do if the undersmoothed prior's effective dof exceed `basis_size / 2`,
        or if they could add 50% to the effective dof. On other spaces that rule would need too
        many terms, so they matter if the data are informative about the last terms of the basis.
        """
        expansion = fit.model.expansion
        effective_dof = fit.model.compute_effective_dof(fit.ratio)
        if not (domain := self.data.domain).is_ordered:
            gram_diagonal = self.gram_builder.get_gram(fit.model.basis, 0.0).diagonal()
            snrs = fit.ratio * expansion.sds**2 * gram_diagonal[self.unpenalized_count : -1]
            has_tail = len(expansion.sds) < domain.size and bool(expansion.remainder)
            return has_tail and has_informative_tail(snrs, effective_dof)
        tail_snr = fit.ratio * float(
            self.gram_builder.masses @ expansion.compute_remainder_variance(self.gram_builder.nodes)
        )
        if expansion.remainder and tail_snr < 1e-4:
            return False
        factor = compute_undersmoothing_factor(len(self.data.y), fit.prior.regularity)
        return (
            fit.model.compute_effective_dof(fit.ratio * factor) > self.basis_size / 2
            or tail_snr * (1 - fit.correlation) / (1 + fit.correlation) > effective_dof / 2
        )
