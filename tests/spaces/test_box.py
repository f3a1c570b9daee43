import numpy as np
import pytest
from numpy.testing import assert_allclose

import credibly as cr
from credibly.spaces import Box


@pytest.mark.parametrize("box", [Box([0, -1], [3, 1]), Box([0, 0, 5], [1, 4, 6])], ids=str)
def test_eigenfunctions_are_orthonormal_and_have_their_eigenvalues(box):
    points, weights = box.quadrature(20)
    values = box.eigenfunctions(points, 20)
    assert_allclose(values.T * weights @ values, np.eye(20), atol=1e-12)
    point, steps = box.lows + 0.37 * box.sides, 1e-4 * np.eye(box.dimension)
    center = box.eigenfunctions(point, 20)[0]
    neighbors = box.eigenfunctions(np.vstack([point + steps, point - steps]), 20)
    assert_allclose(
        (center - neighbors).sum(axis=0) / 1e-8, box.eigenvalues(20) * center, atol=1e-4
    )


@pytest.mark.parametrize(("lows", "highs"), [([0], [1]), ([0, 0], [1, 0]), ([0, 0], [1, 1, 1])])
def test_box_with_invalid_limits_raises(lows, highs):
    with pytest.raises(cr.InputError, match="A Box needs"):
        Box(lows, highs)
