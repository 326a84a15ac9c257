"""What an agent sees and may do: the view, the six tools, the three modes, and the agents that come with ktdfin."""

from ktdfin.agents._action import MOST_ORDERS, Action, ActionError, Form, parse_action, validated
from ktdfin.agents._decision_point import LONGEST_LOOKBACK, WHOLE_MARKET, Article, DecisionPoint, Figure, Holding
from ktdfin.agents._episode_state import MODES, PROTOCOL_WORDS, EpisodeState, largest_members, parse_mode
from ktdfin.agents._hardening_cost import HardeningCost, hardening_cost
from ktdfin.agents._loading import BUILT_IN, REFERENCE, AgentMaker, imported, load_agent
from ktdfin.agents._model_agent import ModelAgent, first_request, written_calls
from ktdfin.agents._prompts import GLOSSARY, HARDENED, describe_rules
from ktdfin.agents._reference import PriceMatcher, TopScores, rebalance
from ktdfin.agents._tools import TOOLS, Sheet, ToolError, call_tool, function_schema, render, sheet, tool_schemas
from ktdfin.agents._view import Agent, View, point_of

__all__ = [
    "BUILT_IN",
    "GLOSSARY",
    "HARDENED",
    "LONGEST_LOOKBACK",
    "MODES",
    "MOST_ORDERS",
    "PROTOCOL_WORDS",
    "REFERENCE",
    "TOOLS",
    "WHOLE_MARKET",
    "Action",
    "ActionError",
    "Agent",
    "AgentMaker",
    "Article",
    "DecisionPoint",
    "EpisodeState",
    "Figure",
    "Form",
    "HardeningCost",
    "Holding",
    "ModelAgent",
    "PriceMatcher",
    "Sheet",
    "ToolError",
    "TopScores",
    "View",
    "call_tool",
    "describe_rules",
    "first_request",
    "function_schema",
    "hardening_cost",
    "imported",
    "largest_members",
    "load_agent",
    "parse_action",
    "parse_mode",
    "point_of",
    "rebalance",
    "render",
    "sheet",
    "tool_schemas",
    "validated",
    "written_calls",
]
