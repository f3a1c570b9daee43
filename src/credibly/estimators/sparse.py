"""A scikit-learn estimator for `sparse_regression`."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data
lazy import pandas as pd

from credibly._core import Floats
from credibly._core.dataframes import get_levels, to_dataframe
from credibly.estimators.validation import (
    to_generator,
    validate_new_features,
    validate_training_data,
)
from credibly.models.regression import sparse_regression
from credibly.priors import Law, SizePrior

SPARSE_FORMATS = ("csc", "csr")


class SparseRegressor(RegressorMixin, BaseEstimator):
    """Spike-and-slab linear regression. The parameters are those of `sparse_regression`.

    Attributes
    ----------
    coef_, intercept_
        The posterior means of the coefficients, of shape (n_features,), and of the intercept. A
        text or categorical feature has one for each level but the first.
    inclusion_
        The posterior inclusion probability of each feature.
    posterior_
        The fitted posterior, labeled with the feature names if there are any.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 20))
    >>> model = SparseRegressor(random_state=0).fit(X, 2 * X[:, 7] + rng.normal(size=60))
    >>> int(model.inclusion_.argmax())
    7
    """

    def __init__(
        self,
        *,
        noise: float | None = None,
        size_prior: SizePrior | None = None,
        slab: Law | None = None,
        always: Sequence[Hashable] = (),
        standardize: bool = True,
        fit_intercept: bool = True,
        method: Literal["auto", "mcmc"] = "auto",
        random_state: Any = None,
    ) -> None:
        self.noise, self.size_prior, self.slab, self.always = noise, size_prior, slab, always
        self.standardize, self.fit_intercept = standardize, fit_intercept
        self.method, self.random_state = method, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit the regression.

        Parameters
        ----------
        X
            The features, of shape (n_samples, n_features).
        y
            The response, of shape (n_samples,).

        Returns
        -------
        Self
            The fitted estimator.
        """
        self._has_categories = _has_categories(X)
        if self._has_categories:
            validate_data(self, X, skip_check_array=True)
        else:
            X, y = validate_training_data(self, X, y, accept_sparse=SPARSE_FORMATS, y_numeric=True)
            if hasattr(self, "feature_names_in_") and isinstance(X, np.ndarray):
                X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        options = self.get_params(deep=False)
        options["intercept"] = options.pop("fit_intercept")
        options["rng"] = to_generator(options.pop("random_state"))
        self.posterior_ = post = sparse_regression(X, y, **options)
        self.coef_, self.inclusion_ = post.mean(), post.inclusion()
        self.intercept_ = float(post.predict(np.zeros((1, len(self.coef_))))[0])
        return self

    def predict(self, X: Any) -> Floats:
        """Return the posterior mean of the response at each row of `X`.

        Parameters
        ----------
        X
            The features, of shape (n_samples, n_features).

        Returns
        -------
        ndarray
            The means, of shape (n_samples,).
        """
        return np.asarray(self._encode_features(X) @ self.coef_ + self.intercept_)

    def predict_interval(self, X: Any, *, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the prediction interval for a new observation at each row of `X`.

        Parameters
        ----------
        X
            The features, of shape (n_samples, n_features).
        level
            The probability of each interval.

        Returns
        -------
        low, high
            The limits, each of shape (n_samples,).
        """
        return self.posterior_.prediction_interval(self._encode_features(X), level=level)

    def _encode_features(self, X: Any) -> Any:
        check_is_fitted(self)
        if self._has_categories:
            return self.posterior_.distribution.encode(X)[0]
        return validate_new_features(self, X, accept_sparse=SPARSE_FORMATS)


def _has_categories(X: Any) -> bool:
    frame = to_dataframe(X)
    return frame is not None and any(
        get_levels(frame.iloc[:, index])
        for index, dtype in enumerate(frame.dtypes)
        if dtype.kind not in "biufmM"
    )
