import io
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import credibly as cr


def test_density_weights_and_bound_match_library_reproducibly(run_cli, rng):
    frame = pd.DataFrame({"wait": np.arange(30) / 4, "count": rng.poisson(np.linspace(9, 1, 30))})
    frame.to_csv("in.csv", index=False)
    options = ("density", "in.csv", "--value", "wait", "--weights", "count", "--lower", 0)
    result = run_cli(*options, "--plot", "out.png")
    posterior = cr.density(frame.wait, weights=frame["count"], bounds=(0, None), rng=0)
    table = pd.read_csv(io.StringIO(result.stdout), index_col="wait")
    assert_allclose(table, posterior.summary(), rtol=1e-5)
    assert run_cli(*options) == result
    assert "0 or more" in result.stderr
    assert Path("out.png").stat().st_size > 5000


def test_density_cdf_with_specified_prior_spans_zero_to_one(run_cli, rng):
    pd.DataFrame({"x": rng.random(40)}).to_csv("in.csv", index=False)
    result = run_cli(
        "density", "in.csv", "--value", "x", "--cdf", "--prior", "PolyaTree(adaptive=True)"
    )
    assert "adaptive=True" in result.stderr
    assert_allclose(
        pd.read_csv(io.StringIO(result.stdout))["mean"].iloc[[0, -1]], [0, 1], atol=1e-3
    )


def test_density_value_out_of_bounds_reports_row(run_cli):
    Path("in.csv").write_text("x\n1\n-2\n3\n")
    result = run_cli("density", "in.csv", "--value", "x", "--lower", 0)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Column 'x' must lie within the bounds, 0 to inf, but row 3 is -2.0" in result.stderr
