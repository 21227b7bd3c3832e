import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working folder with a finished run, its logs, and some configs."""
    shutil.copytree(FIXTURES / "format-2/finished", tmp_path / "run")
    shutil.copytree(FIXTURES / "format-2/logs", tmp_path / "logs")
    for name in ("format-2/logs.toml", "format-1/base.toml", "format-1/sweep.toml"):
        shutil.copy(FIXTURES / name, tmp_path)
    monkeypatch.chdir(tmp_path)
