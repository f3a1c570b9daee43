"""Validation of dense and sparse matrices, without copying a dense one."""

from typing import Any

import numpy as np
from scipy import sparse

from credibly._core.errors import InputError, RowError
from credibly._core.types import Floats, Mask
from credibly._core.validation import MISSING_HINT, to_array, to_vector

type Matrix = Any  # An ndarray or a csc_array. Their type stubs have no common base.
# A column is linearly dependent if the preceding ones leave at most this fraction of its sum of
# squares unexplained.
COLLINEARITY_TOLERANCE = 1e-10


def to_matrix(values: Any, name: str) -> Matrix:
    """Return `values` as a matrix with NaN for missing values. A vector becomes one column."""
    matrix: Matrix
    if hasattr(values, "tocsc"):
        matrix = sparse.csc_array(values, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
    else:
        matrix = to_array(values)
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"{name} must have rows and columns, but its shape is {matrix.shape}.")
    if matrix.dtype.kind not in "biuf":
        columns = enumerate(matrix.T)
        return np.column_stack(
            [to_vector(column, f"Column {j} of {name}") for j, column in columns]
        )
    return matrix


def find_complete_rows(matrix: Matrix, names: list[Any]) -> Mask:
    """Return the mask of rows without a missing value; reject infinities."""
    with np.errstate(invalid="ignore", over="ignore"):
        complete: Mask = np.isfinite(matrix.sum(axis=1, dtype=np.float64))
    rows = np.flatnonzero(~complete)
    candidates = sparse.coo_array(
        matrix[rows] if hasattr(matrix, "tocsc") else np.isinf(matrix[rows])
    )
    infinite = np.flatnonzero(np.isinf(candidates.data) | (candidates.dtype == np.bool_))
    if infinite.size:
        row, column = int(rows[candidates.row[infinite[0]]]), int(candidates.col[infinite[0]])
        value = float(matrix[row, column])
        raise RowError(f"Column {names[column]!r}", "be finite", row, value, MISSING_HINT)
    return complete


def to_dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)


def find_dependent_column(gram: Floats) -> int | None:
    """Return the index of the first column that depends linearly on those before it."""
    cholesky_factor = np.zeros(gram.shape)
    for j in range(len(gram)):
        residuals = gram[j:, j] - cholesky_factor[j:, :j] @ cholesky_factor[j, :j]
        if residuals[0] <= COLLINEARITY_TOLERANCE * gram[j, j]:
            return j
        cholesky_factor[j:, j] = residuals / np.sqrt(residuals[0])
    return None


def list_dependent_columns(gram: Floats) -> list[int]:
    """Return the index of each column that depends linearly on the independent ones before it."""
    remaining, dependent = list(range(len(gram))), []
    while (index := find_dependent_column(gram[np.ix_(remaining, remaining)])) is not None:
        dependent.append(remaining.pop(index))
    return dependent
