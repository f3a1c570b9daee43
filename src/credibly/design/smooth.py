"""A term that is an unknown function, under any prior on functions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from credibly._core import Floats
from credibly.design.matrix import SmoothDesign
from credibly.design.terms import GridIndex, Hyperparameter, LinearTerm
from credibly.priors import FunctionPrior, Normal
from credibly.priors.base import BasisOptions, Expansion
from credibly.priors.quantile_transform import KNOTS, QuantileTransform, tabulate_quantiles
from credibly.spaces.bases.basis import Basis, ConcatenatedBasis

VAGUE_PRIOR_SD = 10.0  # Of an unpenalised coefficient: a factor of 20,000 in a density.
SQRT_DOF_STEP = 0.3  # The grid of scales is uniform in the square root of the effective dof.
MAX_SIGNAL = 1e12  # Of prior variance times information. More is lost to rounding.


@dataclass(frozen=True, eq=False)
class SmoothExpansion:
    """A prior with every hyperparameter but the scale fixed, in a basis on a design.

    At each level the first `trend_size` coefficients are unpenalised, and the others have the sds
    scale · `sds`.
    """

    prior: Any
    design: SmoothDesign
    basis: Basis
    sds: Floats
    trend_size: int
    fixed_scale: float | None
    log_weight: float = 0.0
    remainder_variance: float = 0.0  # At scale 1.
    is_refinable: bool = False  # Whether a larger basis would follow the data more closely.
    transform: QuantileTransform | None = None

    @classmethod
    def from_blocks(cls, prior: FunctionPrior, expansion: Expansion, design: SmoothDesign) -> Self:
        """Expand blocks whose scales are all fixed, or one block whose scale is estimated."""
        blocks = expansion.blocks
        trend_size = blocks[0].rows.start
        transform = None
        if any(block.law.with_scale(1) != Normal(1) or block.weight != 1 for block in blocks):
            tables = [KNOTS, *(tabulate_quantiles(b.law, b.weight or 0.0) for b in blocks)]
            sizes = [trend_size, *(len(block.scale_factors) for block in blocks)]
            transform = QuantileTransform(tables, np.repeat(np.arange(len(tables)), sizes))
        return cls(
            prior,
            design,
            expansion.basis,
            expansion.sds,
            trend_size,
            fixed_scale=blocks[0].law.scale and 1.0,
            remainder_variance=float(expansion.compute_remainder_variance(np.zeros(1))[0]),
            is_refinable=bool(expansion.remainder) and not prior.scale,
            transform=transform,
        )

    @property
    def unpenalized_count(self) -> int:
        return self.trend_size * self.design.level_count

    @cached_property
    def penalized_sds(self) -> Floats:
        return np.repeat(self.sds, self.design.level_count)

    def condition_on(self, scale: float, log_prior: float = 0.0) -> ConditionalSmooth:
        sds = np.append(np.full(self.unpenalized_count, VAGUE_PRIOR_SD), scale * self.penalized_sds)
        columns = np.arange(len(sds)) // self.design.level_count
        return ConditionalSmooth(
            self.design.get_matrix(self.basis),
            sds,
            self.transform and self.transform.take(columns),
            self.design.first_row,
            self.log_weight + log_prior,
            expansion=self,
            scale=scale,
        )

    def compute_dof(self, scale: Floats | float) -> Floats:
        """Return the effective number of penalised parameters, at the design's information."""
        signals = np.multiply.outer(np.square(scale), self._eigenvalues)
        return np.asarray((signals / (1 + signals)).sum(axis=-1))

    def find_scale(self, dof: Floats | float) -> Floats:
        """Invert `compute_dof`, up to `max_scale`."""
        return np.asarray(np.exp(np.interp(np.sqrt(dof), *self._scale_table)))

    @cached_property
    def max_scale(self) -> float:
        columns = self.design.get_matrix(self.basis)[:, self.unpenalized_count :]
        information = self.design.information
        by_rounding = MAX_SIGNAL / (information @ (columns * self.penalized_sds) ** 2).max()
        # An estimated scale leaves the function no vaguer than an unpenalised coefficient. A drop
        # of several such sds is as good as zero, and a deeper one could hardly be sampled.
        by_sd = VAGUE_PRIOR_SD**2 * information.sum() / (self._eigenvalues.sum() + 1e-300)
        return math.sqrt(min(by_rounding, by_sd))

    @cached_property
    def scale_grid(self) -> list[tuple[float, float]]:
        """Scales and their log prior weights.

        They are uniform in the square root of the effective dof d, like the posterior's spread.
        Half the prior is uniform in log(1 + d) up to n / 2, and half is on the smallest scale,
        where the function is nearly parametric.
        """
        if self.fixed_scale:
            return [(self.fixed_scale, 0.0)]
        n = float(self.design.information.sum())
        max_sqrt_dof = self._scale_table[0][-1]
        steps = np.arange(max(int(min(max_sqrt_dof, math.sqrt(n / 2)) / SQRT_DOF_STEP), 1))
        scales = self.find_scale((SQRT_DOF_STEP * (steps + 0.5)) ** 2)
        weights = np.diff(np.log1p((SQRT_DOF_STEP * np.append(steps, len(steps))) ** 2))
        weights /= math.log1p(n / 2)
        # A small basis runs out of degrees of freedom long before the scale is large enough.
        if max_sqrt_dof < math.sqrt(n / 2):
            larger = scales[-1] * 2.0 ** np.arange(1, math.log2(self.max_scale / scales[-1]))
            scales, weights = np.append(scales, larger), np.pad(weights, (0, len(larger)), "edge")
        weights[0] += 1
        return list(zip(scales.tolist(), np.log(weights / 2).tolist(), strict=True))

    @cached_property
    def _scale_table(self) -> tuple[Floats, Floats]:
        """The square root of the effective dof, at a range of log scales."""
        log_scales = math.log(self.max_scale) + np.linspace(-20, 0, 161)
        return np.sqrt(self.compute_dof(np.exp(log_scales))), log_scales

    @cached_property
    def _eigenvalues(self) -> Floats:
        """Of the information at scale 1, with the constant and the trend projected out."""
        sqrt_weights = np.sqrt(self.design.information)[:, None]
        matrix = sqrt_weights * self.design.get_matrix(self.basis)
        trend = np.linalg.qr(np.hstack([sqrt_weights, matrix[:, : self.unpenalized_count]]))[0]
        penalized = matrix[:, self.unpenalized_count :] * self.penalized_sds
        penalized -= trend @ (trend.T @ penalized)
        return np.asarray(np.maximum(np.linalg.eigvalsh(penalized.T @ penalized), 0))


