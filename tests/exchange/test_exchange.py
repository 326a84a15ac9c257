"""Every expected figure is worked by hand."""

from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.markets import tiny_market

from ktdfin import Order, UsageError
from ktdfin.exchange import Exchange
from ktdfin.market import A_SHARE, US

MAIN, OTHER, CHINEXT, STAR, BEIJING = "SH600000", "SZ000001", "SZ300001", "SH688001", "BJ920001"
FLAT = [(10, 10)] * 4


def buy(symbol, shares=None, weight=None):
    return Order(symbol, "BUY", weight, shares)


def sell(symbol, shares=None, weight=None):
    return Order(symbol, "SELL", weight, shares)


def results(outcomes):
    return [(outcome.quantity, outcome.note) for outcome in outcomes]


def test_a_round_trip_pays_both_fees():
    account = Exchange(tiny_market({MAIN: [(10, 10), (10.2, 10.5), (11, 10.8)]}))
    account.trade(1, [buy(MAIN, 10_000)])
    assert account.cash == pytest.approx(1_000_000 - 102_000 - 51)
    assert account.equity == pytest.approx(897_949 + 105_000)
    account.trade(2, [sell(MAIN, weight=0)])
    assert account.cash == account.equity == pytest.approx(897_949 + 110_000 - 165)


def test_a_small_order_pays_the_minimum_fee():
    assert Exchange(tiny_market({MAIN: FLAT})).trade(1, [buy(MAIN, 100)])[0].fee == 5


@pytest.mark.parametrize(
    ("symbol", "asked", "expected"),
    [(MAIN, 299, (200, "")), (MAIN, 99, (0, "below_lot")), (STAR, 299, (299, "")), (STAR, 199, (0, "below_lot"))],
)
def test_lots(symbol, asked, expected):
    assert results(Exchange(tiny_market({symbol: FLAT})).trade(1, [buy(symbol, asked)])) == [expected]


def test_a_buy_is_cut_to_the_cash_with_its_fee_and_orders_go_in_turn():
    account = Exchange(tiny_market({MAIN: FLAT, OTHER: FLAT}))
    first = account.trade(1, [buy(MAIN, weight=1), buy(OTHER, 100)])
    assert results(first) == [(99_900, "insufficient_cash"), (0, "insufficient_cash")]
    second = account.trade(2, [buy(OTHER, 100), sell(MAIN, 200), buy(OTHER, 100)])
    assert results(second) == [(0, "insufficient_cash"), (-200, ""), (100, "")]


def test_a_target_weight_is_the_final_weight_at_the_open():
    account = Exchange(tiny_market({MAIN: [(10, 10), (10, 10), (10.5, 9)]}))
    account.trade(1, [buy(MAIN, weight=0.1)])
    # At the open the account is 899,950 + 105,000, and a fifth of that is 19,141 shares.
    orders = [buy(MAIN, weight=0.05), sell(MAIN, weight=0.2), buy(MAIN, weight=0.2)]
    assert results(account.trade(2, orders)) == [(0, "wrong_side"), (0, "wrong_side"), (9100, "")]


def test_shares_bought_today_cannot_be_sold():
    account = Exchange(tiny_market({MAIN: FLAT}))
    assert results(account.trade(1, [sell(MAIN, 100), buy(MAIN, 300), sell(MAIN, 100)])) == [
        (0, "not_held"),
        (300, ""),
        (0, "t_plus_1"),
    ]
    assert results(account.trade(2, [buy(MAIN, 200), sell(MAIN, weight=0)])) == [(200, ""), (-300, "t_plus_1")]


def test_t_plus_1_holds_across_the_hours_of_a_day():
    hours = ["2024-01-08 15:00", "2024-01-09 10:30", "2024-01-09 14:00", "2024-01-10 10:30"]
    account = Exchange(tiny_market({MAIN: FLAT}, times=hours))
    account.trade(1, [buy(MAIN, 100)])
    assert results(account.trade(2, [sell(MAIN, 100)]) + account.trade(3, [sell(MAIN, 100)])) == [
        (0, "t_plus_1"),
        (-100, ""),
    ]


