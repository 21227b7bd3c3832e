"""Starting the worker, and making sure that it ends. Lava can hang for ever."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fedta_hardware.errors import RunError
from fedta_sim.lava.install import find_lava


class LavaError(RunError):
    """Lava started, and then failed or hung."""


def lava_environment() -> dict[str, str]:
    """The environment for a process that imports Lava, which is installed if need be."""
    paths = [str(path) for path in (find_lava(), *sys.path) if path]
    # Lava forks a process for each part, and a pool of threads in each would only contend.
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}


def run_worker(folders: Sequence[Path], limit_seconds: float) -> None:
    command = [sys.executable, "-m", "fedta_sim.lava.worker", *map(str, folders)]
    environment, log = lava_environment(), folders[0] / "log.txt"
    with log.open("w") as output:
        worker = subprocess.Popen(
            command,
            cwd=folders[0],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = worker.wait(limit_seconds)
    except subprocess.TimeoutExpired:
        raise LavaError(f"Lava did not finish in {limit_seconds:.0f} s, and was stopped") from None
    finally:
        _stop_group(worker)
    if status:
        tail = "\n".join(log.read_text(errors="replace").strip().splitlines()[-8:])
        raise LavaError(f"Lava failed with status {status}. Its last words:\n{tail}")


def _stop_group(worker: subprocess.Popen[bytes]) -> None:
    # SIGTERM comes first, so that Lava's shared memory is freed.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(worker.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            worker.wait(5)
        if worker.returncode is None:
            os.killpg(worker.pid, signal.SIGKILL)
    worker.wait()
