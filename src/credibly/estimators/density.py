"""A scikit-learn estimator for `density`."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from credibly._core import Floats, check_same_index, to_array
from credibly.estimators.validation import (
    get_expected_failures,
    to_generator,
    to_points,
    validate_new_features,
    validate_training_data,
)
from credibly.models.density import density
from credibly.models.density.fit import Prior
from credibly.spaces import Interval, Space


class DensityEstimator(DensityMixin, BaseEstimator):
    """Density estimation for one feature or on a space, with the parameters of `density`.

    Its methods are those of scikit-learn's `KernelDensity`.

    Attributes
    ----------
    posterior_
        The fitted posterior.
    expected_failed_checks
        The estimator checks that need several features, in the format of `check_estimator`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 1))
    >>> np.exp(DensityEstimator(random_state=0).fit(X).score_samples([[0.0]])).round(1)
    array([0.4])
    """

    expected_failed_checks: ClassVar[dict[str, str]] = get_expected_failures(
        "check_all_zero_sample_weights_error",
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weights_list",
        "check_sample_weights_not_an_array",
        "check_sample_weights_not_overwritten",
        "check_sample_weights_pandas_series",
        "check_sample_weights_shape",
    )

    def __init__(
        self,
        *,
        prior: Prior | None = None,
        bounds: tuple[float | None, float | None] | None = None,
        space: Interval | Space | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior, self.bounds, self.space, self.random_state = prior, bounds, space, random_state

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the density.

        Parameters
        ----------
        X
            The features, of shape (n_samples, n_features).
        y
            Ignored.
        sample_weight
            Frequency weights, of shape (n_samples,).

        Returns
        -------
        Self
            The fitted estimator.
        """
        check_same_index({"X": X, "sample_weight": sample_weight})
        x = to_points(self, validate_training_data(self, X, dtype=np.float64))
        options = self.get_params(deep=False)
        options["rng"] = to_generator(options.pop("random_state"))
        self.posterior_ = density(
            x, weights=None if sample_weight is None else to_array(sample_weight), **options
        )
        return self

    def score_samples(self, X: Any) -> Floats:
        """Return the log predictive density at each row of `X`.

        Parameters
        ----------
        X
            The features, of shape (n_samples, n_features).

        Returns
        -------
        ndarray
            The log densities, of shape (n_samples,).
        """
        return np.asarray(
            self.posterior_.log_predictive(
                to_points(self, validate_new_features(self, X, dtype=np.float64))
            )
        )

    def score(self, X: Any, y: None = None) -> float:
        """Return the total log predictive density of `X`.

        Parameters
        ----------
        X
            The features, of shape (n_samples, n_features).
        y
            Ignored.

        Returns
        -------
        float
            The sum of `score_samples(X)`.
        """
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draw new observations from the posterior predictive distribution.

        Parameters
        ----------
        n_samples
            The number of draws.
        random_state
            A seed, `RandomState` or `Generator`.

        Returns
        -------
        ndarray
            The draws, of shape (n_samples, n_features).
        """
        check_is_fitted(self)
        draws = self.posterior_.predictive(draws=n_samples, rng=to_generator(random_state))
        return np.reshape(draws, (n_samples, -1))
