"""Estimates and standard errors from replicate measurements, with one row per feature."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, polygamma

from credibly._core import Floats, Mask
from credibly.inference.normal_means.variances import estimate_variance_prior
from credibly.spaces.bases.basis import CosineBasis, iterate_batches

MIN_DISPERSION_Z = 2.0  # Variance ratios differ between rows if their test statistic exceeds this.
MAX_TREND_SIZE = 10  # Cosine terms.
MIN_LEVEL_SPREAD = 1.5  # Over that of the effects. Under a constant baseline it is at most ½.
ROUNDING_TOLERANCE = 1e-13


class RowFits(NamedTuple):
    """The least squares fit of each row. `df` is 0 where the effect has no standard error.

    Attributes
    ----------
    variance_factors
        The variance of each effect, over that of a measurement.
    residuals
        Of shape (row_count, sample_count), with 0 in each missing cell.
    """

    effects: Floats
    variance_factors: Floats
    df: Floats
    residuals: Floats

    @property
    def variances(self) -> Floats:
        return np.asarray(
            np.einsum("ij,ij->i", self.residuals, self.residuals) / np.maximum(self.df, 1)
        )


@dataclass(frozen=True, eq=False)
class ReplicateModel:
    """One linear model for all rows of `values`. The effect is the first coefficient.

    Attributes
    ----------
    values
        Of shape (row_count, sample_count), with NaN in each missing cell.
    design
        Of shape (sample_count, coefficient_count).
    """

    values: Floats
    design: Floats

    @cached_property
    def is_observed(self) -> Mask:
        return ~np.isnan(self.values)

    def weight_samples(self, sds: Floats) -> Self:
        """Return the model in which samples with the relative noise `sds` have equal noise."""
        return replace(self, values=self.values / sds, design=self.design / sds[:, None])

    def add_covariates(self, covariates: Floats) -> Self:
        return replace(self, design=np.hstack([self.design, covariates]))

    @cached_property
    def fits(self) -> RowFits:
        design, is_observed = self.design, self.is_observed
        values = np.where(is_observed, self.values, 0)
        inverse = np.linalg.inv(design.T @ design)
        coefficients = values @ (design @ inverse)
        factors = np.full(len(values), inverse[0, 0])
        df = np.maximum(is_observed.sum(axis=1) - design.shape[1], 0).astype(np.float64)
        incomplete = np.flatnonzero(~is_observed.all(axis=1))
        root = np.linalg.cholesky(inverse)
        products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
        for batch in iterate_batches(len(incomplete), inverse.size):
            rows = incomplete[batch]
            grams = (is_observed[rows] @ products).reshape(-1, *inverse.shape)
            is_singular = np.linalg.eigvalsh(root.T @ grams @ root)[:, 0] < 1e-9
            grams[is_singular] = np.eye(len(inverse))
            inverses = np.linalg.inv(grams)
            coefficients[rows] = np.matvec(inverses, values[rows] @ design)
            factors[rows] = inverses[:, 0, 0]
            df[rows[is_singular]] = 0
        residuals = (values - coefficients @ design.T) * is_observed
        residuals[
            np.abs(residuals).max(axis=1) <= ROUNDING_TOLERANCE * np.abs(values).max(axis=1)
        ] = 0
        return RowFits(coefficients[:, 0], factors, df, residuals)


def estimate_row_ratios(fits: RowFits, model: ReplicateModel) -> tuple[Floats, float]:
    """Return factors on the pooled variances of the effects, and the variance of their logarithms.

    If the two groups' variance ratio differs between rows, a pooled variance misweights groups of
    unequal size. Each row's log ratio is shrunk towards 0 under a normal prior, fitted by moments.
    """
    groups = model.design[:, 0] != 0, model.design[:, 0] == 0
    counts = np.array([model.is_observed[:, group].sum(axis=1) for group in groups])
    df = np.maximum(counts - 1, 0) * fits.df / np.maximum(counts.sum(axis=0) - 2, 1)
    sums = np.array([np.sum(fits.residuals[:, group] ** 2, axis=1) for group in groups])
    is_usable = ((df > 0) & (sums > 0)).all(axis=0)
    half_df, factors = df[:, is_usable] / 2, np.ones(len(is_usable))
    log_ratios = np.subtract(*(np.log(sums[:, is_usable] / 2) - digamma(half_df)))
    errors = polygamma(1, half_df).sum(axis=0)
    excess = log_ratios**2 - errors
    if excess.sum() <= MIN_DISPERSION_Z * np.linalg.norm(excess):
        return factors, 0.0
    dispersion = excess.mean()
    precisions = np.array([model.is_observed[:, g] @ model.design[g, 1] ** 2 for g in groups])
    # The first group's fractions of the variance of the effect, and of the pooled variance.
    true_fractions = precisions[1, is_usable] / precisions[:, is_usable].sum(axis=0)
    pooled_fractions = half_df[0] / half_df.sum(axis=0)
    ratios = np.exp(log_ratios * dispersion / (dispersion + errors))
    factors[is_usable] = (1 + true_fractions * (ratios - 1)) / (1 + pooled_fractions * (ratios - 1))
    remaining = (
        (true_fractions - pooled_fractions) ** 2 * dispersion * errors / (dispersion + errors)
    )
    return factors, float(remaining.mean())


def fit_variance_trend(fits: RowFits, levels: Floats) -> Floats:
    """Return the sd of a measurement, up to a constant, as a smooth function of `levels`.

    The log variances are regressed on cosines of the ranks of `levels`, as many as BIC selects.
    """
    variances = fits.variances
    is_usable = (fits.df > 0) & (variances > 0)
    if (size := min(MAX_TREND_SIZE, int(is_usable.sum()) // 20)) < 2:
        return np.ones(len(levels))
    level_spread, effect_spread = (
        np.ptp(np.quantile(x[is_usable], [0.1, 0.9])) for x in (levels, fits.effects)
    )
    # Levels that hold only noise and effects are large for noisy rows, but are not the cause.
    if level_spread < MIN_LEVEL_SPREAD * effect_spread:
        return np.ones(len(levels))
    half_df = fits.df[is_usable] / 2
    responses = np.log(variances[is_usable] * half_df) - digamma(half_df)
    sorted_levels = np.sort(levels[is_usable])
    ranks = sum(np.searchsorted(sorted_levels, levels, side) for side in ("left", "right"))
    basis = CosineBasis(size).evaluate(np.asarray(ranks) / (2 * len(responses)))
    design, responses = basis[is_usable], responses - responses.mean()
    gram, products, count = design.T @ design, design.T @ responses, len(responses)
    candidates = [np.linalg.lstsq(gram[:k, :k], products[:k])[0] for k in range(1, size + 1)]

    def compute_bic(coefficients: Floats) -> float:
        residual_ss = responses @ responses - coefficients @ products[: len(coefficients)]
        return count * math.log(max(float(residual_ss), 1e-20)) + len(coefficients) * math.log(
            count
        )

    coefficients = min(candidates, key=compute_bic)
    log_trend = basis[:, 1 : len(coefficients)] @ coefficients[1:]
    if len(coefficients) > 1:
        # The mean log variance can also change because only some rows' variances do.
        flat, trended = (
            estimate_variance_prior(np.log(variances[is_usable]) - x, 2 * half_df).log_likelihood
            for x in (0, log_trend[is_usable])
        )
        log_trend *= trended > flat
    return np.asarray(np.exp(log_trend / 2))
