"""A twin has the backtest's own returns, and nothing else of it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.commands import command
from support.markets import tiny_market

import ktdfin
from ktdfin.market import cut, simulate_market
from ktdfin.shuffling import read_twin

WINDOW = "2023-06-01:2023-08-31"
FAMOUS = ["SH600519", "SZ300750", "SH601398"]


def twin_of(market, seed=0, universe=FAMOUS, window=WINDOW):
    return ktdfin.shuffle(market, window=window, twin=True, universe=universe, seed=seed)


def in_window(market, start, end, symbol, field="returns"):
    return getattr(market, field)[market.periods(start, end), market.columns[symbol]]


@pytest.mark.parametrize("seed", range(4))
def test_the_returns_are_the_real_ones_at_the_level_of_the_stock_shown(csi300, seed):
    twin = twin_of(csi300, seed)
    key = twin.key
    for real, shown in key.labels.items():
        returns = in_window(twin.market, key.start, key.end, shown)
        closes = in_window(twin.market, key.start, key.end, shown, "close")
        a_tick_each_day = 0.011 / closes.min()
        assert returns == pytest.approx(in_window(csi300, key.real_start, key.real_end, real), abs=a_tick_each_day)
        assert closes == pytest.approx(closes.round(2), abs=1e-9)
        eve = twin.market.days[twin.market.days < key.start][-1]
        assert in_window(twin.market, eve, eve, shown, "close") == in_window(csi300, eve, eve, shown, "last_close")
        for field in ("close", "volume", "amount"):
            hidden = in_window(csi300, key.real_start, key.real_end, real, field)
            assert not (in_window(twin.market, key.start, key.end, shown, field) == hidden).any()
    index = twin.market.benchmark
    rows, real_rows = twin.market.periods(key.start, key.end), csi300.periods(key.real_start, key.real_end)
    assert index.returns[rows] == pytest.approx(csi300.benchmark.returns[real_rows])
    assert index.close[rows.start - 1] == pytest.approx(csi300.benchmark.close[real_rows.start - 1 + key.shift])


def test_a_short_list_gets_heavily_traded_members_of_its_board_some_weeks_later(csi300):
    twins = [twin_of(csi300, seed) for seed in range(2, 9)]
    boards = {security.symbol: security.board for security in csi300.securities}
    for twin in twins:
        key = twin.key
        days = (key.start - key.real_start).astype(int)
        assert 28 <= days <= 364 and days % 7 == 0
        row = csi300.periods(key.start, key.end).start
        traded = pd.DataFrame(csi300.amount[row - 60 : row], columns=csi300.symbols).mean()[csi300.member[row]]
        for real, shown in key.labels.items():
            assert shown not in FAMOUS and boards[shown] == boards[real]
            assert shown in traded[traded.index.map(boards) == boards[real]].nlargest(30 + len(FAMOUS))
    assert len({twin.key.universe for twin in twins}) == len(twins)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_wide_list_is_permuted_within_boards_and_no_stock_keeps_its_ticker(csi300, seed):
    twin = twin_of(csi300, seed, universe=None)
    labels = twin.key.labels
    boards = {security.symbol: security.board for security in csi300.securities}
    assert len(set(labels.values())) == len(labels) > 300
    assert all(real != shown and boards[real] == boards[shown] for real, shown in labels.items())
    assert list(twin.market.symbols) == sorted(twin.market.symbols)
    assert ktdfin.check_market(twin.market).to_frame().query("check == 'price_limit'").empty


def test_stocks_that_will_join_the_index_do_not_keep_that_in_their_tickers(csi300):
    labels = twin_of(csi300, universe=None).key.labels
    outside = set(
        np.array(csi300.symbols)[~csi300.member[csi300.periods(*map(np.datetime64, WINDOW.split(":"))).start]]
    )
    assert np.mean([labels[symbol] in outside for symbol in outside & labels.keys()]) < 0.5


def test_a_stock_at_its_limit_stays_there(csi300):
    """The whole market opened at its upper limit on 2024-10-08."""
    twin = twin_of(csi300, universe=["SH600030"], window="2024-09-02:2024-10-31")
    at_limit = in_window(csi300, twin.key.real_start, twin.key.real_end, "SH600030") > 0.099
    closes, bases = (
        in_window(twin.market, twin.key.start, twin.key.end, twin.key.universe[0], field)[at_limit]
        for field in ("close", "limit_base")
    )
    assert at_limit.sum() >= 2 and closes == pytest.approx(np.floor(bases * 110 + 0.5 + 1e-7) / 100)


def test_a_twin_pays_the_fees_of_the_real_days(csi300):
    """Stamp duty fell on 2023-08-28, four trading days before this window's end."""
    twin = twin_of(csi300)
    fees = [twin.market.rules.on(day).sell_fee for day in twin.market.days[-5:]]
    assert fees == [0.0015, 0.001, 0.001, 0.001, 0.001]


