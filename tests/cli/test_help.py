"""`--help` and `--version`."""

import subprocess
import sys
from importlib.metadata import version

import pytest
import torch

from fedta.cli import COMMANDS
from fedta_sim.lava import install


@pytest.mark.parametrize("command", [command.__name__ for command in COMMANDS])
def test_help_is_plain_and_lists_arguments_once(fedta, command):
    done = fedta(command, "--help")
    assert done.returncode == 0 and "\\" not in done.stdout
    assert done.stdout.lower().count("arguments:") == 1


def test_help_describes_an_argument(fedta):
    assert "A TOML file, or a preset's name. [required]" in " ".join(fedta("run", "--help").stdout.split())


def test_help_imports_nothing_slow():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "fedta", "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--version" in done.stdout and "typer" in imported and imported.isdisjoint({"torch", "numba", "scipy"})


def test_version_installs_no_lava(fedta, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDTA_CACHE", str(tmp_path))
    monkeypatch.setattr(install, "_importable", lambda: False)
    done = fedta("--version")
    assert done.returncode == 0 and done.stdout.startswith(f"fedta {version('fedta')}\n")
    assert f"torch {torch.__version__}\nLava: not installed" in done.stdout and not list(tmp_path.iterdir())
    assert f"Device: {'cuda' if torch.cuda.is_available() else 'cpu'}" in done.stdout


def test_version_names_lava(fedta, lava):
    assert "Lava: lava-nc 0.10.0 and lava-dl 0.6.0\n" in fedta("--version").stdout
