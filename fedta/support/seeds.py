"""A random stream for each purpose, made from the run's seed. Resuming then needs no generator's state."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from zlib import crc32

import numpy as np
import torch


def generator(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """Return a NumPy generator whose stream depends on all of the arguments."""
    return np.random.default_rng([seed, crc32(purpose.encode()), *numbers])


def forked(device: torch.device) -> AbstractContextManager[None]:
    """Undo the block's random draws when it ends, on the host and on this device."""
    fork: AbstractContextManager[None] = torch.random.fork_rng(
        [] if device.type == "cpu" else [device], device_type=device.type
    )
    return fork


@contextmanager
def seeded(device: torch.device, seed: int, purpose: str, *numbers: int) -> Iterator[None]:
    """Make torch repeatable within the block, and leave the caller's random stream as it was."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    with forked(device):
        value = int(generator(seed, purpose, *numbers).integers(2**63))
        torch.default_generator.manual_seed(value)
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(value)
        # Left to choose, cuDNN adds up a convolution's gradient in whatever order its threads finish.
        cudnn.deterministic, cudnn.benchmark = True, False
        try:
            yield
        finally:
            cudnn.deterministic, cudnn.benchmark = before
