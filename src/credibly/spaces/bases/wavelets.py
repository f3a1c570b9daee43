"""Orthonormal wavelet bases on [0, 1], and their transforms in linear time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy import pywt
lazy from scipy.sparse import csr_array, eye_array, vstack

from credibly._core import Floats, InputError
from credibly.spaces.bases.boundary_filters import (
    BoundaryFilter,
    get_boundary_filter,
    get_daubechies_filter,
    get_extrapolation_matrix,
)


@dataclass(frozen=True)
class Wavelets:
    """Daubechies wavelets with 1 (Haar) to 8 vanishing moments.

    At the ends they are "corrected", as in Cohen, Daubechies and Vial (1993), or "periodic".
    Coefficients run along the last axis: scaling functions, then the levels from coarse to fine.
    """

    moments: int = 4
    boundary: Literal["corrected", "periodic"] = "corrected"

    def __post_init__(self) -> None:
        if self.moments not in range(1, 9) or not isinstance(self.moments, int | np.integer):
            raise InputError(f"moments must be an integer from 1 to 8, not {self.moments!r}.")
        if self.boundary not in ("corrected", "periodic"):
            raise InputError(f'boundary must be "corrected" or "periodic", not {self.boundary!r}.')

    def sizes(self, n: int) -> list[int]:
        """Return the number of scaling coefficients at each step, coarsest first."""
        min_size = 2 if self._is_periodic(n) else 4 * self.moments
        if n < min_size:
            raise InputError(
                f"{self} needs at least {min_size} values, but there are {n}. Use fewer moments."
            )
        if self.boundary == "periodic" and n & (n - 1):
            raise InputError(
                f'Periodic wavelets need a power of two, not {n:,} values. Use "corrected".'
            )
        sizes = [n]
        while sizes[0] >= min_size:
            sizes.insert(0, sizes[0] // 2)
        return sizes

    def levels(self, n: int) -> Floats:
        """Return the level l of each of n coefficients.

        Level l has about 2ˡ coefficients, and the scaling functions have level 0.

        Returns
        -------
        ndarray of shape (n,)
        """
        sizes = self.sizes(n)
        return np.repeat(np.log2([1, *sizes[:-1]]), np.diff(sizes, prepend=0))

    def transform(self, values: ArrayLike, *, sampled: bool = True) -> Floats:
        """Return the wavelet coefficients.

        Parameters
        ----------
        values
            Samples along the last axis or, if not `sampled`, fine scaling coefficients.
        sampled
            Both transforms are orthogonal. They differ only at the boundaries, where each makes the
            details of its own kind of polynomial vanish.

        Returns
        -------
        ndarray with the shape of `values`
        """

        smooth = np.asarray(values, dtype=np.float64)
        details = []
        for size, boundaries in self._get_steps(smooth.shape[-1], sampled)[::-1]:
            fine = smooth
            smooth, detail = pywt.dwt(
                fine[..., : size - size % 2], _get_filter_bank(self.moments), "periodization"
            )
            detail = np.concatenate([detail, fine[..., : size % 2]], axis=-1)
            for step, boundary_filter in boundaries:
                boundary_view = fine[..., ::step][..., : boundary_filter.scaling.shape[1]]
                smooth[..., ::step][..., : len(boundary_filter.scaling)] = (
                    boundary_view @ boundary_filter.scaling.T
                )
                detail[..., ::step][..., : len(boundary_filter.wavelets)] = (
                    boundary_view @ boundary_filter.wavelets.T
                )
            details.append(detail)
        return np.concatenate([smooth, *details[::-1]], axis=-1)

    def inverse(self, coefficients: ArrayLike, *, sampled: bool = True) -> Floats:
        """Invert `transform`.

        Returns
        -------
        ndarray with the shape of `coefficients`
        """

        coefficient_array = np.array(coefficients, dtype=np.float64)
        smooth = coefficient_array[..., : self.sizes(coefficient_array.shape[-1])[0]]
        for size, boundaries in self._get_steps(coefficient_array.shape[-1], sampled):
            detail = coefficient_array[..., size // 2 : size]
            fine = np.zeros((*coefficient_array.shape[:-1], size))
            for step, boundary_filter in boundaries:
                for source, rows in (
                    (smooth, boundary_filter.scaling),
                    (detail, boundary_filter.wavelets),
                ):
                    boundary_view = source[..., ::step][..., : len(rows)]
                    fine[..., ::step][..., : rows.shape[1]] += boundary_view @ rows
                    boundary_view[...] = 0
            inner = pywt.idwt(
                smooth, detail[..., : size // 2], _get_filter_bank(self.moments), "periodization"
            )
            fine[..., : size - size % 2] += inner
            smooth = fine
        return smooth

    def evaluate(self, coefficients: ArrayLike, at: ArrayLike) -> Floats:
        """Evaluate the series with these coefficients, a power of two of them, at points of [0, 1].

        Returns
        -------
        ndarray of shape (..., point_count)
        """
        fine = self.inverse(coefficients, sampled=False)
        return np.asarray(fine @ self.evaluate_scaling_functions(fine.shape[-1], np.ravel(at)).T)

    def project(self, values: Floats, n: int) -> Floats:
        """Return the first n coefficients of a function, from its values at fine cell midpoints."""
        midpoints = (np.arange(len(values)) + 0.5) / len(values)
        return self.transform(
            values @ self.evaluate_scaling_functions(n, midpoints) / len(values), sampled=False
        )

    def evaluate_scaling_functions(self, n: int, coordinates: Floats) -> Any:
        """Return the n finest scaling functions (columns) at each point (rows), sparse."""

        if not np.all((coordinates >= 0) & (coordinates <= 1)):
            raise InputError("at must lie in [0, 1], where wavelets are defined. Rescale it.")
        moments, support_size = self.moments, 2 * self.moments - 1
        cells = np.minimum(coordinates * n, n - 1).astype(np.intp)
        values = math.sqrt(n) * _evaluate_translates(moments, coordinates * n - cells)
        # Over the whole line's φ(nx − m), for m = 1 − N…n + N − 2.
        columns = (cells[:, None] + np.arange(support_size)).ravel()
        layout = (values.ravel(), columns, support_size * np.arange(len(cells) + 1))
        translates = csr_array(layout, shape=(len(cells), n + support_size - 1))
        identity = eye_array(n, format="csr")
        if self._is_periodic(n):
            return translates @ identity[np.arange(1 - moments, n + moments - 1) % n]
        left, right = (
            (boundary_filter.inverse_sqrt @ get_extrapolation_matrix(moments)[:, 1:]).T
            for _, boundary_filter in self._get_boundary_filters(None)
        )
        boundaries = (
            csr_array(left) @ identity[:moments],
            csr_array(right[::-1, ::-1]) @ identity[-moments:],
        )
        return translates @ vstack([boundaries[0], identity[moments:-moments], boundaries[1]])

    def sum_abs_terms(self, amplitudes: Floats, at: Floats, power: Literal[1, 2]) -> Floats:
        """Return Σₖ |amplitudesₖ ψₖ|^power at each point."""
        values = self.evaluate_scaling_functions(len(amplitudes), at).T
        total = np.zeros(len(at))
        for groups in self._partition_disjoint(amplitudes):
            total += (np.abs(self.inverse(groups, sampled=False) @ values) ** power).sum(axis=0)
        return total

    def compute_sample_covariances(self, sds: Floats) -> tuple[Floats, Floats]:
        """Return each sample's variance and lag-1 covariance, for independent coefficients."""
        variances, covariances = np.zeros(len(sds)), np.zeros(len(sds) - 1)
        for samples in map(self.inverse, self._partition_disjoint(sds)):
            variances += np.einsum("ij,ij->j", samples, samples)
            covariances += np.einsum("ij,ij->j", samples[:, :-1], samples[:, 1:])
        return variances, covariances

    def _partition_disjoint(self, coefficients: Floats) -> Iterator[Floats]:
        """Yield the coefficients, partitioned into rows of functions with disjoint supports."""
        counts = np.diff([0, *self.sizes(len(coefficients))])
        period = 1 << (3 * self.moments).bit_length()
        groups = np.concatenate(
            [period * level + np.arange(count) % period for level, count in enumerate(counts)]
        )
        labels = np.unique(groups)[:, None]
        step = 2**19 // len(groups) + 1
        for first in range(0, len(labels), step):
            yield coefficients * (groups == labels[first : first + step])

    def _is_periodic(self, n: int) -> bool:
        return self.boundary == "periodic" or (self.moments == 1 and not n & (n - 1))

    def _get_boundary_filters(
        self, odd: tuple[bool, ...] | None
    ) -> list[tuple[int, BoundaryFilter]]:
        """Return each boundary's direction and filter. An extra sample goes to the right one."""
        even = None if odd is None else (False,) * len(odd)
        return [
            (1, get_boundary_filter(self.moments, mirrored=False, history=even)),
            (-1, get_boundary_filter(self.moments, mirrored=True, history=odd)),
        ]

    def _get_steps(
        self, n: int, sampled: bool
    ) -> list[tuple[int, list[tuple[int, BoundaryFilter]]]]:
        """Return the fine size and the boundary filters of each step, coarsest first."""
        sizes = self.sizes(n)[1:]
        if not sampled and n & (n - 1):
            raise InputError(f"A wavelet series has a power of two of coefficients, not {n:,}.")
        if self._is_periodic(n):
            return [(size, []) for size in sizes]
        odd = tuple(size % 2 == 1 for size in sizes[::-1])
        return [
            (size, self._get_boundary_filters(odd[: len(odd) - k] if sampled else None))
            for k, size in enumerate(sizes)
        ]


