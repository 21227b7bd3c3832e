"""The ways to make `Windows`: from frames, from still images, from whole recordings of events, and from spans."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedta.data import Reading
from fedta.data.cache import cached_frames, cached_values
from fedta.data.images import Images
from fedta.data.marks import MARKS, lowest, marks_within
from fedta.data.passages import Passages, of_steps
from fedta.data.windows import Binner, FrameSource, Spans, Windows
from fedta.encoders.base import Chunk
from fedta.encoders.images import DirectEncoder, ImageEncoder
from fedta.readers.limits import check_steps
from fedta.support.units import format_duration, whole_factor
from fedta_hardware import InputError
from fedta_sim.frames import Binned, Frames, Indices, OverlappingFrames

CACHE_BLOCK = 64  # recordings in one file of the cache


class Events(NamedTuple):
    """One recording, as the time and the channel of each event."""

    times_ns: Indices
    channels: Indices
    duration_ns: int = 0  # where it is not known, the recording ends with its last event


def from_frames(frames: Frames, labels: Indices, frames_dt_ns: int, people: np.ndarray | None = None) -> Windows:
    """Return samples that are held in memory as frames."""

    def binned(spans: Spans, dt_ns: int, duration_ns: int | None) -> Frames:
        return frames.select(spans["recording"]).coarsen(whole_factor(dt_ns, frames_dt_ns))

    def marks(spans: Spans) -> np.ndarray:
        chosen = frames.select(spans["recording"])
        return marks_within(of_steps(chosen), chosen.offsets[:-1], chosen.offsets[1:])

    return Windows.whole(FrameSource(binned, marks, frames_dt_ns), labels, people)


def from_images(pixels: np.ndarray, labels: Indices, reading: Reading) -> Windows:
    """Return still images [image, pixel] as samples. Training encodes them a batch at a time, and needs no frames."""
    # A network that was trained on other data names no encoder for images.
    encoder = reading.encoder if isinstance(reading.encoder, ImageEncoder) else DirectEncoder()
    images = Images(pixels, reading.dt_ns, encoder)

    def binned(spans: Spans, dt_ns: int, duration_ns: int | None) -> Frames:
        return images.select(spans["recording"]).frames(dt_ns, duration_ns)

    return Windows.whole(FrameSource(binned, step_ns=images.dt_ns, images=images), labels)


def from_events(
    read: Callable[[int], Events],
    labels: Indices,
    channels: int,
    stamp: Callable[[int], str] | None = None,
    passages: Callable[[int], Passages] | None = None,
    people: np.ndarray | None = None,
) -> Windows:
    """Return recordings that `read(n)` gives one by one, so that only one is held as events at a time.

    With `stamp(n)`, a text that changes whenever recording `n` does, the frames and the marks are cached on disk.
    """

    def parsed(dt_ns: int, numbers: Indices) -> Frames:
        return Frames.concatenate([bin_events(read(number), channels, dt_ns) for number in numbers])

    def binned(spans: Spans, dt_ns: int, duration_ns: int | None) -> Frames:
        if stamp is None:
            return parsed(dt_ns, spans["recording"])
        ordered, back = np.unique(spans["recording"], return_inverse=True)
        blocks, parts = ordered // CACHE_BLOCK, []
        for block in np.unique(blocks):
            members = np.arange(block * CACHE_BLOCK, min((block + 1) * CACHE_BLOCK, len(labels)))
            frames = cached_frames("\n".join([str(dt_ns), *map(stamp, members)]), partial(parsed, dt_ns, members))
            parts.append(frames.select(ordered[blocks == block] % CACHE_BLOCK))
        frames = Frames.concatenate(parts)
        return frames if np.array_equal(ordered, spans["recording"]) else frames.select(back)

    def marks(spans: Spans) -> np.ndarray:
        assert passages is not None
        numbers = range(len(labels))

        def found() -> dict[str, list[list[int]]]:
            return {"marks": [lowest(passages(number).hashes).tolist() for number in numbers]}

        stored = cached_values("\n".join(["marks", *map(stamp, numbers)]), found) if stamp else found()
        return np.array(stored["marks"], np.uint64)[spans["recording"]]

    source = FrameSource(binned, marks if passages else None, read_late=True, events=lambda n: Chunk(*read(n)))
    return Windows.whole(source, labels, people)


def from_spans(
    spans: Spans,
    binner: Callable[[int], Binner],
    window_ns: int | None = None,
    passages: Callable[[int], Passages] | None = None,
    people: np.ndarray | None = None,
) -> Windows:
    """Return samples that are spans of longer recordings. `binner(n)` opens recording `n`."""
    marks = partial(_marks_of_spans, passages) if passages else None
    source = FrameSource(partial(_binned_spans, binner, window_ns), marks, window_ns=window_ns, binner=binner)
    return Windows((source,), spans, people)


def bin_events(events: Events, channels: int, dt_ns: int) -> Frames:
    """Count one recording's events in bins of `dt_ns`. Even an empty recording gets one time step."""
    steps = events.times_ns // dt_ns
    length = max(int(steps.max(initial=0)) + 1, -(-events.duration_ns // dt_ns))
    check_steps((length - 1) * dt_ns, dt_ns, "a recording")
    counts = sparse.coo_array((np.ones(len(steps), np.int32), (steps, events.channels)), (length, channels))
    return Frames.from_rows(counts, [length])


def _binned_spans(
    open_recording: Callable[[int], Binner], window_ns: int | None, spans: Spans, dt_ns: int, duration_ns: int | None
) -> Binned:
    """Bin each stretch once, from its anchor to the end of its last span. Windows then index its rows."""
    if window_ns and window_ns < dt_ns:
        window, step = format_duration(window_ns), format_duration(dt_ns)
        raise InputError(f"a window of {window} is shorter than a time step of {step}. Use a shorter step.")
    _, first, stretch = np.unique(spans[["recording", "anchor"]], return_index=True, return_inverse=True)
    ends, parts = np.zeros(len(first), np.int64), []
    np.maximum.at(ends, stretch, spans["end"])
    for recording, numbers in groupby(range(len(first)), lambda number: int(spans["recording"][first[number]])):
        binner = open_recording(recording)
        for number in numbers:
            anchor_ns = int(spans["anchor"][first[number]])
            early = max(-(anchor_ns // dt_ns), 0)  # steps before the recording began, which are empty
            rows = binner(anchor_ns + early * dt_ns, int(ends[number]), dt_ns)
            if early:
                rows = sparse.vstack(
                    [sparse.csr_array((early, rows.shape[1]), dtype=rows.dtype), sparse.csr_array(rows)]
                )
            parts.append(Frames.from_rows(rows, rows.shape[:1]))
    stretches = Frames.concatenate(parts)
    if not window_ns:
        return stretches.select(stretch)
    starts = stretches.starts[stretch] + (spans["start"] - spans["anchor"]) // dt_ns
    return OverlappingFrames(stretches.counts, starts, np.full(len(spans), window_ns // dt_ns))


def _marks_of_spans(passages: Callable[[int], Passages], spans: Spans) -> np.ndarray:
    marks, order = np.zeros((len(spans), MARKS), np.uint64), spans["recording"].argsort(stable=True)
    numbers, firsts = np.unique(spans["recording"][order], return_index=True)
    for number, own in zip(numbers.tolist(), np.split(order, firsts[1:]), strict=True):
        marks[own] = marks_within(passages(number), spans["start"][own], spans["end"][own])
    return marks
