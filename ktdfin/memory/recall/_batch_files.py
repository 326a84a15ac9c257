"""Questions out to a file and replies back in, for a model behind a batch API or with no API at all."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ktdfin.errors import DataError, UsageError
from ktdfin.llm import Model, Reply, Request, Usage, effort_in_own_terms, longest_possible_reply, reasoning_tokens
from ktdfin.storage import write_text
from ktdfin.tables import TableOptions, decode, listed, read_table, shown

_LARGEST = 200_000_000  # bytes of replies
_ANTHROPIC_MAX_TOKENS = 8192  # for a reply without reasoning. That API requires a limit.
_NO_BATCH_API = ("deepseek", "openrouter", "ollama", "ollama_chat", "vertex_ai", "bedrock")
_ROLES = {
    "id": ["id", "custom_id", "key", "编号"],
    "answer": ["answer", "reply", "response", "output", "completion", "回答", "答案"],
}
_CUT_OFF = {"length", "max_tokens", "MAX_TOKENS"}
_FILTERED = {"content_filter", "refusal", "SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "RECITATION"}


def check_questions_path(path: Path, model_is_named: bool) -> None:
    """Refuse a path before anything is written. A filled-in table may be the only copy of its answers."""
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise UsageError(
            f"`--questions` is {path}. End it in .jsonl for a provider's batch API, or in .csv for a table."
        )
    if path.suffix.lower() == ".jsonl" and not model_is_named:
        raise UsageError("A batch file names its model. Pass `--model`, or write a .csv table instead.")
    if path.exists():
        raise UsageError(f"{path} exists, and may hold answers. Delete it, or give `--questions` a new name.")


def write_questions(path: Path, requests: Mapping[str, Request], model: Model) -> None:
    """`requests` are by id. The layout of a .jsonl file is that of the model's provider."""
    if path.suffix.lower() == ".jsonl":
        lines = (_batch_line(identifier, request, model) for identifier, request in requests.items())
        write_text(path, "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))
        return
    prompts = ["\n\n".join(message["content"] for message in request.messages) for request in requests.values()]
    table = pd.DataFrame({"id": list(requests), "prompt": prompts, "answer": ""})
    # Without the byte order mark, Excel garbles Chinese names.
    write_text(path, "\ufeff" + table.to_csv(index=False, lineterminator="\n"))


def how_to_submit(path: Path, model: Model) -> str:
    """A sentence and a space, for a batch file that cannot simply be uploaded."""
    provider, _ = _provider_and_name(model)
    if path.suffix.lower() != ".jsonl":
        return ""
    if provider == "anthropic":
        return "Anthropic takes no file, so pass the lines as the `requests` of a message batch. "
    if provider in _NO_BATCH_API:
        return f"ktdfin knows no batch API of {provider}, so these lines are in OpenAI's layout. "
    return ""


def _provider_and_name(model: Model) -> tuple[str, str]:
    provider, _, name = model.name.partition("/") if "/" in model.name else ("", "", model.name)
    if provider in ("", "vertex_ai") and name.startswith("gemini"):
        return "gemini", name
    return provider or ("anthropic" if name.startswith("claude") else "openai"), name


def _batch_line(identifier: str, request: Request, model: Model) -> dict[str, Any]:
    """No temperature is sent. A model that refuses one would fail the whole batch, hours later."""
    provider, name = _provider_and_name(model)
    effort = effort_in_own_terms(model)
    system, user = (message["content"] for message in request.messages)
    if provider == "anthropic":
        longest = longest_possible_reply(model) if reasoning_tokens(model) else _ANTHROPIC_MAX_TOKENS
        parameters = {
            "model": name,
            "max_tokens": model.max_tokens or longest,
            "system": system,
            "messages": [{"role": "user", "content": user}],
        }
        return {"custom_id": identifier, "params": parameters | effort}
    if provider == "gemini":
        content: dict[str, Any] = {
            "system_instruction": {"parts": [{"text": system}]},
            "contents": [{"role": "user", "parts": [{"text": user}]}],
        }
        settings = effort | ({"max_output_tokens": model.max_tokens} if model.max_tokens else {})
        if settings:
            content["generation_config"] = settings
        return {"key": identifier, "request": content}
    body: dict[str, Any] = {"model": name, "messages": list(request.messages), **effort}
    if model.max_tokens:
        by_openai = provider in ("openai", "azure") and not model.api_base
        body["max_completion_tokens" if by_openai else "max_tokens"] = model.max_tokens
    return {"custom_id": identifier, "method": "POST", "url": "/v1/chat/completions", "body": body}


def read_replies(path: Path) -> dict[str, Reply]:
    """The replies in a batch's output or in a table, by id. A failed request or a blank cell has none."""
    replies: dict[str, Reply] = {}
    rows = _batch_rows(path) if path.suffix.lower() in (".jsonl", ".ndjson") else _table_rows(path)
    for where, identifier, reply in rows:
        if reply is None or reply.empty:
            continue
        if replies.setdefault(identifier, reply).text != reply.text:
            raise DataError(f"{path} has a second, different answer for {shown(identifier)} on {where}. Keep one.")
    if not replies:
        raise DataError(f"{path} holds no answers. Give the batch's output file, or fill in the table's answer column.")
    return replies


def _table_rows(path: Path) -> Iterator[tuple[str, str, Reply | None]]:
    table = read_table(path, _ROLES, TableOptions())
    if not (table.has("id") and table.has("answer")):
        raise DataError(f"{path} needs a column headed id and one headed answer. It has {listed(table.headers)}.")
    for row, (identifier, answer) in enumerate(zip(table.text("id"), table.text("answer"), strict=True)):
        yield table.where(row), identifier, _reply(answer, "stop")


def _batch_rows(path: Path) -> Iterator[tuple[str, str, Reply | None]]:
    try:
        if path.stat().st_size > _LARGEST:
            raise DataError(f"{path} is larger than {_LARGEST // 10**6} MB, the most that is read. Split it.")
        text, _ = decode(str(path), path.read_bytes(), None)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            yield f"line {number}", str(record.get("custom_id") or record.get("key") or record["id"]), _reply_in(record)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise DataError(
                f"{path} line {number} is not a line of a batch's output from OpenAI, Anthropic or Gemini. "
                'Download the output again, or write each line as {"id": ..., "answer": ...}.'
            ) from error


def _reply_in(record: dict[str, Any]) -> Reply | None:
    if "answer" in record:
        answer = record["answer"]
        return _reply(json.dumps(answer) if isinstance(answer, dict | list) else str(answer or ""), "stop")
    if "result" in record:
        return _from_anthropic(record["result"])
    response = record.get("response")
    if not response:
        return None
    if "key" in record:
        return _from_gemini(response)
    return _from_openai(response["body"]) if response.get("status_code", 200) == 200 else None


def _from_openai(body: dict[str, Any]) -> Reply:
    choice = body["choices"][0]
    usage = body.get("usage") or {}
    finish = "refusal" if choice["message"].get("refusal") else choice.get("finish_reason")
    return _reply(choice["message"].get("content"), finish, usage.get("prompt_tokens"), usage.get("completion_tokens"))


def _from_anthropic(result: dict[str, Any]) -> Reply | None:
    if result["type"] != "succeeded":
        return None
    message = result["message"]
    usage = message.get("usage") or {}
    text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
    return _reply(text, message.get("stop_reason"), usage.get("input_tokens"), usage.get("output_tokens"))


def _from_gemini(response: dict[str, Any]) -> Reply:
    """A prompt that was blocked has no candidates."""
    candidate = (response.get("candidates") or [{"finishReason": "SAFETY"}])[0]
    usage = response.get("usageMetadata") or {}
    parts = (candidate.get("content") or {}).get("parts") or []
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    return _reply(text, candidate.get("finishReason"), usage.get("promptTokenCount"), usage.get("candidatesTokenCount"))


def _reply(text: str | None, finish: str | None, tokens_in: int | None = 0, tokens_out: int | None = 0) -> Reply:
    usage = Usage(1, int(tokens_in or 0), int(tokens_out or 0))
    if finish in _FILTERED:
        return Reply({"role": "assistant"}, "content_filter", usage)
    return Reply({"role": "assistant", "content": text or ""}, "length" if finish in _CUT_OFF else "stop", usage)
