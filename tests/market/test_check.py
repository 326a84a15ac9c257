"""Each planted defect is named by symbol and date, and clean data raise only what is known of them."""

import json

import numpy as np
import pandas as pd
import pytest

from ktdfin import audit, check_market, load_market
from ktdfin.__main__ import main
from ktdfin.errors import DataError

DAYS = pd.bdate_range("2023-01-02", periods=80)
SYMBOL, DAY = "SZ009992", "2023-02-15"
PRICES = ["open", "high", "low", "close"]


def clean(symbols=("SH609991", SYMBOL, "SZ301993", "SH689994"), days=DAYS):
    random = np.random.default_rng(0)
    bars = pd.MultiIndex.from_product([symbols, days], names=["symbol", "date"]).to_frame(index=False)
    close = (20 * np.cumprod(1 + random.uniform(-0.01, 0.01, len(bars)))).round(2)
    volume = random.integers(5_000, 9_000, len(bars)) * 100.0
    bars = bars.assign(open=close, high=close + 0.1, low=close - 0.1, close=close, volume=volume, amount=volume * close)
    return bars.assign(adj_factor=1.0)


def at(bars, start=DAY, end=DAY, symbol=SYMBOL):
    return (bars["symbol"] == symbol) & bars["date"].between(start, end)


def scaled(bars, columns, by, **where):
    bars.loc[at(bars, **where), columns] *= by
    return bars


def found(source):
    return [tuple(row) for row in check_market(source).to_frame()[["check", "symbol", "start", "end"]].to_numpy()]


def test_clean_bars_raise_nothing():
    assert found(clean()) == []
    assert "No defects were found." in repr(check_market(clean()))


