"""Small-ball probabilities in the supremum norm, by sequential Monte Carlo.

Paths are drawn node by node inside the ball (Genz, 1992) and resampled (Ridgway, 2016). The
proposal is the prior times exp(−tilt · Σ Z²), which anticipates the constraints at later nodes.
Importance weights correct for the tilt.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from credibly._core import Floats, InputError, Seed, check_count, check_number, limit_blas_threads
from credibly._numerics.normal import MEAN_OVERSHOOT
from credibly.spaces import Space
from credibly.theory.gaussian import FixedGaussianPrior, check_fixed_gaussian
from credibly.theory.number import Number
from credibly.theory.saddlepoint import find_increasing_root

RUN_COUNT = 8  # Independent runs, which give the Monte Carlo error.
MIN_NODE_COUNT, MAX_NODE_COUNT = 128, 2048
PROPOSAL_VARIANCE = 0.2  # The mean variance of the tilted paths, in units of eps².
NUGGET_SD = 1e-3  # White noise of this sd, in units of eps, makes a smooth covariance invertible.
# The mean overshoot of a path between nodes, in units of its sd conditional on both neighbors.
# The sd of an increment is √2 times that sd.
CONTINUITY_CORRECTION = MEAN_OVERSHOOT * math.sqrt(2)


@limit_blas_threads()
def small_ball_sup(
    prior: FixedGaussianPrior,
    eps: float,
    *,
    space: Space | None = None,
    draws: int = 4000,
    rng: Seed = None,
) -> Number:
    """Estimate the small-ball exponent −log P(‖Z‖∞ < eps) of a Gaussian process Z.

    Parameters
    ----------
    prior
        A Gaussian prior with every parameter fixed.
    eps
        The radius of the ball.
    space
        The domain of Z. The default is [0, 1].
    draws
        The number of simulated paths.
    rng
        A seed or a random generator.

    Returns
    -------
    Number
        The estimate. Its `error` combines the Monte Carlo standard error with the discretization
        error, which is estimated from a coarser grid.

    Examples
    --------
    >>> from credibly.priors import BrownianMotion
    >>> estimate = small_ball_sup(BrownianMotion(scale=1), 0.35, rng=0)
    >>> round(estimate), estimate.error < 0.3  # About π² / (8 eps²).
    (10, True)
    """
    check_fixed_gaussian(prior, space)
    eps = check_number(eps, "eps", 1e-100, 1e100)
    rng = np.random.default_rng(rng)
    check_number(prior.scale, "prior.scale", 1e-50, 1e50)
    path_count = max(check_count(draws, "draws") // RUN_COUNT, 16)

    def build_proposal(node_count: int) -> TiltedProposal:
        covariance = _compute_grid_covariance(prior, node_count, space)
        return TiltedProposal.from_covariance(covariance / eps / eps)

    if space and space.size < math.inf:
        if space.size > MAX_NODE_COUNT:
            raise InputError(
                f"space has {space.size:,} vertices, above the maximum of {MAX_NODE_COUNT:,}. "
                "Use small_ball."
            )
        return build_proposal(0)._replace(conditional_sd=0.0).estimate_exponent(path_count, rng)
    node_count = MIN_NODE_COUNT
    while (proposal := build_proposal(node_count)).is_coarse and node_count < MAX_NODE_COUNT:
        node_count *= 2
    if proposal.conditional_sd > 1 / 4 or proposal.effective_dof > node_count / 6:
        raise InputError(
            f"eps = {eps:g} requires a grid of more than {MAX_NODE_COUNT:,} nodes. "
            "Increase eps, or use small_ball, which is a lower bound on [0, 1]."
        )
    fine = proposal.estimate_exponent(path_count, rng)
    coarse = build_proposal(node_count // 2).estimate_exponent(path_count, rng)
    # The discretization error decreases at least as fast as the increments of the paths.
    error_ratio = 2 ** (min(prior.regularity, 1) / (space.dimension if space else 1))
    return Number(fine, "estimate", math.hypot(fine.error, (fine - coarse) / (error_ratio - 1)))


def _compute_grid_covariance(
    prior: FixedGaussianPrior, node_count: int, space: Space | None
) -> Floats:
    """Return the prior covariance at about `node_count` nodes, in the order of simulation."""
    if space is None:
        return prior.covariance(np.linspace(0, 1, node_count + 1))
    nodes = space.get_quadrature_rule(node_count).coordinates
    return prior.covariance(
        space.from_coordinates(nodes[np.argsort(space.get_sort_key(nodes))]), space=space
    )


class TiltedProposal(NamedTuple):
    """A Gaussian vector Z, in units of eps, with its density multiplied by exp(−tilt · Σ Z²)."""

    cholesky_factor: Floats  # Lower triangular, of the tilted covariance.
    tilt: float
    log_normalizer: float  # log E exp(−tilt · Σ Z²) under the prior.
    effective_dof: float  # The number of directions that the tilt constrains.
    conditional_sd: float  # The median sd at one node, conditional on all other nodes.

    @classmethod
    def from_covariance(cls, covariance: Floats) -> Self:
        """Tilt N(0, covariance) until its mean variance is `PROPOSAL_VARIANCE`."""
        variances, eigenvectors = np.linalg.eigh(covariance)
        if 1e-15 * variances[-1] > NUGGET_SD**2:
            raise InputError(
                "eps is too small for the rounding error of the prior covariance, whose largest "
                f"eigenvalue is {variances[-1]:.3g} eps². Increase eps."
            )
        variances = np.maximum(variances, 0) + NUGGET_SD**2
        log_tilt = find_increasing_root(
            lambda log_tilt: (
                PROPOSAL_VARIANCE
                - float(np.mean(variances / (1 + 2 * math.exp(log_tilt) * variances)))
            ),
            0.0,
            limit=60,
        )
        precision_ratios = 1 + 2 * math.exp(log_tilt) * variances
        conditional_variances = 1 / (eigenvectors**2 @ (precision_ratios / variances))
        return cls(
            cholesky_factor=np.asarray(
                np.linalg.cholesky(eigenvectors * (variances / precision_ratios) @ eigenvectors.T)
            ),
            tilt=math.exp(log_tilt),
            log_normalizer=-float(np.log(precision_ratios).sum()) / 2,
            effective_dof=float(np.sum(1 - 1 / precision_ratios)),
            conditional_sd=math.sqrt(max(np.median(conditional_variances) - NUGGET_SD**2, 0)),
        )

    @property
    def is_coarse(self) -> bool:
        """Whether the grid should be refined."""
        node_count = len(self.cholesky_factor)
        return (
            self.conditional_sd > (1 / 30 if node_count < 1000 else 1 / 8)
            or node_count < 24 * self.effective_dof
        )

    def estimate_exponent(self, path_count: int, rng: np.random.Generator) -> Number:
        """Return minus the log prior probability of the unit ball, with its standard error."""
        log_estimates = np.array([self._run_smc(path_count, rng) for _ in range(RUN_COUNT)])
        if not np.isfinite(log_mean := float(logsumexp(log_estimates)) - math.log(RUN_COUNT)):
            raise InputError(
                f"None of the {RUN_COUNT * path_count:,} simulated paths stayed inside the ball. "
                "Increase draws or eps."
            )
        return Number(
            max(-log_mean - self.log_normalizer, 0.0),
            "estimate",
            error=float(np.exp(log_estimates - log_mean).std(ddof=1)) / math.sqrt(RUN_COUNT),
        )

    def _run_smc(self, path_count: int, rng: np.random.Generator) -> float:
        """Return the log of an unbiased estimate of the probability divided by the normalizer."""
        radius = max(1 - CONTINUITY_CORRECTION * self.conditional_sd, 0.1)
        normals = np.zeros((path_count, len(self.cholesky_factor)))
        log_weights = np.zeros(path_count)
        log_estimate = 0.0
        for node, row in enumerate(self.cholesky_factor):
            means, sd = normals[:, :node] @ row[:node], row[node]
            # Reflection makes each mean positive, so the tail probabilities are small and precise.
            low, high = ndtr((np.array([[-radius], [radius]]) - np.abs(means)) / sd)
            steps = ndtri(np.clip(low + (high - low) * rng.random(path_count), 1e-300, 1 - 1e-16))
            normals[:, node] = np.where(means < 0, -steps, steps)
            with np.errstate(divide="ignore"):
                log_weights += np.log(high - low) + self.tilt * (np.abs(means) + sd * steps) ** 2
            if (max_log_weight := float(log_weights.max())) == -math.inf:
                return max_log_weight
            weights = np.exp(log_weights - max_log_weight)
            # Resample systematically when the effective sample size falls below half.
            if weights.sum() ** 2 < path_count / 2 * (weights @ weights) or node == len(row) - 1:
                log_estimate += max_log_weight + math.log(weights.mean())
                offsets = (rng.random() + np.arange(path_count)) / path_count * weights.sum()
                normals = normals[
                    np.minimum(weights.cumsum().searchsorted(offsets), path_count - 1)
                ]
                log_weights = np.zeros(path_count)
        return log_estimate
