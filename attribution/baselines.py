"""The baselines on the CSI300's long window, with their attribution, beside the returns in the KTD-Fin paper.

    python attribution/baselines.py [--market csi300] [--out ktdfin-out/baselines]

LightGBM takes part, with its default settings, if it is installed. The same command again reuses the finished runs.
"""

import argparse
import importlib.util
from pathlib import Path

import ktdfin
from ktdfin import leaderboard
from ktdfin.wording import p_value, percent

# Total returns in arXiv 2605.28359.
PAPER = {"linear": "+29.60%", "mlp": "+34.08%", "LGBMRegressor(verbose=-1)": "+66.22%"}
AGENTS = ("macd", "kdj-rsi", "zmr", "sma", "linear", "gradient-boosting", "mlp", "momentum", "random")
ROWS = ("market", "style", "industry", "selection", "costs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--market", default="csi300")
    parser.add_argument("--out", type=Path, default=Path("ktdfin-out/baselines"))
    given = parser.parse_args()

    market, agents = ktdfin.load_market(given.market), {name: name for name in AGENTS}
    if importlib.util.find_spec("lightgbm"):
        from lightgbm import LGBMRegressor

        agents["lightgbm"] = LGBMRegressor(verbose=-1)
    for name, agent in agents.items():
        audit = ktdfin.run(market, agent=agent, mask="blinded", window="long", out=given.out / name, progress=False)
        if "Trained" in (said := audit.backtests[0].backtest.steps["reason"].iloc[0]):
            print(f"{name}: {said[said.index('Trained') :]}", flush=True)
    result = leaderboard([given.out / name for name in agents], market, out=given.out / "leaderboard")
    (board,) = result.boards

    print(f"\n{board.start} to {board.end}; the benchmark returned {percent(board.benchmark_return, digits=2)}.")
    table(
        ["Agent", "Return", "Paper", *map(str.capitalize, ROWS), "Turnover"],
        [
            [
                each.agent,
                percent(each.metrics["total_return"], digits=2),
                PAPER.get(each.agent, ""),
                *(percent(each.attribution[row]) for row in ROWS),
                f"{each.metrics['turnover']:.0f}",
            ]
            for each in sorted(board.entries, key=lambda each: each.return_rank)
        ],
    )
    table(
        ["Agent", "Selection a year", "95% interval", "Nine-factor alpha", "Corrected p", "Skill"],
        [
            [
                each.agent,
                percent(each.selection.value),
                f"{percent(each.selection.low)} to {percent(each.selection.high)}",
                percent(each.alpha9.value),
                p_value(each.p_corrected),
                f"`{each.verdict.skill.status}`",
            ]
            for each in board.entries
        ],
    )
    styles = [name for name in board.cohorts[0].exposures if name != "market"]
    table(
        ["Cohort", *(f"`{name}`" for name in styles)],
        [[each.name, *(f"{each.exposures[name]:+.2f}" for name in styles)] for each in board.cohorts],
    )
    print(f"\n{board.summary}\n{result.summary}\nReport: {given.out / 'leaderboard' / 'report.html'}")


def table(headings: list[str], rows: list[list[str]]) -> None:
    print()
    for row in (headings, ["---"] + ["---:"] * (len(headings) - 1), *rows):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
