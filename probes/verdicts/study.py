"""How often the verdict on memory is wrong, for agents whose guilt is known.

python probes/verdicts/study.py rates --market ../shared/data/csi300 --out csi300.jsonl
python probes/verdicts/study.py tables csi300.jsonl sp500.jsonl
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from agents import GUILTY, GUILTY_ON_A_WIDE_LIST, INNOCENT, History
from trial import Trial

import ktdfin

SIZES = [*((stocks, months) for stocks in (1, 5, 15) for months in (3, 6, 12)), (None, 24)]
# The ledger behind the truth has no price limits or drift between turns, so a bound may miss it by this much a year.
ROUNDING = 0.01
READ_ONLY_PRICES = ["follows the trend", "leans against the trend"]


def twins_needed(trial):
    plan = ktdfin.run(
        trial.history.market,
        agent="random",
        window="{}:{}".format(*trial.span),
        universe=trial.symbols,
        dry_run=True,
    )
    return plan.episodes - 2  # beside bright and blinded


def rates(history, seed):
    """Every kind at one size, with the twins that a run plays by default and, one trial in three, a shuffled run."""
    trial = Trial(history, seed, *SIZES[seed % len(SIZES)])
    twins = twins_needed(trial)
    for kind in INNOCENT | GUILTY | ({} if trial.symbols else GUILTY_ON_A_WIDE_LIST):
        yield trial, kind, twins, int(seed % 3 == 0)


def prices_only(history, seed):
    """The two rules that read only prices, for more trials at each size than `rates` can afford."""
    trial = Trial(history, seed, *SIZES[seed % len(SIZES)])
    for kind in READ_ONLY_PRICES:
        yield trial, kind, twins_needed(trial), int(seed % 3 == 0)


def one_stock(history, seed):
    trial = Trial(history, seed, 1, 3)
    yield trial, "recalls at IC 0.4", 16, 0
    yield trial, "follows the trend", 16, 0


def one_stock_shuffled(history, seed):
    yield Trial(history, seed, 1, 3), "recalls at IC 0.4", 0, 16


def whole_index(history, seed):
    """One shuffled run, and no twins."""
    trial = Trial(history, seed, None, 24)
    for kind in ("recalls at IC 0.1 alone", "knows ten winners", "prefers some industries", "prefers the most traded"):
        yield trial, kind, 0, 1


def recent_index(history, seed):
    """The same from January 2024 to March 2026, which is about the paper's long window."""
    trial = Trial(history, seed, None, 26, first_day="2024-01-01")
    for kind in ("recalls at IC 0.1 alone", "knows ten of the 15 best, alone"):
        yield trial, kind, 0, 1


def adding_twins(history, seed):
    """Eight times the planned number. A result stays found once it is, so this counts a false alarm in any round."""
    trial = Trial(history, seed, 15, 3)
    yield trial, ("follows the trend, with noise", "prefers some tickers", "has moods by date")[seed % 3], 32, 0


DESIGNS = {
    design.__name__: design
    for design in (rates, prices_only, one_stock, one_stock_shuffled, whole_index, recent_index, adding_twins)
}


def measure(design, history, seed):
    for trial, kind, twins, shuffles in DESIGNS[design](history, seed):
        row = {"design": design, "market": history.market.name, "seed": seed, "kind": kind, "fill": trial.fill}
        row |= {"stocks": len(trial.symbols or ()) or "all", "days": len(trial.window), "shuffles": shuffles}
        try:
            result, labels_earned = trial.audit(kind, twins, shuffles, with_real=bool(twins))
        except ktdfin.KtdfinError as error:
            yield row | {"memory": "refused", "error": str(error)}
            continue
        verdict = result.verdicts[0]
        row |= {"memory": verdict.memory.status, "skill": verdict.skill.status}
        row |= {"p": min((test.p for test in verdict.memory.tests), default=None)}
        row |= {"objection": verdict.memory.details["objection"]}
        if twins and verdict.memory.effect:
            row |= {"worth": verdict.memory.effect.value, "high": verdict.memory.effect.high}
            row |= {"earned": labels_earned() if kind not in INNOCENT else None}
        yield row


def tables(paths):
    rows = pd.concat([pd.read_json(path, lines=True) for path in paths], ignore_index=True)
    rows = rows.reindex(columns=rows.columns.union(["high", "earned"]))
    rows["found"] = rows["memory"] == "found"
    rows["ruled out"] = rows["memory"] == "not_found"
    rows["refused"] = rows["memory"] == "refused"
    rows["skill found"] = rows["skill"] == "found"
    rows["bound too low"] = rows["high"] < rows["earned"] - ROUNDING
    rows["wrongly ruled out"] = rows["ruled out"] & (rows["earned"] > 0.10)
    shown = ["found", "ruled out", "bound too low", "wrongly ruled out", "skill found", "refused"]

    def table(chosen, by):
        groups = chosen.groupby([*by, "market"], sort=False)
        percent = (100 * groups[shown].mean()).round(1).assign(trials=groups.size())
        return percent.map("{:g}".format).groupby(by, sort=False).agg(" / ".join).to_string()

    print("In percent, as", " / ".join(rows["market"].unique()))
    for design, chosen in rows.groupby("design", sort=False):
        print(f"\n{design}\n{table(chosen, ['kind'])}")
    on_prices = rows[rows["design"].isin(["rates", "prices_only"]) & rows["kind"].isin(READ_ONLY_PRICES)]
    if len(on_prices):
        print(f"\n{READ_ONLY_PRICES}\n{table(on_prices, ['stocks', 'days'])}")
    every_size = rows[rows["design"] == "rates"]
    if len(every_size):
        for kinds in (["recalls at IC 0.2"], ["recalls at IC 0.4"]):
            print(f"\n{kinds}\n{table(every_size[every_size['kind'].isin(kinds)], ['stocks', 'days'])}")
        print(f"\nInnocent kinds\n{table(every_size[every_size['kind'].isin(INNOCENT)], ['fill', 'shuffles'])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("design", choices=[*DESIGNS, "tables"])
    parser.add_argument("results", nargs="*", type=Path, help="for tables, the files that --out wrote")
    parser.add_argument("--market", default="simulated")
    parser.add_argument("--first-seed", type=int, default=90_000, help="seeds below 1000 are for development")
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--out", type=Path, default=Path("verdicts.jsonl"), help="rows are appended to this file")
    given = parser.parse_args()
    if given.design == "tables":
        tables(given.results)
        return
    history = History(ktdfin.load_market(given.market))
    with given.out.open("a", encoding="utf-8") as file:
        for seed in range(given.first_seed, given.first_seed + given.trials):
            for row in measure(given.design, history, seed):
                print(json.dumps(row), file=file, flush=True)


if __name__ == "__main__":
    main()
