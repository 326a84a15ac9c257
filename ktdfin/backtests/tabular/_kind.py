"""Whether a table holds trades, holdings, target weights, ratings or a NAV."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Caveat
from ktdfin.backtests.tabular._actions import RowAction, actions
from ktdfin.backtests.tabular._decisions import holds_ratings
from ktdfin.backtests.tabular._headers import FEE_ROLES, NAV_ROLES, ROLES
from ktdfin.backtests.tabular._layouts import LAYOUTS
from ktdfin.backtests.tabular._sheet import Sheet
from ktdfin.errors import DataError
from ktdfin.tables import has_header, listed
from ktdfin.wording import say

MOST_LEVERAGE = 5.0
_FILE_NAMES = {
    "trades": r"trades|trade(?![a-z])|transaction|fills|orders|deals|交易|成交|交割|流水",
    "holdings": r"holding|position|持仓",
    "weights": r"weight|target|权重",
    "ratings": r"decision|signal|rating|recommendation|决策|信号|评级",
    "nav": r"(?<![a-z])nav(?![a-z])|equity|portfolio|净值|returns|account_?value",
}
_KNOWN_LIST = 100  # the rank of a known program's list, above any other
_USUAL_RETURN = 0.05  # a day's return is seldom larger, and the weight of an account's only stock seldom smaller


def kinds_named(name: str) -> list[str]:
    return [kind for kind, pattern in _FILE_NAMES.items() if re.search(pattern, name.casefold())]


def rank_of_list(path: str, headers: Sequence[str]) -> int:
    """How much a list within nested JSON tells of a backtest. Fills tell most, then decisions, positions and a NAV."""

    def has(*roles: str) -> bool:
        return has_header(headers, [spelling for role in roles for spelling in ROLES[role]])

    if any(layout.path and layout.fits(headers, "", False, path) for layout in LAYOUTS):
        return _KNOWN_LIST
    if not has("date", "entry_date"):
        return 0
    is_sized = has("filled", "quantity", "amount")
    fits = [
        has(*NAV_ROLES),
        is_sized or has("weight", "held"),
        has("side", "rating"),
        is_sized and (has("side", "rating", "exit") or "trades" in kinds_named(path)),
    ]
    # Orders need not have been filled.
    levels = [*fits, fits[-1] and not re.search(r"orders?$", path.casefold())]
    return max((2 * level + has("symbol") for level, fit in enumerate(levels, 1) if fit), default=0)


def kind_of(sheet: Sheet) -> str:
    """The headers decide, then the file's name, then numbers that only one kind could have. Else it is an error."""
    if sheet.tickers:
        return _wide(sheet)
    table = sheet.table
    if _has_only_decisions(sheet):
        return "ratings"
    if not sheet.first("symbol", "side", "filled", "quantity", "weight"):
        return "nav"
    does = actions(sheet)
    trading = np.isin(does, (RowAction.BUY, RowAction.SELL, RowAction.BALANCE)).any()
    counted = sheet.first("filled", "quantity", "amount")
    if counted and (does == RowAction.IDLE).any() and (sheet.shares(counted)[does == RowAction.IDLE] > 0).mean() > 0.5:
        if sheet.totals(None).any():
            return "holdings"
        if not sheet.first("filled", "held", *FEE_ROLES):
            return _by_name(sheet, "Its rows that only hold have quantities too", "holdings", "trades")
    if trading and (counted or sheet.first("value", "worth")):
        return "trades"
    if trading and sheet.first("weight", "held"):
        raise _ambiguous(sheet, "It has sides and sizes of positions, but no quantity traded", "weights", "holdings")
    if table.has("weight") and not sheet.first("filled", "quantity", "amount", "held"):
        return "weights"
    if table.has("filled"):
        return "trades"
    if table.has("held") and counted != "quantity":
        held = sheet.shares("held")
        if np.isin(np.nan_to_num(held), (-1, 0, 1)).all() and not sheet.first("cash", "value", "worth"):
            question = "Its 1 could be a share or the whole account, and under the header direction is an equal part"
            return _by_name(sheet, question, "holdings", "weights")
        return "weights" if _are_fractions(held, sheet.days) else "holdings"
    if not counted:
        if sheet.first("value", "worth"):
            return _by_name(sheet, "It has amounts of money and no sides", "holdings", "trades")
        raise DataError(
            f"{table.name} has no column for a quantity or a weight. Its headers are {listed(table.headers)}. Name one "
            f"with `--columns quantity=HEADER` or `--columns weight=HEADER`."
        )
    if sheet.first("net", "held", *FEE_ROLES):
        return "trades"
    if table.has("weight"):
        return "holdings"
    symbols = sheet.symbols(None) if table.has("symbol") else np.full(len(table), sheet.name)
    if (does == RowAction.LONG).any():
        if not (does == RowAction.UNKNOWN).any() and _are_carried(symbols, sheet.days):
            return "holdings"
        return _by_name(sheet, "Its sides could be those of positions or of trades", "holdings", "trades")
    return _from_quantities(sheet, symbols, sheet.days, sheet.shares(counted))


