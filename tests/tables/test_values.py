"""Cells as people write them, against values worked out by hand."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from ktdfin.errors import DataError
from ktdfin.tables import TableOptions, read_table


def column(*values, header="x", **options):
    return read_table(pd.DataFrame({header: list(values)}), {"x": ["x"]}, TableOptions(**options))


NUMBERS = {
    "1,234.5": 1234.5, "1.234,5": 1234.5, "1 234,5": 1234.5, "1'234.5": 1234.5, "12,34,567": 1234567, "0,125": 0.125,
    "12.5%": 0.125, "(5%)": -0.05, "$1,200.00": 1200, "-¥3": -3, "($3.50)": -3.5, "3.5 USD": 3.5, "10元": 10,
    "−7": -7, "7-": -7, "+7": 7, "1.1万": 11000, "2.3亿元": 230000000, "１２．５": 12.5, "1.5E+03": 1500,
    "1,5e-2": 0.015, '="12"': 12, ".5": 0.5, " 5 ": 5, "": np.nan, "--": np.nan, "N/A": np.nan, "null": np.nan,
    Decimal("1.10"): 1.1,
}  # fmt: skip


@pytest.mark.parametrize("written", NUMBERS)
def test_numbers(written):
    np.testing.assert_array_equal(column(written, None).numbers("x"), [NUMBERS[written], np.nan])


@pytest.mark.parametrize(
    "written", ["abc", "1.2.3", "1,23,4", "1 2", "inf", "1e999", "--5", "(-5)", "3手", "1元5", True]
)
def test_what_is_not_a_number(written):
    with pytest.raises(DataError, match=r"DataFrame row 2: '.+' in column 'x' is "):
        column("1", written).numbers("x")


@pytest.mark.parametrize(
    ("text", "options", "value"),
    [
        ("x;y\n1.234;2,5", {}, 1234),
        ("x;y\n1.234;2.5", {}, 1.234),
        ("x;y\n1,234;2,5", {}, 1.234),
        ("x;y\n1,234;2.5", {}, 1234),
        ("x;y\n1.234;a", {"decimal": ","}, 1234),
        ("x;y\n1,234;a", {"decimal": ","}, 1.234),
        ("x;y\n1,200;a\n300;b", {}, 1200),
        ("x,y\n1.234,a", {}, 1.234),
        ('x,y\n1.234,"2,5"', {}, 1234),
        ("x\t名称\n1,234\ta", {}, 1234),
        ("x;y\n1.234;a", {}, None),
        ("x;y\n1,234;10.05.2024", {}, None),
        ('x,y\n"1,234",a', {}, None),
        ("x;y;z\n1,234;2.5;2,5", {}, None),
        ("x;y\n2,5;a", {"decimal": "."}, None),
    ],
)
def test_the_decimal_mark_comes_from_the_whole_file(tmp_path, text, options, value):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    table = read_table(tmp_path / "t.csv", {"x": ["x"]}, TableOptions(**options))
    if value is None:
        with pytest.raises(DataError, match=r"line 2.*decimal"):
            table.numbers("x")
    else:
        assert table.numbers("x")[0] == value


def test_one_column_has_one_decimal_mark():
    with pytest.raises(DataError, match=r"row 2: '2,5'.*'1\.5'"):
        column("1.5", "2,5").numbers("x")


@pytest.mark.parametrize(
    ("header", "cell", "value"),
    [
        ("x(万元)", 2, 20000),
        ("x/亿元", "2", 2e8),
        ("x (%)", 5, 0.05),
        ("x %", 5, 0.05),
        ("x (%)", "5%", 0.05),
        ("x(手)", 2, 2),
    ],
)
def test_a_magnitude_in_the_header_is_applied_once(header, cell, value):
    assert column(cell, header=header).numbers("x").tolist() == [value]


def test_codes_that_passed_through_numbers():
    assert column(1.0, np.nan, 600519.0).text("x").tolist() == ["1", "", "600519"]
    assert column("1.0", "600519.0").text("x").tolist() == ["1", "600519"]


DAYS = [
    "2024-05-13", "20240513", 20240513, 20240513.0, "20240513.0", "20,240,513", "2024/5/13", "2024.5.13",
    "2024年5月13日", "２０２４－０５－１３", "13/05/2024", "5/13/2024", "13.5.2024", "5/13/24", "13-May-24",
    "Monday, 13 May 2024", "13. Mai 2024", "2024-05-13 星期一", 45425, "45425", 1715558400, date(2024, 5, 13),
    "May 13th, 2024", "13MAY2024", pd.Period("2024-05-13"),
]  # fmt: skip
MOMENTS = [
    "2024-05-13 14:30", "2024-05-13T14:30:00.250", "2024-05-13T14:30:00+08:00", "2024-05-13 14:30:00-04:00",
    "2024-05-13T14:30:00Z", "5/13/2024 2:30 PM", "2024/5/13 下午2:30", "2024年5月13日14时30分", "20240513 14:30:00",
    20240513143000, "202405131430", "20240513143000000", "Mon May 13 14:30:00 2024", 45425.6041666667, 1715610600000,
    datetime(2024, 5, 13, 14, 30, tzinfo=timezone(timedelta(hours=8))),
    pd.Timestamp("2024-05-13 14:30", tz="Asia/Shanghai"),
]  # fmt: skip


@pytest.mark.parametrize("written", DAYS, ids=repr)
def test_days(written):
    assert column(written, None).dates("x").tolist() == [datetime(2024, 5, 13), None]


@pytest.mark.parametrize("written", MOMENTS, ids=repr)
def test_moments_keep_their_wall_clock(written):
    assert column(written).dates("x").tolist() == [datetime(2024, 5, 13, 14, 30)]


@pytest.mark.parametrize(
    "written", ["2024-02-30", "20241301", "2024-05", "7", "600519", "2.02405E+07", "2024-05-13 25:00"]
)
def test_what_is_not_a_date(written):
    with pytest.raises(DataError, match=r"row 2: .* date"):
        column("2024-01-02", written).dates("x")


def test_the_order_of_day_and_month_is_decided_by_the_column():
    assert column("01/02/2024", "13/02/2024").dates("x")[0] == np.datetime64("2024-02-01")
    assert column("01/02/24", "13/02/24").dates("x")[0] == np.datetime64("2024-02-01")
    assert column("01/02/2024", "01/13/2024").dates("x")[0] == np.datetime64("2024-01-02")
    assert column("01/02/2024", date_order="mdy").dates("x")[0] == np.datetime64("2024-01-02")


@pytest.mark.parametrize(
    "values",
    [
        ["01/02/2024", "03/02/2024"],
        ["13/02/2024", "02/13/2024"],
        ["24/05/10", "24/05/13"],
        ["31/12/20", "31/12/23"],
        ["15/01/01", "15/02/01", "24/03/01"],
    ],
)
def test_an_order_that_the_column_leaves_open_is_asked_for(values):
    with pytest.raises(DataError, match=f"{values[0]}.*date_order"):
        column(*values).dates("x")


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f+08:00", "%Y%m%d %I:%M:%S %p"])
def test_many_distinct_moments_match_pandas(form):
    moments = pd.date_range("2024-05-01", periods=10_100, freq="131s")
    written = list(moments.strftime(form))
    np.testing.assert_array_equal(column(*written, None).dates("x"), [*moments.to_numpy(), np.datetime64("NaT", "s")])
    with pytest.raises(DataError, match="row 10101: '2024-02-30 09:31'"):
        column(*written, "2024-02-30 09:31").dates("x")


def test_assumptions_are_noted_once():
    table = column("2024-05-13T14:30:00+08:00", "45425")
    table.dates("x")
    table.dates("x")
    assert ["zones" in note or "Excel" in note for note in map(str, table.notes)] == [True, True]


@pytest.mark.parametrize(
    "pair",
    [
        ("09:30", "14:55:00"), ("9:30 AM", "2:55 pm"), (93000, 145500), (930, 1455), ("093000", "145500"),
        (93000000, 145500000), (9300000, 14550000), (0.395833333, 0.621527778),
        ("2024-05-13 09:30", "20240513145500000"),
        (timedelta(hours=9.5), timedelta(minutes=895)), (datetime(2024, 5, 13, 9, 30), datetime(2024, 5, 13, 14, 55)),
    ],
    ids=repr,
)  # fmt: skip
def test_times(pair):
    assert column(*pair, None).times("x").tolist() == [timedelta(hours=9.5), timedelta(minutes=895), None]


@pytest.mark.parametrize("written", ["25:00", "96100", "noon", "9"])
def test_what_is_not_a_time(written):
    with pytest.raises(DataError, match="not a time of day"):
        column(written).times("x")
