import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.markets import tiny_market

from ktdfin import UsageError, probe, probe_text
from ktdfin.__main__ import main
from ktdfin.agents import EpisodeState, View
from ktdfin.market import parse_windows
from ktdfin.masking import Mask
from ktdfin.probes import Design, Guess, draw_cases, draw_pairs, is_model_name, levels_attacker
from ktdfin.probes._items import dropped


def design(market, windows=("W4",), items=10, **settings):
    return Design(tuple(parse_windows(windows, market)), items, **settings)


def walks(symbols, days, **fields):
    closes = 20 * np.exp(np.random.default_rng(0).normal(0, 0.02, (len(symbols), days)).cumsum(axis=1))
    bars = {symbol: list(zip(row * 1.001, row, strict=True)) for symbol, row in zip(symbols, closes, strict=True)}
    return tiny_market(bars, **fields)


def test_items_are_spread_over_windows_and_boards(simulated):
    spread = design(simulated, ["W1", "W4", "W8", "W10"], 200)
    pairs = draw_pairs(simulated, spread)
    assert len({column for _, column in pairs}) == 200
    assert all(simulated.member[pair] for pair in pairs)
    for window in spread.windows:
        assert sum(window.start <= simulated.days[period] <= window.end for period, _ in pairs) == 50
    members = Counter(simulated.securities[column].board for column in np.flatnonzero(simulated.member[700]))
    for board, count in Counter(simulated.securities[column].board for _, column in pairs).items():
        assert count == pytest.approx(members[board] * 200 / 300, abs=3)


@pytest.mark.parametrize("harden", [False, True])
def test_an_item_is_what_an_agent_is_served(simulated, harden):
    [case] = draw_cases(simulated, design(simulated, items=1, harden=harden))
    period = int(simulated.days.searchsorted(case.date))
    mask = Mask(simulated, "blinded", range(period, period + 30), 0, "0")
    view = View(EpisodeState(mask, "open-research", harden=harden), period)
    assert simulated.symbols[mask.resolve(case.item.alias)] == case.symbol
    for text in (view.tool("screen_candidates"), view.tool("get_stock_snapshot", stock_id=case.item.alias)):
        assert text in case.item.text


def test_levels_knows_nothing_of_the_last_sixty_days(simulated):
    day = design(simulated, ["2024-10-09:2024-10-09"], 15)
    cases = draw_cases(simulated, day)
    recent = (np.arange(len(simulated.days)) >= simulated.days.searchsorted(cases[0].date) - 60)[:, None]
    changed = {name: np.where(recent, array[:, ::-1], array) for name, array in simulated.arrays().items()}
    honest, misled = (levels_attacker(market, day) for market in (simulated, replace(simulated, **changed)))
    assert [honest.answer(case) for case in cases] == [misled.answer(case) for case in cases]
    assert sum(case.symbol in honest.answer(case).stocks for case in cases) >= 8


def test_the_real_mask_fails_and_hardening_helps(csi300):
    plain, hard = (probe(csi300, items=60, window="W7,W8", harden=each, channels="none") for each in (False, True))
    assert plain["lookup"].top5.rate > 0.95 and hard["lookup"].top5.rate > 0.95
    assert plain["calendar"].date7.rate > 0.95
    for name in ("levels", "profile"):
        assert plain[name].top5.low > 0.45 > hard[name].top5.rate
    assert plain.hardening is None and "of its picks" in hard._repr_html_()


def test_holidays_alone_date_items_only_in_calendar_days(csi300):
    def from_gaps(calendar_days):
        result = probe(csi300, "calendar", items=20, window="W6", lookback=120, calendar_days=calendar_days)
        return result.channel_frame().loc[("calendar", "calendar_gaps"), "alone"]

    assert from_gaps(True) > 0.8
    assert from_gaps(False) == 0


