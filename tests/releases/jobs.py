"""Small jobs on invented data, and the public surface that they reach. The same code runs under every release."""

import dataclasses
import inspect
import json
import re
import zlib
from collections.abc import Mapping

import httpx
from support.commands import command
from support.server import LABEL, trader

import ktdfin
from ktdfin.__main__ import app

WINDOW = "2024-06-03:2024-06-07"
FETCHED = "pinned"
RESULTS = ("run/audit.json", "recall/recall.json", "probe/probe.json", "audit/audit.json", "board/leaderboard.json")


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


def free_jobs(folder):
    """Audit and rank what is stored. Returns results of every kind."""
    market = folder / "bars.csv"
    bright, blinded = sorted(ktdfin.export_trades(folder / "run", folder / "trades"), reverse=True)
    arms = [("bright", bright), ("blinded", blinded, folder / "recording")]
    return [
        ktdfin.audit(market=market, arms=arms, recall=folder / "recall", cutoff="2024-06-04", out=folder / "audit"),
        ktdfin.leaderboard(folder / "run", out=folder / "board"),
        ktdfin.probe(market, "lookup", window=WINDOW, items=4),
        ktdfin.check_market(market),
        ktdfin.run(market, agent="random", window=WINDOW, out=folder / "unused", dry_run=True),
    ]


def surface(folder, results):
    """A line for each flag, public name, argument, attribute of a result, and JSON key."""
    lines = set(_flags(app, "ktdfin"))
    for name in ktdfin.__all__:
        lines.update(_signature(name, getattr(ktdfin, name)))
    lines.update(_attributes(results, set()))
    for path in RESULTS:
        lines.update(_keys(json.loads((folder / path).read_bytes()), path.partition("/")[2] + " "))
    return lines


def _flags(group, name):
    yield name
    for option in group.params:
        yield from (f"{name} {flag}" for flag in option.opts)
    for word, child in getattr(group, "commands", {}).items():
        yield from _flags(child, f"{name} {word}")


def _signature(name, value):
    yield name
    if inspect.isclass(value):
        yield from (f"{name}.{attribute}" for attribute in vars(value) if not attribute.startswith("_"))
        if issubclass(value, Exception):
            return
    for position, argument in enumerate(inspect.signature(value).parameters.values()):
        if argument.kind is argument.POSITIONAL_OR_KEYWORD:
            yield f"{name}({argument.name}) at {position}"
        yield f"{name}({argument.name})"
        if argument.default is not argument.empty:
            yield f"{name}({argument.name}) is optional"


def _attributes(value, met):
    """The public attributes of every result that can be reached from `value`."""
    if id(value) in met:
        return
    met.add(id(value))
    kind = type(value)
    if kind.__module__.startswith("ktdfin") and not isinstance(value, str):
        fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        fields = [name for name in (*fields, *getattr(value, "_fields", ())) if not name.startswith("_")]
        yield from (f"{kind.__name__}.{name}" for name in (*fields, *vars(kind)) if not name.startswith("_"))
        children = [getattr(value, name) for name in fields]
    else:
        children = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else []
    for child in children:
        yield from _attributes(child, met)


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            if re.fullmatch(r"[a-z][a-z\d_]*", key):  # other keys are data, such as symbols and factors
                yield f"{path}.{key}"
                yield from _keys(item, f"{path}.{key}")
