"""The approximate posterior of the hyperparameters of a sum of terms."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from credibly._core import Floats
from credibly.design.smooth import ConditionalSmooth
from credibly.design.terms import GridIndex, LinearTerm, Term, concatenate_terms
from credibly.inference.hyperparameters import HyperparameterGrid
from credibly.inference.latent_gaussian.laplace import (
    LaplaceApproximation,
    fit_laplace_from_predictor,
)
from credibly.inference.refinement import has_informative_tail
from credibly.likelihoods import Likelihood


class ConditionalFit(NamedTuple):
    """The terms at one value of the hyperparameters, and the approximate posterior there."""

    terms: Sequence[LinearTerm]
    approximation: LaplaceApproximation

    @property
    def log_weight(self) -> float:
        return self.approximation.log_weight

    def get_smooth(self, term_index: int) -> ConditionalSmooth:
        return cast(ConditionalSmooth, self.terms[term_index])

    def get_columns(self, term_index: int) -> slice:
        """Return the position of one term's coefficients among all."""
        start = sum(len(term.sds) for term in self.terms[:term_index])
        return slice(start, start + len(self.terms[term_index].sds))

    def compute_effective_dof(self, term_index: int) -> float:
        """Return the effective number of penalised parameters of a smooth term."""
        rows = self.approximation.factor[self._get_penalized_columns(term_index)]
        return len(rows) - float(np.sum(rows**2))

    def has_informative_tail(self, term_index: int) -> bool:
        """Return whether the data inform the last functions of a smooth term's truncated basis."""
        if not self.get_smooth(term_index).expansion.remainder_variance:
            return False
        precisions = np.sum(np.linalg.inv(self.approximation.factor) ** 2, axis=0)
        signals = precisions[self._get_penalized_columns(term_index)] - 1
        return has_informative_tail(signals, self.compute_effective_dof(term_index))

    def _get_penalized_columns(self, term_index: int) -> slice:
        columns, expansion = self.get_columns(term_index), self.get_smooth(term_index).expansion
        return slice(columns.start + expansion.unpenalized_count, columns.stop)


class LatentGrid(HyperparameterGrid[ConditionalFit]):
    """A grid whose index is the concatenation of those of the terms."""

    def __init__(
        self, terms: Sequence[Term], likelihood: Likelihood, initial_predictor: Floats
    ) -> None:
        super().__init__([h for term in terms for h in term.hyperparameters])
        self.terms = terms
        self.likelihood = likelihood
        self._initial_predictor = initial_predictor
        ends = itertools.accumulate((len(term.hyperparameters) for term in terms), initial=0)
        self._axes = [slice(start, stop) for start, stop in itertools.pairwise(ends)]
        self._design_cache: dict[tuple[int, ...], Floats] = {}

    def contains(self, index: GridIndex) -> bool:
        return all(t.contains(index[axes]) for t, axes in zip(self.terms, self._axes, strict=True))

    def find_mode(self, previous: ConditionalFit | None = None) -> ConditionalFit:
        """Search from each term's starting indices in turn, and return the best fit.

        `previous` is the mode in a smaller basis, which replaces the usual starting indices.
        """
        starts = [
            term.get_starting_indices(previous.terms[k] if previous else None)
            for k, term in enumerate(self.terms)
        ]
        index = tuple(i for groups in starts for i in groups[0][0])
        self.get_log_posterior(index)
        for groups, axes in zip(starts, self._axes, strict=True):
            for group in groups if axes.stop > axes.start else ():
                indices = [(*index[: axes.start], *start, *index[axes.stop :]) for start in group]
                self.find_local_mode(max(indices, key=self.get_log_posterior))
            index = self.mode_index
        return self.best

    def _fit(self, index: GridIndex) -> ConditionalFit:
        terms = [
            t.condition_on(index[axes]) for t, axes in zip(self.terms, self._axes, strict=True)
        ]
        prior = concatenate_terms(terms, self._design_cache)
        predictor = self._get_warm_start(index)
        return ConditionalFit(terms, fit_laplace_from_predictor(self.likelihood, prior, predictor))

    def _get_warm_start(self, index: GridIndex) -> Floats:
        """Return the predictor of the nearest fit so far."""
        if not (indices := list(self.visited)):
            return self._initial_predictor
        # A step in a continuous hyperparameter changes the fit less than one in a discrete one.
        costs = [1.0 if h.is_continuous else 1.1 for h in self.hyperparameters]
        distances = (np.abs(np.subtract(indices, index)) * costs).sum(axis=1)
        return self.visited[indices[distances.argmin()]].approximation.predictor
