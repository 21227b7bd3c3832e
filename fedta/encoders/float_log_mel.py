"""The audio front end of runs and exports that have no `integer` setting. They need exactly these frames."""

from functools import cache
from math import gcd, inf
from typing import TYPE_CHECKING

import numpy as np
import scipy  # it imports `signal` on first use
from numpy.lib.stride_tricks import sliding_window_view

from fedta.encoders.base import Chunk

if TYPE_CHECKING:
    from fedta.encoders.log_mel import LogMelEncoder

RATE_HZ = 16_000  # to which the audio is resampled
ZERO_CROSSINGS = 10  # of the resampling filter, on either side. It delays the audio by as many of the slower samples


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
        output = scipy.signal.upfirdn(taps, kept, self._up, self._down)[self._sent : ready]
        cycles = max(len(kept) - len(taps) // self._up - 2, 0) // self._down  # after which the filter's phase repeats
        self._kept, self._sent = kept[cycles * self._down :], ready - cycles * self._up
        return np.asarray(output)


class FloatLogMel:
    """Turns a stream of audio into frames of band levels. The pieces in which it arrives make no difference.

    Frame `n` is the spectrum of the audio that ends with hop `n`. The stream is taken to begin after silence.
    """

    def __init__(self, encoder: "LogMelEncoder", rate_hz: int) -> None:
        self._encoder, self._rate_hz, self._resampler = encoder, rate_hz, Resampler(rate_hz, RATE_HZ)
        self._frame, self._hop = (round(ms * RATE_HZ / 1000) for ms in (encoder.frame_ms, encoder.hop_ms))
        self._kept, self._frames = np.zeros(self._frame - self._hop), 0
        self._peak_db, self._background_db = -inf, inf

    def push(self, sound: np.ndarray, last: bool) -> Chunk:
        """Take the next mono samples, and return the frames that they complete. Silence completes the last one."""
        levels = self._levels(sound)
        if last:
            levels = np.concatenate([levels, self._levels(np.zeros(self._hop * self._rate_hz // RATE_HZ + 1))])
        edges_ns = (self._frames + np.arange(len(levels) + 1)) * self._hop * 10**9 // RATE_HZ
        self._frames += len(levels)
        return Chunk(edges_ns[:-1], levels, int(edges_ns[-1]), last)

    def _levels(self, samples: np.ndarray) -> np.ndarray:
        encoder, audio = self._encoder, np.r_[self._kept, self._resampler.push(samples)]
        if len(audio) < self._frame:
            self._kept = audio
            return np.zeros((0, encoder.bands), np.float32)
        frames = sliding_window_view(audio, self._frame)[:: self._hop]
        self._kept, (window, filters) = audio[len(frames) * self._hop :], _analysis(encoder, self._frame)
        centred = frames - frames.mean(axis=1, keepdims=True)  # a microphone's offset would leak into the low bands
        power = np.abs(np.fft.rfft(centred * window, 2 * (len(filters) - 1))) ** 2 @ filters
        if encoder.gain_control:
            power /= 10 ** (self._references(power.sum(axis=1))[:, None] / 10)
        decibels = 10 * np.log10(1 + power / 10 ** (encoder.floor_db / 10))
        return np.asarray(decibels / encoder.level_db, np.float32)

    def _references(self, powers: np.ndarray) -> np.ndarray:
        encoder, references = self._encoder, []
        for decibels in (10 * np.log10(powers.clip(min=10 ** (encoder.quietest_db / 10)))).tolist():
            self._peak_db = max(decibels, self._peak_db - encoder.peak_fall_db)
            self._background_db = min(decibels, self._background_db + encoder.background_rise_db)
            references.append(max(self._peak_db, self._background_db + encoder.margin_db))
        return np.array(references)


@cache
def _low_pass(up: int, down: int) -> np.ndarray:
    slower = max(up, down)
    return np.asarray(up * scipy.signal.firwin(2 * ZERO_CROSSINGS * slower + 1, 1 / slower, window=("kaiser", 5.0)))


@cache
def _analysis(encoder: "LogMelEncoder", frame: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a Hann window, and triangular filters [frequency, band] that are evenly spaced on HTK's mel scale.

    They are scaled so that the bands of a sine at full scale add up to a power of 1.
    """
    window, size = scipy.signal.get_window("hann", frame), 1 << (frame - 1).bit_length()
    corners, frequencies = encoder.corners_hz, np.fft.rfftfreq(size, 1 / RATE_HZ)
    filters = np.stack([np.interp(frequencies, corners[n : n + 3], [0, 1, 0]) for n in range(encoder.bands)], axis=1)
    return window, filters * 4 / (size * np.square(window).sum())
