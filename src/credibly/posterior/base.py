"""What every fitted posterior has: its report, labels, seed and diagnostics."""

import html
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from credibly.inference.mcmc.diagnostics import Diagnostics
from credibly.posterior.report import FitReport
from credibly.posterior.simulation import CoverageSimulator

type RowIndex = pd.Index[Any] | None  # An alias, so that pandas loads only if it is used.

CACHE_SIZE = 12  # Results per posterior, so that a sweep over quantiles cannot exhaust memory.


class AxisLabels(NamedTuple):
    """The names of the user's columns, if they had any."""

    x: str | None = None
    y: str | None = None
    axes: tuple[str, ...] = ()  # Of x, if it has several columns.

    @classmethod
    def from_columns(cls, names: Sequence[str], y: str | None) -> AxisLabels:
        return cls(names[0], y) if len(names) == 1 else cls(None, y, tuple(names))


@dataclass(frozen=True, eq=False)
class FitInfo:
    """Everything about a fit other than its distribution."""

    report: FitReport
    labels: AxisLabels = AxisLabels()  # noqa: RUF009
    index: RowIndex = None  # Of the values of a vector, or of the grid of a function.
    seed: int = 0  # Fixed, so that repeated calls give the same band or functional.
    diagnostics: Diagnostics | None = None
    simulator: CoverageSimulator | None = None
    # Posteriors that are derived from one fit share it, and arithmetic pairs their draws.
    fit_key: Hashable = field(default_factory=uuid.uuid4)

    @property
    def chain_count(self) -> int:
        return self.diagnostics.chain_count if self.diagnostics else 1

    def relabel(self, labels: AxisLabels | None = None, index: RowIndex = None) -> FitInfo:
        return replace(self, labels=labels or self.labels, index=index)

    def derive(self, title: str, y_label: str | None) -> FitInfo:
        """Return the information of a function that is derived from this fit."""
        labels = self.labels._replace(y=y_label)
        return replace(
            self, report=self.report.derive(title), labels=labels, index=None, simulator=None
        )


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(ABC):
    """The immutable result of a fit. Summaries are computed on demand, and cached."""

    info: FitInfo
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return self.account.format()

    def _repr_html_(self) -> str:
        return to_html(repr(self), self._get_preview())

    @property
    def account(self) -> FitReport:
        """The report of the fit, with `cautions` where the data contradict the model."""
        return self.info.report

    @property
    def diagnostics(self) -> Diagnostics | None:
        """The sampler's convergence diagnostics, or `None` if no sampler was used."""
        return self.info.diagnostics

    @abstractmethod
    def summary(self, *, level: float = 0.95) -> pd.DataFrame: ...

    def _get_preview(self) -> pd.DataFrame:
        return self.summary()

    def _get_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.info.seed)

    def _get_cached[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        result: Result | None = self._cache.pop(key, None)
        self._cache[key] = result = compute() if result is None else result
        if len(self._cache) > CACHE_SIZE:
            del self._cache[next(iter(self._cache))]  # The least recently used.
        return result


def to_html(text: str, table: pd.DataFrame) -> str:
    """Format a posterior for a notebook. Labels stay text, and are not typeset as mathematics."""
    rows = table.to_html(max_rows=12, float_format="{:.4g}".format)
    return f'<div class="tex2jax_ignore mathjax_ignore"><pre>{html.escape(text)}</pre>{rows}</div>'
