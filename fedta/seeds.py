"""A random stream for each purpose, made from the run's seed. Resuming then needs no generator's state."""

from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

import numpy as np
import torch


def generator(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    return np.random.default_rng([seed, crc32(purpose.encode()), *numbers])


@contextmanager
def seeded(device: torch.device, seed: int, purpose: str, *numbers: int) -> Iterator[None]:
    """Seed torch within the block, and leave the caller's stream as it was."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        value = int(generator(seed, purpose, *numbers).integers(2**63))
        torch.default_generator.manual_seed(value)
        if device.type == "cuda":
            torch.cuda.manual_seed(value)
        yield
