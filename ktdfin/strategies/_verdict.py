"""The usual audit of a strategy's trades, told what the fifth gate found."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ktdfin.auditing import Answer, Settings, Verdict, audit_backtests
from ktdfin.backtests import Backtest, fill_table
from ktdfin.strategies._bars import StrategyFeed
from ktdfin.strategies._gates import Trial
from ktdfin.strategies._results import Checked
from ktdfin.strategies._sandbox import Fill, StrategyRun
from ktdfin.wording import say

_DUST = 1e-9  # a position this small beside its order is a rounding error


def audited(trial: Trial, settings: Settings) -> Checked:
    checked = trial.checked
    if trial.run is None:
        return checked
    audit = audit_backtests([backtest_of(checked.name, trial.bars, trial.run)], settings)
    return replace(checked, audit=replace(audit, verdicts=(amended(audit.verdicts[0], checked),)))


@dataclass(frozen=True, eq=False)
class GateEvidence:
    """What the gates found in the code, and the `usual` answer from its trades alone."""

    checked: Checked
    usual: Answer


def amended(verdict: Verdict, checked: Checked) -> Verdict:
    """Trades alone cannot show what code looked at. The gate can."""
    return replace(
        verdict,
        lookahead=_lookahead(GateEvidence(checked, verdict.lookahead)),
        memory=_memory(GateEvidence(checked, verdict.memory)),
        skill=_skill(GateEvidence(checked, verdict.skill)),
    )


def _lookahead(evidence: GateEvidence) -> Answer:
    if evidence.checked.peeks:
        return Answer("found", "reads_later_bars", evidence)
    if evidence.usual.status in ("found", "inconclusive"):
        return evidence.usual
    if evidence.checked.undecided:
        return Answer("inconclusive", "gate_undecided", evidence)
    return Answer("not_found", "gate_passed", evidence)


def _memory(evidence: GateEvidence) -> Answer:
    """A rule can be chosen with hindsight and still be blind to names and dates, so no gate rules memory out."""
    if evidence.checked.label_leaks:
        return Answer("inconclusive", "reads_labels", evidence)
    return Answer("untested", "hindsight_unknown", evidence)


def _skill(evidence: GateEvidence) -> Answer:
    """No alpha is skill unless the gate was passed."""
    skill = evidence.usual
    if skill.status in ("found", "inconclusive") and evidence.checked.leaks:
        return replace(skill, status="inconclusive", reason="code_leaks", evidence=evidence)
    if skill.status == "found" and not evidence.checked.outcomes["no_leakage"]:
        return replace(skill, status="inconclusive", reason="code_may_leak", evidence=evidence)
    if skill.status == "inconclusive" and skill.facts["memory_can_reach"]:
        return replace(skill, evidence=evidence)
    return skill


def backtest_of(name: str, bars: StrategyFeed, run: StrategyRun) -> Backtest:
    """The run's fills in traded prices and real shares, with the market's fees.

    Only sizes are adapted, since a strategy on adjusted prices cannot know how many shares make a lot. When and at what
    price it traded stays as Backtrader had it, for the audit to check.
    """
    cash = run.cash if run.cash and run.cash > 0 else bars.cash
    days = bars.times[[0, -1]].astype("datetime64[D]")
    assumptions = [
        say(
            "Strategies were fed prices adjusted forwards from the first bar. Their fills are converted to traded "
            "prices and real shares, rounded down to lots, and charged the market's fees."
        ),
        say("Backtrader's broker knows no price limits, T+1 or ban on short sales. The check of the books does."),
    ]
    if cash != bars.cash:
        assumptions.append(say("{name} set its own starting capital of {cash:,.0f}.", name=name, cash=cash))
    return Backtest(
        name,
        name,
        bars.market,
        days[0],
        days[1],
        cash,
        fill_table(list(_real_fills(name, bars, run, cash)) or None),
        source_metrics={"total_return": None if run.value is None else run.value / cash - 1},
        remarks=tuple(assumptions),
    )


def _real_fills(name: str, bars: StrategyFeed, run: StrategyRun, cash: float) -> Iterator[dict[str, Any]]:
    market = bars.market
    rules = bars.market.rules
    column = market.columns[bars.symbol]
    ex_dates = [row for row in np.flatnonzero(market.ex_ratio[:, column] != 1).tolist() if row > bars.rows[0]]
    held = position = 0.0  # in real shares, and in the strategy's own
    own_cash = cash
    for fill in run.fills:
        row = int(bars.rows[fill.bar])
        factor = float(bars.factor[fill.bar])
        while ex_dates and ex_dates[0] <= row:
            # The fraction of a share is paid at that day's close. Left out of the cash here, it can fund no trade.
            held = rules.after_ex_date(held, market.ex_ratio[ex_dates.pop(0), column])[0]
        price = float(f"{fill.price / factor:.12g}")
        own_cash -= fill.size * fill.price + fill.fee
        quantity = _real_size(fill.size, position, held, factor, bars)
        position = 0.0 if abs(position + fill.size) <= _DUST * abs(fill.size) else position + fill.size
        # Rounding must not overdraw an account that the strategy itself kept in credit.
        if held >= 0 and price > 0 and own_cash >= 0 and quantity * price + rules.fee(quantity * price) > cash:
            affordable = min(cash - rules.min_fee, cash / (1 + rules.buy_fee)) / price
            quantity = min(quantity, rules.round_down(max(affordable, 0), bars.board))
        if quantity:
            fee = rules.fee(quantity * price)
            held = held + quantity
            cash = cash - quantity * price - fee
            yield {
                "time": bars.times[fill.bar],
                "symbol": bars.symbol,
                "quantity": quantity,
                "price": price,
                "fee": fee,
                "leg": _leg(fill, run, bars),
                "where": f"{name} order {fill.order + 1}",
            }


def _real_size(size: float, position: float, held: float, factor: float, bars: StrategyFeed) -> float:
    """Closing a position closes the whole real holding, whatever ex-dates have added to it."""
    side = math.copysign(1, size)
    adding = size * position >= 0
    beyond = abs(size) - abs(position)
    if adding or beyond < -_DUST * abs(size):
        # Aiming at the strategy's position, and not at its order, keeps roundings from piling up.
        missing = max(side * ((position + size) * factor - held), 0)
        shares = bars.market.rules.round_down(missing, bars.board) or min(
            _in_lots(abs(size), factor, bars), bars.smallest_order
        )
        return side * (shares if adding else min(shares, abs(held)))
    return -held + math.copysign(_in_lots(beyond, factor, bars) if beyond > _DUST * abs(size) else 0, size)


def _in_lots(size: float, factor: float, bars: StrategyFeed) -> float:
    """An order that is under one lot as the strategy wrote it stays one, and so shows in the books."""
    rules = bars.market.rules
    if not rules.lot:
        return size * factor
    lots = rules.round_down(size * factor, bars.board)
    return lots or (bars.smallest_order if size >= bars.smallest_order else max(math.floor(size * factor), 1))


def _leg(fill: Fill, run: StrategyRun, bars: StrategyFeed) -> str:
    day = bars.market.day_of
    row = int(bars.rows[fill.bar])
    first_of_day = row == 0 or day[row - 1] != day[row]
    last_of_day = row == len(day) - 1 or day[row + 1] != day[row]
    at_close = run.orders[fill.order].kind == "Close" or fill.during > fill.bar
    if at_close and last_of_day:
        return "close"
    if first_of_day and not at_close and (run.orders[fill.order].kind == "Market" or fill.price == bars.open[fill.bar]):
        return "open"
    return "within"
