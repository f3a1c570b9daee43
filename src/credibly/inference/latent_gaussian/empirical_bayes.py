"""Estimate the weight and scale of each block of a sparse prior, from a Gaussian pilot fit."""

from collections.abc import Sequence

import numpy as np

from credibly._core import Floats
from credibly.design.matrix import SmoothDesign
from credibly.design.smooth import SmoothExpansion, SmoothTerm
from credibly.inference.latent_gaussian.grid import LatentGrid
from credibly.inference.latent_gaussian.laplace import LaplaceApproximation
from credibly.inference.wavelet.coefficients import fit_block
from credibly.likelihoods import Likelihood
from credibly.priors import FunctionPrior, Normal, ProductPrior
from credibly.priors.base import CoefficientBlock

MAX_ERROR_RATIO = 10.0  # A coefficient with this multiple of its block's least error is ignored.


def build_smooth_term(
    prior: FunctionPrior,
    basis_size: int,
    design: SmoothDesign,
    likelihood: Likelihood,
    initial_predictor: Floats,
) -> SmoothTerm:
    """Return the only term of a model, first estimating any parameters of separate blocks."""
    if not isinstance(prior, ProductPrior) or len(blocks := prior.get_blocks(basis_size)) == 1:
        return SmoothTerm.from_prior(prior, basis_size, design)

    def build_term(blocks: Sequence[CoefficientBlock]) -> SmoothTerm:
        expansion = prior.expand_blocks(blocks, basis_size)
        return SmoothTerm([SmoothExpansion.from_blocks(prior, expansion, design)])

    sizes = [len(block.scale_factors) for block in blocks]
    brownian_decay = 1 / np.repeat(np.array(sizes, float), sizes)
    pilot_block = CoefficientBlock(
        slice(blocks[0].rows.start, basis_size), brownian_decay, Normal()
    )
    pilot = LatentGrid([build_term([pilot_block])], likelihood, initial_predictor).find_mode()
    return build_term(_estimate_block_priors(blocks, pilot.approximation))


def _estimate_block_priors(
    blocks: Sequence[CoefficientBlock], pilot: LaplaceApproximation
) -> list[CoefficientBlock]:
    """Divide out the pilot's prior, which leaves a noisy estimate of each coefficient."""
    prior_weights = np.square(pilot.factor).sum(axis=1)
    data_weights = np.maximum(1 - prior_weights, 1e-12)
    estimates = pilot.coefficients / data_weights
    errors = pilot.prior.sds * np.sqrt(prior_weights / data_weights)
    estimated = []
    for block in blocks:
        rows = np.arange(len(errors))[block.rows]
        rows = rows[errors[rows] < MAX_ERROR_RATIO * errors[rows].min()]
        subset = block._replace(scale_factors=block.scale_factors[rows - block.rows.start])
        fitted = fit_block(subset, estimates[rows], errors[rows]).block
        estimated.append(block._replace(law=fitted.law, weight=fitted.weight))
    return estimated
