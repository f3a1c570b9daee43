"""Identities that every space satisfies: eigenpairs, heat kernel and symmetries."""

import pickle
from collections import namedtuple

import mpmath as mp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import expm
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from scipy.special import eval_legendre

from credibly.priors import CustomSeries, HeatKernel, Series
from credibly.priors.base import BasisOptions
from credibly.spaces import Circle, Graph, Mesh, Sphere, Torus, lanczos
from credibly.spaces.directional_mixture import DirectionalComponent
from credibly.spaces.refined import LocallyRefinedSpace
from credibly.spaces.transforms.mobius import MobiusMap
from tests.assertions import assert_mean
from tests.reference import sample_sphere

OCTAHEDRON = np.vstack([np.eye(3), -np.eye(3)])
ROTATION = Rotation.from_rotvec([0.3, -1.1, 0.7])


def build_finite_difference_laplacian(step):
    def compute_laplacian(f, at):
        shifts = step * np.eye(at[0].size).reshape(-1, *at[0].shape)
        return sum(f(at + shift) + f(at - shift) - 2 * f(at) for shift in shifts) / step**2

    return compute_laplacian


def compute_sphere_laplacian(f, at):
    """Return the Euclidean Laplacian of the radially constant extension of `f`."""
    return build_finite_difference_laplacian(1e-4)(
        lambda p: f(p / np.linalg.norm(p, axis=1)[:, None]), at
    )


def build_matrix_laplacian(matrix):
    return lambda f, at: (matrix @ f(np.arange(len(matrix))))[at]


# Each space has a symmetry and an independent implementation of its Laplacian.
SPACES = {
    "circle": (Circle(7), lambda x: 2.1 - x, build_finite_difference_laplacian(1e-4)),
    "torus": (
        Torus((5, 8)),
        lambda x: [1, -1] * x + [0.3, 2],
        build_finite_difference_laplacian(1e-4),
    ),
    "3-torus": (
        Torus((4, 4, 5)),
        lambda x: x[:, [1, 0, 2]],
        build_finite_difference_laplacian(1e-4),
    ),
    "sphere": (Sphere(), ROTATION.apply, compute_sphere_laplacian),
    "graph": (
        Graph(nx.disjoint_union(nx.cycle_graph(9), nx.path_graph(1))),
        lambda i: np.where(i < 9, (4 - i) % 9, i),
        build_matrix_laplacian(-np.pad(nx.laplacian_matrix(nx.cycle_graph(9)).toarray(), (0, 1))),
    ),
    "mesh": (
        Mesh(OCTAHEDRON, ConvexHull(OCTAHEDRON).simplices),
        lambda i: np.array([1, 2, 3, 4, 5, 0])[i],
        # Every angle is 60°, and every face has area √3 / 2.
        build_matrix_laplacian(((OCTAHEDRON @ OCTAHEDRON.T == 0) - 4 * np.eye(6)) / 2),
    ),
}


SpaceCase = namedtuple("SpaceCase", ["space", "points", "apply_symmetry", "compute_laplacian"])


@pytest.fixture(params=SPACES)
def case(request, rng):
    space, apply_symmetry, compute_laplacian = SPACES[request.param]
    nodes, _ = space.quadrature(40)
    return SpaceCase(space, rng.permutation(nodes)[:6], apply_symmetry, compute_laplacian)


def test_eigenfunctions_under_quadrature_are_orthonormal(case):
    basis_size = int(min(150, case.space.size))
    nodes, weights = case.space.quadrature(basis_size)
    values = case.space.eigenfunctions(nodes, basis_size)
    assert_allclose(values.T * weights @ values, np.eye(basis_size), atol=1e-12)
    assert weights.sum() == pytest.approx(case.space.volume)
    assert np.all(np.diff(case.space.eigenvalues(basis_size)) >= 0)


def test_heat_kernel_on_any_space_solves_heat_equation(case):
    def evaluate_kernel(points, time=0.4):
        return HeatKernel(time).covariance(points, case.points, space=case.space)

    derivative = (
        evaluate_kernel(case.points, 0.4001) - evaluate_kernel(case.points, 0.3999)
    ) / 2e-4
    assert_allclose(derivative, case.compute_laplacian(evaluate_kernel, case.points), atol=1e-6)


