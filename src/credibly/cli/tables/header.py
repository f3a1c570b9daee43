"""Location of the header row, below any titles and comments."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from credibly.cli.tables.column import match_columns, normalize_name
from credibly.cli.tables.numbers import is_number

MAX_HEADER_ROW = 100
COMMENT_MARKER = re.compile(r"\s*#+\s*")

type Row = Sequence[str]


class Header(NamedTuple):
    """A row that has the required column names.

    Attributes
    ----------
    source_index, row_index
        Its position in the argument of `find_header`.
    names
        Its cells, up to the last that is not blank.
    required_indices
        The positions of the required names.
    """

    source_index: int
    row_index: int
    names: Row
    required_indices: list[int]

    def describes(self, row: Row) -> bool:
        """Return whether `row` has a cell for each name, and a number in a required column."""
        # R writes no name for the column of row names.
        offset = max(len(strip_blank_cells(row)) - len(self.names), 0)
        return (
            offset <= 1
            and len(row) >= len(self.names)
            and any(is_number(row[index + offset]) for index in self.required_indices)
        )


def find_header(sources: Sequence[Iterable[Row]], required: Sequence[str]) -> Header | None:
    """Return the header that has the `required` names, or `None` if there is none.

    Each source is the same file split in another way, in order of preference. A title or a comment
    can have the names too, so the header is the last such row above the first row of data.
    """
    keys = list(map(normalize_name, required))
    headers: list[Header] = []
    for row_index, rows in enumerate(islice(zip_longest(*sources), 2 * MAX_HEADER_ROW)):
        for header in headers:
            if header.describes(rows[header.source_index] or ()):
                return header
        if row_index < MAX_HEADER_ROW:
            headers[:0] = [
                Header(source_index, row_index, names, indices)
                for source_index, row in enumerate(rows)
                for names in _list_interpretations(strip_blank_cells(row or ()))
                if (indices := _find_keys(names, keys))
            ]
    # No required column has a number. Later errors give the cause, such as a unit in each cell.
    return min(headers, key=lambda header: (-len(header.names), header.row_index), default=None)


def find_widest_row(rows: Iterable[Row]) -> Row:
    """Return the most probable header of a table that lacks a required name."""
    return max(islice(rows, MAX_HEADER_ROW), key=lambda row: sum(map(bool, row)), default=())


def strip_blank_cells(row: Row) -> Row:
    """Return `row` without its trailing blank cells."""
    length = len(row)
    while length and not row[length - 1].strip():
        length -= 1
    return row[:length]


def _list_interpretations(row: Row) -> list[Row]:
    """Return `row` and, if it starts with #, the header that `np.savetxt` would mean by it."""
    if not (marker := row and COMMENT_MARKER.match(row[0])):
        return [row]
    first_name = row[0][marker.end() :]
    uncommented = [first_name, *row[1:]] if first_name else row[1:]
    # "# x" is a commented name, but "#id" and "#" may be names.
    return [uncommented, row] if first_name and marker[0].endswith(" ") else [row, uncommented]


def _find_keys(names: Row, keys: list[str]) -> list[int]:
    """Return the positions of the columns that `keys` name, or an empty list if any is absent."""
    # One search of the whole row rejects most rows, which can have thousands of cells.
    joined = normalize_name(" ".join(names))
    if not all(re.split(r"[,*?\[]", key)[0].strip() in joined for key in keys):
        return []
    normalized = list(map(normalize_name, names))
    matches = [match_columns(key, normalized) for key in keys]
    return [index for indices in matches for index in indices] if all(matches) else []
