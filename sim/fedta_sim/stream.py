"""Samples back to back, as a chip runs them.

The chip resets its neurons at a fixed interval, and cannot clear its delay buffers. So spikes fired between two
samples reach the second.
"""

import numpy as np

from fedta_hardware import IntegerNetwork
from fedta_sim.frames import Frames


def reset_interval(network: IntegerNetwork, frames: Frames) -> int:
    """The least power of two that lets the longest sample's own spikes leave the delay buffers."""
    return 1 << (int(frames.lengths.max()) + sum(network.longest_delays)).bit_length()


def with_lead(network: IntegerNetwork, frames: Frames, before: Frames | None = None) -> Frames:
    """`frames`, after the last samples of `before` or else after silent ones.

    Each delayed layer carries spikes one sample further, so that many samples are all that can matter. It also
    keeps what Lava's layers fire as its pipeline fills from reaching the first sample.
    """
    count = len(network.longest_delays)
    silence = Frames.from_rows(np.zeros((count, frames.channels), np.int32), np.ones(count, np.int64))
    lead = Frames.concatenate([silence, before] if before else [silence])
    return Frames.concatenate([lead.select(np.arange(len(lead) - count, len(lead))), frames])
