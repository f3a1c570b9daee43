"""Conditions on a design matrix for sparse recovery, from section 2.3 of Castillo (2014).

X is neither centered nor scaled, and ‖X‖ is its largest column norm.
"""

import math
from collections.abc import Iterator
from itertools import batched, combinations, product
from typing import Any

import numpy as np
lazy from scipy.optimize import nnls

from credibly._core import Floats, Indices, InputError, check_count, check_number
from credibly.theory.number import Kind, Number
lazy from credibly._core.matrices import find_complete_rows, to_dense
lazy from credibly.design.encoding import DesignEncoder

CONE_CONSTANT = 7  # The largest ratio of the ℓ¹ norm off the support to that on it.
MAX_SUBSET_COUNT = 10**6  # Each sign pattern counts separately, where signs matter.
MAX_CONE_OPERATION_COUNT = 10**10  # Sign patterns × p × min(n, p)².


def coherence(X: Any) -> Number:
    """Return the mutual coherence mc(X) (Definition 2.3 of Castillo, 2014).

    Parameters
    ----------
    X
        The design matrix, of shape (n, p).

    Returns
    -------
    Number
        The largest absolute uncentered correlation between two columns.

    Examples
    --------
    >>> coherence([[1, 1], [0, 1]])
    0.707107 (exact)
    """
    return Number(NormalizedDesign(X).compute_coherence())


def compatibility(X: Any, support: Any) -> Number:
    """Return the compatibility number φ(S) (Definition 2.1 of Castillo, 2014).

    It is the infimum of ‖Xβ‖₂ √|S| / (‖X‖ ‖βₛ‖₁) over the β whose ℓ¹ norm off S is at most 7 ‖βₛ‖₁.

    Parameters
    ----------
    X
        The design matrix, of shape (n, p).
    support
        The labels or indices of the columns in S.

    Returns
    -------
    Number
        The exact value or, for a large problem, the lower bound √(φ̄(1)² − 15 |S| mc(X)) of
        Lemma 2.1.
    """
    design = NormalizedDesign(X)
    return design.compute_compatibility(design.encoder.find_columns(support))


def sparse_compatibility(X: Any, size: int) -> Number:
    """Return the compatibility number φ̄(s) of sparse vectors (Definition 2.2 of Castillo, 2014).

    It is the infimum of ‖Xβ‖₂ √‖β‖₀ / (‖X‖ ‖β‖₁) over 0 < ‖β‖₀ ≤ s.

    Parameters
    ----------
    X
        The design matrix, of shape (n, p).
    size
        The largest number s of non-zero coefficients.

    Returns
    -------
    Number
        The exact value or, if there are too many subsets, `sparse_singular_value`, which is a lower
        bound by Lemma 2.1.
    """
    design = NormalizedDesign(X)
    sizes = range(1, min(check_count(size, "size"), design.column_count) + 1)
    if sum(math.comb(design.column_count, k) * 2 ** (k - 1) for k in sizes) > MAX_SUBSET_COUNT:
        return design.compute_singular_value(size, kind="lower bound")
    min_square = math.inf
    for subset_size in sizes:
        # The maximum of ‖β‖₁² / ‖Xβ‖² on a subset is that of sᵀ G⁻¹ s over the sign patterns s.
        signs = _enumerate_sign_patterns(subset_size)
        for grams in design.iterate_subset_grams(subset_size):
            if np.linalg.eigvalsh(grams)[:, 0].min() < 1e-14:
                return Number(0.0)
            min_square = min(
                min_square,
                subset_size / float(((signs @ np.linalg.inv(grams)) * signs).sum(axis=2).max()),
            )
    return Number(math.sqrt(min_square))


