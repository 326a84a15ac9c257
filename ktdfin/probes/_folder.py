"""How a probe goes on in a folder that an earlier release began.

Releases up to cf8b5ff showed marks in names, gave an ST stock its board's limit, and listed STAR and ChiNext funds on
the main boards. Their folders hold no market, but their calls hold every prompt.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ktdfin.llm import Prompt, Request, has_replies, log_path, read_calls, read_settings
from ktdfin.market import Market, Security

REVISION = 2  # of the items. Those releases stored none.
_MAIN_BOARDS = {"SH": "sh-main", "SZ": "sz-main"}


def is_from_an_earlier_release(folder: Path) -> bool:
    stored = read_settings(folder, "probe") if has_replies(folder) else None
    return stored is not None and stored.get("revision") is None


def with_earlier_boards(market: Market) -> Market:
    """Items are drawn board by board, so only the earlier boards give each stored reply its stock and day again."""

    def as_it_was(security: Security) -> Security:
        if security.board != "growth-fund":
            return security
        return replace(security, board=_MAIN_BOARDS.get(security.symbol[:2], security.board))

    securities = tuple(map(as_it_was, market.securities))
    return market if securities == market.securities else replace(market, securities=securities)


def as_first_asked(folder: Path, prompts: Sequence[Prompt]) -> list[Prompt]:
    """The prompts, each in the words that the folder holds a reply to, if those are about the same stock and day."""
    answered = {
        (log, call.key, _subject(call.request)): call.request
        for log in {prompt.log for prompt in prompts}
        for call in read_calls(log_path(folder, log))
        if call.reply and not call.reply.empty
    }
    return [
        prompt._replace(request=answered.get((prompt.log, prompt.key, _subject(prompt.request)), prompt.request))
        for prompt in prompts
    ]


def _subject(request: Request) -> str:
    """The stock's bars and the question, with which a prompt ends. No release has changed them."""
    return str(request.messages[-1]["content"]).rpartition("\nbars:\n")[2]
