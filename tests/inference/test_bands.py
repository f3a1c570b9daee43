import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from credibly.inference.bands import (
    IDENTITY_LINK,
    SQRT_LINK,
    LinearizedGaussian,
    TabulatedDraws,
    compute_band,
    get_draw_count,
)
from tests.assertions import STANDARD_ERRORS

GRID = np.arange(20.0)


def build_independent_source(mean, sd):
    return LinearizedGaussian(lambda x: (np.full(len(x), mean), sd * np.eye(20)[x.astype(int)]))


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_band_independent_normal_values_contains_level_of_draws(level, rng):
    band = compute_band([build_independent_source(3.0, 2)], IDENTITY_LINK, GRID, level, rng)
    low, high = band.evaluate(GRID[:2])[:, 0]
    actual = (stats.norm.cdf(high, 3, 2) - stats.norm.cdf(low, 3, 2)) ** len(GRID)
    assert abs(actual - level) < STANDARD_ERRORS * np.sqrt(
        level * (1 - level) / get_draw_count(level)
    )


def test_band_several_sources_is_envelope_with_shared_critical_value(rng):
    sources = [build_independent_source(0.0, 1), build_independent_source(5.0, 2)]
    band = compute_band(
        sources, IDENTITY_LINK, GRID, 0.9, rng, get_critical_value=lambda m: m[1, 0]
    )
    assert_allclose(band.evaluate(GRID), np.repeat([[-2], [9]], 20, axis=1))


def test_band_sqrt_link_is_nonnegative_and_contains_level_of_draws(rng):
    draws = rng.gamma(np.geomspace(0.01, 50, 20), size=(1000, 20))
    low, high = compute_band([TabulatedDraws(np.sqrt(draws))], SQRT_LINK, GRID, 0.9, rng).evaluate(
        GRID
    )
    assert low[0] == 0 < low[-1]
    assert np.mean(np.all((low <= draws) & (draws <= high * (1 + 1e-12)), axis=1)) == pytest.approx(
        0.9, abs=0.002
    )
