"""The lowest eigenpairs of the Laplacian of one connected graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import cg, splu

from credibly._core import Floats
from credibly.spaces.space import count_through_eigenspace

MAX_DENSE_SIZE = 1200
BLOCK_SIZE = 12
TOLERANCE = 1e-6  # Of a residual's norm, relative to its eigenvalue.


def compute_next_eigenpairs(matrix: Any, known: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors (rows) after the orthonormal rows `known`.

    There are usually `count` of them.
    """
    n = matrix.shape[0]
    if n <= MAX_DENSE_SIZE or len(known) + 4 * count + 16 * BLOCK_SIZE > n:
        # Deflate the known eigenvectors by shifting them above the whole spectrum.
        deflation_shift = 3 * float(abs(matrix).sum(axis=1).max())
        values, vectors = np.linalg.eigh(matrix.toarray() + deflation_shift * known.T @ known)
        return values[: n - len(known)], vectors.T[: n - len(known)]
    shift = 1e-5 * float(np.median(matrix.diagonal()))
    inverses, vectors = _run_lanczos(
        _build_solver(matrix + shift * sparse.eye_array(n)), known, count
    )
    values = 1 / inverses - shift
    # A block finds at most `BLOCK_SIZE` copies of an eigenvalue, so stop where some may be absent.
    is_repeated = values[BLOCK_SIZE - 1 :] < values[: 1 - BLOCK_SIZE] * (1 + 1e-8)
    accepted_count = (
        count_through_eigenspace(values, int(is_repeated.argmax()) + 1)
        if is_repeated.any()
        else count
    )
    return values[:accepted_count], vectors[:accepted_count]


def _build_solver(matrix: Any) -> Callable[[Floats], Floats]:
    """Return a function that applies the inverse of `matrix` to each row."""
    if _has_sparse_factors(matrix):
        options: Any = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        factor = splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", **options)
        return lambda rows: np.asarray(factor.solve(rows.T).T)
    jacobi = sparse.diags_array(1 / matrix.diagonal())
    return lambda rows: np.array([cg(matrix, row, rtol=1e-10, M=jacobi)[0] for row in rows])


def _has_sparse_factors(matrix: Any) -> bool:
    """Return whether LU factors stay sparse, as for surfaces and trees but not small worlds."""
    n = matrix.shape[0]
    entries = matrix.tocoo()
    ranks = np.argsort(reverse_cuthill_mckee(matrix.tocsr(), symmetric_mode=True))
    bandwidth = float(np.abs(ranks[entries.row] - ranks[entries.col]).mean())
    return bool(n <= 4000 or matrix.nnz < 3.6 * n or bandwidth**2 < 100 * n)


def _run_lanczos(
    apply: Callable[[Floats], Floats], known: Floats, count: int
) -> tuple[Floats, Floats]:
    """Return the largest eigenpairs, by block Lanczos with full reorthogonalisation."""
    n = known.shape[1]
    rng = np.random.default_rng(len(known))
    basis = np.empty((0, n))
    size = 0
    next_check = 2.3 * count + len(known) + 10 * BLOCK_SIZE
    blocks = list[Floats]()
    block = _orthonormalize(rng.normal(size=(BLOCK_SIZE, n)), known, basis)
    while True:
        if size == len(basis):  # Memory is not committed until it is written.
            basis, previous_basis = (
                np.empty((size + 4 * count + 2 * len(known) + 16 * BLOCK_SIZE, n)),
                basis,
            )
            basis = basis[: len(basis) // BLOCK_SIZE * BLOCK_SIZE]
            basis[:size] = previous_basis
        basis[size : (size := size + BLOCK_SIZE)] = block
        image = apply(block)
        recent = basis[max(size - 2 * BLOCK_SIZE, 0) : size]
        blocks.append(image @ recent.T)
        image -= blocks[-1] @ recent
        is_last = len(known) + size + BLOCK_SIZE > n
        if size >= next_check or is_last:
            inverses, ritz = _compute_ritz_pairs(blocks, count)
            residuals = ritz[-BLOCK_SIZE:].T @ (image - (image @ known.T) @ known)
            if is_last or np.all(np.linalg.norm(residuals, axis=1) < TOLERANCE * inverses):
                return inverses, ritz.T @ basis[:size]
            next_check = 1.12 * size
        # If the Krylov space is exhausted, as on a star graph, perturb it to get a new direction.
        image += 1e-12 * np.abs(blocks[-1]).max() * np.roll(block, size + 1, axis=1)
        block = _orthonormalize(image, known, basis[:size])


def _compute_ritz_pairs(blocks: list[Floats], count: int) -> tuple[Floats, Floats]:
    """Return the largest eigenpairs of the block tridiagonal matrix, in decreasing order."""
    lower = np.zeros((BLOCK_SIZE * len(blocks),) * 2)
    for end, block in zip(range(BLOCK_SIZE, len(lower) + 1, BLOCK_SIZE), blocks, strict=True):
        lower[end - BLOCK_SIZE : end, end - block.shape[1] : end] = block
    values, vectors = np.linalg.eigh(lower)
    return values[: -count - 1 : -1], vectors[:, : -count - 1 : -1]


def _orthonormalize(rows: Floats, *others: Floats) -> Floats:
    """Return an orthonormal basis of `rows`, after projecting out the orthonormal `others`."""
    while True:
        initial_norm = np.sqrt(np.einsum("ij,ij->i", rows, rows).max())
        for other in others:
            rows = rows - (rows @ other.T) @ other
        squares, rotation = np.linalg.eigh(rows @ rows.T)
        rows = (rotation / np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))).T @ rows
        if (
            squares[0] > 1e-6 * initial_norm**2
        ):  # Then scaling up has not magnified rounding errors.
            return np.asarray(rows)
