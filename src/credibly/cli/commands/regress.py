"""`credibly regress`."""

import numpy as np

import credibly as cr
from credibly._core import check_number
from credibly.cli.options import DEFAULT_OPTIONS, CommonOptions, InputPath, StringList, parse_prior
from credibly.cli.output import ResultWriter
lazy from credibly.cli.tables.predictors import parse_predictors
lazy from credibly.cli.tables.readers import read_table


def run_regress(
    file: InputPath,
    /,
    *,
    y: str,
    x: StringList = (),
    drop: StringList = (),
    always: StringList = (),
    noise: float | None = None,
    fdr: float = 0.05,
    slab: str | None = None,
    size_prior: str | None = None,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Select the predictors of a response among many columns, with credible intervals.

    The table has a row for each numeric column, and for each level but the first of a categorical
    column: mean, sd, median, low, high, inclusion (the probability of being in the model), lfsr
    (the probability of a sign error), selected, and group (a set of columns of which one is in
    the model with probability --level).

    Parameters
    ----------
    file
        A CSV, TSV, xlsx or Parquet table, or - for standard input.
    y
        The response column.
    x
        The candidate predictor columns. The default is all other columns.
    drop
        Columns to exclude.
    always
        Columns to include in every model.
    noise
        The noise standard deviation. Estimated if omitted.
    fdr
        The false discovery rate of the selection.
    slab
        The distribution of a non-zero coefficient, such as Normal or "StudentT(3, 0.5)". The
        default is Laplace, with an estimated scale.
    size_prior
        The prior on the number of non-zero coefficients, such as "PowerComplexity(1, 1)".
    """
    writer = ResultWriter(file, options)
    check_number(fdr, "--fdr", 0, 1, closed=True)
    priors = {
        "slab": parse_prior(slab, cr.priors.Law, "--slab"),
        "size_prior": parse_prior(size_prior, cr.priors.SizePrior, "--size-prior"),
    }
    table = read_table(file, [y], options)
    candidates, excluded, forced = map(table.get_indices, (x, (*drop, y), always))
    if conflicts := set(excluded) & {*candidates, *forced}:
        raise cr.InputError(
            f"Column {table.names[conflicts.pop()]!r} is in --x or --always, and also in --y or "
            "--drop. Remove it from one of them."
        )
    labels = [] if x else [i for i, column in enumerate(table.columns) if column.holds_labels]
    candidates = candidates or [i for i in range(len(table.columns)) if i not in labels]
    indices = sorted({*candidates, *forced} - set(excluded))
    table = table.use_columns(indices)
    with table.translate_row_errors({"y": y}):
        response = table.parse_numbers(y).to_numpy()
        posterior = cr.sparse_regression(
            parse_predictors(table, indices),
            response,
            noise=noise,
            always=[table.names[index] for index in forced],
            rng=options.seed,
            **priors,
        )

    summary = posterior.summary(level=options.level)
    summary["selected"] = np.isin(np.arange(len(summary)), posterior.select(fdr))
    groups = enumerate(posterior.groups(level=options.level)["columns"], start=1)
    group_numbers = {name: number for number, group in groups for name in group}
    summary["group"] = summary.index.map(group_numbers).astype("Int64")
    report = f"{posterior.describe(fdr=fdr)}\n  {repr(posterior.intercept).capitalize()}."
    for name in (table.names[index] for index in labels if index not in (*indices, *excluded)):
        subject = f"the index {name!r}" if name else "a column with no name"
        report += f"\n  Excluded: {subject}, assumed to hold row labels."
    writer.write_results(posterior, dict(summary.reset_index(names="column")), report=report)
