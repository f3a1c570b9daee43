"""Reading of CSV, TSV and other delimited text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from bs4 import UnicodeDammit

from credibly._core import Indices, InputError
from credibly.cli.tables.column import TEXT, Column, build_missing_column_error
from credibly.cli.tables.header import Header, Row, find_header, find_widest_row, strip_blank_cells
from credibly.cli.tables.numbers import is_number

NO_DELIMITER = "\x1f"  # A control character, which stands for a file of one column.
DELIMITERS = (NO_DELIMITER, "\t", ";", ",", "|", " ")
LINE_BREAK = re.compile(r"\r\n?|\n")
COMMENT_PATTERN = re.compile(r"\s*#+\s")
# An unquoted row number or name. A first cell such as 0.5 or 10:00 is a value in a ragged row.
ROW_NAME_PATTERN = re.compile(r"[1-9]\d*|[^\W\d].*")
SAMPLE_ROW_COUNT = 100
MAX_BLOCK_SIZE = 2**30  # Arrow and the csv module hold sizes in 32 bits.


class Record(NamedTuple):
    """One row, with the text that it was split from and the byte offset of its end."""

    cells: list[str]
    source: str
    end: int


@dataclass(frozen=True)
class Layout:
    """How the rows below the header are split.

    Attributes
    ----------
    names
        One name per cell of a row.
    required_indices
        The positions of the columns that the command names.
    is_padded
        Whether spaces after a delimiter are padding, and not part of the cell.
    first_row_number
        The number of the row below the header.
    """

    delimiter: str
    names: Row
    required_indices: list[int]
    is_padded: bool
    first_row_number: int

    def matches(self, cells: Row) -> bool:
        """Return whether there is a cell for each name, and any further cells are blank."""
        return len(strip_blank_cells(cells)) <= len(self.names) <= len(cells)

    def has_data(self, cells: Row) -> bool:
        """Return whether `cells` is a whole row, with a number in a required column."""
        return self.matches(cells) and any(is_number(cells[i]) for i in self.required_indices)


def read_delimited(data: bytes, required: Sequence[str]) -> tuple[list[Column], str]:
    """Return the columns below the header that has the `required` names, and the delimiter."""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError("The input file is not text in a known encoding. Save it as UTF-8 CSV.")
    data = text.encode().rstrip(b"\r\n")
    del text
    csv.field_size_limit(MAX_BLOCK_SIZE)
    if (header := find_header([_split_rows(data, d) for d in DELIMITERS], required)) is None:
        rows = [find_widest_row(_split_rows(data, delimiter)) for delimiter in DELIMITERS]
        # Most titles have spaces, so any other delimiter is preferred.
        widest = max(rows[:-1], key=len)
        raise build_missing_column_error(required, widest if len(widest) > 1 else rows[-1])
    delimiter = DELIMITERS[header.source_index]
    record = next(islice(_split_records(data, delimiter, True), header.row_index, None))
    body = data[record.end :]
    if delimiter in " \t" and record.source.startswith('"'):
        body = re.sub(
            rb'\\"(?=[^\t\r\n])(?! ")', b'""', body
        )  # R's write.table writes a quote as \".
    layout = _infer_layout(header, record.source, body)
    if delimiter == NO_DELIMITER and _has_numbered_rows(body):
        raise InputError(
            "Each row starts with its row number and a space, which could also be a thousands "
            "separator. Save the file as CSV, or with a name for the column of row numbers."
        )
    arrays, row_numbers = _read_regular_rows(body, layout) or _read_any_rows(body, layout)
    columns = [
        Column(name.strip(), values, row_numbers, is_typed=False)
        for name, values in zip(layout.names, arrays, strict=True)
    ]
    return columns, delimiter


def _split_records(data: bytes, delimiter: str, is_padded: bool) -> Iterator[Record]:
    lines: list[str] = []

    def read_lines() -> Iterator[str]:
        for line in io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""):
            lines.append(line)
            if delimiter == " " and "\t" in line and len(lines) == 1:
                line = re.sub(r'("[^"]*"?)|\t', lambda match: match[1] or " ", line)
            yield line

    end = 0
    for cells in csv.reader(read_lines(), delimiter=delimiter, skipinitialspace=is_padded):
        source = "".join(lines)
        lines.clear()
        end += len(source.encode())
        if delimiter == " " and source.rstrip("\r\n").endswith((" ", "\t")):
            cells.pop()  # Spaces at the end of a line do not delimit an empty cell.
        yield Record(cells, source, end)


def _split_rows(data: bytes, delimiter: str) -> Iterator[Row]:
    return (record.cells for record in _split_records(data, delimiter, is_padded=True))


def _infer_layout(header: Header, header_source: str, body: bytes) -> Layout:
    delimiter = DELIMITERS[header.source_index]
    is_padded = delimiter == " " or (
        header_source.count(f"{delimiter} ") >= max(len(header.names) - 1, 1)
    )
    layout = Layout(
        delimiter, header.names, header.required_indices, is_padded, header.row_index + 2
    )
    records = islice(_split_records(body, delimiter, is_padded), SAMPLE_ROW_COUNT)
    sample = [r for r in records if r.cells and not COMMENT_PATTERN.match(r.source)]
    # R never ends the header with a delimiter, as a spreadsheet does above an unnamed column.
    if header_source.rstrip().endswith(delimiter) or header_source.rstrip("\r\n").endswith("\t"):
        return layout
    if not _has_row_names(sample, layout):
        return layout
    indices = [index + 1 for index in header.required_indices]
    return replace(layout, names=["", *header.names], required_indices=indices)


def _has_row_names(sample: list[Record], layout: Layout) -> bool:
    """Return whether the rows start with distinct labels that the header omits, as R's do."""
    labels = [record.cells[0] for record in sample]
    is_quoted = all(record.source.startswith('"') for record in sample)
    return (
        {len(record.cells) for record in sample} == {len(layout.names) + 1}
        and any(record.cells[-1].strip() for record in sample)
        and len(set(labels)) == len(labels)
        and (is_quoted or all(map(ROW_NAME_PATTERN.fullmatch, labels)))
        # Otherwise the extra comma could be a decimal comma.
        and (
            layout.delimiter != ","
            or any(re.search(r'^"|\d\.\d', record.source) for record in sample)
        )
    )


