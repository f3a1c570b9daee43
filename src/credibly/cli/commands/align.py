"""`credibly align`."""

import credibly as cr
from credibly.cli.options import DEFAULT_OPTIONS, CommonOptions, InputPath, parse_prior
from credibly.cli.output import ResultWriter
from credibly.priors.series import SpectralPrior
lazy from credibly.cli.tables.readers import read_table


def run_align(
    file: InputPath,
    /,
    *,
    reference: str,
    delayed: str,
    periodic: bool = False,
    max_shift: float | None = None,
    noise: float | None = None,
    prior: str | None = None,
    curve: bool = False,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Estimate the delay, in rows, between two evenly sampled columns, with a credible interval.

    The table has one row: mean, sd, median, low, high and mode.

    Parameters
    ----------
    file
        A CSV, TSV, xlsx or Parquet table, or - for standard input.
    reference
        The column of the reference signal.
    delayed
        The column of the delayed signal. The delay is negative if it leads the reference.
    periodic
        The rows span exactly one period, so the shift is circular.
    max_shift
        The maximum delay, in rows. The default lets half of the shorter column overlap.
    noise
        The noise standard deviation. Estimated if omitted.
    prior
        The prior on the common curve, such as "Series(2)". Its spectrum is estimated if omitted.
    curve
        Output the common curve instead of the delay.
    """
    writer = ResultWriter(file, options)
    curve_prior = parse_prior(prior, SpectralPrior, "--prior")
    table = read_table(file, [reference, delayed], options)
    with table.translate_row_errors({"y": reference, "z": delayed}):
        posterior = cr.align(
            table.parse_numbers(reference).to_numpy(),
            table.parse_numbers(delayed).to_numpy(),
            prior=curve_prior,
            noise=noise,
            periodic=periodic,
            max_shift=max_shift,
        )
    target = posterior.curve if curve else posterior
    summary = target.summary(level=options.level).rename_axis("sample" if curve else "quantity")
    summary = summary if curve else summary.assign(mode=posterior.mode())
    writer.write_results(posterior, dict(summary.reset_index()), plot=target.plot)
