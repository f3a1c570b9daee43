"""The term for the log baseline hazard of each stratum."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from credibly._core import Floats
from credibly.design.matrix import SmoothDesign, Trend
from credibly.design.smooth import SmoothExpansion, SmoothTerm
from credibly.likelihoods.cox import CoxLikelihood, RiskIntervals
from credibly.priors import FunctionPrior, Histogram
from credibly.priors.quantile_transform import QuantileTransform, tabulate_gamma_quantiles
from credibly.spaces import Interval
from credibly.spaces.bases.basis import ConcatenatedBasis, MonomialBasis
from credibly.spaces.transforms.unit_interval import ArcsinhComponent, UnitIntervalTransform


@dataclass(frozen=True, eq=False)
class TimeScale:
    """The transform of time on which the prior is defined.

    As a basis it is a constant, log time and time, which span the Weibull and Gompertz hazards.
    """

    transform: UnitIntervalTransform
    first_event_delay: float  # From the first entry. Log time is nearly constant before it.

    @classmethod
    def from_intervals(cls, intervals: RiskIntervals, *, is_linear: bool) -> Self:
        """Unless `is_linear`, half the coordinate is log time, for a hazard steep near zero."""
        start, end = period = float(intervals.entries.min()), float(intervals.exits.max())
        is_event = intervals.events & (intervals.weights > 0)
        first_event = float((intervals.exit_lower_bounds + intervals.exits)[is_event].min()) / 2
        delay = max(first_event - start, 1e-12 * (end - start))
        # Far from its centre a component is logarithmic: this one is log(t − start + delay / 2).
        components = () if is_linear else (ArcsinhComponent(0.5, start - delay / 2, delay / 1000),)
        return cls(UnitIntervalTransform(period, period, components=components), delay)

    @property
    def duration(self) -> float:
        return float(np.ptp(self.transform.bounds))

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        times = self.transform.inverse(np.append(coordinates, 0.5)) - self.transform.bounds[0]
        elapsed, middle = times[:-1], times[-1]
        log_times = np.log((elapsed + self.first_event_delay / 16) / middle)
        return np.column_stack([np.ones(len(elapsed)), log_times / 3, elapsed / self.duration])


@dataclass(frozen=True)
class IndicatorBasis:
    """The indicators of equal bins of [0, 1]."""

    bin_count: int

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:
        return np.asarray(np.eye(self.bin_count)[(coordinates * self.bin_count).astype(np.intp)])


def build_baseline_term(
    prior: FunctionPrior | Histogram,
    time_scale: TimeScale,
    basis_size: int,
    likelihood: CoxLikelihood,
) -> SmoothTerm:
    stratum_count, cell_count = likelihood.baseline_shape
    design = SmoothDesign(
        Interval(0.0, time_scale.duration),
        (np.arange(cell_count) + 0.5) / cell_count,
        # The prior on the scale may depend on the event times, whose distribution is unrestricted.
        likelihood.event_counts + likelihood.event_counts.mean() / 20,
        Trend(time_scale, 3),
        level_count=stratum_count,
        first_row=likelihood.covariate_count,
    )
    if isinstance(prior, FunctionPrior):
        return SmoothTerm.from_prior(prior, basis_size, design)
    bin_counts = [prior.bins] if prior.bins else [2**k for k in range(basis_size.bit_length())]
    return SmoothTerm([_expand_histogram(prior, bin_count, design) for bin_count in bin_counts])


def _expand_histogram(prior: Histogram, bin_count: int, design: SmoothDesign) -> SmoothExpansion:
    """Return an unpenalised level, times independent gamma heights of mean 1."""
    shapes, rows = np.unique(np.full(bin_count, prior.concentration, float), return_inverse=True)
    tables = [np.log(tabulate_gamma_quantiles(shape) / shape + 1e-300) for shape in shapes]
    heights = (QuantileTransform(tables, rows), np.arange(bin_count))
    return SmoothExpansion(
        replace(prior, bins=bin_count),
        design,
        ConcatenatedBasis(MonomialBasis(1), IndicatorBasis(bin_count)),
        np.ones(bin_count),
        trend_size=1,
        fixed_scale=1.0,
        transform=QuantileTransform.concatenate([(None, np.zeros(1, np.intp)), heights]),
    )