@dataclass(frozen=True, eq=False, kw_only=True)
class ConditionalSmooth(LinearTerm):
    """A smooth term at one value of its hyperparameters."""

    expansion: SmoothExpansion
    scale: float


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """An unknown function. Its hyperparameters are one of `expansions`, and a scale."""

    expansions: Sequence[SmoothExpansion]

    hyperparameters = (Hyperparameter("prior"), Hyperparameter("scale", is_continuous=True))

    @classmethod
    def from_prior(cls, prior: FunctionPrior, basis_size: int, design: SmoothDesign) -> Self:
        """Expand `prior` in about `basis_size` functions, plus a trend for an estimated scale."""
        options = BasisOptions(basis_size, design.domain, pad_boundary=not prior.scale)
        grid = prior.get_hyperparameter_grid(options)
        # If a larger basis extends the grid to rougher priors, the roughest here are truncated.
        larger = options._replace(basis_size=2 * basis_size)
        is_grid_truncated = (
            design.domain.is_ordered and prior.get_hyperparameter_grid(larger)[0][0] != grid[0][0]
        )
        trend = None if prior.scale else design.trend
        expansions = []
        for index, (fixed_prior, log_weight) in enumerate(grid):
            expansion = fixed_prior.expand(options)
            if expansion.blocks:
                expansions.append(SmoothExpansion.from_blocks(fixed_prior, expansion, design))
                continue
            variance = float(expansion.compute_remainder_variance(design.coordinates[::7]).mean())
            expansions.append(
                SmoothExpansion(
                    fixed_prior,
                    design,
                    ConcatenatedBasis(trend.basis, expansion.basis) if trend else expansion.basis,
                    expansion.sds,
                    trend.size if trend else 0,
                    prior.scale,
                    log_weight,
                    remainder_variance=math.inf if is_grid_truncated and index < 3 else variance,
                    is_refinable=not prior.scale
                    and bool(expansion.remainder or fixed_prior != prior),
                )
            )
        return cls(expansions)

    def contains(self, index: GridIndex) -> bool:
        i, j = index
        return 0 <= i < len(self.expansions) and 0 <= j < len(self.expansions[i].scale_grid)

    def get_starting_indices(self, previous: LinearTerm | None) -> list[list[GridIndex]]:
        """Start from up to three priors, since different kinds can each have a local mode."""
        if isinstance(previous, ConditionalSmooth):
            i = [expansion.prior for expansion in self.expansions].index(previous.expansion.prior)
            scales = np.array(self.expansions[i].scale_grid)[:, 0]
            return [[(i, int(np.abs(np.log(scales / previous.scale)).argmin()))]]
        count = len(self.expansions)
        groups = np.array_split(np.arange(count), min(count // 6 + 1, 3))
        return [self.spread_scales(int(group[len(group) // 2])) for group in groups]

    def spread_scales(self, prior_index: int) -> list[GridIndex]:
        """Return scales from the largest down, since fine detail gives a local mode of its own."""
        last = len(self.expansions[prior_index].scale_grid) - 1
        steps = np.unique(np.round(last * np.array([0, 0.1, 0.2, 0.35, 0.55, 0.8])).astype(int))
        return [(prior_index, step) for step in steps[::-1].tolist()]

    def condition_on(self, index: GridIndex) -> ConditionalSmooth:
        expansion = self.expansions[index[0]]
        return expansion.condition_on(*expansion.scale_grid[index[1]])
