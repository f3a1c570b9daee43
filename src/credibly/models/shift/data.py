"""The validated input of the shift models, and the regression for their common signal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import Floats, InputError, format_count, to_vector, warn_missing
from credibly._numerics.units import select_unit
from credibly.models.curve import curve
from credibly.posterior import CurvePosterior
from credibly.priors.series import SpectralPrior
from credibly.spaces import Circle, Interval

MIN_SAMPLE_COUNT = 16
MAX_MISSING_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class ShiftData:
    """One or two time series, whose lengths may differ."""

    raw: Sequence[Floats]  # NaN at missing samples.
    filled: Sequence[
        Floats
    ]  # Linearly interpolated at missing samples, centered and divided by `unit`.
    unit: float

    @classmethod
    def from_inputs(
        cls, prior: SpectralPrior | None, *, periodic: bool, **inputs: ArrayLike
    ) -> ShiftData:
        """Validate the series. Error messages refer to them by their keywords."""
        raw = [to_vector(values, name) for name, values in inputs.items()]
        if not periodic:  # Missing values at the end pad a shorter series.
            raw = [
                row[: len(row) - int(np.isnan(row[::-1]).argmin()) if len(row) else 0]
                for row in raw
            ]
        filled = [_fill_and_center(*item) for item in zip(inputs, raw, strict=True)]
        missing_indices = np.concatenate([np.flatnonzero(np.isnan(row)) for row in raw])
        warn_missing(len(np.unique(missing_indices)), max(map(len, raw)))
        # A fixed scale is in the unit of the data. The geometric mean suits series in two units.
        unit = (
            1.0
            if prior and prior.scale
            else math.prod(select_unit(row) ** 0.5 for row in (filled[0], filled[-1]))
        )
        return cls(raw, [row / unit for row in filled], unit)


def _fill_and_center(name: str, values: Floats) -> Floats:
    if (n := len(values)) < MIN_SAMPLE_COUNT:
        raise InputError(
            f"{name} has {format_count(n, 'sample')}, but at least {MIN_SAMPLE_COUNT} are required."
        )
    observed = np.flatnonzero(~np.isnan(values))
    if len(observed) < (1 - MAX_MISSING_FRACTION) * n:
        raise InputError(
            f"{name} is missing {n - len(observed):,} of {n:,} samples, but at most "
            f"{MAX_MISSING_FRACTION:.0%} can be interpolated. Pass a segment with fewer gaps."
        )
    if not np.ptp(values[observed]):
        raise InputError(
            f"{name} is constant at {values[observed[0]]:g}, so the shift is not identifiable. "
            "Pass a series that varies."
        )
    filled = values if len(observed) == n else np.interp(np.arange(n), observed, values[observed])
    return np.asarray(filled - filled.mean())


@dataclass(frozen=True, eq=False)
class CommonSignal:
    """The input of the regression for f, conditional on the shift."""

    series: Sequence[Floats]  # With NaN at missing samples.
    noise_sds: Floats  # (2,)
    gain: float  # Of the second series, relative to the first. It may be negative.
    periodic: bool

    def fit_curve(self, shift: float) -> CurvePosterior:
        """Return the posterior of f, in the units and on the time axis of the first series.

        For a single series, f is a function of the distance from the center `shift`.
        """
        first, second = self.series[0], self.series[-1]
        n, second_times = len(first), np.arange(len(second)) - shift
        times = np.arange(n, dtype=np.float64)
        if len(self.series) == 1:
            distances = np.abs((times - shift + n / 2) % n - n / 2)
            observed = ~np.isnan(first)
            return curve(distances[observed], first[observed], space=Interval(0, n / 2))
        delayed_first = np.interp(
            second_times, times, first, np.nan, np.nan, n if self.periodic else None
        )
        rescaled_second = second / self.gain - np.nanmean(second / self.gain - delayed_first)
        x, y = np.append(times, second_times), np.append(first, rescaled_second)
        observed = ~np.isnan(y)
        sds = self.noise_sds / [1, abs(self.gain)]
        return curve(
            x[observed],
            y[observed],
            noise=np.repeat(sds, [n, len(second)])[observed] if max(sds) > 1.5 * min(sds) else None,
            space=Circle(n) if self.periodic else None,
        )
