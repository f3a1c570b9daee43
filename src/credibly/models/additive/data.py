"""The validated input of an additive model."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from credibly._core import (
    Floats,
    Indices,
    InputError,
    check_aligned,
    format_list,
    raise_for_invalid_rows,
    to_vector,
    warn_missing,
)
from credibly._core.dataframes import get_levels, require_columns, select_columns
from credibly._core.errors import translate_rows
from credibly._numerics.units import compute_sd
from credibly.design.additive.covariates import ModelSpecification
from credibly.likelihoods.families import FAMILIES, IDENTITY, Family, Response, get_family
from credibly.posterior.distributions.additive import ResponseScale

MIN_ROW_COUNT = 5


@dataclass(frozen=True, eq=False)
class AdditiveData:
    """The complete rows of the input.

    Attributes
    ----------
    response
        In the units of `scale`.
    has_free_noise
        Whether only the mean is modelled: the noise may have any shape, and a varying variance.
    is_dispersion_known
        Whether the weights are the inverse variances of the noise.
    input_indices
        The index of each row in the caller's input, or `None` if no row was excluded.
    size_column, weight_column
        The columns of the trials or exposure, and of the weights, if they were passed by name.
    """

    specification: ModelSpecification
    frame: pd.DataFrame
    family: Family
    response: Response
    scale: ResponseScale
    has_free_noise: bool
    is_dispersion_known: bool
    input_indices: Indices | None
    missing_count: int
    size_column: Hashable | None = None
    weight_column: Hashable | None = None

    @classmethod
    def from_inputs(
        cls,
        frame: pd.DataFrame,
        specification: ModelSpecification,
        family_name: str | None,
        options: Mapping[str, Any],
        *,
        is_dispersion_known: bool = False,
    ) -> Self:
        """Validate the input. `options` has any of `trials`, `exposure` and `weights`."""
        family = None if family_name is None else get_family(family_name)
        options = {name: value for name, value in options.items() if value is not None}
        size_name = _check_size_option(options, family)
        names = {key: value for key, value in options.items() if isinstance(value, str)}
        response_columns, columns = specification.response.columns, specification.columns
        require_columns(frame, [*response_columns, *columns, *names.values()])
        if not specification.response.formula and response_columns[0] in columns:
            raise InputError(
                f"Column {response_columns[0]!r} is the response, so it cannot be a covariate. "
                "Remove it from the right-hand side."
            )
        numbers = {key: _read_option(frame, key, value) for key, value in options.items()}
        total_count, frame = len(frame), select_columns(frame, [*response_columns, *columns])
        is_complete = frame.notna().all(axis=1).to_numpy()
        for values in numbers.values():
            is_complete = is_complete & ~np.isnan(values)
        indices = None if is_complete.all() else np.flatnonzero(is_complete)
        if indices is not None:
            frame, numbers = frame.take(indices), {k: v[indices] for k, v in numbers.items()}
        if len(frame) < MIN_ROW_COUNT:
            raise InputError(
                f"A fit needs {MIN_ROW_COUNT} complete rows, but there are {len(frame)}. Add rows, "
                "or omit the columns with the most missing values."
            )
        sizes = numbers.get(size_name or "", np.broadcast_to(1.0, len(frame)))
        with translate_rows(indices):
            resolved, y, scale = _read_response(
                specification,
                frame,
                FAMILIES["gaussian"] if is_dispersion_known else family,
                size_name,
                sizes,
            )
        weights = sizes * numbers["weights"] if "weights" in numbers else np.array(sizes)
        if is_dispersion_known:
            weights *= scale.unit**2
        elif not resolved.is_discrete:  # The dispersion absorbs their unit.
            scale = scale._replace(weight_unit=float(weights.mean()))
        elif "weights" in numbers and (numbers["weights"] % 1).any():  # They are not frequencies.
            scale = scale._replace(weight_unit=float(numbers["weights"].mean()))
        weights /= scale.weight_unit
        warn_missing(total_count - len(frame), total_count)
        return cls(
            specification,
            frame,
            resolved,
            Response(y, sizes, weights),
            scale,
            family is None and resolved.link == IDENTITY and not is_dispersion_known,
            is_dispersion_known,
            indices,
            total_count - len(frame),
            names.get(size_name or ""),
            names.get("weights"),
        )

    def replace_response(self, y: Floats) -> Self:
        """Return the data with another response, in the user's units and per trial or exposure."""
        y = (y - self.scale.shift) / self.scale.unit
        return replace(self, response=self.response._replace(y=y))

    def reorder(self, input_indices: Indices) -> Self:
        """Return the same rows in the order of their `input_indices`."""
        current = self.input_indices
        rows = input_indices if current is None else current.searchsorted(input_indices)
        frame, response = self.frame.take(rows), self.response.take(rows)
        return replace(self, frame=frame, response=response, input_indices=input_indices)

    def to_input_indices(self, rows: Indices) -> Indices:
        return rows if self.input_indices is None else self.input_indices[rows]


