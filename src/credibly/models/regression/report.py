"""The report of a sparse regression."""

import numpy as np

from credibly._core import format_count, format_list, format_prior
from credibly.design.encoding import DesignEncoder
from credibly.inference.variable_selection.model import SelectionResult
from credibly.models.regression.design import ProjectedDesign
from credibly.posterior import FitReport, ReportEntry, describe_missing_rows
from credibly.priors import Law, SizePrior

EXACT_FIT_TOLERANCE = 1e-4  # A smaller ratio of the noise sd to the sd of y is rounding error.


def build_report(
    design: ProjectedDesign,
    encoder: DesignEncoder,
    result: SelectionResult,
    *,
    size_prior: SizePrior,
    slab: Law,
    noise_sd: float,
    is_noise_known: bool,
    missing_count: int,
) -> FitReport:
    """Return the report of a fit. `slab` is as specified, so its scale may be `None`."""
    names, statistics = encoder.names, design.statistics
    excluded = np.setdiff1d(np.arange(len(names)), np.r_[design.candidates, design.forced])
    is_constant = statistics.diagonal[excluded] == 0
    column_lists = {
        "constant_columns": ("Excluded as constant", [names[j] for j in excluded[is_constant]]),
        "dependent_columns": (
            "Excluded as linearly dependent on the forced columns",
            [names[j] for j in excluded[~is_constant]],
        ),
        "identifier_columns": ("Excluded as text unique to each row", list(encoder.identifiers)),
        "categorical_columns": (
            "Encoded as categorical",
            [name for name in encoder.levels if name not in encoder.identifiers],
        ),
        "forced_columns": ("Forced into every model", [names[j] for j in design.forced]),
    }
    details = describe_missing_rows(missing_count) + [
        ReportEntry(key, f"{heading}: {format_list(columns)}.", columns)
        for key, (heading, columns) in column_lists.items()
        if columns
    ]
    if duplicate_count := len(design.candidates) - len(np.unique(design.representatives)):
        text = f"Duplicates, given equal probabilities: {format_count(duplicate_count, 'column')}."
        details.append(ReportEntry("duplicate_columns", text, duplicate_count))
    fitted_slab = slab.with_scale(result.slab_scale)
    details += [
        ReportEntry(
            "noise",
            f"Noise sd: {noise_sd:.3g}, {'specified' if is_noise_known else 'estimated'}.",
            noise_sd,
        ),
        ReportEntry(
            "prior",
            f"Prior: {format_prior(size_prior)} and {format_prior(fitted_slab)}"
            f"{'' if slab.scale else '; scale estimated'}.",
            (size_prior, fitted_slab),
        ),
        ReportEntry(
            "method",
            f"Sampled: {result.diagnostics}; "
            f"inclusion probabilities ± {result.inclusion_error:.1g}.",
            "mcmc",
        )
        if result.diagnostics
        else ReportEntry(
            "method",
            f"Exact: enumerated {format_count(len(result.support_probabilities), 'model')}.",
            "enumeration",
        ),
    ]
    warnings = []
    if (
        not is_noise_known
        and noise_sd**2 < EXACT_FIT_TOLERANCE**2 * statistics.yty / statistics.row_count
    ):
        text = "X fits y exactly. Check whether X contains y, or a linear combination involving y."
        warnings.append(ReportEntry("exact_fit", text, noise_sd))
    return FitReport(
        f"Sparse regression: {format_count(statistics.row_count, 'row')}, "
        f"{format_count(len(names), 'column')}",
        details,
        warnings,
    )
