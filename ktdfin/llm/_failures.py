"""What a failed attempt means.

The HTTP status and litellm's exception classes decide it. An error's words are read only where those cannot tell two
meanings apart, and the comment on each pattern names the two.
"""

import datetime as dt
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

from ktdfin.llm import _litellm
from ktdfin.llm._messages import Model
from ktdfin.llm._secrets import scrub

_LONGEST_ERROR = 600  # characters
_LONGEST_BODY = 20_000  # characters that are searched


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# A content filter comes as a 400 or a 403, like a bad option or a wrong key. litellm knows only some filters.
_FILTERED = _any_of(
    r"content exists risk",  # DeepSeek
    r"data_?inspection_?failed|inappropriate content",  # Alibaba
    r"considered high risk",  # Moonshot
    r"unsafe or sensitive|敏感内容|SensitiveContentDetected",  # Zhipu, Volcengine
    r"content[_ ]?(filter|policy|management policy)|safety system",  # OpenAI, Azure, Anthropic
    r"moderation|(input|prompt|content) (was|is|has been) flagged",  # OpenRouter, OpenAI
    r"violates usage guidelines|censorship_blocked",  # xAI, StepFun
)
_FILTERED_WITH_ANY_STATUS = _any_of(r"new_sensitive|sensitive[_ ]words[_ ]detected")  # MiniMax, resellers' gateways

# Money or a day's quota that has run out comes as a 429 or a 400, like a passing rate limit or a bad option.
_NO_FUNDS = _any_of(
    r"insufficient[_ ](quota|balance|credit)|credit balance|arrearage|余额不足|exceeded_current_quota",
    r"(key|spending|billing hard) limit|specified API usage limits",
)
_DAILY_QUOTA = _any_of(r"per[ _-]?day|daily (quota|limit)")
_QUOTA = _any_of(r"exceeded your current quota")
_QUOTA_OF_A_MINUTE = _any_of(r"per[ _-]?minute|allocated quota|#token-limit")  # Gemini and Alibaba say "quota" for it
_RETRY_DELAY = re.compile(r"(?:retryDelay\W+|[Pp]lease (?:retry|try again) in )(\d{1,6}(?:\.\d+)?)s")

# Gemini's OpenAI-compatible endpoint answers a wrong key with 400, which could be skipped as one prompt's refusal.
_WRONG_KEY = _any_of(r"api.?key.{0,40}(invalid|not valid)")
# OpenRouter refuses tools with 404, like an unknown model, and llama.cpp with 500, like an outage.
_NO_TOOLS = _any_of(r"support.{0,20}tool|tool.{0,30}(support|requires)")
# A full context is a 400, like a bad option. litellm misses many wordings, and every one from OpenRouter.
_TOO_LONG = _any_of(
    r"context (length|window|size)|too many tokens|prompt is too long|exceeded model token limit",
    r"range of input length",  # Alibaba
    r"maximum (prompt|model) length|prompt exceeds max length",  # xAI, vLLM, Zhipu
)


@dataclass(frozen=True)
class Failure:
    """Why an attempt failed.

    Attributes
    ----------
    kind
        A ``transient`` failure may pass if the call is sent again. So may ``empty``, ``broken`` and ``timeout``, but
        the provider did work for those and may bill it. ``unreachable`` never got to the provider. A ``refused`` call
        may succeed with fewer options. ``filtered`` is a content filter's no to this one prompt. ``setup`` is a wrong
        key or name, and ``funds`` an empty account or a spent quota. ``cut`` is a reply to only a part of the
        prompt.
    retry_after
        The seconds that the provider asks to be left alone.
    param
        The field of the request that the provider blames, if it names one.
    """

    kind: Literal[
        "transient",
        "empty",
        "broken",
        "timeout",
        "unreachable",
        "refused",
        "filtered",
        "too_long",
        "setup",
        "funds",
        "cut",
    ]
    text: str
    retry_after: float = 0.0
    param: str | None = None

    @property
    def may_pass(self) -> bool:
        return self.kind in ("transient", "empty", "broken", "timeout", "unreachable")


