"""One masked episode, served over the Model Context Protocol."""

import logging
from dataclasses import replace
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from ktdfin.agents import (
    TOOLS,
    ActionError,
    ToolError,
    call_tool,
    first_request,
    parse_action,
    point_of,
    render,
    tool_schemas,
)
from ktdfin.errors import KtdfinError
from ktdfin.runner import Recorder
from ktdfin.wording import printable

_TODAY = "ktdfin://today"
_ABOUT_TODAY = "The rules, the date, the account and the universe."
_LOOP = "Each accepted submit_action moves to the next step and returns its prompt. Go on until the episode is over."
_GET_TODAY = "get_today"
# Some clients keep only the first 2,048 characters of these, so the prompt itself comes from a tool.
_INSTRUCTIONS = (
    f"You manage a stock portfolio, one step at a time. Call {_GET_TODAY} first: it gives the rules, the date, your "
    f"account and the stocks that you may trade. Research with the other tools, then call submit_action. {_LOOP}"
)
_OVER = "The episode is over. There is nothing more to do."
_STOPPED = "The episode was stopped, and the server's log says why. Finished steps are stored."
_log = logging.getLogger("ktdfin.mcp")


class McpEpisode:
    """The tools of one episode. Every text passes the runner's guard, and no error repeats the client's words.

    Attributes
    ----------
    failure
        What stopped the episode. Its message may hold a hidden name, so the client is not shown it.
    """

    def __init__(self, recorder: Recorder, max_tool_calls: int) -> None:
        self._recorder = recorder
        self._most_calls = max_tool_calls
        self._view = None if recorder.finished else recorder.view()
        self._calls = self._bad_calls = 0
        self.failure: KtdfinError | None = None

    def today(self, with_rules: bool = True) -> str:
        if self._view is None:
            return _OVER
        system, prompt = (message["content"] for message in first_request(point_of(self._view)).messages)
        step = f"Step {self._view.step + 1} of {len(self._recorder.state.mask.periods)}."
        return "\n\n".join([*([system, _LOOP] if with_rules else []), step, prompt])

    def call(self, name: str, arguments: dict[str, Any] | None) -> tuple[str, bool]:
        """A tool's answer, and whether it is an error."""
        try:
            if self.failure is None:
                text, failed = self._answer(name, arguments or {})
                return self._recorder.state.guard.check(text), failed
        except KtdfinError as error:
            self.failure = error
            _log.error(printable(error.message))
        return _STOPPED, True

    def _answer(self, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        view = self._view
        if view is None:
            return _OVER, True
        if name == _GET_TODAY:
            return self.today(), False
        if name == "submit_action":
            try:
                action = parse_action(arguments, point_of(view))
            except ActionError as error:
                return f"Error: {error} Nothing was traded. Send the whole action again.", True
            self._recorder.submit(view, replace(action, tool_calls=self._calls, bad_tool_calls=self._bad_calls))
            self._view = None if self._recorder.finished else self._recorder.view()
            self._calls = self._bad_calls = 0
            return self.today(with_rules=False), False
        if self._calls >= self._most_calls:
            return "Error: Research is over for this step. Call submit_action now.", True
        self._calls += 1
        try:
            return render(call_tool(point_of(view), name, arguments)), False
        except ToolError as error:
            self._bad_calls += 1
            return f"Error: {error}", True


def server_for(served: McpEpisode) -> Server:
    """Handlers never wait, so calls that a client sends together still take their turns."""
    tools = [
        types.Tool(
            name=function["name"],
            description=function["description"],
            input_schema=function["parameters"],
            annotations=types.ToolAnnotations(read_only_hint=function["name"] in TOOLS, open_world_hint=False),
        )
        for function in (schema["function"] for schema in tool_schemas())
    ]
    tools.append(
        types.Tool(
            name=_GET_TODAY,
            description=f"{_ABOUT_TODAY} Call it first. It does not count as research.",
            input_schema={"type": "object", "properties": {}},
            annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
        )
    )

    def today(asked: str, known: str) -> str:
        if asked != known:
            raise MCPError(types.INVALID_PARAMS, f"There is only {known}.")
        return _STOPPED if served.failure else served.today()

    async def list_tools(_: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        text, failed = served.call(params.name, params.arguments)
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    async def list_prompts(_: Any, params: Any) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[types.Prompt(name="trade", description=_ABOUT_TODAY)])

    async def get_prompt(_: Any, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        content = types.TextContent(text=today(params.name, "trade"))
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])

    async def list_resources(_: Any, params: Any) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[types.Resource(uri=_TODAY, name="today", description=_ABOUT_TODAY)])

    async def read_resource(_: Any, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        text = today(str(params.uri), _TODAY)
        return types.ReadResourceResult(contents=[types.TextResourceContents(uri=_TODAY, text=text)])

    return Server(
        "ktdfin",
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_list_resources=list_resources,
        on_read_resource=read_resource,
    )


async def serve_on_stdio(server: Server) -> None:
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())
