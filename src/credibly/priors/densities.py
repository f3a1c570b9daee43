"""Priors on densities and distributions, written on [0, 1]."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, expit, softmax, xlog1py, xlogy

from credibly._core import (
    Floats,
    InputError,
    Seed,
    check_count,
    check_draw_count,
    check_number,
    raise_for_invalid_rows,
    to_vector,
)
from credibly.priors.base import require_ordered_domain
from credibly.priors.piecewise_constant import (
    DirichletHistogram,
    PiecewiseConstantDistribution,
    PolyaTreeDistribution,
    TreeLevel,
    sample_dirichlet,
    sample_log_gamma,
)
from credibly.spaces import Domain, Interval
from credibly.spaces.interval import UNIT_INTERVAL

MAX_TREE_DEPTH = 12
MAX_DEGREE = 512


class DensityPrior(ABC):
    """A prior on densities over an interval."""

    def sample(
        self,
        at: Any = None,
        *,
        draws: int = 1000,
        rng: Seed = None,
        space: Interval = UNIT_INTERVAL,
    ) -> Floats:
        """Draw densities at the points `at`, by default 257 equally spaced ones.

        An estimated parameter is drawn from the grid that it has for 1,000 observations.

        Returns
        -------
        ndarray of shape (draws, point_count)
        """
        require_ordered_domain(self, space)
        coordinates = np.linspace(0, 1, 257) if at is None else space.to_coordinates(at, "at")
        draws = check_draw_count(draws, max(len(coordinates), 1024))
        rng = np.random.default_rng(rng)
        return np.array([self._sample_one(coordinates, rng) for _ in range(draws)]) / space.volume

    def get_prior_domain(self, domain: Domain) -> Domain:
        """Return `domain`, which must be ordered."""
        return require_ordered_domain(self, domain)

    @abstractmethod
    def _sample_one(self, coordinates: Floats, rng: np.random.Generator) -> Floats: ...

    def _check_count(self, name: str, value: int | None, maximum: int) -> None:
        """Check that a parameter is `None`, or an integer from 1 to `maximum`."""
        label = f"The {name} of {type(self).__name__}"
        if value is not None and check_count(value, label) > maximum:
            raise InputError(f"{label} can be at most {maximum:,}, but it is {value:,}.")


class ConjugateDensityPrior(DensityPrior):
    """A conjugate prior on piecewise constant densities."""

    @abstractmethod
    def get_components(self, n: float) -> dict[Any, PiecewiseConstantDistribution]:
        """Return the equally probable mixture components for n observations, by fixed prior."""

    def _sample_one(self, coordinates: Floats, rng: np.random.Generator) -> Floats:
        components = list(self.get_components(1000).values())
        component = components[rng.integers(len(components))]
        cells = np.maximum(np.ceil(coordinates * component.cell_count).astype(np.intp) - 1, 0)
        return np.asarray(component.sample(1, rng)[0, cells])


@dataclass(frozen=True)
class Histogram(ConjugateDensityPrior):
    """Equal bins, whose probabilities are Dirichlet with this `concentration` each.

    `concentration` is one number, or one for each bin. If `bins` is `None`, it is uniform on 1, 2,
    4, …, up to the number of observations or 4,096.
    """

    bins: int | None = None
    concentration: ArrayLike = 1.0

    @property
    def depends_on_units(self) -> bool:
        """Whether the bins are fixed in the units of x."""
        return bool(self.bins)

    def __post_init__(self) -> None:
        label = "The concentration of Histogram"
        if np.ndim(self.concentration):
            values = to_vector(self.concentration, label)
            raise_for_invalid_rows(~(values > 0), values, label, "be positive", "1 is uniform.")
            if self.bins not in (None, len(values)):
                raise InputError(f"{label} has {len(values)} values, for {self.bins} bins.")
            object.__setattr__(self, "concentration", tuple(values.tolist()))
            object.__setattr__(self, "bins", len(values))
        else:
            check_number(self.concentration, label)
        self._check_count("bins", self.bins, 2**MAX_TREE_DEPTH)

    def get_components(self, n: float) -> dict[Any, PiecewiseConstantDistribution]:
        levels = range(min(int(math.log2(max(n, 1))), MAX_TREE_DEPTH) + 1)
        return {
            Histogram(bins, self.concentration): DirichletHistogram(
                np.full(bins, self.concentration, float)
            )
            for bins in ([self.bins] if self.bins else [2**level for level in levels])
        }


@dataclass(frozen=True)
class PolyaTree(ConjugateDensityPrior):
    """A Pólya tree that bisects [0, 1] `levels` times.

    At level l = 0, 1, …, a left half's fraction is Beta(aₗ, aₗ), where aₗ = concentration · 4^(l ·
    smoothness), which suits that Hölder smoothness (Castillo, 2017). An estimated smoothness is ¼,
    ½, ¾ or 1. If `adaptive`, a node is split in this way with probability 2⁻ˡ, and otherwise
    exactly in half (Castillo and Mismer, 2021); an unspecified smoothness is then 0. By default
    `levels` is ⅔ log₂ n, rounded up, and at most 12.
    """

    smoothness: float | None = None
    concentration: float = 1.0
    levels: int | None = None
    adaptive: bool = False

    def __post_init__(self) -> None:
        if self.smoothness is not None:
            check_number(self.smoothness, "The smoothness of PolyaTree", 0, 2, closed=True)
        check_number(self.concentration, "The concentration of PolyaTree")
        self._check_count("levels", self.levels, MAX_TREE_DEPTH)

    def get_components(self, n: float) -> dict[Any, PiecewiseConstantDistribution]:
        levels = self.levels or min(math.ceil(math.log2(n + 1) * 2 / 3), MAX_TREE_DEPTH)
        grid = (0.0,) if self.adaptive else (0.25, 0.5, 0.75, 1.0)
        return {
            PolyaTree(smoothness, self.concentration, levels, self.adaptive): PolyaTreeDistribution(
                [self._build_level(level, smoothness) for level in range(levels)]
            )
            for smoothness in (grid if self.smoothness is None else (self.smoothness,))
        }

    def _build_level(self, level: int, smoothness: float) -> TreeLevel:
        shapes = np.full(2**level, self.concentration * 4 ** (level * smoothness), float)
        return TreeLevel(shapes, shapes, np.full(2**level, 2.0**-level if self.adaptive else 1.0))


@dataclass(frozen=True)
class Bernstein(DensityPrior):
    """Σⱼ wⱼ Beta(j + 1, degree − j + 1) over j = 0…degree, with Dirichlet weights (Petrone, 1999).

    Each weight has this `concentration`. A degree of `None` is estimated among the powers of √2.
    """

    degree: int | None = None
    concentration: float = 1.0

    def __post_init__(self) -> None:
        check_number(self.concentration, "The concentration of Bernstein")
        self._check_count("degree", self.degree, MAX_DEGREE)

    def get_degree_grid(self, n: float) -> list[int]:
        max_degree = min(max(n, 1), MAX_DEGREE // 2)
        grid = {round(2 ** (step / 2)) for step in range(int(2 * math.log2(max_degree)) + 1)}
        return [self.degree] if self.degree else sorted(grid)

    @staticmethod
    def evaluate_kernels(degree: int, coordinates: Floats) -> Floats:
        """Return each Beta density (columns) at each point (rows)."""
        j, t = np.arange(degree + 1.0), coordinates[:, None]
        log_values = xlogy(j, t) + xlog1py(degree - j, -t) - betaln(j + 1, degree - j + 1)
        return np.asarray(np.exp(np.maximum(log_values, -300)))

    def _sample_one(self, coordinates: Floats, rng: np.random.Generator) -> Floats:
        degree = int(rng.choice(self.get_degree_grid(1000)))
        weights = sample_dirichlet(np.full(degree + 1, float(self.concentration)), 1, rng)[0]
        return np.asarray(self.evaluate_kernels(degree, coordinates) @ weights)


@dataclass(frozen=True)
class KernelMixture(DensityPrior):
    """A mixture of the densities ∝ exp((mode · A(t) + B(t)) / width²) on [0, 1].

    The weights are Dirichlet with this `concentration` each, a mode is uniform, and a log width is
    normal about log 0.1 with sd 1. If `components` is `None`, k of them have probability 2⁻ᵏ.
    """

    components: int | None = None
    concentration: float = 1.0

    LOG_WIDTH = math.log(0.1)
    MAX_COMPONENT_COUNT = 64

    def __post_init__(self) -> None:
        check_number(self.concentration, f"The concentration of {type(self).__name__}")
        self._check_count("components", self.components, self.MAX_COMPONENT_COUNT)

    @staticmethod
    @abstractmethod
    def compute_statistics(coordinates: Floats) -> Floats:
        """Return the sufficient statistics A and B, with shape (2, point_count)."""

    def sample_components(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw three rows: the log of a gamma weight, the logit of a mode, and a log width."""
        log_weights = sample_log_gamma(np.full(count, float(self.concentration)), 1, rng)[0]
        return np.array(
            [log_weights, rng.logistic(size=count), rng.normal(self.LOG_WIDTH, 1, count)]
        )

    def _sample_one(self, coordinates: Floats, rng: np.random.Generator) -> Floats:
        log_weights, logits, log_widths = self.sample_components(
            self.components or int(rng.geometric(0.5)), rng
        )
        natural = (
            np.column_stack([expit(logits), np.ones(len(logits))]) / np.exp(2 * log_widths)[:, None]
        )
        fine = natural @ self.compute_statistics((np.arange(4096) + 0.5) / 4096)
        log_values = natural @ self.compute_statistics(np.clip(coordinates, 1e-15, 1 - 1e-15))
        maximum = fine.max(axis=1, keepdims=True)
        totals = np.exp(fine - maximum).mean(axis=1)
        return np.asarray(softmax(log_weights) / totals @ np.exp(log_values - maximum))


