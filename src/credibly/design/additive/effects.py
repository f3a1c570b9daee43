"""The parametric terms, and random effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from scipy.linalg import solve_triangular

from credibly._core import Floats, InputError
from credibly._core.matrices import Matrix, find_dependent_column
from credibly._numerics.units import compute_sd, select_unit
from credibly.design.additive.blocks import DesignBlock, build_sparse_rows
from credibly.design.additive.covariates import Covariate, Frame, Grouping, GroupSpecification
from credibly.design.additive.priors import GroupPrior
from credibly.design.encoding import DesignEncoder


@dataclass(frozen=True, eq=False)
class LinearPart:
    """The intercept and the parametric columns, made orthonormal over the fitted rows.

    Independent priors on those coefficients do not shrink correlated columns. `relative_sds` makes
    them equal on the effect of a binary column, and on that of two sds of any other.
    """

    encoder: DesignEncoder | None
    means: Floats
    transform: Floats  # From the orthonormal columns' coefficients to the centred columns'.
    relative_sds: Floats

    @classmethod
    def from_data(cls, formula: Any, frame: Frame) -> tuple[Self, DesignBlock]:
        if formula is None:
            part = cls(None, np.zeros(0), np.zeros((0, 0)), np.ones(1))
            return part, DesignBlock(np.broadcast_to(1.0, (len(frame), 1)))
        encoder, design = DesignEncoder.from_formula(formula, frame[formula.column_names])
        units = np.array([select_unit(column) for column in design.T])
        means = (scaled := design / units).mean(axis=0)
        scaled -= means
        gram = scaled.T @ scaled / len(design)
        if (index := find_dependent_column(gram)) is not None:
            raise InputError(
                f"The term {encoder.names[index]!r} is not identifiable: it is constant, or a "
                "linear combination of the terms before it. Omit it, or centre its column."
            )
        inverse = solve_triangular(np.linalg.cholesky(gram).T, np.eye(len(gram)))
        lows, highs = scaled.min(axis=0), scaled.max(axis=0)
        is_binary = ((scaled == lows) | (scaled == highs)).all(axis=0)
        sds = np.where(is_binary, np.sqrt(gram.diagonal()) / (highs - lows), 0.5)
        part = cls(encoder, means * units, inverse / units[:, None], np.append(1, sds))
        return part, DesignBlock(np.column_stack([np.ones(len(design)), scaled @ inverse]))

    @property
    def names(self) -> list[str]:
        return ["Intercept", *(self.encoder.names if self.encoder else ())]

    def encode(self, frame: Frame) -> Floats:
        ones = np.ones((len(frame), 1))
        if not self.encoder:
            return ones
        return np.hstack([ones, (self.encoder.encode(frame) - self.means) @ self.transform])

    def to_user_coefficients(self, coefficients: Floats) -> Floats:
        """Return the coefficients of `names`, for each row of those of the encoded columns."""
        slopes = coefficients[:, 1:] @ self.transform.T
        return np.column_stack([coefficients[:, 0] - slopes @ self.means, slopes])


@dataclass(frozen=True, eq=False)
class RandomEffect:
    """An intercept for each level, and a slope on each standardized covariate in `slopes`."""

    grouping: Grouping
    slopes: Sequence[Covariate]
    means: Floats
    sds: Floats

    @classmethod
    def from_data(cls, specification: GroupSpecification, frame: Frame) -> Self:
        grouping = Grouping.from_data(specification.column, frame)
        slopes = [slope.fit(frame) for slope in specification.slopes]
        columns = np.reshape([slope.read_numbers(frame) for slope in slopes], (-1, len(frame))).T
        effect = cls(grouping, slopes, columns.mean(axis=0), compute_sd(columns))
        if len(grouping.levels) == 1:
            raise InputError(
                f"{effect.label} is not identifiable, because column {grouping.name!r} has one "
                "level. Omit it."
            )
        for slope, column in zip(slopes, columns.T, strict=True):
            if not np.ptp(column):
                raise InputError(f"Column {slope.name!r} is constant, so it has no slope. Omit it.")
        return effect

    @property
    def label(self) -> str:
        return f"re({self.grouping.name})"

    @property
    def names(self) -> list[str]:
        """Of the effects of one level."""
        return ["Intercept", *(str(slope.name) for slope in self.slopes)]

    @property
    def prior(self) -> GroupPrior:
        return GroupPrior(len(self.grouping.levels), 1 + len(self.slopes))

    def read_multipliers(self, frame: Frame) -> Floats:
        """Return the factor on each of a level's effects (columns), in each row."""
        columns = zip(self.slopes, self.means, self.sds, strict=True)
        values = ((slope.read_numbers(frame) - mean) / sd for slope, mean, sd in columns)
        return np.column_stack([np.ones(len(frame)), *values])

    def encode(self, frame: Frame) -> Matrix:
        """Return the sparse design, which is zero in the rows of a new level."""
        codes, width = self.grouping.find_codes(frame)[:, None], self.prior.width
        columns = width * np.maximum(codes, 0) + np.arange(width)
        values = self.read_multipliers(frame) * (codes >= 0)
        return build_sparse_rows(columns, values, width * self.prior.level_count)

    def to_user_effects(self, effects: Floats) -> Floats:
        """Convert the last axis to the intercept at zero, and slopes per unit of each column."""
        slopes = effects[..., 1:] / self.sds
        return np.concatenate([effects[..., :1] - slopes @ self.means[:, None], slopes], axis=-1)
