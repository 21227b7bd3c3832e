"""What a C export must do with a recording, as the Python encoder and the simulator do it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedta.encoders import restored
from fedta.encoders.base import Chunk, Encoder
from fedta.encoders.images import ImageEncoder
from fedta.readers.recording import NO_TIMES
from fedta.targets.c.events import LATEST_START_US, frames_per_step
from fedta.targets.c.images import event_table
from fedta.targets.c.raw_input import RawInput
from fedta.targets.c.sources import CSources
from fedta_sim.frames import Frames, Indices, OverlappingFrames

BATCH_EFFORT = 1 << 22  # that is in memory at once
RAW_VALUE_EFFORT = 8


class Encoded(NamedTuple):
    """A recording, the input [time step, channel] that it becomes, and the steps before each answer."""

    raw: RawInput
    steps: sparse.csr_array
    ends: Indices

    def runs(self, sources: CSources) -> Frames:
        """Return the input of each run of the network from rest: each window, or else the whole recording."""
        if sources.schedule.mode in ("continuous", "recordings"):
            return Frames.from_rows(self.steps, self.steps.shape[:1])
        lengths = np.full(len(self.ends), sources.schedule.steps)
        return OverlappingFrames(self.steps, self.ends - lengths, lengths).select(np.arange(len(lengths)))


def encoded(sources: CSources, raw: RawInput) -> Encoded:
    """Encode a recording, and lay the windows on it.

    Only the C knows where it finds points. Here there is one each second, after a window of silence.
    """
    schedule, encoding = sources.schedule, sources.network.encoding
    encoder, whole = restored(encoding.encoder, "the network"), schedule.mode == "recordings"
    if isinstance(encoder, ImageEncoder):
        steps = event_table(encoder, encoding)[:, raw.rows[0]]
    elif raw.form == "frames":
        factor = frames_per_step(encoding) or 1
        rows = raw.rows if whole else raw.rows[: len(raw.rows) // factor * factor]
        steps = Frames.from_rows(rows, [len(rows)]).coarsen(factor).counts
    else:
        given = raw._replace(rows=raw.rows[:, sources.places]) if raw.form == "signals" else raw
        output, end_ns = _output(encoder, given, sources.rate_hz, whole)
        edges_ns = np.arange(0, end_ns + 1, schedule.dt_ns)
        if whole and edges_ns[-1] < end_ns:
            edges_ns = np.append(edges_ns, end_ns)
        steps = encoder.steps(encoder.in_order(output), edges_ns, sources.network.inputs)
    frames, length = Frames.from_rows(steps, steps.shape[:1]), schedule.steps
    if whole:
        frames = frames.with_length(length) if length else frames
        return Encoded(raw, frames.counts, frames.lengths)
    assert length
    if schedule.mode == "points":
        frames = Frames.concatenate([Frames.from_dense(np.zeros((1, length, frames.channels), np.int32)), frames])
    starts = np.arange(0, (frames.counts.shape[0] - length + 1) * schedule.dt_ns, schedule.hop_ns or 10**9)
    return Encoded(raw, frames.counts, starts // schedule.dt_ns + length)


def effort_of(sources: CSources, recording: Encoded) -> int:
    """Return the time and the memory that a check of this recording takes, counted in updates of a neuron."""
    schedule, neurons = sources.schedule, sum(layer.outputs for layer in sources.network.layers)
    steps = len(recording.ends) * (schedule.steps or 0) if schedule.overlaps else recording.steps.shape[0]
    return int(RAW_VALUE_EFFORT * recording.raw.rows.size + steps * neurons)


def in_batches(sources: CSources, recordings: Iterable[Encoded]) -> Iterator[list[Encoded]]:
    """Yield the recordings, in groups that are small enough to simulate at once."""
    batch, size = [], 0
    for recording in recordings:
        batch.append(recording)
        size += effort_of(sources, recording)
        if size >= BATCH_EFFORT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _output(encoder: Encoder, raw: RawInput, rate_hz: float | None, whole: bool) -> tuple[Chunk, int]:
    """Push a recording through the encoder, and return the output and the time at which the recording ends."""
    count = len(raw.rows)
    if raw.form == "events":
        times_us, channels = raw.rows.T
        times_ns = 1000 * (times_us - (times_us[0] if times_us[0] > LATEST_START_US else 0))
        return Chunk(times_ns, channels), int(times_ns[-1]) + 1
    assert rate_hz
    if raw.form == "audio":
        chunks = Chunk(NO_TIMES, raw.rows[:, 0]), Chunk(NO_TIMES, np.zeros(0), last=True)
        return encoder.encoded(chunks, rate_hz), int(count * 10**9 // rate_hz)
    times_ns = np.rint(np.arange(count) * 1e9 / rate_hz).astype(np.int64)
    last_ns = int(times_ns[-1])
    period_ns = round(last_ns / (count - 1) if count > 1 else 1e9 / rate_hz)
    output = encoder.encoded([Chunk(times_ns, np.ascontiguousarray(raw.rows), last=True)], rate_hz)
    return output, last_ns + (1 if whole and not encoder.graded else period_ns)  # events end with the last row
