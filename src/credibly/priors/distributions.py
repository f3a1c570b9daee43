"""Symmetric scale families on the real line: slabs, and distributions of coefficients.

A `scale` of `None` is estimated from the data.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, gammaincc, gammainccinv

from credibly._core import Floats, InputError, Seed, check_draw_count, check_number
from credibly._numerics import normal
from credibly.priors.scalar_posterior import ScalarUpdate
from credibly.priors.scalar_posterior.normal_mixture import NormalMixture
from credibly.priors.scalar_posterior.quadrature import QuadraturePositivePart
from credibly.priors.scalar_posterior.two_sided import LaplacePositivePart, TwoSidedUpdate


class Law(ABC):
    """A symmetric, unimodal scale family.

    A new one is a frozen dataclass with a `scale` field, `_log_standard_pdf` and
    `_sample_standard`.
    """

    scale: float | None
    is_normal: ClassVar[bool] = False
    _bound: ClassVar[float] = math.inf  # Where the support ends, at scale 1.

    def __post_init__(self) -> None:
        if self.scale is not None:
            check_number(self.scale, f"The scale of {type(self).__name__}")

    @abstractmethod
    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        """Return the log density at scale 1, for magnitudes from 0 to the end of the support."""

    @abstractmethod
    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        """Draw at scale 1. The signs of the draws are ignored."""

    @property
    def heavy_tailed(self) -> bool:
        """Whether the tails are at least as heavy as Laplace's, as optimal contraction requires."""
        return True

    @property
    def tail_index(self) -> float:
        """The supremum of the orders of its finite moments."""
        return math.inf

    def to_scale_mixture(self) -> ScaleMixture | None:
        """Return itself if it is a normal scale mixture, else one with no lighter tails."""
        return Cauchy(self.scale) if self.heavy_tailed else None

    def with_scale(self, scale: float) -> Self:
        """Return this distribution with the specified `scale`."""
        return replace(self, scale=scale)  # type: ignore[type-var]

    def log_pdf(self, values: ArrayLike) -> Floats:
        """Compute the log density.

        Returns
        -------
        ndarray with the shape of `values`
        """
        scale = self._require_scale()
        magnitude = np.abs(np.asarray(values, dtype=np.float64)) / scale
        log_densities = self._log_standard_pdf(np.atleast_1d(magnitude)).reshape(
            np.shape(magnitude)
        ) - math.log(scale)
        return np.where(magnitude > self._bound, -np.inf, log_densities)

    def sample(self, *, draws: int = 1000, rng: Seed = None) -> Floats:
        """Draw independent values.

        Returns
        -------
        ndarray of shape (draws,)
        """
        draws = check_draw_count(draws)
        rng = np.random.default_rng(rng)
        signs = np.where(rng.random(draws) < 0.5, -1.0, 1.0)
        return self._require_scale() * signs * self._sample_standard(draws, rng)

    def condition_on(self, z: Floats, se: Floats) -> ScalarUpdate:
        """Return the posterior of θ / se, for θ from this prior and z = θ / se + N(0, 1)."""
        scale = self._require_scale() / se
        return TwoSidedUpdate(
            partial(QuadraturePositivePart, self._log_standard_pdf, self._bound, scale), z
        )

    def _require_scale(self) -> float:
        if self.scale is None:
            raise InputError(f"{self} has no scale until it is fitted. Specify one, as in scale=1.")
        return self.scale


