"""Priors with independent coefficients of any distribution, in an orthonormal basis."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Protocol, Self

import numpy as np

from credibly._core import Floats, Seed, check_count, check_draw_count, check_number, check_type
from credibly.priors.base import (
    BasisOptions,
    CoefficientBlock,
    Expansion,
    FunctionPrior,
    WhiteNoiseRemainder,
    get_smoothness_grid,
)
from credibly.priors.distributions import Laplace, Law, Normal
from credibly.priors.eigenvalues import CovarianceEigenvalues, Function, Projection
from credibly.spaces import Domain, Space, Wavelets
from credibly.spaces.bases.basis import TransformBasis
from credibly.spaces.interval import UNIT_INTERVAL

SAMPLE_BASIS_SIZE = 1024  # The coefficients in a draw from the prior.


class OrthonormalTransform(Protocol):
    """An orthonormal basis on [0, 1] with a fast transform, along the last axis."""

    def sizes(self, n: int) -> list[int]:
        """Return where each level of n coefficients ends. The first level is the coarsest."""

    def transform(self, values: Any, *, sampled: bool = True) -> Floats: ...
    def inverse(self, coefficients: Any, *, sampled: bool = True) -> Floats: ...
    def evaluate(self, coefficients: Any, at: Any) -> Floats: ...
    def project(self, values: Floats, n: int) -> Floats:
        """Return the first n coefficients of a function, from its values at fine cell midpoints."""

    def sum_abs_terms(self, amplitudes: Floats, at: Floats, power: Literal[1, 2]) -> Floats:
        """Return Σₖ |amplitudesₖ ψₖ|^power at each point."""

    def compute_sample_covariances(self, sds: Floats) -> tuple[Floats, Floats]:
        """Return each sample's variance and lag-1 covariance, for independent coefficients."""


class ProductPrior(FunctionPrior):
    """A prior with independent coefficients in the basis of a fast orthonormal transform."""

    @property
    @abstractmethod
    def transform(self) -> OrthonormalTransform: ...

    @abstractmethod
    def get_blocks(self, n: int) -> list[CoefficientBlock]:
        """Return the distributions of the first n coefficients, at a fixed smoothness.

        Coefficients before the first block have a flat prior, and those after the last are zero.
        """

    def get_fixed_priors(self) -> list[Self]:
        """Return the priors of the hyperparameter grid, which are equally probable."""
        return [prior for prior, _ in self.get_hyperparameter_grid(BasisOptions(0))]

    def count_unpenalized(self, n: int) -> int:
        """Return how many of the first n coefficients have a flat prior."""
        return int(self.get_fixed_priors()[0].get_blocks(n)[0].rows.start)

    def expand(self, options: BasisOptions) -> Expansion:
        return self.expand_blocks(self.get_blocks(options.basis_size), options.basis_size)

    def expand_blocks(self, blocks: Sequence[CoefficientBlock], n: int) -> Expansion:
        """Return the series whose first n coefficients follow `blocks`."""
        size = max(blocks[-1].rows.stop, blocks[0].rows.start)
        sds = np.concatenate([(block.law.scale or 1) * block.scale_factors for block in blocks])
        finer = self.get_blocks(16 * n)[-1]
        omitted = finer.scale_factors[n - finer.rows.start :] if finer.rows.start < n else sds[:0]
        remainder = WhiteNoiseRemainder(((finer.law.scale or 1) ** 2 * float(omitted @ omitted),))
        basis = TransformBasis(self.transform, n, size)
        return Expansion(basis, sds, remainder if finer.rows.stop > n else None, blocks)

    def sample_coefficients(self, n: int, draw_count: int, rng: np.random.Generator) -> Floats:
        """Draw the first n coefficients, taking an estimated scale as 1 and weight as ½."""
        priors = self.get_fixed_priors()
        values = np.zeros((draw_count, n))
        assignments = rng.integers(len(priors), size=draw_count)
        for index in np.unique(assignments):
            paths = np.flatnonzero(assignments == index)
            for rows, scale_factors, law, weight in priors[index].get_blocks(n):
                shape = (len(paths), len(scale_factors))
                draws = law.with_scale(law.scale or 1).sample(draws=math.prod(shape), rng=rng)
                is_nonzero = rng.random(shape) < (0.5 if weight is None else weight)
                values[paths, rows] = scale_factors * draws.reshape(shape) * is_nonzero
        return values

    def sample(
        self, at: Any = None, *, draws: int = 1000, rng: Seed = None, space: Domain = UNIT_INTERVAL
    ) -> Floats:
        space = self.get_prior_domain(space)
        coordinates = np.linspace(0, 1, 257) if at is None else space.to_coordinates(at, "at")
        draws = check_draw_count(draws, max(len(coordinates), SAMPLE_BASIS_SIZE))
        coefficients = self.sample_coefficients(
            SAMPLE_BASIS_SIZE, draws, np.random.default_rng(rng)
        )
        return self.transform.evaluate(coefficients, coordinates)


class WaveletPrior(ProductPrior):
    moments: int
    boundary: Literal["corrected", "periodic"]

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.transform  # Its constructor validates `moments` and `boundary`.

    @property
    def transform(self) -> Wavelets:
        return Wavelets(self.moments, self.boundary)


