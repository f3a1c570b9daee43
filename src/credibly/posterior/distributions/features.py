"""Draws of a sum of atoms, and the summary of each local feature."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly._core.matrices import Matrix
from credibly.design.additive.geometry import SmoothGeometry
from credibly.inference.features.search import Feature
from credibly.inference.features.series import ResidualSeries
from credibly.priors.series import BOUNDARY_PADDING
from credibly.spaces.bases.atoms import MAX_WIDTHS, PEAK, SHAPES, Atoms
from credibly.spaces.bases.basis import iterate_batches

NODE_STEP = 0.2
MAX_SUBORDINATE_RATIO = 0.25


class AtomDraws(NamedTuple):
    """A draw is its offset plus its row of `amplitudes`, which may be sparse, times the atoms."""

    atoms: Atoms
    amplitudes: Matrix
    offsets: Floats

    def take(self, rows: Indices | slice) -> AtomDraws:
        return AtomDraws(self.atoms, self.amplitudes[rows], self.offsets[rows])

    def average(self) -> AtomDraws:
        """Return the mean, as one draw."""
        means = self.amplitudes.mean(axis=0)[None]
        return AtomDraws(self.atoms, means, self.offsets.mean(keepdims=True))

    def evaluate(self, geometry: SmoothGeometry, coordinates: Floats) -> Floats:
        """Return the value at each point (rows) of each draw (columns)."""
        positions = geometry.warp(coordinates, BOUNDARY_PADDING)
        values = np.empty((len(positions), len(self.offsets)))
        # A transpose is fast only in batches that fit the processor's cache.
        for batch in iterate_batches(
            len(positions), max(len(self.atoms), len(self.offsets)), 2**16
        ):
            values[batch] = (
                self.amplitudes @ self.atoms.tabulate(positions[batch])
            ).T + self.offsets
        return values


class FeatureSummary(NamedTuple):
    """A feature of one smooth, in the coordinate and the unit of the fit."""

    smooth_index: int
    kind: str
    probability: float
    quantiles: Floats  # The median and the 95% interval of its center.
    size: float  # NaN for a kind that has none.
    resolution: float  # The distance below which the data show nothing of it.
    is_subordinate: bool  # Whether it only refines the shape of a much larger one.

    def list_nodes(self, max_step: float) -> Floats:
        """Return coordinates whose spacing grows with their distance, up to `max_step`."""
        scale = max(self.resolution / 2, float(np.ptp(self.quantiles)) / 30) / NODE_STEP
        angles = np.arange(0, np.arcsinh(max_step / NODE_STEP / scale), NODE_STEP)
        offsets = scale * np.sinh(angles + NODE_STEP / 2)
        return np.asarray(np.clip(self.quantiles[0] + np.append(-offsets, offsets), 0, 1))


def summarize_feature(
    series: ResidualSeries, feature: Feature, features: Sequence[Feature], smooth_index: int
) -> FeatureSummary:
    """Describe `feature`, which is one of `features`."""
    shape, width = SHAPES[feature.mode.shapes[0]], feature.mode.widths[0]
    kind, size, is_narrow = shape.kind, np.nan, width < 2 * MAX_WIDTHS[PEAK]
    if shape.left == shape.right and is_narrow:
        kind, size = "peak" if feature.amplitude > 0 else "dip", feature.amplitude
    elif kind == "jump":
        size = feature.amplitude * (sum(shape.right) - sum(shape.left))
    elif is_narrow:
        size = feature.amplitude * (shape.right[0] - shape.left[0])
    is_subordinate = any(
        abs(feature.center - other.center) < other.mode.extents[0]
        and abs(feature.amplitude) < MAX_SUBORDINATE_RATIO * abs(other.amplitude)
        for other in features
    )
    return FeatureSummary(
        smooth_index,
        kind,
        feature.probability,
        feature.compute_center_quantiles([0.5, 0.025, 0.975]),
        size,
        series.measure_spacing(feature.center),
        is_subordinate,
    )
