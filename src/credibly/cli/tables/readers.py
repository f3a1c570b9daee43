"""Table input: detection of the file format, and removal of blank rows and columns."""

import gzip
import io
import sys
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from credibly._core import InputError, Mask
from credibly.cli.options import CommonOptions
from credibly.cli.tables.column import Column
from credibly.cli.tables.size_limit import check_expanded_size
from credibly.cli.tables.table import InputTable
lazy from credibly.cli.tables.delimited import read_delimited
lazy from credibly.cli.tables.parquet import read_parquet
lazy from credibly.cli.tables.workbook import read_workbook

CHUNK_SIZE = 2**22


def read_table(path: Path, required_columns: Sequence[str], options: CommonOptions) -> InputTable:
    """Read the table whose header has `required_columns`, from standard input if `path` is "-".

    The format is detected from the content, not from the file name.
    """
    data, delimiter = _read_bytes(path, options.out), None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        columns = read_workbook(data, required_columns, options.sheet)
    elif options.sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Omit --sheet.")
    elif data.startswith(b"PAR1"):
        columns = read_parquet(data)
    else:
        columns, delimiter = read_delimited(data, required_columns)
        columns = _drop_blank_rows(columns)
    if not columns or not len(columns[0].values):
        raise InputError(f"{path} has a header but no rows. Pass a table with data rows.")
    columns = [column for column in columns if column.name or not _find_blank_cells(column).all()]
    table = InputTable(columns, options, is_semicolon_delimited=delimiter == ";")
    return table.use_columns(table.get_indices(required_columns))


def _read_bytes(path: Path, output_path: Path | None) -> bytes:
    """Return the decompressed contents of `path`."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        # A pipe does not identify the file that it came from, so the contents are compared.
        if output_path and not path.is_file() and _has_contents(output_path, data):
            raise InputError(
                f"--out {output_path} is the input file, which would be overwritten. Pass another "
                "path."
            )
        if data.startswith(b"\x1f\x8b"):
            data = _decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {reason}. Check the path and the file.") from None
    if not data or data.isspace():
        raise InputError("The input file is empty. Pass a table with a header and data rows.")
    return data


def _has_contents(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def _decompress(data: bytes) -> bytes:
    expanded = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as file:
        while expanded.write(file.read(CHUNK_SIZE)):
            check_expanded_size(expanded.tell(), len(data))
    return expanded.getvalue()


def _drop_blank_rows(columns: list[Column]) -> list[Column]:
    """Drop the rows that have only delimiters, as a spreadsheet saves an empty row."""
    is_blank = np.ones(len(columns[0].values), np.bool_)
    for column in columns:
        if not (is_blank := is_blank & _find_blank_cells(column)).any():
            return columns
    row_numbers = columns[0].row_numbers[~is_blank]
    return [replace(c, values=c.values.filter(~is_blank), row_numbers=row_numbers) for c in columns]


def _find_blank_cells(column: Column) -> Mask:
    lengths = pc.binary_length(pc.utf8_trim_whitespace(column.text)).fill_null(0)
    return np.asarray(lengths.to_numpy() == 0)
