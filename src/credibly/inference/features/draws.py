"""Draws of local features, and the prior that undersmooths a band near them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Indices
from credibly.inference.additive.correction import resample
from credibly.inference.features.cells import Partition
from credibly.inference.features.search import FINE_CONE_RATIO, Feature
from credibly.inference.features.series import ResidualSeries, list_cuts
from credibly.spaces.bases.atoms import MAX_WIDTHS, PEAK, Atoms

CONFIGURATION_COUNT = 500
DETAIL_FRACTION = 0.4  # The prior sd of a detail at a feature's own scale, over its amplitude.
DETAIL_STEP, CONE_EXTENT = 1.5, 3.0  # In widths of the detail.
TILED_EXTENT, MAX_TILE_RATIO = 2.0, 16  # In widths of the feature, and of that to a detail's.
MAX_DETAIL_WIDTH = 0.05
MIN_DETAIL_RATIO = 0.02  # Of signal to noise. A smaller detail does not affect a band.


class MovedDraws(NamedTuple):
    """Draws (rows) in which each feature (columns) is one of `atoms`."""

    atoms: Atoms
    indices: Indices
    amplitudes: Floats
    smooth_changes: Floats  # Of the coefficients of the smooth function.


def move_features(
    series: ResidualSeries,
    features: Sequence[Feature],
    amplitudes: Floats,
    evaluate_smooth: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> MovedDraws:
    """Convert draws of `amplitudes`, given the modal atoms, to draws with random atoms.

    The atoms of different features are drawn independently. Given them, the amplitudes and the
    smooth function are normal, so an affine map keeps each draw's standardized deviation.
    `evaluate_smooth` returns the smooth basis (rows), scaled to standard normal coefficients.
    """
    cuts = [list_cuts(series.positions, feature.mode, FINE_CONE_RATIO) for feature in features]
    partition = Partition.from_cuts(series, cuts)
    basis, system = evaluate_smooth(partition.positions), partition.system
    products = system.multiply(basis)
    regression = np.linalg.solve(products @ basis.T + np.eye(len(basis)), products)
    system = system.integrate_out(basis)

    atoms, indices = _sample_atoms(features, rng)
    values = atoms.tabulate(partition.positions)
    weighted, prior_sds = system.multiply(values), np.array([f.prior_sd for f in features])
    precisions = np.array([weighted[row] @ values[row].T for row in indices])
    precisions += np.diag(prior_sds**-2)
    means = np.linalg.solve(precisions, (values @ system.scores)[indices, None])
    roots = np.linalg.cholesky(precisions).mT
    # The first configuration is that of the modes.
    deviations = roots[0] @ (amplitudes[..., None] - means[0])
    configurations = 1 + np.arange(len(amplitudes)) % CONFIGURATION_COUNT
    moved = (means[configurations] + np.linalg.inv(roots)[configurations] @ deviations)[..., 0]
    effects = values @ regression.T
    changes = amplitudes @ effects[indices[0]]
    changes -= np.einsum("ij,ijk->ik", moved, effects[indices[configurations]])
    return MovedDraws(atoms, indices[configurations], moved, changes)


def _sample_atoms(features: Sequence[Feature], rng: np.random.Generator) -> tuple[Atoms, Indices]:
    """Return atoms, and the index of each feature's (columns): its mode, and then its draws."""
    parts, columns, count = [], [], 0
    for feature in features:
        selected = resample(feature.weights, CONFIGURATION_COUNT, rng)
        used, indices = np.unique(selected, return_inverse=True)
        parts += [feature.mode, feature.candidates.take(used)]
        columns.append(count + np.append(0, 1 + indices))
        count += 1 + len(used)
    return Atoms.concatenate(parts), np.transpose(columns)


def list_details(series: ResidualSeries, feature: Feature) -> tuple[Atoms, Floats]:
    """Return bumps at dyadic widths about a feature, and the prior sds of their amplitudes.

    No data can show that a feature has the shape of its atom. These let it depart from that shape
    as a singularity of Hölder exponent ¼ would, and less so beyond the feature's own scale.
    """
    spacing = series.measure_spacing(feature.center)
    spread = float(np.ptp(feature.compute_center_quantiles([0.025, 0.975])))
    width = float(feature.mode.widths[0]) if MAX_WIDTHS[feature.mode.shapes[0]] else 0.0
    scale = min(max(width, spread, 2 * spacing), 1.0)
    widths = spacing * 2.0 ** np.arange(-1, math.log2(max(MAX_DETAIL_WIDTH / spacing, 2)))
    ratios = widths / scale
    sds = DETAIL_FRACTION * abs(feature.amplitude) * np.minimum(ratios**0.25, ratios**-0.5)
    index = series.find_index(feature.center)
    information = series.information[max(index - 50, 0) : index + 50].mean() * widths / spacing
    is_kept = (sds**2 * information > MIN_DETAIL_RATIO) | (sds == sds.max())
    # The flanks of a narrow feature may be sharper than its atom's, so details tile them too.
    is_tiled = (width < MAX_DETAIL_WIDTH) & (widths >= max(width / MAX_TILE_RATIO, 2 * spacing))
    extents = np.maximum(is_tiled * TILED_EXTENT * width / widths, CONE_EXTENT)
    counts = (extents / DETAIL_STEP).astype(np.intp)[is_kept]
    offsets = DETAIL_STEP * np.concatenate([np.arange(-count, count + 1) for count in counts])
    widths, sds = (values[is_kept].repeat(2 * counts + 1) for values in (widths, sds))
    atoms = Atoms(np.full(len(widths), PEAK), feature.center + offsets * widths, widths)
    return atoms, np.where(np.abs(offsets) > CONE_EXTENT, sds / 2, sds)
