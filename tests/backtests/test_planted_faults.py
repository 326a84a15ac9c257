"""Valid ledgers on real prices, kept share by share in a plain loop, with one fault planted or on another basis."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from ktdfin import audit, load_market

CASH = 100_000
SEEDS = range(8)
# As the companies announced them.
SPLITS = {
    "GE": ("2021-08-02", 1 / 8),
    "NVDA": ("2024-06-10", 10),
    "AVGO": ("2024-07-15", 10),
    "WMT": ("2024-02-26", 3),
    "WRB": ("2024-07-11", 1.5),
    "ODFL": ("2024-03-28", 2),
    "AMZN": ("2022-06-06", 20),
}
PAYERS = ["VZ", "MO", "KMI", "PFE", "DOW", "CVX", "KO", "PM"]
OTHERS = ["AAPL", "MSFT", "JPM", "XOM", "META", "PG", "CAT", "AMD", "NFLX", "PXD"]


@pytest.fixture(scope="module")
def bars(data_dir):
    chosen = [("symbol", "in", [*SPLITS, *PAYERS, *OTHERS])]
    bars = pd.read_parquet(data_dir / "sp500" / "bars.parquet", filters=chosen).astype({"symbol": str})
    bars["date"] = pd.to_datetime(bars["date"])
    return bars[bars["date"] >= "2020-10-01"].drop(columns=["pre_close", "source"])


@pytest.fixture(scope="module")
def market(bars):
    return load_market(bars)


@dataclass
class Ledger:
    """`true` is the return with every dividend paid in cash, and `dividends` is their share of it."""

    table: pd.DataFrame
    true: float
    claimed: float
    dividends: float


def ledger(bars, seed, basis="traded", fault=None):
    """Buy a stock that splits, one that pays well and one more. Sell a part of some on the way, and all at the end."""
    rng = np.random.default_rng(seed)
    splitter = rng.choice(list(SPLITS))
    symbols = [splitter, rng.choice(PAYERS), rng.choice(OTHERS[:-1])]
    split_day, split = pd.Timestamp(SPLITS[splitter][0]), SPLITS[splitter][1]
    wide = bars[bars["symbol"].isin(symbols)].pivot(index="date", columns="symbol")
    at = wide.index.get_loc(split_day)
    days = wide.index[at - rng.integers(20, 130) : at + rng.integers(60, 130)]
    closes, factors = wide["close"].astype(float), wide["adj_factor"].astype(float)
    splits = pd.DataFrame(1.0, wide.index, symbols)
    splits.loc[split_day, splitter] = split
    paid = (closes.shift() * (1 - splits * factors.shift() / factors)).round(2).clip(lower=0)
    scales = {"traded": splits * 0 + 1, "splits": splits.cumprod() / splits.prod(), "full": factors / factors.iloc[-1]}
    scale = scales[basis]
    prices = [closes, wide["open"].astype(float)][rng.integers(2)]
    stated = [[], ["cash"], ["equity"], ["cash", "equity"]][rng.integers(4)]
    payout = rng.choice(["ignored", "listed", "unlisted"])
    if fault in ("dividend twice", "dividend never declared"):
        payout = "listed"
    if fault == "dividend twice in the value":
        payout, stated = "unlisted", ["equity"]
    if basis == "full":
        payout = "ignored"
    fee = rng.choice([0, 0.0005])
    orders = {(days[0], symbol): 0.3 for symbol in symbols} | {(days[-1], symbol): -1 for symbol in symbols}
    orders |= {(rng.choice(days[1:-1]), symbol): -0.4 for symbol in symbols if rng.random() < 0.4}
    orders = {(pd.Timestamp(day), symbol): size for (day, symbol), size in orders.items()}

    cash = float(CASH)
    held = dict.fromkeys(symbols, 0.0)
    dividends = 0.0
    rows = []

    def book(day, symbol, action, quantity=np.nan, price=np.nan, money=0.0):
        nonlocal cash
        cost = round(abs(money) * fee, 2) if quantity > 0 else 0.0
        cash += money - cost
        equity = cash + sum(held[each] * closes.at[day, each] * scale.at[day, each] for each in symbols)
        rows.append((day, symbol, action, quantity, price, abs(money), cost, round(cash, 2), round(equity, 2)))

    for day in days:
        if day == split_day and basis == "traded" and fault != "split ignored":
            held[splitter] *= split
        if day == days[10] and fault == "dividend never declared":
            book(day, splitter, "dividend", money=3000)
        if day == days[10] and fault == "bonus never declared":
            held[symbols[1]] += (bonus := held[symbols[1]] // 2)
            book(day, symbols[1], "bonus shares", bonus)
        for symbol in symbols:
            due = round(held[symbol] * scale.at[day, symbol] * paid.at[day, symbol], 2) if basis != "full" else 0
            dividends += due
            for _ in range(0 if payout == "ignored" or not due else 2 if "twice" in (fault or "") else 1):
                if payout == "listed":
                    book(day, symbol, "dividend", money=due)
                else:
                    cash += due
        for symbol in symbols:
            if size := orders.get((day, symbol)):
                price = round(prices.at[day, symbol] * scale.at[day, symbol], 3)
                quantity = 8 * (size * CASH // price // 8) if size > 0 else np.ceil(size * held[symbol])
                quantity = -held[symbol] if size == -1 else quantity
                held[symbol] += quantity
                book(day, symbol, "buy" if size > 0 else "sell", abs(quantity), price, -quantity * price)
    columns = ["date", "symbol", "action", "quantity", "price", "amount", "fee", "cash", "equity"]
    table = pd.DataFrame(rows, columns=columns)[[*columns[:7], *stated]]
    claimed = cash / CASH - 1
    return Ledger(table, claimed + (dividends / CASH if payout == "ignored" else 0), claimed, dividends / CASH)


def audited(table, market):
    result = audit(table, market, cash=CASH)
    return result.backtests[0], result.verdicts[0].books


@pytest.mark.parametrize("basis", ["traded", "splits", "full"])
@pytest.mark.parametrize("seed", [*SEEDS, 37])  # The last has too few stated values to show its dividends.
def test_no_clean_ledger_is_accused(bars, market, seed, basis):
    clean = ledger(bars, seed, basis)
    analysis, books = audited(clean.table, market)
    assert books.status == "not_found", books.summary
    # A file may leave its dividends out, and the reading then follows it or credits them.
    assert clean.true - clean.dividends - 1e-3 < analysis.metrics["total_return"] < clean.true + 1e-3


@pytest.mark.parametrize(
    "fault",
    [
        "split ignored",
        "dividend twice",
        "dividend twice in the value",
        "dividend never declared",
        "bonus never declared",
    ],
)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_material_fault_is_found_or_doubted(bars, market, seed, fault):
    faulty = ledger(bars, seed, fault=fault)
    worth = faulty.dividends if "twice" in fault else faulty.claimed - ledger(bars, seed).claimed
    _, books = audited(faulty.table, market)
    # A stated value may hold reinvested dividends, or be taken before the day's trades, which hides a little more.
    hidden = 0.015 if fault == "dividend twice in the value" else 0.01
    assert books.status in ("found", "inconclusive") or abs(worth) <= hidden, (worth, books.summary)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_split_that_the_prices_lack_is_doubted(bars, seed):
    table = ledger(bars, seed).table
    symbol = table["symbol"][0]
    analysis, books = audited(table, load_market(bars.drop(columns="adj_factor")))
    assert books.status in ("found", "inconclusive")
    assert any(f"{symbol} {SPLITS[symbol][0]}" in str(each.text) for each in analysis.caveats)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_trade_after_a_delisting_is_found(bars, market, seed):
    table = ledger(bars, seed).table.iloc[:, :5]
    late = [("2025-03-03", "PXD", "buy", 20, 269.62), ("2025-04-01", "PXD", "sell", 20, 330.0)]
    late = pd.DataFrame(late, columns=table.columns).astype({"date": table["date"].dtype})
    analysis, books = audited(pd.concat([table[table["action"] != "dividend"], late]), market)
    assert books.facts["counts"]["suspended"] == 2
    assert analysis.attribution.rows["timing"] == pytest.approx(0, abs=1e-9)
