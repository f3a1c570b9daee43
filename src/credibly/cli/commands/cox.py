"""`credibly cox`."""

from typing import Any

lazy import pandas as pd

import credibly as cr
from credibly.cli.options import (
    DEFAULT_OPTIONS,
    CommonOptions,
    InputPath,
    StringList,
    parse_name_or_number,
    parse_prior,
)
from credibly.cli.output import ResultWriter
lazy from credibly.cli.tables.predictors import parse_predictors
lazy from credibly.cli.tables.readers import read_table
lazy from credibly.cli.tables.table import InputTable
lazy from credibly.design.formula import parse_formula, quote_column_names


def run_cox(
    file: InputPath,
    /,
    *,
    time: str,
    event: str,
    formula: str | None = None,
    drop: StringList = (),
    entry: str | None = None,
    strata: StringList = (),
    weights: str | None = None,
    prior: str | None = None,
    coefficient_prior: str | None = None,
    survival: StringList = (),
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Fit Cox's model: the hazard ratio of each covariate, with a credible interval.

    The table has a row for each term: mean, sd, median, low and high of the log hazard ratio, and
    then the ratio with its interval. With no covariates, or --survival, it is a survival curve.

    Parameters
    ----------
    file
        A CSV, TSV, xlsx or Parquet table, or - for standard input.
    time
        The column of event or censoring times.
    event
        The column of event indicators: 0/1, 1/2, no/yes or false/true.
    formula
        The covariates, such as "age + sex * C(stage)", or 1 for none. It may use operators and
        transforms such as log, scale and bs, but no other Python. The default is all other columns.
    drop
        Columns to exclude from the default covariates.
    entry
        The column of entry times, at which each row joins the risk set.
    strata
        Columns that define strata, each with its own baseline hazard.
    weights
        The column of frequency weights.
    prior
        The prior on the baseline hazard, such as Histogram or "Series(1)".
    coefficient_prior
        The prior distribution of each coefficient, such as "Normal(1)".
    survival
        Output the survival curve at these covariate values instead, written as age=60 sex=1.
    """
    writer = ResultWriter(file, options)
    priors = {
        "prior": parse_prior(prior, cr.priors.FunctionPrior | cr.priors.Histogram, "--prior"),
        "coefficient_prior": parse_prior(coefficient_prior, cr.priors.Law, "--coefficient-prior"),
    }
    table = read_table(file, [time, event], options)
    arguments = {"time": time, "event": event, "entry": entry, "weights": weights}
    columns = {key: table.resolve_name(name) for key, name in arguments.items() if name}
    strata_names = [table.names[index] for index in table.get_indices(strata)]
    terms: str | list[str]
    if formula is None:
        dropped_names = (table.names[index] for index in table.get_indices(drop))
        excluded = {*columns.values(), *strata_names, *dropped_names}
        terms = covariate_names = [
            c.name for c in table.columns if not c.holds_labels and c.name not in excluded
        ]
    elif drop:
        raise cr.InputError(f"--formula {formula!r} specifies every covariate. Omit --drop.")
    else:
        terms = quote_column_names(formula, table.find_name)
        parsed_formula = parse_formula(terms, table.names)
        parsed_formula.check_restricted()
        covariate_names = parsed_formula.column_names
    indices = sorted({table.get_index(name) for name in (*strata_names, *covariate_names)})
    table = table.use_columns([*indices, *map(table.get_index, columns.values())])
    with table.translate_row_errors({}):
        frame = parse_predictors(table, indices) if indices else pd.DataFrame()
        for name in columns.values():
            frame[name] = table.parse_numbers(name)
        kwargs: dict[str, Any] = columns | priors
        posterior = cr.cox(frame, terms, strata=strata_names, rng=options.seed, **kwargs)

    if survival or not len(posterior.mean()):
        curves = (
            {"": posterior.survival(_parse_covariate_values(table, survival))}
            if survival
            else posterior.baselines()
        )
        summaries = {name: curve.summary(level=options.level) for name, curve in curves.items()}
        summary = pd.concat(summaries, names=["stratum", "time"]).swaplevel().reset_index()
        results = dict(summary.drop(columns="stratum") if len(curves) == 1 else summary)
        writer.write_results(posterior, results, plot=curves.get("", posterior).plot)
    else:
        ratios = posterior.hazard_ratios(level=options.level).set_axis(
            ["ratio", "ratio_low", "ratio_high"], axis=1
        )
        summary = posterior.summary(level=options.level).join(ratios).reset_index()
        writer.write_results(posterior, dict(summary))


def _parse_covariate_values(table: InputTable, assignments: tuple[str, ...]) -> dict[str, Any]:
    """Return the values in the `NAME=VALUE` arguments of --survival, keyed by column name."""
    values = {}
    for name, separator, text in (assignment.partition("=") for assignment in assignments):
        if not separator:
            raise cr.InputError(f"--survival takes NAME=VALUE, as in age=60, but it has {name!r}.")
        category, number = parse_name_or_number(text)
        values[table.resolve_name(name)] = number if category is None else category
    return values
