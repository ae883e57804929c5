import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    """Also let subprocesses import `support`, and give the fake reader its log file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.setenv("READ_LOG", str(tmp_path / "log"))
    Path("log").touch()
