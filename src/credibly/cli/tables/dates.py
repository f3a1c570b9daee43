"""Date parsing. A column has one format, which is inferred from all its rows or is given."""

import calendar
import re
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from credibly._core import Floats, InputError
from credibly.cli.tables.column import Column
from credibly.cli.tables.numbers import normalize_cells

# For each value of --dates, the order of the day, the month and the year.
FIELD_ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
# Python's calendar is in English unless a program sets a locale.
MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_name) if name}
WEEKDAYS = {name.lower(): number for number, name in enumerate(calendar.day_name)}
TIME_PATTERN = re.compile(
    r"(?:(?<=\d)T|\bat\s+)?(?<!\d)(\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?(?:\s*[ap]m)?|\s*[ap]m\b)"
    r"(?:\s*(?:Z\b|UTC|GMT))?(?:\s*[-+]\d\d(?::?\d\d)?\b)?)",
    re.IGNORECASE,
)
FIELD_PATTERN = re.compile(r"q[1-4]|[0-9]+|[^\W\d_]+")
ORDINAL_SUFFIX_PATTERN = re.compile(r"(?<=\d)(st|nd|rd|th)\b")

YEAR, MONTH, DAY = r"(19|20)\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
# Formats whose values are also numbers. The first are unmistakable, and the others need --dates.
COMPACT_FORMATS = {
    "%Y%m%d": YEAR + MONTH + DAY,
    "%Y%m%d%H": rf"{YEAR}{MONTH}{DAY}\d\d",
    "%Y%m%d%H%M": rf"{YEAR}{MONTH}{DAY}\d{{4}}",
    "%Y%m%d%H%M%S": rf"{YEAR}{MONTH}{DAY}\d{{6}}",
    "%Y%m": YEAR + MONTH,
    "%m.%Y": rf"{MONTH}\.{YEAR}",
}
AMBIGUOUS_COMPACT_FORMATS = {
    "%y%m%d": rf"\d\d{MONTH}{DAY}",
    "%d%m%y": rf"{DAY}{MONTH}\d\d",
    "%m%d%y": rf"{MONTH}{DAY}\d\d",
    "%d%m%Y": DAY + MONTH + YEAR,
    "%m%d%Y": MONTH + DAY + YEAR,
}
MIN_AMBIGUOUS_MONTH_COUNT = 3  # With fewer distinct months, the values are likely serial numbers.
# Excel counts 29 February 1900, which did not exist, so its serials are valid from 1 March.
EXCEL_EPOCH, MIN_SERIAL, MAX_SERIAL = np.datetime64("1899-12-30", "ms"), 61, 2_958_466


class DateFields(NamedTuple):
    """The parts of a written date, before an order gives them a meaning."""

    fields: list[str]
    weekday: int | None
    time: str

    @property
    def layout(self) -> tuple[bool, ...]:
        return tuple(map(str.isdigit, self.fields))


def check_date_format(date_format: str | None) -> None:
    """Raise unless `date_format` is a valid value of --dates."""
    if date_format in (None, *FIELD_ORDERS, "excel", "none"):
        return
    try:
        if is_valid := bool(re.search("%[YyG]", str(date_format))):
            pd.to_datetime(["1"], format=date_format, errors="coerce")
    except ValueError, re.error:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"--dates must be {', '.join(FIELD_ORDERS)}, excel, none, or a format with a year such "
            f"as %d/%m/%Y, but it is {date_format!r}."
        )


def convert_excel_serials(column: Column, serials: Floats) -> pd.Series:
    """Return the dates that are `serials` days after Excel's epoch."""
    if (is_invalid := (serials < MIN_SERIAL) | (serials >= MAX_SERIAL)).any():
        raise column.build_cell_error(
            int(is_invalid.argmax()), "which is not an Excel date. Correct it, or omit --dates."
        )
    return pd.Series(EXCEL_EPOCH + np.round(serials * 86_400_000).astype("m8[ms]"))


