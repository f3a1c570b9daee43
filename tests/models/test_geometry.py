"""`curve`, `white_noise` and `density` on circles, tori, spheres, graphs and meshes."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import ConvexHull
from scipy.special import logsumexp, softmax

import credibly as cr
from credibly import priors
from credibly.inference.conjugate.gram import AggregatedData
from credibly.inference.conjugate.gram_spaces import MomentGramBuilder, StreamingGramBuilder
from credibly.models.curve import refinement
from credibly.spaces import Circle, Graph, Mesh, Sphere, Torus
from tests.assertions import STANDARD_ERRORS, assert_mean_below
from tests.reference import sample_sphere

MESH_VERTICES = sample_sphere(80, np.random.default_rng(0))
SPACES = [
    Circle(24),
    Torus((5, 8)),
    Sphere(),
    Graph(nx.disjoint_union_all([nx.grid_2d_graph(6, 7), nx.path_graph(4), nx.empty_graph(2)])),
    Mesh(MESH_VERTICES, ConvexHull(MESH_VERTICES).simplices),
]
parametrize_spaces = pytest.mark.parametrize("space", SPACES, ids=str)


def sample_points(space, point_count, rng):
    return rng.choice(space.quadrature(2000)[0], point_count)


@parametrize_spaces
def test_curve_with_fixed_prior_matches_dense_posterior(space, rng):
    x, at = sample_points(space, 40, rng), sample_points(space, 9, rng)
    y = rng.normal(size=40)
    prior = priors.HeatKernel(0.3, 2)
    sds = rng.uniform(0.2, 1, 40)
    post = cr.curve(x, y, prior=prior, noise=sds, space=space)
    cross_covariance = prior.covariance(at, x, space=space)
    gain = cross_covariance @ np.linalg.inv(prior.covariance(x, space=space) + np.diag(sds**2))
    variances = np.diag(prior.covariance(at, space=space) - gain @ cross_covariance.T)
    assert_allclose([post.mean(at), post.sd(at) ** 2], [gain @ y, variances], atol=1e-8)


@pytest.mark.parametrize("space", [*SPACES[:3], Torus((1, 1, 2))], ids=str)
def test_moment_gram_builder_on_sphere_product_matches_streaming_builder(space, rng):
    coordinates = space.from_angles(rng.uniform(0, 2 * np.pi, (3000, space.dimension)))
    data = AggregatedData(coordinates, rng.normal(size=3000), rng.random(3000), 3000)
    eigenpairs = space.get_eigenpairs(70)
    actual = MomentGramBuilder(data, space, space.get_polynomial_degrees(70))
    expected = StreamingGramBuilder(data, 70)
    assert_allclose(
        actual.get_gram(eigenpairs.basis, 0), expected.get_gram(eigenpairs.basis, 0), atol=1e-9
    )
    coefficients = rng.normal(size=len(eigenpairs.values))
    assert_allclose(
        actual.predict(eigenpairs.basis, coefficients),
        expected.predict(eigenpairs.basis, coefficients),
        atol=1e-10,
    )


@parametrize_spaces
def test_white_noise_on_space_shrinks_eigenfunction_coefficients(space, rng):
    observed = rng.normal(size=20)
    at = sample_points(space, 5, rng)
    post = cr.white_noise(observed, 30, prior=priors.HeatKernel(0.2, 1), space=space)
    expected = observed / (1 + np.exp(0.2 * space.eigenvalues(20)) / 30)
    assert_allclose(post.coefficients(), expected)
    assert_allclose(post.mean(at), space.eigenfunctions(at, 20) @ expected)
    ellipsoid = cr.white_noise(observed, 30, prior=priors.HeatKernel(), space=space).ellipsoid()
    assert ellipsoid.contains(lambda points: space.eigenfunctions(points, 20) @ observed)
    assert not ellipsoid.contains(lambda points: 50 + space.eigenfunctions(points, 20) @ observed)


def test_band_on_circle_and_sphere_covers_true_function(rng):
    noncoverage = []
    for _ in range(8):
        x = sample_sphere(1400, rng)
        axis = 2 * sample_sphere(1, rng)[0]
        angles = rng.uniform(0, 360, 1400)
        for space, points, f in [
            (Sphere(), x, np.cos(x @ axis) * x[:, 0]),
            (Circle(360), angles, np.exp(np.sin(np.radians(2 * angles + 90 * axis[0])))),
        ]:
            post = cr.curve(points[:400], f[:400] + rng.normal(size=400) / 5, space=space)
            low, high = post.band(points)
            noncoverage.append(np.any((f < low) | (high < f)))
            assert np.sqrt(np.mean((post.mean(points) - f) ** 2)) < 0.1
    assert_mean_below(noncoverage, 0.05)


@pytest.mark.parametrize("degrees", [20, 0.01])
def test_curve_with_data_in_small_region_resolves_signal(degrees, rng):
    u, v = rng.uniform(-1, 1, (2, 1500))
    points = Sphere.from_degrees(lon=180 + degrees * u / 2, lat=degrees * v / 2 - 20)
    f = np.sin(5 * u) * np.cos(4 * v)
    post = cr.curve(points[:1000], f[:1000] + rng.normal(size=1000) / 10, space=Sphere())
    assert np.sqrt(np.mean((post.mean(points) - f)[1000:] ** 2)) < 0.05
    assert post.sd([[0, 0, 1]])[0] > 0.3


def test_curve_on_sphere_detects_heteroscedasticity_and_outlier(rng):
    x = sample_sphere(2000, rng)
    y = x[:, 0] + np.where(x[:, 2] > 0, 0.5, 0.1) * rng.normal(size=2000)
    assert cr.curve(x, y + 99 * (np.arange(2000) == 7), space=Sphere()).outliers.tolist() == [7]
    post = cr.curve(x, y, space=Sphere())
    assert_allclose(post.noise([[0.6, 0, 0.8], [0, 0.6, -0.8]]), [0.5, 0.1], rtol=0.35)


def test_fits_on_torus_with_rescaled_periods_are_equivariant(rng):
    fractions = rng.random((300, 2))
    y = np.sin(2 * np.pi * fractions.sum(axis=1)) + rng.normal(size=300) / 3
    inputs = [(fractions * periods, Torus(periods)) for periods in ((24, 365), (1, 1))]
    actual, expected = (cr.curve(x, y, space=space).band(x[:9]) for x, space in inputs)
    assert_allclose(actual, expected, atol=1e-6)
    actual, expected = (cr.density(x, space=space, rng=0).mean(x[:9]) for x, space in inputs)
    assert_allclose(24 * 365 * actual, expected, rtol=1e-6)


def test_derivative_on_circle_uses_units_of_x(rng):
    hours = rng.uniform(0, 24, 500)
    post = cr.curve(hours, np.sin(hours * np.pi / 12) + rng.normal(size=500) / 10, space=Circle(24))
    low, high = post.derivative().band([0, 6, 36])
    expected = np.array([1, 0, -1]) * np.pi / 12
    assert np.all((low < expected) & (expected < high))
    assert np.all(high - low < 0.2)


def test_curve_at_isolated_vertices_has_sd_of_signal_scale(rng):
    space = Graph(nx.disjoint_union(nx.cycle_graph(300), nx.empty_graph(5)))
    y = np.sin(np.arange(300) * np.pi / 50) + rng.normal(size=300) / 5
    post = cr.curve(range(301), np.append(y, 1.5), space=space)
    assert post.mean([300])[0] == pytest.approx(1.5, abs=0.3)
    assert 0.4 < post.sd([304])[0] < 5


def test_curve_with_replicates_on_graph_recovers_rough_function(rng):
    graph = nx.karate_club_graph()
    f = np.log([degree for _, degree in graph.degree])
    vertices = np.repeat(np.arange(34), 20)
    post = cr.curve(vertices, f[vertices] + rng.normal(size=680) / 10, space=Graph(graph))
    assert_allclose(post.mean(), f, atol=STANDARD_ERRORS * 0.1 / np.sqrt(20))


def test_curve_with_data_on_small_subgraph_resolves_signal(rng):
    f = np.sin(np.arange(100) / 4)
    post = cr.curve(range(100), f + rng.normal(size=100) / 10, space=Graph(nx.path_graph(2500)))
    assert np.sqrt(np.mean((post.mean(range(100)) - f) ** 2)) < 0.1


def test_curve_with_many_clusters_refines_space_locally(rng):
    offsets = rng.normal(size=(2, 9, 60))
    centers = rng.uniform(-60, 60, (2, 9, 1))
    lon, lat = (centers + offsets / 10).reshape(2, -1)
    points = Sphere.from_degrees(lon=lon, lat=lat)
    f = np.sin(offsets).sum(axis=0).ravel()
    post = cr.curve(points, f + rng.normal(size=540) / 10, space=Sphere())
    assert post.account["transform"] == "mobius"
    assert np.sqrt(np.mean((post.mean(points) - f) ** 2)) < 0.1


def test_curve_with_narrow_peak_refines_space_at_large_residuals(monkeypatch, rng):
    # The points are evenly spaced, so only the residuals can select a transform.
    monkeypatch.setattr(refinement, "MIN_MOBIUS_BASIS_SIZE", 256)
    x = np.arange(4000) / 4000
    f = 10 * np.exp(-(((x - 0.3) / 0.001) ** 2))
    post = cr.curve(x, f + rng.normal(size=4000) / 10, space=Circle(1))
    assert post.account["transform"] == "mobius"
    assert np.abs(post.mean(x) - f).max() < 0.5


@pytest.mark.parametrize("graph", [nx.path_graph(3), nx.star_graph(99)], ids=["tiny", "hub"])
def test_density_on_graph_with_large_counts_matches_frequencies(graph, rng):
    counts = np.array([300 * degree**2 for _, degree in graph.degree])
    post = cr.density(range(len(graph)), weights=counts, space=Graph(graph), rng=rng)
    assert np.all(np.abs(post.mean() * counts.sum() - counts) < STANDARD_ERRORS * np.sqrt(counts))


def test_density_with_partly_rounded_data_has_no_spikes(rng):
    x = rng.normal(12, 3, 2500)
    x[:250] = x[:250].round()
    post = cr.density(x, space=Circle(24), rng=rng)
    assert post.mean([12])[0] == pytest.approx(stats.norm.pdf(0, 0, 3), rel=0.15)
    assert "heaped" in post.account


def test_density_by_mcmc_matches_importance_sampling(rng):
    prior = priors.HeatKernel(0.2, 2)
    space = Sphere()
    x = sample_sphere(12, rng) * [1, 1, 0] + [0, 0, 1]
    x /= np.linalg.norm(x, axis=1)[:, None]
    nodes, weights = space.quadrature(64)
    log_densities = prior.sample(np.vstack([x, nodes]), draws=40_000, rng=rng, space=space)
    log_densities = (
        log_densities[:, :12] - logsumexp(log_densities[:, 12:], b=weights, axis=1)[:, None]
    )
    importance_weights = softmax(log_densities.sum(axis=1))
    post = cr.density(x, prior=prior, space=space, rng=rng)
    error = post.sd(x) * np.sqrt(importance_weights @ importance_weights + 1 / post.diagnostics.ess)
    assert np.all(
        np.abs(post.mean(x) - importance_weights @ np.exp(log_densities)) < STANDARD_ERRORS * error
    )


def test_density_with_uniform_background_resolves_narrow_cluster(rng):
    center = sample_sphere(1, rng)[0]
    space = Sphere()
    distribution = stats.vonmises_fisher(center, 300)
    post = cr.density(
        np.vstack([distribution.rvs(2000, rng), sample_sphere(3000, rng)]), space=space, rng=rng
    )
    nodes, weights = space.quadrature(2500)
    expected = 0.4 * distribution.pdf(nodes) + 0.6 / (4 * np.pi)
    actual = post.mean(nodes)
    assert weights @ actual == pytest.approx(1, abs=1e-3)
    assert weights @ np.abs(actual - expected) < 0.06
    low, high = post.band([center, -center])
    expected = 0.4 * distribution.pdf([center, -center]) + 0.15 / np.pi
    assert np.all((low < expected) & (expected < high))


def test_density_with_rounded_directions_is_smooth_and_matches_weighted_fit(rng):
    distribution = stats.vonmises(2)
    space = Circle(360)
    directions = np.degrees(distribution.rvs(50_000, rng)).round(-1) % 360
    values, counts = np.unique(directions, return_counts=True)
    post = cr.density(values, weights=counts, space=space, rng=0)
    at = np.arange(0, 360, 2.5)
    assert_allclose(post.mean(at), np.radians(distribution.pdf(np.radians(at))), atol=3e-4)
    assert_allclose(post.mean(at), cr.density(directions, space=space, rng=0).mean(at))


@parametrize_spaces
@pytest.mark.parametrize("fit", [cr.curve, cr.density])
def test_posterior_on_space_pickles_plots_integrates_and_exports(fit, space, rng):
    import matplotlib.pyplot as plt

    x = sample_points(space, 60, rng)
    post = fit(*((x, rng.normal(size=60)) if fit is cr.curve else (x,)), space=space, rng=0)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(post)).summary(x), post.summary(x))
    chain_count = post.info.chain_count
    assert post.to_xarray(x[:3], draws=16).f.shape == (chain_count, 16 // chain_count, 3)
    squares = post.functional(lambda _, f: f**2 @ post.grid_weights, draws=50)
    assert squares.mean() == pytest.approx(post.functional("integral_of_square", draws=50).mean())
    assert post.grid_weights.sum() == pytest.approx(space.volume, rel=1e-3)
    assert fit is cr.curve or post.mean() @ post.grid_weights == pytest.approx(1)
    ax = post.plot()
    assert (ax.name, len(ax.figure.axes)) == (
        ("polar", 1) if space.dimension == 1 else ("rectilinear", 2)
    )
    plt.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: cr.curve(x, x[:, 0], space=Sphere(), prior=priors.BrownianMotion()),
            "HeatKernel",
        ),
        (lambda x: cr.curve(x, x[:, 0], space=Sphere(), prior=priors.Wavelet()), "HeatKernel"),
        (lambda x: cr.curve(x, x[1:, 0], space=Sphere()), "of equal length"),
        (lambda x: cr.curve(x, x[:, 0], space=Sphere()).derivative(), "needs an interval"),
        (lambda x: cr.density(x, space=Sphere(), prior=priors.Histogram()), "HeatKernel"),
        (lambda x: cr.density(x, space=Sphere(), bounds=(0, 1)), "one of them"),
        (lambda x: cr.density(x[[0, 0]], space=Sphere()), "at least two"),
        (
            lambda x: cr.white_noise(np.ones(99), 1, prior=priors.Series(), space=SPACES[3]),
            "has 48",
        ),
    ],
)
def test_fits_on_space_with_invalid_input_raise(call, message, rng):
    with pytest.raises(ValueError, match=message):
        call(sample_sphere(20, rng))


def test_report_on_circle_lists_outlier_rows(rng):
    hours = np.linspace(0, 24, 200, endpoint=False)
    y = np.sin(hours * np.pi / 12) + rng.normal(0, 0.1, 200) + 50 * (hours == 12)
    post = cr.curve(hours, y, space=Circle(24))
    assert post.account["outliers"] == 1
    assert "in row 100 " in repr(post)
