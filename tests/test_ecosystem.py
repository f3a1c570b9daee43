"""Label propagation, ArviZ export, notebook output, size limits and lazy imports."""

import subprocess
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

import credibly as cr
from tests.test_properties import MODELS

MARKUP_LABEL = r"<b>$\nonsense$</b>"  # Must not be parsed as HTML or mathtext.


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def get_plot_texts(post):
    """Return the set of strings in the rendered plot of `post`."""
    figure = post.plot().figure
    figure.canvas.draw()
    return {text.get_text() for text in figure.findobj(plt.Text)}


def summarize_with_arviz(dataset):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ArviZ warns of API changes and of a single chain.
        import arviz

        return arviz.summary(dataset, kind="stats", round_to="none")


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_posterior_of_any_model_exports_to_arviz_and_html(model, rng):
    post = model.fit(*model.simulate_columns(rng), 0)
    args = model.get_query_args()
    table = summarize_with_arviz(post.to_xarray(*args, rng=0))
    assert np.all(np.abs(table["mean"] - post.mean(*args)) <= 0.25 * post.sd(*args))
    assert post._repr_html_().count("<tr") in range(2, 16)


@pytest.mark.parametrize("row_count", [3, 200])
def test_sparse_means_with_labeled_series_keeps_and_escapes_labels(row_count, rng):
    x = pd.Series(
        rng.normal(size=row_count), [MARKUP_LABEL, *map(str, range(1, row_count))], name="log ratio"
    )
    x[MARKUP_LABEL] = 30
    post = cr.sparse_means(x, 1)
    assert post.summary().index.equals(x.index)
    assert post.to_xarray()["index"].to_numpy().tolist() == x.index.tolist()
    assert {MARKUP_LABEL, "log ratio"} <= get_plot_texts(post)
    assert "&lt;b&gt;" in post._repr_html_()
    assert "<b>" not in post._repr_html_()


@pytest.mark.parametrize("index", [["a", "b", "a"], pd.MultiIndex.from_product([["a"], [1, 2, 3]])])
def test_to_xarray_with_duplicate_or_multi_index_is_valid_for_arviz(index):
    post = cr.sparse_means(pd.Series([1, 2, 3], index), 0.01)
    assert summarize_with_arviz(post.to_xarray())["mean"].round().tolist() == [1, 2, 3]


@pytest.mark.parametrize("dataframe_type", [pd.DataFrame, pl.DataFrame])
def test_posterior_from_dataframe_keeps_column_names(dataframe_type, rng):
    frame = dataframe_type(
        {MARKUP_LABEL: rng.random(60), "dose": rng.random(60), "event": rng.random(60) < 0.8}
    )
    curve = cr.curve(frame[MARKUP_LABEL], frame["dose"])
    histogram = cr.density(frame[MARKUP_LABEL], prior=cr.priors.Histogram())
    survival = cr.cox(frame, ["dose"], time=MARKUP_LABEL, event="event", rng=0).survival()
    circle = cr.curve(frame[MARKUP_LABEL], frame["dose"], space=cr.spaces.Circle(1))
    for post in (curve, curve.derivative(), histogram, histogram.cdf, survival, circle):
        assert post.summary().index.name == MARKUP_LABEL
        assert MARKUP_LABEL in post.to_xarray(draws=2).dims
        assert MARKUP_LABEL in get_plot_texts(post)
    assert "dose" in get_plot_texts(curve)
    assert curve.to_xarray(draws=2).f.long_name == "dose"
    for post in (
        cr.sparse_regression(
            frame[[MARKUP_LABEL, "event"]], frame["dose"], slab=cr.priors.Normal(1)
        ),
        cr.cox(frame, [MARKUP_LABEL], time="dose", event="event", rng=0),
    ):
        assert post.summary().index[0] == post.to_xarray()["index"][0] == MARKUP_LABEL
        assert MARKUP_LABEL in get_plot_texts(post)


def test_denoise_with_datetime_index_keeps_dates(rng):
    y = pd.Series(
        rng.normal(size=400), pd.date_range("2020", periods=400, name="day"), name="level"
    )
    post = cr.denoise(y)
    assert post.summary().index.equals(y.index)
    assert post.to_xarray(draws=2).indexes["day"].equals(y.index)
    assert {"day", "level", "2020-07"} <= get_plot_texts(post)


def test_density_on_labeled_graph_keeps_vertex_names():
    names = ["Oslo", "Bern", "Roma"]
    graph = cr.spaces.Graph(pd.DataFrame(1 - np.eye(3), names, names))
    post = cr.density(["Roma", "Roma", "Oslo"], space=graph, rng=0)
    assert post.summary().index.tolist() == list(post.to_xarray().vertex) == names


def test_query_above_output_size_limit_raises():
    post = cr.sparse_means(np.zeros(10**6), 1)
    large_grid = np.linspace(0.1, 0.9, 10**6)
    for run_query in (
        lambda: post.sample(draws=10**6),
        lambda: post.to_xarray(draws=10**6),
        lambda: post.quantile(q=large_grid),
        lambda: cr.curve(range(9), np.sin(range(9))).quantile(large_grid, q=large_grid),
        lambda: cr.priors.Series().covariance(large_grid),
    ):
        with pytest.raises(cr.InputError, match="the limit is 1,000,000,000 values"):
            run_query()


def test_import_of_public_names_loads_no_heavy_dependency():
    heavy_modules = {
        "matplotlib",
        "numba",
        "pandas",
        "scipy.optimize",
        "scipy.stats",
        "sklearn",
        "xarray",
    }
    code = "import sys; from credibly import *; print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not heavy_modules & set(process.stdout.split())
