"""`credibly curve`."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import credibly as cr
from credibly._core import Floats
from credibly.cli.domain_options import DomainOptions
from credibly.cli.options import (
    DEFAULT_OPTIONS,
    CommonOptions,
    InputPath,
    parse_name_or_number,
    parse_prior,
)
from credibly.cli.output import ResultWriter
lazy from credibly.cli.tables.predictors import parse_labels
lazy from credibly.cli.tables.readers import read_table
lazy from credibly.posterior import CurvePosterior
lazy from credibly.spaces.domain import find_missing_points


def run_curve(
    file: InputPath,
    /,
    *,
    y: str,
    x: str | None = None,
    x2: str | None = None,
    lon: str | None = None,
    lat: str | None = None,
    period: float | None = None,
    family: str | None = None,
    trials: str | None = None,
    exposure: str | None = None,
    groups: str | None = None,
    noise: str | None = None,
    prior: str | None = None,
    smoothness: float | None = None,
    at: Literal["grid", "data"] = "grid",
    dates: str | None = None,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Fit a regression curve, with a simultaneous credible band.

    The table has x, then mean, sd, median, the pointwise interval low and high, and the
    simultaneous band_low and band_high.

    Parameters
    ----------
    file
        A CSV, TSV, xlsx or Parquet table, or - for standard input.
    x
        The predictor column, of numbers or dates.
    y
        The response column.
    x2
        A second predictor column of numbers, for a surface.
    lon
        The column of longitudes in degrees, for a function on the sphere, instead of --x.
    lat
        The column of latitudes in degrees.
    period
        Treat x as an angle or a time with this period, such as 360 or 24.
    family
        As for the command gam. The default is binomial for a two-valued response, and otherwise
        its mean under any noise. student resists outliers.
    trials
        The column, or the number, of trials of a binomial count.
    exposure
        The column of the time or the population over which the response is a total.
    groups
        The column that labels repeated measures, such as the subject.
    noise
        The column of noise standard deviations, or one number. Estimated if omitted.
    prior
        The prior on the curve, such as SquaredExponential or "RiemannLiouville(1.5)".
    smoothness
        Short for --prior "Series(SMOOTHNESS)": 0.5 allows cusps, and 1 allows kinks.
    at
        Evaluate the curve on a uniform grid, or at the input rows, after the input columns.
    dates
        The format of --x, if it is ambiguous (as in 01/02/2024): day-first, month-first,
        year-first, a format such as %d/%m/%Y, excel for serial numbers, or none for numbers.
    """
    writer = ResultWriter(file, options)
    curve_prior = parse_prior(prior, cr.priors.FunctionPrior, "--prior")
    if smoothness is not None:
        if curve_prior:
            raise cr.InputError(
                f"--smoothness {smoothness:g} and --prior {prior!r} both specify the prior. "
                "Omit --smoothness, and pass its value inside --prior."
            )
        curve_prior = cr.priors.Series(smoothness)
    domain_options = DomainOptions.from_arguments("--x", x, lon, lat, period, x2)
    texts = {"noise": noise, "trials": trials, "exposure": exposure}
    names_and_numbers = {key: parse_name_or_number(text) for key, text in texts.items()}
    columns = domain_options.columns | {"y": y}
    columns |= {key: name for key, (name, _) in names_and_numbers.items() if name}
    table = read_table(file, list(columns.values()), options)
    arguments: dict[str, Any] = {
        key: table.parse_numbers(name) if name else number
        for key, (name, number) in names_and_numbers.items()
    }
    with table.translate_row_errors(columns):
        points = (
            table.parse_numbers_or_dates(x, dates)
            if x and not x2 and not domain_options.space
            else domain_options.parse_points(table)
        )
        posterior = cr.curve(
            points,
            y=table.parse_numbers(y),
            family=family,
            groups=parse_labels(table, groups) if groups else None,
            prior=curve_prior,
            space=domain_options.space,
            rng=options.seed,
            **arguments,
        )

    if at == "grid":
        writer.write_results(posterior, domain_options.evaluate_on_grid(posterior, options.level))
    else:
        results = _evaluate_at_rows(posterior, np.asarray(points), options.level)
        writer.write_results(posterior, results, input_table=table)


def _evaluate_at_rows(
    posterior: CurvePosterior, points: NDArray[Any], level: float
) -> dict[str, Floats]:
    """Return the summary at each input row, with NaN where its x is missing or out of range."""
    grid = posterior.grid
    if posterior.domain.is_ordered:
        is_valid = (grid[0] <= points) & (points <= grid[-1])
    elif posterior.domain.has_separate_axes:
        is_valid = (
            np.abs(2 * points - grid[0] - grid[-1]) <= (1 + 1e-10) * (grid[-1] - grid[0])
        ).all(axis=1)
    else:
        is_valid = ~find_missing_points(points)
    # The first grid point stands in for each invalid row, whose results are then masked.
    columns = posterior.columns(np.where(is_valid, points.T, grid[:1].T).T, level=level)
    return {name: np.where(is_valid, values, np.nan) for name, values in columns.items()}
