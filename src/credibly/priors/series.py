"""Priors with independent coefficients on a domain's eigenfunctions: cosines, on an interval."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import zeta

from credibly._core import (
    Floats,
    InputError,
    Seed,
    check_count,
    check_type,
    raise_for_invalid_rows,
    to_vector,
)
from credibly.priors.base import BasisOptions, CoefficientBlock, Expansion, get_smoothness_grid
from credibly.priors.cosine_kernel import evaluate_cosine_kernel
from credibly.priors.distributions import Law, Normal
from credibly.priors.eigenvalues import (
    CovarianceEigenvalues,
    Function,
    Projection,
    evaluate_function,
)
from credibly.priors.gaussian import GaussianPrior
from credibly.priors.independent import ProductPrior, scale_distribution
from credibly.priors.inducing_points import InducingPointBasis
from credibly.priors.spectral import compute_spectral_eigenvalues, expand_spectrum
from credibly.spaces import Circle, Domain, Space
from credibly.spaces.bases.basis import CosineBasis
from credibly.spaces.bases.cosine import CosineTransform
from credibly.spaces.interval import UNIT_INTERVAL

BOUNDARY_PADDING = 0.25


class SpectralPrior(GaussianPrior):
    """Independent coefficients on the Laplacian's eigenfunctions: cosines, on an interval."""

    def get_prior_domain(self, domain: Domain) -> Domain:
        if not self.is_gaussian:
            return super().get_prior_domain(domain)
        return domain.standardize() if self.is_estimated else domain

    def get_periodic_sds(self, count: int, *, symmetric: bool) -> Floats:
        """Return the sds at scale 1 of √2 cos(2πkt) and √2 sin(2πkt) (rows), for k = 1…count.

        A `symmetric` function has only cosines.
        """
        sds = self.expand(BasisOptions(2 * count + 1, Circle(1))).sds[1::2]
        return np.array([sds, sds * (not symmetric)])

    def compute_eigenvalues(
        self, unpooled_count: int, space: Space | None = None
    ) -> CovarianceEigenvalues:
        """Return the variances of a prior with finitely many terms."""
        return CovarianceEigenvalues.from_sds(
            (self.scale or 1) * self.expand(BasisOptions(0, space or UNIT_INTERVAL)).sds
        )

    def project(self, function: Function, space: Space | None = None) -> Projection:
        if not space:
            return Projection.from_cosine_transform(function)
        basis = space.get_eigenpairs(
            basis_size := min(space.prior_basis_size, Space.max_basis_size)
        ).basis
        nodes, weights = space.get_quadrature_rule(8 * basis_size)
        values = evaluate_function(function, space.from_coordinates(nodes))
        return Projection.from_quadrature(basis.evaluate(nodes), weights, values)

    def diagonalize(self, basis_size: int, space: Space | None = None) -> tuple[Expansion, Floats]:
        expansion = self.expand(BasisOptions(max(basis_size, 128), space or UNIT_INTERVAL))
        return expansion, np.ones(len(expansion.sds))

    def _compute_covariance(self, s: Floats, t: Floats, length: float) -> Floats:
        expansion = self.expand(BasisOptions(0))
        rows, columns = (expansion.basis.evaluate(side) * expansion.sds for side in (s, t))
        return rows @ columns.T


