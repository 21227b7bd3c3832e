"""The `synthetic` source: a task in which only timing tells the classes apart.

Eight groups of channels each burst once, one after another, and a class is an order of the groups. So every
class has the same expected count on every channel. Bursts never share a 10 ms step, so single steps say nothing
either. The task is the same whatever the run's seed.
"""

from functools import partial
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.binning import Events, from_events
from fedta.data.dataset import Dataset

CLASSES, GROUPS, GROUP_CHANNELS = 10, 8, 5
CHANNELS = GROUPS * GROUP_CHANNELS
SAMPLES = {"train": 1200, "test": 400}
DURATION_MS, ONSET_MS, SLOT_MS, BURST_MS, JITTER_MS = 640, 40, 60, 35, 15
BURST_EVENTS, NOISE_EVENTS = 3.0, 1.0  # means for each channel

_ORDERS = np.random.default_rng(0).permuted(np.tile(np.arange(GROUPS), (CLASSES, 1)), axis=1)


def load(path: Path | None, reading: Reading) -> Dataset:
    """Return the synthetic task, whose recordings are generated when they are read. It needs neither argument."""
    train, test = (
        from_events(partial(_recording, split), np.arange(samples) % CLASSES, CHANNELS)
        for split, samples in enumerate(SAMPLES.values())
    )
    classes = tuple(f"order {n}" for n in range(CLASSES))
    return Dataset("the synthetic task", (CHANNELS,), classes, train, test)


def _recording(split: int, index: int) -> Events:
    rng = np.random.default_rng([split, index])
    starts = rng.uniform(0, ONSET_MS) + SLOT_MS * _ORDERS[index % CLASSES] + rng.uniform(0, JITTER_MS, GROUPS)
    burst = np.repeat(np.arange(CHANNELS), rng.poisson(BURST_EVENTS, CHANNELS))
    noise = np.repeat(np.arange(CHANNELS), rng.poisson(NOISE_EVENTS, CHANNELS))
    burst_ms = starts[burst // GROUP_CHANNELS] + rng.uniform(0, BURST_MS, len(burst))
    times_ms = np.concatenate([burst_ms, rng.uniform(0, DURATION_MS, len(noise))])
    return Events((times_ms * 1e6).astype(np.int64), np.concatenate([burst, noise]), DURATION_MS * 10**6)