@cache
def _get_filter_bank(moments: int) -> Any:

    return pywt.Wavelet(filter_bank=pywt.orthogonal_filter_bank(get_daubechies_filter(moments)))


def _evaluate_translates(moments: int, fractions: Floats) -> Floats:
    """Return φ(u − m) for m = 1 − N…N − 1 (columns), at each u in [0, 1] (rows).

    Each binary digit of u applies one of two matrices (Daubechies and Lagarias, 1992).
    """
    products, start = _get_digit_products(moments)
    digits = np.minimum(fractions * 2.0**54, 2**54 - 2).astype(np.int64)
    values = np.empty((len(digits), len(start)))
    for rows in np.array_split(np.arange(len(digits)), len(digits) // 4096 + 1):
        vector = np.tile(start[:, None], (len(rows), 1, 1))
        for shift in range(0, 54, 6):
            vector = products[(digits[rows] >> shift) & 63] @ vector
        values[rows] = vector[:, :, 0]
    return values


@cache
def _get_digit_products(moments: int) -> tuple[Floats, Floats]:
    """Return the matrix product for each group of six digits, and the values at u = 0."""
    taps = np.pad(get_daubechies_filter(moments), 4 * moments)
    m = np.arange(1 - moments, moments)
    # φ(u − m) = √2 Σₖ hₖ φ(2u − 2m − k), and 2u = digit + the next fraction.
    digit_matrices = [
        math.sqrt(2) * taps[m - 2 * m[:, None] + digit + 5 * moments - 1] for digit in (0, 1)
    ]
    products = np.eye(len(m))[None]
    for _ in range(6):
        products = np.concatenate([matrix @ products for matrix in digit_matrices])
    start = np.linalg.matrix_power(digit_matrices[0], 200) @ np.full(len(m), 1 / len(m))
    return products, start / start.sum()
