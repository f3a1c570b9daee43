"""Convert user input to arrays and numbers, or raise an error that names the cause."""

import contextlib
import math
import sys
import warnings
from collections.abc import Mapping
from itertools import pairwise
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd

from credibly._core.errors import InputError, MissingValueWarning, RowError
from credibly._core.types import Floats, Mask

MAX_OUTPUT_SIZE = 10**9
MISSING_HINT = "Replace it by a finite number, or mark it as missing."
# A warning is attributed to the first caller outside these. Decorators add a contextlib frame.
INTERNAL_PATHS = (str(Path(__file__).parents[1]), contextlib.__file__.removesuffix(".py"))


def to_array(values: Any) -> NDArray[Any]:
    """Return `values` as an array in which each masked element is NaN, NaT or `None`."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    kind = values.dtype.kind
    missing: Any = (
        np.nan if kind in "biufc" else np.array("NaT", values.dtype) if kind in "mM" else None
    )
    return np.asarray(np.where(np.ma.getmaskarray(values), missing, values.data))


def to_vector(values: ArrayLike, name: str) -> Floats:
    """Return a copy of one column of numbers, with NaN for missing values; reject infinities."""
    array = to_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim > 1:
        raise InputError(
            f"{name} must be one column of numbers, but its shape is {array.shape}. "
            "Pass a single column."
        )
    if array.dtype.kind not in "biufOUS":
        raise TypeError(f"{name} must hold real numbers, but it holds {array.dtype}.")
    array = np.atleast_1d(array)
    vector = (
        array.astype(np.float64) if array.dtype.kind in "biuf" else _convert_objects(array, name)
    )
    raise_for_invalid_rows(np.isinf(vector), vector, name, "be finite", MISSING_HINT)
    return vector


def _convert_objects(array: Any, name: str) -> Floats:
    vector = np.full(len(array), np.nan)
    for row in np.flatnonzero(pd.notna(array)).tolist():
        try:
            vector[row] = float(array[row])
        except TypeError, ValueError:
            raise RowError(name, "hold numbers", row, str(array[row]), MISSING_HINT) from None
    return vector


def raise_for_invalid_rows(invalid: Mask, values: Floats, name: str, rule: str, hint: str) -> None:
    """Raise `RowError` for the first row in which the mask `invalid` is true."""
    if invalid.any():
        row = int(invalid.argmax())
        raise RowError(name, rule, row, float(values[row]), hint)


def raise_for_missing(values: Floats, name: str) -> None:
    raise_for_invalid_rows(np.isnan(values), values, name, "not be missing", "Remove that row.")


def get_index(values: object) -> pd.Index[Any] | None:
    """Return the index of a pandas object, or `None` for any other object."""
    # If pandas is not loaded, `values` cannot be a pandas object.
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series | pandas.DataFrame):
        return values.index  # type: ignore[no-any-return]
    return None


def get_name(values: object) -> str | None:
    """Return the name of a single pandas or polars column, or `None`."""
    columns = list(getattr(values, "columns", ()))
    name = columns[0] if len(columns) == 1 else getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def check_aligned(
    name: str, values: Any, other_name: str, other: Any, *, row_count: int | None = None
) -> None:
    """Check that two columns have equal lengths and, if both are indexed, equal indexes.

    `other` may have several columns if its `row_count` is passed.
    """
    lengths = np.size(values), np.size(other) if row_count is None else row_count
    if lengths[0] != lengths[1]:
        raise InputError(
            f"{name} has {lengths[0]:,} values but {other_name} has {lengths[1]:,}. "
            "Pass columns of equal length."
        )
    check_same_index({other_name: other, name: values})


def check_same_index(arguments: Mapping[str, object]) -> None:
    """Check that the pandas objects among `arguments`, which are keyed by name, share one index."""
    indexes = {name: index for name, x in arguments.items() if (index := get_index(x)) is not None}
    for (other_name, other_index), (name, index) in pairwise(indexes.items()):
        if not index.equals(other_index):
            raise InputError(
                f"{other_name} and {name} have different labels, or the same in another order. "
                f"Align them with {name}.reindex({other_name}.index), or pair them by position "
                f"with {name}.to_numpy()."
            )


def check_type(value: object, name: str, expected_type: type | UnionType, example: str) -> None:
    if not isinstance(value, expected_type):
        raise TypeError(f"{name} must be an object such as {example}, but it is {value!r}.")


def warn_missing(missing_count: int, row_count: int) -> None:
    """Issue a `MissingValueWarning` if any row is incomplete."""
    if missing_count:
        verb = "has a missing value and is" if missing_count == 1 else "have missing values and are"
        message = f"{missing_count:,} of {row_count:,} rows {verb} excluded from the fit."
        warnings.warn(message, MissingValueWarning, skip_file_prefixes=INTERNAL_PATHS)


def check_number(
    value: object, name: str, low: float = 0.0, high: float = math.inf, *, closed: bool = False
) -> float:
    """Return `value` as a finite float between `low` and `high`, inclusive if `closed`."""
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, but it is {value!r}.")
    number = float(value)
    if math.isfinite(number) and (low <= number <= high if closed else low < number < high):
        return number
    if high == math.inf:
        rule = f"finite and {'at least' if closed else 'above'} {low:g}"
    else:
        rule = f"{'' if closed else 'strictly '}between {low:g} and {high:g}"
    hint = f" For {number:g}%, write {number / 100:g}." if high == 1 < number < 100 else ""
    raise InputError(f"{name} must be {rule}, but it is {number:g}.{hint}")


def check_bounds(above: object, below: object) -> tuple[float, float]:
    """Return the ends of the range (`above`, `below`], of which one may be `None` for infinite."""
    low, high = (
        infinity if bound is None or bound == infinity else check_number(bound, name, -math.inf)
        for bound, name, infinity in ((above, "above", -math.inf), (below, "below", math.inf))
    )
    if low >= high or (math.isinf(low) and math.isinf(high)):
        raise InputError(f"Pass above, below, or both in order, not {above} and {below}.")
    return low, high


def check_count(value: object, name: str) -> int:
    """Return `value` as a positive integer."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, but it is {value!r}.")
    if int(value) < 1:
        raise InputError(f"{name} must be at least 1, but it is {value}.")
    return int(value)


def check_output_size(row_count: int, column_count: int, row_noun: str) -> None:
    """Reject a result of over `MAX_OUTPUT_SIZE` values before it is allocated."""
    if row_count * column_count > MAX_OUTPUT_SIZE:
        raise InputError(
            f"{row_count:,} {row_noun} of {column_count:,} values would take "
            f"{8e-9 * row_count * column_count:,.0f} GB; the "
            f"limit is {MAX_OUTPUT_SIZE:,} values (8 GB). Ask for at most "
            f"{MAX_OUTPUT_SIZE // column_count:,} "
            f"{row_noun} at a time."
        )


def check_draw_count(draws: object, column_count: int = 1) -> int:
    """Return `draws` as an integer, if that many rows of `column_count` values fit in memory."""
    check_output_size(count := check_count(draws, "draws"), column_count, "draws")
    return count


def check_quantiles(q: ArrayLike, column_count: int = 1) -> list[float]:
    """Return `q` as a list of probabilities, if a row of values for each fits in memory."""
    check_output_size(np.size(q), column_count, "quantiles")
    return [check_number(probability, "q", 0, 1) for probability in np.ravel(q).tolist()]


def get_tail_probabilities(level: float) -> tuple[float, float]:
    """Return the quantile levels that bound an equal-tailed interval."""
    level = check_number(level, "level", 0, 1)
    return (1 - level) / 2, (1 + level) / 2
