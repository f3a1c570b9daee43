"""Indexes, masks and dtypes of the arguments, in the models and in the estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr
from credibly.estimators import CurveRegressor, DensityEstimator, SparseRegressor

X = pd.Series(np.arange(1.0, 65))
Y = np.sin(X / 8) + np.cos(X**2) / 9
REVERSED = X[::-1]


@pytest.mark.parametrize(
    "fit",
    [
        lambda: cr.curve(X, Y.to_numpy(), noise=REVERSED),
        lambda: cr.curve(X.to_numpy(), Y, noise=REVERSED),
        lambda: cr.curve(X, Y).prediction_interval(X, noise=REVERSED),
        lambda: cr.align(Y, REVERSED),
        lambda: cr.sparse_means(Y, REVERSED),
        lambda: cr.density(Y, weights=REVERSED),
        lambda: cr.distribution(Y, weights=REVERSED),
        lambda: cr.sparse_regression(Y.to_frame(), REVERSED),
        lambda: cr.cox({"t": X, "e": X > 0, "z": REVERSED}, "z", time="t", event="e"),
        lambda: CurveRegressor().fit(Y.to_frame(), REVERSED),
        lambda: SparseRegressor().fit(Y.to_frame(), REVERSED),
        lambda: DensityEstimator().fit(Y.to_frame(), sample_weight=REVERSED),
    ],
)
def test_fit_series_in_another_order_raises(fit):
    with pytest.raises(cr.InputError, match="different labels"):
        fit()


def test_curve_masked_dates_or_vectors_are_missing(rng):
    dates = np.ma.array(np.arange(64).astype("M8[D]"), mask=X <= 5)
    vectors = cr.spaces.Sphere.from_degrees(lon=5 * X, lat=X)
    vectors = np.ma.array(vectors, mask=np.outer(X <= 5, [1, 0, 0]))
    for x, space in ((dates, None), (vectors, cr.spaces.Sphere())):
        with pytest.warns(cr.MissingValueWarning, match="5 of 64"):
            cr.curve(x, Y.to_numpy(), space=space)


def test_estimator_masked_feature_raises_like_nan():
    with pytest.raises(ValueError, match="NaN"):
        CurveRegressor().fit(np.ma.array(X, mask=X == 5)[:, None], Y.to_numpy())


@pytest.mark.parametrize(
    "dtype", ["M8[s]", "M8[ms]", "M8[ns]", "timestamp[us][pyarrow]", "date32[pyarrow]"]
)
def test_fit_any_datetime_resolution_gives_same_prediction(dtype):
    dates = pd.DataFrame({"t": pd.date_range("2020", periods=64, unit="us")})
    converted = dates.astype(dtype)
    expected = cr.curve(dates["t"], Y).mean(dates["t"])
    assert_allclose(cr.curve(converted["t"], Y).mean(dates["t"]), expected)
    model = CurveRegressor().fit(dates, Y)
    assert_allclose(model.predict(converted), expected, atol=1e-9)
    assert_allclose(CurveRegressor().fit(converted, Y).predict(dates), expected, atol=1e-9)
    with pytest.raises(TypeError, match="dates"):
        model.predict(dates.astype("int64"))


def test_fit_arrow_columns_or_integer_names_match_default_frame(rng):
    frame = pd.DataFrame({"g": rng.choice(list("abc"), 64), "t": rng.exponential(size=64)})
    frame = frame.assign(e=X % 4 > 0, w=1 + X % 2, s=np.where(X % 3, "u", "v"))
    arrow = frame.convert_dtypes(dtype_backend="pyarrow")
    options = {"time": "t", "event": "e", "weights": "w", "strata": "s", "rng": 0}
    expected = cr.cox(frame, "g", **options)
    numbered = frame[["w", "g", "t", "e", "s"]].set_axis(range(5), axis=1)
    for actual, row in (
        (cr.cox(arrow, "g", **options), {"g": "b", "s": "u"}),
        (cr.cox(numbered, [1], time=2, event=3, weights=0, strata=4, rng=0), {1: "b", 4: "u"}),
    ):
        assert_allclose(actual.mean(), expected.mean())
        assert_allclose(actual.survival(row).mean(), expected.survival({"g": "b", "s": "u"}).mean())
    expected = cr.sparse_regression(frame, Y, rng=0).predict(frame)
    for data in (arrow, frame.set_axis(range(5), axis=1)):
        assert_allclose(cr.sparse_regression(data, Y, rng=0).predict(data), expected)
        assert_allclose(
            SparseRegressor(random_state=np.random.default_rng(0)).fit(data, Y).predict(data),
            expected,
        )
