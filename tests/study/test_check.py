import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import credibly as cr
from credibly import priors, spaces
from credibly.models.regression.gram import compute_sufficient_statistics
from credibly.spaces.directional_mixture import DirectionalComponent
from credibly.spaces.refined import LocallyRefinedSpace
from tests.assertions import STANDARD_ERRORS, assert_mean, assert_rate

TIMES = np.linspace(0, 1, 128)
PULSES = np.exp(-((TIMES - [[0.45], [0.5]]) ** 2) / 0.005)
SPARSE_PRIORS = {"slab": priors.Normal(1), "size_prior": priors.Binomial(0.3)}


def fit_cox(rng, n=150):
    z = rng.normal(size=n)
    entry = rng.uniform(0, 0.2, n)
    times, censoring_times = entry + rng.exponential(np.exp(-z / 2)), entry + rng.exponential(2, n)
    columns = {
        "t": np.minimum(times, censoring_times),
        "e": times < censoring_times,
        "z": z,
        "in": entry,
    }
    frame = pd.DataFrame(columns).assign(s=np.arange(n) % 2, w=1 + np.arange(n) % 3 // 2)
    return cr.cox(frame, "z", time="t", event="e", entry="in", strata="s", weights="w", rng=rng)


def fit_regression(rng):
    X = rng.normal(size=(40, 6))
    return cr.sparse_regression(
        X, X[:, 0] + rng.normal(size=40), always=[1], rng=rng, **SPARSE_PRIORS
    )


def insert_missing_value(values):
    return np.where(np.arange(len(values)) == 5, np.nan, values)


FITS = {
    "means": lambda rng: cr.sparse_means(
        insert_missing_value(rng.normal(5 * (TIMES < 0.1))), 1.0 * (TIMES < 0.99)
    ),
    "regression": fit_regression,
    "curve": lambda rng: cr.curve(TIMES.round(1), rng.normal(np.sin(6 * TIMES), 0.3)),
    "dates": lambda rng: cr.curve(
        pd.date_range("2020", periods=128), rng.normal(TIMES), noise=TIMES + 1
    ),
    "circle": lambda rng: cr.curve(
        24 * TIMES, rng.normal(np.sin(6.3 * TIMES)), space=spaces.Circle(24)
    ),
    "wavelet curve": lambda rng: cr.curve(TIMES, rng.normal(TIMES), prior=priors.Wavelet(1)),
    "white noise": lambda rng: cr.white_noise(rng.normal(0, 0.1, 32), 100, prior=priors.Series(1)),
    "signal": lambda rng: cr.denoise(insert_missing_value(rng.normal(5 * (TIMES > 0.5)))),
    "density": lambda rng: cr.density(rng.exponential(size=200), bounds=(0, None), rng=rng),
    "angles": lambda rng: cr.density(rng.vonmises(0, 2, 99), space=spaces.Circle(6.3), rng=rng),
    "distribution": lambda rng: cr.distribution(rng.poisson(3, 50)),
    "cox": fit_cox,
    "align": lambda rng: cr.align(*rng.normal(PULSES * [[1], [3]], 0.05)),
    "symmetry center": lambda rng: cr.symmetry_center(rng.normal(PULSES[0], 0.05)),
}


@pytest.mark.filterwarnings("ignore::credibly.MissingValueWarning")
@pytest.mark.parametrize("name", FITS)
def test_check_every_model_attains_nominal_coverage(name, rng):
    post = pickle.loads(pickle.dumps(FITS[name](rng)))
    actual = cr.study.check(post, replications=16, rng=rng)
    assert actual.coverage > 0.95 - STANDARD_ERRORS * np.sqrt(0.95 * 0.05 / 16)
    assert "truths like the fitted one" in actual.account["scope"]


@pytest.mark.parametrize("periodic", [False, True])
def test_check_specified_level_matches_coverage(periodic, rng):
    post = cr.align(*rng.normal(PULSES, 0.05), periodic=periodic)
    actual = cr.study.check(post, replications=300, level=0.5, rng=rng)
    assert_rate(actual.study.frame["interval"], 0.5)
    assert actual.error == pytest.approx(0.5 / np.sqrt(300), rel=0.1)


def test_check_overshrinking_prior_warns_of_undercoverage(rng):
    means = cr.sparse_means(rng.normal(20 * (TIMES < 0.3)), 1, slab=priors.Normal(1))
    oversmoothed = cr.curve(
        TIMES, rng.normal(9 * np.sin(6 * TIMES)), noise=1, prior=priors.Series(2, 0.5)
    )
    for post in (means, oversmoothed):
        actual = cr.study.check(post, replications=30, rng=rng)
        assert actual.coverage < 0.85
        assert "undercoverage" in actual.account
        assert "Warning" in repr(actual)


def test_check_fixed_seed_is_independent_of_worker_count(rng):
    post = FITS["curve"](rng)
    expected, actual = (
        cr.study.check(post, replications=4, rng=1, n_jobs=n_jobs) for n_jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(actual.study.frame, expected.study.frame)


@pytest.mark.parametrize(
    ("shape", "array_type"),
    [((30, 4), np.array), ((5, 9), np.array), ((6, 2100), sparse.csc_array)],
)
def test_sufficient_statistics_simulated_match_response_moments(shape, array_type, rng):
    X = rng.normal(3, 2, shape)
    betas = np.eye(shape[1])[1]
    statistics = compute_sufficient_statistics(array_type(X), rng.normal(size=len(X)), True)
    centered = X - X.mean(axis=0)
    simulated = [statistics.simulate_response(betas, 2.0, True, rng) for _ in range(400)]
    errors = np.array([draw.xty[:4] for draw in simulated]) - centered[:, 1] @ centered[:, :4]
    assert_mean(errors, 0)
    assert_mean(errors**2, 4 * np.sum(centered[:, :4] ** 2, axis=0))
    assert_mean(
        [draw.yty for draw in simulated], centered[:, 1] @ centered[:, 1] + 4 * (len(X) - 1)
    )


def test_curve_simulator_noise_has_fitted_correlation(rng):
    noise = FITS["dates"](rng).info.simulator._sample_noise
    simulated = np.array([noise(np.full(128, 2.0), 0.6, rng) for _ in range(300)])
    assert_mean((simulated**2).mean(axis=1), 4)
    assert_mean((simulated[:, 1:] * simulated[:, :-1]).mean(axis=1), 2.4)


def test_cox_simulator_weighted_rows_preserve_event_rate(rng):
    post = fit_cox(rng, 600)
    simulator = post.info.simulator
    intervals = simulator.distribution.data.intervals
    simulated = simulator.simulate_data(*simulator.distribution.sample_truth(rng), rng).intervals
    assert len(simulated.exits) == intervals.weights.sum()
    assert_rate(simulated.events, intervals.event_count / intervals.weights.sum())


@pytest.mark.parametrize("base", [spaces.Sphere(), spaces.Torus((1, 2))], ids=str)
def test_refined_space_samples_follow_jacobian(base, rng):
    center = base.embed(base.get_quadrature_rule(9).coordinates)[3]
    space = LocallyRefinedSpace(
        base, [DirectionalComponent(center, np.full(len(center), 0.3), 0.5)]
    )
    assert_mean(1 / space.compute_jacobian(space.sample_uniform(20000, rng)), 1)


def test_check_invalid_input_raises(rng):
    post = FITS["curve"](rng)
    with pytest.raises(TypeError, match="pass that posterior"):
        cr.study.check(post.functional("maximum"))
    with pytest.raises(cr.InputError, match="at least 2"):
        cr.study.check(post, replications=1)
    with pytest.raises(cr.InputError, match="the limit is"):
        cr.study.check(cr.distribution([1, 2], weights=[1e9, 1e9]))


def test_check_endpoint_outlier_stays_in_design(rng):
    post = cr.curve(TIMES, rng.normal(np.sin(6 * TIMES), 0.3) + 9 * (TIMES == 0))
    assert post.outliers.tolist() == [0]
    assert cr.study.check(post, replications=3, rng=rng).coverage > 0


def test_cox_simulator_strata_preserve_follow_up_times(rng):
    times, censoring_times = rng.exponential(2, 200), np.repeat([1, 10], 100)
    frame = {
        "t": np.minimum(times, censoring_times),
        "e": times < censoring_times,
        "s": censoring_times,
    }
    simulator = cr.cox(frame, time="t", event="e", strata="s", rng=rng).info.simulator
    exits = simulator.simulate_data(*simulator.distribution.sample_truth(rng), rng).intervals.exits
    assert exits[:100].max() == 1 < exits[100:].max()
