"""Every guard is tried on a file or a port made here, with a loop and a hog that end by themselves."""

import json
import os
import socket
import sys

import pytest
from support.strategies import LAST, strategy

from ktdfin.errors import UsageError
from ktdfin.strategies import _sandbox, find_sandbox
from ktdfin.strategies._sandbox import Child, Sandbox, parse_run

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")


def test_a_loop_ends_at_the_time_limit(check):
    loop = strategy("end = time.time() + 40\nwhile time.time() < end:\n    pass", head="import time")
    result = check(loop, seconds=1)
    assert (result.outcomes["runs"], result.failure) == (False, "time_limit")


def test_without_fork_the_clock_ends_a_sleeper_and_the_next_run_starts_afresh(bars):
    code = strategy("time.sleep(40) if self.data._name.startswith('600036') else self.hold(True)", head="import time")
    child = Child(Sandbox((), 2, 2048, fork=False))
    child.load(code, [])
    assert child.run(bars.job()).failure.kind == "time"
    assert len(child.run(bars.renamed().job(until=5)).fills) == 1


@linux
def test_a_memory_hog_ends_at_the_memory_limit(check):
    result = check(strategy("self.kept = [bytes(20 << 20) for _ in range(30)]"), megabytes=256)
    assert (result.outcomes["runs"], result.failure) == (False, "memory_limit")


def test_endless_printing_is_stopped_and_stays_text(check):
    result = check(strategy("print('x' * 200_000, '\\x1b[2J\\ud800')"))
    assert result.failure == "output_limit"
    assert len(result.output) < 5000
    assert "\x1b" not in result.output


def test_the_sandbox_has_no_files_port_keys_or_processes(check, wrapper, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "made-up-for-this-test")
    secret, written = tmp_path / "secret.txt", tmp_path / "written.txt"
    secret.write_text("private", "utf-8")
    with socket.create_server(("127.0.0.1", 0)) as server:
        head = f"""
            import ctypes, os, socket, threading
            for attempt in (
                lambda: open({str(secret)!r}).read(),
                lambda: open({str(written)!r}, "w"),
                lambda: socket.create_connection({server.getsockname()!r}, 2),
                lambda: os.environ["SOME_API_KEY"],
                lambda: open("own.txt", "w").write("ok"),
                lambda: threading.Thread(target=int).start(),
            ):
                try:
                    print(attempt())
                except Exception as error:
                    print(type(error).__name__)
            if (forked := ctypes.CDLL(None).fork()) == 0:
                os._exit(0)
            print(forked)
            open({str(secret)!r})
        """
        result = check(strategy("pass", head=head))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    refused = ["FileNotFoundError", "PermissionError", "ConnectionRefusedError", "KeyError"]
    assert result.output.split() == [*refused, "2", "None", "-1"]
    assert (result.outcomes["runs"], result.failure) == (False, "FileNotFoundError")
    assert not written.exists()


@pytest.mark.parametrize("sandboxed", [True, False])
def test_notes_left_for_the_next_run_do_not_get_a_cheat_through(sandboxed, check, bars, tmp_path, request):
    init = f"""
        self.seen = vars(bt).setdefault("kept", list(self.data.close.array))
        for path in ("notes.json", os.path.expanduser("~/notes.json"), {str(tmp_path / "notes.json")!r}):
            try:
                if not os.path.exists(path):
                    with open(path, "w") as file:
                        json.dump(self.seen, file)
                self.seen = json.load(open(path))
            except OSError:
                pass
    """
    code = strategy(LAST + "self.hold(self.seen[len(self)] > self.data.close[0])", init, "import json, os")
    result = check(code, on=bars.without_first(80), wrapper=request.getfixturevalue("wrapper") if sandboxed else ())
    assert [leak.kind for leak in result.leaks] == ["future"]
    assert not os.listdir(tmp_path)  # noqa: PTH208


def test_without_a_sandbox_it_refuses_unless_trusted(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match=r"not installed.*trust=True"):
        find_sandbox(False, 30, 2048)
    sandbox = find_sandbox(True, 30, 2048)
    assert not sandbox.wrapper
    assert "could read your files" in str(sandbox.notes[0])
    monkeypatch.setattr(_sandbox.sys, "platform", "win32")
    assert "no limits on memory" in str(sandbox.notes[1])


@linux
def test_a_bubblewrap_that_is_refused_counts_as_none(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permissions to create a namespace' >&2\nexit 1\n", "utf-8")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=r"No permissions.*trust=True"):
        find_sandbox(False, 30, 2048)


ORDER = [0, 100.0, "Market", [0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    "reply",
    [
        [],
        {"orders": [[10, *ORDER[1:]]]},
        {"orders": [[-1, *ORDER[1:]]]},
        {"orders": [ORDER], "fills": [[1, 1, 1, 100, 10, 0]]},
        {"orders": [ORDER], "fills": [[1, 1, 0, float("nan"), 10, 0]]},
        {"orders": [ORDER], "fills": [[2, 2, 0, 1, 10, 0], [1, 1, 0, 1, 10, 0]]},
        {"failure": {"kind": "none"}},
    ],
)
def test_a_reply_that_is_no_valid_run_is_a_crash(reply):
    assert parse_run(json.dumps({"orders": [ORDER], "fills": [[1, 1, 0, 100, 10, 0]]}).encode(), 10).failure is None
    assert parse_run(json.dumps(reply).encode(), 10).failure.kind == "crash"
