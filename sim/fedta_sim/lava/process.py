"""Starting the process in which Lava runs, and making sure that it ends, since Lava can hang for ever."""

import os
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
    """Return the environment for a process that imports Lava, installing Lava if need be."""
    paths = [str(path) for path in (find_lava(), *sys.path) if path]
    # Lava starts a process for each part, and a pool of threads in each would only contend.
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}


def run_worker(folders: Sequence[Path], limit_seconds: float) -> None:
    """Run the jobs in these folders. The worker ends with this process, and each of Lava's with the worker."""
    # Warnings would bury the cause of a failure.
    command = [sys.executable, "-X", "utf8", "-W", "ignore", "-m", "fedta_sim.lava.worker", *map(str, folders)]
    environment = lava_environment()
    watched, held = os.pipe()  # a pipe of our own, since `communicate` would close the worker's input at once
    with open(watched, "rb") as lifeline, open(held, "wb"):  # noqa: PTH123
        worker = subprocess.Popen(
            command,
            cwd=folders[0],
            env=environment,
            stdin=lifeline,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # so that a closing terminal spares the process that frees shared memory
        )
        try:
            output, _ = worker.communicate(timeout=limit_seconds)
        except subprocess.TimeoutExpired:
            raise LavaError(f"Lava did not finish in {limit_seconds:.0f} s, and was stopped") from None
        finally:
            if worker.returncode is None:
                worker.kill()
                with suppress(subprocess.TimeoutExpired):
                    worker.communicate(timeout=10)  # its output closes when the last of Lava's processes has ended
    if worker.returncode:
        tail = "\n".join(output.strip().splitlines()[-8:])
        raise LavaError(f"Lava failed with status {worker.returncode}. Its output ends with:\n{tail}")