PLANTED = {
    "repeated row": ("duplicate", lambda b: pd.concat([b, b[at(b)]])),
    "high below the close": ("impossible_bar", lambda b: scaled(b, ["high"], 0.99)),
    "open below the low": ("impossible_bar", lambda b: scaled(b, ["open"], 0.9)),
    "zero open": ("impossible_bar", lambda b: scaled(b, ["open"], 0)),
    "negative volume": ("impossible_bar", lambda b: scaled(b, ["volume"], -1)),
    "missing row": ("gap", lambda b: b[~at(b)]),
    "one day in lots": ("volume_unit", lambda b: scaled(b, ["volume"], 0.01)),
    "one day's amount in thousands": ("volume_unit", lambda b: scaled(b, ["amount"], 0.001)),
    "wrong amount": ("amount", lambda b: scaled(b, ["amount"], 1.5)),
    "split with no factor": ("jump", lambda b: scaled(b, [*PRICES, "amount"], 0.5, end="2024")),
    "just past the limit": ("jump", lambda b: scaled(b, [*PRICES, "amount"], 1.12, end="2024")),
    "factor with no split": ("jump", lambda b: scaled(b, ["adj_factor"], 1.2, end="2024")),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_defect_is_named_and_reaches_the_notes(name):
    check, plant = PLANTED[name]
    assert found(plant(clean())) == [(check, SYMBOL, DAY, DAY)]
    assert f"{SYMBOL} {DAY}" in str(load_market(plant(clean())).notes)


def test_what_the_rules_allow_is_no_jump():
    split = scaled(scaled(clean(), [*PRICES, "amount"], 0.5, end="2024"), ["adj_factor"], 2, end="2024")
    chinext = scaled(clean(), [*PRICES, "amount"], 1.15, end="2024", symbol="SZ301993")
    listed = scaled(clean(), [*PRICES, "amount"], 1.5, end="2024")
    assert found(split) == found(chinext) == found(listed[~at(listed, "2022", "2023-02-13")]) == []


def test_a_us_split_with_no_factor_is_named():
    bars = scaled(clean(["AAA", "BBB"]), [*PRICES, "amount"], 0.25, end="2024", symbol="BBB")
    assert found(bars) == [("jump", "BBB", DAY, DAY)]


def halved_after_the_open(until):
    bars = scaled(clean(["AAA", "BBB"]), [*PRICES, "amount"], 0.5, end=until, symbol="BBB")
    return scaled(bars, ["open", "high"], 2, symbol="BBB")


def test_a_us_crash_after_the_open_is_no_split():
    assert found(halved_after_the_open("2024")) == []


def test_a_close_that_the_next_open_takes_back_is_named():
    assert found(halved_after_the_open(DAY)) == [("jump", "BBB", DAY, "2023-02-16")]


@pytest.mark.parametrize("opens", ["absent", "the last close"])
def test_a_us_split_is_named_in_bars_without_true_opens(opens):
    bars = scaled(clean(["AAA", "BBB"]), [*PRICES, "amount"], 0.5, end="2024", symbol="BBB")
    bars = bars.drop(columns=["open", "high", "low"])
    if opens == "the last close":
        bars["open"] = bars.groupby("symbol")["close"].shift().fillna(bars["close"])
    assert found(bars) == [("jump", "BBB", DAY, DAY)]


@pytest.mark.parametrize(
    ("left", "is_halted", "is_named"), [(0.002, True, False), (0.002, False, True), (0.02, True, True)]
)
def test_a_fall_beyond_any_split_after_a_halt_is_a_failure(left, is_halted, is_named):
    bars = scaled(clean(["AAA", "BBB"]), [*PRICES, "amount"], left, end="2024", symbol="BBB")
    bars = bars[~(at(bars, "2023-02-08", "2023-02-14", "BBB") & is_halted)]
    assert (("jump", "BBB", DAY, DAY) in found(bars)) == is_named


def test_holding_a_stock_through_a_real_crash_raises_no_doubt(data_dir):
    """Globe Life opened 6% down on a short seller's report, and closed 53% down."""
    trades = pd.DataFrame({"date": ["2024-04-01", "2024-04-30"], "symbol": "GL", "quantity": [400, -400]})
    result = audit(trades, market=data_dir / "sp500", cash=100_000)
    assert result.backtests[0].doubt_remarks == ()
    assert result.verdicts[0].books.status == "not_found"


def test_conflicting_rows_are_named_by_the_check_and_refused_by_a_load(tmp_path):
    bars = clean()
    pd.concat([bars, scaled(bars[at(bars)].copy(), ["close"], 1.001)]).to_csv(tmp_path / "b.csv", index=False)
    (case,) = check_market(tmp_path / "b.csv").defects[0].cases
    assert (case.symbol, case.start, case.detail) == (SYMBOL, DAY, "b.csv line 114 and b.csv line 322")
    with pytest.raises(DataError, match=f"two different rows for {SYMBOL} on {DAY}.*line 114.*line 322"):
        load_market(tmp_path / "b.csv")


@pytest.mark.parametrize("by", [0, -1])
def test_a_close_of_zero_or_less_is_no_bar(by):
    bars = scaled(clean(), PRICES, by)
    assert found(bars) == [("impossible_bar", SYMBOL, DAY, DAY), ("gap", SYMBOL, DAY, DAY)]
    assert np.nanmax(np.abs(load_market(bars).returns)) < 0.03


@pytest.mark.parametrize("by", [0.01, 100])
def test_one_symbol_in_another_unit_is_converted(by):
    bars = scaled(clean(), ["volume"], by, start="2022", end="2024")
    assert found(bars) == [("volume_unit", SYMBOL, "2023-01-02", "2023-04-21")]
    np.testing.assert_allclose(load_market(bars).volume, load_market(clean()).volume)


def test_a_change_of_unit_shows_without_amounts():
    assert found(scaled(clean(), ["volume"], 0.01, end="2024").drop(columns="amount")) == [
        ("volume_unit", SYMBOL, DAY, DAY)
    ]


def test_prices_adjusted_by_subtraction_are_named():
    bars = clean().drop(columns="adj_factor")
    bars["adj_close"] = bars["close"] - 8 * (bars["symbol"] == SYMBOL)
    assert [row[:2] for row in found(bars)] == [("factor", SYMBOL)]


def test_missing_days_are_not_taken_for_ex_dates():
    bars = clean().drop(columns="adj_factor")
    bars["pre_close"] = bars.groupby("symbol")["close"].shift()
    holed = bars[bars["date"] != DAY]
    assert {(check, start) for check, _, start, _ in found(holed)} == {("gap", "2023-02-16")}
    assert (load_market(holed).adj_factor == 1).all()
    assert ("calendar", "", "2023-02-04", "2023-03-05") in found(
        bars[~bars["date"].between("2023-02-06", "2023-03-03")]
    )


def test_a_bar_on_a_weekend_is_named():
    bars = clean()
    bars = pd.concat([bars, bars[at(bars)].assign(date=pd.Timestamp("2023-02-18"))])
    assert ("calendar", SYMBOL, "2023-02-18", "2023-02-18") in found(bars)


def test_the_command_prints_writes_and_fails_on_request(tmp_path, capsys):
    pd.concat([clean(), clean()[:1]]).rename(columns={"close": "final"}).to_csv(path := tmp_path / "b.csv")
    for keys, code in (("jump", 0), ("gap,duplicate", 1), ("any", 1), ("typo", 2)):
        with pytest.raises(SystemExit) as stop:
            main(["data", "check", str(path), "--columns", "close=final", "--out", str(tmp_path), "--fail-on", keys])
        assert stop.value.code == code
    assert "SH609991 2023-01-02  b.csv line 2 and b.csv line 322" in capsys.readouterr().out
    written = json.loads((tmp_path / "check.json").read_bytes())
    assert (written["format"], written["defects"][0]["cases"][0]["symbol"]) == (1, "SH609991")
    assert list(written) == ["format", "market", "defects", "notes"]


def test_weekly_bars_are_named():
    assert [row[0] for row in found(clean(days=DAYS[::5]))] == ["calendar"]


@pytest.mark.parametrize("rules", [None, "a-share"])
def test_weekly_bars_have_52_periods_a_year_and_no_daily_limit(rules):
    weeks = pd.date_range("2023-01-06", periods=60, freq="W-FRI")
    closes = pd.Series(10 * np.exp(np.random.default_rng(0).normal(0, 0.1, 60).cumsum()), weeks)
    bars = pd.DataFrame({"date": weeks, "symbol": "609991", "open": closes.values, "close": closes.values})
    weights = pd.DataFrame({"date": weeks[:1], "symbol": "609991", "weight": 1.0})
    [result] = audit(weights, market=bars, rules=rules, fill="close", end=weeks[-1]).to_dict()["backtests"]
    assert result["metrics"]["volatility"] == pytest.approx(closes.pct_change().std() * 52**0.5, rel=0.03)
    assert "price limit that no" not in " ".join(load_market(bars).notes)


def test_a_universe_of_survivors_is_named(data_dir):
    bars = pd.read_parquet(data_dir / "csi300" / "bars.parquet", columns=["date", "symbol", "close", "adj_factor"])
    bars = bars[bars["symbol"] < "SH600200"]
    survivors = bars[bars.groupby("symbol")["date"].transform("max") == bars["date"].max()]
    assert ("survivorship", "", "2020-01-02", "2026-04-30") in found(survivors)
    assert "survivorship" not in [row[0] for row in found(bars)]


def test_the_real_data_raise_only_their_known_defects(data_dir):
    """As their SOURCES.md lists them."""
    result = check_market(data_dir / "csi300")
    symbols = result.to_frame().groupby("check")["symbol"].agg(set).to_dict()
    assert symbols.keys() == {"amount", "jump", "gap", "ends_early"}
    assert symbols["amount"] <= {"SH600837", "SH601989"}
    assert symbols["jump"] == {"SZ000792"}
    assert symbols["ends_early"] == {"SZ002024", "SH600079", "SH603517", "SH600837", "SH601989"}
    assert "335 of 313,800" in repr(result)
    assert result.notes == ()


def test_text_from_the_file_stays_text():
    bars = clean(["<B>\x1b[2J", "AAA"])
    result = check_market(pd.concat([bars, bars[:1]]))
    assert "\x1b" not in result.to_text()
    assert "<B>" not in result._repr_html_()
