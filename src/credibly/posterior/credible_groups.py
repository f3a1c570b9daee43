"""Groups of correlated columns, of which one is probably in the model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly._core import Floats, Indices

DUPLICATE_CORRELATION = 1 - 1e-6  # Columns this correlated are always in the same group.


class CredibleGroup(NamedTuple):
    members: Indices
    probability: float
    purity: float


def find_credible_groups(
    supports: Any, probabilities: Floats, correlations: NDArray[Any], level: float, purity: float
) -> Iterator[CredibleGroup]:
    """Yield disjoint groups.

    `supports` is sparse, with models in rows and the most probable columns first. From each column
    in turn, a group grows by the column that covers the most probability among the models not yet
    covered.
    """
    by_column = supports.T.tocsr().astype(np.float64)
    is_unused = np.ones(len(correlations), np.bool_)
    inclusion = by_column @ probabilities
    for lead in range(len(correlations)):
        is_eligible = is_unused & (correlations[lead] >= min(purity, DUPLICATE_CORRELATION))
        if not is_unused[lead] or inclusion[is_eligible].sum() < level:
            continue
        candidates = np.flatnonzero(is_eligible)
        group = _grow_group(
            by_column[candidates], probabilities, correlations, candidates, lead, level, purity
        )
        if group:
            is_unused[group.members] = False
            yield group


def _grow_group(
    by_column: Any,
    probabilities: Floats,
    correlations: NDArray[Any],
    candidates: Indices,
    lead: int,
    level: float,
    purity: float,
) -> CredibleGroup | None:
    members = np.zeros(len(candidates), np.bool_)
    is_eligible = np.ones(len(candidates), np.bool_)
    uncovered = probabilities.copy()
    latest = lead
    while True:
        latest_correlations = correlations[latest, candidates]
        members |= (is_duplicate := latest_correlations > DUPLICATE_CORRELATION)
        for j in np.flatnonzero(is_duplicate):
            uncovered[by_column.indices[slice(*by_column.indptr[j : j + 2])]] = 0
        if (covered := 1 - float(uncovered.sum())) >= level:
            columns = candidates[members]
            return CredibleGroup(
                columns, covered, min(float(correlations[np.ix_(columns, columns)].min()), 1.0)
            )
        is_eligible &= (latest_correlations >= purity) & ~members
        if covered + (gains := (by_column @ uncovered) * is_eligible).sum() < level:
            return None
        latest = candidates[gains.argmax()]
