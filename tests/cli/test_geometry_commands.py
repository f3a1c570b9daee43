import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr
from credibly.spaces import Circle, Sphere

SPHERE_ARGUMENTS = ("in.csv", "--lon", "east", "--lat", "north")


@pytest.fixture
def frame(run_cli, rng):
    east, north = rng.uniform([-180, -80], [180, 80], (60, 2)).round(2).T
    frame = pd.DataFrame(
        {"east": east, "north": north, "heat": 30 - north**2 / 99 + rng.normal(size=60)}
    )
    frame.to_csv("in.csv", index=False)
    return frame


def test_curve_on_sphere_matches_library_in_either_longitude_range(run_cli, frame):
    result = run_cli("curve", *SPHERE_ARGUMENTS, "--y", "heat", "--plot", "map.png")
    posterior = cr.curve(
        Sphere.from_degrees(lon=frame.east, lat=frame.north), frame.heat, space=Sphere(), rng=0
    )
    table = pd.read_csv(io.StringIO(result.stdout), index_col=["east", "north"])
    assert_allclose(table.reset_index(), posterior.summary().reset_index(), rtol=1e-6)
    assert Path("map.png").stat().st_size > 5000
    frame.assign(east=frame.east % 360).to_csv("in.csv", index=False)
    assert run_cli("curve", *SPHERE_ARGUMENTS, "--y", "heat") == result
    frame.assign(north=frame.north.mask(frame.index == 2)).to_csv("in.csv", index=False)
    rows = pd.read_csv(
        io.StringIO(run_cli("curve", *SPHERE_ARGUMENTS, "--y", "heat", "--at", "data").stdout)
    )
    assert np.flatnonzero(rows["mean"].isna()).tolist() == [2]


def test_density_on_circle_matches_library(run_cli, frame):
    result = run_cli("density", "in.csv", "--value", "east", "--period", 360, "--plot", "rose.svg")
    posterior = cr.density(frame.east, space=Circle(360), rng=0)
    assert_allclose(
        pd.read_csv(io.StringIO(result.stdout)), posterior.summary().reset_index(), rtol=1e-6
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("density", "in.csv", "--lon", "east"), "--lon and --lat"),
        (("density", *SPHERE_ARGUMENTS, "--period", 24), "neither"),
        (("density", *SPHERE_ARGUMENTS, "--cdf"), "not defined"),
        (("density", "in.csv", "--lon", "north", "--lat", "east"), "Column 'east' must lie from"),
        (("curve", "in.csv", "--y", "heat"), "Pass --x"),
    ],
)
def test_domain_options_invalid_input_reports_error(run_cli, frame, arguments, message):
    result = run_cli(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
