"""The numbers that go with each answer on memory: its effect, and its keys in ``audit.json``."""

from typing import Any

import pandas as pd

from ktdfin.memory.verdict._evidence import MemoryEvidence
from ktdfin.memory.verdict._foresight import twins_planned_for
from ktdfin.stats import Estimate

OBJECTIONS = ("no_contrary_twin", "undisguised", "idle", "unlike", "recognised", "own_edge")

_CONTRIBUTORS = 5
_MOST_TWINS_ADVISED = 32
_RESTS_ON = {
    "forward": "forward",
    "no_model": "no_model",
    "no_model_declared": "no_model",
    "live_declared": "live",
    "replay": "replay",
    "bounded": "twins",
}


def effect_of(reason: str, evidence: MemoryEvidence) -> Estimate | None:
    """The labels' worth a year. Without twins, it is the size of whatever the answer rests on."""
    if evidence.worth:
        return evidence.worth.yearly
    if reason == "no_twins":
        return evidence.comparisons.yearly_gap
    deciding = {"foresight": "permutation", "known_winners": "known_winners", "replay": "replay_gain"}.get(reason)
    return next((test.estimate for test in evidence.tests if test.name == deciding), None)


def facts_of(reason: str, evidence: MemoryEvidence) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "rests_on": _RESTS_ON.get(reason),
        **dict.fromkeys(["fixed_liking", "channel", "stocks", "days"]),
        "objection": reason if reason in OBJECTIONS else None,
        "twins_wanted": _twins_wanted(reason, evidence),
        **evidence.comparisons.facts(),
        "model_remembers": evidence.model_remembers,
        "twins": evidence.worth and {"compared": evidence.worth.count, "planned": twins_planned_for(evidence.twins)},
    }
    if evidence.replay and evidence.studies.replay:
        facts["replay"] = {"model": evidence.studies.replay.model, "shows_memory": evidence.replay.shows_memory}
    if evidence.foresight and reason == "foresight":
        earned = evidence.foresight.earned
        facts["rests_on"] = evidence.foresight.runs
        facts["fixed_liking"] = False
        facts["channel"] = "date" if evidence.foresight.from_market > earned.to_numpy().sum() / 2 else "both"
        facts["stocks"] = _stocks(earned.sum(), evidence)
        facts["days"] = [{"date": f"{day:%Y-%m-%d}", "return": gain} for day, gain in _largest(earned.sum(axis=1))]
    if evidence.winners and reason == "known_winners":
        facts["rests_on"] = evidence.winners.runs
        facts["fixed_liking"] = True
        facts["channel"] = "ticker"
        facts["stocks"] = _stocks(evidence.winners.by_stock, evidence)
        facts["days"] = []
    return facts


def _twins_wanted(reason: str, evidence: MemoryEvidence) -> int | None:
    """How many twins to play in all, if more of them could settle the answer."""
    if evidence.worth is None:
        return None
    next_round = max(2 ** evidence.worth.count.bit_length(), twins_planned_for(evidence.twins))
    if reason == "no_contrary_twin":
        return next_round
    could_settle = evidence.more_twins_may_rule_out or evidence.foresight is not None
    if reason == "not_bounded" and could_settle and next_round <= _MOST_TWINS_ADVISED:
        return next_round
    return None


def _stocks(gains: pd.Series, evidence: MemoryEvidence) -> list[dict[str, Any]]:
    markets = (analysis.backtest.market for analysis in evidence.priced)
    names = {security.symbol: security.name for market in markets if market for security in market.securities}
    return [{"symbol": symbol, "name": names[symbol], "return": gain} for symbol, gain in _largest(gains)]


def _largest(gains: pd.Series) -> list[tuple[Any, float]]:
    return list(gains[gains > 0].nlargest(_CONTRIBUTORS).to_dict().items())
