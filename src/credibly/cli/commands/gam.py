"""`credibly gam`."""

from functools import partial
from typing import Any, Literal

lazy import numpy as np
lazy import pandas as pd

import credibly as cr
from credibly.cli.options import DEFAULT_OPTIONS, CommonOptions, InputPath, parse_name_or_number
from credibly.cli.output import ResultWriter
lazy from credibly.cli.tables.predictors import parse_labels, parse_predictors
lazy from credibly.cli.tables.readers import read_table
lazy from credibly.cli.tables.table import InputTable
lazy from credibly.design.additive.covariates import ModelSpecification
lazy from credibly.design.additive.parsing import parse_model_formula
lazy from credibly.design.formula import find_response_name, quote_column_names
lazy from credibly.posterior.function import COLUMNS


def run_gam(
    file: InputPath,
    /,
    *,
    formula: str,
    family: str | None = None,
    trials: str | None = None,
    exposure: str | None = None,
    weights: str | None = None,
    table: Literal["coefficients", "terms", "predictions"] = "terms",
    dates: str | None = None,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Fit an additive model: smooth terms, linear terms, factors and random effects.

    The report gives each term, and --plot draws them all with their bands.

    Parameters
    ----------
    file
        A CSV, TSV, xlsx or Parquet table, or - for standard input.
    formula
        Such as "y ~ z + s(x) + s(month, period=12) + s(age, by=sex) + re(site)". It may use
        operators and transforms such as log, but no other Python.
    family
        gaussian, student, binomial, poisson, negative_binomial, gamma or tweedie. The default is
        binomial for a two-valued response, and otherwise its mean under any noise.
    trials
        The column, or the number, of trials of a binomial count.
    exposure
        The column of the time or the population over which the response is a total.
    weights
        The column of the rows' relative precisions.
    table
        What to output. coefficients: mean, sd, median, low and high of each parametric one. terms:
        those, and then each smooth term on a grid, with its band, and each random effect.
        predictions: the input, with each row's mean, and low and high for a new observation.
    dates
        The format of dates in s(), if it is ambiguous, as for the command curve.
    """
    writer = ResultWriter(file, options)
    source = read_table(file, [find_response_name(formula)], options)
    formula = quote_column_names(formula, source.find_name)
    specification = parse_model_formula(formula, source.names, {}, is_restricted=True)
    arguments: dict[str, Any] = {}
    for option, text in {"trials": trials, "exposure": exposure, "weights": weights}.items():
        name, number = parse_name_or_number(text)
        arguments[option] = source.resolve_name(name) if name else number
    numeric = [value for value in arguments.values() if isinstance(value, str)]
    names = [*specification.response.columns, *specification.columns, *numeric]
    source = source.use_columns(sorted({source.get_index(str(name)) for name in names}))
    with source.translate_row_errors({}):
        frame = _parse_columns(source, specification, numeric, dates)
        posterior = cr.fit_gam(
            frame, formula, family=family, variables={}, rng=options.seed, **arguments
        )
        if table == "predictions":
            low, high = posterior.prediction_interval(frame, level=options.level)
            results = {"mean": posterior.predict(frame), "low": low, "high": high}
            writer.write_results(posterior, results, input_table=source)
            return
    labels = [] if table == "coefficients" else posterior.terms
    writer.write_results(posterior, dict(_tabulate_terms(posterior, labels, options.level)))


def _parse_columns(
    source: InputTable, specification: ModelSpecification, numeric: list[str], dates: str | None
) -> pd.DataFrame:
    """Return the columns in use. Those of `s()` may be dates, and those of `re()` are labels."""
    covariates = [c for smooth in specification.smooths for c in smooth.covariates]
    parsers: dict[Any, Any] = dict.fromkeys(numeric, source.parse_numbers)
    parsers |= {
        c.name: partial(source.parse_numbers_or_dates, date_format=dates)
        for c in covariates
        if not c.formula
    }
    parsers |= {g.column: partial(parse_labels, source) for g in specification.groups}
    names = dict.fromkeys([*specification.response.columns, *specification.columns])
    others = [source.get_index(str(name)) for name in names if name not in parsers]
    frame = parse_predictors(source, others) if others else pd.DataFrame()
    for name, parse in parsers.items():
        frame[name] = np.asarray(parse(name))
    return frame


def _tabulate_terms(posterior: cr.GAMPosterior, labels: list[str], level: float) -> pd.DataFrame:
    """Stack the coefficients and the terms `labels`, with a column for each covariate."""
    tables = [posterior.summary(level=level).reset_index()]
    for label in labels:
        for value in posterior.get_levels(label) or [None]:
            summary = posterior.get_term(label, value).summary(level=level)
            if value is not None:
                summary = pd.concat([summary], keys=[str(value)], names=["level"])
            keys = summary.index.to_frame(index=False)
            keys.columns = [f"{n}_input" if n in {*summary, "term"} else n for n in keys]
            if label.startswith("re("):
                keys = keys.astype(str).set_axis(["level", "effect"][: keys.shape[1]], axis=1)
            tables.append(
                pd.concat([keys, summary.reset_index(drop=True)], axis=1).assign(term=label)
            )
    stacked = pd.concat(tables, ignore_index=True)
    results = [name for name in stacked if name in COLUMNS]
    return stacked[[*(name for name in stacked if name not in results), *results]]
