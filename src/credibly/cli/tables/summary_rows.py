"""Detection of a closing row that holds the sum or the mean of the rows above it."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from credibly._core import Floats, InputError
from credibly.cli.tables.column import Column
from credibly.cli.tables.numbers import is_number

CLOSING_ROW_COUNT = 3  # A total can precede a mean and a footnote.
MIN_ROW_COUNT = 4  # The sum of fewer values is too often equal to the next by chance.
MAX_COMPARED_ROW_COUNT = 1000  # Of the labels above, which show what a regular label is.
TOTAL_PATTERN = re.compile(r"((grand |sub-?)?totals?|sum|average):?", re.IGNORECASE)
# The stems of "total" and "mean" in other languages. These are also ordinary labels.
LABEL_PATTERN = re.compile(
    r"tot|s[uo]m|gesamt|razem|celkem|yhteensä|összes|toplam|итог|всего|[合总總][计計]|합계"
    r"|m[eé]di|mean|avg|moyen|mittel|durchschn|gemiddeld|promedio|średni|средн|平均|평균",
    re.IGNORECASE,
)
# A data row is refused with at most this probability, or the second if its label is irregular.
MAX_COINCIDENCE, MAX_IRREGULAR_COINCIDENCE = 1e-3, 0.1


def check_closing_rows(columns: Sequence[Column], numbers: Mapping[int, Floats]) -> None:
    """Raise if one of the last rows summarizes those above. `numbers` are the columns in use."""
    row_count = len(columns[0].values)
    values = np.reshape(list(numbers.values()), (len(numbers), row_count))
    for index in range(max(row_count - CLOSING_ROW_COUNT, 0), row_count):
        label = (columns[0].text[index].as_py() or "").strip()
        labels = (
            c for j, c in enumerate(columns) if j not in numbers or np.isnan(numbers[j][index])
        )
        if TOTAL_PATTERN.fullmatch(label) or _is_summary(labels, values, index):
            raise InputError(
                f"Row {columns[0].row_numbers[index]}{f', {label!r},' if label else ''} appears "
                "to be a total or a mean of the rows above, and would be fitted as data. Delete "
                "it, or pass --keep-totals if it is data."
            )


def _is_summary(labels: Iterable[Column], values: Floats, index: int) -> bool:
    is_testable = np.isfinite(values[:, index]) & (
        np.isfinite(values[:, :index]).sum(axis=1) >= MIN_ROW_COUNT
    )
    rows = values[is_testable, : index + 1]
    if not len(rows):
        return False
    # The first column nearly always fails to match, and a table can have thousands.
    matches = list(
        takewhile(lambda p: p < 1, (_compute_coincidence(r, is_strict=True) for r in rows))
    )
    if len(matches) == len(rows) and math.prod(matches) < MAX_COINCIDENCE:
        return True
    if not any(_is_irregular(column, index) for column in labels):
        return False
    coincidence = min(_compute_coincidence(row, is_strict=False) for row in rows)
    return coincidence * len(rows) < MAX_IRREGULAR_COINCIDENCE


def _compute_coincidence(values: Floats, *, is_strict: bool) -> float:
    """Return the probability that a data value is as near a statistic as the last of `values` is.

    It is 1 if that value is not the sum or the mean of the others, up to its own rounding and,
    unless `is_strict`, theirs. Data are modeled as a Cauchy distribution, or by their ties.
    """
    last, above = float(values[-1]), values[:-1][np.isfinite(values[:-1])]
    last_unit = _get_rounding_unit(last)
    unit = min(map(_get_rounding_unit, above[-20:].tolist()))
    with np.errstate(all="ignore"):
        total = float(above.sum())
        # The error of a sum of n rounded values has the sd unit · sqrt(n / 12).
        for statistic, error_sd in (
            (total, unit * math.sqrt(len(above) / 12)),
            (total / len(above), unit / math.sqrt(12 * len(above))),
        ):
            tolerance = min(last_unit, unit) / 2 if is_strict else last_unit / 2 + 3 * error_sd
            if (error := abs(last - statistic)) <= tolerance + 1e-12 * abs(last):
                width = max(2 * error, min(last_unit, unit), 1e-12 * abs(last))
                scale = above.std() + width
                density = 1 / (math.pi * scale * (1 + ((last - np.median(above)) / scale) ** 2))
                return max(float(width * density), float(np.mean(abs(above - last) <= width / 2)))
    return 1.0


def _get_rounding_unit(value: float) -> float:
    """Return the place value of the last decimal of `value`, which is 1 for an integer."""
    return 10.0 ** min(int(Decimal(repr(value)).normalize().as_tuple().exponent), 0)


def _is_irregular(column: Column, index: int) -> bool:
    """Return whether the cell at `index` names a statistic, or is unlike every cell above it."""
    cell = column.values[index].as_py() if column.has_numbers else column.text[index].as_py()
    if cell is not None and (column.has_numbers or is_number(cell)):
        return False
    above = pc.utf8_trim_whitespace(
        column.text[max(index - MAX_COMPARED_ROW_COUNT, 0) : index].fill_null("")
    )
    if pc.index(above, cell := (cell or "").strip()).as_py() >= 0:
        return False
    if not cell or LABEL_PATTERN.match(cell):
        return True
    are_numbered = pc.all(pc.match_substring_regex(above, r"\d")).as_py()
    are_repeated = pc.min(pc.value_counts(above).field("counts")).as_py() > 1
    return bool((are_numbered and not re.search(r"\d", cell)) or are_repeated)
