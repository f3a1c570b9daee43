import numpy as np
import pytest
from numpy.testing import assert_allclose

from credibly._numerics.chebyshev import PiecewiseChebyshev, get_relative_tolerance


@pytest.mark.parametrize(
    "function",
    [
        lambda p: np.array([np.sin(3 * p[0]) * np.cosh(p[-1] / 1e9), np.arctan(p[0] * p[-1])]),
        lambda p: np.abs(p[:1] - 0.123),
        lambda p: np.where(p[:1] > 0.3, np.inf, np.tanh(40 * p[:1])),
    ],
    ids=["smooth", "kink", "infinite"],
)
@pytest.mark.parametrize("dimension", [1, 2])
def test_interpolate_for_smooth_and_singular_functions_matches_direct_evaluation(
    function, dimension, rng
):
    points = np.hstack([rng.normal(size=(dimension, 40_000)), np.full((dimension, 1), 1e9)])
    actual = PiecewiseChebyshev.from_points(points, 0.5).interpolate(
        function, get_relative_tolerance
    )
    assert_allclose(actual, function(points), rtol=0, atol=1e-9)


def test_interpolate_for_smooth_function_uses_few_evaluations(rng):
    evaluation_counts = []

    def evaluate_exp(points):
        evaluation_counts.append(points.shape[1])
        return np.exp(points)

    PiecewiseChebyshev.from_points(rng.normal(size=(1, 200_000)), 0.5).interpolate(
        evaluate_exp, get_relative_tolerance
    )
    assert sum(evaluation_counts) < 500


def test_compressed_nodes_for_smooth_function_preserve_weighted_sum(rng):
    points, counts = rng.laplace(size=50_000), rng.integers(1, 4, 50_000).astype(float)
    nodes, weights = PiecewiseChebyshev.from_points(points[None], 0.5).compress_to_nodes(counts)
    assert len(nodes) < 600
    assert_allclose(weights @ np.cos(nodes), counts @ np.cos(points), rtol=1e-13)
