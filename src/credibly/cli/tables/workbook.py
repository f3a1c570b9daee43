"""Reading of spreadsheet workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum
from python_calamine import SheetTypeEnum as SheetType
lazy import openpyxl

from credibly._core import Indices, InputError
from credibly.cli.tables.column import TEXT, Column, build_missing_column_error, normalize_name
from credibly.cli.tables.header import Header, Row, find_header, find_widest_row
from credibly.cli.tables.size_limit import check_expanded_size

# Calamine allocates 32 bytes for each cell of a sheet's bounding rectangle, filled or not.
MAX_EMPTY_CELL_COUNT = 2_000_000

ODS_SIGNATURE = b"opendocument"  # Calamine cannot read the merged cells of that format.

type Cells = Sequence[Any]
type SheetReader = Callable[[str], Iterable[Cells]]


def read_workbook(data: bytes, required: Sequence[str], sheet: str | None) -> list[Column]:
    """Return the columns of `sheet` or, if it is `None`, of the visible sheet with `required`."""
    try:
        is_sparse = data.startswith(b"PK") and _has_sparse_sheet(data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        read_sheet = (
            _open_streaming(data)
            if is_sparse
            else _open_dense(workbook, ODS_SIGNATURE not in data[:100])
        )
        names = _list_candidate_sheets(workbook, sheet)
        headers = {
            name: header
            for name in names
            if (header := find_header([_format_rows(read_sheet(name))], required))
        }
        if not headers:
            widest = find_widest_row(_format_rows(read_sheet(names[0])))
            raise build_missing_column_error(required, widest)
        if len(headers) > 1:
            raise InputError(
                f"The sheets {list(headers)} all have the columns {list(required)}. "
                "Select one with --sheet."
            )
        [(name, header)] = headers.items()
        return _extract_columns(read_sheet(name), header)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The workbook cannot be read ({error}). Save it as xlsx or CSV."
        ) from None


def _list_candidate_sheets(workbook: CalamineWorkbook, sheet: str | None) -> list[str]:
    worksheets = [s for s in workbook.sheets_metadata if s.typ == SheetType.WorkSheet]
    if sheet is None:
        names = [s.name for s in worksheets if s.visible == SheetVisibleEnum.Visible]
    else:
        names = [s.name for s in worksheets if normalize_name(s.name) == normalize_name(sheet)]
    if not names:
        raise InputError(
            f"--sheet must be one of {[s.name for s in worksheets]}, but it is {sheet!r}."
        )
    return names


def _has_sparse_sheet(data: bytes) -> bool:
    """Return whether a sheet's bounding rectangle is mostly empty. Enforce the size limit."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_expanded_size(sum(member.file_size for member in archive.filelist), len(data))
        for name in filter(re.compile(r"xl/worksheets/[^/]*\.xml").match, archive.namelist()):
            xml = archive.read(name)
            letters = re.findall(rb' r="([A-Z]+)', xml)
            last_letters = max(set(letters), key=lambda text: (len(text), text), default=b"")
            width = sum((c - ord("@")) * 26**k for k, c in enumerate(reversed(last_letters)))
            height = max(map(int, re.findall(rb' r="(\d+)"', xml)), default=0)
            if width * height > 4 * len(letters) + MAX_EMPTY_CELL_COUNT:
                return True
    return False


def _open_dense(workbook: CalamineWorkbook, has_merged_cells: bool) -> SheetReader:
    @cache
    def read_sheet(name: str) -> Iterable[Cells]:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=has_merged_cells)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        # A label that is merged down a column, as for a pandas MultiIndex, belongs to each row.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merged_cells else ():
            for row in rows[top + 1 : bottom + 1]:
                if left < len(row):
                    row[left] = rows[top][left]
        return rows

    return read_sheet


def _open_streaming(data: bytes) -> SheetReader:
    """Return a reader that is ten times slower, but holds one row at a time."""
    # openpyxl warns about each feature that it would not preserve on saving.
    with warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)

    def read_sheet(name: str) -> Iterable[Cells]:
        sheet: Any = workbook[name]
        sheet.reset_dimensions()
        rows: Iterable[Cells] = sheet.iter_rows(values_only=True)
        return rows

    return read_sheet


def _format_rows(rows: Iterable[Cells]) -> Iterator[Row]:
    return ([_format_cell(cell) or "" for cell in row] for row in rows)


def _format_cell(cell: object) -> str | None:
    match cell:
        case None | str():
            return cell
        case CellError():
            return cell.value
        case float():
            return repr(cell).removesuffix(".0")
        case bool():
            return str(cell).upper()
    return str(cell)


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _extract_columns(rows: Iterable[Cells], header: Header) -> list[Column]:
    column_count = len(header.names)
    cells: list[Any] = []
    row_numbers = []
    for row_number, row in enumerate(rows, start=1):
        if row_number <= header.row_index + 1 or all(map(_is_blank, row)):
            continue
        if not all(map(_is_blank, row[column_count:])):
            raise InputError(
                f"Row {row_number} has a cell to the right of the header. Name every column."
            )
        cells += [*row[:column_count], *[None] * (column_count - len(row))]
        row_numbers.append(row_number)
    numbers = np.array(row_numbers, np.intp)
    return [
        _build_column(name.strip(), cells[index::column_count], numbers)
        for index, name in enumerate(header.names)
    ]


def _build_column(name: str, cells: Cells, row_numbers: Indices) -> Column:
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        values = pa.array([cell if cell is None else float(cell) for cell in cells])
    elif types == {date, datetime}:
        values = pa.array([datetime.combine(c, time()) if type(c) is date else c for c in cells])
    elif len(types) == 1 and types.isdisjoint({str, CellError}):
        values = pa.array(cells)
    else:
        values = pa.array(list(map(_format_cell, cells)), TEXT)
        cells = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
    return Column(name, values, row_numbers, workbook_cells=cells)
