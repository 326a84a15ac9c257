"""What a run would cost, before any call is made."""

import math
from typing import NamedTuple

from ktdfin.agents import AgentMaker, EpisodeState, View, first_request, point_of
from ktdfin.llm import (
    Model,
    Plan,
    Reply,
    Request,
    Usage,
    assumptions_note,
    count_tokens,
    expected_output,
    model_notes,
    other_work,
    priced,
    retirements,
    run_blocking,
    servers_of,
)
from ktdfin.market import Market
from ktdfin.runner._episode import open_episode
from ktdfin.runner._folder import RunFolder, described_agent
from ktdfin.runner._grid import Grid
from ktdfin.storage import changed_sources
from ktdfin.systems.presets import WorkflowAgent, preset_named
from ktdfin.wording import Text

_ACTION_TOKENS = 400
_TOOL_CALL_TOKENS = 40
_ACCOUNT_TOKENS = 500  # twenty holdings and the last fills, which the first step's prompt lacks
_STEPS_WALKED = 3  # by a workflow, whose prompts vary with the news


class _CallSize(NamedTuple):
    model: Model
    input_tokens: int
    output_tokens: int


_StepCalls = list[_CallSize]


def plan_run(
    folder: RunFolder, market: Market, grid: Grid, player: Model | AgentMaker, quick: Model | None = None
) -> Plan:
    """Estimate from the real prompts of each arm's first episode. Nothing is written or sent."""
    steps = dict.fromkeys(grid.modes, 0)
    usage = dict.fromkeys(grid.modes, Usage())
    samples: dict[tuple[str, str], list[_StepCalls]] = {}
    episodes = 0
    models = [each for each in (player, quick) if isinstance(each, Model)]
    changes = []
    if folder.stored_grid():
        changes = folder.obstacles(market, grid, described_agent(player, quick))
        changes += changed_sources(folder.path, servers_of(models))
    for episode in grid.episodes():
        decided = 0 if changes else folder.steps_done(episode) + bool(grid.follow and folder.waiting(episode))
        left = max(grid.steps_in(market, episode) - decided, 0)
        episodes += left > 0
        steps[episode.mode] += left
        if isinstance(player, Model):
            arm = episode.mask, episode.mode
            if arm not in samples:
                samples[arm] = _sample(open_episode(market, grid, episode), grid, player, quick or player)
            usage[episode.mode] += _scaled(samples[arm], left)
    notes = _notes(grid, player, quick) if isinstance(player, Model) else ()
    warnings = (*retirements(models), *other_work(folder.path, changes))
    summary = _summary(episodes, steps, usage)
    return Plan(summary, usage, tuple(map(str, notes)), episodes=episodes, steps=steps, warnings=warnings)


def _summary(episodes: int, steps: dict[str, int], usage: dict[str, Usage]) -> str:
    counted = "1 episode" if episodes == 1 else f"{episodes:,} episodes"
    lines = [f"{counted} and {sum(steps.values()):,} steps to go: about {sum(usage.values(), Usage())}."]
    lines += [f"  {mode}: {steps[mode]:,} steps, {usage[mode]}" for mode in usage if usage[mode].calls]
    return "\n".join(lines)


def _notes(grid: Grid, model: Model, quick: Model | None) -> tuple[Text, ...]:
    notes = [assumptions_note("replies of the usual length" if grid.preset else f"{_ACTION_TOKENS} tokens an action")]
    if "open-research" in grid.modes and grid.preset in (None, "ai-trader"):
        notes.append(f"Research is taken as five tool calls a step. A model may make {grid.max_tool_calls}.")
    notes += model_notes(model)
    if quick:
        notes += model_notes(quick, "--quick-price")
    return tuple(notes)


def _scaled(sample: list[_StepCalls], steps: int) -> Usage:
    """The usage of so many steps like those of the sample."""
    calls = [call for step in sample for call in step]
    total = Usage()
    for model in dict.fromkeys(call.model for call in calls):
        own = [call for call in calls if call.model == model]
        output_tokens = sum(expected_output(model, call.output_tokens) for call in own)
        counts = len(own), sum(call.input_tokens for call in own), output_tokens
        count, tokens_in, tokens_out = (round(count * steps / len(sample)) for count in counts)
        total += priced(model, count, tokens_in, tokens_out)
    return total


def _sample(state: EpisodeState, grid: Grid, deep: Model, quick: Model) -> list[_StepCalls]:
    """The calls of a few steps. A workflow is walked through them with typical replies."""
    periods = state.mask.periods
    if grid.preset is None:
        return [_one_step(View(state, periods.start), grid, deep)]
    workflow = preset_named(grid.preset).workflow(grid)
    sample = []

    async def walk(view: View) -> _StepCalls:
        calls = []

        async def ask(request: Request, key: str, simple: bool) -> Reply:
            conversation, _, turn = key.partition(".")[2].rpartition(".")
            message = {"role": "assistant", "content": workflow.typical_reply(view, conversation, int(turn))}
            calls.append(_CallSize(quick if simple else deep, count_tokens(request), count_tokens(Request([message]))))
            return Reply(message, "stop", Usage())

        await WorkflowAgent(workflow, ask).decide(view)
        return calls

    async def walk_all() -> None:
        for period in periods[:: math.ceil(len(periods) / _STEPS_WALKED)]:
            sample.append(await walk(View(state, period)))

    run_blocking(walk_all())
    return sample


def _one_step(view: View, grid: Grid, model: Model) -> _StepCalls:
    """The calls of one step without a workflow. Each reads the whole conversation again."""
    context = count_tokens(first_request(point_of(view))) + _ACCOUNT_TOKENS
    calls = []
    if view.mode == "open-research":
        for result in _typical_research(view)[: grid.max_tool_calls]:
            calls.append(_CallSize(model, context, _TOOL_CALL_TOKENS))
            context += count_tokens(Request([{"content": result}])) + _TOOL_CALL_TOKENS
    return [*calls, _CallSize(model, context, _ACTION_TOKENS)]


def _typical_research(view: View) -> list[str]:
    snapshot = view.tool("get_stock_snapshot", stock_id=view.universe[0])
    return [view.tool("get_market_context"), view.tool("screen_candidates"), *[snapshot] * 3]
