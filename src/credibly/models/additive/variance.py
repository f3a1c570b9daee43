"""The variance function of noise that may have any distribution.

The log variance is additive in the same covariates as the mean.
"""

import math
from dataclasses import replace

import numpy as np

from credibly._core import Floats
from credibly.design.additive.blocks import multiply_blocks_transposed
from credibly.inference.additive.sites import Likelihoods
from credibly.inference.additive.system import AdditiveDesign, NormalSystem
from credibly.inference.residuals import winsorize_squares
from credibly.likelihoods.families import Gamma, Response
from credibly.models.additive.model import AdditiveModel, FittedModel
from credibly.models.additive.refinement import has_noise, iterate_refinements

MIN_ROW_COUNT = 30
MIN_SQUARE = 0.01  # It bounds the weight of a region in which the response is constant.
MIN_SCORE = 2.5
MIN_EXPLAINED_FRACTION = 2e-4  # Of the variance of the squares. The noise sd then varies by 1%.
LOG_VARIANCE_SD = 2.0  # The prior sd of the effect of a covariate.
MAX_UPDATE_COUNT = 4
TOLERANCE = 0.15  # On the root mean square change of the log variance.


def fit_variance_function(fitted: FittedModel) -> tuple[FittedModel, FittedModel | None]:
    """Return the weighted fit and that of the log variance, or `fitted` and `None`."""
    if len(fitted.scores) < MIN_ROW_COUNT or not has_noise(fitted):
        return fitted, None
    if not _is_heteroscedastic(fitted):
        return fitted, None
    family, response, _, _ = fitted.fit.likelihoods
    terms = fitted.model.terms
    smooths = [replace(s, prior=None, max_sd=LOG_VARIANCE_SD) for s in terms.smooths]
    terms = replace(terms, smooths=smooths, effects=(), max_sd=LOG_VARIANCE_SD)
    model = AdditiveModel.from_terms(terms, False, fitted.model.report_progress)
    ones = np.ones(len(response.y))
    log_variances, variance_fit = 0 * ones, None
    for _ in range(MAX_UPDATE_COUNT):
        squares = np.exp(log_variances) * _compute_squares(fitted)
        likelihoods = Likelihoods.from_response(Gamma(2.0), Response(squares, ones, ones))
        variance_fit = model.fit(likelihoods)
        change = variance_fit.fit.predictor - log_variances
        log_variances = variance_fit.fit.predictor
        weighted = response._replace(weights=response.weights * np.exp(-log_variances))
        likelihoods = Likelihoods.from_response(family, weighted)
        *_, fitted = iterate_refinements(
            fitted.model.fit(likelihoods, fitted.fit.mode.values, fitted.fit.curvature)
        )
        if change.std() < TOLERANCE:
            break
    return fitted, variance_fit


def _compute_squares(fitted: FittedModel) -> Floats:
    """Return the squared standardized residuals, with a mean of about 1."""
    squares = winsorize_squares(fitted.scores / np.sqrt(fitted.fit.likelihoods.response.weights))
    return np.asarray(squares / squares.mean() + MIN_SQUARE)


def _is_heteroscedastic(fitted: FittedModel) -> bool:
    """Regress the squares on the fixed terms, each with a few degrees of freedom, and test that."""
    posterior, count = fitted.fit.posterior, 1 + len(fitted.model.smooths)
    design = AdditiveDesign(posterior.design.blocks[:count], posterior.design.priors[:count])
    squares = _compute_squares(fitted)
    squares -= squares.mean()
    squares /= math.sqrt(squares @ squares / len(squares)) + 1e-300
    squares *= np.sqrt(fitted.fit.likelihoods.response.weights)
    scores = multiply_blocks_transposed(design.blocks, squares)
    gram = np.asfortranarray(posterior.system.gram[: design.size, : design.size])
    system = NormalSystem(gram, gram[:0], gram[:0], scores)
    auxiliary = replace(posterior, design=design, system=system, dispersion_dof=0)
    conditional = auxiliary.evaluate(auxiliary.hyperpriors[2]).conditional
    dof = sum(conditional.compute_effective_dofs()) - 1
    statistic = float(conditional.whitened_mean @ conditional.whitened_mean)
    min_excess = max(MIN_SCORE * math.sqrt(2 * max(dof, 0)), MIN_EXPLAINED_FRACTION * len(squares))
    return dof > 0.5 and statistic > dof + min_excess
