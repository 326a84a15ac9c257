"""Drawing a twin's dates and tickers."""

import numpy as np

from ktdfin.market import Market
from ktdfin.shuffling._bars import LOOK_BACK_DAYS, usual_amount

_SHORTEST_SHIFT = np.timedelta64(4, "W")
_LONGEST_SHIFT = np.timedelta64(52, "W")
_FEWEST_SHIFTS = 8  # to draw from
_MOST_CONTRARY = 0.1  # the share of the possible dates from which a contrary twin draws
_DEAR_LOT = 0.02  # of the usual capital
_WELL_KNOWN = 30  # the most traded members of a board, from which a short list draws


def calendar_of(real: Market, data_end: np.datetime64, length: int) -> np.ndarray:
    """At least `length` trading days: the market's own up to `data_end`, and then every weekday."""
    known = real.days[real.days <= data_end]
    week = "1111111" if real.rules.days_per_year >= 365 else "1111100"
    later = np.busday_offset(known[-1], np.arange(1, length - len(known) + 1), "backward", week)
    return np.concatenate([known, later])


def later_shift(daily: Market, days: range, random: np.random.RandomState) -> int:
    """The trading days to a first day that is 4 to 52 weeks later, on the same day of the week.

    Days past the end of the data cannot be scored, so windows that lie mostly before it come first.
    """
    gaps = _gaps(daily, days)
    starts = _on_same_weekday(gaps, (gaps >= _SHORTEST_SHIFT) & (gaps <= _LONGEST_SHIFT))
    mostly_inside = np.count_nonzero(starts + len(days) / 2 <= len(daily.days))
    return int(random.choice(starts[: max(mostly_inside, _FEWEST_SHIFTS)])) - days.start


def contrary_shift(daily: Market, days: range, random: np.random.RandomState) -> int:
    """The trading days to a window a year or more away, in which the market moved most unlike this one.

    Where the data hold no such window, it is a year later, past their end.
    """
    gaps = _gaps(daily, days)
    starts = np.arange(len(gaps))
    has_members = np.pad(daily.member.any(axis=1), (0, len(gaps) - len(daily.days)))
    inside = (starts >= min(LOOK_BACK_DAYS, days.start)) & (starts + len(days) <= len(daily.days))
    starts = _on_same_weekday(gaps, inside & has_members & (np.abs(gaps) > _LONGEST_SHIFT))
    if not len(starts):
        return int(np.argmax(gaps > _LONGEST_SHIFT)) - days.start
    direction = np.sign(_market_moves(daily, np.array([days.start]), len(days)))
    likeness = (direction * _market_moves(daily, starts, len(days))).sum(axis=0)
    return int(random.choice(starts[likeness <= np.quantile(likeness, _MOST_CONTRARY)])) - days.start


