"""Numba kernels for the undecimated wavelet transform and for tabulated shrinkage."""

import numpy as np
from numpy.typing import NDArray

from credibly._core import Floats, Indices
from credibly._core.jit import jit_compile

OUTPUT_BLOCK_SIZE = 2048  # A block of outputs stays in the CPU cache while every tap is added.


@jit_compile
def add_filtered(values: Floats, taps: Floats, stride: int, offset: int, out: Floats) -> None:
    """Add a circular correlation: out[i] += Σₖ taps[k] values[(i + offset + k stride) mod n]."""
    for block_start in range(0, len(values), OUTPUT_BLOCK_SIZE):
        block = out[block_start : block_start + OUTPUT_BLOCK_SIZE]
        for k, tap in enumerate(taps):
            source_start = (block_start + offset + k * stride) % len(values)
            source = values[source_start : source_start + len(block)]
            for i in range(len(source)):
                block[i] += tap * source[i]
            wrapped = block[len(source) :]
            for i in range(len(wrapped)):
                wrapped[i] += tap * values[i]


@jit_compile
def sample_shifted_series(
    sds: NDArray[np.float32],
    low_pass: Floats,
    high_pass: Floats,
    offsets: Indices,
    rng: np.random.Generator,
    out: Floats,
) -> None:
    """Fill each row of `out` by the decimated inverse transform of normal coefficients.

    `offsets` has those of the two filters (columns) at each level, as in `add_filtered`.
    """
    depth, period, half_length = len(offsets), sds.shape[1], len(low_pass) // 2
    # The position of each level's first approximation coefficient, and their number.
    starts, sizes = np.zeros(depth + 1, np.intp), np.full(depth + 1, out.shape[1])
    parities = np.zeros(depth, np.intp)
    values, details, even, odd = np.empty((4, out.shape[1] + 4 * half_length))
    for row in range(len(out)):
        for level in range(depth):
            parities[level] = rng.random() < 0.5
            lead = 2 * half_length - 2 + parities[level]
            starts[level + 1] = starts[level] - (lead << level) - offsets[level, 0]
            sizes[level + 1] = (sizes[level] + lead + 1) // 2
        _draw_level(sds[depth], starts[depth] % period, 1 << depth, rng, values[: sizes[depth]])
        for level in range(depth - 1, -1, -1):
            first = (starts[level + 1] + offsets[level, 0] - offsets[level, 1]) % period
            _draw_level(sds[level], first, 2 << level, rng, details[: sizes[level + 1]])
            count = sizes[level + 1] - half_length + 1
            for phase, sums in enumerate((even[:count], odd[:count])):
                sums[:] = 0
                for k in range(half_length):
                    low, high = low_pass[2 * k + phase], high_pass[2 * k + phase]
                    coarse, fine = values[half_length - 1 - k :], details[half_length - 1 - k :]
                    for i in range(count):
                        sums[i] += low * coarse[i] + high * fine[i]
            target, parity = out[row] if level == 0 else values, parities[level]
            for i in range(sizes[level]):
                target[i] = odd[(i + parity) >> 1] if (i + parity) & 1 else even[(i + parity) >> 1]


@jit_compile
def _draw_level(
    sds: NDArray[np.float32], position: int, step: int, rng: np.random.Generator, out: Floats
) -> None:
    for i in range(len(out)):
        out[i] = sds[position] * rng.standard_normal()
        position += step
        while position >= len(sds):
            position -= len(sds)


@jit_compile
def bin_magnitudes(details: Floats, knots_per_unit: float, counts: Floats) -> None:
    """Add each |detail| to `counts` by linear binning, clipping it to the last knot."""
    for detail in details:
        position = min(abs(detail) * knots_per_unit, len(counts) - 1.000001)
        knot = np.uintp(position)
        counts[knot] += 1 - (position - knot)
        counts[knot + np.uintp(1)] += position - knot


@jit_compile
def interpolate_table(details: Floats, knots_per_unit: float, table: Floats, out: Floats) -> None:
    """Write to `out` the linear interpolant of `table` at each |detail|."""
    for i in range(len(details)):
        position = min(abs(details[i]) * knots_per_unit, len(table) - 1.000001)
        knot = np.uintp(position)
        out[i] = table[knot] + (position - knot) * (table[knot + np.uintp(1)] - table[knot])
