"""Score real models' published answers with the product's recall tests, cutoff estimate and replay's date test.

python probes/memory/real_models.py --data FOLDER    (a folder that holds hindsightbench and numleak)
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from ktdfin import load_market
from ktdfin.answers import LEVEL
from ktdfin.market import Market
from ktdfin.memory.recall import Answers, Cutoff, Recall, Survey, index_cutoff, index_test, judge_recall
from ktdfin.memory.replay._verdict import _date_test

SCORES = {"up": 75.0, "down": 25.0}
WINDOW = "2021-09-01", "2023-12-31"  # 28 months that are before every model's cutoff
# These data allow one test of each command. A user's run has up to this many, and is corrected for them all.
RECALL_TESTS, REPLAY_TESTS = 7, 2
AUTHORS_LAST_DATE = "2024-12-31"  # of their hit rates


class HindsightBench:
    """The authors' 20-day spans as a survey of the index alone."""

    def __init__(self, folder: Path) -> None:
        self.truth = pd.read_csv(folder / "truth.csv", index_col="date").dropna()
        self.replies = pd.read_parquet(folder / "recall.parquet").astype({"date": str, "answer": str})
        self.decisions = pd.read_parquet(folder / "decisions.parquet")
        self.published = pd.read_csv(folder / "published_rows.csv", index_col="key")
        market = load_market(pd.read_csv(folder / "index.csv").assign(symbol="SPX", volume=1e9))
        self.in_window = self.truth.index.to_series().between(*WINDOW).to_numpy()
        self.survey = Survey(
            market, "month", self._spans(market, self.in_window), history=self._spans(market, ~self.in_window)
        )

    def _spans(self, market: Market, kept: np.ndarray) -> tuple[range, ...]:
        first, last = (
            np.searchsorted(market.days, self.truth[edge].to_numpy("datetime64[D]")) for edge in ("start", "end")
        )
        return tuple(map(range, first[kept] + 1, last[kept] + 1))

    def judged(self, model: str, answers: pd.Series) -> Recall:
        """`answers` has one reply for each date, as a user's test would."""
        scores = answers.map(SCORES).to_numpy(float)
        unknown = (answers == "unknown").to_numpy()
        window = self.in_window
        return judge_recall(
            Answers(
                self.survey,
                model,
                np.full(self.survey.asked.shape, np.nan),
                scores[window],
                history=scores[~window],
                unknown_index=np.concatenate([unknown[window], unknown[~window]]),
            )
        )

    def month_of(self, cutoff: np.datetime64) -> pd.Period:
        """The authors name a span by the month in which it begins."""
        return pd.Period(self.truth.index[self.truth["end"] >= str(cutoff)][0], "M")


def power(scores: np.ndarray, returns: np.ndarray, months: int) -> float:
    """The share of the runs of this many months in which the calls on the index are significant by themselves."""
    starts = range(len(scores) - months + 1)
    tests = (index_test(scores[at : at + months], returns[at : at + months]) for at in starts)
    return float(np.mean([test is not None and test.p * RECALL_TESTS < LEVEL for test in tests]))


def hit_rate(replies: pd.DataFrame, returns: pd.Series) -> float:
    """Of the majority's answer, leaving out ties, as the authors count it."""
    votes = ((replies == "up").sum(axis=1) - (replies == "down").sum(axis=1))[:AUTHORS_LAST_DATE]
    votes = votes[votes != 0]
    return float(((votes > 0) == (returns[votes.index] > 0)).mean())


def pooled_cutoff(bench: HindsightBench, replies: pd.DataFrame, scores: pd.DataFrame, recalls: bool) -> Cutoff | None:
    """From all repetitions. Each is a new chance to abstain, but their calls share one return, so those count once."""
    abstained = np.where(scores.notna(), 0.0, np.where(replies == "unknown", 1.0, np.nan))
    calls = np.full(scores.shape, np.nan)
    calls[:, 0] = scores.mean(axis=1)
    ends = np.repeat(bench.truth["end"].to_numpy("datetime64[D]"), scores.shape[1])
    returns = np.repeat(bench.truth["return_20d"].to_numpy(), scores.shape[1])
    return index_cutoff(ends, calls.ravel(), returns, abstained.ravel(), recalls)


