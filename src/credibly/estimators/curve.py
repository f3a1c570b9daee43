"""A scikit-learn estimator for `curve`."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from credibly._core import Floats
from credibly.estimators.validation import (
    get_expected_failures,
    to_points,
    validate_new_features,
    validate_training_data,
)
from credibly.models.curve import curve
from credibly.posterior import CurvePosterior
from credibly.priors import FunctionPrior
from credibly.spaces import Interval, Space

MIN_MARGIN = 1 / 16  # The smallest extension of the domain, as a fraction of the data range.


class CurveRegressor(RegressorMixin, BaseEstimator):
    """Nonparametric regression on one feature or on a space, with the parameters of `curve`.

    If `space` is `None`, a point outside the data range is predicted by a refit on an extended
    interval, so its uncertainty grows with the distance. The margin, as a fraction of the range, is
    the smallest power of 4 that includes the point.

    Attributes
    ----------
    posterior_
        The fitted posterior.
    expected_failed_checks
        The estimator checks that need several features, in the format of `check_estimator`.

    Examples
    --------
    >>> x = np.linspace(0, 6, 200)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> CurveRegressor().fit(x[:, None], y).predict([[1.6], [4.7]]).round(1)
    array([ 1., -1.])
    """

    expected_failed_checks: ClassVar[dict[str, str]] = get_expected_failures(
        "check_regressor_data_not_an_array",
        "check_regressors_int",
        "check_regressors_no_decision_function",
        "check_regressors_train",
        "check_supervised_y_2d",
    )

    def __init__(
        self,
        *,
        prior: FunctionPrior | None = None,
        noise: float | None = None,
        space: Interval | Space | None = None,
    ) -> None:
        self.prior, self.noise, self.space = prior, noise, space

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit the curve.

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
        X, y = validate_training_data(self, X, y, y_numeric=True, dtype=np.float64)
        self._fit_curve = partial(
            curve, to_points(self, X.copy()), np.array(y), prior=self.prior, noise=self.noise
        )
        self.posterior_ = self._fit_curve(space=self.space)
        self._posteriors_by_margin = {0.0: self.posterior_}
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior mean of the curve at each row of `X`.

        Parameters
        ----------
        X
            The features, of shape (n_samples, n_features).
        return_std
            Whether to return the posterior standard deviation too.

        Returns
        -------
        ndarray or tuple of ndarray
            The mean, or `(mean, sd)`, each of shape (n_samples,).
        """
        if return_std:
            return tuple(self._evaluate_query(X, lambda post, x: [post.mean(x), post.sd(x)]))
        return self._evaluate_query(X, lambda post, x: [post.mean(x)])[0]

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
        low, high = self._evaluate_query(
            X, partial(CurvePosterior.prediction_interval, level=level)
        )
        return low, high

    def _evaluate_query(self, X: Any, query: Callable[[CurvePosterior, Any], Any]) -> Floats:
        """Evaluate `query` at each row of `X`, on a posterior whose domain contains that row."""
        x = np.asarray(to_points(self, validate_new_features(self, X, dtype=np.float64)))
        if self.space is not None:
            return np.array(query(self.posterior_, x))
        low, high = self.posterior_.grid[[0, -1]].tolist()
        distances = np.maximum(low - x, x - high) / (high - low)
        margins = (distances > 0) * 4 ** np.ceil(np.log2(np.maximum(distances, MIN_MARGIN)) / 2)
        margins[x < low] *= -1
        results = []
        for margin in np.unique(margins).tolist():
            if margin not in self._posteriors_by_margin:
                extension = margin * (high - low)
                self._posteriors_by_margin[margin] = self._fit_curve(
                    space=Interval(low + min(extension, 0), high + max(extension, 0))
                )
            results.append(query(self._posteriors_by_margin[margin], x[margins == margin]))
        return np.hstack(results)[:, np.argsort(np.argsort(margins, kind="stable"))]
