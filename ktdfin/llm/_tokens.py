"""How many tokens a prompt has, and whether its server read them all."""

import json
import math
import re
from collections.abc import Iterable

from ktdfin.llm._keys import ISSUERS
from ktdfin.llm._messages import Message, Request

# About the pieces that current tokenizers make. A real one takes seconds to load, and each provider's differs anyway.
_TOKEN = re.compile(
    r"""
    \d{1,3}
    | ([-=*_#.])\1{3,63}
    | [ _]?[A-Z]?[a-z]{1,9}
    | [ _]?[A-Z]{1,3}
    | [ ]?[!-/:-@\[-`{-~]{1,3}\n*
    | \s+
    | .
    """,
    re.VERBOSE,
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")

_SMALLEST_CONTEXT = 2000  # tokens. A smaller count is no sign of a cut, since no server's default is that low.
_KEPT_AT_THE_START = 5  # tokens by which a server's count of a cut prompt may miss the size of its context
_FAR_TOO_FEW = 0.6  # of our own count. No tokenizer is that much thriftier.
_CHARACTERS_IN_A_GUESSED_TOKEN = 4  # Some gateways count in that way.
_TOO_FEW_FOR_A_ROUND_COUNT = 0.9
_CLEARLY_LONGER = 1.05


def count_tokens(request: Request) -> int:
    """The request's size, near enough for an estimate."""
    texts = [str(message.get("content") or "") for message in request.messages]
    return len(_TOKEN.findall("\n".join([*texts, json.dumps(request.tools)])))


class CutPrompts:
    """Notices a server that cuts prompts down to its context without a word, as Ollama does by default."""

    def __init__(self) -> None:
        self._lowest_ratio: float | None = None  # of the server's count to ours, in prompts that it took whole
        self._sizes_by_round_count: dict[int, list[int]] = {}

    def complaint(self, host: str, messages: Iterable[Message], counted: int) -> str:
        """What to tell the user if the server's count of these messages' tokens shows a cut. Otherwise nothing."""
        # The known providers refuse a prompt that is too long.
        if counted < _SMALLEST_CONTEXT or any(issuer.owns(host) for issuer in ISSUERS):
            return ""
        text = _text_read(messages)
        # A token may hold three letters of another script.
        size = max(len(_TOKEN.findall(text)) - len(_NOT_ASCII.findall(text)) * 2 // 3, 1)
        is_far_too_few = counted < _FAR_TOO_FEW * min(size, len(text) / _CHARACTERS_IN_A_GUESSED_TOKEN)
        if not (is_far_too_few or self._is_a_full_context(counted, size)):
            return ""
        return (
            f"The server at {host} read only {counted:,} tokens of a longer prompt, so the model saw a part of it. "
            f"Give the server a context of at least {2 * max(size, counted):,} tokens (for Ollama, set "
            "OLLAMA_CONTEXT_LENGTH), and use a new `--out`."
        )

    def _is_a_full_context(self, counted: int, size: int) -> bool:
        """Contexts are powers of two. Such a count is no chance if it is too low, or the same for a longer prompt."""
        ratio = counted / size
        if abs(counted - 2 ** round(math.log2(counted))) > _KEPT_AT_THE_START:
            self._lowest_ratio = min(ratio, self._lowest_ratio or ratio)
            return False
        sizes = self._sizes_by_round_count.setdefault(counted, [])
        sizes.append(size)
        is_too_low = ratio < _TOO_FEW_FOR_A_ROUND_COUNT * min(self._lowest_ratio or 1, 1)
        return is_too_low or max(sizes) > _CLEARLY_LONGER * min(sizes)


def _text_read(messages: Iterable[Message]) -> str:
    """The model's own turns are left out, since servers may drop the reasoning in them."""
    texts = []
    for message in messages:
        content = message.get("content")
        if message.get("role") != "assistant":
            parts = content if isinstance(content, list) else [{"text": content}]
            texts += [str(part.get("text") or "") for part in parts if isinstance(part, dict)]
    return "\n".join(texts)
