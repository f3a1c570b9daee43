"""The validated input of `sparse_means`, partitioned into missing, known and noisy values."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import (
    Floats,
    InputError,
    Mask,
    MissingValueWarning,
    check_aligned,
    check_number,
    check_same_index,
    raise_for_invalid_rows,
    to_array,
    to_vector,
    warn_missing,
)
from credibly.inference.normal_means.center import Center, estimate_center, find_mode
from credibly.inference.normal_means.noise import estimate_null
from credibly.inference.normal_means.observations import UNIT_SE, NormalObservations
from credibly.inference.normal_means.variances import MAX_DF, EstimatedVariances

MAX_ABS_Z = 1e50  # Powers of z must not overflow.
MAX_SE_RATIO = 1e50


type CenterOption = float | Literal["estimate"] | None


@dataclass(frozen=True, eq=False)
class MeansData:
    """Estimates and their standard errors.

    Attributes
    ----------
    x
        The estimates, with NaN where the value, its standard error or its `df` is missing.
    is_noisy
        The rows of `observations`. The others are missing, or known exactly.
    observations
        The deviations of the noisy values from `center`.
    df
        The degrees of freedom of the noisy values' standard errors, if those are estimates.
    """

    x: Floats
    is_noisy: Mask
    observations: NormalObservations
    center: Center
    is_se_estimated: bool = False
    df: Floats | None = None

    @classmethod
    def from_inputs(
        cls, x: ArrayLike, se: ArrayLike | None, df: ArrayLike | None, center: CenterOption
    ) -> MeansData:
        """Validate the arguments of `sparse_means`, and estimate `se` if it is `None`."""
        values = to_vector(x, "x")
        if not len(values):
            raise InputError("x is empty. Pass at least one estimate.")
        check_same_index({"x": x, "se": se, "df": df})
        if se is None and df is not None:
            raise InputError("df is the degrees of freedom of se, which is omitted. Pass se too.")
        errors = np.ones(1) if se is None else _validate_se(se, x)
        degrees = _validate_df(df, x)
        is_missing = np.isnan(values) | np.isnan(errors)
        if degrees is not None:
            is_missing |= np.isnan(degrees)
        if is_missing.all():
            raise InputError("Every row has a missing x or se. Pass at least one complete row.")
        values[is_missing] = np.nan
        null_value = _validate_center(center, default=None if se is None else 0.0)
        if se is None:
            estimate, sd = estimate_null(values[~is_missing], null_value)
            data = cls.from_estimates(values, np.array([sd]), None, estimate.value)
            data = replace(data, center=estimate, is_se_estimated=True)
        else:
            data = cls.from_estimates(values, errors, degrees, null_value)
        warn_missing(int(is_missing.sum()), len(values))
        return data

    @classmethod
    def from_estimates(
        cls,
        x: Floats,
        se: Floats,
        df: Floats | None,
        center: float | None,
        scales: Floats = UNIT_SE,
        log_error: float = 0.0,
    ) -> MeansData:
        """Moderate `se` if it has `df`, and estimate `center` if it is `None`.

        The arrays have shape (n,) or (1,). The last two are as for `EstimatedVariances`.
        """
        is_noisy = ~np.isnan(x) & (se > 0)
        variances = None
        if df is not None and is_noisy.any():
            # An estimated se of zero does not make a value known, unless nothing varies at all.
            is_noisy |= ~np.isnan(x) & (x != (center or 0))
            df, scales = (a[is_noisy] if len(a) > 1 else a for a in (df, scales))
            se = np.broadcast_to(se, len(x))[is_noisy]
            variances = EstimatedVariances.from_estimates(se, df, scales, log_error)
            se = _collapse_equal_values(variances.get_se())
        elif len(se) > 1:
            se = _select_noisy_se(se, is_noisy)
        values = x[is_noisy]
        if center is not None:
            estimate = Center(center)
        else:
            estimate = (
                estimate_center(values, se) if len(values) else Center(find_mode(x[~np.isnan(x)]))
            )
        with np.errstate(over="ignore"):
            z = (values - estimate.value) / se
        is_extreme = is_noisy.copy()
        is_extreme[is_noisy] = np.abs(z) > MAX_ABS_Z
        raise_for_invalid_rows(
            is_extreme,
            x,
            "x",
            f"be within {MAX_ABS_Z:g} standard errors of the center",
            "If the value is known exactly, set its se to 0.",
        )
        return cls(x, is_noisy, NormalObservations(z, se, variances), estimate, df=df)

    def with_estimates(self, x: Floats) -> MeansData:
        """Return the same design with other estimates, from which the null is estimated again."""
        if self.is_se_estimated:
            center: CenterOption = "estimate" if self.center.sd else self.center.value
            with warnings.catch_warnings(action="ignore", category=MissingValueWarning):
                return MeansData.from_inputs(x, None, None, center)
        values, se = x[self.is_noisy], self.observations.se
        estimate = estimate_center(values, se) if self.center.sd else self.center
        observations = replace(self.observations, z=(values - estimate.value) / se)
        return replace(self, x=x, observations=observations, center=estimate)

    @property
    def known_values(self) -> Floats:
        """The deviations from `center` of the values that are known exactly."""
        values = self.x[~self.is_noisy]
        return values[~np.isnan(values)] - self.center.value

    @property
    def common_se(self) -> float | None:
        """The standard error of the noisy values, or `None` if it varies or has `df`."""
        se = self.observations.se
        return float(se[0]) if len(se) == 1 and self.df is None else None


def _validate_se(se: ArrayLike, x: ArrayLike) -> Floats:
    """Return `se` with shape (n,), or (1,) if it is a scalar."""
    if np.ndim(se) == 0:
        return np.array([check_number(np.asarray(se).item(), "se", closed=True)])
    errors = to_vector(se, "se")
    check_aligned("se", se, "x", x)
    raise_for_invalid_rows(
        errors < 0, errors, "se", "not be negative", "Pass the standard errors, not the estimates."
    )
    return errors


def _validate_df(df: ArrayLike | None, x: ArrayLike) -> Floats | None:
    """Return `df` with shape (n,), or (1,) if it is a scalar, or `None` if it is infinite."""
    if df is None:
        return None
    if np.ndim(df) == 0:
        value = np.asarray(df).item()
        return None if value == math.inf else np.array([check_number(value, "df")])
    check_aligned("df", df, "x", x)
    array = to_array(df)
    degrees = to_vector(np.minimum(array, MAX_DF) if array.dtype.kind == "f" else array, "df")
    hint = "For the mean of n replicates it is n − 1. Use NaN to exclude the row."
    raise_for_invalid_rows(degrees <= 0, degrees, "df", "be positive", hint)
    return degrees


def _validate_center(center: CenterOption, default: float | None) -> float | None:
    """Return the center, or `None` if it is to be estimated."""
    if center is None:
        return default
    if not isinstance(center, str):
        return check_number(center, "center", -math.inf)
    if center != "estimate":
        raise InputError(f"center must be a number or 'estimate', but it is {center!r}.")
    return None


def _collapse_equal_values(values: Floats) -> Floats:
    return values[:1] if not len(values) or values.min() == values.max() else values


def _select_noisy_se(se: Floats, is_noisy: Mask) -> Floats:
    """Return `se[is_noisy]` after checking its range, or one element if all are equal."""
    if len(noisy_se := _collapse_equal_values(se[is_noisy])) < 2:
        return noisy_se
    raise_for_invalid_rows(
        is_noisy & (se < noisy_se.max() / MAX_SE_RATIO),
        se,
        "se",
        f"be within a factor of {MAX_SE_RATIO:g} of the largest, {noisy_se.max():g}",
        "Use 0 for a known value, and NaN for an uninformative one.",
    )
    return noisy_se
