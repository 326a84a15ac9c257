"""Masks for agents that ktdfin does not run itself: a proxy for their model calls, and an MCP server.

The server, in `_mcp`, needs an optional package and is imported where it is used.
"""

from ktdfin.gateway._arms import ARM_LEVELS, as_arm, parse_arm
from ktdfin.gateway._excerpts import draw_texts
from ktdfin.gateway._for_replay import replayable_calls
from ktdfin.gateway._meter import account_of
from ktdfin.gateway._protocols import is_for_a_model, texts_seen
from ktdfin.gateway._proxy import Proxy
from ktdfin.gateway._recording import Recording
from ktdfin.gateway._relay import Relay
from ktdfin.gateway._rerun import NewRequest, RecordedModel
from ktdfin.gateway._settings import DATE_HEADER, ProxySettings, host_of
from ktdfin.gateway._tunnel import ORIGIN, Authority, Tunnel, tunnel_variables
from ktdfin.gateway._upstream import passed_on
from ktdfin.llm import outgoing_client

__all__ = [
    "ARM_LEVELS",
    "DATE_HEADER",
    "ORIGIN",
    "Authority",
    "NewRequest",
    "Proxy",
    "ProxySettings",
    "RecordedModel",
    "Recording",
    "Relay",
    "Tunnel",
    "account_of",
    "as_arm",
    "draw_texts",
    "host_of",
    "is_for_a_model",
    "outgoing_client",
    "parse_arm",
    "passed_on",
    "replayable_calls",
    "texts_seen",
    "tunnel_variables",
]
