import numpy as np
import pytest
from numpy.testing import assert_allclose

from credibly.spaces.transforms.unit_interval import ArcsinhComponent, UnitIntervalTransform

TRANSFORMS = [
    UnitIntervalTransform((2, 5), (2, 5)),
    UnitIntervalTransform((-np.inf, np.inf), (-1, 3), (0.1, 0.02), linear_range=(-0.2, 1)),
    UnitIntervalTransform((0, np.inf), (1, 1e4), (0.2, 0.1), (ArcsinhComponent(1, 0.9, 0.01),)),
    UnitIntervalTransform(
        (-9, 1001),
        (-3, 1001),
        (0.1, 0),
        (ArcsinhComponent(0.5, 0, 1), ArcsinhComponent(0.4, 1000, 1e-3)),
    ),
]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transform_on_any_support_matches_its_inverse_and_jacobian(transform):
    t = np.linspace(0.001, 0.999, 500)
    x = transform.inverse(t)
    assert_allclose(transform.forward(x), t, atol=1e-10)
    expected_jacobian = 2e-6 / (transform.inverse(t + 1e-6) - transform.inverse(t - 1e-6))
    assert_allclose(np.exp(transform.log_jacobian(x)), expected_jacobian, rtol=1e-3)
    assert transform.inverse(np.array([0.0, 1.0])).tolist() == list(transform.bounds)
