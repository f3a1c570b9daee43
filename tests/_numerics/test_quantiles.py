import numpy as np
import pytest

from credibly._numerics.quantiles import compute_quantiles


@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (1001, 150), (50, 0)])
def test_compute_quantiles_for_any_shape_matches_numpy(shape, rng):
    draws = rng.normal(size=shape)
    q = [0, 0.025, 0.5, 0.9, 1]
    np.testing.assert_allclose(compute_quantiles(draws, q), np.quantile(draws, q, axis=0))
