"""Masks for agents that ktdfin does not run itself: a proxy for their model calls, and an MCP server.

The server, in `_mcp`, needs an optional package and is imported where it is used.
"""

from ktdfin.gateway._arms import ARM_LEVELS, as_arm, parse_arm
from ktdfin.gateway._excerpts import draw_texts
from ktdfin.gateway._for_replay import replayable_calls
from ktdfin.gateway._meter import Meter
from ktdfin.gateway._protocols import route_of
from ktdfin.gateway._proxy import Proxy
from ktdfin.gateway._recording import Recording
from ktdfin.gateway._relay import Relay
from ktdfin.gateway._rerun import NewRequest, RecordedModel
from ktdfin.gateway._settings import DATE_HEADER, ProxySettings, host_of
from ktdfin.gateway._tunnel import ORIGIN, Authority, Tunnel
from ktdfin.gateway._upstream import headers_passed_back, headers_passed_on, outgoing_client

__all__ = [
    "ARM_LEVELS",
    "DATE_HEADER",
    "ORIGIN",
    "Authority",
    "Meter",
    "NewRequest",
    "Proxy",
    "ProxySettings",
    "RecordedModel",
    "Recording",
    "Relay",
    "Tunnel",
    "as_arm",
    "draw_texts",
    "headers_passed_back",
    "headers_passed_on",
    "host_of",
    "outgoing_client",
    "parse_arm",
    "replayable_calls",
    "route_of",
]