@pytest.mark.parametrize(("symbol", "reach"), [(MAIN, 9.5), (CHINEXT, 19.5), (STAR, 19.5), (BEIJING, 29.5)])
def test_price_limits(symbol, reach):
    def notes(opening):
        account = Exchange(tiny_market({symbol: [(100, 100), (100, 100), (opening, 100)]}))
        account.trade(1, [buy(symbol, 1000)])
        return [outcome.note for outcome in account.trade(2, [sell(symbol, 200), buy(symbol, 200)])]

    assert notes(100 + reach) == ["", "limit_up"]
    assert notes(100 - reach) == ["limit_down", ""]
    assert notes(99.99 + reach) == notes(100.01 - reach) == ["", ""]


def test_limits_count_from_the_ex_rights_close():
    market = tiny_market({MAIN: [(20, 20), (20, 20), (11, 11)]}, factors={MAIN: [1, 1, 2]})
    account = Exchange(market)
    account.trade(1, [buy(MAIN, 100)])
    assert results(account.trade(2, [buy(MAIN, 100), sell(MAIN, weight=0)])) == [(0, "limit_up"), (-200, "")]


def test_an_ex_date_grows_the_holding_and_pays_the_fraction_at_the_close():
    market = tiny_market({MAIN: [(10, 10), (10, 10), (9.7, 9.8), (9.8, 9.8)]}, factors={MAIN: [1, 1, 1.0345, 1.0345]})
    account = Exchange(market, cash=2000)
    account.trade(1, [buy(MAIN, 100)])
    account.trade(2, [])
    assert account.shares == {0: 103}
    assert account.cash == pytest.approx(995 + 0.45 * 9.8)
    # The three odd shares go all at once or not at all.
    assert results(account.trade(3, [sell(MAIN, 2), sell(MAIN, 3)])) == [(0, "below_lot"), (-3, "")]


def test_a_suspended_or_delisted_stock_cannot_trade_and_keeps_its_last_close():
    account = Exchange(tiny_market({MAIN: [(10, 10), (10, 10.5), None, None], OTHER: FLAT}))
    account.trade(1, [buy(MAIN, 10_000)])
    account.trade(2, [])
    assert results(account.trade(3, [sell(MAIN, 100), buy(MAIN, 100)])) == [(0, "suspended")] * 2
    assert account.equity == pytest.approx(899_950 + 105_000)


def test_a_former_member_can_be_sold_but_not_bought():
    account = Exchange(tiny_market({MAIN: FLAT}, members={MAIN: [1, 1, 0, 0]}))
    account.trade(1, [buy(MAIN, 200)])
    outcomes = account.trade(2, [buy(MAIN, 100), buy("SH999999", 100), sell(MAIN, 100)])
    assert results(outcomes) == [(0, "not_member"), (0, "unknown_id"), (-100, "")]


def test_a_position_cap():
    account = Exchange(tiny_market({MAIN: FLAT}), rules=replace(A_SHARE, max_weight=0.1))
    assert results(account.trade(1, [buy(MAIN, weight=0.5), buy(MAIN, 100)])) == [
        (10_000, "position_cap"),
        (0, "position_cap"),
    ]


def test_fractions_and_short_positions_where_the_rules_allow_them():
    rules = replace(US, buy_fee=0, sell_fee=0, long_only=False)
    account = Exchange(tiny_market({"AAA": [(30, 30), (30, 27), (27, 27)]}), 1000, rules)
    assert account.trade(1, [sell("AAA", weight=-0.5)])[0].quantity == pytest.approx(-500 / 30)
    account.trade(2, [buy("AAA", weight=0)])
    assert account.shares == {}
    assert account.cash == pytest.approx(1050)


@pytest.mark.parametrize(
    "arguments",
    [("HOLD", 0.1), ("BUY",), ("BUY", 0.1, 100), ("BUY", float("nan")), ("BUY", None, -1), ("BUY", 0.1, None, 2)],
)
def test_an_order_that_means_nothing_is_refused(arguments):
    with pytest.raises(UsageError):
        Order(MAIN, *arguments)


