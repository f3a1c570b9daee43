"""The heat kernel prior: the squared exponential's counterpart on any space."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from credibly._core import Floats, InputError, check_number
from credibly.priors.base import BasisOptions, Expansion, WhiteNoiseRemainder
from credibly.priors.eigenvalues import CovarianceEigenvalues
from credibly.priors.gaussian import MAX_BASIS_SIZE
from credibly.priors.series import BOUNDARY_PADDING, SpectralPrior
from credibly.priors.spectral import compute_spectral_eigenvalues, expand_spectrum
from credibly.spaces import Domain, Space
from credibly.spaces.bases.basis import CosineBasis

DEFAULT_CONSTANT = 1e-3  # With 1, time 0.01 on the sphere has a prior density of e^−2121.
LOG_TIME_STEP = math.log(2) / 2  # The spacing of the grid of log times.
# A time is on the grid if it damps the last term by this log factor.
MIN_LOG_DAMPING = 1.5
MAX_EXPONENT = 30.0  # Beyond this exponent, a term is below rounding error.


@dataclass(frozen=True)
class HeatKernel(SpectralPrior):
    """The eigenfunction of eigenvalue λ has the sd scale · exp(−time · λ / 2).

    An estimated time t has the density ∝ exp(−constant · t^(−d/2) log^(1 + d/2)(1 / t)) on (0, 1],
    where d is the dimension. `HeatKernel(scale=1, constant=1)` is the prior of Castillo (2014,
    section 2.1). If `constant` is `None` it is 0.001, and t is in units of 2 / λ₁, as on the unit
    sphere.
    """

    time: float | None = None
    scale: float | None = None
    constant: float | None = None

    hyperparameters = ("time", "scale")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.constant is not None:
            check_number(self.constant, "The constant of HeatKernel")
        if self.time and self.constant:
            raise InputError("constant sets the prior of an estimated time. Omit time or constant.")

    regularity = math.inf

    @property
    def is_estimated(self) -> bool:
        return not (self.depends_on_units or self.constant)

    def get_exact_basis_size(self, domain: Domain) -> int | None:
        if not (self.time and isinstance(domain, Space)):
            return None
        max_size = MAX_BASIS_SIZE // 2 if math.isinf(domain.size) else domain.prior_basis_size
        for size in np.geomspace(16, max_size, 12).astype(int).tolist():
            values = domain.get_eigenpairs(size).values
            if len(values) >= domain.size or values[-1] * self.time > MAX_EXPONENT:
                return int(size)
        return None

    def get_hyperparameter_grid(self, options: BasisOptions) -> list[tuple[Self, float]]:
        if self.time:
            return [(self, 0.0)]
        if space := options.space:
            max_eigenvalue = space.get_eigenpairs(options.basis_size).values[-1]
            gap = space.spectral_gap
        else:
            max_eigenvalue = (math.pi * options.basis_size / (1 + 2 * BOUNDARY_PADDING)) ** 2
            gap = math.pi**2
        unit = 1.0 if self.constant else 2 / gap
        # With a specified constant the density is so steep that the posterior needs a finer grid.
        step = LOG_TIME_STEP / 4 if self.constant else LOG_TIME_STEP
        negative_log_times = (
            np.arange(
                0.5, max(math.log(unit * max(max_eigenvalue, gap) / MIN_LOG_DAMPING) / step, 4)
            )[::-1]
            * step
        )
        log_weights = (
            -(self.constant or DEFAULT_CONSTANT)
            * np.exp(options.domain.dimension / 2 * negative_log_times)
            * negative_log_times ** (1 + options.domain.dimension / 2)
            - negative_log_times
        )
        pairs = zip(
            (unit * np.exp(-negative_log_times)).tolist(), log_weights.tolist(), strict=True
        )
        return [(replace(self, time=time, constant=None), log_weight) for time, log_weight in pairs]

    def expand(self, options: BasisOptions) -> Expansion:
        spectrum = self._evaluate_spectrum
        if options.space:
            return expand_spectrum(
                options.space, options.basis_size, spectrum, options.pad_boundary
            )
        full_size = min(int(math.sqrt(MAX_EXPONENT / (self.time or 1)) / math.pi) + 2, 2**16)
        basis = CosineBasis(
            options.basis_size or full_size, BOUNDARY_PADDING * options.pad_boundary
        )
        variances = spectrum(
            (basis.frequency_step * np.arange(max(8 * basis.size, 2 * full_size))) ** 2
        )
        remainder = WhiteNoiseRemainder((float(variances[basis.size :].sum()),))
        return Expansion(basis, np.sqrt(variances[: basis.size]), remainder)

    def compute_eigenvalues(
        self, unpooled_count: int, space: Space | None = None
    ) -> CovarianceEigenvalues:
        time = self.time or math.nan
        if space:
            return compute_spectral_eigenvalues(space, unpooled_count, lambda x: -time * x).rescale(
                self.scale or 1
            )
        eigenvalues = CovarianceEigenvalues.from_formula(
            lambda k: -time * (math.pi * (k - 1)) ** 2, unpooled_count
        )
        return eigenvalues.rescale(self.scale or 1)

    def _evaluate_spectrum(self, eigenvalues: Floats) -> Floats:
        # The floor keeps products clear of subnormal numbers, which are many times slower.
        return np.exp(-np.minimum((self.time or 0.0) * eigenvalues, 100))
