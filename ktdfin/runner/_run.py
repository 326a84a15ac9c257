"""Filling a run folder."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from ktdfin.agents import Agent, AgentMaker, ModelAgent
from ktdfin.errors import users_code
from ktdfin.llm import ENOUGH_CUT_OFF, AskModel, Limits, Model, Reply, Request, Session, cut_off_error, servers_of
from ktdfin.market import Market
from ktdfin.runner._episode import Record, Recorder, open_episode, play
from ktdfin.runner._estimate import plan_run
from ktdfin.runner._folder import RunFolder, described_agent
from ktdfin.runner._follow import follow
from ktdfin.runner._grid import Episode, Grid
from ktdfin.storage import Journal, read_journal
from ktdfin.systems.presets import WorkflowAgent, preset_named

_ENOUGH_FAILED_STEPS = 3


def run_grid(
    folder: RunFolder,
    market: Market,
    grid: Grid,
    player: Model | AgentMaker,
    limits: Limits | None,
    extend: bool = False,
    show_progress: bool = False,
    quick: Model | None = None,
    sources: Mapping[str, str] | None = None,
) -> None:
    """Play every episode that the folder does not hold yet. The caller has claimed the folder.

    `quick` takes the calls for which a preset's workflow does not need `player`. `sources` are those of a user's own
    agent.
    """
    # Whatever the settings make impossible should fail before anything is paid for.
    for episode in grid.episodes():
        if episode.seed == 0:
            open_episode(market, grid, episode)
    model = player if isinstance(player, Model) else None
    models = [each for each in (model, quick) if each]
    made_from = {**servers_of(models), **(sources or {})}
    folder.prepare(
        market, grid, described_agent(player, quick), extend, made_from, bool(limits and limits.resume_anyway)
    )

    lengths = {episode: grid.steps_in(market, episode) for episode in grid.episodes()}
    done = {episode: folder.steps_done(episode) for episode in lengths}
    session = Session(folder.path, limits, show_progress)
    if model and show_progress and any(done[episode] < lengths[episode] for episode in lengths):
        session.announce(plan_run(folder, market, grid, model, quick).total)
    watch = _CutOffWatch(folder, session, models)

    def model_agent(model: Model, ask_session: AskModel) -> Agent:
        async def ask_model(asked: Model, request: Request, key: str) -> Reply:
            watch.check()
            return await ask_session(asked, request, key)

        async def ask(request: Request, key: str, simple: bool) -> Reply:
            return await ask_model(quick if quick and simple else model, request, key)

        if grid.preset:
            return WorkflowAgent(preset_named(grid.preset).workflow(grid), ask)
        return ModelAgent(ask_model, model, grid.max_tool_calls)

    async def work(episode: Episode) -> None:
        with ExitStack() as files:
            agent: Agent
            if isinstance(player, Model):
                agent = model_agent(player, files.enter_context(session.recording(episode.name)))
            else:
                with users_code("The agent"):
                    agent = player.make()
            resumed = done[episode] and (grid.follow or getattr(agent, "stateless", False))
            stored = list(read_journal(folder.steps_of(episode))) if resumed else []
            journal = files.enter_context(Journal(folder.steps_of(episode), restart=not stored))

            def write(record: Record) -> None:
                journal.append(record)
                watch.note(record)

            recorder = Recorder(open_episode(market, grid, episode), write, stored[:1] if grid.follow else stored)
            if grid.follow:
                await follow(recorder, agent, stored[1:], folder, episode, progress.advance)
            else:
                progress.advance(recorder.steps - done[episode])
                await play(recorder, agent, progress.advance)

    with session.progress(player.name, sum(lengths.values()), sum(done.values())) as progress:
        session.run([episode for episode in lengths if done[episode] < lengths[episode]], work)


class _CutOffWatch:
    """Stops a run whose model gets through its research, and is cut off whenever it comes to decide.

    The session stops by itself only if no reply at all is whole.
    """

    def __init__(self, folder: RunFolder, session: Session, models: Sequence[Model]) -> None:
        self._session = session
        self._models = models
        self._decided = 0
        self._failed = 0
        if any(session.tally(model).cut_off for model in models):
            for episode in folder.grid().episodes():
                for record in read_journal(folder.steps_of(episode)):
                    self.note(record)

    def note(self, record: Record) -> None:
        """Take in a line of an episode's record."""
        self._failed += record.get("failed") is True
        self._decided += record.get("failed") is False

    def check(self) -> None:
        """Raise before a call that would be paid for in vain."""
        if self._decided or self._failed < _ENOUGH_FAILED_STEPS:
            return
        for model in self._models:
            cut_off = self._session.tally(model).cut_off
            if cut_off >= ENOUGH_CUT_OFF:
                what_happened = f"No step has been decided, and {cut_off:,} replies of {model.name} were cut off"
                raise cut_off_error(model, what_happened)
