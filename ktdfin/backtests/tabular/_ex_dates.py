"""What a table of trades did on ex-dates, which it seldom says."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Backtest, adjustment_table
from ktdfin.backtests._books import Books, rebuild_account
from ktdfin.backtests._ex_ratios import LARGEST_DIVIDEND, declared_split
from ktdfin.wording import Text, category, say

DIVIDENDS = category("dividends")
SPLITS = category("bonus shares and splits")
PAID_WITHIN = 45  # trading days from an ex-date

_MARGIN = 1.1  # What is due is worked out from adjustment factors, which vendors round.
_HALF_A_CENT = 0.005


def ex_date_readings(backtest: Backtest, itemised: bool) -> list[tuple[Backtest, Text]]:
    """The readings under which most positions close and the stated cash adds up, each with a note on it.

    Under the wrong one, selling everything leaves a few shares behind for good, or goes short.
    `itemised` says that the file lists its own dividends.
    """
    plain = rebuild_account(replace(backtest, ex_dates=False))
    if not (plain.shares[:-1] * (plain.take(plain.market.ex_ratio, 1.0) - 1)).any():
        return [(replace(backtest, ex_dates=not itemised), "")]
    if itemised:
        return [(_paid_out(plain, "none"), say("Dividends are those that the file lists. Splits add shares."))]
    paid = say("The file shows that dividends were not reinvested, so they are paid in cash. Splits add shares.")
    if _stated_cash(plain).any():
        paid = say("Dividends are credited only as far as the file’s cash shows them. Splits add shares.")
    readings = [
        (replace(backtest, ex_dates=True), say("On ex-dates, holdings grow by the market’s adjustment factor.")),
        (_paid_out(plain, "stated" if _stated_cash(plain).any() else "all"), paid),
    ]
    fits = [_fit(rebuild_account(reading)) for reading, _ in readings]
    return [reading for reading, fit in zip(readings, fits, strict=True) if fit == max(fits)]


def without_dividends(backtest: Backtest) -> Backtest:
    """Splits add shares, and no dividend is credited."""
    return _paid_out(rebuild_account(replace(backtest, ex_dates=False)), "none")


def reinvested(backtest: Backtest) -> Backtest:
    """Holdings grow by exactly the adjustment factor, fractions included, as adjusted prices imply."""
    plain = rebuild_account(replace(backtest, ex_dates=False))
    ratios = plain.take(plain.market.ex_ratio, 1.0)
    extra = np.zeros(len(plain.symbols))
    rows = []
    for day, position in np.argwhere(ratios != 1).tolist():
        held = plain.shares[day, position] + extra[position]
        if abs(held) > 1e-6:
            grown = held * (ratios[day, position] - 1)
            extra[position] += grown
            rows.append((plain.dates[day], plain.symbols[position], grown, 0.0, SPLITS, ""))
    return _with(plain.backtest, rows)


def _paid_out(plain: Books, dividends: Literal["all", "stated", "none"]) -> Backtest:
    ratios = plain.take(plain.market.ex_ratio, 1.0)
    extra = np.zeros(len(plain.symbols))
    changes = plain.backtest.adjustments
    dates = plain.dates
    listed = set(
        zip(changes["time"][changes["quantity"] != 0], changes["symbol"][changes["quantity"] != 0], strict=True)
    )
    rows = []
    due = np.zeros(len(ratios))
    owed = np.zeros(len(ratios))
    splits = declared_split(ratios, plain.market.rules)
    for day, position in np.argwhere(ratios != 1).tolist():
        held = plain.shares[day, position] + extra[position]
        ratio = ratios[day, position]
        symbol = plain.symbols[position]
        if abs(held) < 1e-6 or (dates[day], symbol) in listed:
            continue
        added = _split(held, ratio, splits[day, position], plain.shares[day + 1 :, position] + extra[position])
        if added:
            extra[position] += added
            rows.append((dates[day], symbol, added, 0.0, SPLITS, ""))
        cash = plain.marks[day, position] * (held - (held + added) / ratio)
        due[day] += max(cash, 0)
        owed[day] += max(-cash, 0)
        if dividends == "all":
            rows.append((dates[day], symbol, 0.0, cash, DIVIDENDS, ""))
    if dividends == "stated":
        shown = _shown_by_cash(plain, due, owed)
        rows += [(dates[day], "", 0.0, shown[day], DIVIDENDS, "") for day in np.flatnonzero(shown)]
    return _with(plain.backtest, rows)


def _shown_by_cash(plain: Books, due: np.ndarray, owed: np.ndarray) -> np.ndarray:
    """By day, the changes in the stated cash that dividends explain: those `due` to it, and those `owed` on shorts."""
    stated = _stated_cash(plain)
    days = np.flatnonzero(stated)
    gaps = np.diff(stated[days] - plain.cash[days + 1], prepend=0)
    shown = np.zeros(len(due))
    for since, day, gap in zip([0, *(days[:-1] + 1)], days.tolist(), gaps, strict=True):
        recent = slice(max(since - 1 - PAID_WITHIN, 0), day + 1)
        most = min(_MARGIN * due[recent].sum(), _MARGIN * due[: day + 1].sum() - shown.sum())
        if abs(gap) <= _HALF_A_CENT or not -_MARGIN * owed[recent].sum() <= gap <= most:
            continue
        # Payments count on their ex-dates, as far as those lie since the last stated cash.
        expected = (due - owed)[since : day + 1]
        if expected.sum() * gap > 0:
            shown[since : day + 1] = expected * min(gap / expected.sum(), 1)
        shown[day] += gap - shown[since : day + 1].sum()
    return shown


def _split(held: float, ratio: float, declared: float, later: np.ndarray) -> float:
    """The shares that an ex-date adds, given the holding on later days without them."""
    if 0.95 < ratio < 1.04:
        return 0.0
    closing = 1 - later / held
    if declared != 1 and np.isclose(closing, declared, rtol=1e-4).any():
        return -float(later[np.argmax(np.isclose(closing, declared, rtol=1e-4))])
    fits = (closing >= ratio / LARGEST_DIVIDEND) & (closing <= ratio * 1.005) & (np.abs(closing - 1) > 0.02)
    if fits.any() and not (closing[: np.argmax(fits)] == 1).any():
        return -float(later[np.argmax(fits)])
    added = held * (declared - 1)
    return float(round(added)) if held == round(held) else added


def _with(backtest: Backtest, rows: list[tuple]) -> Backtest:
    if not rows:
        return backtest
    added = adjustment_table(pd.DataFrame(rows, columns=backtest.adjustments.columns))
    changes = pd.concat([each for each in (backtest.adjustments, added) if len(each)], ignore_index=True)
    return replace(backtest, adjustments=changes.sort_values("time", kind="stable", ignore_index=True))


def _stated_cash(books: Books) -> np.ndarray:
    """The cash that the file states on each day, or 0."""
    stated = books.backtest.valuations
    if stated is None:
        return np.zeros(len(books.days))
    return stated.groupby(stated["time"].dt.normalize())["cash"].last().reindex(books.dates).fillna(0).to_numpy()


def _fit(books: Books) -> tuple[int, int, int]:
    """Positions that close to within a share, those that close exactly, and minus the jumps in the stated cash.

    An engine that reinvests dividends may sell only whole shares, so that its positions never close exactly.
    """
    before = np.abs(books.shares[:-1])
    after = np.abs(books.shares[1:])
    closed = (after < 1e-6) & (before >= 1e-6)
    nearly_closed = (after <= 1) & (2 * after < before)
    stated = _stated_cash(books)
    gaps = np.diff((stated - books.cash[1:])[stated != 0], prepend=0)
    return int(nearly_closed.sum()), int(closed.sum()), -int((np.abs(gaps) > 0.05).sum())
