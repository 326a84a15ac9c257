"""What a twin would have earned in the real stocks' lots, which cost other sums than those of the tickers shown."""

import numpy as np

from ktdfin.backtests import Books
from ktdfin.market import Market
from ktdfin.shuffling import Twin


def gain_in_real_lots(books: Books, twin: Twin) -> float:
    """What the twin's returns would have gained in all, had its trades been rounded down to the real stocks' lots.

    It is 0 if the agent does not trade in whole lots. Each trade is made again in the real stock, aiming at the
    holding that the twin was left with. The money held beyond the twin's earns the stock's return up to its next trade.
    """
    market = books.market
    trades = books.trades
    rules = market.rules
    if not _buys_whole_lots(books):
        return 0.0

    real = twin.real.daily
    real_cells = np.ix_(twin.real_days[books.days.start : books.days.stop], twin.real_columns[books.columns])
    real_per_shown_price = real.last_close[real_cells] / books.take(market.last_close)
    growth_per_price = books.take(market.adj_factor)

    gain = 0.0
    for position, column in enumerate(books.columns.tolist()):
        own = np.flatnonzero(trades.position == position)
        own = own[np.argsort(trades.day[own], kind="stable")]
        days = trades.day[own]
        prices = trades.price[own]
        real_prices = prices * real_per_shown_price[days, position]
        if not len(own) or not (real_prices > 0).all():
            continue
        board = market.securities[column].board
        levels = np.append(prices, books.marks[-1, position]) * growth_per_price[[*days, -1], position]
        is_last_of_day = np.append(np.diff(days) > 0, True)
        sells_out = is_last_of_day & (books.shares[days + 1, position] == 0)

        beyond_twin = 0.0
        for at, quantity in enumerate(trades.quantity[own].tolist()):
            traded = quantity * prices[at]
            # The twin's own order was rounded down too, by half a lot on average.
            wanted = traded + np.sign(traded) * _step(market, board) / 2 * prices[at] - beyond_twin
            allowed = np.sign(wanted) * rules.round_down(abs(wanted) / real_prices[at], board) * real_prices[at]
            beyond_twin = 0.0 if sells_out[at] else beyond_twin + allowed - traded
            growth = levels[at + 1] / levels[at]
            gain += beyond_twin * (growth - 1) / books.base[days[at]]
            beyond_twin *= growth
    return float(np.nan_to_num(gain))


def _step(market: Market, board: str) -> float:
    """The shares between one allowed size of order and the next."""
    return 1 if board in market.rules.board_minimums else market.rules.lot


def _buys_whole_lots(books: Books) -> bool:
    """Sales say nothing, since an odd lot may be sold."""
    market = books.market
    trades = books.trades
    if not market.rules.lot:
        return False
    steps = np.array([_step(market, market.securities[column].board) for column in books.columns])
    buys = trades.quantity > 0
    return bool((trades.quantity[buys] % steps[trades.position[buys]] == 0).all())
