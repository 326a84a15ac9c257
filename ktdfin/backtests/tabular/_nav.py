"""A series of the account's value, or of its returns."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Backtest, Caveat
from ktdfin.backtests.tabular._headers import NAV_ROLES
from ktdfin.backtests.tabular._options import ReadOptions
from ktdfin.backtests.tabular._sheet import Sheet
from ktdfin.backtests.tabular._transfers import period_returns, time_weighted_note, transfers_between
from ktdfin.backtests.tabular._unused import refuse_unused_of_returns, refuse_unused_of_values
from ktdfin.errors import DataError
from ktdfin.market import DAY, Market
from ktdfin.tables import listed, shown
from ktdfin.wording import percent, say

_RETURNS = ("return", "cumulative_return")
_LARGEST_USUAL_RETURN = 0.15
_PERSISTENT = 0.8  # a correlation with the row before that a running total has, and returns do not
_FEWEST_TO_TELL = 20  # rows
_WEEK = 7
_AGREES = 0.005  # of the account. A value per unit is rounded.


class NavSeries(NamedTuple):
    """An account's value over time.

    Attributes
    ----------
    rows
        ``time``, ``equity`` and ``where``, oldest first. The equity grows by the time-weighted return.
    base, first_cash
        The value before the first row, and the cash in that row. NaN is unstated.
    values, transfers
        Each row's value as stated, and the money paid in since the row before.
    """

    rows: pd.DataFrame
    base: float
    role: str
    values: np.ndarray
    transfers: np.ndarray
    first_cash: float


def read_nav(sheet: Sheet, market: Market | None, options: ReadOptions) -> Backtest:
    rows, base, role, *_ = nav_series(sheet, options)
    days = rows["time"].to_numpy().astype("datetime64[D]")
    start = days[0]
    if np.isnan(base):
        base = float(rows["equity"][days == start].iloc[-1])
        start = start + DAY
    elif role != "nav" and _ends_on_next_date(sheet):
        start = sheet.days.min() + DAY
    elif role == "return" and len(days) > 2:
        # The first return covers a period like the others.
        start -= max(int(np.median(np.diff(days).astype(int))) - 1, 0) * DAY
    if market:
        rows = _on_calendar(sheet, rows, market)
    return sheet.backtest(market, base, start=start, end=days[-1], valuations=rows)


def nav_series(sheet: Sheet, options: ReadOptions) -> NavSeries:
    table = sheet.table
    chosen = next((role for role in NAV_ROLES if role in options.table.columns), None)
    role = chosen or sheet.first(*NAV_ROLES)
    others = [header for header in table.others if header not in options.ignored(table.others)]
    if role is None and len(others) != 1:
        raise DataError(
            f"{table.name} has no column of symbols and none of NAV. Its headers are {listed(table.headers)}. Name one "
            f"with `--columns symbol=HEADER` or `--columns nav=HEADER`."
        )
    column = role or others[0]
    header = table.header(column)
    rows = _dated_values(sheet, column)
    role = role or ("return" if _are_returns(rows["equity"]) else "nav")
    if role == "return" and not chosen and len(rows) >= _FEWEST_TO_TELL and _persists(rows["equity"]):
        raise DataError(
            f"{table.name}: the numbers under {shown(header)} build on each other, as a return since the start does. "
            f"Pass `--columns cumulative_return={header}`, or `--columns return={header}` if "
            "each is one period's."
        )

    transfers = np.zeros(len(rows))
    first_cash = np.nan
    if role in _RETURNS:
        if not chosen:
            refuse_unused_of_returns(sheet, options)
        rows["equity"] = _compounded(sheet, rows, column, role)
        base = 1.0
    else:
        base = _value_before(sheet, rows["equity"], options.cash)
        note = say("{header} is read as the account’s value at each date’s close.", header=shown(header))
        if np.isnan(base):
            note = say(
                "{header} is read as the account’s value at each date’s close, from its first.", header=shown(header)
            )
        sheet.note(note)
        transfers = transfers_between(sheet, rows["equity"])
        refuse_unused_of_values(sheet, rows["equity"], options)
        with suppress(DataError):
            first_cash = sheet.numbers("cash")[rows.index[0]]
        if table.has("units"):
            units = table.numbers("units")[rows.index[0]]
            rows["equity"] *= units
            base *= units
    ruined = rows["equity"] <= 0
    if ruined.any():
        raise DataError(
            f"{rows['where'][ruined].iloc[0]}: the account’s value is not positive. If {shown(header)} holds returns, "
            f"pass `--columns return=HEADER` or `--columns cumulative_return=HEADER`."
        )
    values = rows["equity"].to_numpy()
    if transfers.any():
        rows["equity"] = values[0] * np.cumprod(1 + period_returns(rows["equity"], transfers))
        sheet.note(time_weighted_note(transfers.sum()))
    return NavSeries(rows.reset_index(drop=True), base, role, values, transfers, first_cash)


def compare_values(sheet: Sheet, main: Sheet, others: list[Sheet]) -> None:
    """Doubt the books of `sheet` if one of the folder's `others` tables of value gives another return than `main`."""
    for other in others:
        try:
            both = pd.concat([_by_day(each) for each in (main, other)], axis=1, join="inner").to_numpy()
        except DataError as error:
            sheet.note_unchecked(other.table.name, error.message)
            continue
        names = {"file": other.table.name, "main": main.table.name}
        if len(both) < 2:
            sheet.note(Caveat(say("{file} shares too few dates with {main} to be checked.", **names), doubt=False))
            continue
        own, theirs = (both / both[0] - 1).T
        widest = np.abs(own - theirs).argmax()
        if abs(own[widest] - theirs[widest]) <= _AGREES * (1 + own[widest]):
            sheet.note(say("{file} is checked against {main}.", **names))
            continue
        note = say(
            "{file} gives a return of {theirs} over the days for which {main} gives {own}.",
            theirs=percent(theirs[widest], digits=2),
            own=percent(own[widest], digits=2),
            **names,
        )
        sheet.note(Caveat(note, say("Keep only the account’s own table of value in the folder."), on_books=True))


