"""The posterior of one atom's shape, center and width, by adaptive quadrature.

The atom's amplitude is integrated out. Its center is uniform and its width log-uniform a priori.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from credibly._core import Floats, Indices
from credibly.inference.features.cells import CellSystem
from credibly.spaces.bases.atoms import MAX_WIDTHS, PROBABILITIES, Atoms

CENTER_STEP, LOG_WIDTH_STEP = 1.0, 1.6  # Of the first boxes; the former in arcsinh(distance).
MAX_BOX_PROBABILITY, MAX_ROUND_COUNT = 0.04, 16
MIN_EXPLORATION_ROUND_COUNT = 3  # In which the best boxes of every plausible shape are split.
NEGLIGIBLE_LOG_MASS = -12.0
MIN_UNSHRUNK_SCORE = 4.0


class Amplitudes(NamedTuple):
    log_bayes_factors: Floats
    means: Floats
    prior_sds: Floats

    @classmethod
    def from_statistics(cls, scores: Floats, information: Floats, slab_sd: float) -> Self:
        """Approximate a Cauchy slab by a normal one that is widened to the estimate."""
        squares = (scores / (information + slab_sd**-2)) ** 2
        # A significant estimate counts in full, however much the narrow slab would shrink it.
        excess = np.maximum(scores**2 - MIN_UNSHRUNK_SCORE**2 * information, 0)
        variances = slab_sd**2 + np.maximum(squares, excess / (information**2 + 1e-300))
        means = scores / (information + 1 / variances)
        log_determinants = np.log((1 + information * variances) * variances / slab_sd**2)
        return cls((scores * means - log_determinants) / 2, means, np.sqrt(variances))

    @classmethod
    def from_system(cls, system: CellSystem, functions: Floats, slab_sd: float) -> Self:
        information = system.compute_information(functions)
        return cls.from_statistics(functions @ system.scores, information, slab_sd)


class AtomBoxes(NamedTuple):
    """Rectangles of center and log width. Each has one shape, and its prior probability."""

    shapes: Indices
    centers: Floats
    center_sides: Floats
    log_widths: Floats
    log_width_sides: Floats
    log_priors: Floats

    @classmethod
    def from_start(
        cls, center: float, width: float, spacing: float, radius: float, limits: tuple[float, float]
    ) -> Self:
        """Tile the prior within `radius` of `center`, with one box about `center` and `width`."""
        # A split divides both sides, so a precise center must start in boxes about as narrow.
        scale = max(spacing, min(width / 20, radius / 30))
        count = max(math.ceil(math.asinh(radius / scale) / CENTER_STEP + 0.5), 3)
        offsets = scale * np.sinh(CENTER_STEP * (np.arange(-count, count) + 0.5))
        edges = np.unique(np.clip(center + offsets, *limits))
        columns = []
        for shape in range(len(PROBABILITIES)):
            low, high = math.log(spacing), math.log(max(MAX_WIDTHS[shape], 2 * spacing))
            steps = math.log(width) + LOG_WIDTH_STEP * (np.arange(-30, 30) + 0.5)
            log_edges = np.unique(np.clip(steps, low, high)) if MAX_WIDTHS[shape] else [low, high]
            for first, last in itertools.pairwise(log_edges):
                log_prior = math.log(PROBABILITIES[shape] * (last - first) / (high - low))
                columns.append((shape, (first + last) / 2, last - first, log_prior))
        shapes, log_widths, log_width_sides, log_priors = np.repeat(columns, len(edges) - 1, 0).T
        sides = np.tile(np.diff(edges), len(columns))
        centers = np.tile(edges[:-1], len(columns)) + sides / 2
        log_priors += np.log(sides / np.ptp(limits))
        return cls(shapes.astype(np.intp), centers, sides, log_widths, log_width_sides, log_priors)

    @property
    def atoms(self) -> Atoms:
        return Atoms(self.shapes, self.centers, np.exp(self.log_widths))

    def take(self, indices: Indices) -> AtomBoxes:
        return AtomBoxes._make(column[indices] for column in self)

    def append(self, other: AtomBoxes) -> AtomBoxes:
        return AtomBoxes._make(map(np.append, self, other, strict=True))

    def split(self) -> AtomBoxes:
        """Divide each box in 3 × 3, or its centers in 9 if its shape has no width."""
        boxes = self.take(np.arange(len(self.shapes)).repeat(9))
        parts, has_width = np.arange(len(boxes.shapes)) % 9, MAX_WIDTHS[boxes.shapes] > 0
        center_sides = boxes.center_sides / np.where(has_width, 3, 9)
        log_width_sides = boxes.log_width_sides / 3
        return AtomBoxes(
            boxes.shapes,
            boxes.centers + center_sides * np.where(has_width, parts // 3 - 1, parts - 4),
            center_sides,
            boxes.log_widths + log_width_sides * has_width * (parts % 3 - 1),
            log_width_sides,
            boxes.log_priors - math.log(9),
        )


def refine_boxes(
    boxes: AtomBoxes, compute_log_bayes_factors: Callable[[Atoms], Floats]
) -> tuple[AtomBoxes, Floats]:
    """Split the most probable boxes, and return those that matter with their log Bayes factors."""
    factors = compute_log_bayes_factors(boxes.atoms)
    for round_index in range(MAX_ROUND_COUNT):
        log_masses = factors + boxes.log_priors
        is_split = softmax(log_masses) > MAX_BOX_PROBABILITY
        if round_index >= MIN_EXPLORATION_ROUND_COUNT and not is_split.any():
            break
        # A coarse box underestimates a strong feature, so a shape that lags may yet be the best.
        margin = -NEGLIGIBLE_LOG_MASS + factors.max() / 2**round_index
        for shape in np.unique(boxes.shapes[log_masses > log_masses.max() - margin]):
            indices = np.flatnonzero(boxes.shapes == shape)
            is_split[indices[np.argsort(-log_masses[indices], kind="stable")[:2]]] = True
        children, kept = boxes.take(np.flatnonzero(is_split)).split(), np.flatnonzero(~is_split)
        boxes = boxes.take(kept).append(children)
        factors = np.append(factors[kept], compute_log_bayes_factors(children.atoms))
    log_masses = factors + boxes.log_priors
    kept = np.flatnonzero(log_masses > log_masses.max() + NEGLIGIBLE_LOG_MASS)
    return boxes.take(kept), factors[kept]
