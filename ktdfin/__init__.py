"""Audit LLM trading agents for memory leakage.

The names listed here are the public interface, with the members that `docs/api.md` gives for each. Subpackages are
internal and may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ktdfin.agents import Action, Agent, View, rebalance
    from ktdfin.answers import Answer
    from ktdfin.attribution import Active, Attribution, Risk
    from ktdfin.auditing import Audit, BacktestAnalysis, Finding, Verdict
    from ktdfin.auditing.ranking import Leaderboard
    from ktdfin.backtests import Backtest, Passage
    from ktdfin.commands._attribute import attribute, factor_premia
    from ktdfin.commands._market import load_market
    from ktdfin.commands._reading import read_backtest, read_backtests
    from ktdfin.commands._save_figures import save_figures
    from ktdfin.commands.audit import audit
    from ktdfin.commands.data import check_market, fetch_data
    from ktdfin.commands.demo import demo
    from ktdfin.commands.export import export_trades
    from ktdfin.commands.leaderboard import leaderboard
    from ktdfin.commands.mask import mask, unmask
    from ktdfin.commands.pack import pack
    from ktdfin.commands.probe import probe, probe_text
    from ktdfin.commands.proxy import proxy
    from ktdfin.commands.recall import recall
    from ktdfin.commands.replay import replay
    from ktdfin.commands.run import run
    from ktdfin.commands.shuffle import shuffle
    from ktdfin.commands.strategy import strategy
    from ktdfin.commands.trading_agents import trading_agents
    from ktdfin.commands.verify import verify
    from ktdfin.errors import DataError, KtdfinError, LeakError, UnfinishedError, UsageError
    from ktdfin.exchange import Order
    from ktdfin.gateway import Proxy
    from ktdfin.llm import Limits, Model, Plan, Usage
    from ktdfin.market import DataCheck, Market, Rules, Security
    from ktdfin.market.fetching import Fetched
    from ktdfin.memory.recall import Recall
    from ktdfin.memory.replay import Replay
    from ktdfin.probes import Attacker, Guess, Item, Probe
    from ktdfin.runner import Waiting
    from ktdfin.shuffling import Shuffle, Twin
    from ktdfin.stats import Estimate
    from ktdfin.strategies import StrategyAudit
    from ktdfin.tables import TableOptions

# Imported on first use, so that `ktdfin --help` does not wait for pandas.
_HOMES = {
    "agents": ["Action", "Agent", "View", "rebalance"],
    "answers": ["Answer"],
    "attribution": ["Active", "Attribution", "Risk"],
    "auditing": ["Audit", "BacktestAnalysis", "Finding", "Verdict"],
    "auditing.ranking": ["Leaderboard"],
    "backtests": ["Backtest", "Passage"],
    "commands._attribute": ["attribute", "factor_premia"],
    "commands._market": ["load_market"],
    "commands._reading": ["read_backtest", "read_backtests"],
    "commands._save_figures": ["save_figures"],
    "commands.audit": ["audit"],
    "commands.data": ["check_market", "fetch_data"],
    "commands.demo": ["demo"],
    "commands.export": ["export_trades"],
    "commands.leaderboard": ["leaderboard"],
    "commands.mask": ["mask", "unmask"],
    "commands.pack": ["pack"],
    "commands.probe": ["probe", "probe_text"],
    "commands.proxy": ["proxy"],
    "commands.recall": ["recall"],
    "commands.replay": ["replay"],
    "commands.run": ["run"],
    "commands.shuffle": ["shuffle"],
    "commands.strategy": ["strategy"],
    "commands.trading_agents": ["trading_agents"],
    "commands.verify": ["verify"],
    "errors": ["DataError", "KtdfinError", "LeakError", "UnfinishedError", "UsageError"],
    "exchange": ["Order"],
    "gateway": ["Proxy"],
    "llm": ["Limits", "Model", "Plan", "Usage"],
    "market": ["DataCheck", "Market", "Rules", "Security"],
    "market.fetching": ["Fetched"],
    "probes": ["Attacker", "Guess", "Item", "Probe"],
    "memory.recall": ["Recall"],
    "memory.replay": ["Replay"],
    "runner": ["Waiting"],
    "shuffling": ["Shuffle", "Twin"],
    "stats": ["Estimate"],
    "strategies": ["StrategyAudit"],
    "tables": ["TableOptions"],
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"ktdfin.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'ktdfin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
