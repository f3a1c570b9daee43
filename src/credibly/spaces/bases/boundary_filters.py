"""Boundary filters for Daubechies wavelets, derived as in Cohen, Daubechies and Vial (1993).

Let φ have N vanishing moments and support [1 − N, N]. On the half line, keep the φ(x − m) with
m ≥ N, and replace the rest by N edge functions Σ_{m < N} p(m) φ(x − m), one for each polynomial p
of degree below N. The space still holds those polynomials, and it is refinable:

    coarse edge functions = A · fine edge functions + B · fine inner functions.

So their Gram matrices satisfy Γ_coarse = A Γ_fine Aᵀ + B Bᵀ. On the interval, Γ is the fixed point
of that map. For samples it starts from the identity, which gives an orthogonal transform whose
details vanish on polynomial sequences right up to the ends, and that tends to the first.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
lazy import pywt

from credibly._core import Floats


@cache
def get_daubechies_filter(moments: int) -> Floats:
    """Return the least asymmetric low-pass filter hₖ, for k = 1 − N…N."""

    taps = np.array(pywt.Wavelet(f"sym{moments}" if moments > 1 else "haar").rec_lo)
    # The tables hold 12 digits, and the edges magnify errors. Newton's method adds the rest.
    size = len(taps)
    vanishing = np.linspace(-1, 1, size) ** np.arange(moments)[:, None] * (-1) ** np.arange(size)
    for _ in range(2):
        shifts = [np.eye(size, k=2 * m) + np.eye(size, k=-2 * m) for m in range(moments)]
        errors = [taps @ shift @ taps / 2 - (m == 0) for m, shift in enumerate(shifts)]
        slopes = np.vstack([np.array(shifts) @ taps, vanishing])
        taps = taps - np.linalg.solve(slopes, np.r_[errors, vanishing @ taps])
    return taps


def to_high_pass(taps: Floats) -> Floats:
    return np.asarray(taps[::-1] * (-1.0) ** np.arange(len(taps)))


def get_extrapolation_matrix(moments: int) -> Floats:
    """Return the Lagrange polynomials of the points 0…N − 1 (rows) at m = −N…N − 1 (columns)."""
    m, nodes = np.arange(-moments, moments, 1.0), range(moments)
    factors = ([(m - j) / (k - j) if j != k else 1 + 0 * m for j in nodes] for k in nodes)
    return np.array([np.prod(factor, axis=0) for factor in factors])


class BoundaryFilter(NamedTuple):
    """One step of the transform at one boundary, acting on the first few fine coefficients."""

    scaling: Floats
    wavelets: Floats
    # Γ^(−½), which makes the coarse edge functions orthonormal.
    inverse_sqrt: Floats


@cache
def get_boundary_filter(
    moments: int, *, mirrored: bool, history: tuple[bool, ...] | None
) -> BoundaryFilter:
    """Return the filter of one step of the transform at one boundary.

    `history` says whether each step so far, this one last, had an extra sample at this boundary
    because its length was odd. `None` gives the limit: the filter of the basis on the interval.
    """
    taps = get_daubechies_filter(moments)[:: -1 if mirrored else 1]
    has_extra_sample = bool(history and history[-1])
    width, position_count = 3 * moments - 1 + has_extra_sample, 5 * moments

    def shift_filter(filter_: Floats, shifts: range) -> Floats:
        """Return the filter at each coarse position (rows), over the fine positions from 0."""
        index = (
            np.arange(position_count)
            - 2 * np.array(shifts)[:, None]
            - has_extra_sample
            + moments
            - 1
        )
        return np.where((index >= 0) & (index < len(taps)), filter_[index % len(taps)], 0.0)

    refinement = (
        get_extrapolation_matrix(moments) @ shift_filter(taps, range(-moments, moments))[:, :width]
    )
    if history is None:
        fine = np.eye(moments)
        for _ in range(70):  # The map contracts by half.
            fine = _orthonormalize(refinement, fine)[1]
    elif len(history) > 1:
        fine = get_boundary_filter(moments, mirrored=mirrored, history=history[:-1]).inverse_sqrt
    else:
        fine = np.eye(moments)
    scaling, inverse_sqrt = _orthonormalize(refinement, fine)

    # The boundary wavelets span the orthogonal complement. Take its most localised basis.
    inner = np.vstack(
        [shift_filter(f, range(moments, 2 * moments + 1)) for f in (taps, to_high_pass(taps))]
    )
    others = np.vstack([scaling, inner[:, :width]])
    complement = np.linalg.eigh(others.T @ others)[1][:, : moments + has_extra_sample]
    wavelets = (complement @ np.linalg.eigh(complement.T * np.arange(width) @ complement)[1]).T
    peaks = np.take_along_axis(wavelets, np.abs(wavelets).argmax(axis=1)[:, None], axis=1)
    return BoundaryFilter(scaling, wavelets * np.sign(peaks), inverse_sqrt)


def _orthonormalize(refinement: Floats, fine_inverse_sqrt: Floats) -> tuple[Floats, Floats]:
    """Return Löwdin's orthonormal boundary functions, and the matrix that produces them."""
    size = len(fine_inverse_sqrt)
    raw = np.hstack([refinement[:, :size] @ np.linalg.inv(fine_inverse_sqrt), refinement[:, size:]])
    left, lengths, right = np.linalg.svd(raw, full_matrices=False)
    return left @ right, left / lengths @ left.T
