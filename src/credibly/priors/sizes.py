"""Priors on the number of non-zero values, k = 0…n. Given k, every support is equally likely."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from credibly._core import (
    Floats,
    Indices,
    InputError,
    Seed,
    check_count,
    check_draw_count,
    check_number,
    raise_for_invalid_rows,
)


def log_choose(n: int) -> Floats:
    """Return log C(n, k) for k = 0…n."""
    k = np.arange(1.0, n // 2 + 1)
    first_half = _cumulate_log_ratios(0.0, (n + 1 - k) / k)
    return np.concatenate([first_half, first_half[: n - n // 2][::-1]])


def _cumulate_log_ratios(first: float, ratios: Floats) -> Floats:
    """Return the logs of a sequence from its ratios: three times as fast as log-gamma."""
    log_values = np.zeros(len(ratios) + 1)
    np.cumsum(np.log(ratios), out=log_values[1:])
    log_values += first
    return log_values


def log_sum_exp(log_values: Floats) -> float:
    """Return log Σ exp, skipping the many terms that are below rounding error."""
    maximum = float(log_values.max())
    return maximum + math.log(np.exp(log_values[log_values >= maximum - 60] - maximum).sum())


class SizePrior(ABC):
    """A distribution πₙ on k = 0…n. A new one is a frozen dataclass with `log_weights`."""

    @abstractmethod
    def log_weights(self, n: int) -> Floats:
        """Return the log prior probability of one support of each size: log πₙ(k) − log C(n, k)."""

    @property
    def estimates_weight(self) -> bool:
        """Whether a fit must first estimate the fraction of non-zero values."""
        return False

    def with_weight(self, weight: float) -> Self:
        """Return this prior with that fraction set to `weight`, if it is to be estimated."""
        return self

    def log_probabilities(self, n: int) -> Floats:
        """Compute log πₙ(k) for k = 0…n.

        Returns
        -------
        ndarray of shape (n + 1,)
        """
        return self.log_weights(check_count(n, "n")) + log_choose(n)

    def sample(self, n: int, *, draws: int = 1000, rng: Seed = None) -> Indices:
        """Draw the number of non-zero values among `n`.

        Returns
        -------
        ndarray of shape (draws,)
        """
        pmf = np.exp(self.log_probabilities(n))
        return np.random.default_rng(rng).choice(n + 1, check_draw_count(draws), p=pmf / pmf.sum())


def _to_log_weights(log_pmf: Floats) -> Floats:
    return log_pmf - log_sum_exp(log_pmf) - log_choose(len(log_pmf) - 1)


@dataclass(frozen=True)
class Binomial(SizePrior):
    """Each value is non-zero with probability `weight`, independently.

    A weight of `None` is estimated as in Johnstone and Silverman (2004): by marginal likelihood,
    subject to the posterior median's threshold being at most √(2 log n) standard errors.
    """

    weight: float | None = None

    def __post_init__(self) -> None:
        if self.weight is not None:
            check_number(self.weight, "The weight of Binomial", 0, 1, closed=True)

    @property
    def estimates_weight(self) -> bool:
        return self.weight is None

    def with_weight(self, weight: float) -> Self:
        return type(self)(weight) if self.weight is None else self

    def log_weights(self, n: int) -> Floats:
        if self.weight is None:
            raise InputError(
                f"{self} has no weight until it is fitted. Specify one, such as weight=0.1."
            )
        k = np.arange(n + 1.0)
        if self.weight in (0, 1):
            return np.where(k == n * self.weight, 0.0, -np.inf)
        return k * math.log(self.weight) + (n - k) * math.log1p(-self.weight)


@dataclass(frozen=True)
class BetaBinomial(SizePrior):
    """Binomial, with a weight drawn from Beta(a, b). The thesis takes a = 1 and b = n + 1."""

    a: float
    b: float

    def __post_init__(self) -> None:
        check_number(self.a, "The a of BetaBinomial")
        check_number(self.b, "The b of BetaBinomial")

    def log_weights(self, n: int) -> Floats:
        k = np.arange(float(n))
        log_empty_support = float(betaln(self.a, self.b + n) - betaln(self.a, self.b))
        return _cumulate_log_ratios(log_empty_support, (self.a + k) / (self.b + k[::-1]))


@dataclass(frozen=True)
class Complexity(SizePrior):
    """The complexity prior πₙ(k) ∝ exp(−a k log(b n / k))."""

    a: float
    b: float

    def __post_init__(self) -> None:
        check_number(self.a, "The a of Complexity")
        check_number(self.b, "The b of Complexity")

    def log_weights(self, n: int) -> Floats:
        k = np.arange(1.0, n + 1)
        return _to_log_weights(np.append(0.0, -self.a * k * np.log(self.b * n / k)))


@dataclass(frozen=True)
class PowerComplexity(SizePrior):
    """The complexity prior πₙ(k) ∝ c⁻ᵏ n⁻ᵃᵏ."""

    a: float
    c: float

    def __post_init__(self) -> None:
        check_number(self.a, "The a of PowerComplexity", closed=True)
        check_number(self.c, "The c of PowerComplexity")

    def log_weights(self, n: int) -> Floats:
        return _to_log_weights(-np.arange(n + 1.0) * (math.log(self.c) + self.a * math.log(n)))


@dataclass(frozen=True, init=False, eq=False, repr=False)
class CustomSize(SizePrior):
    """Any prior: `log_pmf[k]` for k = 0…n, up to a constant. `-inf` forbids a size."""

    log_pmf: Floats

    def __init__(self, log_pmf: ArrayLike) -> None:
        if callable(log_pmf):
            raise TypeError("log_pmf must be an array. Pass the function's values at k = 0…n.")
        log_values = np.array(log_pmf, dtype=np.float64)
        if log_values.ndim != 1:
            raise InputError(
                f"log_pmf must have one number per k = 0…n, but has shape {log_values.shape}."
            )
        invalid = np.isnan(log_values) | (log_values == np.inf)
        raise_for_invalid_rows(
            invalid, log_values, "log_pmf", "be finite or -inf", "Use -inf to forbid a size."
        )
        if not np.isfinite(log_values).any():
            raise InputError("log_pmf forbids every size. Make at least one entry finite.")
        log_values.flags.writeable = False
        object.__setattr__(self, "log_pmf", log_values)

    def __repr__(self) -> str:
        return f"CustomSize(on 0…{len(self.log_pmf) - 1})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CustomSize) and np.array_equal(self.log_pmf, other.log_pmf)

    def __hash__(self) -> int:
        return hash((self.log_pmf + 0.0).tobytes())  # Adding zero turns −0 into 0.

    def log_weights(self, n: int) -> Floats:
        if len(self.log_pmf) != n + 1:
            raise InputError(
                f"log_pmf has {len(self.log_pmf):,} entries, but {n:,} values (not counting "
                f"missing ones) need {n + 1:,}. Pass one entry for each k = 0…{n}."
            )
        return _to_log_weights(self.log_pmf - self.log_pmf.max())
