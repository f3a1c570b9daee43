"""Estimators of scikit-learn for `fit_gam`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from credibly._core import Floats, InputError, check_same_index, format_list, to_vector
from credibly._core.dataframes import get_levels, to_dataframe
from credibly._core.matrices import list_dependent_columns
from credibly._numerics.units import compute_sd
from credibly.estimators.validation import to_generator
from credibly.models.additive import fit_gam

MIN_SMOOTH_VALUE_COUNT = 10  # A feature with fewer distinct values is linear by default.


class GAMEstimator(BaseEstimator):
    """What the regressor and the classifier share. A matrix has the columns x0, x1, …."""

    formula: str | None
    random_state: Any

    def _read_features(self, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
        """Return `X` as a frame, in which text and dates are kept, and the validated `y`."""
        options = {"reset": reset, "ensure_min_samples": 2 if reset else 1}
        if (frame := to_dataframe(X)) is None or np.ndim(X) != 2:
            checked = validate_data(self, X, y, dtype=np.float64, **options)
            X, y = checked if reset else (checked, None)
            return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])]), y
        check_same_index({"X": X, "y": y})
        # Zeros stand in for the cells, so that scikit-learn checks only names, shapes and y.
        zeros = pd.DataFrame(np.zeros(frame.shape), columns=frame.columns)
        checked = validate_data(self, zeros, y, **options)
        if not hasattr(self, "feature_names_in_"):
            frame = frame.set_axis([f"x{j}" for j in range(frame.shape[1])], axis=1)
        return frame, checked[1] if reset else None

    def _fit_posterior(self, frame: pd.DataFrame, y: Any, family: str | None) -> Self:
        response = "y"
        while response in frame:
            response += "_"
        terms = self.formula.rpartition("~")[2] if self.formula else _list_default_terms(frame)
        self.formula_ = f"{response} ~ {terms.strip()}"
        rng = None if self.random_state is None else to_generator(self.random_state)
        data = frame.assign(**{response: y})
        self.posterior_ = fit_gam(data, self.formula_, family=family, variables={}, rng=rng)
        return self

    def _predict_mean(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.posterior_.predict(self._read_features(X, reset=False)[0])


class GAMRegressor(RegressorMixin, GAMEstimator):
    """An additive model of the mean, with the families of `fit_gam`.

    Parameters
    ----------
    formula
        The right-hand side, such as `"s(x0) + x1"`. The default has a smooth for each numeric
        feature with at least 10 distinct values, and a parametric term for each other feature.
    family
        As for `fit_gam`.
    random_state
        The seed of the draws. With `None` it is fixed.

    Attributes
    ----------
    posterior_
        The fitted posterior.
    formula_
        The formula that was fitted.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((300, 2))
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1] + np.random.default_rng(1).normal(0, 0.1, 300)
    >>> GAMRegressor().fit(X, y).predict([[0.26, 0.5]]).round(1)
    array([1.5])
    """

    def __init__(
        self, formula: str | None = None, *, family: str | None = None, random_state: Any = None
    ) -> None:
        self.formula, self.family, self.random_state = formula, family, random_state

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit the model to `X` of shape (n_samples, n_features), and return the estimator."""
        frame, values = self._read_features(X, y, reset=True)
        return self._fit_posterior(frame, to_vector(values, "y"), self.family)

    def predict(self, X: Any) -> Floats:
        """Return the posterior mean of E[y] in each row of `X`, with shape (n_samples,)."""
        return self._predict_mean(X)

    def predict_interval(self, X: Any, *, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the limits for a new observation in each row of `X`, of shape (n_samples,)."""
        check_is_fitted(self)
        frame, _ = self._read_features(X, reset=False)
        return self.posterior_.prediction_interval(frame, level=level)


class GAMClassifier(ClassifierMixin, GAMEstimator):
    """An additive logistic model of two classes. The parameters are those of `GAMRegressor`.

    Attributes
    ----------
    posterior_
        The posterior of the probability of `classes_[1]`.
    classes_
        The two labels, sorted.
    """

    def __init__(self, formula: str | None = None, *, random_state: Any = None) -> None:
        self.formula, self.random_state = formula, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit the model to `X` of shape (n_samples, n_features), and return the estimator."""
        frame, labels = self._read_features(X, y, reset=True)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if (count := len(self.classes_)) != 2:
            raise InputError(
                f"Only binary classification is supported. y has {count} class"
                f"{'es' if count > 1 else ''}: {format_list(self.classes_.tolist())}. For more "
                "than two, use OneVsRestClassifier."
            )
        return self._fit_posterior(frame, codes, "binomial")

    def predict_proba(self, X: Any) -> Floats:
        """Return the posterior probability of each class, with shape (n_samples, 2)."""
        probabilities = self._predict_mean(X)
        return np.column_stack([1 - probabilities, probabilities])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the more probable class of each row of `X`, with shape (n_samples,)."""
        if np.isnan(probabilities := self._predict_mean(X)).any():
            raise InputError(f"X has a missing value in row {probabilities.argmax()}. Impute it.")
        return np.asarray(self.classes_[(probabilities > 0.5).astype(np.intp)])


def _list_default_terms(frame: pd.DataFrame) -> str:
    """Return a term for each feature, except for constants and linear combinations of others."""
    frame = frame.dropna()
    counts = frame.nunique().to_dict()
    names = [name for name in frame if counts[name] > 1]
    dates = [name for name in names if frame[name].dtype.kind == "M"]
    numeric = [name for name in names if name not in dates and not get_levels(frame[name])]
    values = frame[numeric].to_numpy(np.float64)
    values = (values - values.mean(axis=0)) / compute_sd(values)
    for index in list_dependent_columns(values.T @ values):
        names.remove(numeric[index])
    smooth = [*dates, *(name for name in numeric if counts[name] >= MIN_SMOOTH_VALUE_COUNT)]
    return " + ".join(f"s(`{name}`)" if name in smooth else f"`{name}`" for name in names) or "1"