def test_the_channel_table_finds_a_planted_leak():
    market = walks([f"SH{600000 + at}" for at in range(40)], 50)
    sizes = np.broadcast_to(1000.0 + np.arange(40), market.close.shape).copy()

    def by_amount(item):
        return [str(599000 + int(item.snapshot["bars"].get("amount", [1000])[0]))]

    result = probe(replace(market, amount=sizes), by_amount, items=40, channels="all")
    table = result.channel_frame().loc["by_amount"]
    assert table.index[table["without"] < 0.5].tolist() == table.index[table["alone"] > 0.5].tolist()
    assert table.index[table["alone"] > 0.5].tolist() == ["volume_amount"]
    assert "Volume and amount" in str(result["by_amount"].channel_summary)
    assert result["by_amount"].examples[0].rank == 1


def test_dropping_the_price_level_leaves_no_route_to_it(simulated):
    prices = {name: getattr(simulated, name) * 4 for name in ("open", "high", "low", "close")}
    dearer = replace(simulated, **prices, volume=simulated.volume / 4)
    items = [draw_cases(market, design(simulated, items=1, lookback=3))[0].item for market in (simulated, dearer)]
    assert items[0].text != items[1].text
    assert dropped(items[0], {"price_level"}).text == dropped(items[1], {"price_level"}).text


@pytest.mark.parametrize(
    ("mask", "statuses"),
    [("bright", ["shown", "shown"]), ("stock-blind", ["found", "shown"]), ("swapped", ["found", "shown"]),
     ("date-blind", ["shown", "found"]), ("shifted", ["shown", "found"])],
)  # fmt: skip
def test_only_what_a_mask_hides_is_judged(simulated, mask, statuses):
    result = probe(simulated, "lookup", items=16, mask=mask, channels="none")
    assert [result.identity.status, result.date.status] == statuses


@pytest.mark.parametrize("harden", [False, True])
@pytest.mark.parametrize(
    "market",
    [
        walks(["NVDA", "AAPL", "MSFT"], 130),
        walks(["BTC", "ETH", "SOL"], 24 * 12, times=pd.date_range("2025-01-01", periods=24 * 12, freq="h")),
    ],
    ids=["us", "hourly"],
)
def test_small_markets(market, harden):
    result = probe(market, items=18, harden=harden)
    assert (result["lookup"].top1.rate, result.identity.status) == (1, "found")
    assert result["lookup"].sector.rate is None
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_universe_is_all_that_is_asked_about_and_shown():
    symbols = [f"SH{600000 + at}" for at in range(12)]
    market = walks(symbols, 100, members={symbols[0]: [0] * 100})
    window = f"{market.days[80]}:{market.days[99]}"
    offered = []

    def mine(item):
        offered.append(item.context["universe_size"])

    result = probe(market, ["lookup", mine], universe=symbols[:3], window=window, channels="none")
    assert result["lookup"].by_stock == {symbol: {"items": 20, "named": 20} for symbol in symbols[:3]}
    assert (set(offered), result.settings["items"]) == ({3}, 60)
    assert len(probe(market, "random", universe=4, window=window)["random"].by_stock) == 4


def test_the_headline_is_about_models(simulated):
    settings = {"items": 60, "channels": "none"}
    alone = probe(simulated, "lookup", **settings)
    assert (alone.identity.status, alone.model_identity.status) == ("found", "untested")
    page = alone._repr_html_()
    assert page.index("No model was tried") < page.index("Recovered by lookup")

    def ignorant(item):
        return Guess(["SH600000"], "2001-01-02")

    def silent(item):
        return None

    def shy(item):
        return ignorant(item) if item.snapshot["board"] == "sh-main" else None

    beside = probe(simulated, ["lookup", ignorant], **settings)
    assert [each.status for each in (beside.identity, beside.model_identity)] == ["found", "not_found"]
    for attackers in ([ignorant, silent], [shy]):
        result = probe(simulated, attackers, items=120, channels="none")
        assert [(each.status, each.reason) for each in (result.model_identity, result.model_date)] == [
            ("inconclusive", "declined")
        ] * 2


def test_knowledge_that_no_shuffle_takes_away_is_not_ruled_out():
    market = walks(["SH600001", "SH600002", "SH600003", "SZ300001"], 200)

    def knows_one_stock_and_the_quarter(item):
        return Guess(["SZ300001" if item.snapshot["board"] == "chinext" else "SH609999"], market.days[160])

    window = f"{market.days[120]}:{market.days[199]}"
    result = probe(market, knows_one_stock_and_the_quarter, window=window, items=320)
    for each in (result.model_identity, result.model_date):
        assert (each.status, each.reason) == ("inconclusive", "too_alike")
        assert "favourite answer" in each.summary


