"""Making sure that a backtest was traded on the shuffled market or the twin whose key it is given with."""

from dataclasses import replace

import numpy as np

from ktdfin.backtests._backtest import Backtest, voided
from ktdfin.errors import DataError
from ktdfin.market import Market
from ktdfin.shuffling import Shuffle, Twin
from ktdfin.wording import say

_SLIPPAGE = 0.02  # the furthest that a fill on the right bars is taken to lie outside its day's range
_MOST_ASTRAY = 0.25  # of the fills; fewer are left for the checks on the books to name
_SAME_PRICE = 1e-6
_MOST_REVISED = 0.01  # of the closes, between two downloads of one market


def on_shown_market(backtest: Backtest, shown: Shuffle | Twin) -> Backtest:
    """The backtest as a run on `shown`. Raises DataError if its trades show that it was made on other bars."""
    key = shown.key
    name = backtest.name
    if backtest.served:
        raise DataError(f"{name} was made by `ktdfin run`, which keeps its own key. Audit its folder without `--arm`.")
    if backtest.market is None or backtest.market.close is not shown.market.close:
        raise DataError(
            f"{name} does not fit {_title(shown)}: its securities or days are others, or it was read with other "
            "prices. Give the agent's own files, with the folder whose bars it traded on."
        )
    days = backtest.fills["time"].to_numpy().astype("datetime64[D]")
    if len(days) and days.min() < key.start:
        # The look-back leads up to each stock's real price, which memory could foresee.
        raise DataError(
            f"{name} trades on {days.min()}, before the window of {_title(shown)} begins on {key.start}. Run it from "
            f"that day, or shuffle again with an earlier `--window`."
        )
    outside = sorted(set(backtest.fills["symbol"].unique()) - set(key.universe)) if key.universe else []
    if outside:
        raise DataError(f"{name} trades {outside[0]}, which was not written for {_title(shown)}. Check the folder.")

    notes = []
    # A reader that had to supply the prices says so by voiding the check on the ledger.
    own_prices = "ledger_break" not in voided(backtest)
    if backtest.basis == "trades" and len(days):
        _refuse_other_bars(backtest, shown)
    if backtest.basis != "trades" or not own_prices:
        notes.append(say("Files that state no prices are assumed to come from the bars of the folder given with them."))
    backtest = replace(backtest, remarks=(*backtest.remarks, *notes))
    if isinstance(shown, Twin):
        universe = shown.key.universe if shown.key.whole_list else None
        return replace(backtest, arm=replace(backtest.arm, twin=shown), universe=universe)
    return replace(backtest, arm=replace(backtest.arm, shuffle=shown), universe=key.universe)


def _title(shown: Shuffle | Twin) -> str:
    return f"the {'twin' if isinstance(shown, Twin) else 'shuffled market'} of seed {shown.key.seed}"


def same_closes(first: Market, second: Market) -> bool:
    """Whether two markets share bars, and agree on nearly all of them."""
    first = first.daily
    second = second.daily
    _, *rows = np.intersect1d(first.days, second.days, return_indices=True)
    _, *columns = np.intersect1d(first.symbols, second.symbols, return_indices=True)
    ratio = first.close[np.ix_(rows[0], columns[0])] / second.close[np.ix_(rows[1], columns[1])]
    shared = ratio[np.isfinite(ratio)]
    return bool(len(shared) and np.mean(np.abs(shared - 1) > _SAME_PRICE) <= _MOST_REVISED)


def _refuse_other_bars(backtest: Backtest, shown: Shuffle | Twin) -> None:
    astray, exact = _fit(backtest, shown.market.daily)
    really_astray, really_exact = _fit(backtest, shown.real.daily)
    # In its first days a shuffled market is close to the real one, and only exact prices tell them apart.
    if really_exact > max(exact, _MOST_ASTRAY) or astray > _MOST_ASTRAY > really_astray:
        raise DataError(
            f"{backtest.name} was traded at real prices, not at the shown ones. Point the agent at the files "
            "that `ktdfin shuffle` wrote, clear its caches, and run it again."
        )
    if astray > _MOST_ASTRAY:
        raise DataError(
            f"{astray:.0%} of the fills of {backtest.name} are at prices that {_title(shown)} did not show, so "
            "this is not its key. Give the folder whose bars it traded on."
        )


def _fit(backtest: Backtest, market: Market) -> tuple[float, float]:
    """The shares of the fills that lie outside their day's range, and that are exactly at its open or close."""
    fills = backtest.fills[backtest.fills["symbol"].isin(market.symbols)]
    if fills.empty:
        return 1.0, 0.0
    rows = np.searchsorted(market.days, fills["time"].to_numpy().astype("datetime64[D]"))
    cell = np.minimum(rows, len(market.days) - 1), fills["symbol"].map(market.columns).to_numpy(int)
    price = fills["price"].to_numpy(float)
    bar = np.array([values[cell] for values in (market.open, market.close, market.high, market.low)])
    astray = (price < np.fmin.reduce(bar) * (1 - _SLIPPAGE)) | (price > np.fmax.reduce(bar) * (1 + _SLIPPAGE))
    exact = (np.abs(bar[:2] / price - 1) < _SAME_PRICE).any(axis=0)
    return float(astray.mean()), float(exact.mean())
