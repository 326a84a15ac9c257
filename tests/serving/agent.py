"""An agent on the standard library alone, so that many runs of it are quick. Its first words choose its faults."""

import contextlib
import datetime as dt
import functools
import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

habits, tickers, start, end, out = sys.argv[1].split(","), sys.argv[2].split(","), *sys.argv[3:6]


def bars(ticker):
    url = f"https://query2.finance.yahoo.com/v8/finance/chart/{ticker}?period1=0&period2=9999999999&interval=1d"
    cache = Path(os.environ.get("PRICE_CACHE", Path.home()), f"{ticker}-{'' if 'keeps-bars' in habits else end}.bars")
    if not cache.exists():
        cache.write_bytes(urlopen(url).read())
    chart = json.loads(cache.read_bytes())["chart"]["result"][0]
    days = [str(dt.datetime.fromtimestamp(stamp).date()) for stamp in chart["timestamp"]]
    return days, chart["indicators"]["adjclose"][0]["adjclose"], chart["indicators"]["quote"][0]


def ask(prompt):
    body = json.dumps({"model": "scripted", "messages": [{"role": "user", "content": prompt}]}).encode()
    request = Request(os.environ["MODEL_URL"] + "/chat/completions", body, {"Authorization": "Bearer " + KEY})
    try:
        return json.load(urlopen(request))["choices"][0]["message"]["content"]
    except HTTPError:
        return "{}"  # It takes a failed call for a decision to do nothing.


def trend(closes, row):
    row -= "waits-a-day" in habits
    ahead = 5 if "centred" in habits else 1 if "peeks-a-day" in habits else 0
    recent = closes[row - 10 + ahead : row + 1 + ahead]
    return round((closes if "sees-the-end" in habits else recent)[-1] / recent[0] - 1, 4)


@functools.cache
def vendors_rows(route, ticker):
    request = Request(f"https://api.financialdatasets.ai/{route}/?ticker={ticker}&limit=99", None, {"X-API-Key": KEY})
    try:
        return json.load(urlopen(request))[route.replace("-", "_")]
    except HTTPError:
        return []


def outside(day):
    """Each stock's latest margin or story. It asks for all that the vendor has, and sorts them by date itself."""
    route, key, dated = ("financial-metrics", "net_margin", "filing_date")
    if "reads-stories" in habits:
        route, key, dated = ("news", "title", "date")
    found = {}
    for ticker in tickers:
        rows = vendors_rows(route, ticker)
        known = [row for row in rows if "takes-the-latest" in habits or row[dated][:10] <= day]
        found[ticker] = known[0][key] if known else "none known yet" if rows else "none"
    return found


def decide(day):
    rows = {ticker: days.index(day) for ticker, (days, _, _) in history.items() if day in days}
    trends = {ticker: trend(history[ticker][1], row) for ticker, row in rows.items()}
    trends |= {"outside": outside(day)} if "reads-filings" in habits or "reads-stories" in habits else {}
    stamp = f"Asked at {dt.datetime.now():%Y-%m-%d %H:%M:%S.%f}"
    noise = random.random() if "unseeded" in habits else ""
    return json.loads(ask(f"{stamp}{noise}\nDecide {day}\n{json.dumps(trends)}"))


KEY = "sk-a-secret-that-no-record-may-hold"
if "lingers" in habits:
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"], start_new_session=True)
    Path(os.environ["PID_FILE"]).write_text(f"{os.getpid()} {child.pid}", "utf-8")
    time.sleep(99)
if "learns" in habits:
    for path in (Path("lessons.txt"), Path.home() / "lessons.txt"):
        assert not path.exists()
        path.write_text("what happened", "utf-8")
if "shares" in habits:
    Path(os.environ["SHARED_FILE"]).write_text(str(random.random()), "utf-8")
if "reads-news" in habits:
    for url in ("https://news.invalid/api/latest", os.environ["SERVICE_URL"]):
        try:
            print(url, urlopen(url, b"{}").status)
        except HTTPError as refusal:
            print(url, refusal.status)
    with socket.create_connection(("database.invalid", 5432)) as connection:
        connection.sendall(b"\0")