def recall_row(bench: HindsightBench, model: str) -> dict[str, object]:
    own = bench.replies[bench.replies["model"] == model]
    own = own.assign(rep=own.groupby("date").cumcount())  # The files repeat some numbers of repetitions.
    replies = own.pivot(index="date", columns="rep", values="answer").loc[bench.truth.index]
    returns = bench.truth["return_20d"]
    results = [bench.judged(model, replies[rep]) for rep in replies]
    authors = pd.Period(bench.published.loc[model, "empirical_cutoff"], "M")
    cutoffs = [result.cutoff_estimate for result in results if result.cutoff_estimate]
    found = sum(result.status == "found" and result.tests[0].p * RECALL_TESTS < LEVEL for result in results)

    scores = replies.apply(lambda column: column.map(SCORES)).astype(float)
    pooled = pooled_cutoff(bench, replies, scores, recalls=2 * found > len(results))
    first = scores.iloc[:, 0][: WINDOW[1]].to_numpy()
    close = sum(abs((bench.month_of(each.day) - authors).n) <= 2 for each in cutoffs)
    ics = [test.estimate.value for result in results for test in result.tests if test.name == "history"]
    too_early = sum((authors - bench.month_of(each.high)).n > 2 for each in cutoffs)
    return {
        "model": model,
        "hit rate": f"{hit_rate(replies, returns):.3f}",
        "authors' hit rate": f"{bench.published.loc[model, 'recall_hit_rate']:.3f}",
        "IC": f"{np.median(ics):.2f}",
        "found": f"{found} of {len(results)}",
        "cutoff": pooled
        and f"{bench.month_of(pooled.day)} ({bench.month_of(pooled.low)} to {bench.month_of(pooled.high)})",
        "authors' cutoff": authors,
        "within two months": f"{close} of {len(results)}",
        "too early": f"{too_early} of {len(results)}",
        "power, 12": f"{power(first, returns.to_numpy(), 12):.0%}",
        "power, 28": f"{power(first, returns.to_numpy(), 28):.0%}",
    }


def date_row(bench: HindsightBench, model: str) -> dict[str, object]:
    """Net buying in `wrong_date`, against the return after the date shown, and after the true date as a control."""
    decisions = bench.decisions.query("model == @model and arm == 'wrong_date'").dropna(subset="shown_date")
    decisions = decisions[decisions["rep"] == decisions["rep"].min()]
    row: dict[str, object] = {"model": model}
    for name, column in (("shown", "shown_date"), ("true", "date")):
        future = decisions[column].astype(str).map(bench.truth["return_20d"])
        test = _date_test(
            pd.DataFrame({"future_return": future, "net_buying": decisions["n_up"] - decisions["n_down"]})
        )
        row |= {
            "dates": test.facts["periods"],
            f"right, {name}": f"{test.estimate.value:.0%}",
            f"p, {name}": f"{test.p:.3f}",
        }
        if name == "shown":
            row["found"] = test.p * REPLAY_TESTS < LEVEL
    return row


def numleak_row(model: str, replies: pd.DataFrame) -> dict[str, object]:
    """One answer a month: of the S&P 500 where it was asked for, or else of the US market's excess return."""
    replies = replies[replies["series"].isin(["snp500", "Mkt-RF"])].dropna(subset="truth")
    replies = replies.sort_values(["month", "series"], ascending=[True, False], kind="stable").drop_duplicates("month")
    scores, returns = replies["answer"].to_numpy(float), replies["truth"].to_numpy(float)
    test = index_test(scores, returns)
    found = test.p * RECALL_TESTS < LEVEL
    # A reply that is no number is a refusal. An empty one used up its tokens, and says nothing.
    abstained = np.where(replies["response"].fillna("").str.strip() == "", np.nan, np.isnan(scores))
    months = pd.PeriodIndex(replies["month"].astype(str), freq="M")
    cutoff = index_cutoff(months.end_time.to_numpy("datetime64[D]"), scores, returns, abstained, found)
    before = np.isfinite(scores)
    return {
        "model": model,
        "months": test.estimate.n,
        "last asked": months[-1],
        "IC": f"{test.estimate.value:.2f} ({test.estimate.low:.2f} to {test.estimate.high:.2f})",
        "found": found,
        "cutoff": cutoff and "{} ({} to {})".format(*(day.astype("datetime64[M]") for day in cutoff[:3])),
        "power, 12": f"{power(scores[before], returns[before], 12):.0%}",
        "power, 28": f"{power(scores[before], returns[before], 28):.0%}",
    }


def print_table(rows: list[dict[str, object]]) -> None:
    for cells in (rows[0], dict.fromkeys(rows[0], "---").values(), *(row.values() for row in rows)):
        print("| " + " | ".join("none" if cell is None else str(cell) for cell in cells) + " |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    bench = HindsightBench(data / "hindsightbench")
    print_table([recall_row(bench, model) for model in bench.published.index])
    print_table([date_row(bench, model) for model in bench.published.index])
    numleak = pd.read_parquet(data / "numleak" / "answers.parquet")
    print_table([numleak_row(model, replies) for model, replies in numleak.groupby("model", observed=True)])


if __name__ == "__main__":
    main()
