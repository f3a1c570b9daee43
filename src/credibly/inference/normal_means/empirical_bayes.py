"""Nonparametric empirical Bayes: a spike and a normal mixture, fitted by marginal likelihood.

Centered components with doubling standard deviations model diffuse effects and the tails. Offset
components, which have non-zero means, model effects that cluster away from zero.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly.inference.mixture_weights import estimate_expected_counts
from credibly.inference.normal_means.clusters import refine_clusters
from credibly.inference.normal_means.observations import (
    BinnedObservations,
    NormalObservations,
)
from credibly.priors.scalar_posterior.normal_mixture import NormalMixture

PRUNING_ITERATION_COUNT = 4
MIN_STRATUM_SIZE = 20
SMALL_SAMPLE_SIZE = 40


class MixtureRegularization(NamedTuple):
    """The regularization of the mixture fit. Means and sds are in typical standard errors.

    Attributes
    ----------
    pseudo_counts
        The pseudo-count of the centered component with each sd. The spike has sd 0.
    component_penalty
        An offset component with expected count m lowers the log likelihood by this times log m.
        Without a penalty, an isolated value gets its own component and is shrunk towards itself.
    min_centered_sd
        The smallest sd of a centered component that has no pseudo-count.
    small_sample_counts
        Further pseudo-counts, which are multiplied by 1 / (1 + n / `SMALL_SAMPLE_SIZE`).
    small_offset_components
        The (mean, sd) of components for effects below the noise level, used with both signs.
    """

    pseudo_counts: Mapping[float, float]
    component_penalty: float = 0.75
    min_centered_sd: float = 0.0
    small_sample_counts: Mapping[float, float] = MappingProxyType({})
    small_offset_components: tuple[tuple[float, float], ...] = ()


# Reserves prior mass for effects larger than any observed.
TAIL_PSEUDO_COUNTS = {2.0: 0.1, 4.0: 0.1, 8.0: 0.1}
# Keeps intervals from collapsing to zero unless the data exclude small effects.
ESTIMATION_REGULARIZATION = MixtureRegularization(
    {0.0: 0.5, 0.5: 1.0, 1.0: 0.2} | TAIL_PSEUDO_COUNTS,
    # Few values cannot exclude larger effects either.
    small_sample_counts={1.0: 1.0, 2.0: 0.7, 4.0: 0.3, 8.0: 0.3},
    small_offset_components=((0.5, 0.25), (1.0, 0.5)),
)
# A size prior determines the number of zeros, so the slab must not be able to mimic the spike.
SIZE_PRIOR_REGULARIZATION = MixtureRegularization(
    {0.0: 1.0} | TAIL_PSEUDO_COUNTS, min_centered_sd=2.0
)


class EmpiricalBayesPrior(NamedTuple):
    """An estimated spike-and-slab prior."""

    mixture: NormalMixture  # The first component is the spike.
    score: float  # The log likelihood, minus 1 for each offset component.
    typical_se: float  # The unit of the grid of components.
    is_standardized: bool = False  # Whether the mixture is a prior on θ / se rather than on θ.

    @property
    def weight(self) -> float:
        """The prior probability that a value is non-zero."""
        return float(self.mixture.weights[1:].sum())

    @property
    def slab(self) -> NormalMixture:
        return self.mixture.restrict(self.mixture.sds > 0)

    def rescale[Data: (NormalObservations, BinnedObservations)](self, data: Data) -> Data:
        """Return `data` in the units of the mixture."""
        return data.standardize() if self.is_standardized else data

    def refine(self, binned: BinnedObservations) -> EmpiricalBayesPrior:
        """Return the prior with its offset components freed from their grid."""
        mixture = refine_clusters(self.mixture, self.rescale(binned), self.typical_se)
        return self._replace(mixture=mixture)


class Stratum(NamedTuple):
    """The values whose standard errors lie in one range, and their candidate priors, best first."""

    min_se: float
    binned: BinnedObservations
    priors: list[EmpiricalBayesPrior]


def estimate_stratified_priors(
    data: NormalObservations, regularization: MixtureRegularization
) -> list[tuple[Indices | slice, Stratum]]:
    """Return the rows and the prior of each stratum of standard errors.

    There is one stratum unless the priors clearly differ. Precise values are often more likely to
    be non-zero, and a pooled prior would then shrink the imprecise zeros towards their effects.
    """
    pooled = estimate_priors(data.binned, data.typical_se, regularization)
    strata = _split_stratum(Stratum(0.0, data.binned, pooled), regularization)
    if len(strata) == 1:
        return [(slice(None), strata[0])]
    indices = np.searchsorted([stratum.min_se for stratum in strata[1:]], data.se)
    row_sets = [np.flatnonzero(indices == k) for k in range(len(strata))]
    return [(rows, stratum) for rows, stratum in zip(row_sets, strata, strict=True) if rows.size]


def _split_stratum(stratum: Stratum, regularization: MixtureRegularization) -> list[Stratum]:
    """Return strata in increasing order of se, bisecting while that raises the score by log n."""
    min_se, binned, priors = stratum
    edges, edge_indices = np.unique(binned.se_lower_edges, return_inverse=True)
    counts_below = np.bincount(edge_indices, binned.counts).cumsum()[:-1]
    total_count = binned.counts.sum()
    smaller_counts = np.minimum(counts_below, total_count - counts_below)
    if smaller_counts.max(initial=0) < MIN_STRATUM_SIZE:
        return [stratum]
    threshold = float(edges[smaller_counts.argmax() + 1])
    is_below = binned.se_lower_edges < threshold
    halves = {min_se: binned.take(is_below), threshold: binned.take(~is_below)}
    if any(map(_is_underdispersed, halves.values())):
        return [stratum]
    # New weights for the pooled components bound the gain from below, at little cost.
    scores = (max(_refit_weights(prior, half) for prior in priors) for half in halves.values())
    if sum(scores) <= priors[0].score + math.log(total_count):
        return [stratum]
    strata = []
    for edge, half in halves.items():
        typical_se = math.exp(np.average(np.log(half.se), weights=half.counts))
        strata.append(Stratum(edge, half, estimate_priors(half, typical_se, regularization)))
    return [part for half in strata for part in _split_stratum(half, regularization)]


def _refit_weights(prior: EmpiricalBayesPrior, binned: BinnedObservations) -> float:
    """Return the score on `binned` of the components of `prior`, with the best weights."""
    binned = prior.rescale(binned)
    densities, log_scales = _compute_densities(prior.mixture, binned)
    expected_counts = estimate_expected_counts(densities, binned.counts, 0.0)
    fitted = expected_counts @ densities / expected_counts.sum()
    offset_count = np.count_nonzero(prior.mixture.means[expected_counts > 0.05])
    return float(binned.counts @ (np.log(fitted) + log_scales)) - offset_count


def _compute_densities(mixture: NormalMixture, binned: BinnedObservations) -> tuple[Floats, Floats]:
    """Return the components' densities over the largest at each point, and the log of that."""
    log_densities = binned.compute_log_densities(mixture)
    log_scales = log_densities.max(axis=0)
    return np.exp(np.maximum(log_densities - log_scales, -200)), log_scales


