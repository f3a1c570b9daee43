"""A design matrix in blocks, each of which is dense, sparse, or interpolated from a grid.

The cross-product of two interpolated blocks is Bₐᵀ H B_b, where H is a weighted two-dimensional
histogram of the rows. So the cost per row does not depend on the basis sizes (Li and Wood, 2020).
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from credibly._core import Floats, Indices
from credibly._core.matrices import Matrix, to_dense
from credibly.spaces.bases.basis import iterate_batches
lazy from credibly.design.additive.kernels import (
    accumulate_cross_products,
    fill_interpolation_weights,
)

MAX_HISTOGRAM_SIZE = 2**22  # A larger one is stored as a sparse matrix.
MIN_COMPILED_ROW_COUNT = 20_000  # For fewer rows, loading the compiled loop would not pay.


@dataclass(frozen=True, eq=False)
class DesignBlock:
    """The matrix `rows`, or `rows @ basis` if `rows` interpolates between the nodes of a grid."""

    rows: Matrix  # An ndarray or a csr_array.
    basis: Floats | None = None

    @property
    def size(self) -> int:
        """The number of columns."""
        return int((self.rows if self.basis is None else self.basis).shape[1])

    def multiply(self, coefficients: Floats) -> Floats:
        values = coefficients if self.basis is None else self.basis @ coefficients
        # For one column, `@` takes several times as long as `dot`.
        return np.asarray(self.rows.dot(values))

    def multiply_transposed(self, values: Floats) -> Floats:
        return np.asarray(self.project(self.rows.T @ values))

    def project(self, table: Matrix) -> Matrix:
        """Convert the first axis of `table` from nodes to columns."""
        return table if self.basis is None else self.basis.T @ table

    def take(self, rows: Indices | slice) -> DesignBlock:
        return DesignBlock(self.rows[rows], self.basis)

    def to_dense(self) -> Floats:
        return to_dense(self.rows if self.basis is None else self.rows @ self.basis)


def get_column_slices(blocks: Sequence[Any]) -> list[slice]:
    """Return the position among all columns of each of `blocks`, which have a `size`."""
    ends = itertools.accumulate((block.size for block in blocks), initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def multiply_blocks(blocks: Sequence[DesignBlock], coefficients: Floats) -> Floats:
    """Return the predictor of a vector of `coefficients`, or of each column of a matrix."""
    pairs = zip(blocks, get_column_slices(blocks), strict=True)
    summands = (block.multiply(coefficients[columns]) for block, columns in pairs)
    return functools.reduce(operator.iadd, summands)


def multiply_blocks_transposed(blocks: Sequence[DesignBlock], values: Floats) -> Floats:
    return np.concatenate([block.multiply_transposed(values) for block in blocks])


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """Computes Aᵀ diag(weights) B and Aᵀ `values`.

    It caches each histogram, which a larger basis can reuse.
    """

    weights: Floats
    values: Floats
    # Each value holds the matrices of its key, so that their identifiers stay unique.
    _histograms: dict[tuple[int, ...], tuple[Matrix, ...]] = field(default_factory=dict)

    def compute(self, left: DesignBlock, right: DesignBlock) -> Matrix:
        """Return the cross-product, which may be sparse if neither block has a basis."""
        if (key := (id(left.rows), id(right.rows))) not in self._histograms:
            self._histograms[key] = self._tabulate(left.rows, right.rows), left.rows, right.rows
        return right.project(left.project(self._histograms[key][0]).T).T

    def compute_scores(self, block: DesignBlock) -> Floats:
        if (key := (id(block.rows),)) not in self._histograms:
            self._histograms[key] = block.rows.T @ self.values, block.rows
        return np.asarray(block.project(self._histograms[key][0]))

    def _tabulate(self, left: Matrix, right: Matrix) -> Matrix:
        weights = self.weights
        match sparse.issparse(left), sparse.issparse(right):
            case False, False:
                batches = iterate_batches(len(weights), left.shape[1], 2**18)
                return sum((left[rows].T * weights[rows]) @ right[rows] for rows in batches)
            case False, True:
                return self._tabulate(right, left).T
            case True, False if right.shape[1] == 1:  # SciPy is much faster for a vector.
                return (left.T @ (weights * right[:, 0]))[:, None]
            case True, False:
                return left.T @ (weights[:, None] * right)
        shape = left.shape[1], right.shape[1]
        if shape[0] * shape[1] > MAX_HISTOGRAM_SIZE or len(weights) < MIN_COMPILED_ROW_COUNT:
            return left.T @ (sparse.diags_array(weights) @ right)
        accumulate_cross_products(
            _get_arrays(left), _get_arrays(right), weights, table := np.zeros(shape)
        )
        return table


def _get_arrays(matrix: Matrix) -> Any:
    starts, columns = (x.astype(np.int32, copy=False) for x in (matrix.indptr, matrix.indices))
    return starts.view(np.uint32), columns.view(np.uint32), matrix.data


@functools.lru_cache(maxsize=1)  # The terms of one model share it.
def _get_row_starts(row_count: int, width: int) -> Any:
    return np.arange(0, row_count * width + 1, width, dtype=np.int32)


def build_sparse_rows(columns: Indices, values: Floats, column_count: int) -> Matrix:
    """Return the matrix that has `values` in `columns`, both of shape (row_count, width)."""
    starts = _get_row_starts(*columns.shape)
    arrays = values.ravel(), columns.astype(np.int32, copy=False).ravel(), starts
    return sparse.csr_array(arrays, (len(columns), column_count))


def build_interpolation_rows(positions: Floats, cell_counts: Sequence[int]) -> Matrix:
    """Return the multilinear interpolation to `positions` in the unit cube, from a regular grid."""
    positions = np.ascontiguousarray(positions, np.float64)
    columns = np.empty((len(positions), 2 ** positions.shape[1]), np.int32)
    fill_interpolation_weights(
        positions, np.array(cell_counts), columns, values := np.empty(columns.shape)
    )
    return build_sparse_rows(columns, values, int(np.prod(np.add(cell_counts, 1))))


def remove_interpolation_bias(values: Floats, cell_counts: Sequence[int]) -> Floats:
    """Adjust functions (columns) on a grid so that linear interpolation is unbiased in each cell.

    The mean error of a chord is a twelfth of the second difference.
    """
    grid = values.reshape(*np.add(cell_counts, 1), -1)
    for axis in range(len(cell_counts)):
        padding = [(int(other == axis),) * 2 for other in range(grid.ndim)]
        grid = grid - np.pad(np.diff(grid, 2, axis), padding, "edge") / 12
    return grid.reshape(values.shape)
