"""A recording that is still being made: from its raw samples, in pieces of any size, to the input of each time step."""

import logging
from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from fedta.data.encoders.streams import DeltaSteps, EventSteps, MeanSteps, StepEncoder
from fedta.data.live_clock import LiveClock
from fedta.data.live_signals import LiveSignals
from fedta.encoders.log_mel import LogMel
from fedta.encoders.means import rounded, to_levels
from fedta.readers.recording import GAP_NS, GAP_SAMPLES
from fedta_hardware import Encoding
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)

SILENCE = -1  # in place of an event's channel, it only says what time it is
MOST_VALUES = 1 << 20  # steps times channels that are encoded at once
Steps = Iterator[tuple[int, np.ndarray]]  # where the present stretch began, and its next input [step, channel]


class LiveRecording:
    """Encodes a recording as it arrives. After a long gap in a signal, the time steps begin anew."""

    def __init__(self, encoding: Encoding, rate_hz: float | None, window_ns: int) -> None:
        self._window_ns = window_ns
        self._dt_ns, self._channels, self._rate_hz = encoding.dt_ns, prod(encoding.shape), rate_hz
        self._audio, self._signal = encoding.audio, encoding.values or encoding.delta
        self._front_end = LogMel(self._audio, round(rate_hz or 0)) if self._audio else None
        self._encoder: StepEncoder = EventSteps(self._channels)
        if encoding.graded:
            encode = partial(to_levels, encoder=encoding.values) if encoding.values else rounded
            self._encoder = MeanSteps(self._channels, encode, hold=bool(self._audio))
        elif encoding.delta:
            self._encoder = DeltaSteps(encoding.delta)
        self._clock = LiveClock(of_events=not self._signal)
        self._rows = LiveSignals(self._signal, window_ns) if self._signal else None
        self._anchor_ns = self._edge_ns = self._last_ns = 0
        self._samples, self._stretch_samples = 0, 0
        self._lone_samples, self._warned = 0, set[str]()

    def push(self, samples: np.ndarray, seconds: np.ndarray | None) -> Steps:
        """Take the next samples, and yield the time steps that they complete."""
        if self._front_end and self._audio:
            levels, hop_ns = self._front_end.push(samples), self._audio.hop_samples * 1e9 / self._audio.rate_hz
            ticks = np.rint((self._samples + np.arange(len(levels) + 1)) * hop_ns).astype(np.int64)
            self._samples, self._last_ns = self._samples + len(levels), int(ticks[-1])
            self._encoder.add(ticks[:-1], levels)
            yield from self._until(self._last_ns)
            return
        if seconds is None:
            assert self._rate_hz
            seconds = (self._samples + np.arange(len(samples))) / self._rate_hz
        self._samples += len(samples)
        if len(samples):
            yield from self._timed(seconds, samples, last=False)
        else:  # the sensor of events has been silent until then
            yield from self._timed(seconds, np.array([SILENCE]), last=True)

    def finish(self) -> Steps:
        """Yield the time steps of the samples that were held back, up to the end of the last sample."""
        if not self._audio:
            nothing = np.zeros((0, len(self._signal.columns))) if self._signal else np.zeros(0, np.int64)
            yield from self._timed(np.zeros(0), nothing, last=True)
        yield from self._end_stretch()

    def frozen(self, spans_ns: Indices) -> np.ndarray:
        """Mark those of the windows that have just ended in which a sensor was frozen."""
        spoilt = self._rows.frozen.spoils(spans_ns) if self._rows else np.zeros(len(spans_ns), bool)
        if spoilt.any():
            self._warn_once('The sensor is frozen, so the answer is "unknown" until its values change.')
        return spoilt

    def _timed(self, seconds: np.ndarray, samples: np.ndarray, last: bool) -> Steps:
        """Take events or signals. With `last`, none is held back."""
        times_ns, samples = self._clock.push(seconds, samples, last)
        if self._clock.strays:
            self._warn_once("Some samples have a time far from those around them, and are left out.")
        if not self._rows:
            self._encoder.add(times_ns[samples != SILENCE], samples[samples != SILENCE])
            self._last_ns = int(times_ns.max(initial=self._last_ns))
            yield from self._until(self._last_ns)
            return
        self._rows.forget(self._edge_ns - self._window_ns, self._last_ns)
        times_ns, values = self._rows.push(times_ns, samples, last)
        for name in self._rows.stuck:
            self._warn_once(f"{name} is stuck far from its usual values, and sends nothing until it changes.")
        for name in self._rows.stopped:
            self._warn_once(f"{name} has stopped giving values, so there are no answers until it gives some again.")
        if len(times_ns):
            yield from self._stretches(times_ns, np.ascontiguousarray(values.T))

    def _stretches(self, times_ns: Indices, samples: np.ndarray) -> Steps:
        """Encode a signal's samples, and begin the time steps anew after each long gap."""
        leaps = np.flatnonzero(np.diff(times_ns) > GAP_NS) + 1
        for times, part in zip(np.split(times_ns, leaps), np.split(samples, leaps), strict=True):
            longest_ns = max(GAP_NS, GAP_SAMPLES * self._period_ns() or self._window_ns // 2)
            if not self._stretch_samples or times[0] - self._last_ns > longest_ns:
                yield from self._end_stretch()
                self._lone_samples = self._lone_samples + 1 if self._stretch_samples == 1 else 0
                self._anchor_ns, self._edge_ns, self._stretch_samples = int(times[0]), int(times[0]), 0
            if self._lone_samples > GAP_SAMPLES:
                self._warn_once(
                    "The samples are too far apart to fill a window. Check that their times are in seconds."
                )
            self._encoder.add(times, part)
            self._last_ns, self._stretch_samples = int(times[-1]), self._stretch_samples + len(times)
            yield from self._until(self._last_ns)

    def _end_stretch(self) -> Steps:
        """Yield the time steps that end with the last sample, which lasts as long as the others."""
        return self._until(self._last_ns + (self._period_ns() if self._signal else 1))

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

    def _until(self, end_ns: int) -> Steps:
        while count := min(max(end_ns - self._edge_ns, 0) // self._dt_ns, max(1, MOST_VALUES // self._channels)):
            edges = self._edge_ns + self._dt_ns * np.arange(count + 1)
            self._edge_ns = int(edges[-1])
            yield self._anchor_ns, self._encoder.steps(edges)

    def _period_ns(self) -> int:
        """Return the mean time between samples since the last long gap, or 0 if that is not yet known."""
        if self._stretch_samples > 1:
            return round((self._last_ns - self._anchor_ns) / (self._stretch_samples - 1))
        return round(1e9 / self._rate_hz) if self._rate_hz and self._stretch_samples else 0
