"""The one door to models. A `Session` makes a command's paid calls, and a `Plan` estimates them beforehand.

Under the session, `_client` paces and retries each call, `_budget` sets money aside for it, `_provider` makes one
attempt, and `_failures` says what its error means. `_record` stores it so that it is never paid for twice, and `_tally`
counts what a report has to mention. `_catalogue` and `_prices` read litellm's tables, and `_keys` says which key a host
may get.
"""

from ktdfin.llm._budget import Account, Budget, CallCost, CallSize, ReplyLengths, check_budget, cost_of
from ktdfin.llm._catalogue import (
    effort_in_own_terms,
    expected_output,
    longest_possible_reply,
    most_input_tokens,
    reasoning_tokens,
    uncounted_output,
)
from ktdfin.llm._client import ENOUGH_CUT_OFF, ContextFull, Limits, cut_off_error
from ktdfin.llm._cutoffs import check_cutoff, cutoff_notes, measured_cutoff
from ktdfin.llm._direct import outgoing_client
from ktdfin.llm._keys import (
    ISSUERS,
    LOOPBACK,
    UPSTREAM_VARIABLE,
    KeyIssuer,
    KeyRule,
    model_at,
    server_in_environment,
    servers_of,
)
from ktdfin.llm._messages import (
    AgentsModel,
    Message,
    Model,
    Prompt,
    Reply,
    Request,
    ToolCall,
    Usage,
    without_signed_thinking,
)
from ktdfin.llm._plan import Plan, assumptions_note, model_notes, other_work, plan_calls, retirements
from ktdfin.llm._prices import Surcharges, number_at, price_of, priced, tiers_in
from ktdfin.llm._provider import GAVE_UP
from ktdfin.llm._record import Call, has_replies, log_path, read_calls, usage_in
from ktdfin.llm._secrets import scrub
from ktdfin.llm._session import (
    AskModel,
    ProgressLine,
    Session,
    call_notes,
    open_session,
    read_settings,
    resumes,
    run_blocking,
)
from ktdfin.llm._tally import Tally, notes_on
from ktdfin.llm._text import json_objects, scan_json, without_reasoning
from ktdfin.llm._tokens import CutPrompts, count_tokens

__all__ = [
    "ENOUGH_CUT_OFF",
    "GAVE_UP",
    "ISSUERS",
    "LOOPBACK",
    "UPSTREAM_VARIABLE",
    "Account",
    "AgentsModel",
    "AskModel",
    "Budget",
    "Call",
    "CallCost",
    "CallSize",
    "ContextFull",
    "CutPrompts",
    "KeyIssuer",
    "KeyRule",
    "Limits",
    "Message",
    "Model",
    "Plan",
    "ProgressLine",
    "Prompt",
    "Reply",
    "ReplyLengths",
    "Request",
    "Session",
    "Surcharges",
    "Tally",
    "ToolCall",
    "Usage",
    "assumptions_note",
    "call_notes",
    "check_budget",
    "check_cutoff",
    "cost_of",
    "count_tokens",
    "cut_off_error",
    "cutoff_notes",
    "effort_in_own_terms",
    "expected_output",
    "has_replies",
    "json_objects",
    "log_path",
    "longest_possible_reply",
    "measured_cutoff",
    "model_at",
    "model_notes",
    "most_input_tokens",
    "notes_on",
    "number_at",
    "open_session",
    "other_work",
    "outgoing_client",
    "plan_calls",
    "price_of",
    "priced",
    "read_calls",
    "read_settings",
    "reasoning_tokens",
    "resumes",
    "retirements",
    "run_blocking",
    "scan_json",
    "scrub",
    "server_in_environment",
    "servers_of",
    "tiers_in",
    "uncounted_output",
    "usage_in",
    "without_reasoning",
    "without_signed_thinking",
]
