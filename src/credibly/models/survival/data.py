"""The validated input of `cox`: complete rows, risk intervals and identifiable covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly._core import (
    Floats,
    InputError,
    Mask,
    RowError,
    format_list,
    raise_for_invalid_rows,
    to_vector,
    warn_missing,
)
from credibly._core.dataframes import require_columns, require_dataframe
from credibly._core.errors import translate_rows
from credibly._core.matrices import find_dependent_column
from credibly.design.encoding import DesignEncoder
from credibly.design.formula import parse_formula
from credibly.likelihoods.cox import RiskIntervals

MAX_STRATUM_COUNT = 100
EVENT_CODES = {"false": "0", "true": "1", "no": "0", "yes": "1"}
# This many tied events are treated as interval censored since the previous event time.
MIN_INTERVAL_CENSORED_COUNT = 8
# Times are treated as rounded if there are fewer distinct event times per event than this.
MIN_DISTINCT_TIME_FRACTION = 0.75


@dataclass(frozen=True, eq=False)
class CoxData:
    """The complete rows of the input.

    Attributes
    ----------
    encoder
        The encoder of the formula, which also applies to new rows.
    design
        The design matrix minus `covariate_means`, shape (row_count, covariate_count).
    covariate_scales
        The range of each binary column, and twice the sd of any other.
    """

    intervals: RiskIntervals
    encoder: DesignEncoder
    design: Floats
    covariate_means: Floats
    covariate_scales: Floats
    strata_columns: list[str]
    missing_count: int
    time_column: str

    @classmethod
    def from_inputs(
        cls,
        data: Any,
        formula: str | Sequence[str],
        time: str,
        event: str,
        entry: str | None,
        strata: list[str],
        weights: str | None,
    ) -> CoxData:
        """Validate the arguments of `cox`, and drop incomplete rows."""
        frame = require_dataframe(data)
        parsed_formula = parse_formula(formula, frame.columns)
        formula_columns = parsed_formula.column_names
        optional_columns = [name for name in (entry, weights) if name is not None]
        columns = list(dict.fromkeys([time, event, *strata, *optional_columns, *formula_columns]))
        for name in columns:
            if not isinstance(name, str | int | np.integer):
                raise TypeError(
                    "time, event, entry, strata and weights must be names of columns of data, but "
                    f"one is a {type(name).__name__}."
                )
        require_columns(frame, columns)
        if outcomes := {time, event} & set(formula_columns):
            raise InputError(
                f"Column {outcomes.pop()!r} is the outcome, so it cannot be a covariate. Remove it "
                "from formula."
            )
        rows = np.flatnonzero(frame[columns].notna().all(axis=1))
        if not len(rows):
            raise InputError(
                f"data has no row that is complete in {format_list(columns)}. Omit the columns "
                "with the most missing values."
            )
        complete = frame[columns].take(rows)
        with translate_rows(rows):
            intervals = build_risk_intervals(complete, time, event, entry, strata, weights)
            encoder, design = DesignEncoder.from_formula(parsed_formula, complete[formula_columns])
        warn_missing(missing_count := len(frame) - len(rows), len(frame))
        means = intervals.weights / intervals.weights.sum() @ design
        design = design - means
        scales = _compute_covariate_scales(design, means, intervals, encoder.names)
        return cls(intervals, encoder, design, means, scales, strata, missing_count, str(time))


def build_risk_intervals(
    frame: pd.DataFrame,
    time: str,
    event: str,
    entry: str | None,
    strata: Sequence[str],
    weights: str | None,
) -> RiskIntervals:
    """Return the validated risk intervals in `frame`, which must have no missing values."""
    exits = _read_nonnegative_column(frame, time)
    entries = _read_nonnegative_column(frame, entry) if entry is not None else np.zeros(len(frame))
    raise_for_invalid_rows(
        entries > exits,
        entries,
        f"Column {entry!r}",
        rule=f"be at most {time!r}",
        hint="Check the entry and time columns.",
    )
    counts = (
        _read_nonnegative_column(frame, weights) if weights is not None else np.ones(len(frame))
    )
    events, event_coding = _parse_events(frame[event], event)
    if not counts[events].sum():
        raise InputError(
            f"Column {event!r} has no events, so the hazard cannot be estimated. Pass as event a "
            "column coded 0/1, 1/2 or false/true."
        )
    if not counts @ (exits - entries):
        raise InputError(
            f"Column {time!r} gives a total time at risk of 0. Pass as time the column of "
            "exit times."
        )
    stratum_indices, labels = (
        pd.MultiIndex.from_frame(frame[list(strata)]).factorize(sort=True)
        if strata
        else (np.zeros(len(frame), np.intp), [()])
    )
    if len(labels) > MAX_STRATUM_COUNT:
        raise InputError(
            f"strata ({format_list(strata)}) defines {len(labels):,} strata, but the limit is "
            f"{MAX_STRATUM_COUNT}. Merge levels, or use the column as a covariate."
        )
    return RiskIntervals(
        *_adjust_for_rounding(entries, exits, events & (counts > 0), counts),
        events=events,
        weights=counts,
        strata=stratum_indices,
        stratum_labels=list(labels),
        event_coding=event_coding,
    )


def _read_nonnegative_column(frame: pd.DataFrame, name: str) -> Floats:
    if frame[name].dtype.kind in "mM":
        raise TypeError(
            f"Column {name!r} must be numeric, but its dtype is {frame[name].dtype}. Convert it to "
            "a number of days."
        )
    values = to_vector(frame[name], f"Column {name!r}")
    raise_for_invalid_rows(
        values < 0, values, f"Column {name!r}", "be 0 or more", "Correct or remove the row."
    )
    return values


def _parse_events(column: pd.Series, name: str) -> tuple[Mask, str]:
    """Return the event mask and `RiskIntervals.event_coding`.

    The accepted codes are 0/1, false/true, no/yes and, as in R, 1/2.
    """
    if column.dtype.kind not in "biuf":
        strings = column.astype(str).str.strip().str.lower().replace(EVENT_CODES)
        codes = pd.to_numeric(strings, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    else:
        codes = column.to_numpy(np.float64)
    event_code = 2 if (codes == 2).any() and not (codes == 0).any() else 1
    if (is_invalid := (codes != event_code) & (codes != event_code - 1)).any():
        value = column.iloc[row := int(is_invalid.argmax())]
        raise RowError(
            f"Column {name!r}",
            "be coded 0/1, 1/2 or true/false",
            row,
            value.item() if isinstance(value, np.generic) else value,
            "Recode it, with the larger code for an event.",
        )
    return codes == event_code, f"{name} = 2" if event_code == 2 else ""


def _adjust_for_rounding(
    entries: Floats, exits: Floats, events: Mask, counts: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """Return the `entries`, `exit_lower_bounds`, `exits` and `rounding_step` of `RiskIntervals`."""
    times, inverse = np.unique(exits[events], return_inverse=True)
    tie_counts = np.bincount(inverse, counts[events])
    widths = np.zeros(len(exits))  # Of the interval that contains each row's event.
    step = 0.0
    if len(times) < MIN_DISTINCT_TIME_FRACTION * tie_counts.sum() and times[-1] > 0:
        gaps = np.diff(times, prepend=0)
        step = float(np.median(gaps[gaps > 0]))
        if times[0] == 0 and tie_counts[0] > max(tie_counts[1] / 3, 1):
            # This many events at time 0 indicate that times were rounded down.
            entries, exits = entries + step * (entries > 0), exits + step
            gaps[0] = step
        # A large tie accumulated since the previous event time. A small one may follow a period
        # without events, so its interval is at most one step.
        is_large = tie_counts >= MIN_INTERVAL_CENSORED_COUNT
        widths[events] = np.where(is_large, gaps, np.minimum(gaps, step))[inverse]
    # An event at its row's entry time is assigned to a short interval after the entry.
    extensions = (events & (exits == entries)) * (step or np.min(exits[exits > 0])) / 2
    return entries, np.maximum(exits - widths, entries), exits + extensions, step


def _compute_covariate_scales(
    design: Floats, means: Floats, intervals: RiskIntervals, names: list[str]
) -> Floats:
    """Return `CoxData.covariate_scales` for the centered `design`.

    Raise `InputError` if a column is linearly dependent on the strata and the preceding columns.
    """
    fractions = intervals.weights / intervals.weights.sum()
    weighted = design * fractions[:, None]
    covariance = weighted.T @ design
    stratum_fractions = np.bincount(intervals.strata, fractions) + 1e-300
    stratum_sums = np.array(
        [np.bincount(intervals.strata, column) for column in weighted.T]
    ).reshape(-1, len(stratum_fractions))
    within_covariance = covariance - stratum_sums / stratum_fractions @ stratum_sums.T
    variances = covariance.diagonal()
    if (is_constant := within_covariance.diagonal() <= 1e-10 * variances + 1e-24 * means**2).any():
        scope = " within each stratum" if len(stratum_fractions) > 1 else ""
        raise InputError(
            f"Column {names[is_constant.argmax()]!r} is constant{scope}. Remove it from formula."
        )
    if (index := find_dependent_column(within_covariance)) is not None:
        raise InputError(
            f"Column {names[index]!r} is linearly dependent on the preceding columns, so their "
            "coefficients are not identifiable. Remove it from formula."
        )
    low, high = design.min(axis=0, initial=0), design.max(axis=0, initial=0)
    # Only a binary column attains the maximum variance for its range and mean.
    is_binary = np.isclose(variances, -low * high, rtol=1e-9, atol=0)
    return np.asarray(np.where(is_binary, high - low, 2 * np.sqrt(variances)))