def parse_formatted_dates(column: Column, date_format: str) -> pd.Series:
    """Parse every row with the `strptime` format `date_format`."""
    dates = _apply_format(cells := _get_cells(column), date_format)
    if (is_invalid := dates.isna() & cells.notna()).any():
        raise column.build_cell_error(
            int(is_invalid.argmax()),
            f"which does not match --dates {date_format}. Write every date in that format.",
        )
    return dates


def parse_compact_dates(column: Column) -> pd.Series | None:
    """Parse a column of numbers such as 20200131. Return `None` unless all of them are dates."""
    sample = column.values[:20]
    sample_cells = _get_cells(Column(column.name, sample, column.row_numbers)).dropna().tolist()
    for date_format, pattern in (COMPACT_FORMATS | AMBIGUOUS_COMPACT_FORMATS).items():
        if not all(re.fullmatch(pattern, cell) for cell in sample_cells):
            continue
        cells = _get_cells(column)
        dates = _apply_format(cells.where(cells.str.fullmatch(pattern)), date_format)
        if not dates.count() == cells.count() > 0:
            continue
        if date_format in COMPACT_FORMATS:
            return dates
        if dates.dt.month.nunique() >= MIN_AMBIGUOUS_MONTH_COUNT and dates.dt.day.nunique() > 3:
            raise column.build_cell_error(
                int(cells.notna().argmax()),
                "and every row could be a date or a number. Pass the format, as in --dates "
                f"{date_format}, or --dates none for numbers.",
            )
    return None


def parse_dates(column: Column, date_order: str | None) -> pd.Series:
    """Parse a column of dates. `date_order` is a key of `FIELD_ORDERS`, or `None` to infer it."""
    cells = _get_cells(column)
    # pandas would read "now" and "today" as ISO 8601.
    dates = _apply_format(cells.where(cells.str.match(r"\d{4}")), "ISO8601")
    if dates.count() == cells.count():
        return dates
    distinct = cells.dropna().drop_duplicates()
    parts = dict(zip(distinct.index.tolist(), map(_split_date, distinct), strict=True))
    days = _select_order(column, parts, date_order)
    iso_text = [f"{day} {part.time}" for day, part in zip(days, parts.values(), strict=True)]
    moments = _apply_format(pd.Series(iso_text, distinct.index), "mixed")
    if moments.isna().any():
        raise column.build_cell_error(
            int(distinct.index[moments.isna()][0]), "whose time is invalid. Correct it."
        )
    return cells.map(moments.set_axis(distinct.tolist()))


def _get_cells(column: Column) -> pd.Series:
    return pd.Series(normalize_cells(column.text), dtype="string")


def _apply_format(cells: pd.Series, date_format: str) -> pd.Series:
    """Return NaT for each cell that does not match. Times with a zone become naive UTC."""
    dates = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    return dates.dt.tz_localize(None)


def _split_date(cell: str) -> DateFields:
    before, time, after = (*TIME_PATTERN.split(cell, maxsplit=1), "", "")[:3]
    time = re.sub(r"(?i)(UTC|GMT)\s*(?=[-+])", "", time)  # dateutil would negate the offset.
    text = ORDINAL_SUFFIX_PATTERN.sub("", f"{before} {after}".lower())
    fields = FIELD_PATTERN.findall(text)
    if fields and (weekday := _look_up_name(fields[0], WEEKDAYS)) is not None:
        return DateFields(fields[1:], weekday, time)
    return DateFields(fields, None, time)


def _look_up_name(field: str, numbers: dict[str, int]) -> int | None:
    """Return the number of the name that `field` abbreviates to three letters or more."""
    if len(field) < 3 or field.isdigit():
        return None
    return next((number for name, number in numbers.items() if name.startswith(field)), None)


