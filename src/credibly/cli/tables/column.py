"""One column of a table, with the type that its file gave it."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from credibly._core import Indices, InputError, format_list

TEXT = pa.large_string()
MAX_LISTED_COLUMN_COUNT = 30
MAX_QUOTED_LENGTH = 80  # Of a cell in an error message.


def normalize_name(name: str) -> str:
    """Return `name` with its letter case, whitespace and Unicode composition normalized."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_columns(argument: str, keys: Sequence[str]) -> list[int]:
    """Return the indices of the columns that `argument` names, among the normalized names `keys`.

    It is a name, or else a comma-separated list of names and of patterns such as `ctrl_*`. The
    result is empty if any part matches nothing.
    """
    if (key := normalize_name(argument)) in keys:
        return [keys.index(key)]
    matches = [
        [index for index, other in enumerate(keys) if other == part or fnmatchcase(other, part)]
        for part in map(normalize_name, argument.split(","))
    ]
    return [index for indices in matches for index in indices] if all(matches) else []


def build_missing_column_error(required: Sequence[str], header: Iterable[str]) -> InputError:
    """Return an error that lists the `required` names that `header` lacks, and the header."""
    names = [name.strip() for name in header if name.strip()]
    keys = list(map(normalize_name, names))
    parts = (x for name in required if not match_columns(name, keys) for x in name.split(","))
    missing = [name for name in parts if not match_columns(name, keys)]
    return InputError(
        f"There is no column {' or '.join(map(repr, missing or required))}. "
        f"The columns are {format_list(names, MAX_LISTED_COLUMN_COUNT)}."
    )


@dataclass(frozen=True, eq=False)
class Column:
    """The unparsed values of a column.

    Attributes
    ----------
    name
        The header cell, which may be empty or shared with another column.
    values
        An Arrow array. It is text for a text file, and for a workbook column of mixed types.
    row_numbers
        The number that a spreadsheet shows for each row.
    is_typed
        Whether the file stores types, so that text is known to be text.
    is_index
        Whether pandas saved the column as an index.
    workbook_cells
        The typed cells of a workbook column.
    pandas_metadata
        The column's entry in the metadata from which pandas restores its dtypes.
    """

    name: str
    values: pa.Array
    row_numbers: Indices
    is_typed: bool = True
    is_index: bool = False
    workbook_cells: Sequence[object] | None = None
    pandas_metadata: Mapping[str, Any] | None = None

    @cached_property
    def has_numbers(self) -> bool:
        checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return any(check(self.values.type) for check in checks)

    @property
    def has_text(self) -> bool:
        return _is_text(self.values.type)

    @property
    def holds_labels(self) -> bool:
        """Whether the column labels the rows, and so is not a predictor by default."""
        return self.is_index or not self.name

    @cached_property
    def text(self) -> pa.Array:
        """The values as text, with no loss of digits."""
        return _format_values(self.values)

    def build_cell_error(self, index: int, problem: str) -> InputError:
        """Return an error that names the cell at `index`, and continues with `problem`."""
        cell = self.text[index].as_py()
        shown = cell if len(cell) <= MAX_QUOTED_LENGTH else f"{cell[:MAX_QUOTED_LENGTH]}…"
        return InputError(
            f"In column {self.name!r}, row {self.row_numbers[index]} is {shown!r}, {problem}"
        )


def _is_text(data_type: pa.DataType) -> bool:
    value_type = data_type.value_type if pa.types.is_dictionary(data_type) else data_type
    return value_type in (pa.string(), TEXT, pa.string_view(), pa.null())


def _format_values(values: pa.Array) -> pa.Array:
    data_type = values.type
    if pa.types.is_dictionary(data_type):
        return _format_values(values.dictionary_decode())
    if isinstance(data_type, pa.ExtensionType) or pa.types.is_duration(data_type):
        # A cast would give the stored integers of a period or a duration.
        return pa.array(values.to_pandas().map(str, na_action="ignore").astype("string"), TEXT)
    if pa.types.is_nested(data_type) or isinstance(data_type, pa.BaseExtensionType):
        return _format_objects(values)
    try:
        return _narrow_type(values).cast(TEXT)
    except pa.ArrowInvalid:  # Bytes that are not UTF-8.
        return _format_objects(values)


def _format_objects(values: pa.Array) -> pa.Array:
    return pa.array([None if cell is None else str(cell) for cell in values.to_pylist()], TEXT)


def _narrow_type(values: pa.Array) -> pa.Array:
    """Return equal values in a type that prints with no exponent and no zero time fields."""
    data_type = values.type
    narrower_types = []
    if pa.types.is_floating(data_type):
        narrower_types = [pa.int64()]
    elif pa.types.is_timestamp(data_type):
        narrower_types = [pa.timestamp(unit, data_type.tz) for unit in ("s", "ms")]
        narrower_types[:0] = [] if data_type.tz else [pa.date32()]
    elif pa.types.is_time(data_type):
        narrower_types = [pa.time32("s")]
    for narrower_type in narrower_types:
        with suppress(pa.ArrowInvalid):
            if pc.all(pc.equal((narrowed := values.cast(narrower_type)), values)).as_py():
                return narrowed
    return values
