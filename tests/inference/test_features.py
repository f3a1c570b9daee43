"""The search for local features, against dense normal marginals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from credibly._core import limit_blas_threads
from credibly.inference.features.cells import CellSystem, Partition, SmoothPriorGrid
from credibly.inference.features.draws import move_features
from credibly.inference.features.location import AtomBoxes, refine_boxes
from credibly.inference.features.search import update_features
from credibly.inference.features.series import ResidualSeries, SerialNoise, build_normal_series
from credibly.spaces.bases.atoms import CUSP, JUMP, MAX_WIDTHS, PEAK, PROBABILITIES, Atoms
from tests.assertions import assert_mean

POSITIONS = (np.arange(60) + 0.5) / 60


def make_atom(shape, center, width):
    return Atoms(np.array([shape]), np.array([center]), np.array([width]))


def test_atoms_tabulate_matches_formulas():
    distances = POSITIONS - 0.4
    assert_allclose(make_atom(JUMP, 0.4, 1).tabulate(POSITIONS)[0], distances > 0)
    expected = np.exp(-((distances / 0.03) ** 2))
    assert_allclose(make_atom(PEAK, 0.4, 0.03).tabulate(POSITIONS)[0], expected, atol=1e-12)
    expected = 1 - np.sqrt(np.abs(distances))
    assert_allclose(make_atom(CUSP, 0.4, 1e8).tabulate(POSITIONS)[0], expected, atol=1e-4)
    assert PROBABILITIES.sum() == pytest.approx(1)


def test_partition_with_serial_noise_matches_dense_precision_of_cell_means(rng):
    y, sds = rng.normal(size=60), np.full(60, 0.8)
    serial = SerialNoise(sds, 0.7)
    series = ResidualSeries(POSITIONS, np.full(60, 4.0), 4 * y, np.zeros_like, 64, serial=serial)
    partition = Partition(series, np.array([0, 1, 2, 5, 20, 21, 40]))
    averages = np.repeat(np.eye(7) / partition.sizes, partition.sizes, axis=1)
    lags = np.abs(np.subtract.outer(np.arange(60), np.arange(60)))
    expected = np.linalg.inv(averages @ (0.64 * 0.7**lags + np.eye(60) / 4) @ averages.T)
    assert_allclose(partition.system.multiply(np.eye(7)), expected, atol=1e-4)
    assert_allclose(partition.system.scores, expected @ averages @ y, atol=1e-4)


def test_smooth_prior_grid_matches_dense_marginal_likelihood(rng):
    y = np.sin(5 * POSITIONS) + rng.normal(0, 0.3, 60)
    weights = rng.uniform(5, 15, 60)
    system = CellSystem(weights, weights * y, np.zeros((0, 60)))
    grid = SmoothPriorGrid.from_system(system, POSITIONS, 64)
    contrasts = np.linalg.svd(np.vander(POSITIONS, 2))[0][:, 2:].T
    atom = make_atom(JUMP, 0.4, 1).tabulate(POSITIONS)
    scores, information = grid.compute_statistics(atom)
    indices, expected = [0, 5, 12, 30, 35], []
    for index in indices:
        precision = grid.condition_on(index).multiply(np.eye(60))
        covariance = np.linalg.inv(contrasts @ precision @ contrasts.T)
        expected.append(stats.multivariate_normal(cov=covariance).logpdf(contrasts @ y))
        assert scores[0, index] == pytest.approx(atom[0] @ precision @ y, abs=1e-5)
        assert information[0, index] == pytest.approx(atom[0] @ precision @ atom[0], rel=1e-5)
    assert_allclose(np.diff(grid.log_evidences[indices]), np.diff(expected), atol=1e-3)


@pytest.mark.parametrize("center_sd", [3e-5, 1e-2])
def test_refine_boxes_integrates_normal_likelihood(center_sd):
    def compute_log_factors(atoms):
        logs = stats.norm.logpdf(atoms.centers, 0.5123, center_sd)
        logs += stats.norm.logpdf(np.log(atoms.widths), np.log(0.01), 0.2)
        return np.where(atoms.shapes == PEAK, logs, -1e12)

    start = AtomBoxes.from_start(0.5123 + center_sd, 0.003, 1e-5, 40 * center_sd, (0, 1))
    boxes, factors = refine_boxes(start, compute_log_factors)
    expected = np.log(PROBABILITIES[PEAK] / np.log(MAX_WIDTHS[PEAK] / 1e-5))
    assert logsumexp(factors + boxes.log_priors) == pytest.approx(expected, abs=0.25)


@limit_blas_threads()
def test_move_features_matches_mixture_of_dense_posteriors(rng):
    y = POSITIONS + 1.5 * (POSITIONS > 0.5) + rng.normal(0, 0.4, 60)
    series = build_normal_series(POSITIONS, np.array([0.4**-2]), y, np.zeros_like, 64, None)
    (feature,), _ = update_features(series, [])

    def evaluate_smooth(positions):
        return 3 * np.vander(positions, 3).T

    def compute_posterior(atom):
        design = np.vstack([feature.prior_sd * atom, evaluate_smooth(POSITIONS)]).T
        covariance = np.linalg.inv(design.T * series.information @ design + np.eye(4))
        return design, covariance @ design.T @ series.scores, covariance

    _, *moments = compute_posterior(feature.mode.tabulate(POSITIONS))
    draws = rng.multivariate_normal(*moments, 4000)
    moved = move_features(series, [feature], feature.prior_sd * draws[:, :1], evaluate_smooth, rng)
    values = moved.atoms.tabulate(POSITIONS)[moved.indices[:, 0]]
    actual = moved.amplitudes * values
    actual += (draws[:, 1:] + moved.smooth_changes) @ evaluate_smooth(POSITIONS)
    z_scores = [
        (path - design @ mean) / np.sqrt(np.sum(design @ covariance * design, axis=1))
        for path, (design, mean, covariance) in zip(
            actual, map(compute_posterior, values), strict=True
        )
    ]
    assert len(np.unique(moved.indices)) > 10
    assert_mean(z_scores, 0)
    assert_mean(np.square(z_scores), 1)
