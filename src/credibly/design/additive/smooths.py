"""A smooth term in a basis of any size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from credibly._core import Floats, Indices, InputError
from credibly._core.matrices import Matrix
from credibly.design.additive.blocks import (
    DesignBlock,
    build_interpolation_rows,
    remove_interpolation_bias,
)
from credibly.design.additive.covariates import Frame, Grouping
from credibly.design.additive.geometry import Modes, SmoothGeometry, WrappedBasis
from credibly.design.additive.priors import (
    AdaptiveSpectrum,
    CoefficientPrior,
    FixedPrior,
    ScaledSpectrum,
    Spectrum,
    SpectrumPrior,
)
from credibly.priors import FunctionPrior, Series
from credibly.priors.base import BasisOptions, Expansion, compute_undersmoothing_factor
from credibly.priors.series import BOUNDARY_PADDING
from credibly.spaces.bases.basis import Basis

MAX_EXACT_ROW_COUNT = 4096  # With more rows, a basis is interpolated from a grid.
MAX_DENSE_SIZE = 2 * 10**8  # Values of a basis at the rows, on a space without a grid.
SPECTRUM_SIZE = 2048
SPECIFIED_BASIS_SIZE = 64  # The least that is requested from a specified prior.


class Level(NamedTuple):
    """The rows to which one curve of `s(x, by=g)` applies."""

    grouping: Grouping
    code: int

    @property
    def value(self) -> Any:
        return self.grouping.levels[self.code : self.code + 1].item()


@dataclass(frozen=True, eq=False)
class Smooth:
    """A function whose columns are any constant, any linear trend, and then `basis`."""

    label: str
    geometry: SmoothGeometry
    level: Level | None
    degrees: tuple[int, ...]
    trend_scale: float
    basis: Basis
    means: Floats | float = 0.0  # Of the columns over the fitted rows, other than the constant.

    @property
    def name(self) -> str:
        return f"{self.label}, level {self.level.value}" if self.level else self.label

    def evaluate(self, coordinates: Floats) -> Floats:
        """Return the columns, with shape (point_count, size)."""
        polynomials = (evaluate_monomial(self.trend_scale * coordinates, d) for d in self.degrees)
        return np.column_stack([*polynomials, self.basis.evaluate(coordinates)]) - self.means

    def evaluate_at_positions(self, positions: Floats) -> Floats:
        """Return the columns of a curve at `positions`, as in `SmoothBuilder.positions`."""
        return self.evaluate(self.geometry.from_grid_positions(positions[:, None]))

    def encode(self, frame: Frame, evaluate: Callable[[Floats], Floats] | None = None) -> Floats:
        """Return the columns in the rows of `frame`, or those of another function `evaluate`."""
        coordinates = self.geometry.to_coordinates(self.geometry.read_points(frame))
        values = (evaluate or self.evaluate)(coordinates)
        if self.level:
            values[self.level.grouping.require_codes(frame) != self.level.code] = 0
        return values


def evaluate_monomial(coordinates: Floats, degree: int) -> Floats:
    return coordinates if degree else np.ones(len(coordinates))


class BuiltSmooth(NamedTuple):
    term: Smooth
    block: DesignBlock
    prior: CoefficientPrior
    is_truncated: bool  # Whether a larger basis would add functions.
    fixed_prior: FunctionPrior | None = None


@dataclass(frozen=True, eq=False)
class SmoothBuilder:
    """The fitted rows of one smooth function, from which its block is built at each basis size.

    Attributes
    ----------
    rows
        The rows of `level`, or `None` for all. `coordinates` has only those.
    max_sd, unit
        The largest prior sd of a coefficient, and the unit of the predictor in that of the user.
    is_trend_penalized
        Under the default prior. Shrinking a trend biases the coefficient of a correlated column.
    """

    label: str
    geometry: SmoothGeometry
    prior: FunctionPrior | None
    coordinates: Floats
    row_count: int
    max_sd: float
    unit: float
    is_trend_penalized: bool
    level: Level | None = None
    rows: Indices | None = None
    degrees: tuple[int, ...] = ()
    # The interpolation from the latest grid, and the fraction of the rows at each of its nodes.
    _grids: dict[tuple[int, ...], tuple[Matrix, Floats]] = field(default_factory=dict)

    @property
    def is_adaptive(self) -> bool:
        return self.prior is None or self.prior == Series()

    @property
    def may_have_features(self) -> bool:
        return self.prior is None and self.geometry.domain.is_ordered

    @property
    def positions(self) -> Floats:
        """The rows' coordinates in [0, 1], on which the basis of a curve is defined."""
        return self.geometry.warp(self.coordinates.astype(np.float64), 0)

    @cached_property
    def candidate_priors(self) -> list[tuple[Any, float]]:
        """The grid of a specified prior's hyperparameters other than the scale, with weights."""
        if self.prior is None or self.is_adaptive:
            return []
        return self.prior.get_hyperparameter_grid(self._get_options(self.prior, 256))

    @cached_property
    def spectrum_cells(self) -> NDArray[np.int16]:
        """Each row's cell among `SPECTRUM_SIZE`, which divide the padded interval evenly."""
        positions = self.geometry.warp(self.coordinates, 0)
        positions += BOUNDARY_PADDING
        positions *= SPECTRUM_SIZE / (1 + 2 * BOUNDARY_PADDING)
        return positions.astype(np.int16)

    def scatter(self, values: Matrix) -> Matrix:
        """Return `values`, which has the rows of the level, with zeros in all other rows."""
        if self.rows is None:
            return values
        entries = np.ones(len(self.rows)), (self.rows, np.arange(len(self.rows)))
        return sparse.csr_array(entries, (self.row_count, len(self.rows))) @ values

    def build(
        self, basis_size: int, cutoffs: Floats | None, fixed_prior: Any = None
    ) -> BuiltSmooth:
        """Use the default prior, or else `fixed_prior`, which is one of `candidate_priors`."""
        cutoffs = np.ones(self.geometry.axis_count) if cutoffs is None else cutoffs
        if fixed_prior is None:
            modes = self.geometry.get_modes(basis_size, cutoffs)
            # A penalized trend has the variance of the lowest frequency.
            trend_count = self.degrees.count(1) * self.is_trend_penalized
            frequencies = np.insert(modes.squared_frequencies, [0] * trend_count, 1, axis=0)
            spectrum: Spectrum = AdaptiveSpectrum(
                frequencies, self.geometry.domain.dimension, len(self.coordinates)
            )
            is_truncated = basis_size < self.geometry.domain.size
            prior: CoefficientPrior = self._build_prior(spectrum, -trend_count)
            return BuiltSmooth(*self._evaluate(modes), prior, is_truncated)
        # A fast transform needs a power of two.
        basis_size = max(1 << (basis_size - 1).bit_length(), SPECIFIED_BASIS_SIZE)
        options = self._get_options(fixed_prior, basis_size)
        expansion = fixed_prior.expand(options)
        factor = math.sqrt(options.space.volume) if options.space else 1.0
        sds, free_count = _get_sds(expansion)
        if fixed_prior.scale:
            scale = 1 if expansion.blocks else fixed_prior.scale
            constants = np.full(len(self.degrees), self.max_sd)
            prior = FixedPrior(np.append(constants, sds * scale / factor / self.unit))
        else:
            inflation = compute_undersmoothing_factor(len(self.coordinates), fixed_prior.regularity)
            spectrum = ScaledSpectrum(2 * np.log(sds / sds.max()), inflation)
            prior = self._build_prior(spectrum, free_count)
        margin = getattr(expansion.basis, "margin", 0.0)
        modes = Modes(
            WrappedBasis(expansion.basis, self.geometry, margin, factor),
            self.geometry.get_modes(free_count + len(sds), cutoffs).squared_frequencies,
        )
        return BuiltSmooth(*self._evaluate(modes), prior, bool(expansion.remainder), fixed_prior)

    @cached_property
    def _trend_scale(self) -> float:
        """The factor that gives the trend unit variance."""
        return 1 / float(self.coordinates.std(dtype=np.float64)) if 1 in self.degrees else 1.0

    def _get_options(self, prior: FunctionPrior, basis_size: int) -> BasisOptions:
        domain = prior.get_prior_domain(self.geometry.domain)
        size = prior.get_exact_basis_size(domain) or int(min(basis_size, domain.size))
        return BasisOptions(size, domain, pad_boundary=not prior.scale)

    def _build_prior(self, spectrum: Spectrum, free_count: int = 0) -> SpectrumPrior:
        unpenalized_count = len(self.degrees) + free_count
        return SpectrumPrior(spectrum, unpenalized_count, len(self.coordinates), self.max_sd)

    def _evaluate(self, modes: Modes) -> tuple[Smooth, DesignBlock]:
        """Return the centred term, and its block."""
        geometry, count = self.geometry, len(self.coordinates)
        arguments = self.label, geometry, self.level, self.degrees, self._trend_scale, modes.basis
        evaluate: Callable[[Floats], Floats] = Smooth(*arguments).evaluate
        cell_counts = geometry.count_cells(modes) or []
        node_count = math.prod(np.add(cell_counts, 1).tolist()) if cell_counts else math.inf
        rows = None
        if self.row_count > max(MAX_EXACT_ROW_COUNT, 2 * node_count):
            if (key := tuple(cell_counts)) not in self._grids:
                positions = geometry.to_grid_positions(self.coordinates)
                self._grids.clear()
                rows = self.scatter(build_interpolation_rows(positions, cell_counts))
                self._grids[key] = rows, rows.T @ np.ones(self.row_count) / count
            rows, masses = self._grids[key]
            nodes = np.indices([count + 1 for count in key]).reshape(len(key), -1).T / key
            values = remove_interpolation_bias(evaluate(geometry.from_grid_positions(nodes)), key)
            means = masses @ values
        else:
            if self.row_count * len(modes.squared_frequencies) > MAX_DENSE_SIZE:
                raise InputError(
                    f"{self.label} needs {len(modes.squared_frequencies):,} functions at "
                    f"{self.row_count:,} rows; the limit is {MAX_DENSE_SIZE:,} values. Average "
                    "the rows at nearby points, and pass their counts as weights."
                )
            means = (values := evaluate(self.coordinates.astype(np.float64))).mean(axis=0)
        if 0 in self.degrees:
            means[0] = 0
        values -= means
        block = DesignBlock(self.scatter(values)) if rows is None else DesignBlock(rows, values)
        return Smooth(*arguments, means), block


def _get_sds(expansion: Expansion) -> tuple[Floats, int]:
    """Return the sds of the coefficients, and the number before them that are unpenalized."""
    free_count = expansion.blocks[0].rows.start if expansion.blocks else 0
    return np.maximum(expansion.sds, 1e-40 * expansion.sds.max()), free_count