def _is_underdispersed(binned: BinnedObservations) -> bool:
    """Return whether Σ z² is significantly lower than under pure noise.

    This occurs when the standard errors were estimated from the same data as the values, so that
    stratifying by se also selects on the noise.
    """
    count = binned.counts.sum()
    return bool(binned.counts @ binned.z**2 < count - 3 * math.sqrt(2 * count))


def estimate_priors(
    binned: BinnedObservations, typical_se: float, regularization: MixtureRegularization
) -> list[EmpiricalBayesPrior]:
    """Return the prior on θ and, if it differs, the prior on θ / se, with the higher score first.

    Effects may or may not scale with their standard errors, and either assumption can fit badly.
    """
    priors = [fit_mixture(binned, typical_se, regularization)]
    if binned.se.max() > 1.001 * binned.se.min():
        standardized = fit_mixture(binned.standardize(), 1.0, regularization)
        priors.append(standardized._replace(is_standardized=True))
    return sorted(priors, key=lambda prior: -prior.score)


def fit_mixture(
    binned: BinnedObservations, typical_se: float, regularization: MixtureRegularization
) -> EmpiricalBayesPrior:
    """Return a prior on θ, from components on a grid in multiples of `typical_se`."""
    binned = replace(binned, se=binned.se / typical_se)
    means, sds = _build_components(binned.z * binned.se, binned.se, regularization)
    pseudo_counts = np.array([regularization.pseudo_counts.get(sd, 0.0) for sd in sds])
    extra_counts = np.array([regularization.small_sample_counts.get(sd, 0.0) for sd in sds])
    pseudo_counts += extra_counts / (1 + binned.counts.sum() / SMALL_SAMPLE_SIZE)
    pseudo_counts *= means == 0
    densities, log_scales = _compute_densities(NormalMixture(np.ones(len(sds)), means, sds), binned)

    # The penalty is concave: replace it by its tangent and solve again (majorization).
    expected_counts = estimate_expected_counts(densities, binned.counts, pseudo_counts)
    active = np.arange(len(sds))
    for _ in range(PRUNING_ITERATION_COUNT if regularization.component_penalty else 0):
        keep_mask = (means[active] == 0) | (expected_counts > 0.05)
        active, expected_counts = active[keep_mask], expected_counts[keep_mask]
        penalties = regularization.component_penalty * (means[active] != 0) / expected_counts
        previous_counts, expected_counts = (
            expected_counts,
            estimate_expected_counts(
                densities[active],
                binned.counts,
                pseudo_counts[active],
                penalties,
                expected_counts + 0.05,
            ),
        )
        if np.all((expected_counts > previous_counts / 1.2) | (means[active] == 0)):
            break

    active, expected_counts = (
        active[expected_counts > 1e-3],
        expected_counts[expected_counts > 1e-3],
    )
    mixture = NormalMixture(expected_counts / expected_counts.sum(), means[active], sds[active])
    log_likelihood = binned.counts @ (np.log(mixture.weights @ densities[active]) + log_scales)
    score = float(log_likelihood) - np.count_nonzero(mixture.means)
    return EmpiricalBayesPrior(mixture.rescale(typical_se), score, typical_se)


