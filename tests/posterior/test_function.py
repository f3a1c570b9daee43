import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import credibly as cr
from credibly import priors
from tests.assertions import assert_mean, assert_mean_below, assert_rate

X = np.linspace(2, 6, 150)


def fit_sine_curve(rng, **options):
    return cr.curve(X, np.sin(2 * X) + 0.3 * rng.normal(size=len(X)), **options)


@pytest.fixture(
    params=[{}, {"prior": priors.BrownianMotion(1), "noise": 0.3}, {"prior": priors.Series(0.5)}],
    ids=repr,
)
def post(request, rng):
    return fit_sine_curve(rng, **request.param)


def test_sample_at_arbitrary_points_matches_moments_and_quantiles(post, rng):
    at = [2, 3.333, 5.9]
    draws = post.sample(at, draws=10_000, rng=rng)
    assert_mean(draws, post.mean(at))
    assert_mean((draws - post.mean(at)) ** 2, post.sd(at) ** 2)
    assert_rate(draws < post.quantile(at, q=0.05), 0.05)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_band_between_grid_points_contains_interval_and_attains_level(post, level, rng):
    at = np.linspace(2, 6, 700)
    low, high = post.band(at, level=level)
    inner_low, inner_high = post.interval(at, level=level)
    assert np.all((low <= inner_low) & (inner_low < inner_high) & (inner_high <= high))
    draws = post.sample(at, rng=rng)
    assert_mean_below(((draws < low) | (high < draws)).any(axis=1), 1 - level)


def test_summary_at_single_point_after_pickling_is_unchanged(post):
    restored = pickle.loads(pickle.dumps(post))
    assert_allclose(restored.summary([post.grid[7]]), post.summary().iloc[[7]], atol=1e-9)
    assert_array_equal(restored.sample(draws=2, rng=1), post.sample(draws=2, rng=1))
    assert post.to_xarray([3, 4], draws=5).f.shape == (1, 5, 2)


def test_derivative_of_smooth_fit_matches_finite_differences_and_covers(rng):
    post = fit_sine_curve(rng, prior=priors.Series(3))
    at = np.array([2.5, 4.0])
    step = 1e-4
    derivative = post.derivative()
    assert_allclose(
        derivative.mean(at), (post.mean(at + step) - post.mean(at - step)) / (2 * step), atol=1e-6
    )
    draws = post.sample([4 - step, 4 + step], draws=4000, rng=rng)
    assert_mean((np.diff(draws) / (2 * step) - derivative.mean([4])) ** 2, derivative.sd([4]) ** 2)
    assert_allclose(derivative.derivative().mean(at), post.derivative(2).mean(at))
    bands = [fit_sine_curve(rng).derivative().band(X) for _ in range(15)]
    assert_mean_below(
        [np.any((2 * np.cos(2 * X) < low) | (high < 2 * np.cos(2 * X))) for low, high in bands],
        0.05,
    )
    with pytest.raises(ValueError, match="no derivative of order 1"):
        fit_sine_curve(rng, prior=priors.BrownianMotion()).derivative()


def test_functional_by_name_matches_equivalent_callable(rng):
    post = fit_sine_curve(rng)
    for name, function in {
        "integral": lambda x, f: np.trapezoid(f, x),
        "integral_of_square": lambda x, f: np.trapezoid(f**2, x),
        "maximum": lambda x, f: f.max(),
        "argmax": lambda x, f: x[f.argmax()],
        "minimum": lambda x, f: f.min(),
    }.items():
        assert post.functional(name).mean() == pytest.approx(
            post.functional(function).mean(), abs=2e-3
        )
    integral = post.functional("integral")
    assert_mean(integral.sample(draws=4000, rng=rng), np.trapezoid(post.mean(), post.grid))
    assert integral.summary().loc["integral", "low"] == integral.interval()[0] < integral.median()
    assert integral.to_xarray(draws=9).integral.shape == (1, 9)
    with pytest.raises(ValueError, match="one finite number"):
        post.functional(lambda x, f: f)


def test_prediction_interval_with_heteroscedastic_noise_covers(rng):
    x = np.linspace(0, 1, 600)
    coverage_rates = []
    for _ in range(20):
        y_train, y_test = np.sin(6 * x) + (0.1 + x) * rng.normal(size=(2, 600))
        low, high = cr.curve(x, y_train).prediction_interval(x, level=0.8)
        coverage_rates.append(((low < y_test) & (y_test < high)).reshape(2, -1).mean(axis=1))
    assert_mean(coverage_rates, 0.8)


def test_plot_with_outlier_or_dates_draws_mean_and_renders(rng):
    y = np.sin(2 * X) + 0.1 * rng.normal(size=len(X))
    y[9] = 1e6
    post = cr.curve(X, y)
    ax = post.plot()
    assert_array_equal(ax.lines[0].get_ydata(), post.mean())
    assert ax.get_ylim()[1] < 1e6
    assert "outlier" in [text.get_text() for text in ax.get_legend().get_texts()]
    datetime_post = cr.curve(np.datetime64("2020-01-01") + np.arange(len(X)), y)
    for posterior in (
        post.functional("maximum"),
        datetime_post,
        datetime_post.functional("argmax"),
    ):
        posterior.plot().figure.savefig(io.BytesIO())
    plt.close("all")
