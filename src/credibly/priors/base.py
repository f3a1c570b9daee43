"""The interface of every prior on functions: hyperparameters, and an expansion in a basis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from credibly._core import Floats, InputError, Seed, check_number, format_prior
from credibly.priors.distributions import Law
from credibly.spaces import Domain, Space
from credibly.spaces.bases.basis import Basis, evaluate_expansion
from credibly.spaces.interval import UNIT_INTERVAL

SMOOTHNESS_GRID = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)


class TruncationRemainder(Protocol):
    """The part of a process that a finite expansion omits. It is independent of the terms."""

    def compute_variance(self, coordinates: Floats, order: int) -> Floats: ...

    def sample(
        self, coordinates: Floats, order: int, draw_count: int, rng: np.random.Generator
    ) -> Floats:
        """Draw the derivative of `order`, with shape (draw_count, point_count)."""


@dataclass(frozen=True)
class WhiteNoiseRemainder:
    """High-frequency terms, approximated as white noise of their mean variance."""

    variances: tuple[float, ...]  # By order of derivative. The last applies to all higher orders.

    def compute_variance(self, coordinates: Floats, order: int) -> Floats:
        return np.full(len(coordinates), self.variances[min(order, len(self.variances) - 1)])

    def sample(
        self, coordinates: Floats, order: int, draw_count: int, rng: np.random.Generator
    ) -> Floats:
        sds = np.sqrt(self.compute_variance(coordinates, order))
        return sds * rng.normal(size=(draw_count, len(coordinates)))


class CoefficientBlock(NamedTuple):
    """Coefficients that are `scale_factors` times draws from `law`, or else zero.

    Each is non-zero with probability `weight`. A scale or weight of `None` is estimated.
    """

    rows: slice
    scale_factors: Floats
    law: Law
    weight: float | None = 1.0


@dataclass(frozen=True, eq=False)
class Expansion:
    """The process Σₖ sdsₖ Zₖ basisₖ + remainder, with independent Zₖ.

    The Zₖ are standard normal unless there are `blocks`. Then they follow the blocks' distributions
    at scale 1, and `sds` starts at the first block: any earlier coefficients have a flat prior.
    """

    basis: Basis
    sds: Floats
    remainder: TruncationRemainder | None = None
    blocks: Sequence[CoefficientBlock] = ()

    def compute_remainder_variance(self, coordinates: Floats, order: int = 0) -> Floats:
        if not self.remainder:
            return np.zeros(len(coordinates))
        return self.remainder.compute_variance(coordinates, order)

    def compute_covariance(self, s: Floats, t: Floats) -> Floats:
        """Return the covariance between rows of coordinates, with a white noise remainder."""
        covariance = evaluate_expansion(self.basis, t, self.basis.evaluate(s) * self.sds**2)
        is_equal = (s[:, None] == t).all(axis=2)
        return np.asarray(covariance + is_equal * self.compute_remainder_variance(t))


class BasisOptions(NamedTuple):
    """The requirements on an expansion."""

    basis_size: int  # Approximate. A prior that is finite, or nearly so, uses the size it needs.
    domain: Domain = UNIT_INTERVAL
    points: Floats | None = None  # Sorted coordinates where the remainder should vanish if it can.
    # Whether the prior may be changed so as not to constrain the ends of an interval, or favour
    # one connected component of a graph.
    pad_boundary: bool = False

    @property
    def space(self) -> Space | None:
        """The domain, if priors on it are defined by its own eigenpairs and not on [0, 1]."""
        return self.domain if isinstance(self.domain, Space) else None


class FunctionPrior(ABC):
    """A prior on functions.

    Each of its `hyperparameters` is a field that is either fixed, or `None` and estimated.
    """

    hyperparameters: ClassVar[tuple[str, ...]] = ("scale",)
    scale: float | None

    def __post_init__(self) -> None:
        for name, value in self.fixed_hyperparameters.items():
            check_number(value, f"The {name} of {type(self).__name__}")

    @property
    def fixed_hyperparameters(self) -> dict[str, float]:
        values = {name: getattr(self, name) for name in self.hyperparameters}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def depends_on_units(self) -> bool:
        """Whether a hyperparameter is fixed in the units of x or of the function."""
        return bool(self.fixed_hyperparameters.keys() - {"smoothness"})

    @property
    def is_estimated(self) -> bool:
        """Whether the data determine its scale and resolution, so its domain may be transformed."""
        return not self.depends_on_units

    @property
    def is_gaussian(self) -> bool:
        """Whether it is a Gaussian process once its hyperparameters are fixed."""
        return True

    @property
    @abstractmethod
    def regularity(self) -> float:
        """The supremum of the orders of derivative that paths have, at fixed hyperparameters."""

    @abstractmethod
    def expand(self, options: BasisOptions) -> Expansion:
        """Return the series of a prior from `get_hyperparameter_grid`."""

    @abstractmethod
    def sample(
        self, at: Any = None, *, draws: int = 1000, rng: Seed = None, space: Domain = UNIT_INTERVAL
    ) -> Floats:
        """Draw functions from the prior.

        An estimated scale is taken as 1, and any other estimated hyperparameter is drawn from its
        prior.

        Parameters
        ----------
        at
            The points. The default is 257 equally spaced ones, or those of `space.quadrature()`.
        draws
            The number of functions.
        rng
            A seed or a generator.
        space
            The domain.

        Returns
        -------
        ndarray of shape (draws, point_count)
        """

    def get_hyperparameter_grid(self, options: BasisOptions) -> list[tuple[Self, float]]:
        """Return the priors to integrate over, from rough to smooth, with their log weights.

        In each of them every hyperparameter but the scale is fixed.
        """
        return [(self, 0.0)]

    def get_prior_domain(self, domain: Domain) -> Domain:
        """Return the domain on which this prior is defined, for data on `domain`."""
        return require_ordered_domain(self, domain)

    def get_exact_basis_size(self, domain: Domain) -> int | None:
        """Return how many eigenfunctions of a space represent the prior exactly, if few enough."""
        return None

    def check_fixed(self) -> None:
        """Raise `InputError` if any hyperparameter is estimated."""
        if names := [n for n in self.hyperparameters if n not in self.fixed_hyperparameters]:
            raise InputError(
                f"{format_prior(self)} estimates its {' and '.join(names)}, so it is not one "
                f"Gaussian process. Specify every parameter, as in {names[-1]}=1."
            )


def compute_undersmoothing_factor(row_count: float, smoothness: float) -> float:
    """Return the multiplier of the prior variance used for simultaneous bands.

    It is ``min(2 log n, 2 ** (2 * smoothness + 1))``. The estimated scale fits the typical
    coefficient, but a band must hold at the worst point, and the largest of n coefficients is about
    ``sqrt(2 log n)`` times the typical one. The second term stops at one more dyadic level.
    """
    return float(min(2 * math.log(max(row_count, math.e)), 2 ** (2 * smoothness + 1)))


def require_ordered_domain(prior: object, domain: Domain) -> Domain:
    """Return `domain`, or raise `InputError` if it is not the interval that `prior` needs."""
    if not domain.is_ordered:
        raise InputError(
            f"{format_prior(prior)} is a prior on an interval. On {domain}, use HeatKernel, or "
            "Series with normal coefficients."
        )
    return domain


def get_smoothness_grid[Prior](
    prior: Prior, smoothness: float | None, grid: Sequence[float] = SMOOTHNESS_GRID
) -> list[tuple[Prior, float]]:
    """Return the hyperparameter grid of a prior whose smoothness is fixed or uniform on `grid`."""
    values = grid if smoothness is None else [smoothness]
    return [(replace(prior, smoothness=value), 0.0) for value in values]  # type: ignore[type-var]