def _has_only_decisions(sheet: Sheet) -> bool:
    """Whether rows say what to do, and never how much. Beside an account's value, they must name their symbols."""
    table = sheet.table
    sizes = filter(table.has, ("filled", "quantity", "amount", "held", "weight", "value", "worth", "net"))
    if any(not (sheet.has_bars and table.header(role).casefold() in ("volume", "amount")) for role in sizes):
        return False
    if sheet.first(*NAV_ROLES) and not sheet.first("symbol", "side"):
        return False
    return bool(sheet.first("side", "rating")) or (table.has("business") and holds_ratings(table.examples("business")))


def _wide(sheet: Sheet) -> str:
    if any(holds_ratings(sheet.table.examples(header)) for header in sheet.tickers):
        return "ratings"
    grid = sheet.grid()
    rows, columns = np.nonzero(np.nan_to_num(grid))
    sizes = grid[rows, columns]
    whole = (sizes == sizes.round()).all()
    gross = np.bincount(rows, np.abs(sizes), len(grid))
    is_one_series = len(sheet.tickers) == 1
    # Ones that add up to more than the account are no weights.
    named = kinds_named(sheet.name)
    if (np.abs(sizes) == 1).all() and ("ratings" in named or (gross.max(initial=0) > 1 and not named)):
        return "ratings"
    if is_one_series and (sizes < 0).any() and np.median(np.abs(sizes)) < _USUAL_RETURN:
        return _by_name(sheet, "Its numbers could be returns or weights", "nav", "weights")
    if _are_fractions(sizes, rows) or gross.max(initial=0) <= 1:
        # The NAV of a strategy on one stock may be headed by that stock.
        if is_one_series and len(sizes) > 2 and sizes.max() > 1 and len(np.unique(sizes)) > 3:
            return _by_name(sheet, "Its numbers could be a NAV or weights", "nav", "weights")
        return "weights"
    if gross.max() <= 101 or not whole:
        question = "Its numbers could be shares, percentages, signals or prices"
        return _by_name(sheet, question, "holdings", "weights", "trades", *(["nav"] if is_one_series else []))
    # Holdings seldom leave the account empty, and trades often leave a day so.
    idle = bool((gross[rows[0] :] == 0).any())
    return _from_quantities(sheet, columns, sheet.days[rows], sizes, idle)


def _are_fractions(sizes: np.ndarray, dates: np.ndarray) -> bool:
    sizes = np.abs(np.nan_to_num(sizes))
    return bool((sizes != sizes.round()).any() and pd.Series(sizes).groupby(dates).sum().max() <= MOST_LEVERAGE)


def _are_carried(symbols: np.ndarray, days: np.ndarray) -> bool:
    """Whether many symbols are listed again on the next date, or there is only one date."""
    order = pd.Series(np.unique(days, return_inverse=True)[1]).sort_values()
    follows = order.groupby(symbols[order.index]).diff() == 1
    return bool(follows.sum() >= 0.3 * (order > 0).sum())


def _from_quantities(
    sheet: Sheet, symbols: np.ndarray, days: np.ndarray, sizes: np.ndarray, idle_dates: bool = False
) -> str:
    """Trades are undone by later ones, and have prices. Holdings are carried from one date to the next."""
    named = [kind for kind in kinds_named(sheet.name) if kind in ("trades", "holdings")]
    if len(named) == 1:
        return named[0]
    rows = pd.DataFrame({"symbol": symbols, "day": np.unique(days, return_inverse=True)[1], "size": sizes})
    rows = rows[(rows["symbol"] != "") & (rows["size"].abs() > 0)].sort_values("day", kind="stable")
    by_symbol = rows.groupby("symbol")
    follows = by_symbol["day"].diff() == 1
    later_rows = max((rows["day"] > 0).sum(), 1)
    repeats = (follows & (by_symbol["size"].diff() == 0)).sum() / later_rows
    sells = (rows["size"] < 0).sum()
    closed = (by_symbol["size"].cumsum().abs() < 1e-9).sum() / max(sells, 1)
    priced = sheet.table.has("price")
    if rows.duplicated(["symbol", "day"]).any() and not repeats:
        return "trades"
    if repeats < 0.1 and (closed >= 0.3 or (priced and sells)):
        return "trades"
    if priced and not follows.any():
        note = say("The table has prices and no sides, so its rows are read as trades and not as holdings.")
        sheet.note(Caveat(note, say("--kind says otherwise."), doubt=False))
        return "trades"
    if _are_carried(rows["symbol"].to_numpy(), rows["day"].to_numpy()) and not (sells or priced or idle_dates):
        note = say("The table has no sides and no prices, so its rows are read as holdings and not as purchases.")
        sheet.note(Caveat(note, say("--kind says otherwise."), doubt=False))
        return "holdings"
    raise _ambiguous(sheet, "It has quantities and no sides", "trades", "holdings")


def _by_name(sheet: Sheet, question: str, *kinds: str) -> str:
    named = [kind for kind in kinds_named(sheet.name) if kind in kinds]
    if len(named) == 1:
        return named[0]
    raise _ambiguous(sheet, question, *kinds)


def _ambiguous(sheet: Sheet, question: str, *kinds: str) -> DataError:
    options = " or ".join(f"`--kind {kind}`" for kind in kinds)
    return DataError(f"{sheet.table.name} can be read in more than one way. {question}. Pass {options}.")
