"""Atoms as a term of an additive model, beside the curve whose local features they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly._core.matrices import Matrix
from credibly.design.additive.blocks import DesignBlock, build_sparse_rows
from credibly.design.additive.priors import FixedPrior
from credibly.design.additive.smooths import MAX_EXACT_ROW_COUNT, SmoothBuilder
from credibly.spaces.bases.atoms import Atoms

UNIFORM_NODE_COUNT = 512


class RowGroups(NamedTuple):
    """The rows of a curve, grouped by their position in [0, 1]."""

    positions: Floats  # Increasing.
    codes: Indices  # The group of each row.
    counts: Indices

    @classmethod
    def from_values(cls, positions: Floats) -> RowGroups:
        return cls(*np.unique(positions, return_inverse=True, return_counts=True))

    @classmethod
    def from_bins(cls, positions: Floats, bin_count: int) -> RowGroups:
        """Group by equal bins, which needs no sort."""
        bins = (positions * (bin_count - 0.5)).astype(np.intp)
        counts = np.bincount(bins)
        codes = bins if counts.all() else ((counts > 0).cumsum() - 1)[bins]
        return cls((np.flatnonzero(counts) + 0.5) / (bin_count - 0.5), codes, counts[counts > 0])


class LocalTerm(NamedTuple):
    """Atoms with independent normal amplitudes, each centred over the rows."""

    grid: AtomGrid
    atoms: Atoms
    block: DesignBlock
    prior: FixedPrior


@dataclass(frozen=True, eq=False)
class AtomGrid:
    """The positions at which atoms are evaluated: all of them or, if they are many, `cuts`."""

    builder: SmoothBuilder
    groups: RowGroups
    cuts: Sequence[Indices]

    def compute_means(self, atoms: Atoms) -> Floats:
        """Return the mean of each atom over the rows."""
        return atoms.tabulate(self.groups.positions[self._nodes]) @ self._masses

    def build_term(self, atoms: Atoms, prior_sds: Floats) -> LocalTerm:
        values = atoms.tabulate(self.groups.positions[self._nodes]).T
        values -= self._masses @ values
        is_dense = self.builder.row_count <= MAX_EXACT_ROW_COUNT
        block = DesignBlock(self._rows @ values) if is_dense else DesignBlock(self._rows, values)
        return LocalTerm(self, atoms, block, FixedPrior(prior_sds))

    @cached_property
    def _nodes(self) -> Indices:
        positions = self.groups.positions
        if len(positions) <= MAX_EXACT_ROW_COUNT:
            return np.arange(len(positions))
        uniform = positions.searchsorted(np.linspace(0, positions[-1], UNIFORM_NODE_COUNT))
        # The position before a cut is a node too, in case a gap or a jump lies between them.
        return np.unique(np.maximum(np.concatenate([uniform, uniform - 1, *self.cuts]), 0))

    @cached_property
    def _rows(self) -> Matrix:
        """The linear interpolation from the nodes to the rows."""
        positions, codes, nodes = self.groups.positions, self.groups.codes, self._nodes
        ranks = np.interp(positions, positions[nodes], np.arange(len(nodes)))[codes]
        columns = np.minimum(ranks.astype(np.int32), len(nodes) - 2)
        ranks -= columns
        pairs = np.column_stack([columns, columns + 1]), np.column_stack([1 - ranks, ranks])
        return self.builder.scatter(build_sparse_rows(*pairs, len(nodes)))

    @cached_property
    def _masses(self) -> Floats:
        return np.asarray(self._rows.T @ np.ones(self.builder.row_count)) / len(self.groups.codes)
