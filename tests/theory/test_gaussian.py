"""Tests of small-ball probabilities, the concentration function and contraction rates."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import optimize, special, stats

import credibly as cr
from credibly import priors, theory
from credibly.priors.eigenvalues import CovarianceEigenvalues
from credibly.theory.saddlepoint import compute_log_ball_probability
from tests.assertions import STANDARD_ERRORS, assert_rate

BROWNIAN = priors.BrownianMotion(scale=1)
FIXED_PRIORS = [
    BROWNIAN,
    priors.Series(0.5, 2),
    priors.Series(2, 1, terms=7),
    priors.CustomSeries([0.5, 0, 2, 1]),
    priors.HeatKernel(0.003, 1),
    priors.RiemannLiouville(0.5, 1),
    priors.RiemannLiouville(0.8, 3),
    priors.RiemannLiouville(2.5, 1),
    priors.SquaredExponential(0.1, 2),
    priors.Wavelet(1, 1),
    priors.Wavelet(0.8, 2, log_power=1, levels=5, moments=1),
]


def compute_small_ball_exponent(log_variances, eps):
    """Return −log P(‖Z‖₂ < eps) from unpooled `log_variances`."""
    return -compute_log_ball_probability(
        CovarianceEigenvalues(np.asarray(log_variances, float), np.ones(len(log_variances))), eps
    )


@pytest.mark.parametrize("terms", [1, 2, 5, 300, 20000])
def test_small_ball_equal_variances_matches_chi_squared(terms):
    prior = priors.CustomSeries(np.full(terms, 3.0))
    for square in [1e-200, 1e-3, 0.3 * terms, 0.99 * terms, 1.01 * terms, terms + 9 * terms**0.5]:
        expected = mp.gammainc(terms / 2, 0, square / 2, regularized=True)
        actual = theory.small_ball(prior, 3 * math.sqrt(square))
        assert actual == pytest.approx(-float(mp.log(expected)), rel=1e-5)


@pytest.mark.parametrize("eps", [0.0025, 0.02, 0.2, 0.7, 1.5])
def test_small_ball_brownian_motion_matches_cameron_martin(eps):
    terms = (mp.binomial(-0.5, k) * mp.erfc((4 * k + 1) / mp.sqrt(8) / eps) for k in range(60))
    expected = -float(mp.log(mp.sqrt(2) * mp.fsum(terms)))
    assert theory.small_ball(BROWNIAN, eps) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("smoothness", [0.1, 0.5, 1, 3])
def test_small_ball_series_prior_matches_asymptotic_formula(smoothness):
    """The formula is from Dunker, Lifshits and Linde (1998)."""
    p = 1 + 2 * smoothness
    constant = (p - 1) / 2 * (math.pi / p / math.sin(math.pi / p)) ** (p / (p - 1))
    eps = (20000 / constant) ** -smoothness
    assert theory.small_ball(priors.Series(smoothness, 1), eps) == pytest.approx(20000, rel=2e-3)


@pytest.mark.parametrize("prior", FIXED_PRIORS, ids=repr)
def test_variances_fixed_prior_match_covariance_eigenvalues(prior):
    t = (np.arange(1024) + 0.5) / 1024
    eigenvalues = np.linalg.eigvalsh(prior.covariance(t) / len(t))[::-1]
    log_variances, counts = prior.compute_eigenvalues(64)
    assert np.sort(np.exp(log_variances))[::-1][:4] == pytest.approx(
        eigenvalues[:4], rel=5e-3, abs=1e-12
    )
    assert counts @ np.exp(log_variances) == pytest.approx(eigenvalues.sum(), rel=1e-3)


@pytest.mark.parametrize("prior", FIXED_PRIORS, ids=repr)
def test_small_ball_fixed_prior_matches_sample_frequency(prior, rng):
    norms = np.sqrt(
        np.mean(prior.sample((np.arange(512) + 0.5) / 512, draws=4000, rng=rng) ** 2, 1)
    )
    radii = np.sqrt(np.mean(norms**2)) * np.array([0.5, 1, 1.5])
    assert_rate(norms[:, None] < radii, np.exp(-theory.small_ball(prior, radii)))


@pytest.mark.parametrize("length", [3, 0.5, 0.12])
def test_small_ball_squared_exponential_tail_matches_high_precision(length):
    """The reference has even and odd eigenvalues from Gauss–Legendre nodes, at 150 digits."""
    with mp.workdps(150):
        rule = mp.calculus.quadrature.GaussLegendre(mp.mp).calc_nodes(5, 500)
        rule = [(x / (2 * length), mp.sqrt(w / 2)) for x, w in rule if x > 0]
        log_variances = []
        for sign in (1, -1):
            rows = [
                [
                    v * w * (mp.exp(-((x - y) ** 2)) + sign * mp.exp(-((x + y) ** 2)))
                    for x, v in rule
                ]
                for y, w in rule
            ]
            log_variances += [
                float(mp.log(abs(v))) for v in mp.eigsy(mp.matrix(rows), eigvals_only=True)
            ]
    log_variances = np.sort(log_variances)[::-1]
    eps = math.exp(log_variances[34] / 2)
    actual = theory.small_ball(priors.SquaredExponential(length, 1), eps)
    assert actual == pytest.approx(compute_small_ball_exponent(log_variances, eps), rel=3e-3)


def test_small_ball_short_length_scale_is_continuous():
    below, above = (
        theory.small_ball(priors.SquaredExponential(length, 1), 1e-4)
        for length in (0.003999, 0.004001)
    )
    assert below == pytest.approx(above, rel=5e-3)


def test_small_ball_riemann_liouville_tail_matches_asymptotic_formula():
    """Smoothness ½ is Brownian motion plus a linear term, which adds only a logarithmic term."""
    assert theory.small_ball(priors.RiemannLiouville(0.5, 1), 0.0025) == pytest.approx(20000, 2e-3)
    # The constant of Gao, Hannig and Torcaso (2003), for twice-integrated Brownian motion.
    constant = 2.5 * (2 ** (1 / 3) / 6 / math.sin(math.pi / 6)) ** 1.2
    actual = theory.small_ball(priors.RiemannLiouville(2.5, 1), (20000 / constant) ** -2.5)
    assert actual == pytest.approx(20000, rel=1e-2)


def test_small_ball_sphere_and_graph_matches_laplacian_spectrum():
    degrees = np.arange(1500)
    eigenvalues = np.repeat(degrees * (degrees + 1.0), 2 * degrees + 1)
    for prior, log_variances, eps in [
        (priors.HeatKernel(0.001, 1), -0.001 * eigenvalues, 1.0),
        (priors.Series(2, 1), -3 * np.log1p(eigenvalues / 2), 2e-4),
    ]:
        actual = theory.small_ball(prior, eps, space=cr.spaces.Sphere())
        assert actual == pytest.approx(compute_small_ball_exponent(log_variances, eps), rel=1e-3)
    ring = cr.spaces.Graph(np.roll(np.eye(9), 1, 0) + np.roll(np.eye(9), -1, 0))
    log_variances = -(2 - 2 * np.cos(2 * np.pi * np.arange(9) / 9))
    actual = theory.small_ball(priors.HeatKernel(1, 1), 0.1, space=ring)
    assert actual == pytest.approx(compute_small_ball_exponent(log_variances, 0.1))


def test_concentration_finite_series_matches_constrained_minimum():
    sds = np.array([2, 1, 0.3, 0.1])
    truth = np.array([1, -1, 0.5, 0.2])
    constraint = {"type": "ineq", "fun": lambda h: 0.3**2 - np.sum((h - truth) ** 2)}
    optimum = optimize.minimize(
        lambda h: np.sum((h / sds) ** 2) / 2, truth, constraints=constraint, tol=1e-12
    )
    prior = priors.CustomSeries(sds)
    assert theory.concentration(prior, truth, 0.3) - theory.small_ball(prior, 0.3) == pytest.approx(
        optimum.fun
    )
    assert theory.concentration(prior, truth, 2) == theory.small_ball(prior, 2)
    assert theory.concentration(prior, [*truth, 0.4], 0.3) == math.inf
    assert theory.rate(prior, [*truth, 0.4], 1e12) == pytest.approx(0.4)


def test_concentration_noncentral_ball_brackets_log_probability():
    """The bounds are those of Lemma 1.4 of Castillo (2014)."""
    prior = priors.CustomSeries(np.ones(6))
    truth = np.full(6, 2.0)
    for eps in (0.1, 1, 3):
        expected = -stats.ncx2.logcdf(eps**2, 6, truth @ truth)
        low, high = theory.concentration(prior, truth, [eps, eps / 2])
        assert low < expected < high


@pytest.mark.parametrize("prior", FIXED_PRIORS, ids=repr)
def test_concentration_rkhs_function_adds_half_squared_norm(prior):
    """K(s, ·) has the squared RKHS norm K(s, s), and projection preserves its L² norm."""

    def evaluate_kernel(t):
        if isinstance(prior, priors.Wavelet):
            sds = np.exp(prior.compute_eigenvalues(512).log_variances[:512] / 2)
            return prior.transform.evaluate(
                sds * prior.transform.evaluate(np.diag(sds), [0.4])[:, 0], t
            )
        return prior.covariance([0.4], t)[0]

    coefficients, squared_residual = prior.project(evaluate_kernel)
    t = (np.arange(4096) + 0.5) / 4096
    assert coefficients @ coefficients + squared_residual == pytest.approx(
        np.mean(evaluate_kernel(t) ** 2), rel=1e-3
    )
    approximation_term = theory.concentration(prior, evaluate_kernel, 1e-3) - theory.small_ball(
        prior, 1e-3
    )
    assert 0.9 < approximation_term / (evaluate_kernel(np.array([0.4]))[0] / 2) < 1.001


@pytest.mark.parametrize(("alpha", "beta"), [(1, 2), (0.5, 0.5), (2, 1)])
def test_rates_series_prior_solve_equations_and_scale_as_series_rate(alpha, beta):
    prior = priors.Series(alpha, 1)
    truth = np.arange(1.0, 2**16) ** -(0.5 + beta)
    sizes = np.array([1e7, 1e8])
    upper, lower = theory.rate(prior, truth, sizes), theory.lower_rate(prior, truth, sizes)
    assert theory.concentration(prior, truth, upper) == pytest.approx(sizes * upper**2)
    assert theory.concentration(prior, truth, lower) == pytest.approx(9 * sizes * upper**2)
    ratios = upper / theory.series_rate(alpha, beta, sizes)
    assert ratios[0] == pytest.approx(ratios[1], rel=0.04)


def test_rate_function_on_sphere_matches_its_coefficients():
    sphere = cr.spaces.Sphere()
    prior = priors.HeatKernel(0.1, 1)
    actual = theory.rate(prior, lambda p: sphere.eigenfunctions(p, 6)[:, 5], 100, space=sphere)
    assert actual == pytest.approx(theory.rate(prior, np.eye(6)[5], 100, space=sphere))


@pytest.mark.parametrize("eps", [1.0, 0.4, 0.15])
def test_small_ball_sup_brownian_motion_matches_exact_series(eps):
    odd = 2 * np.arange(20) + 1
    terms = -((np.pi * odd / eps) ** 2) / 8
    expected = -special.logsumexp(terms, b=4 / np.pi * (-1.0) ** (odd // 2) / odd)
    actual = theory.small_ball_sup(BROWNIAN, eps, draws=1600, rng=0)
    assert abs(actual - expected) < STANDARD_ERRORS * actual.error < 0.25 * expected + 0.1


@pytest.mark.parametrize(
    ("prior", "space", "eps"),
    [
        (priors.SquaredExponential(0.2, 1), None, 0.6),
        (priors.Series(1.5, 1), None, 0.3),
        (priors.HeatKernel(0.01, 1), cr.spaces.Circle(1), 1.3),
        (priors.HeatKernel(0.5, 1), cr.spaces.Graph(np.eye(8, k=1) + np.eye(8, k=-1)), 0.7),
    ],
    ids=["exponential", "series", "circle", "graph"],
)
def test_small_ball_sup_fixed_prior_matches_direct_simulation(prior, space, eps, rng):
    options = {"space": space} if space else {}
    points = np.arange(8) if space and space.size == 8 else np.linspace(0, 1, 200)
    fraction = np.mean(
        np.abs(prior.sample(points, draws=40000, rng=rng, **options)).max(axis=1) < eps
    )
    actual = theory.small_ball_sup(prior, eps, rng=rng, **options)
    error = math.hypot(actual.error, (40000 * fraction) ** -0.5)
    assert abs(actual + math.log(fraction)) < STANDARD_ERRORS * error < 0.6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.small_ball(priors.Series(), 1), "estimates its smoothness and scale"),
        (lambda: theory.small_ball(priors.Series(1, 1, priors.Laplace()), 1), "normal coeff"),
        (lambda: theory.small_ball(BROWNIAN, 0), "eps must be"),
        (lambda: theory.small_ball(BROWNIAN, 1, space=cr.spaces.Sphere()), "on an interval"),
        (lambda: theory.small_ball(priors.Series(0.001, 1), 1), "decay too slowly"),
        (lambda: theory.rate(BROWNIAN, [1, np.nan], 10), "truth must not be missing"),
        (lambda: theory.rate(BROWNIAN, lambda t: t[:3], 10), "a finite value for each"),
        (
            lambda: theory.concentration(priors.RiemannLiouville(1, 1), lambda t: t > 0.5, 0.01),
            "Pass truth as an array",
        ),
        (lambda: theory.small_ball_sup(BROWNIAN, 0.01), "more than 2,048 nodes"),
    ],
)
def test_gaussian_theory_invalid_input_raises_input_error(call, message):
    with pytest.raises(cr.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("periods", "time"), [((1, 1000), 0.01), ((1, 1, 1, 1), 0.002), ((3,), 1e-9)]
)
def test_variances_torus_sum_to_heat_trace(periods, time):
    k = np.arange(-(10**6), 10**6)
    trace = math.prod(np.exp(-time * (2 * np.pi * k / period) ** 2).sum() for period in periods)
    log_variances, counts = priors.HeatKernel(time, 1).compute_eigenvalues(
        64, cr.spaces.Torus(periods)
    )
    assert counts @ np.exp(log_variances) == pytest.approx(trace, rel=3e-3)
