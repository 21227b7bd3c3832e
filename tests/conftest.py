import gc
import os
import signal
import subprocess
import sys
import tarfile
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings

from fedta.model.fixed import common_axes_of
from fedta.remote import STAY_HOME
from fedta.report import figures
from fedta.report.figures import _data_url as drawn_picture
from fedta.targets import netx
from fedta_sim.lava.install import LavaUnavailableError, find_lava
from fedta_sim.lava.runner import run_jobs
from tests.support.networks import simulate_jobs

os.environ.update(STAY_HOME)  # before any test imports Flower, or starts it
# A shell starts a background job with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

# Imports and compiling make millions of objects that stay, which the garbage collector would search again and again.
gc.set_threshold(50_000)


def pytest_collection_modifyitems(items):
    """The pretend GPU is slowest, and needs few of numba's kernels, which another worker compiles meanwhile."""
    items.sort(key=lambda item: item.path.name != "test_pretend_gpu.py")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Lava and a report's pictures take seconds, so they have stand-ins unless a test asks for `lava` or `pictures`."""
    netx.run_jobs = run_jobs if "lava" in item.fixturenames else simulate_jobs
    figures._data_url = drawn_picture if "pictures" in item.fixturenames else empty_picture


def empty_picture(figure, kind="svg"):
    return f"data:image/{kind};base64,"


@pytest.fixture(scope="session")
def pictures():
    """For tests in which the report's figures are drawn, and not only put together."""


@pytest.fixture(scope="session", autouse=True)
def common_axes_found_once():
    """Every private run of a readout finds them on synthetic input, and many tests have the same fixed layers."""
    known = {}

    def remembered(network):
        state = b"".join(value.numpy().tobytes() for value in network.snapshot().values())
        key = repr(network.spec), network.dt_ns, sha256(state).digest()
        if key not in known:
            known[key] = common_axes_of(network)
        return known[key]

    with pytest.MonkeyPatch.context() as patch:
        for module in ("fedta.stages.rehearse", "fedta.privacy.readout.rounds"):
            patch.setattr(f"{module}.common_axes_of", remembered)
        yield


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """A run flushes hundreds of files, which matters only in a power cut."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def frames_cached_apart(tmp_path_factory):
    """Lava stays in the user's cache, since it takes long to install."""
    from fedta.data import cache

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "cache_folder", lambda: tmp_path_factory.getbasetemp() / "cache")
        yield


@pytest.fixture(scope="session")
def lava():
    try:
        find_lava()
    except LavaUnavailableError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """A file in FEDTA_TEST_DATA, or the folder that an archive there unpacks to."""

    def find(name):
        path = Path(os.environ.get("FEDTA_TEST_DATA", "")) / name
        if not path.is_file():
            pytest.skip(f"needs {name} in the folder that FEDTA_TEST_DATA names")
        if not name.endswith(".tar.xz"):
            return path
        folder = tmp_path_factory.getbasetemp() / name
        if not folder.exists():
            with tarfile.open(path) as archive:
                archive.extraction_filter = tarfile.data_filter
                archive.extractall(folder)
        return folder

    return find


@pytest.fixture(scope="session")
def arrays():
    """Three classes, each loud on its own third of the channels."""
    rng = np.random.default_rng(0)
    made = {}
    for split, size in (("train", 90), ("test", 30)):
        labels = np.arange(size) % 3
        rate = 0.1 + 0.8 * (np.arange(12) // 4 == labels[:, None])
        made[f"x_{split}"] = rng.poisson(rate[:, None], (size, 22, 12)).astype(np.uint8)
        made[f"y_{split}"] = labels
    return made


@pytest.fixture(scope="session")
def small_config(tmp_path_factory, arrays):
    folder = tmp_path_factory.mktemp("small")
    np.savez(folder / "frames.npz", **arrays)
    (folder / "small.toml").write_text(
        '[data]\npath = "frames.npz"\n[model]\nhidden = [24, 16]\n'
        "[federation]\nrounds = 3\nlocal_epochs = 4\n[training]\nbatch_size = 10\n"
    )
    return folder / "small.toml"


@pytest.fixture
def fedta(capsys, monkeypatch):
    """Run a command in this process. Gives its exit status, stdout and stderr."""
    from fedta.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedta", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def any_noise(monkeypatch):
    """For private runs whose ε does not matter. Finding the right noise takes the accountant seconds."""
    monkeypatch.setattr("fedta.privacy.ledger.noise_for", lambda *_: 1.0)


@pytest.fixture
def momentum(monkeypatch):
    """Settings that choose an aggregator with a state."""
    from fedta.federation.aggregators import AGGREGATORS
    from tests.support.momentum import LOCATION

    monkeypatch.setitem(AGGREGATORS, "momentum", LOCATION)
    return {"federation.aggregator": "momentum"}
