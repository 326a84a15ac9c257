"""A finished folder of `verify` as backtests. Nothing here starts the agent, so the folder may be a stranger's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ktdfin.backtests import Backtest
from ktdfin.commands._served_arms import ServedArms
from ktdfin.commands._served_runs import Player
from ktdfin.commands._verification import Verification
from ktdfin.errors import DataError, UsageError
from ktdfin.market import Market, parse_windows
from ktdfin.serving import AgentCommand, VerifyFolder, read_finished


def read_verified(path: Path, market: Market, options: Mapping[str, Any]) -> list[Backtest]:
    """`options` for the agent's files replace those that `verify` was given."""
    try:
        settings, keys, finished = read_finished(path)
        command = AgentCommand(tuple(finished.placeholders), settings["every"] or 1)
        [window] = parse_windows([settings["window"]], market.daily)
        symbols = settings["universe"] and tuple(settings["universe"])
        today = np.datetime64(keys["today"])
        given = {name: value for name, value in options.items() if value is not None}
        reading = finished.reading | given | {"fetch": False}
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"The verify.json in {path} is damaged ({error!r}). Repeat the command that made it."
        ) from error
    if not set(symbols or ()) <= market.columns.keys():
        raise DataError(f"{market.name} lacks some stocks of {path}. Give the `--market` that they were served.")
    if isinstance(reading.get("rules"), dict):
        raise UsageError(f"The rules of {path} were given as an object. Give them again as `--rules`.")

    folder = VerifyFolder(path, finished.agent, has_agent=False)
    design = ServedArms(command, market.daily, window, symbols, folder)
    arms = design.first(keys, finished.twins)
    if finished.has_shuffled_run and command.takes_twins:
        arms.append(design.shuffled(keys))
    verification = Verification(command, Player(folder), reading, today)
    verification.play(arms)
    return verification.backtests(arms, market.daily, finished.name)