class ScaleMixture(Law):
    """N(0, v), for a random variance v."""

    def to_scale_mixture(self) -> ScaleMixture:
        return self

    def sample_variances(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """Draw the variance v."""
        return self._require_scale() ** 2 * self._sample_standard_variances(shape, rng)

    def sample_posterior_variances(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Draw the variance v conditional on each of `values`."""
        scale = self._require_scale()
        return scale**2 * self._sample_standard_posterior_variances(np.abs(values) / scale, rng)

    @abstractmethod
    def _sample_standard_variances(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> Floats: ...

    @abstractmethod
    def _sample_standard_posterior_variances(
        self, magnitude: Floats, rng: np.random.Generator
    ) -> Floats: ...


class StudentScaleMixture(ScaleMixture):
    df: float

    @property
    def tail_index(self) -> float:
        return self.df

    def _sample_standard_variances(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> Floats:
        return self.df / (rng.chisquare(self.df, shape) + 1e-100)

    def _sample_standard_posterior_variances(
        self, magnitude: Floats, rng: np.random.Generator
    ) -> Floats:
        return (self.df + magnitude * magnitude) / rng.chisquare(self.df + 1, magnitude.shape)


@dataclass(frozen=True)
class Laplace(ScaleMixture):
    """Density ∝ exp(−|θ| / scale). The lasso's λ is 1 / scale."""

    scale: float | None = None

    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        return -magnitude - math.log(2)

    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return rng.exponential(size=draw_count)

    def _sample_standard_variances(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> Floats:
        return rng.exponential(2, shape)

    def _sample_standard_posterior_variances(
        self, magnitude: Floats, rng: np.random.Generator
    ) -> Floats:
        # 1 / v is inverse Gaussian. This is the draw of Michael, Schucany and Haas (1976), in a
        # form that keeps its precision at any size.
        half = rng.chisquare(1, magnitude.shape) / 2
        larger = magnitude + half + np.sqrt(half * (half + 2 * magnitude))
        return np.where(
            rng.random(magnitude.shape) * (larger + magnitude) < larger,
            larger,
            magnitude**2 / larger,
        )

    def condition_on(self, z: Floats, se: Floats) -> ScalarUpdate:
        return TwoSidedUpdate(partial(LaplacePositivePart, se / self._require_scale()), z)


@dataclass(frozen=True)
class Normal(ScaleMixture):
    """N(0, scale²). Its light tails shrink large values too far."""

    scale: float | None = None
    is_normal: ClassVar[bool] = True

    heavy_tailed = False

    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        return normal.log_pdf(magnitude)

    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return rng.standard_normal(draw_count)

    def _sample_standard_variances(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> Floats:
        return np.ones(shape)

    def _sample_standard_posterior_variances(
        self, magnitude: Floats, rng: np.random.Generator
    ) -> Floats:
        return np.ones(magnitude.shape)

    def condition_on(self, z: Floats, se: Floats) -> ScalarUpdate:
        return NormalMixture(
            np.ones(1), np.zeros(1), np.full(1, self._require_scale())
        ).condition_on(z, se)


@dataclass(frozen=True)
class Cauchy(StudentScaleMixture):
    """Density ∝ 1 / (1 + (θ / scale)²)."""

    scale: float | None = None
    df: ClassVar[float] = 1.0  # type: ignore[misc]

    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        return -np.log(math.pi * (1 + magnitude * magnitude))

    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return rng.standard_cauchy(draw_count)


@dataclass(frozen=True)
class QuasiCauchy(Law):
    """N(0, scale² (1/v − 1)) with v ~ Beta(½, 1), from Johnstone and Silverman (2004)."""

    scale: float | None = None

    tail_index = 1.0

    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        # The density is (1 − θ R(θ)) / √(2π), with R Mills's ratio.
        log_ratio = normal.log_mills_ratio(magnitude)
        excess = normal.compute_excess_moments(magnitude, log_ratio)[0]
        return log_ratio + np.log(excess) - normal.LOG_SQRT_TWO_PI

    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return rng.normal(0, np.sqrt(1 / rng.beta(0.5, 1, draw_count) - 1))


@dataclass(frozen=True)
class StudentT(StudentScaleMixture):
    """Student's t distribution with `df` degrees of freedom, times `scale`."""

    df: float
    scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self.df, "The df of StudentT")

    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        log_normalizer = math.log(self.df) / 2 + float(betaln(0.5, self.df / 2))
        return -(self.df + 1) / 2 * np.log1p(magnitude * magnitude / self.df) - log_normalizer

    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return rng.standard_t(self.df, draw_count)


@dataclass(frozen=True)
class ExpPower(Law):
    """Density ∝ exp(−|θ / scale|^power)."""

    power: float
    scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self.power, "The power of ExpPower")

    @property
    def heavy_tailed(self) -> bool:
        return self.power <= 1

    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        return -(magnitude**self.power) - (math.log(2) + math.lgamma(1 + 1 / self.power))

    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return rng.random(draw_count) * rng.gamma(1 + 1 / self.power, size=draw_count) ** (
            1 / self.power
        )


@dataclass(frozen=True)
class Uniform(Law):
    """Uniform on [−scale, scale]."""

    scale: float | None = None
    _bound: ClassVar[float] = 1.0

    heavy_tailed = False

    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        return np.full_like(magnitude, -math.log(2))

    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return rng.random(draw_count)


@dataclass(frozen=True)
class PolynomialTail(Law):
    """Density ∝ 1 / (1 + |θ / scale|^power)."""

    power: float
    scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self.power, "The power of PolynomialTail", low=1)

    @property
    def tail_index(self) -> float:
        return self.power - 1

    def to_scale_mixture(self) -> ScaleMixture:
        df = self.tail_index
        # This narrowing keeps the two medians of |θ| close.
        return StudentT(df, self.scale and self.scale * min(max(df**-0.25, 0.65), 1))

    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        angle = math.pi / self.power
        with np.errstate(divide="ignore"):
            log_power = self.power * np.log(magnitude)
        log_sum: Floats = np.maximum(log_power, 0) + np.log1p(np.exp(-np.abs(log_power)))
        return -log_sum - math.log(2 * angle / math.sin(angle))

    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        inverse = 1 / self.power  # |θ|^power is a ratio of gamma variables.
        return (
            rng.gamma(inverse, size=draw_count) / rng.gamma(1 - inverse, size=draw_count)
        ) ** inverse


@dataclass(frozen=True)
class StretchedExponential(Law):
    """Density ∝ exp(−(1 + |θ / scale|)^(1 − tau)), for 0 ≤ tau < 1."""

    tau: float
    scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        # Nearer to 1, typical values pass 1e200.
        check_number(self.tau, "The tau of StretchedExponential", 0, 0.99, closed=True)

    def _log_standard_pdf(self, magnitude: Floats) -> Floats:
        order = 1 / (1 - self.tau)
        log_normalizer = math.lgamma(1 + order) + math.log(2 * gammaincc(order, 1))
        return -((1 + magnitude) ** (1 - self.tau)) - log_normalizer

    def _sample_standard(self, draw_count: int, rng: np.random.Generator) -> Floats:
        order = 1 / (1 - self.tau)  # (1 + |θ|)^(1 − tau) is a gamma variable given that it is > 1.
        gammas = gammainccinv(order, (1 - rng.random(draw_count)) * gammaincc(order, 1))
        return gammas.astype(np.float64) ** order - 1