@dataclass(frozen=True)
class GaussianMixture(KernelMixture):
    """A location-scale mixture of normal densities, truncated to [0, 1]. A width is an sd."""

    @staticmethod
    def compute_statistics(coordinates: Floats) -> Floats:
        return np.array([coordinates, -(coordinates**2) / 2])


@dataclass(frozen=True)
class BetaMixture(KernelMixture):
    """A mixture of Beta(1 + ν · mode, 1 + ν (1 − mode)) densities, where ν = 1 / (2 width)²."""

    @staticmethod
    def compute_statistics(coordinates: Floats) -> Floats:
        return np.array([np.log(coordinates / (1 - coordinates)) / 4, np.log1p(-coordinates) / 4])


@dataclass(frozen=True)
class DirichletProcess:
    """A random distribution about `base`, worth `concentration` observations (Ferguson, 1973).

    `base` has `cdf` and `ppf`, as SciPy's distributions do. If `None`, it is uniform over the range
    of the data. A concentration of 0 gives the Bayesian bootstrap (Rubin, 1981).
    """

    concentration: float = 1.0
    base: Any = None

    def __post_init__(self) -> None:
        check_number(self.concentration, "The concentration of DirichletProcess", closed=True)
        if self.base is not None and not (hasattr(self.base, "cdf") and hasattr(self.base, "ppf")):
            raise TypeError(
                "The base of DirichletProcess must have cdf and ppf, as scipy.stats.norm() does, "
                f"but it is {self.base!r}."
            )

    def sample(self, at: Any = None, *, draws: int = 1000, rng: Seed = None) -> Floats:
        """Draw distribution functions at the points `at`. The default base is Uniform(0, 1).

        Returns
        -------
        ndarray of shape (draws, point_count)
        """
        if not self.concentration:
            raise InputError(
                "A concentration of 0 is improper, and has no draws. Make it positive."
            )
        points = np.linspace(0, 1, 257) if at is None else to_vector(at, "at")
        probabilities = self.base.cdf(points) if self.base else np.clip(points, 0, 1)
        draws = check_draw_count(draws, len(points))
        rng = np.random.default_rng(rng)
        return self.sample_cdf(self.concentration * probabilities, self.concentration, draws, rng)

    @staticmethod
    def sample_cdf(
        measure_below: Floats, total: float, draw_count: int, rng: np.random.Generator
    ) -> Floats:
        """Draw F at points that have `measure_below` them, out of the measure `total`."""
        levels, indices = np.unique(measure_below, return_inverse=True)
        increments = sample_dirichlet(
            np.maximum(np.diff(levels, prepend=0, append=total), 0), draw_count, rng
        )
        return np.asarray(np.minimum(increments.cumsum(axis=1), 1)[:, indices])
