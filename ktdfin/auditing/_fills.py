"""A backtest's fills as arrays, each beside its bar and the holding that it left."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.analysis import MOST_EVIDENCE, Evidence, Finding
from ktdfin.auditing._adjusted import Rescaled, rescaled_fills
from ktdfin.backtests import Backtest, Books
from ktdfin.market import A_SHARE, UNKNOWN, US, Market, Rules, board_of, clock, home_of, is_a_share, rules_for
from ktdfin.wording import Text, say

DUST = 1e-6  # shares
MATERIAL = 0.01  # of the capital


def when(time: Any) -> str:
    """A day, or a day and its clock time."""
    return str(np.datetime64(time, "m")).replace("T", " ").removesuffix(" 00:00")


def rules_of(backtest: Backtest) -> Rules:
    """The rules that the user stated, or else those of the market that the backtest traded in."""
    if backtest.rules:
        return backtest.rules
    market = backtest.market or next(iter(backtest.quotes), None)
    if market:
        return market.rules
    rated = () if backtest.ratings is None else backtest.ratings["symbol"].unique()
    return rules_for([*backtest.fills["symbol"].unique(), *backtest.opening, *rated])


def trades_in_a_market(backtest: Backtest) -> bool:
    """Whether anything shows which rules apply. A NAV without prices names no symbol."""
    return bool(backtest.market or backtest.rules) or backtest.basis != "nav"


def first_place(backtest: Backtest) -> str:
    """Where to point for a finding on the backtest as a whole."""
    for table in (backtest.steps, backtest.valuations, backtest.fills):
        if table is not None and "where" in table and len(table):
            return table["where"].iloc[0]
    return backtest.name


class FillBars:
    """Where each fill lies in one market. `listed` says that the market could have had a bar for it."""

    def __init__(self, fills: "Fills", market: Market) -> None:
        self.market = market
        self.columns = np.array([market.columns.get(symbol, -1) for symbol in fills.symbols], int)[fills.position]
        day = np.minimum(np.searchsorted(market.days, fills.date), len(market.days) - 1)
        self.listed = (market.days[day] == fills.date) & (self.columns >= 0)
        self.rows = day
        if market.intraday:
            clocks = market.times - market.times.astype("datetime64[D]")
            labelled_by_end = clocks.max() >= clock(market.rules.closes)
            after = np.searchsorted(market.times, fills.time, "left" if labelled_by_end else "right")
            self.rows = np.clip(after if labelled_by_end else after - 1, 0, len(market.times) - 1)
            self.listed &= (market.day_of[self.rows] == day) & (fills.time > fills.date)

    def of(self, array: np.ndarray) -> np.ndarray:
        return np.where(self.listed, array[self.rows, self.columns], np.nan)


class Fills:
    """Arrays with an element per fill. `position` indexes `symbols`."""

    def __init__(self, backtest: Backtest, books: Books | None) -> None:
        self.backtest = backtest
        self.books = books
        self.rules = rules_of(backtest)
        table = backtest.fills
        self.time = table["time"].to_numpy().astype("datetime64[s]")
        self.date = self.time.astype("datetime64[D]")
        self.quantity, self.price, self.fee = (table[name].to_numpy(float) for name in ("quantity", "price", "fee"))
        if books:
            self.position = books.trades.position
            self.symbols = books.symbols
            self.day = books.trades.day
        else:
            self.position, symbols = pd.factorize(table["symbol"])
            self.symbols = symbols.to_numpy()
            self.day = np.unique(self.date, return_inverse=True)[1]
        self.buying = self.quantity > 0

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def boards(self) -> np.ndarray:
        """Empty for whatever is no A-share stock: funds and bonds trade under other rules."""
        return np.array([board_of(each) if _is_stock(each) else "" for each in self.symbols], "U8")[self.position]

    @cached_property
    def foreign(self) -> np.ndarray:
        """Fills in another market than most of the book, such as a Hong Kong share among A-shares."""
        homes = [home_of(symbol) for symbol in self.symbols]
        market = self.backtest.market
        mixed = self.rules.name in (A_SHARE.name, US.name) and (
            self.rules.name in homes or (market and rules_for(market.symbols).name == self.rules.name)
        )
        # Shares in the US and coins have no rules that would go unchecked.
        others = {A_SHARE.name, UNKNOWN.name} - {self.rules.name} if mixed else set()
        return np.array([home in others for home in homes], bool)[self.position]

    @cached_property
    def ruled(self) -> np.ndarray:
        """The fills that T+1, lots and price limits bind. Among A-shares, those are the stocks alone."""
        if self.rules.name == A_SHARE.name and any(map(is_a_share, self.symbols)):
            return self.boards != ""
        return ~self.foreign

    @cached_property
    def rescaled(self) -> Rescaled:
        assert self.books is not None
        return rescaled_fills(self.books)

    @cached_property
    def daily(self) -> FillBars:
        assert self.books is not None
        return FillBars(self, self.books.market)

    @cached_property
    def cell(self) -> np.ndarray:
        """One number for each security and day."""
        return pd.factorize(self.day * len(self.symbols) + self.position)[0]

    @cached_property
    def days_total(self) -> np.ndarray:
        """The shares of the same security traded on the same day and side."""
        side = 2 * self.cell + self.buying
        return np.bincount(side, np.abs(self.quantity))[side]

    @cached_property
    def held(self) -> np.ndarray:
        """The holding after each fill."""
        books = self.books
        if books is None:
            opening = np.array([self.backtest.opening.get(symbol, 0.0) for symbol in self.symbols])
            return opening[self.position] + self._received(False) + _running(self.quantity, self.position)
        overnight = books.shares[self.day, self.position] + self._received(True)
        if self.backtest.ex_dates:
            ratio = books.take(books.market.ex_ratio, 1.0)[self.day, self.position]
            for at in np.flatnonzero(ratio != 1).tolist():
                overnight[at] = self.rules.after_ex_date(overnight[at], ratio[at])[0]
        return overnight + _running(self.quantity, self.cell)

    def _received(self, today_only: bool) -> np.ndarray:
        """Shares that came without a trade. The books add them at the close, but they can be sold from the open."""
        received = np.zeros(len(self))
        changes = self.backtest.adjustments
        sizes = changes["quantity"].to_numpy()
        if not sizes.any():
            return received
        by_symbol = pd.Series(self.position).groupby(self.symbols[self.position]).indices
        days = changes["time"].to_numpy().astype("datetime64[D]")
        for day, symbol, size in zip(days, changes["symbol"], sizes, strict=True):
            rows = by_symbol.get(symbol)
            if rows is not None:
                later = (self.date[rows] > day) & (not today_only)
                received[rows[later | ((self.date[rows] == day) & (size > 0))]] += size
        return received

    @cached_property
    def bought_today(self) -> np.ndarray:
        """The shares bought so far that day, less those that covered a short position."""
        return _running(np.clip(np.minimum(self.quantity, self.held), 0, None), self.cell)

    @cached_property
    def dated(self) -> np.ndarray:
        """Whether the fill's day is known. Holdings show that only when the day before is listed too."""
        if self.backtest.basis != "holdings":
            return np.ones(len(self), bool)
        listed = self.day
        stated = self.backtest.valuations
        if self.books and stated is not None:
            listed = np.r_[listed, self.books.dates.get_indexer(stated["time"].dt.normalize())]
        return np.isin(self.day - 1, listed[listed >= 0])

    def describe(self, at: int) -> Text:
        values = {
            "time": when(self.time[at]),
            "shares": abs(self.quantity[at]),
            "symbol": self.symbols[self.position[at]],
            "price": self.price[at],
        }
        if self.buying[at]:
            return say("{time}: bought {shares:,.10g} {symbol} at {price:,.7g}.", **values)
        return say("{time}: sold {shares:,.10g} {symbol} at {price:,.7g}.", **values)

    def evidence(self, cases: np.ndarray, why: Callable[[int], Text] | None = None) -> tuple[Evidence, ...]:
        """The first few of the fills at these positions."""
        places = self.backtest.fills["where"].array
        return tuple(
            Evidence(
                places[at],
                say("{trade} {why}", trade=self.describe(at), why=why(at)) if why else self.describe(at),
            )
            for at in cases[:MOST_EVIDENCE].tolist()
        )

    def finding(
        self,
        check: str,
        summary: Text,
        wrong: np.ndarray,
        why: Callable[[int], Text],
        worth: float | None = None,
        **details: Any,
    ) -> Finding:
        cases = np.flatnonzero(wrong)
        return Finding(check, len(cases), summary, self.evidence(cases, why) if len(cases) else (), details, worth)


def _is_stock(symbol: str) -> bool:
    return is_a_share(symbol) and symbol.startswith(("SH6", "SZ0", "SZ3", "BJ"))


def _running(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    if not len(values) or groups.max() + 1 == len(groups) == np.count_nonzero(np.bincount(groups)):
        return values
    return pd.Series(values).groupby(groups).cumsum().to_numpy()
