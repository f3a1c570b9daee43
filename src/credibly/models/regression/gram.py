"""XᵀX, Xᵀy and yᵀy of centered columns: precomputed, or from a dense or sparse matrix."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from credibly._core import Floats, Indices
from credibly._core.matrices import Matrix, to_dense

TILE_SIZE = 2**21  # The number of values converted to float64 at a time.
MAX_PRECOMPUTED_COLUMNS = 2048  # With more columns, XᵀX is stored only if it is no larger than X.
SKETCH_SIZE = 32  # The number of random projections of the rows, used in the search for pairs.
ROUNDING_TOLERANCE = 1e-12


class SufficientStatistics(ABC):
    """The inner products of the columns and the response, centered if there is an intercept."""

    row_count: int
    x_means: Floats  # Zero without an intercept.
    y_mean: float
    diagonal: Floats  # Of XᵀX. Zero for a column that is constant up to rounding error.
    xty: Floats  # Xᵀy.
    yty: float  # yᵀy.
    sketch: Floats  # A random projection of each column, as a row. Equal columns have equal rows.

    @abstractmethod
    def get_submatrix(self, columns: Indices) -> Floats:
        """Return the principal submatrix of XᵀX for `columns`."""

    @abstractmethod
    def get_rows(self, columns: Indices) -> Floats:
        """Return the rows of XᵀX for `columns`."""

    @abstractmethod
    def simulate_response(
        self, betas: Floats, noise_sd: float, intercept: bool, rng: np.random.Generator
    ) -> SufficientStatistics:
        """Return the statistics of the same X with a new response X β + N(0, `noise_sd`²)."""


class PrecomputedStatistics(SufficientStatistics):
    """Statistics that store all of XᵀX."""

    def __init__(
        self, gram: Floats, xty: Floats, yty: float, row_count: int, x_means: Floats, y_mean: float
    ) -> None:
        self.gram, self.xty, self.yty, self.row_count = gram, xty, yty, row_count
        self.x_means, self.y_mean = x_means, y_mean
        self.diagonal = gram.diagonal().copy()
        self._norms = np.sqrt(np.where(self.diagonal, self.diagonal, 1))
        self.sketch = gram @ (
            np.random.default_rng(0).normal(size=(len(gram), 2)) / self._norms[:, None]
        )

    def get_submatrix(self, columns: Indices) -> Floats:
        return self.gram.take(columns, axis=0).take(columns, axis=1)

    def get_rows(self, columns: Indices) -> Floats:
        return self.gram[columns]

    def simulate_response(
        self, betas: Floats, noise_sd: float, intercept: bool, rng: np.random.Generator
    ) -> SufficientStatistics:
        """Simulate in a basis of the column space. The orthogonal noise adds only to yᵀy."""
        dof = self.row_count - intercept
        factor = self._gram_factor[-dof:]
        y = factor @ betas + noise_sd * rng.standard_normal(len(factor))
        yty = float(y @ y) + 2 * noise_sd**2 * rng.gamma((dof - len(factor)) / 2)
        return PrecomputedStatistics(
            self.gram, y @ factor, yty, self.row_count, self.x_means, self.y_mean
        )

    @cached_property
    def _gram_factor(self) -> Floats:
        """A matrix R of shape (rank, column_count) with RᵀR = XᵀX."""
        eigenvalues, eigenvectors = np.linalg.eigh(self.gram / np.outer(self._norms, self._norms))
        nonzero = eigenvalues > ROUNDING_TOLERANCE * eigenvalues[-1]
        return np.asarray(
            (eigenvectors[:, nonzero] * np.sqrt(eigenvalues[nonzero])).T * self._norms
        )


class MatrixStatistics(SufficientStatistics):
    """Statistics that compute blocks of XᵀX from X on demand."""

    def __init__(self, matrix: Any, y: Floats, intercept: bool) -> None:
        self._matrix, self.row_count = matrix, len(y)
        self.x_means = intercept * matrix.mean(axis=0, dtype=np.float64)
        self.y_mean = intercept * float(y.mean())
        y = y - self.y_mean
        self.xty, self.yty = self.compute_inner_products(y[:, None])[0], float(y @ y)
        self.diagonal = self._compute_diagonal()

    def simulate_response(
        self, betas: Floats, noise_sd: float, intercept: bool, rng: np.random.Generator
    ) -> SufficientStatistics:
        active = np.flatnonzero(betas)
        y = self._matrix[:, active] @ betas[active] + noise_sd * rng.standard_normal(self.row_count)
        return compute_sufficient_statistics(self._matrix, y, intercept)

    @abstractmethod
    def compute_inner_products(self, vectors: Floats) -> Floats:
        """Return `vectors`ᵀX for the centered X; `vectors` has shape (row_count, count)."""

    @abstractmethod
    def _compute_diagonal(self) -> Floats: ...


class DenseStatistics(MatrixStatistics):
    """Statistics of an array of any dtype and layout, which is read in tiles and never copied."""

    def get_submatrix(self, columns: Indices) -> Floats:
        gram = np.zeros((len(columns), len(columns)))
        tile_height = TILE_SIZE // (len(columns) + 1) + 512
        for start in range(0, self.row_count, tile_height):
            tile = self._get_tile(slice(start, start + tile_height), columns)
            gram += tile.T @ tile
        return gram

    def get_rows(self, columns: Indices) -> Floats:
        return self.compute_inner_products(self._get_tile(slice(None), columns))

    def compute_inner_products(self, vectors: Floats) -> Floats:
        products = np.zeros((vectors.shape[1], len(self.x_means)))
        for rows, columns in self._iterate_tile_slices():
            products[:, columns] += vectors[rows].T @ self._get_tile(rows, columns)
        return products

    def _compute_diagonal(self) -> Floats:
        sums, squares = np.zeros((2, len(self.x_means)))
        for rows, columns in self._iterate_tile_slices():
            tile = self._get_tile(rows, columns)
            sums[columns] += tile.sum(axis=0)
            squares[columns] += np.einsum("ij,ij->j", tile, tile)
        # The rounding error of the mean leaves a constant offset in a centered constant column.
        corrected = squares - (self.x_means != 0) * sums**2 / self.row_count
        return np.where(
            corrected > self.row_count * (ROUNDING_TOLERANCE / 100 * self.x_means) ** 2, squares, 0
        )

    def _get_tile(self, rows: slice, columns: Indices | slice) -> Floats:
        return np.asarray(self._matrix[rows, columns] - self.x_means[columns])

    def _iterate_tile_slices(self) -> Iterator[tuple[slice, slice]]:
        width = min(len(self.x_means), 512)
        for top in range(0, self.row_count, height := TILE_SIZE // 8 // width):
            for left in range(0, len(self.x_means), width):
                yield slice(top, top + height), slice(left, left + width)


class SparseStatistics(MatrixStatistics):
    """Statistics of a CSC matrix. Centering X would make it dense, so the products are centered."""

    def get_submatrix(self, columns: Indices) -> Floats:
        block, means = self._matrix[:, columns], self.x_means[columns]
        return to_dense(block.T @ block) - self.row_count * np.outer(means, means)

    def get_rows(self, columns: Indices) -> Floats:
        return to_dense(self._matrix.T @ self._matrix[:, columns]).T - self.row_count * np.outer(
            self.x_means[columns], self.x_means
        )

    def compute_inner_products(self, vectors: Floats) -> Floats:
        return np.asarray(
            (self._matrix.T @ vectors).T - np.outer(vectors.sum(axis=0), self.x_means)
        )

    def _compute_diagonal(self) -> Floats:
        uncentered = self._matrix.power(2).sum(axis=0)
        centered = uncentered - self.row_count * self.x_means**2
        return np.where(centered > 100 * ROUNDING_TOLERANCE * uncentered, centered, 0)


def compute_sufficient_statistics(
    matrix: Matrix, y: Floats, intercept: bool
) -> SufficientStatistics:
    """Return the statistics of `matrix` and `y`, with XᵀX precomputed unless it is too large."""
    statistics_class = SparseStatistics if isinstance(matrix, csc_array) else DenseStatistics
    statistics = statistics_class(matrix, y, intercept)
    row_count, column_count = matrix.shape
    if column_count > MAX_PRECOMPUTED_COLUMNS and column_count**2 > matrix.size:
        statistics.sketch = statistics.compute_inner_products(
            np.random.default_rng(0).normal(size=(row_count, SKETCH_SIZE))
        ).T
        return statistics
    gram = statistics.get_submatrix(np.arange(column_count))
    gram[statistics.diagonal == 0] = gram[:, statistics.diagonal == 0] = 0
    return PrecomputedStatistics(
        gram, statistics.xty, statistics.yty, row_count, statistics.x_means, statistics.y_mean
    )
