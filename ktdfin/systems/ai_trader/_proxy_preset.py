"""AI-Trader behind the proxy."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ktdfin.errors import UsageError
from ktdfin.systems._files import expecting, read_json, read_text
from ktdfin.systems._proxy_preset import ProxyPreset

_DEFAULT_CONFIG = Path("configs/default_config.json")
_STARTS_THE_AGENT = re.compile(r"^[^#\n]*\bmain\w*\.py +(\S+\.json)", re.MULTILINE)
_PRICES = {
    "BaseAgentAStock": "data/A_stock/merged.jsonl",
    "BaseAgentAStock_Hour": "data/A_stock/merged_hourly.jsonl",
    "BaseAgentCrypto": "data/crypto/crypto_merged.jsonl",
}


def _config_path(command: Sequence[str]) -> Path | None:
    """The config that a command names, itself or in one of AI-Trader's shell scripts."""
    for word in command:
        if word.endswith(".json"):
            return Path(word)
        if word.endswith(".sh") and Path(word).is_file():
            started = _STARTS_THE_AGENT.search(read_text(Path(word)))
            return Path(started[1]) if started else None
    return _DEFAULT_CONFIG if any(word.endswith("main.py") for word in command) else None


def _prices(command: Sequence[str]) -> Path:
    path = _config_path(command)
    if path is None:
        raise UsageError(
            "AI-Trader has several markets, and no config says which this is. Give `--market` its "
            "data/merged.jsonl, data/A_stock or data/crypto."
        )
    with expecting(path, "an AI-Trader config"):
        config: dict[str, Any] = read_json(path)
        usual = _PRICES["BaseAgentAStock"] if config.get("market") == "cn" else "data/merged.jsonl"
        return Path(_PRICES.get(config.get("agent_type", ""), usual))


PROXY_PRESET = ProxyPreset(
    name="ai-trader",
    decides_before_open=True,
    date_pattern=r"(?:today's \(|今日（)(\d{4}-\d\d-\d\d[ \d:]*)[)）]",
    default_market=_prices,
    explain=True,
    # The A-share rules show how to buy one stock.
    fixed_text=r"(?:✅ 正确|❌ 错误|如果你今天买入).*",
    # LangChain gives each block of a tool's result a random id.
    wall_clock=r"lc_[0-9a-f-]{36}",
)
