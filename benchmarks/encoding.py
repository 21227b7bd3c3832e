"""The speed and memory of the encoder "bands", for 8 channels at 1 kHz: python benchmarks/encoding.py

Speeds are multiples of real time, by CPU time, and the best of three tries.
"""

import logging
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import process_time

import numpy as np

from fedta.data.files.folders import RecordingFile
from fedta.data.live import LiveRecording
from fedta.data.loader.faults import faults_of
from fedta.data.repair import Rows, repaired
from fedta.encoders.bands import BandsEncoder
from fedta.encoders.base import Chunk
from fedta.readers import Recording
from fedta_hardware import Encoding

RATE_HZ, COLUMNS, STEP_NS, SECONDS = 1000, tuple("abcdefgh"), 10**7, 300
EVEN = BandsEncoder(edges_hz=tuple(np.linspace(12, 420, 11)), hop_ms=10, frame_ms=40, levels=("none",), scales=(1.0,))
OCTAVES = replace(EVEN, edges_hz=(12, 25, 50, 100, 200, 400), frame_ms=128, levels=("whole",))
LAYOUTS = {"10 even bands, frames of 40 ms": EVEN, "5 octaves and the level, frames of 32 to 128 ms": OCTAVES}


def noise(seconds: int, start: int = 0) -> Chunk:
    times_ns = (start * RATE_HZ + np.arange(seconds * RATE_HZ)) * (10**9 // RATE_HZ)
    values = np.random.default_rng(start).normal(size=(len(COLUMNS), len(times_ns)))
    return Chunk(times_ns, values.T, last=True)


def encode_file(encoder: BandsEncoder, whole: Chunk) -> None:
    encoder.steps(encoder.encoded([whole], None), np.arange(0, whole.times_ns[-1], STEP_NS), 0)


def frame_bytes(encoder: BandsEncoder, whole: Chunk) -> int:
    frames = encoder.encoded([whole], None)
    return frames.times_ns.nbytes + frames.values.nbytes


def encode_stream(encoder: BandsEncoder, piece: Chunk, seconds: int) -> int:
    """Push the same piece over and over through a stream's clock, repair, checks and encoder."""
    stream = LiveRecording(encoder, Encoding(encoder.shape, STEP_NS, STEP_NS, 16), RATE_HZ, 10**9)
    for _ in range(seconds * RATE_HZ // len(piece.values)):
        list(stream.push(piece.values, None))
    return 0


def speed(work: Callable[[], object], seconds: int = SECONDS) -> str:
    tries = []
    for _ in range(3):
        started = process_time()
        work()
        tries.append(process_time() - started)
    return f"{seconds / min(tries):,.0f} times real time"


def peak(work: Callable[[], int]) -> str:
    """Return the most memory that was in use, less the bytes that the work returns as those of its results."""
    tracemalloc.start()
    results = work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{(most - results) / 1e6:.1f} MB"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    whole = noise(SECONDS)
    for name, layout in LAYOUTS.items():
        encoder = replace(layout, band_offsets_db=(-10.0,) * len(COLUMNS) * layout.bands).with_columns(COLUMNS)
        print(f"{name}\n  a file: {speed(partial(encode_file, encoder, whole))}")
        peaks = [peak(partial(frame_bytes, encoder, noise(seconds))) for seconds in (60, 1200)]
        print(f"    beside its samples and frames, for 1 and 20 minutes: {', '.join(peaks)}")
        for length in (10, 1):
            print(
                f"  a stream in pieces of {length} s: {speed(partial(encode_stream, encoder, noise(length), 200), 200)}"
            )
        peaks = [peak(partial(encode_stream, encoder, noise(10), seconds)) for seconds in (60, 1200)]
        print(f"    in pieces of 10 s, for 1 and 20 minutes: {', '.join(peaks)}")
    recording = Recording.sampled(whole.times_ns, whole.values.T, COLUMNS)
    file = RecordingFile("noise.csv", "noise", None, None)
    print(f"Repairing a file: {speed(partial(repaired, Rows.of(recording), encoder))}")
    print(f"Repairing and checking a file: {speed(partial(faults_of, file, recording, encoder, True))}")