@dataclass(frozen=True)
class Series(SpectralPrior, ProductPrior):
    """The k-th coefficient is scale · k^(−½ − smoothness) times a draw from `law`.

    On a space of dimension d its variance is scale² (1 + λ / λ₁)^(−smoothness − d / 2) instead,
    where λ is its eigenvalue and λ₁ the least positive one.

    `terms` truncates the series, which is otherwise infinite. `law` is standard normal by default;
    other distributions are for priors on an interval.
    """

    smoothness: float | None = None
    scale: float | None = None
    law: Law | None = None
    terms: int | None = None

    hyperparameters = ("smoothness", "scale")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_type(self.law, "The law of Series", Law | None, "cr.priors.Laplace()")
        if self.terms is not None:
            check_count(self.terms, "The terms of Series")

    @property
    def is_gaussian(self) -> bool:
        return self.law in (None, Normal(), Normal(1))

    @property
    def transform(self) -> CosineTransform:
        return CosineTransform()

    @property
    def is_estimated(self) -> bool:
        return not (self.scale or self.terms)

    def get_hyperparameter_grid(self, options: BasisOptions) -> list[tuple[Self, float]]:
        return get_smoothness_grid(self, self.smoothness)

    def get_blocks(self, n: int) -> list[CoefficientBlock]:
        rows = slice(0 if self.scale else 1, min(self.terms or n, n))
        scale_factors = np.arange(1.0, n + 1)[rows] ** -(0.5 + (self.smoothness or 0.0))
        return [CoefficientBlock(rows, scale_factors, scale_distribution(self.law, self.scale))]

    def sample(
        self, at: Any = None, *, draws: int = 1000, rng: Seed = None, space: Domain = UNIT_INTERVAL
    ) -> Floats:
        sample = GaussianPrior.sample if self.is_gaussian else ProductPrior.sample
        return sample(self, at, draws=draws, rng=rng, space=space)

    def get_exact_basis_size(self, domain: Domain) -> int | None:
        return None if domain.is_ordered else self.terms

    def get_periodic_sds(self, count: int, *, symmetric: bool) -> Floats:
        """Return k^(−½ − smoothness) or, with sines, (2k)^(−½ − smoothness) for both of a pair.

        Equal variances within a pair keep the posterior of a shift unbiased.
        """
        self._require_gaussian("A delay or a centre")
        ranks = np.arange(1.0, count + 1) * (1 if symmetric else 2)
        sds = ranks ** -(0.5 + (self.smoothness or 0.0)) * (ranks <= (self.terms or np.inf))
        return np.array([sds, sds * (not symmetric)])

    @property
    def regularity(self) -> float:
        return math.inf if self.terms else self.smoothness or 0.0

    def expand(self, options: BasisOptions) -> Expansion:
        if not self.is_gaussian:
            return ProductPrior.expand(self, options)
        if space := options.space:
            gap = space.spectral_gap
            power = (self.smoothness or 0.0) + space.dimension / 2
            return expand_spectrum(
                space,
                self.terms or options.basis_size,
                lambda x: (1 + x / gap) ** -power,
                options.pad_boundary,
                has_remainder=not self.terms,
            )
        decay = 0.5 + (self.smoothness or 0.0)
        sds = np.arange(1.0, (self.terms or options.basis_size) + 1) ** -decay
        if self.terms:
            return Expansion(CosineBasis(self.terms), sds)
        points = options.points
        if points is not None and len(points) <= options.basis_size and not options.pad_boundary:
            inducing_basis = InducingPointBasis(partial(evaluate_cosine_kernel, 2 * decay), points)
            return Expansion(inducing_basis, np.ones(len(points)), inducing_basis)
        basis = CosineBasis(options.basis_size, BOUNDARY_PADDING * options.pad_boundary)
        return Expansion(basis, sds, CosineRemainder(basis, decay))

    def compute_eigenvalues(
        self, unpooled_count: int, space: Space | None = None
    ) -> CovarianceEigenvalues:
        if self.terms:
            return super().compute_eigenvalues(unpooled_count, space)
        if space:
            power = self.regularity + space.dimension / 2
            eigenvalues = compute_spectral_eigenvalues(
                space, unpooled_count, lambda x: -power * np.log1p(x / space.spectral_gap)
            )
        else:
            eigenvalues = CovarianceEigenvalues.from_formula(
                lambda k: -(1 + 2 * self.regularity) * np.log(k), unpooled_count
            )
        return eigenvalues.rescale(self.scale or 1)

    def _require_gaussian(self, operation: str) -> None:
        if not self.is_gaussian:
            raise InputError(f"{operation} needs normal coefficients, not {self.law}. Omit law.")

    def _compute_covariance(self, s: Floats, t: Floats, length: float) -> Floats:
        self._require_gaussian("covariance")
        if self.terms:
            return super()._compute_covariance(s, t, length)
        return evaluate_cosine_kernel(1 + 2 * self.regularity, s[:, None], t, 0, 0)


