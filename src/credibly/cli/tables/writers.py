"""Table output. No value changes, and a spreadsheet never evaluates text as a formula."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
lazy import xlsxwriter

from credibly import InputError
from credibly.cli.tables.column import TEXT, Column
lazy from credibly.cli.tables.parquet import encode_parquet

# A spreadsheet evaluates a cell with one of these prefixes, unless it is a number or only a sign.
FORMULA_PATTERN = r"^\s*[-=+@]\s*\S|^[\t\r]"
NUMBER_PATTERN = r"^ *[-+]([0-9.,' ]+([eE][-+]?[0-9]+)?%?|[Ii]nf(inity)?|-+)$"
# The types that text is converted to, if they print as the same text.
INFERRED_TYPES = (pa.int64(), pa.float64(), pa.date32(), pa.timestamp("s"), pa.timestamp("ms"))

MAX_SHEET_ROW_COUNT, MAX_SHEET_COLUMN_COUNT, MAX_CELL_LENGTH = 1_048_576, 16_384, 32_767
MAX_SHEET_INTEGER = 10**15 - 1  # A spreadsheet keeps 15 digits.
MIN_SHEET_DATE = date(1900, 3, 1)
TEMPORAL_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def encode_table(columns: Sequence[Column], suffix: str) -> bytes:
    """Return the contents of a file whose `suffix` is .csv, .tsv, .xlsx or .parquet."""
    if suffix == ".xlsx":
        return _encode_workbook(columns)
    if suffix == ".parquet":
        return encode_parquet(
            [c if c.is_typed else replace(c, values=_infer_type(c.text)) for c in columns]
        )
    return _encode_delimited(columns, "\t" if suffix == ".tsv" else ",")


def _infer_type(text: pa.Array) -> pa.Array:
    """Return `text` as numbers or dates if they print as the same text, and unchanged otherwise."""
    cells = pc.if_else(pc.equal(text, ""), None, text)
    for data_type in INFERRED_TYPES:
        with suppress(pa.ArrowInvalid):
            if (values := cells.cast(data_type)).cast(TEXT).equals(cells):
                return values
    return text


def _encode_delimited(columns: Sequence[Column], delimiter: str) -> bytes:
    """Return CSV or TSV with minimal quoting.

    Arrow formats numbers ten times as fast as pandas, but its CSV writer quotes all text or none.
    """
    header = _escape_fields(pa.array([column.name for column in columns], TEXT), delimiter)
    fields = [c.text if c.has_numbers else _escape_fields(c.text, delimiter) for c in columns]
    lines = pc.binary_join_element_wise(
        *fields, pa.scalar(delimiter, TEXT), null_handling="replace"
    )
    return "\n".join([delimiter.join(header.to_pylist()), *lines.to_pylist(), ""]).encode()


def _escape_fields(text: pa.Array, delimiter: str) -> pa.Array:
    """Return `text` with formulas escaped and special characters quoted."""
    if pc.any(is_formula := pc.match_substring_regex(text, FORMULA_PATTERN)).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, NUMBER_PATTERN))
        text = pc.if_else(is_formula, pc.binary_replace_slice(text, 0, 0, "'"), text)
    # A row that starts with an unquoted "# " would be read back as a comment.
    pattern = rf'["\r\n{delimiter}]|^\s*#+(\s|$)'
    if pc.any(needs_quotes := pc.match_substring_regex(text, pattern)).as_py():
        escaped = pc.replace_substring(text, '"', '""')
        quoted = pc.replace_substring_regex(escaped, r"(?s)\A.+", r'"\0"')
        text = pc.if_else(needs_quotes, quoted, text)
    return text


class _ExactFloat(float):
    """A float that XlsxWriter writes in full. It asks for 16 digits, and some floats need 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(float(self))


def _encode_workbook(columns: Sequence[Column]) -> bytes:
    row_count = len(columns[0].values)
    if row_count >= MAX_SHEET_ROW_COUNT or len(columns) > MAX_SHEET_COLUMN_COUNT:
        raise InputError(
            f"An xlsx sheet holds at most {MAX_SHEET_ROW_COUNT - 1:,} rows and "
            f"{MAX_SHEET_COLUMN_COUNT:,} columns, but the table has {row_count:,} rows and "
            f"{len(columns):,} columns. Pass a .csv or .parquet file to --out."
        )
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        formats = {
            kind: workbook.add_format({"num_format": pattern})
            for kind, pattern in TEMPORAL_FORMATS.items()
        }
        for column_index, column in enumerate(columns):
            for row_index, cell in enumerate([column.name, *_get_workbook_cells(column)]):
                position = row_index, column_index
                if isinstance(cell, float) and math.isfinite(cell):
                    sheet.write_number(*position, _ExactFloat(cell))
                elif not isinstance(cell, str | float):
                    sheet.write(*position, cell, formats.get(type(cell)))
                elif cell != "" and sheet.write_string(*position, str(cell)):
                    raise InputError(
                        f"Column {column.name!r} has text longer than the xlsx limit of "
                        f"{MAX_CELL_LENGTH:,} characters. Pass a .csv or .parquet file to --out."
                    )
    return buffer.getvalue()


def _get_workbook_cells(column: Column) -> Sequence[Any]:
    """Return the values as typed cells, or as text if a spreadsheet cannot hold all of them."""
    if column.workbook_cells is not None:
        return column.workbook_cells
    values = column.values
    if values.type == pa.float32():
        values = column.text.cast(pa.float64())
    elif values.type not in (pa.float64(), pa.bool_()):
        values = column.text if column.is_typed and column.has_text else _infer_type(column.text)
    try:
        cells: list[Any] = values.to_pylist()
    except OverflowError:  # The year 0.
        return list(column.text.to_pylist())
    return cells if all(map(_fits_in_cell, cells)) else list(column.text.to_pylist())


def _fits_in_cell(value: object) -> bool:
    if isinstance(value, date):
        return value.toordinal() >= MIN_SHEET_DATE.toordinal()
    return not isinstance(value, int) or abs(value) <= MAX_SHEET_INTEGER
