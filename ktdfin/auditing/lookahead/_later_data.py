"""The finding from the reruns that `verify` makes on changed bars, fundamentals and news."""

from ktdfin.analysis import MOST_EVIDENCE, Evidence, Finding
from ktdfin.backtests import Backtest
from ktdfin.wording import say


def later_data(backtest: Backtest) -> Finding | None:
    test = backtest.serving_test
    if test is None or test.outcome not in ("changed", "unchanged"):
        return None
    summary = say("Trades and requests that changed when only later data were changed.")
    evidence = tuple(Evidence(each.where, each.text) for each in test.differences[:MOST_EVIDENCE])
    return Finding("later_data", len(test.differences), summary, evidence, {"cuts": test.cuts})
