"""Unix times in the layouts that vendors and pandas write, and the quantities that look like them."""

import json

import numpy as np
import pandas as pd
import pytest

from ktdfin.masking.text import find_dates

NOON = 1715342417  # 2024-05-10 12:00:17 in UTC, which no spacing gives away
MIDNIGHT = 1715299200  # of that day


@pytest.mark.parametrize(
    "text",
    [
        *(
            json.dumps({key: value, "close": 10.5})
            for key in ["timestamp", "t", "datetime", "regularMarketTime", "created_utc", "exDividendDate", "时间戳"]
            for value in [NOON, 1000 * NOON + 5, str(NOON), NOON + 0.25, 10**9 * NOON]
        ),
        json.dumps({"timestamp": [NOON], "volume": [NOON]}, indent=2),
        json.dumps({"content": json.dumps({"providerPublishTime": NOON, "marketCap": 1000 * NOON})}),
        str({"open_time": NOON, "volume": NOON}),
        f"volume,date\n{NOON},{NOON}",
        f"| time | amount |\n|---|---|\n| {NOON} | {NOON} |",
        f"https://example.com/chart?period1={NOON}&interval=1d",
        f"The price was updated at {NOON}.",
        f"Timestamp: {NOON}",
        f"As of {1000 * NOON}, hold.",
        f"当前时间：{NOON}",
        f"It is {NOON} (Unix time).",
        f"Decide for {MIDNIGHT}.",
        f"{NOON} INFO bought 100 shares",
        f"The log:\n[{NOON}.482913] BUY 100",
        json.dumps({"content": f"{1000 * NOON + 7} | 买入 100"}, ensure_ascii=False),
        f"Your order was filled at {NOON}.",
        f"See report_{NOON}.json for more.",
        f"https://example.com/login?wid={1000 * NOON + 5}",
        f'[[{1000 * MIDNIGHT},"62000.1","5.2"]]',
    ],
)
def test_a_unix_time_is_found(text):
    assert [str(date.first) for date in find_dates(text)] == ["2024-05-10"]


@pytest.mark.parametrize(
    "text",
    [
        f'[[{1000 * MIDNIGHT},"62000.1","5.2",{1000 * MIDNIGHT + 86_399_999},"{NOON}.5"]]',
        json.dumps({"E": 1000 * NOON + 9, "T": 1000 * NOON}),
        f"{NOON} BUY 100\n{NOON + 3671} SELL 100",
        json.dumps({"now": NOON, "firstTradeDateMilliseconds": 1000 * NOON}),
    ],
    ids=["a candle's end", "a trade's two times", "a log", "other keys"],
)
def test_both_times_are_found(text):
    assert [str(date.first) for date in find_dates(text)] == ["2024-05-10"] * 2


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "values"])
@pytest.mark.parametrize("step", ["D", "5min"])
@pytest.mark.filterwarnings("ignore:.*epoch")
def test_every_date_of_a_frame_in_json_is_found(orient, step):
    times = pd.date_range("2024-05-08 01:30", periods=3, freq=step, name="date")
    frame = pd.DataFrame({"close": 10.5, "amount": MIDNIGHT + 1234}, times)
    frame = frame.reset_index() if orient in ("records", "values") else frame
    found = find_dates(frame.to_json(orient=orient, date_format="epoch", date_unit="ms"))
    assert {pd.Timestamp.combine(date.first, date.time) for date in found} == set(times)


@pytest.mark.parametrize(
    "text",
    [
        *(
            json.dumps({key: value})
            for key in [
                "volume",
                "marketCap",
                "volumeto",
                "revenue_year_to_date",
                "amount_per_day",
                "order_id",
                "总市值",
            ]
            for value in [MIDNIGHT, 1000 * MIDNIGHT, [MIDNIGHT, MIDNIGHT + 86400]]
        ),
        f"amount,total_mv\n{MIDNIGHT},{1000 * MIDNIGHT}",
        f"{NOON} was the day's turnover.",
        f"{NOON} volume, up a tenth",
        f"{1000 * NOON}: 总市值",
        f"inflow|symbol\n{NOON}|AAPL",
        f"Northbound inflows stood at {NOON} yesterday.",
        f"Moutai is valued at {1000 * NOON}.",
        f"https://example.com/question/{10**9 * NOON + 5}?item={NOON}",
        "2125551234 Investor Relations",
        f"Volume that day: {MIDNIGHT}",
        f"The market value rose from {MIDNIGHT} to {MIDNIGHT + 86400}.",
        f"It is worth ${MIDNIGHT}, or {MIDNIGHT} shares at a time.",
        f"成交额为{MIDNIGHT}，共{MIDNIGHT}元",
        f"time: 0.{MIDNIGHT}, call_{MIDNIGHT}ab, {NOON}",
        f'{{"{NOON}": "an order"}}',
    ],
)
def test_a_quantity_is_no_time(text):
    assert find_dates(text) == []


def test_figures_without_a_heading_are_no_times():
    """In lots, in tens of thousands and in millions, and drifting slowly as market values do."""
    random = np.random.default_rng(0)
    for scale, unit in [(1.7e9, 1), (1.7e9, 100), (1.7e9, 10**4), (1.7e9, 10**6), (1.7e12, 10**6)]:
        figures = (scale * np.exp(random.normal(0, 0.02, 60).cumsum()) / unit).astype(int) * unit
        assert find_dates("\n".join(f"10.5 11.2 {figure}" for figure in figures)) == []
        assert find_dates("\n".join(map(str, [MIDNIGHT * int(scale / 1.7e9), *figures]))) == []
