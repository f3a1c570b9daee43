"""The terms of a linear predictor, each with its own prior and hyperparameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from credibly._core import Floats
from credibly.priors.quantile_transform import QuantileTransform

type GridIndex = tuple[int, ...]  # For each hyperparameter, the index of its value.


class Hyperparameter(NamedTuple):
    """One axis of a grid. A search may take long strides along a continuous one."""

    name: str
    is_continuous: bool = False


class Term(Protocol):
    """A summand of the predictor, such as covariates, a baseline hazard or a log density."""

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]: ...

    def contains(self, index: GridIndex) -> bool:
        """Return whether `index` is on the term's grid of hyperparameters."""

    def get_starting_indices(self, previous: LinearTerm | None) -> list[list[GridIndex]]:
        """Return groups of indices. A search for a mode starts from the best of each group.

        `previous` is this term's mode in a smaller basis, if there is one.
        """

    def condition_on(self, index: GridIndex) -> LinearTerm:
        """Return the term with its hyperparameters fixed."""


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """A term without hyperparameters: `design` (sds · transform(γ)), for standard normal γ.

    It contributes to the rows of the predictor from `first_row` on.
    """

    design: Floats
    sds: Floats
    transform: QuantileTransform | None = None
    first_row: int = 0
    log_prior: float = 0.0  # Of the hyperparameters that were fixed to obtain it.

    hyperparameters = ()

    def contains(self, index: GridIndex) -> bool:
        return True

    def get_starting_indices(self, previous: LinearTerm | None) -> list[list[GridIndex]]:
        return [[()]]

    def condition_on(self, index: GridIndex) -> Self:
        return self

    def to_coefficients(self, normals: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients at γ = `normals`, and their derivatives in γ."""
        values, slopes = self.transform(normals) if self.transform else (normals, 1.0)
        return self.sds * values, self.sds * slopes


def concatenate_terms(
    terms: Sequence[LinearTerm], design_cache: dict[tuple[int, ...], Floats]
) -> LinearTerm:
    """Return the sum of `terms` as one term. Sums with the same designs share one matrix."""
    if len(terms) == 1:
        return LinearTerm(terms[0].design, terms[0].sds, terms[0].transform, 0, terms[0].log_prior)
    if (key := tuple(id(term.design) for term in terms)) not in design_cache:
        row_count = max(term.first_row + len(term.design) for term in terms)
        padding = ((t.first_row, row_count - t.first_row - len(t.design)) for t in terms)
        design_cache[key] = np.hstack(
            [np.pad(t.design, (rows, (0, 0))) for t, rows in zip(terms, padding, strict=True)]
        )
    return LinearTerm(
        design_cache[key],
        np.concatenate([term.sds for term in terms]),
        QuantileTransform.concatenate([(t.transform, np.arange(len(t.sds))) for t in terms]),
        log_prior=sum(term.log_prior for term in terms),
    )
