"""The shift models against dense Gaussian marginals, and the Cramér–Rao bound."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import i0, softmax

import credibly as cr
from credibly import priors
from credibly.inference.trigonometric import tabulate_density
from tests.assertions import STANDARD_ERRORS, assert_mean, assert_rate

TIMES = np.arange(512.0)
RANKS = np.arange(1.0, 16)


def pulse(t):
    return np.exp(-((t - 250) ** 2) / 300)


def compute_cramer_rao_sd(f, variance):
    return np.sqrt(variance / np.sum((f(TIMES + 5e-4) - f(TIMES - 5e-4)) ** 2)) / 1e3


def build_fourier_design(t, cosines, sines):
    angles = 2 * np.pi * np.outer(t / 17, np.arange(1, len(cosines) + 1))
    return np.sqrt(2) * np.hstack([np.cos(angles) * cosines, np.sin(angles) * sines])


def assert_matches_dense_marginal(post, shifts, series, build_design, noise):
    """`build_design(shift)` maps standard normal coefficients to the noiseless series."""
    covariances = (
        build_design(shift) @ build_design(shift).T + np.diag(noise**2) for shift in shifts
    )
    probabilities = softmax([stats.multivariate_normal(cov=c).logpdf(series) for c in covariances])
    expected_mean = probabilities @ shifts
    expected_sd = np.sqrt(probabilities @ (shifts - expected_mean) ** 2)
    assert_allclose([post.mean(), post.sd()], [expected_mean, expected_sd], atol=2e-3)
    assert_allclose(post.cdf(shifts), probabilities.cumsum() - probabilities / 2, atol=2e-3)


@pytest.mark.parametrize(
    ("prior", "cosines", "sines"),
    [
        (priors.Series(0.5, 2), *[2 / (2 * RANKS[:8])] * 2),
        (priors.CustomSeries(2 / RANKS**1.5), 2 / RANKS[1::2] ** 1.5, 2 / RANKS[2::2] ** 1.5),
    ],
    ids=["unbiased", "biased"],
)
def test_align_specified_prior_matches_dense_marginal(prior, cosines, sines, rng):
    t = np.arange(17.0)
    noise = np.repeat([0.6, 0.9], 17)

    def build_design(shift):
        return build_fourier_design(np.append(t, t - shift), cosines, sines)

    series = build_design(2.3) @ rng.normal(size=2 * len(sines)) + noise * rng.normal(size=34)
    post = cr.align(*series.reshape(2, 17), prior=prior, noise=(0.6, 0.9), periodic=True)
    assert_matches_dense_marginal(
        post, (np.arange(1700) + 0.5) / 100 - 8.5, series, build_design, noise
    )


def test_symmetry_center_specified_prior_matches_dense_marginal(rng):
    def build_design(shift):
        return build_fourier_design(np.arange(17.0) - shift, RANKS[:8] ** -1.5, np.zeros(8))

    series = build_design(7.4) @ rng.normal(size=16) + 0.8 * rng.normal(size=17)
    post = cr.symmetry_center(series, prior=priors.Series(1, 1), noise=0.8)
    assert_matches_dense_marginal(
        post, 4.25 + (np.arange(850) + 0.5) / 100, series, build_design, np.full(17, 0.8)
    )


@pytest.mark.parametrize("concentration", [0.5, 40, 1e12])
def test_tabulate_density_single_term_matches_von_mises(concentration):
    density = tabulate_density(
        np.array([concentration * np.exp(-0.7j)]), 2 * np.pi, 0.7 - np.pi, 0.7 + np.pi
    )
    offsets = density.left_edges + density.widths / 2 - 0.7
    probabilities = softmax(density.log_masses)
    if concentration < 100:
        assert density.log_total_mass == pytest.approx(
            np.log(2 * np.pi * i0(concentration)), abs=1e-3
        )
    else:
        assert probabilities @ offsets**2 == pytest.approx(1 / concentration, rel=0.01)
    assert abs(probabilities @ offsets) < 0.01 / np.sqrt(concentration)


def test_align_unequal_prior_variances_bias_delay():
    ranks = np.arange(2.0, 400)
    t = np.arange(1025) / 1025
    phases = np.pi / 2 * (ranks % 2)
    y, z = (
        np.cos(2 * np.pi * np.outer(t - s, ranks // 2) - phases) @ ranks**-2.5 for s in (0, 0.1)
    )
    unbiased, biased = (
        cr.align(y, z, prior=prior, noise=1e-6, periodic=True)
        for prior in (priors.Series(4, 1), priors.CustomSeries(np.append(0, ranks**-4.5)))
    )
    assert abs(unbiased.mean() - 102.5) < 0.01 * unbiased.sd()
    assert abs(biased.mean() - 102.5) > 2 * biased.sd()


@pytest.mark.parametrize(
    "f",
    [pulse, lambda t: np.sin(t / 9) * np.cos(t / 31.3) + np.sin(t * t / 3000) + t / 90],
    ids=["pulse", "unequal endpoints"],
)
def test_align_default_prior_is_efficient_and_covers(f, rng):
    errors, covered = [], []
    for shift in rng.uniform(-15, 15, 150):
        y, z = (
            f(TIMES) + 0.1 * rng.normal(size=512),
            9 + 4 * (f(TIMES - shift) + 0.2 * rng.normal(size=512)),
        )
        post = cr.align(y, z)
        errors.append((post.mean() - shift) / compute_cramer_rao_sd(f, 0.05))
        covered.append(abs(post.cdf([shift])[0] - 0.5) < 0.4)
    assert_mean(errors, 0)
    assert np.mean(np.square(errors)) < 1.15**2 * (1 + STANDARD_ERRORS * np.sqrt(2 / 150))
    assert_rate(covered, 0.8)


def test_symmetry_center_default_prior_is_efficient_and_covers(rng):
    errors, covered = [], []
    for shift in rng.uniform(-50, 50, 200):
        post = cr.symmetry_center(pulse(TIMES - shift) + 0.1 * rng.normal(size=512))
        errors.append((post.mean() - 250 - shift) / compute_cramer_rao_sd(pulse, 0.01))
        covered.append(abs(post.cdf([250 + shift])[0] - 0.5) < 0.4)
    assert np.mean(np.square(errors)) < 1.15**2 * (1 + STANDARD_ERRORS * np.sqrt(2 / 200))
    assert_rate(covered, 0.8)


@pytest.mark.parametrize("noise", [0, 1e-4, 5e-3])
@pytest.mark.parametrize(
    "f",
    [
        lambda t: pulse(t - 230),
        lambda t: np.tanh((t - 200) / 60),
        lambda t: pulse(250 + (t - 200) / 6),
    ],
    ids=["pulse at the end", "slow step", "wide pulse"],
)
def test_align_truncated_low_noise_signal_recovers_fractional_delay(f, noise, rng):
    post = cr.align(*np.array([f(TIMES), f(TIMES - 22.3)]) + noise * rng.normal(size=(2, 512)))
    assert abs(post.mean() - 22.3) < STANDARD_ERRORS * post.sd() + 1e-4 < 1


def test_shift_intervals_poisson_noise_cover(rng):
    cdf_values = []
    for _ in range(100):
        y, z = rng.poisson(50 * np.array([pulse(TIMES), pulse(TIMES - 12.3)]))
        cdf_values.append([cr.align(y, z).cdf([12.3])[0], cr.symmetry_center(y).cdf([250])[0]])
    assert_rate(np.abs(np.array(cdf_values) - 0.5) < 0.4, 0.8)


def test_align_with_small_counts_covers(rng):
    posts = [
        cr.align(*rng.poisson(5 * np.array([pulse(TIMES), pulse(TIMES - 12.3)])))
        for _ in range(200)
    ]
    assert_rate([abs(post.cdf([12.3])[0] - 0.5) < 0.475 for post in posts], 0.95)
    assert max(post.unrelated for post in posts) < 0.025


@pytest.mark.parametrize("periodic", [False, True])
def test_align_with_negated_series_gives_same_delay(periodic, rng):
    y, z = np.array([pulse(TIMES), 3 * pulse(TIMES - 25.4)]) + rng.normal(size=(2, 512)) / 20
    expected, actual = (cr.align(y, sign * z, periodic=periodic) for sign in (1, -1))
    assert_allclose(actual.interval(), expected.interval(), atol=1e-6)
    assert actual.account["gain"] == pytest.approx(-expected.account["gain"])
    assert_allclose(actual.curve.mean([250]), 1, atol=0.1)


def test_align_of_sinusoids_keeps_positive_gain(rng):
    y, z = np.sin(2 * np.pi * np.array([TIMES, TIMES - 5]) / 64) + rng.normal(size=(2, 512)) / 10
    post = cr.align(y, z, periodic=True, max_shift=31)
    assert post.interval() == pytest.approx((5, 5), abs=0.5)


@pytest.mark.parametrize(("counts", "delay"), [((512, 150), -180.3), ((400, 3000), 1700.6)])
def test_align_with_unequal_lengths_finds_delay(counts, delay, rng):
    y, z = pulse(np.arange(counts[0])), pulse(np.arange(counts[1]) - delay)
    y, z = rng.normal(y, 0.05), rng.normal(z, 0.05)
    post = cr.align(y, z)
    assert abs(post.mean() - delay) < STANDARD_ERRORS * post.sd() < 2
    assert cr.align(z, y).mean() == pytest.approx(-post.mean(), abs=post.sd())
    padded = (np.pad(row, (0, max(counts) - len(row)), constant_values=np.nan) for row in (y, z))
    assert cr.align(*padded).mean() == post.mean()
    assert post.curve.mean([250])[0] == pytest.approx(1, abs=0.1)
    assert cr.study.check(post, replications=10).summary().iloc[0, 0] >= 0.6


def test_align_delay_outside_max_shift_warns(rng):
    y, z = np.array([pulse(TIMES), pulse(TIMES - 25)]) + rng.normal(size=(2, 512)) / 50
    assert "mode_at_bound" in cr.align(y, z, max_shift=20).account


def test_align_white_signal_recovers_delay(rng):
    source = rng.normal(size=520)
    post = cr.align(*np.array([source[8:], source[:-8]]) + rng.normal(size=(2, 512)))
    assert abs(post.mean() - 8) < STANDARD_ERRORS * post.sd() < 0.5


@pytest.mark.parametrize("periodic", [True, False])
def test_align_repeating_signal_has_several_modes(periodic, rng):
    y, z = (
        np.exp(2 * np.cos(2 * np.pi * (TIMES - [[0], [10.3]]) / 64)) + rng.normal(size=(2, 512)) / 2
    )
    modes = cr.align(y, z, periodic=periodic).modes(least=0.02)
    assert len(modes) >= 6
    assert_allclose(modes["mean"] % 64, 10.3, atol=0.5)
    assert cr.align(y, z, periodic=periodic, max_shift=30).mean() == pytest.approx(10.3, abs=0.5)


@pytest.mark.parametrize(
    "transform", [np.asarray, np.cumsum, np.exp], ids=["white", "random walks", "spikes"]
)
def test_align_independent_series_give_wide_posterior(transform, rng):
    posts = [cr.align(*map(transform, rng.normal(size=(2, 512)))) for _ in range(40)]
    assert np.mean([post.sd() > 80 for post in posts]) > 0.85
    assert "no_common_signal" in max(posts, key=lambda post: post.unrelated).account


@pytest.mark.parametrize("periodic", [True, False])
def test_align_curve_unequal_noise_pools_both_series(periodic, rng):
    y, z = (
        pulse(TIMES) + rng.normal(size=512) / 5,
        2 + 2 * (pulse(TIMES - 30.5) + rng.normal(size=512) / 20),
    )
    curve = cr.align(y, z, periodic=periodic).curve
    assert np.sqrt(np.mean((curve.mean(TIMES) - pulse(TIMES)) ** 2)) < 0.04


def test_symmetry_center_missing_samples_pickles_plots_and_exports(rng):
    import matplotlib.pyplot as plt

    y = np.where(TIMES % 100 == 7, np.nan, pulse(TIMES) + rng.normal(size=512) / 20)
    with pytest.warns(cr.MissingValueWarning, match="6 of 512") as caught:
        post = pickle.loads(pickle.dumps(cr.symmetry_center(y)))
    assert caught[0].filename == __file__
    assert post.account["missing_samples"] == 6
    assert_mean(post.sample(draws=4000, rng=rng), post.mean())
    assert post.to_xarray(draws=7).centre.shape == (1, 7)
    assert post.plot().get_xlabel() == "centre, in samples"
    assert_allclose(post.curve.mean([0, 20]), pulse(np.array([250, 270])), atol=0.1)
    plt.close("all")


@pytest.mark.parametrize(
    ("z", "options", "message"),
    [
        (TIMES[1:], {"periodic": True}, "of equal length"),
        (TIMES[:9], {}, "z has 9 samples"),
        (0 * TIMES, {}, "z is constant at 0"),
        (np.where(TIMES < 200, np.nan, TIMES), {}, "z is missing 200"),
        (np.where(TIMES == 3, np.inf, TIMES), {}, "be finite"),
        (TIMES, {"max_shift": 300, "periodic": True}, "at most 256"),
        (TIMES, {"noise": [1, 2, 3]}, "one for each series"),
        (TIMES, {"prior": priors.BrownianMotion()}, "such as"),
        (TIMES, {"prior": priors.Series(1, 1, priors.Laplace())}, "needs normal coefficients"),
    ],
)
def test_align_invalid_input_raises(z, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cr.align(pulse(TIMES), z, **options)
