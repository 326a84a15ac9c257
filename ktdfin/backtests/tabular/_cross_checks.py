"""The sums of money and the shares that a table states beside its trades, against those trades."""

import numpy as np
import pandas as pd

from ktdfin.backtests._backtest import Caveat, Contradiction
from ktdfin.backtests.tabular._actions import MOVES_SHARES, TRADES
from ktdfin.backtests.tabular._fees import HALF_A_CENT, implied_fees, largest_fee, usual_fee
from ktdfin.backtests.tabular._layouts import matching
from ktdfin.backtests.tabular._positions import shares_held
from ktdfin.backtests.tabular._prices import locate
from ktdfin.backtests.tabular._rows import cash_flows
from ktdfin.backtests.tabular._sheet import Sheet
from ktdfin.errors import DataError
from ktdfin.market import Market
from ktdfin.tables import shown
from ktdfin.wording import say

_MOST_NAMED = 1_000  # rows that disagree
_MATERIAL = 0.01  # of the largest trade
_LARGEST_PERCENTAGE = 100  # Profits that are all below this may be returns in percent.
_MAY_BE_A_POSITION = "value|*marketvalue*|*市值*"

_MOST_HOLDINGS_NAMED = 1_000  # holdings that disagree
_ROUNDING = 1e-3  # of a holding, which may have been turned from money into shares


def check_amounts(sheet: Sheet, rows: pd.DataFrame) -> None:
    """A few rows that disagree are faults of the file. If most do, the columns are not what they were taken for."""
    table = sheet.table
    if sheet.tickers or not sheet.first("filled", "quantity", "amount"):
        return
    counted = sheet.first("filled", "quantity", "amount")
    amounts = [role for role in ("value", "amount", "worth") if role != counted and table.has(role)]
    roles = [*amounts[:1], *filter(table.has, ["net"])]
    if not roles:
        return
    trades = rows[rows["action"].isin(TRADES)]
    worth = trades["money"].abs().to_numpy()
    # A price is rounded, and an amount may hold the fees.
    allowed = HALF_A_CENT * trades["quantity"].abs().to_numpy() + np.maximum(trades["fee"], usual_fee(worth))
    for role in roles:
        stated = np.abs(table.numbers(role)[trades.index])
        comparable = (stated > 0) & np.isfinite(worth)
        apart = comparable & (np.abs(stated - worth) > (largest_fee(worth) if role == "net" else allowed))
        # Mainland brokers give the prices of Hong Kong shares in its dollars, and their amounts in yuan.
        apart[apart] = ~trades["symbol"][apart].str.endswith(".HK").to_numpy(bool)
        if 2 * apart.sum() > max(comparable.sum(), 2):
            _doubt_the_columns(sheet, role, trades[apart].iloc[0], stated[apart][0])
            continue
        for trade, amount in zip(trades[apart][:_MOST_NAMED].itertuples(), stated[apart], strict=False):
            text = say(
                "{header} is stated as {stated:,.2f}, and quantity times price is {ours:,.2f}.",
                header=shown(table.header(role)),
                stated=amount,
                ours=abs(trade.money),
            )
            gained = (abs(trade.money) - amount) * np.sign(trade.quantity)
            sheet.contradictions.append(Contradiction(trade.time.to_datetime64(), trade.where, text, gained))


def _doubt_the_columns(sheet: Sheet, role: str, trade: pd.Series, stated: float) -> None:
    header = sheet.table.header(role)
    if matching(_MAY_BE_A_POSITION, [header]):
        sheet.table.set_aside(role)
        return
    raise DataError(
        f"{trade['where']}: {shown(header)} is {stated:,.2f}, and quantity times price is {abs(trade['money']):,.2f}. "
        f"Most rows disagree so. Name the shares and their price with `--columns filled=HEADER,price=HEADER`"
        f", or pass `--ignore {header}` if that column is not the trade's amount."
    )


