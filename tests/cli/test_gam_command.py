"""`credibly gam`, and the options of `credibly curve` that use the additive model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr

FORMULA = "sick ~ s(age, by=sex) + dose + re(site)"


@pytest.fixture
def frame(run_cli, rng):
    frame = pd.DataFrame({"age": rng.uniform(20, 80, 200), "dose": rng.random(200)}).round(3)
    frame = frame.assign(sex=rng.choice(["f", "m"], 200), site=rng.integers(8, size=200), n=5)
    frame["sick"] = np.where(rng.random(200) < frame.age / 100, "yes", "no")
    frame["count"] = rng.binomial(5, frame.dose)
    frame.to_csv("in.csv", index=False)
    return frame


def test_gam_command_tabulates_terms_as_library_does(run_cli, frame):
    result = run_cli("gam", "in.csv", "--formula", FORMULA.replace("age", "AGE"), "--plot", "p.png")
    table, expected = result.parse_table(), cr.fit_gam(frame, FORMULA, rng=0)
    assert table.term.unique().tolist() == ["Intercept", "dose", "s(age, by=sex)", "re(site)"]
    assert_allclose(table["mean"][:2], expected.mean(), rtol=1e-4)
    curve = table[table.level == "m"]
    assert_allclose(curve.band_low, expected.get_term("s(age)", "m").band()[0], atol=1e-3)
    assert "probability of 'yes'" in result.stderr


def test_gam_command_appends_predictions_to_input(run_cli, frame):
    options = "--formula", "count ~ s(dose)", "--trials", "n", "--table", "predictions"
    table = run_cli("gam", "in.csv", *options).parse_table()
    assert table.columns.tolist() == [*frame.columns, "mean", "low", "high"]
    assert np.abs(table["mean"] - frame.dose).mean() < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--formula", "dose ~ s(age)", "--family", "poisson"], "Column 'dose' must be a whole"),
        (["--formula", "dose ~ s(open(age))"], "cannot use 'open'"),
        (["--formula", "dose ~ s(age, prior=open(1))"], "must be a number, a variable, or a class"),
        (["--formula", "dose ~ s(weight)"], "weight"),
    ],
)
def test_gam_command_with_invalid_formula_exits_with_message(options, message, run_cli, frame):
    assert message in run_cli("gam", "in.csv", *options).get_error()


def test_curve_command_fits_trials_groups_and_surface(run_cli, frame):
    options = "--y", "count", "--x", "dose", "--trials", "5", "--at", "data"
    for extra in (("--groups", "site"), ("--x2", "age")):
        table = run_cli("curve", "in.csv", *options, *extra).parse_table()
        assert np.abs(table["mean"] - frame.dose).mean() < 0.06
