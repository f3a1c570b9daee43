import numpy as np
import pytest
from numpy.testing import assert_allclose

from credibly.spaces.transforms.runs import RunTransform


def test_run_transform_gives_each_run_length_of_its_count():
    runs = [np.linspace(0, 1e-4, 100), np.linspace(0.3, 0.32, 300), np.linspace(0.999, 1, 100)]
    transform = RunTransform.from_points(np.concatenate(runs))
    lengths = np.array([np.ptp(transform.forward(run)) for run in runs])
    assert_allclose(lengths / lengths[0], [1, 3, 1])
    assert lengths.sum() > 0.7
    points = np.linspace(0, 1, 1001)
    assert_allclose(transform.inverse(transform.forward(points)), points, atol=1e-9)
    assert np.exp(transform.log_jacobian(np.array([0.31]))) == pytest.approx(lengths[1] / 0.02)


def test_run_transform_without_runs_is_none(rng):
    for points in (rng.random(500), rng.lognormal(0, 1, 500), np.arange(8.0) ** 4):
        assert RunTransform.from_points(np.sort(points) / points.max()) is None
