"""An additive model at given basis sizes, and its fit at the mode of the hyperparameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from credibly._core import Floats, InputError
from credibly.design.additive.blocks import DesignBlock, build_sparse_rows
from credibly.design.additive.features import LocalTerm
from credibly.design.additive.priors import AutoregressivePrior, CoefficientPrior, FixedPrior
from credibly.design.additive.smooths import BuiltSmooth
from credibly.inference.additive.sites import Likelihoods, ModeFit, ModeSolver
from credibly.inference.additive.system import AdditiveDesign
from credibly.models.additive.diagnostics import SerialStructure
from credibly.models.additive.terms import ModelTerms

MAX_DENSE_COLUMN_COUNT = 2500
MIN_BANDED_COLUMN_COUNT = 64  # A smaller random effect is faster as a dense term.


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """The terms are the linear part, the smooths, local terms, random effects and a serial term.

    `local_terms` are keyed by the index of their smooth. With `is_provisional`, a curve's basis
    stays small, since a feature that is not yet found would make it grow to its limit.
    """

    terms: ModelTerms
    smooths: Sequence[BuiltSmooth]
    is_dispersion_known: bool
    report_progress: Callable[[], None]
    serial: SerialStructure | None = None
    local_terms: Mapping[int, LocalTerm] = field(default_factory=dict)
    is_provisional: bool = False

    @classmethod
    def from_terms(
        cls, terms: ModelTerms, is_dispersion_known: bool, report_progress: Callable[[], None]
    ) -> Self:
        """Start each smooth in its smallest basis, and in the middle of any grid of priors."""
        smooths = []
        for builder in terms.smooths:
            geometry, candidates = builder.geometry, builder.candidate_priors
            prior = candidates[len(candidates) // 2][0] if candidates else None
            smooths.append(builder.build(geometry.initial_size, None, prior))
        return cls(terms, smooths, is_dispersion_known, report_progress)

    @cached_property
    def design(self) -> AdditiveDesign:
        terms, band_width = self.terms, 0
        functions: list[BuiltSmooth | LocalTerm] = [*self.smooths, *self.local_terms.values()]
        blocks = [terms.linear_block, *(f.block for f in functions)]
        blocks += [effect.block for effect in terms.effects]
        priors: list[CoefficientPrior] = [FixedPrior(terms.max_sd * terms.linear.relative_sds)]
        priors += [*(f.prior for f in functions), *(e.term.prior for e in terms.effects)]
        if self.serial:
            codes, band_width = self.serial.codes[:, None].astype(np.intp), 2
            rows = build_sparse_rows(codes, np.ones(codes.shape), len(self.serial.is_linked))
            blocks.append(DesignBlock(rows))
            priors.append(AutoregressivePrior(self.serial.is_linked))
        elif terms.effects and blocks[-1].size >= MIN_BANDED_COLUMN_COUNT:
            band_width = terms.effects[-1].term.prior.width
        design = AdditiveDesign(blocks, priors, band_width)
        if design.dense_size > MAX_DENSE_COLUMN_COUNT:
            raise InputError(
                f"The formula needs {design.dense_size:,} coefficients besides its largest random "
                f"effect; the limit is {MAX_DENSE_COLUMN_COUNT:,}. Omit a term, or merge levels."
            )
        return design

    @property
    def local_columns(self) -> dict[int, slice]:
        columns = self.design.columns[1 + len(self.smooths) :]
        return dict(zip(self.local_terms, columns, strict=False))

    @property
    def search(self) -> ModeSolver:
        return ModeSolver(self.design, self.is_dispersion_known, self.report_progress)

    def replace_smooth(self, index: int, smooth: BuiltSmooth) -> Self:
        return replace(self, smooths=[*self.smooths[:index], smooth, *self.smooths[index + 1 :]])

    def fit(
        self,
        likelihoods: Likelihoods,
        values: Floats | None = None,
        curvature: Floats | None = None,
    ) -> FittedModel:
        """Return the Laplace approximation, starting from the hyperparameters `values`."""
        search = self.search
        return FittedModel(
            self, search.iterate_newton(search.solve(likelihoods, values, curvature))
        )


@dataclass(frozen=True, eq=False)
class FittedModel:
    model: AdditiveModel
    fit: ModeFit
    underresolved: tuple[str, ...] = ()  # The smooths whose basis is too small at its limit.
    is_serial_deferred: bool = False  # Whether a test found serial correlation, not yet fitted.
    rival: FittedModel | None = None  # The fit without the serial term, if that has less evidence.

    def get_hyperparameters(self, term_index: int) -> Floats:
        return self.fit.mode.values[self.fit.posterior.slices[term_index]]

    def refit(self, model: AdditiveModel) -> FittedModel:
        """Fit a model that has the same hyperparameters, starting from this fit."""
        return model.fit(self.fit.likelihoods, self.fit.mode.values, self.fit.curvature)

    @cached_property
    def scores(self) -> Floats:
        """The derivative of each row's log likelihood in its predictor."""
        family, response, offset, _ = self.fit.likelihoods
        predictor = self.fit.predictor
        return family.compute_derivatives(response, offset + predictor if offset else predictor)[0]

    @cached_property
    def marginal_predictor(self) -> Floats:
        """The predictor with its offset, and without a serial term, which is part of the noise."""
        predictor, design = self.fit.likelihoods.offset + self.fit.predictor, self.model.design
        if self.model.serial:
            predictor -= design.blocks[-1].multiply(
                self.fit.mode.conditional.mean[design.columns[-1]]
            )
        return predictor
