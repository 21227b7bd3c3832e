"""Compiling kernels on a spare core, before the first training of an installation needs them.

Numba compiles one function at a time, so a second process takes those that are needed last. They reach the training
through numba's cache. If that process fails, the training compiles them itself.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import torch

from fedta.kernels.fused_layer import examples, fused_layer, scans
from fedta.kernels.linear import linear
from fedta.kernels.rearrange import rearrange
from fedta.support.threads import thread_count
from fedta_hardware.neurons.cuba import Cuba
from fedta_sim.kernels import compile_neurons
from fedta_sim.system import when_input_closes


@contextmanager
def compiling_ahead(device: torch.device) -> Iterator[None]:
    """Run that process for at most the duration of the block, if there is a spare core and nothing is cached."""
    with ExitStack() as stack:
        if device.type == "cpu" and thread_count() > 1 and not _anything_cached():
            own = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
            command = [sys.executable, "-P", "-m", __name__]
            with suppress(OSError):
                process = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env=os.environ | own)
                stack.callback(stack.enter_context(process).kill)
        yield


def _anything_cached() -> bool:
    return any(Path(scans.fire.stats.cache_path).glob("scans.*.nbi"))


def compile_late_kernels() -> None:
    """Run the simulator's neurons, the kernels for dense frames and a layer's backward pass, each on a little data."""
    compile_neurons(Cuba)
    silence, first = torch.zeros(2, 2, 2), torch.zeros(2, 2, dtype=torch.int64)
    linear(rearrange(silence, first, first == 0, first, silence[0]), silence[0], first[0] + 2)
    fused_layer(*examples(torch.device("cpu"))[0])[0].sum().backward()


if __name__ == "__main__":
    when_input_closes(lambda: os._exit(1))
    compile_late_kernels()
