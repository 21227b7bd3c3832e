"""Classifying a live sensor with a netx file. docs/deployment.md describes it. It imports no torch."""

import logging
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedta.data.live import LiveRecording, Steps
from fedta.data.stream_windows import window_and_hop
from fedta.encoders import restored
from fedta.readers.column_patterns import matching
from fedta.stages.answers import Answer, check_answers, to_answers
from fedta.support.units import parse_length
from fedta_export import read_netx
from fedta_hardware import InputError
from fedta_sim import Frames, Simulator
from fedta_sim.frames import OverlappingFrames
from fedta_sim.score import chunk_size, confidences

__all__ = ["Answer", "Stream"]

log = logging.getLogger(__name__)


class Stream:
    """Runs a netx file on raw samples as they arrive, and gives an answer for each window as soon as it ends.

    The answers do not depend on the pieces in which the samples come, and memory does not grow with time.
    """

    def __init__(
        self,
        file: str | PathLike[str],
        *,
        columns: Sequence[str] | None = None,
        rate_hz: float | None = None,
        threshold: float | None = None,
        window: str | None = None,
        hop: str | None = None,
    ) -> None:
        """Open a netx file. `columns` names those of the arrays that will be pushed, and `rate_hz` is their rate.

        Under the `threshold` of confidence, or while the sensor is frozen, the label is "unknown". `window` and `hop`,
        such as "960ms", replace those of training.
        """
        self._network = network = read_netx(file)
        encoding, encoder = network.encoding, restored(network.encoding.encoder, file)
        if not encoding.dt_ns or encoder.takes == "images":
            raise InputError(f"{file} does not record how a sensor's samples become its input")
        if encoder.takes == "audio" and not (rate_hz and 1000 <= rate_hz <= 768_000):
            raise InputError("audio needs its sample rate, as in rate_hz=16000")
        if rate_hz is not None and not 0 < rate_hz < 1e9:
            raise InputError(f"rate_hz must be a positive number, and is {rate_hz}")
        try:
            lengths_ns = [None if text is None else parse_length(text) for text in (window, hop)]
        except ValueError as error:
            raise InputError(f"window and hop: each {error}") from None
        self._window_ns, self._hop_ns = window_and_hop(encoding, *lengths_ns)
        check_answers(network, self._window_ns, threshold)
        self.classes: tuple[str, ...] = network.classes
        self.columns: tuple[str, ...] = encoder.columns  # the signals that the network takes
        self.overflows = 0  # how often a value has left the chip's range
        self._names, self._rate_hz, self._threshold = list(columns or ()), rate_hz, threshold
        self._recording = LiveRecording(encoder, encoding, rate_hz, self._window_ns)
        self._simulator = Simulator(network)
        self._takes = encoder.takes
        self._headers: list[str] | None = None  # of the last push, and the place of each signal among them
        self._places: list[int | None] = []
        self._state = self._simulator.start()
        self._begin(0)

    def push(self, samples: Any, seconds: ArrayLike | None = None) -> list[Answer]:
        """Take the next samples, and return the answers for the windows that they complete.

        Signals are a dictionary or data frame of columns, or an array [sample, column]. Audio is an array [sample] or
        [sample, channel], and events are channel numbers. `seconds` holds each sample's time, unless they are evenly
        spaced at `rate_hz`. No events and one time say that the sensor has been silent until then.
        """
        converted = {"signals": self._signals, "audio": self._sound, "events": self._events}[self._takes]
        try:
            times, values = None if seconds is None else _as_seconds(seconds), converted(samples)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"samples and seconds must be numbers: {error}") from None
        if times is None:
            if self._takes == "events":
                raise InputError("give each sample's time as seconds")
            if not self._rate_hz:
                raise InputError("give each sample's time as seconds, or make the stream with rate_hz")
        elif self._takes == "audio":
            raise InputError("audio takes no seconds")
        elif self._takes == "events" and not len(values) and np.isfinite(times[-1:]).any():
            return self._answers(self._recording.push(values, times[-1:]))
        elif times.shape != values.shape[:1] or not np.isfinite(times).all():
            raise InputError("seconds must hold one time for each sample")
        return self._answers(self._recording.push(values, times)) if len(values) else []

    def finish(self) -> list[Answer]:
        """Return the answers for the last windows, which were waiting for further samples."""
        return self._answers(self._recording.finish())

    def _signals(self, samples: Any) -> np.ndarray:
        """Return the network's signals [sample, column], which are matched by name as in files."""
        by_name = hasattr(samples, "keys") or hasattr(samples, "columns")
        if by_name:
            keys = list(samples.columns if hasattr(samples, "columns") else samples.keys())
        elif self._names or len(self.columns) == 1:
            keys = self._names or list(self.columns)
        else:
            raise InputError(f"name the array's columns, as in Stream(file, columns={list(self.columns)})")
        headers = list(map(str, keys))
        if headers != self._headers:  # matching names takes longer than the rest of a small push
            self._headers = headers
            found = [matching(name, headers) for name in self.columns]
            self._places = [columns[0] if len(columns) == 1 else None for columns in found]
        places = self._places
        if lacking := [name for name, place in zip(self.columns, places, strict=True) if place is None]:
            raise InputError(f"the network needs the column {lacking[0]}, and the samples have {', '.join(headers)}")
        if by_name:
            return np.stack([np.atleast_1d(np.asarray(samples[keys[n or 0]], np.float64)) for n in places], axis=1)
        rows = np.asarray(samples)
        if rows.ndim < 2 and (len(keys) == 1 or rows.size in (0, len(keys))):
            rows = rows.reshape(-1, len(keys))
        if rows.ndim != 2 or rows.shape[1] != len(keys):
            raise InputError(f"the samples have the shape {list(rows.shape)}, and need [sample, {len(keys)}]")
        return np.asarray(rows[:, [n or 0 for n in places]], np.float64)

    def _sound(self, samples: ArrayLike) -> np.ndarray:
        """Return mono audio at a full scale of 1. Microphones' 16- and 32-bit integers are scaled as in WAV files."""
        sound = np.atleast_1d(samples)
        if sound.dtype in (np.int16, np.int32):
            sound = sound / -float(np.iinfo(sound.dtype).min)
        if sound.ndim > 2 or (sound.ndim == 2 and sound.shape[1] > 64) or not (np.abs(sound) <= 10).all():
            raise InputError("audio must be [sample] or [sample, channel], as int16, int32 or floats from -1 to 1")
        return np.asarray(sound.mean(axis=1, dtype=np.float64) if sound.ndim == 2 else sound, np.float64)

    def _events(self, samples: ArrayLike) -> np.ndarray:
        channels, count = np.atleast_1d(samples), self._network.inputs
        if channels.ndim > 1 or not ((channels >= 0) & (channels < count) & (channels % 1 == 0)).all():
            raise InputError(f"each event must be the number of its channel, from 0 to {count - 1}")
        return channels.astype(np.int64)

    def _begin(self, anchor_ns: int) -> None:
        """Lay the windows anew from this time on."""
        self._anchor_ns, self._windows, self._steps = anchor_ns, 0, 0
        self._recent = np.zeros((0, self._network.inputs), np.int32)

    def _answers(self, steps: Steps) -> list[Answer]:
        answers: list[Answer] = []
        dt_ns = self._network.encoding.dt_ns
        length, size = self._window_ns // dt_ns, chunk_size(self._network, 8)
        for anchor_ns, block in steps:
            if anchor_ns != self._anchor_ns:
                self._begin(anchor_ns)
            for rows in np.split(block, range(size, len(block), size)):
                self._steps += len(rows)
                ended = max(-(-(self._steps - length + 1) * dt_ns // self._hop_ns), self._windows)
                starts_ns, self._windows = np.arange(self._windows, ended) * self._hop_ns, ended
                outputs = self._outputs(rows, self._steps - starts_ns // dt_ns - length, length)
                sure = confidences(self._network, outputs, np.full(len(outputs), length))
                spans = [(start / 1e9, (start + self._window_ns) / 1e9) for start in (anchor_ns + starts_ns).tolist()]
                predictions, sure = outputs.argmax(axis=1).tolist(), None if sure is None else sure.tolist()
                firsts_ns = anchor_ns + starts_ns // dt_ns * dt_ns
                frozen = self._recording.frozen(np.c_[firsts_ns, firsts_ns + length * dt_ns])
                answers += to_answers(self.classes, spans, predictions, sure, self._threshold, frozen)
        return answers

    def _outputs(self, rows: np.ndarray, since: np.ndarray, length: int) -> np.ndarray:
        """Take the next time steps, and return the outputs for the windows that ended `since` steps before the last."""
        network = self._network
        if network.output.continuous:
            trace, self._state = self._simulator.advance(Frames.from_rows(rows, [len(rows)]), self._state, history=True)
            assert trace.history is not None
            traces, outputs = [trace], [trace.history[len(rows) - 1 - since]]
        else:
            rows, traces = np.concatenate([self._recent, rows]), []
            self._recent = rows[-length:].copy()
            if len(since):
                counts = Frames.from_rows(rows, [len(rows)]).counts
                windows = OverlappingFrames(counts, len(rows) - since - length, np.full(len(since), length))
                traces = [self._simulator.run(chunk) for chunk in windows.chunks(chunk_size(network, length))]
            outputs = [np.zeros((0, len(self.classes))), *(trace.outputs(network) for trace in traces)]
        # A readout fires only at the top of its range.
        seen = 0 if network.layers[-1].neuron.fires else sum(trace.spikes[-1].counts.nnz for trace in traces)
        seen += int(np.sum([np.asarray(trace.overflows) for trace in traces]))
        if seen and not self.overflows:
            log.warning("A value has left the chip's range, so answers may be wrong. Check the samples' units.")
        self.overflows += seen
        return np.concatenate(outputs)


def _as_seconds(times: ArrayLike) -> np.ndarray:
    """Return times as an array of seconds. NumPy's and pandas's dates and durations have a unit of their own."""
    array = np.atleast_1d(times)
    array = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
    return np.asarray(array / np.timedelta64(1, "s") if array.dtype.kind == "m" else array, np.float64)
