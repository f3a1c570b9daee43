"""Properties of the reader and the writers, on generated tables."""

import csv
import gzip
import io
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from credibly import InputError, priors
from credibly.cli.options import parse_prior
from credibly.cli.tables import delimited
from credibly.cli.tables.writers import encode_table

SETTINGS = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
LABELS = st.one_of(
    st.sampled_from(["007", "1.10", "1,2", "1E5", "ND", "#1", "1850-01-01", "9" * 19, "-1,5", "3"]),
    st.text("ab1é ,;|\t\"'\n#.", max_size=6),
)
ROWS = st.lists(
    st.tuples(LABELS, st.floats(-1e9, 1e9).map(lambda x: round(x, 4)), LABELS),
    min_size=1,
    max_size=6,
)


@st.composite
def encode_rows(draw, rows):
    """Return a file of `rows` in a random format, and the decimal separator of its text."""
    kind = draw(st.sampled_from([",", ";", "\t", "|", " ", "xlsx", "parquet"]))
    rows = [("first", "y", "last"), *rows]
    if kind == "parquet":
        table = pa.table({name: cells for name, *cells in zip(*rows, strict=True)})
        pq.write_table(table, buffer := io.BytesIO())
        return buffer.getvalue(), None
    if kind == "xlsx":
        with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as workbook:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(rows, draw(st.integers(0, 2))):
                sheet.write_row(index, 1, row)
        return buffer.getvalue(), None
    decimal = draw(st.sampled_from(["point", "comma"]))
    text = io.StringIO(newline="")
    text.write(draw(st.sampled_from(["", "Results, y; 2024\n\n", "# y\n"])))
    is_quoted = kind == " " or draw(st.booleans())
    csv.writer(
        text,
        delimiter=kind,
        quoting=csv.QUOTE_ALL if is_quoted else csv.QUOTE_MINIMAL,
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
    ).writerows((a, str(y).replace(".", "," if decimal == "comma" else "."), b) for a, y, b in rows)
    data = text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return gzip.compress(data) if draw(st.booleans()) else data, decimal


def decode_labels(data, suffix):
    if suffix == ".parquet":
        rows = [list(row.values()) for row in pq.read_table(io.BytesIO(data)).to_pylist()]
    elif suffix == ".xlsx":
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        rows = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:]
    else:
        text = io.StringIO(data.decode(), newline="")
        rows = list(csv.reader(text, delimiter="," if suffix == ".csv" else "\t"))[1:]
    return [(format_cell(first), format_cell(last)) for first, _, last in rows]


def format_cell(cell):
    text = f"{cell:.15g}" if isinstance(cell, float) else "" if cell is None else str(cell)
    return text.removeprefix("'") if text.startswith("'\t") else text  # The formula escape.


@SETTINGS
@given(ROWS, st.data(), st.sampled_from([".csv", ".tsv", ".xlsx", ".parquet"]))
def test_generated_table_reads_back_equal_or_is_refused(read_input, rows, data, suffix):
    content, decimal = data.draw(encode_rows(rows))
    try:
        table = read_input(content, "y", decimal=decimal, keep_totals=True)
    except InputError:
        # Only a cell that resembles a comment or several rows is ambiguous.
        assert any("#" in a or "\n" in a + b for a, _, b in rows)
        return
    assert table.parse_numbers("y").tolist() == [y for _, y, _ in rows]
    actual = decode_labels(encode_table(list(table.export_columns()), suffix), suffix)
    assert actual == [(format_cell(first), format_cell(last)) for first, _, last in rows]


@SETTINGS
@given(st.lists(st.lists(st.text('a1 ",\n\r#', max_size=3), min_size=2, max_size=2), max_size=4))
def test_read_regular_rows_matches_general_reader(rows):
    body = "\n".join(map(",".join, rows)).encode().rstrip(b"\r\n")
    layout = delimited.Layout(",", ["x", "y"], [1], is_padded=False, first_row_number=2)

    def list_rows(arrays, row_numbers):
        rows = zip(row_numbers, *(array.to_pylist() for array in arrays), strict=True)
        return [row for row in rows if "".join(row[1:]).strip()]

    if result := delimited._read_regular_rows(body, layout):
        assert list_rows(*result) == list_rows(*delimited._read_any_rows(body, layout))


FRAGMENTS = [
    *"0129.,-+eE/: TZ()=%٣²",
    "2024",
    "13",
    "Jan",
    "Mon",
    "pm",
    "Q1",
    "inf",
    "Normal",
    "%Y",
]


@SETTINGS
@given(
    st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=9).map("".join), min_size=2, max_size=3)
)
def test_parsers_arbitrary_text_raise_only_input_error(read_input, cells):
    content = "x,y\n" + "".join(f'"{cell}",0\n' for cell in cells[1:])
    for date_format in (None, "day-first", "excel", cells[0]):
        with suppress(InputError):
            values = read_input(content, "x").parse_numbers_or_dates("x", date_format)
            assert len(values) == len(cells) - 1
    with suppress(InputError):
        assert isinstance(parse_prior(f"Normal({cells[0]})", priors.Law, "--slab"), priors.Normal)
