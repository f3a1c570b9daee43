"""Reading of workbooks and Parquet files."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from credibly import InputError
from credibly.cli.tables import size_limit
from credibly.cli.tables.predictors import parse_predictors

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "data" / "tables"


def encode_workbook(sheets, hidden=(), last_cell=None):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
            if last_cell:
                sheet.write(last_cell, " ")
            sheet.hide() if name in hidden else sheet.activate()
    return buffer.getvalue()


def test_read_workbook_numeric_cell_is_never_parsed_as_text(read_input):
    table = read_input(Path("numbers_beside_comma_text.xlsx"), "y")
    assert table.parse_numbers("y")[0] == 1.001
    mixed = encode_workbook({"a": [["y"], [1.001], ["2,5"], ["NA"], [3]]})
    for decimal in (None, "comma"):
        actual = read_input(mixed, "y", decimal=decimal).parse_numbers("y")
        assert_array_equal(actual, [1.001, 2.5, np.nan, 3])


def test_read_workbook_error_cell_raises_with_row_number(read_input):
    table = read_input(Path("error_cells.xlsx"), "y")
    with pytest.raises(InputError, match="row 3 is '#DIV/0!'"):
        table.parse_numbers("y")
    table = read_input("y,group\n1,a\n2,#REF!\n3,b\n", "y", "group")
    with pytest.raises(InputError, match="row 3 is '#REF!', which is a spreadsheet error"):
        parse_predictors(table, [1])


def test_read_workbook_merged_labels_fill_their_rows(read_input):
    frame = pd.DataFrame({"site": list("aabb"), "id": range(4), "y": [1.5, 7, 2, 3]})
    frame.set_index(["site", "id"]).to_excel(buffer := io.BytesIO())
    assert read_input(buffer.getvalue(), "y").columns[0].text.to_pylist() == list("aabb")


def test_read_workbook_hidden_sheet_is_read_only_by_name(read_input):
    content = encode_workbook({"old": [["y"], [1]], "new": [["y"], [2]]}, hidden=["old"])
    assert read_input(content, "y").parse_numbers("y").tolist() == [2]
    assert read_input(content, "y", sheet="OLD").parse_numbers("y").tolist() == [1]


def test_read_workbook_cell_in_last_corner_matches_dense_sheet(read_input):
    sheets = {"a": [["Title"], [], [None, "y", "id"], [None, 1.5, "a"], [], [None, 2, 7]]}
    dense, sparse = (
        read_input(encode_workbook(sheets, last_cell=cell), "y") for cell in (None, "XFD1048576")
    )
    for table in (dense, sparse):
        assert [column.text.to_pylist() for column in table.columns] == [["1.5", "2"], ["a", "7"]]
        assert table.columns[0].row_numbers.tolist() == [4, 6]


@pytest.mark.skipif(sys.platform != "linux", reason="The peak memory is read from /proc.")
def test_read_workbook_cell_in_last_row_takes_little_memory():
    script = (
        "import re, sys; from pathlib import Path; "
        "from credibly.cli.tables.workbook import read_workbook; "
        "columns = read_workbook(Path(sys.argv[1]).read_bytes(), ['y'], None); "
        "status = Path('/proc/self/status').read_text(); "
        r"print(len(columns[0].values), re.search(r'VmHWM:\s*(\d+)', status)[1])"
    )
    command = [sys.executable, "-c", script, FIXTURE_DIRECTORY / "last_row.xlsx"]
    row_count, kilobytes = map(int, subprocess.check_output(command).split())
    assert row_count == 40
    assert kilobytes < 400_000


def test_read_table_workbook_or_parquet_past_size_limit_raises(read_input, monkeypatch):
    monkeypatch.setattr(size_limit, "MAX_SIZE_LIMIT", 20_000)
    frame = pd.DataFrame({"y": np.zeros(100_000)})
    for content in (frame.to_parquet(), encode_workbook({"a": [["y"], *[[0]] * 1000]})):
        with pytest.raises(InputError, match="too large when decompressed"):
            read_input(content, "y")


def test_read_parquet_range_index_is_available_by_name(read_input):
    table = read_input(Path("year_index.parquet"), "year", "y")
    assert_array_equal(table.parse_numbers("year"), np.arange(1990, 2020))


@pytest.mark.parametrize("index_name", [None, "id"])
def test_regress_pandas_index_is_not_a_default_predictor(run_cli, index_name):
    frame = pd.read_parquet(FIXTURE_DIRECTORY / "filtered_index.parquet")
    frame.rename_axis(index_name).to_parquet("in.parquet")
    result = run_cli("regress", "in.parquet", "--y", "y", "--slab", "Normal(1)")
    assert result.parse_table()["column"].tolist() == ["x"]
    assert "assumed to hold row labels" in result.stderr
