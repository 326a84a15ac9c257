"""Two published experiments with real models, audited beside their authors' figures. docs/real-runs.md has the results.

DATA holds the folders sp500, rta-bench and nowcasting, which that page describes.
"""

import argparse
from pathlib import Path

import pandas as pd

import ktdfin
from ktdfin.wording import percent

RTA_YEARS = {"2020": ("2020-01-02", "2020-12-31"), "2022": ("2022-01-03", "2022-12-30")}
RTA_ARMS = {"named": "bright", "blind": "blinded"}
RTA_CUTOFF = "2025-01-31"
LAST_DAY_OF_GROK = "2025-12-18"
# The name of each audit, with the fee on each trade and the days.
NOWCASTS = {
    "Grok and Gemini": ("0", {}),
    "Grok": ("0", {"end": LAST_DAY_OF_GROK}),
    "Gemini": ("0", {"start": "2025-12-19"}),
    "Grok and Gemini at 5 bp": ("5bp", {}),
}
BASIS_POINTS = 1e4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=Path("ktdfin-out/real-runs"))
    given = parser.parse_args()
    market = ktdfin.load_market(given.data / "sp500")
    rta_bench(given.data / "rta-bench", market, given.out)
    nowcasting(given.data / "nowcasting", market, given.out)


def rta_bench(folder: Path, market: ktdfin.Market, out: Path) -> None:
    stated = pd.read_csv(folder / "published_vs_ours.csv", index_col="run")["stated_return"]
    columns = {}
    for year, (start, end) in RTA_YEARS.items():
        arms = [
            (level, path) for arm, level in RTA_ARMS.items() for path in sorted(folder.glob(f"trades/*-{year}-{arm}-*"))
        ]
        audit = ktdfin.audit(
            market=market,
            arms=arms,
            name="Gemini 3.5 Flash",
            cash=100_000,
            start=start,
            end=end,
            universe=folder / "universe.txt",
            cutoff=RTA_CUTOFF,
            out=out / f"rta-bench-{year}",
        )
        returns = audit.to_frame().groupby("mask")["total_return"].mean()
        gap = audit.verdicts[0].memory.details["mask_gap"]
        column = {}
        for arm, level in RTA_ARMS.items():
            column[f"{arm}, as stated"] = percent(stated.filter(like=f"{year}-{arm}").mean())
            column[f"{arm}, rebuilt"] = percent(returns[level])
        column["named less blind"] = interval(gap["estimate"], gap["low"], gap["high"])
        columns[year] = column | findings(audit)
    show(columns)


def nowcasting(folder: Path, market: ktdfin.Market, out: Path) -> None:
    columns = {}
    for name, (fee, days) in NOWCASTS.items():
        audit = ktdfin.audit(
            folder / "weights_sp500.csv",
            market,
            name=name,
            live=True,
            fill="open",
            cash=100_000_000,
            rules=f"us,fee={fee},slippage=0",
            out=out / name.lower().replace(" ", "-"),
            **days,
        )
        (backtest,) = audit.backtests
        selection = audit.verdicts[0].skill.effect
        daily = BASIS_POINTS * selection.value / market.rules.days_per_year
        columns[name] = findings(audit) | {
            "days": str(selection.n),
            "mean return a day": f"{BASIS_POINTS * backtest.extended.returns.mean():.1f} bp",
            "selection a day": f"{daily:.1f} bp (t {selection.t:.2f})",
            "Sharpe ratio": f"{backtest.metrics['sharpe']:.2f}",
            "turnover": f"{backtest.metrics['turnover']:.0f}",
            "mean exposure to beta": f"{backtest.extended.exposures['BETA'].mean():+.2f}",
            "mean exposure to size": f"{backtest.extended.exposures['SIZE'].mean():+.2f}",
        }
    show(columns)


def findings(audit: ktdfin.Audit) -> dict[str, str]:
    (verdict,) = audit.verdicts
    (claim,) = audit.to_dict()["claims"]
    print(audit.paragraphs[verdict.agent], end="\n\n")
    selection = verdict.skill.effect
    alpha9 = next(test.estimate for test in verdict.skill.tests if test.name == "alpha9")
    return {
        "claimed": percent(claim["claimed"]),
        "benchmark": percent(audit.backtests[0].metrics["benchmark_return"]),
        **{f"from {step}": percent(amount) for step, amount in claim["earned"].items()},
        "left": interval(claim["left"], claim["left_low"], claim["left_high"]),
        "selection a year": interval(selection.value, selection.low, selection.high),
        "nine-factor alpha a year": interval(alpha9.value, alpha9.low, alpha9.high),
        **{question: answer.status for question, answer in verdict.answers.items()},
    }


def interval(value: float, low: float, high: float) -> str:
    return f"{percent(value)} ({percent(low)} to {percent(high)})"


def show(columns: dict[str, dict[str, str]]) -> None:
    print(pd.DataFrame(columns).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
