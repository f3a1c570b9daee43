"""Sample the posterior of a sum of terms, and fit the undersmoothed models that bands need."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from credibly._core import Floats, format_prior
from credibly.design.terms import concatenate_terms
from credibly.inference.latent_gaussian.grid import ConditionalFit, LatentGrid
from credibly.inference.latent_gaussian.laplace import (
    LaplaceApproximation,
    fit_laplace_from_predictor,
)
from credibly.inference.latent_gaussian.target import WhitenedPosterior
from credibly.inference.mcmc.hmc import DEFAULT_SETTINGS, SamplerSettings, warm_up
from credibly.inference.mcmc.runner import run_until_converged
from credibly.inference.mcmc.trace import Trace
from credibly.likelihoods import Likelihood
from credibly.priors.base import compute_undersmoothing_factor

PLAUSIBLE_LOG_WEIGHT_GAP = 3.0  # A prior this close to the best is not ruled out.
EXPANSION_DEPTH = 5.0  # The neighbours of a grid point this close to the best are fitted too.
PRUNED_MASS = 3e-3  # The least probable models are dropped, up to this total probability.


@dataclass(frozen=True, eq=False)
class LatentFit:
    """Draws of a model index and of the coefficients of all terms."""

    likelihood: Likelihood
    trace: Trace
    models: Sequence[ConditionalFit]  # By the index in the first column of a draw.
    plausible: Sequence[ConditionalFit]  # The grid points that the data do not rule out.
    mode: ConditionalFit

    def describe_smooth(self, term_index: int) -> str:
        smooth = self.mode.get_smooth(term_index)
        dof = smooth.expansion.compute_dof(smooth.scale) + smooth.expansion.unpenalized_count
        return (
            f"most probably {format_prior(smooth.expansion.prior)}, with about {dof:.0f} "
            f"effective parameters among {len(smooth.sds)}"
        )

    def compute_predictors(self, draws: Floats) -> Floats:
        """Return the predictor (columns) of each draw (rows)."""
        return _compute_predictors([model.approximation for model in self.models], draws)

    def evaluate_smooth(self, term_index: int, draws: Floats, coordinates: Floats) -> Floats:
        """Return a smooth term with one level at `coordinates` (columns), in each draw (rows)."""
        bases = [model.get_smooth(term_index).expansion.basis for model in self.models]
        designs = {basis: basis.evaluate(coordinates) for basis in dict.fromkeys(bases)}
        starts = [model.get_columns(term_index).start for model in self.models]
        return _multiply_designs(draws, [designs[basis] for basis in bases], starts)

    def fit_undersmoothed(
        self, term_index: int, n: float, get_min_dof: Callable[[float], float]
    ) -> list[ConditionalFit]:
        """Return two Laplace approximations in which a smooth term has a rougher, normal prior.

        One inflates the variance at the mode. But a good fit with few parameters does not show that
        they suffice, so the other has at least `get_min_dof(exponent)` of them, where n^exponent is
        the optimal number for the least regular prior that is plausible.
        """
        best = self.mode.get_smooth(term_index)
        factor = compute_undersmoothing_factor(n, best.expansion.prior.regularity)
        least_regular = self._find_least_regular(term_index)
        smooth = least_regular.get_smooth(term_index)
        expansion, dimension = smooth.expansion, smooth.expansion.design.domain.dimension
        exponent = dimension / (2 * min(expansion.prior.regularity, 2) + dimension)
        min_scale = expansion.fixed_scale or float(expansion.find_scale(get_min_dof(exponent)))
        return [
            self._refit(self.mode, term_index, math.sqrt(factor) * best.scale),
            self._refit(least_regular, term_index, max(smooth.scale, min_scale)),
        ]

    def _refit(self, fit: ConditionalFit, term_index: int, scale: float) -> ConditionalFit:
        terms = list(fit.terms)
        expansion = fit.get_smooth(term_index).expansion
        terms[term_index] = replace(expansion.condition_on(scale), transform=None)
        prior = concatenate_terms(terms, {})
        predictor = fit.approximation.predictor
        return ConditionalFit(terms, fit_laplace_from_predictor(self.likelihood, prior, predictor))

    def _find_least_regular(self, term_index: int) -> ConditionalFit:
        """Return the best plausible fit of the least regular prior, down to one with kinks."""

        def get_regularity(fit: ConditionalFit) -> float:
            return float(fit.get_smooth(term_index).expansion.prior.regularity)

        floor = min(get_regularity(self.mode), 1)
        fits = (fit for fit in self.plausible if get_regularity(fit) >= floor)
        return min(fits, key=lambda fit: (get_regularity(fit), -fit.log_weight))


def fit_latent_gaussian(
    grid: LatentGrid, rng: np.random.Generator, settings: SamplerSettings = DEFAULT_SETTINGS
) -> LatentFit:
    """Sample the coefficients and hyperparameters, once `grid.find_mode` has been called."""
    # Under non-Gaussian coefficients the approximate weights are too inaccurate to prune models
    # by, so the hyperparameters are fixed at their mode.
    models = [grid.best]
    if not grid.best.approximation.prior.transform:
        ranked = sorted(grid.expand_around_mode(EXPANSION_DEPTH), key=lambda fit: fit.log_weight)
        cumulative = softmax([fit.log_weight for fit in ranked]).cumsum()
        models = ranked[int(cumulative.searchsorted(PRUNED_MASS)) :]
    trace = sample_models(grid.likelihood, [model.approximation for model in models], rng, settings)
    floor = grid.best.log_weight - PLAUSIBLE_LOG_WEIGHT_GAP
    plausible = [fit for fit in grid.visited.values() if fit.log_weight > floor]
    return LatentFit(grid.likelihood, trace, models, plausible, grid.best)


def sample_models(
    likelihood: Likelihood,
    approximations: Sequence[LaplaceApproximation],
    rng: np.random.Generator,
    settings: SamplerSettings = DEFAULT_SETTINGS,
) -> Trace:
    """Run HMC over the models that `approximations` precondition, until it converges."""

    def monitor(draws: Floats) -> Floats:
        return likelihood.get_monitored_statistics(_compute_predictors(approximations, draws))

    target = WhitenedPosterior.from_approximations(likelihood, approximations)
    kernel, state = warm_up(target, settings, rng)
    return run_until_converged(kernel, state, monitor, rng, settings.criteria)


def _compute_predictors(approximations: Sequence[LaplaceApproximation], draws: Floats) -> Floats:
    designs = [approximation.prior.design for approximation in approximations]
    return _multiply_designs(draws, designs, [0] * len(designs))


def _multiply_designs(draws: Floats, designs: Sequence[Floats], starts: Sequence[int]) -> Floats:
    """Multiply each draw's coefficients from `starts[model]` on by `designs[model]`."""

    def multiply(rows: Floats, model: int) -> Floats:
        return rows[:, 1 + starts[model] :][:, : designs[model].shape[1]] @ designs[model].T

    keys = list(zip(map(id, designs), starts, strict=True))
    if len(set(keys)) == 1:
        return multiply(draws, 0)
    representatives = np.array([keys.index(key) for key in keys])[draws[:, 0].astype(np.intp)]
    values = np.empty((len(draws), len(designs[0])))
    for model in np.unique(representatives):
        values[representatives == model] = multiply(draws[representatives == model], model)
    return values
