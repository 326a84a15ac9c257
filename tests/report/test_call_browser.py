"""The call browser: what it stores, and what a real browser shows of that."""

import base64
import json
import re
import shutil
import subprocess
import zlib

import httpx
import pandas as pd
import pytest
from support.server import ScriptedModel

import ktdfin

HOSTILE = "</script><img src=x onerror=alert(1)> 茅台"
DAYS = ("2025-03-03", "2025-03-04", "2025-03-05")
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def data_of(folder, name):
    packed = (folder / "calls-viewer" / f"{name}.js").read_text("ascii").split('"')[3]
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def calls_on(folder, run, day):
    part = data_of(folder, f"{run}-{data_of(folder, 'index')['runs'][run]['parts'][day]}")
    return [[part["texts"][number] for _, number in call["texts"]] for call in part["days"][day]["calls"]]


@pytest.fixture(scope="module")
def experiment(simulated, tmp_path_factory):
    """An outside agent that asks about two stocks on three days: as they are, under a mask, and on a twin."""
    folder = tmp_path_factory.mktemp("calls")
    members = [symbol for at, symbol in enumerate(simulated.symbols) if simulated.member[:, at].all()][:2]
    twin = ktdfin.shuffle(simulated, twin=True, universe=members, window="2025-03-03:2025-03-31")
    shown_days = [str(day) for day in twin.market.days if day >= twin.key.start][:3]
    plays = {
        "bright": (simulated, members, DAYS),
        "blinded": (simulated, members, DAYS),
        "twin": (twin.market, [twin.key.labels[symbol] for symbol in members], shown_days),
    }
    arms = []
    with ScriptedModel(lambda body: f"Buy. {HOSTILE}") as model:
        for level, (market, symbols, days) in plays.items():
            mask = "blinded" if level == "blinded" else "bright"
            # The twin's calls are left without a date.
            dating = {} if level == "twin" else {"date_pattern": r"Today is (\S+)"}
            with ktdfin.proxy(market, model.url, mask=mask, out=folder / level, progress=False, **dating) as proxy:
                for day in days:
                    for symbol in symbols:
                        messages = [{"role": "user", "content": f"Today is {day} . What of {symbol}?"}]
                        sent = httpx.post(f"{proxy.url}/chat/completions", json={"model": "m", "messages": messages})
                        sent.raise_for_status()
            price = market.close[market.periods(*pd.to_datetime([days[1]] * 2).to_numpy("datetime64[D]")).start]
            trade = {"date": days[1], "symbol": symbols[0], "quantity": 200, "price": price[market.columns[symbols[0]]]}
            arms.append((level, pd.DataFrame([trade]), *([twin] if level == "twin" else []), folder / level))
    ktdfin.audit(market=simulated, arms=arms, cash=1e6, out=folder / "audit")
    return folder / "audit", members, plays["twin"], [body["messages"][-1]["content"] for body in model.requests]


def test_each_run_has_what_its_model_got_under_the_real_day(experiment):
    folder, members, (_, labels, shown_days), received = experiment
    stored = [[texts[0] for day in DAYS for texts in calls_on(folder, run, day)] for run in range(3)]
    assert [prompt for prompts in stored for prompt in prompts] == received
    assert not any(members[0] in prompt or "2025" in prompt for prompt in stored[1])
    assert calls_on(folder, 2, DAYS[2])[1][0] == f"Today is {shown_days[2]} . What of {labels[1]}?"
    assert data_of(folder, "1-0")["spellings"][members[0]][0] in stored[1][0]
    assert 'href="calls.html"' in (folder / "report.html").read_text("utf-8")


def test_an_audit_without_calls_leaves_no_earlier_browser(experiment, simulated, tmp_path):
    folder = shutil.copytree(experiment[0], tmp_path / "audit")
    ktdfin.audit(pd.DataFrame([{"date": DAYS[0], "symbol": "600519", "quantity": 100, "price": 9}]), out=folder)
    assert not (folder / "calls.html").exists() and not list(folder.glob("calls-viewer/*"))
    assert "calls.html" not in (folder / "report.html").read_text("utf-8")


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_a_browser_shows_a_day_and_a_stock_beside_their_twin(experiment, tmp_path):
    folder, members, (_, labels, shown_days), _ = experiment
    address = f"{(folder / 'calls.html').as_uri()}#date={DAYS[1]}&stock={members[0]}"
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}"]
    line = [BROWSER, *flags, "--virtual-time-budget=20000", "--dump-dom", address]
    page = subprocess.run(line, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    left, right = (re.search(f'id="{side}-calls">(.*?)</section>', page, re.DOTALL)[1] for side in ("left", "right"))
    assert f"Today is {DAYS[1]} . What of <mark>{members[0]}</mark>?" in left
    assert f"Today is {shown_days[1]} . What of <mark>{labels[0]}</mark>?" in right
    assert left.count("<details") == right.count("<details") == 1
    assert "+200 @" in left and f"{labels[0]} ({members[0]})" in right
    assert "&lt;img src=x" in left and "<img" not in page
