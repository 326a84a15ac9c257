"""What is read from the files of an agent that is started once for each decision."""

import json

import numpy as np
import pytest

from ktdfin import DataError
from ktdfin.serving import DailyDecisions, Run
from ktdfin.serving._command import DecisionDay

BUYS_BOTH = {"orders.csv": "ticker,action\nAAPL,buy\nNVDA,buy"}
HALF_EACH = {"weights.json": '{"AAPL": 0.5, "NVDA": 0.5}'}
OLD_ROW = "date,ticker,action\n2024-04-01,AAPL,buy"


def dated_weights(day, weight):
    return json.dumps({"date": f"2024-04-0{day}", "weights": {"AAPL": weight, "NVDA": 0}})


def read(tmp_path, *days, reader=None):
    decisions = [DecisionDay(np.datetime64("2024-04-01") + n, ("AAPL", "NVDA"), str(n)) for n in range(len(days))]
    run = Run("a run", tmp_path, None, ())
    for decision, files in zip(decisions, days, strict=True):
        (run.results / decision.folder).mkdir(parents=True)
        for name, text in files.items():
            (run.results / decision.folder / name).write_text(text, "utf-8")
    return (reader or DailyDecisions()).table(run, decisions, [[]] * len(days)).iloc[2:, 2].fillna("").tolist()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (BUYS_BOTH, {"decision.json": '{"AAPL": "sell"}', "report.md": "AAPL. Rating: Buy"}, ["Sell", "Hold"]),
        (BUYS_BOTH, {"AAPL.json": '{"action": "sell"}', "NVDA.json": '{"action": "buy"}'}, ["Sell", "Buy"]),
        (BUYS_BOTH, {"orders.csv": "ticker,action\n", "report.md": "Rating: Sell"}, ["", ""]),
        (BUYS_BOTH, {"log.csv": "date,ticker,action\n2024-04-01,AAPL,buy\n2024-04-02,NVDA,sell"}, ["Hold", "Sell"]),
        (HALF_EACH, {"weights.json": '{"CASH": 1.0}'}, [0, 0]),
        (HALF_EACH, {"decision.json": '{"weights": {}}'}, [0, 0]),
        (HALF_EACH, {"decision.csv": "ticker,weight\nNVDA,1"}, [0, 1]),
        (HALF_EACH, {"weights.json": '{"weights": {"AAPL": 0.6, "CASH": 0.4}}'}, [0.6, 0]),
        (HALF_EACH, {}, []),
        ({"log.csv": OLD_ROW}, {"log.csv": OLD_ROW}, ["", ""]),
        ({"log.csv": OLD_ROW}, {"log.csv": OLD_ROW + "\n2024-04-03,NVDA,sell"}, ["Hold", "Sell"]),
        (HALF_EACH, {"weights.json": '{"2024-04-02": {"AAPL": 1.0}, "2024-04-01": {"NVDA": 0.5, "AAPL": 0}}'}, [1, 0]),
        (HALF_EACH, {"log.json": f"[{dated_weights(2, 0.2)}, {dated_weights(1, 0.7)}]"}, [0.2, 0]),
        (HALF_EACH, {"log.jsonl": f"{dated_weights(2, 0.2)}\n{dated_weights(1, 0.7)}\n"}, [0.2, 0]),
    ],
)
def test_the_second_days_decision(tmp_path, first, second, expected):
    assert read(tmp_path, first, second) == expected


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (BUYS_BOTH | {"final.json": '{"AAPL": "sell"}'}, "disagree on AAPL"),
        ({"decision.json": '{"action": "buy"}'}, "which stock it is for"),
        ({"notes.txt": "Markets were calm."}, "No decision can be read"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, files, words):
    with pytest.raises(DataError, match=words):
        read(tmp_path, files)


def test_a_twin_that_placed_no_order_is_not_read_from_its_reports(tmp_path):
    reader = DailyDecisions()
    read(tmp_path / "real", BUYS_BOTH, reader=reader)
    vetoed = {"orders.csv": "ticker,action\n", "AAPL.md": "Rating: Buy"}
    assert read(tmp_path / "twin", vetoed, vetoed, reader=reader) == ["Hold", "Hold"]
