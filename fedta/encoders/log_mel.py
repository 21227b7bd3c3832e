"""The encoder of audio: the level of each mel band, from past samples alone, so that it can run on a stream."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from math import gcd, inf
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import signal
from typing_extensions import override

from fedta.encoders.base import Chunk, Encoder, Steps
from fedta.encoders.means import rounded, step_means
from fedta.readers.notes import Note

ZERO_CROSSINGS = 10  # of the resampling filter, on either side. It delays the audio by as many of the slower samples
GAIN_CONTROLLED_FLOOR_DB = -60.0

Decibels = Annotated[float, Field(gt=-1000, lt=1000)]


@dataclass(frozen=True)
class LogMelEncoder(Encoder):
    """In each time step, a band sends its mean level as graded input."""

    kind, takes, graded = "log-mel", "audio", True
    keys: ClassVar = {"gain_control": "gain_control"}
    # Microphones differ in loudness, colour and sample rate, far more than a cochlea's spike counts do.
    defaults: ClassVar = {
        "data": {"gain_control": True},
        "augment": {"gain": 1.0, "channel_gain": 0.9, "upper_bands": 0.4, "pauses": 0.25},
    }

    rate_hz: Annotated[int, Field(le=10**6)] = 16_000  # to which the audio is resampled
    frame_samples: int = 400
    hop_samples: PositiveInt = 160
    bands: Annotated[int, Field(ge=1, le=1024)] = 40
    low_hz: NonNegativeFloat = 20.0
    high_hz: float = 7600.0
    floor_db: Decibels = -80.0  # relative to the reference, which is a sine at full scale. Silence has the level 0
    level_db: PositiveFloat = 2.0
    # With gain control, the reference is the recent peak of the sound, and at least a margin above its background.
    gain_control: bool = False
    peak_fall_db: Decibels = 1.0  # in each hop
    background_rise_db: Decibels = 0.1  # likewise
    margin_db: Decibels = 25.0
    quietest_db: Decibels = -90.0  # a quieter sound is amplified no further

    def __post_init__(self) -> None:
        if not self.hop_samples <= self.frame_samples <= self.rate_hz:
            raise ValueError("a frame must be at least a hop, and at most a second")
        if not self.low_hz < self.high_hz <= self.rate_hz / 2:
            raise ValueError("high_hz must lie between low_hz and half the rate")

    @classmethod
    @override
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        floor = {"floor_db": GAIN_CONTROLLED_FLOOR_DB} if settings.get("gain_control") else {}
        return super().from_settings(floor | dict(settings))

    @property
    @override
    def shape(self) -> tuple[int, ...]:
        return (self.bands,)

    @property
    @override
    def decibels(self) -> float:
        return self.level_db

    @override
    def start(self, rate_hz: float | None) -> "LogMel":
        assert rate_hz is not None
        return LogMel(self, round(rate_hz))

    @override
    def push(self, state: "LogMel", chunk: Chunk) -> tuple["LogMel", Chunk]:
        first, levels = state.frames, state.push(chunk.values)
        if chunk.last:
            levels = np.concatenate([levels, state.finish()])
        hop_ns = self.hop_samples * 10**9 / self.rate_hz
        edges_ns = np.rint(np.arange(first, state.frames + 1) * hop_ns).astype(np.int64)
        return state, Chunk(edges_ns[:-1], levels, int(edges_ns[-1]), chunk.last)  # a frame's time is its hop's start

    @override
    def steps(self, output: Chunk, edges_ns: np.ndarray, channels: int) -> Steps:
        return rounded(step_means(output.times_ns, output.values, edges_ns, True))

    @override
    def remarks(self, rate_hz: float, peak: float) -> list[Note]:
        notes = []
        if peak > 10 and not self.gain_control:
            notes.append(Note("exceed full scale by far", hint="Save them as integers, or as floats between -1 and 1."))
        if rate_hz < 2 * self.high_hz:
            notes.append(
                Note("have a sample rate too low for the highest bands, which stay silent", (f"{rate_hz} Hz",))
            )
        return notes


class Resampler:
    """Changes a stream's sample rate with a causal polyphase filter."""

    def __init__(self, from_hz: int, to_hz: int) -> None:
        self._up, self._down = to_hz // gcd(from_hz, to_hz), from_hz // gcd(from_hz, to_hz)
        self._kept, self._sent = np.zeros(0), 0  # recent input, and how much of the output for it has been returned

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take the next samples, and return the output that they complete."""
        if self._up == self._down or not len(samples):
            return samples
        taps, kept = _low_pass(self._up, self._down), np.r_[self._kept, samples]
        ready = -(-len(kept) * self._up // self._down)
        output = signal.upfirdn(taps, kept, self._up, self._down)[self._sent : ready]
        cycles = max(len(kept) - len(taps) // self._up - 2, 0) // self._down  # after which the filter's phase repeats
        self._kept, self._sent = kept[cycles * self._down :], ready - cycles * self._up
        return np.asarray(output)


class GainControl:
    """Follows a stream's loudness, so that levels can be measured against it, and not against full scale.

    The peak alone would raise the noise in a pause to the level of speech, so the background is followed too.
    """

    def __init__(self, encoder: LogMelEncoder) -> None:
        self._encoder, self._peak_db, self._background_db = encoder, -inf, inf

    def push(self, powers: np.ndarray) -> np.ndarray:
        """Take the total power of each of the next frames, and return each one's reference in decibels."""
        encoder, references = self._encoder, []
        for decibels in (10 * np.log10(powers.clip(min=10 ** (encoder.quietest_db / 10)))).tolist():
            self._peak_db = max(decibels, self._peak_db - encoder.peak_fall_db)
            self._background_db = min(decibels, self._background_db + encoder.background_rise_db)
            references.append(max(self._peak_db, self._background_db + encoder.margin_db))
        return np.array(references)


