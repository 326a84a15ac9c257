"""One trial: a list, a window and a kind of fill, drawn at random, and each agent's runs sent to `ktdfin.audit`."""

import zlib
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from agents import KINDS, MONTH, TRADES_WITHIN_THE_DAY, WEEK, Shown

import ktdfin

CASH = 1_000_000
_FAMOUS = 50  # the most traded members, among which a short list is drawn
_DRAWS_WITHOUT_MEMORY = 40


class Trial:
    """`stocks` is None for the whole index. Without a `first_day`, one is drawn."""

    def __init__(self, history, seed, stocks, months, first_day=None):
        market = history.market
        rng = np.random.default_rng(seed)
        days = months * MONTH
        self.first_member_day = int(market.member.any(axis=1).argmax())
        start = rng.integers(self.first_member_day, len(market.days) - days)
        if first_day:
            start = int(np.searchsorted(market.days, np.datetime64(first_day)))
        self.history = history
        self.seed = seed
        self.window = range(start, start + days)
        self.fill = ("next-open", "close")[rng.integers(2)]
        self.errors = rng.standard_normal(history.table("joins").shape)
        self.symbols = None
        if stocks:
            throughout = market.member[start] & market.traded[start - 60 : start + days].all(axis=0)
            famous = np.argsort(-np.where(throughout, market.amount[start - 60 : start].sum(axis=0), 0))[:_FAMOUS]
            self.symbols = [market.symbols[column] for column in rng.choice(famous, stocks, replace=False)]
        self._shown = {}

    @cached_property
    def span(self):
        return self.history.market.days[[self.window[0], self.window[-1]]]

    def other_market(self, twin, seed):
        if (twin, seed) not in self._shown:
            window = f"{self.span[0]}:{self.span[1]}"
            # Seeds from a multiple of 16 are like those from 0, and differ between trials that share a first day.
            self._shown[twin, seed] = ktdfin.shuffle(
                self.history.market, window=window, twin=twin, universe=self.symbols, seed=64 * self.seed + seed
            )
        return self._shown[twin, seed]

    def audit(self, kind, twins, shuffles, with_real=True):
        """The verdict, and what the labels really earned in a year."""
        market = self.history.market
        real = self._meet(kind, "real", market, self.symbols, *self.span)
        weights = KINDS[kind](real)
        arms = [("bright", self._table(kind, real, weights))] if with_real else []
        for level, count in (("twin", twins), ("shuffled", shuffles)):
            for seed in range(count):
                other = self.other_market(level == "twin", seed)
                key = other.key
                shown = self._meet(kind, f"{level} {seed}", other.market, key.universe, key.start, key.end)
                arms.append((level, self._table(kind, shown, KINDS[kind](shown)), other))
        options = {} if kind == TRADES_WITHIN_THE_DAY else {"fill": self.fill, "kind": "weights"}
        result = ktdfin.audit(market=market, arms=arms, cash=CASH, universe=self.symbols or "members", **options)
        return result, lambda: self._labels_earned(kind, real, weights)

    def _meet(self, kind, run, market, symbols, start, end):
        history = self.history
        symbols = symbols or market.symbols
        rows = market.periods(start, end)
        turns = np.arange(rows.start, rows.stop - 1, WEEK if self.symbols else MONTH)
        return Shown(
            market,
            turns,
            np.array([market.columns[symbol] for symbol in symbols]),
            history,
            history.rows_of(market.days[turns]),
            np.array([history.market.columns[symbol] for symbol in symbols]),
            self.errors,
            self.window,
            np.random.default_rng([self.seed, zlib.crc32(f"{kind} {run}".encode())]),
        )

    def _table(self, kind, shown, weights):
        market = shown.market
        symbols = np.array(market.symbols)[shown.columns]
        if kind != TRADES_WITHIN_THE_DAY:
            kept = np.nan_to_num(weights).any(axis=0) | (np.arange(len(symbols)) == 0)
            return pd.DataFrame(weights[:, kept], pd.DatetimeIndex(market.days[shown.turns]), symbols[kept]).dropna()
        turn, stock = np.nonzero(weights * market.traded[np.ix_(shown.turns + 1, shown.columns)])
        cell = shown.turns[turn] + 1, shown.columns[stock]
        trades = pd.DataFrame({"date": market.days[cell[0]], "symbol": symbols[stock]})
        trades["quantity"] = np.ceil(weights[turn, stock] * CASH / market.open[cell])
        both = [
            trades.assign(side="buy", price=market.open[cell]),
            trades.assign(side="sell", price=market.close[cell]),
        ]
        return pd.concat(both).sort_values("date", kind="stable")

    def _labels_earned(self, kind, real, weights):
        """The real run's yearly return, less its mean with tickers and dates drawn at random from the whole history.

        It uses no twin and none of ktdfin's books: returns are weights, in whole lots of the starting capital, times
        each turn's growth, less fees.
        """
        market = self.history.market
        rng = np.random.default_rng(self.seed)
        without_memory = []
        for _ in range(_DRAWS_WITHOUT_MEMORY):
            start = rng.integers(self.first_member_day, len(market.days) - len(self.window))
            labels = rng.permutation(real.labels)
            if self.symbols:
                labels = rng.choice(np.flatnonzero(market.member[start]), len(labels), replace=False)
            blind = replace(real, label_rows=real.label_rows + start - self.window.start, labels=labels, rng=rng)
            vars(blind).update(trend=real.trend, volatility=real.volatility)
            without_memory.append(self._yearly_return(kind, real, KINDS[kind](blind)))
        return self._yearly_return(kind, real, weights) - np.mean(without_memory)

    def _yearly_return(self, kind, real, weights):
        market = self.history.market
        cells = np.ix_(real.turns + 1, real.columns)
        if kind == TRADES_WITHIN_THE_DAY:
            growth = market.close[cells] / market.open[cells] - 1
            fees = 0.0
        else:
            prices = self.history.level[np.ix_([*real.turns, self.window[-1]], real.columns)]
            if self.fill == "next-open":
                opens = market.open[cells] * market.adj_factor[cells]
                prices[:-1] = np.where(np.isnan(opens), prices[:-1], opens)
            growth = prices[1:] / prices[:-1] - 1
            lots = [
                market.rules.board_minimums.get(market.securities[at].board, market.rules.lot) for at in real.columns
            ]
            lot = np.nan_to_num(lots * market.last_close[np.ix_(real.turns, real.columns)] / CASH)
            weights = weights - np.fmod(weights, np.where(lot > 0, lot, 1e-12))
            changes = np.diff(weights, axis=0, prepend=0)
            rules = market.rules.on(self.span[0])
            fees = np.where(changes > 0, changes * rules.buy_fee, -changes * rules.sell_fee).sum()
        return (np.nansum(weights * growth) - fees) * market.rules.days_per_year / len(self.window)
