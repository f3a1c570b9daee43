"""Input formats, queries and input validation of sparse regression."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import credibly as cr
from credibly import priors
from credibly.models.regression import gram
from tests.assertions import STANDARD_ERRORS, assert_rate

ENUMERATION_OPTIONS = {"slab": priors.Normal(1), "rng": 0}


@pytest.fixture
def data(rng):
    X = rng.normal(size=(50, 6)) * (rng.random((50, 6)) < 0.5)
    return X, 3 + 2 * X[:, 0] - 0.5 * X[:, 4] + rng.normal(size=50)


@pytest.fixture
def frame(data):
    X, y = data
    kind = np.resize(["a", "b", "c"], 50)
    columns = {"kind": kind, "id": [f"row {i}" for i in range(50)], "one": 0.1}
    return pd.DataFrame(X, columns=list("uvwxyz")).assign(**columns), y + 4 * (kind == "c")


def test_fit_affine_transformed_data_preserves_inclusion(rng):
    X = rng.normal(size=(40, 200))
    y = X[:, 0] - 0.6 * X[:, 1] + rng.normal(size=40)
    units = np.r_[1e6, -1e-6, np.ones(198)]
    expected, actual = (
        cr.sparse_regression(*d, rng=1) for d in ((X, y), ((X + 9) * units, 1e3 - 7 * y))
    )
    assert_allclose(actual.inclusion(), expected.inclusion(), atol=1e-6)
    assert_allclose(actual.mean() * units / -7, expected.mean(), atol=1e-6)


@pytest.mark.parametrize("max_columns", [2048, 0], ids=["Gram precomputed", "Gram on demand"])
@pytest.mark.parametrize(
    "container", [sparse.csr_matrix, sparse.coo_array, np.asfortranarray, pl.DataFrame]
)
def test_fit_any_container_matches_dense_array(container, max_columns, rng, monkeypatch):
    X = rng.normal(size=(12, 13)) * (rng.random((12, 13)) < 0.7)
    y = X[:, 2] + rng.normal(size=12)
    options = {"always": [5], **ENUMERATION_OPTIONS}
    expected = cr.sparse_regression(X, y, **options)
    monkeypatch.setattr(gram, "MAX_PRECOMPUTED_COLUMNS", max_columns)
    post = cr.sparse_regression(container(X), y, **options)
    assert_allclose(post.summary(), expected.summary(), atol=1e-9)
    assert_allclose(post.prediction_interval(container(X)), expected.prediction_interval(X))


def test_fit_large_sparse_matrix_selects_signal(rng):
    X = sparse.random_array((10**5, 5000), density=2e-4, rng=rng, format="csc")
    y = 9 * X[:, [17]].toarray()[:, 0] + rng.normal(size=10**5)
    assert cr.sparse_regression(X, y, rng=rng).inclusion()[17] > 0.99


def test_fit_from_statistics_matches_fit_from_data(data):
    X, y = data
    Z, z = X - X.mean(axis=0), y - y.mean()
    means = {"x_means": X.mean(axis=0), "y_mean": y.mean()}
    post = cr.sparse_regression_from_statistics(
        Z.T @ Z, Z.T @ z, z @ z, 50, **means, **ENUMERATION_OPTIONS
    )
    expected = cr.sparse_regression(X, y, **ENUMERATION_OPTIONS)
    assert_allclose(post.summary(), expected.summary(), atol=1e-9)
    assert_allclose(post.predict(X), expected.predict(X))
    with pytest.raises(ValueError, match="are inconsistent"):
        cr.sparse_regression_from_statistics(np.eye(3), [0.9, 0.9, 0.9], 1, 50)


def test_fit_all_columns_forced_matches_least_squares(data):
    X, y = data
    post = cr.sparse_regression(X, y, always=range(6), rng=0)
    Z = np.column_stack([np.ones(50), X])
    fit, residual_ss = np.linalg.lstsq(Z, y)[:2]
    inverse = np.linalg.inv(Z.T @ Z)
    half_width = stats.t(43).ppf(0.975) * np.sqrt(residual_ss / 43)
    assert_allclose(post.mean(), fit[1:])
    tolerance = STANDARD_ERRORS * 1.4 / np.sqrt(20_000)  # For this quantile, in half-widths.
    for noise in (True, False):
        half_widths = half_width * np.sqrt(np.sum(Z @ inverse * Z, axis=1) + noise)
        limits = (post.prediction_interval(X, noise=noise) - Z @ fit) / half_widths
        assert_allclose(limits.T, [[-1, 1]] * 50, atol=tolerance)
    limits = (post.intercept.interval() - fit[0]) / (half_width * np.sqrt(inverse[0, 0]))
    assert_allclose(limits, [-1, 1], atol=tolerance)


def test_prediction_interval_new_rows_has_nominal_coverage(rng):
    covered = []
    for _ in range(200):
        X = rng.normal(size=(31, 4))
        y = X @ (rng.normal(size=4) * (rng.random(4) < 0.3)) + rng.normal(size=31)
        post = cr.sparse_regression(
            X[1:], y[1:], size_prior=priors.Binomial(0.3), **ENUMERATION_OPTIONS
        )
        low, high = post.prediction_interval(X[0], level=0.6)
        covered.append(low[0] < y[0] < high[0])
    assert_rate(covered, 0.6)


def test_fit_dataframe_encodes_and_matches_columns_by_name(frame):
    X, y = frame
    post = cr.sparse_regression(X, y, **ENUMERATION_OPTIONS)
    assert list(post.summary().index) == [*"uvwxyz", "kind[b]", "kind[c]", "one"]
    assert {"u", "kind[c]"} <= set(post.models(1)["columns"][0])
    assert post.account["constant_columns"] == ["one"]
    assert post.account["identifier_columns"] == ["id"]
    new = X.iloc[[2, 0], ::-1].drop(columns="id").assign(u=[X.u[2], None])
    assert_allclose(post.predict(new), [post.predict(X)[2], np.nan])
    assert cr.sparse_regression(X, y, always="kind", **ENUMERATION_OPTIONS).inclusion()[6] == 1
    for other, message in [
        (X.rename(columns={"v": "V"}), "lacks 'v' and adds 'V'"),
        (X.assign(kind="d"), "row 0 is 'd'"),
        (np.ones((2, 3)), "3 columns, but the fit had 9"),
    ]:
        with pytest.raises(ValueError, match=message):
            post.predict(other)


@pytest.mark.parametrize("column_count", [8, 2500])
def test_fit_duplicate_columns_have_equal_inclusion_and_one_group(column_count, rng):
    X = rng.normal(size=(40, column_count))
    X[:, 3], X[:, 5] = X[:, 0], 2 - 10 * X[:, 0]
    post = cr.sparse_regression(X, 3 * X[:, 0] + rng.normal(size=40), rng=rng)
    assert post.inclusion()[0] == post.inclusion()[3] == post.inclusion()[5]
    assert post.mean()[5] == pytest.approx(-post.mean()[0] / 10)
    assert post.account["duplicate_columns"] == 2
    assert (0, 3, 5) in list(post.groups()["columns"])


def test_groups_correlated_columns_match_model_probabilities(rng):
    X = rng.normal(size=(60, 1)) + rng.normal(size=(60, 8)) * np.r_[[0.15] * 4, [3] * 4]
    post = cr.sparse_regression(X, X[:, 1] + X[:, 6] + rng.normal(size=60), **ENUMERATION_OPTIONS)
    models, groups = post.models(256), post.groups(level=0.9)
    assert len(groups) >= 2
    for columns, probability, purity in groups.itertuples(index=False):
        intersects = [bool(set(columns) & set(model)) for model in models["columns"]]
        assert 0.9 <= probability == pytest.approx(models.probability[intersects].sum())
        assert purity == pytest.approx(np.abs(np.corrcoef(X.T))[np.ix_(columns, columns)].min())


def test_fit_one_column_and_ten_rows_recovers_slope(rng):
    x = np.arange(10.0)
    post = cr.sparse_regression(x, 2 * x + rng.normal(size=10), rng=rng)
    assert abs(post.mean()[0] - 2) < STANDARD_ERRORS / np.sqrt(82.5)


def test_fit_noiseless_response_recovers_coefficients_and_warns(rng):
    X = rng.normal(size=(30, 60))
    post = cr.sparse_regression(X, X[:, 4] - 2 * X[:, 9], rng=rng)
    assert_allclose(post.mean()[[4, 9]], [1, -2], atol=1e-4)
    assert "exact_fit" in post.account


def test_fit_incomplete_rows_warns_and_excludes_them(data):
    X, y = data
    expected = cr.sparse_regression(X[2:], y[2:], **ENUMERATION_OPTIONS)
    X[0, 3] = y[1] = np.nan
    with pytest.warns(cr.MissingValueWarning, match="2 of 50") as warning_records:
        post = cr.sparse_regression(X, y, **ENUMERATION_OPTIONS)
    assert warning_records[0].filename == __file__
    assert_allclose(post.mean(), expected.mean())


def test_posterior_from_dataframe_pickles_plots_and_exports(frame):
    import matplotlib.pyplot as plt

    post = cr.sparse_regression(*frame, rng=0)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(post)).summary(), post.summary())
    assert post.to_xarray(draws=64).theta.shape == (32, 2, 9)
    assert post.plot().get_xticklabels()[7].get_text() == "kind[c]"
    plt.close("all")


def test_distribution_after_mcmc_is_frozen_and_holds_only_data(data):
    distribution = cr.sparse_regression(*data, rng=0).distribution
    with pytest.raises(dataclasses.FrozenInstanceError):
        distribution.moments = None
    for name in vars(distribution).keys() - {"encoder"}:
        assert isinstance(
            getattr(distribution, name), np.ndarray | sparse.sparray | float | int | None
        )


SMALL_X = np.arange(12.0).reshape(6, 2) ** 2


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (SMALL_X, np.ones(6), {}, "in every row"),
        (SMALL_X, np.arange(5), {}, "6 rows but y has 5"),
        (
            np.where(SMALL_X == 9, np.inf, SMALL_X),
            np.arange(6),
            {},
            "Column 1 must be finite, but row 1",
        ),
        (sparse.csr_array(np.where(SMALL_X == 9, np.inf, SMALL_X)), np.arange(6), {}, "Column 1"),
        (SMALL_X, [1, 2, 3, 4, 5, np.inf], {}, "be finite"),
        (SMALL_X[:3], [1, 2, 4], {}, "at least 4"),
        (np.ones((6, 2)), np.arange(6), {}, "is constant"),
        (pd.DataFrame({"a": [*"12345", "6 kg"]}), np.arange(6), {}, "row 5 is '6 kg'"),
        (pd.DataFrame({"a": pd.date_range("2020", periods=6)}), np.arange(6), {}, "to numbers"),
        (pd.DataFrame(SMALL_X), pd.Series(range(6), range(1, 7)), {}, "different labels"),
        (SMALL_X, np.arange(6), {"always": ["age"]}, "no column 'age'"),
        (SMALL_X[:, [0, 0]], np.arange(6), {"always": [0, 1]}, "linearly dependent"),
        (SMALL_X, SMALL_X[:, 0], {"always": [0]}, "exactly"),
        (SMALL_X, np.arange(6), {"slab": priors.Uniform(1)}, "too light"),
        (SMALL_X, np.arange(6), {"method": "vb"}, "'mcmc'"),
        (SMALL_X, np.arange(6), {"noise": 0}, "above 0"),
    ],
)
def test_fit_invalid_input_raises_specific_error(X, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cr.sparse_regression(X, y, **options)