ORDERS = st.builds(
    lambda symbol, side, size: Order(symbol, side, *size),
    st.sampled_from([MAIN, STAR]),
    st.sampled_from(["BUY", "SELL"]),
    st.tuples(st.floats(0, 1), st.none()) | st.tuples(st.none(), st.floats(0.5, 5000)),
)


@given(st.lists(st.lists(ORDERS, max_size=5), min_size=3, max_size=3))
def test_cash_and_shares_follow_from_the_fills_and_never_go_negative(days):
    market = tiny_market({MAIN: [(3, 3), (3.1, 3), (2.9, 3.2), (3.3, 3)], STAR: [(9, 9), (9, 9), None, (9.5, 9)]})
    account, cash, shares = Exchange(market, 8000), 8000, {MAIN: 0, STAR: 0}
    for day, orders in enumerate(days, 1):
        for fill in account.trade(day, orders):
            cash -= fill.quantity * (fill.price or 0) + fill.fee
            shares[fill.stock_id] += fill.quantity
            assert cash >= 0
            assert shares[fill.stock_id] >= 0
    assert account.cash == pytest.approx(cash)
    assert account.equity == pytest.approx(cash + 3 * shares[MAIN] + 9 * shares[STAR])


def test_beijing_trades_single_shares_from_a_hundred():
    outcomes = Exchange(tiny_market({BEIJING: FLAT})).trade(1, [buy(BEIJING, 150), buy(BEIJING, 99)])
    assert results(outcomes) == [(150, ""), (0, "below_lot")]


@pytest.mark.parametrize(
    ("symbol", "first_day", "shares", "fees"),
    [
        (MAIN, "2024-01-08", 100, [5, 5 + 0.5]),
        (MAIN, "2022-01-10", 10_000, [50, 50 + 100]),
        (MAIN, "2007-06-04", 10_000, [50 + 300, 50 + 300]),
        (MAIN, "2008-09-17", 10_000, [50 + 100, 50 + 100]),  # bought the day before buyers stopped paying
        (MAIN, "2008-09-18", 10_000, [50, 50 + 100]),
        ("SH510300", "2022-01-10", 10_000, [50, 50]),
    ],
)
def test_the_days_stamp_duty_comes_on_top_of_the_commission_and_spares_funds(symbol, first_day, shares, fees):
    account = Exchange(tiny_market({symbol: FLAT}, times=pd.bdate_range(first_day, periods=4)), dated=True)
    outcomes = account.trade(1, [buy(symbol, shares)]) + account.trade(2, [sell(symbol, shares)])
    assert [outcome.fee for outcome in outcomes] == pytest.approx(fees)


@pytest.mark.parametrize(("symbol", "note"), [("SH588000", ""), ("SZ159915", ""), ("SH510300", "limit_up")])
def test_funds_of_star_and_chinext_stocks_have_those_boards_limit(symbol, note):
    assert Exchange(tiny_market({symbol: [(10, 10), (11, 11)]})).trade(1, [buy(symbol, 100)])[0].note == note


@pytest.mark.parametrize(
    ("symbol", "first_day", "free_days"),
    [(MAIN, "2024-01-08", 5), (MAIN, "2022-01-10", 1), (CHINEXT, "2022-01-10", 5), (BEIJING, "2024-01-08", 1)],
)
def test_a_new_listing_has_no_limit_in_its_first_days(symbol, first_day, free_days):
    soaring = [(1.4**day, 1.4**day) for day in range(8)]
    market = tiny_market({symbol: [None, *soaring[1:]], OTHER: soaring}, times=pd.bdate_range(first_day, periods=8))
    account = Exchange(market)
    notes = [[each.note for each in account.trade(day, [buy(symbol, 100), buy(OTHER, 100)])] for day in range(1, 8)]
    assert notes == [["", "limit_up"]] * free_days + [["limit_up", "limit_up"]] * (7 - free_days)
