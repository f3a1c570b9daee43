"""The default density, its functionals, and difficult or invalid input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import credibly as cr
from credibly import priors
from tests.assertions import STANDARD_ERRORS, assert_mean_below, assert_rate

NORMAL = stats.norm()


def make_sampler(distribution, row_count):
    return lambda rng: distribution.rvs(row_count, random_state=rng)


# A sampler, the true distribution, and a limit on the L¹ error that a KDE would exceed.
DIFFICULT_CASES = {
    "outlier": (lambda rng: np.r_[rng.normal(size=999), 1e4], NORMAL, 0.2),
    "outlier in small sample": (lambda rng: np.r_[rng.normal(size=200), 1e4], NORMAL, 0.35),
    "sentinel": (lambda rng: np.r_[rng.normal(size=2000), [-999] * 5], NORMAL, 0.15),
    "near ties": (
        lambda rng: rng.normal(size=(2, 3000)).round(1).sum(0),
        stats.norm(0, 2**0.5),
        0.1,
    ),
    "Cauchy": (make_sampler(stats.cauchy(), 1000), stats.cauchy(), 0.2),
    "rounded": (lambda rng: np.round(2 * rng.normal(size=10**5)) / 2, NORMAL, 0.02),
    "four decades": (make_sampler(stats.loguniform(1, 1e4), 2000), stats.loguniform(1, 1e4), 0.15),
    "duplicates": (
        lambda rng: np.repeat(rng.normal(size=800), rng.integers(1, 9, 800)),
        NORMAL,
        0.25,
    ),
    "singular": (make_sampler(stats.beta(0.5, 1), 1000), stats.beta(0.5, 1), 0.2),
}


@pytest.fixture(scope="module")
def normal_fit():
    x = np.random.default_rng(5).normal(size=4000)
    return x, cr.density(x, rng=0)


@pytest.mark.parametrize("name", DIFFICULT_CASES)
def test_density_difficult_data_is_normalized_accurate_and_unimodal(name, rng):
    simulate, distribution, max_error = DIFFICULT_CASES[name]
    post = cr.density(simulate(rng), rng=rng)
    assert np.trapezoid(post.mean(), post.grid) == pytest.approx(1, abs=0.005)
    assert np.trapezoid(np.abs(post.mean() - distribution.pdf(post.grid)), post.grid) < max_error
    assert post.modes(draws=200).median() == 1
    assert post.diagnostics.ess >= 400


@pytest.mark.parametrize("row_count", [2, 3, 10])
def test_density_tiny_sample_is_diffuse(row_count, rng):
    post = cr.density(x := rng.normal(size=row_count), rng=rng)
    assert np.trapezoid(post.mean(), post.grid) == pytest.approx(1, abs=0.01)
    assert post.mean().max() < 10 / np.ptp(x)
    assert np.isfinite(post.log_score([x.max() + 50]))


def test_density_gamma_data_band_covers_and_error_is_below_kde(rng):
    distribution = stats.gamma(4)
    points = np.linspace(0.85, 10, 100)
    misses, log_error_ratios = [], []
    for _ in range(20):
        post = cr.density(x := distribution.rvs(500, random_state=rng), bounds=(0, None), rng=rng)
        low, high = post.band(points)
        misses.append(np.any((distribution.pdf(points) < low) | (high < distribution.pdf(points))))
        errors = np.square(
            [post.mean(points), stats.gaussian_kde(x)(points)] - distribution.pdf(points)
        ).sum(axis=1)
        log_error_ratios.append(np.log(errors[0] / errors[1]))
    assert_mean_below(misses, 0.05)
    assert_mean_below(log_error_ratios, -0.3)


@pytest.mark.parametrize("prior", [None, priors.PolyaTree(), priors.Bernstein()], ids=repr)
@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (1e9, -4e9)])
def test_density_affine_transform_of_data_is_equivariant(prior, scale, shift, rng):
    x = rng.lognormal(size=300)
    points = np.array([0.2, 1, 3])
    original, transformed = (
        cr.density(values, prior=prior, rng=0) for values in (x, shift + scale * x)
    )
    differences = scale * transformed.mean(shift + scale * points) - original.mean(points)
    assert np.all(np.abs(differences) < STANDARD_ERRORS * original.sd(points) * np.sqrt(2 / 400))


@pytest.mark.parametrize("fit", [cr.density, cr.distribution])
def test_fit_frequency_weights_equal_repeated_rows(fit, rng):
    values, counts = rng.normal(size=60).round(1), rng.integers(0, 6, 60)
    actual, expected = fit(values, weights=counts, rng=0), fit(np.repeat(values, counts), rng=0)
    pd.testing.assert_frame_equal(actual.summary(), expected.summary(), check_exact=True)


def test_density_outside_bounds_is_zero(rng):
    post = cr.density(1 - rng.exponential(size=400), bounds=(None, 1), rng=rng)
    assert post.mean([1])[0] > 0.5
    assert post.mean([1.001])[0] == post.band([1.001])[1][0] == 0
    assert post.cdf.mean([1])[0] == pytest.approx(1)
    assert post.predictive(rng=rng).max() <= 1
    assert post.log_score([2]) == -np.inf


def test_functional_large_sample_has_efficient_normal_limit(normal_fit):
    x, post = normal_fit
    tolerance = STANDARD_ERRORS / np.sqrt(post.diagnostics.ess)
    for name, expected, influence in (("mean", x.mean(), x), ("variance", x.var(), x**2)):
        actual = post.functional(name)
        expected_sd = influence.std() / np.sqrt(len(x))
        assert abs(actual.mean() - expected) < (tolerance + 0.1) * expected_sd
        assert actual.sd() == pytest.approx(expected_sd, rel=tolerance)


def test_functional_named_matches_equivalent_callable(normal_fit):
    _, post = normal_fit

    def cdf(x, f):
        return np.append(0, np.cumsum(np.diff(x) * (f[1:] + f[:-1]) / 2))

    pairs = [
        (post.functional("entropy", draws=200), lambda x, f: -np.trapezoid(f * np.log(f), x)),
        (post.functional("integral_of_square", draws=200), lambda x, f: np.trapezoid(f * f, x)),
        (post.population_quantile(0.8, draws=200), lambda x, f: np.interp(0.8, cdf(x, f), x)),
        (post.probability(above=1, draws=200), lambda x, f: 1 - np.interp(1, x, cdf(x, f))),
        (
            post.probability(above=-1, below=0.5, draws=200),
            lambda x, f: np.ptp(np.interp([-1, 0.5], x, cdf(x, f))),
        ),
    ]
    for actual, function in pairs:
        assert_allclose(
            actual.interval(), post.functional(function, draws=200).interval(), atol=3e-4
        )


def test_modes_at_boundaries_and_on_plateaus_are_detected(rng):
    x = np.repeat([0.1, 0.3, 0.5, 0.7, 0.9], [900, 100, 900, 100, 900]) + rng.normal(0, 1e-3, 2900)
    post = cr.density(x, prior=priors.Histogram(5), bounds=(0, 1))
    assert post.modes().interval() == (3, 3)
    assert post.modes(least=0.7).interval() == (1, 1)


@pytest.mark.parametrize("scale", [1, 1e50])
def test_modes_any_data_scale_gives_same_count(scale, rng):
    post = cr.density(scale * rng.beta(0.3, 0.3, 2000), bounds=(0, scale), rng=rng)
    assert post.modes(least=0.05, draws=200).median() == 2


def test_density_huge_counts_recovers_true_pdf(rng):
    values = np.arange(-5, 5.1, 0.25)
    counts = np.round(1e10 * (NORMAL.cdf(values + 0.125) - NORMAL.cdf(values - 0.125)))
    post = cr.density(values, weights=counts, rng=rng)
    assert_allclose(post.mean(values), NORMAL.pdf(values), atol=2e-3)


def test_predictive_draws_follow_posterior_mean(normal_fit, rng):
    _, post = normal_fit
    points = np.array([-2, 0.1, 1.5])
    assert_rate(post.predictive(draws=20_000, rng=rng)[:, None] <= points, post.cdf.mean(points))
    assert post.log_score(points) == pytest.approx(np.log(post.mean(points)).mean())


def test_band_contains_pointwise_interval_and_nominal_posterior_mass(normal_fit, rng):
    _, post = normal_fit
    for posterior in (post, post.cdf):
        low, high = posterior.band(level=0.8)
        draws = posterior.sample(draws=2000, rng=rng)
        assert np.all(
            np.diff([low, *posterior.quantile(q=[0.1, 0.5, 0.9]), high], axis=0) >= -1e-15
        )
        assert np.all((low <= draws + 1e-12) & (draws - 1e-12 <= high), axis=1).mean() >= 0.8
        assert_allclose(posterior.band(posterior.grid[5:7], level=0.8), [low[5:7], high[5:7]])


def test_multiscale_set_histogram_prior_has_nominal_coverage(rng):
    distribution = stats.truncexpon(1)
    is_covered = []
    for _ in range(150):
        x = distribution.rvs(3000, random_state=rng)
        post = cr.density(x, prior=priors.Histogram(8), bounds=(0, 1), rng=rng)
        credible_set = post.multiscale_set(level=0.6, levels=3)
        is_covered.append(credible_set.contains(distribution.pdf))
    assert_rate(is_covered, 0.6)
    low, high = credible_set.band(post.grid)
    assert np.all((low < post.mean()) & (post.mean() < high))


@pytest.mark.parametrize(
    "prior",
    [None, priors.SparseWavelet(), priors.Histogram(), priors.Bernstein(), priors.BetaMixture()],
    ids=repr,
)
def test_density_posterior_any_prior_pickles_plots_and_exports(prior, rng):
    import matplotlib.pyplot as plt

    post = cr.density(rng.gamma(3, size=150), prior=prior, rng=rng)
    copy = pickle.loads(pickle.dumps(post))
    pd.testing.assert_frame_equal(copy.summary(), post.summary())
    chain_count = post.info.chain_count
    assert post.to_xarray([1, 2], draws=16).f.shape == (chain_count, 16 // chain_count, 2)
    assert [len(posterior.plot().lines) for posterior in (post, post.cdf)] == [1, 1]
    plt.close("all")


def test_report_missing_value_and_atom_are_listed(rng):
    with pytest.warns(cr.MissingValueWarning, match="1 of 301") as caught:
        post = cr.density(np.r_[np.nan, np.zeros(100), rng.gamma(3, size=200)], rng=rng)
    assert caught[0].filename == __file__
    assert post.account["missing_rows"] == 1
    assert post.account["atom"] == 0
    assert post.account.cautions[0].startswith("33% of the data equal 0")


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2, -3], {"bounds": (0, None)}, "row 2 is -3.0. Widen"),
        ([4, 4, 4], {}, "two distinct"),
        ([], {}, "no observations"),
        ([1, 2, np.inf], {}, "be finite"),
        ([1, 2], {"weights": [1, -1]}, "0 or more"),
        ([1, 2], {"weights": [1]}, "of equal length"),
        ([1, 2], {"weights": [0.5, 0.5]}, "are counts"),
        ([1, 2], {"bounds": (3, 0)}, "must be below"),
        ([1, 2], {"bounds": 3}, "a pair"),
        ([1, 2], {"prior": priors.DirichletProcess()}, "cr.distribution"),
        ([1, 2], {"prior": priors.Laplace()}, "such as"),
        ([1, 2], {"prior": priors.Series(terms=3000)}, "limit"),
    ],
)
def test_density_invalid_input_raises_descriptive_error(x, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cr.density(x, **options)


def test_band_unspecified_support_edge_covers_truth(rng):
    x = np.linspace(-0.3, 1.3, 800)
    truth = 1.0 * ((x > 0) & (x < 1))
    bands = np.array([cr.density(rng.random(200), rng=rng).band(x) for _ in range(10)])
    assert_mean_below(((bands[:, 0] > truth) | (bands[:, 1] < truth)).any(axis=1), 0.05)
