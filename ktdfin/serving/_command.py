"""The agent's command, and its starts on one market."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ktdfin.errors import UsageError
from ktdfin.market import DAY, Market, canonical_symbol, is_a_share
from ktdfin.serving._stage import AgentStart
from ktdfin.serving.vendors import ticker_for

_PLACEHOLDERS = ("tickers", "ticker", "start", "end", "date", "out")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_NEAR_MISSES = ("symbol", "symbols", "universe", "stocks", "start_date", "end_date", "day", "output", "dir")
_EXCHANGE_MARK = re.compile(r"s[hsz]|bj|xsh[ge]", re.IGNORECASE)


@dataclass(frozen=True)
class DecisionDay:
    """A day, and the symbols that one start of the agent decides on it."""

    day: np.datetime64
    symbols: tuple[str, ...]
    folder: str


@dataclass(frozen=True)
class AgentCommand:
    """A command with placeholders.

    Attributes
    ----------
    every
        With ``{date}``, the trading days from one decision to the next.
    spellings
        The tickers as the user typed them. The agent gets every ticker in their style.
    """

    words: tuple[str, ...]
    every: int = 5
    spellings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in self._names():
            if name not in _PLACEHOLDERS and name.lower() in (*_PLACEHOLDERS, *_NEAR_MISSES):
                known = ", ".join(f"{{{each}}}" for each in _PLACEHOLDERS)
                raise UsageError(f"The command has {{{name}}}, which is no placeholder. Use {known}.")
        if self.has("ticker") and not self.has("date"):
            raise UsageError("{ticker} starts the agent once for each stock and day. Add {date}, or use {tickers}.")
        if self.every < 1:
            raise UsageError(f"`--every` is {self.every}. Give a number of trading days, at least 1.")

    def check_program(self) -> None:
        if not self.words or shutil.which(self.words[0]) is None:
            raise UsageError(
                f"There is no program {list(self.words[:1])}. Give it and its arguments apart, after two dashes, as in "
                "-- python agent.py --tickers {tickers}."
            )

    @property
    def placeholders(self) -> list[str]:
        """Those that it has, in their braces."""
        return [f"{{{name}}}" for name in _PLACEHOLDERS if self.has(name)]

    def has(self, *placeholders: str) -> bool:
        """Whether it has any of these."""
        return not self._names().isdisjoint(placeholders)

    @property
    def takes_twins(self) -> bool:
        """A twin has other tickers and dates, so the agent must be told both."""
        return self.has("tickers", "ticker") and self.has("start", "date")

    def decisions(
        self, market: Market, symbols: Sequence[str], start: np.datetime64, end: np.datetime64
    ) -> list[DecisionDay]:
        """With ``{date}``, in order of their days. None falls on the last day, which no open follows."""
        daily = market.daily
        found = []
        for row in daily.periods(start, end)[: -1 : self.every]:
            day = daily.days[row]
            traded = tuple(symbol for symbol in symbols if daily.traded[row, daily.columns[symbol]])
            if self.has("ticker"):
                found += [DecisionDay(day, (symbol,), f"{day}_{symbol}") for symbol in traded]
            elif traded:
                found.append(DecisionDay(day, traded, str(day)))
        return found

    def steps(
        self, market: Market, symbols: Sequence[str], start: np.datetime64, end: np.datetime64
    ) -> list[AgentStart]:
        if not self.has("date"):
            command = self._filled(symbols, start, end)
            # Prices are adjusted to the eve of the window, so that no split inside it shows before its day.
            return [AgentStart(command, last_day=end, adjusted_to=start - DAY, today=end + DAY, symbols=symbols)]
        return [
            AgentStart.deciding(self._filled(each.symbols, start, each.day), each.day, each.folder, each.symbols)
            for each in self.decisions(market, symbols, start, end)
        ]

    def _names(self) -> set[str]:
        return {name for word in self.words for name in _PLACEHOLDER.findall(word)}

    def _filled(self, symbols: Sequence[str], start: np.datetime64, end: np.datetime64) -> list[str]:
        tickers = ",".join(map(self._spelled, symbols))
        values = {"tickers": tickers, "ticker": tickers, "start": str(start), "end": str(end), "date": str(end)}
        return [_PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), word) for word in self.words]

    def _spelled(self, symbol: str) -> str:
        """An A-share in the user's style, such as 600519.SS, 600519.SH or sh.600519."""
        examples = [each for each in self.spellings if is_a_share(canonical_symbol(each))]
        if not examples or not is_a_share(symbol):
            return ticker_for(symbol)
        exchange = symbol[:2]
        typed_marks = " ".join(examples).upper()
        marks = {"SH": "SS"} if ".SS" in typed_marks else {"SH": "XSHG", "SZ": "XSHE"} if "XSH" in typed_marks else {}
        mark = marks.get(exchange, exchange)
        styled = _EXCHANGE_MARK.sub(lambda typed: mark if typed[0].isupper() else mark.lower(), examples[0])
        return re.sub(r"\d{6}", symbol[2:], styled)
