"""The report of a fit: text for people, with a key and a value for each line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from credibly._core import Indices, escape_controls, format_count, format_list
from credibly.inference.mcmc.diagnostics import Diagnostics

MAX_LISTED_OUTLIER_COUNT = 5
FEATURE_COLUMNS = ("kind", "probability", "position", "low", "high", "size")


class ReportEntry(NamedTuple):
    """One line of a report.

    Attributes
    ----------
    key
        A stable identifier, such as `"outliers"`.
    text
        The line as it is printed.
    value
        The quantity that the line describes.
    """

    key: str
    text: str
    value: Any = True


@dataclass(frozen=True)
class FitReport:
    """What was fitted and how, and any evidence that the data contradict the model.

    `report[key]` is the value of a detail or warning, and `key in report` tests for one.
    """

    title: str
    details: Sequence[ReportEntry] = ()
    warnings: Sequence[ReportEntry] = ()

    def __getitem__(self, key: str) -> Any:
        return {entry.key: entry.value for entry in (*self.details, *self.warnings)}[key]

    def __contains__(self, key: object) -> bool:
        return any(entry.key == key for entry in (*self.details, *self.warnings))

    @property
    def cautions(self) -> tuple[str, ...]:
        """The text of each warning."""
        return tuple(entry.text for entry in self.warnings)

    def format(self, *results: str) -> str:
        """Return the report as text, with the lines `results` between details and warnings."""
        details = (entry.text for entry in self.details)
        warnings = (f"Warning: {entry.text}" for entry in self.warnings)
        return escape_controls("\n  ".join([self.title, *details, *results, *warnings]))

    def derive(self, title: str) -> FitReport:
        """Return the report of a quantity derived from this fit, which keeps its warnings."""
        return FitReport(title, [ReportEntry("source", self.title, self.title)], self.warnings)


def describe_sampler(diagnostics: Diagnostics | None) -> list[ReportEntry]:
    """Return the entry for the sampler's diagnostics, or no entry if there was no sampler."""
    return [ReportEntry("sampler", f"Sampler: {diagnostics}.", diagnostics)] if diagnostics else []


def describe_outliers(outliers: Indices, *, is_robust: bool = False) -> list[ReportEntry]:
    """Return the entry for the input rows `outliers`, or no entry if there are none."""
    text = (
        f"{format_count(len(outliers), 'gross outlier')}, in row "
        f"{format_list(outliers.tolist(), MAX_LISTED_OUTLIER_COUNT)} (from 0), kept in the fit."
    )
    if not is_robust:
        text += " For a fit that resists outliers, use the student family."
    return [ReportEntry("outliers", text, len(outliers))] if len(outliers) else []


def describe_missing_rows(missing_count: int) -> list[ReportEntry]:
    """Return the entry for incomplete rows, or no entry if there are none."""
    text = f"Excluded for a missing value: {format_count(missing_count, 'row')}."
    return [ReportEntry("missing_rows", text, missing_count)] if missing_count else []
