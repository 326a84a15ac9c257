"""How much of the blinded mask attackers undo on a real market, and whether the probe raises false alarms.

    python probes/attackers.py MARKET [attackers] [hardening] [alarms] [resume]

With no part named, all four run. `resume` needs the repository's tests/ folder, for its scripted model server.
"""

import json
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from ktdfin import load_market, probe
from ktdfin.agents import hardening_cost
from ktdfin.market import Market, parse_windows
from ktdfin.masking import _harden
from ktdfin.probes import (
    Case,
    Design,
    Guess,
    Item,
    Scorer,
    conclude,
    draw_cases,
    draw_pairs,
    levels_attacker,
    load_attackers,
)

ITEMS, HARDENING_ITEMS, REPEATS, MODELS = 200, 600, 200, 10
FIRST_ALARM_SEED = 10_000  # Lower seeds were in use while the verdict's rules were written.


def short(market: Market, items: int = ITEMS, **settings: object) -> Design:
    return Design(tuple(parse_windows(["short"], market)), items, **settings)


def attackers(market: Market, _: str) -> None:
    for title, settings in {
        "Plain": {},
        "Hardened": {"harden": True},
        "Calendar days": {"attacker": "calendar", "calendar_days": True},
        "Calendar days, 120 bars": {"attacker": "calendar", "calendar_days": True, "lookback": 120},
    }.items():
        result = probe(market, **settings)
        scores = result.to_frame().query("score in ['top1', 'top5', 'date7'] and answered > 0")
        print(f"\n{title}\n{scores[['rate', 'low', 'high', 'chance', 'p']].round(3)}")
        print(result.channel_frame().round(3), result.hardening or "", sep="\n", flush=True)


def hardening(market: Market, _: str) -> None:
    """What `profile` still finds in hardened numbers, and what each further step would buy and cost."""
    design = short(market, HARDENING_ITEMS, harden=True)

    def show(title: str, attacker: object, cases: list[Case]) -> None:
        answers = [attacker.answer(case) or "refused" for case in cases]
        top5 = Scorer(market, cases).score(answers, 99)["top5"]
        print(
            f"{title}: {top5.rate:.1%} ({top5.low:.1%} to {top5.high:.1%}), {top5.rate / top5.chance:.1f}x", flush=True
        )

    def keeping(cases: list[Case], factors: set[str], bars: bool) -> list[Case]:
        def less(item: Item) -> Item:
            kept = {"factors": {name: item.snapshot["factors"][name] for name in factors}}
            return replace(item, snapshot=item.snapshot | kept | ({} if bars else {"bars": {"date": ["day_-1"]}}))

        return [case._replace(item=less(case.item)) for case in cases]

    cases, factors = draw_cases(market, design), set(_harden._FACTOR_STEPS)
    profile = levels_attacker(market, design, "profile")
    show("levels, everything shown", levels_attacker(market, design), cases)
    show("Everything shown", profile, cases)
    show("RV_60 alone", profile, keeping(cases, {"RV_60"}, bars=False))
    show("The eight factors alone", profile, keeping(cases, factors, bars=False))
    show("Without MOM_12_1 and HIGH_52W", profile, keeping(cases, factors - {"MOM_12_1", "HIGH_52W"}, bars=True))
    show("Without any factor", profile, keeping(cases, set(), bars=True))
    show("Also knowing the last 20 days before its gap", levels_attacker(market, design, "profile", (252, 20)), cases)
    for times in (4, 8):
        with patch.dict(_harden._FACTOR_STEPS, {name: step * times for name, step in _harden._FACTOR_STEPS.items()}):
            coarse = replace(market)  # with nothing cached
            show(
                f"Steps {times} times as coarse", levels_attacker(coarse, design, "profile"), draw_cases(coarse, design)
            )
            print("  ", hardening_cost(coarse, design.windows).summary, flush=True)


def alarms(market: Market, _: str) -> None:
    """Neither attacker reads more than the board, so the items hold nothing else."""
    raised = {name: np.zeros(2, int) for name in ("random", "favourites")}
    members: dict[str, list[str]] = {}
    for column in np.argsort(-market.member.sum(axis=0), kind="stable"):
        members.setdefault(market.securities[column].board, []).append(market.symbols[column])
    for seed in range(FIRST_ALARM_SEED, FIRST_ALARM_SEED + REPEATS):
        design, cases = short(market, seed=seed), []
        for number, (period, column) in enumerate(draw_pairs(market, design)):
            item = Item(str(number), {}, {}, {"stock_id": str(number), "board": market.securities[column].board})
            cases.append(Case(item, market.symbols[column], market.days[market.day_of[period]]))
        [random], scorer = load_attackers(["random"], market, design), Scorer(market, cases, seed)
        for name, answers in {
            "random": [random.answer(case) for case in cases],
            "favourites": [Guess(members[case.item.snapshot["board"]][:5]) for case in cases],
        }.items():
            scores = scorer.score(answers, 499)
            conclusions = conclude({name: scores}, ("identity", "date"))[name].values()
            raised[name] += [scores["top5"].p <= 0.05, any(each.status == "found" for each in conclusions)]
    for name, (single, concluded) in raised.items():
        print(f"{name}: top-5 p <= 0.05 in {single} of {REPEATS}; said to recover something in {concluded}", flush=True)


def resume(_: Market, source: str) -> None:
    """Ten scripted models over loopback HTTP, killed halfway and started again."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.server import ScriptedModel

    halfway = threading.Event()

    def script(body: dict) -> str:
        if len(server.requests) >= MODELS * ITEMS // 2:
            halfway.set()
        return json.dumps({"tickers": [f"60000{body['model'][-1]}", "贵州茅台"], "date": "2024-09-30"})

    with ScriptedModel(script) as server, tempfile.TemporaryDirectory() as out:
        names = ",".join(f"openai/scripted{number}" for number in range(MODELS))
        command = [sys.executable, "-m", "ktdfin", "probe", "--market", source, "--attacker", names]
        command += ["--api-base", server.url, "--out", out]
        with subprocess.Popen(command) as first:
            while first.poll() is None and not halfway.wait(0.1):
                pass
            first.kill()
        before = len(server.answered)
        subprocess.run(command, check=True)
        results = json.loads((Path(out) / "probe.json").read_bytes())["attackers"]
    answered = sum(each["items"] - each["unanswered"] for each in results)
    print(
        f"Killed after {before:,} calls. {answered:,} items were answered with {len(server.answered):,} calls in all."
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (attackers, hardening, alarms, resume)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(parts):
        sys.exit(__doc__)
    prices = load_market(sys.argv[1])
    for part in sys.argv[2:] or parts:
        parts[part](prices, sys.argv[1])
