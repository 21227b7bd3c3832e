"""What differs on Windows and macOS, as far as any machine can show it."""

import ast
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from dataclasses import replace
from importlib.metadata import packages_distributions
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

from fedta.support.system import command_line
from fedta_export import atomic, write_netx
from fedta_hardware import Geometry, Layer
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_sim import Frames
from fedta_sim.lava import LavaError, process, runner
from tests.support.networks import network_of, our_trace, random_job
from tests.support.processes import Site, all_gone

ROOT = Path(__file__).parent.parent
LIKE_WINDOWS = {"PYTHONPATH": str(ROOT / "tests/support/like_windows"), "PYTHONWARNDEFAULTENCODING": "1"}


@pytest.fixture
def lava_like_windows(lava, monkeypatch):
    monkeypatch.syspath_prepend(LIKE_WINDOWS["PYTHONPATH"])  # the worker is given this process's path


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("import os; os.killpg", "AttributeError"),
        ("import resource", "ModuleNotFoundError"),
        ("open('10:30.txt', 'wb')", "forbids this name"),
        ("import os; file = open('a', 'wb'); os.remove('a')", "PermissionError"),
        ("from pathlib import Path; __name__ = 'fedta'; Path('a').write_text('')", "EncodingWarning"),
    ],
)
def test_the_rules_of_windows_are_enforced(code, error, tmp_path):
    if error == "PermissionError" and sys.platform == "darwin":
        pytest.skip("open files are looked up in /proc")
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | LIKE_WINDOWS, capture_output=True, text=True
    )
    assert done.returncode == 1 and (error in done.stderr or sys.platform == "win32")


def test_a_whole_run_under_the_rules_of_windows(lava, small_config, tmp_path):
    settings = ["federation.resolutions=[1]", "federation.rounds=2", "federation.local_epochs=1", "model.hidden=[8]"]
    command = [sys.executable, "-m", "fedta", "run", small_config, *(f"--set={setting}" for setting in settings)]
    environment = os.environ | LIKE_WINDOWS | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stderr
    (entry,) = json.loads((tmp_path / "runs/small/results.json").read_bytes())["resolutions"]
    assert entry["lava"]["samples"] == 8 and entry["lava"]["mismatches"] == 0


def test_the_patches_reach_spawned_processes(lava_like_windows, tmp_path):
    """A wide image needs the patch of the conv, and the dense layer after it that of the flattening."""
    geometry = Geometry((1, 3, 130), 1, (3, 3), padding=(0, 1))
    job = random_job(0, "plain", tmp_path)
    neuron = job.network.layers[0].neuron
    conv = Layer(np.full((1, 1, 3, 3), 254, np.int32), np.zeros(1, np.int32), neuron, geometry=geometry)
    readout = Layer(np.full((2, 130), 2, np.int32), np.zeros(2, np.int32), INTEGRATOR)
    network = network_of([conv, readout])
    write_netx(network, job.path)
    job = replace(job, network=network, frames=Frames.from_dense(np.ones((1, 4, 390), int)))
    (trace,) = runner.run_jobs([job])
    assert trace.readout.all() and not len(our_trace(job).mismatches(trace))


def test_a_crash_in_a_spawned_process_is_reported(lava_like_windows, tmp_path):
    network = network_of([Layer(np.full((2, 3), 2, np.int32), np.zeros(2, np.int32), INTEGRATOR)])
    job = runner.LavaJob(tmp_path / "a.net", network, Frames.from_dense(np.ones((1, 2, 3), int)))
    write_netx(network, job.path)
    with h5py.File(job.path, "r+") as file:
        del file["layer/0/neuron/vDecay"]
        file["layer/0/neuron/vDecay"] = np.ones(99, np.int32)
    with pytest.raises(LavaError, match="could not be broadcast"):
        runner.run_jobs([job])


LONG_CHECK = """
import sys, numpy as np
from fedta_export import read_netx
from fedta_sim import Frames
from fedta_sim.lava import run_lava

run_lava(sys.argv[1], Frames.from_dense(np.ones((1, 100_000, read_netx(sys.argv[1]).layers[0].inputs), int)))
"""


def test_lava_ends_when_fedta_is_killed(lava, tmp_path):
    path = random_job(0, "plain", tmp_path).path
    with Site(tmp_path) as site:
        site.environment = process.lava_environment() | {"TMPDIR": str(tmp_path)}
        check = site.start(sys.executable, "-c", LONG_CHECK, path)
        while len(family := check.family()) < 8:
            assert psutil.wait_procs(family[:1], 0.1)[1], check.text
        check.kill()
        check.wait()
        assert all_gone(family, 60)


def test_lava_with_few_open_files(lava, tmp_path):
    resource = pytest.importorskip("resource")
    job, limits = random_job(0, "plain", tmp_path), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 30, limits[1]))
    try:
        (trace,) = runner.run_jobs([job])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not len(our_trace(job).mismatches(trace))


@pytest.mark.parametrize(("refusals", "kept"), [(2, "new"), (99, "old")])
def test_a_file_that_a_reader_holds_is_waited_for(tmp_path, monkeypatch, refusals, kept):
    atomic.write_text(tmp_path / "a", "old")
    rename, waits = Path.replace, []

    def refuse(source, target):
        if len(waits) < refusals:
            raise PermissionError(13, "Access is denied")
        rename(source, target)

    monkeypatch.setattr(Path, "replace", refuse)
    monkeypatch.setattr(atomic, "sleep", waits.append)
    if kept == "new":
        atomic.write_text(tmp_path / "a", "new")
    else:
        with pytest.raises(PermissionError):
            atomic.write_text(tmp_path / "a", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == [kept]


def test_commands_are_quoted_for_the_shell_at_hand(monkeypatch):
    words = ["fedta", r"runs\a", r"my runs\a"]
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(*words) == r'fedta runs\a "my runs\a"'
    monkeypatch.setattr(sys, "platform", "darwin")
    assert shlex.split(command_line(*words)) == words


def test_every_import_is_declared():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    project, packages = settings["project"], settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
    declared = {re.match(r"[\w-]+", line)[0] for lines in (project["dependencies"], *extras) for line in lines}
    imported = set()
    for path in (path for package in packages for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {module.partition(".")[0] for module in modules}
    # Lava is installed on first use, and a CUDA build of torch brings its Triton.
    imported -= {*sys.stdlib_module_names, *(Path(package).name for package in packages), "lava", "triton"}
    owners = packages_distributions()
    assert not {module for module in imported if declared.isdisjoint(map(str.lower, owners.get(module, [module])))}