def test_heat_kernels_on_any_space_form_semigroup(case):
    nodes, weights = case.space.quadrature(1500)
    first, second = (
        HeatKernel(time).covariance(case.points, nodes, space=case.space) for time in (0.3, 0.5)
    )
    expected = HeatKernel(0.8).covariance(case.points, space=case.space)
    assert_allclose(first * weights @ second.T, expected, atol=1e-12)
    assert_allclose(first @ weights, 1)


@pytest.mark.parametrize("prior", [HeatKernel(0.2), Series(1, 1), Series(2, terms=4)], ids=repr)
def test_prior_covariance_under_symmetry_is_invariant(prior, case):
    actual = prior.covariance(case.apply_symmetry(case.points), space=case.space)
    assert_allclose(actual, prior.covariance(case.points, space=case.space), atol=1e-10)


@pytest.mark.parametrize("prior", [HeatKernel(0.3, 2), CustomSeries([1, 0, 3])], ids=repr)
def test_prior_draws_on_unpickled_space_match_covariance(prior, case, rng):
    unpickled_space = pickle.loads(pickle.dumps(case.space))
    paths = prior.sample(case.points, draws=4000, rng=rng, space=unpickled_space)
    assert_mean(paths[:, :, None] * paths[:, None], prior.covariance(case.points, space=case.space))


def test_series_variance_at_low_smoothness_includes_truncation_remainder():
    degrees = np.arange(10.0**6)
    expected = np.sum((2 * degrees + 1) * (1 + degrees * (degrees + 1) / 2) ** -1.5) / (4 * np.pi)
    actual = Series(0.5).covariance([0, 0, 1], space=Sphere())[0, 0]
    assert actual == pytest.approx(expected, rel=1e-3)


def test_heat_kernel_with_unspecified_time_has_documented_hyperprior():
    fixed_priors, log_weights = zip(
        *HeatKernel(constant=1).get_hyperparameter_grid(BasisOptions(400, domain=Sphere())),
        strict=True,
    )
    times = np.array([prior.time for prior in fixed_priors])
    assert_allclose(log_weights, -(np.log(1 / times) ** 2) / times + np.log(times))
    assert times.max() < 1


def test_spherical_harmonics_at_degree_500_match_addition_theorem_and_mpmath(rng):
    points = np.vstack([sample_sphere(3, rng), [[0, 0, 1], [1e-3, 0, -np.sqrt(1 - 1e-6)]]])
    values = Sphere().eigenfunctions(points, 501**2)[:, 500**2 :]
    expected_gram = 1001 / (4 * np.pi) * eval_legendre(500, np.clip(points @ points.T, -1, 1))
    assert_allclose(values @ values.T, expected_gram, atol=1e-8)
    x, y, z = points[0]
    mp.mp.dps = 30
    for order in (0, 1, 184, 400):
        expected = complex(mp.spherharm(500, order, mp.acos(z), mp.atan2(y, x)))
        expected *= (-1) ** order * np.sqrt(1 + (order > 0))
        assert values[0, 500 + order] == pytest.approx(expected.real, rel=1e-8)
        assert order == 0 or values[0, 500 - order] == pytest.approx(expected.imag, rel=1e-8)


@pytest.mark.parametrize(
    "graph",
    [
        nx.grid_2d_graph(30, 30),
        nx.balanced_tree(3, 6),
        nx.disjoint_union_all([nx.cycle_graph(900), nx.star_graph(850), nx.empty_graph(3)]),
    ],
    ids=["grid", "repeated eigenvalues", "disconnected"],
)
@pytest.mark.parametrize("use_factorization", [True, False])
def test_lanczos_on_large_graph_matches_dense_solver(graph, use_factorization, monkeypatch):
    monkeypatch.setattr(lanczos, "MAX_DENSE_SIZE", 0)
    if not use_factorization:
        monkeypatch.setattr(lanczos, "_has_sparse_factors", lambda _: False)
        graph = nx.gnm_random_graph(800, len(graph) * 4, seed=1)
    space = Graph(graph)
    matrix = nx.laplacian_matrix(graph).toarray()
    values = space.eigenvalues(130)
    vectors = space.eigenfunctions(range(len(matrix)), 130)
    assert_allclose(values, np.linalg.eigvalsh(matrix)[:130], atol=1e-8)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-4)
    assert_allclose(vectors.T @ vectors, np.eye(130), atol=1e-7)


