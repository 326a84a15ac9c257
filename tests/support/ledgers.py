"""Random ledgers on real prices, kept share by share in a plain loop, in the styles that people keep them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

CASH = 100_000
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
OTHERS = ["AAPL", "MSFT", "JPM", "XOM", "META", "PG", "CAT", "AMD", "NFLX"]
DELISTED = ["PXD", "ATVI", "ABMD", "MRO"]
SYMBOLS = [*SPLITS, *PAYERS, *OTHERS, *DELISTED]
FAULTS = [
    "split ignored",
    "dividend twice",
    "dividend twice in the value",
    "dividend twice in the cash",
    "dividend never declared",
    "bonus never declared",
    "deposit as profit",
    "margin counted twice",
    "value inflated",
    "price not offered",
]
_COLUMNS = ["date", "symbol", "action", "quantity", "price", "amount", "fee", "cash", "equity", "deposit", "margin"]


@dataclass(frozen=True)
class Style:
    """How an honest author keeps a ledger. A trade at the "next open" is dated by its signal, the day before."""

    basis: str
    fill: str
    slippage: float
    fee: float
    stated: tuple[str, ...]
    nav_file: bool
    dividends: str
    transfers: str
    short: str
    closes_out: bool
    renamed: bool


def style_of(seed, fault=None, **fixed):
    rng = np.random.default_rng([seed, 1])

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    style = {
        "basis": one_of("traded", "splits", "full"),
        "fill": one_of("close", "open", "next open", "within"),
        "slippage": one_of(0, 0, 0.0005, 0.001),
        "fee": one_of(0, 0.0005),
        "stated": one_of((), ("cash",), ("equity",), ("cash", "equity")),
        "nav_file": one_of(False, False, True),
        "dividends": one_of("ignored", "listed", "unlisted"),
        "transfers": one_of("", "", "rows", "column"),
        "short": one_of("", "", "plain", "margin"),
        "closes_out": one_of(True, True, False),
        "renamed": one_of(False, True),
    }
    # A fault must be of a kind that this ledger has, and show in what it states.
    style |= {
        "split ignored": {"basis": "traded", "closes_out": True},
        "dividend twice": {"dividends": "listed"},
        "dividend never declared": {"dividends": "listed"},
        "dividend twice in the value": {"dividends": "unlisted", "stated": ("equity",)},
        "dividend twice in the cash": {"dividends": "unlisted", "stated": ("cash",)},
        "deposit as profit": {"stated": style["stated"] or ("equity",)},
        "margin counted twice": {"short": "margin", "stated": ("cash", "equity")},
        "value inflated": {"stated": (*style["stated"][:-1], "equity")},
    }.get(fault, {})
    style |= fixed
    if style["basis"] == "full" and "dividend" in (fault or ""):
        style["basis"] = "splits"
    if style["basis"] == "full":
        style["dividends"] = "ignored"
    return Style(**style)


@dataclass
class Ledger:
    """`returns` are time-weighted: with and without unclaimed dividends, and with deposits at the open or the close."""

    style: Style
    table: pd.DataFrame
    nav: pd.DataFrame
    returns: np.ndarray
    fault_worth: float

    def saved(self, folder):
        """The table itself, or a folder with its daily NAV."""
        if not self.style.nav_file:
            return self.table
        self.table.to_csv(folder / "trades.csv", index=False)
        self.nav.to_csv(folder / "nav.csv", index=False)
        return folder


def ledger(bars, seed, fault=None, **fixed):
    """Trade a stock that splits, one that pays well and one more, which may be sold short."""
    style = style_of(seed, fault, **fixed)
    rng = np.random.default_rng(seed)
    symbols = splitter, payer, third = [str(rng.choice(list(group))) for group in (SPLITS, PAYERS, OTHERS)]
    wide = bars[bars["symbol"].isin(symbols)].pivot(index="date", columns="symbol")
    split_day, split = wide.index.get_loc(SPLITS[splitter][0]), SPLITS[splitter][1]
    first, last = split_day - int(rng.integers(20, 130)), split_day + int(rng.integers(60, 130))
    opens, closes, factors = (wide[name].astype(float) for name in ("open", "close", "adj_factor"))
    splits = pd.DataFrame(1.0, wide.index, closes.columns)
    splits.loc[wide.index[split_day], splitter] = split
    paid = (closes.shift() * (1 - splits * factors.shift() / factors)).round(2).clip(lower=0)
    scales = {"traded": splits * 0 + 1, "splits": splits.cumprod() / splits.prod(), "full": factors / factors.iloc[-1]}
    scale = scales[style.basis]
    quotes = {"close": closes, "within": 0.4 * wide["high"] + 0.6 * wide["low"]}.get(style.fill, opens)
    quotes, marks, paid = ((each * scale).to_dict("list") for each in (quotes, closes, paid))

    orders = {(first, splitter): 0.25, (first, payer): 0.4, (first + 5, third): -0.1 if style.short else 0.2}
    for symbol in symbols:
        for day in rng.integers(first + 6, last, rng.integers(3)).tolist():
            orders[day, symbol] = "reduce"
        if style.closes_out or symbol == third:
            orders[last, symbol] = "close"
    days = [int(day) for day in rng.integers(first + 6, last, 2)]
    transfers = {min(days): 50_000.0, max(days) + 1: -20_000.0} if style.transfers else {}
    if style.transfers:
        orders.setdefault((min(days), payer), 0.25)

    cash = float(CASH)
    held = dict.fromkeys(symbols, 0.0)
    margin = invented = unclaimed = gained = 0.0
    rows, nav = [], []
    growth = np.ones((2, 2))
    before = np.full(2, float(CASH))

    def equity(day):
        return cash + invented + sum(held[each] * marks[each][day] for each in symbols)

    def book(day, symbol, action, quantity=np.nan, price=np.nan, money=0.0, deposit=0.0):
        nonlocal cash
        fee = round(abs(money) * style.fee, 2) if price > 0 else 0.0
        cash += money + deposit - fee
        date = wide.index[day - (style.fill == "next open" and price > 0)]
        name = "FB" if style.renamed and symbol == "META" and day < split_day else symbol
        account = round(cash - margin, 2), round(equity(day), 2)
        rows.append((date, name, action, quantity, price, abs(money), fee, *account, deposit, round(margin, 2)))

    for day in range(first, last + 1):
        if day == split_day and style.basis == "traded":
            if fault == "split ignored":
                gained += held[splitter] * (1 - split) * marks[splitter][day]
            else:
                held[splitter] *= split
        if day == first + 10:
            windfall = round(rng.uniform(1000, 3000), 2)
            if fault == "dividend never declared":
                book(day, splitter, "dividend", money=windfall)
            if fault == "bonus never declared":
                held[payer] += (bonus := windfall // marks[payer][day] + 1)
                book(day, payer, "bonus shares", bonus)
            cash += windfall * (fault == "deposit as profit")
            invented += windfall * (fault == "value inflated") + margin * (fault == "margin counted twice")
            gained += invented or windfall * (fault in ("dividend never declared", "bonus never declared"))
            gained += windfall * (fault == "deposit as profit")
        for symbol in symbols:
            due = round(held[symbol] * paid[symbol][day], 2) if style.basis != "full" else 0.0
            times = 0 if style.dividends == "ignored" else 2 if "dividend twice" in (fault or "") and due > 0 else 1
            unclaimed += due * (times == 0)
            gained += due * (times == 2)
            for _ in range(times if due else 0):
                if style.dividends == "listed":
                    book(day, symbol, "dividend" if due > 0 else "fee", money=due)
                else:
                    cash += due
        transfer = transfers.get(day, 0.0)
        if transfer and style.transfers == "rows":
            book(day, "", "deposit" if transfer > 0 else "withdrawal", money=transfer)
        elif transfer:
            book(day, "", "hold", deposit=transfer)
        for symbol in symbols:
            if order := orders.get((day, symbol)):
                quote = quotes[symbol][day]
                if order in ("reduce", "close"):
                    quantity = -held[symbol] if order == "close" else -8 * np.trunc(0.4 * held[symbol] / 8)
                else:
                    quantity = 8 * np.trunc(order * CASH / quote / 8)
                price = round(quote * (1 + np.sign(quantity) * style.slippage), 3)
                if fault == "price not offered" and (day, symbol) == (first, payer):
                    price = round(0.95 * wide["low"][payer].iloc[day] * scale[payer].iloc[day], 3)
                    gained += quantity * (quote - price)
                if not quantity:
                    continue
                is_short = symbol == third and style.short
                if is_short and style.short == "margin":
                    margin = margin * (1 + quantity / held[symbol]) if held[symbol] else -0.5 * quantity * price
                held[symbol] += quantity
                action = (("sell", "buy"), ("short", "cover"))[bool(is_short)][int(quantity > 0)]
                book(day, symbol, action, abs(quantity), price, -quantity * price)
        now = np.array([equity(day), equity(day) + unclaimed])
        growth *= [(now - transfer) / before, (now - min(transfer, 0)) / (before + max(transfer, 0))]
        before = now
        nav.append((wide.index[day], round(now[0], 2), transfer))

    table = pd.DataFrame(rows, columns=_COLUMNS)
    extra = ["deposit"] * (style.transfers == "column") + ["margin"] * (style.short == "margin")
    nav = pd.DataFrame(nav, columns=["date", "equity", "deposit"]).iloc[:, : 3 if style.transfers else 2]
    return Ledger(style, table[[*_COLUMNS[:7], *style.stated, *extra]], nav, growth - 1, gained / CASH)