@dataclass(frozen=True)
class CosineRemainder:
    """The terms after `basis`, approximated as stationary: each cos² is replaced by its mean."""

    basis: CosineBasis
    decay: float

    def compute_variance(self, coordinates: Floats, order: int) -> Floats:
        return np.full(len(coordinates), self._compute_variance_after(self.basis.size, order))

    def sample(
        self, coordinates: Floats, order: int, draw_count: int, rng: np.random.Generator
    ) -> Floats:
        """Draw one to three octaves by FFT on a fine grid, and the rest as white noise."""
        size, frequency_step = self.basis.size, self.basis.frequency_step
        last = min(max(4096, 2 * size), 8 * size)
        k = np.arange(size + 1.0, last + 1)
        sds = k**-self.decay * (frequency_step * k) ** order
        nearest = np.rint(coordinates * frequency_step / math.pi * 2 * last).astype(np.intp)
        white_sd = math.sqrt(self._compute_variance_after(last, order))
        paths = rng.normal(0, white_sd, (draw_count, len(coordinates)))
        for batch in np.array_split(np.arange(draw_count), draw_count * last // 2**18 + 1):
            spectrum = np.zeros((len(batch), last), np.complex128)
            spectrum[:, size:] = sds * rng.standard_normal((len(batch), 2 * len(k))).view(complex)
            paths[batch] += np.fft.irfft(spectrum, 4 * last, norm="forward")[:, nearest] / 2
        return paths

    def _compute_variance_after(self, basis_size: int, order: int) -> float:
        return self.basis.frequency_step ** (2 * order) * float(
            zeta(2 * (self.decay - order), basis_size + 1)
        )


@dataclass(frozen=True, init=False, eq=False, repr=False)
class CustomSeries(SpectralPrior):
    """The k-th coefficient is normal with sd `sds[k − 1]`, and the later ones are zero."""

    sds: Floats
    scale: ClassVar[float] = 1.0  # type: ignore[misc]

    def __init__(self, sds: ArrayLike) -> None:
        values = to_vector(sds, "sds")
        raise_for_invalid_rows(
            ~(values >= 0), values, "sds", "be 0 or more", "Use 0 to omit a term."
        )
        if not values.any():
            raise InputError("sds has no positive entry. Set at least one above 0.")
        values.flags.writeable = False
        object.__setattr__(self, "sds", values)

    def __repr__(self) -> str:
        return f"CustomSeries({len(self.sds):,} terms)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CustomSeries) and np.array_equal(self.sds, other.sds)

    def __hash__(self) -> int:
        return hash((self.sds + 0.0).tobytes())

    regularity = math.inf

    def expand(self, options: BasisOptions) -> Expansion:
        if not options.space:
            return Expansion(CosineBasis(len(self.sds)), self.sds)
        options.space.eigenvalues(len(self.sds))  # It raises if the space has fewer.
        pairs = options.space.get_eigenpairs(len(self.sds))
        return Expansion(pairs.basis, np.pad(self.sds, (0, len(pairs.values) - len(self.sds))))

    def get_exact_basis_size(self, domain: Domain) -> int | None:
        return None if domain.is_ordered else len(self.sds)

    def get_periodic_sds(self, count: int, *, symmetric: bool) -> Floats:
        """Read `sds` as those of cosines, or of the constant and then each cosine and sine."""
        sds = np.pad(self.sds, (0, 2 * count + 1))
        return (
            np.array([sds[:count], np.zeros(count)])
            if symmetric
            else sds[1 : 2 * count + 1].reshape(-1, 2).T
        )
