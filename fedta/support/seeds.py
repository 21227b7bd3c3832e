"""A random stream for each purpose, made from the run's seed. Resuming then needs no generator's state."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from zlib import crc32

import numpy as np
import torch

from fedta.support.precision import full_float32

_thread_generator = ContextVar[torch.Generator | None]("thread_generator", default=None)


def generator(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """Return a NumPy generator whose stream depends on all of the arguments."""
    return np.random.default_rng([seed, crc32(purpose.encode()), *numbers])


def thread_generator() -> torch.Generator | None:
    """Return the generator of this thread's `seeded` block. Every draw in training passes it as `generator`.

    Clients that train side by side then cannot take each other's numbers. On a GPU it is None, which means torch's
    default generator, since that is the one that a CUDA graph advances.
    """
    return _thread_generator.get()


@contextmanager
def forked(device: torch.device) -> Iterator[None]:
    """Undo the block's random draws when it ends, on the host and on this device."""
    outer = thread_generator()
    token = _thread_generator.set(outer and outer.clone_state())
    try:
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            yield
    finally:
        _thread_generator.reset(token)


@contextmanager
def seeded(device: torch.device, seed: int, purpose: str, *numbers: int) -> Iterator[None]:
    """Make torch repeatable and exact within the block, and leave the caller's random stream as it was."""
    cudnn, value = torch.backends.cudnn, int(generator(seed, purpose, *numbers).integers(2**63))
    before = cudnn.deterministic, cudnn.benchmark
    with forked(device), full_float32():
        _thread_generator.set(torch.Generator().manual_seed(value) if device.type == "cpu" else None)
        torch.default_generator.manual_seed(value)  # for initial weights, and for a user's neuron
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(value)
        # Left to choose, cuDNN adds up a convolution's gradient in whatever order its threads finish.
        cudnn.deterministic, cudnn.benchmark = True, False
        try:
            yield
        finally:
            cudnn.deterministic, cudnn.benchmark = before
