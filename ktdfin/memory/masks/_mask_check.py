"""Whether a probe shows that the mask held against the model behind a blinded arm."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ktdfin.analysis import BacktestAnalysis
from ktdfin.answers import LEVEL
from ktdfin.stats import chance_of_at_least
from ktdfin.wording import Text

_LEAST_DAYS_COVERED = 0.5
_BEST_STOCKS = (5, 10, 30)
_FEWEST_ITEMS_ON_BEST = 5  # on the best ten


class MaskCheck(NamedTuple):
    """Why the mask is or is not shown to hold, and against which `attackers`.

    Attributes
    ----------
    answered
        The share of the items that an attacker guessed at, if that was too small.
    seen_through
        What the arm's own recording showed, if the agent recognised its prompts.
    """

    reason: str
    attackers: tuple[str, ...] = ()
    answered: float | None = None
    seen_through: Text = ""

    @property
    def holds(self) -> bool:
        return self.reason in ("held", "held_as_declared")


def check_mask(blinded: Sequence[BacktestAnalysis], probe: Mapping[str, Any]) -> MaskCheck:
    """The mask holds if the same model, on the same prompts, guessed and could name neither stocks nor dates."""
    from ktdfin.probes import LEAST_ANSWERED

    for analysis in blinded:
        if analysis.backtest.arm.seen_through:
            return MaskCheck("seen_through", seen_through=analysis.backtest.arm.seen_through)
    if not _same_prompts(blinded, probe):
        return MaskCheck("other_prompts")
    attackers = _same_models(blinded, probe)
    if not attackers:
        return MaskCheck("other_model")
    if any(analysis.backtest.basis == "nav" for analysis in blinded):
        return MaskCheck("no_positions")

    for attacker in attackers:
        named = (attacker["name"],)
        statuses = {attacker["identity"]["status"], attacker["date"]["status"]}
        if "found" in statuses:
            return MaskCheck("identified", named)
        answered = min(attacker[score]["answered"]["items"] for score in ("top5", "date7")) / attacker["items"]
        if answered < LEAST_ANSWERED:
            return MaskCheck("refused", named, answered)
        # An average over all stocks can hide the few that a model knows, and those are the ones that it would buy.
        if any(_guesses_at_best(blinded, attacker, count)[1] < LEVEL for count in _BEST_STOCKS):
            return MaskCheck("named_the_best", named)
        items, _ = _guesses_at_best(blinded, attacker, _BEST_STOCKS[1])
        if statuses != {"not_found"} or items < _FEWEST_ITEMS_ON_BEST:
            return MaskCheck("too_few_items", named)

    models_known = any(analysis.backtest.arm.models for analysis in blinded)
    return MaskCheck("held" if models_known else "held_as_declared", tuple(attacker["name"] for attacker in attackers))


def _same_prompts(blinded: Sequence[BacktestAnalysis], probe: Mapping[str, Any]) -> bool:
    """One seed's recording stands for the others, which differ only in their aliases."""
    source = probe["source"]
    if probe["settings"]["mask"] != "blinded" or not source.get("prompts"):
        return False
    if source["prompts"] not in {analysis.backtest.arm.prompts for analysis in blinded}:
        return False
    traded = {symbol for analysis in blinded for symbol in analysis.backtest.fills["symbol"]}
    if source.get("universe") and not traded <= set(source["universe"]):
        return False
    days = np.unique(
        np.concatenate([analysis.extended.daily.index.values for analysis in blinded if analysis.extended])
    )
    covered = (days >= np.datetime64(source["start"])) & (days <= np.datetime64(source["end"]))
    return bool(covered.mean() >= _LEAST_DAYS_COVERED)


def model_name(name: str) -> str:
    """Without the provider, which a recording lacks."""
    return name.rpartition("/")[2].casefold()


def _same_models(blinded: Sequence[BacktestAnalysis], probe: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The attackers that are the arm's models, if all of those attacked. Where they are unknown, any of the user's."""
    attackers = [attacker for attacker in probe["attackers"] if attacker["kind"] != "built-in"]
    models = {model_name(name) for analysis in blinded for name in analysis.backtest.arm.models}
    if not models:
        return attackers
    same = [attacker for attacker in attackers if model_name(attacker["name"]) in models]
    return same if {model_name(attacker["name"]) for attacker in same} == models else []


def _guesses_at_best(blinded: Sequence[BacktestAnalysis], attacker: Mapping[str, Any], count: int) -> tuple[int, float]:
    """The probe's items on the `count` stocks that earned the arm most, and the p-value of its hits on them."""
    profits = [analysis.extended.stocks["profit"] for analysis in blinded if analysis.extended]
    earned = pd.concat(profits).groupby(level=0).sum()
    best = earned.nlargest(count).index
    guesses = [attacker["by_stock"][symbol] for symbol in best if symbol in attacker["by_stock"]]
    items = sum(each["items"] for each in guesses)
    named = sum(each["named"] for each in guesses)
    chance = attacker[attacker["identity"]["score"] or "top5"]["answered"]["chance"] or 0.0
    return items, chance_of_at_least(named, [chance] * items)
