"""`denoise`, and product priors in every model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import pywt
from numpy.testing import assert_allclose

import credibly as cr
from credibly import priors
from credibly.inference.wavelet.spectrum import NoiseSpectrum
from credibly.spaces import Wavelets, holder_norm
from tests.assertions import assert_mean, assert_mean_below, assert_rate

PRIORS = [None, priors.SparseWavelet(), priors.Wavelet(), priors.Series(1, law=priors.Laplace())]
parametrize_priors = pytest.mark.parametrize("prior", PRIORS, ids=repr)


def evaluate_true_signal(t):
    return 6 * np.sin(5 * t) + 9 * (t > 0.37) + 20 * t


def simulate_signal(rng, n=333):
    """Return the true signal and its noisy samples."""
    f = evaluate_true_signal(np.linspace(0, 1, n))
    return f, f + rng.normal(size=n)


def test_denoise_with_gaussian_wavelet_prior_matches_dense_posterior(rng):
    n = 75
    basis = Wavelets(3)
    _, y = simulate_signal(rng, n)
    functions = np.sqrt(n) * basis.inverse(np.eye(n))
    covariance = functions.T * (5 * 2 ** -(1.5 * basis.levels(n))) ** 2 @ functions
    gain = covariance @ np.linalg.inv(covariance + 4 * np.eye(n))
    post = cr.denoise(y, prior=priors.Wavelet(1, 5, moments=3), noise=2)
    assert_allclose(post.mean(), gain @ y, atol=1e-9)
    assert_allclose(post.sd() ** 2, 4 * gain.diagonal(), atol=1e-9)
    assert post.account["noise"] == 2


@pytest.mark.parametrize(
    "slab", [priors.Laplace(), priors.Uniform(), priors.StudentT(4), priors.ExpPower(1.5)], ids=repr
)
def test_white_noise_with_product_prior_matches_scalar_posteriors(slab, rng):
    observed = rng.normal(size=16) / 4
    prior = priors.Wavelet(0.5, 2, slab, log_power=0.5, moments=1)
    post = cr.white_noise(observed, 100, prior=prior)
    for index, level in ((1, 0), (5, 2), (15, 3)):
        scale = 2 * 2.0**-level / np.sqrt(level + 1)
        expected = cr.sparse_means(
            [observed[index]], 0.1, size_prior=priors.Binomial(1), slab=slab.with_scale(scale)
        )
        assert post.coefficients()[index] == pytest.approx(expected.mean()[0], abs=1e-10)
    assert_mean(post.sample_coefficients(draws=2000, rng=rng), post.coefficients())


@pytest.mark.parametrize(
    "prior",
    [priors.Wavelet(1, 2, priors.Laplace(), levels=6), priors.Series(1, 2, priors.Laplace(), 64)],
    ids=repr,
)
def test_white_noise_quantiles_under_prior_are_calibrated(prior, rng):
    at = np.array([0.0, 0.41])
    is_below = []
    for coefficients in prior.sample_coefficients(64, 150, rng):
        post = cr.white_noise(coefficients + rng.normal(size=64) / 8, 64, prior=prior)
        is_below.append(prior.transform.evaluate(coefficients, at) < post.quantile(at, q=0.3))
    assert_rate(is_below, 0.3)
    assert_mean(prior.sample(at, rng=rng) ** 2, cr.white_noise([0], 1e-12, prior=prior).sd(at) ** 2)


@pytest.mark.parametrize("method", ["ellipsoid", "multiscale_set"])
def test_credible_sets_at_large_n_have_nominal_coverage(method, rng):
    prior = priors.Wavelet(1, 1, moments=2)
    f = np.cos(np.arange(64)) * 2 ** (-1.5 * Wavelets(2).levels(64))
    fits = (
        cr.white_noise(f + rng.normal(size=64) / 1e4, 1e8, prior=prior, rng=rng) for _ in range(200)
    )
    assert_rate([getattr(post, method)(level=0.7).contains(f) for post in fits], 0.7)


@pytest.mark.parametrize(
    "prior", [priors.Wavelet(1, 3, priors.Laplace()), priors.Series(1, 3)], ids=repr
)
def test_multiscale_band_with_holder_radius_contains_every_member(prior, rng):
    def f(t):
        return np.cos(np.pi * t) + t * t

    t = np.linspace(0, 1, 101)
    observed = prior.transform.project(f((np.arange(2**14) + 0.5) / 2**14), 256)
    post = cr.white_noise(observed + rng.normal(size=256) / 100, 1e4, prior=prior)
    unrestricted = post.multiscale_set()
    restricted = post.multiscale_set(holder_radius="posterior")
    draws = post.sample_coefficients(draws=500, rng=rng)
    is_member = np.array([restricted.contains(draw) for draw in draws])
    assert_rate(is_member, 0.95)
    assert np.all(holder_norm(draws[is_member], 1) <= restricted.holder_radius)
    low, high = restricted.band(t)
    paths = prior.transform.evaluate(draws[is_member], t)
    assert np.all((low <= paths) & (paths <= high))
    assert restricted.diameter < unrestricted.diameter
    assert unrestricted.contains(f)
    assert not unrestricted.contains(lambda t: f(t) + 0.3)


@parametrize_priors
def test_denoise_draws_with_missing_values_match_moments_and_band(prior, rng):
    _, y = simulate_signal(rng, 100)
    y[[0, 40, 41]] = np.nan
    with pytest.warns(cr.MissingValueWarning, match="3 of 100"):
        post = pickle.loads(pickle.dumps(cr.denoise(y, prior=prior)))
    draws = post.sample(draws=1500, rng=rng)
    low, high = post.band()
    assert post.account["missing_rows"] == 3
    assert post.grid.tolist() == list(range(100))
    assert_mean(draws[:, ::10], post.mean()[::10])
    assert_mean((draws - post.mean())[:, ::10] ** 2, post.sd()[::10] ** 2)
    assert_mean_below(((draws < low) | (high < draws)).any(axis=1), 0.05)
    assert np.all((low <= post.interval()[0]) & (post.interval()[1] <= high))


def test_denoise_default_with_jump_has_lower_error_and_adaptive_covering_band(rng):
    excess_errors, coverage_failures, widths = [], [], []
    for _ in range(40):
        f, y = simulate_signal(rng, 700)
        post = cr.denoise(y)
        low, high = post.band()
        coverage_failures.append(np.any((f < low) | (high < f)))
        widths.append(high - low)
        if len(excess_errors) < 8:
            single_basis = cr.denoise(y, prior=priors.SparseWavelet())
            excess_errors.append(
                np.mean((post.mean() - f) ** 2 - 0.8 * (single_basis.mean() - f) ** 2)
            )
    assert_mean_below(excess_errors, 0)
    assert_mean_below(coverage_failures, 0.1)
    assert np.mean(widths, axis=0)[259] > 1.5 * np.median(widths)


@parametrize_priors
def test_denoise_under_affine_transform_is_equivariant(prior, rng):
    _, y = simulate_signal(rng)
    expected = cr.denoise(y, prior=prior).mean()
    actual = (cr.denoise(5 + 1e-7 * y, prior=prior).mean() - 5) * 1e7
    assert_allclose(actual, expected, atol=1e-3)


@parametrize_priors
@pytest.mark.parametrize(
    "y",
    [np.full(50, 7), np.arange(200) / 3, np.repeat([0, 4, -1, 2], 61), np.arange(300) // 10 % 2],
)
def test_denoise_without_noise_returns_input(prior, y):
    post = cr.denoise(y, prior=prior)
    assert_allclose(post.mean(), y, atol=1e-8)
    assert not post.account.warnings


@pytest.mark.parametrize("n", [16, 17, 31, 100_003])
def test_denoise_at_any_length_reduces_noise(n, rng):
    y = rng.normal(size=n)
    assert np.mean(cr.denoise(y, noise=1).mean() ** 2) < np.mean(y**2)


@pytest.mark.parametrize(
    ("simulate_samples", "expected"),
    [
        (lambda rng: np.r_[np.zeros(600), rng.normal(size=400)], 1),
        (lambda rng: rng.poisson(0.1, 1000), np.sqrt(0.1)),
        (lambda rng: 100 * (np.arange(1000) // 5 % 2) + rng.normal(size=1000), 1),
    ],
    ids=["partly constant", "sparse counts", "many jumps"],
)
def test_noise_estimate_with_ties_or_jumps_is_accurate(simulate_samples, expected, rng):
    # The sparse counts have about 100 events, so five standard errors are 25%.
    assert cr.denoise(simulate_samples(rng)).noise([0])[0] == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize("gap", [slice(171, 221), slice(480, None)])
def test_denoise_band_across_gap_covers_signal(gap, rng):
    f = 100 * np.sin(np.linspace(0, 20, 500))
    coverage_failures = []
    for y in f + rng.normal(size=(20, 500)):
        y[gap] = np.nan
        with pytest.warns(cr.MissingValueWarning):
            low, high = cr.denoise(y).band()
        coverage_failures.append(np.any((f < low) | (high < f)))
    assert_mean_below(coverage_failures, 0.05)


def test_report_with_too_small_prior_scale_warns_of_lack_of_fit(rng):
    _, y = simulate_signal(rng)
    post = cr.denoise(100 + y, prior=priors.Wavelet(1, 1, priors.Uniform()))
    assert post.account["lack_of_fit"] > 2


def test_denoise_with_integer_series_keeps_index_and_matches_float_input():
    ecg = pd.Series(pywt.data.ecg(), pd.date_range("2020", periods=1024, freq="s"))
    table = cr.denoise(ecg).summary()
    assert table.index.equals(ecg.index)
    assert_allclose(table["mean"], cr.denoise(ecg.to_numpy(float)).mean())


def test_report_with_correlated_noise_under_specified_prior_warns(rng):
    f, y = simulate_signal(rng, 2000)
    assert not cr.denoise(y, prior=priors.SparseWavelet()).account.warnings
    y = f + np.convolve(y - f, [1, 0.7, 0.5], "same")
    assert "correlated_noise" in cr.denoise(y, prior=priors.SparseWavelet()).account
    assert cr.denoise(y).correlation == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("correlation", [-0.4, 0, 0.7])
@pytest.mark.parametrize("name", ["Blocks", "Bumps", "Doppler"])
def test_denoise_with_autoregressive_noise_estimates_it_and_covers(name, correlation, rng):
    truth = pywt.data.demo_signal(name, 1024)
    truth *= 5 / truth.std()
    scores = []
    for _ in range(20):
        post = cr.denoise(truth + NoiseSpectrum(correlation).sample(1024, rng))
        (low, high), band = post.interval(), post.band()
        covers = np.all((band[0] < truth) & (truth < band[1]))
        pointwise = np.mean((low < truth) & (truth < high))
        scores.append([covers, pointwise, post.correlation, post.noise()[0]])
    covers, pointwise, correlations, sds = np.mean(scores, axis=0)
    assert covers >= 0.8
    assert pointwise > 0.92
    assert (correlations, sds) == pytest.approx((correlation, 1), abs=0.07)


@pytest.mark.parametrize("prior", PRIORS[1:], ids=repr)
def test_curve_with_product_prior_and_uneven_x_recovers_signal(prior, rng):
    x = np.round(rng.beta(2, 2, 500), 3)
    y = evaluate_true_signal(x) + rng.normal(size=500)
    post = cr.curve(x, y, prior=prior)
    at = np.array([0.2, 0.6, 0.8])
    assert np.all(np.abs(post.mean(at) - evaluate_true_signal(at)) < 5 * post.sd(at))
    assert np.mean((post.mean(x) - evaluate_true_signal(x)) ** 2) < 0.6


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: cr.denoise(np.ones(15)), "at least 16 samples"),
        (lambda: cr.denoise(np.ones(20), prior=priors.Wavelet(moments=8)), "at least 32 values"),
        (lambda: cr.denoise(np.ones((20, 20))), "one column"),
        (lambda: cr.denoise([np.inf] * 20), "must be finite"),
        (lambda: cr.denoise(np.ones(20), noise=-1), "noise must be"),
        (lambda: cr.denoise(np.ones(20), prior=priors.BrownianMotion()), "prior must be"),
        (lambda: priors.Wavelet(1, 0, priors.Uniform()), "scale of Wavelet"),
        (lambda: cr.denoise(np.ones(20)).derivative(), "no derivatives"),
        (
            lambda: cr.white_noise([1.0], 9, prior=priors.SparseWavelet()),
            "none of them can be missing",
        ),
        (lambda: cr.denoise([1e37, *np.arange(40) % 3]), "replace it with NaN"),
        (
            lambda: (
                cr.white_noise([1, None], 9, prior=priors.Series(1, 1)).multiscale_set().diameter
            ),
            "unbounded",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::credibly.MissingValueWarning")
def test_signal_models_with_invalid_input_raise(invalid_call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        invalid_call()
