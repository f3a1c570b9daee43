"""The white noise model under a Gaussian prior, with its hyperparameters integrated out."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from credibly._core import Floats, InputError
from credibly._numerics.units import select_unit
from credibly.inference.conjugate.diagonalization import DiagonalizedModel, FixedHyperparameters
from credibly.inference.conjugate.grid import ConjugateFit, ConjugateGrid
from credibly.inference.conjugate.mixture import ProcessMixture, prune_components
from credibly.models.curve.process import CurveProcess
from credibly.models.curve.report import describe_prior
from credibly.posterior.distributions.process import RescaledProcess
from credibly.priors import GaussianPrior
from credibly.priors.base import BasisOptions
from credibly.priors.eigenvalues import Function
from credibly.spaces import Space
from credibly.spaces.bases.basis import iterate_batches
from credibly.spaces.interval import UNIT_INTERVAL


class GaussianCoefficients:
    """The posterior of the observed coefficients. It implements `ObservedCoefficients`.

    The sequence model is already diagonal: γₖ is coefficient k over its prior sd. `observed` has
    NaN for each missing coefficient.
    """

    _basis_norms: Floats  # The L² norm of each basis function. `_diagonalize_prior` sets them.

    def __init__(
        self, observed: Floats, precision: float, prior: GaussianPrior, space: Space | None
    ) -> None:
        self._observed, self._precision = observed, precision
        self._prior, self._space = prior, space
        # The mixture is fitted in this unit. A fixed scale is in the unit of the data.
        self._unit = 1.0 if prior.scale else select_unit(np.array([precision**-0.5]))
        self._weighted_priors = prior.get_hyperparameter_grid(
            BasisOptions(max(64, len(observed)), space or UNIT_INTERVAL)
        )
        self._cache: dict[GaussianPrior, DiagonalizedModel] = {}
        fits = self._fit_grid(0)
        self._mixture = ProcessMixture([group for _, group in prune_components(fits)])
        self.report_entry = describe_prior(prior, fits)
        self.regularity: float = self.report_entry.value.regularity

    def _fit_grid(self, order: int) -> list[ConjugateFit]:
        """Return the conditional fits for the priors that have a derivative of `order`."""
        priors = [
            (prior, weight) for prior, weight in self._weighted_priors if prior.regularity > order
        ]
        if not priors:
            return []
        grid = ConjugateGrid(
            priors,
            [(0.0, 0.0)],
            self._diagonalize_prior,
            FixedHyperparameters(self._prior.scale, True),
        )
        grid.find_local_mode((len(priors) // 2, 0))
        return grid.expand_around_mode()

    def _condition_on_derivative(self, order: int) -> ProcessMixture | None:
        """Return the posterior given that f has a derivative of `order`; None if it cannot."""
        fits = self._fit_grid(order)
        return ProcessMixture([group for _, group in prune_components(fits)]) if fits else None

    def _diagonalize_prior(self, prior: GaussianPrior, _correlation: float) -> DiagonalizedModel:
        if prior not in self._cache:
            expansion, self._basis_norms = prior.diagonalize(len(self._observed), self._space)
            if any(other.basis != expansion.basis for other in self._cache.values()):
                raise InputError(
                    f"The basis of prior={type(prior).__name__} depends on its parameters, so the "
                    "coefficients are undefined without them. Specify every parameter except scale."
                )
            sds = expansion.sds * self._basis_norms
            values = np.full(len(sds), np.nan)
            values[: len(self._observed)] = self._observed[: len(values)] / self._unit
            precisions = self._precision * self._unit**2 * ~np.isnan(values)
            values = np.nan_to_num(values)
            self._cache[prior] = DiagonalizedModel(
                expansion,
                expansion.basis,
                expansion.sds,
                precisions * sds**2,
                precisions * sds * values,
                float(precisions @ values**2),
                len(values),
            )
        return self._cache[prior]

    def build_function_distribution(self) -> RescaledProcess:
        """Return the posterior of f."""
        # With a fixed smoothness and an estimated scale, the norm of f bounds the band's scale.
        has_scale_bound = len(self._weighted_priors) == 1 and self._prior.scale is None
        norm = math.hypot(*self.mean(), self._precision**-0.5) / self._unit
        min_band_scale = norm if has_scale_bound else 0.0
        process = CurveProcess(
            self._mixture, self._precision, min_band_scale, self._condition_on_derivative
        )
        return RescaledProcess(process, self._unit)

    def get_observed(self) -> Floats:
        return self._observed

    def mean(self) -> Floats:
        weighted_means = [
            self._to_coefficients(
                diagonalized,
                (weights @ diagonalized.compute_variances(ratios) * diagonalized.scores)[None],
            )[0]
            for diagonalized, weights, ratios, *_ in self._mixture.groups
        ]
        return np.asarray(np.sum(weighted_means, axis=0))

    def sample_batches(self, draw_count: int, rng: np.random.Generator) -> Iterator[Floats]:
        for group, _, gammas, _ in self._mixture.sample_coefficients(draw_count, rng):
            yield self._to_coefficients(group.model, gammas)

    def project_function(self, function: Function) -> Floats:
        """Return the coefficients of `function`, by quadrature on at least 4,096 nodes."""
        node_count = max(8 * len(self._observed), 4096)
        if space := self._space:
            nodes, weights = space.get_quadrature_rule(node_count)
        else:
            nodes, weights = (
                (np.arange(node_count) + 0.5) / node_count,
                np.full(node_count, 1 / node_count),
            )
        integrand = weights * np.asarray(
            function(space.from_coordinates(nodes) if space else nodes), float
        )
        batches = iterate_batches(len(nodes), len(self._basis_norms))
        return np.asarray(
            sum(integrand[batch] @ self._evaluate_basis(nodes[batch]) for batch in batches)
        )

    def compute_envelope(self, centers: Floats, half_widths: Floats, at: Any) -> Floats:
        values = self._evaluate_basis((self._space or UNIT_INTERVAL).to_coordinates(at, "at"))
        basis_size = values.shape[1]
        return np.array([values @ centers[:basis_size], np.abs(values) @ half_widths[:basis_size]])

    def _to_coefficients(self, diagonalized: DiagonalizedModel, gammas: Floats) -> Floats:
        """Convert rows of γ to orthonormal coefficients, shape `(len(gammas), observed_count)`."""
        values = (self._unit * diagonalized.to_coefficients(gammas) * self._basis_norms)[
            :, : len(self._observed)
        ]
        return np.pad(values, [(0, 0), (0, len(self._observed) - values.shape[1])])

    def _evaluate_basis(self, coordinates: Floats) -> Floats:
        """Return the orthonormal functions whose coefficients were observed, one per column."""
        norms = self._basis_norms
        values = self._mixture.groups[0].model.basis.evaluate(coordinates)
        return np.asarray((values / np.maximum(norms, 1e-8 * norms[0]))[:, : len(self._observed)])
