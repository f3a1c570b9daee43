"""Parsing of numbers and dates, and detection of summary rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from credibly import InputError

DAYS = pd.date_range("2024-01-01", periods=40, freq="2D")


def format_column(cells):
    return pd.DataFrame({"x": cells, "y": 0}).to_csv(index=False)


def test_parse_numbers_unused_column_does_not_set_decimal_separator(read_input):
    with pytest.raises(InputError, match=r"'1,0\d\d'.*--decimal"):
        read_input(Path("thousands_list.csv"), "day", "visitors").parse_numbers("visitors")
    content = 'a,b\n"1,248",0.5\n"2,300",1.5\n'
    with pytest.raises(InputError, match="--decimal"):
        read_input(content, "a").parse_numbers("a")
    assert read_input(content, "a", "b").parse_numbers("a").tolist() == [1248, 2300]


@pytest.mark.parametrize("cells", ["Yes no NA YES", "TRUE false ? true", "ja Nein - ja", "Y N . y"])
def test_parse_numbers_yes_no_column_gives_indicator(read_input, cells):
    actual = read_input(format_column(cells.split()), "x").parse_numbers("x")
    assert_array_equal(actual, [1, 0, np.nan, 1])


@pytest.mark.parametrize("name", ["date_weekday.csv", "date_compact_time.csv"])
def test_parse_dates_weekday_or_compact_time_gives_expected_dates(read_input, name):
    assert_array_equal(read_input(Path(name), "x").parse_numbers_or_dates("x", None), DAYS)


@pytest.mark.parametrize(
    "date_format",
    [
        *("%d/%m/%y", "%m/%d/%y %H:%M", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%d%b%Y"),
        *("%A, %d %B %Y", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y 01:00:00 +0100", "%Y-%b-%d"),
        *(
            "%B %dth, %Y at 12 AM",
            "%Y%m%dT%H%M%S",
            "%Y%m%d%H",
            "%b %d %Y 02:00:00 GMT+0200",
            "%d-%m-%Y",
        ),
    ],
)
def test_parse_dates_unambiguous_format_gives_expected_dates(read_input, date_format):
    table = read_input(format_column([*DAYS.strftime(date_format), "NA"]), "x")
    assert_array_equal(table.parse_numbers_or_dates("x", None), DAYS.insert(40, pd.NaT))


@pytest.mark.parametrize(
    ("date_format", "option"),
    [
        ("%y-%m-%d", "year-first"),
        ("%y/%m/%d", "year-first"),
        ("%d-%m-%y", "day-first"),
        ("%y%m%d", "%y%m%d"),
        ("%d%m%Y", "%d%m%Y"),
        ("day %j of %Y", "day %j of %Y"),
    ],
)
def test_parse_dates_ambiguous_format_requires_dates_option(read_input, date_format, option):
    table = read_input(format_column(DAYS.strftime(date_format)), "x")
    with pytest.raises(InputError, match="--dates"):
        table.parse_numbers_or_dates("x", None)
    assert_array_equal(table.parse_numbers_or_dates("x", option), DAYS)


def test_parse_dates_quarters_give_first_days(read_input):
    actual = read_input("x\n2023Q4\n2024 Q1\n", "x").parse_numbers_or_dates("x", None)
    assert_array_equal(actual, pd.to_datetime(["2023-10-01", "2024-01-01"]))


def test_parse_dates_excel_or_none_option_overrides_inference(read_input):
    table = read_input(format_column([45292, 45292.75, None]), "x")
    expected = pd.to_datetime(["2024-01-01 00:00", "2024-01-01 18:00", None])
    assert_array_equal(table.parse_numbers_or_dates("x", "excel"), expected)
    table = read_input("x\n200101\n200102\n", "x")
    assert table.parse_numbers_or_dates("x", "none").tolist() == [200101, 200102]


@pytest.mark.parametrize(
    ("cells", "option", "message"),
    [
        (["2024-01-02", "13/01/2024"], None, "row 3 is '13/01/2024', whose format conflicts"),
        (["13 Jan 2024", "02/03/2024"], None, "row 3 is '02/03/2024', whose format conflicts"),
        (["13/01/2024"], "month-first", "conflicts with --dates month-first"),
        (["Tue 01/01/2024"], None, "neither a number nor a date"),
        (["Jan 10", "Jan 11", "Jan 12"], None, "a day or a year"),
        (["13-Jan", "14-Jan"], None, "with its year"),
        (["2024-01-02", "now"], None, "row 3 is 'now'"),
        (["13/01/2024 25:00"], None, "time is invalid"),
        (["2024-01-02"], "%d/%m/%Y", "does not match --dates"),
        (["2024-01-02"], "dmy", "--dates must be"),
        (["-5"], "excel", "not an Excel date"),
    ],
)
def test_parse_dates_invalid_column_raises(read_input, cells, option, message):
    with pytest.raises(InputError, match=message):
        read_input(format_column(cells), "x").parse_numbers_or_dates("x", option)


@pytest.mark.parametrize("name", ["total_de.csv", "total_blank.csv"])
def test_read_table_closing_sum_raises_unless_kept(read_input, name):
    with pytest.raises(InputError, match=r"Row 42\b.* a total or a mean"):
        read_input(Path(name), "y")
    assert len(read_input(Path(name), "y", keep_totals=True)) == 41


@pytest.mark.parametrize("statistic", [np.sum, np.mean])
@pytest.mark.parametrize("label", ["", "Mittelwert", "合計", "Kokku"])
@pytest.mark.parametrize("footer", ["", "Source: a survey,\n"])
def test_read_table_closing_statistic_in_any_language_raises(
    read_input, rng, statistic, label, footer
):
    values = rng.normal(50, 10, 30)
    rows = "".join(f"r{index},{value:.1f}\n" for index, value in enumerate(values))
    with pytest.raises(InputError, match="Row 32"):
        read_input(f"id,y\n{rows}{label},{statistic(values):.1f}\n{footer}", "y")


@pytest.mark.parametrize(
    "values",
    [[1, 2, 3], [1, 3, 2], [0] * 30, [1, 2, 3, 4, 5] * 9 + [3], 2 ** np.arange(20), [0, 1] * 20],
)
def test_read_table_coincidental_sum_or_mean_is_data(read_input, values):
    assert len(read_input(format_column(values), "x")) == len(values)