class LogMel:
    """Turns a stream of audio into frames of band levels. The pieces in which it arrives make no difference.

    Frame `n` is the spectrum of the audio that ends with hop `n`. The stream is taken to begin after silence.
    """

    def __init__(self, encoder: LogMelEncoder, rate_hz: int) -> None:
        self._encoder, self._rate_hz, self._resampler = encoder, rate_hz, Resampler(rate_hz, encoder.rate_hz)
        self._kept = np.zeros(encoder.frame_samples - encoder.hop_samples)
        self._gain_control = GainControl(encoder)
        self.frames = 0  # that it has returned

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take the next mono samples, of full scale ±1, and return the levels [frame, band] that they complete."""
        encoder, audio = self._encoder, np.r_[self._kept, self._resampler.push(samples)]
        if len(audio) < encoder.frame_samples:
            self._kept = audio
            return np.zeros((0, encoder.bands), np.float32)
        frames = sliding_window_view(audio, encoder.frame_samples)[:: encoder.hop_samples]
        self._kept, (window, filters) = audio[len(frames) * encoder.hop_samples :], _analysis(encoder)
        self.frames += len(frames)
        centred = frames - frames.mean(axis=1, keepdims=True)  # a microphone's offset would leak into the low bands
        power = np.abs(np.fft.rfft(centred * window, 2 * (len(filters) - 1))) ** 2 @ filters
        if encoder.gain_control:
            power /= 10 ** (self._gain_control.push(power.sum(axis=1))[:, None] / 10)
        decibels = 10 * np.log10(1 + power / 10 ** (encoder.floor_db / 10))
        return np.asarray(decibels / encoder.level_db, np.float32)

    def finish(self) -> np.ndarray:
        """Return the levels of the last hop, which silence completes."""
        return self.push(np.zeros(self._encoder.hop_samples * self._rate_hz // self._encoder.rate_hz + 1))


@cache
def _low_pass(up: int, down: int) -> np.ndarray:
    slower = max(up, down)
    return np.asarray(up * signal.firwin(2 * ZERO_CROSSINGS * slower + 1, 1 / slower, window=("kaiser", 5.0)))


@cache
def _analysis(encoder: LogMelEncoder) -> tuple[np.ndarray, np.ndarray]:
    """Return a Hann window, and triangular filters [frequency, band] that are evenly spaced on HTK's mel scale.

    They are scaled so that the bands of a sine at full scale add up to a power of 1.
    """
    window, size = signal.get_window("hann", encoder.frame_samples), 1 << (encoder.frame_samples - 1).bit_length()
    mels = np.linspace(np.log1p(encoder.low_hz / 700), np.log1p(encoder.high_hz / 700), encoder.bands + 2)
    corners, frequencies = 700 * np.expm1(mels), np.fft.rfftfreq(size, 1 / encoder.rate_hz)
    filters = np.stack([np.interp(frequencies, corners[n : n + 3], [0, 1, 0]) for n in range(encoder.bands)], axis=1)
    return window, filters * 4 / (size * np.square(window).sum())
