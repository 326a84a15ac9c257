"""A shuffled market or a twin as the price file that AI-Trader reads."""

import json
import math
from pathlib import Path
from typing import Any

from ktdfin.market import A_SHARE, CRYPTO, Market
from ktdfin.shuffling import Shuffle, Twin, bars_of, offered_columns, require_opens


def write_ai_trader(shuffle: Shuffle | Twin, folder: Path) -> Path:
    """The merged price file that AI-Trader trades on, at its place in that system's ``data`` folder."""
    market = shuffle.market
    require_opens(market, "AI-Trader")
    if market.rules.name == A_SHARE.name:
        path = folder / "A_stock" / ("merged_hourly.jsonl" if market.intraday else "merged.jsonl")
    elif market.rules.name == CRYPTO.name:
        path = folder / "crypto" / "crypto_merged.jsonl"
    else:
        path = folder / "merged.jsonl"
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for column in offered_columns(shuffle):
            print(json.dumps(_series(market, column), ensure_ascii=False), file=file)
    return path


def _series(market: Market, column: int) -> dict[str, Any]:
    security = market.securities[column]
    bars = bars_of(market, column)
    symbol = security.symbol
    if market.rules.name == A_SHARE.name:
        symbol = f"{symbol[2:]}.{symbol[:2]}"
        if market.intraday:
            bars["volume"] /= A_SHARE.lot  # its hourly files count lots
    elif market.rules.name == CRYPTO.name:
        symbol = f"{symbol}-USDT"
    names = {
        "open": "1. buy price",
        "high": "2. high",
        "low": "3. low",
        "close": "4. sell price",
        "volume": "5. volume",
    }
    times = bars.index.strftime("%Y-%m-%d %H:%M:%S" if market.intraday else "%Y-%m-%d")
    series = {
        time: {names[field]: str(value).removesuffix(".0") for field, value in bar.items() if math.isfinite(value)}
        for time, bar in zip(times, bars[list(names)].to_dict("records"), strict=True)
    }
    about = {"2. Symbol": symbol, "2.1. Name": security.name, "3. Last Refreshed": times[-1]}
    title = "Time Series (60min)" if market.intraday else "Time Series (Daily)"
    return {"Meta Data": about, title: series}
