import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from credibly import InputError
from credibly.design.encoding import DesignEncoder
from credibly.design.formula import parse_formula


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {"CD4+": rng.normal(800, 200, 50), "CD4-": rng.normal(5, 2, 50), "C": rng.uniform(1, 9, 50)}
    ).assign(age=rng.uniform(30, 80, 50), group=np.resize(["a", "b", "c"], 50))


def fit_formula(formula, frame):
    parsed = parse_formula(formula, frame.columns)
    return DesignEncoder.from_formula(parsed, frame[parsed.column_names])


def test_formula_similar_column_names_keep_separate_state(frame):
    encoder, design = fit_formula("scale(`CD4+`) + scale(`CD4-`) + C(group) + C", frame)
    assert encoder.names == ["scale(CD4+)", "scale(CD4-)", "C(group)[T.b]", "C(group)[T.c]", "C"]
    assert_allclose(design[:, :2].std(axis=0, ddof=1), 1)


@pytest.mark.parametrize(
    "formula",
    [
        "I(age > np.quantile(age, 0.75))",
        "I(age - age.mean()) + I(age / max(age)) + I(age / len(age))",
        "I(age - age.iloc[0]) + I(age / age.size) + I(~(age > 50)) + np.select([age > 60], [1], 0)",
        "np.clip(age, age.quantile(0.1), 70)",
        "bs(age, knots=np.quantile(age, [0.3, 0.6]))",
        "np.digitize(age, np.quantile(age, [0.3, 0.6]))",
        "I(group.isin(group[age > 79]) + age)",
        "I(center(age) ** 2 / np.std(age)) + I(poly(age, 2)[:, 0])",
    ],
)
def test_formula_column_statistic_is_frozen_for_new_rows(frame, formula):
    encoder, expected = fit_formula(formula, frame)
    actual = np.vstack([encoder.encode(frame.iloc[[row]]) for row in range(len(frame))])
    assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("formula", ["I(age.rank())", "np.cumsum(age)", "np.sort(age)"])
def test_formula_transform_across_rows_refuses_new_rows(frame, formula):
    encoder, _ = fit_formula(formula, frame)
    with pytest.raises(InputError, match="may depend on the whole column"):
        encoder.encode(frame.head(1))


@pytest.mark.parametrize("formula", ["poly(age, 3)", "cr(age, df=3, constraints='center')"])
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_formula_basis_is_independent_of_unit(frame, formula, unit):
    encoder, actual = fit_formula(formula, frame.assign(age=unit * frame.age))
    assert_allclose(actual, fit_formula(formula, frame)[1], atol=1e-9)
    assert_allclose(encoder.encode(frame.assign(age=unit * frame.age)[:1]), actual[:1], atol=1e-9)


@pytest.mark.parametrize("formula", ["C(group, levels=['a', 'b'])", "age +", "C ~ age"])
def test_formula_incomplete_or_two_sided_raises(frame, formula):
    with pytest.raises(InputError, match=r"levels=|operator|right-hand side"):
        fit_formula(formula, frame)


def test_formula_error_names_the_original_column(frame):
    with pytest.raises(InputError, match=r"age\.meen\(\) raises"):
        fit_formula("I(age - age.meen())", frame)
