import numpy as np
from numpy.testing import assert_allclose

from credibly._numerics.roots import solve_increasing


def test_solve_increasing_where_newton_diverges_converges():
    expected = np.array([-30.0, 0.0, 2.5])

    def evaluate_with_derivative(t, indices):
        return np.arctan(t - expected[indices]), 1 / (1 + (t - expected[indices]) ** 2)

    actual = solve_increasing(
        evaluate_with_derivative, np.full(3, -1e3), np.full(3, 1e3), np.full(3, 9.0)
    )
    assert_allclose(actual, expected, atol=1e-14)