def scale_distribution(law: Law | None, scale: float | None) -> Law:
    """Return a coefficient's distribution before decay: `law`, by default normal, times `scale`."""
    law = law or Normal()
    return replace(law, scale=scale and scale * (law.scale or 1))  # type: ignore[type-var]


@dataclass(frozen=True)
class Wavelet(WaveletPrior):
    """A wavelet series with independent coefficients.

    Those at level l are scale · 2^(−l (½ + smoothness)) (l + 1)^(−log_power) times draws from
    `law`, which is standard normal by default. `Uniform()` gives a prior on a Hölder ball. `levels`
    keeps only the first 2^levels coefficients; otherwise there are as many as observations.
    """

    smoothness: float | None = None
    scale: float | None = None
    law: Law | None = None
    log_power: float = 0.0
    levels: int | None = None
    moments: int = 4
    boundary: Literal["corrected", "periodic"] = "corrected"

    hyperparameters = ("smoothness", "scale")

    def __post_init__(self) -> None:
        check_type(self.law, "The law of Wavelet", Law | None, "cr.priors.Laplace()")
        check_number(self.log_power, "The log_power of Wavelet", closed=True)
        if self.levels is not None:
            check_count(self.levels, "The levels of Wavelet")
        super().__post_init__()

    @property
    def regularity(self) -> float:
        return self.smoothness or 0.0

    def get_hyperparameter_grid(self, options: BasisOptions) -> list[tuple[Self, float]]:
        return get_smoothness_grid(self, self.smoothness)

    def get_blocks(self, n: int) -> list[CoefficientBlock]:
        levels = self.transform.levels(n)
        coarsest = self.transform.sizes(n)[0]
        scale_factors = np.exp(self._compute_log_scale_factors(levels))
        stop = n if self.levels is None else int(np.count_nonzero(np.round(levels) < self.levels))
        law = scale_distribution(self.law, self.scale)
        # With an estimated scale the scaling functions are unpenalised, so adding a constant to the
        # data adds it to the fit.
        rows = slice(0 if self.scale else coarsest, stop)
        return [CoefficientBlock(rows, scale_factors[rows], law)]

    @property
    def is_gaussian(self) -> bool:
        return self.law in (None, Normal(), Normal(1))

    def compute_eigenvalues(
        self, unpooled_count: int, space: Space | None = None
    ) -> CovarianceEigenvalues:
        """Return the variances of normal coefficients, as `GaussianPrior` does."""
        coarsest = self.transform.sizes(1024)[0]

        def log_variances(ranks: Floats) -> Floats:
            levels = np.where(ranks > coarsest, np.floor(np.log2(np.maximum(ranks - 0.5, 1))), 0)
            return np.where(
                levels < (self.levels or np.inf),
                2 * self._compute_log_scale_factors(levels),
                -np.inf,
            )

        return CovarianceEigenvalues.from_formula(
            log_variances, max(unpooled_count, coarsest)
        ).rescale(self.scale or 1)

    def project(self, function: Function, space: Space | None = None) -> Projection:
        return Projection.from_transform(partial(self.transform.project, n=2**15), function)

    def covariance(self, s: Any, *, space: Any = UNIT_INTERVAL) -> Floats:
        """Compute the covariance between the points `s`, for normal coefficients.

        Terms beyond the first 4,096 are treated as white noise.

        Returns
        -------
        ndarray of shape (len(s), len(s))
        """
        log_variances, counts = self.compute_eigenvalues(4096)
        paths = self.transform.evaluate(
            np.diag(np.exp(log_variances[:4096] / 2)), space.to_coordinates(s, "s")
        )
        return np.asarray(
            paths.T @ paths + counts[4096:] @ np.exp(log_variances[4096:]) * np.eye(len(s))
        )

    def _compute_log_scale_factors(self, levels: Floats) -> Floats:
        decay = (0.5 + self.regularity) * math.log(2)
        return -decay * levels - self.log_power * np.log1p(levels)


@dataclass(frozen=True)
class SparseWavelet(WaveletPrior):
    """At each level, a coefficient is drawn from `slab` with probability `weight`, else it is zero.

    A weight or scale of `None` is estimated at each level (Johnstone and Silverman, 2005). The
    scaling functions have a flat prior.
    """

    slab: Law = field(default_factory=Laplace)
    weight: float | None = None
    moments: int = 4
    boundary: Literal["corrected", "periodic"] = "corrected"

    hyperparameters = ()  # Each level has its own.
    scale = None

    def __post_init__(self) -> None:
        check_type(self.slab, "The slab of SparseWavelet", Law, "cr.priors.Laplace()")
        if self.weight is not None:
            check_number(self.weight, "The weight of SparseWavelet", 0, 1, closed=True)
        super().__post_init__()

    regularity = math.inf
    is_gaussian = False

    def get_blocks(self, n: int) -> list[CoefficientBlock]:
        bounds = itertools.pairwise(self.transform.sizes(n))
        return [
            CoefficientBlock(slice(a, b), np.ones(b - a), self.slab, self.weight) for a, b in bounds
        ]
