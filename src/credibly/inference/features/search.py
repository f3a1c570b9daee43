"""Select local features by their Bayes factors: add the best, and locate each given the others."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from credibly._core import Floats, Indices
from credibly._numerics.logarithms import log_sum_exp_columns
from credibly.inference.features.cells import Partition, SmoothPriorGrid, count_uniform_cells
from credibly.inference.features.location import Amplitudes, AtomBoxes, refine_boxes
from credibly.inference.features.series import (
    MAX_BASIS_SIZE,
    MIN_POSITION_COUNT,
    ResidualSeries,
    list_cone_indices,
    list_cuts,
)
from credibly.spaces.bases.atoms import (
    CUSP,
    JUMP,
    KINK,
    LEFT_ONSET,
    MAX_WIDTHS,
    PEAK,
    RIGHT_ONSET,
    STEP,
    Atoms,
)

MAX_FEATURE_COUNT = 32
MAX_ADDED_COUNT = 12  # Before the noise is estimated again.
# The prior odds of one more feature are even. One that is in the model is kept a little longer.
MIN_SCREENED_LOG_FACTOR, MIN_ADDED_LOG_FACTOR, MIN_KEPT_LOG_FACTOR = 0.3, 0.0, -0.5
FINE_CONE_RATIO, COARSE_CONE_RATIO = 1.15, 1.4
MAX_RELOCATION_COUNT = 5
MAX_RADIUS = 0.15
WIDENING_FACTORS = (1, 4, 16, 1000)
# The shape, the width and the number of centers of the atoms that screen for a wide feature.
SCREENED_ATOMS = (
    (JUMP, 1.0, 128),
    (PEAK, 0.01, 96),
    (PEAK, 0.03, 48),
    (CUSP, 0.02, 96),
    (CUSP, 10.0, 96),
    (KINK, 10.0, 32),
    (STEP, 0.015, 48),
    (RIGHT_ONSET, 3.0, 64),
    (LEFT_ONSET, 3.0, 64),
)


class Feature(NamedTuple):
    """The posterior of one feature, given that the others are at their modes.

    Attributes
    ----------
    mode
        One atom.
    amplitude, prior_sd
        The posterior mean and the prior sd of the multiple of `mode`.
    log_bayes_factor
        Against the model without this feature.
    candidates, weights
        A quadrature rule for the atom's posterior, given that the feature exists.
    gain
        How far the log Bayes factor of `mode` exceeds that of the atom at which the search began.
    """

    mode: Atoms
    amplitude: float
    prior_sd: float
    log_bayes_factor: float
    candidates: Atoms
    weights: Floats
    gain: float

    @property
    def center(self) -> float:
        return float(self.mode.centers[0])

    @property
    def probability(self) -> float:
        return float(expit(self.log_bayes_factor))

    @property
    def search_radius(self) -> float:
        """A distance from `center` beyond which the posterior is negligible."""
        return min(4 * float(np.ptp(self.candidates.centers)), MAX_RADIUS)

    def rescale(self, factor: float) -> Feature:
        return self._replace(amplitude=factor * self.amplitude, prior_sd=factor * self.prior_sd)

    def compute_center_quantiles(self, q: Sequence[float]) -> Floats:
        centers = self.candidates.centers
        return np.quantile(centers, q, weights=self.weights, method="inverted_cdf")


def _condition_on_features(
    series: ResidualSeries, features: Sequence[Feature], cuts: Sequence[Indices] = ()
) -> tuple[Partition, SmoothPriorGrid]:
    cuts = [*cuts, *(list_cuts(series.positions, f.mode, COARSE_CONE_RATIO) for f in features)]
    system = (partition := Partition.from_cuts(series, cuts)).system
    if features:
        values = Atoms.concatenate(f.mode for f in features).tabulate(partition.positions)
        system = system.integrate_out(values * np.array([[f.prior_sd] for f in features]))
    return partition, SmoothPriorGrid.from_system(system, partition.positions, series.basis_size)


@functools.cache
def _tabulate_screened_atoms(cell_count: int) -> tuple[Atoms, Floats, Floats]:
    """Return the atoms, their log prior probabilities, and their values in uniform cells."""
    atoms = Atoms.concatenate(
        Atoms(np.full(count, shape), np.arange(count) / count, np.full(count, width))
        for shape, width, count in SCREENED_ATOMS
    )
    counts = [count for *_, count in SCREENED_ATOMS]
    log_priors = -np.log(len(counts) * np.repeat(counts, counts))
    return atoms, log_priors, atoms.tabulate((np.arange(cell_count) + 0.5) / cell_count)


def screen_for_features(series: ResidualSeries, features: Sequence[Feature] = ()) -> list[Atoms]:
    """Return atoms near which there may be another feature. For most smooth data there is none."""
    if len(series.positions) < MIN_POSITION_COUNT or series.basis_size > MAX_BASIS_SIZE:
        return []
    partition, grid = _condition_on_features(series, features)
    atoms, log_priors, values = _tabulate_screened_atoms(count := count_uniform_cells(series))
    cells = np.minimum(partition.positions * count, count - 1).astype(np.intp)
    scores, information = grid.compute_statistics(values[:, cells])
    information += series.slab_sd**-2
    log_masses = (scores**2 / information - np.log(information * series.slab_sd**2)) / 2
    log_masses += log_priors[:, None] + grid.log_evidences
    log_factor = log_sum_exp_columns(log_masses.ravel()) - log_sum_exp_columns(grid.log_evidences)
    starts = []
    if log_factor + series.log_weight > MIN_SCREENED_LOG_FACTOR:
        starts.append(atoms.take([int(log_masses.max(axis=1).argmax())]))
    if (center := series.find_extreme_block([feature.mode for feature in features])) is not None:
        width = 3 * series.measure_spacing(center)
        starts.append(Atoms(np.array([PEAK]), np.array([center]), np.array([width])))
    return starts


def locate_feature(
    series: ResidualSeries, start: Atoms, others: Sequence[Feature], radius: float = MAX_RADIUS
) -> Feature:
    """Return the posterior of a feature within `radius` of the atom `start`."""
    gain = 0.0
    for _ in range(MAX_RELOCATION_COUNT):
        feature, is_resolved = _locate_in_cone(series, start, others, radius)
        radius = feature.search_radius
        start, gain = feature.mode, gain + feature.gain
        if is_resolved or feature.log_bayes_factor < MIN_KEPT_LOG_FACTOR:
            break
    return feature._replace(gain=gain)


def _locate_in_cone(
    series: ResidualSeries, start: Atoms, others: Sequence[Feature], radius: float
) -> tuple[Feature, bool]:
    """Return the posterior on cells that are finest at `start`, and whether they resolve it."""
    center, slab_sd = float(np.clip(start.centers[0], *series.positions[[0, -1]])), series.slab_sd
    cone = list_cone_indices(series.find_index(center), len(series.positions), FINE_CONE_RATIO)
    partition, grid = _condition_on_features(series, others, [cone])
    positions = partition.positions

    def compute_log_evidences(atoms: Atoms) -> Floats:
        statistics = grid.compute_statistics(atoms.tabulate(positions))
        factors = Amplitudes.from_statistics(*statistics, slab_sd).log_bayes_factors
        return np.asarray(grid.log_evidences + factors)

    # A narrow atom beside a rough function can be a local mode, so wider ones are tried too.
    widths = np.minimum(
        start.widths * WIDENING_FACTORS, max(MAX_WIDTHS[start.shapes[0]], *start.widths)
    )
    wider = Atoms(start.shapes.repeat(len(widths)), start.centers.repeat(len(widths)), widths)
    system = grid.condition_on(int(compute_log_evidences(wider).max(axis=0).argmax()))

    def evaluate_exactly(atoms: Atoms) -> tuple[Amplitudes, Floats]:
        amplitudes = Amplitudes.from_system(system, values := atoms.tabulate(positions), slab_sd)
        errors = partition.compute_errors(system, amplitudes.means[:, None] * values)
        return amplitudes, amplitudes.log_bayes_factors + errors

    spacing, limits = series.measure_spacing(center), (series.positions[0], series.positions[-1])
    width = float(start.widths[0]) if MAX_WIDTHS[start.shapes[0]] else spacing
    boxes, factors = refine_boxes(
        AtomBoxes.from_start(center, width, spacing, radius, limits),
        lambda a: evaluate_exactly(a)[1],
    )
    weights = softmax(factors + boxes.log_priors)
    shape = np.bincount(boxes.shapes, weights).argmax()
    mode = boxes.atoms.take(
        [best := int(np.where(boxes.shapes == shape, factors, -np.inf).argmax())]
    )
    amplitudes, _ = evaluate_exactly(mode)
    # The smooth function has another prior without the feature than with it.
    null_system = grid.condition_on(int(grid.log_evidences.argmax()))
    log_factor = (
        series.log_weight
        + log_sum_exp_columns(compute_log_evidences(mode)[0])
        - log_sum_exp_columns(grid.log_evidences)
        + log_sum_exp_columns(factors + boxes.log_priors)
        - amplitudes.log_bayes_factors[0]
        - partition.compute_errors(null_system, np.zeros((1, len(positions))))[0]
    )
    feature = Feature(
        mode,
        float(amplitudes.means[0]),
        float(amplitudes.prior_sds[0]),
        float(log_factor),
        boxes.atoms,
        weights,
        gain=float(factors[best] - evaluate_exactly(start)[1][0]),
    )
    low, high = map(series.find_index, feature.compute_center_quantiles([0.05, 0.95]))
    cell = partition.starts.searchsorted(series.find_index(feature.center), "right") - 1
    return feature, bool(partition.sizes[cell] <= max(high - low, 3) / 3 and feature.gain < 10)


def add_feature(series: ResidualSeries, features: Sequence[Feature]) -> Feature | None:
    """Return a feature that the data support beside `features`, if there is one."""
    starts = screen_for_features(series, features) if len(features) < MAX_FEATURE_COUNT else []
    located = (locate_feature(series, start, features) for start in starts)
    return next((f for f in located if f.log_bayes_factor > MIN_ADDED_LOG_FACTOR), None)


def update_features(
    series: ResidualSeries, features: Sequence[Feature]
) -> tuple[list[Feature], bool]:
    """Relocate or drop each of `features`, and add others. Also return whether the fit is stale."""
    updated, is_changed = _relocate_features(series, features)
    count = len(updated)
    while len(updated) < count + MAX_ADDED_COUNT and (feature := add_feature(series, updated)):
        updated.append(feature)
    return updated, is_changed or len(updated) > count


def _relocate_features(
    series: ResidualSeries, features: Sequence[Feature]
) -> tuple[list[Feature], bool]:
    kept: list[Feature] = []
    is_changed = False
    for index, feature in enumerate(features):
        others = [*kept, *features[index + 1 :]]
        moved = locate_feature(series, feature.mode, others, feature.search_radius)
        is_kept = moved.log_bayes_factor > MIN_KEPT_LOG_FACTOR
        is_moved = moved.gain > 1 or moved.prior_sd > 1.5 * feature.prior_sd
        is_changed |= is_moved or not is_kept
        if is_kept:  # If the mode is about as good as before, the engine need not refit it.
            mode, amplitude, prior_sd, *_ = moved if is_moved else feature
            kept.append(moved._replace(mode=mode, amplitude=amplitude, prior_sd=prior_sd))
    return kept, is_changed
