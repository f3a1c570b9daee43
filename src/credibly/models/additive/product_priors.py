"""Draws of a smooth term whose coefficients are not normal.

The term is first fitted with normal coefficients in the same basis. Dividing that prior out leaves
a normal likelihood of its coefficients, with all other terms integrated out, which the latent
Gaussian engine samples under the specified prior. The other terms then follow by regression.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credibly._core import Floats
from credibly.design.matrix import SmoothDesign
from credibly.inference.latent_gaussian.empirical_bayes import build_smooth_term
from credibly.inference.latent_gaussian.fit import fit_latent_gaussian
from credibly.inference.latent_gaussian.grid import LatentGrid
from credibly.models.additive.model import FittedModel
from credibly.priors import FunctionPrior
from credibly.spaces.bases.basis import Basis
from credibly.spaces.interval import UNIT_INTERVAL

MONITORED_COUNT = 8


class WhitenedLikelihood(NamedTuple):
    """Observations of the predictor with standard normal noise."""

    observations: Floats

    def evaluate(self, predictors: Floats) -> tuple[Floats, Floats]:
        residuals = self.observations - predictors
        return -(residuals**2).sum(axis=-1) / 2, residuals

    def factor_information(self, predictor: Floats, design: Floats) -> Floats:
        return design

    def get_monitored_statistics(self, predictors: Floats) -> Floats:
        return predictors[:, -MONITORED_COUNT:]


@dataclass(frozen=True, eq=False, kw_only=True)
class WhitenedDesign(SmoothDesign):
    matrix: Floats

    def _build_matrix(self, basis: Basis) -> Floats:
        return self.matrix


def apply_product_prior(
    fitted: FittedModel,
    index: int,
    prior: FunctionPrior,
    coefficients: Floats,
    rng: np.random.Generator,
) -> None:
    """Replace the draws `coefficients` (rows) by those with `prior` on the smooth `index`."""
    conditional, design = fitted.fit.mode.conditional, fitted.model.design
    builder = fitted.model.terms.smooths[index]
    skipped = len(builder.degrees)
    columns = np.arange(design.size)[design.columns[1 + index]][skipped:]
    selection = np.zeros((design.size, len(columns)))
    selection[columns, np.arange(len(columns))] = 1
    covariances = conditional.unwhiten(conditional.whiten(selection))
    precision = np.linalg.inv(covariances[columns])
    information = precision - np.diag(conditional.precisions[1 + index].band[0, skipped:])
    eigenvalues, vectors = np.linalg.eigh(information)
    roots = np.sqrt(np.maximum(eigenvalues, 1e-9 * eigenvalues.max()))
    likelihood = WhitenedLikelihood(vectors.T @ precision @ conditional.mean[columns] / roots)
    # A fixed scale is in the user's unit.
    unit = builder.unit if prior.depends_on_units else 1.0
    ones = np.ones(len(columns))
    whitened = WhitenedDesign(
        UNIT_INTERVAL, 0 * ones, ones, None, matrix=(vectors * roots).T / unit
    )
    term = build_smooth_term(prior, len(columns), whitened, likelihood, likelihood.observations)
    (grid := LatentGrid([term], likelihood, likelihood.observations)).find_mode()
    draws = fit_latent_gaussian(grid, rng).trace.select_draws(len(coefficients), rng)[:, 1:] / unit
    regression = covariances[: coefficients.shape[1]] @ precision
    coefficients += (draws - coefficients[:, columns]) @ regression.T
