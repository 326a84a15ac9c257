"""A model as an agent: one conversation per step."""

from dataclasses import replace
from typing import Any

from ktdfin.agents._action import Action, ActionError, parse_action
from ktdfin.agents._decision_point import DecisionPoint
from ktdfin.agents._prompts import opening_message, system_message
from ktdfin.agents._tools import SUBMIT, ToolError, call_tool, render, tool_schemas
from ktdfin.agents._view import View, point_of
from ktdfin.llm import (
    AskModel,
    ContextFull,
    Message,
    Model,
    Reply,
    Request,
    ToolCall,
    json_objects,
    without_signed_thinking,
)

_CORRECTIONS = 2
_SUBMIT_NOW = f"Research is over for this step. Call {SUBMIT} now."
_DROPPED = "(dropped to make room)"


def first_request(point: DecisionPoint) -> Request:
    system = point.guard.check_fixed(system_message(point.mode))
    opening = point.guard.check(opening_message(point))
    messages = [{"role": "system", "content": system}, {"role": "user", "content": opening}]
    return Request(messages, tool_schemas() if point.mode == "open-research" else ())


class ModelAgent:
    """Calls are stored under ``STEP.CALL``, so a step that was cut off replays for free."""

    stateless = True

    def __init__(self, ask: AskModel, model: Model, max_tool_calls: int = 99) -> None:
        self._ask = ask
        self._model = model
        self._max_tool_calls = max_tool_calls

    async def decide(self, view: View) -> Action:
        talk = _Conversation(point_of(view), self._max_tool_calls)
        for number in range(2 * self._max_tool_calls + 2 * _CORRECTIONS + 4):
            try:
                reply = await self._ask(self._model, talk.request(), f"{view.step}.{number}")
            except ContextFull:
                if not talk.make_room():
                    raise
                continue
            # A filter would stop the same prompt again, so no correction is sent.
            action = Action(failed=True) if reply.filtered else talk.hear(reply)
            if action:
                break
        else:
            action = Action(failed=True)
        return replace(action, tool_calls=talk.tool_calls, bad_tool_calls=talk.bad_tool_calls)


class _Conversation:
    """Everything that we add passes the guard. The model's own words go back to it as they came."""

    def __init__(self, point: DecisionPoint, max_tool_calls: int) -> None:
        opening = first_request(point)
        self._point = point
        self._tools = opening.tools
        self._messages = list(opening.messages)
        self._allowance = max_tool_calls if self._tools else 0
        self._mistakes = self.tool_calls = self.bad_tool_calls = 0

    @property
    def _researching(self) -> bool:
        return self.tool_calls < self._allowance

    def request(self) -> Request:
        return Request(tuple(self._messages), self._tools, SUBMIT if self._tools and not self._researching else None)

    def hear(self, reply: Reply) -> Action | None:
        """The step's action once there is one; until then, answer the reply."""
        self._messages.append(reply.for_history())
        calls = reply.tool_calls or written_calls(reply.text)
        researching = self._researching
        if not calls and researching:
            # Prose after research is a model's way of saying that it is done, and no mistake.
            self._allowance = 0
        mistaken = not researching
        for call in calls or ([] if researching else [ToolCall(None, SUBMIT, None)]):
            if call.name != SUBMIT:
                self._add(self._research(call), call.id)
                continue
            try:
                return parse_action(call.arguments, self._point)
            except ActionError as error:
                mistaken = True
                self._add(f"Error: {error} Nothing was traded. Send the whole action again.", call.id)
        self._mistakes += mistaken
        if researching and not self._researching:
            self._add(_SUBMIT_NOW, None)
        return Action(failed=True) if self._mistakes > _CORRECTIONS else None

    def make_room(self) -> bool:
        """Drop the older half of our answers and end the research. False when there is nothing left to drop."""
        ours = [at for at, each in enumerate(self._messages[2:], 2) if each["role"] != "assistant"]
        long = [at for at in ours if len(self._messages[at]["content"]) > len(_SUBMIT_NOW)]
        for at in long[: (len(long) + 1) // 2]:
            self._messages[at] = self._messages[at] | {"content": _DROPPED}
        self._messages = [without_signed_thinking(message) for message in self._messages]
        if long and self._researching:
            self._allowance = 0
            self._add(_SUBMIT_NOW, None)
        return bool(long)

    def _research(self, call: ToolCall) -> str:
        if not self._researching:
            return f"Error: {_SUBMIT_NOW}" if self._tools else "Error: There are no tools. Reply with the action."
        self.tool_calls += 1
        try:
            return render(call_tool(self._point, call.name, call.arguments))
        except ToolError as error:
            self.bad_tool_calls += 1
            return f"Error: {error}"

    def _add(self, text: str, call_id: str | None) -> None:
        message: Message = {"role": "user"} if call_id is None else {"role": "tool", "tool_call_id": call_id}
        text = self._point.guard.check(text)
        # Some chat templates refuse two user messages in a row.
        if call_id is None and self._messages[-1]["role"] == "user":
            text = f"{self._messages.pop()['content']}\n\n{text}"
        self._messages.append(message | {"content": text})


def written_calls(text: str) -> list[ToolCall]:
    """Calls that a model wrote as JSON text. Of several actions, the last is the one it means."""
    calls = [call for call in map(_as_call, json_objects(text)) if call]
    return [call for call in calls if call.name == SUBMIT][-1:] or calls


def _as_call(value: dict[str, Any]) -> ToolCall | None:
    if "orders" in value or "overall_reason" in value:
        return ToolCall(None, SUBMIT, value)
    name = value.get("tool", value.get("name"))
    arguments = value.get("arguments", value.get("parameters", {}))
    if isinstance(arguments, str):
        arguments = next(iter(json_objects(arguments)), None)
    return ToolCall(None, name, arguments if isinstance(arguments, dict) else None) if isinstance(name, str) else None