def draw_labels(
    daily: Market,
    columns: np.ndarray,
    days: range,
    shift: int,
    random: np.random.RandomState,
    contrary: bool,
    members_only: bool,
) -> np.ndarray:
    """For each of `columns`, the other security under whose ticker it is shown.

    A short list gets heavily traded members of its own board, because models remember those best. A wide one is
    permuted within each board, and with `members_only` members among members. With `contrary`, a stock that rose gets
    a ticker that fell.

    A dear lot keeps an agent from trades that the real run could make. So a short list gets no ticker with one, and a
    wide list gives those tickers to the stocks whose own lots are dear.
    """
    last_day = len(daily.days) - 1
    shown_start = min(days.start + shift, last_day)
    is_member = daily.member[shown_start]
    boards = np.array([security.board for security in daily.securities])
    amounts = np.nan_to_num(usual_amount(daily)[shown_start - 1])
    best_known_first = np.lexsort((-amounts, ~is_member))
    best_known_first = best_known_first[daily.traded[:, best_known_first].any(axis=0)]
    rose = _stock_moves(daily, days.start, days[-1]) > 0
    rose_when_shown = _stock_moves(daily, shown_start, min(days[-1] + shift, last_day)) > 0

    is_dear = _lot_is_dear(daily, days.start - 1)
    is_dear_when_shown = _lot_is_dear(daily, shown_start - 1)
    is_stranger = is_member & ~is_dear_when_shown & ~np.isin(np.arange(len(boards)), columns)

    labels = np.empty(len(columns), int)
    free = np.ones(len(boards), bool)
    # The stocks outside the index are often in the data because they went on to join it. Under each other's tickers
    # they would still reward an agent that remembers who joins, unless it cannot buy them.
    was_member = daily.member[days.start, columns] | (not members_only)
    for outside_index, board in sorted(set(zip(~was_member, boards[columns], strict=True))):
        group = np.flatnonzero((was_member != outside_index) & (boards[columns] == board))
        same_board = best_known_first[free[best_known_first] & (boards[best_known_first] == board)]
        strangers = same_board[is_stranger[same_board]]
        pool = same_board[: len(group)]
        if len(strangers) >= len(group):
            pool = strangers[: max(2 * len(group), _WELL_KNOWN)]
        pool = random.permutation(pool)
        for at in random.permutation(group):
            pool = pool[free[pool]]
            contradicts = contrary & (rose_when_shown[pool] != rose[columns[at]])
            as_dear = is_dear_when_shown[pool] == is_dear[columns[at]]
            labels[at] = pool[np.lexsort((~contradicts, ~as_dear))[0]]
            free[labels[at]] = False

    for at in range(len(columns)):
        if labels[at] == columns[at]:
            _give_another(labels, at, best_known_first, boards)
    return labels


def _give_another(labels: np.ndarray, at: int, best_known_first: np.ndarray, boards: np.ndarray) -> None:
    """Mend a stock that drew its own ticker. It takes the next one of its board, by a swap if that is in use."""
    own = labels[at]
    others = np.roll(best_known_first, -np.argmax(best_known_first == own))[1:]
    other = others[np.argmax(boards[others] == boards[own])]
    labels[labels == other] = own
    labels[at] = other


def _lot_is_dear(daily: Market, row: int) -> np.ndarray:
    """Whether the smallest order costs so much that rounding to lots changes what an agent can hold."""
    rules = daily.rules
    smallest = [rules.board_minimums.get(security.board, rules.lot) for security in daily.securities]
    return daily.last_close[row] * smallest > _DEAR_LOT * rules.cash


def _gaps(daily: Market, days: range) -> np.ndarray:
    """The time from the window's first day to each trading day, up to two years past the end of the data."""
    calendar = calendar_of(daily, daily.days[-1], len(daily.days) + 2 * daily.rules.days_per_year)
    return calendar - daily.days[days.start]


def _on_same_weekday(gaps: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The usable days that are whole weeks away, so that an agent that trades on Mondays meets the same bars."""
    whole_weeks = usable & (gaps.astype(int) % 7 == 0)
    return np.flatnonzero(whole_weeks if whole_weeks.any() else usable)


def year_moves(daily: Market, first: np.ndarray, last: np.ndarray | None = None) -> np.ndarray:
    """The index's log return over the calendar years from that of each `first` row to that of its `last`."""
    years = daily.days.astype("datetime64[Y]")
    year_ends = np.searchsorted(years, years[first if last is None else last], "right") - 1
    return _index_moves(daily, np.searchsorted(years, years[first]), year_ends)


def _market_moves(daily: Market, starts: np.ndarray, length: int) -> np.ndarray:
    """The index's log return over each window, and in a second row over the calendar years that the window touches."""
    ends = starts + length - 1
    return np.array([_index_moves(daily, starts, ends), year_moves(daily, starts, ends)])


def _index_moves(daily: Market, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    levels = np.log(daily.benchmark.close)
    return np.nan_to_num(levels[last] - levels[np.maximum(first - 1, 0)])


def _stock_moves(daily: Market, first: int, last: int) -> np.ndarray:
    return np.nansum(np.log1p(daily.returns[first : last + 1]), axis=0)
