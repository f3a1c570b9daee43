"""The compiled loops of `CubicGramBuilder`. A point's local coordinate u runs from −1 to 1."""

from credibly._core import Floats, Indices
from credibly._core.jit import jit_compile


@jit_compile
def accumulate_cell_moments(
    coordinates: Floats,
    y: Floats,
    sqrt_weights: Floats,
    starts: Indices,
    centers: Floats,
    half_width: float,
    blocks: Floats,
    ends: Floats,
) -> None:
    """With a = √weight · (1, u, u², u³, y): each cell's Σ aaᵀ, Σ ΔaΔaᵀ, and first and last a."""
    for cell in range(len(centers)):
        gram, difference_gram, previous = (
            blocks[0, cell],
            blocks[1, cell],
            (0.0, 0.0, 0.0, 0.0, 0.0),
        )
        for i in range(starts[cell], starts[cell + 1]):
            u, sqrt_weight = (
                (coordinates[i] - centers[cell]) / half_width,
                sqrt_weights[min(i, len(sqrt_weights) - 1)],
            )
            a = (
                sqrt_weight,
                sqrt_weight * u,
                sqrt_weight * u * u,
                sqrt_weight * u * u * u,
                sqrt_weight * y[i],
            )
            if i == starts[cell]:
                previous = a
                for j in range(5):
                    ends[0, cell, j] = a[j]
            for j in range(5):
                for k in range(j + 1):
                    gram[j, k] += a[j] * a[k]
                    difference_gram[j, k] += (a[j] - previous[j]) * (a[k] - previous[k])
            previous = a
        for j in range(5):
            ends[1, cell, j] = previous[j]
            for k in range(j):
                gram[k, j], difference_gram[k, j] = gram[j, k], difference_gram[j, k]


@jit_compile
def evaluate_cell_cubics(
    coordinates: Floats,
    starts: Indices,
    centers: Floats,
    half_width: float,
    powers: Floats,
    out: Floats,
) -> None:
    """Evaluate each cell's cubic at its points."""
    for cell in range(len(centers)):
        c = powers[cell]
        for i in range(starts[cell], starts[cell + 1]):
            u = (coordinates[i] - centers[cell]) / half_width
            out[i] = c[0] + u * (c[1] + u * (c[2] + u * c[3]))
