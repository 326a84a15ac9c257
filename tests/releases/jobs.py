"""What `pin.py` does with a release, and the tests do again with today's code, on invented data."""

import json
import re
import shlex
import zlib

import httpx
from support.server import LABEL, trader

import ktdfin

FETCHED = "pinned"
DATE_PATTERN = r"Today is (\S+)"
INDEX_QUESTION = re.compile(r"^(MARKET|\d{4}-\d\d) ", re.MULTILINE)


def script(body):
    """Trades, guesses, scores or picks, as the prompt asks."""
    system, prompt = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "anonymised" in system:
        return json.dumps({"tickers": ["SH609000"], "date": "2024-06-04"})
    if "what you remember" in system:
        keys = INDEX_QUESTION.findall(prompt) or LABEL.findall(prompt)
        return json.dumps({key: zlib.crc32((key + prompt).encode()) % 101 for key in keys})
    if "Buy one of" in prompt:
        return json.dumps({"orders": [{"symbol": min(LABEL.findall(prompt)), "side": "buy"}]})
    return trader(body) if "You manage a portfolio" in system else f"I read: {prompt}"


def commands_in(path, url):
    """The arguments of each command in a release's file of them. Their paths are relative to its folder."""
    lines = path.read_text("utf-8").replace("{url}", url).splitlines()
    return [shlex.split(line)[1:] for line in lines]


def ask(proxy, prompt):
    request = {"model": "scripted", "messages": [{"role": "user", "content": prompt}]}
    return httpx.post(f"{proxy.url}/chat/completions", json=request, trust_env=False).json()["choices"][0]


def record_a_call(folder, url, times=1):
    """Add a call to the masked recording, and return what the agent got back."""
    settings = {"out": folder / "recording", "as_of": "2024-06-03", "date_pattern": DATE_PATTERN}
    symbol = ktdfin.load_market(folder / "bars.csv").symbols[0]
    with ktdfin.proxy(folder / "bars.csv", url, **settings) as proxy:
        replies = [ask(proxy, f"Today is 2024-06-03 and {symbol} rose.") for _ in range(times)]
    return replies[-1]
