"""Edge cases and invalid input of `sparse_means`, and the format of its results."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import credibly as cr
from credibly import priors

PRIORS = [
    {},
    {"slab": priors.Laplace()},
    {"slab": priors.Cauchy(), "size_prior": priors.Binomial()},
    {"size_prior": priors.Complexity(0.1, 3)},
]
parametrize_priors = pytest.mark.parametrize("prior", PRIORS, ids=repr)


@pytest.fixture
def x(rng):
    return rng.normal(size=300) + np.r_[rng.normal(0, 5, 40), np.zeros(260)]


@parametrize_priors
@pytest.mark.parametrize("unit", [1e-7, -1, 1e9])
@pytest.mark.parametrize("noise", ["specified", "estimated", "unequal"])
def test_posterior_under_rescaling_and_reversal_is_equivariant(prior, unit, noise, x, rng):
    se = {"specified": np.ones(300), "estimated": None, "unequal": rng.uniform(0.7, 1.5, 300)}[
        noise
    ]
    expected = cr.sparse_means(x, se, **prior)
    actual = cr.sparse_means(unit * x[::-1], None if se is None else abs(unit) * se[::-1], **prior)
    assert_allclose(actual.inclusion()[::-1], expected.inclusion(), atol=1e-6)
    assert_allclose(actual.mean()[::-1] / unit, expected.mean(), atol=1e-6)


@parametrize_priors
@pytest.mark.parametrize("se", [1, None])
def test_posterior_with_one_extreme_outlier_is_stable_at_other_values(prior, se, x):
    before, after = (cr.sparse_means(values, se, **prior) for values in (x, np.r_[x, 1e6]))
    assert_allclose(after.inclusion()[:-1], before.inclusion(), atol=0.03)
    assert_allclose(after.mean()[:-1], before.mean(), atol=0.1)
    assert after.mean()[-1] == pytest.approx(1e6, abs=1)


@parametrize_priors
@pytest.mark.parametrize("values", [[9.0], [0.0], [2.0] * 50, [0.0] * 50, np.linspace(20, 900, 50)])
def test_summary_of_degenerate_data_is_finite_and_ordered(prior, values):
    post = cr.sparse_means(values, 1, **prior)
    table = post.summary()
    assert np.isfinite(table.to_numpy()).all()
    assert ((table.low <= table["median"]) & (table["median"] <= table.high)).all()
    assert post.size().sum() == pytest.approx(1)
    assert len(post.select()) in (0, len(values))
    assert_allclose(table["mean"][np.abs(values) > 8], np.array(values)[np.abs(values) > 8], atol=1)


@pytest.mark.parametrize("slab", [priors.Laplace(), priors.Cauchy()], ids=repr)
def test_inclusion_of_few_signals_with_an_outlier_stays_high(slab, rng):
    x = np.r_[5.5, -5.5, rng.normal(size=1000), 1e6]
    assert cr.sparse_means(x, 1, slab=slab).inclusion()[:2].min() > 0.9


@pytest.mark.parametrize("extreme_se", [1e-4, 100])
def test_estimated_weight_with_one_extreme_se_is_stable(extreme_se, x):
    prior = {"slab": priors.Laplace(2), "size_prior": priors.Binomial()}
    post = cr.sparse_means(np.r_[x, 0], np.r_[np.ones(300), extreme_se], **prior)
    assert_allclose(post.inclusion()[:-1], cr.sparse_means(x, 1, **prior).inclusion(), atol=0.01)


def test_posterior_with_zero_se_is_the_limit_of_small_se(x):
    x[:2] = 3, 0
    actual, expected = (
        cr.sparse_means(x, np.r_[small_se, small_se, np.ones(298)], slab=priors.Laplace(2))
        for small_se in (0, 1e-13)
    )
    assert_allclose(actual.summary(), expected.summary(), atol=1e-9)
    assert_allclose(actual.size(), expected.size(), atol=1e-9)


@parametrize_priors
def test_posterior_with_all_values_known_is_a_point_mass(prior):
    post = cr.sparse_means([0, 2.5], 0, **prior)
    assert post.summary().to_numpy().tolist() == [
        [0, 0, 0, 0, 0, 0, 1, 0.5],
        [2.5, 0, 2.5, 2.5, 2.5, 1, 0, 0],
    ]
    assert post.size().tolist() == [0, 1, 0]
    assert post.sample(draws=2).tolist() == [[0, 2.5]] * 2


@parametrize_priors
def test_posterior_with_missing_rows_keeps_indices_and_excludes_them(prior, x):
    with pytest.warns(cr.MissingValueWarning, match="2 of 302 rows") as warning_records:
        post = cr.sparse_means([None, 50, *x], np.r_[1, np.nan, np.ones(300)], **prior)
    expected = cr.sparse_means(x, 1, **prior)
    assert warning_records[0].filename == __file__
    assert post.summary()[:2].isna().all(axis=None)
    assert np.isnan(post.sample(draws=3)[:, :2]).all()
    assert_array_equal(post.summary()[2:], expected.summary())
    assert_array_equal(post.select(), expected.select() + 2)


def test_posterior_any_container_type_is_equal_and_keeps_labels(x):
    labels = [f"gene {i}" for i in range(len(x))]
    expected = cr.sparse_means(x, 1).mean()
    for values in (list(x), pl.Series(x), pd.Series(x, dtype="Float64"), pd.DataFrame({"x": x})):
        assert_array_equal(cr.sparse_means(values, 1).mean(), expected)
    post = cr.sparse_means(pd.Series(x, labels), 1)
    assert list(post.summary().index) == labels
    assert list(post.to_xarray(draws=5)["index"]) == labels
    assert post.to_xarray(draws=5).theta.shape == (1, 5, 300)


@parametrize_priors
def test_posterior_after_mutation_of_arrays_and_pickling_is_unchanged(prior, x):
    post = cr.sparse_means(x, 1, **prior)
    table = post.summary()
    x[:] = post.mean()[:] = post.inclusion()[:] = 0
    restored = pickle.loads(pickle.dumps(post))
    assert_array_equal(restored.summary(), table)
    assert_array_equal(restored.sample(draws=3, rng=1), post.sample(draws=3, rng=1))
    assert_array_equal(post.quantile(q=[0.025, 0.5])[1], table["median"])


@pytest.mark.parametrize(
    ("shift", "sd", "signal_count", "warning_key"),
    [
        (0, 1, 0, None),
        (0, 1, 1500, None),
        (0.5, 1, 0, "off_center"),
        (40, 1, 0, "off_center"),
        (0, 0.7, 100, "underdispersed_null"),
    ],
)
def test_report_when_data_contradict_the_model_has_warning(
    shift, sd, signal_count, warning_key, rng
):
    x = rng.normal(shift, sd, 3000) + 3 * (np.arange(3000) < signal_count)
    post = cr.sparse_means(x, 1)
    assert warning_key in post.account if warning_key else not post.account.warnings
    assert ("Warning" in repr(post)) == bool(warning_key)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([], 1), {}, "x is empty"),
        (([1, np.inf], 1), {}, "x must be finite, but row 1 is inf"),
        (([1, "two"], 1), {}, "row 1 is 'two'"),
        (([np.nan], 1), {}, "Every row has a missing"),
        ((np.ones((3, 2)), 1), {}, r"shape is \(3, 2\)"),
        (([1, 2], [1, -0.3]), {}, "se must not be negative, but row 1 is -0.3"),
        (([1, 2], -1), {}, "se must be finite and at least 0, but it is -1"),
        (([1, 2], [1, np.inf]), {}, "se must be finite"),
        (([1, 2], [1, 1, 1]), {}, "se has 3 values but x has 2"),
        ((pd.Series([1, 2]), pd.Series([1, 2], [1, 0])), {}, "different labels"),
        (([1, 2], 1e-200), {}, "set its se to 0"),
        (([1, 2, 3],), {}, "at least 10 values"),
        ((np.r_[np.zeros(49), 1],), {}, "49 of the 50 values equal the center"),
        (([1, 2], 1, 0), {}, "df must be finite and above 0, but it is 0"),
        (([1, 2], 1, [4, -1]), {}, "df must be positive, but row 1 is -1"),
        (([1, 2], 1, [4, 4, 4]), {}, "df has 3 values but x has 2"),
        (([1, 2], None, 4), {}, "Pass se too"),
        (([1, 2], 1), {"center": "mean"}, "center must be a number or 'estimate'"),
        ((np.ones(50),), {}, "every value is 1"),
        (([1, 2], 1), {"size_prior": priors.CustomSize([0, 0])}, "need 3"),
        (([1, 2], [0, 1]), {"size_prior": priors.Binomial(0)}, "forbids every size"),
        (([1, 2], 1), {"slab": "laplace"}, "slab must be an object such as"),
        (([1j], 1), {}, "real numbers"),
    ],
)
def test_sparse_means_with_invalid_input_raises(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cr.sparse_means(*arguments, **options)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda post: post.interval(level=95), "For 95%, write 0.95"),
        (lambda post: post.quantile(q=1), "q must be strictly between 0 and 1"),
        (lambda post: post.select(threshold=-1), "threshold must be"),
        (lambda post: post.probability(above=1, below=0), "both in order"),
        (lambda post: post.select(-1), "fdr must be between"),
        (lambda post: post.sample(draws=0), "at least 1"),
        (lambda post: post.sample(draws=10**8), "the limit is 1,000,000,000"),
    ],
)
def test_posterior_query_with_invalid_argument_raises(query, message, x):
    with pytest.raises(ValueError, match=message):
        query(cr.sparse_means(x, 1))