def failure_of(error: Exception, model: Model) -> Failure:
    """Read an exception of litellm, or of httpx after a direct call."""
    import httpx  # Commands that call no model do without it.

    causes = _causes_of(error)
    text = scrub(" ".join(str(error).split()))[:_LONGEST_ERROR]
    for cause in causes:
        # litellm keeps only the message of some replies, and the code or the delay stands beside it.
        if isinstance(cause, httpx.HTTPStatusError):
            reply = cause.response
            body = _unescaped(reply.text[:_LONGEST_BODY])
            if cause is error:  # Its own text has only the status and the URL, which may hold a key.
                text = scrub(" ".join([f"status {reply.status_code}:", *body.split()]))[:_LONGEST_ERROR]
            return _answered_with(error, text, reply.status_code, body, reply.headers)
    # The rest never got a whole reply, whatever status litellm gives them.
    if any(isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout) for cause in causes):
        return Failure("unreachable", text)
    if any(isinstance(cause, httpx.TimeoutException | TimeoutError) for cause in causes):
        return Failure("timeout", "the reply did not come in time")
    if any(isinstance(cause, httpx.TransportError | json.JSONDecodeError) for cause in causes):
        return Failure("broken", f"the reply broke off ({text})")
    # litellm raises OpenRouter's finish reason "error" as it does an outage, but this reply may be billed.
    if "the provider failed during generation" in text:
        return Failure("broken", text)
    if _lacks_its_key(model, causes[-1]):
        return Failure("setup", text)
    return _answered_with(error, text, getattr(error, "status_code", 500), "", {})


def _lacks_its_key(model: Model, first_cause: BaseException) -> bool:
    """Whether the call was never sent for want of a key. litellm gives that the status 500 on most routes."""
    import openai  # litellm has loaded it

    if type(first_cause) is openai.OpenAIError:  # Its client would not start. Every later error is of a subclass.
        return True
    if type(first_cause) is not ValueError:
        return False
    missing = _litellm.load().validate_environment(model.name)["missing_keys"]
    return any(name.endswith("_API_KEY") for name in missing)


def _unescaped(body: str) -> str:
    """JSON may spell Chinese in escapes."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), body)


def _causes_of(error: BaseException) -> list[BaseException]:
    causes: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    return causes


def _answered_with(error: Exception, text: str, status: int, body: str, headers: Mapping[str, str]) -> Failure:
    """The failure in an error that the provider sent, or that litellm raised before it sent anything."""
    classes = {kind.__name__ for kind in type(error).__mro__}  # A direct call has not imported litellm's.
    said = f"{text} {body}"
    wait = _wait_asked_for(headers, said)
    rejected = status in (400, 403, 422, 451)
    if "ContentPolicyViolationError" in classes or _FILTERED_WITH_ANY_STATUS.search(said):
        return Failure("filtered", text)
    if rejected and _FILTERED.search(said):
        return Failure("filtered", text)
    if _is_spent(status, said, wait):
        return Failure("funds", text)
    if status in (404, 500) and _NO_TOOLS.search(text):
        return Failure("refused", text)
    if status in (401, 403, 404) or _WRONG_KEY.search(text):
        return Failure("setup", text)
    too_long = "ContextWindowExceededError" in classes or _TOO_LONG.search(text)
    if status == 413 or (rejected and too_long):
        return Failure("too_long", text)
    if rejected:
        return Failure("refused", text, param=getattr(error, "param", None))
    return Failure("transient", text, wait)


def _is_spent(status: int, said: str, wait: float) -> bool:
    """Whether money or a quota has run out, so that no wait of minutes would help."""
    if status == 429 and _DAILY_QUOTA.search(said):
        return True  # Gemini names a delay of seconds even then.
    if status == 429 and _QUOTA_OF_A_MINUTE.search(said):
        return False
    return status == 402 or bool(_NO_FUNDS.search(said)) or bool(_QUOTA.search(said) and not wait)


def _wait_asked_for(headers: Mapping[str, str], said: str) -> float:
    """Seconds, from ``Retry-After`` as a number or a date, or else from the body, where Gemini puts them."""
    retry_after = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after):
        return float(retry_after)
    until = _http_date(retry_after)
    if until:
        # The provider's own clock goes first, since ours may be minutes off.
        now = _http_date(headers.get("date", "")) or dt.datetime.now(dt.UTC)
        return max((until - now).total_seconds(), 0.0)
    return max(map(float, _RETRY_DELAY.findall(said)), default=0.0)


def _http_date(text: str) -> dt.datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC)