def _select_order(
    column: Column, parts: dict[int, DateFields], date_order: str | None
) -> list[date]:
    """Return the dates under the one order of fields that is valid for all `parts`."""
    indices = list(parts)
    layout = parts[indices[0]].layout
    candidates: dict[str, list[date]] = {
        name: [] for name in FIELD_ORDERS if date_order in (None, name)
    }
    for index, part in parts.items():
        days = {name: _build_date(part, order) for name, order in FIELD_ORDERS.items()}
        if not any(days.values()):
            raise column.build_cell_error(
                index,
                "which is neither a number nor a date. Write a date with its year, as in "
                "2024-01-31 or 2024-01-31 07:30, or pass its format, as in --dates %d/%m/%Y.",
            )
        for name in list(candidates):
            if (day := days[name]) and part.layout == layout:
                candidates[name].append(day)
            else:
                del candidates[name]
        if not candidates:
            source = f"--dates {date_order}" if date_order else "an earlier row"
            raise column.build_cell_error(
                index,
                f"whose format conflicts with {source}. Write every date in the same format.",
            )
    if len(candidates) > 1 and _is_year_last(candidates, column.text[indices[0]].as_py(), layout):
        candidates.pop("year-first")
    for index, *alternatives in zip(indices, *candidates.values(), strict=True):
        if len(set(alternatives)) > 1:
            options = " or ".join(f"--dates {name}" for name in candidates)
            raise column.build_cell_error(
                index, f"whose order of fields is ambiguous. Pass {options}."
            )
    _, selected = candidates.popitem()
    if layout == (False, True) and _could_lack_years(parts, selected):
        raise column.build_cell_error(
            indices[0],
            "whose number could be a day or a year. Write four-digit years, or pass the format, "
            "as in --dates %b-%y.",
        )
    for index, day in zip(indices, selected, strict=True):
        if 2040 < day.year < 2069 and str(day.year) not in parts[index].fields:
            raise column.build_cell_error(
                index, "whose century is ambiguous. Write four-digit years."
            )
    return selected


def _could_lack_years(parts: dict[int, DateFields], dates: list[date]) -> bool:
    """Return whether cells such as Jan-10 are more like days than like a run of months."""
    if any(
        len(part.fields[1]) > 2 or int(part.fields[1]) not in range(1, 32)
        for part in parts.values()
    ):
        return False
    months = sorted(12 * day.year + day.month for day in dates)
    return len(months) < 2 or bool(np.median(np.diff(months)) > 3)


def _is_year_last(candidates: dict[str, list[date]], cell: str, layout: tuple[bool, ...]) -> bool:
    """Return whether dates that are also valid with a two-digit year first have the year last.

    With a month name they do. With slashes or points they do if that gives the shorter time span:
    days read as years spread a series over decades. Hyphens are as common with the year first.
    """
    if "year-first" not in candidates:
        return False
    spans = {name: max(days) - min(days) for name, days in candidates.items()}
    return not all(layout) or ("-" not in cell[:3] and min(spans.values()) < spans["year-first"])


def _build_date(part: DateFields, order: str) -> date | None:
    """Return the date that `part` denotes under `order`, or `None` if it is invalid."""
    if len(part.fields) == 2:
        # A month or a quarter, and a year. 13-Jan and 01/02 have no year.
        is_year_first = len(part.fields[0]) == 4 and part.layout[0]
        has_year = is_year_first or not part.layout[0] or len(part.fields[1]) == 4
        order = "" if not has_year else "ym" if is_year_first else "my"
    if len(part.fields) != len(order) or not order:
        return None
    fields = {"d": "1"} | dict(zip(order, part.fields, strict=True))
    year, month, day = fields["y"], fields["m"], fields["d"]
    if len(year) not in (2, 4) or len(day) > 2 or (month.isdigit() and len(month) > 2):
        return None
    try:
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        is_quarter = month.startswith("q") and len(order) == 2
        number = (
            3 * int(month[1:]) - 2 if is_quarter else _look_up_name(month, MONTHS) or int(month)
        )
        result = date(century + int(year), number, int(day))
    except ValueError:
        return None
    return result if part.weekday in (None, result.weekday()) else None
