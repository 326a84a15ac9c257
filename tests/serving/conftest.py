import shutil
from pathlib import Path

import pytest
from support.server import ScriptedModel
from support.verifying import follows_the_trend


@pytest.fixture
def model(tmp_path, monkeypatch):
    (tmp_path / "agent").mkdir()
    shutil.copy(Path(__file__).with_name("agent.py"), tmp_path / "agent")
    monkeypatch.chdir(tmp_path / "agent")
    with ScriptedModel(follows_the_trend) as server:
        monkeypatch.setenv("MODEL_URL", server.url)
        yield server