def _by_day(sheet: Sheet) -> pd.Series:
    rows = nav_series(sheet, ReadOptions()).rows
    return rows["equity"].groupby(rows["time"].dt.normalize()).last()


def _ends_on_next_date(sheet: Sheet) -> bool:
    """Whether each row gives the end of its period beside the beginning."""
    return sheet.table.has("period_end") and bool((sheet.moments("period_end") > sheet.times).all())


def _dated_values(sheet: Sheet, column: str) -> pd.DataFrame:
    """A row for each moment, oldest first. The index counts the table's rows."""
    table = sheet.table
    times = sheet.moments("period_end") if column != "nav" and _ends_on_next_date(sheet) else sheet.times
    rows = pd.DataFrame({"time": times, "equity": table.numbers(column), "where": sheet.places})
    blank = int(rows["equity"].isna().sum())
    if blank:
        sheet.note(say("{n:,} dates without a value are left out.", n=blank))
    rows = rows.dropna().drop_duplicates(["time", "equity"]).sort_values("time", kind="stable")
    twice = rows["time"].duplicated()
    if twice.any():
        raise DataError(
            f"{rows['where'][twice].iloc[0]} gives a second value for {rows['time'][twice].iloc[0]:%Y-%m-%d}. Keep one "
            f"row per date, or name the symbols with `--columns symbol=HEADER`."
        )
    if len(rows) < 2:
        header = shown(table.header(column))
        raise DataError(f"{table.name} has fewer than two values under {header}, so it has no return.")
    return rows


def _are_returns(values: pd.Series) -> bool:
    """Whether numbers that no header explains are too small to be an account's value, and are no running total."""
    return bool(values.abs().quantile(0.9) <= _LARGEST_USUAL_RETURN) and not _persists(values)


def _persists(values: pd.Series) -> bool:
    """Whether each value is close to the one before, as measured against their spread."""
    return bool(values.diff().var() < 2 * (1 - _PERSISTENT) * values.var() - 1e-12)


def _compounded(sheet: Sheet, rows: pd.DataFrame, column: str, role: str) -> pd.Series:
    table = sheet.table
    header = shown(table.header(column))
    values = rows["equity"]
    moves = (values if role == "return" else values.diff()).abs()
    if sheet.layout.percentages and "%" not in table.header(column) + "".join(table.examples(column)):
        values = values / 100
    elif moves.quantile(0.9) > _LARGEST_USUAL_RETURN:
        raise DataError(
            f"{rows['where'][moves.idxmax()]}: the numbers under {header} are too large for returns as fractions. If "
            f"they are percentages, add (%) to the header; if they are a NAV, pass `--columns nav=HEADER`."
        )
    if role == "return":
        sheet.note(say("{header} is read as each period’s return.", header=header))
        return (1 + values).cumprod()
    if abs(values.iloc[0] - 1) < _LARGEST_USUAL_RETURN:
        sheet.note(say("{header} begins near 1, so it is read as the account’s value per unit.", header=header))
        return values
    sheet.note(say("{header} is read as the return since the start.", header=header))
    return 1 + values


def _value_before(sheet: Sheet, values: pd.Series, cash: float | None) -> float:
    """The account's value before its first row, from the user or from what that row says of its own day."""
    row = values.index[0]
    first = values.iloc[0]
    table = sheet.table
    if cash and 0.5 < first / cash < 2:
        return cash
    if table.has("previous_nav"):
        return float(table.numbers("previous_nav")[row])
    if table.has("nav_change"):
        return float(first - table.numbers("nav_change")[row])
    if table.has("return_cost"):
        return float(first / (1 + table.numbers("return")[row] - table.numbers("return_cost")[row]))
    return np.nan


def _on_calendar(sheet: Sheet, rows: pd.DataFrame, market: Market) -> pd.DataFrame:
    """Without the rows that only repeat a value over a weekend or holiday."""
    days = rows["time"].to_numpy().astype("datetime64[D]")
    closed = ~np.isin(days, market.days) & (days > market.days[0]) & (days < market.days[-1])
    repeated = closed & (rows["equity"].diff() == 0)
    if not closed.any():
        return rows
    if np.median(np.diff(days).astype(int)) >= _WEEK:
        note = say("A value dated on a day without trading stands for the close before it.")
        sheet.note(Caveat(note, doubt=False, voids=("non_trading_day",)))
    elif (moved := len(np.unique(days[closed & ~repeated]))) > max(3, 0.02 * len(rows)):
        note = say("The value changes on {n:,} days on which {market} did not trade.", n=moved, market=market.name)
        sheet.note(Caveat(note, say("Pass the --market that the backtest ran on.")))
    return rows[~repeated]
