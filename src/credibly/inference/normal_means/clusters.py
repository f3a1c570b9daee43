"""Estimation of the location and the width of each cluster of effects away from zero.

A grid of components cannot resolve a cluster of equal effects, and maximum likelihood would resolve
too much: it collapses spread-out effects to a few points, whose intervals miss. So each cluster is
fitted freely, and then widened by the standard errors of its own parameters.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from credibly._core import Floats, Mask
from credibly.inference.normal_means.observations import BinnedObservations
from credibly.priors.scalar_posterior.normal_mixture import NormalMixture

ITERATION_COUNT = 8
MAX_MERGED_DISTANCE = 1.5  # In standard errors. Closer components are parts of one cluster.
# A cluster's variance is raised by this many of its standard errors. That is near the posterior
# mean, when the estimate is 0 and the prior on the cluster's sd is uniform.
VARIANCE_MARGIN = 0.5
# The fraction of its complete-data information that any parameter is taken to have. It bounds the
# widening of a cluster that overlaps others, whose parameters are hardly identified.
MIN_INFORMATION_FRACTION = 0.05


class ClusterScores(NamedTuple):
    """Each point's (last axis) responsibilities, and its scores in the clusters' parameters.

    `gradients` and `informations` have shape (2, cluster_count, point_count): means, variances.
    """

    responsibilities: Floats
    gradients: Floats
    informations: Floats  # Given the component from which each point came.


def refine_clusters(
    mixture: NormalMixture, binned: BinnedObservations, typical_se: float
) -> NormalMixture:
    """Return `mixture` with its components beyond `typical_se` from zero refitted to `binned`."""
    binned = replace(binned, se=binned.se / typical_se)
    mixture = _merge_neighbors(mixture.rescale(1 / typical_se))
    if not (is_cluster := _find_clusters(mixture)).any():
        return mixture.rescale(typical_se)
    means, variances = mixture.means.copy(), mixture.sds**2
    for _ in range(ITERATION_COUNT):
        scores = _compute_scores(mixture, binned, is_cluster)
        steps = scores.gradients @ binned.counts / (scores.informations @ binned.counts + 1e-300)
        means[is_cluster] += steps[0]
        variances[is_cluster] = np.maximum(variances[is_cluster] + steps[1], 1e-8)
        mixture = replace(mixture, means=means.copy(), sds=np.sqrt(variances))
    mean_errors, variance_errors = _compute_errors(
        _compute_scores(mixture, binned, is_cluster), binned.counts
    )
    variances[is_cluster] += mean_errors**2 + VARIANCE_MARGIN * variance_errors
    return replace(mixture, sds=np.sqrt(variances)).rescale(typical_se)


def _find_clusters(mixture: NormalMixture) -> Mask:
    return np.asarray(np.abs(mixture.means) > 1.001)


def _merge_neighbors(mixture: NormalMixture) -> NormalMixture:
    """Merge each cluster into a heavier close one, preserving the weight, mean and variance."""
    labels = np.arange(len(mixture.means))
    order = np.flatnonzero(_find_clusters(mixture))
    order = order[np.argsort(-mixture.weights[order], kind="stable")]
    for rank, j in enumerate(order):
        others = order[rank + 1 :]
        distances = np.abs(mixture.means[others] - mixture.means[j])
        is_close = distances < MAX_MERGED_DISTANCE * np.hypot(1, mixture.sds[j]) / np.hypot(1, 0.5)
        if labels[j] == j:
            labels[others[is_close & (labels[others] == others)]] = j
    labels = np.unique(labels, return_inverse=True)[1]
    weights = np.bincount(labels, mixture.weights)
    fractions = mixture.weights / weights[labels]
    means = np.bincount(labels, fractions * mixture.means)
    variances = np.bincount(
        labels, fractions * (mixture.sds**2 + (mixture.means - means[labels]) ** 2)
    )
    return NormalMixture(weights, means, np.sqrt(variances))


def _compute_scores(
    mixture: NormalMixture, binned: BinnedObservations, is_cluster: Mask
) -> ClusterScores:
    ratios, log_weights = binned.noise or (np.ones((1, 1)), np.zeros((1, 1)))
    log_joint = mixture.log_densities(binned.z, binned.se, ratios[:, None])
    log_joint += log_weights[:, None] + np.log(mixture.weights)[:, None]
    joint = softmax(log_joint, axis=(0, 1))
    precisions = 1 / (mixture.sds[is_cluster, None] ** 2 + (binned.se * ratios[:, None]) ** 2)
    residuals = (binned.z * binned.se - mixture.means[is_cluster, None]) * precisions
    terms = np.broadcast_arrays(
        residuals, (residuals**2 - precisions) / 2, precisions, precisions**2 / 2
    )
    sums = (joint[:, is_cluster] * np.array(terms)).sum(axis=1)
    return ClusterScores(joint.sum(axis=0), sums[:2], sums[2:])


def _compute_errors(scores: ClusterScores, counts: Floats) -> Floats:
    """Return the standard errors of the clusters' means and variances, in two rows."""
    gradients = np.vstack([*scores.gradients, scores.responsibilities])
    complete = (scores.informations @ counts).ravel()
    size = len(complete)
    information = gradients * counts @ gradients.T
    scales = np.sqrt(np.append(complete, information.diagonal()[size:]) + 1e-300)
    information /= np.outer(scales, scales)
    information += MIN_INFORMATION_FRACTION * np.eye(len(scales))
    variances = np.maximum(np.linalg.inv(information).diagonal()[:size], 1) / scales[:size] ** 2
    return np.asarray(np.sqrt(variances)).reshape(2, -1)
