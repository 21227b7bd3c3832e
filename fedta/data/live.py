"""A recording that is still being made: from its raw samples, in pieces of any size, to the input of each time step."""

import logging
from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from fedta.data.encoders.log_mel import LogMel
from fedta.data.encoders.streams import DeltaSteps, EventSteps, MeanSteps, StepEncoder
from fedta.data.encoders.values import rounded, to_levels
from fedta.data.windows import GAP_NS, GAP_SAMPLES
from fedta_hardware import Encoding, InputError
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)

STALE_NS = 2 * 10**9  # after which a column without new values is named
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
        self._origin: float | None = None  # in the caller's seconds
        self._anchor_ns = self._edge_ns = self._last_ns = 0
        self._samples, self._stretch_samples = 0, 0
        self._lone_samples, self._warned = 0, set[str]()
        self._seen_ns = np.zeros(len(self._signal.columns) if self._signal else 0, np.int64)
        self._held = np.full((1, len(self._signal.columns) if self._signal else 0), np.nan)

    def push(self, samples: np.ndarray, seconds: np.ndarray | None) -> Steps:
        """Take the next samples, and yield the time steps that they complete."""
        if self._front_end and self._audio:
            levels, hop_ns = self._front_end.push(samples), self._audio.hop_samples * 1e9 / self._audio.rate_hz
            ticks = np.rint((self._samples + np.arange(len(levels) + 1)) * hop_ns).astype(np.int64)
            self._samples, self._last_ns = self._samples + len(levels), int(ticks[-1])
            self._encoder.add(ticks[:-1], levels)
            yield from self._until(self._last_ns)
            return
        times_ns = self._times_ns(len(samples), seconds)
        self._samples += len(samples)
        if not self._signal:
            self._encoder.add(times_ns[: len(samples)], samples)
            self._last_ns = int(times_ns[-1])
            yield from self._until(self._last_ns)
            return
        if not (present := np.isfinite(samples).any(axis=1)).any():  # a row without any value is no sample
            return
        times_ns, samples = times_ns[present], self._filled(times_ns[present], samples[present])
        leaps = np.flatnonzero(np.diff(times_ns) > GAP_NS) + 1
        for times, part in zip(np.split(times_ns, leaps), np.split(samples, leaps), strict=True):
            longest_ns = max(GAP_NS, GAP_SAMPLES * self._period_ns() or self._window_ns // 2)
            if not self._stretch_samples or times[0] - self._last_ns > longest_ns:
                yield from self.finish()
                self._lone_samples = self._lone_samples + 1 if self._stretch_samples == 1 else 0
                self._anchor_ns, self._edge_ns, self._stretch_samples = int(times[0]), int(times[0]), 0
            if self._lone_samples > GAP_SAMPLES:
                self._warn_once(
                    "The samples are too far apart to fill a window. Check that their times are in seconds."
                )
            self._encoder.add(times, part)
            self._last_ns, self._stretch_samples = int(times[-1]), self._stretch_samples + len(times)
            yield from self._until(self._last_ns)

    def finish(self) -> Steps:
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

    def _times_ns(self, count: int, seconds: np.ndarray | None) -> Indices:
        """Return the samples' times since the first sample's. One that is slightly late takes the time before it."""
        if seconds is None:
            assert self._rate_hz
            return np.rint((self._samples + np.arange(count)) * (1e9 / self._rate_hz)).astype(np.int64)
        origin = self._origin
        if origin is None:  # as in files, events count from zero unless their clock ran long before
            origin = float(seconds[0]) if self._signal or not 0 <= seconds[0] <= 10 else 0.0
        grain_ns = 1000 if abs(origin) > 1e6 else 1  # a float holds Unix time to a microsecond
        times_ns = np.rint((seconds - origin) * (1e9 / grain_ns)).astype(np.int64) * grain_ns
        ordered = np.maximum.accumulate(np.maximum(times_ns, self._last_ns))
        if (late := ordered - times_ns > GAP_NS).any():
            raise InputError(
                f"the time goes back to {seconds[late.argmax()]} s. If its clock restarted, begin a new stream."
            )
        self._origin = origin
        return np.asarray(ordered)

    def _filled(self, times_ns: Indices, samples: np.ndarray) -> np.ndarray:
        """Replace each missing value by its column's last one. To interpolate would be to wait for the next."""
        assert self._signal is not None
        seen_ns = np.maximum.accumulate(np.where(np.isfinite(samples), times_ns[:, None], self._seen_ns))
        for column in np.flatnonzero((times_ns[:, None] - seen_ns > max(STALE_NS, self._window_ns)).any(axis=0)):
            self._warn_once(f"{self._signal.columns[column]} has stopped giving values, so answers may be wrong.")
        rows, self._seen_ns = np.concatenate([self._held, samples]), seen_ns[-1].copy()
        known = np.where(np.isfinite(rows), np.arange(len(rows))[:, None], 0)
        rows = np.take_along_axis(rows, np.maximum.accumulate(known), axis=0)
        self._held = rows[-1:].copy()
        return rows[1:]
