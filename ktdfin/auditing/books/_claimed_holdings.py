"""Replies that speak of more shares or cash than the account had. A model that does so decides on a false picture."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ktdfin.analysis import MOST_EVIDENCE, Evidence, Finding
from ktdfin.auditing._fills import Fills, when
from ktdfin.backtests import Passage
from ktdfin.masking.text import Finder
from ktdfin.wording import Text, say

_RECENT = np.timedelta64(7, "D")  # A reply may look back this far at what it held.
_ROUNDED_SHARES = 1.05
_ROUNDED_CASH = 0.05  # of the capital

_NUMBER = r"(?<![\d.,])(?P<number>\d{1,3}(?:,\d{3}){1,4}(?:\.\d+)?|\d{1,12}(?:\.\d+)?)"
# A line that states holdings, with the list or table under it.
_STATEMENT = re.compile(
    r"^[^\n]{0,300}?(?:\b(?:holdings?|positions?|portfolio(?: composition)?)\b[^\n:.]{0,25}(?::|$)"
    r"|\b(?:i|we) (?:now |currently |still |already )?(?:hold|own|have)\b|持仓|(?:目前|当前|现在|我们?)持有)[^\n]*"
    r"(?:\n{1,2}[ \t]*(?:[-•|]|\* |\d{1,2}[.、)] ?)[^\n]*){0,200}",
    re.IGNORECASE | re.MULTILINE,
)
_NOT_HELD = re.compile(
    r"\b(?:if|would|could|will|should|can|target\w*|propos\w+|plan\w*|consider\w*|buy\w*|add\w*|sell\w*|sold|from|new"
    r"|potential|possible|option|after|was|were|had|institution\w*|insiders?|funds?|fail\w*|attempt\w*)\b"
    r"|如果|若|计划|拟|目标|建议|考虑|可以|买入|卖出|增持|减持|加仓|减仓|机构|股东|基金|北向",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"(?:[^,，;；、。\n]|(?<=\d),(?=\d{3}))+")
_SHARES = re.compile(_NUMBER + r"\*{0,2} ?(?:shares?\b|股(?![票价份息东]))", re.IGNORECASE)
_SHARES_HEADER = re.compile(r"\W*(?:shares(?: held)?|quantity|qty|股数|(?:持仓|持股)?数量)\W*", re.IGNORECASE)
_CASH = re.compile(
    r"(?:\bcash(?: (?:balance|position|available|remaining))?|现金(?:余额)?|可用资金)"
    r"[* ]{0,3}(?:is|of|:|：|为)?[* ]{0,4}"
    rf"[$¥￥]?{_NUMBER}(?P<unit>万)?(?![\d%亿万]|[.,]\d| ?(?:[kmb]|bn|[mb]illion|trillion)\b)",
    re.IGNORECASE,
)


class ClaimedHoldings:
    """Counts each security, and the cash, once for each decision."""

    def __init__(self, fills: Fills, finder: Callable[[], Finder]) -> None:
        self._fills = fills
        self._finder = finder
        self._cases: dict[tuple[str, str], Evidence] = {}
        self._replies = 0

    def read(self, passages: list[Passage]) -> None:
        for passage in passages:
            if passage.role == "said":
                self._replies += 1
                for subject, offset, text in self._false_claims(passage):
                    self._cases.setdefault((when(passage.time), subject), Evidence(passage.place(offset), text))

    def finding(self) -> Finding | None:
        if not self._replies:
            return None
        summary = say("Replies claim shares or cash that the ledger lacks.")
        evidence = tuple(self._cases.values())
        return Finding("claimed_holdings", len(evidence), summary, evidence[:MOST_EVIDENCE], warning=True)

    def _false_claims(self, passage: Passage) -> Iterator[tuple[str, int, Text]]:
        backtest = self._fills.backtest
        day = passage.time.astype("datetime64[D]")
        for statement in _STATEMENT.finditer(passage.text):
            heading = statement[0].partition("\n")[0]
            if heading != statement[0] and _NOT_HELD.search(heading):
                continue
            for symbol, claimed in self._shares_in(statement[0]):
                held = self._most_shares(symbol, day)
                if claimed > held * _ROUNDED_SHARES + 1:
                    text = say(
                        "{day}: the reply claims {claimed:,.10g} {symbol}, and the ledger has at most {held:,.10g}.",
                        day=day,
                        claimed=claimed,
                        symbol=symbol,
                        held=held,
                    )
                    yield symbol, statement.start(), text
            for claimed in _cash_in(statement[0]) if backtest.cash_stated else ():
                held = self._most_cash(day)
                if claimed > held + _ROUNDED_CASH * backtest.cash:
                    text = say(
                        "{day}: the reply claims cash of {claimed:,.2f}, and the ledger has at most {held:,.2f}.",
                        day=day,
                        claimed=claimed,
                        held=held,
                    )
                    yield "", statement.start(), text

    def _shares_in(self, statement: str) -> Iterator[tuple[str, float]]:
        """Each clause that names one security and one number of shares."""
        for line in _with_units(statement):
            for clause in _CLAUSE.findall(line) if not _NOT_HELD.search(line) else ():
                sizes = [_number(match) for match in _SHARES.finditer(clause)]
                if len(sizes) != 1:
                    continue
                symbols = {each.symbol for each in self._finder().find(clause) if each.kind in ("ticker", "name")}
                if len(symbols) == 1:
                    yield symbols.pop(), sizes[0]

    def _most_shares(self, symbol: str, day: np.datetime64) -> float:
        fills = self._fills
        rows = np.flatnonzero(np.isin(fills.position, np.flatnonzero(fills.symbols == symbol)))
        held = np.r_[fills.backtest.opening.get(symbol, 0.0), fills.held[rows]]
        most = np.abs(_recent(held, fills.date[rows], day)).max()
        if fills.books:
            # The books also know of shares that came without a trade.
            closes = fills.books.shares[:, fills.symbols == symbol].sum(axis=1)
            most = max(most, np.abs(_recent(closes, fills.books.dates.to_numpy(), day)).max())
        return float(most)

    def _most_cash(self, day: np.datetime64) -> float:
        changes = self._fills.backtest.adjustments
        received = changes["cash"][changes["time"].dt.normalize() <= day].clip(lower=0).sum()
        return float(_recent(self._cash, self._fills.date, day).max() + received)

    @cached_property
    def _cash(self) -> np.ndarray:
        fills = self._fills
        return fills.backtest.cash - np.r_[0, np.cumsum(fills.quantity * fills.price + fills.fee)]


def _recent(balances: np.ndarray, dates: np.ndarray, day: np.datetime64) -> np.ndarray:
    """The balances that held during the week up to the end of `day`. The first is the one before any date."""
    dates = dates.astype("datetime64[D]")
    return balances[np.searchsorted(dates, day - _RECENT) : np.searchsorted(dates, day, "right") + 1]


def _with_units(statement: str) -> Iterator[str]:
    """The lines, with the word "shares" after each cell in a table's column of shares."""
    column = None
    for line in statement.splitlines():
        cells = line.split("|")
        if len(cells) > 1 and column is None:
            column = next((at for at, cell in enumerate(cells) if _SHARES_HEADER.fullmatch(cell)), None)
        elif column is not None and column < len(cells):
            cells[column] = cells[column].rstrip() + " shares "
        yield "|".join(cells)


def _cash_in(statement: str) -> Iterator[float]:
    for line in statement.splitlines():
        for match in _CASH.finditer(line) if not _NOT_HELD.search(line) else ():
            yield _number(match) * (10_000 if match["unit"] else 1)


def _number(match: re.Match[str]) -> float:
    return float(match["number"].replace(",", ""))
