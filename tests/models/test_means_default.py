"""Simulation tests of the default prior. The benchmarks run more designs and replications."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import credibly as cr
from tests.assertions import assert_mean_below

VALUE_COUNT = 600
DESIGNS = {
    "noise": lambda rng: np.zeros(VALUE_COUNT),
    "sparse": lambda rng: 4.5 * (np.arange(VALUE_COUNT) < 30),
    "dense": lambda rng: -3.0 * (np.arange(VALUE_COUNT) < 280),
    "diffuse": lambda rng: rng.laplace(0, 2, VALUE_COUNT) * (np.arange(VALUE_COUNT) < 150),
    "small": lambda rng: rng.normal(0, 0.5, VALUE_COUNT),
}


def simulate_data(design, rng, se=1.0, replication_count=40):
    for _ in range(replication_count):
        theta = DESIGNS[design](rng)
        yield theta, theta + se * rng.normal(size=VALUE_COUNT)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("noise", ["specified", "estimated", "unequal"])
def test_default_prior_in_simulation_controls_fdr_and_covers(design, noise, rng):
    se = rng.lognormal(0, 0.5, VALUE_COUNT) if noise == "unequal" else 1.0
    false_discovery_proportions, miss_rates, power_deficits = [], [], []
    for theta, x in simulate_data(design, rng, se):
        post = cr.sparse_means(x, None if noise == "estimated" else se)
        selected = theta[post.select(0.1)]
        low, high = post.interval()
        false_discovery_proportions.append(np.sum(selected == 0) / max(len(selected), 1))
        miss_rates.append(np.mean((theta < low) | (high < theta)))
        bh_selected = theta[stats.false_discovery_control(2 * stats.norm.sf(np.abs(x / se))) <= 0.1]
        power_deficits.append(0.9 * np.count_nonzero(bh_selected) - np.count_nonzero(selected))
    assert_mean_below(false_discovery_proportions, 0.12)
    if noise != "estimated":  # Small effects are not identifiable if se is unknown.
        assert_mean_below(miss_rates, 0.07)
        assert_mean_below(power_deficits, 0)


@pytest.mark.parametrize(("design", "ratio"), [("sparse", 0.65), ("dense", 0.65), ("diffuse", 1.1)])
def test_default_prior_squared_error_is_within_ratio_of_fitted_laplace_slab(design, ratio, rng):
    baseline_prior = {"size_prior": cr.priors.Binomial(), "slab": cr.priors.Laplace()}
    excess_errors = [
        np.sum((cr.sparse_means(x, 1).mean() - theta) ** 2)
        - ratio * np.sum((cr.sparse_means(x, 1, **baseline_prior).mean() - theta) ** 2)
        for theta, x in simulate_data(design, rng, replication_count=25)
    ]
    assert_mean_below(excess_errors, 0)


@pytest.mark.parametrize("scales_with_se", [False, True])
def test_default_prior_with_unequal_se_detects_whether_effects_scale_with_se(scales_with_se, rng):
    se = rng.lognormal(0, 1, VALUE_COUNT)
    x = DESIGNS["sparse"](rng) * (se if scales_with_se else 1) + se * rng.normal(size=VALUE_COUNT)
    assert ("standardized_prior" in cr.sparse_means(x, se).account) == scales_with_se


@pytest.mark.parametrize("null_se", [1.3, 4])
def test_select_with_imprecise_zeros_and_precise_signals_controls_fdr(null_se, rng):
    se, theta = np.repeat([null_se, 1.0], 300), np.repeat([0.0, 3.0], 300)
    fits = [cr.sparse_means(theta + se * rng.normal(size=VALUE_COUNT), se) for _ in range(20)]
    assert_mean_below([np.mean(post.select(0.1) < 300) for post in fits], 0.12)
    assert_allclose(fits[0].size() @ np.arange(VALUE_COUNT + 1), fits[0].inclusion().sum())


@pytest.mark.parametrize("effect", [0.2, 0.5])
def test_interval_with_small_effects_of_one_sign_covers(effect, rng):
    intervals = [cr.sparse_means(rng.normal(effect, 1, 5000), 1).interval() for _ in range(10)]
    assert_mean_below([np.mean((effect < low) | (high < effect)) for low, high in intervals], 0.07)


def test_interval_with_pure_noise_and_unequal_se_rarely_excludes_zero(rng):
    for _ in range(6):
        se = rng.uniform(0.8, 1.2, 6000)
        low, high = cr.sparse_means(se * rng.normal(size=6000), se).interval()
        assert np.count_nonzero(low * high > 0) < 10


def test_select_with_se_estimated_from_the_same_data_makes_few_false_discoveries(rng):
    samples = stats.zscore(rng.normal(size=(3000, 100)), axis=1)
    effect = samples[:, :50].mean(axis=1) - samples[:, 50:].mean(axis=1)
    se = effect / stats.ttest_ind(samples[:, :50], samples[:, 50:], axis=1).statistic
    post = cr.sparse_means(effect, se)
    assert len(post.select(0.1)) < 10
    assert np.mean(np.prod(post.interval(), axis=0) > 0) < 0.05


def test_interval_with_few_large_effects_covers(rng):
    miss_rates = []
    for theta in rng.uniform(7, 15, (80, 12)):
        low, high = cr.sparse_means(theta + rng.normal(size=12), 1).interval()
        miss_rates.append(np.mean((theta < low) | (high < theta)))
    assert_mean_below(miss_rates, 0.07)


def test_default_prior_with_equal_signals_has_near_oracle_error_and_covers(rng):
    theta = 7.3 * (np.arange(1000) < 500)
    fits = [cr.sparse_means(rng.normal(theta), 1) for _ in range(30)]
    # The nonparametric maximum likelihood estimate has an error of 15.
    assert_mean_below([np.sum((post.mean() - theta) ** 2) for post in fits], 15)
    assert_mean_below([np.mean(np.prod(post.interval() - theta, 0) > 0) for post in fits], 0.05)


@pytest.mark.parametrize("spread", [0.3, 1])
def test_interval_with_a_spread_out_cluster_covers(spread, rng):
    miss_rates = []
    for theta in rng.normal(6, spread, (30, 500)):
        low, high = cr.sparse_means(rng.normal(theta), 1).interval()
        miss_rates.append(np.mean((theta < low) | (high < theta)))
    assert_mean_below(miss_rates, 0.07)


@pytest.mark.parametrize("null_sd", [1, 1.1])
@pytest.mark.parametrize("signal_count", [0, 10])
def test_estimated_weight_and_scale_select_only_huge_signals(null_sd, signal_count, rng):
    theta = 100.0 * (np.arange(200) < signal_count)
    prior = {"size_prior": cr.priors.Binomial(), "slab": cr.priors.Laplace()}
    fits = [cr.sparse_means(rng.normal(theta, null_sd), 1, **prior) for _ in range(12)]
    assert max(len(post.select()) for post in fits) <= signal_count + 3
    assert_mean_below([np.mean(np.prod(post.interval() - theta, 0) > 0) for post in fits], 0.02)


@pytest.mark.parametrize("shift", [0, 0.5, -40])
def test_estimated_null_with_shift_controls_fdr_and_covers(shift, rng):
    theta = shift + np.where(np.arange(2000) < 100, 3.5, 0)
    proportions, miss_rates = [], []
    for _ in range(25):
        post = cr.sparse_means(rng.normal(theta))
        proportions.append(np.mean(post.select() >= 100))
        miss_rates.append(np.mean(np.prod(post.interval() - theta, 0) > 0))
    assert_mean_below(proportions, 0.06)
    assert_mean_below(miss_rates, 0.05)
    assert post.account["center"] == post.center == pytest.approx(shift, abs=0.15)
    assert "pass se=1" in repr(post)


@pytest.mark.parametrize(("n", "df"), [(12, None), (200, 4)])
def test_select_under_global_null_rarely_discovers(n, df, rng):
    fits = (
        cr.sparse_means(rng.standard_t(df, n), 1, df) if df else cr.sparse_means(rng.normal(size=n))
        for _ in range(150)
    )
    assert_mean_below([len(post.select(0.1)) > 0 for post in fits], 0.1)


def test_estimated_center_with_two_equal_modes_is_zero(rng):
    centers = [cr.sparse_means(rng.normal(np.repeat([0, 4], 500))).center for _ in range(8)]
    assert np.abs(centers).max() < 0.25


def test_center_estimate_on_batting_averages_beats_raw_averages():
    # The 1970 season, from Efron and Morris (1975): hits in 45 at-bats, and the later average.
    averages = np.array([18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7]) / 45
    later = [
        346,
        298,
        276,
        222,
        273,
        270,
        263,
        210,
        269,
        230,
        264,
        256,
        303,
        264,
        226,
        285,
        316,
        200,
    ]
    truth = np.array(later) / 1000
    post = cr.sparse_means(averages, 0.066, center="estimate")
    assert np.sum((post.mean() - truth) ** 2) < np.sum((averages - truth) ** 2) / 3


def test_default_prior_summaries_are_mutually_consistent(rng):
    post = cr.sparse_means(next(simulate_data("diffuse", rng))[1], 1)
    assert_allclose(post.size() @ np.arange(VALUE_COUNT + 1), post.inclusion().sum())
    assert np.all(post.lfsr() >= 1 - post.inclusion() - 1e-15)
    sorted_null = np.sort(1 - post.inclusion())
    selected_count = len(post.select(0.1))
    assert sorted_null[:selected_count].mean() <= 0.1 < sorted_null[: selected_count + 1].mean()
