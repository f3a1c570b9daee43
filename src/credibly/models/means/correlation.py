"""Correlation between features, which shows as unequal eigenvalues of the samples' covariance.

A latent factor, such as a batch, moves many features at once. If it happens to differ between the
groups, all of them seem to have an effect. Strong factors are therefore estimated and used as
covariates (Wang, Zhao, Hastie and Owen, 2017). The remaining correlation makes the spread of the
null z-scores vary between experiments (Efron, 2007), within limits that the eigenvalues give.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import ndtri, stdtrit

from credibly._core import Floats, Mask
from credibly._numerics.roots import minimize_on_interval
from credibly.models.means.replicates import ReplicateModel

MIN_ROW_COUNT = 50
MIN_EIGENVALUE_EXCESS = 1.1  # Of the gap below a factor, over what independent rows could give.
DF_PER_FACTOR = 4  # Each factor costs one degree of freedom, so their number is limited.
PRIOR_DF = 4.0  # Of the moderated variances that standardize the rows.
MAX_RESIDUAL_Z, WINSORIZING_ITERATION_COUNT = 3.0, 8
# A factor that chance would unbalance this rarely is a response to the treatment, and is kept.
MIN_IMBALANCE_PROBABILITY = 0.0005
RATIO_TEST_LEVEL = 0.01
NULL_SD_QUANTILE = 0.95


class Correlation(NamedTuple):
    """The latent factors' scores, of shape (sample_count, factor_count), and a limit on the null.

    `max_null_sd` is the largest sd of the null z-scores that the correlation could explain.
    """

    factors: Floats
    max_null_sd: float = 1.0


def estimate_correlation(model: ReplicateModel) -> Correlation:
    """Return the factors to adjust for, and the limit on the spread of the null."""
    fits, basis = model.fits, null_space(model.design.T)
    is_usable, residuals = _get_residuals(model)
    row_count, df = len(residuals), basis.shape[1]
    if row_count < MIN_ROW_COUNT or df < 2:
        return Correlation(basis[:, :0])
    residuals = residuals @ basis
    standardized = residuals / np.sqrt(_moderate_variances(residuals))[:, None]
    eigenvalues, vectors = np.linalg.eigh(standardized.T @ standardized)
    eigenvalues, vectors = eigenvalues[::-1] / eigenvalues.mean(), vectors[:, ::-1]

    # A random contrast's variance is a weighted mean of the eigenvalues, with Dirichlet weights.
    excess_variance = max(eigenvalues.var() - (df + 4 * math.sqrt(df)) / row_count, 0)
    spread = math.sqrt(2 * excess_variance * df / (df + 2) / (df - 1))
    max_null_sd = math.sqrt(1 + stdtrit(df - 1, NULL_SD_QUANTILE) * spread)

    edge = MIN_EIGENVALUE_EXCESS * (1 + math.sqrt(df / row_count)) ** 2  # Marchenko and Pastur.
    leading = eigenvalues[: (df + 1) // DF_PER_FACTOR + 1]
    # A smooth spectrum has no distinct factors. Removing its top would only bias the variances.
    if not (count := int(np.flatnonzero(leading[:-1] > edge * leading[1:]).max(initial=-1)) + 1):
        return Correlation(basis[:, :0], max_null_sd)
    rotated = residuals @ vectors
    imbalances = _estimate_imbalances(
        fits.effects[is_usable],
        fits.variance_factors[is_usable],
        rotated[:, :count],
        rotated[:, count:],
    )
    # By chance alone, an imbalance is the t statistic of the factor's scores, times its se.
    se = math.sqrt(np.linalg.inv(model.design.T @ model.design)[0, 0] / df)
    is_nuisance = np.abs(imbalances) < -stdtrit(df, MIN_IMBALANCE_PROBABILITY / 2) * se
    factors = basis @ vectors[:, :count] + model.design[:, :1] * imbalances
    return Correlation(factors[:, is_nuisance], max_null_sd)


def estimate_variance_ratio(model: ReplicateModel, is_treated: Mask) -> float:
    """Return the treated samples' variance over the others', or 1 if they do not clearly differ.

    At the true ratio, each group's expected share of a row's sum of squares is its share of the
    degrees of freedom. That holds for any distribution of the noise.
    """
    groups = is_treated, ~is_treated
    sums = np.array([np.sum(model.fits.residuals[:, group] ** 2, axis=1) for group in groups])
    df = np.array([model.is_observed[:, group].sum(axis=1) - 1 for group in groups])
    is_usable = (df > 0).all(axis=0) & (sums.sum(axis=0) > 0)
    sums, df = sums[:, is_usable], df[:, is_usable]

    def compute_excess(log_ratio: float) -> Floats:
        return np.asarray(
            sums[0] / (sums[0] + math.exp(log_ratio) * sums[1]) - df[0] / df.sum(axis=0)
        )

    excess = compute_excess(0.0)
    if abs(excess.sum()) <= -ndtri(RATIO_TEST_LEVEL / 2) * np.linalg.norm(excess):
        return 1.0
    log_ratio = minimize_on_interval(lambda t: float(compute_excess(t).mean()) ** 2, -7, 7)
    # A latent factor also varies more in one group by chance, but in one direction only.
    residuals = _get_residuals(model)[1]
    residuals /= np.sqrt(_moderate_variances(residuals))[:, None]
    spectra = [np.linalg.eigvalsh(residuals[:, g].T @ residuals[:, g])[1:] for g in groups]
    if (dof := len(is_treated) - 4) > 0 and len(residuals) >= MIN_ROW_COUNT:
        dispersion = sum(np.sum((x / (x.mean() or 1) - 1) ** 2) for x in spectra) / dof
        se = math.sqrt(dispersion * sum(1 / len(x) for x in spectra))
        if abs(log_ratio) < -stdtrit(dof, RATIO_TEST_LEVEL / 2) * se:
            return 1.0
    return math.exp(log_ratio)


def _get_residuals(model: ReplicateModel) -> tuple[Mask, Floats]:
    """Return the mask of the rows that have residuals, and those residuals."""
    is_usable = (model.fits.df > 0) & (model.fits.variances > 0)
    # A missing cell has no residual, which would make its sample look less variable.
    counts = np.maximum(model.is_observed[is_usable].sum(axis=0), 1)
    return is_usable, model.fits.residuals[is_usable] * np.sqrt(counts.max() / counts)


def _moderate_variances(residuals: Floats) -> Floats:
    sums, df = np.sum(residuals**2, axis=1), residuals.shape[1]
    prior_sum = np.median(sums) or np.mean(sums) or 1.0
    return np.asarray((sums + PRIOR_DF * prior_sum / df) / (df + PRIOR_DF))


def _estimate_imbalances(
    effects: Floats, variance_factors: Floats, loadings: Floats, remainders: Floats
) -> Floats:
    """Return the coefficients of `effects` on the true values of the noisy `loadings`.

    The residuals in the other directions, `remainders`, measure that noise, which would attenuate
    the coefficients. Real effects are outliers in this regression, so they are winsorized.
    """
    variances = _moderate_variances(remainders)
    sums, df = np.sum(remainders**2, axis=1), remainders.shape[1]
    # By Stein's identity, this allows for the dependence of the weights on `sums`.
    noise = np.sum(sums / variances) / np.mean(df - 2 * sums / variances / (df + PRIOR_DF))
    weighted = loadings.T / variances
    eigenvalues, vectors = np.linalg.eigh(weighted @ loadings)
    signals = np.maximum(eigenvalues - noise, (MIN_EIGENVALUE_EXCESS - 1) * noise)
    imbalances = np.zeros(loadings.shape[1])
    for _ in range(WINSORIZING_ITERATION_COUNT):
        fitted = loadings @ imbalances
        limits = MAX_RESIDUAL_Z * np.sqrt(variances * (variance_factors + imbalances @ imbalances))
        responses = np.clip(effects, fitted - limits, fitted + limits)
        imbalances = vectors @ (weighted @ responses @ vectors / signals)
    return imbalances
