"""The command line, in this process."""

import json

import pytest

from ktdfin.__main__ import main


def command(*arguments):
    """The exit code."""
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def audit_json(folder):
    """Without the provenance, which differs between two ways to the same result."""
    stored = json.loads((folder / "audit.json").read_text("utf-8"))
    stored.pop("provenance", None)
    return stored