def with_profits_checked(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    """Set each round trip's stated profit against its entry and exit. Profits that are a little lower imply fees."""
    table = sheet.table
    if not table.has("profit"):
        return rows
    if not table.has("trip"):
        _check_realised_profits(sheet, rows[rows["action"].isin(TRADES)])
        return rows
    trip = pd.Series(table.numbers("trip")[rows.index], rows.index)
    stated = pd.Series(table.numbers("profit")[rows.index], rows.index).groupby(trip).sum(min_count=1)
    stated = stated.mask((rows["action"].isin(TRADES) & rows["money"].isna()).groupby(trip).any())
    if not stated.fillna(0).any():
        return rows
    worth = rows["money"].abs().where(rows["action"].isin(TRADES), 0)
    traded = worth.groupby(trip).sum()
    net = pd.Series(cash_flows(rows), rows.index).groupby(trip).sum()
    gross = net + rows["fee"].groupby(trip).sum()
    rounding = HALF_A_CENT * (1 + rows["quantity"].abs().groupby(trip).sum())
    apart = (stated > gross + rounding) | (stated < net - rounding - usual_fee(traded.to_numpy(), 2))
    are_returns = (stated.abs() < 300 * gross.abs() / traded + 1)[stated.notna()].all()
    if are_returns and apart[stated.notna()].mean() > 0.5:
        sheet.note(say("The round trips’ profits are not sums of money, so they are not checked."))
        return rows

    exits = rows.groupby(trip).last()
    for number in apart.index[apart][:_MOST_NAMED]:
        text = say(
            "The profit is stated as {stated:,.2f}, and the entry and the exit give {ours:,.2f}.",
            stated=stated[number],
            ours=net[number],
        )
        time, where = exits.loc[number, ["time", "where"]]
        sheet.contradictions.append(Contradiction(time.to_datetime64(), where, text, stated[number] - net[number]))
    fees = None if rows["fee"].any() else implied_fees(worth, trip, net - stated)
    if fees is None:
        return rows
    sheet.note(say("The file has no fee column, so each round trip’s fees are what its profit implies."))
    return rows.assign(fee=fees)


def _check_realised_profits(sheet: Sheet, trades: pd.DataFrame) -> None:
    """Doubt a column that gives each sale's profit, or the total so far, if closed positions earned clearly less.

    Whichever shares a sale is matched with, the profits of a position that is closed add up to its cash flows.
    """
    stated = pd.Series(sheet.table.numbers("profit")[trades.index], trades.index).fillna(0)
    held = trades["quantity"].groupby(trades["symbol"]).cumsum()
    opens = (held - trades["quantity"]) * trades["quantity"] >= 0
    if stated[opens].any() or trades[["quantity", "money"]].isna().any(axis=None):
        return  # It is some running figure, or there is nothing to set it against.
    is_flat = held.abs() < 1e-6
    is_closed = is_flat[::-1].groupby(trades["symbol"]).cummax()[::-1]  # up to the stock's last flat row
    ours = -trades["money"][is_closed].sum()
    claimed = stated[is_closed].sum()
    totals = stated[stated != 0]
    claimed_if_totals = (totals - totals.shift(fill_value=0))[is_closed].sum()
    allowed = _MATERIAL * trades["money"].abs().max()
    is_money = stated.abs().max() > _LARGEST_PERCENTAGE
    if is_money and claimed > ours + allowed and abs(claimed_if_totals - ours) > allowed:
        header = sheet.table.header("profit")
        note = say(
            "For the positions that were closed, {header} adds up to {stated:,.2f}, and their trades give {ours:,.2f}.",
            header=shown(header),
            stated=claimed,
            ours=ours,
        )
        remedy = say("If it is not each sale’s profit, pass --ignore {header}.", header=shown(header))
        sheet.note(Caveat(note, remedy, doubt=False, on_books=True))


def check_holdings(sheet: Sheet, rows: pd.DataFrame, restated: pd.DataFrame, market: Market) -> dict[str, float]:
    """Note each change in a stated holding that no trade and no ex-date explains.

    `rows` are the trades as the file counts them, and `restated` in real shares. Returns the shares that the folder's
    table of holdings shows to have been held before the first trade.
    """
    snapshots = sheet.from_companion("holdings", lambda holdings: shares_held(holdings, market))
    if snapshots is None and not rows["held"].count():
        return {}
    moves = _running_totals(rows)
    if snapshots is None:
        _check_own_column(sheet, moves, market)
        return {}

    stated = _with_absent_symbols(snapshots, moves)
    # Some programs list a day's holdings as they stood before its trades.
    counts = [moves] if restated is rows else [moves, _running_totals(restated)]
    if sheet.is_dated_by_signal:
        eves = market.times[(locate(moves, market).row - 1).clip(min=0)]
        counts.append(moves.assign(time=eves))
    readings = (_against_trades(stated, each, market, same_day) for each in counts for same_day in (True, False))
    compared = min(readings, key=lambda reading: reading["apart"].sum())
    is_first = compared["time"] == compared["time"].min()
    was_held = is_first & compared["apart"] & (compared["change"] > 0) & (compared["time"] <= moves["time"].min())
    _note_contradictions(sheet, compared[compared["apart"] & ~was_held], market)
    return compared[was_held].set_index("symbol")["change"].to_dict()


def _running_totals(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that move shares, by day, with all that was ``traded`` of their symbol so far."""
    moves = rows[rows["action"].isin(MOVES_SHARES) & rows["quantity"].notna()]
    return moves.assign(time=moves["time"].dt.normalize(), traded=moves.groupby("symbol")["quantity"].cumsum())


def _check_own_column(sheet: Sheet, moves: pd.DataFrame, market: Market) -> None:
    stated = moves.dropna(subset="held").drop_duplicates(["time", "symbol"], keep="last")
    compared = _against_trades(stated[["time", "symbol", "held", "where"]], moves, market, same_day=True)
    # A symbol's first balance may hold shares from before the file.
    compared = compared[compared.duplicated("symbol")]
    if 2 * compared["apart"].sum() >= max(len(compared), 1):
        sheet.table.set_aside("held")  # It holds something else, such as a weight or a signal.
    else:
        _note_contradictions(sheet, compared[compared["apart"]], market)


def _with_absent_symbols(snapshots: pd.DataFrame, moves: pd.DataFrame) -> pd.DataFrame:
    """A symbol that a date does not list is not held."""
    symbols = sorted({*snapshots["symbol"], *moves["symbol"]} - {""})
    places = snapshots.groupby("time")["where"].first()
    grid = pd.MultiIndex.from_product([places.index, symbols], names=["time", "symbol"]).to_frame(index=False)
    stated = grid.merge(snapshots, how="left", on=["time", "symbol"])
    return stated.fillna({"held": 0.0, "where": stated["time"].map(places)})


def _against_trades(stated: pd.DataFrame, moves: pd.DataFrame, market: Market, same_day: bool) -> pd.DataFrame:
    """`stated`, with the `change` in what the trades leave unexplained, and whether that sets the two `apart`."""
    types = {"time": "datetime64[s]", "symbol": object}
    traded = moves[["time", "symbol", "traded"]].astype(types).sort_values("time", kind="stable")
    stated = stated.astype(types).sort_values("time", kind="stable")
    compared = pd.merge_asof(stated, traded, on="time", by="symbol", allow_exact_matches=same_day)
    by_symbol = compared["symbol"]
    unexplained = compared["held"] - compared["traded"].fillna(0)
    change = unexplained - unexplained.groupby(by_symbol).shift(fill_value=0)
    before = compared["held"].groupby(by_symbol).shift(fill_value=0).abs()
    factor = pd.Series(locate(compared, market).take(market.adj_factor))
    # Bonus shares may be credited a few days after their ex-date.
    growth = (factor / factor.groupby(by_symbol).shift().fillna(factor) - 1).abs().fillna(0)
    growth = np.maximum(growth, growth.groupby(by_symbol).shift(fill_value=0))
    largest = np.maximum(before, compared["held"].abs())
    return compared.assign(change=change, apart=change.abs() > (_ROUNDING + 1.1 * growth) * largest + 1e-6)


def _note_contradictions(sheet: Sheet, apart: pd.DataFrame, market: Market) -> None:
    apart = apart[:_MOST_HOLDINGS_NAMED]
    prices = np.nan_to_num(locate(apart, market).take(market.last_close))
    for row, price in zip(apart.itertuples(), prices, strict=True):
        text = say(
            "{day}: {held:,.10g} shares of {symbol} are stated, and the trades give {ours:,.10g}.",
            day=f"{row.time:%Y-%m-%d}",
            held=row.held,
            symbol=row.symbol,
            ours=row.held - row.change,
        )
        sheet.contradictions.append(Contradiction(row.time.to_datetime64(), row.where, text, row.change * price))