def _has_numbered_rows(body: bytes) -> bool:
    return bool(re.match(rb"1 .*\s+2 .*\s+3 ", body[:1000]))


def _read_regular_rows(body: bytes, layout: Layout) -> tuple[list[pa.Array], Indices] | None:
    """Return the result of `_read_any_rows` 20 times faster, if each line is a whole row."""
    may_have_comments = b"#" in body and re.search(rb"#\s", body)
    if layout.is_padded or may_have_comments or (len(layout.names) == 1 and b'""' in body):
        return None
    names = list(map(str, range(len(layout.names))))
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_BLOCK_SIZE),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
        line_count = 1 + body.count(b"\n")
        if b"\r" in body:
            line_count += body.count(b"\r") - body.count(b"\r\n")
        if table.num_rows == line_count:
            arrays = [column.combine_chunks() for column in table.columns]
            return arrays, layout.first_row_number + np.arange(line_count)
    return None


def _read_any_rows(body: bytes, layout: Layout) -> tuple[list[pa.Array], Indices]:
    """Return the columns and their row numbers, without empty lines and comments."""
    column_count = len(layout.names)
    cells: list[str] = []
    row_numbers = []
    records = _split_records(body, layout.delimiter, layout.is_padded)
    for row_number, record in enumerate(records, layout.first_row_number):
        if column_count == 1 and record.source.strip() == '""':
            record.cells[0] = "NA"  # This is how pandas writes a missing value in a single column.
        if not any(map(str.strip, record.cells)) or _is_comment(record, layout, row_number):
            continue
        _check_record(record, layout, row_number)
        cells += record.cells[:column_count]
        row_numbers.append(row_number)
    arrays = [pa.array(cells[index::column_count], TEXT) for index in range(column_count)]
    return arrays, np.array(row_numbers, np.intp)


def _is_comment(record: Record, layout: Layout, row_number: int) -> bool:
    if not record.source.lstrip().startswith("#") or _count_lines(record) > 1:
        return False
    if not COMMENT_PATTERN.match(record.source):
        # A label such as #12 and an error such as #REF! are cells.
        return len(record.cells) == 1 < len(layout.names)
    if layout.has_data(record.cells) and all(
        record.cells[index] != record.cells[0] for index in layout.required_indices
    ):
        raise InputError(
            f"Row {row_number} starts with {record.cells[0]!r}, so it could be a comment or data. "
            "Delete the row, or put its first cell in quotes."
        )
    return True


def _check_record(record: Record, layout: Layout, row_number: int) -> None:
    """Raise unless `record` is one row, with one cell for each name."""
    cells, column_count = record.cells, len(layout.names)
    is_ragged = not layout.matches(cells)
    if _count_lines(record) > 1 and (is_ragged or _contains_rows(cells, layout)):
        raise InputError(
            f"Row {row_number} has an unclosed quote, which joins it to the following rows. Delete "
            'the quote, or write it twice inside a quoted cell, as in "5"" disk".'
        )
    if is_ragged:
        remedy = (
            "Name every column, and quote any cell that contains the delimiter."
            if len(cells) > column_count
            else "Write NA for a missing value, close any unclosed quote, and quote any name that "
            "contains the delimiter. Delete a footnote, or start it with #."
        )
        raise InputError(
            f"Row {row_number} has {'more' if len(cells) > column_count else 'fewer'} cells "
            f"({len(cells):,}) than the header has names ({column_count:,}). {remedy}"
        )


def _count_lines(record: Record) -> int:
    return 1 + len(LINE_BREAK.findall(record.source.rstrip("\r\n")))


def _contains_rows(cells: Row, layout: Layout) -> bool:
    """Return whether the lines of a multiline cell, in that cell's position, would be data rows."""
    for index, cell in enumerate(cells):
        if len(lines := LINE_BREAK.split(cell)) > 1:
            splitter = None if layout.delimiter == " " else layout.delimiter
            first, *middle, last = (line.split(splitter) or [""] for line in lines)
            rows = [[""] * index + first, last + [""] * (len(cells) - index - 1), *middle]
            if all(map(layout.matches, rows[:2])) and any(map(layout.has_data, rows)):
                return True
    return False
