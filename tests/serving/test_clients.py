"""The real clients of vendors and models, through `verify`'s own proxy and its TLS."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.server import Raw, ScriptedModel
from support.vendor_agents import CLOSES

import ktdfin
from ktdfin.market import simulate_market

MARKET = simulate_market(members=60, start="2023-07-01", end="2024-12-31")
STEADY = MARKET.member.all(axis=0) & MARKET.traded.all(axis=0)
STOCK = next(symbol for symbol in np.array(MARKET.symbols)[STEADY].tolist() if symbol.startswith("SH60"))

ASK = {
    "openai": """
from openai import OpenAI
def ask(text):
    return OpenAI(api_key="key").responses.create(model="m", input=text).output_text
""",
    "anthropic": """
from anthropic import Anthropic
def ask(text):
    messages = [{"role": "user", "content": text}]
    return Anthropic(api_key="key").messages.create(model="m", max_tokens=9, messages=messages).content[0].text
""",
    "google-genai": """
from google import genai
client = genai.Client(api_key="key")
def ask(text):
    return client.models.generate_content(model="m", contents=text).text
""",
    "google-genai, streamed": """
from google import genai
client = genai.Client(api_key="key")
def ask(text):
    return "".join(part.text for part in client.models.generate_content_stream(model="m", contents=text))
""",
    "litellm, on aiohttp": """
import asyncio, litellm
def ask(text):
    call = litellm.acompletion("deepseek/m", [{"role": "user", "content": text}], api_key="key")
    return asyncio.run(call).choices[0].message.content
""",
    "ollama, around the proxy": """
import http.client, json
def ask(text):
    connection = http.client.HTTPConnection("localhost", 11434)
    connection.request("POST", "/api/chat", json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}))
    return "".join(json.loads(line)["message"]["content"] for line in connection.getresponse())
""",
}
DECIDE = """
import sys
print("Answer:", ask(f"Closes: {closes(*sys.argv[1:4]).round(2).tolist()}"))
"""
ANSWER = "Rating: Buy"


def gemini(text, **more):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **more}]}


def reply_to(client, body):
    last = gemini("Buy", finishReason="STOP") | {"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 3}}
    usage = {"input_tokens": 7, "output_tokens": 3}
    match client:
        case "openai":
            output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}]
            return Raw(200, {"output": output, "usage": usage})
        case "anthropic":
            return Raw(200, {"content": [{"type": "text", "text": ANSWER}], "stop_reason": "end_turn", "usage": usage})
        case "google-genai":
            return Raw(200, last | gemini(ANSWER, finishReason="STOP"))
        case "google-genai, streamed":
            events = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in (gemini("Rating: "), last))
            return Raw(200, events.encode(), {"Content-Type": "text/event-stream"})
        case "ollama, around the proxy":
            end = {"message": {"content": "Buy"}, "done": True, "prompt_eval_count": 7, "eval_count": 3}
            return Raw(200, f"{json.dumps({'message': {'content': 'Rating: '}})}\n{json.dumps(end)}\n".encode())
    choice = {"message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
    return Raw(200, {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}})


@pytest.mark.parametrize(
    ("vendor", "client"),
    [
        ("yahoo", "openai"),
        ("eastmoney", "anthropic"),
        ("sina", "ollama, around the proxy"),
        ("tushare", "google-genai"),
        ("baostock", "google-genai, streamed"),
        ("alpha_vantage", "litellm, on aiohttp"),
        ("financial_datasets", "ollama, around the proxy"),
    ],
)
def test_an_unchanged_client_gets_the_bars_and_its_calls_are_recorded(tmp_path, monkeypatch, vendor, client):
    monkeypatch.chdir(tmp_path)
    Path("agent.py").write_text(CLOSES[vendor] + ASK[client] + DECIDE, "utf-8")
    with ScriptedModel(lambda body: reply_to(client, body)) as model:
        result = ktdfin.verify(
            [sys.executable, "agent.py", "{ticker}", "2024-03-01", "{date}"],
            MARKET,
            window="2024-03-08:2024-03-12",
            universe=[STOCK],
            twins=0,
            upstream=model.url,
            price=(1, 1),
            out="verdict",
        )
    [request] = model.requests
    closes = MARKET.close[MARKET.periods("2024-03-01", "2024-03-08"), MARKET.columns[STOCK]]
    assert f"Closes: {closes.round(2).tolist()}" in json.dumps(request)
    assert f"Answer: {ANSWER}" in Path("verdict/runs/real/agent.log").read_text("utf-8")
    assert result.backtests[0].backtest.ratings["rating"].tolist() == ["Buy"]
    call = json.loads(Path("verdict/runs/real/recording/calls.jsonl").read_bytes())
    assert (call["cost"], call["request"]["model"]) == (pytest.approx(10e-6), "m")


THREADS_OPEN_THE_CACHE = """
import time
from concurrent.futures import ThreadPoolExecutor
import _ktdfin_clients
_ktdfin_clients.install()
import peewee
from yfinance import cache

create_tables, creators = peewee.SqliteDatabase.create_tables, []
def slowly(database, tables):
    creators.append(tables)
    time.sleep(0.05)
    create_tables(database, tables)
peewee.SqliteDatabase.create_tables = slowly

cache.set_tz_cache_location(".")
with ThreadPoolExecutor(4) as threads:
    list(threads.map(lambda name: (cache.get_tz_cache().lookup(name), cache.get_cookie_cache().lookup(name)), "ABCD"))
print(len(creators))
"""


def test_only_one_thread_creates_each_of_the_two_databases_of_yfinance(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(ktdfin.__file__).parent / "serving" / "startup"))
    assert subprocess.check_output([sys.executable, "-c", THREADS_OPEN_THE_CACHE], cwd=tmp_path).strip() == b"2"