def sparse_singular_value(X: Any, size: int) -> Number:
    """Return φ̃(s), the infimum of ‖Xβ‖₂ / (‖X‖ ‖β‖₂) over 0 < ‖β‖₀ ≤ s.

    Parameters
    ----------
    X
        The design matrix, of shape (n, p).
    size
        The largest number s of non-zero coefficients.

    Returns
    -------
    Number
        The exact value or, if there are too many subsets, the lower bound √(φ̄(1)² − s mc(X)) of
        Lemma 2.1 of Castillo (2014).
    """
    return NormalizedDesign(X).compute_singular_value(check_count(size, "size"))


def lambda_range(X: Any) -> tuple[float, float]:
    """Return the range of the Laplace slab's rate λ that the regression theorems assume.

    Parameters
    ----------
    X
        The design matrix, of shape (n, p).

    Returns
    -------
    low, high : float
        ‖X‖ / p and 4 ‖X‖ √log p, where ‖X‖ is the largest column norm.
    """
    design = NormalizedDesign(X)
    return (
        design.norm / design.column_count,
        4 * design.norm * math.sqrt(math.log(design.column_count)),
    )


def detection_threshold(
    X: Any, support: Any, *, a: float = 2.0, rate: float | None = None, constant: float = 1.0
) -> Number:
    """Return the magnitude above which the posterior selects the coefficients in `support`.

    It is M √(|S| log p) / (‖X‖ φ(S) ψ̃(S)²), where ψ̃(S) is `sparse_singular_value` at the size
    (2 + 3 / a + 33 λ / (2 φ(S)² ‖X‖ √log p)) |S|.

    Parameters
    ----------
    X
        The design matrix, of shape (n, p).
    support
        The labels or indices of the columns in S.
    a
        The exponent of the size prior π(s) ∝ c^(−s) p^(−a s).
    rate
        The rate λ of the Laplace slab. The default is ‖X‖ / p, the lower end of `lambda_range`.
    constant
        M, which the theorem only requires to be large enough.

    Returns
    -------
    Number
        The threshold, in noise standard deviations. Lower bounds on φ or ψ̃ make it an upper bound,
        which is infinite if either is zero.
    """
    design = NormalizedDesign(X)
    a = check_number(a, "a")
    rate = design.norm / design.column_count if rate is None else check_number(rate, "rate")
    indices = design.encoder.find_columns(support)
    sqrt_log_p = math.sqrt(math.log(design.column_count))
    phi = psi = design.compute_compatibility(indices)
    if phi and sqrt_log_p:
        size = (2 + 3 / a + 33 / phi**2 * rate / (2 * design.norm * sqrt_log_p)) * len(indices)
        psi = design.compute_singular_value(math.floor(min(size, design.column_count)))
    scale = check_number(constant, "constant") * math.sqrt(len(indices)) * sqrt_log_p / design.norm
    return Number(
        scale / (psi**2 * phi) if psi else math.inf,
        "exact" if phi.exact and psi.exact else "upper bound",
    )


