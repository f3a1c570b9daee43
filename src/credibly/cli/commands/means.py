"""`credibly means`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from cyclopts import Parameter
lazy import pandas as pd

import credibly as cr
from credibly._core import check_number
from credibly.cli.options import (
    DEFAULT_OPTIONS,
    CommonOptions,
    InputPath,
    StringList,
    parse_name_or_number,
    parse_prior,
)
from credibly.cli.output import ResultWriter
lazy from credibly.cli.tables.readers import read_table
lazy from credibly.cli.tables.table import InputTable


def run_means(
    file: InputPath,
    /,
    *,
    value: str | None = None,
    se: str | None = None,
    df: str | None = None,
    center: str | None = None,
    treatment: StringList = (),
    control: StringList = (),
    paired: Annotated[bool, Parameter(negative=())] = False,
    fdr: float = 0.05,
    threshold: float = 0.0,
    slab: str | None = None,
    size_prior: str | None = None,
    plot_kind: Literal["effects", "volcano", "histogram"] = "effects",
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Select the non-zero effects among many estimates or features, with credible intervals.

    Pass --value for estimates, or --treatment and --control for replicate measurements. The table
    has the input columns, then mean, sd, median, low, high, inclusion (the probability of a
    non-zero effect), lfsr (the probability of a sign error), q_value and selected.

    Parameters
    ----------
    file
        A CSV, TSV, xlsx or Parquet table, or - for standard input.
    value
        The column of estimates.
    se
        The column of standard errors, or one number (1 for z-scores). Estimated if omitted.
    df
        The column of degrees of freedom of --se, or one number, if --se is itself an estimate.
    center
        The null value, or "estimate". The default is 0 with --se, and is estimated without it.
    treatment
        The columns of the treated samples, as names or as a pattern such as "drug_*".
    control
        The columns of the control samples.
    paired
        Each treatment column is paired with the control column at the same position.
    fdr
        The false discovery rate of the selection.
    threshold
        Select only effects whose size exceeds this.
    slab
        The distribution of a non-zero effect, such as Laplace or "Cauchy(2)". Estimated if omitted.
    size_prior
        The prior on the number of non-zero effects, such as Binomial or "BetaBinomial(1, 50)".
    plot_kind
        What --plot draws.
    """
    writer = ResultWriter(file, options)
    check_number(fdr, "--fdr", 0, 1, closed=True)
    check_number(threshold, "--threshold", closed=True)
    priors = {
        "slab": parse_prior(slab, cr.priors.Law, "--slab"),
        "size_prior": parse_prior(size_prior, cr.priors.SizePrior, "--size-prior"),
    }
    if treatment and control and not (value or se or df or center):
        table = read_table(file, [*treatment, *control], options)
        with table.translate_row_errors({}):
            groups = _parse_groups(table, treatment, control, options)
            posterior = cr.compare_means(*groups, paired=paired, **priors)
    elif value and not (treatment or control or paired):
        arguments = {"se": parse_name_or_number(se), "df": parse_name_or_number(df)}
        columns = {"x": value} | {key: name for key, (name, _) in arguments.items() if name}
        table = read_table(file, list(columns.values()), options)
        kwargs: dict[str, Any] = {key: number for key, (_, number) in arguments.items()}
        kwargs |= {key: table.parse_numbers(name).to_numpy() for key, name in columns.items()}
        kwargs["x"] = pd.Series(kwargs["x"], _get_labels(table, options), name=value)
        keyword, number = parse_name_or_number(center)
        kwargs["center"] = keyword or number
        with table.translate_row_errors(columns):
            posterior = cr.sparse_means(**kwargs, **priors)
    else:
        raise cr.InputError(
            "Pass --value, optionally with --se, --df and --center; or pass --treatment and "
            "--control, optionally with --paired."
        )

    q_values = posterior.q_values(threshold)
    plots: dict[str, Callable[..., object]] = {
        "effects": partial(posterior.plot, level=options.level),
        "volcano": posterior.plot_volcano,
        "histogram": posterior.plot_histogram,
    }
    writer.write_results(
        posterior,
        posterior.columns(level=options.level) | {"q_value": q_values, "selected": q_values <= fdr},
        input_table=table,
        report=posterior.describe(fdr=fdr, threshold=threshold),
        plot=lambda ax, level: plots[plot_kind](ax, fdr=fdr, threshold=threshold),
    )


def _parse_groups(
    table: InputTable, treatment: tuple[str, ...], control: tuple[str, ...], options: CommonOptions
) -> list[pd.DataFrame]:
    groups = table.get_indices(treatment), table.get_indices(control)
    if len(repeated := np.flatnonzero(np.bincount([*groups[0], *groups[1]]) > 1)):
        raise cr.InputError(
            f"Column {table.names[repeated[0]]!r} is named twice in --treatment and --control. "
            "Name each sample once."
        )
    return [
        pd.DataFrame(
            np.column_stack([table.get_numbers(index) for index in indices]),
            _get_labels(table, options),
            [table.names[index] for index in indices],
        )
        for indices in groups
    ]


def _get_labels(table: InputTable, options: CommonOptions) -> pd.Index[Any] | None:
    """Return the first column, to label the rows of a plot, unless the fit uses it."""
    return (
        pd.Index(table.columns[0].text.to_pandas())
        if options.plot and 0 not in table.parsers
        else None
    )
