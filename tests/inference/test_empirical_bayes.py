import numpy as np
import pytest
from numpy.testing import assert_allclose

from credibly.inference.mixture_weights import estimate_expected_counts
from credibly.inference.normal_means.noise import estimate_noise_sd
from credibly.inference.normal_means.observations import NormalObservations


def test_expected_counts_with_pseudo_counts_match_converged_em(rng):
    x = rng.normal(rng.choice([0, 3], 300))
    densities = np.exp(-((x - np.arange(-3, 7, 3)[:, None]) ** 2) / 2)
    pseudo_counts = np.r_[0, 2, 0, 1.0]
    expected = np.ones(4)
    for _ in range(5000):
        expected = expected * (densities @ (1 / (expected @ densities))) + pseudo_counts
    assert_allclose(
        estimate_expected_counts(densities, np.ones(300), pseudo_counts), expected, atol=1e-5
    )


@pytest.mark.parametrize("unequal", [False, True])
def test_binned_observations_of_heavy_tailed_data_preserve_moments(unequal, rng):
    z = rng.standard_t(3, 100_000)
    binned = NormalObservations(z, rng.uniform(1, 2, len(z) if unequal else 1)).binned
    assert len(binned.z) < 1500
    for power in range(3):
        assert binned.counts @ binned.z**power == pytest.approx(np.sum(z**power))


@pytest.mark.parametrize(("signal_fraction", "effect"), [(0, 0), (0.05, 4), (0.5, 4), (0.45, 1e6)])
def test_estimate_noise_sd_with_signals_is_not_inflated(signal_fraction, effect, rng):
    n = 20_000
    x = 3 * (rng.normal(size=n) + effect * (np.arange(n) < signal_fraction * n))
    # Five standard errors of an estimate from the nulls, plus one for the intended upward bias.
    assert estimate_noise_sd(x) == pytest.approx(3, rel=6 / np.sqrt(2 * n * (1 - signal_fraction)))


def test_estimate_noise_sd_with_rounded_values_includes_rounding_variance(rng):
    x = np.round(rng.normal(size=5000))
    assert estimate_noise_sd(x) == pytest.approx(np.sqrt(1 + 1 / 12), rel=6 / np.sqrt(2 * len(x)))
