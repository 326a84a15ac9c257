"""From the arms of `verify` to their backtests, each with what its run showed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ktdfin.backtests import Backtest, Caveat, ServingTest, with_notes
from ktdfin.commands._reruns import LookaheadTester
from ktdfin.commands._run_caveats import NO_TWINS, doubts_about_run, limits_of_run, listed, stocks_left_out
from ktdfin.commands._run_results import Results, unserved
from ktdfin.commands._served_runs import Player, ServedArm
from ktdfin.errors import UsageError
from ktdfin.market import Market
from ktdfin.serving import AgentCommand
from ktdfin.shuffling import TWIN
from ktdfin.wording import say


class Verification:
    """`reading` has the user's options for the agent's files. `today` is the day on which the experiment began."""

    def __init__(self, command: AgentCommand, player: Player, reading: Mapping[str, Any], today: np.datetime64) -> None:
        self._command = command
        self._player = player
        self._results = Results(command, player, reading)
        self._today = today
        self._tests: dict[ServedArm, ServingTest] = {}

    def play(self, arms: Sequence[ServedArm]) -> None:
        """Run them side by side. The reruns of an arm begin as soon as it has ended."""
        for arm in arms:
            self._player.start(arm.run, arm)
        for arm in arms:
            if arm.level != TWIN and arm not in self._tests:
                self._tests[arm] = LookaheadTester(arm, self._command, self._player, self._results, self._today).test()
        self._player.finish(arm.run for arm in arms)

    def got_outside_data(self, arm: ServedArm) -> bool:
        return bool(self._player.outcome(arm.run).outside.answered)

    def backtests(self, arms: Sequence[ServedArm], market: Market, name: str) -> list[Backtest]:
        ordered = sorted(arms, key=lambda arm: arm.level == TWIN)
        left_out = stocks_left_out({arm: self._player.outcome(arm.run) for arm in ordered})
        return [
            with_notes(self._with_what_was_seen(arm, backtest), *(left_out if arm is ordered[0] else ()))
            for account in self._results.by_account(ordered, market, name)
            for arm, backtest in zip(ordered, account, strict=True)
        ]

    def _with_what_was_seen(self, arm: ServedArm, backtest: Backtest) -> Backtest:
        outcome = self._player.outcome(arm.run)
        if symbols := unserved(backtest, outcome):
            # The cache may lie outside the working folder, where no change is noticed.
            self._player.folder.forget(arm.run)
            raise UsageError(
                f"In {arm.run.name}, the agent traded {listed(symbols)} and was served no bars of that. Delete its "
                "cache of prices, or keep the cache in the folder that it starts from, of which each run gets a copy."
            )
        doubts = doubts_about_run(arm, outcome)
        test = self._tests.get(arm)
        if test and (doubts or outcome.outside.undated) and test.outcome != "changed":
            test = ServingTest("other_sources")
        notes = [*doubts, *limits_of_run(arm, outcome)]
        if arm.level == "bright" and not self._command.takes_twins:
            advice = say("Put {placeholders} into the command.", placeholders="{tickers}, {start}, {end}")
            notes.append(Caveat(NO_TWINS, advice, doubt=False))
        if arm.level != TWIN and self._command.has("tickers", "ticker"):
            backtest = replace(backtest, universe=arm.symbols)
        return with_notes(replace(backtest, serving_test=test), *notes)
