"""Assertions on random results, with tolerances in Monte Carlo standard errors."""

import numpy as np

# A correct result is this many standard errors off once in two million tests.
STANDARD_ERRORS = 5


def assert_mean(samples, expected):
    """Assert that the columns of `samples` have the mean `expected`."""
    samples = np.asarray(samples, dtype=float)
    error = samples.std(axis=0) / np.sqrt(len(samples))
    assert np.all(np.abs(samples.mean(axis=0) - expected) <= STANDARD_ERRORS * error + 1e-12)


def assert_rate(indicators, expected):
    """Assert that the columns are true at the rate `expected`, allowing for rare events."""
    error = np.sqrt(np.abs(expected * (1 - expected)) / len(indicators))
    tolerance = STANDARD_ERRORS * error + 4 / len(indicators)
    assert np.all(np.abs(np.mean(indicators, axis=0) - expected) <= tolerance)


def assert_mean_below(samples, limit):
    assert np.mean(samples) <= limit + STANDARD_ERRORS * np.std(samples) / np.sqrt(len(samples))
