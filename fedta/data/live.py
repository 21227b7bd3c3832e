"""A recording that is still being made: from its raw samples, in pieces of any size, to the input of each time step."""

import logging
from collections.abc import Iterator
from math import prod

import numpy as np

from fedta.data.live_clock import LiveClock
from fedta.data.live_signals import LiveSignals
from fedta.encoders.base import Chunk, Encoder, joined
from fedta.encoders.signals import SignalEncoder
from fedta.readers.recording import GAP_NS, GAP_SAMPLES, NO_TIMES
from fedta_hardware import Encoding, InputError
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)

SILENCE = -1  # in place of an event's channel, it only says what time it is
MOST_VALUES = 1 << 20  # steps times channels that are encoded at once
Steps = Iterator[tuple[int, np.ndarray]]  # where the present stretch began, and its next input [step, channel]


class LiveRecording:
    """Encodes a recording as it arrives. After a long gap in a signal, the time steps begin anew."""

    def __init__(self, encoder: Encoder, encoding: Encoding, rate_hz: float | None, window_ns: int) -> None:
        if isinstance(encoder, SignalEncoder):
            _refuse(encoder.rate_objection([rate_hz] * len(encoder.columns)))
        self._encoder, self._state = encoder, encoder.start(rate_hz)
        self._output: Chunk | None = None  # as much of the encoder's as the open time steps need
        self._window_ns = window_ns
        self._dt_ns, self._channels, self._rate_hz = encoding.dt_ns, prod(encoding.shape), rate_hz
        self._rows = LiveSignals(encoder, window_ns) if isinstance(encoder, SignalEncoder) else None
        self._clock = LiveClock(of_events=not self._rows)
        self._anchor_ns = self._edge_ns = self._last_ns = 0
        self._samples, self._stretch_samples = 0, 0
        self._lone_samples, self._warned = 0, set[str]()

    def push(self, samples: np.ndarray, seconds: np.ndarray | None) -> Steps:
        """Take the next samples, and yield the time steps that they complete."""
        if self._encoder.takes == "audio":
            self._samples += len(samples)
            yield from self._until(self._encode(Chunk(NO_TIMES, samples)))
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
        nothing = np.zeros((0, len(self._encoder.columns))) if self._rows else np.zeros(0, np.int64)
        if self._encoder.takes == "audio":
            self._encode(Chunk(NO_TIMES, nothing, last=True))
            yield from self._until(int(self._samples * 10**9 // (self._rate_hz or 1)))
            return
        yield from self._timed(np.zeros(0), nothing, last=True)
        self._encode(Chunk(NO_TIMES, nothing, self._last_ns, last=True))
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
            self._last_ns = int(times_ns.max(initial=self._last_ns))
            events = samples != SILENCE
            yield from self._until(self._encode(Chunk(times_ns[events], samples[events], self._last_ns)))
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
                self._encode(Chunk(NO_TIMES, part[:0], int(times[0])))  # the encoder may have waited for more
                yield from self._end_stretch()
                self._lone_samples = self._lone_samples + 1 if self._stretch_samples == 1 else 0
                self._anchor_ns, self._edge_ns, self._stretch_samples = int(times[0]), int(times[0]), 0
            if self._lone_samples > GAP_SAMPLES:
                self._warn_once(
                    "The samples are too far apart to fill a window. Check that their times are in seconds."
                )
            self._last_ns, self._stretch_samples = int(times[-1]), self._stretch_samples + len(times)
            yield from self._until(self._encode(Chunk(times, part, self._last_ns)))

    def _end_stretch(self) -> Steps:
        """Yield the time steps that end with the last sample, which lasts as long as the others."""
        return self._until(self._last_ns + (self._period_ns() if self._rows else 1))

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

    def _encode(self, chunk: Chunk) -> int:
        """Pass a chunk through the encoder, and return the time up to which its output is complete."""
        self._state, output = self._encoder.push(self._state, chunk)
        if isinstance(self._encoder, SignalEncoder):
            _refuse(self._encoder.stream_objection(self._state))
        self._output = self._encoder.in_order(joined([self._output, output]) if self._output else output)
        return output.end_ns

    def _until(self, end_ns: int) -> Steps:
        most = max(1, MOST_VALUES // self._channels)
        while self._output and end_ns - self._edge_ns >= self._dt_ns:
            count = min((end_ns - self._edge_ns) // self._dt_ns, most)
            edges = self._edge_ns + self._dt_ns * np.arange(count + 1)
            steps, self._edge_ns = self._encoder.steps(self._output, edges, self._channels), int(edges[-1])
            # The last sample before the next step is kept, to interpolate from.
            kept = max(int(np.searchsorted(self._output.times_ns, self._edge_ns)) - 1, 0)
            self._output = self._output.select(slice(kept, None))
            yield self._anchor_ns, steps if isinstance(steps, np.ndarray) else steps.toarray()

    def _period_ns(self) -> int:
        """Return the mean time between samples since the last long gap, or 0 if that is not yet known."""
        if self._stretch_samples > 1:
            return round((self._last_ns - self._anchor_ns) / (self._stretch_samples - 1))
        return round(1e9 / self._rate_hz) if self._rate_hz and self._stretch_samples else 0


def _refuse(objection: str | None) -> None:
    if objection:
        raise InputError(objection)