def _check_size_option(options: Mapping[str, Any], family: Family | None) -> str | None:
    """Return which of `trials` and `exposure` is passed, if it suits the family."""
    if "trials" in options and "exposure" in options:
        raise InputError("Pass trials for a binomial response or exposure for a rate, not both.")
    is_binomial = family == FAMILIES["binomial"]
    if "trials" in options and family and not is_binomial:
        raise InputError(f"trials needs family='binomial', not {family.name!r}. Pass exposure.")
    if "exposure" in options and is_binomial:
        raise InputError("exposure does not apply to family='binomial'. Pass trials.")
    return next((name for name in ("trials", "exposure") if name in options), None)


def _read_option(frame: pd.DataFrame, option: str, value: Any) -> Floats:
    """Return the positive values of an option that is a column's name, a number or an array."""
    name = f"Column {value!r}" if isinstance(value, str) else option
    if isinstance(value, str):
        value = frame[value]
    elif np.ndim(value):
        check_aligned(option, value, "data", frame, row_count=len(frame))
    values = np.broadcast_to(to_vector(value, name), len(frame))
    hint = f"It holds the {option}. To exclude a row, mark it as missing."
    raise_for_invalid_rows(values <= 0, values, name, "be positive", hint)
    if option == "trials":
        raise_for_invalid_rows(values % 1 > 0, values, name, "be a whole number", hint)
    return values


def _read_response(
    specification: ModelSpecification,
    frame: pd.DataFrame,
    family: Family | None,
    size_name: str | None,
    sizes: Floats,
) -> tuple[Family, Floats, ResponseScale]:
    """Return the family, and y per trial or unit of exposure, in the units of the scale."""
    response = specification.response.fit(frame)
    name, column, binomial = f"Column {response.name!r}", response.read(frame), FAMILIES["binomial"]
    if not response.formula and (levels := get_levels(column)):
        if len(levels) != 2 or size_name or family not in (None, binomial):
            raise InputError(
                f"{name} is the response, but has the labels {format_list(levels)}. Pass numbers, "
                "or two labels for the binomial family."
            )
        return binomial, (column == levels[1]).to_numpy(float), ResponseScale(event=levels[1])
    totals = to_vector(column, name)
    low, high = float(totals.min()), float(totals.max())
    if low < high and not size_name and family in (None, binomial):
        is_high = totals == high
        if (is_high | (totals == low)).all():
            return binomial, is_high.astype(np.float64), ResponseScale(low, high - low)
    if family is None:
        is_count = not FAMILIES["poisson"].find_unsupported(totals, sizes).any()
        defaults = {"trials": "binomial", "exposure": "poisson" if is_count else "tweedie"}
        family = FAMILIES[defaults.get(size_name or "", "gaussian")]
    hint = "Pass trials, or another family." if family == binomial else "Pass another family."
    rule = f"{family.support} for the {family.name} family"
    raise_for_invalid_rows(family.find_unsupported(totals, sizes), totals, name, rule, hint)
    y = totals / sizes if size_name else totals
    if family.link != IDENTITY and (not high or (family == binomial and y.min() == 1)):
        raise InputError(
            f"{name} is {'its maximum' if high else 0} in every row, so the {family.name} family "
            "has nothing to fit. Check the column."
        )
    scale = _select_scale(family, y)
    return family, (y - scale.shift) / scale.unit, scale


def _select_scale(family: Family, y: Floats) -> ResponseScale:
    """Return units that make the fit equivariant, and its priors vague."""
    if family.is_discrete:
        return ResponseScale()
    if family.link != IDENTITY:
        return ResponseScale(unit=float(y.mean()))
    center, spread = float(y.mean()), float(compute_sd(y))
    if not family.is_log_concave:  # Outliers must not set the units of a robust fit.
        low, center, high = np.quantile(y, [0.16, 0.5, 0.84]).tolist()
        spread = (high - low) / 2 or spread
    return ResponseScale(center, spread or abs(center) or 1.0)
