"""Data frames of pandas or polars, and their categorical columns."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
lazy import pandas as pd

from credibly._core.errors import InputError
from credibly._core.formatting import format_list
from credibly._core.validation import check_same_index, to_array


def build_dataframe(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Return a frame of `columns`. pandas alone would reorder Series whose indexes differ."""
    check_same_index({f"data[{name!r}]": values for name, values in columns.items()})
    try:
        return pd.DataFrame(
            {k: to_array(x) if np.ma.is_masked(x) else x for k, x in columns.items()}
        )
    except ValueError as error:
        raise InputError(f"data must map names to columns of equal length: {error}.") from None


def require_dataframe(data: Any) -> pd.DataFrame:
    """Return the argument `data`, which is a frame or a mapping of names to columns."""
    frame = build_dataframe(data) if isinstance(data, Mapping) else to_dataframe(data)
    if frame is None:
        raise TypeError(
            "data must be a DataFrame or a mapping of names to columns, not a "
            f"{type(data).__name__}."
        )
    return frame


def require_columns(frame: pd.DataFrame, names: Iterable[Any]) -> None:
    """Raise unless exactly one column has each of `names`."""
    columns = list[object](frame.columns)
    for name in names:
        if (count := columns.count(name)) != 1:
            problem = f"{count} columns named" if count else "no column"
            raise InputError(
                f"data has {problem} {name!r}. Its columns are {format_list(columns, 30)}."
            )


def select_columns(frame: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """Return the columns `names`, once each. Indexing by a list would copy them."""
    return pd.DataFrame({name: frame[name] for name in names}, frame.index, copy=False)


def to_dataframe(values: Any) -> pd.DataFrame | None:
    """Return a frame or series as a pandas DataFrame, or `None` for any other object."""
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series):
        return values.to_frame()  # type: ignore[no-any-return]
    return values if pandas and isinstance(values, pandas.DataFrame) else None


def get_levels(column: pd.Series) -> list[Any]:
    """Return the levels of a categorical column, or an empty list for a numeric one.

    A text column whose cells are mostly numbers counts as numeric, so its other cells are rejected.
    """

    if column.dtype.kind in "biuf":
        return []
    if column.dtype.kind in "mMc":
        raise TypeError(
            f"Column {column.name!r} holds {column.dtype}. Convert it to numbers, or omit it."
        )
    present = column.dropna()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(present.cat.remove_unused_categories().cat.categories)
    # An Arrow column would count NaN, the result for text, as a value.
    if 2 * pd.to_numeric(present.astype(object), errors="coerce").count() > len(present):
        return []
    return sorted(present.unique(), key=lambda level: (str(level).casefold(), str(level)))
