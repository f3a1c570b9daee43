"""The design matrix of a smooth term, in any basis."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from credibly._core import Floats
from credibly.spaces import Domain
from credibly.spaces.bases.basis import Basis, iterate_batches


class Trend(NamedTuple):
    """The unpenalised functions that a prior with an estimated scale is given."""

    basis: Basis
    size: int


@dataclass(frozen=True, eq=False)
class SmoothDesign:
    """The points at which a likelihood depends on a function.

    With `level_count` levels there is one function for each, under a common prior. The rows then
    run over levels and points, and the columns over basis functions and levels.
    """

    domain: Domain
    coordinates: Floats
    # The approximate information in each row. It must not depend on the function, since it
    # defines the prior on the scale.
    information: Floats
    trend: Trend | None
    level_count: int = 1
    first_row: int = 0  # In the predictor.
    _cache: dict[Basis, Floats] = field(default_factory=dict, init=False)

    def get_matrix(self, basis: Basis) -> Floats:
        if basis not in self._cache:
            self._cache[basis] = self._build_matrix(basis)
        return self._cache[basis]

    def _build_matrix(self, basis: Basis) -> Floats:
        values = basis.evaluate(self.coordinates)
        if self.level_count == 1:
            return values
        by_level = values[None, :, :, None] * np.eye(self.level_count)[:, None, None]
        return np.asarray(by_level.reshape(self.level_count * len(values), -1))


@dataclass(frozen=True, eq=False, kw_only=True)
class QuadratureDesign(SmoothDesign):
    """The function at the nodes of a quadrature rule and, in a last row, its mean over the data."""

    data_coordinates: Floats
    data_weights: Floats  # They sum to 1.

    def _build_matrix(self, basis: Basis) -> Floats:
        values = basis.evaluate(self.coordinates)
        batches = iterate_batches(len(self.data_weights), values.shape[1], 2**20)
        mean = sum(self.data_weights[b] @ basis.evaluate(self.data_coordinates[b]) for b in batches)
        return np.vstack([values, mean])
