"""A log of decisions with no sizes: ratings, signals, or 1, 0 and -1."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Backtest, Caveat, Passage
from ktdfin.backtests._ratings import rated_backtest, read_rating
from ktdfin.backtests.tabular._options import ReadOptions
from ktdfin.backtests.tabular._sheet import Sheet, some
from ktdfin.backtests.tabular._stated_value import note_claim, stated_values
from ktdfin.backtests.tabular._unused import refuse_unused_of_decisions
from ktdfin.errors import DataError
from ktdfin.market import Market
from ktdfin.tables import Table, shown
from ktdfin.wording import percent, say

# Words that are a rating when they fill a cell, though not in passing. The rule for ratings never sells short, so there
# is nothing to cover.
_WORDS = {
    "Buy": "1 b buy long bullish bull up enter 看多 看涨 做多",
    "Overweight": "outperform accumulate add increase",
    "Hold": "0 h hold neutral wait skip keep noaction notrade donothing equalweight marketperform cover 不操作",
    "Underweight": "underperform reduce trim decrease",
    "Sell": "-1 s sell short bearish bear down exit close flat 看空 看跌 做空 平仓 空仓",
}
_RATING_OF = {word: rating for rating, words in _WORDS.items() for word in words.split()}
_PADDING = re.compile(r"^(?:[a-z]+\.(?=[a-z]))?(?:strong(?:ly)?|weak|moderate)?|^\+|\.0+$|[\s_*]|(?<=[a-z])-")
_NUMBER = re.compile(r"[+-]?[\d.]+")
_MATERIAL = 0.2  # of the decisions


def rating_in(cell: str) -> str | None:
    """The rating that a cell states, as a word, as 1, 0 or -1, or in prose."""
    return _RATING_OF.get(_PADDING.sub("", cell.casefold().replace("−", "-").removeprefix("+"))) or read_rating(cell)


def holds_ratings(cells: list[str]) -> bool:
    """Whether most of these cells state a rating in words."""
    written = list(filter(None, cells))
    return 2 * sum(not _NUMBER.fullmatch(cell) and bool(rating_in(cell)) for cell in written) > len(written)


def read_decisions(sheet: Sheet, market: Market | None, options: ReadOptions) -> Backtest:
    decisions = pd.concat([_decisions(part, market) for part in (sheet, *sheet.parts)], ignore_index=True)
    refuse_unused_of_decisions(sheet, (decisions["rating"] == "Hold")[: len(sheet.table)].to_numpy(), options)
    decisions = decisions.sort_values("time", kind="stable", ignore_index=True)
    _check_ratings(sheet, decisions)
    if sheet.parts:
        sheet.note(say("The decisions of {n:,} tables are read as one log.", n=len(sheet.parts) + 1))
    is_signed = all(map(_NUMBER.fullmatch, filter(None, decisions["cell"].unique())))
    as_directions = is_signed and not sheet.tickers and sheet.table.header(_rating_role(sheet)).lower() == "direction"
    if is_signed and not as_directions and set(decisions["rating"].dropna()) == {"Buy", "Hold"}:
        note = say("The signals are only 1 and 0. A 0 is read as Hold, so nothing is ever sold.")
        sheet.doubt(note, say("If 0 means no position, write -1 in its place."))
    if market:
        unpriced = ~decisions["symbol"].isin(market.symbols)
        if unpriced.any():
            note = say(
                "{share} of the positions have no prices and are left out: {names}.",
                share=percent(unpriced.mean(), False),
                names=some(decisions["symbol"][unpriced].unique()),
            )
            sheet.note(Caveat(note, say("Pass a --market that has them."), doubt=bool(unpriced.mean() > _MATERIAL)))
    backtest, rule = rated_backtest(
        sheet.name, decisions, market, options.cash, options.fill, options.end, as_directions
    )
    if market:
        sheet.note(rule)
    own = pd.DataFrame({"time": sheet.times, "nav": sheet.numbers("nav"), "money": np.nan, "where": sheet.places})
    values = stated_values(sheet, own, market)
    if values is not None:
        note_claim(sheet, backtest, values)
    rationales = [part.backtest(market, backtest.cash).passages for part in (sheet, *sheet.parts)]

    def passages() -> list[Passage]:
        return sorted((passage for part in rationales for passage in part()), key=lambda passage: passage.time)

    return replace(backtest, passages=passages)


def _decisions(sheet: Sheet, market: Market | None) -> pd.DataFrame:
    """``time``, ``symbol``, ``rating``, ``reason`` and ``where``, with the ``cell`` that the rating was read from."""
    table = sheet.table
    symbols = sheet.symbols(market)
    if sheet.tickers:
        grid = np.column_stack([_cells(table, header) for header in sheet.tickers])
        rows, columns = np.nonzero(grid != "")
        cells = grid[rows, columns]
        symbols = symbols[columns]
    else:
        sheet.refuse(symbols == "", "has a decision with no symbol. Fill it in, or remove the row.")
        rows = np.arange(len(table))
        cells = _cells(table, _rating_role(sheet))
    reasons = table.text("reason")[rows] if table.has("reason") else cells
    ratings = {cell: rating_in(cell) for cell in set(cells)}
    return pd.DataFrame(
        {
            "time": sheet.times[rows],
            "symbol": symbols,
            "rating": pd.Series([ratings[cell] for cell in cells], dtype=object),
            "reason": np.where(reasons == "", cells, reasons),
            "where": sheet.places[rows],
            "cell": cells,
        }
    )


def _cells(table: Table, role: str) -> np.ndarray:
    """A column's text. One that holds only numbers has them in their plain spelling, so that (1) is -1."""
    try:
        numbers = table.numbers(role)
    except DataError:
        return table.text(role)
    distinct, codes = np.unique(numbers, return_inverse=True)
    return np.array(["" if np.isnan(number) else f"{number + 0:g}" for number in distinct], object)[codes]


