"""Properties of every model, on data that Hypothesis generates."""

import dataclasses
import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import credibly as cr
from credibly import priors, spaces
from tests.assertions import STANDARD_ERRORS

ROW_COUNT = 64
GRID = np.linspace(0, 1, ROW_COUNT)
INTERIOR_POINTS = np.array([0.2, 0.45, 0.7])


class ModelCase(NamedTuple):
    simulate_columns: Callable  # rng -> columns. The scaling test rescales the last column.
    fit: Callable  # (*columns, seed) -> posterior
    scale_exponent: int  # The posterior scales as the last column's scale to this power.
    get_points: Callable | None = None  # scale -> evaluation points, for a function posterior
    is_ordered: bool = False  # Whether the row order is part of the data.
    is_rowwise: bool = False  # Whether there is one parameter per row.
    uses_mcmc: bool = False

    def get_query_args(self, scale=1.0):
        """Return the positional arguments of `mean`, `sd` and the other posterior queries."""
        return [self.get_points(scale)] if self.get_points else []


def fit_cox(z, event, time, rng):
    table_type = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(z), dict)
    return cr.cox(table_type({"z": z, "e": event, "t": time}), "z", time="t", event="e", rng=rng)


def simulate_survival(rng):
    z = rng.normal(size=ROW_COUNT)
    return z, 1.0 * (rng.random(ROW_COUNT) < 0.8), rng.exponential(np.exp(-z / 2))


def fit_regression(a, b, y, rng):
    return cr.sparse_regression(np.column_stack([a, b]), y, rng=rng)


def simulate_sine(rng):
    x = np.r_[0, 1, rng.random(ROW_COUNT - 2)]
    return x, np.sin(2 * np.pi * x) + rng.normal(0, 0.3, ROW_COUNT)


def simulate_pulses(rng):
    pulses = np.exp(-((GRID - [[0.45], [0.5]]) ** 2) / 0.01)
    return tuple(pulses + rng.normal(0, 0.05, (2, ROW_COUNT)))


MODELS = {
    "sparse_means": ModelCase(
        lambda rng: (rng.normal(6 * (GRID < 0.1)),),
        lambda x, _: cr.sparse_means(x),
        scale_exponent=1,
        is_rowwise=True,
    ),
    "sparse_regression": ModelCase(
        lambda rng: (GRID, rng.normal(size=ROW_COUNT), rng.normal(2 * GRID)),
        fit_regression,
        scale_exponent=1,
        uses_mcmc=True,
    ),
    "curve": ModelCase(
        simulate_sine,
        lambda x, y, rng: cr.curve(x, y, rng=rng),
        scale_exponent=1,
        get_points=lambda _: INTERIOR_POINTS,
    ),
    "fit_gam": ModelCase(
        simulate_sine,
        lambda x, y, rng: cr.fit_gam({"x": x, "y": y}, "y ~ s(x)", rng=rng).get_effect("x"),
        scale_exponent=1,
        get_points=lambda _: INTERIOR_POINTS,
    ),
    "curve on a circle": ModelCase(
        simulate_sine,
        lambda x, y, rng: cr.curve(x, y, space=spaces.Circle(1), rng=rng),
        scale_exponent=1,
        get_points=lambda _: INTERIOR_POINTS,
    ),
    "denoise": ModelCase(
        lambda rng: (rng.normal(5 * (GRID > 0.5)),),
        lambda y, rng: cr.denoise(y, rng=rng),
        scale_exponent=1,
        get_points=lambda _: INTERIOR_POINTS * ROW_COUNT,
        is_ordered=True,
    ),
    "white_noise": ModelCase(
        lambda rng: (rng.normal(np.arange(1.0, ROW_COUNT + 1) ** -2, 0.1),),
        lambda x, rng: cr.white_noise(
            x, np.std(np.asarray(x)[32:]) ** -2, prior=priors.Series(), rng=rng
        ),
        scale_exponent=1,
        get_points=lambda _: INTERIOR_POINTS,
        is_ordered=True,
    ),
    "density": ModelCase(
        lambda rng: (rng.beta(3, 3, ROW_COUNT),),
        lambda x, rng: cr.density(x, rng=rng),
        scale_exponent=-1,
        get_points=lambda scale: scale * INTERIOR_POINTS,
        uses_mcmc=True,
    ),
    "distribution": ModelCase(
        lambda rng: (rng.beta(3, 3, ROW_COUNT),),
        lambda x, rng: cr.distribution(x, rng=rng),
        scale_exponent=0,
        get_points=lambda scale: scale * INTERIOR_POINTS,
    ),
    "cox": ModelCase(simulate_survival, fit_cox, scale_exponent=0, uses_mcmc=True),
    "align": ModelCase(
        simulate_pulses, lambda y, z, _: cr.align(y, z), scale_exponent=0, is_ordered=True
    ),
    "symmetry_center": ModelCase(
        lambda rng: simulate_pulses(rng)[:1],
        lambda y, _: cr.symmetry_center(y),
        scale_exponent=0,
        is_ordered=True,
    ),
}

SEEDS = st.integers(0, 2**32)


