"""Credible sets of functions, in terms of their observed coefficients."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import Floats, InputError, check_number, to_vector
from credibly.inference.bands import get_draw_count
from credibly.priors.eigenvalues import Function
from credibly.spaces.norms import get_holder_weights

Center = Literal["data", "mean"]
HolderRadius = float | Literal["posterior"] | None


class ObservedCoefficients(Protocol):
    """The posterior of the coefficients that were observed, and their basis."""

    @property
    def regularity(self) -> float: ...
    def get_observed(self) -> Floats: ...
    def mean(self) -> Floats: ...
    def sample_batches(self, draw_count: int, rng: np.random.Generator) -> Iterator[Floats]: ...
    def project_function(self, function: Function) -> Floats:
        """Return the coefficients of a function."""

    def compute_envelope(self, centers: Floats, half_widths: Floats, at: Any) -> Floats:
        """Return Σₖ centersₖ ψₖ and Σₖ half_widthsₖ |ψₖ|, with shape (2, point_count)."""


@dataclass(frozen=True, eq=False)
class CredibleSet(ABC):
    """A ball about `centre`, intersected with the Hölder ball |fₖ| ≤ boundsₖ."""

    radius: float
    holder_radius: float
    centre: Floats = field(repr=False)
    weights: Floats = field(repr=False)  # Zero for a coefficient that is missing.
    bounds: Floats = field(repr=False)
    _coefficients: ObservedCoefficients = field(repr=False)

    @classmethod
    def from_level(
        cls,
        level: float,
        coefficients: ObservedCoefficients,
        weights: Floats,
        rng: np.random.Generator,
        centre: Center,
        holder_radius: HolderRadius,
        smoothness: float | None,
    ) -> Self:
        """Return the set that contains `level` of the posterior."""
        level = check_number(level, "level", 0, 1)
        if centre not in ("data", "mean"):
            raise InputError(f'centre must be "data" or "mean", but it is {centre!r}.')
        if holder_radius is None and smoothness is not None:
            raise InputError("smoothness sets the Hölder ball, so it needs holder_radius too.")
        observed = coefficients.get_observed()
        decay = np.ones(len(weights))
        weights = ~np.isnan(observed) * weights
        center = np.nan_to_num(observed) if centre == "data" else coefficients.mean()
        if holder_radius is not None:
            if smoothness is None and math.isinf(coefficients.regularity):
                raise InputError(
                    "This prior has no smoothness for the Hölder ball. Pass smoothness."
                )
            decay = get_holder_weights(
                len(weights), coefficients.regularity if smoothness is None else smoothness
            )

        distances, holder_norms = np.hstack(
            [
                [cls.norm(draw_count - center, weights), (np.abs(draw_count) / decay).max(axis=1)]
                for draw_count in coefficients.sample_batches(2 * get_draw_count(level), rng)
            ]
        )
        if holder_radius == "posterior":
            limit = float(np.quantile(holder_norms, 1 - (1 - level) / 10))
        else:
            limit = (
                math.inf if holder_radius is None else check_number(holder_radius, "holder_radius")
            )
        radius = float(
            np.quantile(np.where(holder_norms <= limit, distances, np.inf), level, method="higher")
        )
        if math.isinf(radius):
            raise InputError(
                f"The Hölder ball of radius {limit:g} contains less than {level:g} of the "
                "posterior. Raise holder_radius, or lower smoothness."
            )
        return cls(radius, limit, center, weights, limit * decay, coefficients)

    @staticmethod
    @abstractmethod
    def norm(differences: Floats, weights: Floats) -> Floats: ...

    def contains(self, f: ArrayLike | Function) -> bool:
        """Test whether the set contains `f`: a function, or its coefficients padded with zeros.

        Returns
        -------
        bool
        """
        leading = (
            self._coefficients.project_function(f)
            if callable(f)
            else to_vector(f, "f")[: len(self.centre)]
        )
        values = np.pad(leading, (0, len(self.centre) - len(leading)))
        is_near = self.norm(values - self.centre, self.weights) <= self.radius
        return bool(is_near and np.all(np.abs(values) <= self.bounds))


class Ellipsoid(CredibleSet):
    """The f with Σₖ weightsₖ (fₖ − centreₖ)² ≤ radius²."""

    @staticmethod
    def norm(differences: Floats, weights: Floats) -> Floats:
        return np.asarray(np.sqrt(differences**2 @ weights))

    @property
    def diameter(self) -> float:
        """The diameter in L². With a Hölder ball it is an upper bound.

        Two members differ by d with Σ wₖdₖ² ≤ 4 radius² and |dₖ| ≤ 2 boundsₖ. The longest such d
        fills the coefficients in order of increasing weight.
        """
        order = np.argsort(self.weights, kind="stable")
        order = order[self.weights[order] > 0]
        weights, bounds = self.weights[order], self.bounds[order]
        cumulative = np.minimum(np.cumsum(weights * bounds**2), self.radius**2)
        return 2 * math.sqrt(np.sum(np.diff(cumulative, prepend=0) / weights))


class MultiscaleSet(CredibleSet):
    """The f with weightsₖ |fₖ − centreₖ| ≤ radius for every k: a box."""

    @staticmethod
    def norm(differences: Floats, weights: Floats) -> Floats:
        return np.asarray((np.abs(differences) * weights).max(axis=-1))

    @property
    def diameter(self) -> float:
        """The diameter in L²."""
        return 2 * float(np.linalg.norm(self._compute_box()[1]))

    def band(self, at: Any) -> tuple[Floats, Floats]:
        """Compute the least and greatest value of its members at each point: a sup-norm band.

        Returns
        -------
        low, high : ndarray of shape (point_count,)
        """
        center, half_width = self._coefficients.compute_envelope(*self._compute_box(), at)
        return center - half_width, center + half_width

    def _compute_box(self) -> tuple[Floats, Floats]:
        """Return the centre and half-width of each side."""
        with np.errstate(divide="ignore"):
            half_widths = self.radius / self.weights
        low = np.maximum(self.centre - half_widths, -self.bounds)
        high = np.minimum(self.centre + half_widths, self.bounds)
        if np.isinf(high).any():
            raise InputError("A missing coefficient leaves this set unbounded. Pass holder_radius.")
        return (low + high) / 2, (high - low) / 2
