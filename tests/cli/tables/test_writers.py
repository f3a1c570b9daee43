"""Unused columns are written as they were read."""

import csv
import datetime
import io
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "data" / "tables"
MEANS_OPTIONS = ("--value", "y", "--se", 1)


def read_workbook(path):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return {name: cells for name, *cells in zip(*sheet.to_python(), strict=True)}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_write_labels_that_resemble_numbers_are_unchanged(run_cli, suffix):
    path = FIXTURE_DIRECTORY / "labels.csv"
    run_cli("means", path, "--value", "$v^{$", "--se", 1, "--out", f"out.{suffix}")
    expected = pd.read_csv(path, dtype=str, na_filter=False).iloc[:, 2:].to_dict("list")
    read = {
        "csv": lambda path: pd.read_csv(path, dtype=str, na_filter=False).to_dict("list"),
        "xlsx": read_workbook,
        "parquet": lambda path: pq.read_table(path).to_pydict(),
    }[suffix]
    actual = read(f"out.{suffix}")
    assert {name: actual[name] for name in expected} == expected


def test_write_workbook_long_integers_become_text(run_cli):
    path = FIXTURE_DIRECTORY / "identifiers.parquet"
    run_cli("means", path, *MEANS_OPTIONS, "--out", "out.xlsx")
    actual, expected = read_workbook("out.xlsx"), pd.read_parquet(path)
    assert actual["id"] == expected["id"].astype(str).tolist()
    assert actual["well"] == expected["well"].tolist()
    assert actual["y"] == expected["y"].tolist()


def test_write_workbook_mixed_cells_keep_types(run_cli):
    cells = [0.1 + 0.2, "007", True, datetime.datetime(2024, 1, 2, 3, 4), "1850-01-01", "<r>a</r>"]
    Path("in.csv").write_text("y,count,day\n1,3,1899-12-31\n2,,0000-01-01\n")
    run_cli("means", "in.csv", *MEANS_OPTIONS, "--out", "out.xlsx")
    actual = read_workbook("out.xlsx")
    assert (actual["count"], actual["day"]) == ([3, ""], ["1899-12-31", "0000-01-01"])
    frame = pd.DataFrame({"y": [5, 1, 7, 2, 9, 3], "mixed": cells})
    frame.to_excel("in.xlsx", index=False, engine="openpyxl")
    run_cli("means", "in.xlsx", *MEANS_OPTIONS, "--out", "out.xlsx")
    actual, expected = read_workbook("out.xlsx")["mixed"], read_workbook("in.xlsx")["mixed"]
    assert list(map(repr, actual)) == list(map(repr, expected))


ARROW_COLUMNS = {
    "uint64": (pa.array([2**64 - 1, None], pa.uint64()), "18446744073709551615"),
    "float32": (pa.array([0.1, None], pa.float32()), "0.1"),
    "float16": (pa.array([0.5, None], pa.float32()).cast(pa.float16()), "0.5"),
    "large float": (pa.array([123456789012.0, None]), "123456789012"),
    "decimal": (pa.array([Decimal("1.10"), None]), "1.10"),
    "digits": (pa.array(["12", None]), "12"),
    "old date": (pa.array([datetime.date(1066, 10, 14), None]), "1066-10-14"),
    "nanoseconds": (pa.array([1, None], pa.timestamp("ns")), "1970-01-01 00:00:00.000000001"),
    "zoned": (pa.array([0, None], pa.timestamp("ms", "+01:00")), "1970-01-01 01:00:00+0100"),
    "time": (pa.array([datetime.time(7, 30), None]), "07:30:00"),
    "duration": (pa.array([90, None], pa.duration("s")), "0 days 00:01:30"),
    "list": (pa.array([[1, 2], None]), "[1, 2]"),
    "struct": (pa.array([{"a": 1}, None]), "{'a': 1}"),
    "map": (pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())), "[('a', 1)]"),
    "bytes": (pa.array([b"\xff", None]), r"b'\xff'"),
    "uuid": (pa.array([bytes(16), None], pa.uuid()), "00000000-0000-0000-0000-000000000000"),
    "category": (pa.array(["b", None]).dictionary_encode(), "b"),
    "null": (pa.nulls(2), ""),
}


def test_write_any_parquet_type_is_unchanged(run_cli):
    columns = {name: values for name, (values, _) in ARROW_COLUMNS.items()}
    pq.write_table(pa.table(columns | {"y": [1.5, 2.5]}), "in.parquet")
    for suffix in ("parquet", "xlsx"):
        assert run_cli("means", "in.parquet", *MEANS_OPTIONS, "--out", f"out.{suffix}")[0] == 0
    expected = pq.read_table("in.parquet")
    assert pq.read_table("out.parquet").select(expected.column_names).equals(expected)
    row = next(csv.DictReader(io.StringIO(run_cli("means", "in.parquet", *MEANS_OPTIONS).stdout)))
    cells = read_workbook("out.xlsx")
    for name, (_, text) in ARROW_COLUMNS.items():
        assert row[name] == text
        assert cells[name][0] == (float(text) if "float" in name else text)


@pytest.mark.parametrize(
    "index", [[4, 9, 2], pd.RangeIndex(4, 7, name="k"), pd.Index([4, 9, 2], name="k")]
)
def test_write_parquet_pandas_dtypes_and_index_are_restored(run_cli, index):
    expected = pd.DataFrame(
        {
            "id": pd.array([2**62 + 1, None, 3], "Int64"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "level": pd.Categorical(["b", "a", "b"], ["b", "a"], ordered=True),
            "y": [1.5, 2.5, 7.0],
        },
        index=index,
    )
    expected.to_parquet("in.parquet")
    run_cli("means", "in.parquet", *MEANS_OPTIONS, "--out", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[expected.columns], expected)
    assert (
        run_cli("means", "in.parquet", *MEANS_OPTIONS).stdout.splitlines()[2][1:11] == ",,2024-02,"
    )
