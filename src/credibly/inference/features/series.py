"""The likelihood of one function along a covariate, with every other part of a fit held fixed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.ndimage import median_filter

from credibly._core import Floats, Indices
from credibly.likelihoods.families import Family, Response, Student
from credibly.spaces.bases.atoms import JUMP, PEAK, Atoms

MIN_POSITION_COUNT = 20
MIN_BASIS_SIZE, MAX_BASIS_SIZE = 64, 256  # A larger smooth part is too costly to search beside.
MIN_RELATIVE_NOISE_SD = 1e-4  # In sds of the response. Less could be the error of a basis.
MIN_RIVAL_LOG_WEIGHT = -30.0
MIN_TAIL_DOF, MIN_EXCESS_KURTOSIS = 4.0, 0.2
MAX_BLOCK_SCORE = 3.5  # Of one position, in the scan for narrow features.
MIN_WHITE_FRACTION = 0.05  # Of the innovation variance of serial noise. Less is lost to rounding.
MAX_ISOLATED_SCORE = 2.5
BLOCK_SCAN_MARGIN = 2.0  # Above log(position_count), for half the square of a block's z-score.


class SerialNoise(NamedTuple):
    """A stationary AR(1) series over the positions, which adds to their independent noise."""

    sds: Floats  # Shape (position_count,).
    correlation: float

    def compute_sum_variances(self, counts: Floats) -> Floats:
        """Return the variance of the sum of that many consecutive values of unit variance."""
        rho = self.correlation
        return counts * (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**counts) / (1 - rho) ** 2


class PositionLikelihoods(NamedTuple):
    """The exact likelihood at each position: that of its average row, times its row count."""

    family: Family
    response: Response
    predictor: Floats
    counts: Floats


@dataclass(frozen=True, eq=False)
class ResidualSeries:
    """A change d of the function has the log likelihood Σ scores · d − information · d² / 2.

    Attributes
    ----------
    positions
        Distinct and increasing, in [0, 1].
    evaluate_fit
        The function at which the likelihood is expanded, up to a constant.
    basis_size
        The number of cosines that its smooth part needs.
    likelihoods
        `None` if the quadratic is exact.
    max_slab_sd
        A bound on the prior scale of a feature's amplitude, for a link that is not the identity.
    log_weight
        The log probability of this noise model, without further features, if there is a rival.
    """

    positions: Floats
    information: Floats
    scores: Floats
    evaluate_fit: Callable[[Floats], Floats]
    basis_size: int
    likelihoods: PositionLikelihoods | None = None
    serial: SerialNoise | None = None
    max_slab_sd: float = math.inf
    log_weight: float = 0.0

    @cached_property
    def slab_sd(self) -> float:
        """The prior scale of an amplitude: twice the root mean square of the noise."""
        variance = np.mean(1 / self.information) + (
            np.mean(self.serial.sds**2) if self.serial else 0
        )
        return min(2 * math.sqrt(variance), self.max_slab_sd)

    def find_index(self, coordinate: float) -> int:
        return find_position_index(self.positions, coordinate)

    def measure_spacing(self, coordinate: float) -> float:
        """Return the mean distance between the ten positions nearest in rank to `coordinate`."""
        start = min(max(self.find_index(coordinate) - 5, 0), len(self.positions) - 10)
        return float(self.positions[start + 9] - self.positions[start]) / 9

    def find_extreme_block(self, known: Sequence[Atoms]) -> float | None:
        """Return the center of a short run of scores too large for noise, away from `known`."""
        sums = self.scores / np.sqrt(self.information)
        if self.likelihoods and not self.likelihoods.family.is_log_concave:
            # Its weights would hide a narrow peak. Clipping suffices to ignore single outliers.
            family, response, predictor, counts = self.likelihoods
            sums = family.standardize(response, predictor) * np.sqrt(counts)
        threshold = 2 * (math.log(len(sums)) + BLOCK_SCAN_MARGIN)
        if serial := self.serial:  # A narrow feature stands out among the innovations.
            ratio = float(np.mean(self.information * serial.sds**2))
            sums[1:] -= serial.correlation * ratio / (1 + ratio) * sums[:-1]
            sums /= sums.std() + 1e-300
        for atom in known:
            first, last = map(self.find_index, atom.centers + atom.extents * [-1, 1])
            sums[max(first - 3, 0) : last + 3] = 0
        if serial and (magnitudes := np.abs(sums)).max() ** 2 > threshold:
            return float(self.positions[magnitudes.argmax()])
        np.clip(sums, -MAX_BLOCK_SCORE, MAX_BLOCK_SCORE, out=sums)
        sums -= sums.mean()
        center, size = None, 1
        while size == 1 or len(sums) > 2 * MIN_BASIS_SIZE:
            sums, size = sums[:-1:2] + sums[1::2], 2 * size
            squares = (sums[:-1] + sums[1:]) ** 2  # The blocks overlap by half.
            if (square := squares[best := int(squares.argmax())] / (2 * size)) > threshold:
                threshold, center = square, float(self.positions[(best + 1) * size])
        return center


def select_tail_family(residuals: Floats) -> Student | None:
    """Return the t distribution of variance 1 with the kurtosis of `residuals`, if significant.

    Under it an outlier has a bounded influence, so it is not taken for a peak.
    """
    squares = residuals**2
    excess = len(squares) * float(squares @ squares) / (float(squares.sum()) ** 2 + 1e-300) - 3
    is_heavy = excess > max(2 * math.sqrt(24 / len(squares)), MIN_EXCESS_KURTOSIS)
    dof = MIN_TAIL_DOF + 6 / max(excess, MIN_EXCESS_KURTOSIS)
    return Student(1 - 2 / dof, dof) if is_heavy else None


def build_normal_series(
    positions: Floats,
    precisions: Floats,
    residuals: Floats,
    evaluate_fit: Callable[[Floats], Floats],
    basis_size: int,
    serial: SerialNoise | None,
) -> ResidualSeries:
    """Return the series for noise on the identity link, whose tails may be heavier than normal."""
    likelihoods, information = None, np.broadcast_to(precisions, len(positions))
    if serial:
        variances = MIN_WHITE_FRACTION * (1 - serial.correlation**2) * serial.sds**2
        information = np.minimum(information, 1 / variances)
        residuals = _clip_isolated_outliers(residuals, np.sqrt(1 / information + serial.sds**2))
    elif family := select_tail_family(residuals * np.sqrt(precisions)):
        ones = np.broadcast_to(1.0, len(positions))
        response = Response(residuals, ones, information)
        likelihoods = PositionLikelihoods(family, response, 0 * ones, ones)
        _, information = family.compute_bounding_derivatives(response, np.zeros(()))
    return ResidualSeries(
        positions,
        information,
        information * residuals,
        evaluate_fit,
        basis_size,
        likelihoods,
        serial,
    )


def _clip_isolated_outliers(residuals: Floats, sds: Floats) -> Floats:
    """Bound each deviation from the running median of five, which a wider feature hardly has."""
    deviations = (standardized := residuals / sds) - median_filter(standardized, 5)
    limit = MAX_ISOLATED_SCORE * deviations.std()
    return residuals - sds * (deviations - np.clip(deviations, -limit, limit))


def find_position_index(positions: Floats, coordinate: float) -> int:
    """Return the index of the first position above `coordinate`, excluding the index 0."""
    return min(max(int(positions.searchsorted(coordinate)), 1), len(positions) - 1)


def list_cone_indices(index: int, count: int, ratio: float, min_offset: int = 1) -> Indices:
    """Return indices below `count` whose distances from `index` grow by `ratio`."""
    step_count = max(math.log(max(count / 8, 10) / min_offset, ratio), 0)
    offsets = (min_offset * ratio ** np.arange(step_count)).astype(np.intp)
    return np.asarray(np.clip(index + np.concatenate([[0], offsets, -offsets]), 0, count - 1))


def list_cuts(positions: Floats, atom: Atoms, ratio: float) -> Indices:
    """Return the indices of `positions` at which cells must start to resolve `atom`."""
    index = find_position_index(positions, center := float(atom.centers[0]))
    if atom.shapes[0] == JUMP:
        return np.array([index - 1, index])
    smooth_length = atom.widths[0] / 10 if atom.shapes[0] == PEAK else 0.0
    min_offset = max(find_position_index(positions, center + smooth_length) - index, 1)
    cuts = list_cone_indices(index, len(positions), ratio, min_offset)
    return np.append(cuts, index - 1)