def test_the_right_stock_behind_a_favourite_is_found():
    market = walks(["NVDA", "AAPL", "MSFT"], 100)
    cases = draw_cases(market, design(market, (), 60))
    truth = {case.item.text: case.symbol for case in cases}
    result = probe(market, lambda item: ["TSLA", truth[item.text]], items=60)
    assert (result.model_identity.status, result.model_identity.score) == ("found", "top5")


def test_one_lucky_guess_at_a_recordings_first_day_is_found_no_more_than_chance_allows():
    market = walks(["NVDA"], 250)
    items = [(f"asset_0001 on day_+{n}", "asset_0001", "NVDA", market.days[100 + n]) for n in range(40)]

    def counting_from(origin):
        def guess(item):
            return Guess(date=market.days[origin + int(item.text.rpartition("+")[2])])

        return probe_text(items, market, guess).model_date.status

    # The labels could have begun on some 220 days of that year, and 15 of those are within seven of the true one.
    assert [counting_from(origin) for origin in (100, 101, 107)] == ["found", "found", "inconclusive"]


def test_one_stock_settles_nothing():
    assert probe(walks(["NVDA"], 60), "lookup", items=20, channels="none").identity.status == "inconclusive"


def test_the_command_takes_your_own_attacker_and_writes_the_fixed_format(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "class Mine:\n    def guess(self, item):\n        return ['<script>x</script>']\n", "utf-8"
    )
    name = f"{tmp_path / 'mine.py'}:Mine"
    command = ["probe", "--market", "simulated", "--attacker", f"lookup,{name}", "--items", "12", "--channels", "none"]
    with pytest.raises(SystemExit) as stop:
        main([*command, "--out", str(tmp_path / "out")])
    stored = json.loads((tmp_path / "out" / "probe.json").read_bytes())
    assert (stop.value.code, stored["format"]) == (0, 1)
    assert stored.keys() == {
        "format", "provenance", "market", "simulated", "settings", "identity", "date", "attackers", "hardening",
        "notes", "source",
        "model_identity", "model_date",
    }  # fmt: skip
    rows = [(each["name"], each["items"], each["unanswered"], each["top5"]["rate"]) for each in stored["attackers"]]
    assert rows == [("lookup", 12, 0, 1), (name, 12, 0, 0)]
    for score in ("top1", "top5", "date7", "joint"):
        assert {"rate", "low", "high", "chance"} <= stored["attackers"][0][score].keys()
    assert "recovered" in capsys.readouterr().out
    assert "simulated" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_names_stay_text_in_the_report(simulated):
    class Marked:
        name = "<script>$x$</script>"

        def guess(self, item):
            return Guess(["600000"])

    from ktdfin.report.probe import probe_page

    assert "<script" not in probe_page(probe(simulated, Marked(), items=3))


def test_models_and_python_objects_are_told_apart():
    assert all(map(is_model_name, ["gpt-4o", "ollama/qwen3:8b", "ollama/llama3:latest", "ft:gpt-4o:org:x"]))
    assert not any(map(is_model_name, ["levels", "my.module:Thing", r"C:\work\mine.py:Thing", "a/b.py:thing"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"items": 0}, "`items` is 0"),
        ({"universe": "NVDA"}, "lacks"),
        ({"universe": 0}, "`universe` is 0"),
        ({"mask": "all"}, "Unknown mask"),
        ({"seed": -1}, "`seed`"),
        ({"channels": "some"}, "`channels`"),
        ({"attacker": "levles"}, "Did you mean levels"),
        ({"attacker": ""}, "empty"),
        ({"attacker": "json:nothing"}, r"guess\(item\)"),
        ({"attacker": 3}, "no attacker"),
    ],
)
def test_bad_settings(simulated, settings, message):
    with pytest.raises(UsageError, match=message):
        probe(simulated, **{"items": 2} | settings)
