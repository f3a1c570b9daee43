"""Normal priors on the coefficients of one term, with continuous hyperparameters.

Each hyperparameter is transformed to the real line, where its own prior is normal. A precision
matrix is in LAPACK's lower band storage: `band[j, i]` is the element (i + j, i).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from credibly._core import Floats, Mask

MAX_LOG_RATIO = 200.0  # Keeps exponentials finite, wherever a search goes.


class Hyperprior(NamedTuple):
    """The normal prior of one hyperparameter, and the value from which a search starts."""

    mean: float
    sd: float
    start: float


CUTOFF = Hyperprior(math.log(3), 1.0, math.log(6))
SMOOTHNESS = Hyperprior(math.log(4), 0.8, math.log(3))
CORNER = Hyperprior(-0.5, 0.75, -0.5)
MIN_CUTOFF_FACTOR, MIN_BAND_CUTOFF = 1.5, 2.0  # Of an undersmoothed spectrum.


class PriorPrecision(NamedTuple):
    band: Floats
    log_determinant: float

    @classmethod
    def from_diagonal(cls, diagonal: Floats) -> PriorPrecision:
        return cls(diagonal[None], float(np.log(diagonal).sum()))


class CoefficientPrior(ABC):
    @property
    def hyperpriors(self) -> tuple[Hyperprior, ...]:
        return ()

    @abstractmethod
    def compute_precision(self, values: Floats, noise_variance: float) -> PriorPrecision:
        """Return the precision at the hyperparameters `values`.

        `noise_variance` is the inverse of the information in a typical row.
        """

    def undersmooth(self) -> CoefficientPrior:
        """Return the rougher prior that a band uses, with the same hyperparameters."""
        return self


@dataclass(frozen=True, eq=False)
class FixedPrior(CoefficientPrior):
    """Independent coefficients with known `sds`."""

    sds: Floats

    def compute_precision(self, values: Floats, noise_variance: float) -> PriorPrecision:
        return PriorPrecision.from_diagonal(self.sds**-2.0)


class Spectrum(Protocol):
    """The signal-to-noise ratio of each basis function: its prior variance times information."""

    @property
    def hyperpriors(self) -> tuple[Hyperprior, ...]: ...

    def compute_log_ratios(self, values: Floats) -> Floats: ...

    def undersmooth(self) -> Spectrum: ...


@dataclass(frozen=True, eq=False)
class AdaptiveSpectrum:
    """The Matérn spectrum ((1 + c) / (q + c))^(α + d / 2), where q = Σ (frequency / κ)².

    The hyperparameters are the logarithms of a cut-off frequency κ for each axis, the smoothness α,
    and the corner frequency κ √c over α. The ratio is 1 at the cut-off whatever the other two are,
    so the three are nearly independent in the posterior. A small α gives a power law, and a large
    one the squared exponential.

    No data can show that a function lacks a kink below their resolution. So the undersmoothed
    spectrum adds that of a function with kinks, α = 1, whose cut-off is κ (2 log n)^(1 / 2α).
    """

    squared_frequencies: Floats  # Shape (basis_size, axis_count).
    dimension: int
    row_count: int
    is_undersmoothed: bool = False

    @property
    def hyperpriors(self) -> tuple[Hyperprior, ...]:
        return *[CUTOFF] * self.squared_frequencies.shape[1], SMOOTHNESS, CORNER

    def compute_log_ratios(self, values: Floats) -> Floats:
        *log_cutoffs, log_smoothness, log_corner = values.tolist()
        squared_cutoffs = [math.exp(2 * value) for value in log_cutoffs]
        corner = math.exp(2 * (log_smoothness + log_corner)) / max(squared_cutoffs)
        squares = self.squared_frequencies.dot([1 / square for square in squared_cutoffs])
        power = math.exp(log_smoothness) + self.dimension / 2
        log_ratios: Floats = -power * np.log((squares + corner) / (1 + corner))
        if not self.is_undersmoothed:
            return log_ratios
        factor = (2 * math.log(self.row_count + 2)) ** (1 / max(2 * math.exp(log_smoothness), 2))
        cutoffs = max(factor, MIN_CUTOFF_FACTOR) * np.sqrt(squared_cutoffs)
        squares = self.squared_frequencies @ np.maximum(cutoffs, MIN_BAND_CUTOFF) ** -2
        kinked = -(1 + self.dimension / 2) * np.log(squares + 1e-6)
        return np.asarray(np.logaddexp(log_ratios, kinked))

    def undersmooth(self) -> AdaptiveSpectrum:
        return replace(self, is_undersmoothed=True)


@dataclass(frozen=True, eq=False)
class ScaledSpectrum:
    """Given relative variances, whose hyperparameter is the log ratio of the largest."""

    log_variances: Floats  # At most 0, unless they are undersmoothed.
    undersmoothing_factor: float

    hyperpriors = (Hyperprior(4.0, 5.0, 6.0),)

    def compute_log_ratios(self, values: Floats) -> Floats:
        return np.asarray(values[0] + self.log_variances)

    def undersmooth(self) -> ScaledSpectrum:
        return ScaledSpectrum(self.log_variances + math.log(self.undersmoothing_factor), 1.0)


@dataclass(frozen=True, eq=False)
class SpectrumPrior(CoefficientPrior):
    """Unpenalized coefficients, followed by those of basis functions of about unit mean square.

    None has an sd above `max_sd`, which keeps the function finite under separation.
    """

    spectrum: Spectrum
    unpenalized_count: int
    row_count: int
    max_sd: float

    @property
    def hyperpriors(self) -> tuple[Hyperprior, ...]:
        return self.spectrum.hyperpriors

    def compute_precision(self, values: Floats, noise_variance: float) -> PriorPrecision:
        log_ratios = np.maximum(self.spectrum.compute_log_ratios(values), -MAX_LOG_RATIO)
        diagonal = np.exp(math.log(self.row_count / noise_variance) - log_ratios)
        if self.unpenalized_count:
            diagonal = np.concatenate([np.zeros(self.unpenalized_count), diagonal])
        diagonal += self.max_sd**-2
        return PriorPrecision.from_diagonal(diagonal)

    def undersmooth(self) -> SpectrumPrior:
        return replace(self, spectrum=self.spectrum.undersmooth())


SD_HYPERPRIOR = Hyperprior(math.log(0.3), 1.5, math.log(0.5))  # In the unit of the predictor.


@dataclass(frozen=True, eq=False)
class GroupPrior(CoefficientPrior):
    """`width` correlated effects for each of `level_count` independent levels.

    The hyperparameters are the log sds, and then the entries below the unit diagonal of a matrix
    whose normalized rows are the Cholesky factor of the correlation.
    """

    level_count: int
    width: int

    @property
    def hyperpriors(self) -> tuple[Hyperprior, ...]:
        correlation = Hyperprior(0.0, 1.0, 0.0)
        return *[SD_HYPERPRIOR] * self.width, *[correlation] * math.comb(self.width, 2)

    def compute_factor(self, values: Floats) -> Floats:
        """Return the Cholesky factor of one level's covariance."""
        factor = np.eye(self.width)
        factor[np.tril_indices(self.width, -1)] = np.sinh(values[self.width :])
        sds = np.exp(values[: self.width])
        return np.asarray((sds / np.linalg.norm(factor, axis=1))[:, None] * factor)

    def compute_precision(self, values: Floats, noise_variance: float) -> PriorPrecision:
        inverse = np.linalg.inv(self.compute_factor(values))
        matrix = inverse.T @ inverse
        band = np.zeros_like(matrix)
        for offset in range(self.width):
            band[offset, : self.width - offset] = matrix.diagonal(offset)
        log_determinant = 2 * self.level_count * float(np.log(inverse.diagonal()).sum())
        return PriorPrecision(np.tile(band, self.level_count), log_determinant)


@dataclass(frozen=True, eq=False)
class AutoregressivePrior(CoefficientPrior):
    """Stationary AR(1) series, end to end. The hyperparameters are log sd and artanh ρ."""

    is_linked: Mask  # Whether each coefficient and the next are in one series.

    @property
    def hyperpriors(self) -> tuple[Hyperprior, ...]:
        return SD_HYPERPRIOR, Hyperprior(0.6, 0.6, 0.6)

    def compute_precision(self, values: Floats, noise_variance: float) -> PriorPrecision:
        # With ρ = tanh a: ρ² / (1 − ρ²) = sinh² a, and ρ / (1 − ρ²) = sinh a cosh a.
        sinh, cosh = math.sinh(values[1]), math.cosh(values[1])
        links = self.is_linked.astype(np.float64)
        band = np.array([1 + sinh**2 * (links + np.roll(links, 1)), -sinh * cosh * links])
        log_determinant = 2 * (links.sum() * math.log(cosh) - len(links) * values[0])
        return PriorPrecision(band * math.exp(-2 * values[0]), float(log_determinant))