def _build_components(
    x: Floats, se: Floats, regularization: MixtureRegularization
) -> tuple[Floats, Floats]:
    """Return the means and sds of the spike and of the candidate components for the values `x`."""
    # Only sds close to some |x| or se are used, so that an outlier adds few components.
    octaves = np.unique(np.round(np.log2(np.concatenate([se, np.maximum(np.abs(x), se)]))))
    sd_grid = 2.0 ** np.unique(octaves[:, None] + np.arange(-3, 2))
    sd_grid = sd_grid[sd_grid >= 2.0 ** (octaves[0] - 1)]
    centered_sds = np.union1d(
        sd_grid[sd_grid >= regularization.min_centered_sd], list(regularization.pseudo_counts)
    )

    offset_components = {(mean, 0.5) for mean in range(2, 17)} | {
        (multiple * sd, sd) for sd in sd_grid for multiple in (4, 6)
    }
    means, sds = np.array(sorted(offset_components)).T
    means, sds = np.concatenate([means, -means]), np.tile(sds, 2)
    # An offset component needs a nearby value that is precise enough to distinguish it from zero.
    is_near = np.abs(x - means[:, None]) < np.hypot(sds[:, None], se)
    is_identified = (is_near & (np.abs(means[:, None]) > 1.9 * se)).any(axis=1)
    components = [
        *((0.0, sd) for sd in centered_sds),
        *zip(means[is_identified], sds[is_identified], strict=True),
        *(
            (sign * mean, sd)
            for mean, sd in regularization.small_offset_components
            for sign in (-1, 1)
        ),
    ]
    return tuple(np.array(components).T)
