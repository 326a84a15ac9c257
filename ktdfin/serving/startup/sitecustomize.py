"""Runs as each of the agent's Python programs starts, because ktdfin puts this folder on PYTHONPATH.

It sets the clock, leads clients that ignore the proxy's variables to the proxy, and notes the files that are opened. It
runs in the agent's own Python, 3.9 or later, and imports nothing from ktdfin.
"""

from __future__ import annotations

import ctypes
import datetime
import functools
import gc
import importlib.machinery
import importlib.util
import os
import re
import socket
import sys
import time
import traceback
from contextlib import suppress
from typing import Any

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_START_FAILED = 70
_USES_OF_A_FILE = frozenset(("open", "exec", "sqlite3.connect", "os.rename", "os.remove"))
# An installed package is known by its first file alone.
_NOT_THE_AGENTS = re.compile(
    r"^/(proc|sys|dev|etc|usr/share)/|\.pyc|[\\/](site|dist)-packages[\\/](?!\w+[\\/]__init__\.py$)"
)


def _set_clock(offset: float) -> None:
    """Move the clock by so many seconds. It goes on ticking, so that waits and timeouts still end."""
    real_time = time.time
    real_strftime = time.strftime

    def now() -> float:
        return real_time() + offset

    def defaulting_to_now(convert: Any) -> Any:
        return lambda seconds=None: convert(now() if seconds is None else seconds)

    def strftime(layout: str, moment: Any = None) -> str:
        return real_strftime(layout, time.localtime() if moment is None else moment)

    replacements = {name: defaulting_to_now(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")}
    replacements.update(time=now, time_ns=lambda: int(now() * 1e9), strftime=strftime)
    # A plain function would become a method where a class keeps it, as logging's Formatter keeps localtime.
    vars(time).update({name: functools.partial(function) for name, function in replacements.items()})

    utc = datetime.timezone.utc  # noqa: UP017  Python 3.9 has no datetime.UTC.
    _replace(datetime.date, "today", lambda kind: kind.fromtimestamp(now()))
    _replace(datetime.datetime, "now", lambda kind, tz=None: kind.fromtimestamp(now(), tz))
    _replace(datetime.datetime, "utcnow", lambda kind: kind.fromtimestamp(now(), utc).replace(tzinfo=None))


def _replace(kind: type, name: str, method: Any) -> None:
    """Change a built-in type in place. A subclass instead would crash pandas, which relies on the type's layout."""
    gc.get_referents(vars(kind))[0][name] = classmethod(method)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _lead_to_proxy(proxy_port: int, open_ports: set[int], is_closed: bool, log: str) -> None:
    """Send every connection to the proxy, but those to the agent's own servers, and note where each was meant to go."""
    real_lookup = socket.getaddrinfo
    real_listen = socket.socket.listen
    own_ports = {proxy_port, *open_ports}

    def note(host: str, port: object) -> None:
        with suppress(OSError), open(log, "a", encoding="utf-8") as file:  # noqa: PTH123
            print(f"{host}:{port}", file=file)

    def has_server(port: int) -> bool:
        """In a network of the agent's own, whatever listens is one of its programs."""
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                return True
        return False

    def getaddrinfo(host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0) -> Any:
        name = host.decode() if isinstance(host, bytes) else host
        if not name or not port or name in _LOOPBACK or flags & socket.AI_PASSIVE:
            return real_lookup(host, port, family, type, proto, flags)
        note(name, port)
        return real_lookup("127.0.0.1", proxy_port, socket.AF_INET, socket.SOCK_STREAM)

    def listen(self: socket.socket, *backlog: Any) -> None:
        real_listen(self, *backlog)
        if self.family in (socket.AF_INET, socket.AF_INET6):
            own_ports.add(self.getsockname()[1])

    def redirected(connect: Any) -> Any:
        def connect_to_proxy(self: socket.socket, address: Any) -> Any:
            if self.family not in (socket.AF_INET, socket.AF_INET6) or self.type != socket.SOCK_STREAM:
                return connect(self, address)
            host, port = address[:2]
            if host in _LOOPBACK and (port in own_ports or (is_closed and has_server(port))):
                return connect(self, address)
            if self.family == socket.AF_INET6:
                raise ConnectionRefusedError("ktdfin serves the agent over IPv4 alone.")
            note(host, port)
            return connect(self, ("127.0.0.1", proxy_port))

        return connect_to_proxy

    vars(socket)["getaddrinfo"] = getaddrinfo
    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, redirected(getattr(socket.socket, name)))
    setattr(socket.socket, "listen", listen)  # noqa: B010


def _note_files(log: str) -> None:
    """Note the first use of each file that is no part of Python or of the system."""
    library = os.path.dirname(os.__file__) + os.sep  # noqa: PTH120
    seen = {log}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _USES_OF_A_FILE:
            return
        with suppress(OSError, TypeError, ValueError, AttributeError):
            name = arguments[0].co_filename if event == "exec" else arguments[event == "os.rename"]
            path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100
            flags = arguments[2] if event == "open" else 0
            replaces = event.startswith("os.") or flags & os.O_TRUNC
            is_pythons = path.startswith(library) and "site-packages" not in path
            if path in seen or is_pythons or _NOT_THE_AGENTS.search(path) or (flags & os.O_WRONLY and not replaces):
                return
            seen.add(path)
            use = "w" if replaces or not os.path.exists(path) else "r"  # noqa: PTH110
            with open(log, "a", encoding="utf-8", errors="surrogateescape") as file:  # noqa: PTH123
                file.write(f"{use}{path}\n")

    sys.addaudithook(note)


def _run_hidden_sitecustomize() -> None:
    """This file hides any other of its name, which the agent's environment may need."""
    here = os.path.dirname(__file__)  # noqa: PTH120
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != here])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _start() -> None:
    variables = os.environ
    _set_clock(float(variables["KTDFIN_CLOCK_OFFSET"]))
    open_ports = {int(port) for port in variables["KTDFIN_OPEN_PORTS"].split()}
    is_closed = bool(variables["KTDFIN_NETWORK_IS_CLOSED"])
    _lead_to_proxy(int(variables["KTDFIN_PROXY_PORT"]), open_ports, is_closed, variables["KTDFIN_DIALLED"])
    importlib.import_module("_ktdfin_clients").install()
    _note_files(variables["KTDFIN_OPENED"])


if "KTDFIN_PROXY_PORT" in os.environ:
    try:
        _start()
    except Exception:
        # Python would carry on, and the agent would run on the real clock.
        traceback.print_exc()
        os._exit(_START_FAILED)
    _run_hidden_sitecustomize()
