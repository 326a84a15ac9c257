"""From fills on adjusted prices to real trades, and from the gate to the verdict."""

import pytest
from support.markets import tiny_market
from support.strategies import strategy

from ktdfin.auditing import Answer, Verdict
from ktdfin.backtests import rebuild
from ktdfin.strategies import Checked, Checker, bars_of, find_sandbox
from ktdfin.strategies._results import Gate, Observation
from ktdfin.strategies._sandbox import Fill, PlacedOrder, StrategyRun
from ktdfin.strategies._source import Source
from ktdfin.strategies._verdict import amended, backtest_of

# One share becomes 1.25 on the third day. Nobody gains or loses by that.
SPLIT = tiny_market(
    {"SH600000": [(10, 10), (10, 10), (8, 8), (8, 8), None, (8, 8), (8, 8)]}, {"SH600000": [2, 2] + [2.5] * 5}
)


def trades(sizes, cash=1e6):
    """The backtest of market orders that were filled at 10, from {bar: size}."""
    orders = [PlacedOrder(bar - 1, size, "Market", (0,) * 5) for bar, size in sizes.items()]
    fills = [Fill(bar, bar, number, size, 10, 0) for number, (bar, size) in enumerate(sizes.items())]
    return backtest_of("s", bars_of(SPLIT, "600000"), StrategyRun(orders=orders, fills=fills, cash=cash))


def test_an_ex_date_is_no_loss_to_the_strategy_or_in_the_books():
    bars = bars_of(SPLIT, "600000")
    assert bars.close.tolist() == [10] * 6
    code = strategy("if len(self) == 1:\n    self.buy(size=1100)\nif len(self) == 4:\n    self.close()")
    with Checker(find_sandbox(True, 30, 2048), cuts=3) as checker:
        backtest = backtest_of("s", bars, checker.submit(code, bars).result().run)
    fills = backtest.fills
    assert fills[["quantity", "price", "fee", "leg"]].to_numpy().tolist() == [
        [1100, 10, 5.5, "open"],
        [-1375, 8, 16.5, "open"],
    ]
    assert fills["time"].dt.day.tolist() == [9, 15]
    assert rebuild(backtest).equity[-1] == pytest.approx(1e6 - 22)
    assert backtest.source_metrics["total_return"] == pytest.approx(-22e-6)


def test_a_later_ex_date_changes_no_earlier_price(csi300, bars):
    early = bars_of(csi300, "600036", bars.times[0], bars.times[20])
    assert bars.factor[-1] > 1.05
    assert early.close.tolist() == bars.close[:21].tolist()


@pytest.mark.parametrize(
    ("sizes", "real"),
    [
        ({2: 100, 3: -100}, [100, -100]),  # 125 real shares are no whole lot
        ({1: 1000, 3: -500, 4: -500}, [1000, -600, -650]),
        ({1: 100, 3: -300, 4: 200}, [100, -325, 200]),
        ({2: 200, 3: 200, 4: -400}, [200, 300, -500]),  # roundings do not pile up
        ({1: 1, 3: -1}, [1, -1]),  # the strategy's own odd lot stays one
    ],
)
def test_sizes_become_lots_and_a_closed_position_leaves_nothing(sizes, real):
    backtest = trades(sizes)
    assert backtest.fills["quantity"].tolist() == real
    assert rebuild(backtest).shares[-1].tolist() == [0]


def test_fees_that_the_strategy_switched_off_do_not_overdraw_the_account():
    backtest = trades({1: 1000}, cash=10_000)
    assert backtest.fills["quantity"].tolist() == [900]


@pytest.mark.parametrize(
    ("passed", "leak", "usual", "expected"),
    [
        (True, None, "untested", ("not_found", "untested", "found")),
        (True, None, "inconclusive", ("inconclusive", "untested", "found")),
        (False, "future", "untested", ("found", "untested", "inconclusive")),
        (False, "same_bar", "untested", ("found", "untested", "inconclusive")),
        (False, "calendar", "untested", ("not_found", "inconclusive", "inconclusive")),
        (None, None, "untested", ("inconclusive", "untested", "inconclusive")),
    ],
)
def test_alpha_is_skill_only_behind_a_passed_gate(passed, leak, usual, expected):
    checked = Checked(
        Source("s", ""),
        "SH600000",
        {"no_leakage": Gate(passed, "")},
        leaks=(Observation(leak, "It leaks."),) if leak else (),
        undecided="It is random." if passed is None else "",
    )
    verdict = amended(
        Verdict("s", *(Answer(status, "", None) for status in ("not_found", usual, "untested", "found"))), checked
    )
    assert (verdict.lookahead.status, verdict.memory.status, verdict.skill.status) == expected
