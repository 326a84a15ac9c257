"""What a file or a folder states, against its own trades. The ledger is worked by hand."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin import audit, read_backtest
from ktdfin.errors import DataError

BANK, WINE = "SZ000001", "SH600519"
# From Monday 2024-01-08.
MARKET = tiny_market(
    {
        BANK: [(10, 10), (10, 10.5), (10.5, 11), (11, 11.5), (11.5, 12)],
        WINE: [(50, 50), (50, 49), (49, 48), (48, 47), (47, 46)],
    }
)
DAYS = pd.bdate_range("2024-01-08", periods=5, name="date")
TRADES = pd.DataFrame(
    {"symbol": [BANK, WINE, BANK], "side": ["buy", "buy", "sell"], "quantity": [1000, 200, 1000]}, DAYS[[1, 2, 4]]
).assign(price=[10, 49, 11.5], fee=[5, 6, 17])
NAV = pd.Series([30_000, 30_495, 30_789, 31_089, 30_872], DAYS, name="nav")
HOLDINGS = pd.DataFrame({BANK: [1000, 1000, 1000, 0], WINE: [0, 200, 200, 200]}, DAYS[1:])
RETURN = 872 / 30_000


def outcome(source, **options):
    result = audit(source, MARKET, **options)
    return result.backtests[0].metrics["total_return"], result.verdicts[0].books


def folder_of(path, **tables):
    for name, table in tables.items():
        table.to_csv(path / f"{name}.csv")
    return path


@pytest.mark.parametrize("nav", [NAV, NAV[1:], NAV / 30_000, NAV[1:] / 30_000, NAV.pct_change()[1:].rename("return")])
def test_a_folders_nav_gives_the_capital(nav, tmp_path):
    total, books = outcome(folder_of(tmp_path, trades=TRADES, holdings=HOLDINGS, nav=nav))
    assert (total, books.status) == (pytest.approx(RETURN), "not_found")


def test_a_zip_is_read_as_a_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        archive.writestr("run/trades.csv", TRADES.to_csv())
        archive.writestr("run/equity.csv", NAV.to_csv())
    assert outcome(tmp_path / "run.zip")[0] == pytest.approx(RETURN)


@pytest.mark.parametrize("unit", [1, 30_000])
def test_a_nav_that_the_trades_do_not_give_is_found(unit, tmp_path):
    _, books = outcome(folder_of(tmp_path, trades=TRADES, nav=NAV * [1, 1, 1.2, 1.4, 1.6] / unit))
    assert books.status == "found"
    assert books.summary.startswith("It claims a return of +64.65%")


def test_a_symbol_without_prices_does_not_hide_a_claim(tmp_path):
    trades = TRADES.replace(WINE, "SH600000")
    (analysis,) = audit(folder_of(tmp_path, trades=trades, nav=NAV * [1, 1, 1.2, 1.4, 1.6]), MARKET).backtests
    assert any("the stated value gives a return of +64.7%" in doubt for doubt in analysis.doubts)


def test_fees_that_only_the_nav_shows_are_charged(tmp_path):
    total, books = outcome(folder_of(tmp_path, trades=TRADES.drop(columns="fee"), nav=NAV), cash=30_000)
    assert (total, books.status) == (pytest.approx(RETURN), "not_found")


def test_an_account_valued_as_it_trades_is_not_accused():
    total, books = outcome(TRADES.assign(equity=[29_995, 30_489, 31_072]))
    assert (total, books.status) == (pytest.approx(RETURN), "not_found")


@pytest.mark.parametrize("values", [[10_000, 9_800, 11_500], [10_000, 9_800, 0], [10_500, 20_600, 9_200]])
def test_a_total_value_of_the_trade_or_of_the_positions_is_no_claim(values):
    total, books = outcome(TRADES.assign(total_value=values), cash=30_000)
    assert (total, books.status) == (pytest.approx(RETURN), "not_found")


def test_a_deposit_is_no_claim(tmp_path):
    deposit = pd.DataFrame({"side": "deposit", "net_amount": 10_000}, DAYS[[2]])
    nav = NAV - [10_000, 10_000, 0, 0, 0]
    total, books = outcome(folder_of(tmp_path, trades=pd.concat([deposit, TRADES]).sort_index(kind="stable"), nav=nav))
    # It is spent at that day's open, so it counts from then.
    assert (total, books.status) == (pytest.approx(20_495 / 20_000 * 30_872 / 30_495 - 1), "not_found")


def test_holdings_that_no_trade_bought_are_found(tmp_path):
    holdings = HOLDINGS.assign(**{WINE: [0, 200, 500, 500]})
    result = audit(folder_of(tmp_path, trades=TRADES, holdings=holdings), MARKET, cash=30_000)
    (finding,) = (each for each in result.backtests[0].findings if each.count)
    assert (finding.check, finding.count, finding.worth) == ("ledger_break", 1, pytest.approx(300 * 47 / 30_000))
    assert finding.evidence[0].where == "holdings.csv line 4"


def test_holdings_may_be_listed_before_each_days_trades(tmp_path):
    folder = folder_of(tmp_path, trades=TRADES, holdings=HOLDINGS.shift(fill_value=0))
    assert outcome(folder, cash=30_000)[1].status == "not_found"


def test_holdings_are_checked_against_their_nav(tmp_path):
    assert outcome(folder_of(tmp_path, holdings=HOLDINGS, nav=NAV))[1].status != "found"
    assert outcome(folder_of(tmp_path, nav=NAV * [1, 1, 1.2, 1.4, 1.6]))[1].status == "found"


def test_an_index_beside_the_trades_is_no_claim(tmp_path):
    closes = pd.Series([3000, 3300, 3600, 3900, 4200], DAYS, name="close")
    total, books = outcome(folder_of(tmp_path, trades=TRADES, hs300=closes), cash=30_000)
    assert (total, books.status) == (pytest.approx(RETURN), "not_found")


def test_a_companion_that_cannot_be_read_is_named(tmp_path):
    backtest = read_backtest(folder_of(tmp_path, trades=TRADES, nav=NAV[:1]), MARKET)
    assert any(note.startswith("nav.csv is not checked.") for note in backtest.assumptions)


@pytest.mark.parametrize("text", ["date,nav\n2024-01-08,30000\n2024-01-12,lots\n", "date,nav\n2024-01-08,1,2,3\n"])
def test_books_do_not_pass_beside_a_nav_that_cannot_be_read(tmp_path, text):
    (folder_of(tmp_path, trades=TRADES) / "nav.csv").write_text(text)
    _, books = outcome(tmp_path, cash=30_000)
    assert books.status == "inconclusive" and "nav.csv is not checked" in books.summary


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_zip_is_refused_and_never_read_in_part(tmp_path, method):
    path = tmp_path / "run.zip"
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("trades.csv", TRADES.to_csv())
        archive.writestr("nav.csv", NAV.to_csv())
    whole = path.read_bytes()
    in_the_nav = whole.index(b"nav.csv") + 40
    its_name = whole.rindex(b"nav.csv") + 4
    comment_length = whole.index(b"PK\x01\x02") + 33  # The first entry's comment then swallows the second entry.
    for data in (
        whole[:-30],
        *(whole[:at] + bytes([whole[at] ^ 7]) + whole[at + 1 :] for at in (in_the_nav, its_name, comment_length)),
    ):
        path.write_bytes(data)
        with pytest.raises(DataError, match=r"run\.zip is damaged, cut short or has a password"):
            read_backtest(path, MARKET)


def test_one_wrong_amount_is_a_fault_and_many_are_a_question():
    _, books = outcome(TRADES.assign(notional=[10_000, 9_800, 15_100]), cash=30_000)
    assert books.status == "found"
    with pytest.raises(DataError, match="Most rows disagree"):
        outcome(TRADES.assign(notional=[3_000, 2_940, 3_450]))


@pytest.mark.parametrize(("profit", "earned", "status"), [(1478, 1478, "not_found"), (2500, 1500, "found")])
def test_a_round_trips_profit_gives_its_fees_or_a_fault(profit, earned, status):
    trip = {"entry_date": DAYS[1], "exit_date": DAYS[4], "entry_price": 10, "exit_price": 11.5, "size": 1000}
    total, books = outcome(pd.DataFrame([trip | {"pnl": profit}]), cash=30_000, symbol=BANK)
    assert (total, books.status) == (pytest.approx(earned / 30_000), status)


def test_a_series_of_returns_needs_no_name():
    returns = NAV.pct_change()[1:]
    assert outcome(returns.rename(None))[0] == outcome(returns.rename("mine"))[0] == pytest.approx(RETURN)


def test_a_running_total_is_not_compounded():
    days = pd.bdate_range("2024-01-08", periods=60)
    since_start = pd.Series(np.random.default_rng(0).normal(0.001, 0.004, 60).cumsum(), days, name="return")
    with pytest.raises(DataError, match="build on each other"):
        read_backtest(since_start)


def test_the_return_under_real_rules_is_that_of_one_named_backtest():
    runs = [read_backtest(TRADES.assign(fee=fee), MARKET, cash=30_000) for fee in (0, 5)]
    named = [replace(run, name=name, agent="one") for run, name in zip(runs, ("free", "cheap"), strict=True)]
    summary = audit(named, MARKET).verdicts[0].books.summary
    assert "the orders of free would have returned" in summary and "instead of +3.00%" in summary