class NormalizedDesign:
    """A validated design matrix: `values` is X / ‖X‖, dense or sparse, and `norm` is ‖X‖."""

    def __init__(self, X: Any) -> None:
        self.encoder, matrix = DesignEncoder.from_data(X)
        if not find_complete_rows(matrix, self.encoder.names).all():
            raise InputError("X has missing values. Drop the incomplete rows.")
        matrix = matrix.astype(np.float64)
        self.row_count, self.column_count = matrix.shape
        column_norms = np.sqrt((matrix * matrix).sum(axis=0))
        if not column_norms.any():
            raise InputError("Every entry of X is 0. Pass a matrix with a non-zero column.")
        self.norm = float(column_norms.max())
        self.values, self._column_norms = matrix / self.norm, column_norms / self.norm

    def compute_coherence(self) -> float:
        """Return mc(X), from blocks of the Gram matrix's upper triangle to bound the memory."""
        norms = np.where(self._column_norms, self._column_norms, 1)
        maximum = 0.0
        for start in range(0, self.column_count, block_size := 2**22 // self.column_count + 32):
            correlations = self._compute_gram(slice(start, start + block_size), slice(start, None))
            correlations /= np.outer(norms[start : start + block_size], norms[start:])
            np.fill_diagonal(correlations, 0)
            maximum = max(maximum, float(np.abs(correlations).max()))
        return min(maximum, 1.0)

    def iterate_subset_grams(self, size: int) -> Iterator[Floats]:
        """Yield the Gram matrices of all subsets of `size` columns, as (batch_size, size, size)."""
        if size == 1:
            yield self._column_norms[:, None, None] ** 2
        else:
            gram = self._compute_gram(slice(None), slice(None))
            subsets = combinations(range(self.column_count), size)
            for batch in map(np.array, batched(subsets, 2**20 // size**2 + 1, strict=False)):
                yield gram[batch[:, :, None], batch[:, None]]

    def compute_singular_value(self, size: int, kind: Kind = "exact") -> Number:
        """Return φ̃(size), labeled `kind` if it is found by enumerating the subsets."""
        size = min(size, self.column_count)
        if size > self.row_count:
            return Number(0.0)
        if (
            size > 1
            and math.comb(self.column_count, size) * max(size / 4, 1) ** 2 > MAX_SUBSET_COUNT
        ):
            return self._compute_coherence_bound(size)
        min_eigenvalue = min(
            float(np.linalg.eigvalsh(grams)[:, 0].min())
            for grams in self.iterate_subset_grams(size)
        )
        return Number(math.sqrt(min_eigenvalue) if min_eigenvalue > 1e-14 else 0.0, kind)

    def compute_compatibility(self, support: Indices) -> Number:
        """Return φ(support), from the distance of a polytope to zero for each sign pattern."""
        if not (size := len(support)):
            raise InputError("support is empty. Pass at least one column label or index.")
        rank = min(self.row_count, self.column_count)
        if 2 ** (size - 1) * max(self.column_count * rank**2, 10**6) > MAX_CONE_OPERATION_COUNT:
            return self._compute_coherence_bound((2 * CONE_CONSTANT + 1) * size)
        r_factor = np.asarray(np.linalg.qr(to_dense(self.values), mode="r"))
        off_support = CONE_CONSTANT * np.delete(r_factor, support, axis=1)
        off_support = np.column_stack([off_support, -off_support, np.zeros(rank)])
        # Two extra rows make the weights on and off the support each sum to t. Least squares then
        # gives t = 1 / (1 + d²) and the squared residual d² / (1 + d²), where d is the distance.
        is_on_support = np.arange(size + off_support.shape[1]) < size
        min_distance = math.inf
        for signs in _enumerate_sign_patterns(size):
            vertices = np.column_stack([r_factor[:, support] * signs, off_support])
            weights, _ = nnls(
                np.vstack([vertices, 1e5 * np.where(is_on_support, 1, -1), is_on_support]),
                np.append(np.zeros(rank + 1), 1),
                maxiter=50 * len(is_on_support),
            )
            min_distance = min(
                min_distance,
                float(np.linalg.norm(vertices @ weights) / weights[is_on_support].sum()),
            )
        return Number(math.sqrt(size) * min_distance if min_distance > 1e-8 else 0.0)

    def _compute_coherence_bound(self, multiplier: int) -> Number:
        """Return √(φ̄(1)² − multiplier · mc(X)), the lower bound of Lemma 2.1."""
        square = float(self._column_norms.min()) ** 2 - multiplier * self.compute_coherence()
        return Number(math.sqrt(max(square, 0)), "lower bound")

    def _compute_gram(self, rows: slice, columns: slice) -> Floats:
        return to_dense(self.values[:, rows].T @ self.values[:, columns])


def _enumerate_sign_patterns(size: int) -> Floats:
    """Return every vector of ±1 up to negation, with shape (2 ** (size - 1), size)."""
    return np.array([(1.0, *signs) for signs in product((1.0, -1.0), repeat=size - 1)])
