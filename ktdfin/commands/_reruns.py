"""The reruns in which `verify` tests look-ahead. They are answered from a run's recording, and call no model."""

import datetime as dt
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ktdfin.backtests import Contradiction, ServingTest
from ktdfin.commands._run_results import Results, unserved
from ktdfin.commands._served_runs import Player, ServedArm
from ktdfin.errors import DataError
from ktdfin.serving import (
    AgentCommand,
    Cut,
    LaterItems,
    Run,
    changed_after,
    changed_decisions,
    changed_request,
    changed_trades,
    cuts_for,
    earlier_requests,
    other_requests,
)
from ktdfin.wording import Text, say, sentences

_Differences = list[Contradiction] | None  # None where a rerun gave no results

_PASSED = ("each_day", "unchanged")
_REPEATS = 3  # of each of two runs that differ. One toss of a coin then passes for look-ahead under 2% of the time.


class LookaheadTester:
    """Tests one arm. `today` is the day on which the experiment began."""

    def __init__(
        self, arm: ServedArm, command: AgentCommand, player: Player, results: Results, today: np.datetime64
    ) -> None:
        self._arm = arm
        self._command = command
        self._player = player
        self._results = results
        self._today = today

    def test(self) -> ServingTest:
        inside = ServingTest("each_day") if self._command.has("date") else self._inside_the_window()
        if inside.outcome == "changed" or not self._got_outside_data:
            return inside
        beyond = self._beyond_what_was_served()
        return beyond if beyond and (beyond.outcome == "changed" or inside.outcome in _PASSED) else inside

    def _inside_the_window(self) -> ServingTest:
        """An agent with its own loop holds the whole window's data. All that comes after a day is changed."""
        run = self._arm.run
        accounts = list(self._results.accounts(self._arm, run).values())
        all_fills = accounts and replace(accounts[0], fills=pd.concat([each.fills for each in accounts]))
        cuts = cuts_for(all_fills, run.market) if all_fills else []
        if not cuts:
            return ServingTest("no_trades")

        same = self._started("same-bars")
        changed = {cut: self._started_at(cut, only_sure=False) for cut in cuts}
        on_same_bars = self._differences(run, same)
        if on_same_bars:
            return ServingTest("unrepeatable", 0, tuple(on_same_bars))
        by_cut = self._differences_by_cut(changed)
        if any(by_cut) and self._got_outside_data:
            changed = {cut: self._started_at(cut, only_sure=True) for cut in cuts}
            by_cut = self._differences_by_cut(changed)
            if not any(by_cut):
                return ServingTest("maybe_unpublished")
        differences = tuple(each for found in by_cut for each in found or ())
        if differences and _has_sampled_replies(run):
            return ServingTest("sampled")
        if differences and on_same_bars is not None:
            cut = next(cut for cut, found in zip(cuts, by_cut, strict=True) if found)
            return self._by_chance(same, changed[cut], cut) or ServingTest("changed", len(cuts), differences)
        if on_same_bars is None or None in by_cut:
            return ServingTest("rerun_failed")
        # A model that always said the same has no other reply, so a changed request may move no trade.
        if all(map(self._changes_the_first_request, changed.values())):
            return ServingTest("undated_request")
        from_the_open = [replace(cut, at_open=True) for cut in cuts if cut.is_untimed]
        if any(self._differences_by_cut({cut: self._started_at(cut, only_sure=True) for cut in from_the_open})):
            return ServingTest("untimed")
        return ServingTest("unchanged", len(cuts))

    def _by_chance(self, same: Run, changed: Run, cut: Cut | None = None) -> ServingTest | None:
        """None if the two runs differ every time. An agent that breaks a tie at random repeats itself only by luck."""
        repeats = [
            [self._started(f"{run.folder.name}-again-{n + 1}", like=run) for run in (same, changed)]
            for n in range(_REPEATS)
        ]
        for same_again, changed_again in repeats:
            found = self._differences(same, same_again)
            if found == [] and not self._differences(same, changed_again, cut):
                found = self._differences(changed, changed_again, cut) or None
            if found != []:
                return ServingTest("unrepeatable", 0, tuple(found)) if found else ServingTest("rerun_failed")
        return None

    @property
    def _got_outside_data(self) -> bool:
        return bool(self._player.outcome(self._arm.run).outside.answered)

    def _started_at(self, cut: Cut, only_sure: bool) -> Run:
        market = self._arm.run.market
        name = f"{'surely-' * only_sure}changed-{'inside-' * (cut.at_open and cut.is_untimed)}{cut.day}"
        return self._started(name, market=changed_after(market, cut), cut=cut.later_items(market, only_sure))

    def _differences_by_cut(self, reruns: Mapping[Cut, Run]) -> list[_Differences]:
        run = self._arm.run
        return [self._caused(self._differences(run, each, cut), _changed_at(cut), each) for cut, each in reruns.items()]

    def _changes_the_first_request(self, rerun: Run) -> bool:
        first, _ = next(self._arm.run.recording.calls())
        return any(each.where == first and not each.date for each in self._player.outcome(rerun).new_requests)

    def _beyond_what_was_served(self) -> ServingTest | None:
        """Without ktdfin, a backtest is run today and its vendors withhold nothing. None if that does no harm."""
        steps = [replace(step, today=max(step.today, self._today)) for step in self._arm.run.steps]
        unchanged = self._started("nothing-withheld", steps=steps, is_lifted=True)
        later = LaterItems(dt.datetime.max, dt.date.max)
        changed = self._started("later-items-changed", steps=steps, is_lifted=True, cut=later)
        differences = self._differences(unchanged, changed)
        if not differences:
            return ServingTest("rerun_failed") if differences is None else None
        surely = self._started("sure-items-changed", like=changed, cut=replace(later, only_sure=True))
        differences = self._differences(unchanged, surely)
        if by_chance := self._by_chance(unchanged, surely if differences else changed):
            return by_chance
        if not differences:
            return ServingTest("maybe_unpublished")
        cause = say("Fundamentals and news from after the decision were served, as its vendors do, and changed.")
        return ServingTest("changed", 0, tuple(self._caused(differences, cause, surely) or ()))

    def _started(self, name: str, like: Run | None = None, **changes: Any) -> Run:
        rerun = self._arm.run.rerun(name, **changes)
        if like:
            rerun = replace(like, folder=rerun.folder, **changes)
        self._player.start(rerun)
        return rerun

    def _differences(self, first: Run, second: Run, cut: Cut | None = None) -> _Differences:
        """What differs in the second run up to the cut, or anywhere if there is none."""
        before, after = self._player.finish([first, second])
        new_requests = other_requests(before.new_requests, after.new_requests)
        requests = earlier_requests(new_requests, cut) if cut else new_requests
        trades = None
        if not before.code and not after.code:
            with suppress(DataError):
                trades = self._changed_trades(first, second, cut)
        if trades is None and not requests:
            return None
        found = [*(trades or ()), *map(changed_request, requests)]
        if trades and new_requests and not requests:
            request = changed_request(new_requests[0])
            found.append(request._replace(text=sentences(say("This is the first call that differed."), request.text)))
        return found

    def _changed_trades(self, first: Run, second: Run, cut: Cut | None) -> _Differences:
        arm = self._arm
        if self._command.has("date"):
            decisions = self._command.decisions(arm.run.market, arm.symbols, arm.start, arm.end)
            return list(changed_decisions(first, second, decisions))
        if not set(self._player.outcome(second).own_data) <= set(self._player.outcome(first).own_data):
            return None  # The first run left a cache behind.
        before, after = (self._results.accounts(arm, run) for run in (first, second))
        if any(unserved(backtest, self._player.outcome(second)) for backtest in before.values()):
            return None
        if len(before) == len(after) == 1:
            after = dict(zip(before, after.values(), strict=True))  # Its file may be named after the hour.
        return [each for name in before | after for each in changed_trades(before.get(name), after.get(name), cut)]

    def _caused(self, differences: _Differences, cause: Text, rerun: Run) -> _Differences:
        where = f"{self._arm.run.folder.name}/reruns/{rerun.folder.name}"
        return differences and [
            each._replace(where=each.where or where, text=sentences(cause, each.text)) for each in differences
        ]


def _changed_at(cut: Cut) -> Text:
    moment = say("the open of {day}", day=str(cut.day)) if cut.at_open else str(cut.day)
    return say("All data after {moment} were changed.", moment=moment)


def _has_sampled_replies(run: Run) -> bool:
    """Whether one request got different replies. Which of them a day gets in a rerun then depends on later days."""
    said: dict[str, list[str]] = {}
    return any(said.setdefault(call["digest"], call["said"]) != call["said"] for _, call in run.recording.calls())
