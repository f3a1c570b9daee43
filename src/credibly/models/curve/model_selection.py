"""Selection of the x transform and the replicate noise model by marginal likelihood."""

import math
from dataclasses import replace

import numpy as np

from credibly.models.curve.data import CurveData
from credibly.models.curve.diagnostics import ResidualDiagnostics
from credibly.models.curve.model import MIN_BASIS_SIZE, CurveModel
from credibly.models.curve.noise import CONSTANT_VARIANCE
from credibly.priors import GaussianPrior
from credibly.spaces import Domain
from credibly.spaces.adaptation import TRANSFORM_LOG_PENALTY, adapt_domain, find_runs

GROUP_NOISE_LOG_PENALTY = 2.0  # The log Bayes factor that group noise requires.
MIN_GROUP_COUNT = 8  # To test for group noise. The within-group dof have the same minimum.


def select_specification(
    data: CurveData, prior: GaussianPrior, *, allow_transform: bool
) -> CurveData:
    """Return `data` with the `domain` and `has_group_noise` of highest penalized evidence.

    The alternatives transform x to expand the regions where it is concentrated, and give
    replicates a common noise component. Each is fitted with a small basis.
    """
    log_penalties = {data: 0.0}
    if allow_transform and (
        domain := adapt_domain(data.domain, data.coordinates, data.distinct_coordinates)
    ):
        log_penalties[_transform_data(data, domain)] = TRANSFORM_LOG_PENALTY
    if allow_transform and (runs := find_runs(data.domain, data.distinct_coordinates)):
        # Detail that the small basis cannot resolve is a reason to shorten the gaps.
        transformed = _transform_data(data, runs)
        trial = ResidualDiagnostics(_build_model(transformed, prior), None)
        has_detail = trial.is_underresolved or trial.fit.correlation > 0
        log_penalties[transformed] = TRANSFORM_LOG_PENALTY * (-1 if has_detail else 1)
    within_dof = len(data.y) - data.group_count
    # On a graph, or on a circle with few points, group noise is confounded with a rough f.
    if (
        data.domain.is_ordered
        and data.noise_sds is None
        and min(data.group_count, within_dof) >= MIN_GROUP_COUNT
    ):
        # The second term penalizes the additional variance parameter.
        group_penalty = GROUP_NOISE_LOG_PENALTY + math.log(within_dof) / 2
        log_penalties |= {
            replace(candidate, has_group_noise=True): penalty + group_penalty
            for candidate, penalty in log_penalties.items()
        }
    if len(log_penalties) == 1:
        return data
    return max(log_penalties, key=lambda d: _compute_log_evidence(d, prior) - log_penalties[d])


def _transform_data(data: CurveData, domain: Domain) -> CurveData:
    coordinates = domain.from_base_coordinates(data.coordinates)
    sort_keys = coordinates if domain.is_ordered else data.sort_keys
    return replace(data, domain=domain, coordinates=coordinates, sort_keys=sort_keys)


def _build_model(data: CurveData, prior: GaussianPrior) -> CurveModel:
    basis_size = MIN_BASIS_SIZE if data.domain.is_ordered else 256
    return CurveModel(data, prior, basis_size, CONSTANT_VARIANCE, is_white_noise=False)


def _compute_log_evidence(data: CurveData, prior: GaussianPrior) -> float:
    model = _build_model(data, prior)
    model.find_mode(grid := model.build_grid())
    if not data.has_group_noise:
        return grid.best.log_weight
    # Group noise requires a within-group variance below the variance implied by the group means.
    within_variance = data.within_group_variance
    if not 0 < within_variance < np.median(grid.best.quadrature.noise_variances):
        return -math.inf
    return grid.best.log_weight - (len(data.y) - data.group_count) / 2 * math.log(within_variance)
