"""Bars whose times name a zone get the days and times of their own exchange."""

import numpy as np
import pandas as pd
import pytest

from ktdfin import load_market
from ktdfin.market.files import market_from_bars

DAYS = pd.bdate_range("2024-03-04", periods=10, name="Date")  # New York changes its clocks on the 10th.
CLOSES = 100.0 + np.arange(10)
CHINA, NEW_YORK = "Asia/Shanghai", "America/New_York"


def in_utc(times, zone):
    return times.tz_localize(zone).tz_convert("UTC")


def bars(symbol, times):
    return pd.DataFrame({"date": times, "symbol": symbol, "close": 100.0 + np.arange(len(times))})


@pytest.mark.parametrize("form", ["frame", "csv", "epoch"])
@pytest.mark.parametrize(
    ("symbol", "times"),
    [
        ("600519.SS", in_utc(DAYS, CHINA)),
        ("600519.SS", DAYS.tz_localize("UTC")),
        ("600519.SS", DAYS.tz_localize(CHINA)),
        ("AAPL", DAYS.tz_localize("UTC")),
        ("AAPL", DAYS.tz_localize(NEW_YORK)),
        ("AAPL", in_utc(DAYS, NEW_YORK)),
        ("AAPL", in_utc(DAYS, CHINA)),
        ("AAPL", (DAYS + pd.Timedelta(hours=16)).tz_localize(NEW_YORK).tz_convert(CHINA)),
        ("0700.HK", in_utc(DAYS, "Asia/Hong_Kong")),
        ("0700.HK", (DAYS + pd.Timedelta(hours=16)).tz_localize("UTC")),
    ],
)
def test_daily_bars_keep_their_days(tmp_path, symbol, times, form):
    source = bars(symbol, (times - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(seconds=1) if form == "epoch" else times)
    if form != "frame":
        source.to_csv(tmp_path / "bars.csv", index=False)
        source = tmp_path / "bars.csv"
    assert list(load_market(source).times) == list(DAYS)


def test_yfinance_s_download_of_two_markets_in_utc(tmp_path):
    zones = {"AAPL": NEW_YORK, "600519.SS": CHINA}
    columns = {("Close", symbol): pd.Series(CLOSES, in_utc(DAYS, zone)) for symbol, zone in zones.items()}
    pd.DataFrame(columns).rename_axis(columns=["Price", "Ticker"]).to_csv(tmp_path / "prices.csv")
    market = load_market(tmp_path / "prices.csv")
    assert list(market.times) == list(DAYS)
    assert (market.close.T == CLOSES).all()


def test_the_index_and_the_members_follow_the_bars():
    times = in_utc(DAYS, CHINA)
    members = pd.DataFrame({"symbol": ["600519.SS"], "start": times[[2]], "end": times[[4]]})
    index = bars("", times).drop(columns="symbol")
    market = market_from_bars(bars("600519.SS", times), index=index, membership=members)
    assert list(market.benchmark.close) == list(CLOSES)
    assert list(np.flatnonzero(market.member)) == [2, 3, 4]


@pytest.mark.parametrize("zone", [CHINA, "UTC"])
def test_hourly_bars_are_on_the_exchange_s_clock(zone):
    hours = pd.DatetimeIndex([f"{day:%F} {time}" for day in DAYS for time in ("10:30", "11:30", "14:00", "15:00")])
    assert list(load_market(bars("600519.SS", in_utc(hours, zone))).times) == list(hours)


def test_coins_keep_the_days_of_utc():
    days = pd.date_range("2024-03-04", periods=14)
    assert list(load_market(bars("BTC-USD", days.tz_localize("UTC").tz_convert(NEW_YORK))).times) == list(days)
