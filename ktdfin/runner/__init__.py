"""Episodes, the grid of them, and the run folder that records it."""

from ktdfin.runner._episode import Recorder, open_episode, play
from ktdfin.runner._estimate import plan_run
from ktdfin.runner._folder import RunFolder
from ktdfin.runner._follow import Waiting, followed, waiting_in
from ktdfin.runner._grid import RUN_LEVELS, Episode, Grid
from ktdfin.runner._own_agent import agent_sources
from ktdfin.runner._reader import episode_backtest, read_run
from ktdfin.runner._run import run_grid
from ktdfin.systems.presets import preset_named

__all__ = [
    "RUN_LEVELS",
    "Episode",
    "Grid",
    "Recorder",
    "RunFolder",
    "Waiting",
    "agent_sources",
    "episode_backtest",
    "followed",
    "open_episode",
    "plan_run",
    "play",
    "preset_named",
    "read_run",
    "run_grid",
    "waiting_in",
]
