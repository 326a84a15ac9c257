"""An outside agent's way: `shuffle`, its own backtest on the files, and `audit --arm shuffled`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.commands import audit_json, command

import ktdfin
from ktdfin.backtests import Passage
from ktdfin.market import US, Security, simulate_market
from ktdfin.shuffling import market_to_audit

REAL = simulate_market(members=40, start="2023-01-03", end="2024-12-31")
START, END = "2024-07-01", "2024-12-31"
WINDOW = f"{START}:{END}"


def memorisers_trades(prices):
    """Each week, the five members that really rose most in it, bought at the open of `prices` and sold at its close."""
    rows, trades = REAL.periods(*map(np.datetime64, (START, END))), []
    for first in rows[:-4:5]:
        offered = REAL.member[first] & REAL.traded[first] & REAL.traded[first + 4]
        for column in np.argsort(np.where(offered, -np.nansum(REAL.returns[first : first + 5], axis=0), np.inf))[:5]:
            day, at = np.searchsorted(prices.days, REAL.days[first]), prices.columns[REAL.symbols[column]]
            size = max(100 * int(1500 / prices.open[day, at]), 200)
            trades.append((REAL.days[first], REAL.symbols[column], size, prices.open[day, at]))
            trades.append((REAL.days[first + 4], REAL.symbols[column], -size, prices.close[day + 4, at]))
    return pd.DataFrame(trades, columns=["date", "symbol", "quantity", "price"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shuffles")
    for seed in (0, 1):
        ktdfin.shuffle(REAL, window=WINDOW, seed=seed, out=folder / f"seed{seed}")
        shown = ktdfin.load_market(folder / f"seed{seed}" / "data")
        memorisers_trades(shown).to_csv(folder / f"trades{seed}.csv", index=False)
    memorisers_trades(REAL).to_csv(folder / "real.csv", index=False)
    return folder


def audit(tmp_path, *arguments):
    return command("audit", *arguments, "--cash", 1_000_000, "--out", tmp_path / "report")


def test_the_table_is_the_shown_market_with_a_year_of_look_back(folder):
    shown, read = ktdfin.shuffle(REAL, window=WINDOW).market, ktdfin.load_market(folder / "seed0" / "data")
    assert read.securities == shown.securities and (read.member == shown.member).all()
    np.testing.assert_allclose(read.returns, shown.returns, atol=1e-9)
    assert np.searchsorted(read.days, np.datetime64(START)) > 240 and str(read.days[-1]) == END


def test_two_seeds_are_scored_twice_with_no_market_given(folder, tmp_path):
    arms = [word for seed in (0, 1) for word in ("--arm", f"shuffled={folder}/trades{seed}.csv,{folder}/seed{seed}")]
    assert audit(tmp_path, *arms, "--arm", f"bright={folder}/real.csv", "--fail-on", "memory") == 1
    result = audit_json(tmp_path / "report")
    (verdict,) = result["verdicts"]
    assert (verdict["memory"]["status"], verdict["memory"]["rests_on"]) == ("found", "shuffled")
    assert verdict["skill"]["status"] != "found" and verdict["skill"]["arm"] == "shuffled"
    assert not verdict["books"]["counts"]["fill_price"]
    assert [(each["mask"], each["seed"]) for each in result["backtests"]] == [
        ("shuffled", 0), ("shuffled", 1), ("bright", 0),
    ]  # fmt: skip


def test_the_books_are_checked_against_the_shown_bars(folder):
    trades = pd.read_csv(folder / "trades0.csv")
    trades.loc[200, "price"] *= 0.8
    (verdict,) = ktdfin.audit(arms=[("shuffled", trades, folder / "seed0")], cash=1e6).verdicts
    assert verdict.books.status == "found" and verdict.books.details["counts"]["fill_price"] == 1


@pytest.mark.parametrize(
    ("arm", "words"),
    [
        ("{0}/trades0.csv", "without its key"),
        ("{0}/trades0.csv,{0}/seed0/data", "has no key"),
        ("{0}/trades0.csv,{0}/seed1", "this is not its key"),
        ("{0}/real.csv,{0}/seed0", "traded at real prices"),
    ],
)
def test_a_wrong_or_missing_key_is_refused(folder, tmp_path, capsys, arm, words):
    assert audit(tmp_path, "--arm", f"shuffled={arm.format(folder)}") == 2
    assert words in capsys.readouterr().err and not (tmp_path / "report").exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda key, other: other, "is not the key of"),
        (lambda key, other: key | {"key": other["key"] | {"digest": key["key"]["digest"]}}, "does not fit"),
        (lambda key, other: key | {"key": {}}, "damaged"),
        (lambda key, other: key | {"format": 99}, "Upgrade ktdfin"),
    ],
)
def test_a_changed_key_is_refused(folder, tmp_path, change, words):
    copy = shutil.copytree(folder / "seed0", tmp_path / "copy")
    keys = (json.loads((folder / name / "key.json").read_bytes()) for name in ("seed0", "seed1"))
    (copy / "key.json").write_text(json.dumps(change(*keys)), "utf-8")
    with pytest.raises(ktdfin.DataError, match=words):
        ktdfin.audit(arms=[("shuffled", folder / "trades0.csv", copy)])


def test_another_market_and_trades_in_the_look_back_are_refused(folder):
    arm = ("shuffled", folder / "trades0.csv", folder / "seed0")
    with pytest.raises(ktdfin.DataError, match="other prices"):
        ktdfin.audit(market=replace(REAL, close=REAL.close * 2), arms=[arm])
    early = pd.DataFrame(0.2, pd.to_datetime(["2024-03-01", "2024-08-01"]), REAL.symbols[:4])
    with pytest.raises(ktdfin.DataError, match="before the window of the shuffled"):
        ktdfin.audit(arms=[("shuffled", early, folder / "seed0")], start="2024-03-01")


def test_the_days_before_the_first_trade_and_after_the_last_count(folder):
    trades = pd.read_csv(folder / "trades0.csv").query("'2024-09' < date < '2024-11'")
    (examined,) = ktdfin.audit(arms=[("shuffled", trades, folder / "seed0")], cash=1e6).backtests
    assert (str(examined.backtest.start), str(examined.backtest.end)) == (START, END)


def test_closes_alone_are_not_written_for_a_system_that_trades_at_the_open(tmp_path):
    closes = REAL.to_frame()[["date", "symbol", "close"]]
    with pytest.raises(ktdfin.UsageError, match="has no opens"):
        ktdfin.shuffle(closes, window=WINDOW, format="ai-trader", out=tmp_path)
    ktdfin.shuffle(closes, window=WINDOW, out=tmp_path)
    assert np.isnan(ktdfin.load_market(tmp_path / "data").open).all()


def test_weights_cannot_show_which_bars_they_were_made_on(folder):
    weights = pd.DataFrame(0.2, pd.to_datetime([START, "2024-08-01"]), REAL.symbols[:4])
    (examined,) = ktdfin.audit(market=REAL, arms=[("shuffled", weights, folder / "seed0")]).backtests
    assert "are assumed to come from" in examined.backtest.assumptions[-1]


def test_nothing_of_the_users_is_overwritten(folder, tmp_path, capsys):
    own = tmp_path / "project" / "data" / "bars.parquet"
    own.parent.mkdir(parents=True)
    REAL.to_frame().to_parquet(own)
    before = own.read_bytes()
    for out, words in [(own.parents[1], "would be replaced"), (own.parent, "inside"), (folder / "seed1", "another")]:
        assert command("shuffle", "--market", own.parent, "--window", WINDOW, "--out", out) == 2
        assert words in capsys.readouterr().err
    assert own.read_bytes() == before and list(own.parent.iterdir()) == [own]

    again = ["shuffle", "--market", own, "--window", WINDOW, "--out", tmp_path / "new"]
    assert command(*again) == 0
    (tmp_path / "new" / "data" / "results.txt").touch()
    assert command(*again) == 0 and (tmp_path / "new" / "data" / "results.txt").exists()


def test_stockbenchs_storage_holds_only_what_the_shown_bars_gave(tmp_path):
    names = tuple(Security(f"S{chr(65 + at // 26)}{chr(65 + at % 26)}") for at in range(len(REAL.symbols)))
    american = replace(REAL, securities=names, rules=US)
    shown = ktdfin.shuffle(american, window=WINDOW, format="stockbench", universe="SAA,SAB", out=tmp_path).market
    storage = tmp_path / "data" / "storage"
    assert sorted(path.name for path in (storage / "parquet").iterdir()) == ["SAA", "SAB", "SPY"]
    day = int(np.searchsorted(shown.days, np.datetime64("2024-09-02")))
    bar = pd.read_parquet(storage / "parquet" / "SAA" / "day" / "2024-09-02.parquet")
    assert list(bar) == ["date", "open", "high", "low", "close", "volume", "vwap"]
    assert bar["close"].tolist() == [shown.close[day, 0]]
    indicators = json.loads((storage / "cache" / "stock_indicators" / "SAA_2024-09-02.json").read_bytes())
    year = (shown.days > shown.days[day - 1] - np.timedelta64(365, "D")) & (shown.days < shown.days[day])
    assert indicators["week_52_high"] == np.nanmax(shown.high[year, 0])
    assert not (storage / "cache" / "news_by_day").exists()


@pytest.mark.parametrize(
    ("role", "source", "reached"), [("seen", "shown", False), ("seen", "real", True), ("said", "real", False)]
)
def test_real_prices_among_the_inputs_void_the_verdict(folder, role, source, reached):
    shuffle = ktdfin.shuffle(REAL, window=WINDOW)
    prices = REAL if source == "real" else shuffle.market
    passages = [
        Passage(prices.times[row], role, json.dumps({prices.symbols[0]: {"close": prices.close[row - 1, 0]}}), "log")
        for row in range(len(prices.times) - 40, len(prices.times))
    ]
    backtest = ktdfin.read_backtest(folder / "trades0.csv", market_to_audit(shuffle), cash=1e6)
    result = ktdfin.audit(arms=[("shuffled", replace(backtest, passages=lambda: passages), shuffle)])
    assert ("real_data" in [each.check for each in result.backtests[0].findings]) == reached
    assert result.verdicts[0].memory.status == ("inconclusive" if reached else "found")


def test_real_news_among_the_inputs_voids_the_verdict(folder):
    published, title = np.datetime64("2024-08-01T08:00:00"), "Canal tolls are to double next month"
    news = pd.DataFrame({"published": [published], "symbol": REAL.symbols[0], "title": title, "text": ""})
    shuffle = ktdfin.shuffle(replace(REAL, news=news), window=WINDOW)
    assert shuffle.market.news is None
    backtest = ktdfin.read_backtest(folder / "trades0.csv", market_to_audit(shuffle), cash=1e6)
    backtest = replace(backtest, passages=lambda: [Passage(np.datetime64("2024-08-02", "s"), "seen", title, "log")])
    memory = ktdfin.audit(arms=[("shuffled", backtest, shuffle)]).verdicts[0].memory
    assert memory.status == "inconclusive" and "real data" in memory.summary


@pytest.mark.parametrize("name", ["bars.parquet", "securities.csv"])
def test_a_file_that_was_cut_short_is_refused_and_can_be_written_again(tmp_path, name):
    options = {"market": Path(__file__).parents[1] / "releases" / "7f71cb4" / "bars.csv", "out": tmp_path}
    ktdfin.shuffle(window="2024-05-27:2024-06-07", **options)
    path = tmp_path / "data" / name
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ktdfin.DataError, match=f"{name} is missing, or is not as ktdfin wrote it"):
        ktdfin.shuffle(window="2024-05-27:2024-06-07", **options)
    shutil.rmtree(tmp_path / "data")
    ktdfin.shuffle(window="2024-05-27:2024-06-07", **options)
    assert path.read_bytes() == whole
