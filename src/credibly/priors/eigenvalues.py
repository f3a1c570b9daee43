"""A Gaussian prior in its Karhunen–Loève basis: the eigenvalues, and a function's coefficients."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import Floats, InputError
from credibly.spaces.bases.cosine import CosineTransform

Function = Callable[[Floats], ArrayLike]

# High ranks are pooled on a logarithmic grid, nearly up to overflow.
POOLS_PER_OCTAVE, OCTAVE_COUNT = 64, 960


class CovarianceEigenvalues(NamedTuple):
    """The variances of a prior's coefficients, as logarithms because they soon underflow.

    Each entry stands for `counts` coefficients: one for the leading entries, and a pool for later
    ones.
    """

    log_variances: Floats
    counts: Floats

    @classmethod
    def from_sds(cls, sds: Floats) -> Self:
        with np.errstate(divide="ignore"):
            return cls(2 * np.log(sds), np.ones(len(sds)))

    @classmethod
    def from_formula(
        cls,
        log_variance: Callable[[Floats], Floats],
        unpooled_count: int,
        leading: Floats | None = None,
    ) -> Self:
        """Tabulate a function of the rank k = 1, 2, …, after any known `leading` log variances.

        At least `unpooled_count` ranks are not pooled. No pool straddles a power of two.
        """
        leading = np.zeros(0) if leading is None else leading
        pool_start = 1 << (max(unpooled_count, len(leading)) - 1).bit_length()
        edges = pool_start * 2 ** (
            np.arange(POOLS_PER_OCTAVE * OCTAVE_COUNT + 1) / POOLS_PER_OCTAVE
        )
        ranks: Floats = np.append(
            np.arange(len(leading) + 1.0, pool_start + 1, dtype=float),
            (edges[1:] + edges[:-1] + 1) / 2,
        )
        with np.errstate(over="ignore"):
            log_variances = np.append(leading, log_variance(ranks))
        return cls(log_variances, np.append(np.ones(pool_start), np.diff(edges)))

    def rescale(self, scale: float) -> Self:
        return self._replace(log_variances=self.log_variances + 2 * np.log(scale))


class Projection(NamedTuple):
    """A function's leading coefficients, and the squared norm of the residual."""

    coefficients: Floats
    squared_residual: float

    @classmethod
    def from_quadrature(cls, eigenfunctions: Floats, weights: Floats, values: Floats) -> Self:
        """Project onto `eigenfunctions`, orthonormal columns at the nodes of a quadrature."""
        coefficients = (weights * values) @ eigenfunctions
        return cls(coefficients, float(weights @ (values - eigenfunctions @ coefficients) ** 2))

    @classmethod
    def from_transform(cls, transform: Callable[[Floats], Floats], function: Function) -> Self:
        """Transform values at midpoints. The finest coefficients count as the residual."""
        coefficients = transform(evaluate_function(function, (np.arange(2**18) + 0.5) / 2**18))
        leading, trailing = np.split(coefficients, [len(coefficients) // 4])
        return cls(leading, float(trailing @ trailing))

    @classmethod
    def from_cosine_transform(cls, function: Function) -> Self:
        return cls.from_transform(lambda f: CosineTransform().project(f, len(f)), function)


def evaluate_function(function: Function, points: Floats) -> Floats:
    values = np.asarray(function(points), np.float64)
    if values.shape not in ((), (len(points),)) or not np.isfinite(values).all():
        raise InputError(
            "A function must take an array of points, and return a finite value for each."
        )
    return np.broadcast_to(values, len(points))
