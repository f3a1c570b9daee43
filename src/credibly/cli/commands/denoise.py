"""`credibly denoise`."""

import credibly as cr
from credibly.cli.options import DEFAULT_OPTIONS, CommonOptions, InputPath, parse_prior
from credibly.cli.output import ResultWriter
lazy from credibly.cli.tables.readers import read_table
lazy from credibly.plots.axes import label_axes


def run_denoise(
    file: InputPath,
    /,
    *,
    value: str,
    noise: float | None = None,
    prior: str | None = None,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Remove noise from an evenly sampled signal, preserving its jumps and spikes.

    The table has the input columns, then mean, sd, median, the pointwise interval low and high,
    and the simultaneous band_low and band_high.

    Parameters
    ----------
    file
        A CSV, TSV, xlsx or Parquet table, or - for standard input.
    value
        The column of samples, in order. Write NA for a missing sample: a blank row is skipped.
    noise
        The standard deviation of white noise. If omitted, it is estimated, with its correlation.
    prior
        A prior in a single basis, such as SparseWavelet or "Wavelet(1, moments=2)". The default
        averages over shifts and wavelet families.
    """
    writer = ResultWriter(file, options)
    signal_prior = parse_prior(prior, cr.priors.ProductPrior, "--prior")
    table = read_table(file, [value], options)
    with table.translate_row_errors({"y": value}):
        samples = table.parse_numbers(value).to_numpy()
        posterior = cr.denoise(samples, prior=signal_prior, noise=noise, rng=options.seed)
    writer.write_results(
        posterior,
        posterior.columns(level=options.level),
        input_table=table,
        plot=lambda ax, level: label_axes(posterior.plot(ax, level=level), None, value),
    )
