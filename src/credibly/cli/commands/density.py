"""`credibly density`."""

from typing import Any

import credibly as cr
from credibly.cli.domain_options import DomainOptions
from credibly.cli.options import DEFAULT_OPTIONS, CommonOptions, InputPath, parse_prior
from credibly.cli.output import ResultWriter
lazy from credibly.cli.tables.readers import read_table


def run_density(
    file: InputPath,
    /,
    *,
    value: str | None = None,
    lon: str | None = None,
    lat: str | None = None,
    period: float | None = None,
    lower: float | None = None,
    upper: float | None = None,
    weights: str | None = None,
    prior: str | None = None,
    cdf: bool = False,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Estimate a density, with a simultaneous credible band.

    The table has a grid of values, then mean, sd, median, the pointwise interval low and high, and
    the simultaneous band_low and band_high.

    Parameters
    ----------
    file
        A CSV, TSV, xlsx or Parquet table, or - for standard input.
    value
        The column of observations.
    lon
        The column of longitudes in degrees, for a density on the sphere, instead of --value.
    lat
        The column of latitudes in degrees.
    period
        Treat the values as angles or times with this period, such as 360 or 24.
    lower
        The lower bound of the support, if it has one.
    upper
        The upper bound of the support, if it has one.
    weights
        The column of frequency weights.
    prior
        The prior, such as Histogram, GaussianMixture or "Series(1)".
    cdf
        Output the cumulative distribution function instead of the density.
    """
    writer = ResultWriter(file, options)
    density_prior = parse_prior(prior, cr.priors.DensityPrior | cr.priors.FunctionPrior, "--prior")
    domain_options = DomainOptions.from_arguments("--value", value, lon, lat, period)
    if domain_options.space and (cdf or lower is not None or upper is not None):
        raise cr.InputError(
            f"--lower, --upper and --cdf are not defined on {domain_options.space}. Omit them."
        )
    support: dict[str, Any] = (
        {"space": domain_options.space} if domain_options.space else {"bounds": (lower, upper)}
    )
    columns = domain_options.columns | ({"weights": weights} if weights else {})
    table = read_table(file, list(columns.values()), options)
    with table.translate_row_errors(columns):
        posterior = cr.density(
            domain_options.parse_points(table),
            prior=density_prior,
            weights=table.parse_numbers(weights) if weights else None,
            rng=options.seed,
            **support,
        )
    target = posterior.cdf if cdf else posterior
    writer.write_results(
        posterior, domain_options.evaluate_on_grid(target, options.level), plot=target.plot
    )
