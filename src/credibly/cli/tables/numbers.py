"""Number parsing with locale-dependent decimal and thousands separators."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly._core import Floats, Mask
from credibly.cli.tables.column import TEXT, Column

MISSING_VALUE_TOKENS = pa.array(
    [
        *("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "nd", "missing", "\\n"),
        *("-", "--", "–", "—", ".", "?"),
    ],
    TEXT,
)
# The spellings of 0 and 1, in English, German, French, Spanish, Italian, Portuguese and Dutch.
BOOLEAN_TOKENS = [
    *(("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("nein", "ja"), ("nee", "ja")),
    *(("falsch", "wahr"), ("non", "oui"), ("faux", "vrai"), ("no", "sí"), ("no", "sì")),
    *(("no", "si"), ("não", "sim")),
]
# The thousands separators that are valid with each decimal separator.
THOUSANDS_PATTERNS = {"point": "[, '’\u00a0\u202f]", "comma": "[. '’\u00a0\u202f]"}
SAMPLE_SIZE = 10


def _build_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
    magnitude = rf"(?:{integer}(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:[eE][-+−]?[0-9]+)?"
    return re.compile(rf"^[-+−]?(?:{magnitude}|(?i:inf(?:inity)?))$")


NUMBER_PATTERNS = {
    "point": _build_number_pattern(r"\.", THOUSANDS_PATTERNS["point"]),
    "comma": _build_number_pattern(",", THOUSANDS_PATTERNS["comma"]),
}


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal separator."""
    return any(pattern.match(cell.strip()) for pattern in NUMBER_PATTERNS.values())


def normalize_cells(text: pa.Array) -> pa.Array:
    """Return `text` without surrounding whitespace, and with null for each missing value."""
    stripped = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.utf8_lower(stripped), MISSING_VALUE_TOKENS), None, stripped)


def _try_cast(text: pa.Array) -> pa.Array | None:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


class NumberParser:
    """A parser for one column. A `separator` argument is "point" or "comma".

    Only text is parsed. A cell that its file stores as a number keeps that value.
    """

    def __init__(self, column: Column) -> None:
        self.column = column

    @cached_property
    def valid_separators(self) -> tuple[str, ...]:
        """The decimal separators with which every non-missing cell is a number."""
        return tuple(filter(self._is_valid, NUMBER_PATTERNS))

    @cached_property
    def separator_index(self) -> int | None:
        """The index of the first text cell with a point or a comma."""
        if self._plain_numbers is not None and b"." not in bytes(self._text.buffers()[2] or b""):
            return None  # A column of integers. This test is ten times faster for a short one.
        matches = pc.or_(*(pc.match_substring(self._text, mark) for mark in ".,"))
        return index if (index := int(pc.index(matches, True).as_py())) >= 0 else None

    @property
    def has_comma(self) -> bool:
        return bool(pc.any(pc.match_substring(self._text, ",")).as_py())

    def guess_separator(self) -> str:
        """Return the decimal separator with which the fewest cells are invalid."""
        return min(NUMBER_PATTERNS, key=lambda separator: self.find_invalid_cells(separator).sum())

    def is_majority_numeric(self) -> bool:
        """Return whether more than half of the non-missing cells are numbers."""
        if self.valid_separators:
            return True
        invalid_count = self.find_invalid_cells(self.guess_separator()).sum()
        return bool(2 * invalid_count < pc.count(normalize_cells(self.column.text)).as_py())

    def find_invalid_cells(self, separator: str) -> Mask:
        matches = pc.match_substring_regex(self._text, NUMBER_PATTERNS[separator].pattern)
        return ~np.asarray(matches.fill_null(True), np.bool_)

    def to_floats(self, separator: str) -> Floats:
        """Return the numbers, with NaN for missing values. `separator` must be valid."""
        numbers = self._plain_numbers
        if numbers is None or (separator == "comma" and self.separator_index is not None):
            ungrouped = pc.replace_substring_regex(self._text, THOUSANDS_PATTERNS[separator], "")
            plain = pc.replace_substring(pc.replace_substring(ungrouped, ",", "."), "−", "-")
            numbers = plain.cast(pa.float64())
        if self._stored_numbers is not None:
            numbers = pc.coalesce(self._stored_numbers, numbers)
        return np.asarray(numbers.to_numpy(zero_copy_only=False))

    def parse_booleans(self) -> Floats | None:
        """Return 0 and 1 if every non-missing cell is from one pair such as no and yes."""
        text = pc.utf8_lower(normalize_cells(self.column.text))
        tokens = set(pc.unique(text.drop_null()).to_pylist())
        for pair in BOOLEAN_TOKENS:
            if tokens <= set(pair):
                return np.asarray(pc.index_in(text, pa.array(pair, TEXT)).cast(pa.float64()))
        return None

    @cached_property
    def _stored_numbers(self) -> pa.Array | None:
        """The cells that are stored as numbers, with null for the others."""
        column = self.column
        if column.has_numbers:
            # Arrow's direct conversion of a decimal is not correctly rounded.
            source = column.text if pa.types.is_decimal(column.values.type) else column.values
            return source.cast(pa.float64(), safe=False)
        if column.workbook_cells is None:
            return None
        cells = [cell if type(cell) in (int, float) else None for cell in column.workbook_cells]
        return pa.array(cells, pa.float64())

    @cached_property
    def _text(self) -> pa.Array:
        """The cells to parse, with null for missing values and stored numbers."""
        if self.column.has_numbers:
            return pa.nulls(len(self.column.values), TEXT)
        if self._verbatim_numbers is not None:
            return self.column.text
        text = normalize_cells(self.column.text)
        stored = self._stored_numbers
        return text if stored is None else pc.if_else(stored.is_valid(), None, text)

    @cached_property
    def _plain_numbers(self) -> pa.Array | None:
        """The numbers if all are in Python's syntax, which needs no regular expression."""
        return _try_cast(self._text) if self._verbatim_numbers is None else self._verbatim_numbers

    @cached_property
    def _verbatim_numbers(self) -> pa.Array | None:
        """The numbers if no cell even needs to be stripped or marked as missing."""
        return _try_cast(self.column.text) if self._stored_numbers is None else None

    def _is_valid(self, separator: str) -> bool:
        if self._plain_numbers is not None and (
            separator == "point" or self.separator_index is None
        ):
            return True
        # A few cells nearly always exclude an invalid separator, which avoids a full scan.
        sample = filter(None, self._text[:SAMPLE_SIZE].to_pylist())
        if not all(map(NUMBER_PATTERNS[separator].match, sample)):
            return False
        return not self.find_invalid_cells(separator).any()
