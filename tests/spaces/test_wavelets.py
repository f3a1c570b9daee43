import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

from credibly.spaces import Wavelets, holder_norm, multiscale_norm, weak_norm
from credibly.spaces.bases.cosine import CosineTransform

parametrize_moments = pytest.mark.parametrize("moments", range(1, 9))


@parametrize_moments
@pytest.mark.parametrize(
    ("boundary", "n", "sampled"),
    [
        ("corrected", 128, False),
        ("corrected", 128, True),
        ("corrected", 203, True),
        ("periodic", 64, True),
    ],
)
def test_transform_with_any_boundary_is_orthogonal(moments, boundary, n, sampled):
    basis = Wavelets(moments, boundary)
    matrix = basis.transform(np.eye(n), sampled=sampled)
    assert_allclose(matrix @ matrix.T, np.eye(n), atol=1e-10)
    assert_allclose(basis.inverse(matrix, sampled=sampled), np.eye(n), atol=1e-10)


@parametrize_moments
@pytest.mark.parametrize("n", [256, 203, 1001])
def test_transform_of_sampled_polynomials_has_zero_details(moments, n):
    basis = Wavelets(moments)
    powers = np.linspace(-1, 1, n) ** np.arange(moments)[:, None]
    assert_allclose(basis.transform(powers)[:, basis.sizes(n)[0] :], 0, atol=1e-9)


@parametrize_moments
def test_scaling_functions_at_both_boundaries_reproduce_polynomials(moments, rng):
    basis = Wavelets(moments)
    t = np.r_[0, 1e-9, rng.random(300), 1 - 1e-9, 1]
    values = basis.evaluate(np.eye(64)[: basis.sizes(64)[0]], t).T
    powers = (2 * t[:, None] - 1) ** np.arange(moments)
    assert_allclose(values @ np.linalg.lstsq(values, powers)[0], powers, atol=1e-8)


@pytest.mark.parametrize("moments", [1, 3, 6, 8])
@pytest.mark.parametrize("boundary", ["corrected", "periodic"])
def test_basis_functions_at_any_resolution_are_orthonormal_and_equal(moments, boundary):
    basis = Wavelets(moments, boundary)
    t = (np.arange(2**14) + 0.5) / 2**14
    values = basis.evaluate(np.eye(32), t)
    assert_allclose(values @ values.T / len(t), np.eye(32), atol=2e-3)  # The midpoint rule's error.
    assert_allclose(basis.evaluate(np.eye(32, 256), t[::37]), values[:, ::37], atol=1e-8)


def test_scaling_functions_in_interior_match_cascade_algorithm():
    phi, _, x = pywt.Wavelet("sym4").wavefun(level=14)
    actual = Wavelets(4).evaluate_scaling_functions(32, (x[::512] + 10) / 32).toarray()[:, 13]
    assert_allclose(actual / np.sqrt(32), phi[::512], atol=1e-3)


@parametrize_moments
def test_localization_constant_at_finer_levels_does_not_grow(moments):
    basis = Wavelets(moments)
    t = np.linspace(0, 1, 4097)
    magnitudes = np.abs(basis.evaluate(np.eye(256), t))
    levels = basis.levels(256)
    bounds = [
        magnitudes[levels == level].sum(axis=0).max() / 2 ** (level / 2) for level in (5, 6, 7)
    ]
    assert max(bounds) < 1.01 * bounds[0] < 40


TRANSFORMS = [Wavelets(1), Wavelets(3), Wavelets(5, "periodic"), CosineTransform()]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("at", [np.linspace(0, 1, 513), np.linspace(0, 1, 40) ** 2])
def test_term_sums_on_any_grid_match_dense_basis(transform, at, rng):
    coefficients = rng.normal(size=2048)
    is_uniform_grid = len(at) > 40
    # An extra point makes the grid non-uniform, which disables the cosine transform's fast path.
    reference_points = np.append(at, 0.3) if is_uniform_grid else at
    terms = transform.evaluate(np.diag(coefficients), reference_points)[:, : len(at)]
    assert transform.evaluate(coefficients, at) == pytest.approx(terms.sum(axis=0), abs=1e-8)
    for power in (1, 2):
        expected = (abs(terms) ** power).sum(axis=0)
        assert transform.sum_abs_terms(coefficients, at, power) == pytest.approx(expected)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_sample_covariances_at_lags_0_and_1_match_dense_basis(transform, rng):
    terms = transform.inverse(np.diag(sds := rng.random(512)))
    for lag, actual in enumerate(transform.compute_sample_covariances(sds)):
        assert actual == pytest.approx(np.diag(terms.T @ terms, lag))


def test_norms_of_sparse_coefficients_match_closed_forms():
    f = np.zeros(16)
    f[[0, 9]] = 1, -2  # Levels 0 and 3.
    assert weak_norm(f) == pytest.approx(np.sqrt(1 + 4 / 8 / 9))
    assert multiscale_norm(f * (f < 0)) == pytest.approx(1 / np.log(3 + np.e))
    assert holder_norm(f, 1.5) == 2 * 2**6


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Wavelets(9), "from 1 to 8"),
        (lambda: Wavelets(4).transform(np.ones(15)), "at least 16 values"),
        (lambda: Wavelets(4, "periodic").transform(np.ones(48)), "power of two"),
        (lambda: Wavelets(4).evaluate(np.ones(32), [1.1]), "must lie in"),
    ],
)
def test_wavelets_with_invalid_input_raise(invalid_call, message):
    with pytest.raises(ValueError, match=message):
        invalid_call()
