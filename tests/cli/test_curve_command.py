import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr

DAYS = pd.date_range("2021-01-03", periods=40, freq="5D")
SALES = np.round(np.sin(np.arange(40) / 5) + np.cos(np.arange(40) ** 2) / 4, 2)
COLUMN_OPTIONS = ("--x", "day", "--y", "sales")


def write_input(days):
    pd.DataFrame({"day": days, "sales": SALES[: len(days)]}).to_csv("in.csv", index=False)
    return "in.csv"


def test_curve_smoothness_option_matches_library(run_cli):
    result = run_cli(
        "curve",
        write_input(np.arange(40)),
        *COLUMN_OPTIONS,
        "--smoothness",
        2,
        "--seed",
        3,
        "--plot",
        "p.png",
    )
    posterior = cr.curve(np.arange(40), SALES, prior=cr.priors.Series(2), rng=3)
    assert_allclose(pd.read_csv(io.StringIO(result.stdout)), posterior.summary().reset_index())
    assert result.stdout.startswith("day,mean,sd,median,low,high,band_low,band_high\n")
    assert result.stderr == f"{posterior}\n"
    assert Path("p.png").stat().st_size > 5000


def test_curve_at_data_evaluates_input_rows(run_cli):
    result = run_cli(
        "curve", write_input([*range(39), None]), *COLUMN_OPTIONS, "--at", "data", "--noise", 0.2
    )
    table = pd.read_csv(io.StringIO(result.stdout))
    assert table.sales.tolist() == SALES.tolist()
    assert_allclose(
        table["mean"], [*cr.curve(range(39), SALES[:39], noise=0.2).mean(range(39)), np.nan]
    )


@pytest.mark.parametrize(
    "date_format",
    [
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%Y-%m-%dT01:00+01:00",
    ],
)
def test_curve_date_format_matches_iso_dates(run_cli, date_format):
    assert run_cli("curve", write_input(DAYS.strftime(date_format)), *COLUMN_OPTIONS) == run_cli(
        "curve", write_input(DAYS), *COLUMN_OPTIONS
    )


def test_curve_parquet_dates_match_csv(run_cli):
    pd.DataFrame({"day": DAYS, "sales": SALES}).to_parquet("in.parquet")
    assert run_cli("curve", "in.parquet", *COLUMN_OPTIONS) == run_cli(
        "curve", write_input(DAYS), *COLUMN_OPTIONS
    )


@pytest.mark.parametrize("date_format", ["%b-%y", "%Y%m", "%m.%Y", "%Y%m%d", "%Y-%m", "period"])
def test_curve_months_across_century_match_iso_dates(run_cli, date_format):
    months = pd.date_range("1998-06-01", periods=40, freq="MS")
    pd.DataFrame({"day": months.to_period(), "sales": SALES}).to_parquet("in.parquet")
    name = "in.parquet" if date_format == "period" else write_input(months.strftime(date_format))
    assert run_cli("curve", name, *COLUMN_OPTIONS) == run_cli(
        "curve", write_input(months), *COLUMN_OPTIONS
    )


def test_curve_ambiguous_date_order_requires_dates_option(run_cli):
    months = pd.date_range("2020-01-01", periods=20, freq="MS")
    expected = run_cli("curve", write_input(months), *COLUMN_OPTIONS)
    assert (
        "--dates day-first"
        in run_cli("curve", write_input(months.strftime("%d/%m/%Y")), *COLUMN_OPTIONS).stderr
    )
    assert run_cli("curve", "in.csv", *COLUMN_OPTIONS, "--dates", "day-first") == expected


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (["13/01/2020", "01/14/2020"], "row 3 is '01/14/2020', whose format conflicts"),
        (["2020-01-01", "May"], "row 3 is 'May', which is neither"),
        (["19:30:00", "20:00:00"], "with its year"),
        (["Jan-49", "Feb-49"], "century is ambiguous"),
        (["1.5", "2", "soon"], "row 4 is 'soon'"),
    ],
)
def test_curve_invalid_x_reports_error(run_cli, days, message):
    result = run_cli("curve", write_input(days), *COLUMN_OPTIONS)
    assert result.exit_code == 2
    assert message in result.stderr


def test_curve_check_option_changes_only_report(run_cli, rng):
    pd.DataFrame({"x": range(50), "y": rng.normal(size=50)}).to_csv("in.csv", index=False)
    command = ("curve", "in.csv", "--x", "x", "--y", "y", "--level", 0.9)
    unchecked, checked = run_cli(*command), run_cli(*command, "--check", "--replications", 5)
    assert checked.stdout == unchecked.stdout
    assert checked.stderr.startswith(unchecked.stderr + "Coverage at 90%, in 5 refits\n  Band: ")
    assert "Add --check" in run_cli(*command, "--replications", 5).stderr