def _rating_role(sheet: Sheet) -> str:
    """What the agent did comes before the signal that it acted on."""
    roles = list(filter(sheet.table.has, ("side", "rating", "business")))
    if not roles:
        sheet.table.require("rating")
    return next((role for role in roles if any(map(rating_in, sheet.table.examples(role)))), roles[0])


def _check_ratings(sheet: Sheet, decisions: pd.DataFrame) -> None:
    if decisions.empty:
        raise DataError(f"{sheet.table.name} has dates but no decisions. Check the file.")
    unread = decisions[decisions["rating"].isna()]
    scores = unread[[bool(_NUMBER.fullmatch(cell)) for cell in unread["cell"]]] if len(unread) else unread
    if len(scores) or len(unread) == len(decisions):
        first = (scores if len(scores) else unread).iloc[0]
        raise DataError(
            f"{first['where']}: {shown(first['cell'])} is no rating. Write buy, hold or sell, or 1, 0 or -1. Name "
            "another column with `--columns rating=HEADER`, or one of target weights with `--columns weight=HEADER`."
        )
    if len(unread) > _MATERIAL * len(decisions):
        note = say("{n:,} of {total:,} decisions state no rating.", n=len(unread), total=len(decisions))
        sheet.doubt(note, say("Write buy, hold or sell, or 1, 0 or -1."))
    rated = decisions.dropna(subset="rating").drop_duplicates(["time", "symbol", "rating"])
    again = rated[rated.duplicated(["time", "symbol"])]
    if len(again):
        note = say(
            "{n:,} decisions rate a symbol again at the same time, from {where}. They apply in the file’s order.",
            n=len(again),
            where=again["where"].iloc[0],
        )
        remedy = say("Keep one agent’s final decision for each symbol and time.")
        sheet.note(Caveat(note, remedy, doubt=len(again) > _MATERIAL * len(decisions)))