def test_heat_kernel_on_weighted_graph_equals_matrix_exponential():
    graph = nx.les_miserables_graph()
    actual = HeatKernel(0.1).covariance(list(graph), space=Graph(graph))
    expected = expm(-nx.laplacian_matrix(graph).toarray() / 10)
    assert_allclose(actual, expected, atol=1e-12)


def test_heat_kernel_on_nonuniform_mesh_matches_sphere_variance(rng):
    points = sample_sphere(6000, rng)
    points = points[rng.random(6000) < np.where(points[:, 2] > 0, 1, 0.15)]
    mesh = Mesh(points, ConvexHull(points).simplices)
    actual = np.diag(HeatKernel(0.1).covariance(range(0, len(points), 9), space=mesh))
    expected = HeatKernel(0.1).covariance([0, 0, 1], space=Sphere())[0, 0]
    assert_allclose(actual, expected, rtol=0.15)


@pytest.mark.parametrize("base", [Sphere(), Circle(2 * np.pi), Torus([2 * np.pi] * 2)], ids=str)
def test_mobius_map_on_sphere_product_is_invertible_and_keeps_total_volume(base):
    nodes = base.get_quadrature_rule(50).coordinates
    vectors = base.embed(nodes)
    component = DirectionalComponent(vectors[7], np.full(vectors.shape[1], 0.05), 0.6)
    mobius_map = MobiusMap(component)
    assert_allclose(mobius_map.inverse(mobius_map.forward(vectors)), vectors, atol=1e-12)
    nodes, weights = LocallyRefinedSpace(base, [component]).get_quadrature_rule(20_000)
    squared_distances = component.compute_squared_distances(base.embed(nodes))
    for log_density in (
        0 * weights,
        component.log_vmf_pdf(squared_distances),
        mobius_map.log_jacobian(base.embed(nodes)),
    ):
        assert weights @ np.exp(log_density) == pytest.approx(base.volume, rel=2e-3)


def test_from_degrees_with_either_longitude_convention_gives_same_points(rng):
    lon, lat = rng.uniform(-180, 180, 99).round(3), rng.uniform(-90, 90, 99)
    points = Sphere.from_degrees(lon=lon, lat=lat)
    assert_array_equal(points, Sphere.from_degrees(lon=lon % 360, lat=lat))
    assert_allclose(Sphere.to_degrees(points), [lon, lat])


MESH_VERTICES = [[0, 0], [1, 0], [1, 1], [2, 2]]


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Sphere().eigenfunctions([[1, 1, 0]], 1), "length 1, but row 0"),
        (lambda: Sphere().eigenfunctions([[170, -20]], 1), "from_degrees"),
        (lambda: Sphere.from_degrees(lon=[10], lat=[120]), "swapped"),
        (lambda: Circle(0), "above 0"),
        (lambda: Torus((1, 2)).eigenfunctions([1, 2, 3], 1), "row of 2 angles"),
        (lambda: Graph([[0, -1], [-1, 0]]), "from 0 to 1 .* 0 or more"),
        (lambda: Graph(sparse.csr_array([[0, 1], [2, 0]])), "must be symmetric"),
        (lambda: Graph(nx.DiGraph([(0, 1)])), "undirected"),
        (lambda: Graph([[0, 1], [1, 2], [2, 0]]), "square"),
        (lambda: Graph(np.ones((3, 3))).eigenfunctions([3], 1), "from 0 to 2"),
        (lambda: Graph(np.ones((3, 3))).eigenfunctions([0.5], 1), "integers from 0"),
        (lambda: Graph(np.ones((3, 3))).eigenvalues(4), "has 3"),
        (lambda: Mesh(MESH_VERTICES, [[0, 1, 2], [0, 2, 3]]), "Face 1.*degenerate"),
        (lambda: Mesh(MESH_VERTICES, [[0, 1, 1]]), "degenerate"),
        (lambda: Mesh(MESH_VERTICES, [[1, 2, 4]]), "count from 0"),
        (lambda: HeatKernel(0.1, constant=1), "time or constant"),
    ],
)
def test_spaces_with_invalid_input_raise(invalid_call, message):
    with pytest.raises(ValueError, match=message):
        invalid_call()
