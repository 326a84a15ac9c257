"""Outside trading systems. Each has a folder with all that ktdfin knows of it, and `_registry` lists them."""

from ktdfin.systems._archives import unpacked_run
from ktdfin.systems._proxy_preset import ProxyPreset
from ktdfin.systems._registry import (
    SHUFFLE_WRITERS,
    proxy_preset_named,
    read_system,
    system_market,
    with_system_caches,
)

__all__ = [
    "SHUFFLE_WRITERS",
    "ProxyPreset",
    "proxy_preset_named",
    "read_system",
    "system_market",
    "unpacked_run",
    "with_system_caches",
]