def parametrize_models(*strategies):
    def decorate_test(test):
        test = settings(max_examples=4)(given(SEEDS, *strategies)(test))
        return pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)(test)

    return decorate_test


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_posterior_any_model_is_frozen_and_picklable_after_queries(model, rng):
    post = model.fit(*model.simulate_columns(rng), 0)
    expected = post.summary()
    for name in ("info", "account", "new_attribute"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(post, name, None)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(post)).summary(), expected)
    assert all(entry.key in post.account for entry in post.account.details)
    assert (post.diagnostics is not None) == model.uses_mcmc == (post.info.chain_count > 1)


def compute_moments(model, columns, seed, scale=1.0):
    """Return the posterior means and sds, stacked on axis 0, in the units before rescaling."""
    post = model.fit(*columns, seed)
    args = model.get_query_args(scale)
    return np.array([post.mean(*args), post.sd(*args)]) / scale**model.scale_exponent


def assert_moments_close(model, actual, expected):
    """Allow for the Monte Carlo error of two MCMC runs, each with an ESS of at least 400."""
    tolerance = STANDARD_ERRORS * np.sqrt(2 / 400) if model.uses_mcmc else 1e-3
    assert np.all(np.abs(actual - expected) <= tolerance * expected[1] + 1e-9)


@parametrize_models(st.floats(-6, 6))
def test_posterior_under_rescaling_is_equivariant(model, seed, log10_scale):
    columns = model.simulate_columns(np.random.default_rng(seed))
    scale = 10**log10_scale
    actual = compute_moments(model, (*columns[:-1], scale * columns[-1]), seed, scale)
    assert_moments_close(model, actual, compute_moments(model, columns, seed))


@parametrize_models(st.permutations(range(ROW_COUNT)))
def test_posterior_under_row_permutation_is_invariant(model, seed, permutation):
    columns = model.simulate_columns(np.random.default_rng(seed))
    if model.is_ordered:  # Permute only the index labels.
        permuted = [pd.Series(column, permutation) for column in columns]
    else:
        permuted = [column[permutation] for column in columns]
    expected = compute_moments(model, columns, seed)
    actual = compute_moments(model, permuted, seed)
    assert_moments_close(model, actual, expected[:, permutation] if model.is_rowwise else expected)


@parametrize_models(st.sampled_from([list, tuple, pd.Series, pl.Series]))
def test_posterior_with_same_seed_and_any_container_is_identical(model, seed, container):
    columns = model.simulate_columns(np.random.default_rng(seed))
    expected = model.fit(*columns, seed)
    actual = model.fit(*map(container, columns), seed)
    assert_array_equal(actual.summary().to_numpy(), expected.summary().to_numpy())
    unpickled = pickle.loads(pickle.dumps(actual))
    assert_array_equal(unpickled.sample(draws=3, rng=seed), expected.sample(draws=3, rng=seed))


@parametrize_models(st.floats(0.5, 0.97))
def test_posterior_queries_at_any_level_are_consistent(model, seed, level):
    post = model.fit(*model.simulate_columns(np.random.default_rng(seed)), seed)
    args = model.get_query_args()
    quantiles = post.quantile(*args, q=[0.01, (1 - level) / 2, 0.5, (1 + level) / 2, 0.99])
    assert np.all(np.diff(quantiles, axis=0) >= 0)
    assert_allclose(post.interval(*args, level=level), quantiles[[1, 3]])
    if model.get_points:
        low, high = post.interval(level=level)
        band_low, band_high = post.band(level=level)
        assert np.all((band_low <= low) & (high <= band_high))
    draws = post.sample(*args, draws=4000, rng=seed)
    mean, sd = post.mean(*args), post.sd(*args)
    tolerance = STANDARD_ERRORS / np.sqrt(400 if model.uses_mcmc else 4000)
    assert np.all(np.abs(draws.mean(axis=0) - mean) <= tolerance * sd)
    squared_errors = (draws - mean) ** 2
    excess = (squared_errors.mean(axis=0) - sd**2) / (squared_errors.std(axis=0) + sd**2)
    # A spike-and-slab or shift posterior has a distant low-probability component. It adds to the
    # variance but is rarely drawn, so the check is one-sided for those models.
    assert np.all((np.abs(excess) if model.get_points else excess) <= tolerance)
    assert np.all(np.mean(draws <= quantiles[3], axis=0) >= (1 + level) / 2 - tolerance / 2)
    assert np.all(np.mean(draws < quantiles[3], axis=0) <= (1 + level) / 2 + tolerance / 2)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_posterior_in_extreme_units_is_equivariant(model, scale, rng):
    columns = model.simulate_columns(rng)
    actual = compute_moments(model, (*columns[:-1], scale * columns[-1]), 0, scale)
    assert_moments_close(model, actual, compute_moments(model, columns, 0))


@pytest.mark.filterwarnings("ignore::credibly.MissingValueWarning")
@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"white_noise"}))
def test_posterior_masked_value_equals_missing_value(name, rng):
    model, is_masked = MODELS[name], np.arange(ROW_COUNT) == 9
    *columns, last = model.simulate_columns(rng)
    actual = model.fit(*columns, np.ma.array(np.where(is_masked, 99, last), mask=is_masked), 0)
    expected = model.fit(*columns, np.where(is_masked, np.nan, last), 0)
    pd.testing.assert_frame_equal(actual.summary(), expected.summary())
