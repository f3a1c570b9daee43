import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from credibly.spaces import Interval
from credibly.spaces.bases.basis import (
    ConcatenatedBasis,
    CosineBasis,
    FourierBasis,
    MonomialBasis,
    SineBasis,
)


@pytest.mark.parametrize("basis", [CosineBasis(37), SineBasis(37)])
def test_basis_on_midpoint_grid_is_orthonormal(basis):
    values = basis.evaluate((np.arange(200) + 0.5) / 200)
    assert_allclose(values.T @ values / 200, np.eye(37), atol=1e-13)


@pytest.mark.parametrize(
    "basis",
    [CosineBasis(9, 0.25), SineBasis(5), ConcatenatedBasis(MonomialBasis(4), FourierBasis(6, 1.7))],
)
@pytest.mark.parametrize("order", [0, 1])
def test_basis_derivatives_at_any_order_match_finite_differences(basis, order):
    t = np.array([0.0, 0.3, 1.0])
    step = 1e-6
    expected = (basis.evaluate(t + step, order) - basis.evaluate(t - step, order)) / (2 * step)
    assert_allclose(basis.evaluate(t, order + 1), expected, atol=1e-6)


def test_interval_with_any_datetime_type_gives_same_coordinate():
    space = Interval("2020-01-01", "2020-01-05")
    noon = pd.Timestamp("2020-01-02 13:00", tz="Etc/GMT-1")
    for point in ("2020-01-02T12", noon, pd.Series([noon]), datetime.datetime(2020, 1, 2, 12)):
        assert space.to_coordinates(point, "at").tolist() == [0.375]
    assert space.length == 4
    assert space.from_coordinates(np.array([0.375]))[0] == np.datetime64("2020-01-02T12")


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Interval(1, 1), "low < high"),
        (lambda: Interval(0, np.inf), "finite"),
        (
            lambda: Interval(0, 1).to_coordinates([0.5, 1.2], "at"),
            "from 0 to 1, but row 1 is '1.2'",
        ),
        (lambda: Interval("2020", "2021").to_coordinates([2020.5], "at"), "must hold dates"),
    ],
)
def test_interval_with_invalid_bounds_or_points_raises(invalid_call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        invalid_call()
