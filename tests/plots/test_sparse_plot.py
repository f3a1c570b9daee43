import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import credibly as cr


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_plot_of_sparse_means_draws_data_medians_and_intervals(rng):
    x = rng.normal(size=100) + 5 * (np.arange(100) > 80)
    post = cr.sparse_means(x, 1)
    ax = post.plot(level=0.9)
    unselected, selected, _, medians = (line.get_ydata() for line in ax.lines)
    assert_array_equal(selected, x[post.select()])
    assert_array_equal(unselected, np.delete(x, post.select()))
    assert_array_equal(medians, post.median())
    assert_array_equal(
        np.array(ax.collections[0].get_segments())[:, :, 1].T, post.interval(level=0.9)
    )


def test_plot_volcano_and_histogram_show_p_values_and_fitted_null(rng):
    x = rng.normal(size=3000) + 5 * (np.arange(3000) < 100)
    post = cr.sparse_means(x, 1)
    selected = post.plot_volcano().lines[1]
    assert_allclose(10 ** -selected.get_ydata(), 2 * stats.norm.sf(abs(x[post.select()])))
    ax = cr.sparse_means(3 + 2 * x).plot_histogram()
    grid, heights = ax.lines[-1].get_data()
    bin_width = np.diff(ax.patches[0].get_data().edges)[0]
    assert grid[heights.argmax()] == pytest.approx(3, abs=0.2)
    assert np.trapezoid(heights, grid) / bin_width == pytest.approx(2900, rel=0.02)


def test_plot_of_large_data_is_thinned_and_keeps_isolated_signal(rng):
    x = rng.normal(size=300_000)
    x[12_345] = 12
    ax = cr.sparse_means(x, 1).plot()
    assert sum(len(line.get_xdata()) for line in ax.lines) < 60_000
    assert 12_345 in [segment[0, 0] for segment in ax.collections[0].get_segments()]


def test_plot_with_dollar_signs_in_labels_does_not_parse_mathtext():
    ax = cr.sparse_means(pd.Series([1.0, 9.0], ["$x^$", "é"]), 1).plot()
    ax.figure.savefig(io.BytesIO())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$x^$", "é"]
