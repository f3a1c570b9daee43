"""Gaussian process priors that are defined by their covariance."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.special import hyp2f1, poch, polygamma
lazy from scipy.fft import dst

from credibly._core import Floats, InputError
from credibly.priors.base import BasisOptions, Expansion, WhiteNoiseRemainder, get_smoothness_grid
from credibly.priors.eigenvalues import CovarianceEigenvalues, Function, Projection
from credibly.priors.gaussian import GaussianPrior, check_basis_size
from credibly.priors.inducing_points import InducingPointBasis
from credibly.priors.karhunen_loeve import (
    KLExpansion,
    build_graded_quadrature,
    expand_integrated_noise,
    extrapolate_squared_exponential,
)
from credibly.spaces import Space
from credibly.spaces.bases.basis import ConcatenatedBasis, FourierBasis, MonomialBasis, SineBasis

SMOOTHNESS_GRID = (0.5, 1.0, 1.5, 2.0, 2.5)
# Any gamma prior on the rate is adaptive. A mean of 1 would penalise an oscillating curve by dozens
# of nats.
MEAN_RATE = 10.0
MAX_KL_SMOOTHNESS = 10  # Above it, rounding hides the variances before their power law sets in.
MAX_STATIONARY_LENGTH = 0.004  # Below it, the boundary no longer affects the variances.


def _evaluate_integrated_noise_kernel(
    smoothness: float, s: Floats, t: Floats, a: int, b: int
) -> Floats:
    """Return the covariance of derivatives of ∫₀ᵗ (t − u)^(smoothness − ½) dW(u).

    For s ≤ t, ∫₀ˢ (s − u)ᵖ (t − u)^q du = s^(p + 1) t^q ₂F₁(−q, 1; p + 2; s / t) / (p + 1).
    """
    power = smoothness - 0.5
    early, late = np.minimum(s, t), np.maximum(np.maximum(s, t), 1e-300)
    p, q = (
        power - np.where(s <= t, *orders) if a != b else power - a for orders in ((a, b), (b, a))
    )
    series = hyp2f1(-q, 1, p + 2, early / late) if power else 1.0
    factor = poch(power - a + 1, a) * poch(power - b + 1, b)
    return np.asarray(factor * early ** (p + 1) * late**q * series / (p + 1))


def _expand_on_inducing_points(smoothness: float, options: BasisOptions) -> Expansion:
    """Expand on the data points, exactly, if the basis is large enough, and else on a grid."""
    inducing_points = options.points
    if inducing_points is None or len(inducing_points) > options.basis_size:
        inducing_points = np.arange(1, options.basis_size + 1) / options.basis_size
    basis = InducingPointBasis(
        partial(_evaluate_integrated_noise_kernel, smoothness), inducing_points
    )
    return Expansion(basis, np.ones(len(inducing_points)), basis)


@dataclass(frozen=True)
class BrownianMotion(GaussianPrior):
    """Covariance scale² min(s, t). It starts at zero."""

    scale: float | None = None

    regularity = 0.5

    def expand(self, options: BasisOptions) -> Expansion:
        return _expand_on_inducing_points(0.5, options)

    def diagonalize(self, basis_size: int, space: Space | None = None) -> tuple[Expansion, Floats]:
        basis_size = max(basis_size, 128)
        sds = 1 / (math.pi * (np.arange(basis_size) + 0.5))
        remainder_variance = float(polygamma(1, basis_size + 0.5)) / math.pi**2
        return Expansion(
            SineBasis(basis_size), sds, WhiteNoiseRemainder((remainder_variance,))
        ), np.ones(basis_size)

    def compute_eigenvalues(
        self, unpooled_count: int, space: Space | None = None
    ) -> CovarianceEigenvalues:
        eigenvalues = CovarianceEigenvalues.from_formula(
            lambda k: -2 * np.log(math.pi * (k - 0.5)), unpooled_count
        )
        return eigenvalues.rescale(self.scale or 1)

    def project(self, function: Function, space: Space | None = None) -> Projection:

        return Projection.from_transform(lambda f: dst(f, 4) / (math.sqrt(2) * len(f)), function)

    def _compute_covariance(self, s: Floats, t: Floats, length: float) -> Floats:
        return np.minimum(s[:, None], t)


@dataclass(frozen=True)
class RiemannLiouville(GaussianPrior):
    """`scale` times the sum of ∫₀ᵗ (t − u)^(smoothness − ½) dW(u) and a polynomial.

    The polynomial has degree ⌈smoothness⌉ and standard normal coefficients.
    """

    smoothness: float | None = None
    scale: float | None = None

    hyperparameters = ("smoothness", "scale")

    def get_hyperparameter_grid(self, options: BasisOptions) -> list[tuple[Self, float]]:
        return get_smoothness_grid(self, self.smoothness, SMOOTHNESS_GRID)

    @property
    def regularity(self) -> float:
        return self.smoothness or 0.0

    def expand(self, options: BasisOptions) -> Expansion:
        integrated_noise = _expand_on_inducing_points(self.regularity, options)
        monomials = self._get_monomials()
        return Expansion(
            ConcatenatedBasis(monomials, integrated_noise.basis),
            np.ones(monomials.size + len(integrated_noise.sds)),
            integrated_noise.remainder,
        )

    def _compute_covariance(self, s: Floats, t: Floats, length: float) -> Floats:
        polynomial = self._get_monomials().evaluate(s) @ self._get_monomials().evaluate(t).T
        return _evaluate_integrated_noise_kernel(self.regularity, s[:, None], t, 0, 0) + polynomial

    def compute_eigenvalues(
        self, unpooled_count: int, space: Space | None = None
    ) -> CovarianceEigenvalues:
        """The k-th sd tends to Γ(γ) / (π (k + shift))^γ, where γ = smoothness + ½."""
        leading = self._get_kl_expansion().log_variances
        order = self.regularity + 0.5
        shift = math.exp((math.lgamma(order) - leading[-1] / 2) / order) / math.pi - len(leading)
        return CovarianceEigenvalues.from_formula(
            lambda k: leading[-1] - 2 * order * np.log((k + shift) / (len(leading) + shift)),
            unpooled_count,
            leading,
        ).rescale(self.scale or 1)

    def project(self, function: Function, space: Space | None = None) -> Projection:
        return self._get_kl_expansion().project(function)

    def _get_kl_expansion(self) -> KLExpansion:
        if self.regularity > MAX_KL_SMOOTHNESS:
            raise InputError(
                f"Variances can be computed up to a smoothness of {MAX_KL_SMOOTHNESS}, "
                f"not {self.regularity:g}. Lower it, or use Series."
            )
        return expand_integrated_noise(self.regularity, self._get_monomials().size)

    def _get_monomials(self) -> MonomialBasis:
        return MonomialBasis(math.ceil(self.regularity) + 1)


@dataclass(frozen=True)
class SquaredExponential(GaussianPrior):
    """Covariance scale² exp(−(s − t)² / length²), with `length` in the units of x.

    scikit-learn's `length_scale` is `length` / √2. If `length` is `None`, the process is rescaled
    at random: the interval is A lengths long, where A is exponential with mean 10.
    """

    length: float | None = None
    scale: float | None = None

    hyperparameters = ("length", "scale")

    def get_hyperparameter_grid(self, options: BasisOptions) -> list[tuple[Self, float]]:
        if self.length is not None:
            return [(self, 0.0)]
        rates = 2.0 ** (np.arange(4 * (options.basis_size.bit_length() - 3), -17, -1) / 4)
        # Each rate represents those nearest to it, and the smallest represents all below.
        edges = np.append(rates * 2**0.125, 0.0) / MEAN_RATE
        log_weights = np.log(-np.expm1(np.diff(edges))) - edges[1:]
        priors = [replace(self, length=options.domain.volume / rate) for rate in rates.tolist()]
        return list(zip(priors, log_weights.tolist(), strict=True))

    regularity = math.inf

    def expand(self, options: BasisOptions) -> Expansion:
        """Apply the trapezoid rule to the spectral density, which is exact to rounding error.

        It makes the kernel periodic, with a period long enough for the kernel to vanish in between.
        """
        length = (self.length or math.nan) / options.domain.volume
        frequency_step = 2 * math.pi / (1 + 6.2 * length)
        count = math.ceil(12.4 / length / frequency_step) + 1
        check_basis_size(2 * count, self, "Specify a longer length, in the units of x.")
        variances = np.exp(-((frequency_step * length * np.arange(count) / 2) ** 2))
        variances *= frequency_step * length / math.sqrt(math.pi)
        variances[0] /= 2
        return Expansion(FourierBasis(count, frequency_step), np.tile(np.sqrt(variances), 2))

    def compute_eigenvalues(
        self, unpooled_count: int, space: Space | None = None
    ) -> CovarianceEigenvalues:
        length = self.length or math.nan
        leading = (
            self._kl_expansion.log_variances
            if length > MAX_STATIONARY_LENGTH
            else np.log([length * math.sqrt(math.pi)])
        )
        extrapolate = partial(extrapolate_squared_exponential, length, len(leading), leading[-1])
        eigenvalues = CovarianceEigenvalues.from_formula(extrapolate, unpooled_count, leading)
        # They sum to the variance at a point.
        return eigenvalues.rescale(
            (self.scale or 1) / math.sqrt(eigenvalues.counts @ np.exp(eigenvalues.log_variances))
        )

    def project(self, function: Function, space: Space | None = None) -> Projection:
        if (self.length or 0) > MAX_STATIONARY_LENGTH:
            return self._kl_expansion.project(function)
        return Projection.from_cosine_transform(function)  # They are nearly the eigenfunctions.

    @cached_property
    def _kl_expansion(self) -> KLExpansion:
        expansion = self.expand(BasisOptions(0))
        nodes, weights = build_graded_quadrature(max(len(expansion.sds) // 2, 128))
        features = expansion.basis.evaluate(nodes) * expansion.sds
        return KLExpansion.from_features(nodes, weights, features, 1e-7, len(nodes))

    def _compute_covariance(self, s: Floats, t: Floats, length: float) -> Floats:
        return np.exp(-(((s[:, None] - t) * length / (self.length or math.nan)) ** 2))
