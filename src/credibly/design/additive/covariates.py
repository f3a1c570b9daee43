"""The values on which a smooth term or a random effect depends, for any rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from credibly._core import Floats, Indices, RowError, format_list
from credibly.design.encoding import DesignEncoder
from credibly.priors import FunctionPrior
from credibly.spaces import Domain
from credibly.spaces.interval import DAY, to_points

type Frame = pd.DataFrame  # An alias, so that pandas loads only if it is used.


@dataclass(frozen=True, eq=False)
class Covariate:
    """A column, or an expression of columns such as `log(x)`."""

    name: Hashable
    formula: Any = None  # The parsed expression.
    encoder: DesignEncoder | None = None

    @property
    def columns(self) -> list[Hashable]:
        return self.formula.column_names if self.formula else [self.name]

    def fit(self, frame: Frame) -> Self:
        """Return the covariate with any statistic in its expression frozen at that of `frame`."""
        if not self.formula:
            return self
        encoder, _ = DesignEncoder.from_formula(self.formula, frame[self.columns])
        return replace(self, encoder=encoder)

    def read(self, frame: Frame) -> Any:
        return self.encoder.encode(frame)[:, 0] if self.encoder else frame[self.name]

    def read_points(self, frame: Frame) -> NDArray[Any]:
        """Return numbers or dates."""
        return to_points(self.read(frame), f"Column {self.name!r}")

    def read_numbers(self, frame: Frame) -> Floats:
        """Return numbers, with dates as days since 1970."""
        return to_days(self.read_points(frame))


def to_days(points: NDArray[Any]) -> Floats:
    return (points - np.datetime64(0, "D")) / DAY if points.dtype.kind == "M" else points


@dataclass(frozen=True, eq=False)
class Grouping:
    """A column whose values are labels, and the levels that the fit saw."""

    name: Hashable
    levels: Any  # A pandas Index.

    @classmethod
    def from_data(cls, name: Hashable, frame: Frame) -> Self:
        levels = pd.Index(frame[name].unique())
        is_text = levels.dtype == object
        levels = levels.sort_values(key=(lambda index: index.astype(str)) if is_text else None)
        return cls(name, pd.Index(np.asarray(levels)))

    def find_codes(self, frame: Frame) -> Indices:
        """Return the index of each row's level, or −1 for a new one."""
        values = pd.Index(frame[self.name])
        codes = np.asarray(self.levels.get_indexer(values))
        if (codes < 0).all() and values.astype(str).isin(self.levels.astype(str)).any():
            raise TypeError(
                f"Column {self.name!r} holds {values.dtype}, but held {self.levels.dtype} in the "
                "fit. Convert it with astype."
            )
        return codes

    def require_codes(self, frame: Frame) -> Indices:
        if ((codes := self.find_codes(frame)) < 0).any():
            row, rule = int(codes.argmin()), f"be one of {format_list(self.levels.tolist())}"
            value = frame[self.name].iloc[row : row + 1].item()
            raise RowError(f"Column {self.name!r}", rule, row, value, "The fit saw no other level.")
        return codes


class SmoothSpecification(NamedTuple):
    label: str
    covariates: Sequence[Covariate]
    by: Hashable | None = None
    prior: FunctionPrior | None = None
    space: Domain | None = None


class GroupSpecification(NamedTuple):
    """A random intercept for each level of `column`, and correlated random `slopes`."""

    column: Hashable
    slopes: Sequence[Covariate] = ()


class ModelSpecification(NamedTuple):
    response: Covariate
    linear: Any  # The parsed formula of the parametric terms, or `None`.
    smooths: Sequence[SmoothSpecification]
    groups: Sequence[GroupSpecification] = ()

    @property
    def columns(self) -> list[Any]:
        """The columns of the right-hand side."""
        covariates = [c for smooth in self.smooths for c in smooth.covariates]
        covariates += [slope for group in self.groups for slope in group.slopes]
        names = [name for covariate in covariates for name in covariate.columns]
        names += self.linear.column_names if self.linear else []
        names += [smooth.by for smooth in self.smooths if smooth.by is not None]
        return list(dict.fromkeys([*names, *(group.column for group in self.groups)]))
