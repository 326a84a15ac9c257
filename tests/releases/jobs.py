"""Small jobs on invented data. The same code runs under every release."""

import json
import zlib

import httpx
from support.commands import command
from support.server import LABEL, trader

import ktdfin

WINDOW = "2024-06-03:2024-06-07"
FETCHED = "pinned"


def script(body):
    """Trades, guesses or scores, as the prompt asks."""
    system, prompt = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "anonymised" in system:
        return json.dumps({"tickers": ["SH609000"], "date": "2024-06-04"})
    if "what you remember" in system:
        keys = LABEL.findall(prompt) or ["MARKET"]
        return json.dumps({key: zlib.crc32((key + prompt).encode()) % 101 for key in keys})
    return trader(body) if "You manage a portfolio" in system else f"I read: {prompt}"


def paid_jobs(folder, url):
    """Make or resume a run, a recall test and a probe."""
    market = ["--market", folder / "bars.csv"]
    model = ["openai/scripted", "--api-base", url, "--price", "1,1"]
    for job in (
        ["run", *market, "--model", *model, "--window", WINDOW, "--out", folder / "run"],
        ["recall", *market, "--model", *model, "--window", "2024-04-15:2024-06-07", "--out", folder / "recall"],
        ["probe", *market, "--attacker", *model, "--window", WINDOW, "--items", 4, "--out", folder / "probe"],
    ):
        assert command(*job) == 0, job


def record_a_call(folder, url, times=1):
    """Add a call to the recording, and return what the agent got back."""
    settings = {"out": folder / "recording", "as_of": "2024-06-03", "date_pattern": r"Today is (\S+)"}
    symbol = ktdfin.load_market(folder / "bars.csv").symbols[0]
    request = {
        "model": "scripted",
        "messages": [{"role": "user", "content": f"Today is 2024-06-03 and {symbol} rose."}],
    }
    with ktdfin.proxy(folder / "bars.csv", url, **settings) as proxy:
        replies = [httpx.post(f"{proxy.url}/chat/completions", json=request, trust_env=False) for _ in range(times)]
    return replies[-1].json()["choices"][0]
