"""Recordings as a device is given them, for checking an export: from test data, or made up."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from fedta.data.windows import FrameSource, Spans, Windows
from fedta.encoders import restored
from fedta.encoders.signals import SignalEncoder
from fedta.readers.recording import Recording
from fedta.targets.c.events import frames_per_step
from fedta.targets.c.sources import CSources
from fedta_hardware import Encoding
from fedta_hardware.inputs import TOP_LEVEL

SAME_RATE = 0.06  # rows this near to the device's rate are taken as they are
MOST_ROW_VALUES = 1 << 22  # of one recording. The rest of a longer one is left out
SIZES = (0.25, 0.5, 1, 1, 2, 4, 8, 30)  # of made-up recordings, beside the usual input
MADE_UP_WINDOWS = 3.3  # in each, so that it ends within a window and within a time step
PULSES = 7  # in a made-up signal
MADE_UP_STEPS = 20  # of a sample, for a file that does not say


class RawInput(NamedTuple):
    """One recording. Its `form` is what an export takes: "signals", "audio", "events", "frames" or "images"."""

    form: str
    rows: np.ndarray  # [row, value]. An event is its time in microseconds and its channel, and an image is one row


def recordings_of(windows: Windows, sources: CSources) -> Iterator[RawInput]:
    """Yield each recording that these samples are from, at the device's rate.

    The order is random, so that the first few stand for all. Those that the export cannot take are left out.
    """
    order = windows.recordings.argsort(stable=True)
    groups = np.split(order, np.flatnonzero(np.diff(windows.recordings[order])) + 1)
    for number in np.random.default_rng(0).permutation(len(groups)):
        spans = windows.spans[groups[number]]
        raw = _recording(windows.sources[spans["source"][0]], spans, sources)
        if raw and len(raw.rows) and sources.takes in (raw.form, raw.form.replace("frames", "events")):
            yield raw._replace(rows=raw.rows[: max(MOST_ROW_VALUES // raw.rows.shape[1], 1)])


def made_up(form: str, sources: CSources) -> list[RawInput]:
    """Return random recordings, from faint to far too strong. They follow from the file alone, and reveal no data."""
    encoding, rate_hz, window_ns = sources.network.encoding, sources.rate_hz, sources.schedule.window_ns
    rng, channels, recordings = np.random.default_rng(0), prod(encoding.shape), []
    length_ns = encoding.typical_ns or MADE_UP_STEPS * max(encoding.dt_ns, 1)
    seconds = (MADE_UP_WINDOWS * window_ns if window_ns else length_ns) / 1e9
    if sources.finds_points:
        seconds = max(seconds, PULSES)
    for size in SIZES:
        if form in ("signals", "audio"):
            assert rate_hz
            rows = _waves(encoding, size, max(round(seconds * rate_hz), 2), rng)
            rows = _in_row_order(rows, sources) if form == "signals" else rows
        elif form == "images":
            rows = np.minimum(100 * size * rng.random((1, channels)) ** 2, 255).astype(np.uint8)
        else:
            frame_ns = max(encoding.source_dt_ns or encoding.dt_ns, 1)
            rates = 0.1 * size * rng.exponential(size=channels)
            rows = np.minimum(rng.poisson(rates, (max(round(seconds * 1e9 / frame_ns), 1), channels)), TOP_LEVEL)
            rows[-1, 0] += 1  # no recording is empty
            if form == "events":
                frames, places = np.divmod(np.repeat(np.arange(rows.size), rows.ravel()), channels)
                times_us = (frames + rng.random(len(frames))) * frame_ns // 1000
                rows = np.c_[np.sort(times_us).astype(np.int64), rng.permutation(places)]
        recordings.append(RawInput(form, rows))
    return recordings


def _recording(source: FrameSource, spans: Spans, sources: CSources) -> RawInput | None:
    number, rate_hz, encoding = int(spans["recording"][0]), sources.rate_hz, sources.network.encoding
    if source.signals:
        return RawInput("signals", _in_row_order(_evenly_spaced(source.signals(number), rate_hz), sources))
    if source.sound:
        sound = source.sound(number)
        samples = np.concatenate([np.zeros(0), *sound.blocks()])
        times_ns = np.arange(len(samples)) * 10**9 // sound.rate_hz
        return RawInput("audio", _evenly_spaced(Recording.sampled(times_ns, samples[None], ["sound"]), rate_hz))
    if source.events:
        times_ns, channels, *_ = source.events(number)
        return RawInput("events", np.c_[times_ns // 1000, channels][times_ns.argsort(stable=True)])
    if source.images:
        return RawInput("images", source.images.pixels[[number]])
    frame_ns = encoding.source_dt_ns or source.step_ns
    if not (source.suits(frame_ns) and frames_per_step(encoding)):
        return None
    return RawInput("frames", source.binned(spans[:1], frame_ns, None).counts.toarray())


def _in_row_order(signals: np.ndarray, sources: CSources) -> np.ndarray:
    """Return signals [row, column] that are in the encoder's order as the device is given them."""
    return signals[:, np.argsort(sources.places)]


def _evenly_spaced(recording: Recording, rate_hz: float | None) -> np.ndarray:
    """Return the rows [row, column] that a device with this rate would have measured, with none missing."""
    values, timing, times_ns = np.asarray(recording.values), recording.timing, recording.times_ns
    if rate_hz and values.size and abs(timing.period_ns * rate_hz / 1e9 - 1) > SAME_RATE:
        times_ns = np.arange(0, min(timing.duration_ns, MOST_ROW_VALUES * 1e9 / rate_hz), 1e9 / rate_hz)
    rows = np.zeros((len(times_ns), len(values)))
    for column, signal in enumerate(values):
        known = np.isfinite(signal)
        if known.all() and times_ns is recording.times_ns:
            rows[:, column] = signal
        elif known.any():
            rows[:, column] = np.interp(times_ns, recording.times_ns[known], signal[known])
    return rows


def _waves(encoding: Encoding, size: float, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return signals or sound with noise, tones of any pitch that swell and fade, and sharp pulses."""
    encoder = restored(encoding.encoder, "the network")
    offsets, scales = encoder.usual() if isinstance(encoder, SignalEncoder) else (np.zeros(1), np.full(1, 0.02))
    row, shape = np.arange(rows)[:, None], (1, len(scales))
    waves = 0.3 * rng.standard_normal((rows, len(scales)))
    for pitch in np.geomspace(2 / rows, 0.3, 5):
        swell = np.sin(2 * np.pi * (row / rows * rng.uniform(1, 4, shape) + rng.random(shape))) ** 2
        waves += swell * np.sin(2 * np.pi * (row * pitch * rng.uniform(0.6, 1.4, shape) + rng.random(shape)))
    waves += 6 * np.exp(-(((row * PULSES / rows % 1 - 0.5) * 40) ** 2))
    return np.asarray(np.nan_to_num(offsets) + size * scales * waves)
