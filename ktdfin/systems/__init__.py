"""Outside trading systems. Each has a folder with all that ktdfin knows of it, and `_registry` lists them."""

from ktdfin.systems._archives import unpacked_run
from ktdfin.systems._preset import WorkflowAgent, preset_notes, scored
from ktdfin.systems._proxy_preset import ProxyPreset
from ktdfin.systems._registry import (
    PRESETS,
    SHUFFLE_WRITERS,
    preset_named,
    proxy_preset_named,
    read_system,
    system_market,
    with_system_caches,
)

__all__ = [
    "PRESETS",
    "SHUFFLE_WRITERS",
    "ProxyPreset",
    "WorkflowAgent",
    "preset_named",
    "preset_notes",
    "proxy_preset_named",
    "read_system",
    "scored",
    "system_market",
    "unpacked_run",
    "with_system_caches",
]
