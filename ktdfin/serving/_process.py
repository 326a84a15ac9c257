"""One start of the agent: its variables, its clock and its network."""

import asyncio
import datetime as dt
import functools
import os
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

from ktdfin.gateway import Tunnel, tunnel_variables
from ktdfin.serving._workspace import Workspace

_LAUNCHER = (sys.executable, "-I", str(Path(__file__).with_name("_launcher.py")))
_STARTUP = Path(__file__).with_name("startup")
_PORT_IN_OWN_NETWORK = 18787
_POLL = 0.02  # seconds

_IN_HOME = {
    "HOME": "",
    "USERPROFILE": "",
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "LOCALAPPDATA": "AppData/Local",
    "APPDATA": "AppData/Roaming",
    "TMPDIR": "tmp",
    "TEMP": "tmp",
    "TMP": "tmp",
}
# These would move TradingAgents' memory and bars out of the fresh home.
_SHARED_FOLDERS = ("TRADINGAGENTS_RESULTS_DIR", "TRADINGAGENTS_CACHE_DIR", "TRADINGAGENTS_MEMORY_LOG_PATH")
# Clients refuse to start without a vendor's key, and the served bars need none.
_VENDOR_KEYS = ("TUSHARE_TOKEN", "ALPHA_VANTAGE_API_KEY", "FINANCIAL_DATASETS_API_KEY")


@dataclass(frozen=True)
class Launch:
    """A command, and the moment that its clock shows in the market's time zone."""

    command: Sequence[str]
    clock: dt.datetime
    zone: str


@functools.cache
def can_close_network() -> bool:
    """Whether this system lets each agent have a network of its own, in which only ktdfin answers."""
    if sys.platform != "linux":
        return False
    ours, theirs = socket.socketpair()
    with ours, theirs:
        trial = [*_LAUNCHER, str(theirs.fileno()), str(_PORT_IN_OWN_NETWORK)]
        return not subprocess.run(trial, pass_fds=[theirs.fileno()], capture_output=True, check=False).returncode


async def run_agent(
    launch: Launch, workspace: Workspace, tunnel: Tunnel, open_ports: Sequence[int], variables: Mapping[str, str]
) -> int:
    """Run it to its end, and return its exit code. `open_ports` are this machine's services that it may reach.

    `variables` are the user's own.
    """
    with ExitStack() as stack:
        log = stack.enter_context(workspace.log.open("ab"))
        if can_close_network():
            port = _PORT_IN_OWN_NETWORK
            ours, theirs = map(stack.enter_context, socket.socketpair())
            network = [str(theirs.fileno()), " ".join(map(str, [port, *open_ports]))]
            inherited = [theirs.fileno()]
        else:
            listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=2048))]
            port = listeners[0].getsockname()[1]
            network = ["", ""]
            inherited = []
        launcher = subprocess.Popen(
            [*_LAUNCHER, *network, str(workspace.root), *map(workspace.moved, launch.command)],
            cwd=workspace.folder,
            env=_environment(launch, workspace, port, open_ports, variables),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=subprocess.STDOUT,
            pass_fds=inherited,
            start_new_session=True,
        )
        assert launcher.stdin is not None
        serving = []
        try:
            if inherited:
                theirs.close()
                _, received, _, _ = await asyncio.to_thread(socket.recv_fds, ours, 1, 1 + len(open_ports))
                listeners = [stack.enter_context(socket.socket(fileno=each)) for each in received]
            targets = ["", *(f"127.0.0.1:{each}" for each in open_ports)]
            serving = [asyncio.create_task(tunnel.accept(*pair)) for pair in zip(listeners, targets, strict=False)]
            while launcher.poll() is None:
                await asyncio.sleep(_POLL)
        finally:
            with suppress(OSError), launcher.stdin:
                launcher.stdin.write(b".")  # The launcher now ends whatever still runs.
            for task in serving:
                task.cancel()
            await asyncio.gather(*serving, asyncio.to_thread(launcher.wait), return_exceptions=True)
        return launcher.returncode


def _environment(
    launch: Launch, workspace: Workspace, port: int, open_ports: Sequence[int], users_own: Mapping[str, str]
) -> dict[str, str]:
    variables = dict.fromkeys(_VENDOR_KEYS, "served-by-ktdfin") | _installed_tools()
    variables |= {name: value for name, value in users_own.items() if name not in _SHARED_FOLDERS}
    variables = tunnel_variables(variables, port, workspace.certificate)
    for name, inside in _IN_HOME.items():
        (workspace.home / inside).mkdir(parents=True, exist_ok=True)
        variables[name] = str(workspace.home / inside)

    # Windows ignores TZ, so there the clock shows the moment in the machine's own zone.
    clock = launch.clock
    if os.name != "nt":
        variables["TZ"] = launch.zone
        clock = clock.replace(tzinfo=ZoneInfo(launch.zone))
    search_path = [str(_STARTUP), *map(workspace.moved, users_own.get("PYTHONPATH", "").split(os.pathsep))]
    return variables | {
        "PWD": str(workspace.folder),
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "PYTHONHASHSEED": users_own.get("PYTHONHASHSEED", "0"),  # Sets then have one order, so prompts repeat.
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "KTDFIN_CLOCK_OFFSET": str(clock.timestamp() - time.time()),
        "KTDFIN_PROXY_PORT": str(port),
        "KTDFIN_OPEN_PORTS": " ".join(map(str, open_ports)),
        "KTDFIN_NETWORK_IS_CLOSED": "1" if can_close_network() else "",
        "KTDFIN_DIALLED": str(workspace.dialled),
        "KTDFIN_OPENED": str(workspace.opened),
    }


def _installed_tools() -> dict[str, str]:
    """Programs, packages and model files that live in the real home. They hold no market's data."""
    home = Path.home()
    return {
        "PYTHONUSERBASE": site.getuserbase(),
        "PYENV_ROOT": str(home / ".pyenv"),
        "UV_CACHE_DIR": str(home / ".cache" / "uv"),
        "UV_PYTHON_INSTALL_DIR": str(home / ".local" / "share" / "uv" / "python"),
        "HF_HOME": str(home / ".cache" / "huggingface"),
        "TIKTOKEN_CACHE_DIR": str(Path(tempfile.gettempdir(), "data-gym-cache")),
    }
