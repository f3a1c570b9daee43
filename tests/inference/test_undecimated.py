import numpy as np
import pytest
from numpy.testing import assert_allclose

from credibly.inference.wavelet.spectrum import NoiseSpectrum
from credibly.inference.wavelet.undecimated import UndecimatedTransform
from credibly.spaces import Wavelets
from tests.assertions import assert_mean


@pytest.mark.parametrize("moments", [1, 2, 6])
def test_transform_with_shrinkage_equals_average_over_shifts(moments, rng):
    y = rng.normal(size=64)
    transform = UndecimatedTransform(moments, 3)
    *details, approximation = transform.decompose(y)
    actual = transform.reconstruct([*np.tanh(details), approximation])
    basis = Wavelets(moments, "periodic")
    coefficients = basis.transform([np.roll(y, shift) for shift in range(8)])
    coefficients[:, 8:] = np.tanh(coefficients[:, 8:])
    expected = np.mean(
        [np.roll(row, -shift) for shift, row in enumerate(basis.inverse(coefficients))], axis=0
    )
    assert_allclose(actual, expected, atol=1e-12)
    assert_allclose(transform.propagate_variances(np.ones((4, 64))), 1)


@pytest.mark.parametrize(("moments", "depth"), [(1, 5), (2, 4), (6, 2)])
def test_sample_errors_with_unequal_variances_matches_exact_covariance(moments, depth, rng):
    transform, n = UndecimatedTransform(moments, depth), 75
    sds = rng.random((depth + 1, n), np.float32) ** 4
    impulses = np.diag((sds / np.sqrt(transform.sampling_rates[:, None])).ravel())
    terms = np.array([transform.reconstruct(row.reshape(-1, n)) for row in impulses])[:, :41]
    draws = transform.sample_errors(sds, 41, 20_000, rng)
    for lag in (0, 1, 9):
        expected = (terms * np.roll(terms, lag, axis=1)).sum(axis=0)
        assert_mean(draws * np.roll(draws, lag, axis=1), expected)


@pytest.mark.parametrize("spectrum", [NoiseSpectrum(0.7), NoiseSpectrum(0.3, 0.6)])
def test_level_variances_match_simulated_noise(spectrum, rng):
    transform = UndecimatedTransform(2, 3)
    noises = [spectrum.sample(200, rng) for _ in range(3000)]
    details = np.array([list(transform.decompose(noise)) for noise in noises])[:, :, 100]
    assert_mean(details**2, spectrum.compute_level_variances(transform))
    assert_mean([noise[0] * noise[1] for noise in noises], spectrum.correlation)
