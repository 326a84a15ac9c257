"""The outside systems' workflows, for a model to play in ktdfin.

They are apart from `_registry`, so that reading a system's runs does not import the agents.
"""

from ktdfin.errors import UsageError
from ktdfin.systems._preset import Preset, WorkflowAgent, preset_notes, scored
from ktdfin.systems.ai_trader.preset import PRESET as AI_TRADER
from ktdfin.systems.stockbench.preset import PRESET as STOCKBENCH
from ktdfin.systems.trading_agents.preset import PRESET as TRADING_AGENTS

__all__ = ["PRESETS", "WorkflowAgent", "preset_named", "preset_notes", "scored"]

PRESETS = {preset.name: preset for preset in (STOCKBENCH, AI_TRADER, TRADING_AGENTS)}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise UsageError(f"Unknown preset {name!r}. Use {', '.join(PRESETS)}.")
    return PRESETS[name]
