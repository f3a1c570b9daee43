import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr

CONJUGATE_OPTIONS = ("--y", "yield", "--slab", "Normal(1)")


@pytest.fixture
def frame(rng):
    X = pd.DataFrame(rng.normal(size=(30, 3)).round(2), columns=["rain", "sun", "=wind"])
    X["feed"] = np.resize(["none", "Lime", "Peat"], 30)
    return X.assign(
        **{"yield": (3 * X.rain + 4 * (X.feed == "Peat") + rng.normal(size=30)).round(2)}
    )


def test_regress_always_and_drop_match_library_reproducibly(run_cli, frame):
    frame.to_csv("in.csv", index=False)
    options = ("regress", "in.csv", "--y", "yield", "--always", "SUN", "--drop", "=wind")
    result = run_cli(*options, "--plot", "out.png")
    posterior = cr.sparse_regression(
        frame[["rain", "sun", "feed"]], frame["yield"], always=["sun"], rng=0
    )
    table = pd.read_csv(io.StringIO(result.stdout), index_col="column")
    assert_allclose(table.iloc[:, :-2], posterior.summary(), rtol=1e-6)
    assert table.selected["feed[Peat]"]
    assert table.group["rain"] >= 1
    assert run_cli(*options) == result
    assert Path("out.png").stat().st_size > 5000


def test_regress_any_file_format_gives_same_table(run_cli, frame):
    frame.to_csv("standard.csv", index=False)
    frame.astype({"feed": "category"}).to_parquet("typed.parquet")
    frame.loc[1, "feed"] = " LIME"
    Path("localized.csv").write_text("Trial; 2020\n\n" + frame.to_csv(sep=";", decimal=","))
    standard, typed, localized = (
        run_cli("regress", path, *CONJUGATE_OPTIONS)
        for path in ("standard.csv", "typed.parquet", "localized.csv")
    )
    assert standard.stdout == typed.stdout == localized.stdout
    assert "\n'=wind," in standard.stdout
    assert "no name" in localized.stderr


@pytest.mark.parametrize("template", ["${:.2f}", "{:.1f}%", "{:.2f} kg", "2020-01-{:02.0f}"])
def test_regress_numbers_with_units_are_rejected(run_cli, frame, template):
    frame.assign(sun=[template.format(1 + day % 20) for day in range(30)]).to_csv(
        "in.csv", index=False
    )
    assert (
        "appear to hold numbers with units"
        in run_cli("regress", "in.csv", *CONJUGATE_OPTIONS).stderr
    )


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("3 mm", (), "row 5 is '3 mm'"),
        ("inf", (), "Column 'sun' must be finite, but row 5"),
        ("1", ("--x", "rain,snow"), "no column 'snow'"),
        ("1", ("--always", "yield"), "Remove it from one of them"),
    ],
)
def test_regress_invalid_input_reports_error(run_cli, frame, cell, options, message):
    frame.assign(sun=frame.sun.astype(str).mask(frame.index == 3, cell)).to_csv(
        "in.csv", index=False
    )
    result = run_cli("regress", "in.csv", *CONJUGATE_OPTIONS, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
