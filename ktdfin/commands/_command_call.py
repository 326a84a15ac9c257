"""What is noted of a command while it runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ktdfin.market import Market


@dataclass
class CommandCall:
    """A command as it was called, with its defaults beside it, and the markets that it has loaded, by name."""

    name: str
    arguments: dict[str, Any]
    defaults: dict[str, Any]
    markets: dict[str, Market] = field(default_factory=dict)