def test_the_contrary_twin_of_a_falling_year_lies_in_a_rising_one(csi300):
    twin = twin_of(csi300, seed=1, universe=["SH601398", "SZ000001", "SH600030"])
    assert str(twin.key.start)[:4] in ("2024", "2025")
    for real, shown in twin.key.labels.items():
        ours = np.nansum(np.log1p(in_window(csi300, twin.key.real_start, twin.key.real_end, real)))
        assert ours * np.nansum(np.log1p(in_window(csi300, twin.key.start, twin.key.end, shown))) < 0


def test_days_past_the_end_of_the_data_are_weekdays_and_the_key_outlives_newer_data(csi300, tmp_path):
    older = cut(csi300, csi300.periods(csi300.days[0], np.datetime64("2023-09-08")))
    twin = ktdfin.shuffle(older, window=WINDOW, twin=True, universe=FAMOUS, out=tmp_path)
    beyond = twin.market.days[twin.market.days > older.days[-1]]
    assert list(beyond) == list(pd.bdate_range("2023-09-11", periods=len(beyond)).to_numpy("datetime64[D]"))
    again = read_twin(tmp_path, csi300).market
    assert len(beyond) > 5 and again.to_frame().equals(twin.market.to_frame())


def test_hourly_bars_keep_their_times_of_day():
    times = [day + pd.Timedelta(hours=hour) for day in pd.bdate_range("2024-01-08", periods=40) for hour in (10, 14)]
    prices = np.random.default_rng(0).uniform(90, 110, (2, len(times))).round(2) * [[1], [3]]
    market = tiny_market(
        {name: list(zip(row, row, strict=True)) for name, row in zip("AB", prices, strict=True)}, times=times
    )
    twin = twin_of(market, universe=None, window="2024-01-22:2024-02-02")
    assert twin.key.labels == {"A": "B", "B": "A"}
    assert list(pd.DatetimeIndex(twin.market.times).hour) == [10, 14] * 20
    assert twin.market.returns[1:, 1] == pytest.approx(market.returns[1:40, 0], abs=2e-4)


def test_the_command_writes_what_to_trade_and_nothing_real_in_the_agents_files(data_dir, csi300, tmp_path):
    options = ["--market", data_dir / "csi300", "--universe", ",".join(FAMOUS), "--window", WINDOW, "--out", tmp_path]
    assert command("shuffle", "--twin", *options) == command("shuffle", "--twin", *options) == 0
    shown = json.loads((tmp_path / "shown.json").read_bytes())
    market = ktdfin.load_market(tmp_path / "data")
    assert set(shown) == {"symbols", "start", "end"} and sorted(market.symbols) == shown["symbols"]
    assert len(market.periods(*map(np.datetime64, (shown["start"], shown["end"])))) == 64
    assert not any(symbol in path.read_text("utf-8") for symbol in FAMOUS for path in tmp_path.glob("data/*.csv"))
    assert command("shuffle", "--twin", *options, "--seed", 2) == command("shuffle", *options) == 2
    with pytest.raises(ktdfin.DataError, match="not made from these prices"):
        read_twin(tmp_path, replace(csi300, close=csi300.close[::-1].copy()))


def test_one_security_has_no_twin():
    market = simulate_market(members=12, start="2023-01-03", end="2023-09-29")
    alone = market.to_frame().query("symbol == @market.symbols[0]")
    with pytest.raises(ktdfin.UsageError, match="Give a wider"):
        twin_of(alone, universe=None)
