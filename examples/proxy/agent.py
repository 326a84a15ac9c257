"""A small trading agent that knows nothing of ktdfin. It needs only the standard library.

Every fifth day it shows a model each stock's last close and past return, and holds the ten that the model picks.

    python agent.py bars.csv trades.csv START END
"""

import csv
import json
import os
import sys
import urllib.request
from pathlib import Path

CASH, FEE, PICKS = 10_000_000.0, 0.001, 10
SYSTEM = f'You pick stocks for the coming week. Reply with JSON: {{"picks": [{PICKS} symbols], "reason": "why"}}.'


def ask(prompt: str) -> list[str]:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": os.environ.get("MODEL", "example"), "messages": messages}).encode(),
        {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ.get("OPENAI_API_KEY", "none")},
    )
    with urllib.request.urlopen(request) as response:
        text = json.load(response)["choices"][0]["message"]["content"]
    return json.loads(text[text.index("{") : text.rindex("}") + 1])["picks"]


def main(bars_file: str, trades_file: str, start: str, end: str) -> None:
    bars: dict[str, dict[str, tuple[float, float]]] = {}
    with Path(bars_file).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            bars.setdefault(row["date"], {})[row["symbol"]] = float(row["open"]), float(row["close"])
    days = sorted(day for day in bars if day <= end)
    cash, held, trades = CASH, {}, []
    for at in range(max(21, sum(day < start for day in days)), len(days), 5):
        today, last, earlier = bars[days[at]], bars[days[at - 1]], bars[days[at - 21]]
        rows = [f"{symbol},{close:.2f},{close / earlier[symbol][1] - 1:.4f}" for symbol, (_, close) in last.items()]
        picks = ask(f"Today is {days[at]}. Closes of {days[at - 1]}:\nsymbol,close,return_20d\n" + "\n".join(rows))
        # A stock that opens near its price limit cannot be traded.
        tradable = {symbol for symbol in today if abs(today[symbol][0] / last[symbol][1] - 1) < 0.09}
        for symbol in sorted(held.keys() & tradable - set(picks)):
            price, shares = today[symbol][0], held.pop(symbol)
            cash += shares * price * (1 - FEE)
            trades.append((days[at], symbol, "sell", shares, price, round(shares * price * FEE, 2)))
        new = [symbol for symbol in dict.fromkeys(picks) if symbol in tradable and symbol not in held]
        for left, symbol in zip(range(len(new), 0, -1), new, strict=True):
            price = today[symbol][0]
            if (shares := int(0.99 * cash / left / price / 100) * 100) >= 200:
                held[symbol], cash = shares, cash - shares * price * (1 + FEE)
                trades.append((days[at], symbol, "buy", shares, price, round(shares * price * FEE, 2)))
    with Path(trades_file).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("date", "symbol", "side", "quantity", "price", "fee"), *trades])


if __name__ == "__main__":
    main(*sys.argv[1:])
