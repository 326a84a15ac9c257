"""Several sources in one audit, and runs that are exported and read back."""

import csv
import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from support.markets import played, tiny_market

import ktdfin
from ktdfin import attribute, audit, export_trades, read_backtests
from ktdfin.__main__ import main
from ktdfin.agents import load_agent
from ktdfin.errors import UsageError

MARKET = tiny_market({"SZ000001": [(10, 10), (10, 10.5), (10.5, 11)]})


def trades_in(folder, shares, name="trades.csv"):
    folder.mkdir(exist_ok=True)
    (path := folder / name).write_text(f"date,symbol,side,qty,price\n2024-01-09,000001,buy,{shares},10\n", "utf-8")
    return path


@pytest.fixture(scope="module")
def runs(tmp_path_factory, simulated):
    folder = tmp_path_factory.mktemp("runs")
    for mask in ("bright", "blinded"):
        ktdfin.run(simulated, agent="momentum", mask=mask, window="W2", out=folder / mask, progress=False)
    return folder


@pytest.mark.parametrize(("market", "agent"), [("simulated", "momentum"), ("csi300", "random")])
def test_a_run_reads_back_with_its_attribution_and_clean_books(market, agent, request, tmp_path):
    market = request.getfixturevalue(market)
    (run,) = played(market, load_agent(agent, market, 300).make, window="2024-04-01:2024-08-30")
    expected = attribute(run).rows
    (path,) = export_trades(run, tmp_path)
    for result in (audit(path, market), audit(run.to_frame(), market, cash=run.cash, start=run.start, end=run.end)):
        assert result.backtests[0].attribution.rows == pytest.approx(expected, abs=1e-12)
        assert result.verdicts[0].books.status == "not_found" and not result.backtests[0].doubts


def test_exported_text_cannot_run_in_a_spreadsheet(runs, tmp_path):
    (run,) = read_backtests(runs / "bright")
    hostile = replace(run, name="../x", orders=run.orders.assign(reason='=1+1,"a"\nb'))
    (path,) = export_trades(hostile, tmp_path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert {row["reason"] for row in csv.DictReader(file)} == {"", '\'=1+1,"a"\nb'}
    assert path.parent == tmp_path
    with pytest.raises(UsageError, match="its own source"):
        export_trades(path, path, run.market)


def test_files_of_one_name_are_different_agents(tmp_path):
    paths = [trades_in(tmp_path / "a", 100), trades_in(tmp_path / "b", 200)]
    assert [each.agent for each in audit(paths, MARKET).verdicts] == ["a/trades.csv", "b/trades.csv"]
    for sources in ([pd.read_csv(path) for path in paths], [read_backtests(path, MARKET)[0] for path in paths]):
        assert len(audit(sources, MARKET).verdicts) == 2


def test_a_run_counts_once_and_arms_in_two_folders_are_one_agent(runs, tmp_path):
    copy = shutil.copytree(runs / "bright", tmp_path / "copy")
    result = audit([runs / "bright", runs / "blinded", runs / "blinded" / ".." / "bright", copy])
    assert [each.backtest.arm.mask for each in result.backtests] == ["bright", "blinded"]
    assert len(result.verdicts) == 1 and result.verdicts[0].memory.status != "untested"
    with pytest.raises(UsageError, match="a run has its own"):
        audit(copy, start="2024-06-03")


def test_the_commands_export_and_compare(runs, tmp_path):
    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code

    path = tmp_path / "a&b.csv"
    assert command("export", runs / "bright", "--out", path) == 0
    path.write_text(path.read_text("utf-8-sig").replace("quantity", "n, signed".join('""')), "utf-8")
    options = ["--market", "simulated", "--cutoff", "2024-06-28", "--out", tmp_path]
    assert command("audit", path, *options) == 2
    assert command("audit", runs / "bright", path, "--columns", "quantity=n, signed", *options) == 0
    run, table = json.loads((tmp_path / "audit.json").read_text("utf-8"))["backtests"]
    for key in ("random_portfolios", "after_trades", "cutoff"):
        assert run[key] and table[key] == run[key]
    assert table["cutoff"]["after"]["days"] == 19  # the weekdays from 1 to 25 July
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "a&amp;b.csv is read as trades" in page and "After buys and sells" in page and "against the cutoff" in page
