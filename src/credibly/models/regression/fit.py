"""Sparse linear regression from data or from summary statistics."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from credibly._core import (
    Indices,
    InputError,
    Seed,
    check_aligned,
    check_number,
    check_type,
    format_prior,
    limit_blas_threads,
    to_vector,
    warn_missing,
)
from credibly.posterior import FitInfo, RegressionPosterior
from credibly.priors import BetaBinomial, Laplace, Law, SizePrior
lazy from credibly._core.matrices import find_complete_rows
lazy from credibly.design.encoding import DesignEncoder
lazy from credibly.inference.variable_selection.enumeration import (
    MAX_ENUMERATED_COLUMNS,
    enumerate_supports,
)
lazy from credibly.inference.variable_selection.model import KNOWN_NOISE, SelectionModel
lazy from credibly.inference.variable_selection.sampler import sample_supports
lazy from credibly.models.regression.data import validate_statistics
lazy from credibly.models.regression.design import ProjectedDesign
lazy from credibly.models.regression.distribution import RegressionDistribution
lazy from credibly.models.regression.gram import SufficientStatistics, compute_sufficient_statistics
lazy from credibly.models.regression.report import build_report
lazy from credibly.models.regression.simulation import RegressionSimulator

MIN_RESIDUAL_DOF = 3  # With fewer degrees of freedom, the posterior variances are infinite.
MIN_NOISE_FRACTION = 1e-10  # Of the variance of y. Less is below the rounding error of yᵀy.


@limit_blas_threads()
def sparse_regression(
    X: Any,
    y: ArrayLike,
    *,
    noise: float | None = None,
    size_prior: SizePrior | None = None,
    slab: Law | None = None,
    always: Iterable[Hashable] = (),
    standardize: bool = True,
    intercept: bool = True,
    method: Literal["auto", "mcmc"] = "auto",
    rng: Seed = None,
) -> RegressionPosterior:
    """Fit y = intercept + X β + noise · N(0, 1), with a spike-and-slab prior on β.

    Parameters
    ----------
    X
        An array, SciPy sparse matrix or data frame of shape (n, p). Categorical columns are
        encoded as indicators.
    y
        The response, of shape (n,). Rows with a missing value in `X` or `y` are excluded.
    noise
        The noise standard deviation. If `None`, it is integrated out.
    size_prior
        The prior on the number of non-zero coefficients; by default `BetaBinomial(1, p)`.
    slab
        The distribution of a non-zero coefficient, in noise standard deviations per unit of the
        column after any standardization. The default is `Laplace`, with an estimated scale.
    always
        Names or indices of the columns that are forced into every model, with a flat prior.
    standardize
        Whether to scale the columns to unit variance. Results are always in the units of `X`.
    intercept
        Whether to fit an intercept, with a flat prior.
    method
        `"auto"` enumerates the supports where that is exact and cheap; `"mcmc"` always samples.
    rng
        A seed or generator.

    Returns
    -------
    RegressionPosterior
        The posterior of β, with one coefficient per encoded column.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 200))
    >>> y = 2 * X[:, 7] - X[:, 150] + rng.normal(size=60) / 2
    >>> sparse_regression(X, y, rng=0).select()
    array([  7, 150])
    """
    model = RegressionModel(noise, size_prior, slab or Laplace(), standardize, intercept, method)
    encoder, matrix = DesignEncoder.from_data(X)
    response = to_vector(y, "y")
    if matrix.shape[0] != len(response):
        raise InputError(
            f"X has {matrix.shape[0]:,} rows but y has {len(response):,} values. Pass one row of X "
            "for each value of y."
        )
    check_aligned("y", y, "X", X, row_count=matrix.shape[0])
    is_complete = find_complete_rows(matrix, encoder.names) & ~np.isnan(response)
    if not is_complete.any():
        raise InputError(
            "X and y have no complete row. Remove the columns of X with the most missing values."
        )
    if missing_count := int(np.count_nonzero(~is_complete)):
        matrix, response = matrix[is_complete], response[is_complete]
        if encoder.levels:  # A level may occur only in the excluded rows.
            encoder, matrix = DesignEncoder.from_data(X, is_complete)
    if len(response) > 1 and np.ptp(response) == 0 and (intercept or noise is None):
        raise InputError(f"y is {response[0]:g} in every row. Pass a response that varies.")
    warn_missing(missing_count, len(is_complete))
    statistics = compute_sufficient_statistics(matrix, response, intercept)
    return model.fit(statistics, encoder, encoder.find_columns(always), rng, missing_count)


@limit_blas_threads()
def sparse_regression_from_statistics(
    xtx: Any,
    xty: ArrayLike,
    yty: float,
    n: int,
    *,
    x_means: ArrayLike | None = None,
    y_mean: float | None = None,
    noise: float | None = None,
    size_prior: SizePrior | None = None,
    slab: Law | None = None,
    always: Iterable[Hashable] = (),
    standardize: bool = True,
    intercept: bool = True,
    method: Literal["auto", "mcmc"] = "auto",
    rng: Seed = None,
) -> RegressionPosterior:
    """Fit the model of `sparse_regression` from XᵀX, Xᵀy, yᵀy and the number of rows.

    Parameters
    ----------
    xtx, xty, yty
        XᵀX of shape (p, p), Xᵀy of shape (p,), and yᵀy. With an intercept, these must be computed
        from *centered* X and y.
    n
        The number of rows.
    x_means, y_mean
        The means that were subtracted from X, of shape (p,), and from y. They are needed only for
        the intercept and for predictions.
    noise, size_prior, slab, always, standardize, intercept, method, rng
        As in `sparse_regression`.

    Returns
    -------
    RegressionPosterior
        The posterior of the p coefficients.
    """
    model = RegressionModel(noise, size_prior, slab or Laplace(), standardize, intercept, method)
    if not intercept and (x_means is not None or y_mean is not None):
        raise InputError("x_means and y_mean are not used with intercept=False. Omit them.")
    statistics, encoder = validate_statistics(xtx, xty, yty, n, x_means, y_mean)
    return model.fit(statistics, encoder, encoder.find_columns(always), rng)


@dataclass(frozen=True)
class RegressionModel:
    """The validated options of `sparse_regression`."""

    noise: float | None
    size_prior: SizePrior | None
    slab: Law
    standardize: bool
    intercept: bool
    method: str

    def __post_init__(self) -> None:
        check_type(self.size_prior, "size_prior", SizePrior | None, "cr.priors.BetaBinomial(1, 9)")
        check_type(self.slab, "slab", Law, "cr.priors.Laplace()")
        if self.noise is not None:
            check_number(self.noise, "noise")
        if self.method not in ("auto", "mcmc"):
            raise InputError(f"method must be 'auto' or 'mcmc', but it is {self.method!r}.")
        if not self.slab.to_scale_mixture():
            raise InputError(
                f"The tails of slab={format_prior(self.slab)} are too light for the regression "
                "sampler. Use Normal, Laplace, or a distribution with heavier tails."
            )

    @limit_blas_threads()
    def fit(
        self,
        statistics: SufficientStatistics,
        encoder: DesignEncoder,
        forced: Indices,
        rng: Seed,
        missing_count: int = 0,
    ) -> RegressionPosterior:
        """Return the posterior, with the columns at the indices `forced` in every model."""
        rng = np.random.default_rng(rng)
        if not np.isfinite(statistics.diagonal.sum() + statistics.yty):
            raise InputError("The sums of squares of X or y overflow. Rescale to smaller values.")
        design = ProjectedDesign(statistics, forced, encoder.names, self.standardize)
        residual_dof = statistics.row_count - self.intercept - len(design.forced)
        self._check_design(design, residual_dof)
        candidate_count = len(design.candidates)
        size_prior = self.size_prior
        if size_prior is None or size_prior.estimates_weight:
            size_prior = BetaBinomial(1, max(candidate_count, 1))
        yty = design.yty if self.noise else design.yty + MIN_NOISE_FRACTION * statistics.yty
        y_scale = self.noise or math.sqrt(yty / residual_dof)
        model = SelectionModel(
            gram=design,
            xty=design.xty / y_scale,
            yty=yty / y_scale**2,
            row_count=residual_dof,
            noise_dof=KNOWN_NOISE if self.noise else residual_dof,
            log_weights=size_prior.log_weights(candidate_count) if candidate_count else np.zeros(1),
        )
        may_enumerate = candidate_count <= MAX_ENUMERATED_COLUMNS and self.method == "auto"
        if not candidate_count or (may_enumerate and self.slab.is_normal and self.slab.scale):
            result = enumerate_supports(model, self.slab.scale or 1.0, rng)
        else:
            result = sample_supports(model, self.slab, rng)
        distribution = RegressionDistribution.from_result(
            result, design, encoder, y_scale, residual_dof, self.intercept, rng
        )
        noise_sd = self.noise or float(distribution.noise_sds.mean())
        report = build_report(
            design,
            encoder,
            result,
            size_prior=size_prior,
            slab=self.slab,
            noise_sd=noise_sd,
            is_noise_known=self.noise is not None,
            missing_count=missing_count,
        )
        simulator = RegressionSimulator(
            statistics,
            self.intercept,
            columns=np.r_[design.candidates, design.forced],
            refit=partial(self.fit, encoder=encoder, forced=forced),
        )
        index = pd.Index(encoder.names, tupleize_cols=False) if encoder.has_names else None
        info = FitInfo(report, index=index, diagnostics=result.diagnostics, simulator=simulator)
        slab = self.slab.with_scale(result.slab_scale)
        return RegressionPosterior(info, distribution, noise_sd, size_prior, slab)

    def _check_design(self, design: ProjectedDesign, residual_dof: int) -> None:
        row_count = design.statistics.row_count
        if residual_dof < (min_dof := 1 if self.noise else MIN_RESIDUAL_DOF):
            raise InputError(
                f"This fit needs at least {row_count - residual_dof + min_dof:,} complete rows, "
                f"but has {row_count:,}. Add rows, specify noise, or pass fewer columns in always."
            )
        if not (len(design.candidates) or len(design.forced)):
            raise InputError("Every column of X is constant. Pass at least one that varies.")
        if not self.noise and design.yty <= MIN_NOISE_FRACTION * design.statistics.yty:
            raise InputError("The columns in always fit y exactly. Check whether they include y.")
