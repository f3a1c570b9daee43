import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import credibly as cr
from credibly.estimators import (
    CurveRegressor,
    DensityEstimator,
    GAMClassifier,
    GAMRegressor,
    SparseRegressor,
)
from tests.assertions import assert_mean


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks(
    [SparseRegressor(), CurveRegressor(), DensityEstimator(), GAMRegressor(), GAMClassifier()],
    expected_failed_checks=lambda estimator: getattr(estimator, "expected_failed_checks", {}),
    xfail_strict=True,
)
def test_estimator_default_options_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_sparse_regressor_in_pipeline_keeps_names_and_matches_function(rng):
    X = pd.DataFrame(rng.normal(size=(80, 6)), columns=list("abcdef"))
    y = 3 * X.c + 5 + rng.normal(size=80)
    options = {"slab": cr.priors.Normal(2), "always": ["a"]}
    model = make_pipeline(StandardScaler(), SparseRegressor(**options)).set_output(
        transform="pandas"
    )
    post = cr.sparse_regression(X, y, **options)
    assert_allclose(model.fit(X, y).predict(X), post.predict(X), atol=0.01)
    assert model[-1].posterior_.summary().inclusion["c"] > 0.99
    low, high = model[-1].predict_interval(model[0].transform(X))
    assert np.all((low < model.predict(X)) & (model.predict(X) < high))
    assert cross_val_score(model, X, y).min() > 0.5


def test_gam_estimators_with_text_column_match_function(rng):
    X = pd.DataFrame({"x": rng.random(200), "g": rng.choice(["a", "b"], 200)})
    y = np.sin(6 * X.x) + (X.g == "b") + rng.normal(0, 0.3, 200)
    model = GAMRegressor().fit(X, y)
    assert_allclose(model.predict(X), cr.fit_gam(X.assign(y=y), "y ~ s(x) + g").predict())
    assert cross_val_score(model, X, y).min() > 0.7
    labels = np.where(y > 0.5, "high", "low")
    assert GAMClassifier("s(x, by=g)").fit(X, labels).score(X, labels) > 0.8


def test_curve_regressor_outside_data_range_increases_sd(rng):
    x = np.linspace(0, 1, 100)
    y = 3 * x + np.sin(9 * x) / 3 + rng.normal(0, 0.1, 100)
    model = CurveRegressor().fit(x[:, None], y)
    at = np.c_[[1.2, 0.5, -0.01, 3, 0.2, 1.05]]
    mean, sd = model.predict(at, return_std=True)
    assert_allclose(mean[[1, 4]], cr.curve(x, y).mean([0.5, 0.2]))
    assert_allclose(mean, [model.predict([row])[0] for row in at])
    assert sd[1] < sd[5] < sd[0] < sd[3]
    assert np.all(np.diff(model.predict_interval(at), axis=0) > 3 * sd)
    errors = cross_val_score(model, x[:, None], y, scoring="neg_root_mean_squared_error")
    assert errors.min() > -2


def test_density_estimator_in_grid_search_selects_default_prior(rng):
    X = rng.normal(size=(300, 1))
    priors = [cr.priors.Histogram(1), None]
    search = GridSearchCV(DensityEstimator(random_state=0), {"prior": priors}, cv=KFold(2)).fit(X)
    assert search.best_params_ == {"prior": None}
    model = search.best_estimator_
    assert model.score(X) == pytest.approx(stats.norm.logpdf(X).sum(), abs=15)
    assert np.isfinite(model.score_samples([[1e4]]))
    assert model.sample(7).shape == (7, 1)


def test_estimators_on_sphere_fit_and_predict(rng):
    sphere = cr.spaces.Sphere()
    X = stats.vonmises_fisher([0, 0, 1], 3).rvs(200, rng)
    curve = CurveRegressor(space=sphere).fit(X, X[:, 2] + rng.normal(0, 0.05, 200))
    assert curve.score(X, X[:, 2]) > 0.95
    model = DensityEstimator(space=sphere, random_state=0).fit(X)
    post = model.posterior_
    assert_mean(model.sample(1000, 0), post.grid_weights * post.mean() @ post.grid)
    assert_allclose(model.score_samples(X), np.log(post.mean(X)))


def test_import_without_sklearn_reports_install_command():
    code = "import sys; sys.modules['sklearn'] = None; import credibly; credibly.estimators"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "credibly[sklearn]"' in process.stderr
