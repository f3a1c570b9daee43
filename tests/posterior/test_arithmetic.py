"""Operators on posteriors: paired draws within a fit, and independent ones between fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import credibly as cr
from tests.assertions import STANDARD_ERRORS

X = np.linspace(0, 1, 150)
SD_TOLERANCE = STANDARD_ERRORS / np.sqrt(2 * 2000)


@pytest.fixture
def y(rng):
    return 3 + np.sin(5 * X) + rng.normal(0, 0.3, len(X))


def test_functions_of_one_fit_are_paired(y):
    post = cr.curve(X, y)
    assert_allclose((post - post).band(), 0, atol=1e-12)
    assert_allclose((np.float64(2) * post + post).sd(X), 3 * post.sd(X), rtol=SD_TOLERANCE)
    centered = post - post.functional("integral")
    assert centered.functional(lambda grid, f: np.trapezoid(f, grid)).sd() < post.sd().min() / 20


def test_functions_of_two_fits_with_one_seed_are_independent(y):
    first, second = cr.curve(X, y), cr.curve(X, y)
    assert_allclose((first - second).sd(X), np.sqrt(2) * first.sd(X), rtol=SD_TOLERANCE)
    assert_allclose(((first - second) + second).sd(X), first.sd(X), rtol=SD_TOLERANCE)


def test_band_of_shifted_function_is_its_own_band(y):
    post = cr.curve(X, y)
    width = np.ptp(post.band(X), axis=0)
    assert np.all(np.abs(np.subtract((post + 1).band(X), post.band(X)) - 1) < width / 10)


def test_functions_on_overlapping_intervals_combine_on_overlap(y):
    first, second = cr.curve(X[:100], y[:100]), cr.curve(X[50:], y[50:])
    assert_allclose((first / second).grid[[0, -1]], X[[50, 99]])
    with pytest.raises(cr.InputError, match="no range of x in common"):
        cr.curve(X[:40], y[:40]) - second
    with pytest.raises(cr.InputError, match="different domains"):
        first - cr.curve(X, y, space=cr.spaces.Circle(2))


def test_scalars_are_paired_within_fit_and_independent_between(y):
    post, other = cr.curve(X, y), cr.curve(X, y)
    high, low = post.functional("maximum"), post.functional("minimum")
    assert_allclose((high - low).values, post.functional(lambda _, f: np.ptp(f)).values, atol=0.01)
    independent = high - other.functional("maximum")
    assert independent.sd() == pytest.approx(np.sqrt(2) * high.sd(), rel=SD_TOLERANCE)
    assert (1 / -high).median() == pytest.approx(-1 / high.median())
    with pytest.raises(cr.InputError, match="must be paired"):
        high - post.functional("minimum", draws=10)
    with pytest.raises(TypeError):
        high + "1"


def test_survival_curves_of_one_fit_are_paired(rng):
    z = rng.normal(size=200)
    post = cr.cox({"z": z, "t": rng.exponential(np.exp(-z)), "e": z < 9}, "z", time="t", event="e")
    ratio = post.cumulative_hazard({"z": 1}) / post.cumulative_hazard({"z": 0})
    expected = post.hazard_ratios().iloc[0, 1:].to_numpy()
    assert_allclose(np.ravel(ratio.interval([0.5])), expected, rtol=0.05)