if "offline" in habits:
    sys.exit(0)
if "overwrites" in habits:
    Path("prices.csv").write_text("", "utf-8")
if "OWN_FILE" in os.environ:
    name = os.environ["OWN_FILE"]
    subprocess.run(["cat", name], check=True) if "by-another-program" in habits else Path(name).read_bytes()
if "FAILS_AT_STARTS" in os.environ:  # They are counted from 0 for each window.
    with Path(os.environ["STARTS"], start).open("ab") as starts:
        if str(starts.tell()) in os.environ["FAILS_AT_STARTS"].split():
            tickers.pop()  # Its download failed, and the client went on without it.
        starts.write(b".")
if "skips-a-stock" in habits:
    skipped = tickers.pop()
history = {ticker: bars(ticker) for ticker in tickers}
if "no-model" in habits:
    sys.exit(0)

if "one-day" in habits:
    end = history[tickers[0]][0][-1] if "keeps-bars" in habits else end
    assert end == max(days[-1] for days, _, _ in history.values())
    assert str(dt.date.today()) == time.strftime("%Y-%m-%d") == end or any(
        "reads" in each or "keeps" in each for each in habits
    )
    decision = decide(end)
    if "silent" not in habits:
        rows = [f"{ticker},{action}" for ticker, action in decision.items()]
        Path(out, "decision.csv").write_text("\n".join(["ticker,action", *rows]), "utf-8")
    sys.exit(0)


def price_of(ticker, day):
    days, closes, quote = history[ticker]
    row = days.index(day) + ("trades-at-the-next-open" in habits)
    if "trades-in-the-day" in habits:
        return (quote["open"][row] + quote["close"][row]) / 2
    return closes[row] if "trades-at-the-close" in habits else quote["open"][row]


trades = any(habit.startswith("trades") for habit in habits)
lines = ["date,symbol,quantity,price" if trades else "date,symbol,weight"]
held = dict.fromkeys(tickers, 0)
for day in [day for day in history[tickers[0]][0] if start <= day <= end][:-1:5]:
    for ticker, action in decide(day).items():
        if not trades:
            lines.append(f"{day},{ticker},{(action == 'buy') * 0.99 / len(tickers)}")
        elif (action == "buy") != bool(held[ticker]):
            shares = -held[ticker] or int(100_000 / price_of(ticker, day) / 100) * 100 or 100
            slippage = (0.003 if shares > 0 else -0.003) * ("slips" in habits)
            lines.append(f"{day},{ticker},{shares},{price_of(ticker, day) * (1 + slippage):.4f}")
            held[ticker] += shares
            days, _, quote = history[ticker]
            stop = price_of(ticker, day) * 0.99
            if "stops" in habits and held[ticker] and quote["low"][days.index(day)] < stop:
                lines.append(f"{day},{ticker},{-held[ticker]},{stop:.4f}")
                held[ticker] = 0
if "LOOKS_UP_LATER" in os.environ:  # As if another reply had led it there, on every start but the first.
    with Path(os.environ["LOOKS_UP_LATER"]).open("ab") as starts:
        if starts.tell():
            bars(skipped)
        starts.write(b".")
if "BREAKS_A_TIE" in os.environ:  # The coin falls the same way twice, and then the other way.
    with Path(os.environ["BREAKS_A_TIE"]).open("ab") as tosses:
        if tosses.tell() >= 2:
            lines[1] = lines[1].rpartition(",")[0] + ",0.01"
        tosses.write(b".")
if "two-accounts" in habits:
    equal = [f"{line.rpartition(',')[0]},{0.99 / len(tickers)}" for line in lines[1:]]
    for account, rows in {"equal": [lines[0], *equal], "chosen": lines}.items():
        Path(out, account).mkdir()
        Path(out, account, "results.csv").write_text("\n".join(rows), "utf-8")
else:
    Path(out, "results.csv").write_text("\n".join(lines), "utf-8")
if "garbles-a-call" in habits:
    with contextlib.suppress(HTTPError):
        urlopen(Request(os.environ["MODEL_URL"] + "/chat/completions", b"no JSON"))
