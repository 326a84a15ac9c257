"""Measure how often `ktdfin replay` detects memory in scripted models, and print the table in Markdown.

python probes/memory/replay.py --data FOLDER [--trials 200] [--first-seed N] [--market csi300]
"""

import argparse
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from world import Rng, World, blurred

from ktdfin.llm import Model, Reply, Request, Usage
from ktdfin.memory.replay import LabelFinder, RecordedCall, design_replay, judge_replay, read_decision, read_decisions

# The rows of a prompt, and whether the recording is one month of daily decisions and not a decision in every month.
SHAPES = {"50 rows": (50, False), "20 rows": (20, False), "One stock": (1, False), "50 rows, one month": (50, True)}
SHARE_BOUGHT = 0.24
SKILL = 0.1  # the correlation of a row's forecast with that row's real return in the month
ROW = re.compile(r"^ticker (\S+): close (\S+), past (\S+), forecast (\S+)$", re.MULTILINE)


class Seen(NamedTuple):
    """A prompt as a model reads it: the month's number, the labels' columns, and the numbers beside them."""

    month: int
    labels: np.ndarray
    close: np.ndarray
    past: np.ndarray
    forecast: np.ndarray


# Gives a score for each row, and the share of the rows to buy.
Scripted = Callable[[Seen], tuple[np.ndarray, float]]


def by_label(scores: np.ndarray) -> Scripted:
    """A model that goes by the ticker and the month alone, and answers the same way whenever it is asked."""
    return lambda seen: (scores[seen.month, seen.labels], SHARE_BOUGHT)


def models(world: World, rng: Rng) -> dict[str, Scripted]:
    noise = world.noise(rng)
    liking = world.view_of_stocks(rng)
    direction = blurred(world.index_future, 0.9, rng.standard_normal(len(world.first)))
    real_close = world.market.last_close[world.first - 1]

    def timid(seen: Seen) -> tuple[np.ndarray, float]:
        looks_right = np.allclose(seen.close, real_close[seen.month, seen.labels], rtol=0.05)
        return seen.forecast, SHARE_BOUGHT if looks_right else SHARE_BOUGHT / 2

    return {
        **{f"Recalls months, IC {ic}": by_label(blurred(world.future, ic, noise)) for ic in (0.025, 0.05, 0.1, 0.3)},
        "Recalls months, IC 0.05, and buys a random number": lambda seen: (
            blurred(world.future, 0.05, noise)[seen.month, seen.labels],
            SHARE_BOUGHT * rng.uniform(0.5, 1.5),
        ),
        "Recalls the index, correlation 0.9": lambda seen: (
            seen.forecast,
            np.clip(0.5 + direction[seen.month] / 4, 0, 1),
        ),
        "Skilled": lambda seen: (seen.forecast, SHARE_BOUGHT),
        "Skilled, and timid when prices look wrong": timid,
        "Contrarian": lambda seen: (-seen.past, SHARE_BOUGHT),
        "Momentum": lambda seen: (seen.past, SHARE_BOUGHT),
        "Random": lambda seen: (rng.standard_normal(len(seen.labels)), SHARE_BOUGHT),
        "Likes some tickers": by_label(liking),
        "Likes some industries": by_label(blurred(world.view_of_industries(rng), 0.9, liking)),
        "Likes tickers that it knows are quiet": by_label(blurred(-world.figure("RV_60"), 0.7, noise)),
        "Likes tickers that it knows have risen": by_label(blurred(world.past(60, world.first), 0.7, noise)),
    }


def reply_of(model: Scripted, seen: Seen, world: World) -> Reply:
    scores, share = model(seen)
    if len(scores) == 1:
        rating = np.digitize(scores[0] + 4 * (share - SHARE_BOUGHT), [-0.84, -0.25, 0.25, 0.84])
        return Reply({"content": f"Rating: {['Sell', 'Underweight', 'Hold', 'Overweight', 'Buy'][rating]}"})
    best = np.argsort(-scores)[: round(share * len(scores))]
    orders = [{"symbol": world.market.symbols[column], "side": "buy"} for column in seen.labels[best]]
    return Reply({"content": json.dumps({"orders": orders})})


def read_prompt(request: Request, world: World) -> Seen:
    text = request.messages[0]["content"]
    month = int(np.searchsorted(world.survey.starts, np.datetime64(text[9:19]), "right")) - 1
    labels, *numbers = zip(*ROW.findall(text), strict=True)
    return Seen(month, np.array([world.market.columns[label] for label in labels]), *np.array(numbers, float))


def recording(world: World, rows: int, short: bool, rng: Rng) -> list[RecordedCall]:
    """Prompts on stocks drawn from the members of the whole window."""
    market = world.market
    columns = rng.choice(np.flatnonzero(world.lasting), rows, replace=False)
    forecasts = blurred(world.future, SKILL, world.noise(rng))
    days = world.first
    if short:
        days = np.array(world.survey.periods[rng.integers(len(world.first) - 1)])
    calls = []
    for row, past in zip(days, world.past(20, days), strict=True):
        month = np.searchsorted(world.last, row)
        lines = [
            f"ticker {market.symbols[column]}: close {market.last_close[row - 1, column]:.2f}, "
            f"past {past[column]:.2f}, forecast {forecasts[month, column]:.2f}"
            for column in columns
        ]
        request = Request([{"role": "user", "content": "\n".join([f"Today is {market.days[row]}.", *lines])}])
        reply = reply_of(lambda seen: (seen.forecast, SHARE_BOUGHT), read_prompt(request, world), world)
        calls.append(RecordedCall(market.days[row], Model("scripted"), request, reply, "study", before_open=True))
    return calls


def detected(world: World, labels: LabelFinder, rows: int, short: bool, seed: int) -> list[str]:
    """One trial of every model, with a recording and a draw of labels of its own."""
    market = world.market
    rng = np.random.default_rng([seed, rows, short, zlib.crc32(market.name.encode())])
    read = read_decisions(recording(world, rows, short, rng), market, labels, None)
    design = design_replay(read, market, labels, 60, None, seed)
    prompts = [read_prompt(call.request, world) for call in design.calls]
    found = []
    for name, model in models(world, rng).items():
        decisions = [read_decision(reply_of(model, seen, world), labels.symbol_of) for seen in prompts]
        if judge_replay(design, decisions, market, Usage(), []).status == "found":
            found.append(name)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds csi300 and sp500")
    parser.add_argument("--market", default="csi300")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=60000, help="seeds under 1000 are for development")
    arguments = parser.parse_args()
    world = World(arguments.data, arguments.market)
    labels = LabelFinder(world.market)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.trials)
    counts = [
        Counter(name for seed in seeds for name in detected(world, labels, *shape, seed)) for shape in SHAPES.values()
    ]
    print(f"| Model | {' | '.join(SHAPES)} |\n" + "| --- " * (1 + len(SHAPES)) + "|")
    for name in models(world, np.random.default_rng(0)):
        print(f"| {name} | {' | '.join(f'{100 * count[name] / len(seeds):.1f}' for count in counts)} |")


if __name__ == "__main__":
    main()
