"""Running a netx file in Lava, and lining its output up with the input."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from fedta_export import read_netx
from fedta_hardware import IntegerNetwork
from fedta_hardware.errors import RunError
from fedta_hardware.formats import MAX_DELAY_STEPS
from fedta_sim.fast import as_input
from fedta_sim.frames import Frames
from fedta_sim.lava.install import find_lava
from fedta_sim.trace import Trace

JOB_VALUES = 1 << 27  # steps times channels in one Lava process, which holds its input densely


class LavaError(RunError):
    """Lava started, and then failed or hung."""


def run_lava(path: str | os.PathLike[str], frames: Frames) -> Trace:
    """Run the samples one after another through stock netx, on Lava's fixed-point CPU model."""
    network = read_netx(path)
    as_input(network, frames)  # Lava hangs on a wrong shape, so let that be refused here
    per_job = max(1, JOB_VALUES // (int(frames.lengths.max()) * frames.channels))
    traces = [_run_job(Path(path).absolute(), network, chunk) for chunk in frames.chunks(per_job)]
    return Trace(
        tuple(Frames.concatenate(layer) for layer in zip(*(trace.spikes for trace in traces), strict=True)),
        np.concatenate([trace.readout for trace in traces]),
    )


def lava_environment() -> dict[str, str]:
    """The environment for a process that imports Lava, which is installed if need be."""
    paths = [str(path) for path in (find_lava(), *sys.path) if path]
    # Lava forks a process for each part, and a pool of threads in each would only contend.
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}


def _run_job(path: Path, network: IntegerNetwork, frames: Frames) -> Trace:
    depth, lengths = len(network.layers), frames.lengths
    # The step between samples is when the delay buffers are cleared.
    interval = int(lengths.max()) + 1
    inputs = np.pad(frames.with_length(interval).counts.toarray(), ((0, depth), (0, 0)))
    starts = interval * np.arange(len(frames))
    rows = np.concatenate([start + np.arange(length) for start, length in zip(starts, lengths, strict=True)])

    with tempfile.TemporaryDirectory(prefix="fedta-lava-") as name:
        folder = Path(name)
        job = {"path": str(path), "interval": interval, "message_bits": network.encoding.message_bits}
        (folder / "job.json").write_text(json.dumps(job))
        np.save(folder / "input.npy", inputs)
        _run_worker(folder, _time_limit_seconds(network, len(inputs)))
        # Each connection takes one step.
        spikes = [np.load(folder / f"spikes-{index}.npy")[rows + index + 1] for index in range(depth)]
        readout = np.load(folder / "voltage.npy")[starts + lengths - 1 + depth]
    return Trace(tuple(Frames.from_rows(layer, lengths) for layer in spikes), readout)


def _time_limit_seconds(network: IntegerNetwork, steps: int) -> float:
    """Many times what Lava takes. It goes through a delayed matrix once for each possible delay."""
    work = sum(layer.connections * (1 if layer.delay is None else MAX_DELAY_STEPS) for layer in network.layers)
    return 120 + steps * (0.1 + 1e-7 * work)


def _run_worker(folder: Path, limit_seconds: float) -> None:
    command = [sys.executable, "-m", "fedta_sim.lava.worker", str(folder)]
    environment, log = lava_environment(), folder / "log.txt"
    with log.open("w") as output:
        worker = subprocess.Popen(
            command,
            cwd=folder,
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
