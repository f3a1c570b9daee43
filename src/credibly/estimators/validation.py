"""Conversion of scikit-learn arguments to those of the model functions."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
lazy import pandas as pd

from credibly._core import Floats, InputError, check_same_index, to_array
from credibly._core.dataframes import to_dataframe
from credibly.spaces import Space, interval
from credibly.spaces.interval import DAY


def get_expected_failures(*specific_checks: str) -> dict[str, str]:
    """Return the estimator checks that need several features, mapped to the reason they fail."""
    common_checks = [
        "check_array_api_input",
        "check_dict_unchanged",
        "check_dont_overwrite_parameters",
        "check_dtype_object",
        "check_estimators_dtypes",
        "check_estimators_fit_returns_self",
        "check_estimators_nan_inf",
        "check_estimators_overwrite_params",
        "check_estimators_pickle",
        "check_f_contiguous_array_estimator",
        "check_fit2d_predict1d",
        "check_fit_check_is_fitted",
        "check_fit_idempotent",
        "check_fit_score_takes_y",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
        "check_n_features_in",
        "check_n_features_in_after_fitting",
        "check_pipeline_consistency",
        "check_positive_only_tag_during_fit",
        "check_readonly_memmap_input",
    ]
    return dict.fromkeys(
        [*common_checks, *specific_checks],
        "the check needs several features, but the estimator accepts one",
    )


def validate_training_data(estimator: Any, X: Any, y: Any = "no_validation", **options: Any) -> Any:
    """Return what `validate_data` does, with dates as days, and remember whether X has dates."""
    check_same_index({"X": X, "y": y})
    X, estimator._date_columns = _convert_features(X)
    y = to_array(y) if np.ma.is_masked(y) else y
    return validate_data(estimator, X, y, ensure_min_samples=2, **options)


def validate_new_features(estimator: Any, X: Any, **options: Any) -> Any:
    """Return `X` as a matrix, if `estimator` was fitted to the same features."""
    check_is_fitted(estimator)
    X, date_columns = _convert_features(X)
    if date_columns != estimator._date_columns:
        raise TypeError(
            f"X must have dates in the same columns as in the fit, {estimator._date_columns}, but "
            f"has them in {date_columns}. Pass dates as datetime64."
        )
    return validate_data(estimator, X, reset=False, **options)


def _convert_features(X: Any) -> tuple[Any, list[int]]:
    """Return `X` with NaN where it is masked, and the columns whose dates became days since 1970.

    scikit-learn would ignore a mask, and cast a date to a count of its own resolution.
    """
    X = to_array(X) if np.ma.is_masked(X) else X
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM" and X.ndim == 2:
        return np.column_stack([_to_days(column) for column in X.T]), list(range(X.shape[1]))
    if (frame := to_dataframe(X)) is None or np.ndim(X) != 2:
        return X, []
    if not (indices := [j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "mM"]):
        return X, []
    frame = frame.copy(deep=False)
    for index in indices:
        frame.isetitem(index, _to_days(frame.iloc[:, index]))
    return frame, indices


def _to_days(column: Any) -> Floats:
    if column.dtype.kind == "m":
        return np.asarray(pd.to_timedelta(np.asarray(column)) / DAY)
    return np.asarray((interval.to_points(column, "X") - np.datetime64(0, "D")) / DAY)


def to_generator(random_state: Any) -> np.random.Generator:
    """Return a generator for `None`, a seed, a `RandomState` or a `Generator`."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


def to_points(estimator: Any, X: Floats) -> Any:
    """Return the single feature of `X`, with its name, or all of `X` for a multivariate space."""
    if X.shape[1] > 1:
        if isinstance(estimator.space, Space):
            return X
        raise InputError(
            f"{type(estimator).__name__} accepts one feature, but X has {X.shape[1]} features. "
            "Select one, for example with ColumnTransformer, or pass their domain as space."
        )
    if hasattr(estimator, "feature_names_in_"):
        return pd.Series(X[:, 0], name=estimator.feature_names_in_[0])
    return X[:, 0]
