"""Tests of the design matrix conditions against their definitions."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize

import credibly as cr
from credibly import priors, theory
from tests.assertions import assert_mean


@pytest.fixture
def X(rng):
    return (rng.normal(size=(12, 5)) + rng.normal(size=(12, 1))) * [1, 2, 1, 0.7, 1.5]


def minimize_norm(columns, constraints):
    """Return the minimum of ‖columns @ w‖ over the w ≥ 0 that satisfy `constraints`."""
    column_count = columns.shape[1]
    options = {"bounds": [(0, None)] * column_count, "constraints": constraints, "tol": 1e-14}
    return np.sqrt(
        minimize(lambda w: np.sum((columns @ w) ** 2), np.ones(column_count), **options).fun
    )


def test_design_numbers_identity_matrix_are_optimal():
    X = np.eye(6)
    assert theory.coherence(X) == 0
    numbers = [theory.compatibility(X, [0, 3]), theory.sparse_compatibility(X, 3)]
    assert_allclose([*numbers, theory.sparse_singular_value(X, 4)], 1)
    assert_allclose(theory.lambda_range(X), [1 / 6, 4 * np.sqrt(np.log(6))])
    threshold = theory.detection_threshold(2 * X, [0, 1], constant=3)
    assert threshold == pytest.approx(3 * np.sqrt(2 * np.log(6)) / 2)
    assert pickle.loads(pickle.dumps(threshold)).exact


def test_coherence_and_singular_value_random_design_match_definitions(X):
    column_norms = np.linalg.norm(X, axis=0)
    assert theory.coherence(sparse.csr_array(X)) == pytest.approx(
        np.abs(np.triu(X.T @ X / np.outer(column_norms, column_norms), 1)).max()
    )
    singular_values = [np.linalg.svd(X[:, s])[1][-1] for s in itertools.combinations(range(5), 3)]
    assert theory.sparse_singular_value(X, 3) == pytest.approx(
        min(singular_values) / column_norms.max()
    )


def test_compatibility_random_design_matches_general_optimizer(X):
    X = X / np.linalg.norm(X, axis=0).max()
    support_constraint = {"type": "eq", "fun": lambda w: w[:2].sum() - 1}
    cone_constraint = {"type": "ineq", "fun": lambda w: 7 - w[2:].sum()}
    cones = [np.column_stack([X[:, :2] * [1, s], X[:, 2:], -X[:, 2:]]) for s in (1, -1)]
    expected = np.sqrt(2) * min(
        minimize_norm(cone, [support_constraint, cone_constraint]) for cone in cones
    )
    assert theory.compatibility(X, [0, 1]) == pytest.approx(expected, rel=1e-6)
    pairs = [X[:, p] * [1, s] for p in itertools.combinations(range(5), 2) for s in (1, -1)]
    expected = min(
        np.sqrt(2) * min(minimize_norm(p, [support_constraint]) for p in pairs),
        *np.linalg.norm(X, axis=0),
    )
    assert theory.sparse_compatibility(X, 2) == pytest.approx(expected, rel=1e-6)
    assert theory.compatibility(X[:, [0, 0, 1]], [0]) == 0


def test_design_numbers_large_subsets_return_labeled_bounds(rng):
    X = np.eye(200) + 2e-4 * rng.normal(size=(200, 200))
    column_norms = np.linalg.norm(X, axis=0)
    coherence = theory.coherence(X)
    for actual, multiplier in [
        (theory.compatibility(X, range(20)), 300),
        (theory.sparse_compatibility(X, 10), 10),
        (theory.sparse_singular_value(X, 10), 10),
    ]:
        assert actual**2 == pytest.approx(
            (column_norms.min() / column_norms.max()) ** 2 - multiplier * coherence
        )
        assert "lower bound" in repr(actual)
    assert theory.detection_threshold(X, [1, 2, 3]).kind == "upper bound"


def test_normal_approximation_wide_slab_matches_exact_posterior(X, rng):
    y = X @ [4, 0, 0, -5, 0] + rng.normal(size=12)
    size_prior = priors.Binomial(0.9999)
    # These two slabs have the same density at zero.
    rate, slab = 1e-5 * np.sqrt(2 / np.pi), priors.Normal(1e5)
    options = {"noise": 1, "standardize": False, "intercept": False}
    exact = cr.sparse_regression(X, y, size_prior=size_prior, slab=slab, **options)
    supports = exact.models(32)["columns"]
    approximation = theory.normal_approximation(
        X, y, rate=rate, size_prior=size_prior, supports=supports
    )
    for method in ("inclusion", "mean", "sd"):
        assert_allclose(getattr(approximation, method)(), getattr(exact, method)(), atol=1e-7)
    sampled = theory.normal_approximation(X, y, rate=rate, size_prior=size_prior, rng=rng)
    assert_allclose(sampled.inclusion(), exact.inclusion(), atol=0.02)
    assert_mean(approximation.sample(draws=4000, rng=rng), approximation.mean())
